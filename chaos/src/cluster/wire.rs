//! What the supervisor and its child processes tell each other, over stdin and stdout.

use std::io::Read;
use std::net::SocketAddr;

use flakelease_common::{Clock, SystemClock};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::agent_id::AgentId;
use crate::fault::Disk;
use crate::history::Activity;
use crate::ids::Source;
use crate::moment::Moment;
use crate::plan::Pace;
use crate::skew::Skew;

/// The start of a run, on the monotonic clock that all processes of a machine share.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Stopwatch(u64);

impl Stopwatch {
    pub(crate) fn start() -> Self {
        Self(SystemClock.mono().nanos())
    }

    pub(crate) fn now(self) -> Moment {
        Moment((SystemClock.mono().nanos() - self.0) / 1000)
    }
}

/// The first thing that a child reads.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ChildConfig {
    pub stopwatch: Stopwatch,
    pub pace: Pace,
    pub seed: u64,
    pub sabotage: Option<String>,
    pub role: Role,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Role {
    Node { name: String, data_dir: std::path::PathBuf, advertise: String, peer_advertise: String },
    Agent { first: AgentId, endpoints: Vec<String> },
}

/// A fault's order has its number, which comes back in [`Report::FaultFired`]. Its end has none.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    Clock(Option<usize>, Skew),
    Disk(Option<usize>, Disk),
    /// Keep the present agent until it has minted after this moment, and start no other.
    Heal(Moment),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Report {
    Listening {
        client: SocketAddr,
        peer: SocketAddr,
    },
    Leads(Moment, bool),
    Applied {
        index: u64,
        digest: u64,
    },
    Minted(Source, Vec<u64>),
    Activity(Moment, AgentId, Activity),
    FaultFired(usize),
    /// The agent that an order to heal found.
    Staying(AgentId),
    /// It has minted again, and has shut down.
    Resumed,
    Panicked(String),
}

pub(crate) fn encode(message: &impl Serialize) -> Vec<u8> {
    bincode::serde::encode_to_vec(message, bincode::config::legacy()).expect("plain data encodes")
}

/// `None` at the end, where a message may have been cut short by a kill.
pub(crate) fn read<T: DeserializeOwned>(input: &mut impl Read) -> Option<T> {
    let format = bincode::config::legacy().with_limit::<{ 1 << 20 }>();
    bincode::serde::decode_from_std_read(input, format).ok()
}
