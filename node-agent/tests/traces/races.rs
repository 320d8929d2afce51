//! A thread that is paused in the middle of a mint, while the lease changes under it.

use crate::random;
use crate::script::{Book, Scenario, Trace};

pub(crate) const ALL: &[Scenario] = &[with_a_release, with_a_loss, with_others, random::races];

/// Takes a mint as far as its compare-and-swap.
fn prepare(t: &mut Trace<'_>) {
    t.op("mint_load", "nothing");
    t.op("mint_plan", "nothing");
}

fn with_a_release(book: &mut Book) {
    let mut t = book.trace("a paused mint fails after the release has named the last tick");
    t.op("mint_load", "no_lease");
    t.connect();
    t.mint("id");
    t.pass(5);
    prepare(&mut t);
    t.op("stop", "nothing");
    t.ask("release");
    t.op("mint_commit", "nothing");
    t.op("mint_load", "nothing");
    t.op("mint_plan", "shut_down");

    let mut t = book.trace("a mint that commits before the stop is in the release");
    t.connect();
    prepare(&mut t);
    t.pass(5);
    t.op("mint_commit", "id");
    t.op("stop", "nothing");
    t.ask("release");

    let mut t = book.trace("a first mint that loaded before the stop fails");
    t.connect();
    t.op("mint_load", "nothing");
    t.op("stop", "nothing");
    t.op("mint_plan", "nothing");
    t.op("mint_commit", "nothing");
    t.ask("release");
}

fn with_a_loss(book: &mut Book) {
    let mut t = book.trace("a paused mint fails after the lease is lost");
    t.connect();
    let n = t.ask("renew");
    prepare(&mut t);
    t.refuse(n, "wrong_token", "lost");
    t.op("mint_commit", "nothing");
    t.op("mint_load", "nothing");
    t.op("mint_plan", "lease_lost");

    let mut t = book.trace("a paused mint cannot commit into the next lease");
    t.connect();
    let n = t.ask("renew");
    prepare(&mut t);
    t.refuse(n, "lease_closed", "lost");
    t.connect();
    t.op("mint_commit", "nothing");
    t.mint("id");
}

fn with_others(book: &mut Book) {
    let mut t = book.trace("a mint that was overtaken fails its swap");
    t.connect();
    prepare(&mut t);
    t.mint("id");
    t.op("mint_commit", "nothing");
    t.op("mint_load", "nothing");
    t.pass(3);
    t.fill(7, "id");
    t.op("mint_plan", "nothing");
    t.op("mint_commit", "nothing");
    prepare(&mut t);
    t.op("mint_commit", "id");

    let mut t = book.trace("a mint checks the limits that hold when it reads the clock");
    t.connect();
    t.op("mint_load", "nothing");
    t.pass(30_000);
    t.op("mint_plan", "lease_expired");
    t.op("mint_load", "nothing");
    t.renew();
    t.op("mint_plan", "nothing");
    t.note("The ID lies in the window, however late it is taken.");
    t.pass(60_000);
    t.op("mint_commit", "id");

    let mut t = book.trace("a paused mint goes on through an adoption, under the new epoch");
    t.connect();
    prepare(&mut t);
    t.cluster.adopt();
    t.exchange("renew", "adopted");
    t.op("mint_commit", "id");
}
