//! The leases of a run, pieced together from the requests and answers that were seen.

use std::collections::BTreeMap;
use std::fmt;

use flakelease_common::{Epoch, Layout, Parts, Tick, WorkerId};

use super::tokens::{Chains, Name};
use crate::agent_id::AgentId;
use crate::history::{Call, CallResult, Grant, History, Request};
use crate::moment::Moment;

#[derive(Debug)]
pub(crate) struct Lease {
    pub epoch: Epoch,
    /// The index of the lease that was acquired: its own, unless it carries one on by adoption.
    pub origin: usize,
    pub workers: Vec<WorkerId>,
    /// Everyone who was granted it. More than one is a breach.
    pub agents: Vec<AgentId>,
    pub floor: Tick,
    /// The first tick that a Release gave back. Sending one is a promise, whether or not it arrives.
    handed_back: Tick,
    /// The grant was made no earlier than this.
    pub asked: Moment,
    /// The grant and its renewals, in the order they were answered. Never empty.
    terms: Vec<Term>,
    /// When its holder learnt that it was closed.
    pub heard_closed: Moment,
}

/// All that the cluster had allowed up to some answer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Term {
    pub answered: Moment,
    pub ceiling: Tick,
    pub deadline: Moment,
}

impl Lease {
    pub(crate) fn granted(&self) -> Moment {
        self.terms[0].answered
    }

    /// What the holder was allowed at `at`; `None` before the grant.
    pub(crate) fn term(&self, at: Moment) -> Option<Term> {
        let term = self.terms[..self.terms.partition_point(|term| term.answered <= at)].last()?;
        Some(Term { ceiling: term.ceiling.min(self.handed_back), ..*term })
    }

    /// The end of the window, once all is said.
    pub(crate) fn ceiling(&self) -> Tick {
        self.term(Moment::NEVER).map_or(self.floor, |term| term.ceiling)
    }

    fn extend(&mut self, layout: &Layout, call: &Call, grant: &Grant) {
        let (mut ceiling, mut deadline) = (layout.round_up(grant.ceiling), call.sent + grant.ttl);
        if let Some(last) = self.terms.last() {
            (ceiling, deadline) = (ceiling.max(last.ceiling), deadline.max(last.deadline));
        }
        self.terms.push(Term { answered: call.answered, ceiling, deadline });
    }
}

impl fmt::Display for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "lease {} (granted at {} to", self.epoch, self.granted())?;
        self.agents.iter().try_for_each(|agent| write!(f, " {agent}"))?;
        write!(f, ", ticks {}..{})", self.floor, self.ceiling())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Leases {
    /// In the order they were first seen.
    pub all: Vec<Lease>,
    by_agent: BTreeMap<AgentId, Vec<usize>>,
    /// A faulty cluster may use an epoch twice, so the first token and the floor name a lease too.
    names: BTreeMap<(Name, Epoch, Tick), usize>,
}

impl Leases {
    pub(crate) fn of(history: &History) -> Self {
        let chains = Chains::of(history);
        let mut calls: Vec<_> = history.calls.iter().collect();
        calls.sort_by_key(|call| call.answered);
        let mut leases = Self::default();
        for call in &calls {
            if let CallResult::Granted(grant) = &call.answer {
                leases.note_grant(&history.layout, &chains, call, grant);
            }
        }
        calls.iter().for_each(|call| leases.note_end(&history.layout, &chains, call));
        leases
    }

    fn named(&self, name: Name, epoch: Epoch) -> impl Iterator<Item = usize> {
        let names = self.names.range((name, epoch, Tick::default())..);
        names.take_while(move |(key, _)| (key.0, key.1) == (name, epoch)).map(|(_, index)| *index)
    }

    fn note_grant(&mut self, layout: &Layout, chains: &Chains<'_>, call: &Call, grant: &Grant) {
        let (name, mut agents, adopted) = match call.request {
            Request::Acquire { token, agent, .. } => (chains.name(token), vec![agent], None),
            Request::Renew { token, epoch, .. } => {
                let name = chains.name(token);
                (name, Vec::new(), self.named(name, epoch).next().filter(|_| epoch != grant.epoch))
            }
            _ => return,
        };
        let floor = layout.round_down(grant.floor);
        let index = *self.names.entry((name, grant.epoch, floor)).or_insert(self.all.len());
        if index == self.all.len() {
            agents.extend(adopted.iter().flat_map(|earlier| &self.all[*earlier].agents));
            self.all.push(Lease {
                epoch: grant.epoch,
                origin: adopted.map_or(index, |earlier| self.all[earlier].origin),
                workers: grant.workers.clone(),
                agents: Vec::new(),
                floor,
                handed_back: layout.end_tick(),
                asked: match adopted {
                    Some(_) => chains.first_to_adopt(call),
                    None => chains.first_to_acquire(name, |now| layout.round_down(now) == floor),
                },
                terms: Vec::new(),
                heard_closed: Moment::NEVER,
            });
        }
        let lease = &mut self.all[index];
        lease.extend(layout, call, grant);
        for agent in agents {
            if !lease.agents.contains(&agent) {
                lease.agents.push(agent);
                self.by_agent.entry(agent).or_default().push(index);
            }
        }
    }

    /// What ends a lease for its holder also ends those that it was adopted from, or as.
    fn note_end(&mut self, layout: &Layout, chains: &Chains<'_>, call: &Call) {
        let (epoch, token) = match call.request {
            Request::Release { epoch, token, .. } => (epoch, token),
            Request::Renew { epoch, token, .. }
                if call.answer == CallResult::Closed && chains.was_awaited(call) =>
            {
                (epoch, token)
            }
            _ => return,
        };
        let named = self.named(chains.name(token), epoch);
        for origin in named.map(|index| self.all[index].origin).collect::<Vec<_>>() {
            for lease in self.all[origin..].iter_mut().filter(|lease| lease.origin == origin) {
                if let Request::Release { last_used, .. } = call.request {
                    let unused = last_used.map_or(lease.floor, |at| layout.round_down(at).next());
                    lease.handed_back = lease.handed_back.min(unused.max(lease.floor));
                } else {
                    lease.heard_closed = lease.heard_closed.min(call.heard);
                }
            }
        }
    }

    /// The lease that entitled `agent`, by `at`, to mint this ID, with its index and its term then.
    pub(crate) fn covering(&self, agent: AgentId, id: &Parts, at: Moment) -> Option<(usize, Term)> {
        let covering = self.by_agent.get(&agent)?.iter().filter_map(|index| {
            let lease = &self.all[*index];
            let term = lease.term(at)?;
            let covers = (lease.floor..term.ceiling).contains(&id.tick);
            (covers && lease.workers.contains(&id.worker)).then_some((*index, term))
        });
        covering.max_by_key(|(_, term)| term.deadline)
    }

    /// The leases of each worker, by index, in the order they were first seen.
    pub(crate) fn by_worker(&self) -> BTreeMap<WorkerId, Vec<usize>> {
        let mut by_worker = BTreeMap::<_, Vec<_>>::new();
        for (index, lease) in self.all.iter().enumerate() {
            for worker in &lease.workers {
                by_worker.entry(*worker).or_default().push(index);
            }
        }
        by_worker
    }
}
