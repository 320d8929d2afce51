//! The system calls that `std` does not offer.
#![allow(unsafe_code)]

use std::process::Child;

/// Stops or continues a child, as SIGSTOP and SIGCONT do.
pub(crate) fn set_paused(child: &mut Child, paused: bool) {
    // Once a child has been waited for, its number may belong to another process.
    if matches!(child.try_wait(), Ok(None)) {
        let signal = if paused { libc::SIGSTOP } else { libc::SIGCONT };
        // SAFETY: kill takes no pointer.
        unsafe { libc::kill(child.id() as libc::pid_t, signal) };
    }
}

/// Has the kernel kill this process when its parent dies. A child also exits when its stdin
/// closes, but a paused one could not.
pub(crate) fn die_with_parent() {
    #[cfg(target_os = "linux")]
    // SAFETY: this request takes a signal number, and no pointer.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
    }
}

/// The most memory that this process has had resident, in bytes.
pub(crate) fn peak_memory() -> u64 {
    // SAFETY: rusage is made of integers, for which zero is valid, and it outlives the call.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 }
}
