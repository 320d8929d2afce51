//! No ID is minted twice.
//!
//! Each burst rises, so a merge of all bursts yields every ID in order, with equal IDs side by
//! side. Only the bursts that span the merge's position are unpacked at any time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use flakelease_common::Id;

use super::findings::{Check, Findings};
use super::hidden_loss;
use super::leases::{Lease, Leases};
use crate::agent_id::AgentId;
use crate::history::History;
use crate::ids::{Burst, Ids};

pub(super) fn check(history: &History, leases: &Leases, findings: &mut Findings) {
    let mut waiting: Vec<&Burst> = history.bursts.all().iter().collect();
    waiting.sort_by_key(|burst| Reverse(burst.first));

    // The heap holds each open burst's next ID, and its place in `open`.
    let mut heap = BinaryHeap::<Reverse<(u64, usize)>>::new();
    let mut open: Vec<(&Burst, Ids<'_>)> = Vec::new();
    let mut vacant = Vec::new();
    // The latest ID, with each burst that has it.
    let mut minters: Vec<(u64, &Burst)> = Vec::new();
    loop {
        while let Some(burst) =
            waiting.pop_if(|next| heap.peek().is_none_or(|Reverse((id, _))| next.first <= *id))
        {
            let mut rest = history.bursts.ids(burst);
            rest.next();
            let place = vacant.pop().unwrap_or(open.len());
            heap.push(Reverse((burst.first, place)));
            match open.get_mut(place) {
                Some(entry) => *entry = (burst, rest),
                None => open.push((burst, rest)),
            }
        }
        let Some(mut lowest) = heap.peek_mut() else { return };
        let Reverse((id, place)) = *lowest;
        let (burst, rest) = &mut open[place];
        if minters.last().is_some_and(|(last, _)| *last != id) {
            minters.clear();
        }
        let mut others = minters.iter().map(|(_, other)| [*other, *burst]);
        match others.find(|pair| !is_unpreventable(history, leases, id, *pair)) {
            Some(pair) => {
                findings.duplicates += 1;
                findings.breach(Check::Unique, || describe(history, leases, id, pair));
            }
            None => findings.unpreventable += u64::from(!minters.is_empty()),
        }
        minters.push((id, *burst));
        match rest.next() {
            Some(next) => *lowest = Reverse((next, place)),
            None => vacant.push(PeekMut::pop(lowest).0.1),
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
