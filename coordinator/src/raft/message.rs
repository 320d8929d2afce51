//! What nodes say to each other.

use flakelease_common::WallTime;
use flakelease_common::protocol::ApiError;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::storage::codec::Record;
use crate::storage::records::{ClusterId, Entry, LogId, Member, NodeId, Vote};
use crate::storage::snapshot::Position;
use crate::table::{Op, Reply};

pub(crate) const PATH: &str = "/peer";
/// The sender's name, for proxies and packet captures. Nothing relies on it.
pub(crate) const FROM_HEADER: &str = "flakelease-from";

/// Naming the cluster and the target keeps a node that has been wiped, or that has taken over
/// another's address, from answering in the other's place.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Message {
    pub(crate) cluster: ClusterId,
    pub(crate) target: NodeId,
    pub(crate) request: Request,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    Append {
        vote: Vote,
        previous: Option<LogId>,
        entries: Vec<Entry>,
        committed: Option<LogId>,
    },
    Vote {
        vote: Vote,
        last: Option<LogId>,
        transfer: bool,
        trial: bool,
    },
    Snapshot {
        vote: Vote,
        position: Position,
        encoded: Vec<u8>,
    },
    Transfer {
        vote: Vote,
        to: NodeId,
        last: Option<LogId>,
    },
    /// Who are you? Any node answers, whatever the message names.
    Probe,
    /// Belong to the message's cluster.
    Join,
    /// You lack entries that you had acknowledged.
    RolledBack,
    /// To the leader: commit these.
    Propose(Vec<Op>),
    /// To the leader: how far must I have applied to answer a read?
    ReadIndex,
    /// To the leader: change the members.
    Change(Change),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Change {
    Add { id: NodeId, member: Member },
    Remove { name: String },
    Replace { name: String, id: NodeId, member: Member },
    Lead { name: String },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Answer {
    /// The answering node's wall clock, for the cluster's time.
    pub(crate) wall: WallTime,
    pub(crate) response: Response,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Response {
    Done,
    Conflict,
    HigherVote(Vote),
    Vote {
        vote: Vote,
        granted: bool,
        last: Option<LogId>,
    },
    Installed(Vote),
    Report(Report),
    /// Nothing was done: this node does not lead, or cannot now.
    NotLeader,
    Outcomes(Vec<Result<Reply, Refusal>>),
    ReadIndex {
        index: u64,
        now: WallTime,
    },
    /// Whether there was anything to change.
    Changed(Result<bool, Refusal>),
}

/// A node's account of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Report {
    pub(crate) id: NodeId,
    pub(crate) cluster: Option<ClusterId>,
    pub(crate) member: Member,
    pub(crate) version: String,
    /// The term in which it leads, with a quorum that answers.
    pub(crate) leads: Option<u64>,
    pub(crate) applied: u64,
}

/// An error, sent as its JSON: bincode can express neither its optional field nor a code that the
/// reader does not know.
#[derive(Debug)]
pub(crate) struct Refusal(pub(crate) ApiError);

impl Serialize for Refusal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_string(&self.0).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Refusal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_json::from_str(&String::deserialize(deserializer)?)
            .map(Self)
            .map_err(de::Error::custom)
    }
}

impl Record for Message {
    const KIND: u8 = b'Q';
    const NAME: &str = "peer message";
}

impl Record for Answer {
    const KIND: u8 = b'A';
    const NAME: &str = "peer's answer";
}
