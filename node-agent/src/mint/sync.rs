//! All that the generator shares between threads. The loom tests compile the generator against
//! their own version of this module.

pub(crate) use std::sync::atomic::AtomicU64;

pub(crate) use arc_swap::ArcSwapOption;
