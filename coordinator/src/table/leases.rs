//! The lease rules: acquire, renew, release and revoke.

use std::time::Duration;

use flakelease_common::protocol::{ApiError, ErrorCode};
use flakelease_common::safeguard::{Safeguard, Safeguards};
use flakelease_common::{Epoch, Lease, Tick, WallTime, WorkerId, format_duration};

use super::command::within;
use super::history::{Owner, PastWindow};
use super::pool::{Grant, Pool, State, outside_time_field};
use super::{Limits, TokenHash, min_ttl};
use crate::limits::DEFAULT_TTL;
use crate::refusal::invalid;

/// An acquisition, and what the pool must know of the cluster to judge it.
pub(super) struct Acquisition<'a> {
    pub(super) token: TokenHash,
    pub(super) holder: &'a str,
    pub(super) workers: u32,
    pub(super) ttl: Option<Duration>,
    pub(super) agent_now: WallTime,
    pub(super) now: WallTime,
    pub(super) not_before: WallTime,
    pub(super) limits: Limits,
}

impl Pool {
    /// Grants `[agent_now, agent_now + ttl)`, both edges rounded down to a tick. `last_epoch` is
    /// the cluster's counter.
    pub(super) fn acquire(
        &mut self,
        rules: impl Safeguards,
        ask: &Acquisition<'_>,
        last_epoch: &mut Epoch,
    ) -> Result<Lease, ApiError> {
        if let Some(epoch) = self.index.tokens.get(&ask.token) {
            return Ok(self.describe(*epoch, &self.leases[epoch]));
        }
        let ttl = ask.ttl.unwrap_or(DEFAULT_TTL.min(ask.limits.max_ttl));
        within("TTL", ttl, min_ttl(&self.layout)..=ask.limits.max_ttl)?;
        if ask.workers as usize > self.workers.len() {
            let (name, size, asked) = (&self.name, self.workers.len(), ask.workers);
            return Err(invalid(format!("pool {name:?} has {size} workers, and not {asked}")));
        }
        ask.limits.check_skew(ask.now, ask.agent_now)?;
        let floor = self.floor_for(ask)?;
        let workers = self.choose(rules, ask)?;

        if rules.keeps(Safeguard::TakeoverClosesLease) {
            workers.iter().for_each(|id| self.close_lease_on(*id));
        }
        *last_epoch = Epoch::new(last_epoch.get() + 1);
        let epoch = *last_epoch;
        let ceiling = self.layout.round_down(ask.agent_now + ttl);
        for id in &workers {
            self.update(*id, |worker| {
                let guarded = rules.keeps(Safeguard::AcquireCeiling);
                assert!(worker.ceiling <= floor || !guarded, "worker {id}'s windows would overlap");
                assert_ne!(worker.state, State::Reserved, "worker {id} would be granted");
                (worker.state, worker.ceiling) = (State::Held(epoch), ceiling);
            });
        }
        let holder = ask.holder.into();
        let grant = Grant { token: ask.token, holder, workers, floor, ceiling, ttl };
        let lease = self.describe(epoch, &grant);
        self.index.tokens.insert(ask.token, epoch);
        assert!(self.leases.insert(epoch, grant).is_none(), "epoch {epoch} is granted twice");
        Ok(lease)
    }

    fn floor_for(&self, ask: &Acquisition<'_>) -> Result<Tick, ApiError> {
        let floor = self.layout.tick_at(ask.agent_now).ok_or_else(|| {
            let message = outside_time_field(&self.layout, ask.agent_now);
            ApiError::new(ErrorCode::LayoutExhausted, message)
        })?;
        let first = self.layout.round_up(ask.not_before);
        if floor >= first {
            return Ok(floor);
        }
        let until = self.layout.time_of(first);
        let wait = until.since(ask.agent_now);
        let message = format!(
            "no lease is granted for another {}, until {until}: agents of an earlier cluster may \
             be minting until then",
            format_duration(wait)
        );
        Err(ApiError::new(ErrorCode::NotYet, message).retry_after(wait))
    }

    /// The eligible workers with the lowest ceilings, in rising order of ID.
    ///
    /// Uniqueness needs only that the agent's clock has reached the worker's ceiling. A held
    /// worker also waits until `max_skew` past its ceiling by the cluster's clock, so that an
    /// agent whose clock is ahead cannot evict a healthy holder whose clock is behind.
    fn choose(
        &self,
        rules: impl Safeguards,
        ask: &Acquisition<'_>,
    ) -> Result<Box<[WorkerId]>, ApiError> {
        let wanted = ask.workers as usize;
        let with_wait = |held: bool| {
            move |&(ceiling, id): &(Tick, WorkerId)| {
                let end = self.layout.time_of(ceiling);
                let guarded = rules.keeps(Safeguard::AcquireCeiling);
                let to_ceiling = guarded.then(|| end.since(ask.agent_now));
                let to_takeover = held.then(|| (end + ask.limits.max_skew).since(ask.now));
                (to_ceiling.max(to_takeover).unwrap_or_default(), ceiling, id)
            }
        };
        // In each queue the wait grows with the ceiling, so their heads are the only candidates.
        let free = self.index.free.iter().take(wanted).map(with_wait(false));
        let held = self.index.held.iter().take(wanted).map(with_wait(true));
        let mut candidates: Vec<_> = free.chain(held).collect();
        candidates.sort_unstable();

        let wait = candidates.get(wanted - 1).map(|(wait, ..)| *wait);
        if wait != Some(Duration::ZERO) {
            let ready = candidates.iter().filter(|(wait, ..)| wait.is_zero()).count();
            return Err(self.exhausted(wanted, ready, wait));
        }
        let mut chosen: Box<[_]> = candidates[..wanted].iter().map(|(.., id)| *id).collect();
        chosen.sort_unstable();
        Ok(chosen)
    }

