//! Copies of one agent: from a snapshot, which `same_entropy.c` stands in for, and from a fork.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use flakelease_agent::MintError;
use tempfile::TempDir;

use super::reports::metric;
use super::rig::{NARROW, Sidecar, mint};
use crate::support::{Cluster, Load, Run, wait_for, wait_until};

/// Two sidecars that have drawn the same token, beside a cluster that is down.
fn twins(ttl: &str) -> (Cluster, [Sidecar; 2]) {
    // Not in the cluster's folder: /dev/shm often forbids running code.
    let dir = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [library, snapshot] = ["same_entropy.so", "snapshot"].map(|name| dir.path().join(name));
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-xc", "-", "-o"]).arg(&library);
    cc.feed(include_str!("same_entropy.c")).ok();
    fs::write(&snapshot, "").unwrap();

    let mut cluster = Cluster::start(1);
    cluster.cli(&format!("pool create orders {NARROW}")).run().ok();
    cluster.kill_all();
    let mut twins = [(); 2].map(|()| {
        let mut sidecar = cluster.cli(&format!("sidecar --pool orders --ttl {ttl}"));
        sidecar.env("LD_PRELOAD", &library).env("TEST_SNAPSHOT", &snapshot);
        sidecar.arg("--log-level=info,flakelease_agent=debug");
        Sidecar::start(sidecar)
    });
    for twin in &mut twins {
        twin.process.wait_for_log("a request failed");
    }
    fs::remove_file(snapshot).unwrap();
    (cluster, twins)
}

/// Demands that each comes to hold an open lease of its own, because one of them was refused.
#[track_caller]
fn assert_part(cluster: &Cluster, twins: &[Sidecar; 2]) {
    let node = &cluster.nodes[0];
    let epochs = wait_for("two leases", || {
        Some([twins[0].epoch()?, twins[1].epoch()?]).filter(|[one, other]| one != other)
    });
    for epoch in epochs {
        assert_eq!(node.get(&format!("/v1/pools/orders/leases/{epoch}")).ok()["open"], true);
    }
    let refused = [("renew", "wrong_token"), ("acquire", "lease_closed")].map(|(op, code)| {
        metric(node, &format!("flakelease_refusals_total{{op=\"{op}\",code=\"{code}\"}}"))
    });
    assert!(refused.iter().any(|count| *count > Some(0.0)), "they never shared a token");
}

#[test]
fn two_agents_from_one_snapshot_part_at_their_first_renewal() {
    let (mut cluster, twins) = twins("6s");
    cluster.start_all();
    assert_part(&cluster, &twins);
}

#[test]
fn two_agents_from_a_snapshot_older_than_their_ttl_never_mint_on_one_worker() {
    let (mut cluster, twins) = twins("1s");
    sleep(Duration::from_secs(1));
    let loads = twins.each_ref().map(|twin| {
        let mut load = Load::on(&[]);
        twin.add_to(&mut load);
        load
    });
    cluster.start_all();
    assert_part(&cluster, &twins);
    sleep(Duration::from_millis(500));
    wait_until("both to mint", || twins.iter().all(|twin| twin.epoch().is_some()));
    let workers = |load: Load| load.finish_with_failures().0.into_iter().map(|id| id >> 1 & 1023);
    let [ones, others] = loads.map(|load| workers(load).collect::<BTreeSet<_>>());
    assert!(ones.is_disjoint(&others), "{ones:?} and {others:?}");
}

/// The agent's own tests cover UUIDv7 and ULID, in a program with no other threads.
#[test]
#[allow(unsafe_code)]
fn a_child_that_skipped_the_fork_handlers_refuses_to_mint_and_its_parent_goes_on() {
    let cluster = Cluster::start(1);
    let agent = cluster.agent().connect_blocking().unwrap();
    let (before, none, mut status) = (mint(&agent), 0 as libc::c_long, 0);
    // SAFETY: as in `_Fork`, the child gets its own copy of this memory. It takes no lock, and ends
    // with no clean-up.
    unsafe {
        let signal = libc::c_long::from(libc::SIGCHLD);
        let child = libc::syscall(libc::SYS_clone, signal, none, none, none, none) as libc::pid_t;
        if child == 0 {
            libc::_exit(if agent.try_next_id() == Err(MintError::Forked) { 42 } else { 1 });
        }
        assert!(child > 0 && libc::waitpid(child, &mut status, 0) == child);
    }
    assert_eq!(libc::WEXITSTATUS(status), 42);
    let after = mint(&agent);
    assert!(after.id > before.id && after.epoch == before.epoch);
}
