use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc;
use std::time::Duration;

use flakelease_common::WallTime;
use futures_executor::block_on;
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::{TempDir, tempdir};

use super::*;
use crate::NodeError;
use crate::format;
use crate::metrics::latency_histogram;
use crate::raft::Types;
use crate::raft::machine::{Machine, shipped_rules};
use crate::records::{Entry, Head, LogId, Payload, Vote};
use crate::table::{Command, Op};
use crate::tests::rig::{TestHost, copy_dir};
use crate::version::Format;

pub(crate) struct Opened {
    pub(crate) log: LogStore,
    snapshot: SnapshotFile,
    applied: Applied,
    folder: Arc<Folder>,
    host: Arc<TestHost>,
}

pub(crate) fn open(dir: &Path) -> Result<Opened, NodeError> {
    let host = Arc::new(TestHost::default());
    let folder = Arc::new(block_on(Folder::open(dir, None, host.clone()))?);
    let (log, snapshot, applied) = block_on(super::open(&folder, latency_histogram()))
        .map_err(|error| NodeError::storage(dir, &error))?;
    Ok(Opened { log, snapshot, applied, folder, host })
}

impl Opened {
    pub(crate) fn append(&self, entries: Vec<Entry>) -> mpsc::Receiver<io::Result<()>> {
        let (done, durable) = mpsc::channel();
        self.log.append(entries, move |result| done.send(result).unwrap()).unwrap();
        durable
    }

    fn append_each(&self, term: u64, indexes: std::ops::Range<u64>) {
        for index in indexes {
            self.append(vec![entry(term, index, 1 + index as usize % 5)]).recv().unwrap().unwrap();
        }
    }

    /// Closes the folder, and gives all that it held.
    pub(crate) fn close(self) -> (crate::records::Identity, Head, Vec<Entry>, Applied) {
        let Self { log, snapshot, applied, folder, .. } = self;
        let held = (folder.identity(), log.reader.head(), log.reader.entries(..), applied);
        drop((log, snapshot));
        while Arc::strong_count(&folder) > 1 {
            std::thread::sleep(Duration::from_millis(1));
        }
        held
    }
}

fn id(term: u64, index: u64) -> LogId {
    LogId { term, leader: 1, index }
}

fn entry(term: u64, index: u64, commands: usize) -> Entry {
    let op = Op::DeletePool { name: format!("pool-{term}-{index}") };
    let command = Command { now: WallTime::from_unix_ms(index), op };
    Entry { id: id(term, index), payload: Payload::Commands(vec![command; commands].into()) }
}

/// A folder that has seen votes, a truncation, a snapshot and a purge.
async fn used_folder() -> TempDir {
    let dir = tempdir().unwrap();
    let store = open(dir.path()).unwrap();
    store.folder.join(9).await.unwrap();
    store.log.save_vote(Vote { term: 1, leader: 1, committed: true }).await.unwrap();
    store.append_each(1, 0..30);
    let applied = Applied { last: Some(id(1, 9)), ..Applied::default() };
    store.snapshot.save(&(&applied).into(), &format::encode(Format::V1, &applied)).await.unwrap();
    store.log.purge(id(1, 9)).unwrap();
    store.log.truncate_after(Some(id(1, 24))).await.unwrap();
    store.append_each(2, 25..40);
    store.log.save_vote(Vote { term: 3, leader: 2, committed: false }).await.unwrap();
    store.close();
    dir
}

fn files(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let mut all: Vec<_> =
        entries.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect();
    all.sort();
    all
}

struct Fresh;

impl StoreBuilder<Types, LogStore, Machine, TempDir> for Fresh {
    async fn build(&self) -> Result<(TempDir, LogStore, Machine), StorageError<Types>> {
        let dir = tempdir().unwrap();
        let Opened { log, snapshot, applied, .. } = open(dir.path()).unwrap();
        Ok((dir, log, Machine::new(applied, snapshot, shipped_rules(), None)))
    }
}

#[tokio::test]
async fn it_passes_openrafts_storage_suite() {
    Suite::test_all(Fresh).await.unwrap();
}

#[tokio::test]
async fn all_that_was_written_is_there_after_a_restart() {
    let (identity, head, entries, applied) = open(used_folder().await.path()).unwrap().close();
    assert_eq!(identity.cluster, Some(9));
    assert_eq!(head.vote, Some(Vote { term: 3, leader: 2, committed: false }));
    assert_eq!((head.purged, applied.last), (Some(id(1, 9)), Some(id(1, 9))));
    let expected = (10..40).map(|n| entry(if n < 25 { 1 } else { 2 }, n, 1 + n as usize % 5));
    assert_eq!(entries, expected.collect::<Vec<_>>());
}

#[test]
fn appends_wait_for_a_sync_and_those_that_wait_share_one() {
    let dir = tempdir().unwrap();
    let store = open(dir.path()).unwrap();
    let syncs = || store.host.syncs_begun.load(SeqCst);
    let before = syncs();
    store.host.stalled.store(true, SeqCst);
    let mut waiting = vec![store.append(vec![entry(1, 0, 1)])];
    while syncs() == before {
        std::thread::sleep(Duration::from_millis(1));
    }
    waiting.extend((1..100).map(|index| store.append(vec![entry(1, index, 1)])));
    assert!(waiting.iter().all(|durable| durable.try_recv().is_err()));

    store.host.stalled.store(false, SeqCst);
    waiting.iter().for_each(|durable| durable.recv().unwrap().unwrap());
    assert_eq!(syncs() - before, 2);
}

