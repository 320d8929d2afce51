//! A holder is frozen between minting an ID and writing it. Its worker goes to a successor, and
//! PostgreSQL rejects the late write by its epoch.
//!
//! It needs a cluster with a pool of one worker, and a database that `psql` reaches:
//!
//! ```text
//! flakelease pool create fencing --range 0
//! cargo run --example fencing
//! ```

use std::env;
use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flakelease_agent::{Agent, Fenced};

const POOL: &str = "fencing";

fn main() -> Result<()> {
    if env::args().nth(1).as_deref() == Some("first") { first_holder() } else { direct() }
}

/// Freezes the first holder, takes its place, and lets it go on.
fn direct() -> Result<()> {
    psql(include_str!("schema.sql"))?;
    let mut command = Command::new(env::current_exe()?);
    let mut first = command.arg("first").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut says = BufReader::new(first.stdout.take().context("no pipe")?).lines();
    println!("{}", says.next().context("the first holder got no lease")??);

    signal(&first, "STOP")?;
    println!("first: frozen, and its lease runs out");
    let succession = second_holder();
    signal(&first, "CONT")?;
    succession?;

    drop(first.stdin.take());
    println!("{}", says.next().context("the first holder ended early")??);
    first.wait()?;
    let holders = psql("SELECT string_agg(holder, ', ' ORDER BY id) FROM orders")?;
    println!("the table has rows from: {holders}");
    ensure!(holders == "second", "the late write got through");
    Ok(())
}

fn first_holder() -> Result<()> {
    let agent = connect("first")?;
    let minted = agent.next_fenced()?;
    println!("first: minted {} under epoch {}", minted.id, minted.epoch);
    // Only makes sure that the freeze falls just here, as a long pause of a runtime or a VM can.
    io::read_to_string(io::stdin())?;
    match write(minted, "first") {
        Ok(()) => println!("first: thawed, and wrote"),
        Err(error) => println!("first: thawed, and was rejected: {error}"),
    }
    Ok(())
}

fn second_holder() -> Result<()> {
    let agent = connect("second")?;
    let minted = agent.next_fenced()?;
    write(minted, "second")?;
    println!("second: got the worker, and wrote {} under epoch {}", minted.id, minted.epoch);
    agent.shutdown_blocking();
    Ok(())
}

fn connect(holder: &str) -> Result<Agent> {
    let endpoints = env::var("FLAKELEASE_ENDPOINTS").unwrap_or("http://127.0.0.1:7400".into());
    let builder = Agent::builder(endpoints.split(',')).pool(POOL).holder(holder);
    // The pool is full until the frozen holder's lease has run out.
    let builder = builder.ttl(Duration::from_secs(2)).connect_timeout(Duration::from_secs(30));
    Ok(builder.connect_blocking()?)
}

fn write(Fenced { id, epoch, worker, .. }: Fenced, holder: &str) -> Result<()> {
    psql(&format!(
        "BEGIN;
         SELECT fence('{POOL}', {worker}, {epoch});
         INSERT INTO orders VALUES ({id}, '{holder}');
         COMMIT;"
    ))
    .map(drop)
}

/// Stands in for a database driver.
fn psql(sql: &str) -> Result<String> {
    let output = Command::new("psql")
        .args(["-XqAt", "--set=VERBOSITY=terse", "--command", sql])
        .env("PGOPTIONS", "-c search_path=fencing_example")
        .output()
        .context("cannot run psql: install PostgreSQL")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

fn signal(process: &Child, name: &str) -> Result<()> {
    let kill = format!("kill -{name} {}", process.id());
    ensure!(Command::new("sh").args(["-c", &kill]).status()?.success(), "{kill} failed");
    Ok(())
}
