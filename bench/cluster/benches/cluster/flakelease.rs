//! Three `flakelease serve` processes with their default settings, and an HTTP client.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use flakelease_common::protocol::{Acquire, Renew};
use flakelease_common::{Clock, SystemClock, Token, WallTime};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Method, Request};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;

use crate::load::Client;
use crate::processes::{NODES, Processes};

const LEASES: &str = "/v1/pools/fleet/leases";

fn binary() -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("FLAKELEASE") {
        return Ok(path.into());
    }
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--release", "--message-format", "json-render-diagnostics"]);
    let output = build.current_dir(root).stderr(std::process::Stdio::inherit()).output()?;
    ensure!(output.status.success(), "cannot build flakelease");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let path = |message: serde_json::Value| message["executable"].as_str().map(PathBuf::from);
    messages.flatten().filter_map(path).last().context("cargo built no binary")
}

pub fn start() -> Result<Processes> {
    let (binary, mut cluster) = (binary()?, Processes::new()?);
    for node in 0..NODES {
        let mut serve = Command::new(&binary);
        serve.args(["serve", "--listen", &cluster.client[node].to_string()]);
        serve.args(["--peer-listen", &cluster.peer[node].to_string()]);
        serve.arg("--data-dir").arg(cluster.data_dir(node));
        cluster.spawn(serve)?;
    }
    let endpoints: Vec<_> = cluster.client.iter().map(ToString::to_string).collect();
    for words in ["cluster init --first-boot", "pool create fleet --layout sonyflake"] {
        let mut command = Command::new(&binary);
        let output =
            command.args(words.split(' ')).args(["--endpoints", &endpoints.join(",")]).output()?;
        ensure!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(cluster)
}

pub struct Http(SendRequest<Full<Bytes>>);

pub struct Held {
    token: Token,
    renew_path: String,
    pub not_after: WallTime,
}

#[derive(Deserialize)]
struct Granted {
    epoch: u64,
    not_after_ms: WallTime,
}

impl Http {
    async fn call<T: DeserializeOwned>(
        &mut self,
        method: Method,
        path: &str,
        body: Vec<u8>,
    ) -> Result<T> {
        let request = Request::builder().method(method).uri(path).header("host", "localhost");
        self.0.ready().await?;
        let response = self.0.send_request(request.body(body.into())?).await?;
        let (status, body) = (response.status(), response.collect().await?.to_bytes());
        ensure!(status.is_success(), "{}", String::from_utf8_lossy(&body));
        Ok(serde_json::from_slice(&body)?)
    }
}

impl Client for Http {
    type Held = Held;

    async fn connect(node: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(node).await?;
        stream.set_nodelay(true)?;
        let (sender, connection) = handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    async fn acquire(&mut self) -> Result<Held> {
        let token = Token::from_bits(rand::random());
        let mut body = Acquire::new(token, SystemClock.wall());
        body.holder = Some("orders-7d9f8b6c5d-x2x4q".to_owned());
        let lease: Granted = self.call(Method::POST, LEASES, serde_json::to_vec(&body)?).await?;
        let renew_path = format!("{LEASES}/{}/renew", lease.epoch);
        Ok(Held { token, renew_path, not_after: lease.not_after_ms })
    }

    async fn renew(&mut self, held: &mut Held) -> Result<()> {
        let body = serde_json::to_vec(&Renew::new(held.token, SystemClock.wall()))?;
        let lease: Granted = self.call(Method::POST, &held.renew_path, body).await?;
        held.not_after = lease.not_after_ms;
        Ok(())
    }

    async fn role(&mut self) -> Result<(bool, u64)> {
        let status: serde_json::Value = self.call(Method::GET, "/v1/status", Vec::new()).await?;
        Ok((status["leader"] == status["name"], status["term"].as_u64().context("no leader")?))
    }
}
