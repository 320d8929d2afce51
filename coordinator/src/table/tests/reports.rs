//! What the table tells an operator: pools that overlap, and changes that no backup has.

use super::*;

fn create(rig: &mut Rig, name: &str, layout: Layout, range: &str, reserve: &str) -> Vec<String> {
    rig.run(Op::create_pool(name.into(), layout, Some(set(range)), set(reserve))).unwrap();
    rig.table.pool_info(name, at(0)).unwrap().overlaps
}

fn unsaved(rig: &Rig) -> Vec<Unsaved> {
    rig.table.unsaved().cloned().collect()
}

#[test]
fn pools_overlap_only_if_they_can_mint_the_same_id() {
    let rig = Rig::new("0-7");
    let overlaps = |layout, range| !create(&mut rig.clone(), "q", layout, range, "").is_empty();
    assert!(overlaps(Layout::TWITTER, "7-9") && overlaps(Layout::DISCORD, "0"));
    assert!(overlaps(Layout::SONYFLAKE, "8"), "its worker is in other bits");
    assert!(!overlaps(Layout::TWITTER, "8-9") && !overlaps(Layout::DISCORD, "8"));
    assert!(!overlaps(Layout::JS53, "0"), "all its IDs are smaller");
}

#[test]
fn an_overlap_is_in_use_once_a_lease_can_meet_a_lease_or_a_reservation() {
    let in_use = |rig: &Rig| rig.table.overlaps_in_use(at(0)).count();
    let mut rig = Rig::new("0-7");
    assert_eq!(create(&mut rig, "q", Layout::TWITTER, "0-7", ""), [POOL]);
    rig.acquire(1, 1, 0).unwrap();
    assert_eq!(in_use(&rig), 0);
    rig.run(Op::Reserve { pool: "q".into(), workers: set("0") }).unwrap();
    assert_eq!(in_use(&rig), 1);
    rig.run(Op::acquire("q".into(), Acquire::new(Token::from_bits(2), at(0)))).unwrap();
    assert_eq!(in_use(&rig), 1);
    rig.run(Op::SetIndependent { pool: "q".into(), independent: true }).unwrap();
    assert_eq!(in_use(&rig), 0);
}

#[test]
fn a_change_is_flagged_until_a_backup_that_has_it_is_saved() {
    let mut rig = Rig::new("0-7");
    assert_eq!(unsaved(&rig), []);
    let too_early = rig.table.receipt();
    rig.run(Op::Reserve { pool: POOL.into(), workers: set("0") }).unwrap();
    rig.run(Op::NoteBackup { receipt: too_early }).unwrap();
    assert_eq!(unsaved(&rig), [Unsaved::Reservations(POOL.into())]);
    rig.run(Op::NoteBackup { receipt: rig.table.receipt() }).unwrap();
    assert_eq!(unsaved(&rig), []);
    create(&mut rig, "q", Layout::TWITTER, "8", "");
    assert_eq!(unsaved(&rig), [Unsaved::Pool("q".into())]);

    let backup = rig.backup();
    rig.restore(backup.clone());
    assert_eq!(unsaved(&rig), []);
    rig.wipe();
    rig.run(Op::init(Limits { max_ttl: Duration::from_secs(11), ..LIMITS }, backup)).unwrap();
    assert_eq!(unsaved(&rig), [Unsaved::Limits]);
}

#[test]
fn a_window_from_a_clock_incident_is_flagged_until_a_backup_has_it() {
    let mut rig = Rig::new("0-1");
    rig.hold(1, 500);
    assert_eq!(rig.table.unsaved_far_window(at(0)), None);
    rig.now = 60_000;
    let far = rig.acquire(2, 1, 60_000).unwrap();
    assert_eq!(rig.table.unsaved_far_window(at(0)), Some(far.not_after));
    rig.run(Op::NoteBackup { receipt: rig.table.receipt() }).unwrap();
    assert_eq!(rig.table.unsaved_far_window(at(0)), None);
}

#[test]
fn deleting_a_pool_is_flagged_and_so_are_the_reservations_that_outlive_it() {
    let mut rig = Rig::new("0-7");
    rig.run(Op::NoteBackup { receipt: rig.table.receipt() }).unwrap();
    rig.run(Op::Reserve { pool: POOL.into(), workers: set("0") }).unwrap();
    rig.run(Op::DeletePool { name: POOL.into() }).unwrap();
    assert_eq!(unsaved(&rig), [Unsaved::Pool(POOL.into()), Unsaved::Reservations(POOL.into())]);
}
