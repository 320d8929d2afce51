//! One self-contained HTML page: the verdict, and a timeline of the run.

use std::collections::BTreeMap;

use askama::Template;

use crate::agent_id::AgentId;
use crate::check::Leases;
use crate::history::{Activity, History};
use crate::moment::Moment;
use crate::outcome::Outcome;

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    outcome: &'a Outcome,
    sections: [(&'static str, Vec<Lane>); 4],
    marks: Vec<Bar>,
    /// In pixels. A long run scrolls.
    width: u64,
}

struct Lane {
    name: String,
    bars: Vec<Bar>,
}

struct Bar {
    /// Both in per cent of the run.
    left: f64,
    width: f64,
    class: String,
    label: String,
    tip: String,
}

pub(crate) fn render(outcome: &Outcome) -> askama::Result<String> {
    let history = &outcome.history;
    let timeline = Timeline(history);
    let sections = [
        ("Faults", timeline.faults()),
        ("Cluster", vec![timeline.leaders()]),
        ("Leases", timeline.workers()),
        ("Agents", timeline.agents()),
    ];
    let width = history.ended.elapsed().as_secs() * 45;
    Page { outcome, sections, marks: timeline.marks(), width }.render()
}

struct Timeline<'a>(&'a History);

impl Timeline<'_> {
    fn bar(&self, (from, to): (Moment, Moment), class: String, label: String, tip: &str) -> Bar {
        let end = self.0.ended;
        let share = |at: Moment| at.min(end).0 as f64 * 100.0 / end.0.max(1) as f64;
        let tip = format!("{from} to {}: {tip}", to.min(end));
        Bar { left: share(from), width: (share(to) - share(from)).max(0.0), class, label, tip }
    }

    fn marks(&self) -> Vec<Bar> {
        let seconds = self.0.ended.elapsed().as_secs();
        let marks = (0..=seconds).step_by(if seconds < 20 { 1 } else { 5 });
        let marks = marks.map(|second| (Moment(second * 1_000_000), "mark", format!("{second}s")));
        let healed = self.0.healing.as_ref().map(|h| (h.at, "mark healed", "healed".to_owned()));
        marks
            .chain(healed)
            .map(|(at, class, text)| self.bar((at, at), class.into(), text, ""))
            .collect()
    }

    /// Faults that overlap get a lane each.
    fn faults(&self) -> Vec<Lane> {
        let mut lanes: Vec<(Moment, Lane)> = Vec::new();
        for fault in &self.0.faults {
            let free = lanes.iter().position(|(busy, _)| *busy <= fault.began);
            let index = free.unwrap_or(lanes.len());
            if free.is_none() {
                lanes.push((fault.ended, Lane { name: String::new(), bars: Vec::new() }));
            }
            let (class, note) =
                if fault.fired { ("", "") } else { (" unfired", " (it touched nothing)") };
            let tip = format!("{}, {}{note}", fault.kind, fault.detail);
            let class = format!("{}{class}", fault.kind.family());
            let bar = self.bar((fault.began, fault.ended), class, fault.kind.to_string(), &tip);
            lanes[index].0 = fault.ended;
            lanes[index].1.bars.push(bar);
        }
        lanes.into_iter().map(|(_, lane)| lane).collect()
    }

    fn leaders(&self) -> Lane {
        let terms = spans(&self.0.leaders).filter_map(|(span, leader)| {
            let name = format!("n{}", (*leader)?);
            Some(self.bar(span, "leader".into(), name.clone(), &format!("{name} leads")))
        });
        Lane { name: "leader".into(), bars: terms.collect() }
    }

    /// A lease is drawn from its grant until it ran out, or its worker was granted again.
    fn workers(&self) -> Vec<Lane> {
        let leases = Leases::of(self.0);
        let lane = |(worker, indexes): (_, Vec<usize>)| {
            let grants = indexes.iter().map(|index| &leases.all[*index]);
            let grants: Vec<_> = grants.map(|lease| (lease.granted(), lease)).collect();
            let bars = spans(&grants).filter_map(|((from, next), lease)| {
                let agent = lease.agents.first()?;
                let term = lease.term(*agent, Moment::NEVER)?;
                let (class, label) = (format!("hue{}", agent.slot % 8), format!("a{}", agent.slot));
                Some(self.bar((from, next.min(term.deadline)), class, label, &lease.to_string()))
            });
            Lane { name: format!("worker {worker}"), bars: bars.collect() }
        };
        leases.by_worker().into_iter().map(lane).collect()
    }

    fn agents(&self) -> Vec<Lane> {
        type Changes = Vec<(Moment, (AgentId, Activity))>;
        let mut slots = BTreeMap::<u8, Changes>::new();
        for (at, agent, activity) in &self.0.activity {
            slots.entry(agent.slot).or_default().push((*at, (*agent, *activity)));
        }
        let lane = |(slot, mut changes): (u8, Changes)| {
            changes.sort_by_key(|(at, _)| *at);
            changes.dedup_by_key(|(_, state)| *state);
            let bars = spans(&changes).filter_map(|(span, (agent, activity))| {
                let (class, words) = match activity {
                    Activity::Waiting => ("waiting", "waits for a lease"),
                    Activity::Minting => ("minting", "mints"),
                    Activity::LeaseLost => ("lost", "is halted: no valid lease"),
                    Activity::ClockBehind => ("behind", "is halted: its clock is behind"),
                    Activity::Paused => ("paused", "is paused"),
                    Activity::Gone => return None,
                };
                Some(self.bar(span, class.into(), String::new(), &format!("{agent} {words}")))
            });
            Lane { name: format!("a{slot}"), bars: bars.collect() }
        };
        slots.into_iter().map(lane).collect()
    }
}

/// Each state, with the time from its start to the start of the next.
fn spans<T>(changes: &[(Moment, T)]) -> impl Iterator<Item = ((Moment, Moment), &T)> {
    let ends = changes.iter().skip(1).map(|(at, _)| *at).chain([Moment::NEVER]);
    changes.iter().zip(ends).map(|((from, state), to)| ((*from, to), state))
}
