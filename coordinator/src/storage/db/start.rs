//! Starts sled so that a power cut at any point of the start does no harm.
//!
//! sled's start has two halves. The first reads the log, and writes an index of it (`snap.*`). The
//! second erases each segment that the new index does not need. The old index may still need one:
//! without it sled finds no end of the log, and erases everything. Yet sled never syncs the rename
//! that puts the new index in place. On a first start it does not sync its settings (`conf`)
//! either, and it refuses them if they are torn.
//!
//! So the first half runs alone, in a scratch folder that has links to the log's files. What it
//! writes there is synced, moved into the log's folder, and synced again. The real start then finds
//! its index and its settings in place. The first half changes the log itself only beyond the
//! point where that is torn, so until then the old index stays good.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use super::to_io;
use crate::storage::files::parent;

/// The default is 1 GiB. The log is read only at start-up, so little is needed.
const CACHE_BYTES: u64 = 1 << 20;
/// The file that holds sled's log.
pub(super) const FILE: &str = "db";
const BLOBS: &str = "blobs";

/// Also gives the file that holds sled's log, which the caller must sync before any change.
pub(super) fn open(dir: &Path) -> io::Result<(sled::Db, File)> {
    if !dir.exists() {
        // A log without an identity is refused, and a killed process may not have synced that.
        sync_parent(dir)?;
        fs::create_dir(dir)?;
    }
    remove_unfinished_index(dir)?;
    let path = dir.join(FILE);
    let file = File::options().write(true).create(true).truncate(false).open(&path)?;
    // The index must not describe anything that a killed process left unsynced.
    file.sync_data()?;
    sync_parent(&path)?;
    sync_parent(dir)?;

    let scratch = dir.with_added_extension("partial");
    if scratch.exists() {
        fs::remove_dir_all(&scratch)?;
    }
    let indexed = write_index(dir, &scratch).and_then(|()| install_new_files(&scratch, dir));
    indexed.and(fs::remove_dir_all(&scratch))?;
    Ok((open_sled(dir).map_err(to_io)?, file))
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

/// sled takes an index that it had not finished for the latest, and calls a sound log corrupt.
fn remove_unfinished_index(dir: &Path) -> io::Result<()> {
    let paths = file_names(dir)?.into_iter().map(|name| dir.join(name));
    paths
        .filter(|path| path.extension() == Some("generating".as_ref()))
        .try_for_each(fs::remove_file)
}

/// Runs the first half of sled's start in `scratch`. That half ends by deleting the blobs that are
/// numbered beyond the end of the log, so a folder with such a name stops sled there.
fn write_index(dir: &Path, scratch: &Path) -> io::Result<()> {
    let stop = scratch.join(BLOBS).join(i64::MAX.to_string());
    fs::create_dir_all(&stop)?;
    fs::create_dir_all(dir.join(BLOBS))?;
    link_files(dir, scratch)?;
    link_files(&dir.join(BLOBS), &scratch.join(BLOBS))?;
    let stopped = fs::remove_file(&stop).err().and_then(|error| error.raw_os_error());
    match open_sled(scratch) {
        Err(sled::Error::Io(error)) if stopped.is_some() && error.raw_os_error() == stopped => {
            Ok(())
        }
        // Only an empty log gets past the stop. It has no index, and nothing to lose.
        result => result.map(drop).map_err(to_io),
    }
}

/// Copies them, if the file system has no hard links.
fn link_files(from: &Path, to: &Path) -> io::Result<()> {
    file_names(from)?.iter().try_for_each(|name| {
        let (from, to) = (from.join(name), to.join(name));
        fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))
    })
}

/// Gives `dir` the files that sled has added to `scratch`, and only then removes the old index.
fn install_new_files(scratch: &Path, dir: &Path) -> io::Result<()> {
    let (old, new) = (file_names(dir)?, file_names(scratch)?);
    // sled has synced the index itself.
    File::open(scratch.join("conf"))?.sync_all()?;
    new.difference(&old).try_for_each(|name| fs::rename(scratch.join(name), dir.join(name)))?;
    File::open(dir)?.sync_all()?;
    old.difference(&new).try_for_each(|name| fs::remove_file(dir.join(name)))
}

fn file_names(dir: &Path) -> io::Result<BTreeSet<OsString>> {
    let entries = fs::read_dir(dir)?.collect::<io::Result<Vec<_>>>()?;
    Ok(entries.iter().filter(|entry| entry.path().is_file()).map(fs::DirEntry::file_name).collect())
}

fn open_sled(dir: &Path) -> sled::Result<sled::Db> {
    let config = || sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).flush_every_ms(None);
    // The folder's own lock is ours, so only the background threads of an instance that this
    // process has just closed can still hold sled's.
    let mut tries = 5000;
    loop {
        match config().open() {
            Err(error) if tries > 0 && error.to_string().contains("could not acquire lock") => {
                tries -= 1;
                std::thread::sleep(Duration::from_millis(1));
            }
            result => return result,
        }
    }
}
