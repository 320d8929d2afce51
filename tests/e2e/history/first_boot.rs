//! `--first-boot` for IDs that have had a cluster before.

use std::process::Command;

use super::reports::{assert_clears, assert_waits, assert_warns};
use super::rig::{Sidecar, WAIT_MS, agent, assert_unformed, is_open, mint};
use crate::support::{Cluster, Run, now_ms, wait_for};

fn init_with_the_variable(cluster: &Cluster, flags: &str) -> Command {
    let mut init = cluster.cli(&format!("cluster init {flags}"));
    init.env("FLAKELEASE_FIRST_BOOT", "true");
    init
}

#[test]
fn a_first_boot_is_refused_while_agents_call_and_restore_beats_the_variable() {
    let mut cluster = Cluster::start(3);
    let revoked = cluster.grant()["epoch"].clone();
    cluster.cli("backup save backup").run().ok();
    cluster.cli(&format!("lease revoke {revoked}")).run().ok();
    let running = agent(&cluster, "default", 1);
    mint(&running);
    cluster.lose_every_disk();

    let phrases = ["no first boot", "--restore FILE", "member add"];
    assert_warns(&cluster.nodes[0], "earlier_agents", &phrases);
    let said = cluster.cli("cluster init --first-boot").run().fails(1, "no first boot");
    assert!(said.contains("--restore FILE") && !said.contains("FLAKELEASE_FIRST_BOOT"), "{said}");
    let said = init_with_the_variable(&cluster, "").run().fails(1, "no first boot");
    assert!(said.contains("FLAKELEASE_FIRST_BOOT is set"), "{said}");
    cluster.cli("cluster init --first-boot --restore backup").run().fails(2, "give one");
    assert_unformed(&cluster);

    let (began, restore) = (now_ms(), init_with_the_variable(&cluster, "--restore backup").run());
    assert!(restore.stderr.contains("FLAKELEASE_FIRST_BOOT is set, and is ignored"), "{restore:?}");
    restore.ok();
    assert!(assert_waits(&cluster.nodes[0]) >= began + WAIT_MS - 1000);
    assert!(!is_open(&cluster, revoked));
    assert_clears(&cluster.nodes[0], "earlier_agents");
}

#[test]
fn a_first_boot_that_an_agent_disproves_later_closes_its_leases_and_waits() {
    let mut cluster = Cluster::start(1);
    let mut silent = Sidecar::start(cluster.cli("sidecar --ttl 3s"));
    let old_epoch = wait_for("a lease", || silent.epoch());
    silent.process.signal(libc::SIGSTOP);
    cluster.lose_every_disk();

    let init = init_with_the_variable(&cluster, "").run();
    assert!(init.stderr.contains("FLAKELEASE_FIRST_BOOT is set, so this is taken"), "{init:?}");
    init.ok();
    let (on_the_same_worker, resumed) = (cluster.grant(), now_ms());
    silent.process.signal(libc::SIGCONT);

    let node = &cluster.nodes[0];
    let phrases = ["This was no first boot", "flakelease audit", "take --first-boot out"];
    assert_warns(node, "false_first_boot", &phrases);
    assert!(assert_waits(node) >= resumed + WAIT_MS);
    assert!(!is_open(&cluster, &on_the_same_worker["epoch"]));
    assert!(cluster.status()["epoch"].as_u64() > Some(old_epoch));
}

#[test]
fn a_forced_first_boot_grants_at_once_and_no_epoch_falls() {
    let mut cluster = Cluster::start(1);
    let running = agent(&cluster, "default", 1);
    let before = mint(&running);
    cluster.lose_every_disk();
    assert_warns(&cluster.nodes[0], "earlier_agents", &["no first boot"]);

    cluster.cli("cluster init --first-boot --force").run().ok();
    let after = wait_for("a new lease", || {
        running.next_fenced().ok().filter(|it| it.epoch != before.epoch)
    });
    assert!(after.epoch > before.epoch && after.id > before.id);
    assert!(cluster.status()["not_before_ms"].is_null());
}
