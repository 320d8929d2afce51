//! Guilty histories of counters, and the repeats that the guarantees allow.

use std::ops::Range;

use super::*;
use crate::counting::{Granted, Taken, Values};

const BILLION: u64 = 1_000_000_000;

fn values(range: Range<u64>) -> Values {
    Values { counter: 0, first: range.start, end: range.end }
}

impl History {
    fn segment(&mut self, ms: u64, agent: AgentId, range: Range<u64>) {
        let (values, to) = (values(range), Some(agent));
        self.counting.segments.push(Granted { values, to, asked: at(ms), answered: at(ms + 1) });
    }

    fn take(&mut self, ms: u64, agent: AgentId, thread: u8, range: Range<u64>) {
        let (values, started, finished) = (values(range), at(ms), at(ms));
        self.counting.taken.push(Taken { values, agent, thread, started, finished });
    }
}

/// A has had two segments that touch, and has given all but their last ten values.
fn counting(change: impl FnOnce(&mut History)) -> History {
    let mut history = innocent();
    history.segment(10, A, 0..BILLION);
    history.segment(20, A, BILLION..2 * BILLION + 10);
    history.take(30, A, 0, 0..2 * BILLION);
    change(&mut history);
    history
}

const LEFT: Range<u64> = 2 * BILLION..2 * BILLION + 10;

#[test]
fn one_repeat_is_found_among_billions_of_values() {
    let findings = check(&counting(|_| ()));
    assert_eq!((findings.verdict(), findings.counter_values), (Verdict::Pass, 2 * BILLION));
    assert_eq!(counting(|h| h.segment(40, B, LEFT.end - 1..LEFT.end + 5)).failed(), [Counters]);
    assert_eq!(counting(|h| h.take(30, A, 1, BILLION..BILLION + 1)).failed(), [Counters]);
    let other_counter = counting(|h| {
        h.segment(40, B, 5..6);
        h.counting.segments[2].values.counter = 1;
    });
    assert_eq!(other_counter.failed(), []);
}

#[test]
fn a_value_must_rise_and_come_from_a_segment_that_its_agent_still_has() {
    assert_eq!(counting(|h| h.take(40, A, 0, LEFT)).failed(), []);
    assert_eq!(counting(|h| h.take(40, A, 0, LEFT.start..LEFT.end + 1)).failed(), [Segments]);
    assert_eq!(counting(|h| h.take(40, B, 0, LEFT)).failed(), [Segments]);
    assert_eq!(counting(|h| h.take(25, A, 1, LEFT)).failed(), [Segments]);
    assert_eq!(counting(|h| h.counting.drops.push((A, at(15)))).failed(), [Segments]);
    let silent = |contact| {
        counting(|h| {
            h.take(90, A, 0, LEFT);
            h.counting.contacts.push((A, at(contact)));
            h.counting.contact_within = Some(Duration::from_millis(40));
        })
    };
    assert_eq!((silent(49).failed(), silent(50).failed()), (vec![Segments], vec![]));
}

#[test]
fn clones_may_share_only_a_segment_from_before_they_parted() {
    let cloned = |ms| {
        counting(|h| {
            h.clones.push(Cloning { twins: [A, B], at: at(ms), clock: wall(ms) });
            [A, B].into_iter().for_each(|twin| h.take(40, twin, 0, LEFT));
        })
    };
    let of_counters = |ms| {
        let findings = check(&cloned(ms));
        (
            findings.unpreventable_values,
            [Counters, Segments].map(|it| findings.breaches.contains_key(&it)),
        )
    };
    assert_eq!((of_counters(20), of_counters(19)), ((10, [false; 2]), (0, [true; 2])));
}

#[test]
fn a_rolled_back_cluster_may_repeat_only_a_lost_segment_and_only_until_it_has_evidence() {
    let repeat = |lost_from, revealed| {
        let history = counting(|h| {
            h.hidden_losses.push(HiddenLoss {
                kind: Kind::RollBack,
                lost: at(lost_from)..at(50),
                epochs: Epoch::default()..Epoch::default(),
                revealed: at(revealed),
                by_evidence: false,
                claims: Vec::new(),
            });
            h.segment(60, B, BILLION..BILLION + 5);
            h.take(70, B, 0, BILLION..BILLION + 5);
        });
        history.failed()
    };
    assert_eq!(
        [repeat(15, 65), repeat(25, 65), repeat(15, 55)],
        [vec![], vec![Counters], vec![Counters]]
    );
}
