//! What a stamp from another history makes the table do, and that its own make it do nothing.

use FindingKind::*;

use super::*;
use crate::limits::TERMS_KEPT;

/// A grant that the table then loses.
fn lost_grant(rig: &mut Rig) -> (Lease, Evidence) {
    let copy = rig.table.clone();
    let held = rig.hold(1, 0);
    rig.roll_back(&copy);
    held
}

fn first_boot_again(rig: &mut Rig, force: bool) {
    rig.wipe();
    let (start, not_before) = (Start::FirstBoot, WallTime::default());
    rig.run(Op::Init { limits: LIMITS, start, not_before, force }).unwrap();
    rig.create(Layout::TWITTER, "0-1").unwrap();
}

#[test]
fn a_stamp_of_this_history_raises_no_alarm_after_any_number_of_elections() {
    let mut rig = Rig::new("0");
    let held = rig.hold(1, 0);
    for _ in 0..2 * TERMS_KEPT {
        rig.elect();
        assert_eq!(rig.show(&held).unwrap().epoch, held.0.epoch);
    }
    assert_eq!((rig.findings(), rig.table.lineage.terms.len()), (vec![], TERMS_KEPT));
}

#[test]
fn a_rollback_is_noticed_although_the_table_has_passed_the_stamps_position() {
    needs(Safeguard::NoticeRollback, "0-3", |mut rig| {
        let held = lost_grant(&mut rig);
        let since: Vec<_> = (2..5).map(|token| rig.acquire(token, 1, 0).unwrap()).collect();
        let _ = rig.show(&held);
        rig.findings() == [RolledBack]
            && since.iter().all(|lease| !rig.is_open(lease))
            && code(rig.acquire(9, 1, 0)) == ErrorCode::NotYet
    });
}

#[test]
fn a_lost_term_costs_one_wait_and_agents_of_both_histories_adopt() {
    let mut rig = Rig::new("0-2");
    let (before, copy) = (rig.hold(1, 0), rig.table.clone());
    let lost = [rig.hold(2, 0), rig.hold(3, 0)];
    rig.roll_back(&copy);
    let first = rig.show(&lost[0]).unwrap();
    rig.now = 1000;
    rig.show(&lost[1]).unwrap();
    assert!(rig.show(&before).unwrap().epoch > first.epoch && rig.is_open(&first));
    assert_eq!(rig.table.not_before(), at(11_500));
}

#[test]
fn a_first_boot_that_was_none_becomes_a_restore() {
    needs(Safeguard::NoticeFalseFirstBoot, "0", |mut rig| {
        let held = rig.hold(1, 0);
        first_boot_again(&mut rig, false);
        let since = rig.acquire(2, 1, 0).unwrap();
        assert_eq!(code(rig.show(&held)), ErrorCode::LeaseClosed);
        rig.findings() == [FalseFirstBoot] && !rig.is_open(&since)
    });
}

#[test]
fn a_first_boot_that_is_forced_or_older_than_a_wait_stands() {
    for (force, now) in [(true, 0), (false, 11_500)] {
        let mut rig = Rig::new("0");
        let held = rig.hold(1, 0);
        first_boot_again(&mut rig, force);
        rig.now = now;
        assert_eq!(code(rig.show(&held)), ErrorCode::LeaseClosed);
        assert_eq!(rig.findings(), []);
        rig.acquire(2, 1, now).unwrap();
    }
}

#[test]
fn larger_limits_count_the_wait_again_from_its_start_even_after_it_has_ended() {
    needs(Safeguard::EvidenceLengthensWait, "0", |mut rig| {
        let held = rig.hold(1, 0);
        rig.wipe();
        let short = Limits { max_ttl: Duration::from_secs(1), ..LIMITS };
        rig.run(Op::init(short, Start::NoBackup)).unwrap();
        rig.now = 3000;
        let _ = rig.show(&held);
        rig.table.not_before() == at(11_500) && rig.findings() == [LongerWait]
    });
}

