//! Three etcd processes with their default settings, and a gRPC client that leases worker IDs in
//! the usual way: a key for each worker, attached to a lease.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use hyper::http::uri::PathAndQuery;
use prost::Message;
use tokio::sync::mpsc;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Streaming};
use tonic_prost::ProstCodec;

use crate::conditions::Conditions;
use crate::load::Client;
use crate::processes::{NODES, Processes};

/// Long, so that no expiry adds to etcd's work during the run.
const TTL_SECONDS: i64 = 600;

fn command(conditions: Conditions) -> Command {
    conditions.command(std::env::var_os("ETCD").unwrap_or_else(|| "etcd".into()))
}

pub fn version() -> Result<String> {
    let output = command(Conditions::default())
        .arg("--version")
        .output()
        .context("cannot run etcd: set $ETCD")?;
    let text = String::from_utf8(output.stdout)?;
    Ok(text.split_whitespace().nth(2).context("etcd gave no version")?.to_owned())
}

pub fn start(conditions: Conditions) -> Result<Processes> {
    let mut cluster = Processes::new(conditions)?;
    let members: Vec<_> = (0..NODES).map(|n| format!("n{n}=http://{}", cluster.link[n])).collect();
    for node in 0..NODES {
        let [client, peer, link] = [&cluster.client, &cluster.peer, &cluster.link]
            .map(|all| format!("http://{}", all[node]));
        let mut etcd = command(conditions);
        etcd.args(["--name", &format!("n{node}"), "--initial-cluster", &members.join(",")]);
        etcd.args(["--listen-client-urls", &client, "--advertise-client-urls", &client]);
        etcd.args(["--listen-peer-urls", &peer, "--initial-advertise-peer-urls", &link]);
        etcd.arg("--data-dir").arg(cluster.data_dir(node));
        cluster.spawn(etcd)?;
    }
    Ok(cluster)
}

pub struct Grpc(tonic::client::Grpc<Channel>);

pub struct Held {
    key: Vec<u8>,
    token: Vec<u8>,
    lease: i64,
}

impl Grpc {
    async fn call<Q, A>(&mut self, path: &'static str, request: Q) -> Result<A>
    where
        Q: Message + 'static,
        A: Message + Default + 'static,
    {
        self.0.ready().await?;
        let path = PathAndQuery::from_static(path);
        Ok(self.0.unary(Request::new(request), path, ProstCodec::default()).await?.into_inner())
    }

    async fn put_if(&mut self, compare: Compare, held: &Held) -> Result<()> {
        let put = Put { key: held.key.clone(), value: held.token.clone(), lease: held.lease };
        let txn = Txn { compare: Some(compare), success: Some(Operation { put: Some(put) }) };
        let answer: TxnAnswer = self.call("/etcdserverpb.KV/Txn", txn).await?;
        ensure!(answer.succeeded, "etcd's comparison failed");
        Ok(())
    }

    /// etcd's own renewal, which the leader keeps in memory and commits nowhere.
    pub async fn keep_alive(&mut self, held: &Held) -> Result<KeepAlive> {
        let (pings, mut queue) = mpsc::channel(1);
        pings.send(LeaseId { id: held.lease }).await?;
        let requests = Request::new(futures_util::stream::poll_fn(move |cx| queue.poll_recv(cx)));
        let path = PathAndQuery::from_static("/etcdserverpb.Lease/LeaseKeepAlive");
        self.0.ready().await?;
        let mut answers =
            self.0.streaming(requests, path, ProstCodec::default()).await?.into_inner();
        answers.message().await?;
        Ok(KeepAlive { lease: held.lease, pings, answers })
    }
}

pub struct KeepAlive {
    lease: i64,
    pings: mpsc::Sender<LeaseId>,
    answers: Streaming<LeaseAnswer>,
}

impl KeepAlive {
    pub async fn ping(&mut self) -> Result<()> {
        self.pings.send(LeaseId { id: self.lease }).await?;
        ensure!(self.answers.message().await?.is_some_and(|lease| lease.ttl > 0), "it expired");
        Ok(())
    }
}

impl Client for Grpc {
    type Held = Held;

    async fn connect(node: SocketAddr) -> Result<Self> {
        let channel = Endpoint::from_shared(format!("http://{node}"))?.connect().await?;
        Ok(Self(tonic::client::Grpc::new(channel)))
    }

    /// Each try is at a key that is free, which spares etcd the search for one.
    async fn acquire(&mut self) -> Result<Held> {
        static NEXT_WORKER: AtomicU64 = AtomicU64::new(0);
        let grant = Grant { ttl: TTL_SECONDS };
        let lease: LeaseAnswer = self.call("/etcdserverpb.Lease/LeaseGrant", grant).await?;
        let key = format!("/workers/{}", NEXT_WORKER.fetch_add(1, Ordering::Relaxed)).into_bytes();
        let held =
            Held { key: key.clone(), token: rand::random::<[u8; 16]>().into(), lease: lease.id };
        self.put_if(Compare { target: 1, key, create_revision: Some(0), value: None }, &held)
            .await?;
        Ok(held)
    }

    async fn renew(&mut self, held: &mut Held) -> Result<()> {
        let (key, value) = (held.key.clone(), Some(held.token.clone()));
        self.put_if(Compare { target: 3, key, create_revision: None, value }, held).await
    }

    async fn role(&mut self) -> Result<(bool, u64)> {
        let status: Status = self.call("/etcdserverpb.Maintenance/Status", ()).await?;
        ensure!(status.leader != 0, "no leader");
        Ok((status.header.is_some_and(|header| header.member == status.leader), status.term))
    }
}

// The few fields of etcd's v3 API that are used here, so that the benchmark needs no protoc.

#[derive(Message)]
struct Grant {
    #[prost(int64, tag = 1)]
    ttl: i64,
}

#[derive(Message)]
struct LeaseId {
    #[prost(int64, tag = 1)]
    id: i64,
}

#[derive(Message)]
struct LeaseAnswer {
    #[prost(int64, tag = 2)]
    id: i64,
    #[prost(int64, tag = 3)]
    ttl: i64,
}

#[derive(Message)]
struct Txn {
    #[prost(message, optional, tag = 1)]
    compare: Option<Compare>,
    #[prost(message, optional, tag = 2)]
    success: Option<Operation>,
}

/// A test for equality, of the revision at creation (target 1) or of the value (target 3).
#[derive(Message)]
struct Compare {
    #[prost(int32, tag = 2)]
    target: i32,
    #[prost(bytes, tag = 3)]
    key: Vec<u8>,
    #[prost(int64, optional, tag = 5)]
    create_revision: Option<i64>,
    #[prost(bytes, optional, tag = 7)]
    value: Option<Vec<u8>>,
}

#[derive(Message)]
struct Operation {
    #[prost(message, optional, tag = 2)]
    put: Option<Put>,
}

#[derive(Message)]
struct Put {
    #[prost(bytes, tag = 1)]
    key: Vec<u8>,
    #[prost(bytes, tag = 2)]
    value: Vec<u8>,
    #[prost(int64, tag = 3)]
    lease: i64,
}

#[derive(Message)]
struct TxnAnswer {
    #[prost(bool, tag = 2)]
    succeeded: bool,
}

#[derive(Message)]
struct Status {
    #[prost(message, optional, tag = 1)]
    header: Option<Header>,
    #[prost(uint64, tag = 4)]
    leader: u64,
    #[prost(uint64, tag = 6)]
    term: u64,
}

#[derive(Message)]
struct Header {
    #[prost(uint64, tag = 2)]
    member: u64,
}
