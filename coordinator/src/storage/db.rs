//! The one user of sled: numbered entries and one head record, as bytes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::ops::RangeBounds;
use std::path::Path;
use std::time::Duration;

use super::files::{LOG, damaged, sync_parent};
use crate::host::Host;

/// sled moves a page of large values into `blobs/`, which it never syncs. Sixteen of these, a
/// full page, stay well below that size.
const CHUNK_BYTES: usize = 4000;
/// The default is 1 GiB. The log is read only at start-up, so little is needed.
const CACHE_BYTES: u64 = 1 << 20;
/// Shorter than any entry's key.
const HEAD_KEY: &[u8] = b"\xff\xffhead";

#[derive(Debug)]
pub(super) struct Db {
    sled: sled::Db,
    file: File,
    /// How many chunks each entry has.
    chunks: BTreeMap<u64, u32>,
}

/// What a [`Db`] held when it was opened.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) head: Option<Vec<u8>>,
    pub(super) entries: BTreeMap<u64, Vec<u8>>,
}

impl Db {
    pub(super) fn open(folder: &Path) -> io::Result<(Self, Contents)> {
        let dir = folder.join(LOG);
        std::panic::catch_unwind(|| Self::read(&dir))
            .unwrap_or_else(|_| Err(damaged("sled cannot make sense of the log")))
    }

    fn read(dir: &Path) -> io::Result<(Self, Contents)> {
        remove_unfinished_index(dir)?;
        let sled = open_sled(dir)?;
        let (mut contents, mut chunks) = (Contents::default(), BTreeMap::new());
        for item in sled.iter() {
            let (key, value) = item.map_err(to_io)?;
            match <[u8; 12]>::try_from(&*key) {
                Ok([index @ .., a, b, c, d]) => {
                    let index = u64::from_be_bytes(index);
                    contents.entries.entry(index).or_default().extend_from_slice(&value);
                    chunks.insert(index, u32::from_be_bytes([a, b, c, d]).saturating_add(1));
                }
                Err(_) if key == HEAD_KEY => contents.head = Some(value.to_vec()),
                Err(_) => return Err(damaged("the log holds a foreign key")),
            }
        }
        let path = dir.join("db");
        // sled syncs neither the file that holds its settings nor the folders that list its files.
        File::open(dir.join("conf"))?.sync_all()?;
        sync_parent(&path)?;
        sync_parent(dir)?;
        Ok((Self { sled, file: File::open(path)?, chunks }, contents))
    }

    pub(super) fn put_head(&self, bytes: &[u8]) -> io::Result<()> {
        self.sled.insert(HEAD_KEY, bytes).map(drop).map_err(to_io)
    }

    pub(super) fn put(&mut self, index: u64, bytes: &[u8]) -> io::Result<()> {
        self.remove(index)?;
        for (number, chunk) in (0..).zip(bytes.chunks(CHUNK_BYTES)) {
            self.sled.insert(key(index, number), chunk).map_err(to_io)?;
        }
        self.chunks.insert(index, bytes.len().div_ceil(CHUNK_BYTES) as u32);
        Ok(())
    }

    pub(super) fn remove(&mut self, index: u64) -> io::Result<()> {
        for number in (0..self.chunks.remove(&index).unwrap_or(0)).rev() {
            self.sled.remove(key(index, number)).map_err(to_io)?;
        }
        Ok(())
    }

    /// The indexes in `range` that have an entry, lowest first.
    pub(super) fn indexes(
        &self,
        range: impl RangeBounds<u64>,
    ) -> impl DoubleEndedIterator<Item = u64> {
        self.chunks.range(range).map(|(index, _)| *index)
    }

    /// On Linux sled's `flush` calls only `sync_file_range`, which leaves the data in the disk's
    /// own cache and the file's length unrecorded. The `fdatasync` after it makes it durable.
    pub(super) fn sync(&self, host: &dyn Host) -> io::Result<()> {
        self.sled.flush().map_err(to_io)?;
        host.sync(&self.file)
    }
}

/// At each start sled writes a new index, and then renames it. If that is interrupted, it takes the
/// unfinished file for the latest index, and calls a sound log corrupt.
fn remove_unfinished_index(dir: &Path) -> io::Result<()> {
    let paths = fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path());
    paths
        .filter(|path| path.extension() == Some("generating".as_ref()))
        .try_for_each(fs::remove_file)
}

fn open_sled(dir: &Path) -> io::Result<sled::Db> {
    let config = || sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).flush_every_ms(None);
    // The folder's own lock is ours, so only the background threads of an instance that this
    // process has just closed can still hold sled's.
    let mut patience = 500;
    loop {
        match config().open() {
            Err(error) if patience > 0 && error.to_string().contains("could not acquire lock") => {
                patience -= 1;
                std::thread::sleep(Duration::from_millis(10));
            }
            result => return result.map_err(to_io),
        }
    }
}

fn key(index: u64, chunk: u32) -> [u8; 12] {
    let mut key = [0; 12];
    key[..8].copy_from_slice(&index.to_be_bytes());
    key[8..].copy_from_slice(&chunk.to_be_bytes());
    key
}

fn to_io(error: sled::Error) -> io::Error {
    match error {
        sled::Error::Io(error) if error.kind() != io::ErrorKind::UnexpectedEof => error,
        other => damaged(format!("sled cannot read the log ({other})")),
    }
}
