//! The checker. It is pure, reads nothing but a [`History`], and looks at every ID.

mod fencing;
mod leases;
mod order;
#[cfg(test)]
mod tests;
mod tokens;
mod unique;
mod windows;

use std::collections::{BTreeMap, BTreeSet};

pub(crate) use leases::Leases;
use serde::Serialize;

use crate::history::History;
use crate::plan::Kind;

/// One promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Check {
    Unique,
    Overlap,
    InWindow,
    Epochs,
    Closed,
    Order,
    Halts,
    Replicas,
    Progress,
}

impl Check {
    pub(crate) const ALL: [(Self, &str, &str); 9] = [
        (Self::Unique, "unique", "no ID is minted twice"),
        (Self::Overlap, "overlap", "the windows of a worker never overlap"),
        (Self::InWindow, "in-window", "each ID lies in a window granted to its agent"),
        (Self::Epochs, "epochs", "epochs rise in real-time order"),
        (Self::Closed, "closed", "a closed lease never validates again"),
        (Self::Order, "order", "each agent's IDs rise"),
        (Self::Halts, "halts", "an agent halts when its lease ends or its clock goes back"),
        (Self::Replicas, "replicas", "replicas agree"),
        (Self::Progress, "progress", "nothing crashes, and every agent mints after healing"),
    ];
}

/// The breaches of one promise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Breach {
    pub count: u64,
    pub first: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Tally {
    pub planned: u64,
    pub fired: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Verdict {
    Pass,
    Fail,
    Inconclusive,
}

/// What the checker found in one history, or in many.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Findings {
    pub ids: u64,
    /// The IDs minted, less the distinct ones.
    pub duplicates: u64,
    pub leases: u64,
    /// How often a worker's IDs came from another agent than before.
    pub handovers: u64,
    /// How often a replica's table was compared with another's.
    pub comparisons: u64,
    /// Whether a run ended before its healing.
    pub cut_short: bool,
    pub faults: BTreeMap<Kind, Tally>,
    pub breaches: BTreeMap<Check, Breach>,
}

impl Findings {
    fn breach(&mut self, check: Check, describe: impl FnOnce() -> String) {
        self.breaches
            .entry(check)
            .or_insert_with(|| Breach { count: 0, first: describe() })
            .count += 1;
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.cut_short |= other.cut_short;
        self.ids += other.ids;
        self.duplicates += other.duplicates;
        self.leases += other.leases;
        self.handovers += other.handovers;
        self.comparisons += other.comparisons;
        for (kind, tally) in other.faults {
            let sum = self.faults.entry(kind).or_default();
            sum.planned += tally.planned;
            sum.fired += tally.fired;
        }
        // The example comes from the later history, which is the one to replay.
        for (check, mut breach) in other.breaches {
            breach.count += self.breaches.get(&check).map_or(0, |earlier| earlier.count);
            self.breaches.insert(check, breach);
        }
    }

    pub(crate) fn faults_fired(&self) -> u64 {
        self.faults.values().map(|tally| tally.fired).sum()
    }

    /// The kinds of fault that were planned, and never touched anything.
    pub(crate) fn unfired(&self) -> impl Iterator<Item = Kind> + '_ {
        self.faults.iter().filter(|(_, tally)| tally.fired == 0).map(|(kind, _)| *kind)
    }

    /// Why the absence of breaches would prove nothing.
    pub(crate) fn doubts(&self) -> Vec<String> {
        let missing = [
            (self.cut_short, "the run ended before its healing"),
            (self.faults.is_empty(), "no fault was planned"),
            (self.handovers == 0, "no worker passed from one agent to another"),
            (self.comparisons == 0, "no two replicas were compared"),
        ];
        let missing = missing.into_iter().filter(|(is, _)| *is).map(|(_, why)| why.to_owned());
        missing.chain(self.unfired().map(|kind| format!("the fault {kind} never fired"))).collect()
    }

    pub(crate) fn verdict(&self) -> Verdict {
        if !self.breaches.is_empty() {
            Verdict::Fail
        } else if self.doubts().is_empty() {
            Verdict::Pass
        } else {
            Verdict::Inconclusive
        }
    }
}

pub(crate) fn check(history: &History) -> Findings {
    let leases = Leases::of(history);
    let mut findings = Findings {
        ids: history.bursts.count(),
        leases: leases.all.len() as u64,
        faults: tally_faults(history),
        cut_short: history.healing.is_none(),
        ..Findings::default()
    };
    unique::check(history, &leases, &mut findings);
    windows::check(history, &leases, &mut findings);
    fencing::check(history, &leases, &mut findings);
    order::check(history, &mut findings);
    replicas(history, &mut findings);
    progress(history, &mut findings);
    findings
}

pub(crate) fn tally_faults(history: &History) -> BTreeMap<Kind, Tally> {
    let mut tallies = BTreeMap::<_, Tally>::new();
    for fault in &history.faults {
        let tally = tallies.entry(fault.kind).or_default();
        tally.planned += 1;
        tally.fired += u64::from(fault.fired);
    }
    tallies
}

fn replicas(history: &History, findings: &mut Findings) {
    let mut firsts = BTreeMap::new();
    for applied in &history.applied {
        let first = *firsts.entry((applied.generation, applied.index)).or_insert(applied);
        findings.comparisons += u64::from(first.node != applied.node);
        if first.digest != applied.digest {
            findings.breach(Check::Replicas, || {
                format!(
                    "n{} and n{} hold different tables after entry {} of log {}",
                    first.node, applied.node, applied.index, applied.generation
                )
            });
        }
    }
}

fn progress(history: &History, findings: &mut Findings) {
    for breakdown in &history.breakdowns {
        findings.breach(Check::Progress, || breakdown.clone());
    }
    let Some(healing) = &history.healing else { return };
    let sources = history.bursts.all().iter().map(|burst| &burst.source);
    let resumed: BTreeSet<_> =
        sources.filter(|source| source.started > healing.settled).map(|s| s.agent).collect();
    for agent in healing.survivors.iter().filter(|agent| !resumed.contains(agent)) {
        findings.breach(Check::Progress, || {
            format!(
                "everything was healed at {}, but {agent} minted nothing from {} to {}",
                healing.at, healing.settled, history.ended
            )
        });
    }
}
