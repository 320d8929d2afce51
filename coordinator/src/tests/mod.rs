//! Whole nodes in one process, on clocks and disks that the tests control.

mod cluster;
mod links;
mod pace;
mod replicas;
pub(crate) mod rig;
mod size;
