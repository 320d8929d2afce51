//! The names in a data folder, and the ways to write a file so that it survives a power cut.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::host::Host;

pub(super) const IDENTITY: &str = "identity";
pub(super) const LOG: &str = "log";
pub(super) const MARKER: &str = "marker";
pub(super) const SNAPSHOT: &str = "snapshot";

/// A sync of the log can wait for all that the disk has been given, so that is kept small.
const SYNC_EVERY: usize = 8 << 20;

/// The error for a folder that has lost something, or cannot be trusted.
pub(super) fn damaged(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

/// A file's contents; `None` if there is no such file.
pub(super) fn read(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        contents => contents.map(Some),
    }
}

/// After a crash at any point, `path` holds either what it held before, or all of `bytes`.
pub(crate) fn replace(path: &Path, bytes: &[u8], host: &dyn Host) -> io::Result<()> {
    let temporary = path.with_added_extension("partial");
    let write = || {
        let mut file = File::create(&temporary)?;
        for piece in bytes.chunks(SYNC_EVERY) {
            file.write_all(piece)?;
            host.sync(&file)?;
        }
        fs::rename(&temporary, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&temporary)))?;
    sync_parent(path)
}

/// A new file or folder is durable only once the folder that lists it has been synced.
pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}

/// Syncs each folder on the way to `dir`. This start may have made it, or one that was killed.
pub(super) fn sync_ancestors(dir: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    // No start has changed a folder that is closed to it, or one on a read-only file system.
    let is_not_ours = |kind| matches!(kind, PermissionDenied | InvalidInput | ReadOnlyFilesystem);
    dir.canonicalize()?.ancestors().skip(1).try_for_each(|ancestor| {
        let synced = File::open(ancestor).and_then(|folder| folder.sync_all());
        synced.or_else(|error| if is_not_ours(error.kind()) { Ok(()) } else { Err(error) })
    })
}
