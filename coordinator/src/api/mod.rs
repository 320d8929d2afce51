//! The JSON bodies of the administrative routes. Those of the lease routes are in
//! [`flakelease_common::protocol`].

mod cluster;
mod counters;
mod pools;

pub use cluster::*;
pub use counters::*;
pub use pools::*;
