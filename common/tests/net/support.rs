use std::net::SocketAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use flakelease_common::net::certs;
use flakelease_common::net::client::{self, CallError, Credentials, Endpoint, HttpClient, Method};
use flakelease_common::net::server::{Json, Listener, Options, Tls, serve};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(30);

/// Serves until the test's runtime ends.
pub(crate) fn start(router: Router, options: Options) -> (SocketAddr, Endpoint) {
    let listener = Listener::tcp("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let endpoint = Endpoint::parse(&address.to_string(), options.tls.is_some()).unwrap();
    tokio::spawn(serve(listener, router, options, std::future::pending()));
    (address, endpoint)
}

pub(crate) fn hello() -> Router {
    Router::new().route("/", get(|| async { Json("hello") }))
}

pub(crate) fn start_tls(pki: &Path, mutual: bool) -> Endpoint {
    let ca = mutual.then(|| pki.join("ca.pem"));
    let tls = Tls::load(&pki.join("n1.pem"), &pki.join("n1.key"), ca.as_deref()).unwrap();
    start(hello(), Options { tls: Some(tls), ..Options::default() }).1
}

pub(crate) fn pki() -> TempDir {
    let dir = TempDir::new().unwrap();
    certs::generate(dir.path(), &["n1".parse().unwrap()], 30).unwrap();
    dir
}

/// Trusts the CA of `trust`, and shows the certificate of `identity`.
pub(crate) fn client_of(trust: &Path, identity: Option<&Path>) -> HttpClient {
    HttpClient::new(&Credentials {
        ca_file: Some(trust.join("ca.pem")),
        cert_file: identity.map(|dir| dir.join("n1.pem")),
        key_file: identity.map(|dir| dir.join("n1.key")),
        ..Credentials::default()
    })
    .unwrap()
}

pub(crate) fn plain() -> HttpClient {
    HttpClient::new(&Credentials::default()).unwrap()
}

pub(crate) async fn fetch(client: &HttpClient, endpoint: &Endpoint) -> Result<String, CallError> {
    client::call(client.request(Method::GET, endpoint, "/", TIME_LIMIT)).await
}

pub(crate) async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let started = Instant::now();
    while !condition().await {
        assert!(started.elapsed() < TIME_LIMIT, "the condition never held");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

pub(crate) async fn open(address: SocketAddr, sent: &str) -> TcpStream {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(sent.as_bytes()).await.unwrap();
    stream
}

/// All that the server says before it hangs up, which it must.
pub(crate) async fn rest(mut stream: TcpStream) -> String {
    let mut heard = Vec::new();
    let _reset = tokio::time::timeout(TIME_LIMIT, stream.read_to_end(&mut heard)).await.unwrap();
    String::from_utf8(heard).unwrap()
}
