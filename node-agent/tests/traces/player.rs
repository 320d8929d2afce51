//! Applies the lines of one trace to the Rust agent. Each client has its own version of this.

use std::time::Duration;

use flakelease_agent::simulation::{
    Call, CounterReply, CounterRequest, CounterTerms, Now, Outcome, Reply, Request, SimAgent,
    SimCounters, Terms,
};
use flakelease_agent::{Failure, Fenced, Id, MintError, MonoTime, WallTime};
use flakelease_common::Token;
use flakelease_common::safeguard::{Safeguard, Safeguards};
use serde_json::{Value, json};

use crate::wire;

pub(crate) struct Player<S> {
    rules: S,
    pool: String,
    now: Now,
    agent: SimAgent<S>,
    counters: SimCounters<S>,
    requests: Vec<Request>,
    counter_requests: Vec<CounterRequest>,
}

impl<S: Safeguards> Player<S> {
    pub(crate) fn start(line: &Value, rules: S) -> Self {
        let terms = Terms {
            holder: line["holder"].as_str().map(Into::into),
            workers: line["workers"].as_u64().map(|count| count as u32),
            ttl: line["ttl_ms"].as_u64().map(Duration::from_millis),
        };
        let mut counter_terms = CounterTerms::default();
        if let Some(ms) = line["reserve_ms"].as_u64() {
            counter_terms.reserve = Duration::from_millis(ms);
        }
        let mut player = Self {
            rules,
            pool: text(line, "pool").into(),
            now: Now::default(),
            agent: SimAgent::new(terms, text(line, "seed").parse().unwrap(), rules),
            counters: SimCounters::new(counter_terms, rules),
            requests: Vec::new(),
            counter_requests: Vec::new(),
        };
        player.set_clocks(line);
        player
    }

    /// The line's `out`, if its event has one.
    pub(crate) fn apply(&mut self, line: &Value) -> Option<Value> {
        self.set_clocks(line);
        let now = self.now;
        match text(line, "op") {
            "poll" => return Some(self.poll(line)),
            "reply" => return Some(self.reply(line)),
            "stop" => {
                self.agent.stop(now);
                return Some(json!({ "wake": self.wake() }));
            }
            "mint" => return Some(self.agent.mint(now).map_or_else(error, fenced)),
            "fill" => return Some(self.fill(number(line, "count"))),
            "mint_load" => return Some(step(self.agent.mint_load())),
            "mint_plan" => return Some(step(self.agent.mint_read_clock(now))),
            "mint_commit" => return Some(self.agent.mint_commit().map_or(json!({}), fenced)),
            "counter_take" => return Some(self.take(text(line, "name"), number(line, "most"))),
            "counter_poll" => return Some(self.counter_poll()),
            "counter_reply" => return Some(self.counter_reply(line)),
            "counter_wait" => {
                self.counters.wait_for_batch(now, text(line, "name"), number(line, "values"));
            }
            "counter_contact" => self.counters.make_contact(),
            "fork" => self.counters = self.counters.fork(),
            "note" => {}
            other => panic!("unknown op {other:?}"),
        }
        None
    }

    pub(crate) fn wake(&self) -> Option<u64> {
        self.agent.wake_at().map(MonoTime::nanos)
    }

    fn set_clocks(&mut self, line: &Value) {
        self.now.wall = line["wall"].as_u64().map_or(self.now.wall, WallTime::from_unix_ms);
        self.now.mono = line["mono"].as_u64().map_or(self.now.mono, MonoTime::from_nanos);
    }

