//! Compares this node's table with the other members', and stops the node if it is the odd one out.
//!
//! Raft gives every node the same log. A bug, a changed rule or bad memory could still give them
//! different tables, and a node with a wrong table would grant wrongly as soon as it led.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Service;
use crate::digest::{self, Verdict};
use crate::lock::lock;

const INTERVAL: Duration = Duration::from_secs(1);
/// A table at rest is digested for at most one part in this many of the time.
const REST_FACTOR: u32 = 100;

impl Service {
    /// Runs for as long as the node does.
    pub(crate) async fn compare_tables(self: Arc<Self>) {
        let (mut applied_before, mut next_digest) = (0, Instant::now());
        loop {
            sleep(INTERVAL).await;
            // Busy nodes take digests at agreed indexes. Idle ones all rest at the same index.
            let (applied, started) = (self.report().applied, Instant::now());
            if std::mem::replace(&mut applied_before, applied) == applied && started >= next_digest
            {
                // This fails only while the runtime shuts down.
                let _ = self.replica.take_checkpoint().await;
                next_digest = started + REST_FACTOR * started.elapsed();
            }
            self.compare_once().await;
        }
    }

    async fn compare_once(&self) {
        let reports = self.probe_members(&self.membership()).await;
        self.note_deafness();
        let members = reports.iter().filter(|(id, report)| report.id == **id);
        let all = members.map(|(id, report)| (*id, &report.details.checkpoints[..])).collect();
        let verdict = digest::judge(self.peers.me, &self.voters(), &all);
        *lock(&self.verdict) = verdict;
        if let Verdict::Outvoted { index } = verdict {
            let cause = format!("its lease table differs from the majority's at log entry {index}");
            self.folder.retire(&cause).await;
        }
    }
}
