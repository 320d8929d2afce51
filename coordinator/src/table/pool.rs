//! A pool's workers: their ceilings, their reservations, and what outlives the pool.
//! The rules of its leases are in `leases`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use flakelease_common::protocol::{ApiError, ErrorCode};
use flakelease_common::{Epoch, Layout, Tick, WallTime, WorkerId, WorkerSet};

use super::TokenHash;
use super::history::{History, Owner, PastWindow};
use crate::limits::MAX_WORKERS_IN_POOL;
use crate::refusal::{conflict, invalid};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pool {
    pub(crate) name: String,
    pub(crate) layout: Layout,
    /// Changed only through [`Pool::update`], which keeps the index in step.
    pub(crate) workers: BTreeMap<WorkerId, Worker>,
    /// The open leases.
    pub(crate) leases: BTreeMap<Epoch, Grant>,
    /// What an earlier pool of this name left, for the next one to inherit in turn.
    pub(crate) inherited: Option<Remains>,
    pub(crate) index: Index,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Worker {
    /// No window granted on this worker reaches past this tick.
    pub(crate) ceiling: Tick,
    pub(crate) state: State,
    pub(crate) history: History,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum State {
    Free,
    Held(Epoch),
    Reserved,
}

/// A lease as the table keeps it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Grant {
    pub(crate) token: TokenHash,
    pub(crate) holder: Arc<str>,
    pub(crate) workers: Box<[WorkerId]>,
    pub(crate) floor: Tick,
    pub(crate) ceiling: Tick,
    pub(crate) ttl: Duration,
}

/// Derived from the rest, so that no operation on a lease scans the pool.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Index {
    pub(crate) free: BTreeSet<(Tick, WorkerId)>,
    pub(crate) held: BTreeSet<(Tick, WorkerId)>,
    pub(crate) tokens: BTreeMap<TokenHash, Epoch>,
}

impl Index {
    fn queue(&mut self, state: State) -> Option<&mut BTreeSet<(Tick, WorkerId)>> {
        match state {
            State::Free => Some(&mut self.free),
            State::Held(_) => Some(&mut self.held),
            State::Reserved => None,
        }
    }
}

/// What a deleted pool leaves, so that a new pool of its name cannot repeat its IDs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Remains {
    pub(crate) layout: Layout,
    /// The highest ceiling of any worker.
    pub(crate) ceiling: Tick,
    /// Generators outside the cluster may still be using these.
    pub(crate) reserved: WorkerSet,
}

impl Remains {
    /// Holders in the deleted pool may not have heard, and may mint on up to its ceiling.
    pub(super) fn check_reserve(&self, set: &WorkerSet, now: WallTime) -> Result<(), ApiError> {
        let end = self.layout.time_of(self.ceiling);
        match set.iter().find(|id| !self.reserved.contains(*id)) {
            Some(id) if end > now => Err(in_use(id, end, now, "try again")),
            _ => Ok(()),
        }
    }

    /// The lowest tick of `layout` whose IDs are all above those of the deleted pool.
    fn ceiling_in(&self, name: &str, layout: &Layout) -> Result<Tick, ApiError> {
        if self.ceiling == Tick::default() {
            return Ok(self.ceiling);
        }
        let ceiling = layout.round_up(self.layout.time_of(self.ceiling));
        let first_id = |layout: &Layout, tick: Tick| u128::from(tick.get()) << layout.time_shift();
        if first_id(layout, ceiling) >= first_id(&self.layout, self.ceiling) {
            return Ok(ceiling);
        }
        Err(conflict(format!(
            "an earlier pool {name:?} granted IDs in the layout {}, and this layout could repeat \
             them: keep that layout, or choose another name",
            self.layout
        )))
    }
}

impl Pool {
    pub(super) fn new(
        name: &str,
        layout: Layout,
        range: Option<&WorkerSet>,
        reserve: &WorkerSet,
        inherited: Option<&Remains>,
    ) -> Result<Self, ApiError> {
        let max = layout.max_worker();
        let whole = WorkerSet::from(0..=max.get().min(MAX_WORKERS_IN_POOL - 1));
        let range = range.unwrap_or(&whole);
        if let Some(last) = range.last().filter(|last| *last > max) {
            return Err(invalid(format!("the layout has workers 0-{max}, and no worker {last}")));
        }
        if !(1..=MAX_WORKERS_IN_POOL.into()).contains(&range.len()) {
            let count = range.len();
            return Err(invalid(format!(
                "a pool has 1 to {MAX_WORKERS_IN_POOL} workers, and this range has {count}"
            )));
        }
        let ceiling = inherited.map_or(Ok(Tick::default()), |old| old.ceiling_in(name, &layout))?;
        let worker = |id| {
            let reserved =
                reserve.contains(id) || inherited.is_some_and(|old| old.reserved.contains(id));
            let state = if reserved { State::Reserved } else { State::Free };
            (id, Worker { ceiling, state, history: History::starting_at(ceiling) })
        };
        let mut pool = Self {
            name: name.to_owned(),
            layout,
            workers: range.iter().map(worker).collect(),
            leases: BTreeMap::new(),
            inherited: inherited.cloned(),
            index: Index::default(),
        };
        pool.find_workers(reserve)?;
        pool.build_index();
        Ok(pool)
    }

