//! The size and the timing of a run.

use std::time::Duration;

use flakelease_common::Layout;
use flakelease_coordinator::simulation::Limits;

use crate::plan::Pace;
use crate::sabotage::Rules;

/// How long a cluster with no faults may take over anything, on however busy a machine.
pub(crate) const STEP_TIMEOUT: Duration = Duration::from_secs(90);
pub(crate) const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// There is one more machine, which waits to become a member.
    pub nodes: u8,
    /// There is one more slot, for a clone or a stray.
    pub agents: u8,
    pub workers: u32,
    pub layout: Layout,
    /// The fields of that layout.
    pub fields: String,
    /// The limits at the start.
    pub pace: Pace,
    /// The limits once they are raised.
    pub wide: Limits,
    /// Whether the cluster starts at format 1.
    pub starts_old: bool,
    /// Counters' stamps can mask a fault in those of leases, so some runs have none.
    pub has_counters: bool,
    pub rules: Rules,
}

impl Settings {
    pub(super) fn narrow(&self) -> Limits {
        Limits { max_ttl: self.pace.ttl, max_skew: self.pace.max_skew }
    }
}
