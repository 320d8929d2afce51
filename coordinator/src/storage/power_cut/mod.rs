//! Whatever a power cut leaves of a data folder opens whole, with all that was acknowledged.
//!
//! | file         | job                                                             |
//! |--------------|-----------------------------------------------------------------|
//! | `workload`   | uses the real `store` as Raft does, and makes a `promise`       |
//! | `recorder.c` | writes each system call that changes the disk to the `journal`  |
//! | `run`        | holds one journal, and gives the disk at any moment of it       |
//! | `disk`       | replays the journal, and loses names that were not synced       |
//! | `file`       | loses, tears and reorders the writes that were not synced       |
//! | `rig`        | opens each such image, and checks it against the promise        |
//!
//! The steps and the losses are seeded. sled's threads still vary the journal a little.
//! Together the tests demand more than 1,000 images.

mod disk;
mod file;
mod journal;
mod promise;
mod rig;
mod run;
mod store;
mod workload;

use rand::RngExt;

use self::journal::Event;
use self::rig::Rig;
use self::run::Moment;
use self::workload::Step::{self, Append, AppendOne, Compact, Install, Join, Truncate, Vote};

/// A commit of each size from 16 bytes to 2 MiB, with the other steps among them.
fn commits_of_every_size() -> Vec<Step> {
    let others = [Vote, Truncate, Compact, Truncate, Install].into_iter().cycle();
    (4..=21).zip(others).flat_map(|(bits, other)| [Append(1 << bits), other]).collect()
}

fn random_steps(rig: &mut Rig, count: usize) -> Vec<Step> {
    let step = |_| match rig.random.random_range(0..12) {
        0 => Vote,
        1 => Truncate,
        2 => Compact,
        3 => Install,
        _ => Append(rig.random.random_range(4.0..20.0_f64).exp2() as usize),
    };
    (0..count).map(step).collect()
}

/// Runs one folder many times. Each run ends at any point, with kill -9 or with a power cut.
fn crash_again_and_again(rig: &mut Rig, runs: usize, steps: usize) {
    let mut start = Moment::before_first_start();
    for _ in 0..runs {
        let steps = random_steps(rig, steps);
        let run = rig.record(start, &steps);
        rig.replay(&run, 1);
        start = run.moment(rig.random.random_range(0..=run.events.len()));
        if rig.random.random() {
            start = rig.after_power_cut(&start);
        }
    }
}

/// Finds a stopped folder, and an append that ends in the last few bytes of one of its segments.
fn append_that_fills_a_segment(rig: &mut Rig) -> (Moment, Step) {
    let mut start = Moment::before_first_start();
    for _ in 0..1000 {
        let room = rig.record(start.clone(), &[AppendOne(300)]).room_in_segment();
        let fill = AppendOne((300 + room).saturating_sub(20));
        if room < 3500 && rig.record(start.clone(), &[fill]).room_in_segment() == 0 {
            return (start, fill);
        }
        start = rig.record(start, &[AppendOne((room / 8).max(1500))]).end();
    }
    panic!("no append has ended at the end of a segment");
}

#[test]
fn a_power_cut_in_a_commit_of_any_size_loses_nothing_acknowledged() {
    Rig::with_recorder(|rig| {
        let run = rig.record(Moment::before_first_start(), &commits_of_every_size());
        rig.replay(&run, 1);
        rig.assert_all_opened_whole(230);
    });
}

/// sled then opens the next segment during the sync, and leaves that one's header unwritten.
#[test]
fn a_power_cut_after_a_commit_that_fills_a_segment_loses_nothing() {
    Rig::with_recorder(|rig| {
        let (start, fill) = append_that_fills_a_segment(rig);
        let run = rig.record(start.clone(), &[fill, Append(300_000)]);
        rig.replay(&run, 1);
        let filled = rig.record(start.clone(), &[fill]).end();
        let run = rig.record(filled.clone(), &[Append(300_000)]);
        rig.replay(&run, 1);
        rig.assert_all_opened_whole(30);

        let [usual, at_the_end] =
            [start, filled].map(|from| rig.record(from, &[]).syncs_of_the_log());
        assert!(at_the_end <= usual + 1, "a start took {at_the_end} syncs, and not {usual}");
    });
}

#[test]
fn a_small_commit_costs_one_sync() {
    Rig::with_recorder(|rig| {
        let steps = [[AppendOne(100); 50].as_slice(), &[Compact]].concat().repeat(40);
        let [idle, busy] = [&[], &steps[..]]
            .map(|steps| rig.record(Moment::before_first_start(), steps).syncs_of_the_log());
        // A purge may be a commit of its own, beside the append that follows it.
        let most = steps.len() + 40;
        assert!((steps.len()..=most + most / 200).contains(&(busy - idle)), "{busy} - {idle}");
    });
}

/// Shows that the replay can fail, and that the syncs inside a large commit are needed.
#[test]
fn with_one_sync_for_each_commit_a_power_cut_does_lose_the_log() {
    Rig::with_recorder(|rig| {
        let mut run = rig.record(Moment::before_first_start(), &[Append(300_000); 6]);
        run.forget_syncs_inside_commits();
        rig.most_faults = 1;
        (0..10).for_each(|_| rig.replay(&run, 1));
        assert_eq!(rig.faults.len(), 1, "all {} images opened whole", rig.images);
    });
}

#[test]
fn a_power_cut_in_a_first_start_loses_nothing_even_after_a_kill() {
    Rig::with_recorder(|rig| {
        let first = rig.record(Moment::before_first_start(), &[Join]);
        rig.replay(&first, 4);
        for (number, event) in first.events.iter().enumerate() {
            if matches!(event, Event::Sync(_)) {
                let second = rig.record(first.moment(number), &[Append(100)]);
                rig.replay(&second, 1);
            }
        }
        rig.assert_all_opened_whole(350);
    });
}

/// Commits that are soon purged leave sled with whole segments to erase when it starts.
#[test]
fn a_power_cut_in_a_restart_loses_nothing() {
    Rig::with_recorder(|rig| {
        let mut start = Moment::before_first_start();
        while rig.images < 350 {
            let steps = [[Append(30_000), Install]; 5].concat();
            let stopped = rig.record(start, &steps).end();
            let restart = rig.record(stopped, &[]);
            rig.replay(&restart, 3);
            start = restart.end();
        }
        rig.assert_all_opened_whole(350);
    });
}

#[test]
fn crash_after_crash_loses_nothing_acknowledged() {
    Rig::with_recorder(|rig| {
        crash_again_and_again(rig, 8, 6);
        rig.assert_all_opened_whole(170);
    });
}

#[test]
fn a_file_system_without_hard_links_is_as_safe() {
    Rig::without_hard_links(|rig| {
        crash_again_and_again(rig, 3, 3);
        rig.assert_all_opened_whole(40);
    });
}

#[test]
#[ignore = "takes several minutes"]
fn a_long_campaign_of_crashes_loses_nothing_acknowledged() {
    Rig::with_recorder(|rig| {
        while rig.images < 10_000 {
            crash_again_and_again(rig, 15, 15);
        }
        rig.assert_all_opened_whole(10_000);
    });
}
