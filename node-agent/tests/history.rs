//! A real agent against a mock cluster that stamps its answers: evidence, rotation and adoption.

mod support;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flakelease_agent::testing::ManualClock;
use flakelease_agent::{Agent, Clock, Epoch, ErrorCode, Layout, SystemClock};
use flakelease_common::Token;
use support::{LONG, Mock, eventually};

const FIRST: Epoch = Epoch::new(1);

/// An agent whose time passes only when the test says, so that a busy machine cannot end its lease.
fn on_a_manual_clock(mock: &Mock) -> (Agent, ManualClock) {
    let clock = ManualClock::new(SystemClock.wall());
    let builder = mock.builder().holder("zürich").clock(clock.clone()).ttl(LONG);
    (builder.connect_blocking().unwrap(), clock)
}

/// Lets a renewal fall due, and waits until `done`.
fn renew(clock: &ManualClock, done: impl FnMut() -> bool) {
    clock.advance(LONG / 3);
    retry(clock, done);
}

/// Lets time creep on, so that the agent retries, until `done`.
fn retry(clock: &ManualClock, mut done: impl FnMut() -> bool) {
    eventually(|| {
        clock.advance(Duration::from_millis(1));
        done()
    });
}

fn never_halted(agent: &Agent) -> bool {
    agent.stats().halts().all(|(_, count)| count == 0)
}

#[test]
fn each_renewal_brings_the_last_stamp_and_replaces_the_token() {
    let mock = Mock::stamping();
    let (agent, clock) = on_a_manual_clock(&mock);
    for count in 1..=3 {
        let (stamp, lease) = {
            let books = mock.books();
            (books.stamp(), books.open[&FIRST].clone())
        };
        renew(&clock, || agent.stats().renewals == count);
        let evidence = mock.books().evidence.iter().rev().find(|it| *it.stamp.0 == stamp).cloned();
        assert_eq!(evidence.unwrap().window, Some((&lease).into()));
    }
    let tokens = mock.books().tokens[&FIRST].clone();
    assert_eq!(tokens.iter().collect::<std::collections::HashSet<_>>().len(), 4);
    agent.shutdown_blocking();
    assert_eq!(mock.books().released[0].token, tokens[3]);
}

#[test]
fn an_agent_whose_copy_renewed_first_leaves_the_lease_to_it() {
    let mock = Mock::stamping();
    let (agent, clock) = on_a_manual_clock(&mock);
    mock.books().tokens.get_mut(&FIRST).unwrap().push(Token::from_bits(7));
    renew(&clock, || agent.status().epoch == Some(Epoch::new(2)));
    let books = mock.books();
    assert!(books.released.is_empty() && books.open.contains_key(&FIRST));
    assert_eq!(books.evidence.last().map(|it| (it.epoch, &it.window)), Some((FIRST, &None)));
}

#[test]
fn a_cluster_that_refuses_the_next_token_still_renews_and_releases() {
    for renews_first in [true, false] {
        let mock = Mock::stamping();
        let (agent, clock) = on_a_manual_clock(&mock);
        mock.books().stamps = false;
        if renews_first {
            renew(&clock, || agent.stats().renewals > 0);
            assert_eq!(agent.status().last_failure, None);
        } else {
            mock.refuse(ErrorCode::Unavailable);
            renew(&clock, || agent.stats().failed_requests > 0);
            mock.books().refusal = None;
        }
        assert!(never_halted(&agent));
        std::thread::scope(|scope| {
            let stopping = scope.spawn(|| agent.shutdown_blocking());
            retry(&clock, || stopping.is_finished());
        });
        assert_eq!(mock.books().released.len(), 1);
    }
}

#[test]
fn a_grant_to_an_old_token_neither_fails_connect_nor_counts_as_a_halt() {
    let (mock, clock) = (Mock::stamping(), ManualClock::new(SystemClock.wall()));
    mock.refuse(ErrorCode::PoolExhausted);
    let builder = mock.builder().clock(clock.clone()).ttl(LONG);
    let connecting = std::thread::spawn(|| builder.connect_blocking());
    eventually(|| mock.books().refused > 0);
    // The first renewal meets a node that does not know its next token.
    mock.books().old_node_answers = 1;
    mock.books().refusal = None;
    clock.advance(2 * LONG);
    renew(&clock, || connecting.is_finished());
    let agent = connecting.join().unwrap().unwrap();
    assert!(agent.next_id().is_ok() && never_halted(&agent));
    assert_eq!(mock.books().old_node_answers, 0);
}

