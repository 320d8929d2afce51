//! Reports drawn from the table. `now` only sorts workers into live, lapsed, free and blocked.

use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use flakelease_common::protocol::ApiError;
use flakelease_common::safeguard::Enforced;
use flakelease_common::{Epoch, Id, Parts, Tick, WallTime, WorkerId, WorkerSet};

use super::Table;
use super::history::Owner;
use super::pool::{Pool, State};
use crate::api::{ClusterLimits, Entitlement, LeasePage, PoolInfo, PoolUse, Whois};
use crate::refusal::invalid;

impl Table {
    /// Roughly what a snapshot costs, counted in leases. An idle worker is an eighth of one, a past
    /// lease a quarter, and a counter a half.
    pub(crate) fn size(&self) -> usize {
        let size =
            |pool: &Pool| pool.workers.len() / 8 + pool.leases.len() + pool.past.windows.len() / 4;
        self.pools.values().map(|pool| size(pool)).sum::<usize>() + self.counters.by_name.len() / 2
    }

    pub(crate) fn pool_use(&self, now: WallTime) -> Vec<PoolUse> {
        self.pools.values().map(|pool| pool.usage(now, self.latest_agent_clock(now))).collect()
    }

    pub(crate) fn limits_info(&self, now: WallTime) -> Result<ClusterLimits, ApiError> {
        let (limits, ms) = (self.limits()?, |span: Duration| span.as_millis() as u64);
        let end = self.end_of_wait(Enforced, now, self.limits_of_its_windows(now)?);
        Ok(ClusterLimits {
            max_ttl_ms: ms(limits.max_ttl),
            max_skew_ms: ms(limits.max_skew),
            restore_wait_ms: ms(end.since(now)),
            pools: self.pool_use(now),
        })
    }

    /// No agent whose clock is later than this gets a lease.
    fn latest_agent_clock(&self, now: WallTime) -> WallTime {
        now + self.limits.map(|limits| limits.max_skew).unwrap_or_default()
    }

    pub(crate) fn pool_info(&self, name: &str, now: WallTime) -> Result<PoolInfo, ApiError> {
        let pool = self.pool(name)?;
        let latest = self.latest_agent_clock(now);
        Ok(PoolInfo {
            usage: pool.usage(now, latest),
            blocked_workers: pool.blocked(latest).map(|(_, id)| *id).collect(),
            overlaps: self.overlaps(pool, now),
            range: pool.workers.keys().copied().collect(),
            leased_workers: pool.in_state(|state| matches!(state, State::Held(_))).collect(),
            lapsed_workers: pool.lapsed(now).collect::<WorkerSet>(),
            reserved_workers: pool.in_state(|state| state == State::Reserved).collect(),
            not_before: Some(self.not_before).filter(|end| *end > now),
        })
    }

    /// Up to `limit` open leases with epochs above `after`, lowest first.
    pub(crate) fn leases(
        &self,
        pool: &str,
        after: Option<Epoch>,
        limit: usize,
        now: WallTime,
    ) -> Result<LeasePage, ApiError> {
        let pool = self.pool(pool)?;
        let mut rest = pool.leases.range((after.map_or(Unbounded, Excluded), Unbounded));
        let page = rest.by_ref().take(limit).map(|(epoch, grant)| pool.describe(*epoch, grant));
        let leases: Vec<_> = page.collect();
        let next = rest.next().and(leases.last()).map(|last| last.epoch);
        Ok(LeasePage { leases, next, now })
    }

    /// Who was entitled to mint `id`.
    ///
    /// # Errors
    /// If there is no such pool, or the ID does not fit its layout.
    pub fn whois(&self, pool: &str, id: Id) -> Result<Whois, ApiError> {
        let pool = self.pool(pool)?;
        let Parts { tick, time, worker, sequence, .. } =
            pool.layout.decode(id).ok_or_else(|| {
                invalid(format!("{id} has more bits than the layout of pool {:?}", pool.name))
            })?;
        let without_lease = |entitlement| Whois {
            id,
            pool: pool.name.clone(),
            time,
            worker,
            sequence,
            entitlement,
            holder: None,
            epoch: None,
            not_before: None,
            not_after: None,
            open: None,
        };
        let leased = |epoch, holder: &str, floor: Tick, ceiling: Tick| Whois {
            holder: Some(holder.to_owned()),
            epoch: Some(epoch),
            not_before: Some(pool.layout.time_of(floor)),
            not_after: Some(pool.layout.time_of(ceiling)),
            open: Some(pool.leases.contains_key(&epoch)),
            ..without_lease(Entitlement::Leased)
        };
        let Some(slot) = pool.workers.get(&worker) else {
            return Ok(without_lease(Entitlement::NoLease));
        };
        if let State::Held(epoch) = slot.state
            && let grant = &pool.leases[&epoch]
            && (grant.floor..grant.ceiling).contains(&tick)
        {
            return Ok(leased(epoch, &grant.holder, grant.floor, grant.ceiling));
        }
        let in_gap = self.gaps.iter().any(|gap| gap.contains(&time));
        Ok(match slot.history.covering(tick) {
            Some(record) => match &record.owner {
                Owner::Lease { epoch, holder } => {
                    leased(*epoch, holder, record.floor, record.ceiling)
                }
                Owner::Reservation => without_lease(Entitlement::Reserved),
            },
            None if slot.state == State::Reserved && tick >= slot.ceiling => {
                without_lease(Entitlement::Reserved)
            }
            None if in_gap || slot.history.has_forgotten(tick) => {
                without_lease(Entitlement::NoLongerKnown)
            }
            None => without_lease(Entitlement::NoLease),
        })
    }
}

impl Pool {
    fn lapsed(&self, now: WallTime) -> impl Iterator<Item = WorkerId> {
        let present = self.layout.round_down(now);
        self.index.held.iter().take_while(move |(end, _)| *end <= present).map(|(_, id)| *id)
    }

    /// The workers that nobody holds, and whose ceilings no agent's clock has reached.
    fn blocked(&self, latest: WallTime) -> impl DoubleEndedIterator<Item = &(Tick, WorkerId)> {
        self.index.free.range((self.layout.round_down(latest).next(), WorkerId::default())..)
    }

    fn usage(&self, now: WallTime, latest: WallTime) -> PoolUse {
        let (size, leased) = (self.workers.len(), self.index.held.len());
        let blocked = self.blocked(latest).count();
        let last_blocked = self.blocked(latest).next_back();
        PoolUse {
            name: self.name.clone(),
            layout: self.layout,
            ends_at: self.layout.end(),
            size: size as u32,
            leased: leased as u32,
            lapsed: self.lapsed(now).count() as u32,
            reserved: self.reserved_count() as u32,
            free: (self.index.free.len() - blocked) as u32,
            blocked: blocked as u32,
            blocked_until: last_blocked.map(|(ceiling, _)| self.layout.time_of(*ceiling)),
            independent: self.independent,
            leases: self.leases.len() as u32,
        }
    }
}