    pub(super) fn build_index(&mut self) {
        let queue = |wanted: fn(State) -> bool| {
            let workers = self.workers.iter().filter(|(_, worker)| wanted(worker.state));
            workers.map(|(id, worker)| (worker.ceiling, *id)).collect()
        };
        self.index = Index {
            free: queue(|state| state == State::Free),
            held: queue(|state| matches!(state, State::Held(_))),
            tokens: self.leases.iter().map(|(epoch, grant)| (grant.token, *epoch)).collect(),
        };
    }

    pub(super) fn remains(&self) -> Remains {
        let ceiling = self.workers.values().map(|worker| worker.ceiling).max().unwrap_or_default();
        let earlier = self.inherited.iter().flat_map(|old| old.reserved.iter());
        let out_of_range = earlier.filter(|id| !self.workers.contains_key(id));
        let reserved = self.in_state(|state| state == State::Reserved).chain(out_of_range);
        Remains { layout: self.layout, ceiling, reserved: reserved.collect() }
    }

    pub(super) fn in_state(&self, wanted: fn(State) -> bool) -> impl Iterator<Item = WorkerId> {
        self.workers.iter().filter(move |(_, worker)| wanted(worker.state)).map(|(id, _)| *id)
    }

    pub(super) fn update(&mut self, id: WorkerId, change: impl FnOnce(&mut Worker)) {
        let worker = self.workers.get_mut(&id).expect("only the pool's own workers change");
        if let Some(queue) = self.index.queue(worker.state) {
            assert!(queue.remove(&(worker.ceiling, id)), "worker {id} is missing from the index");
        }
        change(worker);
        if let Some(queue) = self.index.queue(worker.state) {
            queue.insert((worker.ceiling, id));
        }
    }

    /// The workers of `set`, all of which must be in the pool.
    fn find_workers(&self, set: &WorkerSet) -> Result<Vec<(WorkerId, &Worker)>, ApiError> {
        let find = |id| {
            let worker = self.workers.get(&id).ok_or_else(|| {
                let range: WorkerSet = self.workers.keys().copied().collect();
                invalid(format!("pool {:?} has workers {range}, and no worker {id}", self.name))
            })?;
            Ok((id, worker))
        };
        set.iter().map(find).collect()
    }

    /// A generator outside the cluster mints at the present, so every window must be behind it.
    pub(super) fn reserve(&mut self, now: WallTime, set: &WorkerSet) -> Result<u64, ApiError> {
        let mut named = self.find_workers(set)?;
        named.retain(|(_, worker)| worker.state != State::Reserved);
        if let Some((id, worker)) = named.iter().max_by_key(|(_, worker)| worker.ceiling) {
            let end = self.layout.time_of(worker.ceiling);
            if end > now {
                let remedy = match worker.state {
                    State::Held(epoch) => format!("stop or revoke lease {epoch}, and try again"),
                    _ => "try again".to_owned(),
                };
                return Err(in_use(*id, end, now, &remedy));
            }
        }
        let open = self.leases.len();
        for id in set.iter() {
            self.close_lease_on(id);
            self.update(id, |worker| worker.state = State::Reserved);
        }
        Ok((open - self.leases.len()) as u64)
    }

    pub(super) fn unreserve(&mut self, set: &WorkerSet, last: WallTime) -> Result<(), ApiError> {
        let named = self.find_workers(set)?;
        // A lease may already have minted below `last` on such a worker, so success would be a lie.
        if let Some((id, _)) = named.iter().find(|(_, worker)| worker.state != State::Reserved) {
            return Err(conflict(format!(
                "worker {id} is not reserved: `flakelease pool show` lists those that are"
            )));
        }
        if last >= self.layout.end() {
            return Err(invalid(outside_time_field(&self.layout, last)));
        }
        let ceiling = self.layout.round_down(last).next();
        for id in set.iter() {
            self.update(id, |worker| {
                let floor = worker.ceiling;
                worker.history.push(PastWindow { owner: Owner::Reservation, floor, ceiling });
                worker.ceiling = floor.max(ceiling);
                worker.state = State::Free;
            });
        }
        Ok(())
    }
}

fn in_use(id: WorkerId, end: WallTime, now: WallTime, remedy: &str) -> ApiError {
    let message = format!("worker {id} may be minted on until {end}: {remedy} then");
    ApiError::new(ErrorCode::NotYet, message).retry_after(end.since(now))
}

pub(super) fn outside_time_field(layout: &Layout, time: WallTime) -> String {
    if time < layout.origin() {
        format!("the layout's origin, {}, lies in the future: use an earlier one", layout.origin())
    } else {
        let end = layout.end();
        format!("the layout's time field runs out at {end}, before {time}: use more time bits")
    }
}
