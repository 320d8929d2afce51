//! Every fixed limit of a coordinator. `docs/operations.md` lists them for operators.
//!
//! The table enforces some of these, so all replicas must agree on them: raising one takes a new
//! format version.

use std::ops::RangeInclusive;
use std::time::Duration;

pub(crate) const MAX_POOLS: usize = 256;
pub(crate) const MAX_WORKERS_IN_POOL: u32 = 65_536;
pub(crate) const MAX_WORKERS_IN_CLUSTER: usize = 1 << 20;
pub(crate) const MAX_WORKERS_IN_LEASE: u32 = 1024;
pub(crate) const MAX_HOLDER_BYTES: usize = 512;
pub(crate) const MAX_NAME_BYTES: usize = 128;
/// How many past leases and reservations `whois` remembers for each worker.
pub(crate) const HISTORY_PER_WORKER: usize = 32;
/// From format 2 on: what all pools remember together, counted as `table::history` does.
pub(crate) const MAX_HISTORY_BYTES: usize = 64 << 20;
/// From format 2 on: open leases in all pools.
pub(crate) const MAX_OPEN_LEASES: usize = 1 << 17;
/// From format 2 on: names of pools, deleted ones included.
pub(crate) const MAX_POOL_NAMES: usize = 1 << 14;
/// Counters, deleted ones included.
pub(crate) const MAX_COUNTERS: usize = 1 << 18;
/// How long the line of a counter with a maximum should take to pass it: 20 years.
pub(crate) const COUNTER_LIFE_DAYS: u64 = 7305;
/// How many of its leaders' terms a table remembers, to judge stamps by.
pub(crate) const TERMS_KEPT: usize = 256;

pub(crate) const MIN_TTL: Duration = Duration::from_millis(100);
pub(crate) const DEFAULT_TTL: Duration = Duration::from_secs(30);
pub(crate) const MAX_TTL_RANGE: RangeInclusive<Duration> = MIN_TTL..=Duration::from_secs(86_400);
pub(crate) const MAX_SKEW_RANGE: RangeInclusive<Duration> =
    Duration::from_millis(1)..=Duration::from_secs(3600);

/// Voters and learners. While one is being replaced there is one more.
pub(crate) const MAX_MEMBERS: usize = 7;
/// Client requests being served at once. Renewals and releases are not counted, so that no flood
/// of anything else can keep them out.
pub(crate) const MAX_IN_FLIGHT: usize = 4096;
/// Requests for the status and the metrics, which are counted apart.
pub(crate) const MAX_MONITORS_IN_FLIGHT: usize = 256;
pub(crate) const MAX_PAGE: usize = 1000;
/// How many counters the status and the metrics give one by one.
pub(crate) const COUNTERS_SHOWN: usize = 50;
/// The largest backup or snapshot that a node takes. Only format 1 can reach it.
pub(crate) const MAX_BULK_BYTES: usize = i32::MAX as usize;
