//! Guilty histories: each is an innocent one with one thing changed, and fails the right checks.

mod counters;
mod exceptions;
mod raft;

use std::time::Duration;

use flakelease_common::{Epoch, Layout, Tick, Token, WallTime, WorkerId};
use rand::{RngExt, SeedableRng};

use super::Check::*;
use super::*;
use crate::agent_id::AgentId;
use crate::history::*;
use crate::ids::Source;
use crate::languages::Hit;
use crate::moment::Moment;
use crate::plan::Rng;

const A: AgentId = AgentId { slot: 0, life: 0 };
const B: AgentId = AgentId { slot: 1, life: 0 };
const LAYOUT: Layout = Layout::TWITTER;

fn at(ms: u64) -> Moment {
    Moment(ms * 1000)
}

fn wall(tick: u64) -> WallTime {
    LAYOUT.time_of(Tick::new(tick))
}

fn id(tick: u64, sequence: u32) -> u64 {
    LAYOUT.encode(Tick::new(tick), WorkerId::new(0), sequence).unwrap().into()
}

fn token(agent: AgentId) -> Token {
    Token::from_bits(agent.slot.into())
}

fn granted(epoch: u64, floor: u64, ceiling: u64) -> CallResult {
    CallResult::Granted(Grant {
        epoch: Epoch::new(epoch),
        workers: vec![WorkerId::new(0)],
        floor: wall(floor),
        ceiling: wall(ceiling),
        ttl: Duration::from_millis(ceiling - floor),
        layout: LAYOUT,
    })
}

impl History {
    fn call(&mut self, ms: u64, request: Request, answer: CallResult) {
        self.calls.push(Call { answer, answered: at(ms + 1), ..Call::new(request, at(ms)) });
    }

    fn grant(&mut self, ms: u64, agent: AgentId, epoch: u64, floor: u64, ceiling: u64) {
        let request = Request::Acquire { agent, token: token(agent), now: wall(floor) };
        self.call(ms, request, granted(epoch, floor, ceiling));
    }

    fn validate(&mut self, ms: u64, epoch: u64, answer: CallResult) {
        self.call(ms, Request::Validate { epoch: Epoch::new(epoch) }, answer);
    }

    fn mint(&mut self, ms: u64, agent: AgentId, thread: u8, clock: u64, ids: &[u64]) {
        let clock = (wall(clock), wall(clock));
        self.bursts.record(Source { agent, thread, started: at(ms), finished: at(ms), clock }, ids);
    }

    fn failed(&self) -> Vec<Check> {
        check(self).breaches.into_keys().collect()
    }
}

/// A holds worker 0 for ticks 0..100, and B for 200..300.
fn innocent() -> History {
    let mut history = History { layout: LAYOUT, ..History::default() };
    history.grant(0, A, 1, 0, 100);
    history.mint(10, A, 0, 10, &[id(10, 0), id(10, 1)]);
    history.grant(200, B, 2, 200, 300);
    history.mint(210, B, 0, 210, &[id(210, 0)]);
    history.applied =
        [0, 1].map(|node| Applied { generation: 0, index: 1, node, digest: 7 }).into();
    let (began, ended, detail) = (at(0), at(150), String::new());
    history.faults.push(FaultRecord { kind: Kind::Loss, detail, began, ended, fired: true });
    history.healing = Some(Healing { at: at(150), settled: at(205), survivors: vec![B] });
    history
}

fn guilty(change: impl FnOnce(&mut History)) -> Vec<Check> {
    let mut history = innocent();
    change(&mut history);
    history.failed()
}

#[test]
fn an_innocent_history_passes() {
    let findings = check(&innocent());
    assert_eq!((findings.verdict(), findings.ids, findings.handovers), (Verdict::Pass, 3, 1));
}

#[test]
fn each_language_has_its_own_figures_and_a_gap_in_them_is_no_pass() {
    let mut history = innocent();
    history.languages.by_slot = ["rust", "go"].map(Into::into).into();
    history.languages.hits = vec![(0, Hit::Pause), (0, Hit::Pause), (1, Hit::Kill)];
    let findings = check(&history);
    let batches = Share { unused_call: Some("single IDs"), ..Share::default() };
    assert_eq!(findings.languages["rust"], Share { ids: 2, pauses: 2, ..batches });
    assert_eq!(findings.languages["go"], Share { ids: 1, handovers: 1, kills: 1, ..batches });
    assert_eq!(findings.verdict(), Verdict::Inconclusive);
    assert_eq!(
        findings.doubts()[0],
        "go had no single IDs, no counter values, no pauses, no clock steps"
    );
}

