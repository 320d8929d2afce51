//! Getting a lease, keeping it and handing it back, through whatever the network does.

use flakelease_agent::Layout;
use serde_json::json;

use crate::cluster::{Answer, CODES};
use crate::script::{ANY, Book, START_MS, Scenario};

pub(crate) const ALL: &[Scenario] = &[
    first_lease,
    retries,
    late_replies,
    losses,
    refusals,
    strange_answers,
    unusable,
    releases,
    early_renewals,
];

fn first_lease(book: &mut Book) {
    let mut t = book.trace("a first lease is renewed when it is due");
    t.mint("no_lease");
    t.fill(5, "no_lease");
    t.connect();
    t.mint("id");
    t.pass_ns(t.until_wake().unwrap() - 1);
    t.poll("nothing");
    for _ in 0..3 {
        t.renew();
        t.mint("id");
    }

    for ttl in [100, 1000, 7001, 3_600_000] {
        let terms = json!({ "pool": "orders-eu", "holder": "api", "workers": 2, "ttl_ms": ttl });
        let mut t = book.trace_with(&format!("a TTL of {ttl} ms sets the pace"), terms);
        t.connect();
        t.renew();
        for _ in 0..7 {
            t.refuse_next("renew", "unavailable", "nothing");
        }
        t.ask("renew");
        t.renew();
    }

    let mut t = book.trace_with("the cluster's TTL counts", json!({ "ttl_ms": 60_000 }));
    t.cluster.set(json!({ "ttl_ms": 5000 }));
    t.connect();
    t.renew();
    t.pass(5000);
    t.mint("lease_expired");
}

fn retries(book: &mut Book) {
    let mut t = book.trace("an unanswered acquisition is repeated with one token");
    for _ in 0..10 {
        t.ask("acquire");
    }
    t.grant(1, "installed");
    t.grant(2, "nothing");
    t.mint("id");
    t.renew();

    let mut t = book.trace("failures back off, and a short retry time is heeded");
    for _ in 0..9 {
        let n = t.ask("acquire");
        t.pass(1);
        t.reply(n, &Answer::NONE, "nothing");
    }
    for ms in [1, 25, 60_000] {
        let n = t.ask("acquire");
        t.reply(n, &Answer::retry_after("pool_exhausted", ms), "nothing");
    }
    t.note("A failure of an earlier attempt changes nothing.");
    let n = t.ask("acquire");
    t.refuse(n - 1, "unavailable", "nothing");
    t.grant(n, "installed");

    let mut t = book.trace("only an acknowledged renewal extends the window");
    t.connect();
    t.ask("renew");
    t.pass_until(START_MS + 29_999);
    t.mint("id");
    t.pass(1);
    t.mint("lease_expired");
    let n = t.ask("renew");
    t.mint("lease_expired");
    t.grant(n, "extended");
    t.mint("id");
    t.renew();

    let mut t = book.trace("with no random bits there is no request");
    t.poll_without_randomness("nothing");
    t.sleep();
    t.poll_without_randomness("nothing");
    t.connect();
    t.sleep();
    t.poll_without_randomness("nothing");
    t.ask("renew");
    t.note("A retry needs no new token.");
    t.sleep();
    let n = t.poll_without_randomness("renew").unwrap();
    t.grant(n, "extended");
}

fn late_replies(book: &mut Book) {
    for (cluster, stamps, again) in [("format 2", true, "nothing"), ("format 1", false, "extended")]
    {
        let mut t = book.trace(&format!("renewals answered late, twice and in reverse: {cluster}"));
        t.cluster.stamps = stamps;
        t.connect();
        let asked = [(); 3].map(|()| t.ask("renew"));
        let answers = asked.map(|n| t.serve(n));
        t.pass(40);
        t.reply(asked[2], &answers[2], "extended");
        t.reply(asked[0], &answers[0], again);
        t.reply(asked[2], &answers[2], again);
        t.refuse(asked[1], "unavailable", "nothing");
        t.renew();
        t.reply(asked[1], &answers[1], again);
        t.pass(29_990);
        t.mint("id");

        let mut t =
            book.trace_with(&format!("a slow cluster: {cluster}"), json!({ "ttl_ms": 3000 }));
        t.cluster.stamps = stamps;
        t.connect();
        for delay in [450, 900, 1500, 2500, 20] {
            let first = t.ask("renew");
            t.pass(delay);
            let retry = t.poll(ANY);
            t.grant(first, ANY);
            t.mint(ANY);
            t.pass(delay / 2);
            retry.into_iter().for_each(|n| t.grant(n, ANY));
        }
    }

    let mut t = book.trace("a reply about an earlier lease is ignored");
    t.connect();
    let old = t.ask("renew");
    let (grant, renewal) = (t.serve(1), t.serve(old));
    t.refuse_next("renew", "lease_closed", "lost");
    let n = t.ask("acquire");
    t.reply(1, &grant, "nothing");
    t.reply(old, &renewal, "nothing");
    t.mint("lease_lost");
    t.grant(n, "installed");
    t.reply(old, &renewal.with(json!({ "not_after_ms": START_MS + 99_000 })), "nothing");
    t.refuse(old, "lease_closed", "nothing");
    t.refuse(old, "wrong_token", "nothing");
    t.mint("id");

    let mut t = book.trace("a renewal that names another lease is ignored");
    t.connect();
    let n = t.ask("renew");
    let answer = t.serve(n);
    t.reply(n, &answer.with(json!({ "epoch": 1 })), "nothing");
    t.reply(n, &answer.with(json!({ "layout": Layout::DISCORD })), "nothing");
    t.note("Nor does a lower ceiling take anything away.");
    t.reply(n, &answer.with(json!({ "not_after_ms": START_MS + 1 })), "extended");
    t.mint("id");
    t.renew();
}

