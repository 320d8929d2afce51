//! Where a node's or an agent's process starts.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use rand::SeedableRng;

use super::driver::Host;
use super::embedded::Embedded;
use super::machine::Machine;
use super::wire::{self, ChildConfig, Role};
use super::{agent, node};
use crate::plan::Rng;
use crate::rig::observe::Reporter;
use crate::rig::report::Report;

pub(crate) fn main() -> Result<()> {
    crate::os::die_with_parent();
    let config: ChildConfig =
        wire::read(&mut io::stdin()).context("only `flakelease-chaos cluster` can start this")?;
    let machine = Machine::new(&config)?;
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
        reporter.report(Report::Panicked(panic.to_string()));
    }));

    let rng = Rng::seed_from_u64(config.seed);
    match config.role {
        Role::Node { name, data_dir, urls } => {
            machine.follow_orders(|| true);
            node::run(machine, rng, name, data_dir, urls)
        }
        Role::Agent { first, endpoints, load, driver: None } => {
            machine.follow_orders(|| true);
            machine.take_over_system_clock();
            agent::run(&machine, rng, first, endpoints, load, |terms, rng| {
                Embedded::connect(&machine, terms, rng)
            })
        }
        Role::Agent { first, endpoints, load, driver: Some(driver) } => {
            let host = Arc::new(Host::start(&machine, &driver)?);
            let follower = Arc::clone(&host);
            machine.follow_orders(move || follower.set_clock());
            agent::run(&machine, rng, first, endpoints, load, |terms, rng| {
                Ok(host.connect(terms, rng))
            })
        }
    }
}
