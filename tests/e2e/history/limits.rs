//! Changing the longest TTL and the bound on skew.

use serde_json::{Value, json};

use super::reports::{assert_clears, assert_waits, assert_warns, raised};
use crate::support::{Cluster, Run, now_ms};

const HOUR_MS: u64 = 3_600_000;

fn limits_in(cluster: &Cluster, command: &str) -> Value {
    let said = cluster.cli(&format!("{command} --json")).run().json();
    json!([said["max_ttl_ms"], said["max_skew_ms"]])
}

#[test]
fn a_limit_is_raised_on_a_live_cluster_with_no_wait_and_only_with_a_backup() {
    let cluster = Cluster::start(1);
    let ask_for_an_hour = || cluster.nodes[0].acquire("default", json!({ "ttl_ms": HOUR_MS }));
    cluster.cli("backup save old").run().ok();
    cluster.cli("cluster init --restore old --max-ttl 1h").run().fails(1, "limits` for other");
    for raise in ["--max-ttl 1h", "--max-skew 6s", "--max-ttl 10s --max-skew 6s"] {
        cluster.cli(&format!("cluster limits {raise}")).run().fails(1, "give --backup FILE");
    }
    cluster.cli("cluster limits --max-ttl 1h --backup missing/new").run().fails(1, "missing/new");
    assert_eq!(limits_in(&cluster, "cluster limits"), json!([60_000, 5000]));
    assert_eq!(ask_for_an_hour().status, 400);

    let raise = cluster.cli("cluster limits --max-ttl 1h --backup new").run();
    assert!(raise.stderr.contains("Discard older backups"), "{raise:?}");
    let costs = raise.ok();
    assert!(costs.contains("new processes wait") && costs.contains("1h 15s"), "{costs}");
    assert!(costs.contains("1024 in 1h 5s"), "{costs}");
    assert_eq!(limits_in(&cluster, "backup verify new"), json!([HOUR_MS, 5000]));
    assert_eq!(ask_for_an_hour().ok()["ttl_ms"], HOUR_MS);
    assert_eq!(raised(&cluster.nodes[0]), [""; 0]);
}

#[test]
fn a_lowered_ttl_binds_only_new_leases_and_a_restore_waits_for_the_old_ones() {
    let mut cluster = Cluster::start_with(1, "--max-ttl 1h");
    let (node, token) = (&cluster.nodes[0], "f".repeat(32));
    let long = node.acquire("default", json!({ "ttl_ms": HOUR_MS, "token": token })).ok();
    assert_eq!(limits_in(&cluster, "cluster limits --max-ttl 10s"), json!([10_000, 5000]));

    assert_eq!(node.acquire("default", json!({ "ttl_ms": 11_000 })).status, 400);
    assert_eq!(cluster.grant()["ttl_ms"], 10_000);
    let (path, now) = (format!("/v1/pools/default/leases/{}/renew", long["epoch"]), now_ms());
    let renewed = node.post(&path, json!({ "token": token, "now_ms": now })).ok();
    assert_eq!(renewed["not_after_ms"], now + HOUR_MS);
    assert_eq!(raised(node), [""; 0]);

    cluster.cli("backup save backup").run().ok();
    cluster.lose_every_disk();
    assert_eq!(limits_in(&cluster, "cluster init --restore backup"), json!([10_000, 5000]));
    assert!(assert_waits(&cluster.nodes[0]) >= now + HOUR_MS + 3 * 5000);
}

#[test]
fn a_restore_that_raises_a_limit_writes_a_copy_that_has_it() {
    let mut cluster = Cluster::start(1);
    cluster.cli("pool reserve 7").run().ok();
    cluster.cli("backup save backup").run().ok();
    cluster.lose_every_disk();
    let restore = cluster.cli("cluster init --restore backup --max-ttl 1h").run();
    for phrase in ["backup.raised is a copy", "discard older backups", "flakelease cluster limits"]
    {
        assert!(restore.stderr.contains(phrase), "{restore:?}");
    }
    restore.ok();
    assert_eq!(limits_in(&cluster, "backup verify backup"), json!([60_000, 5000]));
    let phrases = ["the larger limits", "flakelease backup save"];
    assert_warns(&cluster.nodes[0], "backup_needed", &phrases);

    cluster.lose_every_disk();
    let began = now_ms();
    assert_eq!(limits_in(&cluster, "cluster init --restore backup.raised"), json!([HOUR_MS, 5000]));
    assert!(assert_waits(&cluster.nodes[0]) >= began + HOUR_MS + 3 * 5000);
    assert_eq!(cluster.cli("pool show --json").run().json()["reserved_workers"], "7");
    assert_clears(&cluster.nodes[0], "backup_needed");
}
