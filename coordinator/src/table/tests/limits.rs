//! Limits that change on a live cluster.

use super::*;

fn set_ttl(rig: &mut Rig, seconds: u64, backed_up: bool) -> Outcome {
    let limits = Limits { max_ttl: Duration::from_secs(seconds), ..LIMITS };
    rig.run(Op::SetLimits { limits, backed_up })
}

#[test]
fn a_limit_is_raised_only_behind_a_backup_that_has_it() {
    let mut rig = Rig::new("0");
    assert_eq!(code(set_ttl(&mut rig, 3600, false)), ErrorCode::Conflict);
    let mut backup = rig.table.clone();
    backup.widen_limits(Limits { max_ttl: Duration::from_secs(3600), ..LIMITS });
    set_ttl(&mut rig, 3600, true).unwrap();
    let (lease, _) = rig.hold(1, 0);
    rig.restore(Start::Backup { table: Arc::new(backup), taken_at: at(0) });
    assert!(rig.table.not_before() > lease.not_after);
}

#[test]
fn a_lowered_ttl_binds_only_new_leases_and_a_restore_still_waits_for_the_old() {
    needs(Safeguard::WaitLargestLimits, "0-1", |mut rig| {
        let (long, _) = rig.hold(1, 0);
        set_ttl(&mut rig, 1, false).unwrap();
        assert_eq!(rig.hold(2, 0).0.ttl_ms, 1000);
        // The long lease has lapsed when the backup is taken, and is revived afterwards.
        rig.now = 60_000;
        let (backup, limits) = (rig.backup(), rig.table.limits().unwrap());
        let revived = rig.renew(&long, 60_000).unwrap();
        assert_eq!(rig.stamped(revived.clone()).1.stamp.limits, LIMITS);
        rig.wipe();
        rig.run(Op::init(limits, backup)).unwrap();
        rig.table.not_before() > revived.not_after
    });
}

#[test]
fn former_limits_count_only_while_their_windows_can_run() {
    let mut rig = Rig::new("0");
    let (long, _) = rig.hold(1, 0);
    set_ttl(&mut rig, 1, false).unwrap();
    rig.revoke(&long).unwrap();
    assert_eq!(rig.table.limits_of_its_windows(at(11_499)), Ok(LIMITS));
    assert_eq!(rig.table.limits_of_its_windows(at(11_500)), rig.table.limits());
}

#[test]
fn a_ttl_too_short_for_a_pools_ticks_is_refused() {
    let slow = Layout::new("twitter", Some(Duration::from_secs(1)), None).unwrap();
    let mut rig = Rig::with(Without(None), slow, "0");
    assert_eq!(code(set_ttl(&mut rig, 2, false)), ErrorCode::InvalidRequest);
}
