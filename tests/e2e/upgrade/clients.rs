//! Each release's agents and commands, on a cluster of the other.

use serde_json::json;

use super::Release::{self, New, Old};
use super::{Fleet, founded, unformed};
use crate::support::{Cluster, Run, assert_rising, ids, now_ms};

/// The fleet acquires, mints, renews and releases.
fn serves(cluster: &Cluster, fleet: Fleet) {
    let ids = fleet.finish();
    let owner = cluster.cli(&format!("whois --json {}", ids[0])).run().json();
    assert_eq!((&owner["entitlement"], &owner["open"]), (&json!("leased"), &json!(false)));
    assert_eq!(cluster.cli("lease list --json").run().json()["leases"], json!([]));
}

#[test]
#[ignore = "needs the released binary: run .ci/upgrade"]
fn a_new_agent_works_with_an_old_cluster() {
    let cluster = founded(&[Old], "");
    serves(&cluster, Fleet::start(&cluster, 0, 1));
}

#[test]
#[ignore = "needs the released binary: run .ci/upgrade"]
fn an_old_agent_works_with_a_new_cluster() {
    let mut cluster = founded(&[New], "");
    assert_eq!(cluster.status()["format"], 2);
    serves(&cluster, Fleet::start(&cluster, 1, 0));
}

/// Runs every command of the released binary that calls a cluster, but for `backup save`.
fn administer(cli: Release, nodes: Release) -> Cluster {
    let mut cluster = unformed(&[nodes], "");
    let run =
        |cluster: &Cluster, words: &str| cli.cli(cluster, &format!("{words} --json")).run().json();
    assert_eq!(run(&cluster, "cluster init --first-boot --max-ttl 50s")["max_ttl_ms"], 50_000);
    assert_eq!(run(&cluster, "status")["members"][0]["version"], nodes.version());
    let shown = cli.cli(&cluster, "status").run().ok();
    assert!(shown.contains("leader") && shown.contains(nodes.version()), "{shown}");

    assert_eq!(run(&cluster, "pool create orders --range 0-7 --reserve 7")["size"], 8);
    assert_eq!(run(&cluster, "pool reserve orders 5-6")["reserved_workers"], "5-7");
    let unreserve = format!("pool unreserve orders 5 --not-before {}", now_ms());
    assert_eq!(run(&cluster, &unreserve)["reserved_workers"], "6-7");
    assert_eq!(run(&cluster, "pool show orders")["free"], 6);
    assert_eq!(run(&cluster, "pool list")["pools"][1]["name"], "orders");
    cli.cli(&cluster, "pool show missing").run().fails(1, "there is no pool \"missing\"");

    let minted = ids(&cli.cli(&cluster, "mint -n 10 --pool orders --holder shop").run().ok());
    assert_rising(&minted);
    assert_eq!(run(&cluster, &format!("whois {} --pool orders", minted[0]))["holder"], "shop");
    assert_eq!(run(&cluster, "pool delete orders")["leases_closed"], 0);

    let epoch = cluster.grant()["epoch"].take();
    assert_eq!(run(&cluster, "lease list")["leases"][0]["epoch"], epoch);
    assert_eq!(run(&cluster, &format!("lease validate {epoch}"))["open"], true);
    assert_eq!(run(&cluster, &format!("lease revoke {epoch}"))["revoked"], true);

    for _ in 0..2 {
        nodes.start(cluster.new_node());
    }
    let [second, third] = [1, 2].map(|node| cluster.nodes[node].url());
    for change in [&format!("add {second}"), &format!("replace n1 {third}"), "lead n2", "remove n0"]
    {
        let command = format!("member {change}");
        assert_eq!(run(&cluster, &command)["changed"], true, "{command}");
    }
    cluster.nodes.drain(..2).for_each(drop);
    assert_eq!(run(&cluster, "status")["leader"], "n2");
    cluster
}

#[test]
#[ignore = "needs the released binary: run .ci/upgrade"]
fn the_new_command_line_works_with_an_old_cluster() {
    let mut cluster = administer(New, Old);
    assert_eq!(cluster.status()["format"], 1);
    assert_eq!(cluster.cli("backup save backup --json").run().json()["format_version"], 1);
    Old.cli(&cluster, "backup verify backup").run().ok();
}

#[test]
#[ignore = "needs the released binary: run .ci/upgrade"]
fn the_old_command_line_works_with_a_new_cluster_but_cannot_check_its_backup() {
    let mut cluster = administer(Old, New);
    assert_eq!(cluster.status()["format"], 2);
    Old.cli(&cluster, "backup save backup").run().fails(1, "the backup has format version 2");
    assert!(!cluster.dir().join("backup").exists());
}
