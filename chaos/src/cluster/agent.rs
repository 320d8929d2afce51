//! A service that embeds the real agent, mints from several threads, and restarts it often.
//!
//! An ID is used once it has been written to the supervisor, so a kill loses none that was used.

use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use flakelease_agent::{Agent, MintError};
use flakelease_common::Id;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::machine::{Machine, READINGS};
use super::mutex::lock;
use super::wire::Report;
use crate::POOL;
use crate::agent_id::AgentId;
use crate::history::Activity;
use crate::ids::Source;
use crate::moment::Moment;
use crate::plan::Rng;
use crate::skew::Skew;
use crate::wrong;

const THREADS: u8 = 3;
/// So many fit in one write to a pipe on Linux, which a kill cannot cut short.
const BATCH: usize = 480;
const IDLE: Duration = Duration::from_millis(20);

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
) -> Result<()> {
    for id in (first.life..).map(|life| AgentId { life, ..first }) {
        machine.report(&Report::Activity(machine.stopwatch.now(), id, Activity::Waiting));
        machine.conditions().standing = Skew::standing(machine.pace.max_skew * 2 / 5, &mut rng);
        endpoints.shuffle(&mut rng);
        let builder = Agent::builder(&endpoints)
            .pool(POOL)
            .holder(id.to_string())
            .workers(if rng.random_ratio(1, 4) { 2 } else { 1 })
            .ttl(machine.pace.ttl)
            .clock(machine.clone());
        let life = &Life {
            machine,
            id,
            agent: wrong::agent::connect(builder, machine.rules)?,
            minted: AtomicU64::new(0),
            activity: Mutex::new(Activity::Waiting),
            over: AtomicBool::new(false),
        };
        let was_last = thread::scope(|scope| {
            for thread in 0..THREADS {
                let rng = Rng::seed_from_u64(rng.random());
                scope.spawn(move || life.keep_minting(thread, rng));
            }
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
    machine.report(&Report::Resumed);
    Ok(())
}

impl Life<'_> {
    /// Waits until `span` after the agent's first ID, or until it has waited too long for one.
    /// Once the faults have ended, it waits for an ID instead, and then returns true.
    fn stay(&self, span: Duration) -> bool {
        let minted = || Moment(self.minted.load(Relaxed));
        let (gives_up, mut leaves) =
            (self.machine.stopwatch.now() + 3 * self.machine.pace.ttl, None);
        let settled = loop {
            if let Some(settled) = self.machine.conditions().settled {
                break settled;
            }
            leaves = leaves.or((minted().0 > 0).then(|| minted() + span));
            if self.machine.stopwatch.now() > leaves.unwrap_or(gives_up) {
                return false;
            }
            thread::sleep(IDLE);
        };
        self.machine.report(&Report::Staying(self.id));
        while minted() <= settled {
            thread::sleep(IDLE);
        }
        true
    }

    fn keep_minting(&self, thread: u8, mut rng: Rng) {
        let (stopwatch, mut buffer) = (self.machine.stopwatch, [Id::default(); BATCH]);
        while !self.over.load(Relaxed) {
            let ids = &mut buffer[..rng.random_range(1..=BATCH)];
            READINGS.set(None);
            let started = stopwatch.now();
            let minted = self.mint(thread, ids);
            let finished = stopwatch.now();
            match minted {
                Ok(count) => {
                    let clock = READINGS.get().unwrap_or_default();
                    let source = Source { agent: self.id, thread, started, finished, clock };
                    let ids = ids[..count].iter().map(|id| u64::from(*id)).collect();
                    self.machine.report(&Report::Minted(source, ids));
                    self.minted.fetch_max(started.0, Relaxed);
                    self.show(Activity::Minting);
                }
                Err(error) => {
                    if let Some(activity) = Activity::after(error) {
                        self.show(activity);
                        thread::sleep(IDLE);
                    }
                }
            }
            thread::sleep(Duration::from_micros(rng.random_range(0..5000)));
        }
    }

    /// Each thread has its own way to ask.
    fn mint(&self, thread: u8, ids: &mut [Id]) -> Result<usize, MintError> {
        match thread {
            0 => self.agent.fill(ids).map(|()| ids.len()),
            1 => self.agent.try_fill(ids).map(|(count, _)| count),
            _ => {
                ids[0] = self.agent.next_id()?;
                let more = ids[1..].iter_mut().take(31);
                Ok(1 + more.map_while(|id| self.agent.next_id().map(|new| *id = new).ok()).count())
            }
        }
    }

    fn show(&self, activity: Activity) {
        if std::mem::replace(&mut *lock(&self.activity), activity) != activity {
            self.machine.report(&Report::Activity(self.machine.stopwatch.now(), self.id, activity));
        }
    }
}
