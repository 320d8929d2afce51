//! A real coordinator in this process.

use flakelease_agent::Agent;
use flakelease_coordinator::{Admin, InitOptions, Node, NodeConfig, Origin};
use tempfile::TempDir;
use tokio::runtime::Runtime;

/// One node is enough: minting never waits for it, and more would only take processor time.
pub struct Cluster {
    node: Node,
    runtime: Runtime,
    _data: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        let (runtime, data) = (Runtime::new().unwrap(), TempDir::new().unwrap());
        let mut config = NodeConfig::new(data.path());
        (config.listen, config.peer_listen) = ("127.0.0.1:0".into(), "127.0.0.1:0".into());
        let node = runtime.block_on(Node::start(config)).unwrap();
        let admin = Admin::new([node.url()]).unwrap();
        runtime.block_on(admin.init(&InitOptions::new(Origin::FirstBoot))).unwrap();
        Self { node, runtime, _data: data }
    }

    pub fn agent(&self, workers: u32) -> Agent {
        Agent::builder([self.node.url()]).workers(workers).connect_blocking().unwrap()
    }

    pub fn stop(self) {
        self.runtime.block_on(self.node.shutdown());
    }
}
