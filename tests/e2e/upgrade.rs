//! This build beside the released one, on real processes. `.ci/upgrade` builds the released binary,
//! names it in `RELEASED_FLAKELEASE`, and runs these tests.
//!
//! - `rolling` upgrades a cluster under load, as `docs/upgrading.md` does.
//! - `clients` uses each release's agents and commands on the other's cluster.
//! - `formats` founds, restores and refuses across the two releases.
//! - `tables` checks that one log gives one table on both.

mod clients;
mod formats;
mod rolling;
mod tables;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use flakelease_agent::Agent;
use serde_json::Value;

use self::Release::{New, Old};
use crate::support::{
    Cluster, Load, Node, Process, Run, flakelease_at, free_address, request, this_build, wait_until,
};

/// The released binary, or this build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Release {
    Old,
    New,
}

impl Release {
    fn program(self) -> &'static Path {
        static RELEASED: LazyLock<PathBuf> = LazyLock::new(|| {
            let path = std::env::var_os("RELEASED_FLAKELEASE").expect("RELEASED_FLAKELEASE is set");
            let path = std::fs::canonicalize(path).expect("RELEASED_FLAKELEASE names a file");
            let version = flakelease_at(&path, "--version").run().ok();
            assert_eq!(version.trim(), format!("flakelease {}", Old.version()));
            path
        });
        match self {
            Old => &RELEASED,
            New => this_build(),
        }
    }

    fn version(self) -> &'static str {
        match self {
            Old => "0.1.0",
            New => env!("CARGO_PKG_VERSION"),
        }
    }

    /// One of this release's commands, aimed at `cluster`.
    fn cli(self, cluster: &Cluster, words: &str) -> Command {
        cluster.cli_at(self.program(), words)
    }

    /// Starts a node that is not running on this release.
    fn start(self, node: &mut Node) {
        node.program = self.program().to_owned();
        node.start();
    }
}

/// One running node of each of `releases`, in no cluster yet.
fn unformed(releases: &[Release], serve_flags: &str) -> Cluster {
    let mut cluster = Cluster::stopped(releases.len());
    for (node, release) in cluster.nodes.iter_mut().zip(releases) {
        node.flags.extend(serve_flags.split_whitespace().map(String::from));
        release.start(node);
    }
    cluster
}

/// The same, after a first boot by the first node's release.
fn founded(releases: &[Release], serve_flags: &str) -> Cluster {
    let cluster = unformed(releases, serve_flags);
    releases[0].cli(&cluster, "cluster init --first-boot").run().ok();
    cluster
}

/// Stops a node as an operator would, starts it on `release`, and waits until it is ready.
fn restart(node: &mut Node, release: Release) {
    node.terminate().ok();
    release.start(node);
    node.wait_until_ready();
}

/// One of this build's commands, aimed at one node alone.
fn ask(cluster: &Cluster, node: usize, words: &str) -> Command {
    cluster.cli(&format!("{words} --endpoints {}", cluster.nodes[node].url()))
}

fn lead(cluster: &Cluster, node: usize) {
    let command = format!("member lead {}", cluster.nodes[node].name);
    wait_until(&command, || cluster.cli(&command).run().code == Some(0));
}

/// Waits until `node`'s status has a piece of advice that holds `text`.
#[track_caller]
fn assert_advises(node: &Node, text: &str) {
    wait_until(&format!("the advice {text:?}"), || {
        let advice = node.get("/v1/status").ok()["advice"].take();
        advice.as_array().unwrap().iter().any(|advice| advice.as_str().unwrap().contains(text))
    });
}

/// Demands that `cluster upgrade`, asked of `node`, is refused for exactly the members `names`.
#[track_caller]
fn assert_upgrade_waits_for(cluster: &Cluster, node: usize, names: &str) {
    let cause = format!("which cannot read format 2: {names}. Nothing was changed");
    ask(cluster, node, "cluster upgrade").run().fails(1, &cause);
}

/// Agents of both releases, which mint until the end of a test: sidecars of the released binary,
/// and this build's library.
struct Fleet {
    // First, so that it stops before the sidecars do.
    load: Load,
    new: Vec<Agent>,
    old: Vec<(Process, String)>,
}

impl Fleet {
    /// Outlasts an election on a busy machine, yet brings a renewal every four seconds.
    const TTL: Duration = Duration::from_secs(12);

    fn start(cluster: &Cluster, old: usize, new: usize) -> Self {
        let sidecar = |_| {
            let (address, ttl) = (free_address(), Self::TTL.as_secs());
            let process =
                Old.cli(cluster, &format!("sidecar --listen {address} --ttl {ttl}s")).start();
            let url = format!("http://{address}");
            wait_until("a sidecar", || {
                request("GET", &format!("{url}/readyz"), Value::Null).is_ok()
            });
            (process, url)
        };
        let old: Vec<_> = (0..old).map(sidecar).collect();
        let new = crate::failover::agents(cluster, new, Self::TTL);
        let mut load = Load::on(&new);
        for (_, url) in &old {
            let url = format!("{url}/v1/ids");
            load.add(Duration::from_millis(10), move || {
                let answer = request("GET", &url, Value::Null);
                let id = answer.body["ids"][0].as_str().and_then(|id| id.parse().ok());
                id.ok_or_else(|| format!("{answer:?}"))
            });
        }
        Self { load, new, old }
    }

    /// Each agent's value of one of the counters in its metrics.
    fn count(&self, counter: &str) -> Vec<u64> {
        let old = self.old.iter().map(|(_, url)| {
            request("GET", &format!("{url}/metrics"), Value::Null).ok().as_str().unwrap().to_owned()
        });
        let pages = old.chain(self.new.iter().map(|agent| agent.stats().to_prometheus()));
        let name = format!("flakelease_agent_{counter}_total{{");
        let read = |page: String| {
            let line = page.lines().find(|line| line.starts_with(&name)).expect(&name);
            line.rsplit(' ').next().unwrap().parse().unwrap()
        };
        pages.map(read).collect()
    }

    /// Waits until each agent has renewed its lease once more.
    fn wait_for_renewals(&self) {
        let before = self.count("renewals");
        wait_until("a renewal by each agent", || {
            self.count("renewals").iter().zip(&before).all(|(now, then)| now > then)
        });
    }

    /// Demands that each agent kept its first lease, that no call failed, and that no ID repeated.
    /// Then each releases its lease.
    fn finish(self) -> Vec<u64> {
        self.wait_for_renewals();
        let acquisitions = self.count("acquisitions");
        assert!(acquisitions.iter().all(|count| *count == 1), "{acquisitions:?}");
        let ids = self.load.finish();
        self.new.iter().for_each(Agent::shutdown_blocking);
        for (mut sidecar, _) in self.old {
            sidecar.terminate().ok();
        }
        ids
    }
}
