//! The clocks of the simulated machines.

use std::time::Duration;

use flakelease_common::{MonoTime, WallTime};
use rand::RngExt;

use super::world::World;
use crate::origin::START;
use crate::skew::Skew;

/// A request takes up to this long to arrive, which adds to the lag of an agent's clock.
const LATENCY_MS: i64 = 4;

impl World {
    pub(super) fn true_time(&self) -> WallTime {
        START + self.now.elapsed()
    }

    pub(super) fn mono(&self) -> MonoTime {
        MonoTime::default() + self.now.elapsed()
    }

    pub(super) fn node_clock(&self, node: u8) -> WallTime {
        let node = &self.log.nodes[usize::from(node)];
        self.edge.unwrap_or(node.standing).read(node.fault.read(self.true_time()))
    }

    /// The median of all members' clocks, which an operator's commands go by.
    pub(super) fn cluster_clock(&self) -> WallTime {
        let mut readings: Vec<_> = self.log.members.iter().map(|n| self.node_clock(*n)).collect();
        readings.sort_unstable();
        readings[readings.len() / 2]
    }

    /// How an agent's clock is wrong while no fault is on it.
    pub(super) fn agent_skew(&mut self) -> Skew {
        let Some(edge) = self.edge else {
            return Skew::standing(self.pace.max_skew / 2, &mut self.rng);
        };
        let most = millis(self.pace.max_skew);
        let own = if self.rng.random() { most } else { LATENCY_MS - most };
        Skew { offset_ms: edge.offset_ms + own, ..edge }
    }
}

pub(super) fn millis(span: Duration) -> i64 {
    span.as_millis() as i64
}
