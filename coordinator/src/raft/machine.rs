//! Applies committed entries to the lease table, and makes and installs its snapshots.

use std::io;
use std::sync::{Arc, Mutex};

use flakelease_common::safeguard::Enforced;
use futures_util::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use tokio::sync::{Notify, RwLock};
use tokio::task::spawn_blocking;

use super::{Results, Types};
use crate::digest::{self, Checkpoints};
use crate::format;
use crate::lock::lock;
use crate::records::{Applied, Entry, LogId, Membership, Payload, Position};
use crate::storage::snapshot::{Contents, SnapshotFile};
use crate::table::{Command, Outcome, Table};
use crate::version::Format;

/// The fewest commands between snapshots. A table of a larger size than this waits for as many
/// commands, which keeps the cost of snapshots per command constant.
const SNAPSHOT_EVERY: u64 = 10_000;
const REMOVED_NAMES_KEPT: usize = 16;

/// Applies one command of the log entry at an index. A test rig supplies its own, to watch the
/// table or to sabotage it.
pub type Apply = Box<dyn Fn(u64, &mut Table, &Command) -> Outcome + Send + Sync>;

/// The table's own rules.
pub(crate) fn shipped_rules() -> Apply {
    Box::new(|_, table, command| table.apply(Enforced, command))
}

/// This node's copy of the replicated state. Only [`Machine`] changes it.
#[derive(Debug)]
pub(crate) struct Replica {
    pub(crate) applied: Arc<RwLock<Applied>>,
    /// A copy of the table's format, which can be read while the table is being written.
    format: Mutex<Format>,
    pub(crate) checkpoints: Mutex<Checkpoints>,
    /// Notified when it is time for a snapshot.
    pub(crate) snapshot_due: Notify,
}

impl Replica {
    /// The cluster's format, as far as this node has applied the log.
    pub(crate) fn format(&self) -> Format {
        *lock(&self.format)
    }

    /// Takes a digest of the table as it is now, unless there is one.
    pub(crate) async fn take_checkpoint(&self) -> io::Result<()> {
        let state = self.applied.clone().read_owned().await;
        let index = state.last.map(|id| id.index);
        if let Some(index) = index.filter(|index| !lock(&self.checkpoints).has(*index)) {
            let measured = spawn_blocking(move || digest::measure(index, &state.table)).await?;
            lock(&self.checkpoints).push(measured);
        }
        Ok(())
    }
}

pub(crate) struct Machine {
    pub(crate) replica: Arc<Replica>,
    file: Arc<SnapshotFile>,
    apply: Apply,
    snapshot_every: Option<u64>,
    since_snapshot: u64,
}

impl Machine {
    pub(crate) fn new(
        applied: Applied,
        file: SnapshotFile,
        apply: Apply,
        snapshot_every: Option<u64>,
    ) -> Self {
        let replica = Arc::new(Replica {
            format: Mutex::new(applied.table.format),
            applied: Arc::new(RwLock::new(applied)),
            checkpoints: Mutex::default(),
            snapshot_due: Notify::new(),
        });
        Self { replica, file: Arc::new(file), apply, snapshot_every, since_snapshot: 0 }
    }

    async fn apply_entry(&mut self, Entry { id, payload }: Entry) -> Results {
        let mut state = self.replica.applied.write().await;
        state.last = Some(id);
        let mut results = Results::default();
        match payload {
            Payload::Blank => {}
            Payload::Membership(membership) => set_membership(&mut state, id, membership),
            Payload::Commands(commands) => {
                let apply = |command| (self.apply)(id.index, &mut state.table, command);
                results.outcomes.extend(commands.iter().map(apply));
                results.stamp = commands.last().and_then(|last| state.table.stamp(last.now));
                *lock(&self.replica.format) = state.table.format;
            }
        }
        self.since_snapshot += results.outcomes.len().max(1) as u64;
        let by_size = || SNAPSHOT_EVERY.max(state.table.size() as u64);
        if self.since_snapshot >= self.snapshot_every.unwrap_or_else(by_size) {
            self.replica.snapshot_due.notify_one();
        }
        results
    }
}

fn set_membership(state: &mut Applied, at: LogId, membership: Membership) {
    let old = std::mem::replace(&mut state.membership, membership).members;
    let gone = old.into_iter().filter(|(id, _)| !state.membership.members.contains_key(id));
    state.removed.extend(gone.map(|(_, member)| member.name));
    state.removed.drain(..state.removed.len().saturating_sub(REMOVED_NAMES_KEPT));
    state.membership_at = Some(at);
}

type Snapshot = SnapshotOf<Types, Contents>;

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = Contents;
    type SnapshotBuilder = Builder;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let meta =
            SnapshotMetaOf::<Types>::from(Position::from(&*self.replica.applied.read().await));
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let index = entry.log_id.index;
            let results = self.apply_entry(entry.into()).await;
            if let Some(responder) = responder {
                responder.send(results);
            }
            if lock(&self.replica.checkpoints).is_due(index) {
                self.replica.take_checkpoint().await?;
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        self.since_snapshot = 0;
        Builder { state: self.replica.applied.clone(), file: self.file.clone() }
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        contents: Contents,
    ) -> io::Result<()> {
        let file = self.file.clone();
        let install = move || {
            let encoded = contents.read()?;
            let applied: Applied = format::decode(&encoded)?;
            file.save(&Position::from(&applied), &encoded).map(|()| applied)
        };
        let applied = spawn_blocking(install).await??;
        *lock(&self.replica.format) = applied.table.format;
        *self.replica.applied.write().await = applied;
        self.since_snapshot = 0;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let file = self.file.clone();
        let stored = spawn_blocking(move || file.current()).await??;
        Ok(stored.map(|(position, snapshot)| Snapshot { meta: position.into(), snapshot }))
    }
}

pub(crate) struct Builder {
    state: Arc<RwLock<Applied>>,
    file: Arc<SnapshotFile>,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Contents;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let (state, file) = (self.state.clone().read_owned().await, self.file.clone());
        let build = move || {
            let position = Position::from(&*state);
            let snapshot = format::encode(state.table.format, &*state);
            drop(state);
            file.save(&position, &snapshot)?;
            Ok(Snapshot { meta: position.into(), snapshot: Contents::InMemory(snapshot) })
        };
        spawn_blocking(build).await?
    }
}
