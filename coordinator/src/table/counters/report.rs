//! Describes counters. A status or a scrape reads only a few, however many there are.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::Arc;
use std::time::Duration;

use flakelease_common::WallTime;
use flakelease_common::protocol::ApiError;

use super::line::DAY;
use super::{Counter, Table};
use crate::api::{CounterInfo, CounterPage};
use crate::limits::COUNTERS_SHOWN;

const YEAR: Duration = Duration::from_secs(365 * 86_400);
/// The year 10000. A later date tells nobody anything, and many readers cannot hold it.
const NEVER: WallTime = WallTime::from_unix_ms(253_402_207_200_000);

impl Counter {
    /// A counter is near its line while less than a fifth of a day's values lie between them. A
    /// restore puts it on the line, so after one it is a fifth of what the line has risen since.
    fn near_line_until(&self) -> Option<WallTime> {
        let reached = self.line.reaches(self.next);
        let until = reached + (DAY / 5).min(reached.since(self.moved_at) / 4);
        (until > self.moved_at.max(self.created) && self.next < self.end()).then_some(until)
    }

    /// From a year before its line passes its maximum. It cannot run out sooner than that, and
    /// from then on any restore exhausts it.
    fn near_max_from(&self) -> Option<WallTime> {
        Some(self.line.reaches(self.end()) - YEAR).filter(|from| *from < NEVER)
    }

    fn describe(&self, name: &str, now: WallTime, max_skew: Duration) -> CounterInfo {
        let passes = |end| Some(self.line.reaches(end).max(self.created)).filter(|at| *at < NEVER);
        CounterInfo {
            name: name.to_owned(),
            next: self.next,
            max: self.max,
            max_rate: self.line.rate,
            line: self.line.at(now),
            restore_skips_to: self.next.max(self.line.at(now + 2 * max_skew)),
            created: self.created,
            line_passes_max: passes(self.end()),
            line_passes_int32: passes(1 << 31),
            line_passes_js_limit: passes(1 << 53),
            near_line: self.near_line_until().is_some_and(|until| now < until),
            near_max: self.near_max_from().is_some_and(|from| from < now),
            now,
        }
    }
}

/// The counters that are not deleted: how many, and those that time can bring to attention.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Watchlist {
    live: usize,
    near_line_until: BTreeSet<(WallTime, Arc<str>)>,
    near_max_from: BTreeSet<(WallTime, Arc<str>)>,
}

impl Watchlist {
    pub(super) fn add(&mut self, name: &Arc<str>, counter: &Counter) {
        if !counter.is_deleted {
            self.live += 1;
            self.near_line_until.extend(counter.near_line_until().map(|at| (at, name.clone())));
            self.near_max_from.extend(counter.near_max_from().map(|at| (at, name.clone())));
        }
    }

    pub(super) fn remove(&mut self, name: &Arc<str>, counter: &Counter) {
        if !counter.is_deleted {
            self.live -= 1;
            counter.near_line_until().map(|at| self.near_line_until.remove(&(at, name.clone())));
            counter.near_max_from().map(|at| self.near_max_from.remove(&(at, name.clone())));
        }
    }
}

impl Table {
    /// How many counters there are, without the deleted ones.
    pub(crate) fn counter_count(&self) -> u64 {
        self.counters.watchlist.live as u64
    }

    /// One counter's state.
    ///
    /// # Errors
    /// If there is no such counter.
    pub fn counter_info(&self, name: &str, now: WallTime) -> Result<CounterInfo, ApiError> {
        Ok(self.counter(name)?.describe(name, now, self.largest_limits(now)?.max_skew))
    }

    /// Up to `limit` counters whose names come after `after`.
    pub(crate) fn counter_page(
        &self,
        after: Option<&str>,
        limit: usize,
        now: WallTime,
    ) -> CounterPage {
        let mut rest = self.live_counters(after);
        let page = rest.by_ref().take(limit);
        let counters: Vec<_> = page.filter_map(|name| self.counter_info(name, now).ok()).collect();
        let next = rest.next().and(counters.last()).map(|last| last.name.clone());
        CounterPage { counters, next }
    }

    /// The counters that are near their lines, the nearest first.
    pub(crate) fn counters_near_line(&self, now: WallTime) -> impl Iterator<Item = &str> {
        let all = self.counters.watchlist.near_line_until.iter().rev();
        all.take_while(move |(until, _)| now < *until).map(|(_, name)| &**name)
    }

    /// The counters that are near their maximums, the nearest first.
    pub(crate) fn counters_near_max(&self, now: WallTime) -> impl Iterator<Item = &str> {
        let all = self.counters.watchlist.near_max_from.iter();
        all.take_while(move |(from, _)| *from < now).map(|(_, name)| &**name)
    }

    /// The counters that a status shows, by name. Those that need attention are chosen first.
    pub(crate) fn counters_shown(&self, now: WallTime) -> Vec<CounterInfo> {
        let near_line = self.counters_near_line(now).take(COUNTERS_SHOWN / 2);
        let mut names =
            near_line.chain(self.counters_near_max(now)).chain(self.live_counters(None));
        let mut shown = BTreeSet::new();
        while shown.len() < COUNTERS_SHOWN.min(self.counters.watchlist.live) {
            shown.insert(names.next().expect("the watchlist counts the live counters"));
        }
        shown.into_iter().filter_map(|name| self.counter_info(name, now).ok()).collect()
    }

    fn live_counters(&self, after: Option<&str>) -> impl Iterator<Item = &str> {
        let all =
            self.counters.by_name.range::<str, _>((after.map_or(Unbounded, Excluded), Unbounded));
        all.filter(|(_, counter)| !counter.is_deleted).map(|(name, _)| &**name)
    }
}
