use anyhow::Result;
use clap_complete::Shell;

use crate::{output, settings};

/// Print a completion script for a shell
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  flakelease completions bash > ~/.local/share/bash-completion/completions/flakelease
  flakelease completions fish > ~/.config/fish/completions/flakelease.fish")]
pub(crate) struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self) -> Result<()> {
        // Through a buffer, as the generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut settings::command(), "flakelease", &mut script);
        output::write(&script).map(drop)
    }
}
