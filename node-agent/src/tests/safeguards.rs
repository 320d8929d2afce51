//! Each scenario goes right with every safeguard, and wrong without the one that it is named for.

use flakelease_common::protocol::ErrorCode::LeaseClosed;
use flakelease_common::safeguard::{Safeguard, Safeguards};
use flakelease_common::{Layout, Token};

use super::{
    TTL_MS, Without, at, exchange, fresh, holding, holding_with, lease, refusal, rests_on, stepped,
};
use crate::simulation::{Call, Reply, SimAgent, Terms};

#[test]
fn nothing_is_minted_below_the_floor() {
    rests_on(Safeguard::MintFloor, |rules| {
        let mut agent = holding_with(rules, lease(1, 100));
        agent.mint(stepped(99, 0)).is_err() && agent.mint(stepped(100, 0)).is_ok()
    });
}

#[test]
fn nothing_is_minted_at_the_ceiling() {
    rests_on(Safeguard::MintCeiling, |rules| {
        let mut agent = holding_with(rules, lease(1, 0));
        agent.mint(stepped(TTL_MS - 1, 0)).is_ok() && agent.mint(stepped(TTL_MS, 0)).is_err()
    });
}

#[test]
fn nothing_is_minted_past_the_deadline_though_the_wall_clock_stood_still() {
    rests_on(Safeguard::MintDeadline, |rules| {
        let mut agent = holding_with(rules, lease(1, 0));
        agent.mint(stepped(0, TTL_MS - 1)).is_ok() && agent.mint(stepped(0, TTL_MS)).is_err()
    });
}

#[test]
fn a_clock_that_steps_back_and_returns_repeats_nothing() {
    rests_on(Safeguard::MintMonotonic, |rules| {
        let mut agent = holding_with(rules, lease(1, 0));
        let first = agent.mint(at(10)).unwrap().id;
        let _behind = agent.mint(stepped(9, 10));
        agent.mint(at(10)).unwrap().id > first
    });
}

#[test]
fn a_renewal_counts_only_once_it_is_acknowledged() {
    rests_on(Safeguard::ExtendOnAck, |rules| {
        let mut agent = holding_with(rules, lease(1, 0));
        agent.send(at(1000), fresh).unwrap();
        if !rules.keeps(Safeguard::ExtendOnAck) {
            agent.holder().extend(at(1000 + TTL_MS).wall, at(1000 + TTL_MS).mono);
        }
        agent.mint(at(TTL_MS)).is_err()
    });
}

#[test]
fn a_late_renewal_of_an_old_lease_does_not_extend_the_new_one() {
    rests_on(Safeguard::MatchReply, |rules| {
        let mut agent = holding_with(rules, lease(1, 0));
        let late = agent.send(stepped(2000, 1), fresh).unwrap();
        exchange(&mut agent, at(2), refusal(LeaseClosed));
        exchange(&mut agent, at(3), Reply::Lease(lease(2, 3), None));
        agent.on_reply(at(4), &late, &Reply::Lease(lease(1, 2000), None));
        agent.mint(stepped(3 + TTL_MS, 5)).is_err()
    });
}

#[test]
fn a_repeated_grant_of_an_old_lease_is_not_installed_again() {
    rests_on(Safeguard::MatchReply, |rules| {
        let mut agent = SimAgent::new(Terms::default(), 1, rules);
        let (request, grant) = (agent.send(at(0), fresh).unwrap(), Reply::Lease(lease(1, 0), None));
        agent.on_reply(at(0), &request, &grant);
        exchange(&mut agent, at(1), refusal(LeaseClosed));
        agent.on_reply(at(2), &request, &grant);
        agent.mint(at(3)).is_err()
    });
}

