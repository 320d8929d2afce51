//! Checks existing Snowflake IDs for duplicates, and finds the workers that minted them.
//!
//! ```
//! use flakelease_common::audit::Audit;
//! use flakelease_common::Layout;
//!
//! let mut audit = Audit::new(Layout::TWITTER);
//! audit.read("orders.csv", "id,total\n1050118621198921728,9.50\n".as_bytes(), None)?;
//! let report = audit.finish("2026-01-01".parse()?)?;
//! assert_eq!((report.count, report.duplicates), (1, 0));
//! assert_eq!(report.reserve.to_string(), "347");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Bytes become `rows`; `shape` finds the column in the first of them; `column` reads its `cell`s;
// and `sorter` brings equal IDs together for the `report`.
mod cell;
mod column;
mod error;
mod report;
mod rows;
mod shape;
mod sorter;

use std::io::Read;

pub use self::error::AuditError;
use self::error::Fault;
use self::report::Tally;
pub use self::report::{Repeated, Report, Source, WorkerUse};
use self::sorter::Sorter;
use crate::{Layout, WallTime};

/// 128 MiB of IDs.
const IDS_IN_MEMORY: usize = 16 << 20;

/// An audit in progress. It is exact: up to 16,777,216 IDs are sorted in memory, and more go
/// through the temporary folder, at 8 bytes each.
#[derive(Debug)]
pub struct Audit {
    layout: Layout,
    sorter: Sorter,
    sources: Vec<Source>,
}

impl Audit {
    /// An audit of IDs of this layout.
    pub fn new(layout: Layout) -> Self {
        Self { layout, sorter: Sorter::new(IDS_IN_MEMORY), sources: Vec::new() }
    }

    /// Adds the IDs of one file, which messages will call `name`: a list, CSV, TSV or a table
    /// printed by `psql`, in UTF-8 or UTF-16. `column` is a name from the header, or a number
    /// from 1; it is needed only where several columns could be meant.
    ///
    /// # Errors
    /// If the input cannot be read, the column is in doubt, or a value is not a whole ID. The IDs
    /// before the fault stay in the audit.
    pub fn read(
        &mut self,
        name: &str,
        input: impl Read,
        column: Option<&str>,
    ) -> Result<(), AuditError> {
        let keep = &mut |id| self.sorter.push(id).map_err(Fault::from);
        let source = column::read(name, &mut { input }, column, &self.layout, keep);
        self.sources.push(source.map_err(|fault| fault.in_file(name))?);
        Ok(())
    }

    /// Compares all the IDs read. An ID dated after `now` is a sign of the wrong layout.
    ///
    /// # Errors
    /// If the temporary files cannot be read back.
    pub fn finish(self, now: WallTime) -> Result<Report, AuditError> {
        let mut tally = Tally::new(self.layout);
        self.sorter
            .drain(|id| tally.add(id))
            .map_err(|error| Fault::from(error).in_file("audit"))?;
        Ok(tally.report(self.sources, now))
    }
}
