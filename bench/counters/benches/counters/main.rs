//! Counters beside their peers, in one run. It prints Markdown tables. Linux only.
//!
//! ```sh
//! .ci/install redis-server redis-tools
//! .ci/postgres cargo bench --manifest-path bench/Cargo.toml -p bench-counters
//! ```
//!
//! Add `-- next` for only the first table, which needs neither server. The agents use the public
//! API, and take their segments from a real coordinator while they are measured.

mod databases;
#[path = "../../../sidecar/benches/sidecar/http.rs"]
mod http;

use std::hint::{black_box, spin_loop};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;

use flakelease_agent::{Agent, Counter};
use flakelease_coordinator::api::NewCounter;
use flakelease_coordinator::{Admin, InitOptions, Node, NodeConfig, Origin};

use crate::databases::{Postgres, Redis};
use crate::http::{Case, ROUND, Server, median};

const ROUNDS: usize = 15;
/// Enough that starting the threads is lost in it.
const CALLS: u32 = 4_000_000;
const PATH: &str = "/v1/counters/served";

/// On cache lines of its own, as the counter's cursor is.
#[repr(align(128))]
struct Bare(AtomicU64);

fn main() {
    let (runtime, data) = (tokio::runtime::Runtime::new().unwrap(), tempfile::tempdir().unwrap());
    let node = runtime.block_on(async {
        let mut config = NodeConfig::new(data.path());
        (config.listen, config.peer_listen) = ("127.0.0.1:0".into(), "127.0.0.1:0".into());
        let node = Node::start(config).await.unwrap();
        let admin = Admin::new([node.url()]).unwrap();
        admin.init(&InitOptions::new(Origin::FirstBoot)).await.unwrap();
        for name in ["embedded", "served"] {
            let mut counter = NewCounter::new(name);
            counter.max_rate = Some("1000000000/s".parse().unwrap());
            admin.create_counter(&counter).await.unwrap();
        }
        node
    });
    let agent = || Agent::builder([node.url()]).counters_only().connect_blocking().unwrap();
    embedded(&agent().counter("embedded"));
    if std::env::args().all(|argument| argument != "next") {
        served(agent());
    }
    runtime.block_on(node.shutdown());
}

/// Nanoseconds for each call, from the common start of `threads` to the end of the last.
fn cost(threads: u32, call: impl Fn() -> u64 + Sync) -> f64 {
    let waiting = AtomicUsize::new(threads as usize);
    let run = || {
        waiting.fetch_sub(1, Relaxed);
        while waiting.load(Relaxed) > 0 {
            spin_loop();
        }
        let started = Instant::now();
        (0..CALLS / threads).for_each(|_| _ = black_box(call()));
        started.elapsed()
    };
    let longest = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..threads).map(|_| scope.spawn(run)).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).max().unwrap()
    });
    longest.as_nanos() as f64 / f64::from(CALLS)
}

fn embedded(counter: &Counter) {
    let bare = Bare(AtomicU64::new(0));
    let (next, increment) = (|| counter.next().unwrap(), || bare.0.fetch_add(1, Relaxed));
    // The reserve starts small, and must grow to this rate first.
    (0..ROUNDS).for_each(|_| _ = cost(1, next));
    println!("| threads | `next`, ns | atomic increment, ns | ratio | target | met |");
    println!("|--:|--:|--:|--:|---|---|");
    for threads in [1, 2] {
        let rounds = [(); ROUNDS].map(|()| [cost(threads, next), cost(threads, increment)]);
        let [ours, theirs] = [0, 1].map(|at| median(rounds.iter().map(|round| round[at])));
        let ratio = median(rounds.iter().map(|[ours, theirs]| ours / theirs));
        let met = if ratio <= 1.5 { "yes" } else { "no" };
        println!("| {threads} | {ours:.2} | {theirs:.2} | {ratio:.2} | at most 1.5 | {met} |");
    }
}

fn served(agent: Agent) {
    let (postgres, redis) = (Postgres::prepare(), Redis::start());
    let bare = Server::start(async || http::bare(PATH).await);
    let sidecar = Server::start(async || http::sidecar(agent).await);
    println!("\n| server | connections | values/s | of the bare handler's rate |");
    println!("|---|--:|--:|--:|");
    for connections in [1, 32] {
        let [bare, sidecar] = [("bare axum handler", &bare), ("sidecar", &sidecar)]
            .map(|(name, server)| Case { name, server, path: PATH, count: 1, connections });
        // They take turns, so that a change in the machine's load falls on all of them.
        let rounds = [(); ROUNDS].map(|()| {
            [
                bare.round()[0],
                sidecar.round()[0],
                postgres.rate(connections),
                redis.rate(connections),
            ]
        });
        let names =
            [bare.name, sidecar.name, "PostgreSQL `nextval`", "Redis `INCR`, `appendfsync always`"];
        for (at, name) in names.into_iter().enumerate() {
            let rate = median(rounds.iter().map(|round| round[at]));
            let share = 100.0 * median(rounds.iter().map(|round| round[at] / round[0]));
            println!("| {name} | {connections} | {rate:.0} | {share:.0}% |");
        }
    }
    println!(
        "\nEach figure is the median of {ROUNDS} rounds, of {ROUND:?} for the first two servers."
    );
    println!("The sidecar's target is 80%. {}; {}.", postgres.version(), redis.version());
}
