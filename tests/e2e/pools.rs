//! The commands for pools, leases and `whois`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Cluster, Run, assert_rising, ids, now_ms};

fn pick<const N: usize>(object: &Value, fields: [&str; N]) -> Value {
    fields.iter().map(|field| object[field].clone()).collect()
}

#[test]
fn a_pool_is_named_by_its_argument_or_by_the_flag() {
    let cluster = Cluster::start(1);
    let pool = |words: &str| {
        let pool = cluster.cli(&format!("pool {words} --json")).run().json();
        pick(&pool, ["name", "range", "reserved_workers"])
    };
    let now = now_ms();
    assert_eq!(pool("create eu --range 0-9 --reserve 0-3"), json!(["eu", "0-9", "0-3"]));
    assert_eq!(pool("reserve eu 9"), json!(["eu", "0-9", "0-3,9"]));
    assert_eq!(pool(&format!("unreserve eu 0 --not-before {now}")), json!(["eu", "0-9", "1-3,9"]));
    assert_eq!(pool(&format!("unreserve 1 --pool eu --not-before {now}"))[2], "2-3,9");
    assert_eq!(pool("reserve 7"), json!(["default", "0-1023", "7"]));
    assert_eq!(pool("show"), pool("show default"));

    assert!(cluster.cli("pool list").run().ok().lines().any(|line| line.starts_with("eu ")));
    cluster.cli("pool delete eu").run().ok();
    assert_eq!(cluster.cli("pool list --json").run().json()["pools"].as_array().unwrap().len(), 1);
}

#[test]
fn a_lease_validates_until_it_is_revoked() {
    let cluster = Cluster::start(1);
    let epoch = cluster.grant()["epoch"].clone();
    let lease = |action| {
        let outcome = cluster.cli(&format!("lease {action} {epoch} --json")).run();
        (outcome.code.unwrap(), serde_json::from_str::<Value>(&outcome.stdout).unwrap())
    };
    assert_eq!(lease("validate"), (0, json!({"epoch": epoch, "open": true})));
    assert_eq!(lease("revoke"), (0, json!({"epoch": epoch, "revoked": true})));
    assert_eq!(lease("revoke"), (0, json!({"epoch": epoch, "revoked": false})));
    assert_eq!(lease("validate"), (1, json!({"epoch": epoch, "open": false})));
}

#[test]
fn the_list_of_leases_goes_on_past_a_page() {
    let cluster = Cluster::start(1);
    let epoch = |lease: &Value| lease["epoch"].as_u64().unwrap();
    // Side by side, so that they share commits.
    let granted: BTreeSet<_> = std::thread::scope(|scope| {
        let grant_many = || (0..143).map(|_| epoch(&cluster.grant())).collect::<Vec<_>>();
        let threads = [(); 7].map(|()| scope.spawn(grant_many));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!(granted.len(), 1001);
    let page = cluster.nodes[0].get("/v1/pools/default/leases").ok();
    assert_eq!(page["leases"].as_array().unwrap().len(), 1000);

    let all = cluster.cli("lease list --json").run().json();
    let listed: Vec<_> = all["leases"].as_array().unwrap().iter().map(epoch).collect();
    assert_rising(&listed);
    assert!(granted.is_subset(&listed.into_iter().collect()));
}

#[test]
fn whois_tells_a_lease_from_a_reservation_and_from_nothing() {
    let cluster = Cluster::start(1);
    cluster.cli("pool reserve 1000").run().ok();
    let id = ids(&cluster.cli("mint --holder orders").run().ok())[0];
    let whois = |worker: u64| {
        let outcome = cluster.cli(&format!("whois --json {}", id | worker << 12)).run();
        let whois = serde_json::from_str(&outcome.stdout).unwrap();
        (outcome.code.unwrap(), pick(&whois, ["entitlement", "holder", "epoch"]))
    };
    assert_eq!(whois(0), (0, json!(["leased", "orders", 1])));
    assert_eq!(whois(1000), (0, json!(["reserved", null, null])));
    assert_eq!(whois(5), (1, json!(["no_lease", null, null])));
}