#[test]
fn a_duplicate_is_reported_with_both_sources() {
    let mut history = innocent();
    history.mint(220, A, 3, 210, &[id(210, 0)]);
    let findings = check(&history);
    assert_eq!((findings.verdict(), findings.duplicates), (Verdict::Fail, 1));
    let message = &findings.breaches[&Unique].first;
    for part in [&id(210, 0).to_string(), "a0.0 (thread 3)", "a1.0 (thread 0)", "lease 2"] {
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn duplicates_are_counted_exactly_in_any_order() {
    let rng = &mut Rng::seed_from_u64(1);
    for _ in 0..200 {
        let (mut history, mut distinct) = (History::default(), BTreeSet::new());
        for _ in 0..rng.random_range(0..20) {
            let mut ids: Vec<u64> = (0..20).map(|_| rng.random_range(0..600)).collect();
            ids[..rng.random_range(0..=20)].sort();
            history.mint(0, A, 0, 0, &ids);
            distinct.extend(ids);
        }
        let findings = check(&history);
        assert_eq!(findings.duplicates, findings.ids - distinct.len() as u64);
    }
}

#[test]
fn windows_that_share_one_tick_overlap() {
    assert_eq!(guilty(|h| h.grant(400, A, 3, 299, 400)), [Overlap]);
    assert_eq!(guilty(|h| h.grant(400, A, 3, 300, 400)), []);
}

#[test]
fn a_release_hands_back_the_rest_of_the_window_even_if_its_answer_is_lost() {
    let release = |h: &mut History| {
        let (epoch, last_used) = (Epoch::new(2), Some(wall(210)));
        h.call(215, Request::Release { epoch, token: token(B), last_used }, CallResult::Unknown);
    };
    let mut history = innocent();
    release(&mut history);
    history.grant(220, A, 3, 211, 300);
    assert_eq!(history.failed(), []);
    history.mint(230, B, 0, 211, &[id(211, 0)]);
    assert_eq!(history.failed(), [InWindow]);
}

#[test]
fn an_id_outside_its_agents_window_is_caught() {
    assert_eq!(guilty(|h| h.mint(50, A, 0, 100, &[id(100, 0)])), [InWindow]);
    assert_eq!(guilty(|h| h.mint(205, B, 1, 199, &[id(199, 0)])), [InWindow]);
    assert_eq!(guilty(|h| h.mint(220, A, 0, 220, &[id(220, 0)])), [InWindow]);
    assert_eq!(guilty(|h| h.mint(20, A, 0, 20, &[id(20, 0), id(20, 0) | 1 << 12])), [InWindow]);
    assert_eq!(guilty(|h| h.mint(20, A, 0, 20, &[u64::MAX])), [InWindow]);
}

#[test]
fn a_renewal_counts_only_from_its_answer() {
    let mint_at = |ms| {
        guilty(|h| {
            let renew = Request::Renew { epoch: Epoch::new(2), token: token(B), next: None };
            h.call(250, renew, granted(2, 200, 350));
            h.mint(ms, B, 0, 320, &[id(320, 0)]);
        })
    };
    assert_eq!((mint_at(250), mint_at(251)), (vec![InWindow], vec![]));
}

#[test]
fn a_lease_is_followed_through_new_tokens_and_an_adoption() {
    let adopted = |floor, change: fn(&mut History)| {
        guilty(|h| {
            let [second, third] = [7, 8].map(Token::from_bits);
            let renew = |token, next| Request::Renew { epoch: Epoch::new(2), token, next };
            h.call(250, renew(token(B), Some(second)), granted(2, 200, 350));
            h.restores.push(at(260));
            h.call(270, renew(second, Some(third)), granted(9, floor, 400));
            h.mint(390, B, 0, 390, &[id(390, 0)]);
            change(h);
        })
    };
    assert_eq!(adopted(200, |_| ()), []);
    assert_eq!(adopted(99, |_| ()), [Overlap, Adoption]);
    assert_eq!(adopted(200, |h| h.grant(500, A, 10, 399, 500)), [Overlap]);
    assert_eq!(adopted(200, |h| h.validate(280, 2, CallResult::Open)), [Closed]);
    assert_eq!(adopted(200, |h| h.mint(395, B, 0, 400, &[id(400, 0)])), [InWindow]);
}

#[test]
fn a_later_grant_needs_a_higher_epoch() {
    assert!(guilty(|h| h.grant(400, A, 0, 400, 500)).contains(&Epochs));
    assert_eq!(guilty(|h| h.grant(400, A, 2, 400, 500)), [Epochs]);
}

#[test]
fn a_lease_that_opens_again_is_caught_however_it_was_closed() {
    assert_eq!(guilty(|h| h.validate(250, 1, CallResult::Open)), [Closed]);
    assert_eq!(guilty(|h| h.validate(200, 1, CallResult::Open)), []);
    let reopened = |close: fn(&mut History)| {
        guilty(|h| {
            close(h);
            h.validate(260, 2, CallResult::Open);
        })
    };
    assert_eq!(reopened(|_| ()), []);
    assert_eq!(reopened(|h| h.validate(250, 2, CallResult::Closed)), [Closed]);
    assert_eq!(reopened(|h| h.restores.push(at(250))), [Closed]);
}

#[test]
fn ids_must_rise_within_a_thread_and_across_threads() {
    assert_eq!(guilty(|h| h.mint(20, A, 0, 20, &[id(20, 1), id(20, 0)])), [Order]);
    assert_eq!(guilty(|h| h.mint(11, A, 1, 9, &[id(9, 0)])), [Order]);
    assert_eq!(guilty(|h| h.mint(10, A, 1, 9, &[id(9, 0)])), []);
}

#[test]
fn an_agent_that_should_have_halted_is_caught() {
    assert_eq!(guilty(|h| h.mint(101, A, 0, 50, &[id(50, 0)])), [Halts], "past its deadline");
    assert_eq!(guilty(|h| h.mint(20, A, 0, 5, &[id(10, 2)])), [Halts], "its clock went back");
    let told = guilty(|h| {
        h.call(
            30,
            Request::Renew { epoch: Epoch::new(1), token: token(A), next: None },
            CallResult::Closed,
        );
        h.calls.last_mut().unwrap().heard = at(32);
        h.mint(40, A, 0, 40, &[id(40, 0)]);
    });
    assert_eq!(told, [Halts]);
}

#[test]
fn replicas_that_differ_are_caught() {
    assert_eq!(guilty(|h| h.applied[1].digest = 8), [Replicas]);
}

#[test]
fn an_agent_that_never_resumes_or_a_crash_fails_the_run() {
    assert_eq!(guilty(|h| h.healing.as_mut().unwrap().survivors.push(A)), [Progress]);
    assert_eq!(guilty(|h| h.breakdowns.push("n1 panicked".into())), [Progress]);
}

#[test]
fn a_run_that_could_not_have_failed_is_inconclusive() {
    let changes: [fn(&mut History); 5] = [
        |h| h.healing = None,
        |h| h.faults[0].fired = false,
        |h| h.faults.clear(),
        |h| h.applied.truncate(1),
        |h| {
            h.bursts = Default::default();
            h.mint(210, B, 0, 210, &[id(210, 0)]);
        },
    ];
    for change in changes {
        let mut history = innocent();
        change(&mut history);
        assert_eq!(check(&history).verdict(), Verdict::Inconclusive);
    }
}

#[test]
fn runs_that_overlap_count_each_repeated_id() {
    let mut history = innocent();
    for (thread, sequences) in [(1, 0..100), (2, 90..120), (3, 95..96), (4, 120..130)] {
        history.mint(20, A, thread, 20, &sequences.map(|n| id(20, n)).collect::<Vec<_>>());
    }
    assert_eq!(check(&history).duplicates, 11);
}

#[test]
#[ignore = "checks 100 million IDs, and reads its process's peak memory, so it must run alone"]
fn one_duplicate_is_found_among_100_million_ids_in_under_a_gibibyte() {
    const TICKS: u64 = 500_000;
    let mut history = History { layout: LAYOUT, ..History::default() };
    history.grant(0, A, 1, 0, TICKS + 10);
    // Four threads take turns, so that no two IDs of a burst are neighbours.
    for (tick, thread) in (2..TICKS + 2).flat_map(|tick| [0, 1, 2, 3].map(|t| (tick, t))) {
        let first = id(tick, thread.into());
        history.mint(
            tick,
            A,
            thread,
            tick,
            &std::array::from_fn::<_, 50, _>(|n| first + n as u64 * 4),
        );
    }
    history.mint(TICKS / 2, A, 4, TICKS / 2, &[id(TICKS / 2, 77)]);
    let findings = check(&history);
    assert_eq!((findings.ids, findings.duplicates), (100_000_001, 1));
    assert_eq!(findings.breaches.into_keys().collect::<Vec<_>>(), [Unique]);
    let peak = crate::os::peak_memory();
    println!("peak memory: {} MiB", peak >> 20);
    assert!(peak < 1 << 30);
}
