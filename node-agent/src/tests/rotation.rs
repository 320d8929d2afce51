//! How the token changes with each renewal, and how that parts two copies of one agent.

use std::collections::HashSet;

use flakelease_common::Token;
use flakelease_common::protocol::ErrorCode::{
    InvalidRequest, LeaseClosed, Unavailable, WrongToken,
};
use flakelease_common::safeguard::{Enforced, Safeguard};

use super::{
    TTL_MS, Without, at, exchange, fresh, holding, holding_stamped, lease, new_agent, refusal,
    renewed, rests_on, stamped,
};
use crate::MintError;
use crate::simulation::{Call, Outcome, Reply, Request, SimAgent};

type Pair = (Token, Option<Token>);

/// Makes the next request at `ms`, answers it with `reply`, and gives the tokens that it named.
fn ask(agent: &mut SimAgent, ms: u64, reply: Reply) -> Pair {
    let request = agent.send(at(ms), fresh).unwrap();
    agent.on_reply(at(ms), &request, &reply);
    request.call.pair()
}

fn renewal(ms: u64) -> Reply {
    stamped(renewed(1, ms), "s")
}

#[test]
fn a_pair_is_repeated_until_it_is_answered_and_then_replaced() {
    let mut agent = holding_stamped(Enforced);
    let first = ask(&mut agent, 1000, refusal(Unavailable));
    assert_eq!(ask(&mut agent, 1010, renewal(1010)), first);
    let second = ask(&mut agent, 2000, renewal(2000));
    assert_eq!(Some(second.0), first.1);
    assert!(second.1.is_some_and(|next| next != first.0 && next != second.0));
}

#[test]
fn a_next_token_is_offered_only_after_a_stamped_answer() {
    let mut agent = holding(lease(1, 0));
    let unstamped = |ms| Reply::Lease(renewed(1, ms), None);
    assert_eq!(ask(&mut agent, 1000, unstamped(1000)).1, None);
    assert_eq!(ask(&mut agent, 2000, renewal(2000)).1, None);
    let (_, next) = ask(&mut agent, 2000, unstamped(2000));
    assert_eq!(ask(&mut agent, 3000, unstamped(3000)), (next.unwrap(), None));
}

#[test]
fn replies_to_an_older_pair_are_ignored() {
    let mut agent = holding_stamped(Enforced);
    let late = agent.send(at(1000), fresh).unwrap();
    ask(&mut agent, 1001, renewal(1001));
    for _next_pair_is_drawn in [false, true] {
        for reply in [refusal(WrongToken), refusal(InvalidRequest), renewal(2500)] {
            let before = agent.clone();
            assert_eq!(agent.on_reply(at(2000), &late, &reply), Outcome::Nothing);
            assert_eq!(agent, before);
        }
        agent.send(at(2000), fresh);
    }
}

#[test]
fn a_late_answer_from_before_an_upgrade_does_not_end_the_rotation() {
    let mut agent = holding(lease(1, 0));
    let late = agent.send(at(1000), fresh).unwrap();
    ask(&mut agent, 1001, renewal(1001));
    let pair = ask(&mut agent, 1002, refusal(InvalidRequest));
    agent.on_reply(at(1003), &late, &Reply::Lease(renewed(1, 1000), None));
    ask(&mut agent, 1004, refusal(WrongToken));
    assert_eq!(ask(&mut agent, 1005, renewal(1005)), pair);
}

#[test]
fn an_agent_that_is_refused_as_a_copy_seals_releases_nothing_and_acquires_anew() {
    let mut agent = holding_stamped(Enforced);
    let (old, next) = ask(&mut agent, 1000, refusal(WrongToken));
    assert_eq!(agent.mint(at(1000)), Err(MintError::LeaseLost));
    let call = agent.poll(at(1000), fresh).unwrap().call;
    assert!(matches!(call, Call::Acquire(it) if it.token != old && Some(it.token) != next));
}

#[test]
fn against_an_old_cluster_the_agent_does_without_a_next_token() {
    let mut agent = holding_stamped(Enforced);
    let (token, _) = ask(&mut agent, 1000, refusal(InvalidRequest));
    for ms in [1010, 2000] {
        assert_eq!(ask(&mut agent, ms, Reply::Lease(renewed(1, ms), None)), (token, None));
    }
    assert!(agent.mint(at(2000 + TTL_MS - 1)).is_ok());
    agent.stop(at(2001));
    assert_eq!(ask(&mut agent, 2001, Reply::Released), (token, None));
}

