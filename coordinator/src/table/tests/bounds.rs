use super::*;
use crate::format::{decode, encode};
use crate::limits::{MAX_HISTORY_BYTES, MAX_OPEN_LEASES, MAX_POOL_NAMES};
use crate::records::Backup;

/// Acquires a lease with the longest label, uses one tick of it, and releases it.
fn churn(rig: &mut Rig, number: u128, workers: u32) -> Lease {
    rig.now += 10;
    let mut body = Acquire::new(Token::from_bits(number), at(rig.now));
    (body.holder, body.workers) = (Some(format!("{number:0512}")), Some(workers));
    let lease = rig.lease(Op::acquire(POOL.into(), body)).unwrap();
    rig.release(&lease, Some(rig.now)).unwrap();
    lease
}

fn saved(rig: &Rig, format: Format) -> Vec<u8> {
    encode(format, &Backup { taken_at: at(rig.now), table: rig.table.clone() })
}

#[test]
fn a_wide_lease_is_stored_once_even_if_it_was_read_from_format_1() {
    let mut rig = Rig::at_format(Format::V1, Without(None), Layout::TWITTER, "0-1023");
    let leases: Vec<_> = (1..=33).map(|number| churn(&mut rig, number, 1024)).collect();
    let repeated = saved(&rig, Format::V1);
    assert!(repeated.len() > 32 * 1024 * 512);
    let read = decode::<Backup>(&repeated).unwrap().table;
    assert!(read == rig.table);
    let windows = &read.pools[POOL].past.windows;
    assert!(windows.len() == 32 && windows.keys().all(|it| Arc::strong_count(it) == 1 + 1024));
    assert!(saved(&rig, Format::V2).len() < 32 * 600 + 1024 * 30);
    assert_eq!(rig.whois(1023, 10), (Entitlement::NoLongerKnown, None));
    assert_eq!(rig.whois(1023, 20), (Entitlement::Leased, Some(leases[1].epoch)));
}

#[test]
fn history_past_its_limit_is_forgotten_oldest_first_and_whois_says_so() {
    let mut rig = Rig::with(Without(None), Layout::SONYFLAKE, "0-4095");
    let count = (MAX_HISTORY_BYTES / 512) as u128;
    let first = churn(&mut rig, 1, 1);
    let last = (2..=count).map(|number| churn(&mut rig, number, 1)).last().unwrap();
    let bytes = saved(&rig, Format::V2);
    assert!((MAX_HISTORY_BYTES / 2..MAX_HISTORY_BYTES).contains(&bytes.len()), "{}", bytes.len());
    assert_eq!(rig.whois(first.workers[0].get(), 10), (Entitlement::NoLongerKnown, None));
    assert_eq!(rig.whois(last.workers[0].get(), rig.now), (Entitlement::Leased, Some(last.epoch)));
    assert!(decode::<Backup>(&bytes).unwrap().table == rig.table);
}

#[test]
fn at_the_limit_of_open_leases_only_a_lapsed_one_makes_room() {
    let mut rig = Rig::with(Without(None), Layout::SONYFLAKE, "0-1");
    for name in ["a", "b"] {
        let none = WorkerSet::default();
        rig.run(Op::create_pool(name.into(), Layout::SONYFLAKE, None, none)).unwrap();
    }
    let lapsing = rig.acquire(1, 1, 0).unwrap();
    for number in 1..MAX_OPEN_LEASES {
        let body = Acquire::new(Token::from_bits(number as u128), at(0));
        rig.lease(Op::acquire(["a", "b"][number % 2].into(), body)).unwrap();
    }
    rig.now = 1490;
    let refusal = rig.acquire(2, 1, rig.now).unwrap_err();
    assert!(refusal.code == ErrorCode::PoolExhausted && refusal.message.contains("131072"));
    assert_eq!(rig.acquire(1, 1, rig.now), Ok(lapsing.clone()), "a retry needs no room");

    rig.now = 1500;
    assert_ne!(rig.acquire(2, 1, rig.now).unwrap().workers, lapsing.workers);
    assert!(!rig.is_open(&lapsing));
    assert_eq!(code(rig.acquire(3, 1, rig.now)), ErrorCode::PoolExhausted);
}

#[test]
fn at_the_limit_of_names_a_deleted_pools_name_can_still_be_used() {
    let mut rig = Rig::new("0");
    let remains = rig.table.deleted[DEFAULT_POOL].clone();
    rig.table.deleted.extend((2..MAX_POOL_NAMES).map(|name| (name.to_string(), remains.clone())));
    let mut create = |name: &str| {
        rig.run(Op::create_pool(name.into(), Layout::default(), None, WorkerSet::default()))
    };
    assert!(create("new").unwrap_err().message.contains("deleted pool"));
    create("2").unwrap();
}

#[test]
fn a_pool_whose_reservations_there_is_no_room_to_remember_is_not_deleted() {
    let mut rig = Rig::new("0-1");
    let reserved = (0..1 << 20).map(|id| WorkerId::new(2 * id)).collect();
    rig.table.deleted.get_mut(DEFAULT_POOL).unwrap().reserved = reserved;
    rig.run(Op::Reserve { pool: POOL.into(), workers: set("1") }).unwrap();
    let refusal = rig.run(Op::DeletePool { name: POOL.into() }).unwrap_err();
    assert!(refusal.message.contains("unreserve"), "{refusal}");
    rig.run(Op::Unreserve { pool: POOL.into(), workers: set("1"), not_before: at(0) }).unwrap();
    rig.run(Op::DeletePool { name: POOL.into() }).unwrap();
}

#[test]
fn staged_parts_can_be_repeated_and_two_restores_never_mix() {
    let mut rig = Rig::new("0");
    rig.wipe();
    let mut stage = |id, number, text: &str| {
        rig.run(Op::StageBackup { id, number, part: Arc::new(text.into()) }).is_ok()
    };
    let parts = [(1, 0, "x"), (2, 0, "a"), (1, 1, "y"), (2, 1, "b"), (2, 1, "b"), (2, 3, "d")];
    let taken = parts.map(|(id, number, text)| stage(id, number, text));
    assert_eq!(taken, [true, true, false, true, true, false]);
    assert_eq!([1, 2].map(|id| rig.table.staged_backup(id)), [None, Some(b"ab".into())]);

    let backup = Rig::new("0").backup();
    rig.run(Op::init(LIMITS, backup)).unwrap();
    assert!(rig.table.staged.parts.is_empty());
    rig.run(Op::init(LIMITS, Start::Staged { id: 2 })).expect("its answer may have been lost");
    assert_eq!(code(rig.run(Op::init(LIMITS, Start::Staged { id: 1 }))), ErrorCode::Conflict);
}
