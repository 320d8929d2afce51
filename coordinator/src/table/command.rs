//! What the table can be asked to do, and what it answers.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use flakelease_common::protocol::{Acquire, ApiError, ErrorCode, Release, Renew};
use flakelease_common::{Epoch, Layout, Lease, Token, WallTime, WorkerSet, format_duration};

use super::Table;
use crate::limits::{
    MAX_HOLDER_BYTES, MAX_NAME_BYTES, MAX_SKEW_RANGE, MAX_TTL_RANGE, MAX_WORKERS_IN_LEASE,
};
use crate::refusal::invalid;
use crate::version::Format;

/// An operation, with the cluster's time at which the leader took it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Command {
    /// The median of the voters' wall clocks.
    pub now: WallTime,
    /// What to do.
    pub op: Op,
}

/// A change to the table.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the fields are those of the HTTP bodies")]
pub enum Op {
    /// Starts the cluster's table. It happens once.
    Init { limits: Limits, start: Start },
    /// Grants a lease, or gives a token's open lease again.
    Acquire {
        pool: String,
        token: TokenHash,
        holder: String,
        workers: u32,
        ttl: Option<Duration>,
        agent_now: WallTime,
    },
    /// Raises an open lease's ceiling.
    Renew { pool: String, epoch: Epoch, token: TokenHash, agent_now: WallTime },
    /// Closes a lease for its holder, and hands back the unused part of its window.
    Release { pool: String, epoch: Epoch, token: TokenHash, last_used: Option<WallTime> },
    /// Closes a lease against its holder's will.
    Revoke { pool: String, epoch: Epoch },
    /// Makes a pool. With no range it has the layout's workers, as far as a pool can hold them.
    CreatePool { name: String, layout: Layout, range: Option<WorkerSet>, reserve: WorkerSet },
    /// Deletes a pool, and closes its leases.
    DeletePool { name: String },
    /// Keeps workers for generators outside the cluster.
    Reserve { pool: String, workers: WorkerSet },
    /// Takes reserved workers back, for ticks after that of `not_before`.
    Unreserve { pool: String, workers: WorkerSet, not_before: WallTime },
    /// Raises the cluster's format. Every member must have said that it can read it.
    Upgrade { to: Format },
}

/// What came before a cluster.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Start {
    /// Nothing, on the operator's word.
    FirstBoot,
    /// Perhaps a cluster, of which nothing is left.
    NoBackup,
    /// A cluster of which this copy is left.
    Backup {
        /// The copy.
        table: Arc<Table>,
        /// The old cluster's time when the copy was made.
        taken_at: WallTime,
    },
}

/// What a command that was not refused gives back.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// For an acquisition or a renewal: the lease as it now stands.
    Lease(Lease),
    /// For all else: how many leases it closed.
    Closed(u64),
}

/// A reply or a refusal.
pub type Outcome = Result<Reply, ApiError>;

impl Op {
    /// The operation for an acquisition's body.
    pub fn acquire(pool: String, body: Acquire) -> Self {
        Self::Acquire {
            pool,
            token: body.token.into(),
            holder: body.holder.unwrap_or_default(),
            workers: body.workers.unwrap_or(1),
            ttl: body.ttl_ms.map(Duration::from_millis),
            agent_now: body.now,
        }
    }

    /// The operation for a renewal's body.
    pub fn renew(pool: String, epoch: Epoch, body: Renew) -> Self {
        Self::Renew { pool, epoch, token: body.token.into(), agent_now: body.now }
    }

    /// The operation for a release's body.
    pub fn release(pool: String, epoch: Epoch, body: Release) -> Self {
        Self::Release { pool, epoch, token: body.token.into(), last_used: body.last_used }
    }

