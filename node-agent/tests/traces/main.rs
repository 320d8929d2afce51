//! Produces `clients/traces` from the shipped keeper, generator and counter code, and fails if the
//! committed files differ. That folder's README has the format, and how to rewrite the files.

// `player` applies one line to the agent, through the HTTP clients in `wire`. `script` records
// lines, with answers from `cluster`, and `text` writes them. Each other module gives one file.
mod cluster;
mod counters;
mod history;
mod leases;
mod minting;
mod player;
mod races;
mod random;
mod script;
mod text;
mod vectors;
mod wire;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use flakelease_common::safeguard::{Safeguard, Safeguards};
use serde_json::Value;

use self::player::Player;
use self::script::Book;

/// Every rule that an agent keeps.
const AGENT_RULES: [Safeguard; 18] = {
    use Safeguard::*;
    [
        MintFloor,
        MintCeiling,
        MintDeadline,
        MintMonotonic,
        ExtendOnAck,
        MatchReply,
        FreshToken,
        SealBeforeRelease,
        SealOnLoss,
        NextLeaseAboveLast,
        RotateToken,
        ReplyAges,
        DropClaim,
        CounterContact,
        DropOnClone,
        DropOnSuspend,
        DropOldAnswers,
        DropOnFork,
    ]
};

static BOOKS: LazyLock<[(&str, Book); 7]> = LazyLock::new(|| {
    [
        ("leases", Book::of(leases::ALL)),
        ("minting", Book::of(minting::ALL)),
        ("history", Book::of(history::ALL)),
        ("races", Book::of(races::ALL)),
        ("counters", Book::of(counters::ALL)),
        ("random", Book::of(&[random::runs])),
        ("fork", Book::of(&[counters::fork])),
    ]
});

#[derive(Clone, Copy, Debug)]
struct Without(Option<Safeguard>);

impl Safeguards for Without {
    fn keeps(self, rule: Safeguard) -> bool {
        self.0 != Some(rule)
    }
}

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../clients/traces")
}

/// Replays a trace from its text, as a client does, and says whether every result was as written.
fn replays(trace: &[Value], rules: Without) -> bool {
    let read = |line| serde_json::from_str::<Value>(&text::line(line)).unwrap();
    let mut player = Player::start(&read(&trace[0]), rules);
    trace[1..].iter().map(read).all(|line| player.apply(&line).as_ref() == line.get("out"))
}

#[test]
fn the_committed_files_are_what_the_code_gives() {
    let books = BOOKS.iter().map(|(name, book)| (*name, book.traces.concat()));
    let mut names = Vec::new();
    for (name, lines) in books.chain([("vectors", vectors::all())]) {
        let path = folder().join(name).with_extension("jsonl");
        let today: String = lines.iter().map(|line| text::line(line) + "\n").collect();
        if env::var_os("REWRITE_TRACES").is_some() {
            fs::write(&path, &today).unwrap();
        }
        let committed = fs::read_to_string(&path).unwrap();
        let advice = "if the change is meant, run this test with REWRITE_TRACES=1";
        for (index, (old, new)) in committed.lines().zip(today.lines()).enumerate() {
            assert_eq!(old, new, "{name}.jsonl differs at line {}; {advice}", index + 1);
        }
        assert!(committed.lines().eq(today.lines()), "{name}.jsonl has another length; {advice}");
        names.push(path);
    }
    for path in fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().path()) {
        let is_trace = path.extension().is_some_and(|it| it == "jsonl");
        assert!(!is_trace || names.contains(&path), "nothing produces {}", path.display());
    }
}

#[test]
fn each_scenario_goes_as_its_script_says() {
    let surprises: Vec<_> = BOOKS.iter().flat_map(|(_, book)| &book.surprises).collect();
    assert!(surprises.is_empty(), "{surprises:#?}");
}

#[test]
fn the_lines_alone_are_enough_to_replay_each_trace() {
    for trace in BOOKS.iter().flat_map(|(_, book)| &book.traces) {
        assert!(replays(trace, Without(None)), "{}", trace[0]);
    }
}

#[test]
fn removing_any_safeguard_fails_the_trace_that_the_readme_names() {
    let readme = fs::read_to_string(folder().join("README.md")).unwrap();
    for rule in AGENT_RULES {
        let row = readme.lines().find(|row| row.starts_with(&format!("| `{rule:?}` |")));
        let row = row.unwrap_or_else(|| panic!("the README has no row for {rule:?}"));
        let name = row.rsplit('|').nth(1).unwrap().trim();
        let mut traces = BOOKS.iter().flat_map(|(_, book)| &book.traces);
        let trace = traces.find(|trace| trace[0]["name"] == name);
        let trace = trace.unwrap_or_else(|| panic!("no trace is named {name:?}"));
        assert!(!replays(trace, Without(Some(rule))), "{name:?} passes without {rule:?}");
    }
}

/// A new rule in the agent must get a trace.
#[test]
fn the_list_has_every_safeguard_that_the_agent_guards() {
    let mut paths = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join("src")];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        for rest in fs::read_to_string(&path).unwrap().split("keeps(Safeguard::").skip(1) {
            let name = rest.split(')').next().unwrap();
            assert!(AGENT_RULES.iter().any(|rule| format!("{rule:?}") == name), "{name}");
        }
    }
}
