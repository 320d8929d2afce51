//! Creates, changes and deletes counters.

use flakelease_common::protocol::ApiError;
use flakelease_common::safeguard::{Enforced, Safeguard, Safeguards};
use flakelease_common::{Rate, WallTime};

use super::{Counter, END, Line};
use crate::limits::{COUNTER_LIFE_DAYS, MAX_COUNTERS};
use crate::refusal::{conflict, invalid};
use crate::table::{Table, Unsaved};

/// What an operator says of a counter. What is `None` has its default, or stays as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct CounterSettings {
    /// No lower value is granted from now on.
    pub start: Option<u64>,
    /// The rate of its line.
    pub max_rate: Option<Rate>,
    /// Its highest value.
    pub max: Option<u64>,
}

impl CounterSettings {
    pub(in crate::table) fn check(&self) -> Result<(), ApiError> {
        for (what, value) in [("start", self.start), ("maximum", self.max)] {
            if let Some(value @ END..) = value {
                let most = END - 1;
                return Err(invalid(format!("a counter's {what} is at most {most}, not {value}")));
            }
        }
        Ok(())
    }

    /// The default, or a slower rate at which the line takes 20 years to pass the maximum. A range
    /// of less than one value a day cannot be made to last so long, and gets the default.
    fn rate_from(&self, start: u64) -> Rate {
        // The line begins one day ahead.
        let per_day = self.max.map(|max| max.saturating_sub(start) / (COUNTER_LIFE_DAYS + 1));
        let slower = per_day.filter(|count| *count < Rate::DEFAULT.per_day()).and_then(Rate::daily);
        self.max_rate.or(slower).unwrap_or(Rate::DEFAULT)
    }
}

impl Table {
    pub(in crate::table) fn create_counter(
        &mut self,
        rules: impl Safeguards,
        now: WallTime,
        name: &str,
        settings: CounterSettings,
    ) -> Result<(), ApiError> {
        self.limits()?;
        let counter = match self.counters.by_name.get(name) {
            Some(old) if !old.is_deleted => {
                return Err(conflict(format!("counter {name:?} already exists")));
            }
            Some(old) if rules.keeps(Safeguard::DeletedKeepsPlace) => {
                revived(now, name, old, settings)?
            }
            _ => self.new_counter(rules, now, name, settings)?,
        };
        if let Some(max) = counter.max.filter(|max| *max < counter.next) {
            let next = counter.next;
            return Err(invalid(format!(
                "counter {name:?} would start at {next}, which is above its maximum, {max}"
            )));
        }
        self.counters.put(name, counter);
        self.note_unsaved(Unsaved::Counters);
        Ok(())
    }

    fn new_counter(
        &self,
        rules: impl Safeguards,
        now: WallTime,
        name: &str,
        settings: CounterSettings,
    ) -> Result<Counter, ApiError> {
        if self.counters.by_name.len() >= MAX_COUNTERS {
            return Err(conflict(format!(
                "a cluster has at most {MAX_COUNTERS} counters, deleted ones included: use the \
                 name of a deleted counter again, or another cluster"
            )));
        }
        let has_waited = !self.gaps.is_empty() || self.not_before != WallTime::default();
        if has_waited && settings.start.is_none() && rules.keeps(Safeguard::CounterNeedsStart) {
            return Err(conflict(format!(
                "this cluster has taken over from a lost one, which may have had a counter \
                 {name:?} that no backup knows: give --start, well above every value in use, or \
                 --start 1 if the name is new"
            )));
        }
        let next = settings.start.unwrap_or(1);
        let (line, max) = (Line::new(next, settings.rate_from(next), now), settings.max);
        let moved_at = WallTime::default();
        Ok(Counter { next, line, max, created: now, moved_at, is_deleted: false })
    }

