//! Carries the requests about counters over HTTP, and chooses the endpoint for each.

use std::time::Duration;

use flakelease_common::net::client::{CallError, Endpoint, HttpClient};
use flakelease_common::protocol::{ApiError, ErrorCode};

use super::message::{CounterCall, CounterReply, CounterRequest};
use crate::error::Failure;
use crate::lease::transport::{self, Endpoints, call_with_stamp};

/// A request that has ended.
#[derive(Debug)]
pub struct Exchange {
    endpoint: usize,
    /// What was asked.
    pub request: CounterRequest,
    /// What came of it.
    pub reply: CounterReply,
}

/// Stays with an endpoint for as long as it answers, and moves to the next when it does not.
#[derive(Clone, Debug)]
pub struct Client {
    endpoints: Endpoints,
    /// Since when the endpoint in use has had a request to answer, and has answered none.
    silent_since: Option<tokio::time::Instant>,
    has_failed: bool,
}

impl Client {
    /// A node that has answered nothing for this long is left for the next.
    const SILENCE: Duration = Duration::from_millis(900);

    /// `endpoints` is not empty.
    pub fn new(http: HttpClient, endpoints: Vec<Endpoint>) -> Self {
        Self { endpoints: Endpoints::new(http, endpoints), silent_since: None, has_failed: false }
    }

    /// The counter's name is fit for a path.
    pub fn send(&mut self, request: CounterRequest) -> impl Future<Output = Exchange> + use<> {
        let is_silent = self.silent_since.is_some_and(|since| since.elapsed() >= Self::SILENCE);
        let moves_on = std::mem::take(&mut self.has_failed) || is_silent;
        if moves_on {
            self.silent_since = None;
        }
        self.silent_since.get_or_insert_with(tokio::time::Instant::now);
        let mut post =
            |path: &str| self.endpoints.post(moves_on, path, request.evidence().as_ref());
        let http = match &request.call {
            CounterCall::Take(name, body) => {
                post(&format!("/v1/counters/{name}/segments")).json(body)
            }
            CounterCall::Contact => post("/v1/evidence").json(&serde_json::Map::new()),
        };
        let endpoint = self.endpoints.current;
        async move {
            let answer = match request.call {
                CounterCall::Take(..) => {
                    let answer = call_with_stamp(http).await;
                    answer.map(|(segment, stamp)| CounterReply::Segment(segment, stamp))
                }
                CounterCall::Contact => {
                    let answer = call_with_stamp::<serde_json::Map<_, _>>(http).await;
                    answer.map(|(_, stamp)| CounterReply::Contacted(stamp))
                }
            };
            let reply = answer.unwrap_or_else(|error| CounterReply::Failed(failure(error)));
            Exchange { endpoint, request, reply }
        }
    }

    /// Learns from `exchange` where to send the next request.
    pub fn note(&mut self, Exchange { endpoint, reply, .. }: &Exchange) {
        use ErrorCode::{CounterExhausted, RateExceeded, UnknownCounter};
        if *endpoint == self.endpoints.current {
            // Any other node would have said the same of these. One that is cut off, or that has
            // an older token file, speaks only for itself.
            self.has_failed = match reply {
                CounterReply::Failed(Failure::Refused(error)) => {
                    !matches!(error.code, CounterExhausted | RateExceeded | UnknownCounter)
                }
                other => matches!(other, CounterReply::Failed(_)),
            };
            self.silent_since = None;
        }
    }

    /// The cause to give when no request has ended yet.
    pub(super) fn no_answer(&self) -> Failure {
        self.endpoints.no_answer()
    }
}

fn failure(error: CallError) -> Failure {
    match error {
        // Release 0.1.0 has no such route. This is what a later one says at format 1.
        CallError::Api(refusal) if refusal.code == ErrorCode::NotFound => {
            Failure::Refused(ApiError::new(
                ErrorCode::Conflict,
                "a counter needs format 2, and this node's release has only format 1: restart every \
                 member with a later one, and run `flakelease cluster upgrade`",
            ))
        }
        other => transport::failure(other),
    }
}
