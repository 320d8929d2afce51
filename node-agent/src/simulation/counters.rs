//! An agent's counters, with the time and the network left to the caller.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use flakelease_common::safeguard::{Enforced, Safeguard, Safeguards};

use super::{CounterReply, CounterRequest, CounterTerms, Now, Outcome, Reply};
use crate::counter::keeper::CounterKeeper;
use crate::counter::stock::Stock;
use crate::counter::supply::Demand;
use crate::mint::fork;

/// The shipped keeper and stocks. Use one beside a [`SimAgent`](super::SimAgent), or alone as an
/// agent for counters only. A clone is a VM's snapshot: it has the same values, and shares nothing.
#[derive(Debug)]
pub struct SimCounters<S = Enforced> {
    keeper: CounterKeeper<S>,
    demands: BTreeMap<Arc<str>, Demand>,
}

impl<S: Safeguards> SimCounters<S> {
    /// An agent that has used no counter yet.
    pub fn new(terms: CounterTerms, safeguards: S) -> Self {
        Self { keeper: CounterKeeper::new(terms, safeguards), demands: BTreeMap::new() }
    }

    /// Takes up to `most` consecutive values, with no wait, and with no look at the clock: callers
    /// can run before the agent's thread does. If there are none, the next `poll` sees a caller
    /// that is waiting for `most`.
    pub fn take(&mut self, now: Now, name: &str, most: u64) -> Option<Range<u64>> {
        self.open(now, name);
        let stock = &self.keeper.supplies[name].stock;
        let values = match most {
            0 => return None,
            1 => stock.take_one(fork::word()).map(|value| value..value + 1),
            _ => stock.take(most),
        };
        let demand = self.demands.get_mut(name).expect("it was just added");
        demand.values = if values.is_some() { 0 } else { most };
        demand.is_one_call = false;
        demand.calls += u64::from(values.is_none());
        values
    }

    /// One call begins to wait for a batch of `values`, and has no use for fewer.
    pub fn wait_for_batch(&mut self, now: Now, name: &str, values: u64) {
        self.open(now, name);
        let demand = self.demands.get_mut(name).expect("it was just added");
        *demand = Demand { values, is_one_call: true, calls: demand.calls + 1 };
    }

    /// Calls the cluster at the next `poll`, as an agent for counters only does when it starts.
    pub fn make_contact(&mut self) {
        self.keeper.make_contact();
    }

    /// How many values of a counter it holds.
    pub fn held(&self, name: &str) -> u64 {
        self.keeper.supplies.get(name).map_or(0, |supply| supply.stock.held())
    }

    /// The requests that are due. Call it after each `take` and each reply, and more often than
    /// [`CounterTerms::suspend_after`]. A lost request needs no reply: the agent asks again.
    pub fn poll(&mut self, now: Now) -> Vec<CounterRequest> {
        let Self { keeper, demands } = self;
        let contact = keeper.poll_contact(now);
        let takes = demands.iter().filter_map(|(name, it)| keeper.poll_counter(now, name, || *it));
        contact.into_iter().chain(takes).collect()
    }

    /// Delivers a reply: at any time, in any order, any number of times. Says whether the agent
    /// kept a segment of it.
    pub fn on_reply(&mut self, now: Now, request: &CounterRequest, reply: &CounterReply) -> bool {
        self.keeper.on_reply(now, request, reply)
    }

    /// Tells it what a reply about the agent's lease did. Says whether that was a refusal as a clone.
    pub fn on_lease_reply(&mut self, now: Now, reply: &Reply, outcome: Outcome) -> bool {
        let is_clone = outcome == Outcome::Lost && reply.is_wrong_token();
        if is_clone {
            self.keeper.refused_as_clone(now);
        }
        is_clone
    }

    /// The copy that a forked child has. It has no thread, so only `take` from it.
    #[must_use]
    pub fn fork(&self) -> Self {
        self.copy(self.keeper.safeguards.keeps(Safeguard::DropOnFork))
    }

    fn open(&mut self, now: Now, name: &str) {
        if !self.demands.contains_key(name) {
            let name = name.into();
            self.keeper.open(now, &name, &Arc::new(Stock::new()));
            self.demands.insert(name, Demand::default());
        }
    }

    fn copy(&self, forked: bool) -> Self {
        let mut keeper = self.keeper.clone();
        for supply in keeper.supplies.values_mut() {
            supply.stock = Arc::new(supply.stock.duplicate(forked));
        }
        Self { keeper, demands: self.demands.clone() }
    }
}

impl<S: Safeguards> Clone for SimCounters<S> {
    fn clone(&self) -> Self {
        self.copy(false)
    }
}
