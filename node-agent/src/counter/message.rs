//! What goes into the keeper of counters, and what comes out.

use std::sync::Arc;
use std::time::Duration;

use flakelease_common::Epoch;
use flakelease_common::evidence::{Evidence, Stamp};
use flakelease_common::protocol::{Segment, TakeSegment};

use crate::error::Failure;

/// The keeper's settings. Only a simulator changes the last three.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CounterTerms {
    /// How long the values in hand should last. With zero, only what a caller waits for is fetched.
    pub reserve: Duration,
    /// How long to wait for an answer before asking again, and the longest pause after a failure.
    pub retry_within: Duration,
    /// A longer time than this between two polls, by either clock, is taken for a suspend.
    pub suspend_after: Duration,
    /// The cluster hears the agent's evidence at least this often.
    pub contact_every: Duration,
}

impl Default for CounterTerms {
    fn default() -> Self {
        Self {
            reserve: Duration::from_secs(600),
            retry_within: Duration::from_secs(1),
            suspend_after: Duration::from_secs(2),
            contact_every: Duration::from_secs(20),
        }
    }
}

/// A request to the cluster. Hand it back with its reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CounterRequest {
    /// Counts an agent's requests, from 1.
    pub serial: u64,
    /// What it asks.
    pub call: CounterCall,
    /// The agent's last stamp.
    pub stamp: Option<Stamp>,
}

impl CounterRequest {
    /// What goes into its header.
    pub fn evidence(&self) -> Option<Evidence> {
        Some(Evidence { stamp: self.stamp.clone()?, epoch: Epoch::default(), window: None })
    }
}

/// The route and the body of a [`CounterRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CounterCall {
    /// Asks for a segment of the counter with this name.
    Take(Arc<str>, TakeSegment),
    /// Only shows the evidence.
    Contact,
}

/// What became of a [`CounterRequest`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CounterReply {
    /// A segment was granted.
    Segment(Segment, Option<Stamp>),
    /// The evidence was weighed.
    Contacted(Option<Stamp>),
    /// It was refused, or its fate is unknown.
    Failed(Failure),
}
