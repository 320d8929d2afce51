//! Whole nodes in one process, on clocks and disks that the tests control.

mod cluster;
mod replicas;
pub(crate) mod rig;
