//! Backups, and starting again with or without one.

use std::fs;
use std::time::Duration;

use serde_json::{Value, json};

use crate::field_reports::TINY;
use crate::support::{Cluster, Load, Run, flakelease, now_ms};

fn unformed(nodes: usize) -> Cluster {
    let mut cluster = Cluster::stopped(nodes);
    cluster.start_all();
    cluster
}

#[test]
fn a_restore_under_running_agents_repeats_no_epoch_and_no_id() {
    let mut old = Cluster::start_with(1, "--max-ttl 1s --max-skew 250ms");
    let new = unformed(3);
    let file = new.dir().join("backup");
    old.cli(&format!("pool create one {TINY}")).run().ok();
    old.cli("pool reserve 0-299").run().ok();
    let saved_lease = old.grant();
    let saved = old.cli("backup save --json").arg(&file).run().json();
    assert_eq!(flakelease("backup verify --json").arg(&file).run().json(), saved);

    // The backup knows nothing of this lease, on the pool's only worker.
    let survivor = [old.agent().pool("one").connect_blocking().unwrap()];
    let (old_epoch, old_load) = (survivor[0].status().epoch, Load::on(&survivor));
    old.kill_all();
    let restored_at = now_ms();
    // Smaller limits must not shorten the wait.
    new.cli("cluster init --restore backup --max-ttl 900ms").run().ok();

    let successor = new.agent().pool("one").connect_blocking().unwrap();
    let status = successor.status();
    let first = successor.next_id().unwrap();
    let time = status.layout.unwrap().decode(first).unwrap().time;
    assert!(time.unix_ms() >= restored_at + 1000 + 3 * 250);
    assert!(status.epoch > old_epoch);
    assert!(old_load.finish_with_failures().0.iter().all(|id| *id < first.into()));

    assert_eq!(new.cli("pool show --json").run().json()["reserved_workers"], "0-299");
    assert_eq!(new.cli(&format!("lease validate {}", saved_lease["epoch"])).run().code, Some(1));
}

#[test]
fn with_no_backup_a_new_cluster_waits_out_the_old_one_and_says_why() {
    let (cluster, began) = (unformed(1), now_ms());
    let said = cluster.cli("cluster init --max-ttl 1h").run().ok();
    assert!(said.contains("earlier cluster") && said.contains("reservation"), "{said}");

    let refusal = cluster.nodes[0].acquire("default", json!({}));
    assert_eq!(refusal.code(), "not_yet");
    let wait = Duration::from_millis(refusal.body["error"]["retry_after_ms"].as_u64().unwrap());
    let least = Duration::from_millis(began + 3_615_000 - now_ms());
    assert!((least..=Duration::from_secs(3600 + 3 * 5)).contains(&wait), "{wait:?}");
}

#[test]
fn a_damaged_backup_is_refused_before_anything_changes() {
    let (mut old, new) = (Cluster::start(1), unformed(1));
    old.cli("backup save backup").run().ok();
    let sound = fs::read(old.dir().join("backup")).unwrap();
    let mut flipped = sound.clone();
    flipped[sound.len() / 2] ^= 1;
    let longer = [&sound[..], b"\n"].concat();
    for damaged in [&flipped[..], &sound[..sound.len() - 1], &longer, b"", b"id,total\n1,2\n"] {
        fs::write(new.dir().join("damaged"), damaged).unwrap();
        new.cli("backup verify damaged").run().fails(1, "cannot use damaged");
        new.cli("cluster init --restore damaged").run().fails(1, "cannot use damaged");
    }
    assert_eq!(new.nodes[0].get("/v1/status").ok()["cluster"], Value::Null);

    // Nor does a save that fails touch the last good file.
    old.kill_all();
    old.cli("backup save backup").run().fails(1, "cannot connect");
    assert_eq!(fs::read(old.dir().join("backup")).unwrap(), sound);
}
