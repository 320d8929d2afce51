//! Writes the answers that a script delivers. It refuses nothing itself: the script chooses.

use std::collections::BTreeMap;

use flakelease_agent::{ErrorCode, Layout};
use serde_json::{Value, json};

use crate::text;

/// Every code that this release knows, and one that it does not.
pub(crate) const CODES: [&str; 22] = [
    "invalid_request",
    "unauthorized",
    "forbidden",
    "wrong_token",
    "not_found",
    "unknown_pool",
    "method_not_allowed",
    "conflict",
    "clock_skew",
    "pool_exhausted",
    "layout_exhausted",
    "lease_closed",
    "too_large",
    "overloaded",
    "not_yet",
    "unavailable",
    "lease_lost",
    "clock_behind",
    "unknown_counter",
    "counter_exhausted",
    "rate_exceeded",
    "from_a_later_release",
];

#[derive(Clone, Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) stamp: Option<String>,
    pub(crate) body: Option<String>,
}

impl Answer {
    pub(crate) const NONE: Self = Self { status: 0, stamp: None, body: None };

    pub(crate) fn raw(status: u16, body: &str) -> Self {
        Self { status, stamp: None, body: Some(body.into()) }
    }

    pub(crate) fn refusal(code: &str) -> Self {
        Self::error(json!({ "code": code, "message": "no" }))
    }

    pub(crate) fn retry_after(code: &str, ms: u64) -> Self {
        Self::error(json!({ "code": code, "message": "later", "retry_after_ms": ms }))
    }

    fn error(error: Value) -> Self {
        let code: ErrorCode = serde_json::from_value(error["code"].clone()).unwrap();
        Self::raw(code.status(), &text::line(&json!({ "error": error })))
    }

    /// The same with some fields of the body changed.
    pub(crate) fn with(&self, patch: Value) -> Self {
        let mut body = serde_json::from_str(self.body.as_ref().unwrap()).unwrap();
        text::merge(&mut body, &patch);
        Self { body: Some(text::line(&body)), ..self.clone() }
    }

    pub(crate) fn unstamped(&self) -> Self {
        Self { stamp: None, ..self.clone() }
    }
}

pub(crate) struct Cluster {
    /// The latest lease, and the pattern for the next.
    pub(crate) lease: Value,
    /// A cluster of format 1 sends no stamps.
    pub(crate) stamps: bool,
    /// Each counter's next value.
    pub(crate) counters: BTreeMap<String, u64>,
    acquired_with: Value,
    log_index: u64,
}

impl Cluster {
    /// It grants what the `start` line asks for.
    pub(crate) fn new(start: &Value) -> Self {
        let lease = json!({
            "pool": start["pool"],
            "epoch": 6,
            "workers": (3..3 + start["workers"].as_u64().unwrap_or(1)).collect::<Vec<_>>(),
            "holder": start["holder"].as_str().unwrap_or(""),
            "not_before_ms": 0,
            "not_after_ms": 0,
            "ttl_ms": start["ttl_ms"].as_u64().unwrap_or(30_000),
            "layout": Layout::TWITTER,
        });
        let (counters, acquired_with, log_index) = Default::default();
        Self { lease, stamps: true, counters, acquired_with, log_index }
    }

    /// A number of the latest lease.
    pub(crate) fn get(&self, field: &str) -> u64 {
        self.lease[field].as_u64().unwrap()
    }

    /// Changes the latest lease, and those to come.
    pub(crate) fn set(&mut self, patch: Value) {
        text::merge(&mut self.lease, &patch);
    }

    /// Carries the lease on under a higher epoch, as after a restore.
    pub(crate) fn adopt(&mut self) {
        self.lease["epoch"] = (self.get("epoch").max(1_800_000_000_000_000) + 1000).into();
    }

    /// Does what `request` asks.
    pub(crate) fn serve(&mut self, request: &Value) -> Answer {
        let body: Value = serde_json::from_str(request["body"].as_str().unwrap()).unwrap();
        let path: Vec<_> = request["path"].as_str().unwrap().split('/').collect();
        let answer = match path[..] {
            [.., "leases"] | [.., "renew"] => self.grant(path.ends_with(&["leases"]), &body),
            [.., epoch, "release"] => {
                return Answer::raw(200, &format!(r#"{{"epoch":{epoch},"open":false}}"#));
            }
            [.., name, "segments"] => {
                let next = self.counters.entry(name.into()).or_insert(1000);
                let (first, count) = (*next, body["count"].as_u64().unwrap());
                *next += count;
                json!({ "first": first.to_string(), "count": count })
            }
            _ => json!({}),
        };
        self.log_index += 1;
        let stamp = self.stamps.then(|| format!("c1.{}", self.log_index));
        Answer { stamp, ..Answer::raw(200, &text::line(&answer)) }
    }

    fn grant(&mut self, is_acquire: bool, body: &Value) -> Value {
        let now = body["now_ms"].as_u64().unwrap();
        if is_acquire && self.acquired_with != body["token"] {
            self.acquired_with = body["token"].clone();
            let epoch = self.get("epoch") + 1;
            self.set(json!({ "epoch": epoch, "not_before_ms": now, "not_after_ms": now }));
        }
        self.lease["not_after_ms"] = self.get("not_after_ms").max(now + self.get("ttl_ms")).into();
        self.lease.clone()
    }
}
