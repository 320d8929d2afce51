//! The sidecar beside a bare axum handler, over loopback HTTP with keep-alive. Linux only.
//!
//! Each server has one thread, and the load has another. The agent is the real generator, with
//! one worker of the `twitter` layout, under a lease that needs no cluster.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::time::{Duration, Instant};

use axum::serve::ListenerExt;
use flakelease_agent::sidecar::{Options, Sidecar};

const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(500);

type Serving = Pin<Box<dyn Future<Output = ()>>>;

struct Server {
    address: SocketAddr,
    /// The kernel's account of its thread.
    schedstat: PathBuf,
}

impl Server {
    fn start(bind: impl AsyncFnOnce() -> (SocketAddr, Serving) + Send + 'static) -> Self {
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

async fn bare() -> (SocketAddr, Serving) {
    let router = axum::Router::new().route("/v1/ids", axum::routing::get(async || "1"));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
    (address, Box::pin(async { axum::serve(listener, router).await.unwrap() }))
}

async fn sidecar() -> (SocketAddr, Serving) {
    let mut options = Options::default();
    options.listen = Some(([127, 0, 0, 1], 0).into());
    let sidecar = Sidecar::bind(&options).unwrap();
    let agent = flakelease_agent::testing::agent();
    (sidecar.local_addr().unwrap(), Box::pin(sidecar.serve(agent, std::future::pending())))
}

struct Case<'a> {
    name: &'static str,
    server: &'a Server,
    count: usize,
    connections: usize,
}

impl Case<'_> {
    /// Keeps one request in flight on each connection. Gives requests a second, and the server's
    /// CPU time for each.
    fn round(&self) -> [f64; 2] {
        let Self { server, count, connections, .. } = *self;
        let query = if count == 1 { String::new() } else { format!("?count={count}") };
        let request = format!("GET /v1/ids{query} HTTP/1.1\r\nHost: {}\r\n\r\n", server.address);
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

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn main() {
    let (bare, sidecar) = (Server::start(bare), Server::start(sidecar));
    let cases = [
        Case { name: "bare axum handler", server: &bare, count: 1, connections: 32 },
        Case { name: "sidecar, single IDs", server: &sidecar, count: 1, connections: 32 },
        Case { name: "sidecar, batches of 1,000", server: &sidecar, count: 1000, connections: 1 },
        Case { name: "sidecar, batches of 1,000", server: &sidecar, count: 1000, connections: 8 },
    ];
    // The cases take turns, so that a change in the machine's load falls on all of them.
    let rounds: Vec<_> = (0..ROUNDS).map(|_| cases.each_ref().map(Case::round)).collect();

    println!("| server | connections | requests/s | M IDs/s | server CPU per request, µs |");
    println!("|---|--:|--:|--:|--:|");
    for (index, Case { name, count, connections, .. }) in cases.iter().enumerate() {
        let [rate, cpu] = [0, 1].map(|at| median(rounds.iter().map(|round| round[index][at])));
        let ids = rate * *count as f64 / 1e6;
        println!("| {name} | {connections} | {rate:.0} | {ids:.2} | {cpu:.1} |");
    }
    let [rate, cpu] = [0, 1].map(|at| median(rounds.iter().map(|r| r[1][at] / r[0][at])) * 100.0);
    println!(
        "\nSingle IDs come at {rate:.0}% of the bare handler's rate, for {cpu:.0}% of its CPU."
    );
    println!("Each figure is the median of {ROUNDS} rounds of {ROUND:?}.");
}
