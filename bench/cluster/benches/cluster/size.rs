//! The largest state that the limits allow: it is snapshotted, saved, sent and restored.

use std::cell::Cell;
use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use flakelease_common::protocol::{Acquire, Release};
use flakelease_common::{Clock, Layout, SystemClock, Token};
use futures_util::future::try_join_all;
use hyper::Method;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep, sleep_until};

use crate::conditions::Conditions;
use crate::flakelease::{self, Held, Http};
use crate::load::{Client, closed_loop, connect, leader};
use crate::processes::{NODES, Processes};

const POOLS: usize = 16;
const CLIENTS: usize = 256;
/// An agent with a long TTL is in touch this often.
const PERIOD: Duration = Duration::from_secs(20);

/// The limits of the operations page.
const WORKERS: usize = 1 << 20;
const LEASES: usize = 1 << 17;
const NAMES: usize = 1 << 14;
/// Of the longest labels, these are more than history keeps.
const PAST_LEASES: usize = 100_000;

type Fleet = Vec<(Http, Vec<Held>)>;

async fn acquire(client: &mut Http, number: usize, workers: u32) -> Result<Held> {
    let mut body = Acquire::new(Token::from_bits(rand::random()), SystemClock.wall());
    (body.holder, body.workers) = (Some(format!("{number:0512}")), Some(workers));
    body.ttl_ms = Some(3_600_000);
    client.acquire_in(&format!("p{}", number % POOLS), &body).await
}

async fn use_once(client: &mut Http, number: usize, workers: u32) -> Result<()> {
    let Held { token, path, .. } = acquire(client, number, workers).await?;
    let body = serde_json::to_vec(&Release::new(token, Some(SystemClock.wall())))?;
    client.call::<IgnoredAny>(Method::POST, &format!("{path}/release"), body).await.map(drop)
}

async fn create(client: &mut Http, name: &str, workers: usize) -> Result<()> {
    let range = format!("0-{}", workers - 1);
    let body =
        json!({ "name": name, "layout": Layout::SONYFLAKE, "range": range, "independent": true });
    client.call::<IgnoredAny>(Method::POST, "/v1/pools", body.to_string().into()).await.map(drop)
}

async fn delete(client: &mut Http, name: &str) -> Result<()> {
    client
        .call::<IgnoredAny>(Method::DELETE, &format!("/v1/pools/{name}"), Vec::new())
        .await
        .map(drop)
}

/// Reaches one part in `part` of every limit. Each worker is held, and has a past.
async fn fill(cluster: &Processes, part: usize) -> Result<Fleet> {
    let mut clients = connect::<Http>(cluster, 64).await?;
    let counter = Cell::new(0);
    let next = || counter.replace(counter.get() + 1);
    delete(&mut clients[0], "default").await?;
    closed_loop(&mut clients, NAMES / part - POOLS - 1, async |client, _| {
        let name = format!("{:0128}", next());
        create(client, &name, 1).await?;
        delete(client, &name).await
    })
    .await?;
    for pool in 0..POOLS {
        create(&mut clients[0], &format!("p{pool}"), WORKERS / POOLS / part).await?;
    }
    let mut clients = connect::<Http>(cluster, CLIENTS).await?;
    closed_loop(&mut clients, PAST_LEASES / part, async |client, _| {
        use_once(client, next(), 1).await
    })
    .await?;
    closed_loop(&mut clients[..4], WORKERS / 1024 / part, async |client, _| {
        use_once(client, next(), 1024).await
    })
    .await?;
    sleep(Duration::from_secs(1)).await;
    let clients = connect::<Http>(cluster, CLIENTS).await?;
    let mut fleet: Fleet = clients.into_iter().map(|client| (client, Vec::new())).collect();
    closed_loop(&mut fleet, LEASES / part / POOLS * POOLS, async |(client, held), _| {
        held.push(acquire(client, next(), (WORKERS / LEASES) as u32).await?);
        Ok(())
    })
    .await?;
    Ok(fleet)
}

