//! What a restore does not know: the lost cluster's limits, and all that is newer than the backup.

use serde_json::json;

use super::reports::{assert_clears, assert_waits, assert_warns, raised};
use super::rig::{SHORT, WAIT_MS, agent, mint};
use crate::support::{Cluster, Run, now_ms, wait_until};

#[test]
fn with_no_backup_the_assumed_limits_are_announced_and_an_agent_lengthens_the_wait() {
    let mut cluster = Cluster::start_with(1, "--max-ttl 10m");
    let running = agent(&cluster, "default", 1);
    mint(&running);
    cluster.lose_every_disk();

    let (began, init) = (now_ms(), cluster.cli("cluster init").run());
    let assumed = "assumes that the earlier cluster had at most --max-ttl 1m and --max-skew 5s";
    assert!(init.stderr.contains(assumed), "{init:?}");
    init.ok();
    let ended = now_ms();

    let next_step = "cluster limits --max-ttl 10m --max-skew 5s --backup FILE";
    assert_warns(&cluster.nodes[0], "longer_wait", &["The wait was lengthened", next_step]);
    let start_of_wait = assert_waits(&cluster.nodes[0]) - (600_000 + 3 * 5000);
    assert!((began..=ended).contains(&start_of_wait));
    cluster.cli(next_step).run().ok();
    assert_clears(&cluster.nodes[0], "backup_needed");
}

#[test]
fn not_before_lengthens_a_wait_and_never_shortens_it() {
    let mut cluster = Cluster::start(1);
    cluster.cli("backup save backup").run().ok();
    for (flags, ahead) in [("--restore backup", 7_200_000), ("", 7_200_000), ("", 1000)] {
        cluster.lose_every_disk();
        let began = now_ms();
        cluster.cli(&format!("cluster init {flags} --not-before {}", began + ahead)).run().ok();
        assert!(assert_waits(&cluster.nodes[0]) >= began + ahead.max(WAIT_MS));
    }
}

#[test]
fn a_restore_keeps_a_pool_from_coming_back_with_a_later_origin() {
    let mut cluster = Cluster::start_with(1, SHORT);
    let create = |cluster: &Cluster, origin: &str| {
        let layout = "--layout time:41,worker:10,sequence:4";
        cluster.cli(&format!("pool create orders {layout} --origin {origin}")).run()
    };
    let assert_guarded = |cluster: &Cluster| {
        cluster.cli("pool delete orders").run().ok();
        let said = create(cluster, "2020-01-01T00:00:12Z").fails(1, "could repeat");
        assert!(said.contains("keep that layout, or choose another name"), "{said}");
    };
    create(&cluster, "2020-01-01").ok();
    // The backup knows of no ID.
    cluster.cli("backup save backup").run().ok();
    cluster.cli("mint --pool orders").run().ok();
    assert_guarded(&cluster);

    cluster.lose_every_disk();
    cluster.cli("cluster init --restore backup").run().ok();
    assert_guarded(&cluster);
    create(&cluster, "2020-01-01").ok();
}

#[test]
fn a_deleted_pool_cannot_change_its_layout_while_it_has_reservations() {
    let cluster = Cluster::start(1);
    cluster.cli("pool create orders --reserve 0-2").run().ok();
    cluster.cli("pool delete orders").run().ok();
    let said = cluster.cli("pool create orders --layout discord").run().fails(1, "workers 0-2");
    assert!(said.contains("keep that layout until they are unreserved"), "{said}");
    assert_eq!(cluster.cli("pool create orders --json").run().json()["reserved_workers"], "0-2");
}

#[test]
fn a_change_that_a_restore_would_forget_is_flagged_until_a_backup_has_it() {
    let mut cluster = Cluster::start_with(1, SHORT);
    cluster.cli("backup save backup").run().ok();
    assert_eq!(raised(&cluster.nodes[0]), [""; 0]);
    for (change, named) in [
        ("pool reserve 0-2", "the reservations of pool default"),
        ("pool create orders --independent", "the pool orders"),
    ] {
        cluster.cli(change).run().ok();
        assert_warns(&cluster.nodes[0], "backup_needed", &[named, "flakelease backup save"]);
        // Neither a backup that could not be stored nor a restart ends it.
        assert_eq!(cluster.cli("backup save missing/backup").run().code, Some(1));
        cluster.kill_all();
        cluster.start_all();
        cluster.nodes[0].wait_until_ready();
        assert_eq!(raised(&cluster.nodes[0]), ["backup_needed"]);
        cluster.cli("backup save backup").run().ok();
        assert_clears(&cluster.nodes[0], "backup_needed");
    }

    cluster.lose_every_disk();
    cluster.cli("cluster init --restore backup").run().ok();
    assert_eq!(cluster.grant()["workers"], json!([3]));
    cluster.nodes[0].acquire("orders", json!({})).ok();
    assert_eq!(raised(&cluster.nodes[0]), [""; 0]);
    let has_ended = || cluster.nodes[0].log().contains("The wait is over");
    wait_until("the end of the wait in the log", has_ended);
}
