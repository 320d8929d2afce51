//! Slower disks and links than this machine has, for any server.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

const SYNCS: &str = "fsync,fdatasync";

#[derive(Clone, Copy, Default)]
pub struct Conditions {
    /// Added to each sync.
    pub sync: Duration,
    /// Added to each exchange between two nodes.
    pub round_trip: Duration,
}

impl Conditions {
    pub fn new(sync_ms: u64, round_trip_ms: u64) -> Self {
        let [sync, round_trip] = [sync_ms, round_trip_ms].map(Duration::from_millis);
        Self { sync, round_trip }
    }

    /// strace stops the server at its syncs and nowhere else. A preloaded library would miss Go's.
    pub fn command(self, server: impl AsRef<OsStr>) -> Command {
        if self.sync.is_zero() {
            return Command::new(server);
        }
        let delay = format!("inject={SYNCS}:delay_exit={}", self.sync.as_micros());
        let mut strace = Command::new("strace");
        // With -D the server is this process's child, and so can be killed and measured.
        strace.args(["-D", "-f", "--seccomp-bpf", "-qq", "-o", "/dev/null", "-e", "signal=none"]);
        strace.args(["-e", &format!("trace={SYNCS}"), "-e", &delay]).arg(server);
        strace
    }

    /// The address at which other nodes are to reach `port`.
    pub fn link_to(self, port: SocketAddr) -> io::Result<SocketAddr> {
        if self.round_trip.is_zero() {
            return Ok(port);
        }
        let (front, one_way) = (TcpListener::bind("127.0.0.1:0")?, self.round_trip / 2);
        let address = front.local_addr();
        let link = move |near: TcpStream| {
            let far = TcpStream::connect(port)?;
            carry(near.try_clone()?, far.try_clone()?, one_way)?;
            carry(far, near, one_way)
        };
        spawn(move || front.incoming().flatten().for_each(|near| drop(link(near))));
        address
    }
}

/// Delays each piece, with no limit on how many are under way.
fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let (pieces, under_way) = mpsc::channel::<(Instant, Vec<u8>)>();
    spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let _ = pieces.send((Instant::now() + delay, buffer[..length].to_vec()));
        }
    });
    spawn(move || {
        let _ = under_way.iter().try_for_each(|(due, piece)| {
            sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&piece)
        });
        to.shutdown(Shutdown::Both)
    });
    Ok(())
}
