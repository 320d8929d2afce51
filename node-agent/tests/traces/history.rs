//! Evidence, adoption, token rotation and clones, and clusters that know none of them.

use flakelease_agent::Layout;
use serde_json::json;

use crate::minting::custom;
use crate::script::{Book, START_MS, Scenario};

pub(crate) const ALL: &[Scenario] = &[evidence, adoption, rotation, old_replies, old_clusters];

fn evidence(book: &mut Book) {
    let label = "zürich \"🦀\" \\ <a&b> /\n\u{7f}";
    let mut t = book.trace_with("evidence outlives its lease", json!({ "holder": label }));
    t.cluster.set(json!({ "workers": [0, 1, 2, 7, 9, 10, 1023], "layout": Layout::SONYFLAKE }));
    t.connect();
    t.renew();
    t.note("An answer with no stamp leaves the last one.");
    let n = t.ask("renew");
    let answer = t.serve(n).unstamped();
    t.reply(n, &answer, "extended");
    t.refuse_next("renew", "lease_closed", "lost");
    t.refuse_next("acquire", "not_yet", "nothing");
    t.note("A grant with no stamp leaves no evidence.");
    t.cluster.stamps = false;
    t.connect();
    t.ask("renew");

    let layout = custom("time:30,worker:31,sequence:2", 1000, 1_700_000_000_000);
    for (loses, lowest, count) in [("label", 10_000_000, 620), ("window", 1 << 30, 640)] {
        let name = format!("evidence that is too long loses its {loses}");
        let mut t = book.trace_with(&name, json!({ "holder": "é".repeat(256) }));
        let workers: Vec<_> = (0..count).map(|index| lowest + 2 * index).collect();
        t.cluster.set(json!({ "workers": workers, "layout": layout }));
        t.connect();
        t.ask("renew");
    }
}

fn adoption(book: &mut Book) {
    let mut t = book.trace("an adopted lease mints on with no gap");
    t.connect();
    let (early, n) = (t.ask("renew"), t.ask("renew"));
    let old = t.serve(early);
    t.mint("id");
    t.cluster.adopt();
    t.grant(n, "adopted");
    t.note("The cursor stays, and a tick still starts where the grant's epoch puts it.");
    t.mint("id");
    t.pass(1);
    t.mint("id");
    t.reply(early, &old, "nothing");
    t.refuse(early, "lease_closed", "nothing");
    t.renew();
    t.note("A second restore, to a cluster with a lower limit on the TTL.");
    t.cluster.adopt();
    t.cluster.set(json!({ "ttl_ms": 24_000 }));
    t.exchange("renew", "adopted");
    t.renew();
    t.mint("id");
    t.op("stop", "nothing");
    t.exchange("release", "stopped");

    let mut t = book.trace("a new epoch that does not cover the window is no adoption");
    t.connect();
    let n = t.ask("renew");
    t.cluster.adopt();
    let answer = t.serve(n);
    t.reply(n, &answer.unstamped(), "nothing");
    for fault in [
        json!({ "epoch": 6 }),
        json!({ "workers": [4] }),
        json!({ "workers": [3, 4] }),
        json!({ "layout": Layout::DISCORD }),
        json!({ "not_before_ms": START_MS + 1 }),
        json!({ "not_before_ms": START_MS - 1 }),
        json!({ "not_after_ms": START_MS + 29_999 }),
        json!({ "ttl_ms": 30_001 }),
        json!({ "ttl_ms": 0 }),
    ] {
        t.reply(n, &answer.with(fault), "nothing");
    }
    t.mint("id");
    t.reply(n, &answer.with(json!({ "not_after_ms": START_MS + 30_000 })), "adopted");
    t.mint("id");
}

fn rotation(book: &mut Book) {
    let mut t = book.trace("each renewal replaces the token, and a retry repeats the pair");
    t.connect();
    t.renew();
    t.ask("renew");
    t.refuse_next("renew", "unavailable", "nothing");
    t.renew();
    t.note("A release names both tokens of a renewal that is under way.");
    let n = t.ask("renew");
    t.op("stop", "nothing");
    let release = t.ask("release");
    t.grant(n, "nothing");
    t.mint("shut_down");
    t.grant(release, "stopped");

    let mut t = book.trace("a refused clone seals, releases nothing, and claims no window");
    t.connect();
    t.mint("id");
    t.refuse_next("renew", "wrong_token", "lost");
    t.mint("lease_lost");
    t.refuse_next("acquire", "pool_exhausted", "nothing");
    t.cluster.set(json!({ "workers": [4] }));
    t.connect();
    t.mint("id");
    t.renew();

    let mut t = book.trace("a refused clone that stops releases nothing");
    t.connect();
    t.mint("id");
    t.refuse_next("renew", "wrong_token", "lost");
    t.op("stop", "stopped");
    t.mint("shut_down");
}

