//! The engine of real processes: coordinators with Raft, storage and HTTP, and agents with
//! threads. Each is this same binary, started again as a [`child`].

mod agent;
pub(crate) mod child;
mod faults;
mod machine;
mod mutex;
mod node;
mod operator;
mod process;
mod proxy;
mod rig;
mod settings;
mod state;
mod wire;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use flakelease_common::Layout;
use flakelease_coordinator::Origin;
use indicatif::ProgressBar;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use self::rig::Rig;
pub(crate) use self::settings::{AGENTS, Settings};
use self::settings::{POLL_INTERVAL, STEP_TIMEOUT};
use self::state::Shared;
use self::wire::Order;
use crate::check::{Findings, check, tally_faults};
use crate::history::{Healing, History};
use crate::network::Party;
use crate::outcome::grouped;
use crate::plan::{Kind, Plan};

/// Four workers, each with 512 IDs a tick. That is few enough for a tick to be used up, and for
/// two agents that share a worker to collide at once.
const FIELDS: &str = "time:41,worker:2,sequence:9";
const TICK: Duration = Duration::from_millis(4);
/// How much longer than asked a run may go on, if it has shown nothing yet.
const OVERTIME: Duration = Duration::from_secs(90);

/// Runs a cluster in `dir`. Ctrl-C or SIGTERM ends the run, with no healing, and gives what there is.
pub(crate) fn run(settings: Settings, dir: &Path, bar: &ProgressBar) -> Result<History> {
    let layout = Layout::new(FIELDS, Some(TICK), Some(crate::ORIGIN))?;
    let history = History { layout, max_skew: settings.pace.max_skew, ..History::default() };
    let shared = Arc::new(Shared::new(history, settings.seed));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let rig = Rig::new(settings, dir, &shared).await?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            result = campaign(&rig, settings) => {
                result.unwrap_or_else(|error| rig.break_down(format!("{error:#}")));
            }
            () = rig.keep_validating() => {}
            () = show_progress(&shared, bar) => {}
            Ok(()) = tokio::signal::ctrl_c() => shared.state().history.healing = None,
            _ = terminate.recv() => shared.state().history.healing = None,
        }
        rig.notice_exits();
        anyhow::Ok(())
    })?;
    drop(runtime);
    let history = std::mem::take(&mut shared.state().history);
    Ok(History { ended: shared.stopwatch.now(), ..history })
}

async fn campaign(rig: &Rig, Settings { duration, pace, seed, rules, .. }: Settings) -> Result<()> {
    rig.found(Origin::FirstBoot).await?;
    let agents: Vec<_> = (0..AGENTS).map(Party::Agent).collect();
    agents.iter().try_for_each(|agent| rig.start(*agent))?;
    wait_until(|| rig.shared.state().history.bursts.count() > 0).await;

    let mut plan = Plan::new(seed, pace, Kind::all().filter(|kind| kind.suits_processes()));
    let (started, mut shown) = (Instant::now(), false);
    while !duration.is_zero() {
        rig.play(plan.next_round()).await?;
        let overtime = started.elapsed().checked_sub(duration);
        let history = &rig.shared.state().history;
        if !history.breakdowns.is_empty() || overtime > Some(OVERTIME) {
            break;
        }
        // A check holds up the proxies, so it is not repeated once it has found what it looks for.
        shown = shown
            || match rules.0 {
                None => check(history).handovers > 0,
                Some(_) => overtime.is_some() && rules.is_settled_by(&check(history)),
            };
        let faults = Findings { faults: tally_faults(history), ..Findings::default() };
        match (overtime, faults.unfired().next()) {
            (Some(_), None) if shown => break,
            (Some(_), Some(_)) => plan.repeat(faults.unfired()),
            // These take workers from agents that are still minting.
            (Some(_), None) => plan.repeat([Kind::Revoke, Kind::AgentClockBack].into_iter()),
            (None, _) => {}
        }
    }

    let at = rig.shared.stopwatch.now();
    let settled = at + pace.ttl;
    rig.shared.state().history.healing = Some(Healing { at, settled, survivors: Vec::new() });
    agents.iter().for_each(|agent| rig.allow_exit(*agent));
    rig.order(&agents, Order::Heal(settled));
    wait_until(|| rig.shared.state().resumed == AGENTS).await;
    let heard = rig.shared.state().history.healing.as_ref().map_or(0, |h| h.survivors.len());
    anyhow::ensure!(heard == agents.len(), "an agent hangs in its shutdown");
    Ok(())
}

/// Gives up in the end: what is still missing then is for the checker to find.
async fn wait_until(condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() && started.elapsed() < STEP_TIMEOUT {
        sleep(POLL_INTERVAL).await;
    }
}

async fn show_progress(shared: &Shared, bar: &ProgressBar) {
    loop {
        sleep(5 * POLL_INTERVAL).await;
        let history = &shared.state().history;
        let doing = match (&history.healing, history.faults.last()) {
            (Some(_), _) => "healed".to_owned(),
            (None, Some(fault)) => fault.kind.to_string(),
            (None, None) => "starting".to_owned(),
        };
        let (ids, faults) = (grouped(history.bursts.count()), history.faults.len());
        bar.set_message(format!("{ids} IDs, {faults} faults, {doing}"));
        bar.set_position(shared.stopwatch.now().elapsed().as_secs());
    }
}
