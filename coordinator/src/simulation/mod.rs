//! The pure parts, the seams and the decoders, for simulators and fuzzers. Not a stable interface.

pub mod decode;
#[cfg(feature = "simulation")]
mod node;
pub mod tamper;
#[cfg(feature = "simulation")]
pub mod wire;

#[cfg(feature = "simulation")]
pub use self::node::SimNode;
pub use crate::cluster_time::{ClusterTime, Median};
pub use crate::host::Host;
pub use crate::raft::machine::Apply;
pub use crate::storage::disk::{Disk, File, Mode, Store, Stored, Syncing};
pub use crate::storage::file_system::{FileSystem, Syncs};
pub use crate::table::{
    Command, CounterSettings, Evidence, Finding, FindingKind, Limits, Op, Outcome, Receipt, Reply,
    Stamp, Start, Table, TokenHash,
};
pub use crate::version::Format;

use crate::format;
use crate::records::Applied;

/// A copy of `table` that has been through a snapshot of its own format.
///
/// # Errors
/// If the snapshot cannot be read back, as when the table breaks an invariant.
pub fn through_snapshot(table: &Table) -> std::io::Result<Table> {
    let applied = Applied { table: table.clone(), ..Applied::default() };
    let bytes = format::encode(table.format, &applied);
    assert_eq!(format::of(&bytes), table.format, "the table holds what its format cannot");
    format::decode(&bytes).map(|applied: Applied| applied.table)
}
