//! Whole nodes in one process, on clocks and disks that the tests control.

mod cluster;
pub(crate) mod rig;
