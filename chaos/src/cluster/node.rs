//! A real coordinator, on a clock and a disk that can go wrong.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread::sleep;

use anyhow::Result;
use flakelease_common::safeguard::{Safeguard, Safeguards};
use flakelease_common::{Clock, MonoTime, WallTime};
use flakelease_coordinator::simulation::{Disk, FileSystem, Host, Syncs};
use flakelease_coordinator::{Node, NodeConfig};
use rand::RngExt;

use super::machine::Machine;
use super::synced::Synced;
use super::wire::FromChild;
use crate::fault::Disk as Fault;
use crate::mutex::lock;
use crate::plan::Rng;
use crate::rig::observe::{Reporter, reporting_rules};
use crate::rig::report::Report;
use crate::rig::settings::POLL_INTERVAL;
use crate::skew::Skew;

#[derive(Debug)]
struct FaultyHost {
    machine: Machine,
    synced: Mutex<Synced>,
}

pub(super) fn run(
    machine: Machine,
    mut rng: Rng,
    name: String,
    data_dir: PathBuf,
    urls: [String; 2],
) -> Result<()> {
    machine.set_standing(Skew::standing(machine.pace.max_skew / 4, &mut rng));
    let synced = Synced::of(&data_dir);
    synced.reset()?;
    let mut config = NodeConfig::new(data_dir);
    config.name = Some(name);
    [config.listen, config.peer_listen] = ["127.0.0.1:0"; 2].map(String::from);
    [config.advertise, config.peer_advertise] = urls.map(Some);
    [config.cert_file, config.key_file, config.tokens_file] = machine.certs.server_files();
    config.ca_file = machine.certs.file("ca.pem");
    // An election then takes about one TTL, so that some leases outlive it and some do not.
    config.heartbeat = machine.pace.ttl / 5;
    // Often enough that a node which was away for a round may need a snapshot to catch up.
    config.snapshot_every = Some(rng.random_range(50..400));
    let host = Arc::new(FaultyHost { machine: machine.clone(), synced: synced.into() });

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let node =
            Node::start_on(config, host, reporting_rules(machine.clone(), machine.rules)).await?;
        machine.report(Report::Started(node.holdings()));
        machine.send(&FromChild::Listening([node.address(), node.peer_address()]));
        let mut leads = false;
        loop {
            if let Ok(failure) = tokio::time::timeout(POLL_INTERVAL, node.failed()).await {
                return Err(failure.into());
            }
            if node.is_leader() != leads {
                leads = !leads;
                machine.report(Report::Leads(machine.now(), leads));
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
    fn disk(self: Arc<Self>) -> Arc<dyn Disk> {
        Arc::new(FileSystem(self))
    }

    fn keeps(&self, rule: Safeguard) -> bool {
        self.machine.rules.keeps(rule)
    }
}

impl FaultyHost {
    /// Holds a sync up, or fails it, as the disk's fault demands.
    fn suffer(&self) -> io::Result<()> {
        while let Some((number, fault)) = self.machine.conditions().disk {
            self.machine.report(Report::FaultFired(number));
            match fault {
                Fault::Slow(wait) => {
                    sleep(wait);
                    break;
                }
                Fault::Hung => sleep(POLL_INTERVAL),
                Fault::Failing => return Err(io::Error::from_raw_os_error(libc::EIO)),
                Fault::Full => return Err(io::Error::from_raw_os_error(libc::ENOSPC)),
            }
        }
        Ok(())
    }
}

impl Syncs for FaultyHost {
    fn file(&self, path: &Path, file: &File) -> io::Result<()> {
        self.suffer()?;
        lock(&self.synced).note_file_sync(path, self.machine.conditions().awaits_power_cut)?;
        ().file(path, file)
    }

    fn folder(&self, dir: &Path) -> io::Result<()> {
        self.suffer()?;
        lock(&self.synced).note_folder_sync()?;
        ().folder(dir)
    }
}
