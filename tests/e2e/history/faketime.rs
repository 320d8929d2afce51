//! Restores and ties among clocks that are wrong, by libfaketime.

use std::slice::from_ref;
use std::thread::sleep;
use std::time::Duration;

use flakelease_agent::{Clock, MonoTime, SystemClock, WallTime};
use serde_json::json;

use super::reports::{assert_clears, assert_waits, assert_warns, raised, status_of};
use super::rig::{WAIT_MS, agent, assert_unformed, mint};
use crate::field_reports::TINY;
use crate::support::{Cluster, FakeClock, Load, Run, now_ms, wait_for, wait_until};

const HOUR: i64 = 3600;

/// Nodes that are running on `clock`, and have no cluster.
fn nodes_on(clock: &FakeClock, count: usize) -> Cluster {
    let mut cluster = Cluster::stopped(count);
    cluster.nodes.iter_mut().for_each(|node| clock.start(node));
    cluster
}

#[derive(Debug)]
struct Ahead(Duration);

impl Clock for Ahead {
    fn wall(&self) -> WallTime {
        SystemClock.wall() + self.0
    }

    fn mono(&self) -> MonoTime {
        SystemClock.mono()
    }
}

#[test]
#[ignore = "needs libfaketime: see .ci/chaos"]
fn a_restore_from_fast_clocks_onto_slow_ones_repeats_nothing() {
    let (fast, slow) = (FakeClock::ahead_by(4), FakeClock::ahead_by(-4));
    let (mut old, new) = (nodes_on(&fast, 3), nodes_on(&slow, 3));
    old.cli("cluster init --first-boot --max-ttl 6s").run().ok();
    old.cli(&format!("pool create one {TINY}")).run().ok();
    old.cli("backup save").arg(new.dir().join("backup")).run().ok();
    // It is within the skew of the old cluster, and never reaches the new one.
    let lead = Duration::from_millis(8900);
    let stranded = old.agent().pool("one").clock(Ahead(lead)).connect_lazy().unwrap();
    mint(&stranded);
    let (load, lost_at) = (Load::on(from_ref(&stranded)), now_ms());
    old.kill_all();

    let status = new.cli("cluster init --restore backup --json").run().json();
    let furthest_window = lost_at + lead.as_millis() as u64 + 6000;
    assert!(status["not_before_ms"].as_u64() > Some(furthest_window));
    let first = mint(&agent(&new, "one", 6)).id;
    assert!(stranded.next_id().is_err());
    assert!(load.finish_with_failures().0.iter().all(|id| *id < first.into()));
}

#[test]
#[ignore = "needs libfaketime: see .ci/chaos"]
fn a_restore_on_clocks_an_hour_behind_is_refused_until_they_are_corrected() {
    let clock = FakeClock::ahead_by(-2 * HOUR);
    let (earlier, new) = (nodes_on(&clock, 1), nodes_on(&clock, 3));
    earlier.cli("cluster init --first-boot").run().ok();
    earlier.cli("backup save").arg(new.dir().join("older")).run().ok();
    Cluster::start(1).cli("backup save").arg(new.dir().join("recent")).run().ok();
    clock.set(-HOUR);

    // The backup's time shows it even if the command's own clock is just as wrong.
    let restore = || new.cli("cluster init --restore recent");
    for mut command in [restore(), clock.given_to(restore())] {
        let said = command.run().fails(1, "before the backup was taken");
        assert!(said.contains("correct the clocks"), "{said}");
    }
    for words in ["cluster init --restore older", "cluster init"] {
        let said = new.cli(words).run().fails(1, "from this machine's");
        assert!(said.contains("correct whichever is wrong"), "{said}");
    }
    assert_unformed(&new);

    clock.set(0);
    let began = now_ms();
    restore().run().ok();
    assert!(assert_waits(&new.nodes[0]) >= began + WAIT_MS - 1000);
}

#[test]
#[ignore = "needs libfaketime: see .ci/chaos"]
fn after_a_clock_incident_a_new_backup_or_not_before_keeps_a_restore_clear_of_it() {
    let clock = FakeClock::ahead_by(0);
    let mut cluster = nodes_on(&clock, 3);
    cluster.cli("cluster init --first-boot").run().ok();
    cluster.cli("backup save older").run().ok();
    clock.set(HOUR);
    let lease = wait_for("a lease an hour ahead", || {
        let ahead = json!({ "now_ms": now_ms() + 1000 * HOUR as u64 });
        Some(cluster.nodes[0].acquire("default", ahead)).filter(|answer| answer.is_ok())
    });
    let end = WallTime::from_unix_ms(lease.body["not_after_ms"].as_u64().unwrap());
    clock.set(0);

    let phrases = [&end.to_string(), "clock incident", "flakelease backup save", "--not-before"];
    assert_warns(&cluster.nodes[0], "backup_needed", &phrases);
    wait_until("every clock to be seen as right", || {
        let is_right = |node| status_of(node)["now_ms"].as_u64() < Some(now_ms() + 1000);
        cluster.nodes.iter().all(is_right)
    });
    cluster.cli("backup save newer").run().ok();
    assert_clears(&cluster.nodes[0], "backup_needed");

    cluster.lose_every_disk();
    cluster.cli("cluster init --restore newer").run().ok();
    let pool = cluster.cli("pool show --json").run().json();
    assert_eq!(json!([pool["blocked_workers"], pool["blocked_until_ms"]]), json!(["0", end]));
    assert_eq!(raised(&cluster.nodes[0]), [""; 0]);

    cluster.lose_every_disk();
    cluster.cli(&format!("cluster init --restore older --not-before {end}")).run().ok();
    assert_eq!(assert_waits(&cluster.nodes[0]), end.unix_ms());
}

#[test]
#[ignore = "needs libfaketime: see .ci/chaos"]
fn one_dead_node_and_one_slow_clock_stop_no_minting_and_are_reported_as_a_tie() {
    let (slow, mut cluster) = (FakeClock::ahead_by(-10), Cluster::stopped(3));
    slow.start(cluster.node(0));
    cluster.start_all();
    cluster.cli("cluster init --first-boot").run().ok();
    let running = agent(&cluster, "default", 10);
    mint(&running);
    let load = Load::on(from_ref(&running));
    let blame = "The clock of n0 is";
    wait_until("n0 to be blamed", || cluster.status()["advice"].to_string().contains(blame));

    cluster.node(2).kill();
    // A silent voter's reading counts for 60 s, and the lease lasts for 10 s more.
    sleep(Duration::from_secs(60 + 10 + 2));
    for node in &cluster.nodes[..2] {
        let phrases = ["in a tie: n0 is", "behind n1", "bring the missing member back"];
        assert_warns(node, "clock_tie", &phrases);
        assert!(!status_of(node)["advice"].to_string().contains("The clock of"));
    }
    mint(&agent(&cluster, "default", 10));
    load.finish();

    // Nodes that have restarted have no reading of the dead one at all.
    cluster.nodes[..2].iter_mut().for_each(|node| node.kill());
    slow.start(cluster.node(0));
    cluster.node(1).start();
    mint(&agent(&cluster, "default", 10));

    cluster.node(2).start();
    assert_clears(&cluster.nodes[1], "clock_tie");
    wait_until("n0 to be blamed", || cluster.status()["advice"].to_string().contains(blame));
}
