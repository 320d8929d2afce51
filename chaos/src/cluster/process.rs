//! One child process. Dropping it is kill -9.

use std::fs::File;
use std::io::{BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result};

use super::proxy::Addresses;
use super::wire::{self, ChildConfig, FromChild};
use crate::mutex::lock;
use crate::network::Party;
use crate::rig::state::Shared;

#[derive(Debug)]
pub(super) struct Process {
    party: Party,
    child: Child,
    reader: Option<JoinHandle<()>>,
    shared: Arc<Shared>,
    addresses: Addresses,
    /// Whether a fault gives it a reason to exit.
    pub may_exit: bool,
}

impl Process {
    /// Call it from the main thread: the child dies with the thread that starts it.
    pub(super) fn start(
        party: Party,
        config: &ChildConfig,
        dir: &Path,
        shared: &Arc<Shared>,
        addresses: &Addresses,
    ) -> Result<Self> {
        let log =
            File::options().create(true).append(true).open(dir.join(format!("{party}.log")))?;
        // On Linux this name outlives a rebuild, which replaces the file during a long run.
        let own = Path::new("/proc/self/exe");
        let program = if own.exists() { own.to_owned() } else { std::env::current_exe()? };
        let mut child = Command::new(program)
            .arg0(format!("flakelease-chaos-{party}"))
            .arg("child")
            // Ctrl-C is for the supervisor, which still has to hear from its children.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log)
            .spawn()
            .with_context(|| format!("cannot start {party}"))?;
        let mut reports = BufReader::new(child.stdout.take().context("no pipe")?);
        let (sink, known) = (Arc::clone(shared), Arc::clone(addresses));
        let reader = Some(std::thread::spawn(move || {
            while let Some(message) = wire::read(&mut reports) {
                match message {
                    FromChild::Listening(ports) => drop(lock(&known).insert(party, ports)),
                    FromChild::Report(report) => sink.take(party, report),
                }
            }
            // Its ports may now go to a stranger.
            lock(&known).remove(&party);
        }));
        let (shared, addresses) = (Arc::clone(shared), Arc::clone(addresses));
        let may_exit = config.conditions.excuse_exit();
        let mut process = Self { party, child, reader, shared, addresses, may_exit };
        process.tell(config);
        Ok(process)
    }

    /// A child that has died is found by [`Process::exit`].
    pub(super) fn tell(&mut self, message: &impl serde::Serialize) {
        if let Some(stdin) = &mut self.child.stdin {
            let _ = stdin.write_all(&wire::encode(message));
        }
    }

    pub(super) fn set_paused(&mut self, paused: bool) {
        crate::os::set_paused(&mut self.child, paused);
    }

    /// How it ended, if it has.
    pub(super) fn exit(&mut self) -> Option<std::process::ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Kills it without waiting, so that several can die at once.
    pub(super) fn kill(&mut self) {
        lock(&self.addresses).remove(&self.party);
        let _ = self.child.kill();
    }
}

impl Drop for Process {
    /// Returns only when all that the child had reported is in the history.
    fn drop(&mut self) {
        self.kill();
        let _ = self.child.wait();
        let _ = self.reader.take().map(JoinHandle::join);
        self.shared.note_end(self.party);
    }
}
