//! A file of its own, since it replaces the allocator.

mod segments;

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

#[test]
fn a_counter_allocates_nothing_while_the_agent_holds_values() {
    let ((counter, _server), mut batch) = (segments::counter(), vec![0; 10_000]);
    counter.fill(&mut batch).unwrap();
    // The reserve is then as large as that batch, and in several segments.
    while counter.held() < 5000 {
        counter.next().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let before = ALLOCATIONS.get();
    assert!((0..4000).all(|_| counter.next().is_ok()) && counter.fill(&mut batch[..1000]).is_ok());
    assert_eq!(ALLOCATIONS.get(), before);
}
