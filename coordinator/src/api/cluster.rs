//! The cluster: its nodes, their health, and its beginning.

use flakelease_common::{Epoch, WallTime};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CounterInfo, PoolUse};

/// The cluster as one node sees it. A node answers even with no quorum.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Status {
    /// The answering node.
    pub name: String,
    /// The member that leads, with a quorum behind it; null if none does.
    pub leader: Option<String>,
    /// The leader's Raft term. Each election raises it.
    pub term: Option<u64>,
    /// The cluster's ID; null on a node that waits for `cluster init` or `member add`.
    pub cluster: Option<String>,
    /// The version of the cluster's records and rules. `cluster upgrade` raises it.
    #[serde(default = "first_format")]
    pub format: u16,
    /// The members, by name.
    pub members: Vec<MemberStatus>,
    /// How many more voters can fail before the quorum is lost; null if it has been lost.
    pub survivable_failures: Option<u32>,
    /// The median of the voters' clocks, or this node's clock if none answers.
    #[serde(rename = "now_ms")]
    pub now: WallTime,
    /// The longest TTL that a lease may have; null until the cluster is initialised.
    pub max_ttl_ms: Option<u64>,
    /// How far an agent's clock may be from the cluster's; null until it is initialised.
    pub max_skew_ms: Option<u64>,
    /// During the wait after a restore, its end; otherwise null.
    #[serde(rename = "not_before_ms")]
    pub not_before: Option<WallTime>,
    /// The last epoch granted.
    pub epoch: Epoch,
    /// The pools. With no leader, the counts may be out of date.
    pub pools: Vec<PoolUse>,
    /// How many counters there are.
    #[serde(default)]
    pub counter_count: u64,
    /// Up to 50 of them, by name. Those near their line or their maximum are chosen first.
    #[serde(default)]
    pub counters: Vec<CounterInfo>,
    /// What an operator should do, a sentence each; empty when all is well.
    pub advice: Vec<String>,
    /// Endpoints that belong to another cluster than this one. Only [`Admin::status`] fills it,
    /// since a node does not know the caller's endpoints.
    ///
    /// [`Admin::status`]: crate::Admin::status
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(ignore)]
    pub other_clusters: Vec<String>,
}

/// A node that reports no format has only this one.
fn first_format() -> u16 {
    1
}

/// One member's health.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct MemberStatus {
    /// Its name.
    pub name: String,
    /// Its Raft identity, in hex. A node draws a new one when its data folder is empty.
    pub id: String,
    /// Where clients reach it.
    pub url: String,
    /// Where other nodes reach it.
    pub peer_url: String,
    /// Its part in Raft.
    pub role: MemberRole,
    /// Whether it answers.
    pub state: MemberState,
    /// How many log entries it has yet to apply; null unless it is up.
    pub lag: Option<u64>,
    /// How far its clock is ahead of the cluster's; null unless it is up.
    pub clock_offset_ms: Option<i64>,
    /// The release that it runs; null unless it is up.
    pub version: Option<String>,
    /// The highest format that it can read; null unless it is up.
    #[serde(default)]
    pub highest_format: Option<u16>,
    /// The usual round trip to it from the answering node; null for that node, and unless it is up.
    #[serde(default)]
    pub round_trip_ms: Option<u64>,
    /// How long its disk takes over a write of the log; null unless it is up.
    #[serde(default)]
    pub commit_ms: Option<u64>,
    /// Its disk has been stuck in one write for seconds. It counts for no quorum.
    #[serde(default)]
    pub disk_stalled: bool,
    /// Messages reach it, but the answers to its own do not. It cannot lead, or serve clients.
    #[serde(default)]
    pub hears_no_answers: bool,
    /// The snapshot that the leader is sending it; null if there is none.
    #[serde(default)]
    pub snapshot: Option<SnapshotProgress>,
}

/// How much of a snapshot has reached a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct SnapshotProgress {
    /// What has arrived.
    pub sent_bytes: u64,
    /// The snapshot's size.
    pub total_bytes: u64,
}

/// Writes, for example, `3.0 of 8.2 MiB`.
impl std::fmt::Display for SnapshotProgress {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [sent, total] = [self.sent_bytes, self.total_bytes].map(|it| it as f64 / 1_048_576.0);
        write!(f, "{sent:.1} of {total:.1} MiB")
    }
}

impl MemberStatus {
    pub(crate) fn reads(&self, format: u16) -> bool {
        self.highest_format.is_some_and(|highest| highest >= format)
    }
}

