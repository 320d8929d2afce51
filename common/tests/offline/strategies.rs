//! Inputs that several properties share.

use std::time::Duration;

use flakelease_common::{Id, Layout, Tick, WallTime, WorkerId};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub(crate) const PRESETS: [Layout; 5] =
    [Layout::TWITTER, Layout::DISCORD, Layout::INSTAGRAM, Layout::SONYFLAKE, Layout::JS53];

/// The same cases on every run, unless `PROPTEST_RNG_SEED` asks for others.
pub(crate) fn seeded() -> ProptestConfig {
    let mut config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    config
}

pub(crate) fn at(ms: u64) -> WallTime {
    WallTime::from_unix_ms(ms)
}

/// A preset, or any layout that can be made.
pub(crate) fn layout() -> impl Strategy<Value = Layout> {
    let fields = (2..=62_u32, 0..=31_u32, 1..=31_u32, any::<bool>());
    let tick_ms = prop_oneof![Just(1), 1..=10_000_u64];
    let custom = (fields, tick_ms, 0..4_000_000_000_000_u64).prop_filter_map(
        "the time field runs too long",
        |((time, worker, sequence, worker_is_lowest), tick_ms, origin)| {
            let time = time.min(64 - worker - sequence);
            let fields = match worker_is_lowest {
                true => format!("time:{time},sequence:{sequence},worker:{worker}"),
                false => format!("time:{time},worker:{worker},sequence:{sequence}"),
            };
            Layout::new(&fields, Some(Duration::from_millis(tick_ms)), Some(at(origin))).ok()
        },
    );
    prop_oneof![prop::sample::select(PRESETS.to_vec()), custom]
}

/// A number up to `max`, and often one of the ends.
pub(crate) fn up_to(max: u64) -> impl Strategy<Value = u64> {
    prop_oneof![1 => Just(0), 1 => Just(max), 4 => 0..=max]
}

/// Values that fit the fields of `layout`.
pub(crate) fn fields(layout: Layout) -> impl Strategy<Value = (Tick, WorkerId, u32)> {
    let tick = up_to(layout.end_tick().get() - 1).prop_map(Tick::new);
    let worker = up_to(layout.max_worker().get().into()).prop_map(|n| WorkerId::new(n as u32));
    (tick, worker, up_to((1 << layout.sequence_bits()) - 1).prop_map(|n| n as u32))
}

pub(crate) fn layout_and_id() -> impl Strategy<Value = (Layout, Id)> {
    layout().prop_flat_map(|layout| {
        fields(layout).prop_map(move |(tick, worker, sequence)| {
            (layout, layout.encode(tick, worker, sequence).unwrap())
        })
    })
}

/// Any text, or `pieces` strung together, which gets further into a parser.
pub(crate) fn text_from(pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        4 => prop::sample::select(pieces).prop_map(String::from),
        1 => (any::<u64>(), 0..64_u32).prop_map(|(number, shift)| (number >> shift).to_string()),
    ];
    let pieces = prop::collection::vec(piece, 0..14).prop_map(|pieces| pieces.concat());
    prop_oneof![1 => any::<String>(), 4 => pieces]
}
