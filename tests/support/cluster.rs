//! A cluster of real `flakelease serve` processes.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use flakelease_agent::Agent;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    Answer, Outcome, Process, Run, flakelease_at, free_address, now_ms, request, this_build,
    wait_for,
};

/// One node. It keeps its addresses and its folder through restarts.
pub struct Node {
    pub name: String,
    pub listen: SocketAddr,
    pub peer_listen: SocketAddr,
    pub data_dir: PathBuf,
    /// The binary that its next start runs.
    pub program: PathBuf,
    /// More arguments for `serve`.
    pub flags: Vec<String>,
    /// Every run so far, kept for its log.
    runs: Vec<Process>,
}

impl Node {
    /// Where clients reach it.
    pub fn url(&self) -> String {
        let tls = self.flags.iter().any(|flag| flag.starts_with("--cert"));
        format!("{}://{}", if tls { "https" } else { "http" }, self.listen)
    }

    /// The command that runs it.
    pub fn command(&self) -> Command {
        let Self { name, listen, peer_listen, .. } = self;
        let mut serve = flakelease_at(
            &self.program,
            &format!("serve --name {name} --listen {listen} --peer-listen {peer_listen}"),
        );
        serve.arg("--data-dir").arg(&self.data_dir).args(&self.flags);
        serve
    }

    /// Starts it, and waits until it listens.
    #[track_caller]
    pub fn start(&mut self) {
        self.start_as(self.command());
    }

    /// The same with a changed [`Node::command`].
    #[track_caller]
    pub fn start_as(&mut self, mut command: Command) {
        self.runs.push(command.start());
        self.process().wait_for_log("listening");
    }

    /// Its latest run.
    pub fn process(&mut self) -> &mut Process {
        self.runs.last_mut().expect("a node that was started")
    }

    /// What all its runs have logged.
    pub fn log(&self) -> String {
        self.runs.iter().map(Process::stderr).collect()
    }

    pub fn is_running(&mut self) -> bool {
        self.runs.last_mut().is_some_and(Process::is_running)
    }

    /// kill -9.
    pub fn kill(&mut self) {
        self.process().kill();
    }

    /// SIGTERM.
    pub fn terminate(&mut self) -> Outcome {
        self.process().terminate()
    }

    /// Kills it and empties its data folder.
    pub fn wipe(&mut self) {
        self.kill();
        std::fs::remove_dir_all(&self.data_dir).unwrap();
    }

    /// Waits until it is a caught-up member. Plain HTTP only.
    #[track_caller]
    pub fn wait_until_ready(&self) {
        super::wait_until(&format!("{} to be ready", self.name), || self.get("/readyz").is_ok());
    }

    pub fn get(&self, path: &str) -> Answer {
        request("GET", &format!("{}{path}", self.url()), Value::Null)
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        request("POST", &format!("{}{path}", self.url()), body)
    }

    /// Asks for a lease in `pool`, with a new token and with `fields` added to the request.
    pub fn acquire(&self, pool: &str, mut fields: Value) -> Answer {
        static TOKENS: AtomicU64 = AtomicU64::new(1);
        let body = fields.as_object_mut().unwrap();
        let token = format!("{:032x}", TOKENS.fetch_add(1, Ordering::Relaxed));
        body.entry("token").or_insert(json!(token));
        body.entry("now_ms").or_insert(json!(now_ms()));
        self.post(&format!("/v1/pools/{pool}/leases"), fields)
    }
}

/// Nodes named `n0`, `n1` and so on. Dropping it kills them and removes their folders.
pub struct Cluster {
    pub nodes: Vec<Node>,
    /// Variables for [`Cluster::cli`], such as `FLAKELEASE_CA` and `FLAKELEASE_TOKEN`.
    pub client_env: Vec<(String, String)>,
    // After `nodes`, so that it is removed once they are dead.
    dir: TempDir,
}

impl Cluster {
    /// A cluster at its first boot, with the default limits.
    #[track_caller]
    pub fn start(nodes: usize) -> Self {
        Self::start_with(nodes, "")
    }

    /// The same, with more flags for `cluster init`.
    #[track_caller]
    pub fn start_with(nodes: usize, init_flags: &str) -> Self {
        Self::stopped(nodes).formed(init_flags)
    }

    /// The same, with more flags for each node's `serve`.
    #[track_caller]
    pub fn start_serving(nodes: usize, serve_flags: &str) -> Self {
        let mut cluster = Self::stopped(nodes);
        for node in &mut cluster.nodes {
            node.flags.extend(serve_flags.split_whitespace().map(String::from));
        }
        cluster.formed("")
    }

