//! The bytes of a snapshot or a backup, which can be read in parts.

use std::io::{self, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::disk::File;
use super::folder::Folder;
use crate::lock::lock;
use crate::tasks;

/// A backup of up to this size waits for its download in memory.
const SPOOL_OVER: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) enum Contents {
    InMemory(Arc<Vec<u8>>),
    /// The open file keeps its bytes, even if another has taken its name.
    OnDisk {
        file: Arc<Mutex<Box<dyn File>>>,
        len: u64,
        folder: Arc<Folder>,
    },
}

impl Contents {
    pub(super) fn on_disk(mut file: Box<dyn File>, folder: &Arc<Folder>) -> io::Result<Self> {
        let len = file.seek(SeekFrom::End(0))?;
        Ok(Self::OnDisk { file: Arc::new(Mutex::new(file)), len, folder: folder.clone() })
    }

    /// Moves large contents to a file with no name. A backup must neither fill the disk nor need
    /// it, so they stay in memory if room is short or the write fails.
    pub(crate) fn spooled(bytes: Vec<u8>, folder: &Arc<Folder>) -> Self {
        let spool = || {
            let mut file = folder.disk.scratch(folder.dir(), bytes.len() as u64)?;
            file.write_all(&bytes).and_then(|()| Self::on_disk(file, folder)).ok()
        };
        let spooled = (bytes.len() > SPOOL_OVER).then(spool).flatten();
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
        let read = tasks::blocking(async move {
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
        let checked = tasks::blocking(async move { check(&bytes).map(drop).map(|()| bytes) });
        match (checked.await?, self) {
            (Err(error), Self::OnDisk { folder, .. }) => Err(folder.fail(error)),
            (checked, _) => checked,
        }
    }
}
