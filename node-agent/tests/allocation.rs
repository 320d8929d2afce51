//! A file of its own, since it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use flakelease_agent::{Id, testing};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

#[allow(unsafe_code)]
// SAFETY: each call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are those that this needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn minting_allocates_nothing_after_a_threads_first_call() {
    let (agent, mut ids) = (testing::agent(), vec![Id::default(); 20_000]);
    agent.next_id().unwrap();
    let before = ALLOCATIONS.get();
    assert!((0..20_000).all(|_| agent.next_id().is_ok()) && agent.fill(&mut ids).is_ok());
    assert!(before > 0 && ALLOCATIONS.get() == before);
}
