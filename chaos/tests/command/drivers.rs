//! Runs with a driver: the one for the Rust agent, and that one behind a shell that spoils it.

use serde_json::Value;

use crate::{UNHURRIED, chaos, output, verdict_of};

pub(crate) const HONEST: &str = concat!("'", env!("CARGO_BIN_EXE_flakelease-chaos"), "' driver");

/// A run with no faults, in which each agent mints once. It must fail.
fn failure(drivers: &[String]) -> Value {
    let dir = tempfile::tempdir().unwrap();
    let mut command = chaos(&format!("cluster --duration 0s {UNHURRIED}"));
    command.args(drivers.iter().flat_map(|driver| ["--driver", driver]));
    verdict_of(command.env("TMPDIR", dir.path()), "fail", 1)
}

#[test]
fn a_driver_that_repeats_ids_is_caught() {
    // A batch of one run gets its first ID twice and loses its last, so its size is still right.
    let repeat = r#"while read -r tag status runs; do
        case $tag:$status:$runs in
          0:ok:*\ *) ;;
          0:ok:*) first=${runs%-*} last=${runs#*-}
            [ "$first" = "$last" ] || runs="$first-$first $first-$((last - 1))" ;;
        esac
        echo "$tag $status $runs"
      done"#;
    let json = failure(&[format!("twice={HONEST} | {repeat}")]);
    assert!(json["duplicates"].as_u64() > Some(0), "{json}");
    let failed: Vec<_> = json["failed_checks"].as_object().unwrap().keys().collect();
    assert_eq!(failed, ["order", "unique"], "{json}");
}

#[test]
fn a_driver_that_ignores_its_clock_is_caught() {
    let keep_true = r#"while read -r tag request rest; do
        [ "$request" != clock ] || rest='0 0 1000'
        echo "$tag $request $rest"
      done"#;
    let json = failure(&[format!("deaf={keep_true} | {HONEST}")]);
    let example = json["failed_checks"]["halts"]["first"].as_str();
    assert!(example.is_some_and(|it| it.contains("while its clock read")), "{json}");
}

#[test]
fn a_driver_that_is_missing_crashes_or_talks_nonsense_fails_the_run() {
    for (command, causes) in [
        ("./no-such-driver", ["ended by itself (exit status: 127)", "no-such-driver"]),
        ("read -r _; echo 'out of luck' >&2; exit 3", ["(exit status: 3)", "out of luck"]),
        ("echo Hello there; cat", ["wrote \"Hello there\"", "answers no open request"]),
        ("cat", ["answered `clock ", "no such status"]),
    ] {
        let json = failure(&[format!("odd={command}")]);
        let error = json["failed_checks"]["progress"]["first"].as_str().unwrap();
        assert!(error.contains("the driver odd "), "{error}");
        assert!(causes.iter().all(|cause| error.contains(cause)), "{error}");
    }
}

#[test]
fn a_driver_mints_over_tls_but_with_no_fault_that_is_no_pass() {
    let mut command = chaos(&format!("cluster --duration 0s --tls {UNHURRIED}"));
    let (code, text, stderr) = output(command.args(["--driver", &format!("calm={HONEST}")]));
    assert_eq!(code, Some(3), "{text}{stderr}");
    let gaps = text.split("; ").find(|doubt| doubt.starts_with("calm had")).expect(&text);
    assert!(
        gaps.ends_with("no pauses, no kills, no clock steps") && !gaps.contains("IDs"),
        "{text}"
    );
    let is_its_row =
        |line: &str| line.trim_start().starts_with("calm") && line.contains("a1 a3 a5 a7");
    assert!(text.contains("CLOCK STEPS") && text.lines().any(is_its_row), "{text}");
}