    #[track_caller]
    fn formed(mut self, init_flags: &str) -> Self {
        self.start_all();
        self.cli(&format!("cluster init --first-boot {init_flags}")).run().ok();
        self
    }

    /// Nodes that are neither started nor formed, so that a test can set their `flags` first.
    pub fn stopped(nodes: usize) -> Self {
        // In memory where that is possible: killing a process loses nothing that it wrote, and on a
        // disk that a build is filling, one sync can outlast a test's short TTL.
        let dir = TempDir::with_prefix_in("flakelease-test-", "/dev/shm")
            .or_else(|_| TempDir::with_prefix("flakelease-test-"))
            .unwrap();
        let mut cluster = Self { nodes: Vec::new(), client_env: Vec::new(), dir };
        for _ in 0..nodes {
            cluster.new_node();
        }
        cluster
    }

    /// One more node, neither started nor a member.
    pub fn new_node(&mut self) -> &mut Node {
        let name = format!("n{}", self.nodes.len());
        self.nodes.push(Node {
            data_dir: self.dir.path().join(&name),
            name,
            listen: free_address(),
            peer_listen: free_address(),
            program: this_build().to_owned(),
            flags: Vec::new(),
            runs: Vec::new(),
        });
        self.nodes.last_mut().unwrap()
    }

    pub fn node(&mut self, index: usize) -> &mut Node {
        &mut self.nodes[index]
    }

    /// Starts every node that is not running.
    #[track_caller]
    pub fn start_all(&mut self) {
        for node in &mut self.nodes {
            if !node.is_running() {
                node.runs.push(node.command().start());
            }
        }
        for node in &mut self.nodes {
            node.process().wait_for_log("listening");
        }
    }

    /// kill -9 to every node at once.
    pub fn kill_all(&mut self) {
        self.nodes.iter_mut().for_each(|node| node.process().signal(libc::SIGKILL));
        self.nodes.iter_mut().for_each(Node::kill);
    }

    /// Kills every node, and starts empty ones at the same addresses.
    #[track_caller]
    pub fn lose_every_disk(&mut self) {
        self.kill_all();
        self.nodes.iter_mut().for_each(Node::wipe);
        self.start_all();
    }

    /// A folder for the test's own files.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn endpoints(&self) -> Vec<String> {
        self.nodes.iter().map(Node::url).collect()
    }

    /// A command aimed at this cluster, run in [`Cluster::dir`].
    pub fn cli(&self, words: &str) -> Command {
        self.cli_at(this_build(), words)
    }

    /// The same with another build of the binary.
    pub fn cli_at(&self, program: &Path, words: &str) -> Command {
        let mut command = flakelease_at(program, words);
        command.env("FLAKELEASE_ENDPOINTS", self.endpoints().join(","));
        command.envs(self.client_env.iter().cloned()).current_dir(self.dir());
        command
    }

    /// The beginnings of an agent of this cluster.
    pub fn agent(&self) -> flakelease_agent::Builder {
        Agent::builder(self.endpoints()).connect_timeout(super::TIME_LIMIT)
    }

    /// A new lease in the default pool, from whichever node gives one first. Plain HTTP only.
    #[track_caller]
    pub fn grant(&self) -> Value {
        wait_for("a grant", || {
            let mut answers = self.nodes.iter().map(|node| node.acquire("default", json!({})));
            answers.find(Answer::is_ok).map(|answer| answer.body)
        })
    }

    /// Demands that each of `leases` is open in the default pool, and as it was granted.
    #[track_caller]
    pub fn assert_holds(&self, leases: &[Value]) {
        let listed = wait_for("the list of leases", || {
            serde_json::from_str::<Value>(&self.cli("lease list --json").run().stdout).ok()
        });
        for lease in leases {
            assert!(listed["leases"].as_array().unwrap().contains(lease), "{lease} is lost");
        }
    }

    /// What `status --json` says, once it names a running leader.
    #[track_caller]
    pub fn status(&mut self) -> Value {
        wait_for("a leader", || {
            let status: Value =
                serde_json::from_str(&self.cli("status --json").run().stdout).ok()?;
            let mut leaders = self.nodes.iter_mut().filter(|node| status["leader"] == *node.name);
            leaders.any(Node::is_running).then_some(status)
        })
    }

    /// The index of the leader, once there is one.
    #[track_caller]
    pub fn leader(&mut self) -> usize {
        let status = self.status();
        self.nodes.iter().position(|node| status["leader"] == *node.name).unwrap()
    }
}
