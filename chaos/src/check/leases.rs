//! The leases of a run, pieced together from the requests and answers that were seen.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use flakelease_common::{Epoch, Layout, Parts, Tick, WallTime, WorkerId};

use super::tokens::{Chains, Name};
use crate::agent_id::AgentId;
use crate::history::{Call, CallResult, Cloning, Grant, History, Request};
use crate::moment::Moment;

#[derive(Debug)]
pub(crate) struct Lease {
    pub epoch: Epoch,
    /// The index of the lease that was acquired: its own, unless it carries one on by adoption.
    pub origin: usize,
    pub is_adopted: bool,
    pub layout: Layout,
    pub workers: Vec<WorkerId>,
    /// Everyone who was granted it. More than one is a breach, but for an agent and its clone.
    pub agents: Vec<AgentId>,
    /// Set if its holder was cloned while it had the lease, or was asking for it.
    pub cloning: Option<Cloning>,
    pub floor: Tick,
    /// The TTL that it was acquired with.
    ttl: Duration,
    /// The grant was made no earlier than this.
    pub asked: Moment,
    /// The grant and its renewals, in the order they were answered. Never empty.
    terms: Vec<Term>,
    /// The first tick that each Release gave back. Sending one is a promise, even if it is lost.
    handed_back: Vec<(Option<AgentId>, Tick)>,
    /// When a holder learnt that it had lost the lease.
    heard_lost: Vec<(Option<AgentId>, Moment)>,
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

    /// What `agent` was allowed at `at`; `None` before the grant.
    pub(crate) fn term(&self, agent: AgentId, at: Moment) -> Option<Term> {
        let term = self.terms[..self.terms.partition_point(|term| term.answered <= at)].last()?;
        let ceiling = of_agent(&self.handed_back, agent).fold(term.ceiling, Ord::min);
        Some(Term { ceiling, ..*term })
    }

    /// The end of the window, once all is said.
    pub(crate) fn ceiling(&self) -> Tick {
        let granted = self.terms.last().map_or(self.floor, |term| term.ceiling);
        self.handed_back.iter().map(|(_, tick)| *tick).fold(granted, Ord::min)
    }

    pub(super) fn heard_lost(&self, agent: AgentId) -> Moment {
        of_agent(&self.heard_lost, agent).min().unwrap_or(Moment::NEVER)
    }

    /// Whether `agent` ever sent a Release for it.
    pub(super) fn is_released_by(&self, agent: AgentId) -> bool {
        of_agent(&self.handed_back, agent).next().is_some()
    }

    /// Whether an agent and its clone may both have been minting in `tick`.
    pub(super) fn is_shared_at(&self, tick: Tick) -> bool {
        self.cloning.is_some_and(|cloning| tick < self.layout.round_down(cloning.clock + self.ttl))
    }

    fn extend(&mut self, call: &Call, grant: &Grant) {
        let mut ceiling = self.layout.round_up(grant.ceiling);
        let mut deadline = call.sent + grant.ttl;
        if let Some(last) = self.terms.last() {
            (ceiling, deadline) = (ceiling.max(last.ceiling), deadline.max(last.deadline));
        }
        self.terms.push(Term { answered: call.answered, ceiling, deadline });
    }

    fn hand_back(&mut self, by: Option<AgentId>, last_used: Option<WallTime>) {
        let unused = last_used.map_or(self.floor, |at| self.layout.round_down(at).next());
        self.handed_back.push((by, unused.max(self.floor)));
    }
}

/// The values that `agent` caused, or may have.
fn of_agent<T: Copy>(values: &[(Option<AgentId>, T)], agent: AgentId) -> impl Iterator<Item = T> {
    values.iter().filter(move |(by, _)| by.is_none_or(|by| by == agent)).map(|(_, value)| *value)
}

impl fmt::Display for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = if self.is_adopted { "adopted" } else { "granted" };
        write!(f, "lease {} ({how} at {} for", self.epoch, self.granted())?;
        self.agents.iter().try_for_each(|agent| write!(f, " {agent}"))?;
        write!(f, ", ticks {}..{})", self.floor, self.ceiling())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Leases {
    /// In the order they were first seen.
    pub all: Vec<Lease>,
    by_agent: BTreeMap<AgentId, Vec<usize>>,
    /// A cluster may use an epoch twice, so an epoch alone does not name a lease.
    names: BTreeMap<(Name, Epoch), Vec<usize>>,
}

impl Leases {
    pub(crate) fn of(history: &History) -> Self {
        let chains = Chains::of(history);
        let mut calls: Vec<_> = history.calls.iter().collect();
        calls.sort_by_key(|call| call.answered);
        let mut leases = Self::default();
        for call in &calls {
            if let CallResult::Granted(grant) = &call.answer {
                leases.note_grant(history, &chains, call, grant);
            }
        }
        calls.iter().for_each(|call| leases.note_end(&chains, call));
        leases
    }

