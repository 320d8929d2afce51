//! Which IDs a lease gives, and when.

use std::time::Duration;

use flakelease_common::{Id, Layout};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{at, holding, lease, lease_in, stepped, wall};
use crate::MintError;

#[test]
fn one_or_two_ids_a_tick_fill_every_shard_evenly() {
    for per_tick in [1, 2] {
        let mut agent = holding(lease(1, 0));
        let mut shards = [0_u32; 16];
        for ms in (0..2880).flat_map(|ms| std::iter::repeat_n(ms, per_tick)) {
            shards[(u64::from(agent.mint(at(ms)).unwrap().id) % 16) as usize] += 1;
        }
        let fair = 180 * per_tick as u32;
        assert!(shards.iter().all(|count| count.abs_diff(fair) < fair / 4), "{shards:?}");
        let even: u32 = shards.iter().step_by(2).sum();
        assert!(even.abs_diff(8 * fair) < fair / 2, "{shards:?}");
    }
}

#[test]
fn a_used_up_tick_does_not_wrap_and_the_next_is_given_whole() {
    let mut agent = holding(lease_in(Layout::TWITTER, &[3, 900]));
    let mut ids = vec![Id::default(); 10_000];
    assert!(agent.fill(at(0), &mut ids).unwrap() > 8192 - 256);
    let retry_after = Duration::from_millis(1);
    assert_eq!(agent.mint(at(0)), Err(MintError::TickUsedUp { retry_after }));
    assert_eq!(agent.fill(at(1), &mut ids), Ok(8192));
}

#[test]
fn one_reading_a_year_ahead_is_forgotten() {
    let mut agent = holding(lease(1, 0));
    assert_eq!(agent.mint(stepped(365 * 86_400_000, 1)), Err(MintError::LeaseExpired));
    let past_the_layout = stepped(100 * 365 * 86_400_000, 1);
    assert_eq!(agent.mint(past_the_layout), Err(MintError::LeaseExpired));
    assert!(agent.mint(at(2)).is_ok());
}

#[test]
fn a_clock_outside_the_time_field_gives_an_error_and_no_wrapped_id() {
    let layout = Layout::new("time:4,worker:29,sequence:31", None, Some(wall(100))).unwrap();
    let mut agent = holding(lease_in(layout, &[(1 << 29) - 1]));
    let by = Duration::from_millis(100);
    assert_eq!(agent.mint(at(0)), Err(MintError::ClockBehind { by }));
    let last = agent.mint(at(107)).unwrap().id;
    assert_eq!(layout.decode(last).unwrap().time, wall(107));
    assert_eq!(agent.mint(at(108)), Err(MintError::LayoutExhausted));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn ids_rise_and_carry_their_tick_and_a_leased_worker_in_any_layout(
        sequence_bits in 1..7_u32,
        worker_is_lowest: bool,
        tick_ms in 1..4_u64,
        workers in prop::collection::btree_set(0..32_u32, 1..5),
        steps in prop::collection::vec((-2..4_i64, 1..80_usize), 1..40),
    ) {
        let fields = match worker_is_lowest {
            true => format!("time:40,sequence:{sequence_bits},worker:5"),
            false => format!("time:40,worker:5,sequence:{sequence_bits}"),
        };
        let tick = Some(Duration::from_millis(tick_ms));
        let layout = Layout::new(&fields, tick, Some(wall(0))).unwrap();
        let mut agent = holding(lease_in(layout, &Vec::from_iter(workers.clone())));
        let (mut ms, mut all) = (0_u64, Vec::new());
        for (step, want) in steps {
            ms = ms.saturating_add_signed(step);
            let mut singly = agent.clone();
            let mut ids = vec![Id::default(); want];
            let count = agent.fill(at(ms), &mut ids).unwrap_or(0);
            for &id in &ids[..count] {
                let parts = layout.decode(id).unwrap();
                prop_assert_eq!(Some(parts.tick), layout.tick_at(wall(ms)));
                prop_assert!(workers.contains(&parts.worker.get()));
                let single = singly.mint(at(ms)).unwrap();
                prop_assert_eq!((single.id, single.worker), (id, parts.worker));
                all.push(id);
            }
        }
        prop_assert!(all.is_sorted_by(|a, b| a < b));
    }
}
