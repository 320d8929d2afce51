//! How the program treats its flags, its environment, its configuration file and its pipes.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Cluster, Process, Run, flakelease, free_address, ids, request, wait_until};

/// Reads one line of the command's output, closes the pipe, and demands a quiet success.
fn head(mut command: Command) {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut process = Process::spawn(command.stdin(Stdio::null()).stdout(writer));
    drop(command);
    assert!(BufReader::new(reader).lines().next().is_some(), "{}", process.stderr());
    let outcome = process.wait();
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(0), ""));
}

#[test]
fn bad_usage_exits_with_2_and_names_the_cause() {
    for (words, cause) in [
        ("", "Usage"),
        ("mnit", "mint"),
        ("serve", "--data-dir"),
        ("mint --kind uuid4", "uuid7"),
        ("sql --layout time:41,worker:20,sequence:20 --origin 2026-01-01", "81 bits"),
        ("sql --tick 30", "30s"),
        ("sql --log-level verbose", "debug"),
        ("status --endpoints ftp://127.0.0.1", "http"),
    ] {
        flakelease(words).run().fails(2, cause);
    }
}

#[test]
fn help_and_errors_never_show_the_token() {
    for words in ["--help", "mint --help", "mint --nonsense"] {
        let outcome = flakelease(words).env("FLAKELEASE_TOKEN", "s3cret-s3cret-s3cret").run();
        let said = outcome.stdout + &outcome.stderr;
        assert!(said.contains("Usage") && !said.contains("s3cret"), "{said}");
    }
}

#[test]
fn a_flag_beats_its_variable_on_either_side_of_the_command() {
    let kind = |words, variable| {
        let mut mint = flakelease(words);
        mint.env("FLAKELEASE_KIND", variable).env("FLAKELEASE_JSON", "1");
        // An empty variable is one that is not set.
        mint.env("FLAKELEASE_COUNT", "").run().json()["id"].as_str().unwrap().len()
    };
    assert_eq!((kind("mint", "ulid"), kind("mint --kind uuid7", "ulid")), (26, 36));
    for words in ["--json inspect 1", "inspect --json 1"] {
        assert_eq!(flakelease(words).env("FLAKELEASE_JSON", "no").run().json()["sequence"], 1);
    }
}

#[test]
fn a_flag_beats_the_environment_which_beats_the_file() {
    let dir = tempfile::tempdir().unwrap();
    let [in_file, in_variable] = [free_address(), free_address()];
    let file = format!(
        "\u{feff}data-dir = 'data'\r\nname = 'file'\r\nlisten = '{in_file}'\r\n\
         peer_listen = '127.0.0.1:0'\r\nlog-format = 'json'\r\ninsecure = false\r\n"
    );
    std::fs::write(dir.path().join("node.toml"), file).unwrap();
    let mut serve = flakelease("serve --config node.toml --name flag");
    serve.env("FLAKELEASE_NAME", "variable").env("FLAKELEASE_LISTEN", in_variable.to_string());
    let mut node = serve.current_dir(&dir).start();

    let event: Value = serde_json::from_str(&node.wait_for_log("listening")).unwrap();
    assert_eq!(event["level"], "INFO");
    let status = request("GET", &format!("http://{in_variable}/v1/status"), Value::Null).ok();
    assert_eq!(status["name"], "flag");
    assert!(dir.path().join("data").is_dir());
    assert_eq!(node.terminate().ok(), "");
}

