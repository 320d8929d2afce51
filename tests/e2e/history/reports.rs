//! What an operator is told: by `status`, by the metrics and by the log.

use serde_json::{Value, json};

use crate::support::{Cluster, Node, Run, flakelease, wait_for, wait_until};

/// What `status` says when it asks this node alone.
pub(super) fn status_of(node: &Node) -> Value {
    wait_for("a status", || {
        let said = flakelease(&format!("status --json --endpoints {}", node.url())).run();
        serde_json::from_str(&said.stdout).ok()
    })
}

/// Waits for a piece of advice that holds all the `phrases`.
#[track_caller]
pub(super) fn advice_with(node: &Node, phrases: &[&str]) -> String {
    wait_for(&format!("advice with {phrases:?}"), || {
        let advice: Vec<String> = serde_json::from_value(status_of(node)["advice"].take()).unwrap();
        advice.into_iter().find(|text| holds_all(text, phrases))
    })
}

fn holds_all(text: &str, phrases: &[&str]) -> bool {
    phrases.iter().all(|phrase| text.contains(phrase))
}

#[track_caller]
fn wait_for_line(node: &Node, phrases: &[&str]) {
    let is_logged = || node.log().lines().any(|line| holds_all(line, phrases));
    wait_until(&format!("a log line with {phrases:?}"), is_logged);
}

/// The value of one series, named with its labels.
#[track_caller]
pub(super) fn metric(node: &Node, series: &str) -> Option<f64> {
    let page = node.get("/metrics").ok();
    let mut lines = page.as_str().unwrap().lines();
    lines.find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

/// The kinds of `flakelease_warning` that are 1.
#[track_caller]
pub(super) fn raised(node: &Node) -> Vec<String> {
    let page = node.get("/metrics").ok();
    let series: Vec<(&str, f64)> = (page.as_str().unwrap().lines())
        .filter_map(|line| line.strip_prefix("flakelease_warning{kind=\"")?.split_once("\"} "))
        .map(|(kind, value)| (kind, value.parse().unwrap()))
        .collect();
    assert!(!series.is_empty(), "every kind has a series from the start");
    series.into_iter().filter(|(_, value)| *value == 1.0).map(|(kind, _)| kind.into()).collect()
}

/// Demands a warning in the metric, and with all the `phrases` in `status` and in the log.
/// Returns its text.
#[track_caller]
pub(super) fn assert_warns(node: &Node, kind: &str, phrases: &[&str]) -> String {
    wait_until(&format!("the warning {kind}"), || raised(node).iter().any(|it| it == kind));
    wait_for_line(node, &[&["WARN", &format!("kind={kind}")], phrases].concat());
    advice_with(node, phrases)
}

#[track_caller]
pub(super) fn assert_clears(node: &Node, kind: &str) {
    wait_until(&format!("the end of {kind}"), || raised(node).iter().all(|it| it != kind));
}

/// Demands that a long wait shows in all three places, and that a newcomer is told of it.
/// Returns its end.
#[track_caller]
pub(super) fn assert_waits(node: &Node) -> u64 {
    let phrases = ["No new lease is granted", "earlier cluster", "Make again any reservation"];
    advice_with(node, &phrases);
    wait_for_line(node, &phrases);
    assert!(metric(node, "flakelease_restore_wait_seconds") > Some(0.0));
    let refusal = wait_for("an answer", || {
        Some(node.acquire("default", json!({}))).filter(|it| it.is_ok() || it.code() == "not_yet")
    });
    assert!(refusal.body["error"]["retry_after_ms"].as_u64() > Some(0), "{refusal:?}");
    status_of(node)["not_before_ms"].as_u64().unwrap()
}

/// Demands that no warning holds, and that none but the `expected` kinds was ever logged.
#[track_caller]
pub(super) fn assert_no_alarm(cluster: &Cluster, expected: &[&str]) {
    for node in &cluster.nodes {
        node.wait_until_ready();
        assert_eq!(raised(node), [""; 0]);
        let log = node.log();
        let mut alarms = log.lines().filter(|line| line.contains(" kind="));
        let is_expected = |line: &&str| expected.iter().any(|kind| line.ends_with(kind));
        assert_eq!(alarms.find(|line| !is_expected(line)), None);
    }
}
