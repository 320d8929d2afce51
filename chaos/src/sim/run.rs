//! The loop that takes events in order of time.

use std::time::Duration;

use flakelease_coordinator::simulation::{Limits, Start};

use super::slot::Slot;
use super::world::{Event, World};
use crate::history::History;
use crate::plan::Kind;

impl World {
    pub(super) fn run(mut self) -> History {
        self.found(Start::FirstBoot, self.records.largest, false);
        if self.upgrades {
            let at = self.pace.ttl + 3 * self.up_to_ttl_over(1);
            self.later(at, |world| world.begin_fault(Kind::Upgrade, 0));
        }
        if self.has_counters {
            self.start_counting();
        }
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
                Event::Counter(event) => self.on_counter_event(*event),
                Event::Heartbeat => self.heartbeat(),
                Event::Probe => self.probe(),
                Event::BeginRound => self.begin_round(),
                Event::BeginFault(kind, seed) => self.begin_fault(kind, seed),
                Event::Step(step) => {
                    self.steps_left -= 1;
                    step(&mut self);
                }
                Event::EndRound(calm) => self.end_round(calm),
            }
        }
        self.compare_replicas();
        History { ended: self.now, ..self.history }
    }

    fn is_over(&self) -> bool {
        self.history.healing.as_ref().is_some_and(|healing| {
            // Time for every agent to take its turn, even if each must wait out a lapsed lease.
            let Limits { max_ttl, max_skew } = self.records.largest;
            let limit = (max_ttl + max_skew) * 4 * self.slots.len() as u32;
            self.now > healing.settled + limit || self.slots.iter().all(Slot::is_empty)
        })
    }
}
