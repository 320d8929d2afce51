//! UUIDv7 and ULID: IDs of 128 bits that sort by time, and need no cluster.
//!
//! Both are 48 bits of Unix milliseconds above a counter that starts at random in each
//! millisecond. While the clock stands still or is behind, the last millisecond is kept and the
//! counter goes on, so one process's IDs rise strictly whatever the clock does.

use std::sync::{Mutex, OnceLock, PoisonError};

use flakelease_common::WallTime;
use rand::rngs::{StdRng, SysRng};
use rand::{RngExt, SeedableRng};
use ulid::Ulid;
use uuid::Uuid;

use super::{fork, stopwatch};

const TIME_BITS: u32 = 48;
/// RFC 9562's longest counter. The 32 bits below it are drawn anew for each UUID.
const UUID_COUNTER_BITS: u32 = 42;
const ULID_COUNTER_BITS: u32 = 80;

/// Why no UUIDv7 or ULID was minted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[non_exhaustive]
pub enum OrderedIdError {
    /// A higher ID would need a wider counter or a wider time field.
    #[error("no higher ID is left in this millisecond; check the clock, and retry when it moves")]
    Overflow,
    /// The operating system gave no random bits.
    #[error("the operating system gave no random bits; check that getrandom is allowed")]
    NoRandomness,
}

/// A UUIDv7 (RFC 9562), higher than every one that this function gave before in this process.
///
/// ```
/// let (first, second) = (flakelease_agent::uuid7()?, flakelease_agent::uuid7()?);
/// assert!(first < second);
/// # Ok::<(), flakelease_agent::OrderedIdError>(())
/// ```
///
/// # Errors
/// After at least 2^41 in one millisecond, or if the clock is past the year 10889.
pub fn uuid7() -> Result<Uuid, OrderedIdError> {
    static STREAM: PerProcess = PerProcess::new();
    let now = stopwatch::wall();
    STREAM.with(|stream| stream.uuid7(now))
}

/// A ULID, higher than every one that this function gave before in this process. Within a
/// millisecond it is higher by one, so it can be guessed: do not use it as a secret.
///
/// ```
/// let (first, second) = (flakelease_agent::ulid()?, flakelease_agent::ulid()?);
/// assert!(first.to_string() < second.to_string());
/// # Ok::<(), flakelease_agent::OrderedIdError>(())
/// ```
///
/// # Errors
/// After at least 2^79 in one millisecond, or if the clock is past the year 10889.
pub fn ulid() -> Result<Ulid, OrderedIdError> {
    static STREAM: PerProcess = PerProcess::new();
    let now = stopwatch::wall();
    STREAM.with(|stream| stream.ulid(now))
}

/// A stream for this process, and none of it for a forked child: that would repeat its parent's
/// random bits, and could find the lock held by a thread that it does not have.
struct PerProcess {
    stream: Mutex<Option<Stream>>,
    child: OnceLock<Box<PerProcess>>,
}

impl PerProcess {
    const fn new() -> Self {
        Self { stream: Mutex::new(None), child: OnceLock::new() }
    }

    #[inline]
    fn with<T>(
        &self,
        mint: impl FnOnce(&mut Stream) -> Result<T, OrderedIdError>,
    ) -> Result<T, OrderedIdError> {
        let own = (1..fork::generation())
            .fold(self, |parent, _| parent.child.get_or_init(|| Box::new(Self::new())));
        match &mut *own.stream.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(stream) => mint(stream),
            unseeded => mint(Stream::seed(unseeded)?),
        }
    }
}

/// The last ID of one kind.
struct Stream {
    last: Option<(WallTime, u128)>,
    rng: StdRng,
}

impl Stream {
    #[cold]
    fn seed(slot: &mut Option<Self>) -> Result<&mut Self, OrderedIdError> {
        let rng = StdRng::try_from_rng(&mut SysRng).map_err(|_| OrderedIdError::NoRandomness)?;
        Ok(slot.insert(Self { last: None, rng }))
    }

