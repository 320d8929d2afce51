//! The replicated table: one copy that applies the whole log, and one that keeps starting over
//! from a snapshot of it. A pure table leaves replicas no other way to differ.

use std::sync::Arc;

use flakelease_common::{WallTime, WorkerSet};
use flakelease_coordinator::simulation::{
    Command, Limits, Op, Outcome, Start, Table, through_snapshot,
};

use super::world::World;
use crate::history::{Applied, digest};
use crate::{POOL, wrong};

#[derive(Default)]
pub(super) struct Replicas {
    pub table: Table,
    from_snapshot: Table,
    index: u64,
}

impl Replicas {
    pub(super) fn snapshot(&self) -> Table {
        through_snapshot(&self.table).expect("a table's own bytes decode")
    }

    pub(super) fn backup(&self, taken_at: WallTime) -> Start {
        Start::Backup { table: Arc::new(self.snapshot()), taken_at }
    }
}

impl World {
    pub(super) fn apply(&mut self, command: &Command) -> Outcome {
        let Replicas { table, from_snapshot, index } = &mut self.replicas;
        let outcome = wrong::table::apply(self.rules, table, command);
        // Most commands are refused, and a refusal that changed the first copy shows all the same.
        if outcome.is_ok() {
            let _ = wrong::table::apply(self.rules, from_snapshot, command);
        }
        *index += 1;
        outcome
    }

    /// Records what each copy holds, and restarts the second.
    pub(super) fn compare_replicas(&mut self) {
        let Replicas { table, from_snapshot, index } = &self.replicas;
        let generation = self.history.restores.len() as u32;
        for (node, table) in [(0, table), (1, from_snapshot)] {
            let applied = Applied { generation, index: *index, node, digest: digest(table) };
            self.history.applied.push(applied);
        }
        self.replicas.from_snapshot = self.replicas.snapshot();
    }

    /// Starts a cluster on empty disks.
    pub(super) fn found(&mut self, start: Start) {
        self.replicas = Replicas::default();
        let limits = Limits { max_ttl: self.pace.ttl, max_skew: self.pace.max_skew };
        let pool = (!matches!(start, Start::Backup { .. })).then(|| {
            Op::create_pool(
                POOL.to_owned(),
                self.history.layout,
                Some((0..=self.workers - 1).into()),
                WorkerSet::default(),
            )
        });
        // The table starts with a pool of 1,024 workers, which would only slow its snapshots.
        let unused = pool.is_some().then(|| Op::DeletePool { name: "default".to_owned() });
        let now = self.node_clock(self.log.members[0]);
        for op in [Some(Op::init(limits, start)), unused, pool].into_iter().flatten() {
            if let Err(refusal) = self.apply(&Command { now, op }) {
                self.history.breakdowns.push(format!("founding the cluster: {refusal}"));
            }
        }
    }
}
