//! flakelease at size and over time.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Result, ensure};
use flakelease_common::{Clock, SystemClock};
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, sleep_until};

use crate::conditions::Conditions;
use crate::flakelease::{self, Held, Http};
use crate::load::{Client, Timings, holders, leader, renewals};
use crate::processes::NODES;

const CLIENTS: usize = 256;
const RUN: Duration = Duration::from_secs(180);
/// A third of the default TTL, as agents renew.
const PERIOD: Duration = Duration::from_secs(10);
/// Enough to take in several snapshots at either size.
const TIMED_RENEWALS: usize = 300_000;

#[derive(Default)]
struct Kept {
    times: Vec<Duration>,
    least_left: Option<Duration>,
    lapsed: usize,
}

/// Renews each lease once a period, evenly spread, and moves to another node when one fails.
async fn keep(
    nodes: &[SocketAddr],
    place: usize,
    client: &mut Http,
    held: &mut [Held],
) -> Result<Kept> {
    let (start, mut kept, mut node) = (Instant::now(), Kept::default(), place);
    let step = PERIOD / held.len() as u32;
    for turn in 0..RUN.div_duration_f64(step) as u32 {
        let due = start + step * turn + step * place as u32 / CLIENTS as u32;
        sleep_until(due).await;
        let lease = &mut held[turn as usize % held.len()];
        let end = lease.not_after;
        while let Err(error) = client.renew(lease).await {
            ensure!(due.elapsed() < 6 * PERIOD, "a renewal keeps failing: {error}");
            node += 1;
            if let Ok(fresh) = Http::connect(nodes[node % NODES]).await {
                *client = fresh;
            }
        }
        let left = end.since(SystemClock.wall());
        kept.times.push(due.elapsed());
        kept.lapsed += usize::from(left.is_zero());
        kept.least_left = Some(kept.least_left.map_or(left, |least| least.min(left)));
    }
    Ok(kept)
}

pub async fn sixty_thousand() -> Result<()> {
    let cluster = flakelease::start(Conditions::default())?;
    let small =
        renewals(&mut holders::<Http>(&cluster, CLIENTS, 6000).await?, TIMED_RENEWALS).await?;
    drop(cluster);

    let mut cluster = flakelease::start(Conditions::default())?;
    let mut fleet = holders::<Http>(&cluster, CLIENTS, 60_000).await?;
    let large = renewals(&mut fleet, TIMED_RENEWALS).await?;
    let (nodes, (doomed, term)) = (cluster.client.clone(), leader::<Http>(&cluster).await?);
    let keepers =
        fleet.iter_mut().enumerate().map(|(n, (client, held))| keep(&nodes, n, client, held));
    let failover = async {
        sleep(RUN / 2).await;
        cluster.kill(doomed)?;
        sleep(PERIOD).await;
        cluster.restart(doomed)
    };
    let (kept, ()) = tokio::try_join!(try_join_all(keepers), failover)?;

    let lapsed: usize = kept.iter().map(|kept| kept.lapsed).sum();
    let least = kept.iter().filter_map(|kept| kept.least_left).min().unwrap_or_default();
    let times: Vec<_> = kept.into_iter().flat_map(|kept| kept.times).collect();
    println!("| 60,000 leases, 30 s TTL, 3 minutes, one failover | |\n|---|---:|");
    println!("| renewals | {} |\n| leases that lapsed | {lapsed} |", times.len());
    println!("| least time that any lease had left, s | {:.1} |", least.as_secs_f64());
    println!("| median renewal, ms | {:.1} |", Timings::new(times, RUN).percentile_ms(50));
    println!("| elections | {} |", leader::<Http>(&cluster).await?.1 - term);
    println!("| memory of the largest node, MiB | {:.0} |", cluster.memory_mib()?);
    let [small, large] = [small, large].map(|timings| 1e6 / timings.per_second);
    println!(
        "| time per renewal at full load, µs: 60,000 leases / 6,000 | {large:.1} / {small:.1} = {:.2} |",
        large / small
    );
    ensure!(lapsed == 0, "leases lapsed");
    Ok(())
}

pub async fn million_renewals() -> Result<()> {
    let cluster = flakelease::start(Conditions::default())?;
    let mut fleet = holders::<Http>(&cluster, CLIENTS, 1024).await?;
    println!("| renewals | memory of the largest node, MiB | its disk, MiB |\n|---:|---:|---:|");
    for done in (200_000..=1_000_000).step_by(200_000) {
        renewals(&mut fleet, 200_000).await?;
        println!("| {done} | {:.0} | {:.0} |", cluster.memory_mib()?, cluster.disk_mib());
    }
    Ok(())
}
