//! Carries the keeper's requests over HTTP, and chooses the endpoint for each.

use flakelease_common::MonoTime;
use flakelease_common::net::client::{Endpoint, HttpClient, call};
use flakelease_common::protocol::{ErrorCode, Validity};

use super::message::{Call, Reply, Request};
use super::transport::{Endpoints, call_with_stamp, failure};
use crate::error::Failure;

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
    leases_path: String,
    endpoints: Endpoints,
    /// Each endpoint's latest failure, since the last success at any.
    failures: Vec<Option<Failure>>,
    /// Whether the next request moves on, because the last has had no useful answer.
    try_next: bool,
    /// When the request was made that last settled the choice of endpoint.
    chosen_by: MonoTime,
}

impl Client {
    /// `endpoints` is not empty, and `pool` is fit for a path.
    pub fn new(http: HttpClient, endpoints: Vec<Endpoint>, pool: &str) -> Self {
        Self {
            leases_path: format!("/v1/pools/{pool}/leases"),
            failures: vec![None; endpoints.len()],
            endpoints: Endpoints::new(http, endpoints),
            try_next: false,
            chosen_by: MonoTime::default(),
        }
    }

    /// Sends a request to the endpoint whose turn it is.
    pub fn send(&mut self, request: Request) -> impl Future<Output = Exchange> + use<> {
        let (is_retry, leases) = (std::mem::replace(&mut self.try_next, true), &self.leases_path);
        let mut post = |path: &str| self.endpoints.post(is_retry, path, request.evidence.as_ref());
        let http = match &request.call {
            Call::Acquire(body) => post(leases).json(body),
            Call::Renew(epoch, body) => post(&format!("{leases}/{epoch}/renew")).json(body),
            Call::Release(epoch, body) => post(&format!("{leases}/{epoch}/release")).json(body),
        };
        let endpoint = self.endpoints.current;
        async move {
            let answer = match request.call {
                Call::Release(..) => call::<Validity>(http).await.map(|_| Reply::Released),
                Call::Acquire(_) | Call::Renew(..) => {
                    call_with_stamp(http).await.map(|(lease, stamp)| Reply::Lease(lease, stamp))
                }
            };
            let reply = answer.unwrap_or_else(|error| Reply::Failed(failure(error)));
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
            self.endpoints.current = *endpoint;
            (self.try_next, self.chosen_by) = (false, request.sent);
        }
    }

    /// The failure to report, of those since the last success. A live node's refusal says more
    /// than that another node is down.
    pub(crate) fn likeliest_cause(&self) -> Option<Failure> {
        let failures = || self.failures.iter().flatten();
        let cluster_wide =
            self.failures[self.endpoints.current].iter().find(|it| is_cluster_wide(it));
        let refusal =
            cluster_wide.or_else(|| failures().find(|it| matches!(it, Failure::Refused(_))));
        refusal.cloned().or_else(|| {
            let causes = failures().map(Failure::to_string).collect::<Vec<_>>();
            (!causes.is_empty()).then(|| Failure::Unreachable(causes.join("; ")))
        })
    }

    /// The cause to give when no request has ended yet.
    pub(crate) fn no_answer(&self) -> Failure {
        self.endpoints.no_answer()
    }
}

/// Whether any other node would have said the same. A node that is cut off, or that has an older
/// token file, speaks only for itself.
fn is_cluster_wide(failure: &Failure) -> bool {
    use ErrorCode::{ClockSkew, LeaseClosed, NotYet, PoolExhausted, WrongToken};
    matches!(failure, Failure::Refused(error)
        if matches!(error.code, ClockSkew | LeaseClosed | NotYet | PoolExhausted | WrongToken))
}
