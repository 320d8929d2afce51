//! What node and agent processes have in common: a clock and a disk that obey the supervisor.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Context, Result};
use flakelease_common::{Clock, MonoTime, SystemClock, WallTime};
use rand::SeedableRng;

use super::wire::{self, Brief, Order, Report, Role, Stopwatch};
use super::{agent, lock, node};
use crate::fault::Disk;
use crate::history::Moment;
use crate::plan::{Pace, Rng};
use crate::sabotage::{Rules, Sabotage};
use crate::skew::Skew;

thread_local! {
    /// The lowest and the highest wall time that this thread has been given.
    pub(super) static READINGS: Cell<Option<(WallTime, WallTime)>> = const { Cell::new(None) };
}

#[derive(Debug, Default)]
pub(super) struct Conditions {
    pub standing: Skew,
    fault: Skew,
    pub disk: (Option<usize>, Disk),
    pub settled: Option<Moment>,
}

/// The machine, as a child sees it.
#[derive(Clone, Debug)]
pub(super) struct Machine {
    pub stopwatch: Stopwatch,
    pub pace: Pace,
    pub rules: Rules,
    conditions: Arc<Mutex<Conditions>>,
    /// Unbuffered, so that a kill loses nothing that was reported.
    supervisor: Arc<Mutex<File>>,
}

pub(crate) fn main() -> Result<()> {
    crate::os::die_with_parent();
    let Brief { stopwatch, pace, seed, sabotage, role } =
        wire::read(&mut io::stdin()).context("only `flakelease-chaos cluster` can start this")?;
    let machine = Machine {
        stopwatch,
        pace,
        rules: Rules(sabotage.and_then(|name| Sabotage::named(&name).ok())),
        conditions: Arc::default(),
        supervisor: Arc::new(Mutex::new(io::stdout().as_fd().try_clone_to_owned()?.into())),
    };
    let filter = tracing_subscriber::EnvFilter::try_from_default_env();
    let filter = filter.unwrap_or_else(|_| "flakelease=info".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .with_writer(io::stderr)
        .init();

    // A runtime would swallow the panic of a task.
    let (witness, print) = (machine.clone(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        witness.report(&Report::Panicked(panic.to_string()));
    }));
    let listener = machine.clone();
    std::thread::spawn(move || listener.obey());

    let rng = Rng::seed_from_u64(seed);
    match role {
        Role::Node { name, data_dir, advertise, peer_advertise } => {
            node::run(machine, rng, name, data_dir, [advertise, peer_advertise])
        }
        Role::Agent { first, endpoints } => agent::run(&machine, rng, first, endpoints),
    }
}

impl Machine {
    pub(super) fn conditions(&self) -> MutexGuard<'_, Conditions> {
        lock(&self.conditions)
    }

    pub(super) fn report(&self, report: &Report) {
        let bytes = wire::encode(report);
        if lock(&self.supervisor).write_all(&bytes).is_err() {
            std::process::exit(0);
        }
    }

    fn obey(&self) {
        while let Some(order) = wire::read(&mut io::stdin()) {
            match order {
                Order::Clock(fault, skew) => {
                    self.conditions().fault = skew;
                    if let Some(fault) = fault {
                        self.report(&Report::Felt(fault));
                    }
                }
                Order::Disk(fault, disk) => self.conditions().disk = (fault, disk),
                Order::Heal(settled) => self.conditions().settled = Some(settled),
            }
        }
        std::process::exit(0);
    }
}

impl Clock for Machine {
    fn wall(&self) -> WallTime {
        let Conditions { standing, fault, .. } = *self.conditions();
        let now = standing.read(fault.read(SystemClock.wall()));
        let (lowest, highest) = READINGS.get().unwrap_or((now, now));
        READINGS.set(Some((lowest.min(now), highest.max(now))));
        now
    }

    fn mono(&self) -> MonoTime {
        SystemClock.mono()
    }
}
