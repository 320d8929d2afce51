//! A wall clock that a test can step under an unmodified program, by libfaketime.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Node, Process};

/// The wall clock of the processes that it is given to.
pub struct FakeClock {
    dir: TempDir,
    pids: RefCell<Vec<i32>>,
}

impl FakeClock {
    pub fn ahead_by(seconds: i64) -> Self {
        let dir = TempDir::with_prefix("flakelease-clock-").unwrap();
        let clock = Self { dir, pids: RefCell::default() };
        clock.set(seconds);
        clock
    }

    fn file(&self) -> PathBuf {
        self.dir.path().join("faketime")
    }

    /// By a rename, so that no reading finds the file empty.
    pub fn set(&self, seconds_ahead: i64) {
        let new = self.file().with_extension("new");
        std::fs::write(&new, format!("{seconds_ahead:+}\n")).unwrap();
        std::fs::rename(new, self.file()).unwrap();
    }

    pub fn given_to(&self, mut command: Command) -> Command {
        let arch = std::env::consts::ARCH;
        let library = format!("/usr/lib/{arch}-linux-gnu/faketime/libfaketimeMT.so.1");
        assert!(Path::new(&library).exists(), "install the Debian package libfaketime");
        command.env("LD_PRELOAD", library).env("FAKETIME_TIMESTAMP_FILE", self.file());
        command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        command
    }

    /// Starts a node on this clock.
    #[track_caller]
    pub fn start(&self, node: &mut Node) {
        node.start_as(self.given_to(node.command()));
        self.clean_up_after(node.process());
    }

    pub fn clean_up_after(&self, process: &Process) {
        self.pids.borrow_mut().push(process.pid());
    }
}

/// libfaketime leaves these files behind in a process that is killed.
impl Drop for FakeClock {
    fn drop(&mut self) {
        for pid in self.pids.take() {
            for name in ["faketime_shm", "sem.faketime_sem"] {
                let _ = std::fs::remove_file(format!("/dev/shm/{name}_{pid}"));
            }
        }
    }
}
