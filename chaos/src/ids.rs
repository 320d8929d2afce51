//! Every ID of a run, packed as differences: about one byte each.

use flakelease_common::WallTime;
use serde::{Deserialize, Serialize};

use crate::agent_id::AgentId;
use crate::moment::Moment;

/// Who minted some IDs, and when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Source {
    pub agent: AgentId,
    pub thread: u8,
    pub started: Moment,
    pub finished: Moment,
    /// The lowest and the highest reading that the agent's wall clock gave meanwhile.
    pub clock: (WallTime, WallTime),
}

/// IDs that one thread minted in a row, and that rise strictly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Burst {
    pub source: Source,
    pub first: u64,
    pub last: u64,
    packed_at: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Bursts {
    bursts: Vec<Burst>,
    packed: Vec<u8>,
    count: u64,
}

impl Bursts {
    /// Adds IDs in the order they were minted. Where they fail to rise, a new burst starts.
    pub(crate) fn record(&mut self, source: Source, ids: &[u64]) {
        self.count += ids.len() as u64;
        for run in ids.chunk_by(|a, b| a < b) {
            let (first, last) = (run[0], run[run.len() - 1]);
            self.bursts.push(Burst { source, first, last, packed_at: self.packed.len() });
            for pair in run.windows(2) {
                let mut gap = pair[1] - pair[0];
                while gap >= 0x80 {
                    self.packed.push(gap as u8 | 0x80);
                    gap >>= 7;
                }
                self.packed.push(gap as u8);
            }
        }
    }

    /// How many IDs there are.
    pub(crate) fn count(&self) -> u64 {
        self.count
    }

    /// The bursts, those of each thread in the order it minted them.
    pub(crate) fn all(&self) -> &[Burst] {
        &self.bursts
    }

    pub(crate) fn ids(&self, burst: &Burst) -> Ids<'_> {
        Ids { next: Some(burst.first), last: burst.last, packed: &self.packed[burst.packed_at..] }
    }
}

/// The IDs of one burst.
#[derive(Debug)]
pub(crate) struct Ids<'a> {
    next: Option<u64>,
    last: u64,
    packed: &'a [u8],
}

impl Iterator for Ids<'_> {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        let id = self.next.take()?;
        if id < self.last {
            let (mut gap, mut shift) = (0, 0);
            while let [byte, rest @ ..] = self.packed {
                self.packed = rest;
                gap |= u64::from(byte & 0x7f) << shift;
                shift += 7;
                if byte & 0x80 == 0 {
                    break;
                }
            }
            self.next = Some(id + gap);
        }
        Some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_come_back_as_recorded_whatever_their_order() {
        let ids = [0, 1, 128, 129, 1 << 40, u64::MAX, 7, 7, 3, 16_387];
        let mut bursts = Bursts::default();
        bursts.record(Source::default(), &ids);
        bursts.record(Source::default(), &[]);
        let read: Vec<_> = bursts.all().iter().flat_map(|burst| bursts.ids(burst)).collect();
        assert_eq!((read.as_slice(), bursts.count()), (ids.as_slice(), 10));
    }
}
