//! No value of a counter is granted or given twice, and each agent uses only what it may.
//!
//! Values are kept as runs, so this looks at every one of billions. Two kinds of repeat are allowed:
//! between clones, of a segment that was asked for before they parted; and of a segment that a
//! rolled-back cluster granted before it had evidence of the one that it had lost.

use std::collections::BTreeMap;

use super::findings::{Check, Findings};
use crate::agent_id::AgentId;
use crate::counting::{Granted, Taken, Values};
use crate::history::History;
use crate::moment::Moment;
use crate::plan::Kind;

pub(super) fn check(history: &History, findings: &mut Findings) {
    let (counting, segments) = (&history.counting, Segments::of(history));
    findings.counter_values = counting.taken.iter().map(|taken| taken.values.count()).sum();
    for_each_overlap(
        &counting.segments,
        |it| it.values,
        |shared, a, b| {
            if !segments.may_overlap(a, b) {
                findings.breach(Check::Counters, || {
                    let (name, first, last) = (shared.name(), shared.first, shared.end - 1);
                    format!(
                        "{first} to {last} of {name} were granted at {} and at {}",
                        a.answered, b.answered
                    )
                });
            }
        },
    );
    for_each_overlap(
        &counting.taken,
        |it| it.values,
        |shared, a, b| match segments.first_forbidden_repeat(shared, a, b) {
            None => findings.unpreventable_values += shared.count(),
            Some(value) => findings.breach(Check::Counters, || {
                let (name, [a, b]) =
                    (shared.name(), [a, b].map(|it| format!("{} at {}", it.agent, it.started)));
                format!("{value} of {name} was given by {a}, and by {b}")
            }),
        },
    );
    come_from_segments(history, &segments, findings);
    rise(history, findings);
    stay_in_touch(history, findings);
}

/// Calls `visit` for each two items that have values in common, with those values.
fn for_each_overlap<T>(
    items: &[T],
    values: impl Fn(&T) -> Values,
    mut visit: impl FnMut(Values, &T, &T),
) {
    let mut sorted: Vec<_> = items.iter().map(|item| (values(item), item)).collect();
    sorted.sort_by_key(|(values, _)| (values.counter, values.first));
    let mut reaching = Vec::<(Values, &T)>::new();
    for (new, item) in sorted {
        reaching.retain(|(old, _)| old.counter == new.counter && old.end > new.first);
        for (old, earlier) in &reaching {
            visit(Values { end: old.end.min(new.end), ..new }, earlier, item);
        }
        reaching.push((new, item));
    }
}

struct Segments<'a> {
    history: &'a History,
    /// By counter and first value, each with the highest end of that counter's segments so far.
    sorted: Vec<(&'a Granted, (u8, u64))>,
}

impl<'a> Segments<'a> {
    fn of(history: &'a History) -> Self {
        let mut all: Vec<_> = history.counting.segments.iter().collect();
        all.sort_by_key(|segment| (segment.values.counter, segment.values.first));
        let with_reach = all.into_iter().scan((0, 0), |reach, segment| {
            *reach = (segment.values.counter, segment.values.end).max(*reach);
            Some((segment, *reach))
        });
        Self { history, sorted: with_reach.collect() }
    }

    /// The segments in which the agent of `taken` can have had `value` by then.
    fn sources(&self, taken: &Taken, value: u64) -> impl Iterator<Item = &'a Granted> {
        let place = (taken.values.counter, value);
        let starts_by = |(it, _): &(&Granted, _)| (it.values.counter, it.values.first) <= place;
        let earlier = self.sorted[..self.sorted.partition_point(starts_by)].iter().rev();
        let reaching = earlier.take_while(move |(_, reach)| *reach > place).map(|(it, _)| *it);
        reaching.filter(move |segment| {
            let is_its = |to| to == taken.agent || self.is_shared(segment, [to, taken.agent]);
            value < segment.values.end
                && segment.answered <= taken.finished
                && segment.to.is_none_or(is_its)
        })
    }

    /// Whether the agents are clones, and the segment was asked for before they parted.
    fn is_shared(&self, segment: &Granted, [a, b]: [AgentId; 2]) -> bool {
        let mut clones = self.history.clones.iter();
        clones.any(|it| (it.twins == [a, b] || it.twins == [b, a]) && segment.asked <= it.at)
    }

    fn may_overlap(&self, a: &Granted, b: &Granted) -> bool {
        // The grant lies somewhere between the request and its answer.
        let may_be_in = |it: &Granted, span: &std::ops::Range<Moment>| {
            it.asked < span.end && it.answered >= span.start
        };
        self.history.hidden_losses.iter().filter(|loss| loss.kind == Kind::RollBack).any(|loss| {
            let clash =
                |lost, unaware| may_be_in(lost, &loss.lost) && may_be_in(unaware, &loss.unaware());
            clash(a, b) || clash(b, a)
        })
    }

    fn first_forbidden_repeat(&self, shared: Values, a: &Taken, b: &Taken) -> Option<u64> {
        first_uncovered(shared, |value| {
            let pairs =
                self.sources(a, value).flat_map(|x| self.sources(b, value).map(move |y| (x, y)));
            let allowed = pairs.filter(|(x, y)| match std::ptr::eq(*x, *y) {
                true => self.is_shared(x, [a.agent, b.agent]),
                false => a.agent != b.agent && self.may_overlap(x, y),
            });
            allowed.map(|(x, y)| x.values.end.min(y.values.end)).max()
        })
    }
}

