//! Between openraft's types and the ones that we store and send.

use openraft::impls::leader_id_adv::LeaderId;
use openraft::type_config::alias::{EntryOf, LogIdOf, SnapshotMetaOf, VoteOf};
use openraft::{EntryPayload, StoredMembership};

use super::{Batch, Types};
use crate::records::{Entry, LogId, Member, Membership, NodeId, Payload, Position, Vote};

impl From<LogIdOf<Types>> for LogId {
    fn from(id: LogIdOf<Types>) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
    }
}

impl From<LogId> for LogIdOf<Types> {
    fn from(id: LogId) -> Self {
        Self::new(LeaderId { term: id.term, node_id: id.leader }, id.index)
    }
}

impl From<VoteOf<Types>> for Vote {
    fn from(vote: VoteOf<Types>) -> Self {
        let LeaderId { term, node_id } = vote.leader_id;
        Self { term, leader: node_id, committed: vote.committed }
    }
}

impl From<Vote> for VoteOf<Types> {
    fn from(vote: Vote) -> Self {
        let leader_id = LeaderId { term: vote.term, node_id: vote.leader };
        Self { leader_id, committed: vote.committed }
    }
}

impl From<&openraft::Membership<NodeId, Member>> for Membership {
    fn from(membership: &openraft::Membership<NodeId, Member>) -> Self {
        Self {
            voters: membership.get_joint_config().clone(),
            members: membership.nodes().map(|(id, member)| (*id, member.clone())).collect(),
        }
    }
}

impl From<Membership> for openraft::Membership<NodeId, Member> {
    fn from(Membership { voters, members }: Membership) -> Self {
        // `new` refuses only what openraft never made, and the empty membership of a new node.
        Self::new(voters, members).unwrap_or_default()
    }
}

impl From<EntryOf<Types>> for Entry {
    fn from(entry: EntryOf<Types>) -> Self {
        let payload = match entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(Batch(commands)) => Payload::Commands(commands),
            EntryPayload::Membership(membership) => Payload::Membership((&membership).into()),
        };
        Self { id: entry.log_id.into(), payload }
    }
}

impl From<Entry> for EntryOf<Types> {
    fn from(entry: Entry) -> Self {
        let payload = match entry.payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Commands(commands) => EntryPayload::Normal(Batch(commands)),
            Payload::Membership(membership) => EntryPayload::Membership(membership.into()),
        };
        Self { log_id: entry.id.into(), payload }
    }
}

impl From<&SnapshotMetaOf<Types>> for Position {
    fn from(meta: &SnapshotMetaOf<Types>) -> Self {
        Self {
            last: meta.last_log_id.map(Into::into),
            membership_at: meta.last_membership.log_id().map(Into::into),
            membership: meta.last_membership.membership().into(),
        }
    }
}

impl From<Position> for SnapshotMetaOf<Types> {
    fn from(Position { last, membership_at, membership }: Position) -> Self {
        Self {
            last_log_id: last.map(Into::into),
            last_membership: StoredMembership::new(
                membership_at.map(Into::into),
                membership.into(),
            ),
        }
    }
}
