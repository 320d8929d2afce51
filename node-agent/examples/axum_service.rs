//! A web service that gives each new order an ID. Start `flakelease dev`, then:
//!
//! ```text
//! cargo run -p flakelease-agent --example axum_service -- http://127.0.0.1:7400 127.0.0.1:3000
//! curl -X POST http://127.0.0.1:3000/orders
//! ```

use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use flakelease_agent::Agent;
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let endpoints = arguments.next().unwrap_or_else(|| "http://127.0.0.1:7400".into());
    let address = arguments.next().unwrap_or_else(|| "127.0.0.1:3000".into());

    let agent = Agent::builder([endpoints]).holder("orders").connect().await?;
    let app = Router::new()
        .route("/orders", post(create_order))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .with_state(agent.clone());

    let listener = tokio::net::TcpListener::bind(address).await?;
    eprintln!("listening on http://{}", listener.local_addr()?);
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    axum::serve(listener, app).with_graceful_shutdown(interrupted).await?;

    // After the last request, so that none meets a sealed lease.
    agent.shutdown().await;
    Ok(())
}

async fn create_order(State(agent): State<Agent>) -> Result<Json<Value>, (StatusCode, String)> {
    match agent.next_id_timeout(Duration::from_secs(1)).await {
        Ok(id) => Ok(Json(json!({ "id": id }))),
        Err(halt) => Err((StatusCode::SERVICE_UNAVAILABLE, halt.to_string())),
    }
}

async fn ready(State(agent): State<Agent>) -> StatusCode {
    if agent.status().is_ready() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}

async fn metrics(State(agent): State<Agent>) -> String {
    agent.stats().to_prometheus()
}
