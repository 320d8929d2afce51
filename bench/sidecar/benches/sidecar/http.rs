//! Servers on one thread each, and load on them over loopback HTTP with keep-alive. Linux only.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::{Duration, Instant};

use axum::serve::ListenerExt;
use flakelease_agent::Agent;
use flakelease_agent::sidecar::{Options, Sidecar};

pub const ROUND: Duration = Duration::from_millis(500);

type Serving = Pin<Box<dyn Future<Output = ()>>>;

pub struct Server {
    address: SocketAddr,
    /// The kernel's account of its thread.
    schedstat: PathBuf,
}

impl Server {
    pub fn start(bind: impl AsyncFnOnce() -> (SocketAddr, Serving) + Send + 'static) -> Self {
        let (sender, started) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                let (address, serving) = bind().await;
                let schedstat = Path::new("/proc/thread-self/schedstat").canonicalize().unwrap();
                sender.send(Self { address, schedstat }).unwrap();
                serving.await;
            });
        });
        started.recv().unwrap()
    }

    fn cpu_us(&self) -> f64 {
        let fields = std::fs::read_to_string(&self.schedstat).unwrap();
        fields.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e3
    }
}

/// Answers `path` with a constant.
pub async fn bare(path: &str) -> (SocketAddr, Serving) {
    let router = axum::Router::new().route(path, axum::routing::get(async || "1"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
    (address, Box::pin(async { axum::serve(listener, router).await.unwrap() }))
}

pub async fn sidecar(agent: Agent) -> (SocketAddr, Serving) {
    let mut options = Options::default();
    options.listen = Some(([127, 0, 0, 1], 0).into());
    let sidecar = Sidecar::bind(&options).unwrap();
    (sidecar.local_addr().unwrap(), Box::pin(sidecar.serve(agent, std::future::pending())))
}

pub struct Case<'a> {
    pub name: &'static str,
    pub server: &'a Server,
    pub path: &'static str,
    pub count: usize,
    pub connections: usize,
}

impl Case<'_> {
    /// Keeps one request in flight on each connection. Gives requests a second, and the server's
    /// CPU time for each.
    pub fn round(&self) -> [f64; 2] {
        let Self { server, path, count, connections, .. } = *self;
        let query = if count == 1 { String::new() } else { format!("?count={count}") };
        let request = format!("GET {path}{query} HTTP/1.1\r\nHost: {}\r\n\r\n", server.address);
        let connect = |_| BufReader::new(TcpStream::connect(server.address).unwrap());
        let mut streams: Vec<_> = (0..connections).map(connect).collect();
        let ask = |stream: &mut BufReader<TcpStream>| {
            stream.get_mut().write_all(request.as_bytes()).unwrap();
        };
        let (started, cpu_before) = (Instant::now(), server.cpu_us());
        let (mut answers, mut line, mut body) = (0.0, String::new(), Vec::new());
        streams.iter_mut().for_each(ask);
        loop {
            let last = started.elapsed() > ROUND;
            for stream in &mut streams {
                read_answer(stream, &mut line, &mut body);
                answers += 1.0;
                if !last {
                    ask(stream);
                }
            }
            if last {
                break;
            }
        }
        let rate = answers / started.elapsed().as_secs_f64();
        assert!(count == 1 || body.iter().filter(|&&byte| byte == b',').count() == count);
        [rate, (server.cpu_us() - cpu_before) / answers]
    }
}

fn read_answer(stream: &mut BufReader<TcpStream>, line: &mut String, body: &mut Vec<u8>) {
    line.clear();
    stream.read_line(line).unwrap();
    assert_eq!(line, "HTTP/1.1 200 OK\r\n");
    while line != "\r\n" {
        line.clear();
        assert_ne!(stream.read_line(line).unwrap(), 0, "the server hung up");
        if let Some(length) = line.strip_prefix("content-length: ") {
            body.resize(length.trim().parse().unwrap(), 0);
        }
    }
    stream.read_exact(body).unwrap();
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
