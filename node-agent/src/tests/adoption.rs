//! How a lease goes on under a restored cluster.

use flakelease_common::protocol::ErrorCode::{LeaseClosed, NotYet};
use flakelease_common::safeguard::Enforced;
use flakelease_common::{Epoch, Layout, Lease, WorkerId};

use super::{TTL_MS, at, exchange, fresh, holding_stamped, refusal, renewed, stamped, wall};
use crate::simulation::{Call, Outcome, Reply};

const NEW: Epoch = Epoch::new(9);

#[test]
fn minting_goes_on_in_the_same_tick_and_later_requests_name_the_new_epoch() {
    let mut agent = holding_stamped(Enforced);
    let late = agent.send(at(990), fresh).unwrap();
    assert_eq!(exchange(&mut agent, at(995), refusal(NotYet)), Outcome::Nothing);
    let before = agent.mint(at(1000)).unwrap();
    agent.mint_load().and_then(|()| agent.mint_read_clock(at(1000))).unwrap();

    let outcome = exchange(&mut agent, at(1000), stamped(renewed(9, 1000), "restored"));
    assert_eq!(outcome, Outcome::Adopted(at(1000 + TTL_MS).mono));
    let paused = agent.mint_commit().unwrap();
    assert_eq!(u64::from(paused.id), u64::from(before.id) + 1);
    assert_eq!(agent.on_reply(at(1001), &late, &refusal(LeaseClosed)), Outcome::Nothing);
    assert_eq!(agent.mint(at(TTL_MS + 1)).unwrap().epoch, NEW);

    let next = agent.send(at(2000), fresh).unwrap();
    assert!(matches!(&next.call, Call::Renew(NEW, it) if Some(it.token) == late.call.pair().1));
    assert_eq!(next.evidence.map(|it| (it.epoch, it.stamp.0)), Some((NEW, "restored".into())));
}

#[test]
fn the_release_covers_what_was_minted_before_the_adoption() {
    let mut agent = holding_stamped(Enforced);
    agent.mint(at(700)).unwrap();
    exchange(&mut agent, at(1000), stamped(renewed(9, 1000), "restored"));
    agent.stop(at(1001));
    let call = agent.poll(at(1001), fresh).unwrap().call;
    assert!(matches!(call, Call::Release(NEW, it) if it.last_used == Some(wall(700))));
}

#[test]
fn a_shorter_ttl_keeps_the_old_window_and_paces_the_renewals() {
    let (mut agent, mut shorter) = (holding_stamped(Enforced), renewed(9, 0));
    shorter.ttl_ms = 600;
    exchange(&mut agent, at(1000), stamped(shorter, "restored"));
    assert!((at(1160).mono..=at(1200).mono).contains(&agent.wake_at().unwrap()));
    assert_eq!(agent.mint(at(TTL_MS - 1)).unwrap().epoch, NEW);
    assert!(agent.mint(at(TTL_MS)).is_err());
}

#[test]
fn an_answer_that_differs_in_anything_else_is_ignored() {
    let changes: [fn(&mut Lease); 8] = [
        |lease| lease.epoch = Epoch::new(0),
        |lease| lease.workers.push(WorkerId::new(2)),
        |lease| lease.layout = Layout::DISCORD,
        |lease| lease.not_before = wall(1),
        |lease| lease.not_before = lease.not_before - std::time::Duration::from_millis(1),
        |lease| lease.not_after = wall(TTL_MS - 1),
        |lease| lease.ttl_ms += 1,
        |lease| lease.ttl_ms = 0,
    ];
    let changed = changes.map(|change| {
        let mut lease = renewed(9, 1000);
        change(&mut lease);
        stamped(lease, "restored")
    });
    for reply in changed.into_iter().chain([Reply::Lease(renewed(9, 1000), None)]) {
        let mut agent = holding_stamped(Enforced);
        let request = agent.send(at(1000), fresh).unwrap();
        let before = agent.clone();
        assert_eq!(agent.on_reply(at(1000), &request, &reply), Outcome::Nothing, "{reply:?}");
        assert_eq!(agent, before);
    }
}
