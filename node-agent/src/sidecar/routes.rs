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
    Access, MAX_BODY_BYTES, Query, Role, read_body, with_fallbacks,
};
use flakelease_common::protocol::ApiError;

use super::batch::Batches;
use super::wire::{IdsBody, IdsRequest, Params, invalid};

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
        router = router.route("/v1/ids", get(ids).post(ids));
    }
    with_fallbacks(router).with_state(Arc::new(Service { batches, access }))
}

async fn ids(State(service): Shared, request: Request) -> Result<IdsBody, ApiError> {
    let outcome = match read_request(&service.access, request).await {
        Ok(asked) => service.batches.mint_batch(asked).await,
        Err(refusal) => Err(refusal),
    };
    service.batches.metrics.count_request(outcome.as_ref().err().map(|error| error.code));
    outcome
}

async fn read_request(access: &Access, request: Request) -> Result<IdsRequest, ApiError> {
    let (mut parts, body) = request.into_parts();
    access.check(&parts, &[Role::Agent])?;
    // Ignoring a body would give one ID to a caller who asked there for a hundred.
    if !body.is_end_stream() {
        let body = Box::pin(read_body(body, MAX_BODY_BYTES)).await?;
        if !matches!(body.trim_ascii(), b"" | b"{}" | b"null") {
            return Err(invalid("this route takes no body; ask like /v1/ids?count=10&kind=ulid"));
        }
    }
    let params = match parts.uri.query() {
        Some(_) => Query::from_request_parts(&mut parts, &()).await?.0,
        None => Params::default(),
    };
    IdsRequest::new(&params, parts.headers.get(ACCEPT))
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
