use std::convert::Infallible;
use std::io::{self, Write};
use std::time::Duration;

use anyhow::Result;
use flakelease_coordinator::Admin;
use serde_json::json;

use crate::flags::Global;

/// Add, remove or replace a node, or move the leadership
///
/// Each is safe under load, and safe to run again after an interruption.
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:
  flakelease member add http://n4:7400")]
pub(crate) enum Member {
    /// Add a running node: as a learner, and as a voter once it has caught up
    #[command(after_help = "Example:
  flakelease member add http://n4:7400")]
    Add {
        /// The new node's client port
        url: String,
    },

    /// Remove a member, unless that would lose the quorum
    #[command(after_help = "Example:
  flakelease member remove n4")]
    Remove {
        /// The member, as `status` names it
        name: String,
    },

    /// Give a dead or wiped member's seat to a running node
    #[command(after_help = "Example:
  flakelease member replace n2 http://n2:7400")]
    Replace {
        /// The member that goes
        name: String,
        /// The new node's client port
        url: String,
    },

    /// Make a member the leader
    #[command(after_help = "Example:
  flakelease member lead n1")]
    Lead {
        /// The member, as `status` names it
        name: String,
    },
}

impl Member {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let admin = global.admin()?;
        let (changed, result) = tokio::select! {
            outcome = self.carry_out(&admin) => outcome?,
            never = show_progress(&admin) => match never {},
        };
        global.format.report(&json!({ "changed": changed }), |_| {
            if changed { result } else { format!("{result}, as before") }
        })
    }

    /// Gives whether anything changed, and what holds now.
    async fn carry_out(&self, admin: &Admin) -> Result<(bool, String)> {
        Ok(match self {
            Self::Add { url } => (admin.add_member(url).await?, format!("{url} is a voter")),
            Self::Remove { name } => {
                (admin.remove_member(name).await?, format!("{name} is no longer a member"))
            }
            Self::Replace { name, url } => {
                (admin.replace_member(name, url).await?, format!("{url} has the seat of {name}"))
            }
            Self::Lead { name } => (admin.make_leader(name).await?, format!("{name} leads")),
        })
    }
}

/// Says on standard error how far each snapshot has come.
async fn show_progress(admin: &Admin) -> Infallible {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        for member in admin.status().await.into_iter().flat_map(|status| status.members) {
            if let Some(progress) = member.snapshot {
                let _ = writeln!(io::stderr(), "{} has {progress} of the snapshot", member.name);
            }
        }
    }
}
