//! Runs the agent's own HTTP clients with no socket, so that a trace has the bytes that they send,
//! and their reading of the bytes that come back.

use std::pin::pin;
use std::sync::{Arc, LazyLock, Mutex};
use std::task::{Context, Poll, Waker};

use flakelease_agent::simulation::{
    Client, CounterClient, CounterReply, CounterRequest, Reply, Request,
};
use flakelease_common::evidence::{EVIDENCE_HEADER, STAMP_HEADER};
use flakelease_common::net::client::{CallError, Credentials, Endpoint, HttpClient};
use flakelease_common::net::process::{Exchange, Network, Process};
use serde_json::{Value, json};

static HTTP: LazyLock<HttpClient> =
    LazyLock::new(|| HttpClient::new(&Credentials::default()).unwrap());

/// Notes one request, and answers it as a `reply` line says.
#[derive(Debug)]
struct Tap {
    answer: Value,
    seen: Arc<Mutex<Value>>,
}

impl Network for Tap {
    fn send(&self, request: reqwest::Request) -> Exchange {
        *self.seen.lock().unwrap() = json!({
            "method": request.method().as_str(),
            "path": request.url().path(),
            "evidence": request.headers().get(EVIDENCE_HEADER).map(|it| it.to_str().unwrap()),
            "body": str::from_utf8(request.body().unwrap().as_bytes().unwrap()).unwrap(),
        });
        let outcome = match self.answer["status"].as_u64().unwrap_or(0) {
            0 => Err(CallError::Unknown("no answer".into())),
            status => {
                let mut response = axum::http::Response::builder().status(status as u16);
                if let Some(stamp) = self.answer["stamp"].as_str() {
                    response = response.header(STAMP_HEADER, stamp);
                }
                let body = self.answer["body"].as_str().unwrap().to_owned();
                Ok(response.body(body).unwrap().into())
            }
        };
        Box::pin(std::future::ready(outcome))
    }
}

/// A lease request as it is sent, and what the client makes of `answer`.
pub(crate) fn lease(pool: &str, request: &Request, answer: &Value) -> (Value, Reply) {
    let mut client = Client::new(HTTP.clone(), endpoints(), pool);
    let (sent, exchange) = carry(client.send(request.clone()), answer);
    (sent, exchange.reply)
}

/// The same for a request about counters.
pub(crate) fn counter(request: &CounterRequest, answer: &Value) -> (Value, CounterReply) {
    let mut client = CounterClient::new(HTTP.clone(), endpoints());
    let (sent, exchange) = carry(client.send(request.clone()), answer);
    (sent, exchange.reply)
}

/// It is never dialled.
fn endpoints() -> Vec<Endpoint> {
    vec!["http://cluster.invalid".parse().unwrap()]
}

fn carry<F: Future>(exchange: F, answer: &Value) -> (Value, F::Output) {
    let seen = Arc::<Mutex<Value>>::default();
    let process = Process::new(Tap { answer: answer.clone(), seen: seen.clone() });
    match pin!(process.own(exchange)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => (seen.lock().unwrap().take(), output),
        Poll::Pending => unreachable!("the answer is in memory"),
    }
}
