//! Makes one Raft group of nodes that belong to none. Each step can be repeated.

use std::collections::{BTreeMap, BTreeSet};

use flakelease_common::net::client::{CallError, Endpoint};
use flakelease_common::protocol::ApiError;
use futures_util::future::try_join_all;
use openraft::errors::{InitializeError, RaftError};

use super::{QUORUM_TIMEOUT, Service, hex, unavailable};
use crate::api::{NodeAddress, NodeInfo};
use crate::limits::MAX_MEMBERS;
use crate::message::Change;
use crate::raft::peers::Peer;
use crate::records::{ClusterId, Member, NodeId};
use crate::refusal::{conflict, invalid};
use crate::table::{Op, check_name};
use crate::version::Format;

/// A cluster's ID comes from its founders' random identities, so that an interrupted
/// `cluster init` arrives at the same one when it is run again.
pub(crate) fn cluster_id(founders: impl IntoIterator<Item = NodeId>) -> ClusterId {
    founders.into_iter().fold(0, u64::wrapping_add)
}

impl NodeAddress {
    pub(crate) fn parse(&self) -> Result<(NodeId, Member), ApiError> {
        let id = u64::from_str_radix(&self.id, 16)
            .map_err(|_| invalid("a node's id is 16 hex digits, as `GET /v1/node` gives it"))?;
        check_name("node", &self.name)?;
        let url = |text| match Endpoint::parse(text, false) {
            Ok(endpoint) => Ok(endpoint.to_string()),
            Err(error) => Err(invalid(error.to_string())),
        };
        let (url, peer_url) = (url(&self.url)?, url(&self.peer_url)?);
        Ok((id, Member { name: self.name.clone(), url, peer_url }))
    }
}

impl Service {
    pub(crate) async fn node_info(&self) -> NodeInfo {
        let Member { name, url, peer_url } = self.me.clone();
        NodeInfo {
            node: NodeAddress { id: hex(self.peers.me), name, url, peer_url },
            cluster: self.folder.cluster().map(hex),
            initialised: self.replica.applied.read().await.table.limits().is_ok(),
        }
    }

    /// Starts the table, in the latest format if all the founders can read it.
    pub(crate) async fn init(&self, op: Op) -> Result<(), ApiError> {
        op.check()?;
        self.catch_up(QUORUM_TIMEOUT).await?;
        let is_new = self.local_table().await.limits().is_err();
        if is_new && self.survey().await?.values().all(|report| report.reads(Format::LATEST)) {
            self.change(Change::Upgrade).await?;
        }
        self.write(op).await.map(drop)
    }

    pub(crate) async fn found(&self, nodes: &[NodeAddress]) -> Result<(), ApiError> {
        let members =
            nodes.iter().map(NodeAddress::parse).collect::<Result<BTreeMap<_, _>, _>>()?;
        if !members.contains_key(&self.peers.me) || members.len() > MAX_MEMBERS {
            let name = &self.me.name;
            return Err(invalid(format!("list 1 to {MAX_MEMBERS} nodes, with {name} among them")));
        }
        let mut names = BTreeSet::new();
        if let Some(twin) = members.values().find(|member| !names.insert(&member.name)) {
            let name = &twin.name;
            return Err(invalid(format!("two nodes are named {name}: give each its own --name")));
        }
        let cluster = cluster_id(members.keys().copied());

        // All are checked before any is bound, so that a refusal leaves them all as they were.
        try_join_all(members.iter().map(|(id, member)| self.check_can_join(cluster, *id, member)))
            .await?;
        try_join_all(members.iter().map(|(id, member)| self.invite(cluster, *id, member))).await?;
        match self.raft.initialize(members).await {
            Ok(()) | Err(RaftError::APIError(InitializeError::NotAllowed(_))) => Ok(()),
            Err(error) => Err(unavailable(error.to_string())),
        }
    }

    /// Checks that the node answers at its peer URL, and is able and free to join `cluster`.
    pub(super) async fn check_can_join(
        &self,
        cluster: ClusterId,
        id: NodeId,
        member: &Member,
    ) -> Result<(), ApiError> {
        let report = self.peers.probe(&Peer::new(id, member)).await;
        let report = report.map_err(|error| self.cannot_reach(member, error))?;
        let Member { name, peer_url, .. } = member;
        if report.id != id {
            let other = report.member.name;
            return Err(conflict(format!(
                "node {name} advertises {peer_url} to its peers, but node {other} answers there: \
                 correct its --peer-advertise"
            )));
        }
        let format = self.replica.format();
        if !report.reads(format) {
            return Err(conflict(format!(
                "node {name} runs release {}, which cannot read this cluster's {format}: start it \
                 with the release that the members run",
                report.version
            )));
        }
        match report.cluster {
            Some(other) if other != cluster => Err(taken(name)),
            _ => Ok(()),
        }
    }

    pub(super) async fn invite(
        &self,
        cluster: ClusterId,
        id: NodeId,
        member: &Member,
    ) -> Result<(), ApiError> {
        let joined = self.peers.invite(cluster, &Peer::new(id, member)).await;
        joined.map_err(|error| self.cannot_reach(member, error))
    }

    pub(super) async fn join(&self, cluster: ClusterId) -> Result<(), ApiError> {
        let folder = self.folder.clone();
        match tokio::task::spawn_blocking(move || folder.join(cluster)).await {
            Ok(Ok(true)) => Ok(()),
            Ok(Ok(false)) => Err(taken(&self.me.name)),
            _ => Err(unavailable(format!("node {} cannot write its data folder", self.me.name))),
        }
    }

    fn cannot_reach(&self, member: &Member, error: CallError) -> ApiError {
        match error {
            CallError::Api(refusal) => refusal,
            other => unavailable(format!(
                "node {} cannot reach the peer port of node {}: {other}",
                self.me.name, member.name
            )),
        }
    }
}

fn taken(name: &str) -> ApiError {
    conflict(format!(
        "node {name} already belongs to another cluster: only a node with an empty data folder \
         can join"
    ))
}
