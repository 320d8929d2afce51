//! The bytes of a snapshot or a backup, which can be read in parts.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use tokio::task::spawn_blocking;

use super::folder::Folder;
use crate::lock::lock;

/// A backup of up to this size waits for its download in memory.
const SPOOL_OVER: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) enum Contents {
    InMemory(Arc<Vec<u8>>),
    /// The open file keeps its bytes, even if another has taken its name.
    OnDisk {
        file: Arc<Mutex<File>>,
        len: u64,
        folder: Arc<Folder>,
    },
}

impl Contents {
    pub(super) fn on_disk(file: File, folder: &Arc<Folder>) -> io::Result<Self> {
        let len = file.metadata()?.len();
        Ok(Self::OnDisk { file: Arc::new(Mutex::new(file)), len, folder: folder.clone() })
    }

    /// Moves large contents to a file with no name. A backup must neither fill the disk nor need
    /// it, so they stay in memory if room is short or the write fails.
    pub(crate) fn spooled(bytes: Vec<u8>, folder: &Arc<Folder>) -> Self {
        let spool = || {
            let mut file = tempfile::tempfile_in(folder.dir())?;
            file.write_all(&bytes)?;
            Self::on_disk(file, folder)
        };
        let is_worthwhile = bytes.len() > SPOOL_OVER && free_bytes(folder) > 8 * bytes.len() as u64;
        let spooled = is_worthwhile.then(spool).and_then(Result::ok);
        spooled.unwrap_or_else(|| Self::InMemory(Arc::new(bytes)))
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::InMemory(bytes) => bytes.len() as u64,
            Self::OnDisk { len, .. } => *len,
        }
    }

    /// Whether a clone is in use.
    pub(crate) fn is_shared(&self) -> bool {
        match self {
            Self::InMemory(bytes) => Arc::strong_count(bytes) > 1,
            Self::OnDisk { file, .. } => Arc::strong_count(file) > 1,
        }
    }

    /// `range` must lie within the contents. A disk that fails stops the node.
    pub(crate) async fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let (file, folder) = match self {
            Self::InMemory(all) => return Ok(all[range.start as usize..range.end as usize].into()),
            Self::OnDisk { file, folder, .. } => (file.clone(), folder),
        };
        let read = spawn_blocking(move || {
            let (mut file, mut bytes) = (lock(&file), vec![0; (range.end - range.start) as usize]);
            file.seek(SeekFrom::Start(range.start))?;
            file.read_exact(&mut bytes).map(|()| bytes)
        });
        read.await?.map_err(|error| folder.fail(error))
    }

    pub(crate) async fn into_memory(self) -> io::Result<Arc<Vec<u8>>> {
        match self {
            Self::InMemory(bytes) => Ok(bytes),
            Self::OnDisk { len, .. } => self.read(0..len).await.map(Arc::new),
        }
    }

    /// Reads all of it, and has it checked. A disk that has rotted stops the node.
    pub(crate) async fn read_checked<T: 'static>(
        &self,
        check: fn(&[u8]) -> io::Result<T>,
    ) -> io::Result<Vec<u8>> {
        let bytes = self.read(0..self.len()).await?;
        match (spawn_blocking(move || check(&bytes).map(drop).map(|()| bytes)).await?, self) {
            (Err(error), Self::OnDisk { folder, .. }) => Err(folder.fail(error)),
            (checked, _) => checked,
        }
    }
}

#[cfg(unix)]
fn free_bytes(folder: &Folder) -> u64 {
    rustix::fs::statvfs(folder.dir()).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
fn free_bytes(_: &Folder) -> u64 {
    0
}
