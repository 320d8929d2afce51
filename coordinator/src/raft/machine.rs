//! Applies committed entries to the lease table, and makes and installs its snapshots.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::RaftSnapshotBuilder;
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use tokio::sync::{Notify, RwLock};
use tokio::task::spawn_blocking;

use super::Types;
use crate::host::Host;
use crate::storage::codec;
use crate::storage::records::{Applied, Entry, LogId, Membership, Payload};
use crate::storage::snapshot::{Position, SnapshotFile};
use crate::table::Outcome;

/// The fewest commands between snapshots. A table of a larger size than this waits for as many
/// commands, which keeps the cost of snapshots per command constant.
const SNAPSHOT_EVERY: u64 = 10_000;
const REMOVED_NAMES_KEPT: usize = 16;

pub(crate) struct Machine {
    pub(crate) state: Arc<RwLock<Applied>>,
    /// Notified when it is time for a snapshot.
    pub(crate) snapshot_due: Arc<Notify>,
    file: Arc<SnapshotFile>,
    host: Arc<dyn Host>,
    snapshot_every: Option<u64>,
    since_snapshot: u64,
}

impl Machine {
    pub(crate) fn new(
        applied: Applied,
        file: SnapshotFile,
        host: Arc<dyn Host>,
        snapshot_every: Option<u64>,
    ) -> Self {
        let (state, file) = (Arc::new(RwLock::new(applied)), Arc::new(file));
        Self { state, snapshot_due: Arc::default(), file, host, snapshot_every, since_snapshot: 0 }
    }

    async fn apply_entry(&mut self, Entry { id, payload }: Entry) -> Vec<Outcome> {
        let mut state = self.state.write().await;
        state.last = Some(id);
        let mut outcomes = Vec::new();
        match payload {
            Payload::Blank => {}
            Payload::Membership(membership) => set_membership(&mut state, id, membership),
            Payload::Commands(commands) => {
                let apply = |command| self.host.apply(id.index, &mut state.table, command);
                outcomes.extend(commands.iter().map(apply));
            }
        }
        self.since_snapshot += outcomes.len().max(1) as u64;
        let by_size = || SNAPSHOT_EVERY.max(state.table.size() as u64);
        if self.since_snapshot >= self.snapshot_every.unwrap_or_else(by_size) {
            self.snapshot_due.notify_one();
        }
        outcomes
    }
}

fn set_membership(state: &mut Applied, at: LogId, membership: Membership) {
    let old = std::mem::replace(&mut state.membership, membership).members;
    let gone = old.into_iter().filter(|(id, _)| !state.membership.members.contains_key(id));
    state.removed.extend(gone.map(|(_, member)| member.name));
    state.removed.drain(..state.removed.len().saturating_sub(REMOVED_NAMES_KEPT));
    state.membership_at = Some(at);
}

type Snapshot = SnapshotOf<Types, Vec<u8>>;

impl RaftStateMachine<Types> for Machine {
    /// An encoded [`Applied`].
    type SnapshotData = Vec<u8>;
    type SnapshotBuilder = Builder;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        let meta = SnapshotMetaOf::<Types>::from(Position::from(&*self.state.read().await));
        Ok((meta.last_log_id, meta.last_membership))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            let outcomes = self.apply_entry(entry.into()).await;
            if let Some(responder) = responder {
                responder.send(outcomes);
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Builder {
        self.since_snapshot = 0;
        Builder { state: self.state.clone(), file: self.file.clone() }
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        encoded: Vec<u8>,
    ) -> io::Result<()> {
        let file = self.file.clone();
        let install = move || {
            let applied: Applied = codec::decode(&encoded)?;
            file.save(&Position::from(&applied), &encoded).map(|()| applied)
        };
        let applied = spawn_blocking(install).await??;
        *self.state.write().await = applied;
        self.since_snapshot = 0;
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let file = self.file.clone();
        let stored = spawn_blocking(move || file.load()).await??;
        Ok(stored.map(|(position, snapshot)| Snapshot { meta: position.into(), snapshot }))
    }
}

pub(crate) struct Builder {
    state: Arc<RwLock<Applied>>,
    file: Arc<SnapshotFile>,
}

impl RaftSnapshotBuilder<Types> for Builder {
    type SnapshotData = Vec<u8>;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let (state, file) = (self.state.clone().read_owned().await, self.file.clone());
        let build = move || {
            let (position, snapshot) = (Position::from(&*state), codec::encode(&*state));
            drop(state);
            file.save(&position, &snapshot)?;
            Ok(Snapshot { meta: position.into(), snapshot })
        };
        spawn_blocking(build).await?
    }
}
