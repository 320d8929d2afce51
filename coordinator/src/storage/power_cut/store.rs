//! A data folder, opened as a node opens it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use flakelease_common::SystemClock;
use futures_executor::block_on;

use super::promise::State;
use crate::metrics::latency_histogram;
use crate::storage::folder::Folder;
use crate::storage::log::LogStore;
use crate::storage::snapshot::SnapshotFile;

/// Two levels deep, so that the first start has to make a parent too.
const DATA: &str = "var/data";

pub(super) struct Store {
    pub(super) folder: Arc<Folder>,
    pub(super) log: LogStore,
    pub(super) snapshot: SnapshotFile,
}

impl Store {
    /// Also gives what the folder holds.
    pub(super) fn open(disk: &Path) -> Result<(Self, State), String> {
        let folder = block_on(Folder::open(&disk.join(DATA), None, Arc::new(SystemClock)));
        let folder = Arc::new(folder.map_err(|error| error.to_string())?);
        let (log, snapshot, applied) = block_on(crate::storage::open(&folder, latency_histogram()))
            .map_err(|error| error.to_string())?;
        let entries = log.reader.entries(..).into_iter().map(|entry| (entry.id.index, entry));
        let state = State {
            identity: Some(folder.identity()),
            head: log.reader.head(),
            entries: entries.collect(),
            snapshot: applied,
        };
        Ok((Self { folder, log, snapshot }, state))
    }

    /// Returns once no thread can write to the folder any more.
    pub(super) fn close(self) {
        let Self { folder, log, snapshot } = self;
        drop((log, snapshot));
        let db = std::fs::File::open(folder.dir().join("log/db")).unwrap();
        while Arc::strong_count(&folder) > 1 || db.try_lock().is_err() {
            std::thread::sleep(Duration::from_micros(100));
        }
    }
}
