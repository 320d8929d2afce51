//! When the keeper asks, and what it makes of the answers.

use std::collections::{BTreeSet, VecDeque};

use flakelease_common::Layout;
use flakelease_common::protocol::ErrorCode;
use flakelease_common::safeguard::Enforced;

use super::{TTL_MS, at, exchange, fresh, holding, lease, lease_in, new_agent, refusal, stepped};
use crate::MintError;
use crate::simulation::{Call, Outcome, Reply, Request, SimAgent, Terms};

/// The first request from `from_ms` on, and its time.
fn next_request(agent: &mut SimAgent, from_ms: u64) -> (u64, Request) {
    (from_ms..from_ms + 10_000)
        .find_map(|ms| Some((ms, agent.poll(at(ms), fresh)?)))
        .expect("it asks")
}

#[test]
fn agents_renew_at_about_a_third_of_the_ttl_and_not_in_step() {
    let times = (0..20).map(|seed| {
        let mut agent = SimAgent::new(Terms::default(), seed, Enforced);
        exchange(&mut agent, at(0), Reply::Lease(lease(1, 0), None));
        next_request(&mut agent, 0).0
    });
    let times = times.collect::<BTreeSet<_>>();
    assert!(times.len() > 10 && times.iter().all(|ms| (800..=1000).contains(ms)), "{times:?}");
}

#[test]
fn failures_are_retried_with_a_capped_backoff_and_minting_resumes_on_the_same_lease() {
    for code in [ErrorCode::Unavailable, ErrorCode::ClockSkew, ErrorCode::Unauthorized] {
        let mut agent = holding(lease(1, 0));
        let (mut ms, mut gaps) = (1000, Vec::new());
        while ms < 20 * TTL_MS {
            let (sent, request) = next_request(&mut agent, ms);
            assert!(matches!(request.call, Call::Renew(..)));
            agent.on_reply(at(sent), &request, &refusal(code));
            gaps.push(sent - std::mem::replace(&mut ms, sent));
        }
        assert!(gaps[1] <= 10 && gaps[8..].iter().all(|gap| (150..=300).contains(gap)), "{gaps:?}");
        assert_eq!(agent.mint(at(ms)), Err(MintError::LeaseExpired));
        exchange(&mut agent, at(ms), Reply::Lease(lease(1, ms), None));
        assert_eq!(agent.mint(at(ms)).unwrap().epoch.get(), 1);
    }
}

#[test]
fn four_unanswered_renewals_leave_time_for_a_fifth_and_the_first_still_counts() {
    let mut agent = holding(lease(1, 0));
    let (first_ms, first) = next_request(&mut agent, 0);
    let fifth_ms = (0..4).fold(first_ms, |ms, _| next_request(&mut agent, ms).0);
    assert!(fifth_ms < TTL_MS - 500, "{fifth_ms}");
    let outcome = agent.on_reply(at(fifth_ms), &first, &Reply::Lease(lease(1, first_ms), None));
    assert_eq!(outcome, Outcome::Extended(at(first_ms + TTL_MS).mono));
}

#[test]
fn the_deadline_of_a_grant_counts_from_the_first_attempt() {
    let mut agent = new_agent(Enforced);
    agent.send(at(0), fresh);
    let outcome = exchange(&mut agent, at(2000), Reply::Lease(lease(1, 0), None));
    assert_eq!(outcome, Outcome::Installed(at(TTL_MS).mono));
    assert!(matches!(agent.poll(at(2000), fresh).unwrap().call, Call::Renew(..)));
}

#[test]
fn a_forward_step_of_the_wall_clock_brings_the_renewal_forward() {
    let mut agent = holding(lease(1, 0));
    assert_eq!(agent.poll(at(400), fresh), None);
    assert!(agent.poll(stepped(4000, 400), fresh).is_some());
    assert_eq!(agent.poll(stepped(4000, 401), fresh), None);
}

#[test]
fn only_word_that_the_lease_is_gone_starts_a_new_acquisition() {
    for code in [ErrorCode::LeaseClosed, ErrorCode::WrongToken, ErrorCode::UnknownPool] {
        let mut agent = holding(lease(1, 0));
        assert_eq!(exchange(&mut agent, at(1), refusal(code)), Outcome::Lost);
        assert_eq!(agent.mint(at(1)), Err(MintError::LeaseLost));
        assert!(matches!(agent.poll(at(1), fresh).unwrap().call, Call::Acquire(_)));
    }
}

#[test]
fn a_lease_of_another_layout_or_with_bad_workers_is_handed_back_unused() {
    let twitter = |workers| lease_in(Layout::TWITTER, workers);
    for bad in [lease_in(Layout::DISCORD, &[1]), twitter(&[]), twitter(&[2, 2]), twitter(&[1024])] {
        let mut agent = holding(lease(1, 0));
        exchange(&mut agent, at(1), refusal(ErrorCode::LeaseClosed));
        assert_eq!(exchange(&mut agent, at(2), Reply::Lease(bad, None)), Outcome::Rejected);
        assert_eq!(agent.mint(at(2)), Err(MintError::LeaseLost));

        let request = agent.poll(at(2), fresh).unwrap();
        assert!(matches!(&request.call, Call::Release(_, release) if release.last_used.is_none()));
        agent.on_reply(at(2), &request, &Reply::Released);
        assert!(matches!(next_request(&mut agent, 2).1.call, Call::Acquire(_)));
    }
}

#[test]
fn a_grant_that_comes_after_the_stop_is_handed_back() {
    let mut agent = new_agent(Enforced);
    let request = agent.poll(at(0), fresh).unwrap();
    agent.stop(at(1));
    agent.on_reply(at(2), &request, &Reply::Lease(lease(1, 0), None));
    assert_eq!(agent.mint(at(2)), Err(MintError::ShutDown));
    assert!(matches!(agent.poll(at(2), fresh).unwrap().call, Call::Release(..)));
}

#[test]
fn a_release_is_retried_for_three_seconds_and_no_longer() {
    let mut agent = holding(lease(1, 0));
    agent.stop(at(0));
    let sent = (0..10_000).filter(|ms| agent.poll(at(*ms), fresh).is_some()).collect::<Vec<_>>();
    assert!(sent.len() > 4 && sent.iter().all(|ms| *ms < 3000), "{sent:?}");
    assert_eq!(agent.wake_at(), None);
}

#[test]
fn a_cluster_that_is_slow_or_silent_is_not_flooded() {
    let mut short = lease(1, 0);
    short.ttl_ms = 500;
    // In 30 s, a healthy cluster gets 200 renewals of this lease.
    let limits = [(120, 210), (400, 85), (1500, 35), (5000, 25), (60_000, 25)];
    for (seed, (latency_ms, most)) in (0..10).flat_map(|seed| limits.map(|limit| (seed, limit))) {
        let mut agent = SimAgent::new(Terms::default(), seed, Enforced);
        exchange(&mut agent, at(0), Reply::Lease(short.clone(), None));
        let (mut under_way, mut sent) = (VecDeque::new(), 0);
        for ms in (0..30_000).step_by(5) {
            while let Some((asked, request)) =
                under_way.pop_front_if(|it: &mut (u64, _)| it.0 + latency_ms <= ms)
            {
                agent.on_reply(at(ms), &request, &Reply::Lease(lease(1, asked), None));
            }
            if let Some(request) = agent.poll(at(ms), fresh) {
                under_way.push_back((ms, request));
                sent += 1;
            }
        }
        assert!((10..=most).contains(&sent), "{sent} requests at a latency of {latency_ms} ms");
    }
}
