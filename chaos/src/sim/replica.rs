//! The replicated table: one copy that applies the whole log, and one that keeps starting over
//! from a snapshot of it. A pure table leaves replicas no other way to differ.

use flakelease_coordinator::simulation::{Table, through_snapshot};

#[derive(Default)]
pub(super) struct Replicas {
    pub table: Table,
    pub from_snapshot: Table,
    pub index: u64,
}

impl Replicas {
    pub(super) fn snapshot(&self) -> Table {
        through_snapshot(&self.table).expect("a table's own bytes decode")
    }
}
