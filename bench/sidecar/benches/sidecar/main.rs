//! The sidecar beside a bare axum handler, over loopback HTTP with keep-alive. Linux only.
//!
//! Each server has one thread, and the load has another. The agent is the real generator, with
//! one worker of the `twitter` layout, under a lease that needs no cluster.

mod http;

use crate::http::{Case, ROUND, Server, median};

const ROUNDS: usize = 15;

fn main() {
    let (bare, sidecar) = (
        Server::start(async || http::bare("/v1/ids").await),
        Server::start(async || http::sidecar(flakelease_agent::testing::agent()).await),
    );
    let case = |name, server, count, connections| Case {
        name,
        server,
        path: "/v1/ids",
        count,
        connections,
    };
    let cases = [
        case("bare axum handler", &bare, 1, 32),
        case("sidecar, single IDs", &sidecar, 1, 32),
        case("sidecar, batches of 1,000", &sidecar, 1000, 1),
        case("sidecar, batches of 1,000", &sidecar, 1000, 8),
    ];
    // The cases take turns, so that a change in the machine's load falls on all of them.
    let rounds: Vec<_> = (0..ROUNDS).map(|_| cases.each_ref().map(Case::round)).collect();

    println!("| server | connections | requests/s | M IDs/s | server CPU per request, µs |");
    println!("|---|--:|--:|--:|--:|");
    for (index, Case { name, count, connections, .. }) in cases.iter().enumerate() {
        let [rate, cpu] = [0, 1].map(|at| median(rounds.iter().map(|round| round[index][at])));
        let ids = rate * *count as f64 / 1e6;
        println!("| {name} | {connections} | {rate:.0} | {ids:.2} | {cpu:.1} |");
    }
    let [rate, cpu] = [0, 1].map(|at| median(rounds.iter().map(|r| r[1][at] / r[0][at])) * 100.0);
    println!(
        "\nSingle IDs come at {rate:.0}% of the bare handler's rate, for {cpu:.0}% of its CPU."
    );
    println!("Each figure is the median of {ROUNDS} rounds of {ROUND:?}.");
}
