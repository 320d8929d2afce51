//! A simulated agent's use of counters: the shipped keeper, stocks and HTTP client.

use flakelease_agent::simulation::{
    CounterClient, CounterExchange, Now, Outcome, Reply, SimCounters,
};
use rand::RngExt;

use super::report::Report;
use super::state::Shared;
use crate::agent_id::AgentId;
use crate::counting::{CHILD_SLOT, COUNTERS, Taken, Values, terms};
use crate::network::Party;
use crate::plan::Rng;
use crate::sabotage::Rules;

#[derive(Clone, Debug)]
pub(super) struct Tally {
    counters: SimCounters<Rules>,
    client: CounterClient,
    /// It keeps the first counter at its line, where a restore has no room for error.
    is_greedy: bool,
    last_poll: Option<Now>,
}

impl Tally {
    pub(super) fn new(shared: &Shared, client: CounterClient, rng: &mut Rng) -> Self {
        let counters = SimCounters::new(terms(shared.settings.pace.ttl), shared.settings.rules);
        Self { counters, client, is_greedy: rng.random_ratio(1, 4), last_poll: None }
    }

    /// The agent's callers take values, and now and then so does a forked child.
    pub(super) fn take(&mut self, shared: &Shared, agent: AgentId, now: Now, rng: &mut Rng) {
        let (counter, most) = match self.is_greedy {
            true => (0, rng.random_range(1..=500_000_000)),
            false => (u8::from(rng.random_ratio(3, 4)), rng.random_range(1..=2)),
        };
        let party = Party::Agent(agent.slot);
        let take = |agent, from: &mut SimCounters<Rules>| {
            let started = shared.now();
            if let Some(run) = from.take(now, COUNTERS[usize::from(counter)], most) {
                let values = Values { counter, first: run.start, end: run.end };
                shared.take(
                    party,
                    Report::Took(Taken {
                        values,
                        agent,
                        thread: 0,
                        started,
                        finished: shared.now(),
                    }),
                );
            }
        };
        if rng.random_ratio(1, 20) {
            shared.take(party, Report::Forked);
            take(AgentId { slot: CHILD_SLOT, life: rng.random() }, &mut self.counters.fork());
        }
        take(agent, &mut self.counters);
    }

    /// The requests that are due.
    pub(super) fn poll(
        &mut self,
        shared: &Shared,
        agent: AgentId,
        now: Now,
    ) -> Vec<impl Future<Output = CounterExchange> + use<>> {
        self.note_run(shared, agent, now);
        self.counters.poll(now).into_iter().map(|request| self.client.send(request)).collect()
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
        self.counters.on_reply(now, &exchange.request, &exchange.reply);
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
        if self.counters.on_lease_reply(now, reply, outcome) {
            note_drop(shared, agent);
        }
    }

    /// The agent's thread runs. If it has not for long, the agent must drop its segments.
    fn note_run(&mut self, shared: &Shared, agent: AgentId, now: Now) {
        let gap = |last: Now| now.mono.since(last.mono).max(now.wall.since(last.wall));
        if self
            .last_poll
            .replace(now)
            .is_some_and(|last| gap(last) > terms(shared.settings.pace.ttl).suspend_after)
        {
            note_drop(shared, agent);
        }
    }
}

fn note_drop(shared: &Shared, agent: AgentId) {
    let now = shared.now();
    shared.state().history.counting.drops.push((agent, now));
}
