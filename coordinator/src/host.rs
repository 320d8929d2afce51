//! What a node takes from the machine that it runs on.

use std::fs::File;
use std::io;

use flakelease_common::{Clock, SystemClock};

/// A node's clock and disk. The product has one implementation; a test rig supplies others.
pub trait Host: Clock {
    /// Puts a file's contents on stable storage.
    ///
    /// # Errors
    /// If the disk fails, which stops the node.
    fn sync(&self, file: &File) -> io::Result<()> {
        file.sync_data()
    }
}

impl Host for SystemClock {}
