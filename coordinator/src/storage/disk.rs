//! What a data folder needs of a disk. `file_system` is the real one, and a simulator has its own.
//!
//! Only a sync makes anything durable. Until then a power cut may lose or tear any change.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use futures_util::future::BoxFuture;

/// A sync that is under way. If it fails, the node stops.
pub type Syncing<'a> = BoxFuture<'a, io::Result<()>>;

/// What a file is opened for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// To read it.
    Read,
    /// To write over its bytes.
    Overwrite,
    /// To write it anew, whether or not it exists.
    Create,
}

/// Files, and the store that holds the log.
pub trait Disk: Debug + Send + Sync + 'static {
    /// Makes the folder if it is missing, and locks it until the result is dropped. The error is
    /// [`io::ErrorKind::WouldBlock`] if another node has it.
    fn lock(&self, dir: &Path) -> io::Result<Box<dyn Debug + Send + Sync>>;
    /// Makes the folder itself durable, and the folders on the way to it.
    fn anchor(&self, dir: &Path) -> io::Result<()>;
    /// Whether there is such a file or store.
    fn exists(&self, path: &Path) -> bool;
    /// The file keeps its bytes even if another takes its name.
    fn open(&self, path: &Path, mode: Mode) -> io::Result<Box<dyn File>>;
    /// A file with no name, if the disk has room to spare for so many bytes.
    fn scratch(&self, dir: &Path, bytes: u64) -> Option<Box<dyn File>>;
    /// Gives a file another's name, in one step.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Takes a name away.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a folder durable.
    fn sync_folder<'a>(&'a self, dir: &'a Path) -> Syncing<'a>;
    /// Opens or makes a store, and syncs the folder that it is in.
    fn open_store(&self, path: &Path) -> io::Result<(Box<dyn Store>, Stored)>;
}

/// An open file.
pub trait File: Read + Write + Seek + Debug + Send {
    /// Makes its contents durable.
    fn sync(&mut self) -> Syncing<'_>;
}

/// Numbered entries and one head record, as bytes. A power cut never tears the head.
pub trait Store: Debug + Send {
    /// Replaces the head.
    fn put_head(&mut self, bytes: &[u8]) -> io::Result<()>;
    /// Adds or replaces an entry.
    fn put(&mut self, index: u64, bytes: &[u8]) -> io::Result<()>;
    /// Deletes an entry.
    fn remove(&mut self, index: u64) -> io::Result<()>;
    /// Makes every change so far durable.
    fn sync(&mut self) -> Syncing<'_>;
}

/// What a [`Store`] holds.
#[derive(Clone, Debug, Default)]
pub struct Stored {
    /// The head, if one was ever put.
    pub head: Option<Vec<u8>>,
    /// The entries, by index.
    pub entries: BTreeMap<u64, Vec<u8>>,
}
