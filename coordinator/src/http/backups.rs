//! The routes that back a cluster up.

use axum::response::IntoResponse;
use flakelease_common::net::server::{Json, Query};
use flakelease_common::protocol::ApiError;
use serde::Deserialize;
use tokio::task::spawn_blocking;
use utoipa::IntoParams;

use super::cluster::stopping;
use super::guard::Operator;
use crate::api::BackupSaved;
use crate::backup::RECEIPT_HEADER;
use crate::format;
use crate::records::Backup;
use crate::refusal::invalid;
use crate::table::{Op, Receipt};
use crate::version::Format;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Download {
    /// Raises the backup's longest TTL to this, ahead of a change of the limits.
    max_ttl_ms: Option<u64>,
    /// Raises the backup's bound on clock skew to this, likewise.
    max_skew_ms: Option<u64>,
}

/// Download a backup.
///
/// Role: admin. At format 2, the answer has a `Flakelease-Receipt` header. The backup counts as
/// saved only once that is posted, since a download can still fail.
#[utoipa::path(get, path = "/v1/backup", tag = "cluster", operation_id = "backup", params(Download),
    responses((status = OK, description = "A backup file.", content_type = "application/octet-stream")))]
pub(super) async fn download(
    service: Operator,
    Query(asked): Query<Download>,
) -> Result<impl IntoResponse, ApiError> {
    let (table, taken_at) = service.read().await?;
    let limits = table.limits()?.with(asked.max_ttl_ms, asked.max_skew_ms);
    limits.check()?;
    let receipt = (table.format > Format::V1).then(|| table.receipt());
    let encode = move || {
        let mut backup = Backup { taken_at, table: table.clone() };
        drop(table);
        backup.table.widen_limits(limits);
        format::encode(backup.table.format, &backup)
    };
    let bytes = spawn_blocking(encode).await.map_err(stopping)?;
    Ok((receipt.map(|receipt| [(RECEIPT_HEADER, receipt.to_string())]), bytes))
}

/// Confirm that a backup is safely stored.
///
/// Role: admin. `status` then stops flagging the changes that it holds.
#[utoipa::path(post, path = "/v1/backup/saved", tag = "cluster", operation_id = "backup_saved",
    request_body = BackupSaved, responses((status = OK, description = "It is noted.")))]
pub(super) async fn saved(
    service: Operator,
    Json(body): Json<BackupSaved>,
) -> Result<(), ApiError> {
    let receipt: Receipt = body.receipt.parse()?;
    let present = service.read().await?.0.receipt();
    if receipt.cluster != present.cluster || receipt.position > present.position {
        return Err(invalid("this cluster gave no such receipt: download a new backup from it"));
    }
    service.write(Op::NoteBackup { receipt }).await.map(drop)
}
