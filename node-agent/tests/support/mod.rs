//! A stand-in for a cluster: it grants whatever is asked, and can be told to misbehave.

// Each test file uses its own part of this.
#![allow(dead_code)]

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use flakelease_agent::{Agent, ApiError, Builder, Epoch, ErrorCode, Layout, WorkerId};
use flakelease_common::evidence::{EVIDENCE_HEADER, Evidence, STAMP_HEADER};
use flakelease_common::protocol::{Acquire, ErrorBody, Release, Renew, Validity};
use flakelease_common::{Lease, Token};

/// Longer than anything takes on a machine under load.
pub(crate) const LONG: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(crate) struct Books {
    pub(crate) layout: Layout,
    /// The answer to every request, while it is set.
    pub(crate) refusal: Option<ApiError>,
    /// The bearer token that requests need, if any.
    pub(crate) bearer: Option<String>,
    /// How long each renewal takes.
    pub(crate) delay: Duration,
    pub(crate) open: HashMap<Epoch, Lease>,
    pub(crate) acquired: Vec<Acquire>,
    pub(crate) released: Vec<Release>,
    pub(crate) refused: usize,
    /// Whether it stamps its answers and takes a next token, as a cluster of format 2 does.
    pub(crate) stamps: bool,
    /// So many requests with a next token are refused even so.
    pub(crate) old_node_answers: u32,
    /// The epoch under which the next renewal is adopted.
    pub(crate) adopt_as: Option<Epoch>,
    /// The tokens that each lease has had.
    pub(crate) tokens: HashMap<Epoch, Vec<Token>>,
    pub(crate) evidence: Vec<Evidence>,
}

impl Books {
    /// It changes with each new token.
    pub(crate) fn stamp(&self) -> String {
        format!("stamp-{}", self.tokens.values().flatten().count())
    }

    /// Checks that a request's tokens own an open lease, and takes up the next one.
    fn rotate(&mut self, epoch: Epoch, token: Token, next: Option<Token>) -> Result<(), ErrorCode> {
        if next.is_some() && (!self.stamps || self.old_node_answers > 0) {
            self.old_node_answers = self.old_node_answers.saturating_sub(1);
            return Err(ErrorCode::InvalidRequest);
        }
        let tokens = self.tokens.get_mut(&epoch).filter(|_| self.open.contains_key(&epoch));
        let tokens = tokens.ok_or(ErrorCode::LeaseClosed)?;
        match next {
            _ if tokens.ends_with(&[token]) => tokens.extend(next),
            Some(next) if tokens.ends_with(&[token, next]) => {}
            _ => return Err(ErrorCode::WrongToken),
        }
        Ok(())
    }
}

type Shared = Arc<Mutex<Books>>;

pub(crate) struct Mock {
    pub(crate) url: String,
    books: Shared,
    runtime: Option<tokio::runtime::Runtime>,
}

impl Mock {
    pub(crate) fn start() -> Self {
        let books = Shared::default();
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(1).enable_all().build().unwrap();
        let url = serve(&runtime, routes(&books));
        Self { url, books, runtime: Some(runtime) }
    }

    pub(crate) fn stamping() -> Self {
        let mock = Self::start();
        mock.books().stamps = true;
        mock
    }

    /// Another node of the same cluster, which takes `delay` longer over each renewal.
    pub(crate) fn slow_node(&self, delay: Duration) -> String {
        let slow = move |request: Request, next: Next| async move {
            if request.uri().path().ends_with("/renew") {
                tokio::time::sleep(delay).await;
            }
            next.run(request).await
        };
        serve(self.runtime.as_ref().unwrap(), routes(&self.books).layer(from_fn(slow)))
    }

    pub(crate) fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    pub(crate) fn refuse(&self, code: ErrorCode) {
        self.books().refusal = Some(ApiError::new(code, "the mock says no"));
    }

    pub(crate) fn builder(&self) -> Builder {
        Agent::builder([&self.url]).connect_timeout(LONG)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.runtime.take().unwrap().shutdown_background();
    }
}

fn routes(books: &Shared) -> Router {
    Router::new()
        .route("/v1/pools/{pool}/leases", post(acquire))
        .route("/v1/pools/{pool}/leases/{epoch}/renew", post(renew))
        .route("/v1/pools/{pool}/leases/{epoch}/release", post(release))
        .with_state(Arc::clone(books))
}

fn serve(runtime: &tokio::runtime::Runtime, router: Router) -> String {
    let (listener, url) = listen();
    listener.set_nonblocking(true).unwrap();
    runtime.spawn(async {
        axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await
    });
    url
}

