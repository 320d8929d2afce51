//! Stands in front of every port of every node. It cuts, delays, loses and repeats messages, and
//! records each request about a lease with its answer, even if the caller never gets it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use flakelease_agent::simulation::Call as AgentCall;
use flakelease_common::Lease;
use flakelease_common::evidence::{EVIDENCE_HEADER, Evidence};
use flakelease_common::net::client::{Endpoint, HttpClient};
use flakelease_common::protocol::{ErrorBody, Validity};
use rand::RngExt;
use serde_json::from_slice;
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::state::Shared;
use crate::POOL;
use crate::history::{Call, CallResult, Request};
use crate::network::{Party, Transit};

/// Longer than any caller waits.
const UPSTREAM_TIMEOUT: Duration = Duration::from_secs(60);

/// Who connects to a proxy.
#[derive(Clone, Copy, Debug)]
pub(super) enum Caller {
    /// Other nodes, each naming itself in a header.
    Peers,
    Agent(u8),
    /// No fault touches an operator's connection.
    Operator,
}

struct Proxy {
    node: u8,
    caller: Caller,
    shared: Arc<Shared>,
    http: HttpClient,
}

type HttpReply = (StatusCode, HeaderMap, Bytes);

/// Starts a proxy, which runs until the runtime ends, and gives its URL.
pub(super) async fn open(
    node: u8,
    caller: Caller,
    shared: &Arc<Shared>,
    http: &HttpClient,
) -> Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let proxy = Arc::new(Proxy { node, caller, shared: Arc::clone(shared), http: http.clone() });
    let router = Router::new().fallback(relay).layer(DefaultBodyLimit::disable()).with_state(proxy);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    tokio::spawn(axum::serve(listener, router).into_future());
    Ok(url)
}

async fn relay(State(proxy): State<Arc<Proxy>>, head: Parts, body: Bytes) -> Response {
    let node = Some(Party::Node(proxy.node));
    let sender = match proxy.caller {
        Caller::Peers => head.headers.get("flakelease-from").and_then(|name| {
            Some(Party::Node(name.to_str().ok()?.strip_prefix('n')?.parse().ok()?))
        }),
        Caller::Agent(slot) => Some(Party::Agent(slot)),
        Caller::Operator => None,
    };
    let evidence = head.headers.get(EVIDENCE_HEADER);
    let evidence = evidence.and_then(|header| from_slice::<Evidence>(header.as_bytes()).ok());
    let call = about_lease(&head, &body).map(|request| Call {
        evidence: evidence.as_ref().map(Into::into),
        ..Call::new(request, proxy.shared.stopwatch.now())
    });
    let deliver = |delay| {
        let (proxy, head, body) = (Arc::clone(&proxy), head.clone(), body.clone());
        let index = call.clone().map(|call| proxy.record(call));
        async move {
            pause(delay).await;
            let reply = proxy.forward(head, body).await?;
            index.inspect(|index| proxy.record_answer(*index, &reply));
            Some(reply)
        }
    };

    let there = proxy.transit(sender, node);
    if !there.lost {
        if let Some(later) = there.copy {
            tokio::spawn(deliver(there.delay + later));
        }
        // A task of its own arrives even after its sender has given up or died. Were every
        // message one, a proxy that fell behind would never catch up.
        let reply = if call.is_some() || !there.delay.is_zero() {
            tokio::spawn(deliver(there.delay)).await.ok().flatten()
        } else {
            deliver(there.delay).await
        };
        let Some(reply) = reply else { return StatusCode::BAD_GATEWAY.into_response() };
        let back = proxy.transit(node, sender);
        if !back.lost {
            pause(back.delay).await;
            return reply.into_response();
        }
    }
    // Silence, and in the end a broken connection.
    let silence = Duration::from_millis(proxy.shared.state().rng.random_range(0..1500));
    sleep(silence).await;
    StatusCode::GATEWAY_TIMEOUT.into_response()
}

async fn pause(delay: Duration) {
    if !delay.is_zero() {
        sleep(delay).await;
    }
}

impl Proxy {
    fn transit(&self, from: Option<Party>, to: Option<Party>) -> Transit {
        let state = &mut *self.shared.state();
        let carry = |(from, to)| state.network.carry(from, to, &mut state.rng);
        from.zip(to).map(carry).unwrap_or_default()
    }

    async fn forward(&self, mut head: Parts, body: Bytes) -> Option<HttpReply> {
        let (client, peer) = *self.shared.state().addresses.get(&self.node)?;
        let address = if matches!(self.caller, Caller::Peers) { peer } else { client };
        let endpoint = Endpoint::parse(&address.to_string(), false).ok()?;
        let path = head.uri.path_and_query()?.as_str();
        head.headers.remove(header::HOST);
        let request = self.http.request(head.method, &endpoint, path, UPSTREAM_TIMEOUT);
        let response = request.headers(head.headers).body(body).send().await.ok()?;
        Some((response.status(), response.headers().clone(), response.bytes().await.ok()?))
    }

    fn record(&self, call: Call) -> usize {
        let calls = &mut self.shared.state().history.calls;
        calls.push(call);
        calls.len() - 1
    }

    fn record_answer(&self, index: usize, (status, _, body): &HttpReply) {
        let call = &mut self.shared.state().history.calls[index];
        call.answered = self.shared.stopwatch.now();
        let validity = |v: Validity| if v.open { CallResult::Open } else { CallResult::Closed };
        let answer = match call.request {
            _ if !status.is_success() => {
                from_slice(body).map(|ErrorBody { error, .. }| error.code.into())
            }
            Request::Acquire { .. } | Request::Renew { .. } => {
                from_slice(body).map(|lease: Lease| (&lease).into())
            }
            Request::Release { .. } | Request::Revoke { .. } => Ok(CallResult::Closed),
            Request::Validate { .. } => from_slice(body).map(validity),
        };
        call.answer = answer.unwrap_or(CallResult::Unknown);
    }
}

fn about_lease(head: &Parts, body: &[u8]) -> Option<Request> {
    let path = head.uri.path().strip_prefix("/v1/pools/")?.strip_prefix(POOL)?;
    let steps: Vec<_> = path.strip_prefix("/leases")?.split('/').skip(1).collect();
    let epoch = || steps[0].parse().ok();
    Request::of(&match (&head.method, steps.as_slice()) {
        (&Method::POST, []) => AgentCall::Acquire(from_slice(body).ok()?),
        (&Method::POST, [_, "renew"]) => AgentCall::Renew(epoch()?, from_slice(body).ok()?),
        (&Method::POST, [_, "release"]) => AgentCall::Release(epoch()?, from_slice(body).ok()?),
        (&Method::GET, [_]) => return Some(Request::Validate { epoch: epoch()? }),
        (&Method::DELETE, [_]) => return Some(Request::Revoke { epoch: epoch()? }),
        _ => return None,
    })
}
