//! Tests of the pure cores, with time and replies supplied by hand.

mod adoption;
mod counters;
mod evidence;
mod keeper;
mod minting;
mod rotation;
mod safeguards;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flakelease_common::evidence::Stamp;
use flakelease_common::protocol::{ApiError, ErrorCode};
use flakelease_common::safeguard::{Enforced, Safeguard, Safeguards};
use flakelease_common::{Epoch, Layout, Lease, MonoTime, Token, WallTime, WorkerId};

use crate::Failure;
use crate::simulation::{Now, Outcome, Reply, SimAgent, Terms};

const TTL_MS: u64 = 3000;

/// `ms` milliseconds into 2030.
fn wall(ms: u64) -> WallTime {
    WallTime::from_unix_ms(1_893_456_000_000 + ms)
}

/// Both clocks show `ms`.
fn at(ms: u64) -> Now {
    stepped(ms, ms)
}

fn stepped(wall_ms: u64, mono_ms: u64) -> Now {
    Now { wall: wall(wall_ms), mono: MonoTime::default() + Duration::from_millis(mono_ms) }
}

/// Worker 1, for one TTL from `floor_ms`.
fn lease(epoch: u64, floor_ms: u64) -> Lease {
    let mut lease = Lease::default();
    (lease.epoch, lease.workers) = (Epoch::new(epoch), vec![WorkerId::new(1)]);
    (lease.not_before, lease.not_after) = (wall(floor_ms), wall(floor_ms + TTL_MS));
    lease.ttl_ms = TTL_MS;
    lease
}

/// The lease that began at 0, as a renewal at `ms` leaves it.
fn renewed(epoch: u64, ms: u64) -> Lease {
    let mut lease = lease(epoch, 0);
    lease.not_after = wall(ms + TTL_MS);
    lease
}

fn stamped(lease: Lease, stamp: &str) -> Reply {
    Reply::Lease(lease, Some(Stamp(stamp.into())))
}

fn lease_in(layout: Layout, workers: &[u32]) -> Lease {
    let mut lease = lease(1, 0);
    (lease.layout, lease.workers) = (layout, workers.iter().copied().map(WorkerId::new).collect());
    lease
}

fn refusal(code: ErrorCode) -> Reply {
    Reply::Failed(Failure::Refused(ApiError::new(code, "refused")))
}

/// A token that was never drawn before.
fn fresh() -> Option<Token> {
    static DRAWN: AtomicU64 = AtomicU64::new(1);
    Some(Token::from_bits(DRAWN.fetch_add(1, Relaxed).into()))
}

fn new_agent<S: Safeguards>(safeguards: S) -> SimAgent<S> {
    SimAgent::new(Terms::default(), 1, safeguards)
}

/// Makes the next request, and answers it at once.
fn exchange<S: Safeguards>(agent: &mut SimAgent<S>, now: Now, reply: Reply) -> Outcome {
    let request = agent.send(now, fresh).expect("the agent has a request to make");
    agent.on_reply(now, &request, &reply)
}

/// An agent that was granted `lease` when its monotonic clock showed 0.
fn holding_with<S: Safeguards>(safeguards: S, lease: Lease) -> SimAgent<S> {
    let mut agent = new_agent(safeguards);
    let now = Now { wall: lease.not_before, mono: MonoTime::default() };
    assert!(matches!(exchange(&mut agent, now, Reply::Lease(lease, None)), Outcome::Installed(_)));
    agent
}

fn holding(lease: Lease) -> SimAgent {
    holding_with(Enforced, lease)
}

/// An agent that was granted epoch 1 at 0, with the stamp `grant`.
fn holding_stamped<S: Safeguards>(safeguards: S) -> SimAgent<S> {
    let mut agent = new_agent(safeguards);
    exchange(&mut agent, at(0), stamped(lease(1, 0), "grant"));
    agent
}

#[derive(Clone, Copy, Debug)]
struct Without(Option<Safeguard>);

impl Safeguards for Without {
    fn keeps(self, rule: Safeguard) -> bool {
        self.0 != Some(rule)
    }
}

#[track_caller]
fn rests_on(rule: Safeguard, goes_right: impl Fn(Without) -> bool) {
    assert!(goes_right(Without(None)), "it goes wrong with every safeguard");
    assert!(!goes_right(Without(Some(rule))), "the scenario does not need {rule:?}");
}
