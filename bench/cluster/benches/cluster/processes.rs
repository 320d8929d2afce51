//! Three server processes on loopback, which end when this is dropped.

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::conditions::Conditions;

pub const NODES: usize = 3;
const MIB: f64 = 1024.0 * 1024.0;

pub struct Processes {
    pub client: Vec<SocketAddr>,
    pub peer: Vec<SocketAddr>,
    /// Where the other nodes reach each peer port.
    pub link: Vec<SocketAddr>,
    running: Vec<(Command, Child)>,
    dir: TempDir,
}

impl Processes {
    pub fn new(conditions: Conditions) -> Result<Self> {
        let held: Vec<_> =
            (0..2 * NODES).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<_, _>>()?;
        let mut client: Vec<_> =
            held.iter().map(TcpListener::local_addr).collect::<Result<_, _>>()?;
        let peer = client.split_off(NODES);
        let link = peer.iter().map(|port| conditions.link_to(*port)).collect::<Result<_, _>>()?;
        // Not the system's temporary folder, which may be in memory, where a sync is free.
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        Ok(Self { client, peer, link, running: Vec::new(), dir })
    }

    pub fn data_dir(&self, node: usize) -> PathBuf {
        self.dir.path().join(node.to_string())
    }

    pub fn spawn(&mut self, mut command: Command) -> Result<()> {
        let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let child = child.with_context(|| format!("cannot start {:?}", command.get_program()))?;
        self.running.push((command, child));
        Ok(())
    }

    pub fn kill(&mut self, node: usize) -> Result<()> {
        self.running[node].1.kill()?;
        Ok(self.running[node].1.wait().map(drop)?)
    }

    pub fn restart(&mut self, node: usize) -> Result<()> {
        let (command, child) = &mut self.running[node];
        *child = command.spawn()?;
        Ok(())
    }

    /// The largest resident size of any node.
    pub fn memory_mib(&self) -> Result<f64> {
        self.largest("VmRSS:")
    }

    /// The largest that any node's has been.
    pub fn peak_memory_mib(&self) -> Result<f64> {
        self.largest("VmHWM:")
    }

    fn largest(&self, field: &str) -> Result<f64> {
        self.running.iter().try_fold(0.0, |most: f64, (_, child)| {
            let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
            let line = status.lines().find_map(|line| line.strip_prefix(field));
            let kib: f64 =
                line.context("a node has died")?.trim_end_matches("kB").trim().parse()?;
            Ok(most.max(kib / 1024.0))
        })
    }

    /// The largest data folder of any node.
    pub fn disk_mib(&self) -> f64 {
        (0..NODES).map(|node| size(&self.data_dir(node))).max().unwrap_or(0) as f64 / MIB
    }
}

fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        for node in 0..self.running.len() {
            let _ = self.kill(node);
        }
    }
}
