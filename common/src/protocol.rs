//! The JSON bodies of the routes that agents call, and the error body of every route.
//!
//! Answers may gain fields and error codes, so their readers ignore what they do not know.
//! Requests refuse unknown fields: a misspelt `ttl_ms` must not pass for a default.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Epoch, Token, WallTime, decimal};

/// The body of `POST /v1/pools/{pool}/leases`. The answer is a [`Lease`](crate::Lease).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Acquire {
    /// New for each acquisition, and kept across its retries.
    pub token: Token,
    /// The agent's wall clock.
    #[serde(rename = "now_ms")]
    pub now: WallTime,
    /// A label for people.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    /// How many workers to lease; 1 if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workers: Option<u32>,
    /// The lease's TTL; if absent, 30 s or the cluster's limit, whichever is less.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
}

impl Acquire {
    /// A request for one worker, with the default TTL.
    pub const fn new(token: Token, now: WallTime) -> Self {
        Self { token, now, holder: None, workers: None, ttl_ms: None }
    }
}

/// The body of `POST /v1/pools/{pool}/leases/{epoch}/renew`. The answer is a
/// [`Lease`](crate::Lease).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Renew {
    /// The lease's token.
    pub token: Token,
    /// A new token, which replaces `token` for good. A retry repeats both. Send one only to a
    /// cluster whose answers carry a `Flakelease-Stamp` header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_token: Option<Token>,
    /// The agent's wall clock.
    #[serde(rename = "now_ms")]
    pub now: WallTime,
}

impl Renew {
    /// A request to move the ceiling to one TTL past `now`.
    pub const fn new(token: Token, now: WallTime) -> Self {
        Self { token, next_token: None, now }
    }
}

/// The body of `POST /v1/pools/{pool}/leases/{epoch}/release`. The answer is a [`Validity`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Release {
    /// The lease's token.
    pub token: Token,
    /// The `next_token` of a renewal that has not been answered, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_token: Option<Token>,
    /// The time in the last ID minted, or null if none was.
    // Required: were it read as null when left out, a used window would be granted again.
    #[serde(rename = "last_used_ms", deserialize_with = "Option::deserialize")]
    #[cfg_attr(feature = "openapi", schema(required))]
    pub last_used: Option<WallTime>,
}

impl Release {
    /// A request to close the lease, and to hand back its window after `last_used`.
    pub const fn new(token: Token, last_used: Option<WallTime>) -> Self {
        Self { token, next_token: None, last_used }
    }
}

/// Whether a lease is open. One that has closed never opens again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Validity {
    /// The lease asked about.
    pub epoch: Epoch,
    /// Whether it is open.
    pub open: bool,
}

impl Validity {
    /// The answer for `epoch`.
    pub const fn new(epoch: Epoch, open: bool) -> Self {
        Self { epoch, open }
    }
}

/// The body of `POST /v1/counters/{name}/segments`. The answer is a [`Segment`].
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TakeSegment {
    /// How many values to take, from 1 to 1,000,000,000.
    pub count: u64,
    /// The highest value of this counter that the caller has been given. The segment is above it.
    #[serde(default, with = "decimal::optional", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub after: Option<u64>,
    /// Fewer than this are of no use. If the counter's maximum, or its line in the next 10 s,
    /// leaves fewer, the request is refused and takes nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub needed: Option<u64>,
}

impl TakeSegment {
    /// The most values that one segment holds.
    pub const MAX_COUNT: u64 = 1_000_000_000;

    /// A request for `count` values.
    pub const fn new(count: u64) -> Self {
        Self { count, after: None, needed: None }
    }
}

/// Consecutive values of a counter, which nobody else is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Segment {
    /// The lowest value. It is a string in JSON.
    #[serde(with = "decimal")]
    #[cfg_attr(feature = "openapi", schema(value_type = String, example = "1000"))]
    pub first: u64,
    /// How many there are: at least one, and perhaps fewer than were asked for.
    pub count: u64,
    /// The counter's highest average rate, if the node knows it. Fetch ahead no faster than this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_rate: Option<crate::Rate>,
}

impl Segment {
    /// The `count` values from `first` on.
    pub const fn new(first: u64, count: u64) -> Self {
        Self { first, count, max_rate: None }
    }
}