#[test]
fn a_grant_of_a_second_cluster_is_reported_and_the_agents_epoch_still_rises() {
    needs(Safeguard::EvidenceRaisesEpoch, "0-1", |mut old| {
        let mut new = old.clone();
        new.restore(old.backup());
        (old.now, new.now) = (11_500, 11_500);
        let (lease, evidence) = new.hold(1, 11_500);
        let acquire = Op::acquire(POOL.into(), Acquire::new(Token::from_bits(2), at(11_500)));
        let next = old.lease(acquire.with_evidence(Some(evidence))).unwrap();
        assert_eq!(old.findings(), [SecondCluster]);
        next.epoch > lease.epoch
    });
}

#[test]
fn a_claimed_window_keeps_others_off_its_own_workers_even_past_a_release() {
    needs(Safeguard::EvidenceRaisesCeilings, "0", |mut rig| {
        let held = rig.hold(1, 0);
        first_boot_again(&mut rig, true);
        let same_worker = rig.acquire(2, 1, 0).unwrap();
        let _ = rig.show(&held);
        rig.renew(&same_worker, 0).unwrap();
        rig.release(&same_worker, None).unwrap();
        rig.acquire(3, 1, 0).unwrap().workers == [WorkerId::new(1)] && rig.acquire(4, 1, 0).is_err()
    });
}

#[test]
fn a_false_claim_costs_no_more_than_one_wait() {
    let mut rig = Rig::new("0");
    let mut held = lost_grant(&mut rig);
    (held.0.epoch, held.1.epoch) = (Epoch::new(u64::MAX), Epoch::new(u64::MAX));
    held.1.window.as_mut().unwrap().not_after = WallTime::from_unix_ms(u64::MAX);
    assert_eq!(code(rig.show(&held)), ErrorCode::LeaseClosed);
    rig.now = 11_500;
    assert!(rig.acquire(2, 1, 11_500).unwrap().epoch.get() <= at(11_500).unix_ms() * 1000);
}

#[test]
fn a_stamp_reads_back_from_its_text_with_or_without_later_fields() {
    let stamp = Rig::new("0").hold(1, 0).1.stamp;
    assert_eq!(stamp.to_string().parse(), Ok(stamp));
    assert_eq!(format!("{stamp}.more").parse(), Ok(stamp));
    assert_eq!(code("1.2.3".parse::<Stamp>()), ErrorCode::InvalidRequest);
}

#[test]
fn all_that_evidence_leaves_in_a_table_survives_a_snapshot() {
    let mut rig = Rig::new("0-1");
    let held = lost_grant(&mut rig);
    let mut body = Renew::new(token(&held.0), at(0));
    body.next_token = Some(Token::from_bits(2));
    rig.run(Op::renew(POOL.into(), held.0.epoch, body).with_evidence(Some(held.1))).unwrap();
    let limits = Limits { max_ttl: Duration::from_secs(1), ..LIMITS };
    rig.run(Op::SetLimits { limits, backed_up: false }).unwrap();
    assert_eq!(crate::simulation::through_snapshot(&rig.table).unwrap(), rig.table);
}

#[test]
fn limits_that_were_lowered_long_before_the_backup_do_not_lengthen_the_wait() {
    let mut rig = Rig::new("0");
    let stale = rig.hold(1, 0);
    let limits = Limits { max_ttl: Duration::from_secs(1), ..LIMITS };
    rig.run(Op::SetLimits { limits, backed_up: false }).unwrap();
    rig.revoke(&stale.0).unwrap();
    rig.now = 60_000;
    let backup = rig.backup();
    rig.wipe();
    rig.run(Op::init(limits, backup)).unwrap();
    assert_eq!(code(rig.show(&stale)), ErrorCode::LeaseClosed);
    assert_eq!((rig.table.not_before(), rig.findings()), (at(62_500), vec![]));
}
