//! The names in a data folder, and the ways to write a file so that it survives a power cut.

use std::io;
use std::path::Path;

use super::disk::{Disk, Mode};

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

pub(crate) fn read(disk: &dyn Disk, path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    disk.open(path, Mode::Read)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A file's contents; `None` if there is no such file.
pub(super) fn read_if_any(disk: &dyn Disk, path: &Path) -> io::Result<Option<Vec<u8>>> {
    match read(disk, path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        contents => contents.map(Some),
    }
}

/// After a crash at any point, `path` holds either what it held before, or all of `bytes`.
pub(crate) async fn replace(disk: &dyn Disk, path: &Path, bytes: &[u8]) -> io::Result<()> {
    let temporary = path.with_added_extension("partial");
    let write = async {
        let mut file = disk.open(&temporary, Mode::Create)?;
        for piece in bytes.chunks(SYNC_EVERY) {
            file.write_all(piece)?;
            file.sync().await?;
        }
        disk.rename(&temporary, path)
    };
    write.await.inspect_err(|_| drop(disk.remove(&temporary)))?;
    disk.sync_folder(parent(path)).await
}

/// A new file or folder is durable only once this folder, which lists it, has been synced.
pub(super) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