/// A port that takes connections and, unless something is made to serve it, never answers.
pub(crate) fn listen() -> (std::net::TcpListener, String) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// A port that refuses connections, and that stays ours while the socket lives.
pub(crate) fn dead_port() -> (tokio::net::TcpSocket, String) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    (socket, url)
}

#[track_caller]
pub(crate) fn eventually(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < LONG, "the condition never came to hold");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Runs `serve` on the books, unless the request is to be refused.
fn answer<T>(
    books: &Shared,
    headers: &HeaderMap,
    serve: impl FnOnce(&mut Books) -> Result<Json<T>, ErrorCode>,
) -> Response
where
    Json<T>: IntoResponse,
{
    let mut books = books.lock().unwrap();
    let shown = headers.get("authorization").map(|value| value.to_str().unwrap().to_owned());
    let evidence = headers.get(EVIDENCE_HEADER).map(|value| value.to_str().unwrap());
    books.evidence.extend(evidence.map(|json| serde_json::from_str::<Evidence>(json).unwrap()));
    let error = match books.refusal.clone() {
        Some(refusal) => refusal,
        None if shown != books.bearer.as_ref().map(|token| format!("Bearer {token}")) => {
            ApiError::new(ErrorCode::Unauthorized, "unknown token")
        }
        None => match serve(&mut books) {
            Ok(body) if books.stamps => {
                return ([(STAMP_HEADER, books.stamp())], body).into_response();
            }
            Ok(body) => return body.into_response(),
            Err(code) => ApiError::new(code, "the books say no"),
        },
    };
    books.refused += 1;
    let status = StatusCode::from_u16(error.code.status()).unwrap();
    (status, Json::<ErrorBody>(error.into())).into_response()
}

/// Each lease gets lower workers than the one before, so that only the agent keeps its IDs rising.
async fn acquire(State(books): State<Shared>, headers: HeaderMap, ask: Json<Acquire>) -> Response {
    answer(&books, &headers, |books| {
        let index = books.acquired.iter().position(|known| known.token == ask.token);
        if let Some(index) = index {
            let epoch = Epoch::new(index as u64 + 1);
            books.rotate(epoch, ask.token, None).map_err(|_| ErrorCode::LeaseClosed)?;
            return Ok(Json(books.open[&epoch].clone()));
        }
        books.acquired.push(ask.0.clone());
        let (epoch, count) = (books.acquired.len() as u32, ask.workers.unwrap_or(1));
        let mut lease = Lease::default();
        lease.epoch = Epoch::new(epoch.into());
        lease.workers = (0..count).map(|n| WorkerId::new(1000 - epoch * count + n)).collect();
        (lease.layout, lease.ttl_ms) = (books.layout, ask.ttl_ms.unwrap_or(600_000));
        (lease.not_before, lease.not_after) = (ask.now, ask.now + lease.ttl());
        lease.holder = ask.holder.clone().unwrap_or_default();
        books.open.insert(lease.epoch, lease.clone());
        books.tokens.insert(lease.epoch, vec![ask.token]);
        Ok(Json(lease))
    })
}

async fn renew(
    State(books): State<Shared>,
    Path((_, epoch)): Path<(String, Epoch)>,
    headers: HeaderMap,
    ask: Json<Renew>,
) -> Response {
    let delay = books.lock().unwrap().delay;
    tokio::time::sleep(delay).await;
    answer(&books, &headers, |books| {
        books.rotate(epoch, ask.token, ask.next_token)?;
        let lease = books.open.get_mut(&epoch).unwrap();
        lease.not_after = lease.not_after.max(ask.now + lease.ttl());
        let mut lease = lease.clone();
        // The old epoch stays open, so that a retry is answered with the new one again.
        if let Some(adopted) = books.adopt_as.filter(|adopted| *adopted > epoch) {
            lease.epoch = adopted;
            books.open.entry(adopted).or_insert(lease.clone());
            let tokens = books.tokens[&epoch].clone();
            books.tokens.entry(adopted).or_insert(tokens);
        }
        Ok(Json(lease))
    })
}

async fn release(
    State(books): State<Shared>,
    Path((_, epoch)): Path<(String, Epoch)>,
    headers: HeaderMap,
    ask: Json<Release>,
) -> Response {
    answer(&books, &headers, |books| {
        books.rotate(epoch, ask.token, ask.next_token)?;
        books.open.remove(&epoch);
        books.released.push(ask.0);
        Ok(Json(Validity::new(epoch, false)))
    })
}
