//! One simulated machine, as the node or the operator on it sees it.

use std::sync::Arc;

use flakelease_common::safeguard::{Safeguard, Safeguards};
use flakelease_common::{Clock, MonoTime, WallTime};
use flakelease_coordinator::simulation::{Disk, Host};
use rand::RngExt;

use super::disk::SimDisk;
use crate::moment::Moment;
use crate::network::Party;
use crate::rig::observe::Reporter;
use crate::rig::report::{Conditions, Report};
use crate::rig::state::Shared;
use crate::skew::Skew;

#[derive(Clone, Debug)]
pub(super) struct SimHost {
    pub shared: Arc<Shared>,
    /// `None` for the operator's.
    pub party: Option<Party>,
    pub standing: Skew,
    pub disk: SimDisk,
}

impl SimHost {
    pub(super) fn new(shared: &Arc<Shared>, party: Option<Party>, standing: Skew) -> Self {
        Self { shared: shared.clone(), party, standing, disk: SimDisk::new(shared, party) }
    }
}

impl Clock for SimHost {
    fn wall(&self) -> WallTime {
        let truth = self.shared.clock.wall();
        self.party
            .map_or(truth, |party| self.shared.state().read_clock(party, self.standing, truth))
    }

    fn mono(&self) -> MonoTime {
        self.shared.clock.mono()
    }
}

impl Host for SimHost {
    fn disk(self: Arc<Self>) -> Arc<dyn Disk> {
        Arc::new(self.disk.clone())
    }

    fn random(&self) -> u64 {
        self.shared.state().rng.random()
    }

    fn keeps(&self, rule: Safeguard) -> bool {
        self.shared.settings.rules.keeps(rule)
    }
}

impl Reporter for SimHost {
    fn now(&self) -> Moment {
        self.shared.now()
    }

    fn conditions(&self) -> Conditions {
        self.party.map(|party| self.shared.state().conditions(party)).unwrap_or_default()
    }

    fn report(&self, report: Report) {
        if let Some(party) = self.party {
            self.shared.take(party, report);
        }
    }
}
