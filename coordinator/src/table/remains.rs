//! What a deleted pool leaves, so that a new pool of its name cannot repeat its IDs.

use flakelease_common::protocol::ApiError;
use flakelease_common::{Layout, Tick, WallTime, WorkerSet};

use super::overlap::first_id;
use super::pool::{Pool, State, Worker, in_use};
use crate::refusal::conflict;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Remains {
    pub(crate) layout: Layout,
    /// The highest ceiling of any worker.
    pub(crate) ceiling: Tick,
    /// Generators outside the cluster may still be using these.
    pub(crate) reserved: WorkerSet,
    /// The end of the furthest window of a lease, if only an `unreserve` put `ceiling` above it.
    pub(crate) leased_until: Option<Tick>,
    /// A lost history may have used the pool until the end of the wait.
    pub(crate) restored: bool,
}

impl Remains {
    pub(super) fn of(pool: &Pool) -> Self {
        let highest =
            |end: fn(&Worker) -> Tick| pool.workers.values().map(end).max().unwrap_or_default();
        let ceiling = highest(|worker| worker.ceiling);
        let leased_until = Some(highest(Worker::leased_until)).filter(|end| *end < ceiling);
        let earlier = pool.inherited.iter().flat_map(|old| old.reserved.iter());
        let out_of_range = earlier.filter(|id| !pool.workers.contains_key(id));
        let reserved =
            pool.in_state(|state| state == State::Reserved).chain(out_of_range).collect();
        Self { layout: pool.layout, ceiling, reserved, leased_until, restored: pool.restored }
    }

    /// Holders in the deleted pool may not have heard, and may mint on up to its ceiling.
    pub(super) fn check_reserve(&self, set: &WorkerSet, now: WallTime) -> Result<(), ApiError> {
        let end = self.layout.time_of(self.leased_until.unwrap_or(self.ceiling));
        match set.iter().find(|id| !self.reserved.contains(*id)) {
            Some(id) if end > now => Err(in_use(id, end, now, "try again")),
            _ => Ok(()),
        }
    }

    /// A reserved worker means nothing in another layout, so its generator would be unguarded.
    pub(super) fn check_reservations_carry(
        &self,
        name: &str,
        layout: &Layout,
    ) -> Result<(), ApiError> {
        if *layout == self.layout || self.reserved.is_empty() {
            return Ok(());
        }
        Err(conflict(format!(
            "an earlier pool {name:?} kept workers {} for outside generators in the layout {}, \
             and this layout could repeat their IDs: keep that layout until they are unreserved, \
             or choose another name",
            self.reserved, self.layout
        )))
    }

    /// The lowest tick of `layout` whose IDs are all above those of the deleted pool.
    pub(super) fn ceiling_in(&self, name: &str, layout: &Layout) -> Result<Tick, ApiError> {
        self.tick_above(self.ceiling, name, layout)
    }

    /// The lowest tick of `layout` whose IDs are all above the deleted pool's ticks below `end`.
    pub(super) fn tick_above(
        &self,
        end: Tick,
        name: &str,
        layout: &Layout,
    ) -> Result<Tick, ApiError> {
        if end == Tick::default() {
            return Ok(end);
        }
        let tick = layout.round_up(self.layout.time_of(end));
        if first_id(layout, tick) >= first_id(&self.layout, end) {
            return Ok(tick);
        }
        Err(conflict(format!(
            "an earlier pool {name:?} may have granted IDs in the layout {}, and this layout \
             could repeat them: keep that layout, or choose another name",
            self.layout
        )))
    }
}
