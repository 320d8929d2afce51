//! The peer port's one route.

use axum::body::Body;
use flakelease_common::protocol::ApiError;

use super::guard::Anyone;
use super::read_bulk;
use crate::refusal::invalid;
use crate::storage::codec;

pub(super) async fn receive(service: Anyone, body: Body) -> Result<Vec<u8>, ApiError> {
    let message = codec::decode(&read_bulk(body).await?).map_err(|e| invalid(e.to_string()))?;
    Ok(codec::encode(&service.receive(message).await?))
}
