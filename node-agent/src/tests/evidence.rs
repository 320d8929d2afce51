//! What the agent tells a cluster about its last lease.

use flakelease_common::evidence::{Evidence, Stamp};
use flakelease_common::protocol::ErrorCode::{LeaseClosed, Unavailable, UnknownPool, WrongToken};
use flakelease_common::safeguard::{Enforced, Safeguard, Safeguards};
use flakelease_common::{Layout, Lease};

use super::{
    at, exchange, fresh, holding, holding_stamped, lease, new_agent, refusal, renewed, rests_on,
    stamped,
};
use crate::simulation::{Reply, SimAgent};

/// The evidence in the agent's next request.
fn brought<S: Safeguards>(agent: &SimAgent<S>) -> Option<Evidence> {
    agent.clone().send(at(2900), fresh).unwrap().evidence
}

fn evidence(stamp: &str, lease: &Lease) -> Option<Evidence> {
    Some(Evidence { stamp: Stamp(stamp.into()), epoch: lease.epoch, window: Some(lease.into()) })
}

#[test]
fn evidence_begins_with_the_first_stamp() {
    assert_eq!(brought(&new_agent(Enforced)), None);
    let mut agent = holding(lease(1, 0));
    assert_eq!(brought(&agent), None);
    exchange(&mut agent, at(1000), stamped(renewed(1, 1000), "first"));
    assert_eq!(brought(&agent), evidence("first", &renewed(1, 1000)));
}

#[test]
fn evidence_has_the_last_stamp_and_the_highest_acknowledged_ceiling() {
    let mut agent = holding_stamped(Enforced);
    exchange(&mut agent, at(1000), refusal(Unavailable));
    assert_eq!(brought(&agent), evidence("grant", &lease(1, 0)));
    // The agent may use less than this ceiling, since it drew the token earlier.
    exchange(&mut agent, at(2000), stamped(renewed(1, 2000), "second"));
    exchange(&mut agent, at(2001), stamped(renewed(1, 500), "third"));
    assert_eq!(brought(&agent), evidence("third", &renewed(1, 2000)));
    exchange(&mut agent, at(2500), Reply::Lease(renewed(1, 2500), None));
    assert_eq!(brought(&agent), evidence("third", &renewed(1, 2500)));
}

#[test]
fn evidence_outlives_its_lease_until_the_next_grant() {
    for code in [LeaseClosed, UnknownPool] {
        let mut agent = holding_stamped(Enforced);
        for ms in 1000..1003 {
            exchange(&mut agent, at(ms), refusal(code));
            assert_eq!(brought(&agent), evidence("grant", &lease(1, 0)));
        }
        let mut old_cluster = agent.clone();
        exchange(&mut old_cluster, at(1010), Reply::Lease(lease(2, 1010), None));
        assert_eq!(brought(&old_cluster), None);
        exchange(&mut agent, at(1010), stamped(lease(2, 1010), "next"));
        assert_eq!(brought(&agent), evidence("next", &lease(2, 1010)));
    }
}

fn without_window(stamp: &str, lease: &Lease) -> Option<Evidence> {
    evidence(stamp, lease).map(|evidence| Evidence { window: None, ..evidence })
}

#[test]
fn a_window_that_was_lost_to_a_copy_is_not_claimed() {
    rests_on(Safeguard::DropClaim, |rules| {
        let mut agent = holding_stamped(rules);
        exchange(&mut agent, at(1000), refusal(WrongToken));
        brought(&agent) == without_window("grant", &lease(1, 0))
    });
}

#[test]
fn a_window_is_not_claimed_once_its_release_has_begun() {
    rests_on(Safeguard::DropClaim, |rules| {
        let (mut agent, mut unusable) = (holding_stamped(rules), lease(2, 0));
        unusable.layout = Layout::DISCORD;
        exchange(&mut agent, at(1), refusal(LeaseClosed));
        exchange(&mut agent, at(2), stamped(unusable.clone(), "next"));
        assert_eq!(agent.send(at(2), fresh).unwrap().evidence, None);
        // The release is never answered.
        assert_eq!(agent.send(at(4000), fresh), None);
        brought(&agent) == without_window("next", &unusable)
    });
}

#[test]
fn an_agent_is_in_touch_every_twenty_seconds_whatever_its_ttl() {
    const HOUR_MS: u64 = 3_600_000;
    let (mut agent, mut times) = (new_agent(Enforced), Vec::new());
    for ms in (0..200_000).step_by(100) {
        if let Some(request) = agent.poll(at(ms), fresh) {
            let mut long = lease(1, 0);
            (long.ttl_ms, long.not_after) = (HOUR_MS, at(ms + HOUR_MS).wall);
            agent.on_reply(at(ms), &request, &stamped(long, "s"));
            times.push(ms);
        }
    }
    let in_range = times.windows(2).all(|pair| (16_000..=20_000).contains(&(pair[1] - pair[0])));
    assert!(times.len() >= 10 && in_range, "{times:?}");
}
