//! Windows never overlap, and an agent mints only inside its own, and only while it may.

use std::collections::BTreeSet;

use flakelease_common::{Id, Parts};

use super::leases::{Lease, Term};
use super::{Check, Findings, Leases};
use crate::history::History;
use crate::ids::{Burst, Source};

pub(super) fn check(history: &History, leases: &Leases, findings: &mut Findings) {
    let mut used = BTreeSet::new();
    for burst in history.bursts.all() {
        check_burst(history, leases, burst, findings, |lease, id| {
            used.insert((lease, id.worker));
        });
    }
    for lease in leases.all.iter().filter(|lease| lease.agents.len() > 1) {
        findings.breach(Check::Overlap, || format!("{lease} has more than one holder"));
    }
    for (worker, mut indexes) in leases.by_worker() {
        indexes.retain(|index| leases.all[*index].floor < leases.all[*index].ceiling());
        indexes.sort_by_key(|index| leases.all[*index].floor);
        for (place, earlier) in indexes.iter().map(|index| &leases.all[*index]).enumerate() {
            let later = indexes[place + 1..].iter().map(|index| &leases.all[*index]);
            // An adopted lease is meant to share its window with the one that it carries on.
            for later in later.take_while(|later| later.floor < earlier.ceiling()) {
                if later.origin != earlier.origin {
                    let describe = || format!("worker {worker} is in both {earlier} and {later}");
                    findings.breach(Check::Overlap, describe);
                }
            }
        }
        indexes.retain(|index| used.contains(&(*index, worker)));
        let passed = |pair: &&[usize]| leases.all[pair[0]].agents != leases.all[pair[1]].agents;
        findings.handovers += indexes.windows(2).filter(passed).count() as u64;
    }
}

fn check_burst(
    history: &History,
    leases: &Leases,
    burst: &Burst,
    findings: &mut Findings,
    mut on_use: impl FnMut(usize, &Parts),
) {
    let (layout, source) = (&history.layout, &burst.source);
    let Source { agent, started, clock: (lowest, highest), .. } = *source;
    let sequence = ((1 << layout.sequence_bits()) - 1) << layout.sequence_shift();
    let mut cleared = None;
    for id in history.bursts.ids(burst) {
        // The outcome depends on the tick and the worker alone.
        if cleared == Some(id & !sequence) {
            continue;
        }
        let parts = Id::try_from(id).ok().and_then(|id| layout.decode(id));
        let cover = parts.and_then(|parts| leases.covering(agent, &parts, source.finished));
        let Some((parts, (index, term))) = parts.zip(cover) else {
            findings.breach(Check::InWindow, || {
                let fields = parts.map(|p| format!(" (tick {}, worker {})", p.tick, p.worker));
                let fields = fields.unwrap_or_default();
                format!("{agent} minted {id}{fields} at {started}, in no window that it held")
            });
            continue;
        };
        on_use(index, &parts);
        let on_clock = layout.round_down(lowest)..=layout.round_down(highest);
        let fault = if on_clock.contains(&parts.tick) {
            overstayed(&leases.all[index], term, source)
        } else {
            Some(format!("with the time {}, while its clock read {highest}", parts.time))
        };
        match fault {
            Some(fault) => findings
                .breach(Check::Halts, || format!("{agent} minted {id} at {started}, {fault}")),
            None => cleared = Some(id & !sequence),
        }
    }
}

fn overstayed(lease: &Lease, term: Term, source: &Source) -> Option<String> {
    if source.started > term.deadline {
        Some(format!("though {lease} had run out at {}", term.deadline))
    } else if source.started > lease.heard_closed {
        Some(format!("though it heard at {} that {lease} was closed", lease.heard_closed))
    } else {
        None
    }
}
