//! The true time of a simulated run.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flakelease_common::{Clock, MonoTime, WallTime};
use tokio::time::Instant;

use crate::origin::START;

/// Tokio's clock, which moves by whole milliseconds. Each monotonic reading is a microsecond later
/// than the last, so that the history has one order.
#[derive(Debug)]
pub(super) struct TrueClock {
    start: Instant,
    last_micros: AtomicU64,
}

impl TrueClock {
    pub(super) fn start() -> Self {
        Self { start: Instant::now(), last_micros: AtomicU64::new(0) }
    }
}

impl Clock for TrueClock {
    fn wall(&self) -> WallTime {
        START + self.start.elapsed()
    }

    fn mono(&self) -> MonoTime {
        let micros =
            (self.start.elapsed().as_micros() as u64).max(self.last_micros.load(Relaxed) + 1);
        self.last_micros.store(micros, Relaxed);
        MonoTime::default() + Duration::from_micros(micros)
    }
}
