//! The lease table: the state machine that Raft replicates.
//!
//! # Why two IDs never collide
//!
//! A lease grants a window of ticks, `[floor, ceiling)`, on each of its workers, and an agent
//! mints only inside its window. So it is enough that one worker's windows never overlap:
//!
//! 1. Each worker has a ceiling, at or above the end of every window granted on it.
//! 2. A new window starts at or above that ceiling, and the lease that held the worker is closed
//!    in the same step. A closed lease never changes again.
//! 3. Only the holder's own release lowers a ceiling, and never below a tick that it used.
//!
//! None of this depends on any clock being right. Clocks only decide when a grant is possible.
//!
//! The table is pure. Time arrives as a field of each [`Command`], and the table keeps no "latest
//! time seen", which one wrong clock could push out of everybody's reach. A refused command
//! changes nothing.
//!
//! One log must give one table on every release. So the table knows its [`Format`], and a changed
//! rule applies only from its format on. A state that the rules cannot reach is asserted against,
//! which stops the node before it grants; `integrity` keeps such states from being read in.

mod command;
mod history;
mod integrity;
mod leases;
mod pool;
mod query;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use flakelease_common::protocol::{ApiError, ErrorCode};
use flakelease_common::safeguard::{Safeguard, Safeguards};
use flakelease_common::{Epoch, Layout, WallTime, WorkerSet, format_duration};

pub(crate) use command::check_name;
pub use command::{Command, Limits, Op, Outcome, Reply, Start, TokenHash};
use leases::Acquisition;
use pool::{Pool, Remains};

use crate::limits::{MAX_POOLS, MAX_WORKERS_IN_CLUSTER};
use crate::refusal::{conflict, invalid};
use crate::version::Format;

/// What a table is made of, for the formats to store.
pub(crate) mod parts {
    pub(crate) use super::history::{History, Owner, PastWindow};
    pub(crate) use super::pool::{Grant, Pool, Remains, State, Worker};
}

/// The pool that a new cluster starts with.
const DEFAULT_POOL: &str = "default";

/// Every pool, lease and ceiling of one cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Table {
    /// The cluster's format. Only [`Op::Upgrade`] changes it.
    pub(crate) format: Format,
    /// `None` until [`Op::Init`].
    pub(crate) limits: Option<Limits>,
    /// The last epoch granted.
    pub(crate) epoch: Epoch,
    /// No window starts before this: an earlier cluster may have granted anything up to it.
    pub(crate) not_before: WallTime,
    /// Spans in which an earlier cluster may have made grants that this table never saw.
    pub(crate) gaps: Vec<Range<WallTime>>,
    pub(crate) pools: BTreeMap<String, Pool>,
    pub(crate) deleted: BTreeMap<String, Remains>,
}

impl Table {
    /// Carries out one command.
    ///
    /// # Errors
    /// A refusal, which is as much a replicated result as a success is.
    pub fn apply(&mut self, rules: impl Safeguards, command: &Command) -> Outcome {
        let Command { now, op } = command;
        op.check()?;
        match op {
            Op::Init { limits, start } => self.init(rules, *now, *limits, start),
            Op::Acquire { pool, token, holder, workers, ttl, agent_now } => {
                let limits = self.limits()?;
                let ask = Acquisition {
                    token: *token,
                    holder,
                    workers: *workers,
                    ttl: *ttl,
                    now: *now,
                    agent_now: *agent_now,
                    not_before: self.not_before,
                    limits,
                };
                let found = self.pools.get_mut(pool).ok_or_else(|| unknown_pool(pool))?;
                found.acquire(rules, &ask, &mut self.epoch).map(Reply::Lease)
            }
            Op::Renew { pool, epoch, token, agent_now } => {
                let skew = self.limits()?.check_skew(*now, *agent_now);
                let pool = self.pool_of_lease(pool, *epoch)?;
                pool.renew(rules, *epoch, *token, skew.map(|()| *agent_now)).map(Reply::Lease)
            }
            Op::Release { pool, epoch, token, last_used } => {
                self.pool_of_lease(pool, *epoch)?.release(rules, *epoch, *token, *last_used)?;
                Ok(Reply::Closed(1))
            }
            Op::Revoke { pool, epoch } => self.revoke(pool, *epoch),
            Op::CreatePool { name, layout, range, reserve } => {
                self.create_pool(*now, name, *layout, range.as_ref(), reserve)
            }
            Op::DeletePool { name } => self.delete_pool(name),
            Op::Reserve { pool, workers } => {
                self.pool_mut(pool)?.reserve(*now, workers).map(Reply::Closed)
            }
            Op::Unreserve { pool, workers, not_before } => {
                self.pool_mut(pool)?.unreserve(workers, *not_before).map(|()| Reply::Closed(0))
            }
            Op::Upgrade { to } => {
                self.format = self.format.max(*to);
                Ok(Reply::Closed(0))
            }
        }
    }

