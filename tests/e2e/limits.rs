//! Clients that take more than their share, against real processes.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{
    Cluster, Load, Run, TIME_LIMIT, flakelease, free_address, ids, request, wait_until,
};

/// Clients that keep a server waiting: silent, in their headers, and in their body.
const STALLS: [&str; 3] = [
    "",
    "GET /livez HTTP/1.1\r\nHost: local",
    "POST /v1/pools/default/leases HTTP/1.1\r\nContent-Length: 9\r\n\r\n{",
];

pub(crate) fn with_open_files(limit: u32, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.env_clear().args(["-c", &format!("ulimit -n {limit} && exec \"$@\""), "sh"]);
    shell.arg(command.get_program()).args(command.get_args());
    shell
}

pub(crate) fn stall(address: SocketAddr, sent: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(TIME_LIMIT)).unwrap();
    // The server may have made room already.
    let _ = stream.write_all(sent.as_bytes());
    stream
}

fn stall_many(address: SocketAddr, count: usize) -> Vec<TcpStream> {
    STALLS.iter().cycle().take(count).map(|sent| stall(address, sent)).collect()
}

#[test]
fn agents_keep_their_leases_while_others_meet_the_limits() {
    let mut cluster = Cluster::stopped(1);
    let node = cluster.node(0);
    node.start_as(with_open_files(128, &node.command()));
    let address = node.listen;
    cluster.cli("cluster init --first-boot").run().ok();
    let agent = cluster.agent().ttl(std::time::Duration::from_secs(6)).connect_blocking().unwrap();
    let load = Load::on(std::slice::from_ref(&agent));

    let _stalled = stall_many(address, 200);
    cluster.node(0).process().wait_for_log("limit of 64 connections");
    assert_eq!(ids(&cluster.cli("mint").run().ok()).len(), 1);

    let answer = cluster.node(0).acquire("default", json!({ "holder": "x".repeat(64 << 10) }));
    assert_eq!((answer.status, answer.code()), (413, "too_large"));
    let mut status = [0; 12];
    let long_header = format!("GET /livez HTTP/1.1\r\nCookie: {}\r\n\r\n", "x".repeat(32 << 10));
    stall(address, &long_header).read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 431");

    // The header timeout is longer than the TTL, so the agent must renew while this waits.
    assert_eq!(stall(address, STALLS[1]).read(&mut status).unwrap(), 0);
    load.finish();
    assert_eq!(agent.stats().acquisitions, 1);
}

#[test]
fn a_server_that_runs_out_of_files_makes_room_and_goes_on() {
    let (address, nobody) = (free_address(), free_address());
    let command = flakelease(&format!("sidecar --listen {address} --endpoints {nobody}"));
    // Its own files take over half of these, so they run out before the cap is reached.
    let mut sidecar = with_open_files(20, &command).start();
    sidecar.wait_for_log("listening");
    let _stalled: Vec<_> = (0..30).map(|_| stall(address, "")).collect();
    sidecar.wait_for_log("cannot accept");
    let url = format!("http://{address}/v1/ids?kind=ulid");
    wait_until("an answer", || request("GET", &url, Value::Null).is_ok());
}
