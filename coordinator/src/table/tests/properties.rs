//! Arbitrary commands with arbitrary clocks, judged only by what the table answers.

use std::sync::LazyLock;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::format::{decode, encode};
use crate::records::Backup;

#[derive(Clone, Debug)]
enum Step {
    Acquire { token: u128, workers: u32 },
    Renew(usize),
    Release(usize, Option<u64>),
    Revoke(usize),
    Reserve(u32),
    Unreserve(u32),
    Recreate,
}

/// A step, how far the cluster's clock moves before it, and the agent's skew.
fn steps() -> impl Strategy<Value = Vec<(Step, i64, i64)>> {
    let step = prop_oneof![
        8 => (0..40_u128, 1..4_u32).prop_map(|(token, workers)| Step::Acquire { token, workers }),
        6 => (0..4_usize).prop_map(Step::Renew),
        4 => (0..4_usize, prop::option::of(0..1500_u64)).prop_map(|(n, ms)| Step::Release(n, ms)),
        2 => (0..4_usize).prop_map(Step::Revoke),
        1 => (0..3_u32).prop_map(Step::Reserve),
        2 => (0..3_u32).prop_map(Step::Unreserve),
        1 => Just(Step::Recreate),
    ];
    prop::collection::vec((step, -400..900_i64, -600..600_i64), 1..80)
}

/// Carries out a step. `leases` keeps each window that a holder has been told it may use.
fn take(
    rig: &mut Rig,
    leases: &mut Vec<Lease>,
    step: &Step,
    agent_now: u64,
) -> Result<(), ApiError> {
    let one = |worker: &u32| WorkerSet::from(*worker..=*worker);
    let recent = |back: &usize| leases.len().checked_sub(back + 1);
    match step {
        Step::Acquire { token, workers } => {
            let lease = rig.acquire(*token, *workers, agent_now)?;
            if !leases.contains(&lease) {
                assert!(leases.iter().all(|earlier| earlier.epoch < lease.epoch));
                leases.push(lease);
            }
        }
        Step::Renew(back) if let Some(index) = recent(back) => {
            let renewed = rig.renew(&leases[index], agent_now)?;
            assert!(renewed.not_after >= leases[index].not_after);
            leases[index] = renewed;
        }
        Step::Release(back, used) if let Some(index) = recent(back) => {
            let lease = &mut leases[index];
            let last = used.map(|ms| lease.not_before.unix_ms() - T0 + ms);
            rig.release(lease, last)?;
            let end = last.map(|ms| lease.layout.time_of(lease.layout.round_down(at(ms)).next()));
            lease.not_after = end.unwrap_or(lease.not_before).min(lease.not_after);
        }
        Step::Revoke(back) if let Some(index) = recent(back) => drop(rig.revoke(&leases[index])?),
        Step::Reserve(worker) => {
            drop(rig.run(Op::Reserve { pool: POOL.into(), workers: one(worker) })?)
        }
        Step::Unreserve(worker) => {
            let (workers, not_before) = (one(worker), at(agent_now));
            rig.run(Op::Unreserve { pool: POOL.into(), workers, not_before })?;
        }
        Step::Recreate => {
            let layout = rig.table.pools[POOL].layout;
            rig.run(Op::DeletePool { name: POOL.into() }).unwrap();
            rig.create(layout, "0-2").unwrap();
        }
        _ => {}
    }
    Ok(())
}

fn overlap(a: &Lease, b: &Lease) -> bool {
    a.workers.iter().any(|worker| b.workers.contains(worker))
        && a.not_before.max(b.not_before) < a.not_after.min(b.not_after)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn windows_never_overlap_and_a_refusal_changes_nothing(steps in steps(), coarse: bool, old: bool) {
        let layout = if coarse { Layout::SONYFLAKE } else { Layout::TWITTER };
        let format = if old { Format::V1 } else { Format::V2 };
        let mut rig = Rig::at_format(format, Without(None), layout, "0-2");
        rig.now = 100_000;
        let (mut leases, mut closed) = (Vec::new(), Vec::new());
        for (step, advance, skew) in &steps {
            rig.now = rig.now.saturating_add_signed(*advance);
            let (before, agent_now) = (rig.table.clone(), rig.now.saturating_add_signed(*skew));
            if take(&mut rig, &mut leases, step, agent_now).is_err() {
                prop_assert_eq!(&rig.table, &before);
            }
            for (index, lease) in leases.iter().enumerate() {
                prop_assert!(!leases[..index].iter().any(|earlier| overlap(earlier, lease)));
                prop_assert!(!(closed.contains(&index) && rig.is_open(lease)));
            }
            closed = (0..leases.len()).filter(|index| !rig.is_open(&leases[*index])).collect();
        }
        // Equality covers the indexes, which are not stored but built again.
        let stored = encode(rig.table.format, &Backup { taken_at: at(0), table: rig.table.clone() });
        prop_assert_eq!(crate::format::of(&stored), format);
        prop_assert_eq!(decode::<Backup>(&stored).unwrap().table, rig.table);
    }

    #[test]
    fn no_extreme_number_makes_it_panic(
        numbers in prop::array::uniform4(prop_oneof![Just(0), Just(u64::MAX), Just(T0), any::<u64>()]),
    ) {
        let [now, agent_now, ttl, last] = numbers;
        let mut rig = Rig::new("0-1");
        let lease = rig.acquire(1, 1, 0).unwrap();
        let time = WallTime::from_unix_ms;
        let mut body = Acquire::new(Token::from_bits(2), time(agent_now));
        (body.ttl_ms, body.workers) = (Some(ttl), Some(last as u32));
        for op in [
            Op::acquire(POOL.into(), body),
            Op::renew(POOL.into(), lease.epoch, Renew::new(token(&lease), time(agent_now))),
            Op::release(POOL.into(), lease.epoch, Release::new(token(&lease), Some(time(last)))),
            Op::Reserve { pool: POOL.into(), workers: set("1") },
            Op::Unreserve { pool: POOL.into(), workers: set("1"), not_before: time(last) },
        ] {
            let _ = rig.table.apply(rig.rules, &Command { now: time(now), op });
        }
        prop_assert!(!rig.is_open(&lease));
    }

    #[test]
    fn damaged_records_are_refused_without_a_panic(
        pick: prop::sample::Index,
        edits in prop::collection::vec((any::<prop::sample::Index>(), 1..=255_u8), 1..4),
    ) {
        use crate::simulation::decode::{backup, peer_message, samples, stored_record};
        static SAMPLES: LazyLock<Vec<(&str, Vec<u8>)>> = LazyLock::new(samples);
        let (_, sound) = pick.get(&SAMPLES).clone();
        let accepts = |bytes: &[u8]| backup(bytes) | stored_record(bytes) | peer_message(bytes);
        prop_assert!(accepts(&sound));
        let mut bytes = sound.clone();
        edits.iter().for_each(|(place, mask)| *place.get_mut(&mut bytes) ^= mask);
        prop_assert_eq!(accepts(&bytes), bytes == sound);
    }
}