    /// The limits fixed when the cluster was made.
    ///
    /// # Errors
    /// Before [`Op::Init`].
    pub fn limits(&self) -> Result<Limits, ApiError> {
        self.limits.ok_or_else(|| {
            let message = "the cluster is not initialised: run `flakelease cluster init`";
            ApiError::new(ErrorCode::Unavailable, message)
        })
    }

    /// The end of the wait after a restore; long past in a cluster that has had none.
    pub fn not_before(&self) -> WallTime {
        self.not_before
    }

    /// The last epoch granted.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// Whether a lease is open. It reads no clock, so for an epoch that has been granted, a no
    /// never turns into a yes.
    ///
    /// # Errors
    /// If there has never been such a pool.
    pub fn is_open(&self, pool: &str, epoch: Epoch) -> Result<bool, ApiError> {
        if self.deleted.contains_key(pool) {
            return Ok(false);
        }
        Ok(self.pool(pool)?.leases.contains_key(&epoch))
    }

    fn pool(&self, name: &str) -> Result<&Pool, ApiError> {
        self.limits()?;
        self.pools.get(name).ok_or_else(|| unknown_pool(name))
    }

    fn pool_mut(&mut self, name: &str) -> Result<&mut Pool, ApiError> {
        self.limits()?;
        self.pools.get_mut(name).ok_or_else(|| unknown_pool(name))
    }

    /// Deleting a pool closed its leases, and their holders must hear just that, to stop minting.
    fn pool_of_lease(&mut self, name: &str, epoch: Epoch) -> Result<&mut Pool, ApiError> {
        if self.deleted.contains_key(name) {
            return Err(leases::closed(epoch));
        }
        self.pool_mut(name)
    }

    fn init(
        &mut self,
        rules: impl Safeguards,
        now: WallTime,
        limits: Limits,
        start: &Start,
    ) -> Outcome {
        if self.limits.is_some() {
            return Err(conflict("these nodes already form a cluster: see `flakelease status`"));
        }
        let mut table = match start {
            Start::Backup { table, .. } => Self::clone(table),
            Start::FirstBoot | Start::NoBackup => Self::default(),
        };
        if table.format > self.format {
            return Err(conflict(format!(
                "the backup has {}, and not every new node can read that: start them all with \
                 the release that wrote it, or a later one",
                table.format
            )));
        }
        table.format = self.format;
        let old = table.limits.replace(limits).unwrap_or(limits);
        if !matches!(start, Start::Backup { .. }) {
            table.create_pool(now, DEFAULT_POOL, Layout::default(), None, &WorkerSet::default())?;
        }
        match start {
            Start::FirstBoot => {}
            Start::NoBackup => {
                table.take_over_from_lost_cluster(rules, now, limits, WallTime::default())
            }
            Start::Backup { taken_at, .. } => {
                table.take_over_from_lost_cluster(
                    rules,
                    now,
                    limits.widest(old),
                    *taken_at - old.max_skew,
                );
            }
        }
        *self = table;
        Ok(Reply::Closed(0))
    }

