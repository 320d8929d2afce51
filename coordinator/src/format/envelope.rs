//! The envelope of every stored record, backup and peer message. It is the same in all formats.
//!
//! `FLKL`, the format version (2 bytes), the kind (1), the body, and a CRC-32 of all that (4).
//! Numbers are little-endian.

use std::io;

use crate::version::Format;

const MAGIC: [u8; 4] = *b"FLKL";

/// A kind of record.
#[derive(Clone, Copy)]
pub(crate) struct Kind {
    /// Keeps one kind of record from being read as another.
    pub(super) tag: u8,
    /// What to call it in an error.
    pub(super) name: &'static str,
}

impl Kind {
    pub(super) fn damaged(self, fault: &str) -> io::Error {
        io::Error::new(io::ErrorKind::InvalidData, format!("the {} {fault}", self.name))
    }
}

pub(super) fn seal(format: Format, kind: Kind, write_body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256);
    bytes.extend(MAGIC);
    bytes.extend(format.number().to_le_bytes());
    bytes.push(kind.tag);
    write_body(&mut bytes);
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The version that a whole envelope declares.
pub(super) fn version(sealed: &[u8]) -> u16 {
    u16::from_le_bytes([sealed[MAGIC.len()], sealed[MAGIC.len() + 1]])
}

/// Checks the envelope, and gives its format and its body.
pub(super) fn open(kind: Kind, bytes: &[u8]) -> io::Result<(Format, &[u8])> {
    if !bytes.iter().zip(MAGIC).all(|(byte, magic)| *byte == magic) {
        return Err(kind.damaged("does not start as flakelease's do"));
    }
    let Some((summed @ [_, _, _, _, _, _, tag, body @ ..], sum)) = bytes.split_last_chunk() else {
        return Err(kind.damaged("is cut short"));
    };
    let intact = crc32fast::hash(summed) == u32::from_le_bytes(*sum);
    let version = version(bytes);
    let format = Format::up_to(version);
    if format.number() != version {
        let cause = format!(
            "the {} has format version {version}, and this release reads versions 1 to {}: use \
             the release that wrote it, or a later one",
            kind.name,
            Format::LATEST.number()
        );
        let kind = if intact { io::ErrorKind::Unsupported } else { io::ErrorKind::InvalidData };
        return Err(io::Error::new(kind, cause));
    }
    if !intact {
        return Err(kind.damaged("fails its checksum: it is cut short or has changed"));
    }
    if *tag != kind.tag {
        return Err(kind.damaged("is another kind of record"));
    }
    Ok((format, body))
}
