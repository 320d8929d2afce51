//! A server in front of each port of each node, which puts every request through the relay.

use std::collections::BTreeMap;
use std::future::pending;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use flakelease_common::net::client::HttpClient;
use flakelease_common::net::server::{Listener, Options, serve};
use flakelease_coordinator::simulation::wire::FROM_HEADER;
use futures_util::stream;

use super::certs::Certs;
use crate::mutex::lock;
use crate::network::Party;
use crate::rig::relay::{Broken, HttpReply, Port, Relay};

/// Longer than any caller waits.
const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(70);

/// Where each running node listens for clients, and for peers.
pub(super) type Addresses = Arc<Mutex<BTreeMap<Party, [SocketAddr; 2]>>>;

/// A real port of a node.
#[derive(Clone, Debug)]
pub(super) struct Upstream {
    pub node: Party,
    pub for_peers: bool,
    pub addresses: Addresses,
    pub certs: Certs,
    pub http: HttpClient,
}

/// Starts a proxy, which runs until the runtime ends, and gives its URL.
pub(super) fn open(relay: Relay<Upstream>) -> Result<String> {
    let Upstream { certs, for_peers, .. } = &relay.port;
    let listener = Listener::tcp("127.0.0.1:0")?;
    let url = certs.url(listener.local_addr().expect("a TCP listener has an address"));
    let options = Options { tls: certs.server(*for_peers)?, ..Options::default() };
    let router =
        Router::new().fallback(answer).layer(DefaultBodyLimit::disable()).with_state(relay);
    tokio::spawn(serve(listener, router, options, pending()));
    Ok(url)
}

async fn answer(State(mut relay): State<Relay<Upstream>>, head: Parts, body: Bytes) -> Response {
    if relay.port.for_peers {
        let number =
            |name: &header::HeaderValue| name.to_str().ok()?.strip_prefix('n')?.parse().ok();
        relay.from = head.headers.get(FROM_HEADER).and_then(number).map(Party::Node);
    }
    match relay.carry(head, body).await {
        Ok(reply) => reply.into_response(),
        Err(Broken::Refused) => StatusCode::BAD_GATEWAY.into_response(),
        // A body that fails makes the server drop the connection.
        Err(Broken::Reset | Broken::Silent) => {
            let reset = Err::<Bytes, _>(io::Error::from(io::ErrorKind::ConnectionReset));
            Body::from_stream(stream::iter([reset])).into_response()
        }
    }
}

impl Port for Upstream {
    async fn call(&self, mut head: Parts, body: Bytes) -> Result<HttpReply, Broken> {
        let ports = lock(&self.addresses).get(&self.node).copied().ok_or(Broken::Refused)?;
        let endpoint = self.certs.url(ports[usize::from(self.for_peers)]).parse();
        let endpoint = endpoint.map_err(|_| Broken::Refused)?;
        let path = head.uri.path_and_query().ok_or(Broken::Refused)?.as_str();
        head.headers.remove(header::HOST);
        head.headers.remove(header::CONNECTION);
        let request = self.http.request(head.method, &endpoint, path, UPSTREAM_TIMEOUT);
        let exchange = async {
            let response = request.headers(head.headers).body(body).send().await?;
            Ok((response.status(), response.headers().clone(), response.bytes().await?))
        };
        exchange.await.map_err(|_: reqwest::Error| Broken::Reset)
    }
}
