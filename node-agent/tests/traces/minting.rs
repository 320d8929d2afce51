//! The IDs themselves: each kind of layout, several workers, and clocks that step.

use std::time::Duration;

use flakelease_agent::{Layout, WallTime};
use serde_json::json;

use crate::script::{ANY, Book, START_MS, Scenario};

pub(crate) const ALL: &[Scenario] = &[each_layout, edges, clock_steps, next_lease];

pub(crate) fn custom(fields: &str, tick_ms: u64, origin_ms: u64) -> Layout {
    let (tick, origin) = (Duration::from_millis(tick_ms), WallTime::from_unix_ms(origin_ms));
    Layout::new(fields, Some(tick), Some(origin)).unwrap()
}

/// The presets, both field orders, long and odd ticks, and the narrowest and widest fields.
pub(crate) fn layouts() -> Vec<Layout> {
    let origin = 1_700_000_000_123;
    vec![
        Layout::TWITTER,
        Layout::DISCORD,
        Layout::INSTAGRAM,
        Layout::SONYFLAKE,
        Layout::JS53,
        custom("time:41,worker:6,sequence:16", 1, origin),
        custom("time:40,sequence:10,worker:13", 4, origin),
        custom("time:41,sequence:2,worker:3", 7, origin),
        custom("time:32,worker:31,sequence:1", 1000, origin),
        custom("time:43,worker:0,sequence:20", 1, 0),
        custom("time:30,worker:2,sequence:31", 10_000, origin),
        custom("time:27,sequence:6,worker:31", 2500, origin),
    ]
}

/// Up to `count` workers that are not neighbours, the layout's highest among them.
pub(crate) fn workers(layout: Layout, count: u32) -> Vec<u32> {
    let highest = layout.max_worker().get();
    let mut workers: Vec<_> = (0..count).map(|index| highest >> (2 * index)).rev().collect();
    workers.dedup();
    workers
}

fn each_layout(book: &mut Book) {
    for (layout, count) in layouts().into_iter().flat_map(|it| [(it, 1), (it, 3)]) {
        let (workers, tick) = (workers(layout, count), layout.tick().as_millis() as u64);
        if count > 1 && workers.len() == 1 {
            continue;
        }
        let name = format!("{layout} on {workers:?}");
        let mut t = book.trace_with(&name, json!({ "workers": workers.len(), "ttl_ms": 60_000 }));
        t.cluster.set(json!({ "layout": layout, "workers": workers }));
        t.connect();
        t.mint(ANY);
        t.pass(tick);
        t.mint("id");
        t.mint("id");
        t.fill(5, ANY);
        t.fill(200_000, ANY);
        t.mint(ANY);
        t.pass(tick);
        t.fill(4100, "id");
        t.pass(tick);
        t.mint("id");
        t.op("stop", "nothing");
        t.ask("release");
    }
}

fn edges(book: &mut Book) {
    let mut t = book.trace("a tick starts at a scattered place, unless the last was used up");
    t.connect();
    for _ in 0..8 {
        t.pass(1);
        t.mint("id");
    }
    t.fill(5000, "id");
    t.mint("tick_used_up");
    t.fill(1, "tick_used_up");
    t.pass(50);
    t.fill(4095, "id");
    t.mint("id");
    t.pass(1);
    t.mint("id");
    t.pass(1);
    t.mint("id");

    let mut t = book.trace("a tick that is only partly in the window is not used");
    t.cluster.set(json!({ "layout": custom("time:32,worker:10,sequence:12", 1000, 300) }));
    t.connect();
    t.mint("tick_used_up");
    t.step(-1000);
    t.mint("clock_behind");
    t.set_wall(START_MS + 300);
    t.mint("id");
    t.set_wall(START_MS + 29_299);
    t.mint("id");
    t.step(1);
    t.mint("lease_expired");
    let n = t.ask("renew");
    t.grant(n, "extended");
    t.mint("id");

    let mut t = book.trace("the layout's time runs out");
    let layout = custom("time:20,worker:4,sequence:4", 1, START_MS + 1000 - (1 << 20));
    t.cluster.set(json!({ "layout": layout }));
    t.connect();
    t.pass_until(START_MS + 999);
    t.fill(99, "id");
    t.mint("tick_used_up");
    t.pass(1);
    t.mint("layout_exhausted");

    let mut t = book.trace("the top bit of a 64-bit layout stays clear");
    let layout = custom("time:12,worker:26,sequence:26", 10_000, START_MS - 2047 * 10_000);
    t.cluster.set(json!({ "layout": layout, "workers": [(1 << 26) - 1] }));
    t.connect();
    t.mint("id");
    t.pass(10_000);
    t.mint("layout_exhausted");
}

