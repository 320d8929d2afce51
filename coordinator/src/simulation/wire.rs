//! What nodes ask and promise each other, as a checker on the network reads it.

use std::hash::{DefaultHasher, Hash, Hasher};

use flakelease_common::evidence::Evidence;
use serde::{Deserialize, Serialize};

use super::Op;
use crate::format;
use crate::message::{PeerAnswer, PeerMessage, Request, Response};
use crate::records::{Entry, LogId, Payload, Vote};
use crate::service::Service;

/// A peer message has this header if its sender reads a later format than 1.
pub const READS_HEADER: &str = crate::message::READS_HEADER;
/// This header names the sender of a peer message.
pub const FROM_HEADER: &str = crate::message::FROM_HEADER;

/// A term as openraft has it: a number, and the candidate, which ranks equal numbers.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Term(pub u64, pub u64);

/// The term that made an entry of the log, and its index.
pub type EntryId = (Term, u64);

impl From<Vote> for Term {
    fn from(vote: Vote) -> Self {
        Self(vote.term, vote.leader)
    }
}

fn entry_id(id: LogId) -> EntryId {
    (Term(id.term, id.leader), id.index)
}

/// A node's vote, and the end of its log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Holdings {
    /// The node's Raft identity.
    pub node: u64,
    /// The term that it has voted for or follows.
    pub term: Term,
    /// Its last entry.
    pub last: Option<EntryId>,
}

impl Holdings {
    pub(super) fn of(service: &Service) -> Self {
        let term = service.log.head().vote.map(Term::from).unwrap_or_default();
        Self { node: service.folder.identity().node, term, last: service.log.last().map(entry_id) }
    }
}

/// One message between nodes.
#[derive(Clone, Debug)]
pub enum Message {
    /// It asks for a vote, or brings entries or a snapshot.
    Raft {
        /// What its receiver promises to hold, if it agrees.
        asks: Holdings,
        /// Each entry, with a digest of its commands.
        entries: Vec<(EntryId, u64)>,
    },
    /// It passes an operator's command on, which must not be repeated.
    Command,
    /// Anything else.
    Other,
}

impl Message {
    /// Reads the body of a request to a peer port.
    pub fn read(body: &[u8]) -> Self {
        let Ok(PeerMessage { target: node, request, .. }) = format::decode(body) else {
            return Self::Other;
        };
        let is_agents = |op: &Op| op.agent_now().is_some() || matches!(op, Op::Release { .. });
        let (vote, last, entries) = match request {
            Request::Append { vote, previous, entries, .. } => {
                (vote, entries.last().map(|entry| entry.id).or(previous), entries)
            }
            Request::Vote { vote, pre_vote: false, .. } => (vote, None, Vec::new()),
            Request::Snapshot { vote, position, .. }
            | Request::SnapshotPart { vote, position, .. } => (vote, position.last, Vec::new()),
            Request::Propose(ops) if !ops.iter().all(is_agents) => return Self::Command,
            Request::Change(_) => return Self::Command,
            _ => return Self::Other,
        };
        Self::Raft {
            asks: Holdings { node, term: vote.into(), last: last.map(entry_id) },
            entries: entries.iter().map(|entry| (entry_id(entry.id), digest(entry))).collect(),
        }
    }
}

fn digest(entry: &Entry) -> u64 {
    let mut hasher = DefaultHasher::new();
    if let Payload::Commands(commands) = &entry.payload {
        commands.hash(&mut hasher);
    }
    hasher.finish()
}

/// What a node has promised by `answer`, when a message asked it for `asked`.
pub fn promise(asked: Holdings, answer: &[u8]) -> Option<Holdings> {
    match format::decode::<PeerAnswer>(answer).ok()?.response {
        Response::Done | Response::Vote { granted: true, .. } => Some(asked),
        Response::Installed(vote) if Term::from(vote) == asked.term => Some(asked),
        Response::Conflict => Some(Holdings { last: None, ..asked }),
        _ => None,
    }
}

/// A peer message or its answer, for a log. Any other body is taken for text.
pub fn describe(body: &[u8]) -> String {
    let asked = format::decode(body).map(|it: PeerMessage| format!("{:?}", it.request));
    let answered = |_| format::decode(body).map(|it: PeerAnswer| format!("{:?}", it.response));
    asked.or_else(answered).unwrap_or_else(|_| String::from_utf8_lossy(body).into_owned())
}

/// The evidence in a command, as its agent sent it.
pub fn evidence(op: &Op) -> Option<Evidence> {
    let shown = op.evidence()?;
    Some(Evidence { stamp: shown.stamp.into(), epoch: shown.epoch, window: shown.window.clone() })
}
