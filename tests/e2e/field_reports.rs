//! Failures that users have reported against other ID generators and clusters.

use std::collections::HashSet;
use std::time::Duration;

use flakelease_agent::{Clock, ErrorCode, MintError, MonoTime, SystemClock, WallTime};
use serde_json::{Value, json};

use crate::support::{
    Cluster, Process, Run, assert_distinct, assert_rising, free_address, ids, now_ms, request,
    wait_for, wait_until,
};

/// Two IDs a millisecond on one worker: if two holders overlap at all, they collide.
pub(crate) const TINY: &str = "--layout time:41,worker:0,sequence:1 --origin 2020-01-01";

/// A `mint` with no end, once it has printed something.
fn minting(cluster: &Cluster, flags: &str) -> Process {
    let mint = cluster.cli(&format!("mint -n 1000000000000 {flags}")).start();
    wait_until("the first ID", || !mint.stdout().is_empty());
    mint
}

#[test]
fn fifty_agents_with_equal_settings_get_fifty_workers() {
    let cluster = Cluster::start(3);
    let start = |_| cluster.agent().holder("orders").connect_lazy().unwrap();
    let agents: Vec<_> = (0..50).map(start).collect();
    let workers: HashSet<_> = agents
        .iter()
        .map(|agent| wait_for("a lease", || agent.next_fenced().ok()).worker)
        .collect();
    assert_eq!(workers.len(), 50);
    assert_eq!(cluster.cli("pool show --json").run().json()["leased"], 50);
}

#[test]
fn a_full_pool_refuses_with_a_retry_time_and_grants_once_a_holder_has_died() {
    let cluster = Cluster::start_with(1, "--max-skew 500ms");
    cluster.cli("pool create eight --range 0-7").run().ok();
    let ask = || cluster.nodes[0].acquire("eight", json!({}));
    let epochs: Vec<_> = (0..7).map(|_| ask().ok()["epoch"].as_u64().unwrap()).collect();
    let address = free_address();
    let mut eighth =
        cluster.cli(&format!("sidecar --pool eight --ttl 1s --listen {address}")).start();
    let served = wait_for("the eighth lease", || {
        let answer = request("GET", &format!("http://{address}/v1/ids"), Value::Null);
        answer.body["epoch"].as_u64()
    });

    let refusal = ask();
    assert_eq!(refusal.code(), "pool_exhausted");
    assert!(refusal.body["error"]["retry_after_ms"].as_u64() > Some(0));
    eighth.kill();
    let ninth = wait_for("the dead holder's worker", || ask().body["epoch"].as_u64());
    assert!(ninth > served && served > epochs[6]);
}

#[test]
fn a_holder_paused_past_its_ttl_repeats_nothing_of_its_successor() {
    let cluster = Cluster::start_with(1, "--max-skew 500ms");
    cluster.cli(&format!("pool create one {TINY}")).run().ok();
    let mut paused = minting(&cluster, "--pool one --ttl 300ms");
    paused.signal(libc::SIGSTOP);
    let successor = cluster.agent().pool("one").connect_blocking().unwrap();
    let mut theirs = vec![u64::from(successor.next_id().unwrap())];

    paused.signal(libc::SIGCONT);
    theirs.extend((0..400).map(|_| u64::from(successor.next_id().unwrap())));
    successor.shutdown_blocking();
    wait_until("a new lease", || ids(&paused.stdout()).last() > theirs.last());
    let ours = ids(&paused.kill().stdout);
    assert_rising(&ours);
    assert_eq!(ours.iter().find(|id| (theirs[0]..=theirs[400]).contains(id)), None);
    assert_distinct(&[ours, theirs].concat());
}

#[test]
fn one_process_keeps_leases_in_two_pools_and_releases_both() {
    let cluster = Cluster::start(1);
    cluster.cli("pool create other --layout sonyflake --range 0-9").run().ok();
    let ttl = Duration::from_millis(300);
    let pools = ["default", "other"];
    let agents = pools.map(|pool| cluster.agent().pool(pool).ttl(ttl).connect_blocking().unwrap());
    let validate = [0, 1].map(|index| {
        format!("lease validate --pool {} {}", pools[index], agents[index].status().epoch.unwrap())
    });
    let exit_codes = || validate.each_ref().map(|words| cluster.cli(words).run().code);

    let end = SystemClock.wall() + 3 * ttl;
    for agent in &agents {
        let layout = agent.status().layout.unwrap();
        let time = || Some(layout.decode(agent.next_id().ok()?)?.time);
        wait_until("an ID three TTLs on", || time() > Some(end));
    }
    assert_eq!(exit_codes(), [Some(0); 2]);
    drop(agents);
    wait_until("both releases", || exit_codes() == [Some(1); 2]);
}

