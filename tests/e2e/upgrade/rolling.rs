//! A cluster of the released binary becomes one of this build, while agents of both mint.

use serde_json::{Value, json};

use super::Release::{self, New, Old};
use super::{Fleet, ask, assert_advises, assert_upgrade_waits_for, founded, lead, restart};
use crate::storage::files_under;
use crate::support::{Cluster, Run, assert_distinct, ids, wait_until};

/// The log is cut so often that a node which misses a few writes needs a snapshot. Only openraft's
/// own log tells of one. The slow heartbeat keeps a busy machine from moving the leadership.
const SERVE_FLAGS: &str = "--snapshot-every 4 --heartbeat 500ms --log-level \
    info,openraft=off,openraft::replication::snapshot_transmitter=info,\
    openraft::core::sm::worker=info";
const SNAPSHOT_SENT: &str = "finished sending full_snapshot";
const SNAPSHOT_INSTALLED: &str = "Done install complete snapshot";

/// The cluster, and all that it has handed out.
struct Rollout {
    fleet: Fleet,
    cluster: Cluster,
    leases: Vec<Value>,
    ids: Vec<u64>,
}

impl Rollout {
    /// Stops `node` while it leads, and starts it on `release` once it is so far behind that
    /// `sender` must send it a snapshot. Then every agent is served under `sender`.
    fn restart(&mut self, node: usize, release: Release, sender: usize) {
        println!("n{node} restarts as {release:?}, with a snapshot from n{sender}");
        let Self { cluster, leases, .. } = self;
        lead(cluster, node);
        // The sender cuts its log in the background, so one absence may not be long enough.
        wait_until("a snapshot to be sent and installed", || {
            cluster.node(node).terminate().ok();
            lead(cluster, sender);
            leases.extend((0..12).map(|_| cluster.grant()));
            let sent_before = count_in_log(cluster, sender, SNAPSHOT_SENT);
            release.start(cluster.node(node));
            cluster.nodes[node].wait_until_ready();
            // An entry that follows the snapshot shows that the sender has had its answer.
            leases.push(cluster.grant());
            cluster.nodes[node].get("/v1/pools").ok();
            count_in_log(cluster, sender, SNAPSHOT_SENT) > sent_before
                && count_in_log(cluster, node, SNAPSHOT_INSTALLED) > 0
        });
        let listed = cluster.nodes[node].get("/v1/pools/default/leases?limit=1000").ok();
        let lost =
            leases.iter().find(|lease| !listed["leases"].as_array().unwrap().contains(lease));
        assert_eq!(lost, None, "n{node} lacks a lease");
        assert_eq!(cluster.status()["members"][node]["version"], release.version());

        self.fleet.wait_for_renewals();
        for release in [Old, New] {
            self.ids.extend(ids(&release.cli(&self.cluster, "mint -n 100").run().ok()));
        }
    }

    /// Demands that the upgrade waits for the members `names`, whichever node is asked. `new` is a
    /// node of this build, since a released one has no advice on it.
    #[track_caller]
    fn assert_waits_for(&self, names: &str, new: usize) {
        (0..3).for_each(|node| assert_upgrade_waits_for(&self.cluster, node, names));
        let node = &self.cluster.nodes[new];
        assert_advises(node, &format!("`flakelease cluster upgrade` waits for {names} to run"));
        assert_eq!(node.get("/v1/status").ok()["format"], 1);
    }
}

fn count_in_log(cluster: &mut Cluster, node: usize, text: &str) -> usize {
    cluster.node(node).process().stderr().matches(text).count()
}

