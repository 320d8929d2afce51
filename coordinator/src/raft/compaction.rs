//! Keeps the log short: takes a snapshot when one is due, and gives up the entries behind it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use tokio::time::sleep;

use super::Raft;
use super::replica::{LARGE_TABLE, Replica};
use crate::host::Host;
use crate::storage::log::LogReader;

/// Entries kept behind a snapshot, so that a follower a moment behind need not be sent all of it.
pub(super) const ENTRIES_KEPT: u64 = 256;
/// Fewer are kept if they take more than this.
const BYTES_KEPT: usize = 16 << 20;
/// The fewest commands between snapshots. A table of a larger size than this waits for as many
/// commands, which keeps the cost of snapshots per command constant.
const COMMANDS_BETWEEN: u64 = 10_000;
/// The log is in memory, so a snapshot is taken after this much of it, whatever that costs.
const BYTES_BETWEEN: usize = 64 << 20;
/// All nodes are due at the same entry. So that they are not all slowed at once, a follower waits
/// for one to two times this, for each unit of a large table's size.
const SPREAD: Duration = Duration::from_micros(12);

/// What has been applied since the last snapshot.
#[derive(Debug, Default)]
pub(super) struct Backlog {
    pub(super) commands: u64,
    pub(super) bytes: usize,
    awaits_build: bool,
}

impl Backlog {
    /// A snapshot that is on its way must be followed by the log, or its receiver would need
    /// another. So `is_sending` puts the next one off.
    pub(super) fn needs_snapshot(
        &self,
        every: Option<u64>,
        table_size: usize,
        is_sending: impl FnOnce() -> bool,
    ) -> bool {
        let every = every.unwrap_or(COMMANDS_BETWEEN.max(table_size as u64));
        self.bytes >= BYTES_BETWEEN || (self.commands >= every && !is_sending())
    }

    /// Each entry calls for a small table's snapshot again, until its build begins. For a large
    /// table the count restarts at once, which keeps the nodes in step however long each waits.
    pub(super) fn note_call(&mut self, table_size: usize) {
        self.awaits_build = true;
        if table_size > LARGE_TABLE {
            *self = Self::default();
        }
    }

    pub(super) fn note_build(&mut self) {
        if self.awaits_build {
            *self = Self::default();
        }
    }
}

/// Runs for as long as Raft does.
pub(crate) async fn run(raft: Raft, replica: Arc<Replica>, log: LogReader, host: Arc<dyn Host>) {
    tokio::select! {
        biased;
        () = take_snapshots(&raft, &replica, &*host) => {}
        () = give_up_entries(&raft, &replica, &log) => {}
    }
}

/// openraft ignores a call for a snapshot while it is building one.
async fn take_snapshots(raft: &Raft, replica: &Replica, host: &dyn Host) {
    loop {
        replica.snapshot_due.notified().await;
        let size = replica.applied.read().await.table.size();
        let leads = raft.server_metrics().borrow_watched().state.is_leader();
        if size > LARGE_TABLE && !leads {
            sleep(SPREAD.mul_f64(size as f64 * (1.0 + host.chance()))).await;
        }
        if raft.trigger().snapshot().await.is_err() {
            return;
        }
    }
}

async fn give_up_entries(raft: &Raft, replica: &Replica, log: &LogReader) {
    let (mut built, mut given_up) = (replica.snapshot_built.subscribe(), 0);
    while built.changed().await.is_ok() {
        let last = *built.borrow_and_update();
        let wait = raft.wait(None);
        let is_known =
            wait.metrics(|it| it.snapshot.is_some_and(|id| id.index >= last), "snapshot");
        if is_known.await.is_err() {
            return;
        }
        // openraft keeps all that a follower is still reading. One that is always slower than the
        // log would keep all of it, so it has only until the next snapshot.
        replica.oldest_served.store(given_up, Relaxed);
        given_up = last.saturating_sub(ENTRIES_KEPT);
        if let Some(excess) = log.excess(last, BYTES_KEPT).filter(|it| *it > given_up) {
            given_up = excess;
            let _ = raft.trigger().purge_log(excess).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_table_calls_for_each_snapshot_once_and_counts_on_while_it_waits() {
        let (mut backlog, size) = (Backlog { commands: 50_000, ..Backlog::default() }, 50_000);
        backlog.note_call(size);
        backlog.commands += 7;
        assert!(!backlog.needs_snapshot(None, size, || false));
        backlog.note_build();
        assert_eq!(backlog.commands, 7);
    }

    #[test]
    fn a_log_of_heavy_commands_gets_its_snapshot_whatever_else_would_put_it_off() {
        let due = |commands, bytes, is_sending| {
            Backlog { commands, bytes, awaits_build: false }
                .needs_snapshot(None, 50_000, || is_sending)
        };
        assert!(due(50_000, 0, false) && due(1, BYTES_BETWEEN, true));
        assert!(!due(49_999, BYTES_BETWEEN - 1, false) && !due(50_000, 0, true));
    }
}
