//! Where a node's or an agent's process starts.

use std::io;

use anyhow::{Context, Result};
use rand::SeedableRng;

use super::machine::Machine;
use super::wire::{self, ChildConfig, Report, Role};
use super::{agent, node};
use crate::plan::Rng;
use crate::sabotage::{Rules, Sabotage};

pub(crate) fn main() -> Result<()> {
    crate::os::die_with_parent();
    let ChildConfig { stopwatch, pace, seed, sabotage, role } =
        wire::read(&mut io::stdin()).context("only `flakelease-chaos cluster` can start this")?;
    let rules = Rules(sabotage.and_then(|name| Sabotage::named(&name).ok()));
    let machine = Machine::new(stopwatch, pace, rules)?;
    let filter = tracing_subscriber::EnvFilter::try_from_default_env();
    let filter = filter.unwrap_or_else(|_| "flakelease=info".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .with_writer(io::stderr)
        .init();

    // A runtime would swallow the panic of a task.
    let (reporter, print) = (machine.clone(), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| {
        print(panic);
        reporter.report(&Report::Panicked(panic.to_string()));
    }));
    let listener = machine.clone();
    std::thread::spawn(move || listener.follow_orders());

    let rng = Rng::seed_from_u64(seed);
    match role {
        Role::Node { name, data_dir, advertise, peer_advertise } => {
            node::run(machine, rng, name, data_dir, [advertise, peer_advertise])
        }
        Role::Agent { first, endpoints } => agent::run(&machine, rng, first, endpoints),
    }
}
