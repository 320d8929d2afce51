//! The agent's last lease as the cluster acknowledged it, and the evidence that it gives. Pure.
//!
//! The record outlives the lease. A cluster that has lost its history closes the lease or does not
//! know the pool, and it learns of its loss from the evidence in the next acquisition.

use flakelease_common::Lease;
use flakelease_common::evidence::{Evidence, Stamp};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Record {
    /// With the highest ceiling acknowledged, which may be above the one that the agent uses.
    pub(super) lease: Lease,
    /// The stamp of the last answer about this lease that had one.
    stamp: Option<Stamp>,
    claims_window: bool,
}

impl Record {
    pub(super) fn granted(lease: &Lease, stamp: Option<&Stamp>) -> Self {
        Self { lease: lease.clone(), stamp: stamp.cloned(), claims_window: true }
    }

    pub(super) fn renewed(&mut self, answer: &Lease, stamp: Option<&Stamp>) {
        self.lease.not_after = self.lease.not_after.max(answer.not_after);
        self.stamp = stamp.cloned().or(self.stamp.take());
    }

    /// The window may now be somebody else's, and a restored cluster would adopt a claim to it.
    pub(super) fn drop_claim(&mut self) {
        self.claims_window = false;
    }

    pub(super) fn evidence(&self) -> Option<Evidence> {
        let window = self.claims_window.then(|| (&self.lease).into());
        Some(Evidence { stamp: self.stamp.clone()?, epoch: self.lease.epoch, window })
    }

    /// Whether `answer` carries this lease on under a new epoch, as a restored cluster does. It
    /// must cover every ID that the agent has minted, or may still mint.
    pub(super) fn is_adopted_by(&self, answer: &Lease, stamp: Option<&Stamp>) -> bool {
        let ours = &self.lease;
        stamp.is_some()
            && answer.epoch > ours.epoch
            && (&answer.workers, answer.layout) == (&ours.workers, ours.layout)
            && answer.not_before == ours.not_before
            && answer.not_after >= ours.not_after
            && (1..=ours.ttl_ms).contains(&answer.ttl_ms)
    }
}
