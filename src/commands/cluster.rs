use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use flakelease_common::parse_duration;
use flakelease_coordinator::{InitOptions, Origin};

use super::status;
use crate::flags::{Global, bad_usage};

/// Make a cluster, new or from a backup, or upgrade its format
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:
  flakelease cluster init --first-boot --endpoints n1:7400,n2:7400,n3:7400")]
pub(crate) enum Cluster {
    /// Make one cluster of the nodes in --endpoints, with the pool `default`
    ///
    /// It is refused if they have one. Without --first-boot it assumes that there was an earlier
    /// cluster, which must be dead, and grants nothing for max-ttl + 2 * max-skew, while that
    /// cluster's agents may still be minting. With no backup, give limits no smaller than its.
    #[command(after_help = "Examples:
  flakelease cluster init --first-boot --endpoints n1:7400,n2:7400,n3:7400
  flakelease cluster init --restore flakelease.backup --endpoints n1:7400,n2:7400,n3:7400")]
    Init {
        /// Declare that no cluster has ever granted leases for these IDs, and skip the wait
        #[arg(long)]
        first_boot: bool,

        /// Start from the pools and the history in this backup
        #[arg(long, value_name = "FILE")]
        restore: Option<PathBuf>,

        /// The longest TTL of a lease; unless given, the backup's or 60s
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        max_ttl: Option<Duration>,

        /// How far an agent's clock may be from the cluster's; unless given, the backup's or 5s
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        max_skew: Option<Duration>,

        /// How long to wait for nodes that are not up yet
        #[arg(long, value_name = "DURATION", value_parser = parse_duration, default_value = "10s")]
        wait: Duration,
    },

    /// Move the cluster to the newest format, once every member runs this release
    ///
    /// Until then, any node can go back to the older release. Afterwards none can. It exits with 1,
    /// and names them, while any member is older.
    #[command(after_help = "Example:
  flakelease cluster upgrade")]
    Upgrade,
}

impl Cluster {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let Self::Init { first_boot, restore, max_ttl, max_skew, wait } = self else {
            return upgrade(global).await;
        };
        let mut options = InitOptions::new(match restore {
            // Not clap's `conflicts_with`, which would count FLAKELEASE_FIRST_BOOT=false as given.
            Some(_) if first_boot => {
                return Err(bad_usage("--restore means that this is no --first-boot: give one"));
            }
            Some(backup) => Origin::Backup(backup),
            None if first_boot => Origin::FirstBoot,
            None => Origin::Unknown,
        });
        (options.max_ttl, options.max_skew, options.wait) = (max_ttl, max_skew, wait);
        global.format.report(&global.admin()?.init(&options).await?, status::describe)
    }
}

async fn upgrade(global: &Global) -> Result<()> {
    global.format.report(&global.admin()?.upgrade().await?, |upgraded| {
        let format = upgraded.format;
        if upgraded.changed {
            format!("The cluster now has format {format}. Take a new backup.")
        } else {
            format!("The cluster already has format {format}.")
        }
    })
}