    /// Changes a counter. Its line rises only with `backed_up_at`: the caller's word that a backup
    /// has been saved through [`Table::preview_counter`] with that time. The two lines must be the
    /// same, or a restore from the higher could be followed by one from the lower.
    pub(in crate::table) fn set_counter(
        &mut self,
        rules: impl Safeguards,
        now: WallTime,
        name: &str,
        settings: CounterSettings,
        backed_up_at: Option<WallTime>,
    ) -> Result<(), ApiError> {
        let old = self.counter(name)?;
        let CounterSettings { start, max_rate, max } = settings;
        let mut new = Counter { next: start.unwrap_or(old.next), max: max.or(old.max), ..old };
        let rate = max_rate.unwrap_or(old.line.rate);
        if rate.per_day() < old.line.rate.per_day() && rules.keeps(Safeguard::LineNeverFalls) {
            return Err(conflict(format!(
                "the rate of counter {name:?} is {}, and can only be raised: older backups have \
                 that rate, and restores from them and from newer ones would then repeat values",
                old.line.rate
            )));
        }
        if new.next < old.next {
            let next = old.next;
            return Err(conflict(format!("counter {name:?} is at {next}, and never goes back")));
        }
        if settings.start.or(max).is_some() && new.next >= new.end() {
            let (next, max) = (new.next, new.end() - 1);
            return Err(invalid(format!(
                "counter {name:?} would be at {next}, which is above its maximum, {max}"
            )));
        }
        match backed_up_at {
            Some(at) if at > now + 2 * self.largest_limits(now)?.max_skew => {
                return Err(invalid(format!("the backup's time, {at}, is in the future")));
            }
            Some(at) => new.raise_line(at, rate, start),
            None if raises_line(now, &old, settings) => {
                return Err(conflict(format!(
                    "this raises the line of counter {name:?}, so a restore from an older backup \
                     would repeat values: give --backup FILE, which is saved with the new line first"
                )));
            }
            None => {}
        }
        // Even with that backup: another may have been saved since, without this change.
        self.note_unsaved(Unsaved::Counters);
        self.counters.put(name, new);
        Ok(())
    }

    /// Makes this copy fit to be the backup that is saved before a counter is changed.
    ///
    /// # Errors
    /// If the change would be refused.
    pub fn preview_counter(
        &mut self,
        now: WallTime,
        name: &str,
        settings: CounterSettings,
        backed_up_at: WallTime,
    ) -> Result<(), ApiError> {
        settings.check()?;
        self.set_counter(Enforced, now, name, settings, Some(backed_up_at))
    }

    pub(in crate::table) fn delete_counter(&mut self, name: &str) -> Result<(), ApiError> {
        let counter = self.counter(name)?;
        self.counters.put(name, Counter { is_deleted: true, ..counter });
        self.note_unsaved(Unsaved::Counters);
        Ok(())
    }
}

impl Counter {
    /// Bends the line at `time`, and lifts it to a day's values above `start`.
    fn raise_line(&mut self, time: WallTime, rate: Rate, start: Option<u64>) {
        if rate.per_day() != self.line.rate.per_day() {
            (self.line, self.moved_at) = (self.line.bent(time, rate), self.moved_at.max(time));
        }
        let lifted = start.map(|start| Line::new(start, rate, time.max(self.line.since)));
        self.line = lifted.filter(|it| it.base > self.line.at(it.since)).unwrap_or(self.line);
    }
}

fn raises_line(now: WallTime, old: &Counter, settings: CounterSettings) -> bool {
    settings.max_rate.is_some_and(|rate| rate.per_day() > old.line.rate.per_day())
        || settings.start.is_some_and(|start| start > old.next.max(old.line.at(now)))
}

/// A counter that takes a deleted one's name, and so its place and its line.
fn revived(
    now: WallTime,
    name: &str,
    old: &Counter,
    settings: CounterSettings,
) -> Result<Counter, ApiError> {
    if raises_line(now, old, settings) {
        return Err(conflict(format!(
            "a deleted counter {name:?} has left its line, which is at {} and rises by {}. Older \
             backups have that line: make the counter without --start and --max-rate, and then \
             give them to `flakelease counter set {name} --backup FILE`",
            old.line.at(now),
            old.line.rate
        )));
    }
    let next = old.next.max(settings.start.unwrap_or(0));
    Ok(Counter { next, max: settings.max, is_deleted: false, ..*old })
}
