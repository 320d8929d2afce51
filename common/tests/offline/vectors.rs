//! IDs that others have published, with what they are known to hold.

use flakelease_common::{Layout, inspect};
use serde_json::{Value, json};

fn report(id: &str, layout: Layout) -> Value {
    serde_json::to_value(inspect(id, &layout).unwrap()).unwrap()
}

#[test]
fn published_snowflakes_give_their_time_worker_and_sequence() {
    for (layout, id, time_ms, worker, sequence) in [
        // The tweet object in Twitter's API documentation, which gives the time to the second.
        (Layout::TWITTER, "1050118621198921728", 1_539_202_764_211_u64, 347, 0),
        // Discord's API reference: its worker 1 and process 0 are our worker 32.
        (Layout::DISCORD, "175928847299117063", 1_462_015_105_796, 32, 7),
        // Published output of sony/sonyflake; the time is computed from its default origin.
        (Layout::SONYFLAKE, "133591991580950539", 1_489_156_632_030, 11, 5),
        // A public Instagram media ID; the fields are computed.
        (Layout::INSTAGRAM, "908540701891980503", 1_422_526_513_321, 4187, 215),
    ] {
        let expected = json!({
            "id": id, "kind": "snowflake", "time_ms": time_ms, "worker": worker,
            "sequence": sequence, "warnings": [],
        });
        assert_eq!(report(id, layout), expected);
    }
}

#[test]
fn the_uuids_of_rfc_9562_appendix_a_give_their_version_and_time() {
    let time = Some(1_645_557_742_000_u64);
    for (id, kind, time_ms) in [
        ("C232AB00-9414-11EC-B3C8-9F6BDECED846", "uuid1", time),
        ("919108f7-52d1-4320-9bac-f847db4148a8", "uuid4", None),
        ("1EC9414C-232A-6B00-B3C8-9F6BDECED846", "uuid6", time),
        ("017F22E2-79B0-7CC3-98C4-DC0C0C07398F", "uuid7", time),
    ] {
        let report = report(id, Layout::TWITTER);
        assert_eq!((&report["kind"], &report["time_ms"]), (&json!(kind), &json!(time_ms)));
        assert_eq!(report["uuid"], id.to_lowercase());
    }
}

#[test]
fn published_ulids_give_their_time_and_their_uuid() {
    for (id, time_ms, uuid) in [
        // From ulid/javascript.
        ("01ARYZ6S41TSV4RRFFQ69G5FAV", 1_469_918_176_385, "01563df3-6481-d676-4c61-efb99302bd5b"),
        // The highest, from ulid/spec.
        ("7ZZZZZZZZZZZZZZZZZZZZZZZZZ", (1_u64 << 48) - 1, "ffffffff-ffff-ffff-ffff-ffffffffffff"),
    ] {
        let expected =
            json!({"id": id, "kind": "ulid", "time_ms": time_ms, "uuid": uuid, "warnings": []});
        assert_eq!(report(id, Layout::TWITTER), expected);
    }
}
