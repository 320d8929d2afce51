//! The promises, and what the checker found of them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::languages::{Share, gaps};
use crate::plan::{Engine, Kind};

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
    Adoption,
    Clones,
    Counters,
    Segments,
    Evidence,
    Replicas,
    Durable,
    Leaders,
    Available,
    Progress,
}

impl Check {
    pub(crate) const ALL: [(Self, &str, &str); 17] = [
        (Self::Unique, "unique", "no ID is minted twice"),
        (Self::Overlap, "overlap", "the windows of a worker never overlap"),
        (Self::InWindow, "in-window", "each ID lies in a window granted to its agent"),
        (Self::Epochs, "epochs", "epochs rise in real-time order"),
        (Self::Closed, "closed", "a closed lease never validates again"),
        (Self::Order, "order", "each agent's IDs rise"),
        (Self::Halts, "halts", "an agent halts when its lease ends or its clock goes back"),
        (Self::Adoption, "adoption", "an adopted lease carries its whole window on"),
        (Self::Clones, "clones", "at most one of two clones outlives their shared window"),
        (Self::Counters, "counters", "no value of a counter is granted or given twice"),
        (
            Self::Segments,
            "segments",
            "an agent's values rise, it may use them, and it shows its stamp",
        ),
        (Self::Evidence, "evidence", "claims are true, and alarms come only with cause"),
        (Self::Replicas, "replicas", "replicas agree"),
        (Self::Durable, "durable", "a node that restarts has every vote and entry it acknowledged"),
        (Self::Leaders, "leaders", "a term has one leader and one log, and no vote is taken back"),
        (Self::Available, "available", "a healthy majority grants within 10s, during faults too"),
        (Self::Progress, "progress", "nothing crashes, and every agent mints after healing"),
    ];

    pub(crate) fn is_made_by(self, engine: Engine) -> bool {
        match self {
            Self::Durable | Self::Leaders => engine != Engine::Sim,
            // On a busy machine, real time would measure the machine.
            Self::Available => engine == Engine::Raft,
            _ => true,
        }
    }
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
    pub fast_ids: u64,
    /// The IDs minted, less the distinct ones and `unpreventable`.
    pub duplicates: u64,
    /// Repeats that the guarantees allow, after a fault that can only be detected.
    pub unpreventable: u64,
    pub leases: u64,
    pub adoptions: u64,
    /// The values of counters that callers received.
    pub counter_values: u64,
    /// Those that two agents gave, where the guarantees allow it.
    pub unpreventable_values: u64,
    pub forks: u64,
    /// How often a cluster took over from a lost history.
    pub restores: u64,
    /// How often the table told its operator of a lost history.
    pub alarms: u64,
    /// How often a worker's IDs came from another agent than before.
    pub handovers: u64,
    /// How often a replica's table was compared with another's.
    pub comparisons: u64,
    pub lossy_power_cuts: u64,
    /// The longest that a healthy majority took over a grant.
    pub longest_wait: Duration,
    /// Whether a run ended before its healing.
    pub cut_short: bool,
    pub faults: BTreeMap<Kind, Tally>,
    /// Empty unless the run had drivers.
    pub languages: BTreeMap<String, Share>,
    pub breaches: BTreeMap<Check, Breach>,
}

impl Findings {
    pub(super) fn breach(&mut self, check: Check, describe: impl FnOnce() -> String) {
        self.breaches(check, 1, describe);
    }

    pub(super) fn breaches(&mut self, check: Check, count: u64, describe: impl FnOnce() -> String) {
        self.breaches
            .entry(check)
            .or_insert_with(|| Breach { count: 0, first: describe() })
            .count += count;
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.cut_short |= other.cut_short;
        self.ids += other.ids;
        self.fast_ids += other.fast_ids;
        self.lossy_power_cuts += other.lossy_power_cuts;
        self.longest_wait = self.longest_wait.max(other.longest_wait);
        self.duplicates += other.duplicates;
        self.unpreventable += other.unpreventable;
        self.leases += other.leases;
        self.adoptions += other.adoptions;
        self.alarms += other.alarms;
        self.counter_values += other.counter_values;
        self.unpreventable_values += other.unpreventable_values;
        self.forks += other.forks;
        self.restores += other.restores;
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

    pub(crate) fn power_cuts(&self) -> u64 {
        self.faults.iter().filter(|(kind, _)| kind.cuts_power()).map(|(_, it)| it.fired).sum()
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
        let unfired = self.unfired().map(|kind| format!("the fault {kind} never fired"));
        missing.chain(unfired).chain(self.language_gaps()).collect()
    }

    /// What a run with drivers has not shown of each language.
    pub(crate) fn language_gaps(&self) -> impl Iterator<Item = String> {
        gaps(&self.languages)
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
