//! A counter's line: the bound that no segment passes, as a function of the cluster's time.

use std::time::Duration;

use flakelease_common::{Rate, WallTime};

/// One above the highest value of any counter, so that each fits a signed 64-bit column.
pub(super) const END: u64 = 1 << 63;
pub(super) const DAY: Duration = Duration::from_secs(86_400);

/// It is `base` up to the time `since`, and rises at `rate` from then on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Line {
    pub(crate) base: u64,
    pub(crate) since: WallTime,
    pub(crate) rate: Rate,
}

impl Line {
    /// A line that is one day's values above `start` at `now`.
    pub(super) fn new(start: u64, rate: Rate, now: WallTime) -> Self {
        Self { base: start.saturating_add(rate.per_day()).min(END), since: now, rate }
    }

    /// The lowest value that cannot be granted at `time`.
    pub(super) fn at(self, time: WallTime) -> u64 {
        self.above_base(self.rise(time) / DAY.as_millis())
    }

    /// When it reaches `end`, so that every value below that can be granted. For an `end` below
    /// the base, this is when it would have, had it always risen at this rate.
    pub(super) fn reaches(self, end: u64) -> WallTime {
        let per_day = u128::from(self.rate.per_day());
        let ms = (u128::from(end.abs_diff(self.base)) * DAY.as_millis()).div_ceil(per_day);
        let span = Duration::from_millis(ms.try_into().unwrap_or(u64::MAX));
        if end > self.base { self.since + span } else { self.since - span }
    }

    /// The line that follows this one up to `time`, and then rises at `rate`, which is no slower.
    /// Its base is rounded up, so that it is nowhere below this one.
    pub(super) fn bent(self, time: WallTime, rate: Rate) -> Self {
        let base = self.above_base(self.rise(time).div_ceil(DAY.as_millis()));
        Self { base, since: time.max(self.since), rate }
    }

    /// How far it has risen by `time`, times the milliseconds of a day.
    fn rise(self, time: WallTime) -> u128 {
        u128::from(self.rate.per_day()) * time.since(self.since).as_millis()
    }

    fn above_base(self, values: u128) -> u64 {
        (u128::from(self.base) + values).min(END.into()) as u64
    }
}
