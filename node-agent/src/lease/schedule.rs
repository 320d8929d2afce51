//! When the keeper's next request is due. Pure. No guarantee rests on it, since a request is safe
//! at any time.

use std::time::Duration;

use flakelease_common::MonoTime;

use crate::mint::cursor::scatter;

/// A cluster hears each agent's evidence at least this often, whatever the TTL.
const MAX_RENEWAL_INTERVAL: Duration = Duration::from_secs(20);
const FIRST_BACKOFF: Duration = Duration::from_millis(10);
/// The longest backoff is a tenth of the TTL, held between these.
const BACKOFF_CAPS: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// The first wait for an answer is a tenth of the TTL, held between these.
const FIRST_REPLY_WAIT: [Duration; 2] = [Duration::from_millis(50), Duration::from_secs(1)];
const MAX_REPLY_WAIT: Duration = Duration::from_secs(2);
/// After this many unanswered requests in a row, assume an overloaded cluster and not hung nodes.
const HUNG_NODES: u8 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Schedule {
    seed: u64,
    due: MonoTime,
    last_sent: MonoTime,
    /// Requests since the last success.
    attempts: u8,
    /// Requests since the last answer.
    unanswered: u8,
    /// How long the newest request that succeeded took, and when it was made.
    round_trip: Duration,
    measured: MonoTime,
}

impl Schedule {
    pub(crate) fn new(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }

    pub(crate) fn due(&self) -> MonoTime {
        self.due
    }

    pub(crate) fn attempts(&self) -> u8 {
        self.attempts
    }

    /// Whether the latest request is under way.
    pub(crate) fn is_awaiting(&self) -> bool {
        self.unanswered > 0
    }

    /// Whether the request made at `sent` is the latest, and is still under way.
    pub(crate) fn awaits(&self, sent: MonoTime) -> bool {
        self.is_awaiting() && sent == self.last_sent
    }

    /// Whether the last request succeeded, and was made a while ago.
    pub(crate) fn is_idle(&self, now: MonoTime, ttl: Duration) -> bool {
        self.attempts == 0 && now.since(self.last_sent) >= self.reply_wait(ttl)
    }

    /// Begins a new kind of request.
    pub(crate) fn restart(&mut self, due: MonoTime) {
        *self = Self { due, attempts: 0, unanswered: 0, ..*self };
    }

    /// Keeps only whether a request is under way.
    #[cfg(any(test, feature = "simulation"))]
    pub(crate) fn forget(&mut self) {
        *self = Self { unanswered: self.unanswered.min(1), ..Self::new(self.seed) };
    }

    pub(crate) fn sent(&mut self, now: MonoTime, ttl: Duration) {
        self.last_sent = now;
        self.attempts = self.attempts.saturating_add(1);
        self.unanswered = self.unanswered.saturating_add(1);
        self.due = now + self.reply_wait(ttl) + self.backoff(now, ttl);
    }

    pub(crate) fn failed(&mut self, now: MonoTime, ttl: Duration, retry_after: Option<Duration>) {
        // A release can free a worker sooner than the cluster foresees, so a long retry time does
        // not stop the agent from asking.
        let asked_for = retry_after.map_or(Duration::MAX, |time| time.max(FIRST_BACKOFF));
        self.due = now + self.backoff(now, ttl).min(asked_for);
        self.unanswered = 0;
    }

    /// The request made at `sent` has earned one `ttl`, counted from `from`.
    pub(crate) fn succeeded(
        &mut self,
        now: MonoTime,
        sent: MonoTime,
        from: MonoTime,
        ttl: Duration,
    ) {
        // A retry that was overtaken must not start a second series of renewals beside the first.
        let overtaken = sent < self.measured + self.round_trip;
        if sent >= self.measured {
            (self.round_trip, self.measured) = (now.since(sent), sent);
        }
        let renew_at = from + self.jitter(MAX_RENEWAL_INTERVAL.min(ttl / 3), 5, from);
        if self.attempts == 0 {
            // A late answer must not undo what a newer one has earned.
            self.due = self.due.max(renew_at);
        } else if sent == self.last_sent || (renew_at > now && !overtaken) || !self.is_awaiting() {
            (self.due, self.attempts, self.unanswered) = (renew_at, 0, 0);
        }
        // Otherwise the next renewal is under way. Following each late answer with another request
        // would keep a slow cluster slow.
    }

    /// How long to wait for an answer before asking again. At first it is short, so that several
    /// nodes that hang fit in the two thirds of the TTL that are left.
    pub(crate) fn reply_wait(&self, ttl: Duration) -> Duration {
        let first = (ttl / 10).clamp(FIRST_REPLY_WAIT[0], FIRST_REPLY_WAIT[1]);
        let doubled = first * (1 << self.unanswered.saturating_sub(HUNG_NODES).min(8));
        doubled.max(self.round_trip.saturating_mul(2)).min(MAX_REPLY_WAIT)
    }

    fn backoff(&self, now: MonoTime, ttl: Duration) -> Duration {
        let cap = (ttl / 10).clamp(BACKOFF_CAPS[0], BACKOFF_CAPS[1]);
        let doubled = FIRST_BACKOFF * (1 << self.attempts.saturating_sub(1).min(8));
        self.jitter(doubled.min(cap), 2, now)
    }

    /// `span`, less up to one part in `parts`, so that a fleet does not ask in step.
    fn jitter(&self, span: Duration, parts: u32, salt: MonoTime) -> Duration {
        let share = (scatter(self.seed ^ salt.nanos()) % 1024) as u32;
        span - span / parts / 1024 * share
    }
}
