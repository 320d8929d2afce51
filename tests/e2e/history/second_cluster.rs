//! A new cluster beside one that is alive.

use std::time::Duration;

use flakelease_agent::Agent;
use serde_json::Value;

use super::reports::{assert_clears, assert_warns, status_of};
use super::rig::{SHORT, mint};
use crate::support::{Cluster, Load, Run, assert_rising, flakelease, wait_for};

/// Demands that `status` fails and says why, whichever cluster it is asked of first.
#[track_caller]
fn assert_status_sees_two(mut endpoints: Vec<String>) {
    for _ in 0..2 {
        let said = wait_for("a report of two clusters", || {
            let said = flakelease(&format!("status --endpoints {}", endpoints.join(","))).run();
            said.stdout.contains("belong to two clusters").then_some(said)
        });
        assert!(said.code == Some(1) && said.stdout.contains("stop one cluster"), "{said:?}");
        endpoints.reverse();
    }
}

#[test]
fn init_on_a_wiped_member_is_refused_and_it_is_told_how_to_rejoin() {
    let mut cluster = Cluster::start(3);
    cluster.cli("backup save backup").run().ok();
    let load = Load::on(&[cluster.agent().connect_blocking().unwrap()]);
    cluster.node(2).wipe();
    cluster.node(2).start();
    let (wiped, url) = (&cluster.nodes[2], cluster.nodes[2].url());

    assert_warns(wiped, "old_cluster_alive", &["live cluster", "flakelease member replace n2"]);
    for flags in ["", "--first-boot", "--restore backup"] {
        let refusal = cluster.cli(&format!("cluster init {flags} --endpoints {url}")).run();
        assert!(refusal.fails(1, "live cluster").contains("member replace n2"));
    }
    assert_eq!(status_of(wiped)["cluster"], Value::Null);

    cluster.cli(&format!("member replace n2 {url}")).run().ok();
    assert_clears(wiped, "old_cluster_alive");
    load.finish();
}

#[test]
fn a_second_cluster_forced_onto_a_wiped_member_fails_status_until_it_is_replaced() {
    let mut cluster = Cluster::start(3);
    cluster.node(2).wipe();
    cluster.node(2).start();
    let url = cluster.nodes[2].url();
    cluster.cli(&format!("cluster init --force --endpoints {url}")).run().ok();

    let next_step = format!("flakelease member replace n2 {url}");
    assert_warns(&cluster.nodes[0], "second_cluster", &["second cluster", &next_step]);
    assert_status_sees_two(cluster.endpoints());

    cluster.node(2).wipe();
    cluster.node(2).start();
    cluster.cli(&format!("member replace n2 {url}")).run().ok();
    assert_clears(&cluster.nodes[0], "second_cluster");
    cluster.cli("status").run().ok();
}

#[test]
fn a_restore_beside_a_paused_quorum_is_reported_and_no_epoch_falls() {
    let (mut old, mut new) = (Cluster::start_with(3, SHORT), Cluster::stopped(1));
    old.cli("backup save").arg(new.dir().join("backup")).run().ok();
    old.node(2).kill();
    old.nodes[..2].iter_mut().for_each(|node| node.process().signal(libc::SIGSTOP));
    new.start_all();
    new.cli("cluster init --restore backup").run().ok();
    let both = [new.endpoints(), old.endpoints()].concat();
    let agent = Agent::builder(&both).ttl(Duration::from_secs(2)).connect_lazy().unwrap();
    let of_new = mint(&agent);

    old.nodes[..2].iter_mut().for_each(|node| node.process().signal(libc::SIGCONT));
    assert_status_sees_two(both);
    new.kill_all();
    let of_old = wait_for("a lease of the old cluster", || {
        let minted = agent.next_fenced().ok()?;
        (status_of(&old.nodes[0])["pools"][0]["leases"] == 1 && minted.epoch != of_new.epoch)
            .then_some(minted)
    });
    assert_rising(&[of_new.epoch, of_old.epoch]);
    assert_rising(&[of_new.id, of_old.id]);
    assert_warns(&old.nodes[0], "second_cluster", &["A second cluster", "stop one cluster"]);
}
