//! Carries the keeper's requests over HTTP, and chooses the endpoint for each.

use std::time::Duration;

use flakelease_common::MonoTime;
use flakelease_common::evidence::{EVIDENCE_HEADER, STAMP_HEADER, Stamp};
use flakelease_common::net::client::{
    CallError, Endpoint, HttpClient, Method, RequestBuilder, call, send,
};
use flakelease_common::protocol::{ErrorCode, Validity};

use super::message::{Call, Reply, Request};
use crate::error::Failure;

/// Long enough to hear a coordinator say that it has no quorum. The keeper asks elsewhere sooner.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(6);
/// Far more than any lease takes. It bounds what a server that is not ours can make us hold.
const MAX_LEASE_BYTES: usize = 1 << 20;

/// A request that has ended.
#[derive(Debug)]
pub struct Exchange {
    endpoint: usize,
    /// What was asked.
    pub request: Request,
    /// What came of it.
    pub reply: Reply,
}

/// Stays with an endpoint for as long as it answers, and moves to the next when it does not.
#[derive(Clone, Debug)]
pub struct Client {
    http: HttpClient,
    leases_path: String,
    endpoints: Vec<Endpoint>,
    /// Each endpoint's latest failure, since the last success at any.
    failures: Vec<Option<Failure>>,
    current: usize,
    /// Whether the next request moves on, because `current` has given no useful answer to its last.
    try_next: bool,
    /// When the request was made that last settled the choice of endpoint.
    chosen_by: MonoTime,
}

impl Client {
    /// `endpoints` is not empty, and `pool` is fit for a path.
    pub fn new(http: HttpClient, endpoints: Vec<Endpoint>, pool: &str) -> Self {
        assert!(!endpoints.is_empty(), "a client needs an endpoint");
        Self {
            http,
            leases_path: format!("/v1/pools/{pool}/leases"),
            failures: vec![None; endpoints.len()],
            endpoints,
            current: 0,
            try_next: false,
            chosen_by: MonoTime::default(),
        }
    }

    /// Sends a request to the endpoint whose turn it is.
    pub fn send(&mut self, request: Request) -> impl Future<Output = Exchange> + use<> {
        let is_retry = self.try_next;
        if is_retry {
            self.current = (self.current + 1) % self.endpoints.len();
        }
        self.try_next = true;
        let (endpoint, leases) = (self.current, &self.leases_path);
        let post = |path: &str| {
            self.http.request(Method::POST, &self.endpoints[endpoint], path, REQUEST_TIMEOUT)
        };
        let http = match &request.call {
            Call::Acquire(body) => post(leases).json(body),
            Call::Renew(epoch, body) => post(&format!("{leases}/{epoch}/renew")).json(body),
            Call::Release(epoch, body) => post(&format!("{leases}/{epoch}/release")).json(body),
        };
        // A TCP balancer chooses a node once for each connection, and that node may be the trouble.
        let http = if is_retry { http.header("connection", "close") } else { http };
        let http = match &request.evidence {
            Some(evidence) => http.header(EVIDENCE_HEADER, evidence.to_header()),
            None => http,
        };
        async move {
            let answer = match request.call {
                Call::Release(..) => call::<Validity>(http).await.map(|_| Reply::Released),
                Call::Acquire(_) | Call::Renew(..) => {
                    let answer = call_with_stamp(http, |body| serde_json::from_slice(body)).await;
                    answer.map(|(lease, stamp)| Reply::Lease(lease, stamp))
                }
            };
            let reply = answer.unwrap_or_else(|error| match error {
                CallError::Api(refusal) => Reply::Failed(Failure::Refused(refusal)),
                other => Reply::Failed(Failure::Unreachable(other.to_string())),
            });
            Exchange { endpoint, request, reply }
        }
    }

    /// Learns from `exchange` where to send the next request. A node whose answers are not
    /// `prompt`, or that another has overtaken, cannot keep a lease alive.
    pub fn note(&mut self, Exchange { endpoint, request, reply }: &Exchange, prompt: bool) {
        match reply {
            Reply::Failed(failure) => self.failures[*endpoint] = Some(failure.clone()),
            Reply::Lease(..) | Reply::Released => self.failures.fill(None),
        }
        let useful = !matches!(reply, Reply::Failed(failure) if !is_cluster_wide(failure));
        if useful && prompt && request.sent >= self.chosen_by {
            (self.current, self.try_next, self.chosen_by) = (*endpoint, false, request.sent);
        }
    }

    /// The failure to report, of those since the last success. A live node's refusal says more
    /// than that another node is down.
    pub(crate) fn likeliest_cause(&self) -> Option<Failure> {
        let failures = || self.failures.iter().flatten();
        let cluster_wide = self.failures[self.current].iter().find(|it| is_cluster_wide(it));
        let refusal =
            cluster_wide.or_else(|| failures().find(|it| matches!(it, Failure::Refused(_))));
        refusal.cloned().or_else(|| {
            let causes = failures().map(Failure::to_string).collect::<Vec<_>>();
            (!causes.is_empty()).then(|| Failure::Unreachable(causes.join("; ")))
        })
    }

    /// The cause to give when no request has ended yet.
    pub(crate) fn no_answer(&self) -> Failure {
        no_answer(&self.endpoints)
    }
}

pub(crate) fn no_answer(endpoints: &[Endpoint]) -> Failure {
    let endpoints = endpoints.iter().map(Endpoint::as_str).collect::<Vec<_>>().join(", ");
    Failure::Unreachable(format!("no answer from {endpoints}; check that the cluster is up"))
}

/// Like [`call`], but keeps the answer's stamp.
pub(crate) async fn call_with_stamp<T>(
    request: RequestBuilder,
    parse: impl FnOnce(&[u8]) -> serde_json::Result<T>,
) -> Result<(T, Option<Stamp>), CallError> {
    let mut response = send(request).await?;
    let stamp = response.headers().get(STAMP_HEADER).and_then(|value| value.to_str().ok());
    let stamp = stamp.map(|text| Stamp(text.into()));
    let mut body = Vec::new();
    while body.len() <= MAX_LEASE_BYTES
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    parse(&body).map(|answer| (answer, stamp)).map_err(|error| {
        let server = response.url().origin().ascii_serialization();
        CallError::Unknown(format!(
            "{server} answered with an unexpected body ({error}); check that it is a flakelease \
             node's client port"
        ))
    })
}

/// Whether any other node would have said the same. A node that is cut off, or that has an older
/// token file, speaks only for itself.
fn is_cluster_wide(failure: &Failure) -> bool {
    use ErrorCode::{ClockSkew, LeaseClosed, NotYet, PoolExhausted, WrongToken};
    matches!(failure, Failure::Refused(error)
        if matches!(error.code, ClockSkew | LeaseClosed | NotYet | PoolExhausted | WrongToken))
}
