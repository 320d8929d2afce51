//! The name of an agent.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One agent, from its start to its end. A slot is a machine, on which agents follow each other.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub(crate) struct AgentId {
    pub slot: u8,
    pub life: u32,
}

impl AgentId {
    /// Reads what [`fmt::Display`] wrote, which is the agent's holder label.
    pub(crate) fn parse(holder: &str) -> Option<Self> {
        let (slot, life) = holder.strip_prefix('a')?.split_once('.')?;
        Some(Self { slot: slot.parse().ok()?, life: life.parse().ok()? })
    }
}

impl fmt::Display for AgentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a{}.{}", self.slot, self.life)
    }
}
