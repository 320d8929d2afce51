//! The latest snapshot, in a file of its own: sled never syncs a value of this size.

use std::io;
use std::sync::{Arc, Mutex};

use super::contents::Contents;
use super::disk::Mode;
use super::files::{self, SNAPSHOT};
use super::folder::Folder;
use crate::format;
use crate::lock::lock;
use crate::records::{Applied, Position};

#[derive(Debug)]
pub(crate) struct SnapshotFile {
    folder: Arc<Folder>,
    /// The point of the log that the file stands for, and the file.
    current: Mutex<Option<(Position, Contents)>>,
    /// Readers take only the other lock, and so never wait for the disk.
    saving: tokio::sync::Mutex<()>,
}

impl SnapshotFile {
    /// Also gives the snapshot's contents, or an empty state if there is none.
    pub(super) fn open(folder: Arc<Folder>) -> io::Result<(Self, Applied)> {
        let bytes = files::read_if_any(&*folder.disk, &folder.dir().join(SNAPSHOT))?;
        let applied: Option<Applied> = bytes.as_deref().map(format::decode).transpose()?;
        let file = Self { folder, current: Mutex::default(), saving: Default::default() };
        applied.iter().try_for_each(|applied| file.set_current(applied.into()))?;
        Ok((file, applied.unwrap_or_default()))
    }

    /// Keeps the later one if two race: one built here, and one sent by the leader.
    pub(crate) async fn save(&self, position: &Position, encoded: &[u8]) -> io::Result<()> {
        let _alone = self.saving.lock().await;
        if self.current().is_none_or(|(stored, _)| stored.last <= position.last) {
            self.folder.admit(encoded).await?;
            self.folder.replace(SNAPSHOT, encoded).await?;
            self.set_current(position.clone()).map_err(|error| self.folder.fail(error))?;
        }
        Ok(())
    }

    fn set_current(&self, position: Position) -> io::Result<()> {
        let file = self.folder.disk.open(&self.folder.dir().join(SNAPSHOT), Mode::Read)?;
        let contents = Contents::on_disk(file, &self.folder)?;
        // Closing the old file frees its space, which takes time, so the lock goes first.
        let _old = lock(&self.current).replace((position, contents));
        Ok(())
    }

    /// Reads nothing: the node that needs it may be down.
    pub(crate) fn current(&self) -> Option<(Position, Contents)> {
        lock(&self.current).clone()
    }
}
