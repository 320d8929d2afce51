//! No process outlives its supervisor.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::drivers::HONEST;
use crate::{UNHURRIED, chaos};

fn wait_until(condition: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > Duration::from_secs(90) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    true
}

/// Each child inherits the supervisor's working folder, which names it until it is dead.
fn running_in(folder: &Path) -> Vec<PathBuf> {
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    processes.filter(|it| it.join("cwd").read_link().is_ok_and(|cwd| cwd == folder)).collect()
}

/// Kills the supervisor of a run once its processes are `ready`, and demands that they all end.
fn kill_when(arguments: &[&str], ready: impl Fn(&[PathBuf]) -> bool) {
    let dir = tempfile::tempdir().unwrap();
    let folder = dir.path().canonicalize().unwrap();
    let mut command = chaos(&format!("cluster {UNHURRIED}"));
    command.args(arguments).current_dir(&dir).env("TMPDIR", &folder);
    let mut supervisor = command.spawn().unwrap();
    let was_ready = wait_until(|| ready(&running_in(&folder)));
    supervisor.kill().unwrap();
    supervisor.wait().unwrap();
    assert!(was_ready);
    assert!(wait_until(|| running_in(&folder).is_empty()), "{:?}", running_in(&folder));
}

#[test]
fn children_die_with_their_supervisor() {
    kill_when(&[], |running| running.len() >= 1 + 3 + 8);
}

#[test]
fn a_pause_stops_a_driver_and_even_then_all_that_it_started_dies_with_the_supervisor() {
    let driver = format!("stubborn=trap '' HUP TERM; sleep 200 >/dev/null & {HONEST}; wait");
    let is_stopped_driver = |process: &PathBuf| {
        let read = |name| fs::read_to_string(process.join(name)).unwrap_or_default();
        read("cmdline").ends_with("\0driver\0") && read("status").contains("T (stopped)")
    };
    kill_when(&["--driver", &driver], |running| running.iter().any(is_stopped_driver));
}