    /// What metrics call it.
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::Acquire { .. } => "acquire",
            Self::Renew { .. } => "renew",
            Self::Release { .. } => "release",
            Self::Revoke { .. } => "revoke",
            _ => "admin",
        }
    }

    /// The checks that need no table. They also run before the log, to keep junk out of it.
    pub(crate) fn check(&self) -> Result<(), ApiError> {
        match self {
            Self::Init { limits, .. } => limits.check(),
            Self::Acquire { holder, .. } if holder.len() > MAX_HOLDER_BYTES => {
                Err(invalid(format!(
                    "the holder label has {} bytes, and the limit is {MAX_HOLDER_BYTES}",
                    holder.len()
                )))
            }
            Self::Acquire { workers, .. } if !(1..=MAX_WORKERS_IN_LEASE).contains(workers) => {
                Err(invalid(format!(
                    "a lease has 1 to {MAX_WORKERS_IN_LEASE} workers, and not {workers}"
                )))
            }
            Self::Upgrade { .. } => Ok(()),
            Self::CreatePool { name, .. } => check_name("pool", name),
            Self::Acquire { pool, .. }
            | Self::Renew { pool, .. }
            | Self::Release { pool, .. }
            | Self::Revoke { pool, .. }
            | Self::DeletePool { name: pool }
            | Self::Reserve { pool, .. }
            | Self::Unreserve { pool, .. } => check_name("pool", pool)
                .map_err(|error| ApiError::new(ErrorCode::UnknownPool, error.message)),
        }
    }
}

/// Names of pools and nodes go into URLs, headers and metric labels as they are.
pub(crate) fn check_name(what: &str, name: &str) -> Result<(), ApiError> {
    let fits = name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if fits {
        return Ok(());
    }
    let shown: String = name.chars().take(MAX_NAME_BYTES).collect();
    Err(invalid(format!(
        "{shown:?} cannot name a {what}: use 1 to {MAX_NAME_BYTES} ASCII letters, digits, '-', \
         '_' and '.', starting with a letter or a digit"
    )))
}

/// The two bounds that a cluster is made with. The wait after a restore is computed from them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    /// The longest TTL that a lease may have.
    pub max_ttl: Duration,
    /// How far an agent's clock may be from the cluster's.
    pub max_skew: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { max_ttl: Duration::from_secs(60), max_skew: Duration::from_secs(5) }
    }
}

impl Limits {
    /// These limits, but for those that are given.
    pub(crate) fn with(self, max_ttl_ms: Option<u64>, max_skew_ms: Option<u64>) -> Self {
        Self {
            max_ttl: max_ttl_ms.map_or(self.max_ttl, Duration::from_millis),
            max_skew: max_skew_ms.map_or(self.max_skew, Duration::from_millis),
        }
    }

    pub(crate) fn check(&self) -> Result<(), ApiError> {
        within("max-ttl", self.max_ttl, MAX_TTL_RANGE)?;
        within("max-skew", self.max_skew, MAX_SKEW_RANGE)
    }

    pub(super) fn widest(self, other: Self) -> Self {
        Self {
            max_ttl: self.max_ttl.max(other.max_ttl),
            max_skew: self.max_skew.max(other.max_skew),
        }
    }

    pub(super) fn check_skew(&self, now: WallTime, agent_now: WallTime) -> Result<(), ApiError> {
        let gap = now.since(agent_now).max(agent_now.since(now));
        if gap <= self.max_skew {
            return Ok(());
        }
        let side = if agent_now > now { "ahead of" } else { "behind" };
        let (gap, max_skew) = (format_duration(gap), format_duration(self.max_skew));
        let message = format!(
            "the agent's clock is {gap} {side} the cluster's ({now}), and at most {max_skew} is \
             allowed: correct the clock"
        );
        Err(ApiError::new(ErrorCode::ClockSkew, message))
    }
}

pub(super) fn within(
    what: &str,
    value: Duration,
    range: RangeInclusive<Duration>,
) -> Result<(), ApiError> {
    if range.contains(&value) {
        return Ok(());
    }
    let [low, high, value] = [*range.start(), *range.end(), value].map(format_duration);
    Err(invalid(format!("the {what} must be from {low} to {high}, and not {value}")))
}

/// The first half of a token's SHA-256. Only this is stored, so that a log, a snapshot or a
/// backup lets nobody release another's lease.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TokenHash(pub(crate) [u8; 16]);

impl From<Token> for TokenHash {
    fn from(token: Token) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, &token.to_bytes());
        Self(std::array::from_fn(|index| digest.as_ref()[index]))
    }
}
