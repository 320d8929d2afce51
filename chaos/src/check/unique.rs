//! No ID is minted twice.
//!
//! Each burst rises, so a merge of all bursts yields every ID in order, with equal IDs side by
//! side. Only the bursts that span the merge's position are unpacked at any time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;

use flakelease_common::Id;

use super::{Check, Findings, Leases};
use crate::history::History;
use crate::ids::{Burst, Ids};

pub(super) fn check(history: &History, leases: &Leases, findings: &mut Findings) {
    let mut waiting: Vec<&Burst> = history.bursts.all().iter().collect();
    waiting.sort_by_key(|burst| Reverse(burst.first));

    // The heap holds each open burst's next ID, and its place in `open`.
    let mut heap = BinaryHeap::<Reverse<(u64, usize)>>::new();
    let mut open: Vec<(&Burst, Ids<'_>)> = Vec::new();
    let mut vacant = Vec::new();
    let mut previous = None;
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
        if let Some((_, other)) = previous.filter(|(last, _)| *last == id) {
            findings.duplicates += 1;
            findings.breach(Check::Unique, || describe(history, leases, id, [other, burst]));
        }
        previous = Some((id, *burst));
        match rest.next() {
            Some(next) => *lowest = Reverse((next, place)),
            None => vacant.push(PeekMut::pop(lowest).0.1),
        }
    }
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