fn clock_steps(book: &mut Book) {
    let mut t = book.trace("nothing is minted below the floor");
    t.connect();
    t.set_wall(START_MS - 500);
    t.mint("clock_behind");
    t.fill(9, "clock_behind");
    t.set_wall(START_MS - 1);
    t.mint("tick_used_up");
    t.pass(1);
    t.mint("id");

    let mut t = book.trace("nothing is minted at the ceiling");
    t.connect();
    t.set_wall(START_MS + 29_999);
    t.mint("id");
    t.step(1);
    t.mint("lease_expired");
    t.fill(9, "lease_expired");

    let mut t = book.trace("nothing is minted past the deadline, whatever the wall clock says");
    let n = t.ask("acquire");
    t.pass(200);
    t.grant(n, "installed");
    t.note("The deadline counts from the request, and not from its answer.");
    t.pass_ns(29_800_000_000 - 1);
    t.set_wall(START_MS + 5);
    t.mint("id");
    t.pass_ns(1);
    t.mint("lease_expired");
    let n = t.ask("renew");
    t.pass(700);
    t.grant(n, "extended");
    t.pass_ns(29_300_000_000 - 1);
    t.set_wall(START_MS + 9);
    t.mint("id");
    t.pass_ns(1);
    t.mint("lease_expired");

    let mut t = book.trace("a clock that steps back halts until it has caught up");
    t.connect();
    t.pass(900);
    t.mint("id");
    t.step(-300);
    t.mint("clock_behind");
    t.pass(299);
    t.fill(4, "clock_behind");
    t.pass(1);
    t.mint("id");
    t.step(-20_000);
    t.renew();
    t.mint("clock_behind");
    t.op("stop", "nothing");
    t.ask("release");

    let mut t = book.trace("a clock that steps forward brings the renewal forward");
    t.connect();
    t.step(25_000);
    t.poll("nothing");
    t.pass(998);
    t.set_wall(START_MS + 20_000);
    t.poll("nothing");
    t.step(1);
    let n = t.poll("renew").unwrap();
    t.poll("nothing");
    t.grant(n, "extended");
    t.step(3_600_000);
    t.mint("lease_expired");
    t.refuse_next("renew", "clock_skew", "nothing");
    t.poll("nothing");
    t.step(-3_600_000);
    t.mint("id");
    t.renew();

    let mut t = book.trace("a clock outside the layout's years");
    t.cluster.set(json!({ "layout": Layout::JS53 }));
    t.connect();
    for wall in [0, 1_700_000_000_000] {
        t.set_wall(wall);
        t.mint("clock_behind");
        t.set_wall(START_MS + 9);
        t.mint("id");
    }
    t.set_wall(9_000_000_000_000);
    t.mint("lease_expired");
}

fn next_lease(book: &mut Book) {
    let mut t = book.trace("a new lease starts above the last ID, even on a lower worker");
    t.connect();
    let n = t.ask("renew");
    t.mint("id");
    t.refuse(n, "lease_closed", "lost");
    t.cluster.set(json!({ "workers": [0] }));
    let n = t.ask("acquire");
    t.grant(n, "installed");
    t.mint("tick_used_up");
    t.pass(1);
    t.mint("id");
    let last = t.wall();
    t.note("The bound outlasts a lease that minted nothing.");
    for _ in 0..2 {
        t.refuse_next("renew", "lease_closed", "lost");
        t.set_wall(last - 400);
        t.connect();
        t.mint("clock_behind");
    }
    t.note("The release is about this lease alone.");
    t.op("stop", "nothing");
    t.ask("release");
}
