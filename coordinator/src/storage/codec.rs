//! The envelope of every stored record, backup and peer message, and the one user of bincode.
//!
//! `FLKL`, the format version (2 bytes), the kind (1), the body, and a CRC-32 of all that (4);
//! numbers are little-endian. The body is bincode, which has no field names and no defaults:
//! adding, removing or reordering a field of any type inside it makes a new format version.

use std::io;

use bincode::config::standard;
use bincode::error::DecodeError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::damaged;

pub(crate) const FORMAT_VERSION: u16 = 1;
const MAGIC: [u8; 4] = *b"FLKL";

/// A type that is stored or sent on its own.
pub(crate) trait Record: Serialize + DeserializeOwned {
    /// Keeps one kind of record from being read as another.
    const KIND: u8;
    /// What to call it in an error.
    const NAME: &str;
}

pub(crate) fn encode<R: Record>(record: &R) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    bytes.extend(MAGIC);
    bytes.extend(FORMAT_VERSION.to_le_bytes());
    bytes.push(R::KIND);
    bincode::serde::encode_into_std_write(record, &mut bytes, standard())
        .expect("records hold no sequence of unknown length, and writing to a Vec cannot fail");
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

pub(crate) fn decode<R: Record>(bytes: &[u8]) -> io::Result<R> {
    let body = body::<R>(bytes)?;
    match decode_body(body) {
        Ok((record, length)) if length == body.len() => Ok(record),
        Ok(_) => Err(fault::<R>("has bytes left over")),
        Err(error) => Err(fault::<R>(&format!("cannot be read: {error}"))),
    }
}

fn fault<R: Record>(fault: &str) -> io::Error {
    damaged(format!("the {} {fault}", R::NAME))
}

/// Checks the envelope, and gives what is inside.
pub(super) fn body<R: Record>(bytes: &[u8]) -> io::Result<&[u8]> {
    let fault = fault::<R>;
    if !bytes.iter().zip(MAGIC).all(|(byte, magic)| *byte == magic) {
        return Err(fault("does not start as flakelease's do"));
    }
    let Some((summed @ [_, _, _, _, low, high, kind, body @ ..], sum)) = bytes.split_last_chunk()
    else {
        return Err(fault("is cut short"));
    };
    let intact = crc32fast::hash(summed) == u32::from_le_bytes(*sum);
    let version = u16::from_le_bytes([*low, *high]);
    if version != FORMAT_VERSION {
        let cause = format!(
            "the {} has format version {version}, and this release reads version \
             {FORMAT_VERSION}: use the release that wrote it, or a later one",
            R::NAME
        );
        let kind = if intact { io::ErrorKind::Unsupported } else { io::ErrorKind::InvalidData };
        return Err(io::Error::new(kind, cause));
    }
    if !intact {
        return Err(fault("fails its checksum: it is cut short or has changed"));
    }
    if *kind != R::KIND {
        return Err(fault("is another kind of record"));
    }
    Ok(body)
}

/// bincode allocates whatever length a string claims, so nine bytes could abort the process. Its
/// limit is a constant, and counts up to 8 bytes for each one read: hence a limit for each size.
fn decode_body<R: Record>(body: &[u8]) -> Result<(R, usize), DecodeError> {
    fn within<R: Record, const LIMIT: usize>(body: &[u8]) -> Result<(R, usize), DecodeError> {
        bincode::serde::decode_from_slice(body, standard().with_limit::<LIMIT>())
    }
    const MIB: usize = 1 << 20;
    match body.len() / MIB {
        0 => within::<R, { 8 * MIB }>(body),
        1..64 => within::<R, { 512 * MIB }>(body),
        _ => within::<R, { MIB.saturating_mul(32 * 1024) }>(body),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Note(String);

    impl Record for Note {
        const KIND: u8 = 0;
        const NAME: &str = "note";
    }

    fn resealed(edit: impl FnOnce(&mut Vec<u8>)) -> io::Error {
        let mut bytes = encode(&Note("hello".into()));
        bytes.truncate(bytes.len() - 4);
        edit(&mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        decode::<Note>(&bytes).unwrap_err()
    }

    #[test]
    fn every_flipped_bit_and_every_cut_is_refused() {
        let bytes = encode(&Note("hello".into()));
        assert_eq!(decode::<Note>(&bytes).unwrap(), Note("hello".into()));
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode::<Note>(&flipped).unwrap_err().kind(), io::ErrorKind::InvalidData);
            assert!(decode::<Note>(&bytes[..bit / 8]).is_err());
        }
    }

    #[test]
    fn an_unknown_format_version_is_refused_by_name() {
        let error = resealed(|bytes| bytes[4] = 7);
        assert_eq!(error.kind(), io::ErrorKind::Unsupported);
        assert!(error.to_string().contains("format version 7"), "{error}");
    }

    #[test]
    fn trailing_bytes_are_refused() {
        assert!(resealed(|bytes| bytes.push(0)).to_string().contains("left over"));
    }

    #[test]
    fn a_huge_claimed_length_is_refused_and_not_allocated() {
        let error = resealed(|bytes| {
            bytes.truncate(7);
            bytes.extend([253, 0, 0, 0, 0, 0, 0, 0, 0x40]);
        });
        assert!(error.to_string().contains("LimitExceeded"), "{error}");
    }
}
