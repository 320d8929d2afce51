use std::fs;

use axum::Router;
use axum::http::request::Parts;
use axum::routing::get;
use flakelease_common::net::client::{Credentials, HttpClient};
use flakelease_common::net::server::{Access, Json, Options, Role, Tokens};

use crate::support::{client_of, fetch, pki, start, start_tls, until};

#[tokio::test]
async fn both_ends_take_up_a_new_ca_and_certificate() {
    let (live, next) = (pki(), pki());
    let server = start_tls(live.path(), true);
    let old = client_of(live.path(), Some(live.path()));
    let new = client_of(next.path(), Some(next.path()));
    fetch(&old, &server).await.unwrap();
    fetch(&new, &server).await.unwrap_err();
    for name in ["ca.pem", "n1.pem", "n1.key"] {
        fs::copy(next.path().join(name), live.path().join(name)).unwrap();
    }
    until(async || fetch(&new, &server).await.is_ok()).await;
    let later = start_tls(next.path(), true);
    until(async || fetch(&old, &later).await.is_ok()).await;
}

#[tokio::test]
async fn both_ends_take_up_a_new_token() {
    let (live, next) = (pki(), pki());
    let access = Access::new(Some(Tokens::load(&live.path().join("tokens")).unwrap()), true);
    let handler = |request: Parts| async move {
        access.check(&request, &[Role::Agent]).map(|()| Json("hello"))
    };
    let (_, server) = start(Router::new().route("/", get(handler)), Options::default());
    let token_file = Some(live.path().join("agent.token"));
    let client = HttpClient::new(&Credentials { token_file, ..Credentials::default() }).unwrap();
    fetch(&client, &server).await.unwrap();
    for (name, admitted) in [("tokens", false), ("agent.token", true)] {
        fs::copy(next.path().join(name), live.path().join(name)).unwrap();
        until(async || fetch(&client, &server).await.is_ok() == admitted).await;
    }
}

#[tokio::test]
async fn a_peer_whose_ca_is_dropped_loses_its_open_connection() {
    let (live, peer) = (pki(), pki());
    let [own_ca, peer_ca] = [&live, &peer].map(|dir| fs::read(dir.path().join("ca.pem")).unwrap());
    fs::write(peer.path().join("ca.pem"), &own_ca).unwrap();
    fs::write(live.path().join("ca.pem"), peer_ca).unwrap();
    let server = start_tls(live.path(), true);
    let client = client_of(peer.path(), Some(peer.path()));
    fetch(&client, &server).await.unwrap();
    fs::write(live.path().join("ca.pem"), own_ca).unwrap();
    until(async || fetch(&client, &server).await.is_err()).await;
}
