//! A real coordinator, on a clock and a disk that can go wrong.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use flakelease_common::{Clock, MonoTime, WallTime};
use flakelease_coordinator::simulation::{Apply, Host};
use flakelease_coordinator::{Node, NodeConfig};
use rand::RngExt;

use super::machine::Machine;
use super::mutex::lock;
use super::settings::POLL_INTERVAL;
use super::wire::Report;
use crate::fault::Disk;
use crate::history::digest;
use crate::plan::Rng;
use crate::skew::Skew;
use crate::wrong;

#[derive(Debug)]
struct FaultyHost {
    machine: Machine,
}

pub(super) fn run(
    machine: Machine,
    mut rng: Rng,
    name: String,
    data_dir: PathBuf,
    urls: [String; 2],
) -> Result<()> {
    machine.conditions().standing = Skew::standing(machine.pace.max_skew / 4, &mut rng);
    let mut config = NodeConfig::new(data_dir);
    config.name = Some(name);
    [config.listen, config.peer_listen] = ["127.0.0.1:0"; 2].map(String::from);
    [config.advertise, config.peer_advertise] = urls.map(Some);
    // An election then takes about one TTL, so that some leases outlive it and some do not.
    config.heartbeat = machine.pace.ttl / 5;
    // Often enough that a node which was away for a round may need a snapshot to catch up.
    config.snapshot_every = Some(rng.random_range(50..400));
    let host = Arc::new(FaultyHost { machine: machine.clone() });

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let node = Node::start_on(config, host, reporting_rules(machine.clone())).await?;
        machine.report(&Report::Listening { client: node.address(), peer: node.peer_address() });
        let mut leads = false;
        loop {
            if let Ok(failure) = tokio::time::timeout(POLL_INTERVAL, node.failed()).await {
                return Err(failure.into());
            }
            if node.is_leader() != leads {
                leads = !leads;
                machine.report(&Report::Leads(machine.stopwatch.now(), leads));
            }
        }
    })
}

impl Clock for FaultyHost {
    fn wall(&self) -> WallTime {
        self.machine.wall()
    }

    fn mono(&self) -> MonoTime {
        self.machine.mono()
    }
}

impl Host for FaultyHost {
    fn sync(&self, file: &File) -> io::Result<()> {
        let (fault, disk) = self.machine.conditions().disk;
        if let Some(fault) = fault {
            self.machine.report(&Report::FaultFired(fault));
        }
        match disk {
            Disk::Sound => {}
            Disk::Slow(wait) => std::thread::sleep(wait),
            Disk::Failing => return Err(io::Error::from_raw_os_error(libc::EIO)),
        }
        file.sync_data()
    }
}

/// Applies each command under the run's rules, and reports a digest of the table after it.
fn reporting_rules(machine: Machine) -> Apply {
    // The index of the last command's entry, and below that the command's place in the entry.
    let position = Mutex::new(0);
    Box::new(move |entry, table, command| {
        let outcome = wrong::table::apply(machine.rules, table, command);
        let mut position = lock(&position);
        *position = (entry << 20).max(*position + 1);
        let digest = digest((command, &*table));
        machine.report(&Report::Applied { index: *position, digest });
        outcome
    })
}
