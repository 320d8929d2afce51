//! The checker. It is pure, reads nothing but a [`History`], and looks at every ID.

mod counters;
mod evidence;
mod fencing;
mod findings;
mod hidden_loss;
mod languages;
mod leases;
mod order;
mod raft;
#[cfg(test)]
mod tests;
mod tokens;
mod unique;
mod windows;

use std::collections::{BTreeMap, BTreeSet};

use self::findings::Tally;
pub(crate) use self::findings::{Check, Findings, Verdict};
pub(crate) use self::languages::Share;
pub(crate) use self::leases::Leases;
pub(crate) use self::raft::GRANT_WITHIN;
use crate::history::History;
use crate::plan::Kind;

pub(crate) fn check(history: &History) -> Findings {
    let leases = Leases::of(history);
    let mut findings = Findings {
        ids: history.bursts.count(),
        fast_ids: history.fast_ids,
        lossy_power_cuts: history.lossy_power_cuts,
        leases: leases.all.len() as u64,
        adoptions: leases.all.iter().filter(|lease| lease.is_adopted).count() as u64,
        alarms: history.alarms.len() as u64,
        forks: history.counting.forks,
        restores: history.restores.len() as u64,
        faults: tally_faults(history),
        cut_short: history.healing.is_none(),
        ..Findings::default()
    };
    unique::check(history, &leases, &mut findings);
    let receivers = windows::check(history, &leases, &mut findings);
    findings.languages = languages::shares(history, &receivers);
    counters::check(history, &mut findings);
    fencing::check(history, &leases, &mut findings);
    evidence::check(history, &leases, &mut findings);
    order::check(history, &mut findings);
    raft::check(history, &mut findings);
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
