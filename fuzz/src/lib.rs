//! What the fuzz targets share.

use std::alloc::{GlobalAlloc, Layout, System};
use std::path::Path;
use std::{fs, ptr};

/// Inputs are a few KiB long, so a larger block than this means that a length was trusted.
const MAX_ALLOCATION: usize = 64 << 20;

/// Refuses an outsize block, which aborts the run. libFuzzer's own limit needs a sanitizer.
struct Bounded;

#[global_allocator]
static ALLOCATOR: Bounded = Bounded;

// SAFETY: each call goes unchanged to the system's allocator, or fails with null, as any may.
unsafe impl GlobalAlloc for Bounded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > MAX_ALLOCATION {
            return ptr::null_mut();
        }
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: `block` came from `System`, with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Puts valid inputs in the target's corpus, which libFuzzer reads once `init` has run.
pub fn seed(target: &str, samples: impl IntoIterator<Item = impl AsRef<[u8]>>) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    fs::create_dir_all(&corpus).expect("the corpus folder can be made");
    for (index, sample) in samples.into_iter().enumerate() {
        fs::write(corpus.join(format!("sample-{index}")), sample).expect("a sample can be written");
    }
}

/// The same, with the coordinator's samples for the decoder of that name.
pub fn seed_from_coordinator(target: &str) {
    let samples = flakelease_coordinator::simulation::decode::samples().into_iter();
    seed(target, samples.filter(|(name, _)| *name == target).map(|(_, bytes)| bytes));
}
