use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flakelease_common::net::client::{CallError, Credentials, HttpClient, Method, call};
use flakelease_common::protocol::{Acquire, ErrorCode};
use flakelease_common::safeguard::Enforced;
use flakelease_common::{Clock, Lease, MonoTime, SystemClock, Token, WallTime};
use tempfile::TempDir;

use crate::host::Host;
use crate::raft::machine::Apply;
use crate::storage::disk::Disk;
use crate::storage::file_system::{FileSystem, Syncs};
use crate::table::Table;
use crate::{Admin, AdminError, InitOptions, Node, NodeConfig, Origin};

#[derive(Debug, Default)]
pub(crate) struct TestHost {
    pub(crate) clock_offset_ms: AtomicI64,
    /// While set, a sync waits.
    pub(crate) stalled: AtomicBool,
    pub(crate) sync_ms: AtomicU64,
    pub(crate) full: AtomicBool,
    pub(crate) syncs_begun: AtomicU64,
    /// Done to the table before the next command.
    pub(crate) tamper: Mutex<Option<fn(&mut Table)>>,
}

impl TestHost {
    fn rules(self: Arc<Self>) -> Apply {
        Box::new(move |_, table, command| {
            self.tamper.lock().unwrap().take().into_iter().for_each(|tamper| tamper(table));
            table.apply(Enforced, command)
        })
    }
}

impl Clock for TestHost {
    fn wall(&self) -> WallTime {
        let offset = self.clock_offset_ms.load(SeqCst);
        WallTime::from_unix_ms(SystemClock.wall().unix_ms().saturating_add_signed(offset))
    }

    fn mono(&self) -> MonoTime {
        SystemClock.mono()
    }
}

impl Host for TestHost {
    fn disk(self: Arc<Self>) -> Arc<dyn Disk> {
        Arc::new(FileSystem(self))
    }
}

impl Syncs for TestHost {
    fn file(&self, _: &Path, _: &File) -> io::Result<()> {
        self.syncs_begun.fetch_add(1, SeqCst);
        std::thread::sleep(Duration::from_millis(self.sync_ms.load(SeqCst)));
        while self.stalled.load(SeqCst) {
            std::thread::sleep(Duration::from_millis(1));
        }
        if self.full.load(SeqCst) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

pub(crate) fn copy_dir(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_dir(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

pub(crate) async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let poll = async {
        loop {
            match check().await {
                Some(value) => return value,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(60), poll).await;
    waited.unwrap_or_else(|_| panic!("timed out waiting until {what}"))
}

pub(super) struct Seat {
    pub(super) config: NodeConfig,
    pub(super) host: Arc<TestHost>,
    pub(super) node: Option<Node>,
}

impl Seat {
    pub(super) async fn start(&mut self) {
        let host = || self.host.clone();
        let start = async || Node::start_on(self.config.clone(), host(), host().rules()).await.ok();
        let node = until("the node starts", start).await;
        self.config.listen = node.address().to_string();
        self.config.peer_listen = node.peer_address().to_string();
        self.node = Some(node);
    }

    pub(super) async fn stop(&mut self) {
        self.node.take().unwrap().shutdown().await;
    }

    pub(super) fn admin(&self) -> Admin {
        Admin::new([&self.config.listen]).unwrap()
    }

    pub(super) async fn try_acquire(&self, token: u128) -> Result<Lease, CallError> {
        let http = HttpClient::new(&Credentials::default()).unwrap();
        let (endpoint, timeout) = (self.config.listen.parse().unwrap(), Duration::from_secs(30));
        let request = http.request(Method::POST, &endpoint, "/v1/pools/default/leases", timeout);
        call(request.json(&Acquire::new(Token::from_bits(token), SystemClock.wall()))).await
    }

    pub(super) async fn acquire(&self, token: u128) -> Lease {
        until("a lease is granted", async || self.try_acquire(token).await.ok()).await
    }
}

pub(super) struct Cluster {
    pub(super) seats: Vec<Seat>,
    pub(super) dir: TempDir,
}

impl Cluster {
    pub(super) async fn start(size: usize, adjust: impl Fn(&mut NodeConfig)) -> Self {
        let cluster = Self::empty(size, adjust).await;
        let admin = cluster.admin();
        // On a busy machine the first election can outlast a request.
        let init = async || match admin.init(&InitOptions::new(Origin::FirstBoot)).await {
            Err(AdminError::Refused(error)) if error.code == ErrorCode::Conflict => Some(()),
            outcome => outcome.ok().map(drop),
        };
        until("the cluster is formed", init).await;
        cluster
    }

    pub(super) fn admin(&self) -> Admin {
        Admin::new(self.seats.iter().map(|seat| &seat.config.listen)).unwrap()
    }

    /// Nodes that belong to no cluster yet.
    pub(super) async fn empty(size: usize, adjust: impl Fn(&mut NodeConfig)) -> Self {
        let (dir, mut seats) = (tempfile::tempdir().unwrap(), Vec::new());
        // On an address of its own, no other test takes a port while a node is restarting.
        let [a, b]: [u8; 2] = rand::random();
        let ip =
            if cfg!(target_os = "linux") { format!("127.77.{a}.{b}") } else { "127.0.0.1".into() };
        for number in 0..size {
            let mut config = NodeConfig::new(dir.path().join(number.to_string()));
            (config.listen, config.peer_listen) = (format!("{ip}:0"), format!("{ip}:0"));
            adjust(&mut config);
            seats.push(Seat { config, host: Arc::default(), node: None });
            seats[number].start().await;
        }
        Self { seats, dir }
    }

    /// The places of the leader and of one follower.
    pub(super) async fn roles(&self) -> (usize, usize) {
        let leads = |seat: &Seat| seat.node.as_ref().is_some_and(Node::is_leader);
        let leader = until("a node leads", async || self.seats.iter().position(leads)).await;
        (leader, (leader + 1) % self.seats.len())
    }

    /// Waits until every node has applied up to `lease`, and all hold the same table.
    pub(super) async fn agrees_on(&self, lease: &Lease) {
        until("the replicas agree", async || {
            let mut tables = Vec::new();
            for node in self.seats.iter().map(|seat| seat.node.as_ref().unwrap()) {
                tables.push(node.service.local_table().await.clone());
            }
            let same = tables.iter().all(|table| *table == tables[0]);
            (same && tables[0].epoch() >= lease.epoch).then_some(())
        })
        .await;
    }
}