#[test]
#[ignore = "needs the released binary: run .ci/upgrade"]
fn no_mint_fails_as_nodes_are_upgraded_one_is_rolled_back_and_the_format_is_raised() {
    let cluster = founded(&[Old; 3], SERVE_FLAGS);
    let fleet = Fleet::start(&cluster, 2, 2);
    let mut rollout = Rollout { fleet, cluster, leases: Vec::new(), ids: Vec::new() };
    assert_upgrade_waits_for(&rollout.cluster, 0, "n0, n1, n2");

    rollout.restart(0, New, 1); // Old to new.
    rollout.assert_waits_for("n1, n2", 0);
    rollout.restart(2, Old, 0); // New to old.
    rollout.restart(1, New, 2); // Old to new.
    rollout.assert_waits_for("n2", 1);

    // The released binary opens a folder that this build has written, and leads from it.
    rollout.restart(0, Old, 1); // New to old.
    rollout.assert_waits_for("n0, n2", 1);
    rollout.restart(2, New, 0); // Old to new.
    rollout.assert_waits_for("n0", 2);
    rollout.restart(0, New, 2); // New to new.

    // A member that does not answer could be an old one.
    let cluster = &mut rollout.cluster;
    cluster.node(1).terminate().ok();
    ask(cluster, 0, "cluster upgrade").run().fails(1, "n1 did not answer, so nothing was changed");
    assert_advises(&cluster.nodes[0], "`flakelease cluster upgrade` waits for n1");
    New.start(cluster.node(1));
    cluster.nodes[1].wait_until_ready();

    for node in &cluster.nodes {
        assert_advises(node, "Every member can read format 2: run `flakelease cluster upgrade`");
    }
    let said = cluster.cli("status").run().ok();
    assert!(said.contains("The cluster has format 1") && said.contains("Until then"), "{said}");
    let upgraded = cluster.cli("cluster upgrade --json").run().json();
    assert_eq!(upgraded, json!({"format": 2, "changed": true}));
    for node in &cluster.nodes {
        wait_until("format 2", || node.get("/v1/status").ok()["format"] == 2);
        let advice = node.get("/v1/status").ok()["advice"].to_string();
        assert!(!advice.contains("cluster upgrade"), "{advice}");
    }
    rollout.restart(1, New, 0); // At format 2.

    assert_the_released_binary_is_refused(&mut rollout.cluster);
    let Rollout { fleet, cluster, leases, mut ids } = rollout;
    ids.extend(fleet.finish());
    assert_distinct(&ids);
    cluster.assert_holds(&leases);
}

fn assert_the_released_binary_is_refused(cluster: &mut Cluster) {
    let node = cluster.node(2);
    node.terminate().ok();
    let folder = files_under(&node.data_dir);
    node.program = Old.program().to_owned();
    node.command().run().fails(1, "the identity file has format version 2");
    assert!(files_under(&node.data_dir) == folder, "the refused folder has changed");
    New.start(node);
    node.wait_until_ready();

    cluster.cli("backup save backup").run().ok();
    Old.cli(cluster, "backup verify backup").run().fails(1, "the backup has format version 2");

    Old.start(cluster.new_node());
    let add = format!("member add {}", cluster.nodes[3].url());
    for release in [Old, New] {
        let cause = "node n3 runs release 0.1.0, which cannot read this cluster's format 2";
        release.cli(cluster, &add).run().fails(1, cause);
    }
    assert_eq!(cluster.status()["members"].as_array().unwrap().len(), 3);
    // The refusal has left it free to join.
    cluster.node(3).terminate().ok();
    New.start(cluster.node(3));
    cluster.cli(&add).run().ok();
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs the released binary: run .ci/upgrade"]
fn a_learner_of_the_older_release_holds_the_upgrade_back() {
    let mut cluster = founded(&[Old], "");
    restart(cluster.node(0), New);

    // The newcomer has room for its identity and none for the log, so it dies as a learner.
    Old.start(cluster.new_node());
    let pid = cluster.node(1).process().pid();
    rlimit::prlimit(pid, rlimit::Resource::FSIZE, Some((100, 100)), None).unwrap();
    let mut add = cluster.cli(&format!("member add {}", cluster.nodes[1].url())).start();
    cluster.node(1).process().wait().fails(1, "cannot use the data folder");
    // Once the learner is committed, the leader's death ends the addition.
    cluster.grant();
    add.kill();
    cluster.node(0).kill();
    cluster.start_all();
    wait_until("the learner to catch up", || cluster.nodes[1].get("/v1/pools").is_ok());

    assert_eq!(cluster.status()["members"][1]["role"], "learner");
    (0..2).for_each(|node| assert_upgrade_waits_for(&cluster, node, "n1"));
    assert_advises(&cluster.nodes[0], "`flakelease cluster upgrade` waits for n1");

    cluster.node(1).terminate().ok();
    New.start(cluster.node(1));
    assert_eq!(ask(&cluster, 0, "cluster upgrade --json").run().json()["changed"], true);
    wait_until("format 2", || cluster.nodes[1].get("/v1/status").ok()["format"] == 2);
}
