use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::routing::{get, post};
use flakelease_common::net::client::CallError;
use flakelease_common::net::server::{Json, Listener, Options, serve};
use flakelease_common::protocol::ErrorCode;
use tokio::io::AsyncWriteExt;
use tokio::sync::{Semaphore, oneshot};

use crate::support::{TIME_LIMIT, fetch, hello, open, plain, rest, start, until};

const WAIT: &str = "GET /wait HTTP/1.1\r\nconnection: close\r\n\r\n";
/// Clients that keep a server waiting: silent, in their headers, in their body, and between calls.
const STALLS: [&str; 4] = [
    "",
    "GET / HTTP/1.1\r\nhost: loc",
    "POST /body HTTP/1.1\r\ncontent-length: 9\r\n\r\n{",
    "GET / HTTP/1.1\r\n\r\n",
];

/// A router whose `/wait` adds a permit to the first semaphore, and answers when the second closes.
fn router() -> (Router, Arc<Semaphore>, Arc<Semaphore>) {
    let [entered, gate] = [0, 0].map(Semaphore::new).map(Arc::new);
    let shared = (entered.clone(), gate.clone());
    let wait = || async move {
        shared.0.add_permits(1);
        let _closed = shared.1.acquire().await;
    };
    let body = async |_: Json<serde_json::Value>| ();
    (hello().route("/wait", get(wait)).route("/body", post(body)), entered, gate)
}

#[tokio::test]
async fn stalled_clients_cannot_keep_a_newcomer_out() {
    let never = TIME_LIMIT * 2;
    let options = Options { max_connections: 4, header_timeout: never, ..Options::default() };
    for stall in STALLS {
        let (address, server) = start(router().0, options.clone());
        let mut stalled = Vec::new();
        for _ in 0..12 {
            stalled.push(open(address, stall).await);
        }
        fetch(&plain(), &server).await.unwrap();
        let oldest = rest(stalled.remove(0)).await;
        assert!(oldest.is_empty() || oldest.contains("hello"), "{oldest}");
    }
}

#[tokio::test]
async fn past_the_cap_a_newcomer_is_told_to_retry_and_work_goes_on() {
    let (router, entered, gate) = router();
    let (address, server) = start(router, Options { max_connections: 2, ..Options::default() });
    let working = [open(address, WAIT).await, open(address, WAIT).await];
    entered.acquire_many(2).await.unwrap().forget();
    let Err(CallError::Api(error)) = fetch(&plain(), &server).await else { panic!("no refusal") };
    assert_eq!((error.code, error.retry_after_ms), (ErrorCode::Overloaded, Some(1000)));
    gate.close();
    for stream in working {
        assert!(rest(stream).await.starts_with("HTTP/1.1 200"));
    }
    until(async || fetch(&plain(), &server).await.is_ok()).await;
}

#[tokio::test]
async fn timeouts_close_stalled_connections_and_spare_a_slow_handler() {
    let (router, entered, gate) = router();
    let brief = Duration::from_millis(400);
    let (address, _) =
        start(router.clone(), Options { header_timeout: brief, ..Options::default() });
    let (idling, _) = start(router, Options { idle_timeout: brief, ..Options::default() });
    let working = [open(address, WAIT).await, open(idling, WAIT).await];
    entered.acquire_many(2).await.unwrap().forget();
    let mut stalled = Vec::new();
    for (server, stall) in [address, address, idling, idling].into_iter().zip(STALLS) {
        stalled.push(open(server, stall).await);
    }
    for stream in stalled {
        assert!(!rest(stream).await.contains("400"));
    }
    gate.close();
    for stream in working {
        assert!(rest(stream).await.starts_with("HTTP/1.1 200"));
    }
}

#[tokio::test]
async fn shutdown_finishes_requests_but_not_for_ever() {
    for finishes in [true, false] {
        let (router, entered, gate) = router();
        let listener = Listener::tcp("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let shutdown_timeout = if finishes { TIME_LIMIT } else { Duration::from_millis(50) };
        let options = Options { shutdown_timeout, ..Options::default() };
        let (stop, stopped) = oneshot::channel::<()>();
        let server = tokio::spawn(serve(listener, router, options, async { _ = stopped.await }));
        let (silent, working) = (open(address, "").await, open(address, WAIT).await);
        entered.acquire().await.unwrap().forget();
        drop(stop);
        rest(silent).await;
        if finishes {
            gate.close();
        }
        assert_eq!(rest(working).await.starts_with("HTTP/1.1 200"), finishes);
        server.await.unwrap();
    }
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let first = Listener::tcp("127.0.0.1:0").unwrap();
    let error = Listener::tcp(first.to_string()).unwrap_err().to_string();
    assert!(error.contains(&first.to_string()) && error.contains("in use"), "{error}");
}

#[cfg(unix)]
#[tokio::test]
async fn only_a_dead_socket_file_is_replaced() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("socket");
    drop(std::os::unix::net::UnixListener::bind(&path).unwrap());
    let live = Listener::unix(&path).unwrap();
    assert!(Listener::unix(&path).unwrap_err().to_string().contains("in use"));
    drop(live);
    assert!(!path.exists());
    std::fs::write(&path, "precious").unwrap();
    Listener::unix(&path).unwrap_err();
    assert_eq!(std::fs::read(&path).unwrap(), b"precious");
}

#[tokio::test]
async fn a_client_that_closes_its_sending_side_still_gets_its_answer() {
    let (router, entered, gate) = router();
    let (address, server) = start(router, Options::default());
    let mut stream = open(address, WAIT).await;
    entered.acquire().await.unwrap().forget();
    stream.shutdown().await.unwrap();
    // By the end of another exchange, the server has seen that.
    fetch(&plain(), &server).await.unwrap();
    gate.close();
    assert!(rest(stream).await.starts_with("HTTP/1.1 200"));
}

#[tokio::test]
async fn pipelined_requests_take_turns_with_other_work() {
    const REQUESTS: usize = 50;
    let turns = Arc::new(AtomicUsize::new(0));
    let counter = turns.clone();
    tokio::spawn(async move {
        loop {
            counter.fetch_add(1, Relaxed);
            tokio::task::yield_now().await;
        }
    });
    let router =
        Router::new().route("/", get(async move || format!("turn {}\n", turns.load(Relaxed))));
    let (address, _) = start(router, Options::default());
    let requests = "GET / HTTP/1.1\r\n\r\n".repeat(REQUESTS - 1)
        + "GET / HTTP/1.1\r\nconnection: close\r\n\r\n";
    let answers = rest(open(address, &requests).await).await;
    let turns: BTreeSet<_> = answers.lines().filter(|line| line.starts_with("turn")).collect();
    // hyper polls a handler twice before it gives up its turn.
    assert!(turns.len() >= REQUESTS / 2, "{turns:?}");
}
