//! A service that embeds the real agent, mints from several threads, and restarts it often.
//!
//! An ID is used once it has been written to the supervisor, so a kill loses none that was used.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use flakelease_agent::Agent;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::callers::Caller;
use super::machine::{Machine, READINGS, Readings};
use crate::agent_id::AgentId;
use crate::counting::{CHILD_SLOT, COUNTERS, Taken, Values};
use crate::history::Activity;
use crate::ids::Source;
use crate::moment::Moment;
use crate::mutex::lock;
use crate::plan::Rng;
use crate::rig::observe::Reporter;
use crate::rig::report::Report;
use crate::skew::Skew;
use crate::{POOL, os, wrong};

/// Each thread rests for up to this long between two calls.
const LONGEST_REST: Duration = Duration::from_millis(5);
const IDLE: Duration = Duration::from_millis(20);
/// The fast path trusts a reading of the clock for far less than this.
const READING_LASTS: Duration = Duration::from_millis(1);

struct Life<'a> {
    machine: &'a Machine,
    id: AgentId,
    agent: Agent,
    /// When the latest mint that succeeded began; 0 before the first.
    minted: AtomicU64,
    activity: Mutex<Activity>,
    over: AtomicBool,
}

pub(super) fn run(
    machine: &Machine,
    mut rng: Rng,
    first: AgentId,
    mut endpoints: Vec<String>,
    load: u64,
) -> Result<()> {
    machine.take_over_system_clock();
    let most_in_a_row = (load * LONGEST_REST.as_millis() as u64).div_ceil(1000);
    for id in (first.life..).map(|life| AgentId { life, ..first }) {
        machine.report(Report::Activity(machine.now(), id, Activity::Waiting));
        machine.set_standing(Skew::standing(machine.pace.max_skew * 2 / 5, &mut rng));
        endpoints.shuffle(&mut rng);
        let mut builder = Agent::builder(&endpoints)
            .pool(POOL)
            .holder(id.to_string())
            .workers(if rng.random_ratio(1, 4) { 2 } else { 1 });
        // The others get the longest TTL that the cluster allows.
        if rng.random_ratio(3, 4) {
            builder = builder.ttl(machine.pace.ttl);
        }
        // A clock of its own takes an agent off the fast path.
        if rng.random_ratio(1, 8) || !os::is_system_clock_skewed() {
            builder = builder.clock(machine.clone());
        }
        if let Some((ca, token)) =
            machine.certs.file("ca.pem").zip(machine.certs.file("agent.token"))
        {
            builder = builder.ca_file(ca).token_file(token);
        }
        let life = &Life {
            machine,
            id,
            agent: wrong::agent::connect(builder, machine.rules)?,
            minted: AtomicU64::new(0),
            activity: Mutex::new(Activity::Waiting),
            over: AtomicBool::new(false),
        };
        let second = match rng.random_ratio(1, 3) {
            true => Caller::sidecar(&life.agent, &machine.certs)?,
            false => Caller::TryFill,
        };
        let was_last = thread::scope(|scope| {
            for (thread, caller) in (0..).zip([Caller::Fill, second, Caller::NextId(most_in_a_row)])
            {
                let rng = Rng::seed_from_u64(rng.random());
                scope.spawn(move || life.keep_minting(thread, &caller, rng));
            }
            let counting = Rng::seed_from_u64(rng.random());
            scope.spawn(move || life.keep_counting(counting));
            let was_last = life.stay(machine.pace.ttl.mul_f64(rng.random_range(0.2..3.0)));
            // The threads go on through the shutdown, as a careless service's would.
            life.agent.shutdown_blocking();
            life.over.store(true, Relaxed);
            was_last
        });
        life.show(Activity::Gone);
        if was_last {
            break;
        }
        // Each agent that waits asks ten times a TTL, and each time is a write to the log.
        thread::sleep(machine.pace.ttl.mul_f64(rng.random_range(0.0..2.0)));
    }
    machine.report(Report::Resumed);
    Ok(())
}

impl Life<'_> {
    /// Waits until `span` after the agent's first ID, or until it has waited too long for one.
    /// Once the faults have ended, it waits for an ID instead, and then returns true.
    fn stay(&self, span: Duration) -> bool {
        let minted = || Moment(self.minted.load(Relaxed));
        let (gives_up, mut leaves) = (self.machine.now() + 3 * self.machine.pace.ttl, None);
        let settled = loop {
            if let Some(settled) = self.machine.conditions().settled {
                break settled;
            }
            leaves = leaves.or((minted().0 > 0).then(|| minted() + span));
            if self.machine.now() > leaves.unwrap_or(gives_up) {
                return false;
            }
            thread::sleep(IDLE);
        };
        self.machine.report(Report::Staying(self.id));
        while minted() <= settled {
            thread::sleep(IDLE);
        }
        true
    }

    fn keep_minting(&self, thread: u8, caller: &Caller, mut rng: Rng) {
        let mut finished = Moment::default();
        while !self.over.load(Relaxed) {
            let (started, mut runs) = (self.machine.now(), Vec::new());
            let last = READINGS.get().last.filter(|_| started < finished + READING_LASTS);
            READINGS.set(Readings { count: 0, range: last.zip(last), last });
            let outcome = caller.mint(&self.agent, &mut runs, &mut rng);
            finished = self.machine.now();
            if !runs.is_empty() {
                let Readings { count: readings, range, .. } = READINGS.get();
                let count: u64 = runs.iter().map(|run| run.count()).sum();
                let fast =
                    if let Caller::NextId(_) = caller { count.saturating_sub(readings) } else { 0 };
                let clock = range.unwrap_or_default();
                let source = Source { agent: self.id, thread, started, finished, clock };
                self.machine.report(Report::Minted(source, runs, fast));
                self.minted.fetch_max(started.0, Relaxed);
                self.show(Activity::Minting);
            }
            match outcome.map_err(|error| error.map(Activity::after)) {
                Ok(()) | Err(Some(None)) => {}
                Err(halt) => {
                    halt.flatten().into_iter().for_each(|activity| self.show(activity));
                    thread::sleep(IDLE);
                }
            }
            thread::sleep(LONGEST_REST.mul_f64(rng.random()));
        }
    }

    /// Takes values of counters, and now and then forks a child that tries to.
    fn keep_counting(&self, mut rng: Rng) {
        let counters = COUNTERS.map(|name| self.agent.counter(name));
        while !self.over.load(Relaxed) {
            let counter = rng.random_range(0..COUNTERS.len() as u8);
            let (handle, started) = (&counters[usize::from(counter)], self.machine.now());
            let (agent, value) = if handle.held() > 0 && rng.random_ratio(1, 100) {
                let outcome = os::in_forked_child(|| handle.try_next().ok());
                outcome.iter().for_each(|_| self.machine.report(Report::Forked));
                (AgentId { slot: CHILD_SLOT, life: rng.random() }, outcome.unwrap_or_default())
            } else {
                (self.id, handle.try_next().ok())
            };
            if let Some(first) = value {
                let (values, finished) =
                    (Values { counter, first, end: first + 1 }, self.machine.now());
                self.machine.report(Report::Took(Taken {
                    values,
                    agent,
                    thread: 0,
                    started,
                    finished,
                }));
            }
            thread::sleep(IDLE.mul_f64(rng.random()));
        }
    }

    fn show(&self, activity: Activity) {
        if std::mem::replace(&mut *lock(&self.activity), activity) != activity {
            self.machine.report(Report::Activity(self.machine.now(), self.id, activity));
        }
    }
}
