//! Sends a large file in parts, so that a slow or broken link costs only the part in flight. Pure.
//!
//! The receiver answers each part with how much it has, and the sender goes on from there. An empty
//! part only asks. Snapshots travel like this, and so do backups on their way to a restore.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::limits::MAX_BULK_BYTES;

/// A file of up to this size is sent whole.
pub(crate) const SMALL: u64 = 64 << 10;
/// The time that one part has. A link that cannot carry the first in this long carries nothing.
pub(crate) const PART_TIMEOUT: Duration = Duration::from_secs(20);
/// How long either end keeps an unfinished transfer.
pub(crate) const KEPT_FOR: Duration = Duration::from_secs(600);
/// How long a receiver keeps a whole file, in case its answer was lost.
const WHOLE_KEPT_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    /// With `total`, it names the file. See [`file_id`].
    pub(crate) id: u64,
    pub(crate) total: u64,
    pub(crate) offset: u64,
    pub(crate) bytes: Vec<u8>,
}

/// How far a transfer has come, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Progress {
    pub(crate) done: u64,
    pub(crate) total: u64,
}

/// Our files end in their checksum, so any sender of the same bytes can resume a transfer.
pub(crate) fn file_id(end_of_file: &[u8]) -> u64 {
    end_of_file.last_chunk().copied().map_or(0, u64::from_le_bytes)
}

/// The sender's place in a file.
#[derive(Debug)]
pub(crate) struct Cursor {
    pub(crate) progress: Progress,
    /// Zero until the receiver has said what it has.
    part_size: u64,
}

impl Cursor {
    pub(crate) fn new(total: u64) -> Self {
        Self { progress: Progress { done: 0, total }, part_size: 0 }
    }

    /// The bytes to send next.
    pub(crate) fn next(&self) -> std::ops::Range<u64> {
        let Progress { done, total } = self.progress;
        done..total.min(done + self.part_size)
    }

    /// Parts grow until each takes about a second, so that other messages still get their turn.
    pub(crate) fn advance(&mut self, received: u64, took: Duration) {
        self.progress.done = received.min(self.progress.total);
        let size = match took.as_millis() {
            _ if self.part_size == 0 => 32 << 10,
            ..500 => 2 * self.part_size,
            500..1500 => self.part_size,
            _ => self.part_size / 2,
        };
        self.part_size = size.clamp(8 << 10, 2 << 20);
    }

    pub(crate) fn is_done(&self) -> bool {
        self.progress.done == self.progress.total
    }
}

/// The one file that a receiver is putting together. A part of another takes its place.
#[derive(Debug, Default)]
pub(crate) struct Assembly {
    id: u64,
    total: u64,
    bytes: Arc<Vec<u8>>,
    last_used: Option<Instant>,
}

impl Assembly {
    /// Returns how many bytes it now has. A part that does not begin there is ignored.
    pub(crate) fn accept(&mut self, part: &Part, now: Instant) -> Result<u64, &'static str> {
        let Part { id, total, offset, ref bytes } = *part;
        if total > MAX_BULK_BYTES as u64 {
            return Err("the file is over the limit of 2 GiB");
        }
        if offset.saturating_add(bytes.len() as u64) > total {
            return Err("the part reaches past the end of its file");
        }
        if (id, total) != (self.id, self.total) {
            *self = Self { id, total, ..Self::default() };
        }
        if offset == self.bytes.len() as u64 && !bytes.is_empty() {
            Arc::make_mut(&mut self.bytes).extend(bytes);
        }
        self.last_used = Some(now);
        Ok(self.bytes.len() as u64)
    }

    fn is_whole(&self) -> bool {
        self.bytes.len() as u64 == self.total
    }

    /// The file `id`, if all of it is here.
    pub(crate) fn whole(&self, id: u64) -> Option<Arc<Vec<u8>>> {
        (self.id == id && self.is_whole()).then(|| self.bytes.clone())
    }

    /// Frees what nobody has used for a while.
    pub(crate) fn expire(&mut self, now: Instant) {
        let kept_for = if self.is_whole() { WHOLE_KEPT_FOR } else { KEPT_FOR };
        if Arc::strong_count(&self.bytes) > 1 {
            self.last_used = Some(now);
        } else if self.last_used.is_some_and(|at| now > at + kept_for) {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(id: u64, offset: u64, bytes: &[u8]) -> Part {
        Part { id, total: 4, offset, bytes: bytes.to_vec() }
    }

    #[test]
    fn repeated_and_early_parts_are_ignored_and_another_file_starts_afresh() {
        let (mut assembly, now) = (Assembly::default(), Instant::now());
        let parts =
            [(1, 0, "xy"), (2, 0, "ab"), (2, 0, "ab"), (2, 3, "d"), (2, 0, ""), (2, 2, "cd")];
        let have = parts.map(|(id, at, text)| assembly.accept(&part(id, at, text.as_bytes()), now));
        assert_eq!(have, [2, 2, 2, 2, 2, 4].map(Ok));
        assert_eq!((assembly.whole(1), assembly.whole(2)), (None, Some(Arc::new(b"abcd".into()))));
        assert!(assembly.accept(&part(2, u64::MAX, b"e"), now).is_err());
        assembly.expire(now + KEPT_FOR);
        assert_eq!(assembly.whole(2), None);
    }

    #[test]
    fn parts_settle_at_about_a_second_of_the_link() {
        let mut cursor = Cursor::new(1 << 30);
        for (bytes_per_ms, settled) in [(500, 256 << 10), (20, 16 << 10), (100_000, 2 << 20)] {
            for _ in 0..12 {
                let next = cursor.next();
                cursor.advance(
                    next.end,
                    Duration::from_millis((next.end - next.start) / bytes_per_ms),
                );
            }
            assert_eq!(cursor.part_size, settled);
        }
    }
}
