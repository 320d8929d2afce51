use std::path::PathBuf;

use anyhow::Result;
use flakelease_coordinator::api::BackupInfo;
use flakelease_coordinator::verify_backup;

use super::pool;
use crate::flags::Global;
use crate::output;

/// Save or check a backup. `cluster init --restore` starts from one
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:
  flakelease backup save flakelease.backup")]
pub(crate) enum Backup {
    /// Save a consistent copy of the pools, counters, leases and history. It holds no secret
    #[command(after_help = "Example:
  flakelease backup save flakelease.backup")]
    Save {
        /// The file to write. It is replaced only by a whole and sound backup
        file: PathBuf,
    },

    /// Check a backup from end to end, with no cluster
    #[command(after_help = "Example:
  flakelease backup verify flakelease.backup")]
    Verify {
        /// The file to check
        file: PathBuf,
    },
}

impl Backup {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        let backup = match self {
            Self::Save { file } => global.admin()?.save_backup(file).await?,
            Self::Verify { file } => verify_backup(file)?,
        };
        global.format.report(&backup, describe)
    }
}

fn describe(backup: &BackupInfo) -> String {
    let summary = output::fields([
        ("backup", format!("sound, {} bytes, format {}", backup.bytes, backup.format_version)),
        ("taken at", backup.taken_at.to_string()),
        ("last epoch", backup.epoch.to_string()),
        ("counters", backup.counter_count.to_string()),
    ]);
    format!("{summary}\n\n{}", pool::table(&backup.pools))
}
