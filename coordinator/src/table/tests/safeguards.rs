//! The rules of one history, and of a restore. A rule that has no guard to remove is sabotaged in
//! the chaos suite instead.

use super::*;

#[test]
fn a_clock_behind_the_last_window_gets_no_grant() {
    needs(Safeguard::AcquireCeiling, "0", |mut rig| {
        let first = rig.acquire(1, 1, 0).unwrap();
        rig.release(&first, Some(300)).unwrap();
        rig.acquire(2, 1, 300).is_err() && rig.acquire(2, 1, 301).is_ok()
    });
}

#[test]
fn taking_one_worker_closes_the_whole_lease() {
    needs(Safeguard::TakeoverClosesLease, "0-1", |mut rig| {
        let both = rig.acquire(1, 2, 0).unwrap();
        rig.now = 1500;
        rig.acquire(2, 1, 1500).unwrap();
        rig.renew(&both, 1500).is_err()
    });
}

#[test]
fn a_late_renewal_never_lowers_the_ceiling() {
    needs(Safeguard::RenewMax, "0", |mut rig| {
        let lease = rig.acquire(1, 1, 0).unwrap();
        rig.renew(&lease, 400).unwrap();
        rig.renew(&lease, 100).unwrap().not_after == at(1400)
    });
}

#[test]
fn a_closed_lease_cannot_be_renewed() {
    holds("0", |mut rig| {
        let lease = rig.acquire(1, 1, 0).unwrap();
        rig.revoke(&lease).unwrap();
        rig.renew(&lease, 100).is_err_and(|error| error.code == ErrorCode::LeaseClosed)
    });
}

#[test]
fn a_renewal_keeps_others_off_the_worker() {
    needs(Safeguard::RenewRaisesWorkers, "0", |mut rig| {
        let lease = rig.acquire(1, 1, 0).unwrap();
        rig.now = 900;
        rig.renew(&lease, 900).unwrap();
        rig.now = 1600;
        rig.acquire(2, 1, 1600).is_err()
    });
}

#[test]
fn a_repeated_release_does_not_touch_the_next_holder() {
    holds("0", |mut rig| {
        let first = rig.acquire(1, 1, 0).unwrap();
        rig.release(&first, Some(10)).unwrap();
        let second = rig.acquire(2, 1, 20).unwrap();
        let _ = rig.release(&first, Some(10));
        rig.revoke(&second).unwrap();
        rig.acquire(3, 1, 30).is_err()
    });
}

#[test]
fn releasing_an_unused_lease_does_not_reopen_earlier_windows() {
    needs(Safeguard::ReleaseFloor, "0", |mut rig| {
        let first = rig.acquire(1, 1, 0).unwrap();
        rig.release(&first, Some(200)).unwrap();
        let unused = rig.acquire(2, 1, 201).unwrap();
        rig.release(&unused, None).unwrap();
        rig.acquire(3, 1, 200).is_err()
    });
}

#[test]
fn the_last_tick_used_is_not_granted_again() {
    needs(Safeguard::ReleasePlusOne, "0", |mut rig| {
        let first = rig.acquire(1, 1, 0).unwrap();
        rig.release(&first, Some(200)).unwrap();
        rig.acquire(2, 1, 200).is_err()
    });
}

#[test]
fn a_revoked_window_stays_out_of_use() {
    holds("0", |mut rig| {
        let lease = rig.acquire(1, 1, 0).unwrap();
        rig.revoke(&lease).unwrap();
        rig.now = 900;
        rig.acquire(2, 1, 999).is_err() && rig.acquire(2, 1, 1000).is_ok()
    });
}

#[test]
fn each_grant_has_a_higher_epoch() {
    holds("0", |mut rig| {
        let first = rig.acquire(1, 1, 0).unwrap();
        rig.release(&first, None).unwrap();
        rig.acquire(2, 1, 0).unwrap().epoch > first.epoch
    });
}

#[test]
fn a_restore_waits_out_every_window_that_it_cannot_know() {
    needs(Safeguard::RestoreWaits, "0", |mut rig| {
        rig.restore(rig.backup());
        rig.now = 11_500;
        let early = rig.acquire(1, 1, 11_499);
        early.is_err_and(|error| (error.code, error.retry_after_ms) == (ErrorCode::NotYet, Some(1)))
            && rig.acquire(1, 1, 11_500).is_ok()
    });
}

#[test]
fn a_restore_closes_the_leases_in_the_backup() {
    needs(Safeguard::RestoreClosesLeases, "0", |mut rig| {
        let lease = rig.acquire(1, 1, 0).unwrap();
        rig.restore(rig.backup());
        rig.renew(&lease, 0).is_err()
    });
}

#[test]
fn a_restore_skips_the_epochs_granted_after_the_backup() {
    needs(Safeguard::RestoreJumpsEpoch, "0", |mut rig| {
        let backup = rig.backup();
        let lost = rig.acquire(1, 1, 0).unwrap();
        rig.restore(backup);
        rig.now = 11_500;
        rig.acquire(2, 1, 11_500).unwrap().epoch > lost.epoch
    });
}

#[test]
fn a_restore_waits_by_the_larger_of_the_old_and_the_new_limits() {
    for (format, skews) in [(Format::V1, 2), (Format::V2, 3)] {
        let mut rig = Rig::at_format(format, Without(None), Layout::TWITTER, "0");
        let start = rig.backup();
        let limits = Limits { max_ttl: Duration::from_secs(1), max_skew: Duration::from_secs(2) };
        rig.wipe();
        rig.run(Op::init(limits, start)).unwrap();
        assert_eq!(rig.table.not_before(), at(10_000 + skews * 2000), "{format}");
    }
}

