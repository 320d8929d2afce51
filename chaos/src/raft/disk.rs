//! An [`Image`] as a node's disk, whose syncs take time, and which can hang, fail or be full.

use std::fmt::Debug;
use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use flakelease_coordinator::simulation::{Disk, File, Mode, Store, Stored, Syncing};
use futures_util::FutureExt;
use rand::RngExt;
use tokio::time::sleep;

use super::image::{Change, Image};
use crate::fault::Disk as Fault;
use crate::mutex::lock;
use crate::network::Party;
use crate::rig::settings::POLL_INTERVAL;
use crate::rig::state::Shared;

/// Clones are the same disk.
#[derive(Clone, Debug)]
pub(super) struct SimDisk {
    image: Arc<Mutex<Image>>,
    shared: Arc<Shared>,
    /// `None` for the operator's.
    owner: Option<Party>,
}

impl SimDisk {
    pub(super) fn new(shared: &Arc<Shared>, owner: Option<Party>) -> Self {
        Self { image: Arc::default(), shared: shared.clone(), owner }
    }

    pub(super) fn image(&self) -> MutexGuard<'_, Image> {
        lock(&self.image)
    }

    /// The fault that is on it, which has then fired if `is_felt`.
    fn fault(&self, is_felt: impl Fn(Fault) -> bool) -> Option<Fault> {
        let mut state = self.shared.state();
        let (number, fault) = state.conditions(self.owner?).disk.filter(|(_, it)| is_felt(*it))?;
        state.history.faults[number].fired = true;
        Some(fault)
    }

    fn require_room(&self) -> io::Result<()> {
        self.fault(|it| it == Fault::Full).map_or(Ok(()), |_| Err(ErrorKind::StorageFull.into()))
    }

    /// Takes as long as a sync does, and then makes something durable.
    fn sync<'a>(&'a self, finish: impl FnOnce(&mut Image) + Send + 'a) -> Syncing<'a> {
        async move {
            let roll = self.shared.state().rng.random_range(0..100);
            sleep(Duration::from_millis(if roll < 97 { 1 + roll % 3 } else { 30 })).await;
            while let Some(fault) = self.fault(|it| it != Fault::Full) {
                match fault {
                    Fault::Slow(wait) => {
                        sleep(wait).await;
                        break;
                    }
                    Fault::Hung => sleep(POLL_INTERVAL).await,
                    _ => return Err(io::Error::other("the disk has failed")),
                }
            }
            finish(&mut self.image());
            Ok(())
        }
        .boxed()
    }

    fn change(&self, change: Change) -> io::Result<()> {
        self.require_room()?;
        self.image().unsynced.push(change);
        Ok(())
    }
}

impl Disk for SimDisk {
    fn lock(&self, _: &Path) -> io::Result<Box<dyn Debug + Send + Sync>> {
        Ok(Box::new(()))
    }

    fn anchor(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn exists(&self, path: &Path) -> bool {
        let image = self.image();
        image.names.seen.contains_key(path) || image.store_path.as_deref() == Some(path)
    }

    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>> {
        let image = &mut *self.image();
        let number = match (image.names.seen.get(path), mode) {
            (Some(&number), _) => number,
            (None, Mode::Create) => {
                image.names.seen.insert(path.to_owned(), image.files.len());
                image.files.push(Default::default());
                image.files.len() - 1
            }
            (None, _) => return Err(ErrorKind::NotFound.into()),
        };
        if mode == Mode::Create {
            image.files[number].seen.clear();
        }
        Ok(Box::new(SimFile { disk: self.clone(), number, position: 0 }))
    }

    fn scratch(&self, _: &Path, _: u64) -> Option<Box<dyn File>> {
        None
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let names = &mut self.image().names.seen;
        let number = names.remove(from).ok_or(ErrorKind::NotFound)?;
        names.insert(to.to_owned(), number);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.image().names.seen.remove(path).map(drop).ok_or(ErrorKind::NotFound.into())
    }

    fn sync_folder<'a>(&'a self, _: &'a Path) -> Syncing<'a> {
        Self::sync(self, |image| image.names.sync())
    }

    fn open_store(&self, path: &Path) -> io::Result<(Box<dyn Store>, Stored)> {
        let mut image = self.image();
        image.store_path = Some(path.to_owned());
        image.names.sync();
        Ok((Box::new(self.clone()), image.read_store()))
    }
}

impl Store for SimDisk {
    fn put_head(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.change(Change::Head(bytes.to_vec()))
    }

    fn put(&mut self, index: u64, bytes: &[u8]) -> io::Result<()> {
        self.change(Change::Put(index, bytes.to_vec()))
    }

    fn remove(&mut self, index: u64) -> io::Result<()> {
        self.change(Change::Remove(index))
    }

    fn sync(&mut self) -> Syncing<'_> {
        Self::sync(self, Image::sync_store)
    }
}

#[derive(Debug)]
struct SimFile {
    disk: SimDisk,
    number: usize,
    position: u64,
}

impl SimFile {
    fn with<T>(&mut self, act: impl FnOnce(&mut Cursor<&mut Vec<u8>>) -> T) -> T {
        let mut image = self.disk.image();
        let mut cursor = Cursor::new(&mut image.files[self.number].seen);
        cursor.set_position(self.position);
        let outcome = act(&mut cursor);
        self.position = cursor.position();
        outcome
    }
}

impl File for SimFile {
    fn sync(&mut self) -> Syncing<'_> {
        let number = self.number;
        SimDisk::sync(&self.disk, move |image| image.files[number].sync())
    }
}

impl Read for SimFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.with(|cursor| cursor.read(buffer))
    }
}

impl Write for SimFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A full disk still takes bytes in the place of others.
        if self.with(|it| it.position() as usize + bytes.len() > it.get_ref().len()) {
            self.disk.require_room()?;
        }
        self.with(|cursor| cursor.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for SimFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.with(|cursor| cursor.seek(to))
    }
}
