//! A lease, its fencing epoch, and the token that proves who owns it.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::{Layout, WallTime, WorkerId};

/// The fencing number of a lease. A cluster has one counter, and each grant gets a higher number
/// than any before it.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Epoch(u64);

impl Epoch {
    /// The epoch with this number.
    pub const fn new(number: u64) -> Self {
        Self(number)
    }

    /// This epoch's number.
    pub const fn get(self) -> u64 {
        self.0
    }
}

impl fmt::Display for Epoch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Epoch {
    type Err = std::num::ParseIntError;
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse().map(Self)
    }
}

/// 128 random bits that an agent draws for each acquisition: its proof of ownership, and the key
/// that makes a retry safe. It has no `Display`, and its `Debug` hides it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(value_type = String, pattern = "^[0-9a-fA-F]{32}$"))]
#[cfg_attr(feature = "openapi", schema(description = "128 random bits, new for each acquisition."))]
pub struct Token(u128);

impl Token {
    /// The token with these bits, which must be random and used for one acquisition only.
    pub const fn from_bits(bits: u128) -> Self {
        Self(bits)
    }

    /// The secret itself.
    pub const fn to_bytes(self) -> [u8; 16] {
        self.0.to_be_bytes()
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

impl FromStr for Token {
    type Err = TokenError;
    fn from_str(text: &str) -> Result<Self, TokenError> {
        if text.len() != 32 || !text.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(TokenError);
        }
        u128::from_str_radix(text, 16).map(Self).map_err(|_| TokenError)
    }
}

impl Serialize for Token {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:032x}", self.0))
    }
}

impl<'de> Deserialize<'de> for Token {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

/// The text is not a [`Token`]. It is not quoted, since it may be nearly the secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a lease token is 32 hex digits")]
#[non_exhaustive]
pub struct TokenError;

/// The right to mint IDs on some workers, with timestamps inside a half-open window.
// Also part of the coordinators' peer messages, so a new field needs a new format version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Lease {
    /// The pool that the workers belong to.
    pub pool: String,
    /// The lease's fencing number, which also names it.
    pub epoch: Epoch,
    /// The workers, lowest first.
    pub workers: Vec<WorkerId>,
    /// A label for people. It identifies nothing.
    pub holder: String,
    /// The window's floor: the first instant that an ID may carry.
    #[serde(rename = "not_before_ms")]
    pub not_before: WallTime,
    /// The window's ceiling: the first instant that no ID may carry.
    #[serde(rename = "not_after_ms")]
    pub not_after: WallTime,
    /// How far past the holder's clock each renewal moves the ceiling, in milliseconds.
    pub ttl_ms: u64,
    /// The pool's layout.
    pub layout: Layout,
}

impl Lease {
    /// How far past the holder's clock each renewal moves the ceiling.
    pub const fn ttl(&self) -> Duration {
        Duration::from_millis(self.ttl_ms)
    }
}
