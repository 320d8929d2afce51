//! Keys in the order in which a fleet's rows reach the database.
//!
//! Time is simulated and randomness is seeded, so every machine builds the same indexes.

use flakelease_common::{Layout, WallTime, WorkerId};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use ulid::Ulid;
use uuid::{Builder, Uuid};

const START_US: u64 = 1_767_225_600_000_000;
/// 50,000 rows a second.
const ROW_GAP_US: u64 = 20;

#[derive(Clone, Copy)]
pub enum Key {
    Uuid4,
    Uuid7,
    UlidAsUuid,
    UlidAsText,
    Snowflake,
}

impl Key {
    pub fn column_type(self) -> &'static str {
        match self {
            Self::Uuid4 | Self::Uuid7 | Self::UlidAsUuid => "uuid",
            Self::UlidAsText => "text",
            Self::Snowflake => "bigint",
        }
    }
}

/// One process. Like the real generators, it counts up from a random start within a millisecond.
#[derive(Default)]
struct Writer {
    clock_offset_us: u64,
    ms: u64,
    start: u128,
    count: u32,
}

/// Each row comes from one of `writers`, at random. Each has a clock that is off by a fixed
/// amount, up to `spread_ms`.
pub fn keys(key: Key, writers: u32, spread_ms: u64) -> impl Iterator<Item = String> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let offset = |_| rng.random_range(0..=spread_ms * 1000);
    let fleet = (0..writers).map(offset);
    let mut fleet: Vec<_> =
        fleet.map(|clock_offset_us| Writer { clock_offset_us, ..Writer::default() }).collect();
    (0..).map(move |row| {
        let worker = rng.random_range(0..writers);
        let writer = &mut fleet[worker as usize];
        let ms = (START_US + row * ROW_GAP_US + writer.clock_offset_us) / 1000;
        if ms == writer.ms {
            writer.count += 1;
        } else {
            (writer.ms, writer.start, writer.count) = (ms, rng.random::<u128>() >> 48, 0);
        }
        let low = writer.start + u128::from(writer.count);
        match key {
            Key::Uuid4 => Builder::from_random_bytes(rng.random()).into_uuid().to_string(),
            Key::Uuid7 => {
                let low = low.to_be_bytes()[6..].try_into().expect("10 of 16 bytes");
                Builder::from_unix_timestamp_millis(ms, &low).into_uuid().to_string()
            }
            Key::UlidAsUuid => Uuid::from_bytes(Ulid::from_parts(ms, low).to_bytes()).to_string(),
            Key::UlidAsText => Ulid::from_parts(ms, low).to_string(),
            Key::Snowflake => {
                let tick = Layout::TWITTER.round_down(WallTime::from_unix_ms(ms));
                let sequence = u32::from(writer.start as u8) + writer.count;
                let id = Layout::TWITTER.encode(tick, WorkerId::new(worker), sequence);
                id.expect("50 rows fit in a tick").to_string()
            }
        }
    })
}
