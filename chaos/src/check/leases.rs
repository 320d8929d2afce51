//! The leases of a run, pieced together from the requests and answers that were seen.

use std::collections::BTreeMap;
use std::fmt;

use flakelease_common::{Epoch, Layout, Parts, Tick, WorkerId};

use crate::history::{AgentId, Answer, Call, Grant, History, Moment, Request};

#[derive(Debug)]
pub(crate) struct Lease {
    pub epoch: Epoch,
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
}

impl Leases {
    pub(crate) fn of(history: &History) -> Self {
        let layout = &history.layout;
        let mut calls: Vec<_> = history.calls.iter().collect();
        calls.sort_by_key(|call| call.answered);

        let mut leases = Self::default();
        // A faulty cluster may use an epoch twice, so an epoch alone does not name a lease.
        let mut names = BTreeMap::new();
        let mut asked = BTreeMap::new();
        for call in &calls {
            if let Request::Acquire { token, now, .. } = call.request {
                let first = asked.entry((token.to_bytes(), layout.round_down(now)));
                let first = first.or_insert(call.sent);
                *first = call.sent.min(*first);
            }
        }
        for call in &calls {
            let Answer::Granted(grant) = &call.answer else { continue };
            let (token, agent) = match call.request {
                Request::Acquire { token, agent, .. } => (token.to_bytes(), Some(agent)),
                Request::Renew { token, .. } => (token.to_bytes(), None),
                _ => continue,
            };
            let floor = layout.round_down(grant.floor);
            let index = *names.entry((token, grant.epoch, floor)).or_insert(leases.all.len());
            if index == leases.all.len() {
                leases.all.push(Lease {
                    epoch: grant.epoch,
                    workers: grant.workers.clone(),
                    agents: Vec::new(),
                    floor,
                    handed_back: layout.end_tick(),
                    // A window starts at the clock reading of the request that won it.
                    asked: asked.get(&(token, floor)).copied().unwrap_or_default(),
                    terms: Vec::new(),
                    heard_closed: Moment::NEVER,
                });
            }
            let lease = &mut leases.all[index];
            lease.extend(layout, call, grant);
            if let Some(agent) = agent.filter(|agent| !lease.agents.contains(agent)) {
                lease.agents.push(agent);
                leases.by_agent.entry(agent).or_default().push(index);
            }
        }
        for call in calls {
            let (Request::Renew { epoch, token } | Request::Release { epoch, token, .. }) =
                call.request
            else {
                continue;
            };
            let name = |floor| (token.to_bytes(), epoch, floor);
            for (_, index) in names.range(name(Tick::new(0))..name(layout.end_tick())) {
                let lease = &mut leases.all[*index];
                if let Request::Release { last_used, .. } = call.request {
                    let unused = last_used.map_or(lease.floor, |at| layout.round_down(at).next());
                    lease.handed_back = lease.handed_back.min(unused.max(lease.floor));
                } else if call.answer == Answer::Closed {
                    lease.heard_closed = lease.heard_closed.min(call.heard);
                }
            }
        }
        leases
    }

    /// The lease that entitled `agent`, by `at`, to mint this ID, with its index and its term then.
    pub(crate) fn covering(&self, agent: AgentId, id: &Parts, at: Moment) -> Option<(usize, Term)> {
        self.by_agent.get(&agent)?.iter().rev().find_map(|index| {
            let lease = &self.all[*index];
            let term = lease.term(at)?;
            let covers = (lease.floor..term.ceiling).contains(&id.tick);
            (covers && lease.workers.contains(&id.worker)).then_some((*index, term))
        })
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