fn old_replies(book: &mut Book) {
    let mut t = book.trace("a renewal is used only up to one TTL past the drawing of its token");
    t.connect();
    t.ask("renew");
    let drawn = t.wall();
    t.pass(25_000);
    t.renew();
    t.pass_until(drawn + 29_999);
    t.mint("id");
    t.pass(1);
    t.mint("lease_expired");
    t.note("The evidence claims all that was acknowledged.");
    t.renew();
    t.mint("id");

    for (what, age) in [("almost a TTL", 27_500), ("an hour", 3_600_000)] {
        let mut t = book.trace(&format!("a renewal's token is {what} old, as in a snapshot"));
        t.connect();
        t.ask("renew");
        t.step(age);
        t.renew();
        t.mint("lease_expired");
        t.renew();
        t.mint("id");
    }

    for (age, result) in [(900, "id"), (12_000, "id"), (28_000, "lease_expired")] {
        let mut t = book.trace(&format!("a grant's token is {age} ms old"));
        t.refuse_next("acquire", "not_yet", "nothing");
        t.pass(age);
        t.connect();
        t.mint(result);
        t.renew();
        t.mint("id");
    }
}

fn old_clusters(book: &mut Book) {
    let mut t = book.trace("format 1 gets no evidence and no next token, until it is upgraded");
    t.cluster.stamps = false;
    t.connect();
    t.renew();
    t.note("With one token for good, a reply is not held to the token's age.");
    t.pass(100_000);
    t.renew();
    t.mint("id");
    t.cluster.stamps = true;
    t.pass(40_000);
    t.renew();
    t.mint("lease_expired");
    t.renew();
    t.mint("id");
    t.renew();

    let mut t = book.trace("format 1 refuses a token that is not the lease's");
    t.cluster.stamps = false;
    t.connect();
    t.refuse_next("renew", "wrong_token", "lost");
    t.connect();
    t.mint("id");
    t.op("stop", "nothing");
    t.exchange("release", "stopped");

    let mut t = book.trace("a node of format 1 refuses the next token, and rotation ends");
    t.connect();
    t.refuse_next("renew", "invalid_request", "nothing");
    t.cluster.stamps = false;
    t.renew();
    t.renew();
    t.mint("id");

    let mut t = book.trace("between old and new nodes, the pair is kept until it is confirmed");
    t.connect();
    t.refuse_next("renew", "invalid_request", "nothing");
    t.renew();
    t.note("The agent now insists through one refusal.");
    t.refuse_next("renew", "invalid_request", "nothing");
    t.refuse_next("renew", "invalid_request", "nothing");
    t.note("The pair may have been applied, so this refusal of the old token proves nothing.");
    let alone = t.ask("renew");
    t.refuse(alone, "wrong_token", "nothing");
    t.grant(alone, "nothing");
    t.mint("id");
    t.renew();
    t.renew();

    let mut t = book.trace("a second wrong_token is believed once the window has lapsed");
    t.connect();
    for (wait, refusals, effect) in [(0, 1, "nothing"), (0, 2, "nothing"), (30_000, 2, "lost")] {
        t.pass(wait);
        for _ in 0..refusals {
            t.refuse_next("renew", "invalid_request", "nothing");
        }
        t.refuse_next("renew", "wrong_token", effect);
    }
    t.connect();

    let mut t = book.trace("an answer from before a rotation does not end it");
    t.cluster.stamps = false;
    t.connect();
    let early = t.ask("renew");
    let answer = t.serve(early);
    t.cluster.stamps = true;
    t.renew();
    t.refuse_next("renew", "invalid_request", "nothing");
    t.reply(early, &answer, "nothing");
    t.note("A release offers the pair again, and does without it if it is refused.");
    t.op("stop", "nothing");
    t.refuse_next("release", "invalid_request", "nothing");
    t.refuse_next("release", "wrong_token", "nothing");
    t.exchange("release", "stopped");

    let mut t = book.trace("a release believes no wrong_token about the old token alone");
    t.connect();
    t.ask("renew");
    t.step(60_000);
    t.op("stop", "nothing");
    for refusals in [1, 2] {
        for _ in 0..refusals {
            t.refuse_next("release", "invalid_request", "nothing");
        }
        t.refuse_next("release", "wrong_token", "nothing");
    }
    t.refuse_next("release", "wrong_token", "stopped");
}
