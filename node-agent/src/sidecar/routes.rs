//! The sidecar's routes.

use std::sync::Arc;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::IntoResponse;
use axum::routing::get;
use flakelease_common::net::server::{
    Access, MAX_BODY_BYTES, Path, Query, Role, read_body, with_fallbacks,
};
use flakelease_common::protocol::ApiError;
use serde::de::DeserializeOwned;

use super::batch::Batches;
use super::wire::{CounterParams, IdsBody, IdsRequest, ValuesRequest, invalid};

struct Service {
    batches: Arc<Batches>,
    access: Access,
}

type Shared = State<Arc<Service>>;

pub(super) fn router(batches: Arc<Batches>, access: Access, gives_ids: bool) -> Router {
    let mut router = Router::new()
        .route("/livez", get(livez))
        .route("/readyz", get(readyz))
        .route("/metrics", get(metrics));
    if gives_ids {
        router = router
            .route("/v1/ids", get(ids).post(ids))
            .route("/v1/counters/{name}", get(values).post(values));
    }
    with_fallbacks(router).with_state(Arc::new(Service { batches, access }))
}

async fn ids(State(service): Shared, request: Request) -> Result<IdsBody, ApiError> {
    let outcome = async {
        let (parts, params) = read_request(&service.access, request).await?;
        service.batches.mint_batch(IdsRequest::new(&params, parts.headers.get(ACCEPT))?).await
    };
    service.counted(outcome.await)
}

async fn values(State(service): Shared, request: Request) -> Result<IdsBody, ApiError> {
    let outcome = async {
        let (mut parts, params) = read_request::<CounterParams>(&service.access, request).await?;
        let asked = ValuesRequest::new(&params, parts.headers.get(ACCEPT))?;
        let name = parts.uri.path().rsplit('/').next().unwrap_or_default();
        if !name.contains('%') {
            return service.batches.take_values(name, asked).await;
        }
        let Path(name) = Path::<String>::from_request_parts(&mut parts, &()).await?;
        service.batches.take_values(&name, asked).await
    };
    service.counted(outcome.await)
}

impl Service {
    fn counted(&self, outcome: Result<IdsBody, ApiError>) -> Result<IdsBody, ApiError> {
        self.batches.metrics.count_request(outcome.as_ref().err().map(|error| error.code));
        outcome
    }
}

/// Admits a request, and reads its query.
async fn read_request<P: DeserializeOwned + Default>(
    access: &Access,
    request: Request,
) -> Result<(Parts, P), ApiError> {
    let (mut parts, body) = request.into_parts();
    access.check(&parts, &[Role::Agent])?;
    // Ignoring a body would give one ID to a caller who asked there for a hundred.
    if !body.is_end_stream() {
        let body = Box::pin(read_body(body, MAX_BODY_BYTES)).await?;
        if !matches!(body.trim_ascii(), b"" | b"{}" | b"null") {
            let path = parts.uri.path();
            return Err(invalid(format!("this route takes no body; ask like {path}?count=10")));
        }
    }
    let params = match parts.uri.query() {
        Some(_) => Query::from_request_parts(&mut parts, &()).await?.0,
        None => P::default(),
    };
    Ok((parts, params))
}

async fn livez(State(service): Shared, request: Parts) -> Result<&'static str, ApiError> {
    service.access.check_origin(&request).map(|()| "ok\n")
}

async fn readyz(State(service): Shared, request: Parts) -> Result<&'static str, ApiError> {
    service.access.check_origin(&request)?;
    let batches = &service.batches;
    batches.agent.status().halt.map_or(Ok("ok\n"), |halt| Err(batches.refusal(halt)))
}

async fn metrics(State(service): Shared, request: Parts) -> Result<impl IntoResponse, ApiError> {
    service.access.check(&request, &[Role::Read])?;
    let Batches { agent, metrics, .. } = &*service.batches;
    let text = format!("{}{metrics}", agent.stats().to_prometheus());
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}