#[test]
fn the_wait_covers_clocks_at_opposite_edges_of_the_skew_bound() {
    needs(Safeguard::WaitThreeSkews, "0", |mut rig| {
        // The true time is 500.
        let backup = rig.backup();
        rig.now = 1000;
        let (lost, _) = rig.hold(1, 1500);
        rig.now = 0;
        rig.restore(backup);
        rig.table.not_before() >= lost.not_after
    });
}

#[test]
fn a_restore_is_refused_on_clocks_behind_the_backup_unless_it_is_forced() {
    needs(Safeguard::RestoreChecksClock, "0", |mut rig| {
        rig.now = 1001;
        let start = rig.backup();
        rig.now = 0;
        rig.wipe();
        let refused = rig.run(Op::init(LIMITS, start.clone())).is_err();
        let forced = Op::Init { limits: LIMITS, start, not_before: at(60_000), force: true };
        refused && rig.run(forced).is_ok() && rig.table.not_before() == at(60_000)
    });
}

#[test]
fn a_grant_after_two_quick_restores_is_above_the_epochs_that_the_first_adopted() {
    holds("0-1", |mut rig| {
        let (backup, held) = (rig.backup(), rig.hold(1, 0));
        rig.now = 1000;
        rig.restore(backup.clone());
        let adopted = rig.show(&held).unwrap();
        rig.now = 1;
        rig.restore(backup);
        rig.now = 11_501;
        rig.acquire(2, 1, 11_501).unwrap().epoch > adopted.epoch
    });
}

#[test]
fn a_backup_of_format_2_is_kept_out_of_a_log_that_older_nodes_must_read() {
    let restore = Op::init(LIMITS, Rig::new("0").backup());
    assert!(!restore.fits_format_1());
    assert_eq!(code(restore.for_format_1()), ErrorCode::Conflict);
}

#[test]
fn windows_are_whole_ticks() {
    let mut rig = Rig::with(Without(None), Layout::SONYFLAKE, "0");
    let first = rig.acquire(1, 1, 17).unwrap();
    assert_eq!((first.not_before, first.not_after), (at(10), at(1010)));
    rig.release(&first, Some(21)).unwrap();
    assert_eq!(code(rig.acquire(2, 1, 29)), ErrorCode::PoolExhausted);
    assert_eq!(rig.acquire(2, 1, 30).unwrap().not_before, at(30));
}

#[test]
fn a_lapsed_lease_is_open_and_renewable_until_it_is_taken() {
    let mut rig = Rig::new("0");
    let lease = rig.acquire(1, 1, 0).unwrap();
    rig.now = 60_000;
    assert!(rig.is_open(&lease));
    assert_eq!(rig.renew(&lease, 60_000).unwrap().not_after, at(61_000));

    rig.now = 61_499;
    let refusal = rig.acquire(2, 1, 61_499).unwrap_err();
    assert_eq!((refusal.code, refusal.retry_after_ms), (ErrorCode::PoolExhausted, Some(1)));
    rig.now = 61_500;
    rig.acquire(2, 1, 61_500).unwrap();
    rig.now = 0;
    assert!(!rig.is_open(&lease), "no clock reopens a lease");
}

#[test]
fn a_release_trims_history_to_what_was_used() {
    let mut rig = Rig::new("0");
    let first = rig.acquire(1, 1, 0).unwrap();
    rig.release(&first, Some(100)).unwrap();
    let second = rig.acquire(2, 1, 200).unwrap();
    assert_eq!(rig.whois(0, 100), (Entitlement::Leased, Some(first.epoch)));
    assert_eq!(rig.whois(0, 101), (Entitlement::NoLease, None));
    assert_eq!(rig.whois(0, 200), (Entitlement::Leased, Some(second.epoch)));
}

#[test]
fn a_retried_acquisition_gets_the_same_lease() {
    let mut rig = Rig::new("0-7");
    let lease = rig.acquire(1, 2, 0).unwrap();
    assert_eq!(rig.acquire(1, 2, 300), Ok(lease));
}

#[test]
fn only_its_token_renews_or_releases_a_lease() {
    let mut rig = Rig::new("0");
    let mut forged = rig.acquire(1, 1, 0).unwrap();
    forged.holder = "2".into();
    assert_eq!(code(rig.renew(&forged, 0)), ErrorCode::WrongToken);
    assert_eq!(code(rig.release(&forged, None)), ErrorCode::WrongToken);
}

#[test]
fn a_skewed_clock_is_refused_but_still_hears_of_its_closed_lease() {
    let mut rig = Rig::new("0-1");
    rig.now = 1000;
    let lease = rig.acquire(1, 1, 1500).unwrap();
    assert_eq!(code(rig.acquire(2, 1, 1501)), ErrorCode::ClockSkew);
    assert_eq!(code(rig.renew(&lease, 499)), ErrorCode::ClockSkew);
    rig.revoke(&lease).unwrap();
    assert_eq!(code(rig.renew(&lease, 499)), ErrorCode::LeaseClosed);
}

#[test]
fn a_cluster_time_far_ahead_leaves_no_trace() {
    let mut rig = Rig::new("0");
    rig.now = 31_536_000_000;
    assert_eq!(code(rig.acquire(1, 1, 0)), ErrorCode::ClockSkew);
    rig.now = 0;
    rig.acquire(1, 1, 0).unwrap();
}
