//! Pools, their leases and their history.

use flakelease_common::{Epoch, Id, Layout, Lease, WallTime, WorkerId, WorkerSet};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A pool to be made.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewPool {
    /// 1 to 128 ASCII letters, digits, `-`, `_` and `.`.
    pub name: String,
    /// The layout of its IDs; Twitter's if absent.
    #[serde(default)]
    pub layout: Layout,
    /// Its workers; if absent, those of the layout, up to the first 65,536.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub range: Option<WorkerSet>,
    /// Workers to keep for generators outside the cluster.
    #[serde(default)]
    pub reserve: WorkerSet,
    /// Declares that its IDs never meet another pool's, so that no overlap is reported.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub independent: bool,
}

impl NewPool {
    /// A pool of all the layout's workers, with none reserved.
    pub fn new(name: impl Into<String>, layout: Layout) -> Self {
        let reserve = WorkerSet::default();
        Self { name: name.into(), layout, range: None, reserve, independent: false }
    }
}

/// How full a pool is. `size` is `leased + reserved + blocked + free`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct PoolUse {
    /// The pool's name.
    pub name: String,
    /// The layout of its IDs.
    pub layout: Layout,
    /// When the layout's time field runs out.
    #[serde(rename = "ends_at_ms")]
    pub ends_at: WallTime,
    /// How many workers it has.
    pub size: u32,
    /// Workers under an open lease.
    pub leased: u32,
    /// Those of the leased workers whose window has ended. They go to whoever needs them next.
    pub lapsed: u32,
    /// Workers kept for generators outside the cluster.
    pub reserved: u32,
    /// Workers neither leased, reserved nor blocked.
    pub free: u32,
    /// Workers that nobody holds, and that no agent can be granted before some later time: that
    /// of an earlier lease's window, or of an `unreserve`. The wait after a restore is not counted.
    #[serde(default)]
    pub blocked: u32,
    /// When the last of the blocked workers comes free; null if none is blocked.
    #[serde(default, rename = "blocked_until_ms")]
    pub blocked_until: Option<WallTime>,
    /// Whether its IDs are declared never to meet another pool's.
    #[serde(default)]
    pub independent: bool,
    /// Open leases.
    pub leases: u32,
}

/// A pool, with the state of each worker.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct PoolInfo {
    /// Its name, layout and counts.
    #[serde(flatten)]
    pub usage: PoolUse,
    /// All its workers.
    pub range: WorkerSet,
    /// Those under an open lease.
    pub leased_workers: WorkerSet,
    /// Those of the leased workers whose window has ended.
    pub lapsed_workers: WorkerSet,
    /// Those kept for generators outside the cluster.
    pub reserved_workers: WorkerSet,
    /// Those that are blocked.
    #[serde(default)]
    pub blocked_workers: WorkerSet,
    /// The other pools whose IDs could equal this one's, unless either is independent.
    #[serde(default)]
    pub overlaps: Vec<String>,
    /// During the wait after a restore, its end: agents of the earlier cluster may be minting on
    /// any worker until then, even one that has since been reserved. Otherwise null.
    #[serde(rename = "not_before_ms")]
    pub not_before: Option<WallTime>,
}

/// Every pool, by name.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct PoolList {
    pub(crate) pools: Vec<PoolUse>,
}

/// Workers to keep for generators outside the cluster.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reserve {
    pub(crate) workers: WorkerSet,
}

/// Reserved workers to take back.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Unreserve {
    pub(crate) workers: WorkerSet,
    /// The time in their last ID, or later. Leases start in the tick after it.
    pub(crate) not_before_ms: WallTime,
    /// Accepts a time more than a year ahead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) force: bool,
}

/// What can be changed in a pool.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PoolSettings {
    /// Whether its IDs never meet another pool's.
    pub(crate) independent: bool,
}

/// The effect of a change on leases.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Closed {
    /// How many open leases it closed.
    pub(crate) leases_closed: u64,
}

/// Some of a pool's open leases, lowest epoch first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct LeasePage {
    /// The leases.
    pub leases: Vec<Lease>,
    /// The `after` that gives the next page; null on the last.
    pub next: Option<Epoch>,
    /// The cluster's time. A lease whose window ended before it has lapsed.
    #[serde(rename = "now_ms")]
    pub now: WallTime,
}

/// Who was entitled to mint an ID. It does not show that the ID was minted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Whois {
    /// The ID asked about.
    pub id: Id,
    /// The pool asked about.
    pub pool: String,
    /// The time in the ID.
    #[serde(rename = "time_ms")]
    pub time: WallTime,
    /// The worker in the ID.
    pub worker: WorkerId,
    /// The sequence number in the ID.
    pub sequence: u32,
    /// The answer. The fields below are null unless it is `leased`.
    pub entitlement: Entitlement,
    /// The lease's holder.
    pub holder: Option<String>,
    /// The lease's epoch.
    pub epoch: Option<Epoch>,
    /// The start of the lease's window.
    #[serde(rename = "not_before_ms")]
    pub not_before: Option<WallTime>,
    /// The end of the lease's window.
    #[serde(rename = "not_after_ms")]
    pub not_after: Option<WallTime>,
    /// Whether the lease is still open.
    pub open: Option<bool>,
}

/// What covered a worker at one tick.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Entitlement {
    /// A lease.
    Leased,
    /// A reservation for a generator outside the cluster.
    Reserved,
    /// Nothing: no agent of this pool can have minted the ID.
    NoLease,
    /// The record has aged out, or was lost with a deleted pool or an earlier cluster.
    NoLongerKnown,
    /// An answer from a later release.
    #[serde(other)]
    Unknown,
}