#[test]
fn a_token_is_kept_across_retries_and_shared_with_no_other_acquisition() {
    rests_on(Safeguard::FreshToken, |rules| {
        let token = |agent: &mut SimAgent<Without>| {
            let draw = || fresh().filter(|_| rules.keeps(Safeguard::FreshToken));
            match agent.send(at(0), || draw().or(Some(Token::from_bits(0)))).unwrap().call {
                Call::Acquire(acquire) => acquire.token,
                other => panic!("{other:?}"),
            }
        };
        let [mut agent, mut other] = [(); 2].map(|()| SimAgent::new(Terms::default(), 1, rules));
        let first = token(&mut agent);
        assert_eq!(token(&mut agent), first);
        exchange(&mut agent, at(0), Reply::Lease(lease(1, 0), None));
        exchange(&mut agent, at(1), refusal(LeaseClosed));
        token(&mut agent) != first && token(&mut other) != first
    });
}

#[test]
fn no_id_is_minted_after_the_tick_that_a_release_names() {
    rests_on(Safeguard::SealBeforeRelease, |rules| {
        let mut agent = holding_with(rules, lease(1, 0));
        agent.mint(at(5)).unwrap();
        agent.mint_load().unwrap();
        agent.mint_read_clock(at(6)).unwrap();
        agent.stop(at(6));
        let Call::Release(_, release) = agent.poll(at(6), fresh).unwrap().call else {
            panic!("kept")
        };
        assert_eq!(release.last_used, Some(at(5).wall));
        agent.mint_commit().is_none() && agent.mint(at(7)).is_err()
    });
}

#[test]
fn a_thread_paused_under_a_lost_lease_mints_nothing() {
    rests_on(Safeguard::SealOnLoss, |rules| {
        let mut agent = holding_with(rules, lease(1, 0));
        agent.mint_load().unwrap();
        agent.mint_read_clock(at(1)).unwrap();
        exchange(&mut agent, at(2), refusal(LeaseClosed));
        exchange(&mut agent, at(3), Reply::Lease(lease(2, 3), None));
        agent.mint(at(3)).unwrap();
        agent.mint_commit().is_none()
    });
}

#[test]
fn a_new_lease_starts_above_the_last_id_even_after_an_unused_one() {
    rests_on(Safeguard::NextLeaseAboveLast, |rules| {
        let mut agent = holding_with(rules, lease(1, 0));
        agent.mint(at(50)).unwrap();
        for epoch in [2, 3] {
            exchange(&mut agent, at(50), refusal(LeaseClosed));
            exchange(&mut agent, stepped(40, 50), Reply::Lease(lease(epoch, 40), None));
        }
        agent.mint(at(50)).is_err() && agent.mint(at(51)).is_ok()
    });
}

/// Both leases are unused, so one cursor for the two would look unchanged to the paused thread.
#[test]
fn a_paused_thread_cannot_mistake_a_new_lease_for_its_own() {
    let mut agent = holding(lease(1, 0));
    agent.mint_load().unwrap();
    agent.mint_read_clock(at(1)).unwrap();
    exchange(&mut agent, at(2), refusal(LeaseClosed));
    exchange(&mut agent, at(3), Reply::Lease(lease(2, 3), None));
    assert_eq!(agent.mint_commit(), None);
}

#[test]
fn a_thread_that_was_overtaken_fails_its_compare_and_swap() {
    let mut agent = holding(lease(1, 0));
    agent.mint_load().unwrap();
    agent.mint_read_clock(at(1)).unwrap();
    let mut alone = agent.clone();
    assert_eq!(alone, agent);
    assert_eq!(Some(agent.mint(at(1)).unwrap()), alone.mint_commit());
    assert_eq!(agent.mint_commit(), None);
}

#[test]
fn a_tick_that_is_only_partly_in_the_window_is_not_used() {
    let mut ragged = lease(1, 5);
    ragged.layout = Layout::SONYFLAKE;
    let mut agent = holding(ragged);
    let minted = [9, 10, TTL_MS - 1, TTL_MS].map(|ms| agent.mint(stepped(ms, 0)).is_ok());
    assert_eq!(minted, [false, true, true, false]);
}
