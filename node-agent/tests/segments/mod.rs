//! A server that grants any segment, with a gap before each.

use std::sync::atomic::{AtomicU64, Ordering};

use axum::routing::post;
use axum::{Json, Router};
use flakelease_agent::{Agent, Counter};
use flakelease_common::protocol::{Segment, TakeSegment};

/// A counter of a real agent. The server runs for as long as the runtime is kept.
pub(crate) fn counter() -> (Counter, tokio::runtime::Runtime) {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    let grant = async |Json(asked): Json<TakeSegment>| {
        Json(Segment::new(NEXT.fetch_add(asked.count + 5, Ordering::Relaxed), asked.count))
    };
    let router = Router::new()
        .route("/v1/counters/c/segments", post(grant))
        .route("/v1/evidence", post(async || "{}"));
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let builder = Agent::builder([listener.local_addr().unwrap().to_string()]).counters_only();
    runtime.spawn(axum::serve(listener, router).into_future());
    (builder.connect_blocking().unwrap().counter("c"), runtime)
}
