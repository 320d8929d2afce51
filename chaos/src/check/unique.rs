//! No ID is minted twice.
//!
//! Each burst rises, so a merge of all bursts yields every run of IDs in the order of their starts.
//! An ID repeats if its run starts before an earlier one has ended. Only the bursts that span the
//! merge's position are unpacked at any time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use flakelease_common::Id;

use super::findings::{Check, Findings};
use super::hidden_loss;
use super::leases::{Lease, Leases};
use crate::agent_id::AgentId;
use crate::history::History;
use crate::ids::{Burst, Run, Runs};

pub(super) fn check(history: &History, leases: &Leases, findings: &mut Findings) {
    let mut waiting: Vec<&Burst> = history.bursts.all().iter().collect();
    waiting.sort_by_key(|burst| Reverse(burst.first));

    // The heap holds each open burst's next run, and its place in `open`.
    let mut heap = BinaryHeap::<Reverse<(u64, u64, usize)>>::new();
    let mut open: Vec<(&Burst, Runs<'_>)> = Vec::new();
    let mut vacant = Vec::new();
    // The last ID of each run that reaches the merge's position.
    let mut reaching: Vec<(u64, &Burst)> = Vec::new();
    loop {
        while let Some(burst) =
            waiting.pop_if(|next| heap.peek().is_none_or(|Reverse((id, ..))| next.first <= *id))
        {
            let mut runs = history.bursts.runs(burst);
            let place = vacant.pop().unwrap_or(open.len());
            heap.extend(runs.next().map(|run| Reverse((run.first, run.last, place))));
            match open.get_mut(place) {
                Some(entry) => *entry = (burst, runs),
                None => open.push((burst, runs)),
            }
        }
        let Some(mut lowest) = heap.peek_mut() else { return };
        let Reverse((first, last, place)) = *lowest;
        let (burst, runs) = &mut open[place];
        reaching.retain(|(end, _)| *end >= first);
        if !reaching.is_empty() {
            judge_repeats(history, leases, (Run { first, last }, burst), &reaching, findings);
        }
        reaching.push((last, *burst));
        match runs.next() {
            Some(next) => *lowest = Reverse((next.first, next.last, place)),
            None => vacant.push(PeekMut::pop(lowest).0.2),
        }
    }
}

/// Counts the IDs of a run that earlier runs have too. Each of those reaches from the run's start
/// to its own last ID.
fn judge_repeats(
    history: &History,
    leases: &Leases,
    (run, burst): (Run, &Burst),
    earlier: &[(u64, &Burst)],
    findings: &mut Findings,
) {
    for Run { first, last } in run.pieces(&history.layout) {
        // What the guarantees allow is the same for a whole piece.
        let sharing = earlier.iter().filter(|(end, _)| *end >= first);
        let shared = sharing.map(|(end, other)| (last.min(*end) - first + 1, [*other, burst]));
        let Some(repeated) = shared.clone().map(|(count, _)| count).max() else { return };
        let forbidden = shared.filter(|(_, pair)| !is_unpreventable(history, leases, first, *pair));
        let worst = forbidden.max_by_key(|(count, _)| *count);
        findings.unpreventable += repeated - worst.map_or(0, |(count, _)| count);
        if let Some((count, pair)) = worst {
            findings.duplicates += count;
            findings.breaches(Check::Unique, count, || describe(history, leases, first, pair));
        }
    }
}

/// Whether the guarantees allow this repeat: in the window that two clones share, which either may
/// also hand back to a third agent, or between a lost window and one granted in ignorance of it.
fn is_unpreventable(history: &History, leases: &Leases, id: u64, bursts: [&Burst; 2]) -> bool {
    let Some(parts) = history.layout.decode(Id::from_bits(id)) else { return false };
    let [Some(one), Some(other)] = bursts.map(|Burst { source, .. }| {
        let (index, _) = leases.covering(source.agent, &parts, source.finished)?;
        Some((source.agent, &leases.all[index]))
    }) else {
        return false;
    };
    let by_cloning = |(agent, lease): (AgentId, &Lease), other: AgentId| {
        let twin = lease.agents.iter().find(|twin| **twin != agent);
        lease.is_shared_at(parts.tick)
            && twin.is_some_and(|twin| *twin == other || lease.is_released_by(*twin))
    };
    one.0 != other.0
        && (by_cloning(one, other.0)
            || by_cloning(other, one.0)
            || (one.1.origin != other.1.origin
                && hidden_loss::allows_overlap(history, leases, [one.1, other.1])))
}

fn describe(history: &History, leases: &Leases, id: u64, bursts: [&Burst; 2]) -> String {
    let parts = history.layout.decode(Id::from_bits(id));
    let [one, other] = bursts.map(|Burst { source, .. }| {
        let lease = parts.and_then(|parts| leases.covering(source.agent, &parts, source.finished));
        let lease = lease.map_or("no lease".into(), |(index, _)| leases.all[index].to_string());
        format!("{} (thread {}) at {} under {lease}", source.agent, source.thread, source.started)
    });
    let fields = parts.map(|p| format!(" (tick {}, worker {})", p.tick, p.worker));
    format!("ID {id}{} was minted by {one}, and by {other}", fields.unwrap_or_default())
}
