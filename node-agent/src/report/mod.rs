//! What an agent reports about itself. No guarantee rests on it.
//!
//! | module | job |
//! |---|---|
//! | `shared` | the state that the handles and the thread share; it logs and publishes changes |
//! | `status` | the state at one moment, and a way to follow it |
//! | `metrics` | the counts, and their Prometheus text |

pub(crate) mod metrics;
pub(crate) mod shared;
pub(crate) mod status;