#[test]
fn a_stray_old_node_does_not_cost_a_pair_that_the_cluster_may_have_applied() {
    for answer_to_plain in [refusal(WrongToken), renewal(1020)] {
        let mut agent = holding_stamped(Enforced);
        let pair = ask(&mut agent, 1000, refusal(Unavailable));
        assert_eq!(ask(&mut agent, 1010, refusal(InvalidRequest)), pair);
        assert_eq!(ask(&mut agent, 1020, answer_to_plain), (pair.0, None));
        assert!(agent.mint(at(1020)).is_ok() && agent.wake_at() < Some(at(1400).mono));
        // A balancer sends every other request to the old node.
        assert_eq!(ask(&mut agent, 1030, refusal(InvalidRequest)), pair);
        assert_eq!(ask(&mut agent, 1040, renewal(1040)), pair);
        assert_eq!(Some(ask(&mut agent, 2000, renewal(2000)).0), pair.1);
    }
}

#[test]
fn an_old_cluster_that_gave_the_epoch_to_another_is_believed_once_the_window_has_ended() {
    let mut agent = holding_stamped(Enforced);
    let lost_at = (1000..2 * TTL_MS).find(|ms| {
        agent.poll(at(*ms), fresh).is_some_and(|request| {
            let code = if request.call.offers_token() { InvalidRequest } else { WrongToken };
            agent.on_reply(at(*ms), &request, &refusal(code)) == Outcome::Lost
        })
    });
    assert!(lost_at.is_some_and(|ms| (TTL_MS..TTL_MS + 1000).contains(&ms)), "{lost_at:?}");
}

#[test]
fn a_release_names_an_outstanding_pair_and_gets_past_an_old_node() {
    let mut agent = holding_stamped(Enforced);
    let pair = ask(&mut agent, 1000, refusal(InvalidRequest));
    agent.stop(at(1001));
    assert_eq!(ask(&mut agent, 1001, refusal(InvalidRequest)), pair);

    let mut old_cluster = agent.clone();
    assert_eq!(ask(&mut old_cluster, 1010, Reply::Released), (pair.0, None));
    assert_eq!(ask(&mut agent, 1010, refusal(WrongToken)), (pair.0, None));
    assert_eq!(ask(&mut agent, 1020, Reply::Released), pair);
    assert_eq!((agent.wake_at(), old_cluster.wake_at()), (None, None));
}

#[test]
fn with_no_random_bits_nothing_is_sent_and_the_agent_tries_again_after_a_pause() {
    for mut agent in [new_agent(Enforced), holding_stamped(Enforced)] {
        let mut draws = 0;
        for ms in 1000..4000 {
            let no_token = || {
                draws += 1;
                None
            };
            assert_eq!(agent.poll(at(ms), no_token), None);
        }
        assert!((10..30).contains(&draws), "{draws}");
        assert!(agent.poll(at(5000), fresh).is_some());
    }
}

#[test]
fn a_reply_to_an_old_pair_is_cut_short_and_followed_by_one_renewal_at_once() {
    let mut agent = holding_stamped(Enforced);
    ask(&mut agent, 1000, refusal(Unavailable));
    ask(&mut agent, 2500, renewal(2500));
    let limit = 1000 + TTL_MS;
    assert!(agent.clone().mint(at(limit - 1)).is_ok() && agent.mint(at(limit)).is_err());

    let request = agent.poll(at(2500), fresh).unwrap();
    agent.on_reply(at(2501), &request, &renewal(2500));
    assert!(agent.mint(at(2500 + TTL_MS - 1)).is_ok() && agent.wake_at() >= Some(at(3300).mono));
}

#[test]
fn a_grant_with_almost_nothing_left_is_renewed_before_its_first_use() {
    let mut agent = new_agent(Enforced);
    agent.send(at(0), fresh);
    exchange(&mut agent, at(TTL_MS - 1), stamped(lease(1, TTL_MS - 1), "s"));
    assert_eq!(agent.mint(at(TTL_MS - 1)), Err(MintError::LeaseExpired));
    assert!(agent.poll(at(TTL_MS - 1), fresh).is_some());
}

