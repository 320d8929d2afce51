//! What a machine is told, and what it reports.

use flakelease_common::{Epoch, WallTime};
use flakelease_coordinator::simulation::FindingKind;
use flakelease_coordinator::simulation::wire::Holdings;
use serde::{Deserialize, Serialize};

use crate::agent_id::AgentId;
use crate::counting::Taken;
use crate::fault::Disk;
use crate::history::Activity;
use crate::ids::{Run, Source};
use crate::moment::Moment;
use crate::skew::Skew;

/// They outlast the machine's processes. A fault comes with its number, for [`Report::FaultFired`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Conditions {
    pub clock: Option<(usize, Skew)>,
    /// Takes the place of the clock's own small error.
    pub edge: Option<Skew>,
    pub disk: Option<(usize, Disk)>,
    /// A power cut is coming, so the machine must know what it has synced.
    pub awaits_power_cut: bool,
    /// A history is being lost, so each [`Decision`] must be whole.
    pub reports_evidence: bool,
    /// Keep the present agent until it has minted after this moment, and start no other.
    pub settled: Option<Moment>,
}

impl Conditions {
    /// What a clock shows whose own error is `standing`.
    pub(crate) fn wall(&self, standing: Skew, truth: WallTime) -> WallTime {
        let wrong = self.clock.map_or(truth, |(_, fault)| fault.read(truth));
        self.edge.unwrap_or(standing).read(wrong)
    }

    /// Whether they give a process a reason to end.
    pub(crate) fn excuse_exit(&self) -> bool {
        self.settled.is_some() || matches!(self.disk, Some((_, Disk::Failing | Disk::Full)))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    /// A node has opened its data folder, and serves.
    Started(Holdings),
    Leads(Moment, bool),
    /// A node has applied the command at this position of the log.
    Applied {
        position: u64,
        digest: u64,
        decision: Option<Decision>,
    },
    /// With how many of the IDs came by the fast path.
    Minted(Source, Vec<Run>, u64),
    Took(Taken),
    /// A child was forked, and asked for a value.
    Forked,
    Activity(Moment, AgentId, Activity),
    FaultFired(usize),
    /// The agent that the healing found.
    Staying(AgentId),
    /// It has minted again, and has shut down.
    Resumed,
    Panicked(String),
}

/// What a table was shown by one command, and what it did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub at: Moment,
    /// The cluster's time.
    pub now: WallTime,
    pub started_table: bool,
    /// As JSON.
    pub evidence: Option<String>,
    /// The lease's epoch and ceiling.
    pub granted: Option<(Epoch, WallTime)>,
    /// Places in [`ALARMS`].
    pub alarms: Vec<usize>,
}

pub(super) const ALARMS: [FindingKind; 4] = [
    FindingKind::RolledBack,
    FindingKind::FalseFirstBoot,
    FindingKind::LongerWait,
    FindingKind::SecondCluster,
];
