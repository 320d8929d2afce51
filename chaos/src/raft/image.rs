//! What a simulated disk holds, and what a power cut leaves of it. Pure.
//!
//! It is harsher than sled on a real disk: any of the unsynced changes may be kept, in any mix.

use std::collections::BTreeMap;
use std::path::PathBuf;

use flakelease_coordinator::simulation::Stored;
use rand::RngExt;

use crate::plan::Rng;
use crate::torn::tear;

/// What the disk has, and what programs see.
#[derive(Clone, Debug, Default)]
pub(super) struct Cached<T> {
    synced: T,
    pub seen: T,
}

impl<T: Clone> Cached<T> {
    pub(super) fn sync(&mut self) {
        self.synced.clone_from(&self.seen);
    }
}

#[derive(Clone, Debug)]
pub(super) enum Change {
    Head(Vec<u8>),
    Put(u64, Vec<u8>),
    Remove(u64),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Image {
    /// Every file that was ever made, by number.
    pub files: Vec<Cached<Vec<u8>>>,
    pub names: Cached<BTreeMap<PathBuf, usize>>,
    pub store_path: Option<PathBuf>,
    /// The store's changes since its last sync.
    pub unsynced: Vec<Change>,
    store: Stored,
}

impl Change {
    fn apply(self, store: &mut Stored) {
        match self {
            Self::Head(bytes) => store.head = Some(bytes),
            Self::Put(index, bytes) => drop(store.entries.insert(index, bytes)),
            Self::Remove(index) => drop(store.entries.remove(&index)),
        }
    }
}

impl Image {
    pub(super) fn read_store(&self) -> Stored {
        let mut store = self.store.clone();
        self.unsynced.iter().for_each(|change| change.clone().apply(&mut store));
        store
    }

    pub(super) fn sync_store(&mut self) {
        self.unsynced.drain(..).for_each(|change| change.apply(&mut self.store));
    }

    /// Tells whether the store lost anything. The marker file nearly always does.
    pub(super) fn cut_power(&mut self, rng: &mut Rng) -> bool {
        // Some cuts keep nearly all, and some nearly nothing.
        let (share, mut has_lost) = (rng.random::<f64>(), false);
        for change in std::mem::take(&mut self.unsynced) {
            let is_kept = rng.random_bool(share);
            has_lost |= !is_kept;
            match change {
                _ if is_kept => change.apply(&mut self.store),
                Change::Put(index, mut bytes) if rng.random() => {
                    bytes.truncate(rng.random_range(0..bytes.len()));
                    Change::Put(index, bytes).apply(&mut self.store);
                }
                _ => {}
            }
        }
        for file in self.files.iter_mut().filter(|file| file.seen != file.synced) {
            file.seen = tear(&file.synced, &file.seen, share, rng);
            file.sync();
        }
        let Cached { synced, seen } = &mut self.names;
        let names: Vec<_> = synced.keys().chain(seen.keys()).cloned().collect();
        for name in names {
            if synced.get(&name) != seen.get(&name) && !rng.random_bool(share) {
                seen.remove(&name);
                seen.extend(synced.get(&name).map(|file| (name, *file)));
            }
        }
        self.names.sync();
        has_lost
    }
}
