//! The cluster's time: the median of the voters' wall clocks.
//!
//! Each reply from a peer carries a reading of its wall clock, which is advanced from then on by
//! this node's monotonic clock. So one wrong clock, even the leader's, changes nothing. A reading
//! is late by the reply's way back, and a tie takes the lower value: an early cluster time only
//! delays grants, while a late one would hand out windows that nobody can use until they come.

use std::collections::BTreeMap;
use std::time::Duration;

use flakelease_common::{MonoTime, WallTime};

/// A voter that has been silent for longer has no say. Until then its last reading still helps to
/// outvote a wrong clock among the rest.
const MAX_AGE: Duration = Duration::from_secs(60);

/// The latest reading of each node's wall clock, this node's own included.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClusterTime {
    samples: BTreeMap<u64, (WallTime, MonoTime)>,
}

impl ClusterTime {
    /// Notes that `node` read `wall`, in a message that arrived at `received`.
    pub fn record(&mut self, node: u64, wall: WallTime, received: MonoTime) {
        self.samples.insert(node, (wall, received));
    }

    /// What `node`'s clock should read at `at`.
    pub fn reading(&self, node: u64, at: MonoTime) -> Option<WallTime> {
        let (wall, received) = self.samples.get(&node)?;
        Some(at.since(*received)).filter(|age| *age <= MAX_AGE).map(|age| *wall + age)
    }

    /// The cluster's time at `at`; `None` without readings from a majority of `voters`.
    pub fn now(&self, voters: &[u64], at: MonoTime) -> Option<WallTime> {
        let readings: Vec<_> = voters.iter().filter_map(|node| self.reading(*node, at)).collect();
        if readings.len() > voters.len() / 2 { median(readings) } else { None }
    }
}

/// The middle reading, or the lower of the two in the middle.
fn median(mut readings: Vec<WallTime>) -> Option<WallTime> {
    readings.sort_unstable();
    readings.get(readings.len().checked_sub(1)? / 2).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: MonoTime = MonoTime::from_nanos(0);

    fn sampled(readings: &[u64]) -> ClusterTime {
        let mut time = ClusterTime::default();
        for (node, ms) in (1..).zip(readings) {
            time.record(node, WallTime::from_unix_ms(*ms), START);
        }
        time
    }

    #[test]
    fn one_wrong_clock_changes_nothing() {
        for readings in [[u64::MAX, 5000, 5000], [5000, 0, 5000], [5000, 5000, 9_000_000]] {
            let now = sampled(&readings).now(&[1, 2, 3], START + Duration::from_secs(1));
            assert_eq!(now, Some(WallTime::from_unix_ms(6000)));
        }
    }

    #[test]
    fn a_tie_takes_the_lower_reading() {
        assert_eq!(
            sampled(&[9000, 5000]).now(&[1, 2, 3], START),
            Some(WallTime::from_unix_ms(5000))
        );
    }

    #[test]
    fn there_is_no_time_without_recent_readings_from_a_majority_of_voters() {
        assert_eq!(sampled(&[5000]).now(&[1, 2, 3], START), None);
        assert_eq!(sampled(&[5000, 5000, 5000]).now(&[1, 4, 5], START), None);
        assert_eq!(sampled(&[5000, 5000, 5000]).now(&[1, 2, 3], START + 2 * MAX_AGE), None);
    }
}
