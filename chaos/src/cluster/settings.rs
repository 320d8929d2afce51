//! The size and the timing of a run on real processes.

use std::time::Duration;

use crate::plan::Pace;
use crate::sabotage::Rules;

pub(crate) const AGENTS: u8 = 8;
/// How long a cluster with no faults may take over anything, on however busy a machine.
pub(super) const STEP_TIMEOUT: Duration = Duration::from_secs(90);
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub nodes: u8,
    pub duration: Duration,
    pub pace: Pace,
    pub seed: u64,
    pub rules: Rules,
}
