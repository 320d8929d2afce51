//! Format 1: the bincode of the types in `types`, which never change.
//!
//! bincode has no field names and no defaults, so format 1 can gain nothing. `convert` maps its
//! types to the live ones, and `pinned.txt` holds the bytes that release 0.1.0 wrote for each.

mod convert;
mod types;

use bincode::config::standard;
use bincode::error::DecodeError;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) use self::convert::Frozen;
pub(super) use self::types::{
    Applied, Backup, Head, Identity, Link, Mark, PeerAnswer, PeerMessage,
};

pub(super) fn write(frozen: &impl Serialize, body: &mut Vec<u8>) {
    bincode::serde::encode_into_std_write(frozen, body, standard())
        .expect("records hold no sequence of unknown length, and writing to a Vec cannot fail");
}

pub(super) fn read<T: DeserializeOwned>(body: &[u8]) -> Result<T, String> {
    match read_within_limit(body) {
        Ok((frozen, length)) if length == body.len() => Ok(frozen),
        Ok(_) => Err("it has bytes left over".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}

/// bincode allocates whatever length a string claims, so nine bytes could abort the process. Its
/// limit is a constant, and counts up to 8 bytes for each one read: hence a limit for each size.
fn read_within_limit<T: DeserializeOwned>(body: &[u8]) -> Result<(T, usize), DecodeError> {
    fn within<T: DeserializeOwned, const LIMIT: usize>(
        body: &[u8],
    ) -> Result<(T, usize), DecodeError> {
        bincode::serde::decode_from_slice(body, standard().with_limit::<LIMIT>())
    }
    const MIB: usize = 1 << 20;
    match body.len() / MIB {
        0 => within::<T, { 8 * MIB }>(body),
        1..64 => within::<T, { 512 * MIB }>(body),
        _ => within::<T, { MIB.saturating_mul(32 * 1024) }>(body),
    }
}
