//! IDs, worker sets, times and durations, as text.

use std::collections::BTreeSet;
use std::time::Duration;

use flakelease_common::{
    Id, IdKind, WallTime, WorkerId, WorkerSet, format_duration, parse_duration,
};
use proptest::prelude::*;

use crate::strategies::{at, seeded, text_from, up_to};

#[test]
fn a_kind_is_read_as_it_is_written_and_an_unknown_one_lists_the_choices() {
    for kind in [IdKind::Snowflake, IdKind::Uuid7, IdKind::Ulid] {
        assert_eq!(kind.to_string().to_uppercase().parse(), Ok(kind));
    }
    assert!("uuid4".parse::<IdKind>().unwrap_err().to_string().contains("uuid7 or ulid"));
}

#[test]
fn the_widest_worker_range_is_counted_without_being_listed() {
    assert_eq!("0-4294967295,7".parse::<WorkerSet>().unwrap().len(), 1 << 32);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_id_comes_back_from_text_json_and_bigint(number in up_to(i64::MAX as u64)) {
        let id = Id::try_from(number).unwrap();
        prop_assert_eq!(id.to_string().parse(), Ok(id));
        prop_assert_eq!(Id::try_from(i64::from(id)), Ok(id));
        let json = serde_json::to_string(&id).unwrap();
        prop_assert_eq!(&json, &format!("\"{number}\""));
        prop_assert_eq!(serde_json::from_str::<Id>(&json).unwrap(), id);
        prop_assert_eq!(serde_json::from_str::<Id>(&number.to_string()).unwrap(), id);
    }

    #[test]
    fn a_number_with_the_top_bit_set_is_no_id(low in up_to(i64::MAX as u64)) {
        let number = low | 1 << 63;
        prop_assert!(Id::try_from(number).is_err() && Id::try_from(number as i64).is_err());
        prop_assert!(number.to_string().parse::<Id>().is_err());
    }

    #[test]
    fn text_is_an_id_only_if_it_is_that_number(text in text_from(&["-", "+", "0", ".", "e", " "])) {
        let expected = text.parse::<i128>().ok().filter(|n| (0..=i64::MAX.into()).contains(n));
        prop_assert_eq!(text.parse::<Id>().ok().map(|id| i64::from(id).into()), expected);
    }

    #[test]
    fn a_worker_set_holds_just_the_workers_written(
        base in prop_oneof![Just(0), Just(u32::MAX - 70)],
        ranges in prop::collection::vec((0..=60_u32, 0..=10_u32), 0..8),
    ) {
        let ranges = ranges.iter().map(|(start, length)| (base + start, base + start + length));
        let text: Vec<_> = ranges.clone().map(|(first, last)| format!("{first} - {last}")).collect();
        let expected: BTreeSet<_> = ranges.flat_map(|(a, b)| a..=b).map(WorkerId::new).collect();
        let set: WorkerSet = text.join(", ").parse().unwrap();
        prop_assert!(set.iter().eq(expected.iter().copied()));
        prop_assert_eq!(set.len(), expected.len() as u64);
        for worker in (base..=base + 70).map(WorkerId::new) {
            prop_assert_eq!(set.contains(worker), expected.contains(&worker));
        }
        prop_assert_eq!(set, expected.into_iter().collect());
    }

    #[test]
    fn any_text_gives_an_error_or_a_worker_set_that_reads_back(
        text in text_from(&["-", ",", "–", " ", "0", "7", "4294967295"]),
    ) {
        if let Ok(set) = text.parse::<WorkerSet>() {
            prop_assert_eq!(set.to_string().parse(), Ok(set));
        }
    }

    #[test]
    fn a_time_comes_back_from_its_text_and_its_number(ms in 100_000_000_000..1_u64 << 47) {
        prop_assert_eq!(at(ms).to_string().parse(), Ok(at(ms)));
        prop_assert_eq!(ms.to_string().parse(), Ok(at(ms)));
    }

    #[test]
    fn a_duration_comes_back_from_its_text(ms in up_to(1 << 40)) {
        let duration = Duration::from_millis(ms);
        prop_assert_eq!(parse_duration(&format_duration(duration)), Ok(duration));
    }

    #[test]
    fn any_text_gives_a_time_or_a_duration_that_prints_or_an_error(
        text in text_from(&["2026-01-31", "9999-12-31", "T", "23:59:60", "Z", "-", "+", "s", "d", "y"]),
    ) {
        match text.parse::<WallTime>() {
            Ok(time) => prop_assert!(time.to_string().ends_with(['Z', ')'])),
            Err(error) => prop_assert!(!error.to_string().is_empty()),
        }
        match parse_duration(&text) {
            Ok(duration) => prop_assert!(parse_duration(&format_duration(duration)).is_ok()),
            Err(error) => prop_assert!(error.to_string().contains("is not a duration")),
        }
    }
}

#[test]
fn a_set_of_workers_gains_and_loses_one_as_a_plain_set_does() {
    let workers = [0, 1, 2, 3, u32::MAX - 1, u32::MAX].map(WorkerId::new);
    for (members, worker) in (0..64).flat_map(|bits| workers.map(|it| (bits, it))) {
        let members = (0..6).filter(|place| members >> place & 1 == 1).map(|it| workers[it]);
        let mut plain: BTreeSet<_> = members.collect();
        let set: WorkerSet = plain.iter().copied().collect();
        let (mut with, mut without) = (set.clone(), set);
        assert_eq!(without.remove(worker), plain.contains(&worker));
        assert_eq!(with.insert(worker), plain.insert(worker));
        assert_eq!(with, plain.iter().copied().collect());
        assert_eq!(without, plain.into_iter().filter(|it| *it != worker).collect());
    }
}
