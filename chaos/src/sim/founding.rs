//! Starts a cluster's table, and applies commands to it.

use flakelease_common::WorkerSet;
use flakelease_coordinator::simulation::{Command, Limits, Op, Outcome, Start};

use super::replica::Replicas;
use super::world::World;
use crate::history::{Applied, digest};
use crate::{POOL, wrong};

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
