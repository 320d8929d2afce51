//! The real binary, as operators and scripts use it. The topics share one test program so that
//! they run side by side.

#[path = "../support/mod.rs"]
mod support;

mod faketime;
mod limits;
mod migration;
mod offline;
mod postgres;
mod sabotage;
mod security;
mod sidecar;
