//! Pools that overlap, and workers that cannot be granted.

use flakelease_agent::WallTime;
use serde_json::{Value, json};

use super::reports::{advice_with, assert_clears, assert_warns, metric, raised};
use super::rig::Sidecar;
use crate::support::{Cluster, Run, now_ms};

fn show(cluster: &Cluster, pool: &str) -> Value {
    cluster.cli(&format!("pool show {pool} --json")).run().json()
}

fn is_overlap_raised(cluster: &Cluster) -> bool {
    raised(&cluster.nodes[0]).iter().any(|kind| kind == "pools_overlap")
}

#[test]
fn an_agent_that_lacks_its_pool_is_reported_as_it_leases_the_old_fleets_workers() {
    let cluster = Cluster::start(1);
    let create = cluster.cli("pool create orders --layout twitter --reserve 0-2").run();
    for phrase in ["overlaps default", "--pool", "pool set orders --independent true"] {
        assert!(create.stderr.contains(phrase), "{create:?}");
    }
    create.ok();
    cluster.nodes[0].acquire("orders", json!({})).ok();
    assert!(!is_overlap_raised(&cluster));

    let mut forgetful = Sidecar::start(cluster.cli("sidecar"));
    let grant = forgetful.process.wait_for_log("acquired a lease");
    assert!(grant.contains("pool=\"default\"") && grant.contains("workers=0"), "{grant}");
    assert_warns(&cluster.nodes[0], "pools_overlap", &["default and orders", "lacks its --pool"]);

    // With no such pool, the same mistake mints nothing.
    cluster.cli("pool delete default").run().ok();
    assert_clears(&cluster.nodes[0], "pools_overlap");
    cluster.cli("mint").run().fails(1, "no pool \"default\"");
}

#[test]
fn pools_that_are_independent_or_apart_are_not_reported() {
    let cluster = Cluster::start(1);
    cluster.cli("pool delete default").run().ok();
    for pool in ["eu --range 0-511", "us --range 512-1023", "events --independent"] {
        let create = cluster.cli(&format!("pool create {pool}")).run();
        assert_eq!((create.code, &*create.stderr), (Some(0), ""));
        cluster.nodes[0].acquire(pool.split(' ').next().unwrap(), json!({})).ok();
    }
    assert!(!is_overlap_raised(&cluster));
    assert_eq!(show(&cluster, "events")["independent"], true);

    cluster.cli("pool set events --independent false").run().ok();
    assert_eq!(show(&cluster, "events")["overlaps"], json!(["eu", "us"]));
    assert_warns(&cluster.nodes[0], "pools_overlap", &["eu and events", "--independent true"]);
    cluster.cli("pool set --pool events --independent true").run().ok();
    assert!(!is_overlap_raised(&cluster));
    cluster.cli("pool set missing --independent true").run().fails(1, "no pool \"missing\"");
}

#[test]
fn a_time_decades_ahead_is_refused_and_if_forced_shows_as_blocked_and_can_be_undone() {
    let cluster = Cluster::start(1);
    let node = &cluster.nodes[0];
    let far = WallTime::from_unix_ms(now_ms() + 3650 * 86_400_000);
    let end = WallTime::from_unix_ms(far.unix_ms() + 1);
    cluster.cli("pool create p --reserve 0 --independent").run().ok();
    let unreserve = format!("pool unreserve p 0 --not-before {far}");
    assert!(cluster.cli(&unreserve).run().fails(1, "more than a year ahead").contains("--force"));
    assert_eq!(show(&cluster, "p")["reserved_workers"], "0");

    cluster.cli(&format!("{unreserve} --force")).run().ok();
    let counts = || {
        let pool = show(&cluster, "p");
        json!([pool["free"], pool["blocked"], pool["blocked_workers"], pool["blocked_until_ms"]])
    };
    assert_eq!(counts(), json!([1023, 1, "0", end]));
    cluster.cli("pool delete p").run().ok();
    cluster.cli("pool create p --independent").run().ok();
    assert_eq!(counts(), json!([0, 1024, "0-1023", end]));
    assert!(cluster.cli("pool show p").run().ok().contains(&format!("until {end}")));
    advice_with(node, &["Pool p has no worker left", &end.to_string(), "flakelease pool reserve"]);
    let workers =
        |state| metric(node, &format!("flakelease_pool_workers{{pool=\"p\",state=\"{state}\"}}"));
    assert_eq!([workers("free"), workers("blocked")], [Some(0.0), Some(1024.0)]);
    let refusal = node.acquire("p", json!({}));
    let message = refusal.body["error"]["message"].as_str().unwrap();
    assert_eq!(refusal.code(), "pool_exhausted");
    assert!(message.contains("1024 blocked") && message.contains(&end.to_string()), "{message}");

    cluster.cli("pool reserve p 0-1023").run().ok();
    cluster.cli(&format!("pool unreserve p 0-1023 --not-before {}", now_ms() - 1)).run().ok();
    assert_eq!(counts(), json!([1024, 0, "", null]));
    node.acquire("p", json!({})).ok();
    // Now one has been leased since.
    cluster.cli("pool reserve p 0").run().fails(1, "revoke lease");
}

#[test]
fn an_exhausted_pool_says_what_holds_each_worker_and_until_when() {
    let cluster = Cluster::start_with(1, "--max-ttl 1h");
    let node = &cluster.nodes[0];
    cluster.cli("pool create three --range 0-2 --reserve 2").run().ok();
    let [revoked, held] =
        [600_000, 3_600_000].map(|ttl| node.acquire("three", json!({ "ttl_ms": ttl })).ok());
    cluster.cli(&format!("lease revoke --pool three {}", revoked["epoch"])).run().ok();
    let refusal = |workers: u32| {
        let now = now_ms();
        let answer = node.acquire("three", json!({ "workers": workers, "now_ms": now }));
        assert_eq!(answer.code(), "pool_exhausted");
        let error = &answer.body["error"];
        let message = error["message"].as_str().unwrap().to_owned();
        assert!(message.contains("1 are leased, 1 reserved, and 1 blocked"), "{message}");
        (message, now + error["retry_after_ms"].as_u64().unwrap())
    };
    let end_of = |lease: &Value| lease["not_after_ms"].as_u64().unwrap();

    let (message, retry_at) = refusal(1);
    assert_eq!(retry_at, end_of(&revoked));
    assert!(
        message.contains(&format!("free at {}", WallTime::from_unix_ms(retry_at))),
        "{message}"
    );
    let (message, retry_at) = refusal(2);
    assert!((end_of(&held)..=end_of(&held) + 5000).contains(&retry_at));
    assert!(message.contains("not renewed"), "{message}");
    assert!(refusal(3).0.contains("unreserve some, or ask for fewer"));
}
