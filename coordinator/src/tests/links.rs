//! Links between nodes that can be slow, can break, or can lose one node's answers.

use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::sleep;

use crate::NodeConfig;
use crate::message::FROM_HEADER;

#[derive(Default)]
pub(super) struct Links {
    pub(super) round_trip_ms: AtomicU64,
    /// This node's messages arrive, and each connection is then reset in place of the answer.
    pub(super) deaf: Mutex<Option<String>>,
    /// No message of the node of this name reaches this peer port.
    pub(super) cuts: Mutex<Vec<(String, String)>>,
    /// The connections that have been made.
    pub(super) opened: AtomicU64,
    /// The bytes that have been carried, in both directions.
    pub(super) carried: AtomicU64,
    /// Unless it is zero, a connection breaks once it has carried this much.
    pub(super) breaks_after: AtomicU64,
    /// Unless it is zero, the rate of each connection.
    pub(super) bytes_per_ms: AtomicU64,
}

impl Links {
    /// Puts a proxy in front of a node's peer port.
    pub(super) fn attach(self: &Arc<Self>, config: &mut NodeConfig) {
        let back = std::net::TcpListener::bind(&config.peer_listen).unwrap();
        config.peer_listen = back.local_addr().unwrap().to_string();
        config.peer_advertise = Some(self.proxy(&config.peer_listen));
    }

    /// Gives the address of a new proxy for `back`.
    pub(super) fn proxy(self: &Arc<Self>, back: &str) -> String {
        let front = std::net::TcpListener::bind((back.split(':').next().unwrap(), 0)).unwrap();
        front.set_nonblocking(true).unwrap();
        let (front, back) = (TcpListener::from_std(front).unwrap(), back.to_owned());
        let (address, links) = (front.local_addr().unwrap(), self.clone());
        tokio::spawn(async move {
            while let Ok((near, _)) = front.accept().await {
                links.opened.fetch_add(1, SeqCst);
                tokio::spawn(links.clone().carry(near, back.clone()));
            }
        });
        address.to_string()
    }

    /// Counts bytes into one connection's `total`, and holds them up or breaks the connection.
    async fn meter(&self, bytes: usize, total: &mut u64) -> io::Result<()> {
        *total += bytes as u64;
        if (1..*total).contains(&self.breaks_after.load(SeqCst)) {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        self.carried.fetch_add(bytes as u64, SeqCst);
        if let Some(ms) = (bytes as u64).checked_div(self.bytes_per_ms.load(SeqCst)) {
            sleep(Duration::from_millis(ms)).await;
        }
        Ok(())
    }

    /// A connection takes two round trips to open, as with TLS.
    async fn carry(self: Arc<Self>, mut near: TcpStream, back: String) -> io::Result<()> {
        let hop = || sleep(Duration::from_millis(self.round_trip_ms.load(SeqCst) / 2));
        for _ in 0..4 {
            hop().await;
        }
        let mut far = TcpStream::connect(&back).await?;
        let (mut asked, mut answered) = (Vec::with_capacity(1 << 16), Vec::with_capacity(1 << 16));
        let (mut first_request, mut total) = (None::<String>, 0);
        loop {
            tokio::select! {
                read = near.read_buf(&mut asked) => if read? > 0 {
                    first_request.get_or_insert_with(|| String::from_utf8_lossy(&asked).into_owned());
                    let cuts = self.cuts.lock().unwrap().clone();
                    if cuts.iter().any(|(from, to)| *to == back && is_from(from, &first_request)) {
                        return Ok(());
                    }
                    hop().await;
                    self.meter(asked.len(), &mut total).await?;
                    far.write_all(&asked).await?;
                    asked.clear();
                } else {
                    return Ok(());
                },
                read = far.read_buf(&mut answered) => {
                    let deaf = self.deaf.lock().unwrap().clone();
                    if read? == 0 || deaf.is_some_and(|name| is_from(&name, &first_request)) {
                        return Ok(());
                    }
                    hop().await;
                    self.meter(answered.len(), &mut total).await?;
                    near.write_all(&answered).await?;
                    answered.clear();
                }
            }
        }
    }
}

fn is_from(name: &str, request: &Option<String>) -> bool {
    request.as_ref().is_some_and(|request| request.contains(&format!("{FROM_HEADER}: {name}")))
}
