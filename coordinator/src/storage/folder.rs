//! The data folder itself: its lock, the node's identity, and files that are replaced whole.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use super::codec::{self, Record};
use super::records::{ClusterId, Identity};
use super::{damaged, marker};
use crate::error::{Failure, NodeError};
use crate::host::Host;
use crate::lock::lock;

const IDENTITY: &str = "identity";

#[derive(Debug)]
pub(crate) struct Folder {
    dir: PathBuf,
    pub(crate) host: Arc<dyn Host>,
    pub(crate) failure: Failure,
    identity: Mutex<Identity>,
    _lock: File,
}

impl Folder {
    /// Locks the folder. If it is empty, the node draws a new identity: a wiped node is thus a
    /// stranger to its old cluster, and can never vote as its old self.
    pub(crate) fn open(
        dir: &Path,
        name: Option<&str>,
        host: Arc<dyn Host>,
    ) -> Result<Self, NodeError> {
        let failed = |error| NodeError::storage(dir, &error);
        create_dir_durably(dir).map_err(failed)?;
        let lock = File::create(dir.join("lock")).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => NodeError::InUse(dir.to_owned()),
            TryLockError::Error(error) => failed(error),
        })?;

        let stored = read::<Identity>(&dir.join(IDENTITY)).map_err(failed)?;
        let mut identity = match &stored {
            Some(identity) => identity.clone(),
            None => new_identity(dir, &*host).map_err(failed)?,
        };
        if identity.rolled_back {
            return Err(failed(rolled_back()));
        }
        if let Some(name) = name.filter(|name| *name != identity.name) {
            if identity.cluster.is_some() {
                let (dir, known) = (dir.display(), &identity.name);
                return Err(NodeError::Config(format!(
                    "the data folder {dir} belongs to the member {known:?}, not {name:?}: start \
                     it with --name {known}, or use another folder"
                )));
            }
            name.clone_into(&mut identity.name);
        }
        if stored.as_ref() != Some(&identity) {
            replace(&dir.join(IDENTITY), &codec::encode(&identity), &*host).map_err(failed)?;
        }
        let (dir, identity) = (dir.to_owned(), Mutex::new(identity));
        Ok(Self { dir, host, failure: Failure::default(), identity, _lock: lock })
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(crate) fn identity(&self) -> Identity {
        lock(&self.identity).clone()
    }

    pub(crate) fn cluster(&self) -> Option<ClusterId> {
        lock(&self.identity).cluster
    }

    /// Binds the node to `cluster` for good. Returns false if it belongs to another.
    pub(crate) fn join(&self, cluster: ClusterId) -> io::Result<bool> {
        self.amend(|identity| identity.cluster = identity.cluster.or(Some(cluster)))?;
        Ok(self.cluster() == Some(cluster))
    }

    /// Stops the node, now and at every later start.
    pub(crate) fn condemn(&self) {
        // If the write fails, the node stops on that error instead.
        let _ = self.amend(|identity| identity.rolled_back = true);
        self.fail(rolled_back());
    }

    fn amend(&self, change: impl FnOnce(&mut Identity)) -> io::Result<()> {
        let mut identity = lock(&self.identity);
        let mut changed = identity.clone();
        change(&mut changed);
        if changed != *identity {
            self.replace(IDENTITY, &codec::encode(&changed))?;
            *identity = changed;
        }
        Ok(())
    }

    pub(super) fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        replace(&self.dir.join(name), bytes, &*self.host).map_err(|error| self.fail(error))
    }

    /// Stops the node. After a failed write or sync, nobody knows what the disk holds.
    pub(super) fn fail(&self, error: io::Error) -> io::Error {
        self.failure.raise(NodeError::storage(&self.dir, &error));
        error
    }
}

fn rolled_back() -> io::Error {
    damaged("the leader found that it lacks log entries which this node had acknowledged")
}

/// The identity is written last, so a folder without one has never been used, or is damaged.
fn new_identity(dir: &Path, host: &dyn Host) -> io::Result<Identity> {
    if dir.join(super::db::DIR).exists() || dir.join(super::snapshot::FILE).exists() {
        return Err(damaged("it holds a log or a snapshot, but no identity file"));
    }
    marker::create(dir, host)?;
    let node: u64 = rand::random();
    let name = format!("node-{:06x}", node >> 40);
    Ok(Identity { node, name, cluster: None, rolled_back: false })
}

/// The record in a file; `None` if there is no such file.
pub(super) fn read<R: Record>(path: &Path) -> io::Result<Option<R>> {
    match fs::read(path) {
        Ok(bytes) => codec::decode(&bytes).map(Some),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

/// After a crash at any point, `path` holds either what it held before, or all of `bytes`.
pub(crate) fn replace(path: &Path, bytes: &[u8], host: &dyn Host) -> io::Result<()> {
    let temporary = path.with_added_extension("partial");
    let write = || {
        let mut file = File::create(&temporary)?;
        file.write_all(bytes)?;
        host.sync(&file)?;
        fs::rename(&temporary, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&temporary)))?;
    sync_parent(path)
}

/// A new file or folder is durable only once the folder that lists it has been synced.
pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    File::open(parent.unwrap_or(Path::new(".")))?.sync_all()
}

fn create_dir_durably(dir: &Path) -> io::Result<()> {
    let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
    let missing: Vec<_> = dir.ancestors().take_while(is_missing).collect();
    fs::create_dir_all(dir)?;
    missing.into_iter().try_for_each(sync_parent)
}
