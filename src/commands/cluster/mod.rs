mod init;
mod limits;

use anyhow::Result;

use crate::flags::Global;

/// Make a cluster, new or from a backup; upgrade its format; show or change its limits
#[derive(Debug, clap::Subcommand)]
#[command(after_help = "Example:
  flakelease cluster init --first-boot --endpoints n1:7400,n2:7400,n3:7400")]
pub(crate) enum Cluster {
    Init(init::Init),

    /// Move the cluster to the newest format, once every member runs this release
    ///
    /// Until then, any node can go back to the older release. Afterwards none can. It exits with 1,
    /// and names them, while any member is older.
    #[command(after_help = "Example:
  flakelease cluster upgrade")]
    Upgrade,

    Limits(limits::Limits),
}

impl Cluster {
    pub(crate) async fn run(self, global: &Global) -> Result<()> {
        match self {
            Self::Init(command) => command.run(global).await,
            Self::Upgrade => upgrade(global).await,
            Self::Limits(command) => command.run(global).await,
        }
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
