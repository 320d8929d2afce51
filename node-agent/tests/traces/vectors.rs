//! Layouts and IDs to parse.

use flakelease_agent::{Id, IdError, Layout};
use serde_json::{Value, json};

use crate::minting::layouts;
use crate::text;

pub(crate) fn all() -> Vec<Value> {
    let wire = |fields: &str, tick_ms: i64, origin_ms: i64| {
        text::line(&json!({ "fields": fields, "tick_ms": tick_ms, "origin_ms": origin_ms }))
    };
    let usual = "time:41,worker:10,sequence:12";
    let names = ["twitter", "discord", "instagram", "sonyflake", "js53", " Twitter ", "mastodon"];
    let mut specs = Vec::from(names.map(String::from));
    let valid: Vec<_> = layouts().iter().map(|layout| text::line(&json!(layout))).collect();
    specs.extend(valid.iter().cloned());
    specs.extend(
        [
            "time:2,worker:0,sequence:1",
            " Time:41, worker:10 ,SEQUENCE: 12",
            "sonyflake",
            "",
            "time:41,worker:10",
            "time:41,worker:10,sequence:12,more:1",
            "worker:10,time:41,sequence:12",
            "time:41,worker:10,worker:12",
            "time:41,worker:ten,sequence:12",
            "time:41,worker:-1,sequence:12",
            "time:43,worker:10,sequence:12",
            "time:1,worker:10,sequence:12",
            "time:41,worker:10,sequence:0",
            "time:20,worker:32,sequence:12",
            "time:20,worker:10,sequence:32",
        ]
        .map(|fields| wire(fields, 1, 1000)),
    );
    specs.extend([0, 10_000, 10_001, -1].map(|tick| wire(usual, tick, 0)));
    specs.extend([1, 2, 8].map(|tick| wire("time:62,worker:0,sequence:1", tick, 0)));
    specs.extend([wire(usual, 1, -1), format!(r#"{{"fields":"{usual}","tick_ms":1}}"#)]);
    specs.push(format!(r#"{{"fields":"{usual}","tick_ms":1,"origin_ms":5,"novel":true}}"#));

    let mut lines: Vec<_> = specs.iter().map(|spec| layout(spec)).collect();
    // IDs that others have published; `common/tests/offline/vectors.rs` says where.
    lines.push(decode("twitter", "1050118621198921728"));
    lines.push(decode("discord", "175928847299117063"));
    lines.push(decode("sonyflake", "133591991580950539"));
    lines.push(decode("instagram", "908540701891980503"));
    for spec in &valid {
        let ids = ["0", "1234567890123", "9007199254740991", "9007199254740992"];
        lines.extend(ids.iter().chain(&["9223372036854775807"]).map(|id| decode(spec, id)));
    }
    for id in ["", "12a", "1.05e18", "0x10", " 1", "١", "-1", "9223372036854775808", "007"] {
        lines.push(decode("twitter", id));
    }
    lines
}

fn parse(spec: &str) -> Option<Layout> {
    if spec.starts_with('{') { serde_json::from_str(spec).ok() } else { spec.parse().ok() }
}

fn layout(spec: &str) -> Value {
    let out = parse(spec).map_or(json!({ "error": "invalid" }), |layout| {
        json!({
            "fields": layout.fields(),
            "tick_ms": layout.tick().as_millis() as u64,
            "origin_ms": layout.origin(),
            "max_worker": layout.max_worker(),
            "end_ms": layout.end().unix_ms().to_string(),
        })
    });
    json!({ "op": "layout", "layout": spec, "out": out })
}

fn decode(spec: &str, id: &str) -> Value {
    let out = match id.parse::<Id>().map(|id| parse(spec).unwrap().decode(id)) {
        Ok(Some(it)) => json!({ "time_ms": it.time, "worker": it.worker, "sequence": it.sequence }),
        Ok(None) => json!({ "error": "too_wide" }),
        Err(IdError::OutOfRange(_)) => json!({ "error": "out_of_range" }),
        Err(_) => json!({ "error": "not_a_number" }),
    };
    json!({ "op": "decode", "layout": spec, "id": id, "out": out })
}
