//! A model of one file: what has been synced, and what a power cut may do to the rest.

use rand::RngExt;
use rand::rngs::StdRng;

/// The most that a disk writes all or nothing.
const SECTOR: usize = 512;

#[derive(Clone)]
pub(super) enum Change {
    Write { offset: usize, bytes: Vec<u8> },
    SetLength(usize),
}

#[derive(Clone, Default)]
pub(super) struct File {
    synced: Vec<u8>,
    pub(super) unsynced: Vec<Change>,
}

impl File {
    pub(super) fn sync(&mut self) {
        self.unsynced.drain(..).for_each(|change| apply(&mut self.synced, &change));
    }

    /// What a process reads, while the power is on.
    pub(super) fn contents(&self) -> Vec<u8> {
        let mut contents = self.synced.clone();
        self.unsynced.iter().for_each(|change| apply(&mut contents, change));
        contents
    }

    /// Each unsynced change is kept, lost or torn, whatever became of those before it. The file
    /// keeps all, some or none of its growth.
    pub(super) fn after_power_cut(&self, random: &mut StdRng) -> Self {
        let mut contents = self.synced.clone();
        let (kept, torn) = (random.random_range(0.3..1.0), random.random_range(0.0..0.7));
        for change in &self.unsynced {
            match change {
                Change::Write { offset, bytes } if random.random_bool(torn) => {
                    tear(&mut contents, *offset, bytes, random);
                }
                _ if random.random_bool(kept) => apply(&mut contents, change),
                _ => {}
            }
        }
        let synced = self.synced.len();
        match random.random_range(0..4) {
            0 => contents.truncate(synced),
            1 => contents.truncate(random.random_range(synced..=synced.max(contents.len()))),
            _ => {}
        }
        Self { synced: contents, unsynced: Vec::new() }
    }
}

/// Writes only some of the sectors that `bytes` cover. Where the file grows, the rest are zeros.
fn tear(contents: &mut Vec<u8>, offset: usize, bytes: &[u8], random: &mut StdRng) {
    let end = offset + bytes.len();
    grow(contents, end);
    let (first, last) = (offset / SECTOR, end / SECTOR);
    let point = [first, random.random_range(first..=last)][random.random_range(0..2)];
    let pattern = random.random_range(0..5);
    for sector in first..=last {
        let kept = match pattern {
            0 => sector <= point,
            1 => sector > point,
            2 => sector != point,
            3 => sector == point,
            _ => random.random(),
        };
        if kept {
            let (from, to) = (offset.max(sector * SECTOR), end.min((sector + 1) * SECTOR));
            contents[from..to].copy_from_slice(&bytes[from - offset..to - offset]);
        }
    }
}

fn apply(contents: &mut Vec<u8>, change: &Change) {
    match change {
        Change::Write { offset, bytes } => {
            grow(contents, offset + bytes.len());
            contents[*offset..][..bytes.len()].copy_from_slice(bytes);
        }
        Change::SetLength(length) => {
            grow(contents, *length);
            contents.truncate(*length);
        }
    }
}

/// In a debug build this is far faster than `resize`.
fn grow(contents: &mut Vec<u8>, length: usize) {
    contents.extend_from_slice(&vec![0; length.saturating_sub(contents.len())]);
}
