//! The commands that need no cluster, against values published by others.

use serde_json::{Value, json};

use crate::support::{Run, assert_rising, flakelease, now_ms};

/// From the tweet object in Twitter's API documentation.
const TWEET: &str = "1050118621198921728";
/// From the README of ulid/javascript.
const ULID: &str = "01ARYZ6S41TSV4RRFFQ69G5FAV";
/// From appendix A of RFC 9562, as are the other UUIDs here.
const UUID7: &str = "017F22E2-79B0-7CC3-98C4-DC0C0C07398F";

fn inspect(words: &str) -> Value {
    flakelease(&format!("inspect --json {words}")).run().json()
}

fn objects(lines: &str) -> Vec<Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn published_snowflakes_are_taken_apart() {
    for (layout, id, time_ms, worker, sequence) in [
        ("twitter", TWEET, 1_539_202_764_211_u64, 347, 0),
        // Discord's API reference: its worker 1, process 0.
        ("discord", "175928847299117063", 1_462_015_105_796, 32, 7),
        // Published output of sony/sonyflake.
        ("sonyflake", "133591991580950539", 1_489_156_632_030, 11, 5),
        // A public media ID.
        ("instagram", "908540701891980503", 1_422_526_513_321, 4187, 215),
    ] {
        let found = inspect(&format!("--layout {layout} {id}"));
        let fields = ["kind", "time_ms", "worker", "sequence"].map(|field| &found[field]);
        assert_eq!(json!(fields), json!(["snowflake", time_ms, worker, sequence]), "{layout}");
    }
    assert_eq!(
        flakelease("inspect").arg(TWEET).run().ok(),
        format!("{TWEET}  snowflake  2018-10-10T20:19:24.211Z  worker 347  sequence 0\n")
    );
}

#[test]
fn a_layout_of_ones_own_takes_a_tick_and_an_origin() {
    let layout = "--layout time:39,sequence:8,worker:16 --tick 10ms";
    let found = inspect(&format!("{layout} --origin 2014-09-01 133591991580950539"));
    assert_eq!(found["time_ms"], 1_489_156_632_030_u64);
    flakelease(&format!("inspect {layout} 1")).run().fails(2, "--origin");
}

#[test]
fn published_uuids_give_their_time_and_a_warning_on_stderr() {
    let time = json!(1_645_557_742_000_u64);
    for (id, kind, time_ms, warning) in [
        ("C232AB00-9414-11EC-B3C8-9F6BDECED846", "uuid1", &time, "MAC address"),
        ("919108f7-52d1-4320-9bac-f847db4148a8", "uuid4", &Value::Null, "no order"),
        ("1EC9414C-232A-6B00-B3C8-9F6BDECED846", "uuid6", &time, ""),
        (UUID7, "uuid7", &time, ""),
    ] {
        let outcome = flakelease("inspect --json").arg(id).run();
        assert!(outcome.stderr.contains(warning), "{outcome:?}");
        let found = outcome.json();
        assert_eq!((&found["kind"], &found["time_ms"]), (&json!(kind), time_ms));
    }
}

#[test]
fn published_ulids_give_their_time_and_their_uuid() {
    for (id, time_ms, uuid) in [
        (ULID, 1_469_918_176_385_u64, "01563df3-6481-d676-4c61-efb99302bd5b"),
        // The highest, from ulid/spec.
        ("7ZZZZZZZZZZZZZZZZZZZZZZZZZ", 281_474_976_710_655, "ffffffff-ffff-ffff-ffff-ffffffffffff"),
    ] {
        let found = inspect(id);
        assert_eq!((&found["time_ms"], &found["uuid"]), (&json!(time_ms), &json!(uuid)));
    }
}

#[test]
fn a_ulid_is_refused_by_the_character_at_fault() {
    flakelease("inspect 80000000000000000000000000").run().fails(1, "'8'");
    flakelease("inspect 01ARYZ6S41TSV4RRFFQ69G5FAU").run().fails(1, "'U'");
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let expected = flakelease(&format!("inspect {TWEET} {ULID} {UUID7}")).run().ok();
    let windows = format!("\u{feff}{TWEET}\r\n\r\n{ULID}\r\n{UUID7}\r\n");
    for saved in [
        format!("{TWEET}\n{ULID}\n{UUID7}").into_bytes(),
        format!("{TWEET}\r{ULID}\r{UUID7}\r").into_bytes(),
        format!(" \"{TWEET}\",\n{}\t\nurn:uuid:{UUID7}\n", ULID.to_lowercase()).into_bytes(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
    ] {
        assert_eq!(flakelease("inspect").feed(saved).ok(), expected);
    }
}

#[test]
fn a_bad_line_is_named_and_loses_none_of_the_others() {
    let outcome = flakelease("inspect --json").feed(format!("{TWEET}\r\n1.05E+18\r\n{ULID}\r\n"));
    assert_eq!((outcome.code, objects(&outcome.stdout).len()), (Some(1), 2));
    assert!(outcome.stderr.contains("line 2: 1.05E+18"), "{}", outcome.stderr);
    flakelease("inspect").feed(vec![b'1'; 1 << 20]).fails(1, "too long");
}

#[test]
fn bounds_enclose_an_id_of_their_span_and_no_other() {
    for (kind, id, ms) in [
        ("snowflake", TWEET, 1_539_202_764_211_u64),
        ("ulid", ULID, 1_469_918_176_385),
        ("uuid7", &UUID7.to_lowercase(), 1_645_557_742_000),
    ] {
        let encloses = |from: u64| {
            let words = format!("bounds --json --kind {kind} --from {from} --to {}", from + 1);
            let bounds = flakelease(&words).run().json();
            (bounds["min"].as_str().unwrap()..=bounds["max"].as_str().unwrap()).contains(&id)
        };
        assert_eq!([ms - 1, ms, ms + 1].map(encloses), [false, true, false], "{kind}");
    }
    flakelease("bounds --from 2026-02-01 --to 2026-01-01").run().fails(2, "2026-02-01");
    flakelease("bounds --from yesterday --to 2026-01-01").run().fails(2, "not a time");
}

#[test]
fn audit_says_no_to_duplicates_across_files_and_names_the_workers() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("a.csv"), format!("name,id\nx,{TWEET}\n")).unwrap();
    let audit = |words| flakelease(words).current_dir(&dir).feed(TWEET);

    assert!(audit("audit a.csv").ok().contains("--reserve 347"));
    let twice = audit("audit --json a.csv -");
    let report = &objects(&twice.stdout)[0];
    assert_eq!(
        (twice.code, &report["count"], &report["duplicates"]),
        (Some(1), &json!(2), &json!(1))
    );
    assert_eq!(report["workers"][0]["worker"], 347);
    audit("audit missing.csv").fails(1, "missing.csv");
}

#[test]
fn sql_carries_the_origin_of_its_layout() {
    assert!(flakelease("sql --layout discord").run().ok().contains("1420070400000"));
}

#[test]
fn uuids_and_ulids_are_minted_rising_with_no_cluster() {
    for kind in ["uuid7", "ulid"] {
        let before = now_ms();
        let minted = flakelease(&format!("mint -n 1001 --kind {kind}")).run().ok();
        let ids: Vec<_> = minted.lines().collect();
        assert_eq!(ids.len(), 1001);
        assert_rising(&ids);
        let found = inspect(ids[0]);
        assert_eq!(found["kind"], kind);
        assert!((before..=now_ms()).contains(&found["time_ms"].as_u64().unwrap()));
    }
}
