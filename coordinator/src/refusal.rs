//! Shorthand for the refusals that many modules give.

use flakelease_common::protocol::{ApiError, ErrorCode};

use crate::version::Format;

pub(crate) fn invalid(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::InvalidRequest, message)
}

pub(crate) fn conflict(message: impl Into<String>) -> ApiError {
    ApiError::new(ErrorCode::Conflict, message)
}

/// Why the cluster's format cannot be raised.
pub(crate) fn older_members(names: &[String]) -> ApiError {
    conflict(format!(
        "these members run an older release, which cannot read {}: {}. Nothing was changed. \
         Restart each with the new binary, and run `flakelease cluster upgrade` again",
        Format::LATEST,
        names.join(", ")
    ))
}

/// Why `cluster init` will not do as it was told.
pub(crate) fn refused_on_evidence(evidence: String) -> ApiError {
    conflict(format!("{evidence}. Nothing was granted; --force overrides this check"))
}
