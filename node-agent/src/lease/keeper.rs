//! Decides when to acquire, renew and release. Pure: time and replies go in, and requests and
//! effects come out.
//!
//! The keeper never waits for a reply. A request that stays unanswered for a while is followed by
//! another, and whichever answer comes first counts. So replies may be lost, late, repeated or out
//! of order, and each is applied only to the token and the epoch that it is about.

use std::time::Duration;

use flakelease_common::protocol::{Acquire, ErrorCode, Release, Renew};
use flakelease_common::safeguard::{Enforced, Safeguard, Safeguards};
use flakelease_common::{Epoch, Layout, Lease, MonoTime, Token, WallTime};

use super::message::{Call, Effect, Reply, Request, Terms};
use super::schedule::Schedule;
use crate::error::Failure;
use crate::mint::cursor::Space;
use crate::mint::generator::Now;

/// How long a release is tried for. It covers a change of leader; an unreleased lease just lapses.
pub(crate) const RELEASE_LIMIT: Duration = Duration::from_secs(3);
/// Paces the retries until the cluster has named a TTL.
const ASSUMED_TTL: Duration = Duration::from_secs(3);
/// Each unusable lease costs the cluster two writes, and is unlikely to be the last.
const UNUSABLE_PAUSE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Phase {
    /// The first attempt draws the token. A retry may be answered with that attempt's lease, so
    /// the deadline counts from then.
    Acquiring(Option<(Token, MonoTime)>),
    Holding {
        token: Token,
        epoch: Epoch,
        not_after: WallTime,
    },
    /// Stopped with an Acquire under way, whose lease must be handed back if it comes.
    Abandoning {
        token: Token,
        until: MonoTime,
    },
    Releasing {
        token: Token,
        epoch: Epoch,
        last_used: Option<WallTime>,
        until: MonoTime,
    },
    Stopped,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Keeper<S = Enforced> {
    terms: Terms,
    /// The first lease's. IDs of another layout could collide with those already minted.
    layout: Option<Layout>,
    ttl: Duration,
    phase: Phase,
    stopping: bool,
    schedule: Schedule,
    safeguards: S,
}

impl<S: Safeguards> Keeper<S> {
    /// `seed` spreads the timing of requests.
    pub(crate) fn new(terms: Terms, seed: u64, safeguards: S) -> Self {
        Self {
            ttl: terms.ttl.unwrap_or(ASSUMED_TTL),
            terms,
            layout: None,
            phase: Phase::Acquiring(None),
            stopping: false,
            schedule: Schedule::new(seed),
            safeguards,
        }
    }

    /// When a request is next due; `None` once stopped.
    pub(crate) fn wake_at(&self) -> Option<MonoTime> {
        match self.phase {
            Phase::Acquiring(_) | Phase::Holding { .. } => Some(self.schedule.due()),
            Phase::Abandoning { until, .. } => Some(until),
            Phase::Releasing { until, .. } => Some(until.min(self.schedule.due())),
            Phase::Stopped => None,
        }
    }

    pub(crate) fn ttl(&self) -> Duration {
        self.ttl
    }

    /// How many requests were made since the last success.
    pub(crate) fn attempts(&self) -> u8 {
        self.schedule.attempts()
    }

    /// Whether to call [`Keeper::send`].
    pub(crate) fn is_due(&self, now: Now) -> bool {
        // A wall clock that steps forward reaches the ceiling before the timer expects it to.
        let ceiling_is_near = matches!(self.phase, Phase::Holding { not_after, .. }
            if not_after.since(now.wall) < self.ttl / 3 && self.schedule.is_idle(now.mono, self.ttl));
        ceiling_is_near || self.wake_at().is_some_and(|at| now.mono >= at)
    }

    /// The next request. Making one early is harmless. If it needs a new token and `draw` gives
    /// none, there is no request, and the keeper tries again after a pause.
    pub(crate) fn send(
        &mut self,
        now: Now,
        draw: impl FnOnce() -> Option<Token>,
    ) -> Option<Request> {
        let call = match &mut self.phase {
            Phase::Acquiring(first) => {
                *first = first.or_else(|| Some((draw()?, now.mono)));
                let Some((token, _)) = *first else {
                    self.schedule.sent(now.mono, self.ttl);
                    self.schedule.failed(now.mono, self.ttl, None);
                    return None;
                };
                let mut acquire = Acquire::new(token, now.wall);
                acquire.holder.clone_from(&self.terms.holder);
                acquire.workers = self.terms.workers;
                acquire.ttl_ms =
                    self.terms.ttl.map(|ttl| ttl.as_millis().try_into().unwrap_or(u64::MAX));
                Call::Acquire(acquire)
            }
            Phase::Holding { token, epoch, .. } => {
                Call::Renew(*epoch, Renew::new(*token, now.wall))
            }
            Phase::Abandoning { until, .. } | Phase::Releasing { until, .. }
                if now.mono >= *until =>
            {
                self.start_over(now.mono + UNUSABLE_PAUSE);
                return None;
            }
            Phase::Releasing { token, epoch, last_used, .. } => {
                Call::Release(*epoch, Release::new(*token, *last_used))
            }
            Phase::Abandoning { .. } | Phase::Stopped => return None,
        };
        self.schedule.sent(now.mono, self.ttl);
        Some(Request { sent: now.mono, call })
    }

    pub(crate) fn on_reply(
        &mut self,
        now: Now,
        request: &Request,
        reply: &Reply,
    ) -> Option<Effect> {
        if !self.is_current(&request.call, reply) && self.safeguards.keeps(Safeguard::MatchReply) {
            return None;
        }
        match (self.phase, &request.call, reply) {
            (Phase::Acquiring(first), Call::Acquire(acquire), Reply::Lease(lease)) => {
                let (token, sent) = first.unwrap_or((acquire.token, request.sent));
                if let Err(reason) = self.check(lease) {
                    self.release(now, token, lease.epoch, None);
                    return Some(Effect::Reject(reason));
                }
                let Lease { epoch, not_after, .. } = *lease;
                self.phase = Phase::Holding { token, epoch, not_after };
                (self.layout, self.ttl) = (Some(lease.layout), lease.ttl());
                self.schedule.succeeded(now.mono, request.sent, sent, self.ttl);
                let deadline = sent + self.ttl;
                return Some(Effect::Install { lease: lease.clone(), deadline });
            }
            (Phase::Holding { token, epoch, not_after }, _, Reply::Lease(lease)) => {
                let not_after = not_after.max(lease.not_after);
                self.phase = Phase::Holding { token, epoch, not_after };
                self.schedule.succeeded(now.mono, request.sent, request.sent, self.ttl);
                return Some(Effect::Extend { not_after, deadline: request.sent + self.ttl });
            }
            (Phase::Holding { .. }, Call::Renew(..), _) if says_closed(reply) => {
                self.start_over(now.mono);
                return Some(Effect::Lose);
            }
            (Phase::Abandoning { token, .. }, Call::Acquire(_), Reply::Lease(lease)) => {
                self.release(now, token, lease.epoch, None);
            }
            (Phase::Abandoning { .. }, ..) => self.phase = Phase::Stopped,
            (Phase::Releasing { .. }, Call::Release(..), _)
                if *reply == Reply::Released || says_closed(reply) =>
            {
                self.start_over(now.mono + UNUSABLE_PAUSE);
            }
            (phase, _, Reply::Failed(failure)) if self.schedule.awaits(request.sent) => {
                let mut retry_after = None;
                if let Failure::Refused(error) = failure {
                    retry_after = error.retry_after_ms.map(Duration::from_millis);
                    let acquiring = matches!(phase, Phase::Acquiring(_));
                    if acquiring && error.code == ErrorCode::LeaseClosed {
                        self.phase = Phase::Acquiring(None);
                    }
                }
                self.schedule.failed(now.mono, self.ttl, retry_after);
            }
            _ => {}
        }
        None
    }

    /// Hands back the lease. The generator is sealed, and `last_used` is what that found.
    pub(crate) fn stop(&mut self, now: Now, last_used: Option<WallTime>) {
        self.stopping = true;
        match self.phase {
            Phase::Holding { token, epoch, .. } => self.release(now, token, epoch, last_used),
            Phase::Acquiring(Some((token, _))) if self.schedule.is_awaiting() => {
                self.phase = Phase::Abandoning {
                    token,
                    until: now.mono + self.schedule.reply_wait(self.ttl),
                };
            }
            Phase::Acquiring(_) => self.phase = Phase::Stopped,
            Phase::Abandoning { .. } | Phase::Releasing { .. } | Phase::Stopped => {}
        }
    }

    /// Drops what only decides when requests are made.
    #[cfg(any(test, feature = "simulation"))]
    pub(crate) fn forget_schedule(&mut self) {
        self.schedule.forget();
    }

    /// Whether `reply` is about the present acquisition or lease.
    fn is_current(&self, call: &Call, reply: &Reply) -> bool {
        match (self.phase, call) {
            (
                Phase::Acquiring(Some((token, _))) | Phase::Abandoning { token, .. },
                Call::Acquire(a),
            ) => a.token == token,
            (Phase::Holding { token, epoch, .. }, Call::Renew(asked, renew)) => {
                let other = matches!(reply, Reply::Lease(lease)
                    if lease.epoch != epoch || Some(lease.layout) != self.layout);
                (*asked, renew.token) == (epoch, token) && !other
            }
            (Phase::Releasing { token, epoch, .. }, Call::Release(asked, release)) => {
                (*asked, release.token) == (epoch, token)
            }
            _ => false,
        }
    }

    fn check(&self, lease: &Lease) -> Result<(), String> {
        let Lease { workers, layout, .. } = lease;
        if let Some(first) = self.layout.filter(|first| first != layout) {
            return Err(format!(
                "the pool's layout changed from {first} to {layout}, and the IDs of the two could \
                 collide; restart this service if the change is meant"
            ));
        }
        if !Space::fits(*layout, workers) {
            return Err("its workers are missing, out of order or outside its layout".into());
        }
        if lease.ttl_ms == 0 || lease.not_after < lease.not_before {
            return Err("its TTL is zero, or its window ends before it starts".into());
        }
        Ok(())
    }

    /// Moves on from a lease: to a new acquisition at `due`, or to the end.
    fn start_over(&mut self, due: MonoTime) {
        self.phase = if self.stopping { Phase::Stopped } else { Phase::Acquiring(None) };
        self.schedule.restart(due);
    }

    fn release(&mut self, now: Now, token: Token, epoch: Epoch, last_used: Option<WallTime>) {
        self.phase = Phase::Releasing { token, epoch, last_used, until: now.mono + RELEASE_LIMIT };
        self.schedule.restart(now.mono);
    }
}

/// Whether the cluster no longer knows the lease as open and ours. Deleting a pool ends its leases.
fn says_closed(reply: &Reply) -> bool {
    use ErrorCode::{LeaseClosed, UnknownPool, WrongToken};
    matches!(reply, Reply::Failed(Failure::Refused(error))
        if matches!(error.code, LeaseClosed | WrongToken | UnknownPool))
}