    /// Takes over from a cluster that is dead, and whose grants since `known_until` are lost.
    ///
    /// Its last grant reached at most `max_ttl` past an agent's clock, which was within `max_skew`
    /// of its own, which was within `max_skew` of ours. It granted fewer than one epoch a
    /// microsecond, so the time in microseconds is above them all.
    fn take_over_from_lost_cluster(
        &mut self,
        rules: impl Safeguards,
        now: WallTime,
        limits: Limits,
        known_until: WallTime,
    ) {
        if rules.keeps(Safeguard::RestoreWaits) {
            let end = now + limits.max_ttl + limits.max_skew + limits.max_skew;
            self.not_before = self.not_before.max(end);
        }
        if rules.keeps(Safeguard::RestoreJumpsEpoch) {
            self.epoch = self.epoch.max(Epoch::new(now.unix_ms().saturating_mul(1000)));
        }
        if rules.keeps(Safeguard::RestoreClosesLeases) {
            self.pools.values_mut().for_each(|pool| pool.close_all(known_until));
        }
        self.gaps.push(known_until..self.not_before);
    }

    fn revoke(&mut self, pool: &str, epoch: Epoch) -> Outcome {
        if self.pool_mut(pool)?.revoke(epoch) {
            return Ok(Reply::Closed(1));
        }
        // Success would tell an operator who mistyped that a live holder has been stopped.
        let elsewhere = self.pools.values().find(|other| other.leases.contains_key(&epoch));
        let message = match elsewhere {
            Some(other) => format!("lease {epoch} is in pool {:?}, not {pool:?}", other.name),
            None if epoch > self.epoch || epoch == Epoch::default() => {
                format!("no lease with epoch {epoch} has been granted: see `flakelease lease list`")
            }
            None => return Ok(Reply::Closed(0)),
        };
        Err(ApiError::new(ErrorCode::NotFound, message))
    }

    fn create_pool(
        &mut self,
        now: WallTime,
        name: &str,
        layout: Layout,
        range: Option<&WorkerSet>,
        reserve: &WorkerSet,
    ) -> Outcome {
        let limits = self.limits()?;
        if self.pools.contains_key(name) {
            return Err(conflict(format!("pool {name:?} already exists")));
        }
        if self.pools.len() >= MAX_POOLS {
            return Err(conflict(format!("a cluster holds at most {MAX_POOLS} pools: delete one")));
        }
        if layout.tick_at(now).is_none() {
            return Err(invalid(pool::outside_time_field(&layout, now)));
        }
        if min_ttl(&layout) > limits.max_ttl {
            let max_ttl = format_duration(limits.max_ttl);
            return Err(invalid(format!(
                "a lease needs 3 ticks, and this cluster's longest TTL is {max_ttl}: use a \
                 shorter tick"
            )));
        }
        let remains = self.deleted.get(name);
        let pool = Pool::new(name, layout, range, reserve, remains)?;
        remains.map_or(Ok(()), |remains| remains.check_reserve(reserve, now))?;
        let others: usize = self.pools.values().map(|pool| pool.workers.len()).sum();
        if others + pool.workers.len() > MAX_WORKERS_IN_CLUSTER {
            return Err(conflict(format!(
                "a cluster's pools hold at most {MAX_WORKERS_IN_CLUSTER} workers in all: give \
                 this one a smaller range"
            )));
        }
        self.deleted.remove(name);
        self.pools.insert(name.to_owned(), pool);
        Ok(Reply::Closed(0))
    }

    fn delete_pool(&mut self, name: &str) -> Outcome {
        let pool = self.pool(name)?;
        let closed = pool.leases.len() as u64;
        self.deleted.insert(name.to_owned(), pool.remains());
        self.pools.remove(name);
        Ok(Reply::Closed(closed))
    }
}

/// Shorter leases would end before a renewal could come back.
fn min_ttl(layout: &Layout) -> Duration {
    crate::limits::MIN_TTL.max(3 * layout.tick())
}

fn unknown_pool(name: &str) -> ApiError {
    let message = format!("there is no pool {name:?}: see `flakelease pool list`");
    ApiError::new(ErrorCode::UnknownPool, message)
}
