//! What a node takes from the machine that it runs on.

use std::fs::File;
use std::io;

use flakelease_common::safeguard::Enforced;
use flakelease_common::{Clock, SystemClock};

use crate::table::{Command, Outcome, Table};

/// A node's clock and disk. The product has one implementation; a test rig supplies others.
pub trait Host: Clock {
    /// Puts a file's contents on stable storage.
    ///
    /// # Errors
    /// If the disk fails, which stops the node.
    fn sync(&self, file: &File) -> io::Result<()> {
        file.sync_data()
    }

    /// Applies a command of the log entry at `index`. An entry may hold several.
    ///
    /// # Errors
    /// The table's refusal.
    fn apply(&self, index: u64, table: &mut Table, command: &Command) -> Outcome {
        let _ = index;
        table.apply(Enforced, command)
    }
}

impl Host for SystemClock {}
