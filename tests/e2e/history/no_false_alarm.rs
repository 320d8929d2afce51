//! Ordinary trouble raises no alarm, and the steps that release 0.1.0 documents still work.

use std::fs;
use std::time::Duration;

use flakelease_agent::Agent;
use serde_json::json;

use super::reports::assert_no_alarm;
use super::rig::{agent, mint};
use crate::support::{Cluster, Load, Run, wait_until};

/// A short wait, with a skew that a busy machine's delays stay within.
const LIMITS: &str = "--max-ttl 1s --max-skew 2s";

/// Each agent has brought its evidence to the cluster as it is now.
#[track_caller]
fn wait_for_renewals(agents: &[Agent]) {
    let before: Vec<_> = agents.iter().map(|agent| agent.stats().renewals).collect();
    for (agent, before) in agents.iter().zip(before) {
        wait_until("two renewals", || agent.stats().renewals > before + 1);
    }
}

#[test]
fn elections_lagging_followers_and_restarts_raise_no_alarm() {
    let mut cluster = Cluster::start_serving(3, "--snapshot-every 10");
    // One agent for each node, so that a node that lags hears evidence from beyond its own log.
    let ttl = Duration::from_secs(1);
    let agents = cluster.endpoints().into_iter().map(|first| {
        Agent::builder([vec![first], cluster.endpoints()].concat()).ttl(ttl).connect_lazy().unwrap()
    });
    let agents: Vec<_> = agents.collect();
    let epochs = || agents.iter().map(|agent| mint(agent).epoch).collect::<Vec<_>>();
    let (first_epochs, load) = (epochs(), Load::on(&agents));

    for (role, signal) in [0, 1].into_iter().flat_map(|n| [(n, libc::SIGKILL), (n, libc::SIGSTOP)])
    {
        let victim = (cluster.leader() + role) % 3;
        cluster.node(victim).process().signal(signal);
        wait_for_renewals(&agents);
        if signal == libc::SIGKILL {
            cluster.node(victim).process().wait();
            cluster.node(victim).start();
        }
        cluster.node(victim).process().signal(libc::SIGCONT);
        cluster.nodes[victim].wait_until_ready();
    }
    cluster.kill_all();
    cluster.start_all();
    wait_for_renewals(&agents);

    assert_eq!(epochs(), first_epochs);
    load.finish_with_failures();
    assert_no_alarm(&cluster, &[]);
    wait_until("no advice", || cluster.status()["advice"] == json!([]));
}

#[test]
fn the_runbook_for_a_lost_quorum_works_and_raises_no_alarm() {
    let mut cluster = Cluster::start_with(3, LIMITS);
    let agents = [agent(&cluster, "default", 1)];
    let (before, load) = (mint(&agents[0]), Load::on(&agents));
    cluster.cli("backup save cluster.backup").run().ok();
    let leader = cluster.leader();
    for step in 1..=3 {
        let node = cluster.node((leader + step) % 3);
        if step == 3 {
            node.terminate()
        } else {
            node.process().kill()
        };
    }

    // As in a shell, the restore does not wait for the nodes.
    let mut restore = cluster.cli("cluster init --restore cluster.backup").start();
    for node in &cluster.nodes {
        fs::rename(&node.data_dir, node.data_dir.with_extension("old")).unwrap();
    }
    cluster.start_all();
    let restored = restore.wait();
    assert_eq!(restored.stderr, "");
    restored.ok();

    wait_for_renewals(&agents);
    assert!(mint(&agents[0]).epoch > before.epoch);
    load.finish_with_failures();
    assert_no_alarm(&cluster, &["earlier_agents"]);
    wait_until("no advice", || cluster.status()["advice"] == json!([]));
}

#[test]
fn nodes_that_are_wiped_one_by_one_can_be_founded_again_at_once() {
    let mut cluster = Cluster::start_with(3, LIMITS);
    let (before, leader) = (cluster.grant(), cluster.leader());
    for step in 1..=3 {
        let node = cluster.node((leader + step) % 3);
        node.wipe();
        node.start();
        if step == 1 {
            node.process().wait_for_log("kind=old_cluster_alive");
        }
    }
    cluster.cli(&format!("cluster init {LIMITS}")).run().ok();
    assert!(cluster.grant()["epoch"].as_u64() > before["epoch"].as_u64());
    assert_no_alarm(&cluster, &["old_cluster_alive"]);
}
