//! The lease table, Raft cluster and HTTP API of flakelease.
#![allow(dead_code, unused_imports, unreachable_pub)]

pub mod api;
mod cluster_time;
mod limits;
mod refusal;
mod table;

/// The pure parts, for a simulator. Not a stable interface.
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub mod simulation {
    pub use crate::cluster_time::ClusterTime;
    pub use crate::table::{Command, Limits, Op, Outcome, Reply, Start, Table, TokenHash};
}
