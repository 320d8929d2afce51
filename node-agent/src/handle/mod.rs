//! What a program calls.
//!
//! | module | job |
//! |---|---|
//! | `builder` | checks the settings, puts the parts together, and starts the agent's thread |
//! | `agent` | the handle that mints, reports and shuts down |

pub(crate) mod agent;
pub(crate) mod builder;
