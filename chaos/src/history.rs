//! What a run leaves behind, and all that the checker may read.
//!
//! It holds observations made from outside: requests and answers as they crossed the network, and
//! IDs as the callers of an agent received them.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::time::Duration;

use flakelease_agent::MintError;
use flakelease_agent::simulation::Call as AgentCall;
use flakelease_common::{Epoch, Layout, Token, WallTime, WorkerId};
use serde::{Deserialize, Serialize};

use crate::agent_id::AgentId;
use crate::ids::Bursts;
use crate::moment::Moment;
use crate::plan::Kind;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct History {
    pub layout: Layout,
    pub calls: Vec<Call>,
    pub bursts: Bursts,
    pub applied: Vec<Applied>,
    pub faults: Vec<FaultRecord>,
    /// When a cluster had died for good, to be restored or founded anew.
    pub restores: Vec<Moment>,
    /// For the timeline only.
    pub leaders: Vec<(Moment, Option<u8>)>,
    /// For the timeline only.
    pub activity: Vec<(Moment, AgentId, Activity)>,
    /// Absent while the faults go on.
    pub healing: Option<Healing>,
    /// What no fault explains: a crash, or an operator's command that never succeeded.
    pub breakdowns: Vec<String>,
    pub ended: Moment,
}

impl History {
    /// Notes that a fault starts, and gives its number.
    pub(crate) fn begin_fault(&mut self, kind: Kind, detail: String, began: Moment) -> usize {
        self.faults.push(FaultRecord { kind, detail, began, ended: Moment::NEVER, fired: false });
        self.faults.len() - 1
    }

    /// The leases in the latest answers, newest first.
    pub(crate) fn recent_leases(&self) -> impl Iterator<Item = Epoch> + '_ {
        self.calls.iter().rev().filter_map(|call| match &call.answer {
            CallResult::Granted(grant) => Some(grant.epoch),
            _ => None,
        })
    }

    /// The last node that was seen to lead.
    pub(crate) fn last_leader(&self) -> Option<u8> {
        self.leaders.iter().rev().find_map(|(_, leader)| *leader)
    }

    pub(crate) fn note_leader(&mut self, at: Moment, leader: Option<u8>) {
        if self.leaders.last().and_then(|(_, last)| *last) != leader {
            self.leaders.push((at, leader));
        }
    }
}

/// One request to the cluster. Each copy that the network makes is a call of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub request: Request,
    /// No earlier than the caller sent it, and no later than the cluster saw it.
    pub sent: Moment,
    pub answer: CallResult,
    /// No earlier than the cluster answered, and no later than the caller could know.
    pub answered: Moment,
    /// When the agent took the answer in. Only the simulator can know.
    pub heard: Moment,
}

impl Call {
    pub(crate) fn new(request: Request, sent: Moment) -> Self {
        let never = Moment::NEVER;
        Self { request, sent, answer: CallResult::Unknown, answered: never, heard: never }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Request {
    Acquire { agent: AgentId, token: Token, now: WallTime },
    Renew { epoch: Epoch, token: Token, next: Option<Token> },
    Release { epoch: Epoch, token: Token, last_used: Option<WallTime> },
    Revoke { epoch: Epoch },
    Validate { epoch: Epoch },
}

impl Request {
    /// What an agent's request comes to; `None` if its holder label is not an [`AgentId`].
    pub(crate) fn of(call: &AgentCall) -> Option<Self> {
        Some(match *call {
            AgentCall::Acquire(ref body) => {
                let agent = AgentId::parse(body.holder.as_ref()?)?;
                Self::Acquire { agent, token: body.token, now: body.now }
            }
            AgentCall::Renew(epoch, ref body) => {
                Self::Renew { epoch, token: body.token, next: body.next_token }
            }
            AgentCall::Release(epoch, ref body) => {
                Self::Release { epoch, token: body.token, last_used: body.last_used }
            }
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CallResult {
    Granted(Grant),
    Open,
    Closed,
    /// No answer, or one that says nothing of a lease.
    Unknown,
}

/// A lease, as one answer showed it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Grant {
    pub epoch: Epoch,
    pub workers: Vec<WorkerId>,
    pub floor: WallTime,
    pub ceiling: WallTime,
    pub ttl: Duration,
}

impl From<&flakelease_common::Lease> for CallResult {
    fn from(lease: &flakelease_common::Lease) -> Self {
        Self::Granted(Grant {
            epoch: lease.epoch,
            workers: lease.workers.clone(),
            floor: lease.not_before,
            ceiling: lease.not_after,
            ttl: lease.ttl(),
        })
    }
}

/// The digest of one replica's table after one entry of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Applied {
    /// How many restores came before: each starts a new log.
    pub generation: u32,
    pub index: u64,
    pub node: u8,
    pub digest: u64,
}

/// The same in every process of one binary.
pub(crate) fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FaultRecord {
    pub kind: Kind,
    pub detail: String,
    pub began: Moment,
    pub ended: Moment,
    /// Whether it touched anything. A partition that no message met has not fired.
    pub fired: bool,
}

/// What an agent's callers see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Activity {
    Waiting,
    Minting,
    LeaseLost,
    ClockBehind,
    Paused,
    Gone,
}

impl Activity {
    /// What a failed mint shows. A used-up tick shows nothing new.
    pub(crate) fn after(error: MintError) -> Option<Self> {
        match error {
            MintError::TickUsedUp { .. } => None,
            MintError::NoLease => Some(Self::Waiting),
            MintError::ClockBehind { .. } => Some(Self::ClockBehind),
            MintError::ShutDown => Some(Self::Gone),
            _ => Some(Self::LeaseLost),
        }
    }
}

/// The end of the faults.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Healing {
    pub at: Moment,
    /// One TTL later. An ID from then on needs an answer from the healed cluster.
    pub settled: Moment,
    /// The agents that lived then. Each must mint again, with no restart.
    pub survivors: Vec<AgentId>,
}
