//! Windows never overlap, and an agent mints only inside its own, and only while it may.

use std::collections::{BTreeMap, BTreeSet};

use flakelease_common::{Id, Parts, Tick};

use super::findings::{Check, Findings};
use super::hidden_loss;
use super::leases::{Lease, Leases, Term};
use crate::agent_id::AgentId;
use crate::history::History;
use crate::ids::{Burst, Source};

/// Gives, for each hand-over, the agent that received the worker.
pub(super) fn check(history: &History, leases: &Leases, findings: &mut Findings) -> Vec<AgentId> {
    let (mut used, mut outlived, mut receivers) = (BTreeSet::new(), BTreeMap::new(), Vec::new());
    for burst in history.bursts.all() {
        check_burst(history, leases, burst, findings, |index, id| {
            used.insert((index, id.worker));
            let lease = &leases.all[index];
            if lease.cloning.is_some() && !lease.is_shared_at(id.tick) {
                let twins: &mut BTreeSet<_> = outlived.entry(lease.origin).or_default();
                twins.insert(burst.source.agent);
            }
        });
    }
    for (origin, _) in outlived.into_iter().filter(|(_, twins)| twins.len() > 1) {
        let lease = &leases.all[origin];
        findings.breach(Check::Clones, || format!("both clones minted on under {lease}"));
    }
    for lease in &leases.all {
        if lease.agents.len() > 1 + usize::from(lease.cloning.is_some()) {
            findings.breach(Check::Overlap, || format!("{lease} has more than one holder"));
        }
        keeps_off_reservations(history, lease, findings);
    }
    for (worker, mut indexes) in leases.by_worker() {
        indexes.retain(|index| leases.all[*index].floor < leases.all[*index].ceiling());
        indexes.sort_by_key(|index| leases.all[*index].floor);
        for (place, earlier) in indexes.iter().map(|index| &leases.all[*index]).enumerate() {
            let later = indexes[place + 1..].iter().map(|index| &leases.all[*index]);
            // An adopted lease is meant to share its window with the one that it carries on.
            for later in later.take_while(|later| later.floor < earlier.ceiling()) {
                if later.origin != earlier.origin
                    && !hidden_loss::allows_overlap(history, leases, [earlier, later])
                {
                    let describe = || format!("worker {worker} is in both {earlier} and {later}");
                    findings.breach(Check::Overlap, describe);
                }
            }
        }
        indexes.retain(|index| used.contains(&(*index, worker)));
        let passed = |pair: &&[usize]| leases.all[pair[0]].agents != leases.all[pair[1]].agents;
        receivers.extend(indexes.windows(2).filter(passed).map(|it| leases.all[it[1]].agents[0]));
    }
    findings.handovers = receivers.len() as u64;
    receivers
}

fn keeps_off_reservations(history: &History, lease: &Lease, findings: &mut Findings) {
    // A cluster that knows nothing of the lost history knows none of its reservations.
    if history.hidden_losses.iter().any(|loss| loss.unaware().contains(&lease.granted())) {
        return;
    }
    for (worker, ticks) in history.reservations.iter().filter(|(id, _)| lease.workers.contains(id))
    {
        if lease.floor.max(ticks.start) < lease.ceiling().min(ticks.end) {
            findings.breach(Check::Overlap, || {
                format!("worker {worker} is in {lease}, and reserved from tick {}", ticks.start)
            });
        }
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
    for piece in history.bursts.runs(burst).flat_map(|run| run.pieces(layout)) {
        let (id, count) = (piece.first, piece.count());
        // The outcome depends on the tick and the worker alone.
        if cleared == Some(id & !sequence) {
            continue;
        }
        let parts = Id::try_from(id).ok().and_then(|id| layout.decode(id));
        let cover = parts.and_then(|parts| leases.covering(agent, &parts, source.finished));
        let Some((parts, (index, term))) = parts.zip(cover) else {
            findings.breaches(Check::InWindow, count, || {
                let fields = parts.map(|p| format!(" (tick {}, worker {})", p.tick, p.worker));
                let fields = fields.unwrap_or_default();
                format!("{agent} minted {id}{fields} at {started}, in no window that it held")
            });
            continue;
        };
        on_use(index, &parts);
        let lease = &leases.all[index];
        let on_clock = lease.layout.round_down(lowest)..=lease.layout.round_down(highest);
        let fault = if on_clock.contains(&parts.tick) {
            overstayed(lease, term, source, parts.tick)
        } else {
            Some(format!("with the time {}, while its clock read {highest}", parts.time))
        };
        match fault {
            Some(fault) => {
                let describe = || format!("{agent} minted {id} at {started}, {fault}");
                findings.breaches(Check::Halts, count, describe);
            }
            None => cleared = Some(id & !sequence),
        }
    }
}

fn overstayed(lease: &Lease, term: Term, source: &Source, tick: Tick) -> Option<String> {
    // The monotonic clock of a snapshot may stand still until it is resumed.
    let is_copy = lease.cloning.is_some_and(|cloning| cloning.twins[1] == source.agent);
    let lost = lease.heard_lost(source.agent);
    if source.started > term.deadline && !(is_copy && lease.is_shared_at(tick)) {
        Some(format!("though {lease} had run out at {}", term.deadline))
    } else if source.started > lost {
        Some(format!("though it heard at {lost} that {lease} was lost"))
    } else {
        None
    }
}
