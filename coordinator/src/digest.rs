//! Digests of the table, by which replicas check that one log has given them one table. Pure.

use std::collections::{BTreeMap, VecDeque};

use crate::format;
use crate::records::NodeId;
use crate::table::Table;

/// Enough that nodes which are a moment apart under load still have one in common.
const CHECKPOINTS_KEPT: usize = 32;
/// The fewest log entries between two digests on a busy node.
const MIN_INTERVAL: u64 = 64;
/// A larger table is digested less often, so that an entry pays for at most this much of it.
const BYTES_PER_ENTRY: u64 = 128;

/// The digest of a node's table after the log entry at `index`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    pub(crate) index: u64,
    pub(crate) digest: u64,
}

/// A [`Checkpoint`], and the size of the table that it was taken of.
pub(crate) struct Measured(Checkpoint, u64);

/// Reads the whole table.
pub(crate) fn measure(index: u64, table: &Table) -> Measured {
    let bytes = format::canonical(table);
    let hash = ring::digest::digest(&ring::digest::SHA256, &bytes);
    let digest = u64::from_le_bytes(std::array::from_fn(|place| hash.as_ref()[place]));
    Measured(Checkpoint { index, digest }, bytes.len() as u64)
}

/// One node's latest checkpoints, oldest first.
#[derive(Debug, Default)]
pub(crate) struct Checkpoints {
    latest: VecDeque<Checkpoint>,
    table_bytes: u64,
}

impl Checkpoints {
    /// Whether every replica takes a digest at `index`. The interval is a power of two, so nodes
    /// that disagree about it still share the multiples of the larger one.
    pub(crate) fn is_due(&self, index: u64) -> bool {
        let interval = (self.table_bytes / BYTES_PER_ENTRY).next_power_of_two();
        index.is_multiple_of(interval.max(MIN_INTERVAL))
    }

    pub(crate) fn has(&self, index: u64) -> bool {
        self.latest.iter().any(|checkpoint| checkpoint.index == index)
    }

    pub(crate) fn push(&mut self, Measured(checkpoint, table_bytes): Measured) {
        if self.latest.len() == CHECKPOINTS_KEPT {
            self.latest.pop_front();
        }
        self.latest.push_back(checkpoint);
        self.table_bytes = table_bytes;
    }

    pub(crate) fn to_vec(&self) -> Vec<Checkpoint> {
        self.latest.iter().copied().collect()
    }
}

/// How one node's table compares with the others'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    /// No difference shows, or the node is with the majority.
    Agrees,
    /// Tables differ at this index, and no majority says which is right.
    Disputed { index: u64 },
    /// A majority of the voters has one table at this index, and the node has another.
    Outvoted { index: u64 },
}

/// Judges the node `me`. `all` has the checkpoints of each member that answered, its own included.
pub(crate) fn judge(
    me: NodeId,
    voters: &[NodeId],
    all: &BTreeMap<NodeId, &[Checkpoint]>,
) -> Verdict {
    let digest_at = |node: &NodeId, index| {
        all.get(node)?.iter().find(|theirs| theirs.index == index).map(|theirs| theirs.digest)
    };
    let judge_one = |&Checkpoint { index, digest: mine }| {
        let votes: Vec<_> = voters.iter().filter_map(|voter| digest_at(voter, index)).collect();
        let has_majority =
            |digest: &&u64| votes.iter().filter(|vote| vote == digest).count() > voters.len() / 2;
        match votes.iter().find(has_majority) {
            Some(digest) if *digest != mine => Verdict::Outvoted { index },
            None if votes.iter().any(|digest| *digest != mine) => Verdict::Disputed { index },
            _ => Verdict::Agrees,
        }
    };
    let mine = all.get(&me).copied().unwrap_or_default();
    mine.iter().map(judge_one).max().unwrap_or(Verdict::Agrees)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Node 1's verdict, given one `(index, digest)` for each of the nodes 1, 2 and so on.
    fn verdict(voters: &[NodeId], nodes: &[(u64, u64)]) -> Verdict {
        let lists: Vec<_> =
            nodes.iter().map(|&(index, digest)| [Checkpoint { index, digest }]).collect();
        judge(1, voters, &(1..).zip(lists.iter().map(|list| &list[..])).collect())
    }

    #[test]
    fn only_a_majority_of_voters_at_the_same_index_outvotes_a_node() {
        let (outvoted, disputed) = (Verdict::Outvoted { index: 5 }, Verdict::Disputed { index: 5 });
        assert_eq!(verdict(&[1, 2, 3], &[(5, 7), (5, 8), (5, 8)]), outvoted);
        assert_eq!(verdict(&[2], &[(5, 7), (5, 8)]), outvoted, "a learner");
        assert_eq!(verdict(&[1, 2, 3], &[(5, 7), (5, 7), (5, 8)]), Verdict::Agrees);
        assert_eq!(verdict(&[1, 2, 3], &[(5, 7), (6, 8), (6, 8)]), Verdict::Agrees);
        assert_eq!(verdict(&[1, 2, 3], &[(5, 7), (5, 8), (5, 9)]), disputed);
        assert_eq!(verdict(&[1, 2, 3], &[(5, 7), (5, 8)]), disputed);
        assert_eq!(verdict(&[1, 2, 4], &[(5, 7), (5, 8), (5, 8)]), disputed, "3 has no vote");
    }
}