    /// The next millisecond and counter.
    #[inline]
    fn advance(&mut self, now: WallTime, bits: u32) -> Result<(u64, u128), OrderedIdError> {
        let (time, counter) = match self.last {
            Some((time, counter)) if now <= time => (time, counter + 1),
            // The top bit starts clear, so that half of the range is always left.
            _ => (now, self.rng.random::<u128>() >> (129 - bits)),
        };
        if counter >> bits != 0 || time.unix_ms() >> TIME_BITS != 0 {
            return Err(OrderedIdError::Overflow);
        }
        self.last = Some((time, counter));
        Ok((time.unix_ms(), counter))
    }

    #[inline]
    fn uuid7(&mut self, now: WallTime) -> Result<Uuid, OrderedIdError> {
        let (ms, counter) = self.advance(now, UUID_COUNTER_BITS)?;
        // The counter's top 12 bits lie between the version and the variant.
        let (high, low) = (counter >> 30, counter & ((1 << 30) - 1));
        let bits =
            u128::from(ms) << 80 | high << 64 | low << 32 | u128::from(self.rng.random::<u32>());
        let builder = uuid::Builder::from_u128(bits).with_version(uuid::Version::SortRand);
        Ok(builder.with_variant(uuid::Variant::RFC4122).into_uuid())
    }

    #[inline]
    fn ulid(&mut self, now: WallTime) -> Result<Ulid, OrderedIdError> {
        let (ms, counter) = self.advance(now, ULID_COUNTER_BITS)?;
        Ok(Ulid::from_parts(ms, counter))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: WallTime = WallTime::from_unix_ms(1_645_557_742_000);

    fn stream(last: Option<(WallTime, u128)>) -> Stream {
        Stream { last, rng: StdRng::seed_from_u64(7) }
    }

    #[test]
    fn a_million_uuids_rise_on_a_frozen_clock() {
        let mut stream = stream(None);
        assert!((0..1_000_000).map(|_| stream.uuid7(NOW).unwrap()).is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn both_kinds_rise_over_a_backward_step_and_keep_the_last_time() {
        let times = [5, 5, 0, 1, 5, 6].map(|ms| WallTime::from_unix_ms(NOW.unix_ms() + ms));
        let (mut uuids, mut ulids) = (stream(None), stream(None));
        let uuids = times.map(|now| uuids.uuid7(now).unwrap());
        let ulids = times.map(|now| ulids.ulid(now).unwrap());
        assert!(uuids.is_sorted_by(|a, b| a < b) && ulids.is_sorted_by(|a, b| a < b));
        let expected = [5, 5, 5, 5, 5, 6].map(|ms| NOW.unix_ms() + ms);
        assert_eq!(ulids.map(|ulid| ulid.timestamp_ms()), expected);
        assert_eq!(uuids.map(|uuid| (uuid.as_u128() >> 80) as u64), expected);
    }

    #[test]
    fn a_uuid_keeps_its_version_and_its_order_when_the_counter_carries() {
        let mut stream = stream(Some((NOW, (1 << 30) - 2)));
        let uuids = [(); 3].map(|()| stream.uuid7(NOW).unwrap());
        assert!(uuids.is_sorted_by(|a, b| a < b));
        assert!(uuids[0].to_string().starts_with("017f22e2-79b0-7000-bfff-ffff"), "{uuids:?}");
        assert!(uuids[1].to_string().starts_with("017f22e2-79b0-7001-8000-0000"), "{uuids:?}");
    }

    #[test]
    fn overflow_is_an_error_until_the_clock_moves() {
        let mut uuids = stream(Some((NOW, (1 << UUID_COUNTER_BITS) - 1)));
        let mut ulids = stream(Some((NOW, (1 << ULID_COUNTER_BITS) - 1)));
        for now in [NOW, NOW, WallTime::from_unix_ms(1 << TIME_BITS)] {
            assert_eq!(uuids.uuid7(now), Err(OrderedIdError::Overflow));
            assert_eq!(ulids.ulid(now), Err(OrderedIdError::Overflow));
        }
        let later = WallTime::from_unix_ms(NOW.unix_ms() + 1);
        assert!(uuids.uuid7(later).is_ok() && ulids.ulid(later).is_ok());
    }
}
