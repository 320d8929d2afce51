//! Bad input gets its evident meaning or a clear error, and changes nothing.

use std::net::TcpListener;

use serde_json::json;

use crate::support::{Answer, Cluster, Run, flakelease, free_address, http, ids, now_ms};

#[test]
fn a_bad_request_is_refused_by_its_code_and_changes_nothing() {
    let cluster = Cluster::start(1);
    let node = &cluster.nodes[0];
    let epoch = node.acquire("default", json!({"token": "a".repeat(32)})).ok()["epoch"].clone();
    let leases = || cluster.cli("lease list --json").run().json()["leases"].clone();
    let before = leases();

    for body in ["", "{", "[]", "null", r#"{"token": 1}"#, "\u{0}\u{ff}", &"[".repeat(10_000)] {
        let request = http().post(format!("{}/v1/pools/default/leases", node.url()));
        let request = request.header("content-type", "application/json").body(body.to_owned());
        assert_eq!(Answer::to(request).code(), "invalid_request", "{body}");
    }
    for (fields, code) in [
        (json!({"token": "short"}), "invalid_request"),
        (json!({"ttl": 1000}), "invalid_request"),
        (json!({"ttl_ms": 99}), "invalid_request"),
        (json!({"ttl_ms": 60_001}), "invalid_request"),
        (json!({"ttl_ms": u64::MAX}), "invalid_request"),
        (json!({"workers": 0}), "invalid_request"),
        (json!({"workers": -1}), "invalid_request"),
        (json!({"workers": 1025}), "invalid_request"),
        (json!({"holder": "x".repeat(2000)}), "invalid_request"),
        (json!({"now_ms": now_ms() + 3_600_000}), "clock_skew"),
        (json!({"now_ms": u64::MAX}), "clock_skew"),
    ] {
        assert_eq!(node.acquire("default", fields.clone()).code(), code, "{fields}");
    }
    assert_eq!(node.acquire("nowhere", json!({})).code(), "unknown_pool");

    let token = "b".repeat(32);
    for (action, body) in [
        ("renew", json!({"token": token, "now_ms": now_ms()})),
        ("release", json!({"token": token, "last_used_ms": null})),
    ] {
        let answer = node.post(&format!("/v1/pools/default/leases/{epoch}/{action}"), body);
        assert_eq!(answer.code(), "wrong_token");
    }
    assert_eq!(leases(), before);
}

#[test]
fn a_bad_command_is_refused_with_its_cause_and_changes_nothing() {
    let cluster = Cluster::start(1);
    let pools = || cluster.cli("pool list --json").run().json();
    let before = pools();
    for (words, code, cause) in [
        ("cluster init --first-boot", 1, "already"),
        ("cluster init", 1, "already"),
        ("cluster init --first-boot --restore file", 2, "--restore"),
        ("mint --pool nowhere", 1, "unknown_pool"),
        ("mint --ttl 1ms", 1, "100ms"),
        ("mint --ttl 2h", 1, "1m"),
        ("mint --workers 0", 2, "--workers"),
        ("mint --workers 5000", 1, "1024"),
        ("pool create default", 1, "conflict"),
        ("pool create a/b", 1, "letters"),
        ("pool create x --layout time:41,worker:12,sequence:12 --origin 2020-01-01", 2, "65 bits"),
        ("pool create x --range 0-1024", 1, "1023"),
        ("pool create x --range 9-1", 2, "backward"),
        ("pool show nowhere", 1, "unknown_pool"),
        ("pool delete ..", 1, "letters"),
        ("pool reserve 4000", 1, "4000"),
        ("lease revoke one", 2, "EPOCH"),
        ("lease revoke 12345", 1, "12345"),
        ("member remove nobody", 1, "nobody"),
        ("member lead nobody", 1, "nobody"),
        ("whois 1.05E+18", 2, "1.05E+18"),
    ] {
        cluster.cli(words).run().fails(code, cause);
    }
    assert_eq!(pools(), before);
}

#[test]
fn endpoints_are_read_as_people_type_them() {
    let cluster = Cluster::start(1);
    let (node, dead) = (cluster.nodes[0].listen, free_address());
    for typed in [format!("{node}"), format!(" http://{node}/ "), format!("{dead}, {node}/,")] {
        assert_eq!(ids(&flakelease("mint --endpoints").arg(&typed).run().ok()).len(), 1);
        flakelease("pool list --endpoints").arg(&typed).run().ok();
    }
    cluster.cli(&format!("--endpoints {dead} status")).run().fails(1, &dead.to_string());
}

#[test]
fn a_port_or_a_folder_in_use_is_named_and_its_user_goes_on() {
    let mut cluster = Cluster::start(1);
    let taken = TcpListener::bind(free_address()).unwrap();
    let (taken, folder) = (taken.local_addr().unwrap(), cluster.nodes[0].data_dir.clone());
    for flags in
        [format!("--listen {taken} --peer-listen 0"), format!("--listen 0 --peer-listen {taken}")]
    {
        cluster.cli(&format!("serve --data-dir new {flags}")).run().fails(1, &taken.to_string());
    }
    cluster.cli(&format!("sidecar --listen {taken}")).run().fails(1, &taken.to_string());

    let second = cluster.new_node();
    second.data_dir = folder;
    second.command().run().fails(1, "is in use");
    assert_eq!(ids(&cluster.cli("mint").run().ok()).len(), 1);
}
