//! Nodes keep what they promise each other, and a healthy majority grants in time.
//!
//! openraft ranks two candidates of one term number by their identities, and both may win in turn.
//! So a [`Term`] here is that pair. It has one leader by its name; what can go wrong is that the
//! leader starts the term's log over, or that a voter goes back to an earlier term.

use std::collections::BTreeMap;
use std::time::Duration;

use flakelease_coordinator::simulation::wire::{EntryId, Holdings, Term};

use super::findings::{Check, Findings};
use crate::history::{History, RaftEvent, Wait};

/// With the default heartbeat, syncs of up to 500 ms, and round trips of up to 300 ms.
pub(crate) const GRANT_WITHIN: Duration = Duration::from_secs(10);

/// What one node has been asked, and has promised.
#[derive(Default)]
struct Node {
    highest_asked: Term,
    /// Each rise of its promised term, with the number of that event.
    terms: Vec<(usize, Term)>,
    /// The last entry that it has acknowledged, and to which term's leader.
    entry: Option<(Term, EntryId)>,
}

impl Node {
    fn term_before(&self, event: usize) -> Term {
        let earlier = self.terms.iter().rev().find(|(number, _)| *number < event);
        earlier.map(|(_, term)| *term).unwrap_or_default()
    }

    /// A later leader may have had the node drop it.
    fn entry_owed(&self) -> Option<EntryId> {
        self.entry.filter(|(term, _)| *term == self.highest_asked).map(|(_, entry)| entry)
    }
}

pub(super) fn check(history: &History, findings: &mut Findings) {
    promises_are_kept(&history.raft, findings);
    for Wait { span, healthy } in &history.waits {
        let took = span.end.elapsed() - span.start.elapsed();
        findings.longest_wait = findings.longest_wait.max(took);
        if took > GRANT_WITHIN {
            findings.breach(Check::Available, || {
                let (from, to) = (span.start, span.end);
                format!("the nodes {healthy:?} were healthy from {from} to {to}, with no grant")
            });
        }
    }
}

fn promises_are_kept(events: &[RaftEvent], findings: &mut Findings) {
    let (mut nodes, mut digests, mut since) = (BTreeMap::<_, Node>::new(), BTreeMap::new(), 0);
    for (number, event) in events.iter().enumerate() {
        match *event {
            RaftEvent::PutBack => {
                (nodes, digests, since) = (BTreeMap::new(), BTreeMap::new(), number)
            }
            RaftEvent::Asked { asks, ref entries } => {
                let node = nodes.entry(asks.node).or_default();
                node.highest_asked = node.highest_asked.max(asks.term);
                for (id @ (term, index), digest) in entries {
                    if *digests.entry(*id).or_insert(*digest) != *digest {
                        let describe = || format!("{term:?} has two entries numbered {index}");
                        findings.breach(Check::Leaders, describe);
                    }
                }
            }
            RaftEvent::Promised { asked, .. } if asked < since => {}
            RaftEvent::Promised { holds: Holdings { node: id, term, last }, asked } => {
                let node = nodes.entry(id).or_default();
                let before = node.term_before(asked);
                if term < before {
                    let describe = || format!("node {id:x} went back from {before:?} to {term:?}");
                    findings.breach(Check::Leaders, describe);
                }
                if term > node.term_before(number) {
                    node.terms.push((number, term));
                }
                node.entry = node.entry.max(last.map(|last| (term, last)));
            }
            RaftEvent::Started(at, Holdings { node: id, term, last }) => {
                let node = nodes.entry(id).or_default();
                let (vote, entry) = (node.term_before(number), node.entry_owed());
                if term < vote || last < entry {
                    findings.breach(Check::Durable, || {
                        format!(
                            "node {id:x} had acknowledged {vote:?} and the entry {entry:?}, and \
                             started at {at} with {term:?} and {last:?}"
                        )
                    });
                }
            }
        }
    }
}
