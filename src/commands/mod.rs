//! One module for each command.

pub(crate) mod audit;
pub(crate) mod backup;
pub(crate) mod bounds;
pub(crate) mod certs;
pub(crate) mod cluster;
pub(crate) mod completions;
pub(crate) mod counter;
pub(crate) mod dev;
pub(crate) mod inspect;
pub(crate) mod lease;
pub(crate) mod member;
pub(crate) mod mint;
pub(crate) mod pool;
pub(crate) mod serve;
pub(crate) mod sidecar;
pub(crate) mod sql;
pub(crate) mod status;
pub(crate) mod whois;