#[test]
fn large_entries_never_reach_the_files_that_sled_does_not_sync() {
    let dir = tempdir().unwrap();
    let store = open(dir.path()).unwrap();
    let entries: Vec<_> = (0..20).map(|index| entry(1, index, 10_000)).collect();
    store.append(entries.clone()).recv().unwrap().unwrap();
    assert_eq!(files(&dir.path().join("log/blobs")), Vec::<PathBuf>::new());
    store.close();
    assert!(open(dir.path()).unwrap().close().2 == entries);
}

#[tokio::test]
async fn a_damaged_folder_opens_whole_or_is_refused_with_the_way_to_recover() {
    let original = used_folder().await;
    let whole = open(original.path()).unwrap().close();
    let mut random = StdRng::seed_from_u64(1);
    let mut refused = 0;
    for file in files(original.path()) {
        let bytes = fs::read(&file).unwrap();
        // Most of sled's file is padding.
        let used: Vec<_> = (0..bytes.len()).filter(|place| bytes[*place] != 0).collect();
        let rounds = if file.ends_with("db") { 60 } else { used.len().min(6) };
        for round in 0..rounds {
            let copy = tempdir().unwrap();
            copy_dir(original.path(), copy.path());
            let target = copy.path().join(file.strip_prefix(original.path()).unwrap());
            let (mut damaged, place) = (bytes.clone(), used[random.random_range(0..used.len())]);
            match round % 3 {
                0 => damaged.truncate(place),
                _ => damaged[place] ^= 1 << random.random_range(0..8),
            }
            if round == 0 { fs::remove_file(target) } else { fs::write(target, damaged) }.unwrap();
            match open(copy.path()) {
                Ok(store) => assert!(store.close() == whole, "{file:?}, round {round}"),
                Err(error) => {
                    assert!(error.to_string().contains("member replace"), "{file:?}: {error}");
                    refused += 1;
                }
            }
        }
    }
    assert!(refused >= 20, "only {refused} of the faults did any harm");
}

#[tokio::test]
async fn a_log_that_has_gone_back_is_refused() {
    for lose_a_vote in [true, false] {
        let (dir, old_log) = (used_folder().await, tempdir().unwrap());
        copy_dir(&dir.path().join("log"), old_log.path());
        let store = open(dir.path()).unwrap();
        if lose_a_vote {
            store.log.save_vote(Vote { term: 4, leader: 1, committed: false }).await.unwrap();
        } else {
            store.append_each(2, 40..41);
        }
        store.close();
        fs::remove_dir_all(dir.path().join("log")).unwrap();
        copy_dir(old_log.path(), &dir.path().join("log"));
        assert!(matches!(open(dir.path()), Err(NodeError::Damaged { .. })));
    }
}

#[test]
fn a_folder_serves_one_node_and_a_wiped_one_is_a_stranger() {
    let dir = tempdir().unwrap();
    let store = open(dir.path()).unwrap();
    assert!(matches!(open(dir.path()), Err(NodeError::InUse(path)) if path == dir.path()));
    let identity = store.close().0;
    assert_eq!(open(dir.path()).unwrap().close().0, identity);
    fs::remove_dir_all(dir.path()).unwrap();
    assert_ne!(open(dir.path()).unwrap().close().0.node, identity.node);
}

#[tokio::test]
async fn a_crash_during_start_up_is_not_taken_for_damage() {
    let dir = used_folder().await;
    let whole = open(dir.path()).unwrap().close();
    fs::write(dir.path().join("log/snap.7FFFFFFFFFFFFFFF.generating"), "").unwrap();
    assert!(open(dir.path()).unwrap().close() == whole);
}

#[tokio::test]
async fn a_marker_left_behind_by_a_crash_is_not_taken_for_damage() {
    let dir = used_folder().await;
    let marker = fs::read(dir.path().join("marker")).unwrap();
    let store = open(dir.path()).unwrap();
    // The leader's snapshot ends in an earlier term than this node's uncommitted entries.
    let applied = Applied { last: Some(id(1, 60)), ..Applied::default() };
    store.snapshot.save(&(&applied).into(), &format::encode(Format::V1, &applied)).await.unwrap();
    store.log.purge(id(1, 60)).unwrap();
    let whole = store.close();
    fs::write(dir.path().join("marker"), marker).unwrap();
    assert_eq!(open(dir.path()).unwrap().close().1, whole.1);
}

#[test]
fn a_snapshot_that_hangs_counts_as_a_stalled_disk() {
    let dir = tempdir().unwrap();
    let Opened { snapshot, applied, folder, host, .. } = open(dir.path()).unwrap();
    host.stalled.store(true, SeqCst);
    std::thread::scope(|scope| {
        let encoded = format::encode(Format::V1, &applied);
        scope.spawn(move || block_on(snapshot.save(&(&applied).into(), &encoded)));
        let is_noticed = (0..6000).any(|_| {
            std::thread::sleep(Duration::from_millis(10));
            folder.activity.stalled_for().is_some()
        });
        host.stalled.store(false, SeqCst);
        assert!(is_noticed);
    });
    assert_eq!(folder.activity.stalled_for(), None);
}
