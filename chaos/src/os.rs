//! The system calls that `std` does not offer.
#![allow(unsafe_code)]

use std::io::{self, Read, Write};
use std::process::Child;
use std::sync::OnceLock;

use flakelease_common::WallTime;

static SKEW: OnceLock<Box<dyn Fn(WallTime) -> WallTime + Send + Sync>> = OnceLock::new();

/// Has each reading of the time of day in this process go through `skew`, as libfaketime would.
/// It does nothing where libc cannot be replaced. The machine's own clock is never touched.
pub(crate) fn skew_system_clock(skew: impl Fn(WallTime) -> WallTime + Send + Sync + 'static) {
    if cfg!(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static"))) {
        SKEW.get_or_init(|| Box::new(skew));
    }
}

pub(crate) fn is_system_clock_skewed() -> bool {
    SKEW.get().is_some()
}

/// Takes the place of libc's function for all the code in this binary.
///
/// # Safety
/// `time` must be valid for a write, as for libc's.
#[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(
    clock: libc::clockid_t,
    time: *mut libc::timespec,
) -> libc::c_int {
    type Real = unsafe extern "C" fn(libc::clockid_t, *mut libc::timespec) -> libc::c_int;
    static REAL: OnceLock<Real> = OnceLock::new();
    // SAFETY: the name ends in a zero, and glibc's function of that name has this type.
    let real = REAL.get_or_init(|| unsafe {
        std::mem::transmute::<*mut libc::c_void, Real>(libc::dlsym(
            libc::RTLD_NEXT,
            c"clock_gettime".as_ptr(),
        ))
    });
    // SAFETY: the caller vouches for `time`.
    let status = unsafe { real(clock, time) };
    if let Some(skew) = SKEW.get().filter(|_| status == 0 && clock == libc::CLOCK_REALTIME) {
        // SAFETY: the same, and libc has just filled it in.
        let time = unsafe { &mut *time };
        let truth = time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000;
        let ms = skew(WallTime::from_unix_ms(truth)).unix_ms();
        time.tv_sec = (ms / 1000) as libc::time_t;
        time.tv_nsec = (ms % 1000 * 1_000_000) as libc::c_long + time.tv_nsec % 1_000_000;
    }
    status
}

/// Sends a signal to a child that leads a process group, and to all else in that group.
pub(crate) fn signal_group(child: &mut Child, signal: libc::c_int) {
    // Once a child has been waited for, its number may belong to another process.
    if matches!(child.try_wait(), Ok(None)) {
        // SAFETY: killpg takes no pointer.
        unsafe { libc::killpg(child.id() as libc::pid_t, signal) };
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

/// Runs `job` in a forked child, and gives its result. The job must need no lock that another
/// thread may hold, or the child is ended after a while with none.
pub(crate) fn in_forked_child(job: impl FnOnce() -> Option<u64>) -> io::Result<Option<u64>> {
    let (mut reader, mut writer) = io::pipe()?;
    // SAFETY: the child runs only the job and one write, and ends with no destructor.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: it takes no pointer.
        unsafe { libc::alarm(5) };
        let _ = job().map(|result| writer.write_all(&result.to_le_bytes()));
        // SAFETY: it takes no pointer.
        unsafe { libc::_exit(0) };
    }
    // SAFETY: a null status is allowed.
    if child < 0 || unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) } < 0 {
        return Err(io::Error::last_os_error());
    }
    drop(writer);
    let mut bytes = [0; 8];
    Ok(reader.read_exact(&mut bytes).ok().map(|()| u64::from_le_bytes(bytes)))
}