/// A member's part in Raft.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MemberRole {
    /// The voter that commits changes.
    Leader,
    /// Any other voter.
    Follower,
    /// It receives the log, and has no vote yet.
    Learner,
    /// A role from a later release.
    #[serde(other)]
    Unknown,
}

/// Whether a member answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MemberState {
    /// It does.
    Up,
    /// Nothing answers at its address.
    Unreachable,
    /// A node with another identity answers at its address.
    Wiped,
    /// A state from a later release.
    #[serde(other)]
    Unknown,
}

macro_rules! display_as_json {
    ($($name:ty),*) => {$(
        /// Writes the word that JSON has for it.
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}

display_as_json!(MemberRole, MemberState, super::Entitlement);

/// Who a node is, and where.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct NodeAddress {
    /// Its Raft identity, in hex.
    #[schema(pattern = "^[0-9a-f]{16}$")]
    pub(crate) id: String,
    pub(crate) name: String,
    /// Where clients reach it.
    pub(crate) url: String,
    /// Where other nodes reach it.
    pub(crate) peer_url: String,
}

/// One node's account of itself.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct NodeInfo {
    pub(crate) node: NodeAddress,
    /// The cluster that it belongs to, if any.
    pub(crate) cluster: Option<String>,
    /// Whether it has seen its cluster's lease table start.
    pub(crate) initialised: bool,
    /// Its own clock. Release 0.1.0 has neither this field nor the next two.
    #[serde(default, rename = "now_ms")]
    pub(crate) now: Option<WallTime>,
    /// How long it has been listening.
    #[serde(default)]
    pub(crate) uptime_ms: Option<u64>,
    /// When an agent that had held a lease last called it, if that was within a minute.
    #[serde(default)]
    pub(crate) agent_called_ms_ago: Option<u64>,
}

/// The first members of a cluster. The node that is asked must be one of them.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Founders {
    pub(crate) nodes: Vec<NodeAddress>,
    /// Goes ahead although the leader of a live cluster is calling one of them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) force: bool,
}

/// How to start a cluster's lease table with no backup.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Init {
    /// Declares that no earlier cluster has granted leases, which skips the safety wait.
    #[serde(default)]
    pub(crate) first_boot: bool,
    /// 60 s if absent.
    pub(crate) max_ttl_ms: Option<u64>,
    /// 5 s if absent.
    pub(crate) max_skew_ms: Option<u64>,
    /// Grants nothing before this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) not_before_ms: Option<WallTime>,
    /// Takes a first boot on the caller's word, whatever agents show.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) force: bool,
}

/// A change of the cluster's limits.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct SetLimits {
    /// Unchanged if absent.
    pub(crate) max_ttl_ms: Option<u64>,
    /// Unchanged if absent.
    pub(crate) max_skew_ms: Option<u64>,
    /// Declares that a backup with these limits has been saved. Raising a limit needs it.
    #[serde(default)]
    pub(crate) backed_up: bool,
}

/// The cluster's limits.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ClusterLimits {
    /// The longest TTL that a new lease may have.
    pub max_ttl_ms: u64,
    /// How far an agent's clock may be from the cluster's.
    pub max_skew_ms: u64,
    /// How long new leases would wait after a restore from a backup taken now.
    pub restore_wait_ms: u64,
    /// The pools, whose free workers bound the crashes that a long TTL can absorb.
    pub pools: Vec<PoolUse>,
}

/// Says that a backup is safely stored.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BackupSaved {
    /// The `Flakelease-Receipt` header of its download.
    pub(crate) receipt: String,
}

/// How much of a backup a node has.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Uploaded {
    /// Where the next part must begin.
    pub(crate) received_bytes: u64,
}

/// The effect of a change of members.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Changed {
    /// False if all was as asked already.
    pub(crate) changed: bool,
}

/// The outcome of `cluster upgrade`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Upgraded {
    /// The cluster's format now.
    pub format: u16,
    /// False if it had that format already.
    pub changed: bool,
}

/// What a backup holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BackupInfo {
    /// The version of its format.
    pub format_version: u16,
    /// The file's size.
    pub bytes: u64,
    /// The cluster's time when it was made.
    #[serde(rename = "taken_at_ms")]
    pub taken_at: WallTime,
    /// The last epoch granted by then.
    pub epoch: Epoch,
    /// The cluster's longest TTL.
    pub max_ttl_ms: u64,
    /// The cluster's bound on clock skew.
    pub max_skew_ms: u64,
    /// Its pools.
    pub pools: Vec<PoolUse>,
    /// How many counters it has, without the deleted ones.
    pub counter_count: u64,
}
