//! Seeded runs that mix every event, for the cases that no script thought of.

use serde_json::json;

use crate::cluster::{Answer, CODES};
use crate::minting::{layouts, workers};
use crate::script::{ANY, Book, Trace};

const COUNTERS: [&str; 2] = ["a", "b"];

/// An answer that is on its way. One may be delivered more than once.
type InFlight = Vec<(usize, Answer)>;

#[derive(Clone, Copy, PartialEq)]
enum Mix {
    Lease,
    Races,
    Counters,
}

pub(crate) fn runs(book: &mut Book) {
    (0..12).for_each(|seed| run(book, Mix::Lease, seed, 115));
    (12..17).for_each(|seed| run(book, Mix::Counters, seed, 200));
}

pub(crate) fn races(book: &mut Book) {
    (17..20).for_each(|seed| run(book, Mix::Races, seed, 150));
}

fn run(book: &mut Book, mix: Mix, seed: usize, steps: u32) {
    let layout = layouts()[seed % layouts().len()];
    let workers = workers(layout, 1 + seed as u32 % 3);
    let ttl = match mix {
        Mix::Counters => 3000,
        _ => [600, 3000, 30_000, 120_000][seed % 4].max(10 * layout.tick().as_millis() as u64),
    };
    let reserve = [600_000, 0, 10_000][seed % 3];
    let settings = json!({ "workers": workers.len(), "ttl_ms": ttl, "reserve_ms": reserve });
    let mut t = book.trace_with(&format!("random run {seed}"), settings);
    t.cluster.set(json!({ "layout": layout, "workers": workers }));
    t.cluster.stamps = seed % 5 != 4 || mix == Mix::Counters;
    let (mut leases, mut segments, mut paused) = (InFlight::new(), InFlight::new(), 0);
    for step in 0..steps {
        if step == steps - 15 {
            t.op("stop", ANY);
        }
        match (mix, t.dice.below(10)) {
            (Mix::Counters, 0..8) => counter_step(&mut t, &mut segments),
            (Mix::Races, 0..4) => paused = split_mint(&mut t, paused),
            _ => lease_step(&mut t, &mut leases, ttl),
        }
    }
}

fn lease_step(t: &mut Trace<'_>, in_flight: &mut InFlight, ttl: u64) {
    match t.dice.below(100) {
        0..36 if !in_flight.is_empty() => {
            let latency = t.dice.below(ttl * 20_000);
            t.pass_ns(latency);
            let (n, answer) = arrival(t, in_flight);
            t.reply(n, &answer, ANY);
        }
        0..56 => {
            if t.dice.below(5) > 0 {
                t.sleep();
            }
            let is_dry = t.dice.below(25) == 0;
            let asked = if is_dry { t.poll_without_randomness(ANY) } else { t.poll(ANY) };
            in_flight.extend(asked.and_then(|n| Some((n, lease_answer(t, n)?))));
        }
        56..74 => t.mint(ANY),
        74..84 => {
            let count = t.dice.pick(&[1, 3, 100, 20_000]);
            t.fill(count, ANY);
        }
        84..95 => {
            let most = t.dice.pick(&[2_000_000, 2_000_000, ttl * 100_000, ttl * 1_200_000]);
            let ns = t.dice.below(most);
            t.pass_ns(ns);
        }
        _ => step_clock(t, ttl),
    }
}

/// `None` if the answer is lost.
fn lease_answer(t: &mut Trace<'_>, n: usize) -> Option<Answer> {
    Some(match t.dice.below(100) {
        0..8 => return None,
        8..12 => Answer::NONE,
        12..18 => Answer::refusal("invalid_request"),
        18..23 => Answer::refusal("wrong_token"),
        23..27 => Answer::refusal("lease_closed"),
        27..33 => any_refusal(t),
        33..37 => {
            t.cluster.adopt();
            t.serve(n)
        }
        37..42 => t.serve(n).unstamped(),
        42 => t.serve(n).with(json!({ "workers": [] })),
        _ => t.serve(n),
    })
}

fn any_refusal(t: &mut Trace<'_>) -> Answer {
    match (t.dice.pick(&CODES), t.dice.pick(&[0, 0, 3, 150, 5000])) {
        (code, 0) => Answer::refusal(code),
        (code, ms) => Answer::retry_after(code, ms),
    }
}

/// Usually the latest answer. Sometimes a copy stays on its way.
fn arrival(t: &mut Trace<'_>, in_flight: &mut InFlight) -> (usize, Answer) {
    let is_in_order = t.dice.below(3) > 0;
    let count = in_flight.len() as u64;
    let index = if is_in_order { count - 1 } else { t.dice.below(count) } as usize;
    if t.dice.below(8) == 0 { in_flight[index].clone() } else { in_flight.remove(index) }
}

fn step_clock(t: &mut Trace<'_>, scale: u64) {
    let most = t.dice.pick(&[5, scale / 10, scale]);
    let step = t.dice.below(2 * most + 1) as i64 - most as i64;
    t.step(step);
}

/// Takes the step after `done`, and gives how many have been taken.
fn split_mint(t: &mut Trace<'_>, done: usize) -> usize {
    let out = t.op(["mint_load", "mint_plan", "mint_commit"][done], ANY);
    if out["error"].is_null() { (done + 1) % 3 } else { 0 }
}

fn counter_step(t: &mut Trace<'_>, in_flight: &mut InFlight) {
    let name = t.dice.pick(&COUNTERS);
    match t.dice.below(100) {
        0..28 if !in_flight.is_empty() => {
            let (n, answer) = arrival(t, in_flight);
            t.counter_reply(n, &answer, ANY);
        }
        0..60 => {
            let most = t.dice.pick(&[20_000_000, 500_000_000, 1_500_000_000]);
            let ns = t.dice.below(most);
            t.pass_ns(ns);
            for n in t.counter_poll(ANY) {
                in_flight.extend(counter_answer(t, n).map(|answer| (n, answer)));
            }
        }
        60..95 => {
            let most = t.dice.pick(&[1, 1, 1, 4, 30, 2000]);
            t.take(name, most, ANY);
        }
        95..98 => {
            let values = t.dice.pick(&[2, 50, 5000]);
            t.wait_for(name, values);
        }
        _ => step_clock(t, 4000),
    }
}

fn counter_answer(t: &mut Trace<'_>, n: usize) -> Option<Answer> {
    Some(match t.dice.below(100) {
        0..6 => return None,
        6..11 => Answer::NONE,
        11..16 => Answer::retry_after("rate_exceeded", t.dice.pick(&[1, 400, 30_000])),
        16..23 => any_refusal(t),
        23..31 => t.counter_serve(n).with(json!({ "count": 1 })),
        31..39 => t.counter_serve(n).with(json!({ "max_rate": t.dice.pick(&["2/s", "900/h"]) })),
        39..43 => t.counter_serve(n).unstamped(),
        _ => t.counter_serve(n),
    })
}
