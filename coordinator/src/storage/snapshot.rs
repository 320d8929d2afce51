//! The latest snapshot, in a file of its own: sled never syncs a value of this size.

use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use super::files::{self, SNAPSHOT};
use super::folder::Folder;
use crate::format;
use crate::lock::lock;
use crate::records::{Applied, Position};

#[derive(Debug)]
pub(crate) struct SnapshotFile {
    folder: Arc<Folder>,
    /// The point of the log that the file stands for. The lock is held across each read and write.
    position: Mutex<Option<Position>>,
}

impl SnapshotFile {
    /// Also gives the snapshot's contents, or an empty state if there is none.
    pub(super) fn open(folder: Arc<Folder>) -> io::Result<(Self, Applied)> {
        let bytes = files::read(&folder.dir().join(SNAPSHOT))?;
        let applied: Option<Applied> = bytes.as_deref().map(format::decode).transpose()?;
        let position = Mutex::new(applied.as_ref().map(Position::from));
        Ok((Self { folder, position }, applied.unwrap_or_default()))
    }

    /// Keeps the later one if two race: one built here, and one sent by the leader.
    pub(crate) fn save(&self, position: &Position, encoded: &[u8]) -> io::Result<()> {
        let mut stored = lock(&self.position);
        if stored.as_ref().is_none_or(|stored| stored.last <= position.last) {
            self.folder.admit(encoded)?;
            self.folder.replace(SNAPSHOT, encoded)?;
            *stored = Some(position.clone());
        }
        Ok(())
    }

    /// Opens the file, and reads none of it: the node that needs it may be down.
    pub(crate) fn current(&self) -> io::Result<Option<(Position, Contents)>> {
        let stored = lock(&self.position);
        let Some(position) = stored.clone() else { return Ok(None) };
        let file = File::open(self.folder.dir().join(SNAPSHOT))
            .map_err(|error| self.folder.fail(error))?;
        Ok(Some((position, Contents::OnDisk(file, self.folder.clone()))))
    }
}

/// An encoded [`Applied`].
#[derive(Debug)]
pub(crate) enum Contents {
    InMemory(Vec<u8>),
    /// The open file keeps its bytes, even if a later snapshot has replaced it.
    OnDisk(File, Arc<Folder>),
}

impl Contents {
    /// A file is checked here, so that a disk that has rotted stops this node and not the receiver.
    pub(crate) fn read(self) -> io::Result<Vec<u8>> {
        match self {
            Self::InMemory(encoded) => Ok(encoded),
            Self::OnDisk(mut file, folder) => {
                let mut encoded = Vec::new();
                let read = file.read_to_end(&mut encoded);
                let checked = read.and_then(|_| format::verify::<Applied>(&encoded));
                checked.map(|_| encoded).map_err(|error| folder.fail(error))
            }
        }
    }
}