    fn exhausted(&self, wanted: usize, ready: usize, wait: Option<Duration>) -> ApiError {
        let (name, size, held) = (&self.name, self.workers.len(), self.index.held.len());
        let reserved = size - held - self.index.free.len();
        let message = format!(
            "pool {name:?} can grant {ready} of the {wanted} workers asked for (of its {size}, \
             {held} are leased and {reserved} reserved): wait for a lease to end, or see \
             `flakelease lease list`"
        );
        let error = ApiError::new(ErrorCode::PoolExhausted, message);
        // Only an operator can free reserved workers, so there is no time to compute for them.
        error.retry_after(wait.unwrap_or(DEFAULT_TTL))
    }

    /// There is no check for expiry, so a fleet keeps its workers through an outage.
    /// `agent_now` is the outcome of the skew check: a closed lease must be reported first, or
    /// its holder would go on minting.
    pub(super) fn renew(
        &mut self,
        rules: impl Safeguards,
        epoch: Epoch,
        token: TokenHash,
        agent_now: Result<WallTime, ApiError>,
    ) -> Result<Lease, ApiError> {
        let layout = self.layout;
        let grant = self.owned(epoch, token)?;
        let asked = layout.round_down(agent_now? + grant.ttl);
        if asked > grant.ceiling || !rules.keeps(Safeguard::RenewMax) {
            grant.ceiling = asked;
        }
        let grant = grant.clone();
        if rules.keeps(Safeguard::RenewRaisesWorkers) {
            self.set_ceilings(&grant.workers, grant.ceiling);
        }
        Ok(self.describe(epoch, &grant))
    }

    /// The holder has sealed the lease, so the ticks after the last one used can go to the next.
    pub(super) fn release(
        &mut self,
        rules: impl Safeguards,
        epoch: Epoch,
        token: TokenHash,
        last_used: Option<WallTime>,
    ) -> Result<(), ApiError> {
        let last_used = last_used.map(|time| self.layout.round_down(time));
        let grant = self.owned(epoch, token)?;
        let mut ceiling = last_used.unwrap_or_default();
        if last_used.is_some() && rules.keeps(Safeguard::ReleasePlusOne) {
            ceiling = ceiling.next();
        }
        if rules.keeps(Safeguard::ReleaseFloor) {
            ceiling = ceiling.max(grant.floor);
        }
        grant.ceiling = grant.ceiling.min(ceiling);
        let grant = grant.clone();
        self.set_ceilings(&grant.workers, grant.ceiling);
        self.close(epoch);
        Ok(())
    }

    /// The holder may not hear of this, and may mint on up to the ceiling, which therefore stays.
    /// Returns whether the lease was open.
    pub(super) fn revoke(&mut self, epoch: Epoch) -> bool {
        let was_open = self.leases.contains_key(&epoch);
        if was_open {
            self.close(epoch);
        }
        was_open
    }

    pub(crate) fn set_ceilings(&mut self, workers: &[WorkerId], ceiling: Tick) {
        workers.iter().for_each(|id| self.update(*id, |worker| worker.ceiling = ceiling));
    }

    /// The open lease with this epoch, if `token` is its token.
    fn owned(&mut self, epoch: Epoch, token: TokenHash) -> Result<&mut Grant, ApiError> {
        let grant = self.leases.get_mut(&epoch).ok_or_else(|| closed(epoch))?;
        if grant.token != token {
            let message = format!("lease {epoch} was acquired with another token");
            return Err(ApiError::new(ErrorCode::WrongToken, message));
        }
        Ok(grant)
    }

    /// Closes the whole lease, if any, that holds the worker: were it left open for its other
    /// workers, its next renewal would extend it on this one too.
    pub(super) fn close_lease_on(&mut self, id: WorkerId) {
        if let State::Held(epoch) = self.workers[&id].state {
            self.close(epoch);
        }
    }

    /// Closes the leases of a backup. Any of them may have been released, and its workers granted
    /// again, after `known_until`, so history credits them with nothing later.
    pub(super) fn close_all(&mut self, known_until: WallTime) {
        while let Some((&epoch, grant)) = self.leases.iter_mut().next() {
            grant.ceiling = grant.ceiling.min(self.layout.round_down(known_until));
            self.close(epoch);
        }
    }

    /// Moves an open lease into its workers' histories. No ceiling changes.
    fn close(&mut self, epoch: Epoch) {
        let grant = self.leases.remove(&epoch).expect("only an open lease is closed");
        assert_eq!(self.index.tokens.remove(&grant.token), Some(epoch), "the index of tokens");
        let owner = Owner::Lease { epoch, holder: grant.holder.clone() };
        let record = PastWindow { owner, floor: grant.floor, ceiling: grant.ceiling };
        for id in &grant.workers {
            self.update(*id, |worker| {
                worker.state = State::Free;
                worker.history.push(record.clone());
            });
        }
    }

    pub(crate) fn describe(&self, epoch: Epoch, grant: &Grant) -> Lease {
        let mut lease = Lease::default();
        lease.pool.clone_from(&self.name);
        lease.epoch = epoch;
        lease.workers = grant.workers.to_vec();
        lease.holder = grant.holder.as_ref().into();
        lease.not_before = self.layout.time_of(grant.floor);
        lease.not_after = self.layout.time_of(grant.ceiling);
        lease.ttl_ms = grant.ttl.as_millis() as u64;
        lease.layout = self.layout;
        lease
    }
}

pub(super) fn closed(epoch: Epoch) -> ApiError {
    ApiError::new(ErrorCode::LeaseClosed, format!("lease {epoch} is closed: acquire a new one"))
}
