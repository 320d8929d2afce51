//! Records runs of a data folder, and opens the images that a power cut could leave of them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use rand::SeedableRng;
use rand::rngs::StdRng;

use super::journal::{Event, Journal};
use super::run::{Moment, Run};
use super::store::Store;
use super::workload::{Step, Workload};

const DISK: &str = "POWER_CUT_DISK";
const JOURNAL: &str = "POWER_CUT_JOURNAL";
const PASSED: &str = "the recorded test has passed";

pub(super) struct Rig {
    disk: PathBuf,
    journal: PathBuf,
    pub(super) random: StdRng,
    /// Apart from `random`, so that the steps do not depend on the timing of sled's threads.
    losses: StdRng,
    /// The replay opens no more images once it has found this many faults.
    pub(super) most_faults: usize,
    pub(super) images: usize,
    /// What was wrong with each image that did not open whole.
    pub(super) faults: Vec<String>,
}

impl Rig {
    /// Starts the current test again in a process that has the recorder, and runs `test` there.
    pub(super) fn with_recorder(test: impl FnOnce(&mut Self)) {
        Self::with_variables(&[], test);
    }

    /// As [`Rig::with_recorder`], on a file system that has no hard links.
    pub(super) fn without_hard_links(test: impl FnOnce(&mut Self)) {
        Self::with_variables(&[("POWER_CUT_NO_LINKS", "1")], test);
    }

    fn with_variables(variables: &[(&str, &str)], test: impl FnOnce(&mut Self)) {
        let (Some(disk), Some(journal)) = (env::var_os(DISK), env::var_os(JOURNAL)) else {
            return run_again_with_recorder(variables);
        };
        test(&mut Self {
            disk: disk.into(),
            journal: journal.into(),
            random: StdRng::seed_from_u64(1),
            losses: StdRng::seed_from_u64(2),
            most_faults: usize::MAX,
            images: 0,
            faults: Vec::new(),
        });
        println!("{PASSED}");
    }

    pub(super) fn record(&mut self, start: Moment, steps: &[Step]) -> Run {
        start.disk.write_to(&self.disk);
        let journal = Journal::start(&self.journal);
        let (store, state) = Store::open(&self.disk).unwrap();
        start.promise.check(&state).unwrap();
        let mut workload = Workload::start(&store, state, &journal, &mut self.random);
        steps.iter().for_each(|step| workload.run(*step));
        let promises = workload.promises;
        store.close();
        let run = Run { start, events: journal.events(), promises };
        run.end().disk.assert_same_as(&self.disk);
        run
    }

    /// Cuts the power when the most can be lost, which is just before each sync, and when the most
    /// is owed, which is just after each acknowledgement. Before a sync it opens `per_change`
    /// images for each change that the sync would have kept.
    pub(super) fn replay(&mut self, run: &Run, per_change: usize) {
        let mut moment = run.start.clone();
        for (number, event) in run.events.iter().enumerate() {
            if let Event::Sync(path) = event {
                self.cut_power(&moment, number, per_change * moment.disk.unsynced(path).min(8));
            }
            run.advance(&mut moment, event);
            if matches!(event, Event::Promise(_)) && moment.promise.is_settled() {
                self.cut_power(&moment, number, 1);
            }
        }
    }

    pub(super) fn after_power_cut(&mut self, moment: &Moment) -> Moment {
        Moment {
            disk: moment.disk.after_power_cut(&mut self.losses),
            promise: moment.promise.clone(),
        }
    }

    fn cut_power(&mut self, moment: &Moment, event: usize, images: usize) {
        let place = self.journal.with_file_name("image");
        for _ in 0..images {
            if self.faults.len() >= self.most_faults {
                return;
            }
            moment.disk.after_power_cut(&mut self.losses).write_to(&place);
            let outcome = Store::open(&place).and_then(|(store, found)| {
                store.close();
                moment.promise.check(&found)
            });
            self.images += 1;
            self.faults.extend(outcome.err().map(|fault| format!("at event {event}: {fault}")));
        }
    }

    pub(super) fn assert_all_opened_whole(&self, at_least: usize) {
        println!("{} of {} images did not open whole", self.faults.len(), self.images);
        assert!(self.faults.is_empty(), "{:#?}", &self.faults[..self.faults.len().min(10)]);
        assert!(self.images >= at_least, "only {} images were opened", self.images);
    }
}

fn run_again_with_recorder(variables: &[(&str, &str)]) {
    // Beside the test program, since the temporary folder may forbid running code.
    let program = env::current_exe().unwrap();
    let build = tempfile::tempdir_in(program.parent().unwrap()).unwrap();
    let recorder = compile_recorder(build.path());
    let scratch = tempfile::tempdir().unwrap();
    let scratch = scratch.path().canonicalize().unwrap();

    let mut test = Command::new(program);
    test.args(["--exact", "--include-ignored", "--nocapture"]);
    test.arg(std::thread::current().name().unwrap()).env("LD_PRELOAD", recorder);
    test.env(DISK, scratch.join("disk")).env(JOURNAL, scratch.join("journal"));
    let output = test.envs(variables.iter().copied()).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    println!("{said}");
    assert!(output.status.success() && said.contains(PASSED), "{}", output.status);
}

fn compile_recorder(dir: &Path) -> PathBuf {
    let (source, library) = (dir.join("recorder.c"), dir.join("recorder.so"));
    fs::write(&source, include_str!("recorder.c")).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-pthread", "-o"]).args([&library, &source]);
    assert!(cc.status().unwrap().success());
    library
}
