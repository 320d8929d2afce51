//! Blocks a thread on a future. Tokio's own ways to do so panic inside a runtime, which is where
//! an agent is often dropped.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

pub(crate) fn block_on<F: Future>(future: F) -> F::Output {
    let mut future = pin!(future);
    loop {
        if let Some(output) = block_at_most(Duration::from_secs(3600), future.as_mut()) {
            return output;
        }
    }
}

pub(crate) fn block_at_most<F: Future>(limit: Duration, future: F) -> Option<F::Output> {
    // A task that has spent its budget would wait for the very scheduler that this blocks.
    let mut future = pin!(tokio::task::coop::unconstrained(future));
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let started = Instant::now();
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        thread::park_timeout(limit.checked_sub(started.elapsed())?);
    }
}
