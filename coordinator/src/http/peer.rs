//! The peer port's one route.

use axum::body::Body;
use axum::http::HeaderMap;
use flakelease_common::protocol::ApiError;

use super::guard::Anyone;
use super::read_bulk;
use crate::format;
use crate::message::{QUORUM_HEADER, READS_HEADER};
use crate::refusal::invalid;
use crate::version::Format;

pub(super) async fn receive(
    service: Anyone,
    headers: HeaderMap,
    body: Body,
) -> Result<Vec<u8>, ApiError> {
    let bytes = read_bulk(body).await?;
    let message = format::decode(&bytes).map_err(|error| invalid(error.to_string()))?;
    let declared = headers.get(READS_HEADER).and_then(|value| value.to_str().ok()?.parse().ok());
    let sent_in = format::of(&bytes);
    let sender_reads = sent_in.max(declared.map(Format::up_to).unwrap_or_default());
    drop(bytes);

    let mut answer = service.receive(message, headers.contains_key(QUORUM_HEADER)).await?;
    if sender_reads == Format::V1 {
        answer.response = answer.response.for_format_1();
    }
    Ok(format::encode(sent_in, &answer))
}
