//! Every volume put back from a snapshot, with no command run.

use std::fs;
use std::slice::from_ref;

use super::reports::{assert_waits, assert_warns};
use super::rig::{NARROW, SHORT, SHORT_WAIT_MS, agent, copy_folder, is_open, mint, time_of};
use crate::support::{Cluster, Load, Run, assert_distinct, now_ms, wait_for, wait_until};

const REPORT: [&str; 3] = ["rolled back", "flakelease audit", "Make again any pool"];

fn take_snapshots(cluster: &mut Cluster) {
    cluster.kill_all();
    for node in &cluster.nodes {
        copy_folder(&node.data_dir, &node.data_dir.with_extension("snapshot"));
    }
    cluster.start_all();
}

fn put_snapshots_back(cluster: &mut Cluster) {
    cluster.kill_all();
    for node in &cluster.nodes {
        fs::remove_dir_all(&node.data_dir).unwrap();
        copy_folder(&node.data_dir.with_extension("snapshot"), &node.data_dir);
    }
    cluster.start_all();
}

#[test]
fn a_rollback_is_noticed_at_the_first_renewal_which_is_adopted_while_others_wait() {
    let mut cluster = Cluster::start_with(3, "--max-skew 1s");
    let revoked = cluster.grant()["epoch"].clone();
    take_snapshots(&mut cluster);
    cluster.leader();
    cluster.cli(&format!("lease revoke {revoked}")).run().ok();
    let running = agent(&cluster, "default", 30);
    let (before, load) = (mint(&running), Load::on(from_ref(&running)));
    let rolled_back = now_ms();
    put_snapshots_back(&mut cluster);

    wait_until("an adoption", || running.stats().adoptions == 1);
    for node in &cluster.nodes {
        assert_warns(node, "rolled_back", &REPORT);
    }
    assert!(assert_waits(&cluster.nodes[0]) >= rolled_back + 60_000 + 2 * 1000);
    assert!(!is_open(&cluster, revoked));
    let after = mint(&running);
    assert!(after.epoch > before.epoch && after.worker == before.worker);
    assert!(is_open(&cluster, after.epoch) && !is_open(&cluster, before.epoch));
    load.finish();
}

#[test]
fn the_same_snapshot_put_back_twice_repeats_no_id_and_no_epoch() {
    let mut cluster = Cluster::start_with(1, SHORT);
    cluster.cli(&format!("pool create orders {NARROW} --range 0-1")).run().ok();
    take_snapshots(&mut cluster);
    let running = agent(&cluster, "orders", 1);
    let (mut last, load, mut minted) = (mint(&running), Load::on(from_ref(&running)), Vec::new());

    for round in 1..=2 {
        let rolled_back = now_ms();
        put_snapshots_back(&mut cluster);
        let node = &cluster.nodes[0];
        wait_until("a new report", || node.log().matches("kind=rolled_back").count() == round);
        assert_warns(node, "rolled_back", &REPORT);

        let newcomer = agent(&cluster, "orders", 2);
        let first = mint(&newcomer);
        assert!(time_of(&newcomer, first) >= rolled_back + SHORT_WAIT_MS);
        assert!(first.epoch > last.epoch);
        minted.push(first.id.into());
        let resumed = wait_for("a lease after the wait", || {
            running
                .next_fenced()
                .ok()
                .filter(|it| time_of(&running, *it) > time_of(&newcomer, first))
        });
        assert!(resumed.epoch > last.epoch && resumed.worker != first.worker);
        last = resumed;
        newcomer.shutdown_blocking();
    }
    assert_distinct(&[minted, load.finish_with_failures().0].concat());
}
