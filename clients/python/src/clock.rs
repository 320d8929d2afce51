//! Clocks that Python can move. The agent's thread reads them with no lock and no call to Python.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI64, AtomicU64};
use std::time::Duration;

use flakelease_agent::{Clock as _, MonoTime, SystemClock, WallTime};
use pyo3::prelude::*;

/// Longer spans mean "for ever", and could overflow a deadline.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);

/// Python has checked that `seconds` is not negative.
pub(crate) fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).map_or(CENTURY, |span| span.min(CENTURY))
}

/// Seconds on the system's monotonic clock. Libraries that freeze time in tests do not reach it.
#[pyfunction]
pub(crate) fn monotonic() -> f64 {
    Duration::from_nanos(SystemClock.mono().nanos()).as_secs_f64()
}

/// The system's clocks if it is `running`, and else zero, plus an offset for each.
#[pyclass(frozen, module = "flakelease._native")]
#[derive(Clone, Debug)]
pub(crate) struct Clock {
    running: bool,
    offsets: Arc<Offsets>,
}

#[derive(Debug, Default)]
struct Offsets {
    wall_ms: AtomicI64,
    mono_ns: AtomicU64,
}

#[pymethods]
impl Clock {
    #[new]
    fn new(running: bool) -> Self {
        Self { running, offsets: Arc::default() }
    }

    fn wall_ms(&self) -> u64 {
        self.wall().unix_ms()
    }

    fn offset_ms(&self) -> i64 {
        self.offsets.wall_ms.load(SeqCst)
    }

    fn set_offset_ms(&self, offset_ms: i64) {
        self.offsets.wall_ms.store(offset_ms, SeqCst);
    }

    /// Moves both clocks forward.
    fn advance_ms(&self, ms: u64) {
        let Offsets { wall_ms, mono_ns } = &*self.offsets;
        let ns = ms.saturating_mul(1_000_000);
        let _ = mono_ns.fetch_update(SeqCst, SeqCst, |now| Some(now.saturating_add(ns)));
        let _ = wall_ms.fetch_update(SeqCst, SeqCst, |now| Some(now.saturating_add_unsigned(ms)));
    }
}

impl flakelease_agent::Clock for Clock {
    fn wall(&self) -> WallTime {
        let base = if self.running { SystemClock.wall().unix_ms() } else { 0 };
        WallTime::from_unix_ms(base.saturating_add_signed(self.offset_ms()))
    }

    fn mono(&self) -> MonoTime {
        let base = if self.running { SystemClock.mono() } else { MonoTime::default() };
        base + Duration::from_nanos(self.offsets.mono_ns.load(SeqCst))
    }
}
