//! Runtimes and signals.

use anyhow::{Context, Result};
use tokio::runtime::Builder;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Runs a command on one thread. A node does too: its work passes through one log, so more
/// threads add only hand-offs.
pub(crate) fn on_one_thread<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    run(Builder::new_current_thread(), command)
}

/// Runs a command whose work can spread.
pub(crate) fn on_all_cores<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    run(Builder::new_multi_thread(), command)
}

fn run<T>(mut builder: Builder, command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = builder.enable_all().build().context("cannot start the async runtime")?;
    let outcome = runtime.block_on(async {
        // Left alone, this signal ends the process without a word when a file reaches its size
        // limit. Once it is caught the write fails instead, and is reported like a full disk.
        let _caught = listen(SignalKind::from_raw(libc::SIGXFSZ))?;
        command.await
    });
    // A name lookup, or a write to a pipe that nobody drains, must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Once a snapshot's buffer has been freed, glibc takes all blocks up to that size from its heap,
/// and keeps them. A fixed threshold and one heap hand them back: a node is a tenth smaller.
pub(crate) fn keep_heap_small() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: these only set options of the allocator, and no other thread has started yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

fn listen(kind: SignalKind) -> Result<Signal> {
    signal(kind).context("cannot listen for signals")
}

/// SIGTERM and SIGINT. One that arrives after this is made is never missed.
#[derive(Debug)]
pub(crate) struct StopSignal {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignal {
    pub(crate) fn listen() -> Result<Self> {
        Ok(Self {
            terminate: listen(SignalKind::terminate())?,
            interrupt: listen(SignalKind::interrupt())?,
        })
    }

    pub(crate) async fn received(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }

    /// The outcome of `work`, or an error if a signal comes first.
    pub(crate) async fn interrupts<T>(&mut self, work: impl Future<Output = T>) -> Result<T> {
        tokio::select! {
            outcome = work => Ok(outcome),
            () = self.received() => anyhow::bail!("interrupted"),
        }
    }
}
