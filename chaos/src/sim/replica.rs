//! The replicated table: one copy that applies the whole log, and one that keeps starting over
//! from a snapshot of it. A pure table leaves replicas no other way to differ.

use std::sync::Arc;

use flakelease_common::WallTime;
use flakelease_coordinator::simulation::{Start, Table, through_snapshot};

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

    pub(super) fn backup(&self, taken_at: WallTime) -> Start {
        Start::Backup { table: Arc::new(self.snapshot()), taken_at }
    }
}
