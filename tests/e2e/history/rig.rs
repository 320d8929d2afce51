//! What the tests of this folder share.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use flakelease_agent::{Agent, Fenced};
use serde_json::Value;

use crate::storage::files_under;
use crate::support::{Cluster, Load, Process, Run, free_address, request, wait_for};

/// Limits whose wait a test can sit out.
pub(super) const SHORT: &str = "--max-ttl 2s --max-skew 500ms";
pub(super) const SHORT_WAIT_MS: u64 = 2000 + 3 * 500;
/// The wait of the default limits.
pub(super) const WAIT_MS: u64 = 60_000 + 3 * 5000;
/// Two IDs a millisecond on each worker, so that two holders of one soon collide.
pub(super) const NARROW: &str = "--layout time:41,worker:10,sequence:1 --origin 2020-01-01";

/// An agent that has a lease, or is still asking for one.
pub(super) fn agent(cluster: &Cluster, pool: &str, ttl_s: u64) -> Agent {
    cluster.agent().pool(pool).ttl(Duration::from_secs(ttl_s)).connect_lazy().unwrap()
}

#[track_caller]
pub(super) fn mint(agent: &Agent) -> Fenced {
    wait_for("an ID", || agent.next_fenced().ok())
}

/// The time in an ID that `agent` has minted, in Unix milliseconds.
pub(super) fn time_of(agent: &Agent, minted: Fenced) -> u64 {
    agent.status().layout.unwrap().decode(minted.id).unwrap().time.unix_ms()
}

#[track_caller]
pub(super) fn is_open(cluster: &Cluster, epoch: impl std::fmt::Display) -> bool {
    let path = format!("/v1/pools/default/leases/{epoch}");
    wait_for("a validation", || cluster.nodes[0].get(&path).body["open"].as_bool())
}

pub(super) fn assert_unformed(cluster: &Cluster) {
    for node in &cluster.nodes {
        assert_eq!(node.get("/v1/node").ok()["cluster"], Value::Null);
    }
}

pub(super) fn copy_folder(from: &Path, to: &Path) {
    for (path, bytes) in files_under(from) {
        let copy = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, bytes).unwrap();
    }
}

/// An agent in a process of its own.
pub(super) struct Sidecar {
    pub(super) process: Process,
    url: String,
}

impl Sidecar {
    /// `command` runs `flakelease sidecar`.
    #[track_caller]
    pub(super) fn start(mut command: Command) -> Self {
        let address = free_address();
        let mut process = command.arg(format!("--listen={address}")).start();
        process.wait_for_log("listening");
        Self { process, url: format!("http://{address}/v1/ids") }
    }

    /// The epoch under which it mints now, if it does.
    pub(super) fn epoch(&self) -> Option<u64> {
        request("GET", &self.url, Value::Null).body["epoch"].as_u64()
    }

    pub(super) fn add_to(&self, load: &mut Load) {
        let url = self.url.clone();
        load.add(Duration::from_millis(10), move || {
            let answer = request("GET", &url, Value::Null);
            let id = answer.body["ids"][0].as_str().map(|id| id.parse().unwrap());
            id.ok_or_else(|| format!("{answer:?}"))
        });
    }
}
