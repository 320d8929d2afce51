//! Which pools can mint the same ID. IDs are unique only within a pool.

use std::sync::Arc;

use flakelease_common::{Layout, Tick, WallTime};

use super::Table;
use super::pool::{Pool, State};

impl Table {
    /// The other pools whose IDs could equal those of `pool`.
    pub(super) fn overlaps(&self, pool: &Pool, now: WallTime) -> Vec<String> {
        let meets = |other: &&Arc<Pool>| pool.can_repeat(other, now) || other.can_repeat(pool, now);
        self.pools.values().filter(meets).map(|other| other.name.clone()).collect()
    }

    /// Pairs of pools that overlap and are both in use: by leases, or by outside generators.
    pub(crate) fn overlaps_in_use(&self, now: WallTime) -> impl Iterator<Item = (&str, &str)> {
        let leasing = self.pools.values().filter(|pool| !pool.leases.is_empty());
        leasing.flat_map(move |pool| {
            // Two pools that both lease are one pair.
            let in_use = |other: &&Arc<Pool>| match other.leases.is_empty() {
                true => other.reserved_count() > 0,
                false => other.name > pool.name,
            };
            let others = self.pools.values().filter(in_use);
            let meets = move |other: &&Arc<Pool>| {
                pool.can_repeat(other, now)
                    || (!other.leases.is_empty() && other.can_repeat(pool, now))
            };
            others.filter(meets).map(|other| (&*pool.name, &*other.name))
        })
    }
}

impl Pool {
    /// Whether a lease of this pool can mint an ID that `other`, or a generator on one of its
    /// reserved workers, mints now or later.
    fn can_repeat(&self, other: &Self, now: WallTime) -> bool {
        if self.name == other.name || self.independent || other.independent {
            return false;
        }
        let [ours, theirs] = [self, other].map(|pool| {
            let layout = &pool.layout;
            first_id(layout, layout.round_down(now))..first_id(layout, layout.end_tick())
        });
        if ours.start.max(theirs.start) >= ours.end.min(theirs.end) {
            return false;
        }
        let worker_field = |pool: &Self| (pool.layout.worker_shift(), pool.layout.worker_bits());
        let ends = other.workers.keys().next().zip(other.workers.keys().next_back());
        match ends.filter(|_| worker_field(self) == worker_field(other)) {
            Some((first, last)) => self.workers.range(first..=last).any(|(id, worker)| {
                worker.state != State::Reserved && other.workers.contains_key(id)
            }),
            None => self.reserved_count() < self.workers.len(),
        }
    }
}

/// The lowest ID of a tick.
pub(super) fn first_id(layout: &Layout, tick: Tick) -> u128 {
    u128::from(tick.get()) << layout.time_shift()
}
