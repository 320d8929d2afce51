//! The origins of a run's layouts, and the true time of a simulated run.

use std::time::Duration;

use flakelease_common::{Layout, WallTime};

/// Far enough back for a clock that is a year behind.
pub(crate) const ORIGIN: WallTime = WallTime::from_unix_ms(1_600_000_000_000);
/// The true time at which every simulated run starts: 2026-01-01.
pub(crate) const START: WallTime = WallTime::from_unix_ms(1_767_225_600_000);

/// `layout`, which has `fields`, with its origin moved by the whole ticks in `span`.
pub(crate) fn shifted(
    layout: Layout,
    fields: &str,
    span: Duration,
    shift: fn(WallTime, Duration) -> WallTime,
) -> Layout {
    let whole = layout.tick() * (span.as_micros() / layout.tick().as_micros()) as u32;
    Layout::new(fields, Some(layout.tick()), Some(shift(layout.origin(), whole)))
        .expect("only the origin differs")
}
