//! What Raft promises, in place of Raft: one order of commands, committed only by a leader that
//! reaches a majority. A command whose leader falls is committed by the next, or never, and its
//! caller is not told which.

use flakelease_agent::simulation::Request as AgentRequest;
use flakelease_common::WallTime;
use flakelease_common::evidence::Evidence;
use flakelease_coordinator::simulation::{ClusterTime, Command};

use crate::agent_id::AgentId;
use crate::plan::{Pace, Rng};
use crate::skew::Skew;

#[derive(Clone, Default)]
pub(super) struct Node {
    pub down: bool,
    pub standing: Skew,
    pub fault: Skew,
}

pub(super) struct Log {
    /// By number. One is not a member, and waits to become one.
    pub nodes: Vec<Node>,
    pub members: Vec<u8>,
    pub leader: Option<u8>,
    pub term: u64,
    pub time: ClusterTime,
    /// Commands of fallen leaders that the next will commit.
    pub in_doubt: Vec<(Command, Option<Evidence>)>,
    /// The last term whose leader has committed an ID for it.
    pub term_begun: Option<u64>,
    /// How often the disks were emptied or put back.
    pub generation: u32,
}

/// A request on its way to a node.
pub(super) struct Packet {
    pub call: usize,
    pub node: u8,
    /// Absent for an operator's.
    pub from: Option<(AgentId, AgentRequest)>,
}

/// A request that a leader has taken.
pub(super) struct Entry {
    pub packet: Packet,
    pub now: WallTime,
    pub term: u64,
    pub generation: u32,
}

impl Log {
    pub(super) fn new(size: u8, pace: Pace, rng: &mut Rng) -> Self {
        let node = |_| Node { standing: Skew::standing(pace.max_skew / 4, rng), ..Node::default() };
        Self {
            nodes: (0..=size).map(node).collect(),
            members: (0..size).collect(),
            leader: Some(0),
            term: 0,
            time: ClusterTime::default(),
            in_doubt: Vec::new(),
            term_begun: None,
            generation: 0,
        }
    }

    pub(super) fn elect(&mut self, leader: Option<u8>) {
        (self.leader, self.term, self.time) = (leader, self.term + 1, ClusterTime::default());
    }
}
