//! Sends messages to other nodes, and keeps the clock readings that their answers carry.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use flakelease_common::net::client::{CallError, Endpoint, HttpClient, Method, send};
use flakelease_common::{MonoTime, WallTime};

use super::machine::Replica;
use crate::cluster_time::{ClusterTime, Median, Tie};
use crate::format;
use crate::lock::lock;
use crate::message::{
    FROM_HEADER, PATH, PeerAnswer, PeerMessage, QUORUM_HEADER, READS_HEADER, Report, Request,
    Response,
};
use crate::records::{ClusterId, Member, NodeId};
use crate::storage::folder::Folder;
use crate::version::Format;

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);
/// Each message gets this much longer for its size, so that a snapshot can cross a slow link.
const TIME_PER_KIB: Duration = Duration::from_millis(1);

/// Another node.
#[derive(Clone, Debug)]
pub(crate) struct Peer {
    pub(crate) id: NodeId,
    endpoint: Result<Endpoint, String>,
}

impl Peer {
    pub(crate) fn new(id: NodeId, member: &Member) -> Self {
        Self { id, endpoint: Endpoint::parse(&member.peer_url, false).map_err(|e| e.to_string()) }
    }
}

pub(crate) struct Peers {
    pub(crate) me: NodeId,
    name: String,
    folder: Arc<Folder>,
    replica: Arc<Replica>,
    http: HttpClient,
    clocks: Mutex<ClusterTime>,
    members: Mutex<BTreeMap<NodeId, Peer>>,
    /// Says whether this node leads, with a quorum. It is set once Raft runs.
    pub(crate) has_quorum: OnceLock<Box<dyn Fn() -> bool + Send + Sync>>,
}

impl Peers {
    pub(crate) fn new(folder: Arc<Folder>, replica: Arc<Replica>, http: HttpClient) -> Self {
        let identity = folder.identity();
        let (clocks, members, has_quorum) = Default::default();
        Self {
            me: identity.node,
            name: identity.name,
            folder,
            replica,
            http,
            clocks,
            members,
            has_quorum,
        }
    }

    pub(crate) fn set_members(&self, members: &BTreeMap<NodeId, Member>) {
        *lock(&self.members) = members.iter().map(|(id, at)| (*id, Peer::new(*id, at))).collect();
    }

    /// `peer` at its latest address. openraft keeps its links when a member's address changes.
    pub(super) fn latest(&self, peer: &Peer) -> Peer {
        lock(&self.members).get(&peer.id).unwrap_or(peer).clone()
    }

    pub(crate) async fn call(
        &self,
        peer: &Peer,
        request: Request,
        timeout: Duration,
    ) -> Result<Response, CallError> {
        self.call_as(self.folder.cluster().unwrap_or_default(), peer, request, timeout).await
    }

    async fn call_as(
        &self,
        cluster: ClusterId,
        peer: &Peer,
        request: Request,
        timeout: Duration,
    ) -> Result<Response, CallError> {
        let endpoint = peer.endpoint.as_ref().map_err(|cause| CallError::NotSent(cause.clone()))?;
        // A probe is how a node learns what another can read, so every release must understand it.
        let format = if request == Request::Probe { Format::V1 } else { self.replica.format() };
        let body = format::encode(format, &PeerMessage { cluster, target: peer.id, request });
        let timeout = timeout + TIME_PER_KIB * (body.len() >> 10) as u32;
        let request = self.http.request(Method::POST, endpoint, PATH, timeout);
        let mut request = request.header(FROM_HEADER, &self.name);
        if self.has_quorum.get().is_some_and(|has_quorum| has_quorum()) {
            request = request.header(QUORUM_HEADER, "1");
        }
        let request = request.header(READS_HEADER, Format::LATEST.number()).body(body);
        // openraft drops a heartbeat that is slow. Dropping the request would close its connection,
        // and a new one would make the next slower still. So it runs to its end in its own task.
        let exchange =
            tokio::spawn(async { Ok::<_, CallError>(send(request).await?.bytes().await?) });
        let bytes = exchange.await.map_err(|error| CallError::Unknown(error.to_string()))??;
        let PeerAnswer { wall, response } = format::decode(&bytes)
            .map_err(|error| CallError::Unknown(format!("{endpoint}: {error}")))?;
        // Anyone at that address answers a probe, and a stranger's clock has no say.
        if !matches!(&response, Response::Report(report) if report.id != peer.id) {
            lock(&self.clocks).record(peer.id, wall, self.folder.host.mono());
        }
        Ok(response)
    }

    /// Asks whoever is at the peer's address who it is.
    pub(crate) async fn probe(&self, peer: &Peer) -> Result<Report, CallError> {
        match self.call(peer, Request::Probe, PROBE_TIMEOUT).await? {
            Response::Report(report) => Ok(report),
            _ => Err(unexpected()),
        }
    }

    /// Binds a node to `cluster`, which this one need not belong to yet.
    pub(crate) async fn invite(&self, cluster: ClusterId, peer: &Peer) -> Result<(), CallError> {
        self.call_as(cluster, peer, Request::Join, 3 * PROBE_TIMEOUT).await.map(drop)
    }

    /// The cluster's time; `None` until a majority of `voters` has answered this node.
    pub(crate) fn now(&self, voters: &[NodeId]) -> Option<WallTime> {
        self.median(voters).map(|median| median.witnessed_by(None))
    }

    /// The same, before an agent has had its say.
    pub(crate) fn median(&self, voters: &[NodeId]) -> Option<Median> {
        self.with_clocks(|clocks, at| clocks.median(voters, at))
    }

    pub(crate) fn tie(&self, voters: &[NodeId], tolerance: Duration) -> Option<Tie> {
        self.with_clocks(|clocks, at| clocks.tie(voters, at, tolerance))
    }

    fn with_clocks<T>(&self, read: impl FnOnce(&ClusterTime, MonoTime) -> T) -> T {
        let (wall, mono) = (self.folder.host.wall(), self.folder.host.mono());
        let mut clocks = lock(&self.clocks);
        clocks.record(self.me, wall, mono);
        read(&clocks, mono)
    }

    /// How far a node's clock is ahead of the cluster's, in milliseconds.
    pub(crate) fn offset(&self, node: NodeId, voters: &[NodeId]) -> Option<i64> {
        let now = self.now(voters)?;
        Some(lock(&self.clocks).reading(node, self.folder.host.mono())?.offset_ms(now))
    }
}

pub(crate) fn unexpected() -> CallError {
    CallError::Unknown("a peer's answer does not fit the question".to_owned())
}
