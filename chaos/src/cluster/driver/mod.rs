//! An agent in any language, behind a driver. `docs/chaos-drivers.md` has the protocol.
//!
//! The service's process starts the driver in its own process group, so a pause or a kill hits
//! both. It keeps the time of each request, and works out what the driver's clock can have shown.
//!
//! | module      | job                                         |
//! |-------------|---------------------------------------------|
//! | `protocol`  | requests and answers, as lines of text      |
//! | `clock`     | the settings of a driver's clock            |
//! | `link`      | the driver's process, and the pipes to it   |
//! | `reference` | a driver for the Rust agent                 |

mod clock;
mod link;
mod protocol;
pub(crate) mod reference;

use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use flakelease_common::{Clock, SystemClock};
use rand::RngExt;

use self::clock::{Setting, Settings};
use self::link::Link;
use self::protocol::{Answer, Request};
use super::client::{Client, MINTING_THREADS, Minted, Terms};
use super::machine::Machine;
use super::mixed::Driver;
use crate::agent_id::AgentId;
use crate::counting::COUNTERS;
use crate::ids::Run;
use crate::languages::{BATCH_THREAD, SINGLE_THREAD};
use crate::mutex::lock;
use crate::plan::Rng;
use crate::rig::observe::Reporter;
use crate::rig::report::Conditions;

// The threads that mint have the tags below these.
const COUNTER_TAG: u8 = MINTING_THREADS;
const LIFE_TAG: u8 = COUNTER_TAG + 1;
const CLOCK_TAG: u8 = LIFE_TAG + 1;

/// A batch has up to this many IDs, which is nearly two ticks of the smallest sequence; or under a
/// high load, up to twice as many as a turn of single ones.
const BATCH: u64 = 960;
const MOST_VALUES: u64 = 3;

/// A driver's process, which has one agent after another.
#[derive(Debug)]
pub(super) struct Host {
    machine: Machine,
    link: Link,
    settings: Mutex<Settings>,
    /// Whether the agent has the system's clock. It is locked while the clock is being set.
    has_system_clock: Mutex<bool>,
}

/// One agent of a [`Host`].
#[derive(Debug)]
pub(super) struct Driven<'a> {
    host: &'a Host,
    id: AgentId,
    most_in_a_row: u64,
}

impl Host {
    pub(super) fn start(machine: &Machine, driver: &Driver) -> Result<Self> {
        Ok(Self {
            machine: machine.clone(),
            link: Link::start(machine, driver, CLOCK_TAG + 1)?,
            settings: Mutex::default(),
            has_system_clock: Mutex::default(),
        })
    }

    /// Makes the agent's clock as wrong as the machine's, and tells whether that was possible.
    pub(super) fn set_clock(&self) -> bool {
        let is_system = lock(&self.has_system_clock);
        let setting = if *is_system { Setting::TRUE } else { self.machine.skew().into() };
        lock(&self.settings).begin(setting);
        self.link.ask(CLOCK_TAG, &Request::Clock(setting));
        lock(&self.settings).confirm(SystemClock.wall());
        !*is_system
    }

    pub(super) fn connect(&self, terms: &Terms<'_>, rng: &mut Rng) -> Driven<'_> {
        // A clock of its own may take an agent off its fast path, so some agents have none.
        let Conditions { clock, edge, .. } = self.machine.conditions();
        let system_clock = clock.is_none() && edge.is_none() && rng.random_ratio(1, 4);
        *lock(&self.has_system_clock) = system_clock;
        self.set_clock();
        self.link.ask(LIFE_TAG, &Request::Connect { terms, system_clock });
        Driven { host: self, id: terms.id, most_in_a_row: Driven::most_in_a_row(terms.load) }
    }
}

impl Client for Driven<'_> {
    /// Each turn wakes two processes, so turns are longer and fewer than those of an embedded agent.
    const LONGEST_REST: Duration = Duration::from_millis(10);

    fn mint(&self, thread: u8, rng: &mut Rng) -> Minted {
        // One thread takes batches, one takes single IDs, and one does both.
        let request = match thread == BATCH_THREAD || (thread != SINGLE_THREAD && rng.random()) {
            true => Request::Batch(rng.random_range(1..=BATCH.max(2 * self.most_in_a_row))),
            false => Request::Next(rng.random_range(1..=self.most_in_a_row)),
        };
        let asked = SystemClock.wall();
        let Answer { runs, halt } = self.host.link.ask(thread, &request);
        let clock = lock(&self.host.settings).shown(asked, SystemClock.wall());
        Minted { runs, fast: 0, clock, halt: halt.map(Some) }
    }

    fn take_values(&self, counter: u8, rng: &mut Rng) -> (AgentId, Vec<Run>) {
        let (name, count) = (COUNTERS[usize::from(counter)], rng.random_range(1..=MOST_VALUES));
        (self.id, self.host.link.ask(COUNTER_TAG, &Request::Values(name, count)).runs)
    }

    fn shut_down(&self) {
        self.host.link.ask(LIFE_TAG, &Request::Close);
    }
}
