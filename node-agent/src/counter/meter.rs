//! Measures how fast a counter's values are taken, and says how many to hold. Pure.
//!
//! Whatever a process holds when it ends is a gap. So the reserve must be earned: after `t` seconds
//! of use it covers `t²` seconds, which is the whole ten minutes after 25 s.

use std::time::Duration;

use flakelease_common::{MonoTime, Rate};

/// The rate is taken over the last one to two of these.
const PERIOD: Duration = Duration::from_secs(60);
/// Enough that the first few calls need not wait, and few enough to go unnoticed as a gap.
const SMALLEST_RESERVE: u64 = 8;
const DAY_MS: u128 = 86_400_000;

/// How many values had been taken by some time.
#[derive(Clone, Copy, Debug)]
struct Reading {
    at: MonoTime,
    taken: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Meter {
    older: Reading,
    newer: Reading,
}

impl Meter {
    pub(super) fn new(now: MonoTime, taken: u64) -> Self {
        let first = Reading { at: now, taken };
        Self { older: first, newer: first }
    }

    /// Notes that `taken` values have been used in all, and gives how many would last for `reserve`.
    /// A burst may be faster than the counter's `max_rate`, but a reserve at that pace would take
    /// the room below the line from every other agent.
    pub(super) fn reserve(
        &mut self,
        now: MonoTime,
        taken: u64,
        reserve: Duration,
        max_rate: Option<Rate>,
    ) -> u64 {
        if reserve.is_zero() {
            return 0;
        }
        if taken == self.older.taken {
            // The time before the first use, or before the first after a long rest, does not count.
            *self = Self::new(now, taken);
        } else if now.since(self.newer.at) >= PERIOD {
            (self.older, self.newer) = (self.newer, Reading { at: now, taken });
        }
        let span_ms = now.since(self.older.at).as_millis().max(1000);
        let cover_ms = reserve.as_millis().min(span_ms * span_ms / 1000);
        let used = u128::from(taken.saturating_sub(self.older.taken));
        let values = used.saturating_mul(cover_ms) / span_ms;
        let allowed =
            |rate: Rate| u128::from(rate.per_day()).saturating_mul(reserve.as_millis()) / DAY_MS;
        // No counter has more than 63 bits.
        (values.min(max_rate.map_or(u128::MAX, allowed)).min(1 << 62) as u64).max(SMALLEST_RESERVE)
    }
}
