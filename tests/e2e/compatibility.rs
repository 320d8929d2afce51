//! What the first release wrote and answered, replayed against this one. The fixtures are never
//! regenerated: a failure here means that users' data or programs would break.

use std::fs;
use std::mem::discriminant;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::storage::files_under;
use crate::support::{Cluster, Node, Run, flakelease, now_ms, request};

/// Fields that depend on the run, or are for people. They need only keep their JSON type.
const VOLATILE: [&str; 13] = [
    "message",
    "retry_after_ms",
    "now_ms",
    "url",
    "peer_url",
    "version",
    "lag",
    "term",
    "cluster",
    "clock_offset_ms",
    "id",
    "lapsed",
    "lapsed_workers",
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn recorded(name: &str) -> Value {
    serde_json::from_slice(&fs::read(fixture(name)).unwrap()).unwrap()
}

/// Answers may gain fields, and may not lose or change one.
fn assert_kept(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            for (key, old) in old {
                let place = format!("{place}.{key}");
                let new = new.get(key).unwrap_or_else(|| panic!("{place} is gone"));
                if VOLATILE.contains(&key.as_str()) {
                    assert_eq!(discriminant(old), discriminant(new), "{place} changed its type");
                } else {
                    assert_kept(old, new, &place);
                }
            }
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, place));
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

/// Moves the times of the recording's own minute by `shift`.
fn shifted(value: &Value, from: u64, shift: u64) -> Value {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), shifted(value, from, shift))).collect()
        }
        Value::Array(items) => items.iter().map(|item| shifted(item, from, shift)).collect(),
        _ => match value.as_u64() {
            Some(ms) if ms.abs_diff(from) <= 60_000 => ms.wrapping_add(shift).into(),
            _ => value.clone(),
        },
    }
}

fn replay(node: &Node, exchanges: &Value) {
    assert!(exchanges.as_array().unwrap().len() > 5);
    for exchange in exchanges.as_array().unwrap() {
        let [method, path] = ["method", "path"].map(|key| exchange[key].as_str().unwrap());
        let answer = request(method, &(node.url() + path), exchange["body"].clone());
        assert_eq!(answer.status, exchange["status"], "{method} {path}: {}", answer.body);
        assert_kept(&exchange["answer"], &answer.body, path);
    }
}

#[test]
fn a_data_folder_of_format_1_opens_whole() {
    let mut cluster = Cluster::stopped(1);
    let source = fixture("format-1/data");
    for (path, bytes) in files_under(&source) {
        let copy = cluster.nodes[0].data_dir.join(path.strip_prefix(&source).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, bytes).unwrap();
    }
    cluster.start_all();
    cluster.nodes[0].wait_until_ready();
    let contents = recorded("format-1/contents.json");
    replay(&cluster.nodes[0], &contents["exchanges"]);
    let last_epoch = contents["epoch"].as_u64().unwrap();
    assert_eq!(cluster.nodes[0].get("/v1/status").ok()["epoch"], last_epoch);
}

#[test]
fn a_backup_of_format_1_is_restored_whole() {
    let (file, contents) = (fixture("format-1/cluster.backup"), recorded("format-1/contents.json"));
    assert_kept(
        &contents["backup"],
        &flakelease("backup verify --json").arg(&file).run().json(),
        "",
    );
    let mut cluster = Cluster::stopped(1);
    cluster.start_all();
    cluster.cli("cluster init --restore").arg(&file).run().ok();
    replay(&cluster.nodes[0], &contents["after_restore"]);
}

#[test]
fn recorded_requests_get_the_answers_that_they_got() {
    let cluster = Cluster::start_with(1, "--max-skew 1h");
    let recording = recorded("http-v1.json");
    let from = recording["recorded_at_ms"].as_u64().unwrap();
    replay(&cluster.nodes[0], &shifted(&recording["exchanges"], from, now_ms().wrapping_sub(from)));
}
