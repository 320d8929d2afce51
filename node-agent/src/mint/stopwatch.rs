//! Tells that a reading of the system clock is still good, for less than it costs to read again.
//!
//! The processor's cycle counter never supplies a time here. It only answers "have fewer than so
//! many nanoseconds passed since that reading?", and every doubt gives a no:
//! - A [`Span`] has two edges, so a counter that was reset, or that ran on through a pause, falls
//!   outside it.
//! - It is used only where Linux has found the counters of all processors to be in step.
//! - The counter's rate is measured between the readings that are made anyway, from below, and the
//!   lower of the last two figures counts. One jump of the counter cannot lengthen a span, and
//!   there is nothing to calibrate at start-up.
//! - No span exceeds [`LONGEST`]. That bounds what the counter cannot see: a step of the wall
//!   clock, or a suspend through which it stood still.
//!
//! Uniqueness rests on none of this: a span only lets a thread stay in a tick that it has checked.

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use flakelease_common::{Clock, SystemClock, WallTime};

use super::generator::Now;

const LONGEST: Duration = Duration::from_micros(50);
/// Over a shorter time, the cost of the readings themselves would swamp the rate.
const SHORTEST_SAMPLE: Duration = Duration::from_micros(5);
/// Rates are cycles per nanosecond, times two to this power.
const RATE_SHIFT: u32 = 16;

thread_local! {
    static STOPWATCH: RefCell<Stopwatch> = const { RefCell::new(Stopwatch::new()) };
    static LAST_WALL: Cell<(WallTime, Span)> =
        const { Cell::new((WallTime::from_unix_ms(0), Span { start: 0, cycles: 0 })) };
}

/// Whether the counter runs at one rate in every power state, and is the same on every processor.
pub(crate) fn is_supported() -> bool {
    static SUPPORTED: LazyLock<bool> = LazyLock::new(counter::is_steady);
    *SUPPORTED
}

/// The system's wall clock, which is read again only when its millisecond may have ended.
#[inline]
pub(crate) fn wall() -> WallTime {
    match LAST_WALL.get() {
        (wall, span) if span.holds_now() => wall,
        _ => read_wall(),
    }
}

fn read_wall() -> WallTime {
    if !is_supported() {
        return SystemClock.wall();
    }
    let reading = Reading::take();
    let wall = reading.now.wall;
    LAST_WALL.set((wall, reading.span(reading.until(wall + Duration::from_millis(1)))));
    wall
}

/// A range of the cycle counter.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    start: u64,
    cycles: u64,
}

impl Span {
    #[inline]
    pub(crate) fn holds_now(self) -> bool {
        self.holds(counter::read())
    }

    #[inline]
    fn holds(self, count: u64) -> bool {
        count.wrapping_sub(self.start) < self.cycles
    }
}

/// The system's clocks, read between two readings of the counter.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
    before: u64,
    since_1970: Duration,
    pub(crate) now: Now,
    after: u64,
}

impl Reading {
    /// Reads the wall clock as [`SystemClock`] does, but keeps its nanoseconds.
    pub(crate) fn take() -> Self {
        let before = counter::read();
        let since_1970 = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        let now = Now { wall: WallTime::default() + since_1970, mono: SystemClock.mono() };
        Self { before, since_1970, now, after: counter::read() }
    }

    /// How long after this reading the wall clock shows `time`.
    pub(crate) fn until(&self, time: WallTime) -> Duration {
        Duration::from_millis(time.unix_ms()).saturating_sub(self.since_1970)
    }

    /// A span that starts at this reading, and surely ends within `limit` of it.
    pub(crate) fn span(&self, limit: Duration) -> Span {
        STOPWATCH.with_borrow_mut(|stopwatch| stopwatch.span(self, limit))
    }
}

/// One thread's measure of the counter.
#[derive(Debug)]
struct Stopwatch {
    previous: Option<Reading>,
    rates: [u64; 2],
}

impl Stopwatch {
    const fn new() -> Self {
        Self { previous: None, rates: [0; 2] }
    }

    fn span(&mut self, reading: &Reading, limit: Duration) -> Span {
        self.learn(reading);
        let nanos = limit.min(LONGEST).as_nanos() as u64;
        let cycles = nanos.saturating_mul(self.rates[0].min(self.rates[1])) >> RATE_SHIFT;
        // An eighth is held back, since a time daemon may start to slew the clock by a tenth.
        Span { start: reading.before, cycles: cycles - cycles.div_ceil(8) }
    }