/// The body of every answer that is not a success.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ErrorBody {
    /// What went wrong.
    pub error: ApiError,
}

impl From<ApiError> for ErrorBody {
    fn from(error: ApiError) -> Self {
        Self { error }
    }
}

/// A refusal or a failure, as a server reports it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[error("{message} ({code})")]
#[non_exhaustive]
pub struct ApiError {
    /// The cause, for programs.
    pub code: ErrorCode,
    /// The cause and the next step, for people.
    pub message: String,
    /// When the same request may succeed, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_ms: Option<u64>,
}

impl ApiError {
    /// An error with no retry time.
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), retry_after_ms: None }
    }

    /// Adds the time after which the same request may succeed.
    #[must_use]
    pub fn retry_after(self, wait: Duration) -> Self {
        let ms = u64::try_from(wait.as_millis()).unwrap_or(u64::MAX);
        Self { retry_after_ms: Some(ms.max(1)), ..self }
    }
}

/// The cause of an [`ApiError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// The request is malformed, or a value is out of range.
    InvalidRequest,
    /// The bearer token is missing or unknown.
    Unauthorized,
    /// The bearer token's role does not allow this, or a web page sent the request.
    Forbidden,
    /// The lease is open, and has another token.
    WrongToken,
    /// No such route or member.
    NotFound,
    /// No such pool.
    UnknownPool,
    /// The route does not take this method.
    MethodNotAllowed,
    /// The request contradicts the present state, as when a pool already exists.
    Conflict,
    /// The caller's clock is too far from the cluster's.
    ClockSkew,
    /// Too few workers are free.
    PoolExhausted,
    /// The present lies outside the layout's time field.
    LayoutExhausted,
    /// The lease is closed for good.
    LeaseClosed,
    /// The body is over the size limit.
    TooLarge,
    /// Too many requests are in flight. Nothing was changed.
    Overloaded,
    /// A safety wait has not ended, as after a restore.
    NotYet,
    /// No quorum answered in time. A write may or may not have taken effect.
    Unavailable,
    /// The sidecar holds no valid lease.
    LeaseLost,
    /// The sidecar's clock is behind the last ID that it minted.
    ClockBehind,
    /// No such counter.
    UnknownCounter = 19,
    /// The counter has passed its maximum.
    CounterExhausted,
    /// The counter has reached its line, and has no more values until time has passed.
    RateExceeded,
    /// A code from a later release.
    // serde needs it last, and it keeps the number that it was released with.
    #[serde(other)]
    Unknown = 18,
}

impl ErrorCode {
    /// The HTTP status that goes with this code.
    pub const fn status(self) -> u16 {
        match self {
            Self::InvalidRequest => 400,
            Self::Unauthorized => 401,
            Self::Forbidden | Self::WrongToken => 403,
            Self::NotFound | Self::UnknownPool | Self::UnknownCounter => 404,
            Self::MethodNotAllowed => 405,
            Self::Conflict
            | Self::ClockSkew
            | Self::PoolExhausted
            | Self::LayoutExhausted
            | Self::CounterExhausted => 409,
            Self::LeaseClosed => 410,
            Self::TooLarge => 413,
            Self::Overloaded | Self::RateExceeded => 429,
            Self::Unknown => 500,
            Self::NotYet | Self::Unavailable | Self::LeaseLost | Self::ClockBehind => 503,
        }
    }
}

/// Writes the code as it is spelt in JSON.
impl fmt::Display for ErrorCode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_must_say_what_was_last_used() {
        let token = r#""token":"000102030405060708090a0b0c0d0e0f""#;
        let missing = serde_json::from_str::<Release>(&format!("{{{token}}}")).unwrap_err();
        assert!(missing.to_string().contains("last_used_ms"), "{missing}");
        let null: Release =
            serde_json::from_str(&format!(r#"{{{token},"last_used_ms":null}}"#)).unwrap();
        assert_eq!(null.last_used, None);
    }

    #[test]
    fn a_code_from_a_later_release_is_still_an_error() {
        let body = r#"{"error":{"code":"novel","message":"m","more":1}}"#;
        assert_eq!(serde_json::from_str::<ErrorBody>(body).unwrap().error.code, ErrorCode::Unknown);
        assert_eq!(ErrorCode::ClockSkew.to_string(), "clock_skew");
    }
}
