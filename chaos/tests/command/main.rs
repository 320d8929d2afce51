//! The binary, as people and scripts run it.

mod drivers;
#[cfg(target_os = "linux")]
mod orphans;

use std::process::{Command, Output};
use std::sync::Mutex;

use serde_json::Value;

/// Half the usual pace, for unoptimised nodes on a machine that runs other tests too.
const UNHURRIED: &str = "--ttl 2s";

fn chaos(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flakelease-chaos"));
    command.args(words.split_whitespace());
    command
}

fn run(words: &str) -> (Option<i32>, String, String) {
    output(&mut chaos(words))
}

fn output(command: &mut Command) -> (Option<i32>, String, String) {
    let Output { status, stdout, stderr } = command.output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

#[track_caller]
fn verdict(words: &str, expected: &str, code: i32) -> Value {
    verdict_of(&mut chaos(words), expected, code)
}

#[track_caller]
fn verdict_of(command: &mut Command, expected: &str, code: i32) -> Value {
    let (exit, stdout, stderr) = output(command.arg("--json"));
    let json: Value = serde_json::from_str(&stdout).expect(&stderr);
    assert_eq!((json["verdict"].as_str(), exit), (Some(expected), Some(code)), "{stdout}{stderr}");
    json
}

fn survives(nodes: u8, seed: u8, more: &[&str]) -> Value {
    // Two such runs are 25 busy processes, and on two cores neither would make progress.
    static ALONE: Mutex<()> = Mutex::new(());
    let _alone = ALONE.lock();
    let words = format!("cluster --nodes {nodes} --duration 12s --seed {seed} {UNHURRIED}");
    let json = verdict_of(chaos(&words).args(more), "pass", 0);
    assert_eq!(json["duplicates"], 0);
    assert_eq!(json["kinds"], 53);
    assert_eq!(json["kinds_fired"], json["faults_by_kind"].as_object().unwrap().len());
    for figure in ["ids", "handovers", "faults", "counter_values", "forks"] {
        assert!(json[figure].as_u64() > Some(0), "{json}");
    }
    json
}

#[test]
fn a_real_cluster_of_five_with_tls_repeats_no_id() {
    survives(5, 2, &["--tls"]);
}

#[test]
fn a_real_cluster_of_three_with_a_driver_repeats_no_id() {
    let json = survives(3, 1, &["--driver", &format!("driven={}", drivers::HONEST)]);
    let shares = ["rust", "driven"].map(|name| &json["languages"][name]);
    for figure in ["ids", "counter_values", "handovers", "pauses", "kills", "clock_steps"] {
        assert!(shares.iter().all(|share| share[figure].as_u64() > Some(0)), "{json}");
    }
    for figure in ["ids", "counter_values", "handovers"] {
        let sum: u64 = shares.iter().filter_map(|share| share[figure].as_u64()).sum();
        assert_eq!(json[figure], sum, "{figure}");
    }
}

#[test]
fn an_ordinary_lease_yields_real_duplicates() {
    let json = verdict(
        &format!("cluster --duration 1s --sabotage naive-lease --seed 3 {UNHURRIED}"),
        "fail",
        1,
    );
    assert!(json["duplicates"].as_u64() > Some(0), "{json}");
}

#[test]
fn a_real_power_cut_takes_what_was_acknowledged_before_its_sync() {
    let words = format!("cluster --duration 1s --sabotage ack-before-sync {UNHURRIED}");
    let json = verdict(&words, "fail", 1);
    assert!(json["power_cuts_that_lost_writes"].as_u64() > Some(0), "{json}");
    assert!(json["failed_checks"]["durable"].is_object(), "{json}");
}

#[test]
fn a_run_with_no_faults_is_inconclusive() {
    assert_eq!(
        verdict(&format!("cluster --duration 0s {UNHURRIED}"), "inconclusive", 3)["faults"],
        0
    );
}

#[test]
fn a_failure_prints_a_command_that_repeats_it() {
    let (code, first, _) = run("sim --seed 50 --sabotage naive-lease");
    let line = |text: &str, start: &str| {
        text.lines().find_map(|line| line.strip_prefix(start)).map(str::to_owned).expect(text)
    };
    let (again_code, again, _) = run(&line(&first, "replay: flakelease-chaos "));
    assert_eq!((code, again_code), (Some(1), Some(1)));
    assert_eq!(line(&first, "unique: "), line(&again, "unique: "));
}

#[test]
fn a_short_run_says_how_many_kinds_of_fault_it_tried_and_names_the_others() {
    // So short a run is often inconclusive.
    let mut commands = (1..=20).map(|seed| format!("sim --seeds 1 --seed {seed}"));
    let words = commands.find(|words| run(words).0 == Some(0)).unwrap();
    let json = verdict(&words, "pass", 0);
    let fired = json["faults_by_kind"].as_object().unwrap().len();
    let untried = json["kinds_untried"].as_array().unwrap();
    assert!(fired > 0 && !untried.is_empty() && fired + untried.len() == 48, "{json}");
    let (_, text, _) = run(&words);
    let headline = format!("pass: 1 simulated seed, {fired} of 48 kinds of fault\n");
    let names = format!("not tried: {}", untried[0].as_str().unwrap());
    assert!(text.contains(&headline) && text.contains(&names), "{text}");
}

#[test]
fn the_same_seeds_print_the_same_result() {
    for words in ["sim --seeds 5 --json", "raft --seeds 5 --json"] {
        let (first, second) = (run(words).1, run(words).1);
        assert!(first == second && first.contains("power_cuts"), "{first}{second}");
    }
}

#[test]
fn the_report_is_one_page_with_no_outside_assets() {
    let dir = tempfile::tempdir().unwrap();
    let done = chaos("sim --seeds 30 --report run.html").current_dir(&dir).output().unwrap();
    assert!(done.status.success(), "{done:?}");
    let page = std::fs::read_to_string(dir.path().join("run.html")).unwrap();
    for part in ["verdict pass", "worker 0", " leads", " mints", "planned"] {
        assert!(page.contains(part), "{part}");
    }
    assert!(!["src=", "href=", "url(", "<script"].iter().any(|outside| page.contains(outside)));
}

#[test]
fn sabotages_are_listed_one_a_line() {
    let (code, names, _) = run("sabotages");
    assert_eq!((code, names.lines().next()), (Some(0), Some("naive-lease")));
    assert!(names.lines().count() >= 10 && !names.contains(' '));
}

#[test]
fn bad_input_is_refused_before_anything_runs() {
    for (words, code, cause) in [
        ("cluster --nodes 4", 2, "3, 5"),
        ("cluster --duration 20", 2, "is not a duration"),
        ("cluster --ttl 1ms", 2, "from 200ms to 10s"),
        ("sim --seeds 0", 2, "--seeds"),
        ("raft --seeds 0", 2, "--seeds"),
        ("cluster --load 0", 2, "--load"),
        ("cluster --driver go", 2, "NAME=COMMAND"),
        ("cluster --driver go=", 2, "the command is empty"),
        ("cluster --driver ./go=x", 2, "only letters"),
        ("cluster --driver rust=x", 2, "built-in"),
        ("cluster --driver go=x --driver go=y", 2, "two drivers are named go"),
        (&format!("cluster{}", " --driver go=x".repeat(8)), 2, "room for 7"),
        ("sim --sabotage forget-vote", 2, "use `flakelease-chaos raft`"),
        ("sim --sabotage nothing", 2, "flakelease-chaos sabotages"),
        ("cluster --duration 1h --report no/such/folder.html", 1, "cannot write no/such"),
    ] {
        let (exit, stdout, stderr) = run(words);
        assert!(exit == Some(code) && stdout.is_empty() && stderr.contains(cause), "{stderr}");
    }
}