fn losses(book: &mut Book) {
    let mut t = book.trace("a closed lease is sealed, and a new one is acquired");
    t.connect();
    for code in ["lease_closed", "unknown_pool"] {
        t.mint("id");
        t.refuse_next("renew", code, "lost");
        t.mint("lease_lost");
        t.fill(2, "lease_lost");
        t.connect();
    }
    t.mint("id");

    let mut t = book.trace("an acquisition whose lease was closed draws a new token");
    let (first, second) = (t.ask("acquire"), t.ask("acquire"));
    t.note("Only a refusal of the latest attempt counts.");
    t.refuse(first, "lease_closed", "nothing");
    t.refuse_next("acquire", "lease_closed", "nothing");
    t.grant(second, "nothing");
    let n = t.ask("acquire");
    t.grant(second, "nothing");
    t.grant(n, "installed");
}

fn refusals(book: &mut Book) {
    let mut t = book.trace("each refusal of an acquisition");
    for code in CODES {
        t.refuse_next("acquire", code, "nothing");
    }
    t.mint("no_lease");

    let mut t = book.trace("each refusal of a renewal that leaves the lease alone");
    t.cluster.stamps = false;
    t.connect();
    for code in CODES {
        if !["lease_closed", "unknown_pool", "wrong_token"].contains(&code) {
            t.refuse_next("renew", code, "nothing");
        }
    }
    t.mint("id");
}