    fn learn(&mut self, reading: &Reading) {
        if let Some(previous) = &self.previous {
            let by_wall = reading.since_1970.saturating_sub(previous.since_1970);
            let elapsed = by_wall.max(reading.now.mono.since(previous.now.mono));
            if elapsed < SHORTEST_SAMPLE {
                return;
            }
            let cycles = reading.before.saturating_sub(previous.after);
            let nanos = u64::try_from(elapsed.as_nanos()).unwrap_or(u64::MAX);
            self.rates = [self.rates[1], cycles.saturating_mul(1 << RATE_SHIFT) / nanos];
        }
        self.previous = Some(*reading);
    }
}

#[cfg(target_arch = "x86_64")]
mod counter {
    use std::arch::x86_64::{__cpuid, _rdtsc};

    #[allow(unsafe_code)]
    #[inline]
    pub(super) fn read() -> u64 {
        // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
        unsafe { _rdtsc() }
    }

    pub(super) fn is_steady() -> bool {
        const POWER_LEAF: u32 = 0x8000_0007;
        const INVARIANT_TSC: u32 = 1 << 8;
        // The kernel drops the counter from this list when it finds it unstable or out of step.
        const SOURCES: &str = "/sys/devices/system/clocksource/clocksource0/available_clocksource";
        let sources = std::fs::read_to_string(SOURCES).unwrap_or_default();
        sources.split_whitespace().any(|source| source == "tsc")
            && __cpuid(0x8000_0000).eax >= POWER_LEAF
            && __cpuid(POWER_LEAF).edx & INVARIANT_TSC != 0
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod counter {
    pub(super) fn read() -> u64 {
        0
    }

    pub(super) fn is_steady() -> bool {
        false
    }
}

#[cfg(test)]
mod tests {
    use flakelease_common::MonoTime;

    use super::*;

    const CYCLES_PER_US: u64 = 3000;

    /// A reading `us` microseconds in, on a counter that is `jump` cycles ahead.
    fn reading(us: u64, jump: u64) -> Reading {
        let now = Now { mono: MonoTime::from_nanos(us * 1000), ..Now::default() };
        let before = us * CYCLES_PER_US + jump;
        Reading { before, since_1970: Duration::from_micros(us), now, after: before + 200 }
    }

    fn warmed() -> Stopwatch {
        let mut stopwatch = Stopwatch::new();
        for us in [100, 200] {
            assert_eq!(stopwatch.span(&reading(us, 0), LONGEST).cycles, 0, "no rate is known");
        }
        stopwatch
    }

    #[test]
    fn a_span_ends_before_its_limit_and_has_a_lower_edge() {
        for (limit, most) in [(0, 0), (10, 10), (1000, 50)] {
            let span = warmed().span(&reading(300, 0), Duration::from_micros(limit));
            assert!(!span.holds((300 + most) * CYCLES_PER_US));
            assert_eq!(span.holds((300 + most / 2) * CYCLES_PER_US), limit > 0);
            assert!(!span.holds(300 * CYCLES_PER_US - 1) && !span.holds(0));
        }
    }

    #[test]
    fn a_jump_of_the_counter_does_not_lengthen_a_span() {
        let mut stopwatch = warmed();
        for us in [300, 400, 500] {
            let span = stopwatch.span(&reading(us, 1 << 40), LONGEST);
            assert!((1..50 * CYCLES_PER_US).contains(&span.cycles), "{span:?}");
        }
    }

    #[test]
    fn a_counter_that_was_reset_is_not_trusted_until_it_is_measured_again() {
        let mut stopwatch = warmed();
        let spans = [300, 400, 500].map(|us| {
            let before = (us - 300) * CYCLES_PER_US;
            stopwatch.span(&Reading { before, after: before, ..reading(us, 0) }, LONGEST).cycles > 0
        });
        assert_eq!(spans, [false, false, true]);
    }

    #[test]
    fn a_wall_clock_that_runs_fast_shortens_the_span() {
        let mut stopwatch = Stopwatch::new();
        let [.., span] = [100, 200, 300].map(|us| {
            let since_1970 = Duration::from_micros(us * 10);
            stopwatch.span(&Reading { since_1970, ..reading(us, 0) }, LONGEST)
        });
        assert!((1..5 * CYCLES_PER_US).contains(&span.cycles), "{span:?}");
    }

    #[test]
    fn a_reading_is_used_again_only_within_its_millisecond() {
        let (started, mut reused) = (std::time::Instant::now(), 0);
        while reused < 200_000 {
            let (before, (_, kept)) = (SystemClock.wall(), LAST_WALL.get());
            let time = wall();
            assert!((before..=SystemClock.wall()).contains(&time), "{time} after {before}");
            if !is_supported() {
                return assert_eq!(LAST_WALL.get().1.cycles, 0);
            }
            reused += u32::from(LAST_WALL.get().1.start == kept.start);
            assert!(started.elapsed().as_secs() < 60, "only {reused} readings were used again");
        }
    }
}