#[derive(Debug)]
struct OneSecondBehind;

impl Clock for OneSecondBehind {
    fn wall(&self) -> WallTime {
        SystemClock.wall() - Duration::from_secs(1)
    }

    fn mono(&self) -> MonoTime {
        SystemClock.mono()
    }
}

#[test]
fn a_holder_that_is_killed_and_restarts_in_the_past_mints_above_its_old_ids() {
    let cluster = Cluster::start(1);
    cluster.cli(&format!("pool create one {TINY}")).run().ok();
    let old = ids(&minting(&cluster, "--pool one --ttl 300ms").kill().stdout);
    // With the lease closed, only the worker's ceiling holds the newcomer back.
    let lease = &cluster.cli("lease list --pool one --json").run().json()["leases"][0];
    cluster.cli(&format!("lease revoke --pool one {}", lease["epoch"])).run().ok();

    let restarted = cluster.agent().pool("one").clock(OneSecondBehind).connect_blocking().unwrap();
    assert!(u64::from(restarted.next_id().unwrap()) > *old.last().unwrap());
}

#[derive(Debug)]
struct MonotonicOnePercentFast;

impl Clock for MonotonicOnePercentFast {
    fn wall(&self) -> WallTime {
        SystemClock.wall()
    }

    fn mono(&self) -> MonoTime {
        let nanos = SystemClock.mono().nanos();
        MonoTime::from_nanos(nanos + nanos / 100)
    }
}

/// A generator that counted time from its start on that clock would run ahead of the wall clock,
/// and go over the same ticks again after a restart.
#[test]
fn a_monotonic_clock_that_runs_fast_repeats_nothing_after_a_restart() {
    let cluster = Cluster::start(1);
    cluster.cli(&format!("pool create one {TINY}")).run().ok();
    let (ttl, mut minted) = (Duration::from_millis(300), Vec::new());
    for _ in 0..2 {
        let builder = cluster.agent().pool("one").ttl(ttl).clock(MonotonicOnePercentFast);
        let agent = builder.connect_blocking().unwrap();
        let (layout, end) = (agent.status().layout.unwrap(), SystemClock.wall() + 2 * ttl);
        while SystemClock.wall() < end {
            let id = wait_for("an ID", || agent.next_id().ok());
            assert!(layout.decode(id).unwrap().time <= SystemClock.wall(), "{id} is ahead");
            minted.push(u64::from(id));
        }
        agent.shutdown_blocking();
    }
    assert_rising(&minted);
}

#[test]
fn a_time_field_that_runs_out_gives_an_error_and_never_wraps() {
    let cluster = Cluster::start(1);
    let create = |name: &str, origin: u64| {
        let layout = "--layout time:20,worker:2,sequence:2";
        cluster.cli(&format!("pool create {name} {layout} --origin {origin}")).run()
    };
    create("future", now_ms() + 3_600_000).fails(1, "origin");
    create("past", now_ms() - (2 << 20)).fails(1, "time field");

    // On a slow machine the field may end before the lease is granted; then leave it more time.
    let (pool, end, agent) = (0..6)
        .find_map(|attempt| {
            let (pool, end) = (format!("ending{attempt}"), now_ms() + (500 << attempt));
            create(&pool, end - (1 << 20));
            let agent = cluster.agent().pool(&pool).connect_blocking().ok()?;
            Some((pool, WallTime::from_unix_ms(end), agent))
        })
        .unwrap();
    let mut minted = Vec::new();
    let halt = wait_for("the end", || agent.next_id().map(|id| minted.push(u64::from(id))).err());
    assert_eq!(halt, MintError::LayoutExhausted);
    assert!(minted.is_sorted() && minted.iter().all(|id| id >> 24 == 0));

    assert!(cluster.cli(&format!("pool show {pool}")).run().ok().contains(&end.to_string()));
    let refused = cluster.agent().pool(pool).connect_blocking().unwrap_err();
    assert_eq!(refused.refusal().map(|error| error.code), Some(ErrorCode::LayoutExhausted));
}
