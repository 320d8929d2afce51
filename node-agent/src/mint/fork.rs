//! Notices a fork. A child has a copy of its parent's cursor and random state, and would mint the
//! same IDs.
//!
//! Each process has a generation, higher than any of its ancestors'. It is kept in one word, which
//! a fork sets to zero in two ways:
//! - On Linux the word is on a `MADV_WIPEONFORK` page. That covers `_Fork` and a raw `clone`.
//! - A `pthread_atfork` handler clears it too, for systems that lack or ignore that advice.
//!
//! Asking for the process ID instead would cost a system call for each ID. Nothing here takes a
//! lock, since a child could inherit it while it is held.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::sync::atomic::{AtomicPtr, AtomicU32};

/// Stands in for the word until the first call of [`generation`]. It is always zero.
static UNWATCHED: AtomicU32 = AtomicU32::new(0);
static WORD: AtomicPtr<AtomicU32> = AtomicPtr::new(ptr::from_ref(&UNWATCHED).cast_mut());

/// The word with this process's generation. It stays the same one after a call of [`generation`].
#[inline]
pub(crate) fn word() -> &'static AtomicU32 {
    // SAFETY: `WORD` only ever holds a `&'static AtomicU32`.
    unsafe { &*WORD.load(Acquire) }
}

/// Whether this is still the process that was given `generation`.
#[inline]
pub(crate) fn is_current(generation: u32) -> bool {
    word().load(Acquire) == generation
}

/// This process's generation, from 1 up.
#[inline]
pub(crate) fn generation() -> u32 {
    match word().load(Acquire) {
        0 => begin_generation(),
        generation => generation,
    }
}

/// Of threads that race here, the first to write the word decides for all.
#[cold]
fn begin_generation() -> u32 {
    /// A child inherits this, so it counts on from its ancestors.
    static HIGHEST: AtomicU32 = AtomicU32::new(0);
    let unwatched = ptr::from_ref(&UNWATCHED).cast_mut();
    if WORD.load(Acquire) == unwatched {
        static PLAIN: AtomicU32 = AtomicU32::new(0);
        clear_at_fork();
        let watched = ptr::from_ref(wiped_page().unwrap_or(&PLAIN)).cast_mut();
        let _first = WORD.compare_exchange(unwatched, watched, AcqRel, Acquire);
    }
    let ours = HIGHEST.fetch_add(1, AcqRel) + 1;
    word().compare_exchange(0, ours, AcqRel, Acquire).err().unwrap_or(ours)
}

#[cfg(unix)]
fn clear_at_fork() {
    extern "C" fn in_child() {
        word().swap(0, AcqRel);
    }
    // SAFETY: the handler only uses atomics, which is allowed in the child of a threaded process.
    let failed = unsafe { libc::pthread_atfork(None, None, Some(in_child)) } != 0;
    assert!(!failed, "out of memory while registering a fork handler");
}

#[cfg(not(unix))]
fn clear_at_fork() {}

/// A word on a page of its own. A kernel before 4.14 refuses the advice, and leaves a plain page.
#[cfg(any(target_os = "linux", target_os = "android"))]
fn wiped_page() -> Option<&'static AtomicU32> {
    use libc::{MADV_WIPEONFORK, MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE};
    let (len, access) = (size_of::<AtomicU32>(), PROT_READ | PROT_WRITE);
    // SAFETY: the mapping is new, zeroed, aligned to a page, and never unmapped. Both calls round
    // `len` up to that one page.
    unsafe {
        let page = libc::mmap(ptr::null_mut(), len, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        (page != MAP_FAILED).then(|| {
            libc::madvise(page, len, MADV_WIPEONFORK);
            AtomicU32::from_ptr(page.cast())
        })
    }
}

#[cfg(not(any(target_os = "linux", target_os = "android")))]
fn wiped_page() -> Option<&'static AtomicU32> {
    None
}
