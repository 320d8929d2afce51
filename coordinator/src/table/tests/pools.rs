use super::*;
use crate::limits::HISTORY_PER_WORKER;

fn reserve(rig: &mut Rig, workers: &str) -> Outcome {
    rig.run(Op::Reserve { pool: POOL.into(), workers: set(workers) })
}

fn unreserve(rig: &mut Rig, workers: &str, last: u64) -> Outcome {
    rig.run(Op::Unreserve { pool: POOL.into(), workers: set(workers), not_before: at(last) })
}

fn delete(rig: &mut Rig) {
    rig.run(Op::DeletePool { name: POOL.into() }).unwrap();
}

#[test]
fn a_worker_is_reserved_only_once_its_window_has_passed() {
    let mut rig = Rig::new("0-1");
    let lease = rig.acquire(1, 2, 0).unwrap();
    rig.now = 999;
    assert_eq!(code(reserve(&mut rig, "1")), ErrorCode::NotYet);
    rig.now = 1000;
    assert_eq!(reserve(&mut rig, "1"), Ok(Reply::Closed(1)));
    assert!(!rig.is_open(&lease));
    assert_eq!(code(rig.acquire(2, 2, 1000)), ErrorCode::PoolExhausted);
    assert_eq!(rig.acquire(2, 1, 1000).unwrap().workers, [WorkerId::new(0)]);
}

#[test]
fn an_unreserved_worker_starts_above_its_last_id() {
    let mut rig = Rig::new("0");
    reserve(&mut rig, "0").unwrap();
    unreserve(&mut rig, "0", 200).unwrap();
    assert_eq!(code(unreserve(&mut rig, "0", 300)), ErrorCode::Conflict);
    assert_eq!(code(rig.acquire(1, 1, 200)), ErrorCode::PoolExhausted);
    assert_eq!(rig.acquire(1, 1, 201).unwrap().not_before, at(201));
    assert_eq!(rig.whois(0, 200).0, Entitlement::Reserved);
}

#[test]
fn unreserving_never_lowers_a_ceiling() {
    let mut rig = Rig::new("0");
    rig.acquire(1, 1, 0).unwrap();
    rig.now = 1000;
    reserve(&mut rig, "0").unwrap();
    unreserve(&mut rig, "0", 0).unwrap();
    assert_eq!(code(rig.acquire(2, 1, 999)), ErrorCode::PoolExhausted);
}

#[test]
fn a_pool_made_again_keeps_its_ceiling_and_its_reservations() {
    let mut rig = Rig::new("0-2");
    reserve(&mut rig, "2").unwrap();
    let lease = rig.acquire(1, 1, 0).unwrap();
    delete(&mut rig);
    assert_eq!(code(rig.renew(&lease, 0)), ErrorCode::LeaseClosed);
    assert!(!rig.is_open(&lease));

    rig.create(Layout::TWITTER, "5").unwrap();
    delete(&mut rig);
    rig.create(Layout::TWITTER, "0-2").unwrap();
    rig.now = 900;
    assert_eq!(code(rig.acquire(2, 1, 999)), ErrorCode::PoolExhausted);
    assert_eq!(code(rig.acquire(2, 3, 1000)), ErrorCode::PoolExhausted);
    assert_eq!(rig.whois(0, 10).0, Entitlement::NoLongerKnown);
    rig.acquire(2, 2, 1000).unwrap();
}

#[test]
fn a_pool_made_again_cannot_take_a_layout_that_would_repeat_its_ids() {
    let mut rig = Rig::with(Without(None), Layout::JS53, "0");
    delete(&mut rig);
    rig.create(Layout::DISCORD, "0").unwrap();
    rig.acquire(1, 1, 0).unwrap();
    delete(&mut rig);
    assert_eq!(code(rig.create(Layout::JS53, "0")), ErrorCode::Conflict);
    rig.create(Layout::TWITTER, "0").unwrap();
}

#[test]
fn history_is_bounded_and_says_what_it_has_forgotten() {
    let mut rig = Rig::new("0");
    for round in 0..=HISTORY_PER_WORKER as u64 {
        let lease = rig.acquire(round.into(), 1, 2 * round).unwrap();
        rig.release(&lease, Some(2 * round)).unwrap();
    }
    assert_eq!(rig.whois(0, 0).0, Entitlement::NoLongerKnown);
    assert_eq!(rig.whois(0, 1).0, Entitlement::NoLease);
    assert_eq!(rig.whois(0, 2), (Entitlement::Leased, Some(Epoch::new(2))));
}

#[test]
fn after_a_restore_what_followed_the_backup_is_no_longer_known() {
    let mut rig = Rig::new("0-1");
    let lease = rig.acquire(1, 1, 0).unwrap();
    rig.now = 800;
    rig.restore(rig.backup());
    assert_eq!(rig.whois(0, 299), (Entitlement::Leased, Some(lease.epoch)));
    assert_eq!(rig.whois(0, 300).0, Entitlement::NoLongerKnown);
    assert_eq!(rig.whois(1, 299).0, Entitlement::NoLease);
    assert_eq!(rig.whois(1, 5000).0, Entitlement::NoLongerKnown);
}

