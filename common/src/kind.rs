//! The kinds of ID that flakelease mints.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A kind of ID that flakelease mints.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum IdKind {
    /// 64 bits, minted under a lease.
    #[default]
    Snowflake,
    /// A version 7 UUID (RFC 9562). It needs no cluster.
    Uuid7,
    /// A ULID. It needs no cluster.
    Ulid,
}

impl FromStr for IdKind {
    type Err = IdKindError;
    fn from_str(text: &str) -> Result<Self, IdKindError> {
        match text.trim().to_ascii_lowercase().as_str() {
            "snowflake" => Ok(Self::Snowflake),
            "uuid7" | "uuidv7" => Ok(Self::Uuid7),
            "ulid" => Ok(Self::Ulid),
            _ => Err(IdKindError(text.to_owned())),
        }
    }
}

/// Writes the kind as it is spelt in JSON.
impl fmt::Display for IdKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The text names no [`IdKind`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown kind of ID {0:?}: use snowflake, uuid7 or ulid")]
pub struct IdKindError(String);
