//! The format that a cluster starts at, and which backups it takes.

use serde_json::json;

use super::Release::{New, Old};
use super::{assert_upgrade_waits_for, founded, restart, unformed};
use crate::support::{Run, assert_distinct, ids, wait_for};

#[test]
#[ignore = "needs the released binary: run .ci/upgrade"]
fn a_cluster_starts_at_the_highest_format_that_all_its_founders_read() {
    // The first node is the one that founds the cluster.
    for (releases, older) in [([New, New, Old], "n2"), ([Old, New, New], "n0")] {
        let cluster = founded(&releases, "");
        cluster.nodes.iter().for_each(|node| node.wait_until_ready());
        assert_eq!(cluster.nodes[1].get("/v1/status").ok()["format"], 1);
        assert_upgrade_waits_for(&cluster, 1, older);
        cluster.grant();
    }
    let mut cluster = founded(&[New; 3], "");
    assert_eq!(cluster.status()["format"], 2);
    assert_eq!(cluster.cli("cluster upgrade --json").run().json()["changed"], false);
}

#[test]
#[ignore = "needs the released binary: run .ci/upgrade"]
fn a_backup_of_format_2_is_refused_until_every_founder_reads_it() {
    let mut lost = founded(&[New], "");
    lost.cli("pool create orders").run().ok();
    lost.cli("backup save backup").run().ok();
    lost.kill_all();
    let backup = lost.dir().join("backup");

    for (releases, cause) in [
        ([New, New, Old], "the backup has format 2, which release 0.1.0 on node n2 cannot read"),
        ([Old, Old, New], "the backup has format 2, which release 0.1.0 on node n"),
        ([Old, Old, Old], "the backup has format version 2"),
    ] {
        let mut cluster = unformed(&releases, "");
        cluster.cli("cluster init --restore").arg(&backup).run().fails(1, cause);
        // Nothing of format 2 has reached a folder, so the released binary opens each.
        for node in &mut cluster.nodes {
            assert_eq!(node.get("/v1/node").ok()["initialised"], false);
            node.kill();
            Old.start(node);
        }

        cluster.kill_all();
        cluster.nodes.iter_mut().for_each(|node| New.start(node));
        cluster.status();
        let status = cluster.cli("cluster init --json --restore").arg(&backup).run().json();
        assert_eq!((&status["format"], &status["pools"][1]["name"]), (&json!(2), &json!("orders")));
    }
}

#[test]
#[ignore = "needs the released binary: run .ci/upgrade"]
fn the_way_back_after_the_upgrade_is_a_backup_that_a_new_node_saved_before_it() {
    let mut cluster = unformed(&[Old], "");
    Old.cli(&cluster, "cluster init --first-boot --max-ttl 2s --max-skew 1s").run().ok();
    restart(cluster.node(0), New);
    cluster.cli("pool create one --range 0-1 --reserve 1").run().ok();
    assert_eq!(cluster.cli("backup save backup --json").run().json()["format_version"], 1);
    cluster.cli("cluster upgrade").run().ok();

    // The backup knows nothing of this lease, on the pool's only free worker.
    let agent = cluster.agent().pool("one").connect_blocking().unwrap();
    let mint = || wait_for("an ID", || agent.next_fenced().ok());
    let before = mint();

    cluster.node(0).wipe();
    Old.start(cluster.node(0));
    Old.cli(&cluster, "cluster init --restore backup").run().ok();
    assert_eq!(Old.cli(&cluster, "pool show one --json").run().json()["reserved_workers"], "1");

    // The agent has met format 2, and now does without it.
    let mut minted = vec![before.id.into()];
    let after = wait_for("a lease of the restored cluster", || {
        let fenced = mint();
        minted.push(fenced.id.into());
        (fenced.epoch != before.epoch).then_some(fenced)
    });
    assert!(after.epoch > before.epoch && after.id > before.id);
    agent.shutdown_blocking();
    minted.extend(ids(&Old.cli(&cluster, "mint -n 100 --pool one").run().ok()));
    assert_distinct(&minted);
}
