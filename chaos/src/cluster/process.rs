//! One child process. Dropping it is kill -9.

use std::fs::File;
use std::io::{BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::{Context, Result};

use super::state::Shared;
use super::wire::{self, ChildConfig, Report};
use crate::history::Activity;
use crate::network::Party;

#[derive(Debug)]
pub(super) struct Process {
    party: Party,
    child: Child,
    reader: Option<JoinHandle<()>>,
    shared: Arc<Shared>,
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
        let sink = Arc::clone(shared);
        let reader = std::thread::spawn(move || {
            while let Some(report) = wire::read(&mut reports) {
                sink.state().take(party, report);
            }
            if let Party::Node(node) = party {
                // Its ports may now go to a stranger.
                sink.state().addresses.remove(&node);
            }
        });
        let shared = Arc::clone(shared);
        let mut process = Self { party, child, reader: Some(reader), shared, may_exit: false };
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
        let (now, mut state) = (self.shared.stopwatch.now(), self.shared.state());
        if let Party::Agent(slot) = self.party
            && let Some((agent, activity)) = state.agents.get(&slot).copied()
        {
            state.history.activity.push((
                now,
                agent,
                if paused { Activity::Paused } else { activity },
            ));
        }
    }

    /// How it ended, if it has.
    pub(super) fn exit(&mut self) -> Option<std::process::ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Kills it without waiting, so that several can die at once.
    pub(super) fn kill(&mut self) {
        if let Party::Node(node) = self.party {
            self.shared.state().addresses.remove(&node);
        }
        let _ = self.child.kill();
    }
}

impl Drop for Process {
    /// Returns only when all that the child had reported is in the history.
    fn drop(&mut self) {
        self.kill();
        let _ = self.child.wait();
        let _ = self.reader.take().map(JoinHandle::join);
        let (now, mut state) = (self.shared.stopwatch.now(), self.shared.state());
        let final_report = match self.party {
            Party::Node(_) => Some(Report::Leads(now, false)),
            Party::Agent(slot) => {
                state.agents.get(&slot).map(|(id, _)| Report::Activity(now, *id, Activity::Gone))
            }
        };
        if let Some(report) = final_report {
            state.take(self.party, report);
        }
    }
}
