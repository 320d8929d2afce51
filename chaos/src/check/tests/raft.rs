//! Promises between nodes, kept and broken.

use flakelease_coordinator::simulation::wire::{Holdings, Term};

use super::*;

fn holdings(term: u64, last: u64) -> Holdings {
    Holdings { node: 1, term: Term(term, 9), last: Some((Term(1, 9), last)) }
}

impl History {
    fn ask(&mut self, term: u64, index: u64, digest: u64) {
        let asks = holdings(term, index);
        self.raft.push(RaftEvent::Asked { asks, entries: vec![(asks.last.unwrap(), digest)] });
    }

    fn promise(&mut self, term: u64, index: u64) {
        self.ask(term, index, 0);
        let asked = self.raft.len() - 1;
        self.raft.push(RaftEvent::Promised { holds: holdings(term, index), asked });
    }

    fn restart(&mut self, term: u64, last: u64) {
        self.raft.push(RaftEvent::Started(at(0), holdings(term, last)));
    }
}

fn after_a_promise(then: impl FnOnce(&mut History)) -> Vec<Check> {
    guilty(|history| {
        history.promise(2, 5);
        then(history);
    })
}

#[test]
fn a_node_must_restart_with_its_vote_and_its_entries() {
    assert_eq!(after_a_promise(|h| h.restart(2, 5)), []);
    assert_eq!(after_a_promise(|h| h.restart(2, 4)), [Durable]);
    assert_eq!(after_a_promise(|h| h.restart(1, 5)), [Durable]);
}

#[test]
fn a_later_leader_may_take_entries_away_and_an_old_disk_anything() {
    let truncated = |h: &mut History| {
        h.ask(3, 4, 0);
        h.restart(2, 4);
    };
    let put_back = |h: &mut History| {
        h.raft.push(RaftEvent::PutBack);
        h.restart(1, 1);
    };
    assert_eq!([after_a_promise(truncated), after_a_promise(put_back)], [[]; 2]);
}

#[test]
fn a_vote_that_is_taken_back_or_an_entry_that_is_numbered_twice_fails() {
    assert_eq!(after_a_promise(|h| h.promise(1, 5)), [Leaders]);
    assert_eq!(after_a_promise(|h| h.ask(2, 5, 77)), [Leaders]);
}

#[test]
fn a_healthy_majority_has_ten_seconds() {
    let waited = |ms| guilty(|h| h.waits.push(Wait { span: at(0)..at(ms), healthy: vec![0, 1] }));
    assert_eq!((waited(10_000), waited(10_001)), (vec![], vec![Available]));
}
