//! A stand-in for a node, for answers that no build of ours gives.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::free_address;

/// A server that gives one JSON answer to every `GET`. Dropping it stops it.
pub struct Mock {
    address: SocketAddr,
    stop: Arc<AtomicBool>,
}

impl Mock {
    pub fn answering(body: Value) -> Self {
        let (address, stop) = (free_address(), Arc::new(AtomicBool::new(false)));
        let (listener, stopped) = (TcpListener::bind(address).unwrap(), Arc::clone(&stop));
        let body = body.to_string();
        let answer = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\
             connection: close\r\n\r\n{body}",
            body.len()
        );
        std::thread::spawn(move || {
            let callers = listener.incoming().take_while(|_| !stopped.load(Ordering::Relaxed));
            for mut caller in callers.flatten() {
                let mut head = BufReader::new(&caller).lines().map_while(Result::ok);
                if head.any(|line| line.is_empty()) {
                    // The caller may have gone.
                    let _ = caller.write_all(answer.as_bytes());
                }
            }
        });
        Self { address, stop }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Mock {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        // Wakes the thread, which is waiting for a caller.
        let _ = TcpStream::connect(self.address);
    }
}
