//! Loads 2 million rows under each kind of primary key, and prints what PostgreSQL made of them.
//!
//! It runs `psql`, so `PGHOST` and its kin choose the server, which should be otherwise idle. The
//! user must be a superuser. All that it makes is in the schema `flakelease_bench`, which it drops.

mod arrivals;

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use arrivals::Key;

const ROWS: usize = 2_000_000;
const ROWS_PER_COMMIT: usize = 1_000;
/// A page's first change after a checkpoint logs the whole page. A table that lives through many
/// checkpoints pays for that, and a load with none would hide it.
const ROWS_PER_CHECKPOINT: usize = 500_000;

/// The name, the key, the number of writers, and how many milliseconds their clocks are apart.
const CASES: [(&str, Key, u32, u64); 9] = [
    ("UUIDv4", Key::Uuid4, 1, 0),
    ("UUIDv7, 1 process", Key::Uuid7, 1, 0),
    ("UUIDv7, 64 processes within 5 ms", Key::Uuid7, 64, 5),
    ("UUIDv7, 64 processes within 50 ms", Key::Uuid7, 64, 50),
    ("ULID, 1 process", Key::UlidAsUuid, 1, 0),
    ("ULID, 1 process", Key::UlidAsText, 1, 0),
    ("Snowflake, 1 worker", Key::Snowflake, 1, 0),
    ("Snowflake, 64 workers within 5 ms", Key::Snowflake, 64, 5),
    ("Snowflake, 64 workers within 50 ms", Key::Snowflake, 64, 50),
];

fn main() -> Result<()> {
    let server = psql(
        "DROP SCHEMA IF EXISTS flakelease_bench CASCADE;
         CREATE SCHEMA flakelease_bench;
         CREATE EXTENSION IF NOT EXISTS pgstattuple;
         SELECT format('PostgreSQL %s, shared_buffers %s, fsync %s',
             current_setting('server_version'), current_setting('shared_buffers'),
             current_setting('fsync'));",
    )?;
    eprintln!("{server}");
    println!("| key | column | index | leaf density | page splits | WAL | time |");
    println!("|---|---|--:|--:|--:|--:|--:|");
    for (name, key, writers, spread_ms) in CASES {
        let cells = measure(key, arrivals::keys(key, writers, spread_ms))?;
        println!("| {name} | `{}` | {cells} |", key.column_type());
    }
    psql("DROP SCHEMA flakelease_bench CASCADE;").map(drop)
}

/// The measured cells of one line of the table.
fn measure(key: Key, keys: impl Iterator<Item = String>) -> Result<String> {
    let start = psql(&format!(
        "CREATE TABLE keyed (id {} PRIMARY KEY, n bigint) WITH (autovacuum_enabled = off);
         SELECT pg_current_wal_insert_lsn();",
        key.column_type()
    ))?;
    let time = load(keys)?;
    // Nothing is deleted, so each page of the index came from one split, but for one on each level.
    let found = psql(&format!(
        "SELECT (pg_current_wal_insert_lsn() - '{start}') / 1048576, index_size / 1048576.0,
             avg_leaf_density, leaf_pages + internal_pages - tree_level - 1,
             (SELECT count(*) FROM keyed)
         FROM pgstatindex('keyed_pkey');
         DROP TABLE keyed;"
    ))?;
    let numbers = found.split('|').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let [wal, index, density, splits, rows] = numbers[..] else { bail!("psql said {found:?}") };
    ensure!(rows == ROWS as f64, "{rows} rows arrived, of {ROWS}");
    let seconds = time.as_secs_f64();
    Ok(format!("{index:.1} MiB | {density:.0}% | {splits} | {wal:.0} MiB | {seconds:.1} s"))
}

/// Returns the time spent inserting, without that of making keys and of checkpoints.
fn load(keys: impl Iterator<Item = String>) -> Result<Duration> {
    let mut rows = keys.enumerate().map(|(n, key)| format!("{key}\t{n}\n"));
    let mut time = Duration::ZERO;
    for _ in 0..ROWS / ROWS_PER_CHECKPOINT {
        let mut script = String::new();
        for _ in 0..ROWS_PER_CHECKPOINT / ROWS_PER_COMMIT {
            script += "COPY keyed FROM STDIN;\n";
            script.extend(rows.by_ref().take(ROWS_PER_COMMIT));
            script += "\\.\n";
        }
        psql("CHECKPOINT;")?;
        let start = Instant::now();
        psql(&script)?;
        time += start.elapsed();
    }
    Ok(time)
}

fn psql(script: &str) -> Result<String> {
    let mut child = Command::new("psql")
        .args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1"])
        .env("PGOPTIONS", "-c search_path=flakelease_bench,public -c client_min_messages=warning")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .context("cannot run psql: install PostgreSQL")?;
    let sent = child.stdin.take().context("no pipe to psql")?.write_all(script.as_bytes());
    let output = child.wait_with_output()?;
    ensure!(output.status.success(), "psql failed: check PGHOST, or run under .ci/postgres");
    sent?;
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}