/// The first of `values` that has no cover. `cover` gives the end of what covers a value.
fn first_uncovered(values: Values, cover: impl Fn(u64) -> Option<u64>) -> Option<u64> {
    let mut value = values.first;
    while value < values.end {
        let Some(end) = cover(value) else { return Some(value) };
        value = end;
    }
    None
}

/// The moments of each agent, in order.
fn by_agent(records: &[(AgentId, Moment)]) -> BTreeMap<AgentId, Vec<Moment>> {
    let mut moments = BTreeMap::<_, Vec<_>>::new();
    records.iter().for_each(|(agent, at)| moments.entry(*agent).or_default().push(*at));
    moments.values_mut().for_each(|list| list.sort_unstable());
    moments
}

fn latest(moments: Option<&Vec<Moment>>, is_early: impl Fn(&Moment) -> bool) -> Option<Moment> {
    moments.and_then(|moments| moments[..moments.partition_point(is_early)].last().copied())
}

fn come_from_segments(history: &History, segments: &Segments<'_>, findings: &mut Findings) {
    let drops = by_agent(&history.counting.drops);
    for taken @ Taken { values, agent, started, .. } in &history.counting.taken {
        let dropped = latest(drops.get(agent), |at| at < started);
        let stray = first_uncovered(*values, |value| {
            let kept =
                segments.sources(taken, value).filter(|it| dropped.is_none_or(|at| it.asked >= at));
            kept.map(|segment| segment.values.end).max()
        });
        if let Some(value) = stray {
            findings.breach(Check::Segments, || {
                let since = dropped.map(|at| format!(" since it had to drop them at {at}"));
                let (name, since) = (values.name(), since.unwrap_or_default());
                format!(
                    "{agent} gave {value} of {name} at {started}, from none of its segments{since}"
                )
            });
        }
    }
}

/// A value is above all that its thread had before, and all that its agent had finished giving.
fn rise(history: &History, findings: &mut Findings) {
    let mut by_source = BTreeMap::<_, Vec<_>>::new();
    for taken in &history.counting.taken {
        by_source.entry((taken.agent, taken.values.counter)).or_default().push(taken);
    }
    for list in by_source.into_values() {
        let mut by_end = list.clone();
        by_end.sort_by_key(|taken| taken.finished);
        let highest = by_end.iter().scan(0, |end, taken| {
            *end = taken.values.end.max(*end);
            Some(*end)
        });
        let (highest, mut of_thread): (Vec<_>, _) = (highest.collect(), BTreeMap::new());
        for Taken { values, agent, thread, started, .. } in list {
            let finished = by_end.partition_point(|earlier| earlier.finished < *started);
            let before =
                highest[..finished].last().copied().max(of_thread.insert(thread, values.end));
            if let Some(end) = before.filter(|end| values.first < *end) {
                findings.breach(Check::Segments, || {
                    format!(
                        "{agent} gave {} of {} at {started}, after {}",
                        values.first,
                        values.name(),
                        end - 1
                    )
                });
            }
        }
    }
}

fn stay_in_touch(history: &History, findings: &mut Findings) {
    let Some(limit) = history.counting.contact_within else { return };
    let (contacts, mut firsts) = (by_agent(&history.counting.contacts), BTreeMap::new());
    for Taken { agent, started, finished, .. } in &history.counting.taken {
        // A clone has made no contact of its own at first.
        let first = *firsts.entry(agent).or_insert(*started);
        let last =
            latest(contacts.get(agent), |at| at <= finished).map_or(first, |at| at.max(first));
        if last + limit < *started {
            findings.breach(Check::Segments, || {
                format!("{agent} showed no stamp from {last} to {started}")
            });
        }
    }
}
