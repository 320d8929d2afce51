//! Who was entitled to one worker in the past.

use flakelease_common::{Epoch, Tick};

use crate::limits::HISTORY_PER_WORKER;

/// A window that has ended.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PastWindow {
    pub(crate) owner: Owner,
    pub(crate) floor: Tick,
    pub(crate) ceiling: Tick,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Owner {
    Lease { epoch: Epoch, holder: std::sync::Arc<str> },
    Reservation,
}

/// A worker's latest records, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct History {
    pub(crate) records: Vec<PastWindow>,
    /// Below this tick, records may have been dropped.
    pub(crate) known_from: Tick,
}

impl History {
    pub(super) fn starting_at(known_from: Tick) -> Self {
        Self { records: Vec::new(), known_from }
    }

    pub(super) fn push(&mut self, record: PastWindow) {
        if record.floor >= record.ceiling {
            return;
        }
        if self.records.len() >= HISTORY_PER_WORKER {
            self.known_from = self.known_from.max(self.records.remove(0).ceiling);
        }
        // Most workers of a large pool have one record, and `push` would make room for four.
        self.records.reserve_exact(1);
        self.records.push(record);
    }

    /// Drops what is said of the ticks from `end` on.
    pub(super) fn forget_from(&mut self, end: Tick) {
        self.records.retain(|record| record.floor < end);
        self.records.iter_mut().for_each(|record| record.ceiling = record.ceiling.min(end));
        self.known_from = self.known_from.min(end);
    }

    pub(super) fn covering(&self, tick: Tick) -> Option<&PastWindow> {
        self.records.iter().find(|record| (record.floor..record.ceiling).contains(&tick))
    }

    pub(super) fn has_forgotten(&self, tick: Tick) -> bool {
        tick < self.known_from
    }
}
