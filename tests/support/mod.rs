//! Runs the real `flakelease` binary: once, as a server, or as a whole cluster.
//!
//! ```ignore
//! let mut cluster = Cluster::start(3);
//! cluster.cli("pool create small --range 0-7").run().ok();
//! let leader = cluster.leader();
//! cluster.node(leader).kill();
//! assert_eq!(ids(&cluster.cli("mint -n 5 --pool small").run().ok()).len(), 5);
//! ```

#![allow(unreachable_pub, reason = "a test program exports nothing")]

mod cluster;
mod fake_clock;
mod http;
mod load;
mod mock;
mod process;

use std::net::SocketAddr;
use std::time::{Duration, Instant};

pub use cluster::{Cluster, Node};
pub use fake_clock::FakeClock;
pub use http::{Answer, http, request};
pub use load::{Load, assert_distinct, assert_rising};
pub use mock::Mock;
pub use process::{Outcome, Process, Run, flakelease, flakelease_at, this_build};

/// How long anything may take. Only a failing test waits this long.
pub const TIME_LIMIT: Duration = Duration::from_secs(60);

/// Asks `probe` until it has an answer.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = probe() {
            return answer;
        }
        assert!(start.elapsed() < TIME_LIMIT, "gave up waiting for {what}");
        std::thread::sleep(
            (start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
}

/// Waits until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// A loopback address that no other test gets, even while its server is down for a restart.
///
/// All of 127.0.0.0/8 is loopback on Linux, so each test process takes a host made from its pid.
/// The ports lie below those that the kernel gives to outgoing connections.
#[cfg(target_os = "linux")]
pub fn free_address() -> SocketAddr {
    use std::sync::atomic::{AtomicU16, Ordering};

    static NEXT_PORT: AtomicU16 = AtomicU16::new(20_000);
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    let host = [127, 64 + high, middle, low];
    // Something else on the machine may listen on every address.
    std::iter::repeat_with(|| SocketAddr::from((host, NEXT_PORT.fetch_add(1, Ordering::Relaxed))))
        .take(1000)
        .find(|address| std::net::TcpListener::bind(address).is_ok_and(closed))
        .expect("a free port")
}

/// Stops a probe listening at once. Dropping it is not enough: a child that another thread is
/// starting holds a copy of every socket until it executes its program.
#[cfg(target_os = "linux")]
fn closed(probe: std::net::TcpListener) -> bool {
    std::net::TcpStream::from(std::os::fd::OwnedFd::from(probe))
        .shutdown(std::net::Shutdown::Both)
        .is_ok()
}

/// A loopback address that was free a moment ago.
#[cfg(not(target_os = "linux"))]
pub fn free_address() -> SocketAddr {
    std::net::TcpListener::bind("127.0.0.1:0").and_then(|port| port.local_addr()).unwrap()
}

/// The IDs that `mint` printed.
#[track_caller]
pub fn ids(lines: &str) -> Vec<u64> {
    lines.lines().map(|line| line.parse().expect("one ID a line")).collect()
}

/// This machine's wall clock, in Unix milliseconds.
pub fn now_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64
}
