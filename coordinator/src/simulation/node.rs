//! A whole node with no sockets.

use std::sync::Arc;

use axum::Router;
use flakelease_common::net::client::HttpClient;
use tokio::task::JoinSet;

use super::wire::Holdings;
use super::{Apply, Host};
use crate::http::{self, Access};
use crate::service::Service;
use crate::{Node, NodeConfig, NodeError, running};

/// As a [`Node`], but the simulator hands each request to one of its routers. Start it, and call
/// it, from a task of a simulated process.
pub struct SimNode {
    /// What the client port serves.
    pub clients: Router,
    /// What the peer port serves.
    pub peers: Router,
    service: Arc<Service>,
    _tasks: JoinSet<()>,
}

impl SimNode {
    /// `urls` are those that it advertises to clients and to peers.
    pub async fn start(
        config: &NodeConfig,
        urls: [String; 2],
        http: HttpClient,
        host: Arc<dyn Host>,
        apply: Apply,
    ) -> Result<Self, NodeError> {
        let (service, _tasks) = running::start(config, urls, http, host, apply).await?;
        let access = || Access::new(None, false);
        let clients = http::client_router(service.clone(), access());
        Ok(Self { clients, peers: http::peer_router(service.clone(), access()), service, _tasks })
    }

    /// As [`Node::failed`].
    pub async fn failed(&self) -> NodeError {
        self.service.folder.failure.raised().await
    }

    /// As [`Node::is_leader`].
    pub fn is_leader(&self) -> bool {
        self.service.leads()
    }

    /// What its log holds.
    pub fn holdings(&self) -> Holdings {
        Holdings::of(&self.service)
    }
}

impl std::fmt::Debug for SimNode {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SimNode").field(&self.service.me).finish()
    }
}

impl Node {
    /// What its log holds.
    #[doc(hidden)]
    pub fn holdings(&self) -> Holdings {
        Holdings::of(&self.service)
    }
}
