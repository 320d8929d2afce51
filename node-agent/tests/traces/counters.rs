//! Counters: when segments are fetched, how large they are, and when they are dropped.

use serde_json::json;

use crate::cluster::{Answer, CODES};
use crate::script::{ANY, Book, Scenario, Trace};

pub(crate) const ALL: &[Scenario] =
    &[fetching, reserves, replies, refusals, contact, copies, backoffs];

const NAME: &str = "invoices";

/// Leaves the agent with a few values in hand, and no request due.
fn stock(t: &mut Trace<'_>) {
    t.take(NAME, 1, "nothing");
    t.supply("segments");
    t.take(NAME, 1, "values");
    t.counter_poll("nothing");
}

/// Lets `ms` pass, polling often enough that it is no suspend.
fn idle(t: &mut Trace<'_>, ms: u64) {
    for _ in 0..ms / 2000 {
        t.pass(2000);
        t.counter_poll("nothing");
    }
    t.pass(ms % 2000);
}

fn fetching(book: &mut Book) {
    let mut t = book.trace("values rise through segments, and neighbouring segments join");
    t.counter_poll("nothing");
    stock(&mut t);
    t.take(NAME, 4, "values");
    t.supply("segments");
    t.take(NAME, 8, "values");
    t.cluster.counters.insert(NAME.into(), 5000);
    t.supply("segments");
    t.take(NAME, 1000, "values");
    t.take(NAME, 1, "values");
    t.take(NAME, 1000, "values");
    t.take(NAME, 1, "nothing");

    let mut t = book.trace("each counter has its own values and requests");
    t.take("orders", 3, "nothing");
    t.take(NAME, 2, "nothing");
    let asked = t.counter_poll("segments");
    t.counter_grant(asked[1], "kept");
    t.take(NAME, 2, "nothing");
    t.take("orders", 3, "values");
    t.counter_grant(asked[0], "kept");
    t.take(NAME, 2, "values");

    let mut t = book.trace("a batch says how many values it needs");
    stock(&mut t);
    t.wait_for(NAME, 500);
    t.supply("segments");
    t.take(NAME, 500, "values");
    t.wait_for("huge", 3_000_000_000);
    t.supply("segments");
    t.supply("segments");

    let mut t = book.trace_with("the highest value is 2^63 - 1", json!({ "reserve_ms": 0 }));
    t.take(NAME, 3, "nothing");
    let n = t.counter_ask("segments");
    let segment = |first: u64| Answer::raw(200, &format!(r#"{{"first":"{first}","count":3}}"#));
    t.counter_reply(n, &segment((1 << 63) - 2), "nothing");
    t.counter_reply(n, &segment((1 << 63) - 3), "kept");
    t.take(NAME, 2, "values");
    t.take(NAME, 1, "values");
    t.take(NAME, 1, "nothing");
    t.counter_ask("segments");
}

fn reserves(book: &mut Book) {
    let mut t = book.trace("the reserve grows with use, and follows the rate");
    stock(&mut t);
    for round in 0..70 {
        t.pass(1900);
        if round < 40 || round % 10 == 0 {
            t.take(NAME, if round < 20 { 7 } else { 900 }, "values");
        }
        t.supply(ANY);
    }

    let mut t = book.trace("the reserve is held to the counter's rate");
    for rate in ["1/s", "90/min", "5000/h", "1/day", "1000000000/s"] {
        t.take(NAME, 100_000, ANY);
        t.take(NAME, 100_000, "nothing");
        let n = t.counter_ask("segments");
        let answer = t.counter_serve(n).with(json!({ "max_rate": rate }));
        t.counter_reply(n, &answer, "kept");
        t.take(NAME, 1_000_000, "values");
        t.pass(1500);
        t.supply("segments");
        t.take(NAME, 1_000_000_000, "values");
    }

    let name = "with no reserve, only what a caller waits for is fetched";
    let mut t = book.trace_with(name, json!({ "reserve_ms": 0 }));
    stock(&mut t);
    t.take(NAME, 5, "nothing");
    t.supply("segments");
    t.take(NAME, 5, "values");
    t.counter_poll("nothing");

    let mut t = book.trace("after a short segment, a caller asks soon and the reserve later");
    t.take(NAME, 2, "nothing");
    for wait in [16, 1000] {
        let n = t.counter_ask("segments");
        let answer = t.counter_serve(n).with(json!({ "count": 1 }));
        t.counter_reply(n, &answer, "kept");
        if wait == 1000 {
            t.take(NAME, 1, "values");
        }
        t.pass(wait - 1);
        t.counter_poll("nothing");
        t.pass(1);
    }
    t.supply("segments");
}

fn replies(book: &mut Book) {
    let mut t = book.trace("segments that come late, twice or in reverse never repeat a value");
    t.take(NAME, 1, "nothing");
    let mut asked = vec![t.counter_ask("segments")];
    for wait in [1000, 1000, 1000, 1000, 2000] {
        t.pass(wait - 1);
        t.counter_poll("nothing");
        t.pass(1);
        asked.push(t.counter_ask("segments"));
    }
    let answers: Vec<_> = asked.iter().map(|n| t.counter_serve(*n)).collect();
    for (index, result) in [(1, "kept"), (0, "nothing"), (1, "nothing"), (3, "kept")] {
        t.counter_reply(asked[index], &answers[index], result);
        t.take(NAME, 4, ANY);
    }
    t.take(NAME, 99, "values");

    let mut t = book.trace("a segment that is not what was asked for is a failed request");
    stock(&mut t);
    t.take(NAME, 99, "values");
    let n = t.counter_ask("segments");
    let answer = t.counter_serve(n);
    for fault in [
        json!({ "count": 0 }),
        json!({ "count": 1000 }),
        json!({ "first": "1010" }),
        json!({ "first": "-5" }),
        json!({ "first": "18446744073709551616" }),
        json!({ "first": null }),
        json!({ "max_rate": "fast" }),
    ] {
        t.counter_reply(n, &answer.with(fault), "nothing");
    }
    t.pass(16);
    t.counter_ask("segments");
    t.note("A number will do for a string, and an unknown field is ignored.");
    t.counter_reply(n, &answer.with(json!({ "first": 1011, "novel": [1] })), "kept");
    t.take(NAME, 1, "values");
}

fn refusals(book: &mut Book) {
    let mut t = book.trace("a counter's failures back off to a second");
    t.take(NAME, 1, "nothing");
    for doublings in [0, 1, 2, 3, 4, 5, 6, 6] {
        let n = t.counter_ask("segments");
        t.counter_reply(n, &Answer::NONE, "nothing");
        t.pass_ns((15_625_000 << doublings) - 1);
        t.counter_poll("nothing");
        t.pass_ns(1);
    }
    t.supply("segments");

    let name = "a refusal is not asked again, unless the cluster could not serve";
    let mut t = book.trace_with(name, json!({ "reserve_ms": 1 }));
    stock(&mut t);
    for code in CODES {
        t.take(NAME, 3, "values");
        let n = t.counter_ask("segments");
        let refusal = Answer::refusal(code);
        t.counter_reply(n, &refusal, "nothing");
        t.pass(1000);
        if refusal.status < 500 && code != "overloaded" {
            t.counter_poll("nothing");
            t.take(NAME, 1, "values");
        }
        t.supply("segments");
    }

    let mut t = book.trace("at the counter's line, the reserve waits for the retry time");
    stock(&mut t);
    t.take(NAME, 3, "values");
    for (retry_after, wait) in [(5, 1000), (4500, 4500)] {
        let n = t.counter_ask("segments");
        t.counter_reply(n, &Answer::retry_after("rate_exceeded", retry_after), "nothing");
        idle(&mut t, wait - 1);
        t.counter_poll("nothing");
        t.pass(1);
    }
    let n = t.counter_ask("segments");
    t.counter_reply(n, &Answer::retry_after("rate_exceeded", 86_400_000), "nothing");
    t.note("A caller that waits asks again within a second.");
    t.take(NAME, 99, "values");
    t.take(NAME, 1, "nothing");
    t.pass(999);
    t.counter_poll("nothing");
    t.pass(1);
    t.supply("segments");
}

fn contact(book: &mut Book) {
    let name = "an agent that has had a segment goes on showing its stamp";
    let mut t = book.trace_with(name, json!({ "reserve_ms": 1 }));
    stock(&mut t);
    idle(&mut t, 17_999);
    t.counter_poll("nothing");
    t.pass(1);
    let n = t.counter_ask("evidence");
    t.counter_reply(n, &Answer::refusal("unavailable"), "nothing");
    t.pass(16);
    t.supply("evidence");
    idle(&mut t, 17_999);
    t.pass(1);
    let n = t.counter_ask("evidence");
    let answer = t.counter_serve(n);
    t.note("The answer must not replace the stamp of a later segment.");
    t.take(NAME, 99, "values");
    t.supply("segments");
    t.counter_reply(n, &answer, "nothing");
    t.take(NAME, 999, "values");
    t.counter_ask("segments");

    let mut t = book.trace("an agent for counters only calls the cluster at once");
    t.op("counter_contact", ANY);
    let n = t.counter_ask("evidence");
    t.note("Release 0.1.0 has no such route.");
    t.counter_reply(n, &Answer::refusal("not_found"), "nothing");
    t.pass(16);
    let n = t.counter_ask("evidence");
    t.counter_reply(n, &Answer::raw(200, "ok"), "nothing");
    t.pass(32);
    t.supply("evidence");
    t.take(NAME, 1, "nothing");
    t.supply("segments");
}

fn copies(book: &mut Book) {
    let mut t = book.trace_with("a refused clone drops its segments", json!({ "ttl_ms": 1500 }));
    t.connect();
    stock(&mut t);
    t.note("A lease that is only closed says nothing of a copy.");
    t.refuse_next("renew", "lease_closed", "lost");
    t.take(NAME, 1, "values");
    t.connect();
    t.refuse_next("renew", "wrong_token", "lost");
    t.take(NAME, 1, "nothing");
    t.supply("segments");
    t.take(NAME, 1, "values");

    let mut t = book.trace("a gap of over 2 s on either clock is a suspend");
    stock(&mut t);
    t.pass(2000);
    t.counter_poll("nothing");
    t.step(-60_000);
    t.counter_poll("nothing");
    t.take(NAME, 1, "values");
    for (mono, wall) in [(2001, -2001), (0, 2001)] {
        t.pass(mono);
        t.step(wall);
        t.note("A caller may still take a value before the agent has looked.");
        t.take(NAME, 1, "values");
        let n = t.counter_ask("segments");
        t.take(NAME, 1, "nothing");
        t.counter_grant(n, "kept");
        t.take(NAME, 1, "values");
    }

    let mut t = book.trace("an answer to a request from before a suspend is not used");
    t.take(NAME, 1, "nothing");
    let n = t.counter_ask("segments");
    t.pass(5000);
    t.counter_grant(n, "nothing");
    t.take(NAME, 1, "nothing");
    t.supply("segments");
    t.take(NAME, 1, "values");
}

fn backoffs(book: &mut Book) {
    let mut t = book.trace("a segment that is too low is retried soon, and a late failure is not");
    stock(&mut t);
    t.take(NAME, 3, "values");
    let n = t.counter_ask("segments");
    let answer = t.counter_serve(n).with(json!({ "first": "1010" }));
    t.counter_reply(n, &answer, "nothing");
    t.pass(16);
    let n = t.counter_ask("segments");
    t.counter_grant(n, "kept");
    t.counter_reply(n, &Answer::NONE, "nothing");
    t.take(NAME, 99, "values");
    t.counter_ask("segments");

    let mut t = book.trace("a refused contact backs off");
    t.op("counter_contact", ANY);
    for pause in [15, 31, 62] {
        let n = t.counter_ask("evidence");
        t.counter_reply(n, &Answer::refusal("unauthorized"), "nothing");
        t.pass(pause);
        t.counter_poll("nothing");
        t.pass(1);
    }
    t.supply("evidence");
}

pub(crate) fn fork(book: &mut Book) {
    let mut t = book.trace("a forked child has none of its parent's values");
    stock(&mut t);
    t.op("fork", ANY);
    t.take(NAME, 1, "nothing");
    t.take(NAME, 5, "nothing");
}
