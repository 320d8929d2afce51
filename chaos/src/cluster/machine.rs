//! What node and agent processes have in common: a clock and a disk that obey the supervisor.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard};

use flakelease_common::{Clock, MonoTime, SystemClock, WallTime};

use super::mutex::lock;
use super::wire::{self, Order, Report, Stopwatch};
use crate::fault::Disk;
use crate::moment::Moment;
use crate::plan::Pace;
use crate::sabotage::Rules;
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

impl Machine {
    pub(super) fn new(stopwatch: Stopwatch, pace: Pace, rules: Rules) -> io::Result<Self> {
        let supervisor = Arc::new(Mutex::new(io::stdout().as_fd().try_clone_to_owned()?.into()));
        Ok(Self { stopwatch, pace, rules, conditions: Arc::default(), supervisor })
    }

    pub(super) fn conditions(&self) -> MutexGuard<'_, Conditions> {
        lock(&self.conditions)
    }

    pub(super) fn report(&self, report: &Report) {
        let bytes = wire::encode(report);
        if lock(&self.supervisor).write_all(&bytes).is_err() {
            std::process::exit(0);
        }
    }

    /// Carries out what the supervisor says, and exits when it has gone.
    pub(super) fn follow_orders(&self) {
        while let Some(order) = wire::read(&mut io::stdin()) {
            match order {
                Order::Clock(fault, skew) => {
                    self.conditions().fault = skew;
                    if let Some(fault) = fault {
                        self.report(&Report::FaultFired(fault));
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
