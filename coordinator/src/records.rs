//! What a node stores, and what a backup holds. These are our own types and not openraft's, so that
//! an upgrade of openraft cannot change what is on users' disks. `format` turns them into bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use flakelease_common::WallTime;

use crate::table::{Command, Table};

/// A node's Raft identity: random, and drawn when its data folder is empty.
pub(crate) type NodeId = u64;
pub(crate) type ClusterId = u64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) node: NodeId,
    pub(crate) name: String,
    /// Set once, by `cluster init` or `member add`.
    pub(crate) cluster: Option<ClusterId>,
    /// The node's log or table was found to differ from the cluster's, so it must never run again.
    pub(crate) retired: bool,
}

/// The fields are in the order in which Raft ranks log IDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LogId {
    pub(crate) term: u64,
    pub(crate) leader: NodeId,
    pub(crate) index: u64,
}

/// The fields are in the order in which Raft ranks votes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Vote {
    pub(crate) term: u64,
    pub(crate) leader: NodeId,
    pub(crate) committed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) url: String,
    pub(crate) peer_url: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Membership {
    /// One set, or the old and the new one during a change.
    pub(crate) voters: Vec<BTreeSet<NodeId>>,
    /// Voters and learners.
    pub(crate) members: BTreeMap<NodeId, Member>,
}

impl Membership {
    /// Whether the nodes that `counts` picks are a majority of each set of voters.
    pub(crate) fn is_quorum(&self, counts: impl Fn(&NodeId) -> bool) -> bool {
        self.voters.iter().all(|set| set.iter().filter(|id| counts(id)).count() > set.len() / 2)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) id: LogId,
    pub(crate) payload: Payload,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Payload {
    Blank,
    Commands(Arc<[Command]>),
    Membership(Membership),
}

impl Entry {
    /// Roughly the memory that its commands take.
    pub(crate) fn bytes(&self) -> usize {
        match &self.payload {
            Payload::Commands(commands) => commands.iter().map(|command| command.op.bytes()).sum(),
            Payload::Blank | Payload::Membership(_) => 0,
        }
    }
}

/// An entry as the log stores it. A log ID names one entry for good, so a chain of them shows
/// that no entry in the middle has gone back to an overwritten one.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Link {
    pub(crate) previous: Option<LogId>,
    pub(crate) entry: Entry,
}

/// All that the log store keeps beside the entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Head {
    pub(crate) vote: Option<Vote>,
    /// Entries up to this one have been given up for a snapshot.
    pub(crate) purged: Option<LogId>,
}

/// A lower bound of what the log store has made durable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) vote: Option<Vote>,
    pub(crate) last: Option<LogId>,
}

/// The state machine, and the contents of a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Applied {
    pub(crate) last: Option<LogId>,
    pub(crate) membership_at: Option<LogId>,
    pub(crate) membership: Membership,
    /// The names of the members removed last, to tell a repeated removal from a typing error.
    pub(crate) removed: Vec<String>,
    pub(crate) table: Table,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Backup {
    pub(crate) taken_at: WallTime,
    pub(crate) table: Table,
}

impl Backup {
    /// A restored cluster goes on counting from here, and its own snapshots must still be read.
    pub(crate) fn checked(self) -> Result<Self, String> {
        let has_room = self.table.epoch().get() < 1 << 62;
        has_room.then_some(self).ok_or_else(|| "its last epoch leaves no room for more".to_owned())
    }
}

/// The point of the log that a snapshot stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) last: Option<LogId>,
    pub(crate) membership_at: Option<LogId>,
    pub(crate) membership: Membership,
}

impl From<&Applied> for Position {
    fn from(applied: &Applied) -> Self {
        let Applied { last, membership_at, .. } = *applied;
        Self { last, membership_at, membership: applied.membership.clone() }
    }
}
