//! The Rust agent, inside the service's own process.

use std::cell::Cell;
use std::time::Duration;

use anyhow::Result;
use flakelease_agent::{Agent, Counter};
use rand::RngExt;

use super::callers::Caller;
use super::client::{Client, MINTING_THREADS, Minted, READING_LASTS, Terms};
use super::machine::{Machine, READINGS, Readings};
use crate::agent_id::AgentId;
use crate::counting::{CHILD_SLOT, COUNTERS};
use crate::history::Activity;
use crate::ids::Run;
use crate::moment::Moment;
use crate::plan::Rng;
use crate::rig::observe::Reporter;
use crate::rig::report::Report;
use crate::{POOL, os, wrong};

thread_local! {
    /// When this thread's last turn ended.
    static FINISHED: Cell<Moment> = const { Cell::new(Moment(0)) };
}

pub(super) struct Embedded<'a> {
    machine: &'a Machine,
    id: AgentId,
    /// By thread.
    callers: [Caller; MINTING_THREADS as usize],
    counters: [Counter; COUNTERS.len()],
    agent: Agent,
}

impl<'a> Embedded<'a> {
    pub(super) fn connect(machine: &'a Machine, terms: &Terms<'_>, rng: &mut Rng) -> Result<Self> {
        let Terms { id, endpoints, workers, ttl, load } = *terms;
        let mut builder =
            Agent::builder(endpoints).pool(POOL).holder(id.to_string()).workers(workers);
        if let Some(ttl) = ttl {
            builder = builder.ttl(ttl);
        }
        // A clock of its own takes an agent off the fast path.
        if rng.random_ratio(1, 8) || !os::is_system_clock_skewed() {
            builder = builder.clock(machine.clone());
        }
        if let Some((ca, token)) = machine.certs.agent_files() {
            builder = builder.ca_file(ca).token_file(token);
        }
        let agent = wrong::agent::connect(builder, machine.rules)?;
        let second = match rng.random_ratio(1, 3) {
            true => Caller::sidecar(&agent, &machine.certs)?,
            false => Caller::TryFill,
        };
        let callers = [Caller::Fill, second, Caller::NextId(Self::most_in_a_row(load))];
        let counters = COUNTERS.map(|name| agent.counter(name));
        Ok(Self { machine, id, callers, counters, agent })
    }
}

impl Client for Embedded<'_> {
    const LONGEST_REST: Duration = Duration::from_millis(5);

    fn mint(&self, thread: u8, rng: &mut Rng) -> Minted {
        let (caller, mut runs) = (&self.callers[usize::from(thread)], Vec::new());
        let is_recent = self.machine.now() < FINISHED.get() + READING_LASTS;
        let last = READINGS.get().last.filter(|_| is_recent);
        READINGS.set(Readings { count: 0, range: last.zip(last), last });
        let outcome = caller.mint(&self.agent, &mut runs, rng);
        FINISHED.set(self.machine.now());

        let Readings { count: readings, range, .. } = READINGS.get();
        let count: u64 = runs.iter().map(|run| run.count()).sum();
        let fast = if let Caller::NextId(_) = caller { count.saturating_sub(readings) } else { 0 };
        let halt = match outcome {
            Ok(()) => None,
            Err(None) => Some(None),
            Err(Some(error)) => Activity::after(error).map(Some),
        };
        Minted { runs, fast, clock: range.unwrap_or_default(), halt }
    }

    /// Now and then a forked child tries to take the value.
    fn take_values(&self, counter: u8, rng: &mut Rng) -> (AgentId, Vec<Run>) {
        let handle = &self.counters[usize::from(counter)];
        let (agent, value) = if handle.held() > 0 && rng.random_ratio(1, 100) {
            let outcome = os::in_forked_child(|| handle.try_next().ok());
            outcome.iter().for_each(|_| self.machine.report(Report::Forked));
            (AgentId { slot: CHILD_SLOT, life: rng.random() }, outcome.unwrap_or_default())
        } else {
            (self.id, handle.try_next().ok())
        };
        (agent, value.map(|first| Run { first, last: first }).into_iter().collect())
    }

    fn shut_down(&self) {
        self.agent.shutdown_blocking();
    }
}