fn strange_answers(book: &mut Book) {
    let mut t = book.trace("what is not a coordinator's answer is a failed request");
    let n = t.ask("acquire");
    let lease = t.serve(n);
    let whole = lease.body.clone().unwrap();
    for answer in [
        Answer::raw(502, "<html><h1>Bad Gateway</h1></html>"),
        Answer::raw(302, ""),
        Answer::raw(410, r#"{"error":"lease_closed"}"#),
        Answer::raw(410, r#"{"error":{"code":"lease_closed"}}"#),
        Answer::raw(200, r#"{"error":{"code":"lease_closed","message":"no"}}"#),
        Answer::raw(200, ""),
        Answer::raw(200, "null"),
        Answer::raw(200, &whole[..whole.len() - 1]),
        Answer::raw(200, &format!("{whole}x")),
        Answer::raw(500, &whole),
        lease.with(json!({ "not_before_ms": null })),
        lease.with(json!({ "not_after_ms": null })),
        lease.with(json!({ "epoch": null })),
        lease.with(json!({ "epoch": "7" })),
        lease.with(json!({ "not_after_ms": -1 })),
        lease.with(json!({ "ttl_ms": 30_000.5 })),
        lease.with(json!({ "workers": [-1] })),
        lease.with(json!({ "workers": [4_294_967_299_u64] })),
        lease.with(json!({ "layout": { "fields": "time:64", "tick_ms": 1, "origin_ms": 0 } })),
    ] {
        t.reply(n, &answer, "nothing");
    }
    t.mint("no_lease");
    t.reply(n, &lease, "installed");

    let mut t = book.trace("unknown fields are ignored, and the code counts and not the status");
    let n = t.ask("acquire");
    let novel = json!({ "novel": { "a": [1.5, -2e3, null, true, "}\"\\"] }, "holder": "é\t🦀" });
    let lease = t.serve(n).with(novel);
    let spaced = format!(" \r\n{}\n", lease.body.as_ref().unwrap().replace(",\"", " ,\n\t\""));
    t.reply(n, &Answer { status: 201, body: Some(spaced), ..lease }, "installed");
    let n = t.ask("renew");
    let later = r#"{"error":{"code":"novel","message":"","retry_after_ms":null,"more":[]},"x":1}"#;
    t.reply(n, &Answer::raw(410, later), "nothing");
    t.mint("id");
    let closed = r#"{"error":{"message":"zürich","code":"lease\u005fclosed"}}"#;
    t.reply(n, &Answer::raw(500, closed), "lost");
}

fn unusable(book: &mut Book) {
    let mut t = book.trace("an unusable lease is handed back");
    for fault in [
        json!({ "workers": [] }),
        json!({ "workers": [5, 4] }),
        json!({ "workers": [4, 4] }),
        json!({ "workers": [1024] }),
        json!({ "ttl_ms": 0 }),
        json!({ "not_after_ms": START_MS - 1 }),
    ] {
        let n = t.ask("acquire");
        let answer = t.serve(n).with(fault);
        t.reply(n, &answer, "rejected");
        t.mint("no_lease");
        t.exchange("release", "nothing");
    }
    t.connect();
    t.mint("id");

    let mut t = book.trace("a lease in another layout is handed back");
    t.connect();
    t.refuse_next("renew", "unknown_pool", "lost");
    t.cluster.set(json!({ "layout": Layout::DISCORD }));
    t.exchange("acquire", "rejected");
    t.mint("lease_lost");
    t.ask("release");
    t.note("The release is given up after 3 s.");
    t.pass(3000);
    t.poll("nothing");
    t.exchange("acquire", "rejected");
    t.op("stop", "nothing");
    t.exchange("release", "stopped");
    t.mint("shut_down");
}

fn releases(book: &mut Book) {
    let mut t = book.trace("a release names the last tick, and nothing is minted after it");
    t.connect();
    t.pass(70);
    t.mint("id");
    t.pass(5);
    t.op("stop", "nothing");
    t.mint("shut_down");
    t.op("stop", "nothing");
    t.exchange("release", "stopped");
    t.fill(3, "shut_down");
    t.poll("stopped");

    let mut t = book.trace("a release of an unused lease is repeated for 3 s");
    t.connect();
    t.op("stop", "nothing");
    t.refuse_next("release", "unavailable", "nothing");
    let n = t.ask("release");
    t.reply(n, &Answer::raw(200, "ok"), "nothing");
    while t.until_wake().is_some() {
        t.sleep();
        t.poll(ANY);
    }

    for code in ["lease_closed", "unknown_pool", "wrong_token"] {
        let mut t = book.trace(&format!("a release ends at {code}"));
        t.connect();
        t.op("stop", "nothing");
        t.refuse_next("release", code, "stopped");
    }

    let mut t = book.trace("a stop before any request");
    t.op("stop", "stopped");
    t.poll("stopped");
    t.mint("shut_down");

    let mut t = book.trace("a stop between two acquisitions");
    t.refuse_next("acquire", "pool_exhausted", "nothing");
    t.op("stop", "stopped");

    let mut t = book.trace("a lease that is granted after the stop is handed back");
    let n = t.ask("acquire");
    t.op("stop", "nothing");
    t.poll("nothing");
    t.grant(n, "nothing");
    t.mint("shut_down");
    t.exchange("release", "stopped");

    let mut t = book.trace("a stop waits only a moment for an acquisition");
    let n = t.ask("acquire");
    t.op("stop", "nothing");
    t.sleep();
    t.poll("stopped");
    t.grant(n, "stopped");
    t.mint("shut_down");

    let mut t = book.trace("a stop ends when its acquisition is refused");
    let n = t.ask("acquire");
    t.op("stop", "nothing");
    t.refuse(n, "not_yet", "stopped");

    let mut t = book.trace("only a coordinator's answer ends a release");
    t.connect();
    t.op("stop", "nothing");
    for body in [r#"{"epoch":7}"#, r#"{"open":false}"#] {
        let n = t.ask("release");
        t.reply(n, &Answer::raw(200, body), "nothing");
    }
    t.exchange("release", "stopped");
}

fn early_renewals(book: &mut Book) {
    let mut t = book.trace("a near ceiling does not hurry a retry");
    t.connect();
    t.step(25_000);
    t.pass(1000);
    t.poll("renew");
    t.pass(1000);
    t.poll("nothing");
    t.renew();

    let mut t = book.trace("an overtaken retry does not put off the renewal that is under way");
    t.cluster.stamps = false;
    t.connect();
    let (first, retry) = (t.ask("renew"), t.ask("renew"));
    t.pass(500);
    t.grant(first, "extended");
    t.step(25_000);
    t.pass(2000);
    t.poll("renew");
    t.grant(retry, "extended");
    t.renew();
}