#[test]
fn a_fault_in_the_file_is_named_and_nothing_starts() {
    let dir = tempfile::tempdir().unwrap();
    let serve = || {
        let words = "serve --config node.toml --data-dir data --listen 0 --peer-listen 0";
        flakelease(words).current_dir(&dir).run()
    };
    serve().fails(2, "node.toml: cannot read it");
    for (text, cause) in [
        ("lisen = '127.0.0.1:0'", r#"unknown key "lisen""#),
        ("[serve]\nname = 'a'", r#"unknown key "serve""#),
        ("name = 'a'\nlisten = '127.0.0.1'", r#"key "listen""#),
        ("insecure = 'no'", "true or false"),
        ("data-dir = 'a'\ndata_dir = 'b'", "the same key"),
        ("name = 'a'\ntoken = s3cret", "line 2"),
    ] {
        std::fs::write(dir.path().join("node.toml"), text).unwrap();
        assert!(!serve().fails(2, cause).contains("s3cret"));
    }
    assert!(!dir.path().join("data").exists());
}

#[test]
fn bash_completes_commands_and_flags() {
    let script = flakelease("completions bash").run().ok();
    let complete = |words: &str| {
        let call = format!(
            r#"COMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _flakelease flakelease "${{COMP_WORDS[COMP_CWORD]}}" ""; echo "${{COMPREPLY[@]}}""#
        );
        Command::new("bash").feed(format!("{script}\n{call}\n")).ok()
    };
    assert_eq!(complete("flakelease pool unr"), "unreserve\n");
    assert_eq!(complete("flakelease cluster init --fi"), "--first-boot\n");
}

#[test]
fn mint_releases_its_lease_on_a_closed_pipe_and_on_a_signal() {
    let cluster = Cluster::start(1);
    let leases = || cluster.cli("lease list --json").run().json()["leases"].clone();
    head(flakelease("mint --kind ulid -n 1000000000000"));
    head(cluster.cli("mint -n 1000000000000"));
    assert_eq!(leases(), json!([]));

    // Nobody drains this pipe, so the signal finds `mint` blocked.
    let (reader, writer) = std::io::pipe().unwrap();
    let mut mint = Process::spawn(cluster.cli("mint -n 1000000000000").stdout(writer));
    let mut reader = BufReader::new(reader);
    reader.fill_buf().unwrap();
    mint.terminate().fails(1, "interrupted");
    assert_eq!(leases(), json!([]));
    assert!(std::io::read_to_string(reader).unwrap().ends_with('\n'));
}

#[test]
fn mint_goes_on_under_a_new_lease_after_a_revocation() {
    let cluster = Cluster::start(1);
    // Two IDs a millisecond.
    let layout = "--layout time:41,worker:4,sequence:1 --origin 2020-01-01";
    cluster.cli(&format!("pool create slow {layout}")).run().ok();
    let mut mint = cluster.cli("mint --pool slow --ttl 300ms -n 1000000000000").start();
    let worker = |mint: &Process| ids(&mint.stdout()).last().map(|id| id >> 1 & 15);
    wait_until("the first ID", || worker(&mint).is_some());
    let first = worker(&mint);

    let leases = cluster.cli("lease list --pool slow --json").run().json();
    cluster.cli(&format!("lease revoke --pool slow {}", leases["leases"][0]["epoch"])).run().ok();
    wait_until("an ID of another worker", || worker(&mint) != first);
    crate::support::assert_rising(&ids(&mint.terminate().stdout));
}

#[test]
fn a_holder_label_cannot_drive_the_terminal() {
    let mut cluster = Cluster::start(1);
    let label = "a\u{1b}]0;x\u{7}\u{9b}2J\nb\u{202e}";
    let agent = cluster.agent().holder(label).connect_blocking().unwrap();
    let whois = format!("whois {}", agent.next_id().unwrap());
    for words in ["lease list", "lease list --json", &whois] {
        let shown = cluster.cli(words).run().ok();
        assert!(shown.contains(r"a\u001b]0;x\u0007\u009b2J"), "{shown}");
        assert!(!shown.contains("\nb") && shown.is_ascii(), "{shown}");
    }
    assert_eq!(cluster.cli(&whois).arg("--json").run().json()["holder"], label);
    assert!(!cluster.node(0).process().stderr().contains('\u{1b}'));
}
