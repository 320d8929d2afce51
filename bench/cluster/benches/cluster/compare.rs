//! The same load on each system, one after the other.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::future::try_join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::time::{sleep, timeout};

use crate::etcd::{self, Grpc};
use crate::flakelease::{self, Http};
use crate::load::{Client, Timings, closed_loop, connect, holders, leader, renewals};
use crate::processes::{NODES, Processes};

const LONE: usize = 1000;
const ACQUISITIONS: usize = 10_000;
const RENEWALS: usize = 70_000;
const FAILOVERS: usize = 9;

struct Figures {
    lone: Timings,
    acquisitions: Timings,
    renewals: Timings,
    elections: u64,
    memory_mib: f64,
}

async fn load<C: Client>(cluster: &Processes) -> Result<Figures> {
    let (place, term) = leader::<C>(cluster).await?;
    let acquire = async |client: &mut C, _| client.acquire().await.map(drop);
    Ok(Figures {
        lone: closed_loop(&mut [C::connect(cluster.client[place]).await?], LONE, acquire).await?,
        acquisitions: closed_loop(&mut connect(cluster, 64).await?, ACQUISITIONS, acquire).await?,
        renewals: renewals(&mut holders::<C>(cluster, 256, 256).await?, RENEWALS).await?,
        memory_mib: cluster.memory_mib()?,
        elections: leader::<C>(cluster).await?.1 - term,
    })
}

/// From `kill -9` of the leader to the next acquisition. A new try starts every 25 ms, since etcd
/// holds one that it has sent to the dead leader for seconds.
async fn failovers<C: Client>(cluster: &mut Processes) -> Result<Timings> {
    let mut times = Vec::new();
    for _ in 0..FAILOVERS {
        let (dead, _) = leader::<C>(cluster).await?;
        let killed = Instant::now();
        cluster.kill(dead)?;
        let survivor = |attempt: u32| cluster.client[(dead + 1 + attempt as usize % 2) % NODES];
        let tries: FuturesUnordered<_> = (0..800)
            .map(async |attempt| {
                sleep(Duration::from_millis(25) * attempt).await;
                C::connect(survivor(attempt)).await?.acquire().await
            })
            .collect();
        let mut grants = tries.filter(|grant| std::future::ready(grant.is_ok()));
        timeout(Duration::from_secs(30), grants.next()).await?.context("no grant")??;
        times.push(killed.elapsed());
        drop(grants);
        cluster.restart(dead)?;
        leader::<C>(cluster).await?;
        sleep(Duration::from_secs(1)).await;
    }
    Ok(Timings::new(times, Duration::ZERO))
}

async fn keep_alives(cluster: &Processes) -> Result<Timings> {
    let mut holders = holders::<Grpc>(cluster, 256, 256).await?;
    let streams = holders.iter_mut().map(|(client, held)| client.keep_alive(&held[0]));
    closed_loop(&mut try_join_all(streams).await?, RENEWALS, async |stream, _| stream.ping().await)
        .await
}

impl Figures {
    /// Each measure's name, value and decimals.
    fn rows(&self) -> Vec<(&'static str, f64, usize)> {
        vec![
            ("durable renewals/s, 256 clients", self.renewals.per_second, 0),
            ("their p99, ms", self.renewals.percentile_ms(99), 1),
            ("acquisitions/s, 64 clients", self.acquisitions.per_second, 0),
            ("a lone acquisition, median ms", self.lone.percentile_ms(50), 2),
            ("memory of the largest node after the load, MiB", self.memory_mib, 0),
        ]
    }
}

pub async fn alone() -> Result<()> {
    let figures = load::<Http>(&flakelease::start()?).await?;
    for (name, value, decimals) in figures.rows() {
        println!("{name}: {value:.decimals$}");
    }
    println!("elections: {}", figures.elections);
    Ok(())
}

pub async fn beside_etcd() -> Result<()> {
    let version = etcd::version()?;
    let mut cluster = flakelease::start()?;
    let (ours, our_failovers) =
        (load::<Http>(&cluster).await?, failovers::<Http>(&mut cluster).await?);
    drop(cluster);
    let mut cluster = etcd::start()?;
    let (theirs, keep_alives) = (load::<Grpc>(&cluster).await?, keep_alives(&cluster).await?);
    let their_failovers = failovers::<Grpc>(&mut cluster).await?;

    let rows = |figures: &Figures, failovers: Timings| {
        let failover =
            ("leader killed to next grant, median of 9, ms", failovers.percentile_ms(50), 0);
        figures.rows().into_iter().chain([failover])
    };
    println!("| measure | flakelease | etcd {version} | ratio |\n|---|---:|---:|---:|");
    for ((name, ours, decimals), (_, theirs, _)) in
        rows(&ours, our_failovers).zip(rows(&theirs, their_failovers))
    {
        println!("| {name} | {ours:.decimals$} | {theirs:.decimals$} | {:.2} |", ours / theirs);
    }
    println!("| elections under load | {} | {} | |", ours.elections, theirs.elections);
    println!("| etcd's keepalives/s, which commit nothing | | {:.0} | |", keep_alives.per_second);
    Ok(())
}
