//! A service that mints from several threads, and restarts its agent often.
//!
//! An ID is used once it has been written to the supervisor, so a kill loses none that was used.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::client::{Client, MINTING_THREADS, Minted, Terms};
use super::machine::Machine;
use crate::agent_id::AgentId;
use crate::counting::{COUNTERS, Taken, Values};
use crate::history::Activity;
use crate::ids::{Run, Source};
use crate::moment::Moment;
use crate::mutex::lock;
use crate::plan::Rng;
use crate::rig::observe::Reporter;
use crate::rig::report::Report;
use crate::skew::Skew;

const IDLE: Duration = Duration::from_millis(20);

struct Life<'a, C> {
    machine: &'a Machine,
    id: AgentId,
    client: C,
    /// When the latest mint that succeeded began; 0 before the first.
    minted: AtomicU64,
    activity: Mutex<Activity>,
    over: AtomicBool,
}

pub(super) fn run<C: Client>(
    machine: &Machine,
    mut rng: Rng,
    first: AgentId,
    mut endpoints: Vec<String>,
    load: u64,
    connect: impl Fn(&Terms<'_>, &mut Rng) -> Result<C>,
) -> Result<()> {
    for id in (first.life..).map(|life| AgentId { life, ..first }) {
        machine.report(Report::Activity(machine.now(), id, Activity::Waiting));
        machine.set_standing(Skew::standing(machine.pace.max_skew * 2 / 5, &mut rng));
        endpoints.shuffle(&mut rng);
        let workers = if rng.random_ratio(1, 4) { 2 } else { 1 };
        let ttl = rng.random_ratio(3, 4).then_some(machine.pace.ttl);
        let life = &Life {
            machine,
            id,
            client: connect(&Terms { id, endpoints: &endpoints, workers, ttl, load }, &mut rng)?,
            minted: AtomicU64::new(0),
            activity: Mutex::new(Activity::Waiting),
            over: AtomicBool::new(false),
        };
        let was_last = thread::scope(|scope| {
            for thread in 0..MINTING_THREADS {
                let rng = Rng::seed_from_u64(rng.random());
                scope.spawn(move || life.keep_minting(thread, rng));
            }
            let counting = Rng::seed_from_u64(rng.random());
            scope.spawn(move || life.keep_counting(counting));
            let was_last = life.stay(machine.pace.ttl.mul_f64(rng.random_range(0.2..3.0)));
            // The threads go on through the shutdown, as a careless service's would.
            life.client.shut_down();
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

impl<C: Client> Life<'_, C> {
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

    fn keep_minting(&self, thread: u8, mut rng: Rng) {
        while !self.over.load(Relaxed) {
            let started = self.machine.now();
            let Minted { runs, fast, clock, halt } = self.client.mint(thread, &mut rng);
            let finished = self.machine.now();
            if !runs.is_empty() {
                let source = Source { agent: self.id, thread, started, finished, clock };
                self.machine.report(Report::Minted(source, runs, fast));
                self.minted.fetch_max(started.0, Relaxed);
                self.show(Activity::Minting);
            }
            if let Some(shown) = halt {
                shown.into_iter().for_each(|activity| self.show(activity));
                thread::sleep(IDLE);
            }
            thread::sleep(C::LONGEST_REST.mul_f64(rng.random()));
        }
    }

    fn keep_counting(&self, mut rng: Rng) {
        while !self.over.load(Relaxed) {
            let (counter, started) =
                (rng.random_range(0..COUNTERS.len() as u8), self.machine.now());
            let (agent, runs) = self.client.take_values(counter, &mut rng);
            let finished = self.machine.now();
            for Run { first, last } in runs {
                let values = Values { counter, first, end: last + 1 };
                let taken = Taken { values, agent, thread: 0, started, finished };
                self.machine.report(Report::Took(taken));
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