    /// Two safeguards have no guard in the shipped code, so their absence is acted out here.
    fn poll(&mut self, line: &Value) -> Value {
        let (now, mut drew) = (self.now, false);
        let token = match self.rules.keeps(Safeguard::FreshToken) {
            true => line["token"].as_str().map(|token| token.parse().unwrap()),
            false => Some(Token::from_bits(0)),
        };
        let request = self.agent.poll(now, || {
            drew = true;
            token
        });
        let sent = request.map(|request| {
            if !self.rules.keeps(Safeguard::ExtendOnAck) && matches!(request.call, Call::Renew(..))
            {
                let ttl = self.agent.holder().ttl();
                self.agent.holder().extend(now.wall + ttl, now.mono + ttl);
            }
            let (mut sent, _) = wire::lease(&self.pool, &request, &Value::Null);
            self.requests.push(request);
            sent["n"] = self.requests.len().into();
            sent
        });
        json!({ "drew": drew, "request": sent, "wake": self.wake() })
    }

    fn reply(&mut self, line: &Value) -> Value {
        let request = &self.requests[number(line, "to") as usize - 1];
        let (_, reply) = wire::lease(&self.pool, request, line);
        let outcome = self.agent.on_reply(self.now, request, &reply);
        let effect = match outcome {
            Outcome::Installed(_) => "installed",
            Outcome::Extended(_) => "extended",
            Outcome::Adopted(_) => "adopted",
            Outcome::Lost => "lost",
            Outcome::Rejected => "rejected",
            Outcome::Nothing => "nothing",
        };
        let failure = if let Reply::Failed(failure) = &reply { Some(cause(failure)) } else { None };
        let clone = self.counters.on_lease_reply(self.now, &reply, outcome);
        json!({ "effect": effect, "failure": failure, "clone": clone, "wake": self.wake() })
    }

    fn fill(&mut self, count: u64) -> Value {
        let mut ids = vec![Id::default(); count as usize];
        self.agent.fill(self.now, &mut ids).map_or_else(error, |count| {
            let mix = |hash: u64, id: &Id| hash.wrapping_mul(31).wrapping_add((*id).into());
            let hash = ids[..count].iter().fold(0, mix) % (1 << 63);
            json!({
                "count": count, "first": ids[0], "last": ids[count - 1], "hash": hash.to_string(),
            })
        })
    }

    fn take(&mut self, name: &str, most: u64) -> Value {
        let values = self.counters.take(self.now, name, most);
        json!({
            "first": values.as_ref().map(|values| values.start.to_string()),
            "count": values.map_or(0, |values| values.end - values.start),
            "held": self.counters.held(name),
        })
    }

    fn counter_poll(&mut self) -> Value {
        let sent = self.counters.poll(self.now).into_iter().map(|request| {
            let (mut sent, _) = wire::counter(&request, &Value::Null);
            self.counter_requests.push(request);
            sent["n"] = self.counter_requests.len().into();
            sent
        });
        json!({ "requests": sent.collect::<Vec<_>>() })
    }

    fn counter_reply(&mut self, line: &Value) -> Value {
        let request = &self.counter_requests[number(line, "to") as usize - 1];
        let (_, reply) = wire::counter(request, line);
        let failure = if let CounterReply::Failed(it) = &reply { Some(cause(it)) } else { None };
        json!({ "kept": self.counters.on_reply(self.now, request, &reply), "failure": failure })
    }
}

fn text<'a>(line: &'a Value, key: &str) -> &'a str {
    line[key].as_str().unwrap_or_else(|| panic!("{line} has no {key}"))
}

fn number(line: &Value, key: &str) -> u64 {
    line[key].as_u64().unwrap_or_else(|| panic!("{line} has no {key}"))
}

fn cause(failure: &Failure) -> String {
    match failure {
        Failure::Refused(error) => error.code.to_string(),
        _ => "unreachable".into(),
    }
}

fn fenced(minted: Fenced) -> Value {
    json!({ "id": minted.id, "epoch": minted.epoch })
}

fn step(outcome: Result<(), MintError>) -> Value {
    outcome.map_or_else(error, |()| json!({}))
}

fn error(error: MintError) -> Value {
    match error {
        MintError::ClockBehind { by: time, .. }
        | MintError::TickUsedUp { retry_after: time, .. } => {
            json!({ "error": error.cause(), "ms": time.as_millis() as u64 })
        }
        _ => json!({ "error": error.cause() }),
    }
}
