//! The journal that `recorder.c` writes: all that was done to the disk, in order.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

/// Paths are within the recorded disk.
pub(super) enum Event {
    CreateFile(String),
    CreateFolder(String),
    Write {
        path: String,
        offset: usize,
        bytes: Vec<u8>,
    },
    SetLength {
        path: String,
        length: usize,
    },
    Rename {
        from: String,
        to: String,
    },
    Link {
        from: String,
        to: String,
    },
    Remove(String),
    Sync(String),
    /// From here on, the workload's promise of this number holds.
    Promise(usize),
}

pub(super) struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    /// Forgets all that has been recorded so far.
    pub(super) fn start(path: &Path) -> Self {
        let file = File::options().append(true).open(path).unwrap();
        file.set_len(0).unwrap();
        Self { path: path.to_owned(), file }
    }

    pub(super) fn note_promise(&self, number: usize) {
        let head = [b'P'.into(), number as u64, 0, 0].map(u64::to_ne_bytes);
        (&self.file).write_all(head.as_flattened()).unwrap();
    }

    /// A record is its kind, a number, the lengths of its path and its data, and then those two.
    pub(super) fn events(self) -> Vec<Event> {
        let (journal, mut events) = (fs::read(self.path).unwrap(), Vec::new());
        let text = |bytes: &[u8]| String::from_utf8(bytes.to_vec()).unwrap();
        let mut rest = &journal[..];
        while !rest.is_empty() {
            let mut take = |length| rest.split_off(..length).unwrap();
            let [kind, number, path, data] =
                [(); 4].map(|()| u64::from_ne_bytes(take(8).try_into().unwrap()) as usize);
            let (path, data) = (text(take(path)), take(data));
            events.push(match kind as u8 {
                b'C' => Event::CreateFile(path),
                b'D' => Event::CreateFolder(path),
                b'W' => Event::Write { path, offset: number, bytes: data.to_vec() },
                b'L' => Event::SetLength { path, length: number },
                b'R' => Event::Rename { from: path, to: text(data) },
                b'H' => Event::Link { from: path, to: text(data) },
                b'U' => Event::Remove(path),
                b'S' => Event::Sync(path),
                b'P' => Event::Promise(number),
                other => panic!("the journal has a record of kind {other}"),
            });
        }
        events
    }
}
