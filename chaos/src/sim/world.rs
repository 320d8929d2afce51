//! The settings of a seed, and the loop that takes events in order of time.

use std::collections::BTreeMap;
use std::time::Duration;

use flakelease_common::{Layout, WallTime};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::log::{Entry, Log, Packet};
use super::replica::Replicas;
use super::slot::{Delivery, Slot};
use crate::ORIGIN;
use crate::fault::Action;
use crate::history::History;
use crate::moment::Moment;
use crate::network::Network;
use crate::plan::{Kind, Pace, Plan, Rng};
use crate::sabotage::Rules;

/// The true time at which every run starts: 2026-01-01.
const START: WallTime = WallTime::from_unix_ms(1_767_225_600_000);

pub(super) enum Event {
    /// An agent's timer.
    Wake(u8),
    /// An agent's caller wants IDs.
    Work(u8),
    Arrive(Box<Packet>),
    Commit(Box<Entry>),
    Deliver(Box<Delivery>),
    Heartbeat,
    /// An operator validates or revokes a lease.
    Probe,
    BeginRound,
    BeginFault(Kind, u64),
    Restore(usize),
    EndRound,
}

pub(super) struct World {
    pub rng: Rng,
    pub rules: Rules,
    pub pace: Pace,
    pub workers: u32,
    pub now: Moment,
    events: BTreeMap<Moment, Event>,
    pub history: History,
    pub network: Network,
    pub log: Log,
    pub replicas: Replicas,
    pub slots: Vec<Slot>,
    pub plan: Plan,
    pub rounds_left: u32,
    /// The faults of this round, by number.
    pub active: Vec<(usize, Action)>,
}

impl World {
    pub(super) fn new(seed: u64, rules: Rules) -> Self {
        let mut rng = Rng::seed_from_u64(seed);
        let ttl = Duration::from_millis(rng.random_range(200..=1000));
        let max_skew = ttl * rng.random_range(2..=10) / 8;
        let pace = Pace { ttl, max_skew: Duration::from_millis(max_skew.as_millis() as u64) };
        let tick = [1, 10, 25, 50].choose(&mut rng).copied().map(Duration::from_millis);
        let sequence = rng.random_range(1..=5);
        let fields = match rng.random_range(0..3) {
            0 => format!("time:41,sequence:{sequence},worker:2"),
            _ => format!("time:41,worker:2,sequence:{sequence}"),
        };
        let layout = Layout::new(&fields, tick, Some(ORIGIN)).expect("these layouts are possible");
        let workers = rng.random_range(1..=4);
        let slots = (0..workers + rng.random_range(1..=2)).map(|_| Slot::default()).collect();
        Self {
            rules,
            pace,
            workers,
            now: Moment::default(),
            events: BTreeMap::new(),
            history: History { layout, ..History::default() },
            network: Network::default(),
            log: Log::new(if rng.random() { 3 } else { 5 }, pace, &mut rng),
            replicas: Replicas::default(),
            slots,
            plan: Plan::new(rng.random(), pace),
            rounds_left: rng.random_range(2..=5),
            active: Vec::new(),
            rng,
        }
    }

    pub(super) fn run(mut self) -> History {
        self.found(flakelease_coordinator::simulation::Start::FirstBoot);
        self.after(Duration::ZERO, Event::Heartbeat);
        self.after(self.pace.ttl, Event::Probe);
        self.after(self.pace.ttl, Event::BeginRound);
        for slot in 0..self.slots.len() as u8 {
            self.after(Duration::ZERO, Event::Work(slot));
        }
        while let Some((at, event)) = self.events.pop_first().filter(|_| !self.is_over()) {
            self.now = at;
            match event {
                Event::Wake(slot) => self.poll(slot),
                Event::Work(slot) => self.work(slot),
                Event::Arrive(packet) => self.arrive(*packet),
                Event::Commit(entry) => self.commit(*entry),
                Event::Deliver(delivery) => self.deliver(*delivery),
                Event::Heartbeat => self.heartbeat(),
                Event::Probe => self.probe(),
                Event::BeginRound => self.begin_round(),
                Event::BeginFault(kind, seed) => self.begin_fault(kind, seed),
                Event::Restore(fault) => self.restore(fault),
                Event::EndRound => self.end_round(),
            }
        }
        self.compare_replicas();
        History { ended: self.now, ..self.history }
    }

    fn is_over(&self) -> bool {
        self.history.healing.as_ref().is_some_and(|healing| {
            // Time for every agent to take its turn, even if each must wait out a lapsed lease.
            let limit = self.pace.takeover() * 4 * self.slots.len() as u32;
            self.now > healing.settled + limit || self.slots.iter().all(Slot::is_empty)
        })
    }

    /// Schedules an event. No two share a moment, so the history has one order.
    pub(super) fn after(&mut self, delay: Duration, event: Event) {
        let mut at = Moment((self.now + delay).0 + 1);
        while self.events.contains_key(&at) {
            at.0 += 1;
        }
        self.events.insert(at, event);
    }

    /// A random part of the TTL, up to one in `parts`.
    pub(super) fn up_to_ttl_over(&mut self, parts: u64) -> Duration {
        Duration::from_micros(self.rng.random_range(0..self.pace.ttl.as_micros() as u64 / parts))
    }

    pub(super) fn true_time(&self) -> WallTime {
        START + self.now.elapsed()
    }
}
