//! A driver for the Rust agent, on its public API. The tests of the protocol run it.

use std::env::var_os;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use flakelease_agent::{Agent, MintError};
use flakelease_common::{Clock, Id, MonoTime, SystemClock, WallTime};

use super::CLOCK_TAG;
use super::clock::Setting;
use super::protocol::{CA_FILE, TOKEN_FILE};
use crate::ids::Run;
use crate::mutex::lock;

#[derive(Clone, Debug)]
struct SetClock(Arc<Mutex<Setting>>);

impl Clock for SetClock {
    fn wall(&self) -> WallTime {
        lock(&self.0).read(SystemClock.wall())
    }

    fn mono(&self) -> MonoTime {
        SystemClock.mono()
    }
}

struct Reference {
    clock: SetClock,
    agent: Mutex<Option<Agent>>,
}

/// Serves requests until the input ends.
pub(crate) fn main() -> Result<()> {
    let clock = SetClock(Arc::new(Mutex::new(Setting::TRUE)));
    let driver = Arc::new(Reference { clock, agent: Mutex::default() });
    let (ended, first_end) = std::sync::mpsc::channel();
    for _ in 0..=CLOCK_TAG {
        let (driver, ended) = (Arc::clone(&driver), ended.clone());
        std::thread::spawn(move || ended.send(driver.serve()));
    }
    first_end.recv()?
}

impl Reference {
    fn serve(&self) -> Result<()> {
        let mut line = String::new();
        while io::stdin().read_line(&mut line)? > 0 {
            let (words, mut runs) = (line.split_whitespace().collect::<Vec<_>>(), Vec::new());
            let (tag, request) = words.split_first().context("a request is empty")?;
            let status = self.carry_out(request, &mut runs)?;
            let runs: String =
                runs.iter().map(|run| format!(" {}-{}", run.first, run.last)).collect();
            println!("{tag} {status}{runs}");
            line.clear();
        }
        Ok(())
    }

    fn carry_out(&self, request: &[&str], runs: &mut Vec<Run>) -> Result<&'static str> {
        let agent = lock(&self.agent).clone().context("there was no `connect`");
        let mut keep = |number: u64| Run::extend(runs, number);
        match request {
            ["clock", from, to, rate] => {
                let (from, to, rate) = (from.parse()?, to.parse()?, rate.parse()?);
                *lock(&self.clock.0) = Setting { from, to, rate };
            }
            ["connect", pool, holder, workers, ttl, clock, endpoints @ ..] => {
                let builder = Agent::builder(endpoints).pool(*pool).holder(*holder);
                let mut builder = builder.workers(workers.parse()?);
                if *clock == "set" {
                    builder = builder.clock(self.clock.clone());
                }
                if *ttl != "0" {
                    builder = builder.ttl(Duration::from_millis(ttl.parse()?));
                }
                if let Some((ca, token)) = var_os(CA_FILE).zip(var_os(TOKEN_FILE)) {
                    builder = builder.ca_file(ca).token_file(token);
                }
                *lock(&self.agent) = Some(builder.connect_lazy()?);
            }
            ["next", count] => {
                let (agent, count) = (agent?, count.parse()?);
                let mint = |_: u64| agent.next_id().map(|id| keep(id.into()));
                return Ok(status((0..count).try_for_each(mint)));
            }
            ["batch", count] => {
                let mut ids = vec![Id::default(); count.parse()?];
                let filled = agent?.fill(&mut ids);
                return Ok(status(filled.map(|()| ids.into_iter().for_each(|id| keep(id.into())))));
            }
            ["values", name, count] => {
                let counter = agent?.counter(name);
                let taken =
                    (0..count.parse()?).try_for_each(|_: u64| counter.try_next().map(&mut keep));
                return Ok(taken.map_or("none", |()| "ok"));
            }
            ["close"] => agent?.shutdown_blocking(),
            _ => bail!("{:?} is no request", request.join(" ")),
        }
        Ok("ok")
    }
}

fn status(outcome: Result<(), MintError>) -> &'static str {
    outcome.map_or_else(MintError::cause, |()| "ok")
}
