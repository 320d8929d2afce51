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
use flakelease_common::Lease;
use flakelease_common::protocol::{Acquire, ErrorBody, Release, Renew, Validity};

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
    serve: impl FnOnce(&mut Books) -> Option<Json<T>>,
) -> Response
where
    Json<T>: IntoResponse,
{
    let mut books = books.lock().unwrap();
    let shown = headers.get("authorization").map(|value| value.to_str().unwrap().to_owned());
    let error = match books.refusal.clone() {
        Some(refusal) => refusal,
        None if shown != books.bearer.as_ref().map(|token| format!("Bearer {token}")) => {
            ApiError::new(ErrorCode::Unauthorized, "unknown token")
        }
        None => match serve(&mut books) {
            Some(body) => return body.into_response(),
            None => ApiError::new(ErrorCode::LeaseClosed, "closed"),
        },
    };
    let status = StatusCode::from_u16(error.code.status()).unwrap();
    (status, Json::<ErrorBody>(error.into())).into_response()
}

/// Each lease gets lower workers than the one before, so that only the agent keeps its IDs rising.
async fn acquire(State(books): State<Shared>, headers: HeaderMap, ask: Json<Acquire>) -> Response {
    answer(&books, &headers, |books| {
        let index = books.acquired.iter().position(|known| known.token == ask.token);
        if let Some(index) = index {
            return books.open.get(&Epoch::new(index as u64 + 1)).cloned().map(Json);
        }
        books.acquired.push(ask.0.clone());
        let (epoch, count) = (books.acquired.len() as u32, ask.workers.unwrap_or(1));
        let mut lease = Lease::default();
        lease.epoch = Epoch::new(epoch.into());
        lease.workers = (0..count).map(|n| WorkerId::new(1000 - epoch * count + n)).collect();
        (lease.layout, lease.ttl_ms) = (books.layout, ask.ttl_ms.unwrap_or(600_000));
        (lease.not_before, lease.not_after) = (ask.now, ask.now + lease.ttl());
        books.open.insert(lease.epoch, lease.clone());
        Some(Json(lease))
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
        let lease = books.open.get_mut(&epoch)?;
        lease.not_after = lease.not_after.max(ask.now + lease.ttl());
        Some(Json(lease.clone()))
    })
}

async fn release(
    State(books): State<Shared>,
    Path((_, epoch)): Path<(String, Epoch)>,
    headers: HeaderMap,
    ask: Json<Release>,
) -> Response {
    answer(&books, &headers, |books| {
        books.open.remove(&epoch)?;
        books.released.push(ask.0);
        Some(Json(Validity::new(epoch, false)))
    })
}