    fn named(&self, name: Name, epoch: Epoch) -> impl Iterator<Item = (usize, &Lease)> {
        let indexes = self.names.get(&(name, epoch)).into_iter().flatten();
        indexes.map(|index| (*index, &self.all[*index]))
    }

    fn note_grant(&mut self, history: &History, chains: &Chains<'_>, call: &Call, grant: &Grant) {
        let (name, mut agents, is_adopted, asked_epoch) = match call.request {
            Request::Acquire { token, agent, .. } => {
                (chains.name(token), vec![agent], false, grant.epoch)
            }
            Request::Renew { token, epoch, .. } => {
                (chains.name(token), Vec::new(), epoch != grant.epoch, epoch)
            }
            _ => return,
        };
        let (layout, floor) = (grant.layout, grant.layout.round_down(grant.floor));
        let has_window = |lease: &Lease| lease.floor == floor && lease.workers == grant.workers;
        let known = self.named(name, grant.epoch).find(|(_, lease)| has_window(lease));
        let index = known.map_or(self.all.len(), |(index, _)| index);
        if index == self.all.len() {
            let earlier = self.named(name, asked_epoch).map(|(_, lease)| lease);
            let earlier = earlier.filter(|_| is_adopted).max_by_key(|lease| has_window(lease));
            agents.extend(earlier.iter().flat_map(|lease| &lease.agents));
            let cloning = history.clones.iter().copied().find(|Cloning { twins, at, .. }| {
                agents.iter().any(|agent| twins.contains(agent)) && chains.first_shown(name) <= *at
            });
            agents.extend(cloning.iter().flat_map(|cloning| cloning.twins));
            self.all.push(Lease {
                epoch: grant.epoch,
                origin: earlier.map_or(index, |lease| lease.origin),
                is_adopted,
                layout,
                workers: grant.workers.clone(),
                agents: Vec::new(),
                cloning,
                floor,
                ttl: earlier.map_or(grant.ttl, |lease| lease.ttl),
                asked: match is_adopted {
                    true => chains.first_to_adopt(call),
                    false => chains.first_to_acquire(name, |now| layout.round_down(now) == floor),
                },
                terms: Vec::new(),
                handed_back: Vec::new(),
                heard_lost: Vec::new(),
            });
            self.names.entry((name, grant.epoch)).or_default().push(index);
        }
        let lease = &mut self.all[index];
        lease.extend(call, grant);
        for agent in agents {
            if !lease.agents.contains(&agent) {
                lease.agents.push(agent);
                self.by_agent.entry(agent).or_default().push(index);
            }
        }
    }

    /// What ends a lease for its holder also ends those that it was adopted from, or as.
    fn note_end(&mut self, chains: &Chains<'_>, call: &Call) {
        let is_refused = matches!(call.answer, CallResult::Closed | CallResult::WrongToken);
        let (epoch, token) = match call.request {
            Request::Release { epoch, token, .. } => (epoch, token),
            Request::Renew { epoch, token, .. } if is_refused && chains.was_awaited(call) => {
                (epoch, token)
            }
            _ => return,
        };
        let named = self.named(chains.name(token), epoch);
        for origin in named.map(|(_, lease)| lease.origin).collect::<Vec<_>>() {
            for lease in self.all[origin..].iter_mut().filter(|lease| lease.origin == origin) {
                match call.request {
                    Request::Release { last_used, .. } => lease.hand_back(call.by, last_used),
                    _ => lease.heard_lost.push((call.by, call.heard)),
                }
            }
        }
    }

    /// The leases that `agent` ever held.
    pub(super) fn of_agent(&self, agent: AgentId) -> impl Iterator<Item = (usize, &Lease)> {
        self.by_agent.get(&agent).into_iter().flatten().map(|index| (*index, &self.all[*index]))
    }

    /// The lease that entitled `agent`, by `at`, to mint this ID, with its index and its term then.
    pub(crate) fn covering(&self, agent: AgentId, id: &Parts, at: Moment) -> Option<(usize, Term)> {
        let covering = self.of_agent(agent).filter_map(|(index, lease)| {
            let term = lease.term(agent, at)?;
            let covers = (lease.floor..term.ceiling).contains(&id.tick);
            (covers && lease.workers.contains(&id.worker)).then_some((index, term))
        });
        // Of several that still held at `at`, the latest: a clone may also count as a holder of one
        // that only its twin heard of.
        covering.max_by_key(|(index, term)| {
            (self.all[*index].heard_lost(agent).min(at), term.deadline.min(at), *index)
        })
    }

    /// Whether `lease`, or one that it was adopted from or as, was granted or renewed in `span`.
    pub(super) fn was_extended_in(&self, lease: &Lease, span: &Range<Moment>) -> bool {
        let related = self.all[lease.origin..].iter().filter(|it| it.origin == lease.origin);
        related.flat_map(|lease| &lease.terms).any(|term| span.contains(&term.answered))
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
