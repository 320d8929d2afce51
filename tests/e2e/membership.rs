//! Forming a cluster, and changing its members while agents mint.

use std::net::{SocketAddr, TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::failover::{STEADY_TTL, agents, wait_for_renewals};
use crate::support::{Cluster, Load, Run, free_address, wait_for, wait_until};

/// The names of the members that are up and have a vote, once those are all the members.
fn voters(cluster: &mut Cluster) -> Vec<String> {
    wait_for("every member to be up and voting", || {
        let status = cluster.status();
        let voter = |member: &Value| {
            let votes = member["state"] == "up" && member["role"] != "learner";
            votes.then(|| member["name"].as_str().unwrap().to_owned())
        };
        status["members"].as_array()?.iter().map(voter).collect()
    })
}

/// Makes a change, and then makes it again, to no effect.
fn change(cluster: &Cluster, words: &str) {
    let changed = || cluster.cli(&format!("member {words} --json")).run().json()["changed"].clone();
    assert_eq!([changed(), changed()], [true, false], "{words}");
}

#[test]
fn no_call_fails_as_three_nodes_become_five_then_three_and_restart_in_turn() {
    // So that the newcomers need a snapshot.
    let mut cluster = Cluster::start_serving(3, "--snapshot-every 3");
    let agents = agents(&cluster, 3, STEADY_TTL);
    let load = Load::on(&agents);
    let leases: Vec<_> = (0..12).map(|_| cluster.grant()).collect();

    for _ in 0..2 {
        let node = cluster.new_node();
        node.start();
        let url = node.url();
        change(&cluster, &format!("add {url}"));
    }
    assert_eq!(voters(&mut cluster), ["n0", "n1", "n2", "n3", "n4"]);
    // The agents know only the first three nodes, of which one stays.
    cluster.cli("member lead n1").run().ok();
    for name in ["n1", "n0"] {
        change(&cluster, &format!("remove {name}"));
    }
    cluster.nodes.drain(..2).for_each(drop);
    assert_eq!(voters(&mut cluster), ["n2", "n3", "n4"]);

    for node in &mut cluster.nodes {
        node.terminate().ok();
        node.start();
        node.wait_until_ready();
    }
    wait_for_renewals(&agents);
    load.finish();
    cluster.assert_holds(&leases);
}

#[test]
fn an_addition_cut_short_by_the_leaders_death_is_finished_by_running_it_again() {
    let mut cluster = Cluster::start(3);
    let (lease, leader) = (cluster.grant(), cluster.leader());
    cluster.new_node().start();
    let add = format!("member add {}", cluster.nodes[3].url());
    let mut first = cluster.cli(&add).start();
    wait_until("the invitation", || !cluster.nodes[3].get("/v1/node").body["cluster"].is_null());
    cluster.node(leader).kill();
    first.kill();

    cluster.start_all();
    cluster.status();
    cluster.cli(&add).run().ok();
    assert_eq!(voters(&mut cluster), ["n0", "n1", "n2", "n3"]);
    cluster.assert_holds(&[lease]);
}

#[test]
fn a_removal_that_would_lose_the_quorum_is_refused() {
    let mut cluster = Cluster::start(3);
    let leader = cluster.leader();
    let (dead, live) = ((leader + 1) % 3, (leader + 2) % 3);
    cluster.node(dead).kill();
    cluster.cli(&format!("member remove n{live}")).run().fails(1, "would lose the quorum");
    cluster.cli(&format!("member lead n{dead}")).run().fails(1, "cannot lead");
    let status = cluster.status();
    assert_eq!(status["members"].as_array().unwrap().len(), 3);
    assert_eq!(status["survivable_failures"], 0);

    change(&cluster, &format!("remove n{dead}"));
    assert_eq!(voters(&mut cluster).len(), 2);
}

#[test]
fn a_node_back_on_an_empty_volume_has_no_vote_and_status_says_how_to_replace_it() {
    let mut cluster = Cluster::start(3);
    let lease = cluster.grant();
    cluster.node(2).wipe();
    cluster.node(2).start();
    cluster.cli("cluster init --first-boot").run().fails(1, "already");

    // Its vote would make a quorum with n0.
    cluster.node(1).kill();
    wait_until("n0 to lose its quorum", || {
        let status = cluster.cli("status").run();
        status.code == Some(1) && status.stdout.contains("no quorum")
    });
    let alone = cluster.nodes[2].get("/v1/status").ok();
    assert_eq!((&alone["cluster"], &alone["members"]), (&Value::Null, &json!([])));
    assert_eq!(cluster.nodes[2].get("/readyz").status, 503);

    cluster.node(1).start();
    let status =
        wait_for("a leader", || Some(cluster.cli("status").run()).filter(|s| s.code == Some(0)));
    let advice = status.stdout.lines().find(|line| line.starts_with("n2 has come back")).unwrap();
    let command = advice.split('`').nth(1).unwrap();
    change(&cluster, command.strip_prefix("flakelease member ").unwrap());
    assert_eq!(voters(&mut cluster), ["n0", "n1", "n2"]);
    cluster.assert_holds(&[lease]);
}

/// From now on, what is sent to `from` reaches `to`, as when a firewall opens.
fn forward(from: SocketAddr, to: SocketAddr) {
    fn pour(source: &TcpStream, sink: &TcpStream) {
        let (mut source, mut sink) = (source.try_clone().unwrap(), sink.try_clone().unwrap());
        sink.set_nodelay(true).unwrap();
        std::thread::spawn(move || {
            let _ = std::io::copy(&mut source, &mut sink);
            let _ = sink.shutdown(std::net::Shutdown::Both);
        });
    }
    let listener = TcpListener::bind(from).unwrap();
    std::thread::spawn(move || {
        for caller in listener.incoming().flatten() {
            let Ok(callee) = TcpStream::connect(to) else { return };
            pour(&caller, &callee);
            pour(&callee, &caller);
        }
    });
}

#[test]
fn nodes_that_start_in_any_order_and_reach_each_other_late_wait_and_then_form() {
    let mut cluster = Cluster::stopped(3);
    let late = free_address();
    cluster.node(1).flags = vec![format!("--peer-advertise={late}")];
    let mut init = cluster.cli("cluster init --first-boot --wait 60s").start();
    for index in [2, 0, 1] {
        cluster.node(index).start();
    }
    cluster.cli("cluster init --first-boot --wait 0s").run().fails(1, "cannot reach the peer port");
    assert!(init.is_running());
    assert!(cluster.nodes.iter().all(|node| node.get("/readyz").status == 503));

    forward(late, cluster.nodes[1].peer_listen);
    init.wait().ok();
    assert_eq!(voters(&mut cluster), ["n0", "n1", "n2"]);
}
