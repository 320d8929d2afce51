//! openraft, joined to our storage and our transport. Its types go no further than `service`.
//!
//! openraft elects a leader, and decides when an entry of the log is committed. It asks us for:
//! - a log that survives a crash: `log`, over `storage`;
//! - a way to reach the other nodes: `network`, over `peers`;
//! - a state machine to apply committed entries to: `machine`, over the lease table.
//!
//! `convert` maps its types to our own, which are the only ones stored or sent.

mod convert;
mod log;
pub(crate) mod machine;
pub(crate) mod network;
pub(crate) mod peers;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use openraft::type_config::alias::InstantOf;
use openraft::{Config, Instant as _, RaftMetrics, SnapshotPolicy};

use crate::records::{Member, NodeId};
use crate::table::{Command, Outcome, Stamp};

openraft::declare_raft_types!(
    pub(crate) Types: D = Batch, R = Results, NodeId = NodeId, Node = Member
);

pub(crate) type Raft = openraft::Raft<Types, machine::Machine>;

/// The commands of one log entry.
#[derive(Clone, Debug)]
pub(crate) struct Batch(pub(crate) Arc<[Command]>);

/// What the table made of a [`Batch`].
#[derive(Debug, Default)]
pub(crate) struct Results {
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) stamp: Option<Stamp>,
}

impl fmt::Display for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} commands", self.0.len())
    }
}

/// Whether too little time has passed since `at` for another leader to have been elected.
pub(crate) fn is_recent(config: &Config, at: InstantOf<Types>) -> bool {
    at.elapsed() < Duration::from_millis(config.election_timeout_max + config.election_timeout_min)
}

/// The term in which a node leads, with a quorum that answers. A leader that is cut off still calls
/// itself one.
pub(crate) fn term_with_quorum(config: &Config, metrics: &RaftMetrics<Types>) -> Option<u64> {
    let has_quorum = metrics.last_quorum_acked.is_some_and(|at| is_recent(config, *at))
        || metrics.membership_config.voter_ids().eq([metrics.id]);
    (metrics.state.is_leader() && has_quorum).then_some(metrics.current_term)
}

/// Entries kept behind a snapshot, so that a follower a moment behind need not be sent all of it.
const ENTRIES_KEPT: u64 = 256;

/// A follower stands for election after five or six silent heartbeat intervals: openraft adds the
/// leader's lease, which is `election_timeout_max`, to the election timeout. The intervals are few
/// and long because openraft also gives a heartbeat only one of them to be answered.
pub(crate) fn config(heartbeat: Duration, snapshot_every: Option<u64>) -> Config {
    let heartbeat = heartbeat.as_millis() as u64;
    let (election_timeout_min, election_timeout_max) = (5 * heartbeat / 3, 3 * heartbeat);
    Config {
        heartbeat_interval: heartbeat,
        heartbeat_min_interval: Some(heartbeat / 3),
        election_timeout_min,
        election_timeout_max,
        // With the default, a leader that crashes before its own flush resumes in the same term,
        // and reuses the ID of an entry that its followers have committed. The replicas then
        // differ, with no error.
        enable_leader_restore: Some(false),
        // It would let a follower that lost entries count towards a quorum again.
        allow_log_reversion: Some(false),
        // A node that was cut off must not depose a healthy leader when it returns.
        enable_pre_vote: Some(true),
        // A leader that can send but hears no quorum falls silent, or its heartbeats would keep
        // the others from replacing it.
        quorum_loss_probe_interval: Some(3 * election_timeout_max),
        backoff: "10ms 20ms 50ms 100ms ...200ms".to_owned(),
        max_payload_entries: 64,
        // Followers start on an entry while this node is still writing it.
        broadcast_submitted_on_append: Some(true),
        // `machine` asks for snapshots by the number of commands; entries vary too much in size.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: ENTRIES_KEPT.min(snapshot_every.unwrap_or(u64::MAX) / 2),
        ..Config::default()
    }
}
