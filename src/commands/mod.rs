//! One module for each command.

pub(crate) mod audit;
pub(crate) mod bounds;
pub(crate) mod certs;
pub(crate) mod completions;
pub(crate) mod inspect;
pub(crate) mod mint;
pub(crate) mod sidecar;
pub(crate) mod sql;
