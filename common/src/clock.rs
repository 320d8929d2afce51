//! The one module that reads the operating system's clocks.

use std::fmt::Debug;
use std::time::{SystemTime, UNIX_EPOCH};

use crate::{MonoTime, WallTime};

/// A source of time. Supply your own to test what happens when clocks step, drift or freeze.
pub trait Clock: Debug + Send + Sync + 'static {
    /// The time of day. It may step either way.
    fn wall(&self) -> WallTime;

    /// A time that never steps back, and that counts while the machine is suspended.
    fn mono(&self) -> MonoTime;
}

/// The operating system's clocks.
#[derive(Clone, Copy, Debug, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    /// Read through `std`, so that tools that interpose on libc, such as libfaketime, reach it.
    #[inline]
    fn wall(&self) -> WallTime {
        WallTime::default() + SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    #[inline]
    fn mono(&self) -> MonoTime {
        monotonic_with_suspend()
    }
}

/// `Instant` stands still during a suspend on Linux and macOS, and would keep a lease alive
/// through it.
#[cfg(unix)]
#[allow(unsafe_code)]
#[inline]
fn monotonic_with_suspend() -> MonoTime {
    #[cfg(any(target_os = "linux", target_os = "android"))]
    const CLOCK: libc::clockid_t = libc::CLOCK_BOOTTIME;
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    const CLOCK: libc::clockid_t = libc::CLOCK_MONOTONIC;

    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid timespec that outlives the call, which writes nothing else.
    let failed = unsafe { libc::clock_gettime(CLOCK, &mut now) } != 0;
    // A clock that cannot be read is past every deadline.
    MonoTime::from_nanos(if failed {
        u64::MAX
    } else {
        now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
    })
}

#[cfg(not(unix))]
fn monotonic_with_suspend() -> MonoTime {
    static START: std::sync::LazyLock<std::time::Instant> =
        std::sync::LazyLock::new(std::time::Instant::now);
    MonoTime::default() + START.elapsed()
}
