//! Wrong implementations, for the sabotages that take more than leaving a step out.

pub(crate) mod agent;
pub(crate) mod table;
