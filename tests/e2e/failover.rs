//! What agents and their leases go through when nodes die.

use std::time::{Duration, Instant};

use flakelease_agent::{Agent, MintError};
use serde_json::json;

use crate::support::{Cluster, Load, Run, wait_until};

/// Outlasts any election on a busy machine, yet brings a renewal every three seconds.
pub(crate) const STEADY_TTL: Duration = Duration::from_secs(9);

pub(crate) fn agents(cluster: &Cluster, count: usize, ttl: Duration) -> Vec<Agent> {
    let connect = |_| cluster.agent().ttl(ttl).connect_blocking().unwrap();
    (0..count).map(connect).collect()
}

/// Waits until each agent has renewed its lease once more.
pub(crate) fn wait_for_renewals(agents: &[Agent]) {
    let before: Vec<_> = agents.iter().map(|agent| agent.stats().renewals).collect();
    for (agent, before) in agents.iter().zip(before) {
        wait_until("a renewal", || agent.stats().renewals > before);
    }
}

fn no_call_fails_as_leaders_are_killed(nodes: usize) {
    let mut cluster = Cluster::start(nodes);
    let agents = agents(&cluster, 3, STEADY_TTL);
    let load = Load::on(&agents);
    let mut epoch = cluster.grant()["epoch"].as_u64();
    for _ in 0..nodes / 2 {
        let leader = cluster.leader();
        cluster.node(leader).kill();
        let earlier = std::mem::replace(&mut epoch, cluster.grant()["epoch"].as_u64());
        assert!(epoch > earlier);
    }
    // An agent that has renewed is good for a whole TTL more, so nothing can fail later.
    wait_for_renewals(&agents);
    load.finish();
    assert!(agents.iter().all(|agent| agent.stats().acquisitions == 1));
}

#[test]
fn no_call_fails_when_the_leader_of_three_is_killed() {
    no_call_fails_as_leaders_are_killed(3);
}

#[test]
fn no_call_fails_when_two_leaders_of_five_are_killed() {
    no_call_fails_as_leaders_are_killed(5);
}

fn leases_outlive_the_death_of_all(nodes: usize) {
    let mut cluster = Cluster::start(nodes);
    let agents = agents(&cluster, 2, Duration::from_secs(2));
    let epochs = || agents.iter().map(|agent| agent.status().epoch.unwrap()).collect::<Vec<_>>();
    let (held, load) = (epochs(), Load::on(&agents));
    let acknowledged: Vec<_> = (0..5).map(|_| cluster.grant()).collect();
    cluster.kill_all();
    for agent in &agents {
        wait_until("a halt", || agent.next_id() == Err(MintError::LeaseExpired));
    }

    cluster.start_all();
    for agent in &agents {
        wait_until("minting to resume", || agent.next_id().is_ok());
    }
    assert_eq!(epochs(), held);
    load.finish_with_failures();
    cluster.assert_holds(&acknowledged);
    assert!(cluster.grant()["epoch"].as_u64() > acknowledged[4]["epoch"].as_u64());
}

#[test]
fn agents_halt_when_all_three_nodes_die_and_resume_on_the_same_leases() {
    leases_outlive_the_death_of_all(3);
}

#[test]
fn agents_halt_when_all_five_nodes_die_and_resume_on_the_same_leases() {
    leases_outlive_the_death_of_all(5);
}

#[test]
fn a_leader_hands_over_before_it_stops() {
    // No follower now calls an election until it has missed its leader for over 20 s.
    let mut cluster = Cluster::start_serving(3, "--heartbeat 10s");
    let (before, leader) = (cluster.grant(), cluster.leader());
    let stopped = cluster.node(leader).terminate();
    assert!(!stopped.stderr.contains("WARN") && !stopped.stderr.contains("ERROR"), "{stopped:?}");
    assert_eq!(stopped.ok(), "");
    let stopped_at = Instant::now();
    assert!(cluster.grant()["epoch"].as_u64() > before["epoch"].as_u64());
    assert!(stopped_at.elapsed() < Duration::from_secs(20), "it took an election");
}

#[test]
fn with_no_quorum_a_request_is_unavailable_within_five_seconds() {
    // The survivor is the leader in one cluster, and a follower in the other.
    let survivors = [0, 1].map(|past_leader| {
        let mut cluster = Cluster::start(3);
        let survivor = (cluster.leader() + past_leader) % 3;
        cluster.node((survivor + 1) % 3).kill();
        cluster.node((survivor + 2) % 3).kill();
        (cluster, survivor)
    });
    std::thread::scope(|scope| {
        for (cluster, survivor) in &survivors {
            let node = &cluster.nodes[*survivor];
            for writes in [true, false] {
                scope.spawn(move || {
                    let start = Instant::now();
                    let answer = if writes {
                        node.acquire("default", json!({}))
                    } else {
                        node.get("/v1/pools/default/leases/1")
                    };
                    assert_eq!((answer.status, answer.code()), (503, "unavailable"));
                    assert!(start.elapsed() < Duration::from_secs(5), "{:?}", start.elapsed());
                });
            }
            scope.spawn(|| cluster.cli("mint").run().fails(1, "no lease"));
            assert!(node.get("/livez").is_ok());
        }
    });
}
