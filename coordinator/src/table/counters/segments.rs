//! Grants a segment, and moves the counters past whatever a lost history granted.

use std::ops::Range;
use std::time::Duration;

use flakelease_common::protocol::{ApiError, ErrorCode};
use flakelease_common::safeguard::{Safeguard, Safeguards};
use flakelease_common::{Rate, WallTime, format_duration};

use super::{Counter, END};
use crate::refusal::conflict;
use crate::table::Table;

/// A caller gathers what it needs from several segments, if the line gives that within this long.
const WORTH_WAITING: Duration = Duration::from_secs(10);

impl Table {
    /// Grants up to `count` values above `after`: as many as the line and the maximum allow.
    pub(in crate::table) fn take_segment(
        &mut self,
        rules: impl Safeguards,
        now: WallTime,
        name: &str,
        (count, after, needed): (u64, Option<u64>, u64),
    ) -> Result<Range<u64>, ApiError> {
        let counter = self.counter(name)?;
        let line =
            if rules.keeps(Safeguard::SegmentBelowLine) { counter.line.at(now) } else { END };
        let first = counter.next.max(after.map_or(0, |after| after.saturating_add(1)));
        if first > counter.next && first > line {
            return Err(behind_its_caller(name, first - 1));
        }
        if first >= counter.end() {
            return Err(exhausted(name, &counter));
        }
        let needed_end = first + needed.min(count);
        if needed_end > counter.end() {
            return Err(too_few_left(name, &counter, first));
        }
        if needed_end > line.max(counter.line.at(now + WORTH_WAITING)) {
            return Err(beyond_its_line(
                name,
                &counter,
                needed,
                counter.line.reaches(needed_end).since(now),
            ));
        }
        let end = (first + count).min(counter.end()).min(line);
        if end <= first {
            return Err(at_its_line(name, &counter, counter.line.reaches(first + 1).since(now)));
        }
        self.counters.put(name, Counter { next: end, ..counter });
        self.counters.furthest = self.counters.furthest.max(counter.line.reaches(end).min(now));
        Ok(first..end)
    }

    /// `None` if there is no such counter.
    pub(crate) fn counter_rate(&self, name: &str) -> Option<Rate> {
        self.counters.by_name.get(name).map(|counter| counter.line.rate)
    }

    /// Moves the counters past every value of a history that was lost at `lost_at`. Two clusters'
    /// clocks that are each within `max_skew` of the truth are up to twice that apart.
    pub(in crate::table) fn skip_lost_values(
        &mut self,
        rules: impl Safeguards,
        lost_at: WallTime,
        max_skew: Duration,
    ) {
        let skews = if rules.keeps(Safeguard::CounterTwoSkews) { 2 } else { 1 };
        if rules.keeps(Safeguard::RestoreMovesCounters) {
            self.move_counters_to(rules, lost_at + skews * max_skew);
        }
    }

    /// Moves every counter, deleted ones too, up to its line at `time`.
    pub(in crate::table) fn move_counters_to(&mut self, rules: impl Safeguards, time: WallTime) {
        let all = self.counters.by_name.values_mut();
        for counter in
            all.filter(|it| !it.is_deleted || rules.keeps(Safeguard::RestoreMovesDeleted))
        {
            counter.next = counter.next.max(counter.line.at(time));
            counter.moved_at = counter.moved_at.max(time);
        }
        self.counters.build_watchlist();
    }
}

fn exhausted(name: &str, counter: &Counter) -> ApiError {
    let step = match counter.end() {
        END => "use another counter".to_owned(),
        _ => format!("widen the column, and run `flakelease counter set {name} --max N`"),
    };
    let max = counter.end() - 1;
    let message =
        format!("counter {name:?} is exhausted: it has passed its maximum, {max}; {step}");
    ApiError::new(ErrorCode::CounterExhausted, message)
}

fn too_few_left(name: &str, counter: &Counter, first: u64) -> ApiError {
    let (left, max) = (counter.end() - first, counter.end() - 1);
    let message = format!(
        "counter {name:?} has too few values left for this call: {left} more, up to its maximum, {max}"
    );
    ApiError::new(ErrorCode::CounterExhausted, message)
}

fn beyond_its_line(name: &str, counter: &Counter, needed: u64, wait: Duration) -> ApiError {
    let message = format!(
        "{needed} more values would take counter {name:?} past its line, which rises by {} and \
         allows them in {}: ask for fewer, or see `flakelease counter show {name}`",
        counter.line.rate,
        format_duration(wait)
    );
    ApiError::new(ErrorCode::RateExceeded, message).retry_after(wait)
}

fn at_its_line(name: &str, counter: &Counter, wait: Duration) -> ApiError {
    let message = format!(
        "counter {name:?} has reached its line, through use or a restore, and now gives values no \
         faster than its rate of {}. The next is due in {}. To raise the rate, run `flakelease \
         counter set {name} --max-rate RATE --backup FILE`",
        counter.line.rate,
        format_duration(wait)
    );
    ApiError::new(ErrorCode::RateExceeded, message).retry_after(wait)
}

fn behind_its_caller(name: &str, after: u64) -> ApiError {
    conflict(format!(
        "the caller has had the value {after} of counter {name:?}, which is beyond that counter's \
         line here, so its values may be repeating: it was made again with too low a start, or \
         restored from a backup that lacks a later rate. Find the highest value in use, and run \
         `flakelease counter set {name} --start N --backup FILE` with an N well above it"
    ))
}
