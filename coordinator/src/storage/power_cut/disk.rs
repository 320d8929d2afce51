//! A model of a file system that keeps only what `fsync` promises.
//!
//! Syncing a file keeps its contents, and not its name. Syncing a folder keeps its list of names.
//! Any change to that list since then may be lost, whatever became of the others. A rename within
//! one folder is one change, and a rename between two is two.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rand::RngExt;
use rand::rngs::StdRng;

use super::file::{Change, File};
use super::journal::Event;

/// A place in [`Disk::nodes`].
type Inode = usize;
const ROOT: Inode = 0;

#[derive(Clone)]
enum Node {
    File(File),
    Folder(Folder),
}

#[derive(Clone, Default)]
struct Folder {
    synced: BTreeMap<String, Inode>,
    unsynced: Vec<NameChange>,
}

#[derive(Clone)]
struct NameChange {
    remove: Option<String>,
    add: Option<(String, Inode)>,
}

impl Folder {
    fn names(&self, mut is_kept: impl FnMut() -> bool) -> BTreeMap<String, Inode> {
        let mut names = self.synced.clone();
        for NameChange { remove, add } in self.unsynced.iter().filter(|_| is_kept()) {
            names.retain(|name, _| Some(name) != remove.as_ref());
            names.extend(add.clone());
        }
        names
    }

    fn all_names(&self) -> BTreeMap<String, Inode> {
        self.names(|| true)
    }
}

#[derive(Clone)]
pub(super) struct Disk {
    nodes: Vec<Node>,
}

impl Disk {
    pub(super) fn empty() -> Self {
        Self { nodes: vec![Node::Folder(Folder::default())] }
    }

    pub(super) fn apply(&mut self, event: &Event) {
        match event {
            Event::CreateFile(path) if self.find(path).is_some() => {}
            Event::CreateFile(path) => self.create(path, Node::File(File::default())),
            Event::CreateFolder(path) => self.create(path, Node::Folder(Folder::default())),
            Event::Write { path, offset, bytes } => {
                self.change_file(path, Change::Write { offset: *offset, bytes: bytes.clone() });
            }
            Event::SetLength { path, length } => self.change_file(path, Change::SetLength(*length)),
            Event::Link { from, to } => self.add_name(to, self.inode(from), None),
            Event::Rename { from, to } if split(from).0 == split(to).0 => {
                self.add_name(to, self.inode(from), Some(split(from).1.to_owned()));
            }
            Event::Rename { from, to } => {
                self.add_name(to, self.inode(from), None);
                self.remove_name(from);
            }
            Event::Remove(path) => self.remove_name(path),
            Event::Sync(path) => match self.node(path) {
                Node::File(file) => file.sync(),
                Node::Folder(folder) => *folder = synced_folder(folder.all_names()),
            },
            Event::Promise(_) => {}
        }
    }

    /// How many changes to `path` are not synced.
    pub(super) fn unsynced(&self, path: &str) -> usize {
        match &self.nodes[self.inode(path)] {
            Node::File(file) => file.unsynced.len(),
            Node::Folder(folder) => folder.unsynced.len(),
        }
    }

    /// One of the disks that a power cut could leave of this one.
    pub(super) fn after_power_cut(&self, random: &mut StdRng) -> Self {
        let mut nodes = vec![Node::File(File::default()); self.nodes.len()];
        let mut reached = vec![ROOT];
        while let Some(inode) = reached.pop() {
            nodes[inode] = match &self.nodes[inode] {
                Node::File(file) => Node::File(file.after_power_cut(random)),
                Node::Folder(folder) => {
                    let names = folder.names(|| random.random());
                    reached.extend(names.values());
                    Node::Folder(synced_folder(names))
                }
            };
        }
        Self { nodes }
    }

    /// Makes the real folder `root` hold what a process would read from this disk.
    pub(super) fn write_to(&self, root: &Path) {
        if root.exists() {
            fs::remove_dir_all(root).unwrap();
        }
        let mut written = BTreeMap::new();
        for (path, inode) in self.paths(ROOT, root.to_owned()) {
            match (&self.nodes[inode], written.insert(inode, path.clone())) {
                (Node::Folder(_), _) => fs::create_dir(path),
                // Half of a rename gives a file two names, even where there are no hard links.
                (Node::File(_), Some(other)) if fs::hard_link(&other, &path).is_ok() => Ok(()),
                (Node::File(file), _) => fs::write(path, file.contents()),
            }
            .unwrap();
        }
    }

    /// Panics unless `root` holds the same as this disk, as it does if the recorder saw every call.
    pub(super) fn assert_same_as(&self, root: &Path) {
        for (path, inode) in self.paths(ROOT, root.to_owned()) {
            let same = match &self.nodes[inode] {
                Node::File(file) => fs::read(&path).unwrap() == file.contents(),
                Node::Folder(folder) => {
                    path.read_dir().unwrap().count() == folder.all_names().len()
                }
            };
            assert!(same, "the recorder missed a change to {path:?}");
        }
    }

    /// `inode` and all that is under it, parents first.
    fn paths(&self, inode: Inode, path: PathBuf) -> Vec<(PathBuf, Inode)> {
        let mut paths = vec![(path.clone(), inode)];
        if let Node::Folder(folder) = &self.nodes[inode] {
            for (name, child) in folder.all_names() {
                paths.extend(self.paths(child, path.join(name)));
            }
        }
        paths
    }

    fn find(&self, path: &str) -> Option<Inode> {
        path.split('/').filter(|name| !name.is_empty()).try_fold(ROOT, |inode, name| {
            let Node::Folder(folder) = &self.nodes[inode] else { return None };
            folder.all_names().get(name).copied()
        })
    }

    fn inode(&self, path: &str) -> Inode {
        self.find(path).unwrap_or_else(|| panic!("the recorder missed the creation of {path}"))
    }

    fn node(&mut self, path: &str) -> &mut Node {
        let inode = self.inode(path);
        &mut self.nodes[inode]
    }

    fn create(&mut self, path: &str, node: Node) {
        self.nodes.push(node);
        self.add_name(path, self.nodes.len() - 1, None);
    }

    fn add_name(&mut self, path: &str, inode: Inode, remove: Option<String>) {
        let (folder, name) = split(path);
        self.change_folder(folder, NameChange { remove, add: Some((name.to_owned(), inode)) });
    }

    fn remove_name(&mut self, path: &str) {
        let (folder, name) = split(path);
        self.change_folder(folder, NameChange { remove: Some(name.to_owned()), add: None });
    }

    fn change_folder(&mut self, path: &str, change: NameChange) {
        let Node::Folder(folder) = self.node(path) else { panic!("{path} is a file") };
        folder.unsynced.push(change);
    }

    fn change_file(&mut self, path: &str, change: Change) {
        let Node::File(file) = self.node(path) else { panic!("{path} is a folder") };
        file.unsynced.push(change);
    }
}

fn synced_folder(synced: BTreeMap<String, Inode>) -> Folder {
    Folder { synced, unsynced: Vec::new() }
}

/// The folder, and the name in it.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap()
}
