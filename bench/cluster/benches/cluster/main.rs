//! `cargo bench -p bench-cluster [-- PART...]`, where a part is one of:
//!
//! - `etcd`, the default: flakelease beside etcd (`$ETCD`, or the one on the path);
//! - `alone`: the same load on flakelease only, with no failover, for profiling;
//! - `fleet`: 60,000 live leases for three minutes, with a failover;
//! - `flat`: disk and memory over a million renewals.
//!
//! It builds the release binary, unless `$FLAKELEASE` names one. All processes share this machine.

mod compare;
mod etcd;
mod flakelease;
mod fleet;
mod load;
mod processes;

use anyhow::{Result, bail};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let mut parts: Vec<_> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if parts.is_empty() {
        parts.push("etcd".to_owned());
    }
    for part in parts {
        match part.as_str() {
            "etcd" => compare::beside_etcd().await?,
            "alone" => compare::alone().await?,
            "fleet" => fleet::sixty_thousand().await?,
            "flat" => fleet::million_renewals().await?,
            other => bail!("unknown part {other:?}: use etcd, alone, fleet or flat"),
        }
    }
    Ok(())
}
