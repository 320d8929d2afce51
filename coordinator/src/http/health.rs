//! The routes that monitors and orchestrators call.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use flakelease_common::net::server::Json;
use flakelease_common::protocol::ApiError;

use super::guard::{Anyone, Monitor};
use crate::api::Status;

/// Show the cluster's health.
///
/// Role: read. It answers with no quorum too.
#[utoipa::path(get, path = "/v1/status", tag = "health",
    responses((status = OK, description = "The cluster as this node sees it.", body = Status)))]
pub(super) async fn status(service: Monitor) -> Json<Status> {
    Json(service.status().await)
}

/// Check that the process is alive.
///
/// It needs no token, and depends on no other node: a restart would not bring a quorum back.
#[utoipa::path(get, path = "/livez", tag = "health", security(()),
    responses((status = OK, description = "It is.", body = str, content_type = "text/plain")))]
pub(super) async fn livez(_: Anyone) -> &'static str {
    "ok\n"
}

/// Check that the node is a member that has caught up with a leader.
///
/// It needs no token.
#[utoipa::path(get, path = "/readyz", tag = "health", security(()),
    responses((status = OK, description = "It is.", body = str, content_type = "text/plain")))]
pub(super) async fn readyz(service: Anyone) -> Result<&'static str, ApiError> {
    service.ready().await.map(|()| "ok\n")
}

/// Give this node's metrics to Prometheus.
///
/// Role: read.
#[utoipa::path(get, path = "/metrics", tag = "health", responses((status = OK,
    description = "The metrics.", body = str, content_type = "application/openmetrics-text")))]
pub(super) async fn metrics(service: Monitor) -> impl IntoResponse {
    let text = service.metrics.render(&service.gauges().await);
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