#[test]
fn calls_that_come_between_a_late_grant_and_its_renewal_count_no_halt() {
    let (mock, clock) = (Mock::stamping(), ManualClock::new(SystemClock.wall()));
    mock.refuse(ErrorCode::PoolExhausted);
    mock.books().delay = Duration::from_millis(300);
    let agent = mock.builder().clock(clock.clone()).ttl(LONG).connect_lazy().unwrap();
    eventually(|| agent.status().last_failure.is_some());
    mock.books().refusal = None;
    clock.advance(2 * LONG);
    eventually(|| agent.next_id().is_ok());
    assert!(agent.stats().failed_mints > 0 && never_halted(&agent));
}

#[test]
fn no_call_fails_through_two_adoptions() {
    let mock = Mock::stamping();
    let (agent, clock) = on_a_manual_clock(&mock);
    let (mut watch, done) = (agent.watch(), AtomicBool::new(false));
    let mint = || {
        let mut all = Vec::new();
        while !done.load(Relaxed) {
            all.push(agent.next_fenced().unwrap());
            std::thread::sleep(Duration::from_micros(200));
        }
        all.push(agent.next_fenced().unwrap());
        all
    };
    let minted = std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(mint));
        for epoch in [100, 200].map(Epoch::new) {
            let failed = agent.stats().failed_requests;
            mock.refuse(ErrorCode::NotYet);
            renew(&clock, || agent.stats().failed_requests > failed);
            mock.books().adopt_as = Some(epoch);
            mock.books().refusal = None;
            retry(&clock, || agent.status().epoch == Some(epoch));
            assert_eq!(
                watch.changed_blocking().map(|it| (it.epoch, it.halt)),
                Some((Some(epoch), None))
            );
        }
        done.store(true, Relaxed);
        threads.map(|thread| thread.join().unwrap())
    });
    for thread in &minted {
        assert!(thread.is_sorted_by(|a, b| a.id < b.id && a.epoch <= b.epoch));
        assert_eq!(thread.last().unwrap().epoch, Epoch::new(200));
    }
    let stats = agent.stats();
    assert_eq!((stats.acquisitions, stats.adoptions, stats.failed_mints), (1, 2, 0));
    assert!(
        stats.to_prometheus().contains(r#"flakelease_agent_adoptions_total{pool="default"} 2"#)
    );

    agent.shutdown_blocking();
    let last = minted.iter().flatten().map(|it| Layout::TWITTER.decode(it.id).unwrap().time).max();
    let books = mock.books();
    assert!(books.released[0].last_used == last && !books.open.contains_key(&Epoch::new(200)));
}

#[test]
fn a_grant_and_an_adoption_are_logged_with_their_pool_workers_and_epoch() {
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_ansi(false).with_writer(log.reopen().unwrap()).init();
    let (mock, clock) = (Mock::stamping(), ManualClock::new(SystemClock.wall()));
    let builder = mock.builder().pool("logged").workers(2).clock(clock.clone()).ttl(LONG);
    let agent = builder.connect_blocking().unwrap();
    mock.books().adopt_as = Some(Epoch::new(50));
    renew(&clock, || agent.stats().adoptions == 1);
    agent.shutdown_blocking();

    let text = std::fs::read_to_string(log.path()).unwrap();
    let lines = Vec::from_iter(text.lines().filter(|line| line.contains("logged")));
    assert_eq!(lines.len(), 2, "{text}");
    for (line, epoch) in lines.iter().zip([1, 50]) {
        let fields = format!(r#"pool="logged" workers=998-999 epoch={epoch}"#);
        assert!(line.contains("INFO") && line.ends_with(&fields), "{line}");
    }
}
