//! Nodes that know each other by name, with `resolver.c` in place of the system's resolver.

use std::os::unix::fs::symlink;
use std::process::Command;

use tempfile::TempDir;

use crate::support::{Cluster, Node, Run, ids};

#[test]
fn nodes_whose_names_resolve_late_wait_and_then_form() {
    // Not in the cluster's folder: /dev/shm often forbids running code.
    let names = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let resolver = names.path().join("resolver.so");
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-xc", "-", "-ldl", "-o"]).arg(&resolver);
    cc.feed(include_str!("resolver.c")).ok();

    let mut cluster = Cluster::stopped(3);
    let env = [("LD_PRELOAD", &*resolver), ("TEST_NAMES", names.path())];
    cluster.client_env = env.map(|(name, path)| (name.into(), path.display().to_string())).into();
    // The loader would only warn, and the names would then go to a real server.
    assert_eq!(cluster.cli("--version").run().stderr, "");

    let name = |node: &Node| format!("{}.invalid", node.name);
    let publish = |node: &Node| {
        symlink(node.peer_listen.ip().to_string(), names.path().join(name(node))).unwrap();
    };
    let mut init = cluster.cli("cluster init --first-boot --wait 60s").start();
    for index in [2, 0, 1] {
        let node = cluster.node(index);
        node.flags = vec![format!("--peer-advertise={}:{}", name(node), node.peer_listen.port())];
        let mut serve = node.command();
        serve.envs(env);
        node.start_as(serve);
    }
    for node in &cluster.nodes {
        cluster.cli("cluster init --first-boot --wait 0s").run().fails(1, "dns error");
        assert!(init.is_running());
        assert!(cluster.nodes.iter().all(|node| node.get("/readyz").status == 503));
        publish(node);
    }

    init.wait().ok();
    cluster.nodes.iter().for_each(Node::wait_until_ready);
    assert_eq!(ids(&cluster.cli("mint").run().ok()).len(), 1);
}
