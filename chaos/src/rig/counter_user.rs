//! A simulated agent's use of counters: the shipped keeper, stocks and HTTP client.

use flakelease_agent::simulation::{
    CounterClient, CounterExchange, Now, Outcome, Reply, SimCounters,
};
use rand::RngExt;

use super::report::Report;
use super::state::Shared;
use crate::agent_id::AgentId;
use crate::counting::{CHILD_SLOT, Taken};
use crate::network::Party;
use crate::plan::Rng;
use crate::sabotage::Rules;
use crate::tally::Tally;

#[derive(Clone, Debug)]
pub(super) struct CounterUser {
    tally: Tally,
    client: CounterClient,
}

impl CounterUser {
    pub(super) fn new(shared: &Shared, client: CounterClient, rng: &mut Rng) -> Self {
        let (ttl, rules) = (shared.settings.pace.ttl, shared.settings.rules);
        Self { tally: Tally::new(ttl, rules, rng.random_ratio(1, 4)), client }
    }

    /// The agent's callers take values, and now and then so does a forked child.
    pub(super) fn take(&mut self, shared: &Shared, agent: AgentId, now: Now, rng: &mut Rng) {
        let (call, party) = (self.tally.draw_call(rng), Party::Agent(agent.slot));
        let take = |agent, from: &mut SimCounters<Rules>| {
            let started = shared.now();
            if let Some(values) = call.take_from(from, now) {
                let taken = Taken { values, agent, thread: 0, started, finished: shared.now() };
                shared.take(party, Report::Took(taken));
            }
        };
        if rng.random_ratio(1, 20) {
            shared.take(party, Report::Forked);
            take(AgentId { slot: CHILD_SLOT, life: rng.random() }, &mut self.tally.counters.fork());
        }
        take(agent, &mut self.tally.counters);
    }

    /// The requests that are due.
    pub(super) fn poll(
        &mut self,
        shared: &Shared,
        agent: AgentId,
        now: Now,
    ) -> Vec<impl Future<Output = CounterExchange> + use<>> {
        self.note_run(shared, agent, now);
        self.tally.counters.poll(now).into_iter().map(|request| self.client.send(request)).collect()
    }

    pub(super) fn hear(
        &mut self,
        shared: &Shared,
        agent: AgentId,
        now: Now,
        exchange: &CounterExchange,
    ) {
        self.note_run(shared, agent, now);
        self.client.note(exchange);
        self.tally.counters.on_reply(now, &exchange.request, &exchange.reply);
    }

    /// Tells it what became of a request about the agent's lease.
    pub(super) fn hear_of_lease(
        &mut self,
        shared: &Shared,
        agent: AgentId,
        now: Now,
        reply: &Reply,
        outcome: Outcome,
    ) {
        if self.tally.counters.on_lease_reply(now, reply, outcome) {
            note_drop(shared, agent);
        }
    }

    fn note_run(&mut self, shared: &Shared, agent: AgentId, now: Now) {
        if self.tally.wakes_from_suspend(now) {
            note_drop(shared, agent);
        }
    }
}

fn note_drop(shared: &Shared, agent: AgentId) {
    let now = shared.now();
    shared.state().history.counting.drops.push((agent, now));
}