/// Renews every lease once a period, until `step` has ended. Gives the slowest renewal.
async fn while_renewing(
    fleet: &mut Fleet,
    step: impl Future<Output = Result<()>>,
) -> Result<Duration> {
    let (done, slowest, start) = (Cell::new(false), Cell::new(Duration::ZERO), Instant::now());
    let renew = fleet.iter_mut().zip(0..).map(async |((client, held), place)| {
        let gap = PERIOD / held.len() as u32;
        let (mut turn, first) = (0, start + gap * place / CLIENTS as u32);
        while !done.get() {
            sleep_until(first + gap * turn).await;
            let (sent, lease) = (Instant::now(), turn as usize % held.len());
            client.renew(&mut held[lease]).await?;
            slowest.set(slowest.get().max(sent.elapsed()));
            turn += 1;
        }
        anyhow::Ok(())
    });
    let step = async {
        step.await?;
        // What a step leaves to be done afterwards counts too.
        sleep(Duration::from_secs(3)).await;
        done.set(true);
        Ok(())
    };
    tokio::try_join!(try_join_all(renew), step)?;
    Ok(slowest.get())
}

async fn run(cluster: &Processes, words: &[&str]) -> Result<Duration> {
    let (command, started) = (flakelease::command(cluster, words)?, Instant::now());
    spawn_blocking(|| flakelease::run(command)).await??;
    Ok(started.elapsed())
}

async fn next_snapshots(cluster: &Processes) -> Result<()> {
    let written = |node| {
        fs::metadata(cluster.data_dir(node).join("snapshot")).and_then(|it| it.modified()).ok()
    };
    let (before, started): (Vec<_>, _) = ((0..NODES).map(written).collect(), Instant::now());
    while (0..NODES).any(|node| written(node) == before[node]) {
        ensure!(started.elapsed() < 10 * PERIOD, "no snapshot is taken");
        sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}

async fn measure(part: usize) -> Result<Vec<(&'static str, String)>> {
    let cluster = flakelease::serve(NODES, Conditions::default())?;
    run(&cluster, &["cluster", "init", "--first-boot", "--max-ttl", "1h"]).await?;
    let (_, term) = leader::<Http>(&cluster).await?;
    let mut fleet = fill(&cluster, part).await?;
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let backup = folder.path().join("backup").display().to_string();
    let (mut rows, took) = (Vec::new(), Cell::new(Duration::ZERO));
    let seconds = |span: Duration| format!("{:.1}", span.as_secs_f64());
    let millis = |span: Duration| span.as_millis().to_string();
    let timed = async |words: &[&str]| run(&cluster, words).await.map(|it| took.set(it));

    let slowest = while_renewing(&mut fleet, next_snapshots(&cluster)).await?;
    rows.push(("slowest renewal while each node takes a snapshot, ms", millis(slowest)));
    let slowest = while_renewing(&mut fleet, timed(&["backup", "save", &backup])).await?;
    rows.push(("the backup, MiB", (fs::metadata(&backup)?.len() >> 20).to_string()));
    rows.push(("`backup save`, s", seconds(took.get())));
    rows.push(("slowest renewal meanwhile, ms", millis(slowest)));
    let newcomer = flakelease::serve(1, Conditions::default())?;
    sleep(Duration::from_secs(1)).await;
    let url = newcomer.client[0].to_string();
    let slowest = while_renewing(&mut fleet, timed(&["member", "add", &url])).await?;
    rows.push(("`member add`, s", seconds(took.get())));
    rows.push(("slowest renewal meanwhile, ms", millis(slowest)));
    let mut elections = leader::<Http>(&cluster).await?.1 - term;
    let peak = cluster.peak_memory_mib()?.max(newcomer.peak_memory_mib()?);
    rows.push(("peak memory of any node through all that, MiB", format!("{peak:.0}")));
    rows.push(("the largest data folder, MiB", format!("{:.0}", cluster.disk_mib())));
    drop((cluster, newcomer));

    let cluster = flakelease::serve(NODES, Conditions::default())?;
    let took = run(&cluster, &["cluster", "init", "--restore", &backup]).await?;
    rows.push(("`cluster init --restore`, s", seconds(took)));
    sleep(Duration::from_secs(5)).await;
    rows.push(("peak memory of any node in it, MiB", format!("{:.0}", cluster.peak_memory_mib()?)));
    elections += leader::<Http>(&cluster).await?.1 - 1;
    rows.push(("elections", elections.to_string()));
    Ok(rows)
}

pub async fn at_the_limits() -> Result<()> {
    let (tenth, whole) = (measure(10).await?, measure(1).await?);
    println!("| measure | at a tenth | at the limits |\n|---|--:|--:|");
    for ((name, tenth), (_, whole)) in tenth.into_iter().zip(whole) {
        println!("| {name} | {tenth} | {whole} |");
    }
    Ok(())
}