#[test]
fn a_window_ends_with_the_time_field() {
    let layout = Layout::new("time:12,worker:1,sequence:1", None, Some(at(0))).unwrap();
    let mut rig = Rig::with(Without(None), layout, "0-1");
    rig.now = 4000;
    assert_eq!(rig.acquire(1, 1, 4000).unwrap().not_after, at(4096));
    assert_eq!(code(rig.acquire(2, 1, 4096)), ErrorCode::LayoutExhausted);
}

#[test]
fn an_impossible_pool_is_refused() {
    let mut rig = Rig::new("0");
    assert_eq!(code(rig.create(Layout::TWITTER, "0")), ErrorCode::Conflict);
    delete(&mut rig);
    let future = Layout::new("twitter", None, Some(at(1))).unwrap();
    let slow = Layout::new("twitter", Some(Duration::from_secs(4)), None).unwrap();
    for (layout, range) in [(future, "0"), (slow, "0"), (Layout::JS53, "32"), (Layout::JS53, "")] {
        assert_eq!(code(rig.create(layout, range)), ErrorCode::InvalidRequest, "{layout} {range}");
    }
}

#[test]
fn revoking_in_the_wrong_pool_does_not_pass_for_success() {
    let mut rig = Rig::new("0");
    let lease = rig.acquire(1, 1, 0).unwrap();
    let (layout, reserve) = (Layout::JS53, WorkerSet::default());
    rig.run(Op::create_pool("q".into(), layout, None, reserve)).unwrap();
    let wrong = rig.run(Op::Revoke { pool: "q".into(), epoch: lease.epoch });
    assert_eq!(code(wrong), ErrorCode::NotFound);
    assert_eq!(rig.revoke(&lease), Ok(Reply::Closed(1)));
    assert_eq!(rig.revoke(&lease), Ok(Reply::Closed(0)));
}

#[test]
fn making_a_pool_again_is_no_way_to_reserve_a_worker_that_is_still_minting() {
    let mut rig = Rig::new("0");
    rig.acquire(1, 1, 0).unwrap();
    delete(&mut rig);
    let (name, layout) = (POOL.into(), Layout::TWITTER);
    let create = Op::create_pool(name, layout, None, set("0"));
    assert_eq!(code(rig.run(create.clone())), ErrorCode::NotYet);
    rig.now = 1000;
    rig.run(create).unwrap();
}

#[test]
fn a_restored_pool_is_taken_as_used_by_the_layout_guard() {
    needs(Safeguard::RestoreGuardsLayout, "0", |mut rig| {
        rig.restore(rig.backup());
        delete(&mut rig);
        rig.create(Layout::TWITTER, "0").unwrap();
        delete(&mut rig);
        rig.create(Layout::JS53, "0").is_err()
    });
}

#[test]
fn with_no_backup_the_pools_can_be_made_again_in_any_layout() {
    let mut rig = Rig::new("0");
    rig.restore(Start::NoBackup);
    rig.run(Op::DeletePool { name: DEFAULT_POOL.into() }).unwrap();
    rig.run(Op::create_pool(DEFAULT_POOL.into(), Layout::JS53, None, set("0-2"))).unwrap();
}

#[test]
fn from_format_2_on_reservations_bind_the_layout_of_a_pool_made_again() {
    for (format, refused) in [(Format::V1, false), (Format::V2, true)] {
        let mut rig = Rig::at_format(format, Without(None), Layout::TWITTER, "0-1");
        reserve(&mut rig, "1").unwrap();
        delete(&mut rig);
        assert_eq!(rig.create(Layout::DISCORD, "0-1").is_err(), refused, "{format}");
    }
}

#[test]
fn a_worker_that_a_wrong_unreserve_has_blocked_can_be_taken_back() {
    const DECADES: u64 = 1 << 40;
    for format in [Format::V1, Format::V2] {
        let mut rig = Rig::at_format(format, Without(None), Layout::TWITTER, "0-1");
        reserve(&mut rig, "0").unwrap();
        unreserve(&mut rig, "0", DECADES).unwrap();
        rig.run(Op::Upgrade { to: Format::V2, cluster: 1, lineage: 1 }).unwrap();
        rig.acquire(1, 1, 0).unwrap();
        delete(&mut rig);
        rig.create(Layout::TWITTER, "0-1").unwrap();
        let usage = &rig.table.pool_use(at(0))[0];
        assert_eq!((usage.free, usage.blocked, usage.blocked_until), (0, 2, Some(at(DECADES + 1))));
        let refusal = rig.acquire(2, 1, 0).unwrap_err().message;
        assert!(refusal.contains("2 blocked") && refusal.contains(&at(DECADES + 1).to_string()));

        assert_eq!(code(reserve(&mut rig, "0-1")), ErrorCode::NotYet, "the lease's window counts");
        rig.now = 1000;
        reserve(&mut rig, "0-1").unwrap();
        unreserve(&mut rig, "0-1", 0).unwrap();
        assert_eq!(code(rig.acquire(2, 1, 999)), ErrorCode::PoolExhausted);
        rig.acquire(2, 2, 1000).unwrap();
    }
}