#[test]
fn neither_retries_nor_a_high_ceiling_make_a_busy_loop() {
    for (fails_first, ceiling_ahead_ms) in [(true, 0), (false, 3_600_000), (true, 3_600_000)] {
        let (mut agent, mut pairs) = (holding_stamped(Enforced), HashSet::new());
        for ms in 0..10 * TTL_MS {
            assert!(agent.mint(at(ms)).is_ok());
            let Some(request) = agent.poll(at(ms), fresh) else { continue };
            let fails = pairs.insert(request.call.pair()) && fails_first;
            let reply = if fails { refusal(Unavailable) } else { renewal(ms + ceiling_ahead_ms) };
            agent.on_reply(at(ms), &request, &reply);
        }
        assert!((30..40).contains(&pairs.len()), "{} renewals", pairs.len());
    }
}

/// A cluster's rules for tokens. It gives each lease a worker of its own.
#[derive(Default)]
struct Cluster {
    /// The tokens that each lease has had, and when it was granted.
    leases: Vec<(Vec<Token>, u64)>,
}

impl Cluster {
    fn answer(&mut self, ms: u64, request: &Request) -> Reply {
        let (token, next) = request.call.pair();
        let known = self.leases.iter().position(|(tokens, _)| tokens.contains(&token));
        let index = known.unwrap_or_else(|| {
            self.leases.push((vec![token], ms));
            self.leases.len() - 1
        });
        let (tokens, granted_ms) = &mut self.leases[index];
        match next {
            _ if tokens.ends_with(&[token]) => tokens.extend(next),
            Some(next) if tokens.ends_with(&[token, next]) => {}
            _ if matches!(request.call, Call::Acquire(_)) => return refusal(LeaseClosed),
            _ => return refusal(WrongToken),
        }
        let mut lease = lease(index as u64 + 1, *granted_ms);
        lease.workers = vec![flakelease_common::WorkerId::new(index as u32)];
        lease.not_after = at(ms + TTL_MS).wall;
        stamped(lease, "s")
    }
}

/// Takes a snapshot of an agent after `answered` requests, with or without one more `under_way`.
/// Two copies resume after more than a TTL. Returns whether both mint, and never the same ID.
fn copies_part(rules: Without, answered: u64, under_way: bool) -> bool {
    let (mut cluster, mut original) = (Cluster::default(), new_agent(rules));
    for ms in 0..answered + u64::from(under_way) {
        let request = original.send(at(ms), fresh).unwrap();
        let reply = cluster.answer(ms, &request);
        if ms < answered {
            original.on_reply(at(ms), &request, &reply);
        }
    }
    let mut copies = [(); 2].map(|()| (original.clone(), HashSet::new()));
    for ms in 2 * TTL_MS..4 * TTL_MS {
        for (agent, ids) in &mut copies {
            if let Some(request) = agent.poll(at(ms), fresh) {
                agent.on_reply(at(ms), &request, &cluster.answer(ms, &request));
            }
            ids.extend(agent.mint(at(ms)).map(|minted| minted.id));
        }
    }
    let [(_, first), (_, second)] = copies;
    first.len().min(second.len()) as u64 > 2 * TTL_MS - 50 && first.is_disjoint(&second)
}

#[test]
fn copies_made_before_any_request_draw_their_own_tokens() {
    assert!(copies_part(Without(None), 0, false));
}

#[test]
fn copies_that_share_a_lease_part_at_their_first_renewal() {
    for (answered, under_way) in [(0, true), (1, false), (3, false), (3, true)] {
        rests_on(Safeguard::RotateToken, |rules| copies_part(rules, answered, under_way));
    }
}

#[test]
fn copies_that_share_a_renewal_do_not_both_use_its_answer() {
    rests_on(Safeguard::ReplyAges, |rules| copies_part(rules, 2, true));
}

/// The monotonic clock may not count the time that a snapshot lay on disk.
#[test]
fn copies_that_share_an_acquisition_do_not_use_its_answer() {
    rests_on(Safeguard::ReplyAges, |rules| {
        let (mut agent, resumed) = (new_agent(rules), super::stepped(2 * TTL_MS, 1));
        agent.send(at(0), fresh);
        exchange(&mut agent, resumed, stamped(lease(1, 2 * TTL_MS), "s"));
        agent.mint(resumed).is_err() && agent.poll(resumed, fresh).is_some()
    });
}
