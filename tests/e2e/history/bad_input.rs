//! Evidence and receipts that no cluster gave.

use serde_json::{Value, json};

use super::reports::{raised, status_of};
use crate::support::{Answer, Cluster, Node, Run, http, now_ms, wait_until};

const STAMP: &str = "1.2.3.4.5.ea60.1388";

/// Each header, and a part of its refusal.
fn bad_evidence() -> Vec<(String, &'static str)> {
    let stamped = |stamp: &str| json!({ "stamp": stamp, "epoch": 7 }).to_string();
    let claiming = |field: &str, value: Value| {
        let mut window = json!({
            "workers": "0", "not_before_ms": 1, "not_after_ms": 2, "ttl_ms": 1000,
            "layout": flakelease_agent::Layout::default(),
        });
        window[field] = value;
        json!({ "stamp": STAMP, "epoch": 7, "window": window }).to_string()
    };
    let (unreadable, impossible) = ("flakelease-evidence header", "no cluster grants the lease");
    vec![
        (String::new(), unreadable),
        ("{".into(), unreadable),
        (json!({ "stamp": STAMP }).to_string(), unreadable),
        (json!({ "stamp": STAMP, "epoch": -1 }).to_string(), unreadable),
        (claiming("workers", json!("9-x")), unreadable),
        (stamped(""), "send it as it came"),
        (stamped("1.2.3"), "send it as it came"),
        (stamped("1.2.3.4.5.6.z"), "send it as it came"),
        (stamped("1.2.3.4.5.ffffffffffffffff.1388"), impossible),
        (stamped("1.2.3.4.5.0.0"), impossible),
        (claiming("workers", json!("")), impossible),
        (claiming("workers", json!("0-4000000")), impossible),
        (claiming("not_before_ms", json!(3)), impossible),
        (claiming("holder", json!("x".repeat(600))), impossible),
    ]
}

#[track_caller]
fn assert_invalid(answer: &Answer, cause: &str) {
    let message = answer.body["error"]["message"].as_str().unwrap_or_default();
    assert!(answer.status == 400 && message.contains(cause), "expected {cause:?}: {answer:?}");
}

fn send_all_bad_evidence(node: &Node) {
    for route in ["leases", "leases/1/renew"] {
        for (header, cause) in bad_evidence() {
            let request = http().post(format!("{}/v1/pools/default/{route}", node.url()));
            let body = json!({ "token": "a".repeat(32), "now_ms": now_ms() });
            let request = request.header("Flakelease-Evidence", header).json(&body);
            assert_invalid(&Answer::to(request), cause);
        }
    }
}

#[test]
fn bad_evidence_is_refused_and_changes_nothing() {
    let mut cluster = Cluster::stopped(1);
    cluster.start_all();
    send_all_bad_evidence(&cluster.nodes[0]);
    cluster.cli("cluster init --first-boot").run().ok();

    let (node, lease) = (&cluster.nodes[0], cluster.grant());
    send_all_bad_evidence(node);
    let status = status_of(node);
    assert_eq!([&status["epoch"], &status["advice"]], [&lease["epoch"], &json!([])]);
    cluster.assert_holds(&[lease]);
}

#[test]
fn only_the_receipt_of_a_download_ends_the_call_for_a_backup() {
    let (cluster, other) = (Cluster::start(1), Cluster::start(1));
    let receipt_of = |cluster: &Cluster| {
        let url = format!("{}/v1/backup?confirm=true", cluster.nodes[0].url());
        let answer = http().get(url).send().unwrap();
        answer.headers()["Flakelease-Receipt"].to_str().unwrap().to_owned()
    };
    let node = &cluster.nodes[0];
    let confirm = |receipt: &str| node.post("/v1/backup/saved", json!({ "receipt": receipt }));
    let too_old = receipt_of(&cluster);
    cluster.cli("pool reserve 0").run().ok();
    let receipt = receipt_of(&cluster);

    for garbled in ["", "1.2", "x.y.z"] {
        assert_invalid(&confirm(garbled), "send it as it came");
    }
    let from_the_future = format!("{}.ffff.0", receipt.split('.').next().unwrap());
    for foreign in [receipt_of(&other), from_the_future] {
        assert_invalid(&confirm(&foreign), "download a new backup");
    }
    assert_invalid(&node.post("/v1/backup/saved", json!({})), "receipt");
    confirm(&too_old).ok();
    assert_eq!(raised(node), ["backup_needed"]);
    confirm(&receipt).ok();
    wait_until("the end of the warning", || raised(node).is_empty());
}
