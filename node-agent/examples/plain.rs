//! A program with no async runtime. Start `flakelease dev`, then:
//!
//! ```text
//! cargo run -p flakelease-agent --example plain -- http://127.0.0.1:7400
//! ```

use flakelease_agent::{Agent, Id};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let endpoints = std::env::args().nth(1).unwrap_or_else(|| "http://127.0.0.1:7400".into());
    let agent = Agent::builder([endpoints]).holder("plain-example").connect_blocking()?;

    println!("{}", agent.next_id()?);

    let mut batch = [Id::default(); 4];
    agent.fill(&mut batch)?;
    for id in batch {
        println!("{id}");
    }

    // Dropping the agent releases its lease.
    Ok(())
}
