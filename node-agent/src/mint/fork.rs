//! Notices a fork. A child has a copy of its parent's cursor and random state, and would mint the
//! same IDs.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

static DEPTH: AtomicU32 = AtomicU32::new(0);

/// How many forks lie between this process and the one that first called [`watch`]. Asking for
/// the process ID instead would cost a system call for each ID.
#[inline]
pub(crate) fn depth() -> u32 {
    DEPTH.load(Relaxed)
}

/// Starts counting forks, and gives the present depth.
#[cfg(unix)]
#[allow(unsafe_code)]
#[inline]
pub(crate) fn watch() -> u32 {
    extern "C" fn in_child() {
        DEPTH.fetch_add(1, Relaxed);
    }
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    REGISTERED.call_once(|| {
        // SAFETY: the handler does one atomic addition, which is allowed in the child of a
        // threaded process.
        let failed = unsafe { libc::pthread_atfork(None, None, Some(in_child)) } != 0;
        assert!(!failed, "out of memory while registering a fork handler");
    });
    depth()
}

#[cfg(not(unix))]
pub(crate) fn watch() -> u32 {
    depth()
}
