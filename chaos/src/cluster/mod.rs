//! The engine of real processes: coordinators with Raft, sled, HTTP and TLS, and agents with
//! threads and sidecars. Each is this same binary, started again as a [`child`].
//!
//! | modules                          | job                                                   |
//! |----------------------------------|-------------------------------------------------------|
//! | `processes`, `process`, `proxy`  | the supervisor's children, and the links between them |
//! | `wire`, `certs`, `synced`        | what a child is told, and its files                   |
//! | `child`, `machine`               | a child's start, and its clock                        |
//! | `node`, `agent`                  | what a child runs: a coordinator, or a service        |
//! | `client`, `embedded`, `callers`  | a service's agent, and the one that is built in       |
//! | `driver`, `mixed`                | an agent in any language, and a run that has some     |

mod agent;
mod callers;
mod certs;
pub(crate) mod child;
mod client;
pub(crate) mod driver;
mod embedded;
mod machine;
pub(crate) mod mixed;
mod node;
mod process;
mod processes;
mod proxy;
mod synced;
mod wire;

use std::cell::Cell;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use flakelease_common::{Layout, SystemClock};
use flakelease_coordinator::simulation::Limits;
use futures_util::FutureExt;
use futures_util::future::try_join;
use indicatif::ProgressBar;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use self::mixed::Driver;
use self::processes::Processes;
use crate::check::{Findings, check, tally_faults};
use crate::history::History;
use crate::origin::ORIGIN;
use crate::outcome::grouped;
use crate::plan::{Engine, Kind, Pace, Plan};
use crate::rig::settings::{self, POLL_INTERVAL};
use crate::rig::state::Shared;
use crate::rig::{Machines, Rig};
use crate::sabotage::Rules;

pub(crate) const AGENTS: u8 = 8;
const TICK: Duration = Duration::from_millis(4);
/// How much longer than asked a run may go on, if it has shown nothing yet.
const OVERTIME: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub nodes: u8,
    pub duration: Duration,
    pub pace: Pace,
    /// The IDs a second that each agent's busiest thread asks for.
    pub load: u64,
    pub tls: bool,
    pub seed: u64,
    pub rules: Rules,
}

/// Runs a cluster in `dir`. Ctrl-C or SIGTERM ends the run, with no healing, and gives what there is.
pub(crate) fn run(
    settings: Settings,
    drivers: &[Driver],
    dir: &Path,
    bar: &ProgressBar,
) -> Result<History> {
    let shared = Shared::new(rig_settings(settings)?, Arc::new(SystemClock), settings.seed);
    shared.state().history.languages = mixed::languages(drivers);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let processes = Processes::new(settings, drivers, dir, &shared)?;
        let rig = Rig::new(&shared, &processes)?;
        let mut terminate = signal(SignalKind::terminate())?;
        tokio::select! {
            result = campaign(&rig, settings) => {
                result.unwrap_or_else(|error| shared.break_down(format_args!("{error:#}")));
            }
            () = rig.keep_validating(settings.pace.ttl / 6) => {}
            () = show_progress(&shared, bar) => {}
            // A driver that has failed would hold the healing up.
            () = first_breakdown(&shared), if !drivers.is_empty() => {
                shared.state().history.healing = None;
            }
            Ok(()) = tokio::signal::ctrl_c() => shared.state().history.healing = None,
            _ = terminate.recv() => shared.state().history.healing = None,
        }
        processes.notice_exits();
        anyhow::Ok(())
    })?;
    drop(runtime);
    Ok(shared.finish())
}

fn rig_settings(Settings { nodes, pace, load, rules, .. }: Settings) -> Result<settings::Settings> {
    // Four workers, each with so few IDs a tick that a tick can be used up, and that two agents
    // which share a worker collide at once.
    let per_tick = load * TICK.as_millis() as u64 / 1000;
    let fields =
        format!("time:41,worker:2,sequence:{}", per_tick.next_power_of_two().ilog2().max(9));
    Ok(settings::Settings {
        nodes,
        agents: AGENTS,
        workers: 4,
        layout: Layout::new(&fields, Some(TICK), Some(ORIGIN))?,
        fields,
        pace,
        // Long enough for a window to outlast a restore, and so to be adopted.
        wide: Limits { max_ttl: 4 * pace.ttl, max_skew: pace.max_skew },
        starts_old: true,
        has_counters: true,
        rules,
    })
}

async fn campaign(rig: &Rig<'_>, settings: Settings) -> Result<()> {
    rig.begin().await?;
    let is_over = Cell::new(false);
    let rounds = play_rounds(rig, settings).inspect(|_| is_over.set(true));
    try_join(rounds, mixed::aim_faults(rig, &is_over)).await?;
    rig.heal().await
}

async fn play_rounds(
    rig: &Rig<'_>,
    Settings { duration, pace, seed, rules, .. }: Settings,
) -> Result<()> {
    let mut plan = Plan::new(seed, pace, Engine::Cluster.deck());
    plan.repeat([Kind::Upgrade].into_iter());
    let (started, mut shown) = (Instant::now(), false);
    while !duration.is_zero() {
        rig.play(plan.next_round()).await?;
        let overtime = started.elapsed().checked_sub(duration);
        let history = &rig.shared.state().history;
        if !history.breakdowns.is_empty() || overtime > Some(OVERTIME) {
            break;
        }
        // Counters are made after the first round, which on a slow machine can use up a short run.
        let has_used_counters = history.counting.forks > 0 && !history.counting.taken.is_empty();
        // A check holds up the proxies, so it is not repeated once it has found what it looks for.
        shown = shown
            || match rules.0 {
                None => {
                    has_used_counters
                        && history.languages.are_all_hit()
                        && is_enough(&check(history))
                }
                Some(_) => overtime.is_some() && rules.is_settled_by(&check(history)),
            };
        let faults = Findings { faults: tally_faults(history), ..Findings::default() };
        match (overtime, faults.unfired().next()) {
            (Some(_), None) if shown => break,
            (Some(_), Some(_)) => plan.repeat(faults.unfired()),
            // The last two take workers from agents that are still minting.
            (Some(_), None) => {
                let needed = rules.first_faults().filter(|kind| *kind != Kind::Clone);
                plan.repeat(needed.chain([Kind::Revoke, Kind::AgentClockBack]));
            }
            (None, _) => {}
        }
    }
    Ok(())
}

fn is_enough(findings: &Findings) -> bool {
    findings.handovers > 0 && findings.language_gaps().next().is_none()
}

async fn first_breakdown(shared: &Shared) {
    while shared.state().history.breakdowns.is_empty() {
        sleep(POLL_INTERVAL).await;
    }
}

async fn show_progress(shared: &Shared, bar: &ProgressBar) {
    loop {
        sleep(5 * POLL_INTERVAL).await;
        bar.set_position(shared.now().elapsed().as_secs());
        let history = &shared.state().history;
        let doing = match (&history.healing, history.faults.last()) {
            (Some(_), _) => "healed".to_owned(),
            (None, Some(fault)) => fault.kind.to_string(),
            (None, None) => "starting".to_owned(),
        };
        let (ids, faults) = (grouped(history.bursts.count()), history.faults.len());
        bar.set_message(format!("{ids} IDs, {faults} faults, {doing}"));
    }
}
