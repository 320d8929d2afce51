//! Structured logs on stderr, one event a line.

use std::io::{self, Write};

use tracing_subscriber::EnvFilter;

use crate::output;

/// Raft and the storage engine report every election and lost connection as a fault of their own.
/// The coordinator says what matters of that itself.
const SILENT_UNLESS_NAMED: [&str; 2] = ["openraft", "sled"];

#[derive(Debug, clap::Args)]
pub(crate) struct Logging {
    /// What to log: off, error, warn, info, debug, or a list such as info,openraft=debug
    /// [default: info for serve and sidecar, otherwise error]
    #[arg(long, global = true, value_name = "FILTER", value_parser = checked)]
    log_level: Option<String>,

    /// How to write logs
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl Logging {
    /// Starts logging, at `default_level` unless the user chose another.
    pub(crate) fn start(&self, default_level: &str) {
        let wanted = self.log_level.as_deref().unwrap_or(default_level);
        let silent = SILENT_UNLESS_NAMED.iter().filter(|target| !wanted.contains(*target));
        let filter = silent.fold(wanted.to_owned(), |all, target| format!("{all},{target}=off"));
        let logs = tracing_subscriber::fmt()
            .with_env_filter(EnvFilter::new(filter))
            .with_writer(|| EventWriter)
            .with_ansi(false)
            .log_internal_errors(false);
        match self.log_format {
            LogFormat::Text => logs.with_target(self.log_level.is_some()).init(),
            LogFormat::Json => logs.json().flatten_event(true).init(),
        }
    }
}

/// `EnvFilter` would take a misspelt level for the name of a module, and log nothing.
fn checked(filter: &str) -> Result<String, String> {
    for directive in filter.split(',') {
        let level = directive.rsplit('=').next().unwrap_or(directive).trim();
        if level.parse::<tracing::level_filters::LevelFilter>().is_err() {
            return Err(format!("{level:?} is not one of off, error, warn, info, debug and trace"));
        }
    }
    let filter = filter.replace(' ', "");
    EnvFilter::try_new(&filter).map(|_| filter).map_err(|error| error.to_string())
}

/// Is handed one whole event at a time, and keeps it to one harmless line.
struct EventWriter;

impl Write for EventWriter {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        output::note(output::printable(String::from_utf8_lossy(event).trim_end()));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
