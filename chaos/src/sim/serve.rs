//! The way of a request: over the network, through the leader and the log, and back.

use std::time::Duration;

use flakelease_agent::Failure;
use flakelease_agent::simulation::{Call as AgentCall, Reply, Request as AgentRequest};
use flakelease_common::protocol::{ApiError, ErrorCode};
use flakelease_common::{MonoTime, WallTime};
use flakelease_coordinator::simulation::{self as table, Command, Op, Outcome};
use rand::RngExt;
use rand::seq::{IndexedRandom, IteratorRandom};

use super::log::{Entry, Packet};
use super::slot::Delivery;
use super::world::{Event, World};
use crate::POOL;
use crate::agent_id::AgentId;
use crate::fault::{Action, Disk};
use crate::history::{Call, CallResult, Request};
use crate::network::Party;

/// The operation for an agent's request.
pub(super) fn op_of(call: &AgentCall) -> Op {
    match call.clone() {
        AgentCall::Acquire(body) => Op::acquire(POOL.to_owned(), body),
        AgentCall::Renew(epoch, body) => Op::renew(POOL.to_owned(), epoch, body),
        AgentCall::Release(epoch, body) => Op::release(POOL.to_owned(), epoch, body),
    }
}

/// An outcome, as the history records it and as an agent hears it.
pub(super) fn answer_of(outcome: Outcome) -> (CallResult, Reply) {
    match outcome {
        Ok(table::Reply::Lease(lease)) => ((&lease).into(), Reply::Lease(lease, None)),
        Ok(table::Reply::Closed(_)) => (CallResult::Closed, Reply::Released),
        Err(error) => {
            let closed = error.code == ErrorCode::LeaseClosed;
            let answer = if closed { CallResult::Closed } else { CallResult::Unknown };
            (answer, Reply::Failed(Failure::Refused(error)))
        }
    }
}

impl World {
    pub(super) fn node_clock(&self, node: u8) -> WallTime {
        let node = &self.log.nodes[usize::from(node)];
        node.standing.read(node.fault.read(self.true_time()))
    }

    pub(super) fn mono(&self) -> MonoTime {
        MonoTime::default() + self.now.elapsed()
    }

    fn linked(&mut self, a: u8, b: u8) -> bool {
        let up = |node: u8| !self.log.nodes[usize::from(node)].down;
        let (up, a, b) = (up(a) && up(b), Party::Node(a), Party::Node(b));
        up && !self.network.blocks(a, b) && !self.network.blocks(b, a)
    }

    /// The members that `node` can talk with, if they are a majority.
    fn quorum_of(&mut self, node: u8) -> Option<Vec<u8>> {
        let mut members = self.log.members.clone();
        members.retain(|member| self.linked(node, *member));
        (members.len() > self.log.members.len() / 2 && members.contains(&node)).then_some(members)
    }

    pub(super) fn heartbeat(&mut self) {
        if self.log.leader.is_none() {
            let candidate = self.log.members.choose(&mut self.rng).copied();
            self.log.elect(candidate);
        }
        match self.log.leader.and_then(|leader| self.quorum_of(leader)) {
            Some(reached) => {
                for node in reached {
                    let (wall, mono) = (self.node_clock(node), self.mono());
                    self.log.time.record(node.into(), wall, mono);
                }
                for command in std::mem::take(&mut self.log.in_doubt) {
                    let _ = self.apply(&command);
                }
            }
            None => self.log.elect(None),
        }
        self.history.note_leader(self.now, self.log.leader);
        let next = self.up_to_ttl_over(2);
        self.after(next, Event::Heartbeat);
    }

    fn latency(&mut self) -> Duration {
        Duration::from_micros(self.rng.random_range(100..3000))
    }

    /// The delays after which a message arrives: none if it is lost, two if it is repeated.
    fn arrivals(&mut self, from: Party, to: Party) -> impl Iterator<Item = Duration> + use<> {
        let fate = self.network.carry(from, to, &mut self.rng);
        let delay = (!fate.lost).then_some(self.latency() + fate.delay);
        delay.into_iter().chain(delay.zip(fate.copy).map(|(first, later)| first + later))
    }

    fn packet(&mut self, request: Request, from: Option<(AgentId, AgentRequest)>) -> Packet {
        self.history.calls.push(Call::new(request, self.now));
        let node = self.log.members[self.rng.random_range(0..self.log.members.len())];
        Packet { call: self.history.calls.len() - 1, node, from }
    }

    pub(super) fn send(&mut self, agent: AgentId, request: AgentRequest) {
        let recorded = Request::of(&request.call).expect("every agent's label is its name");
        let first = self.packet(recorded, Some((agent, request)));
        let mut arrivals = self.arrivals(Party::Agent(agent.slot), Party::Node(first.node));
        let Some(delay) = arrivals.next() else { return };
        if let Some(delay) = arrivals.next() {
            let copy = self.packet(recorded, first.from.clone());
            self.after(delay, Event::Arrive(copy.into()));
        }
        self.after(delay, Event::Arrive(first.into()));
    }

    /// Asks about a recent lease; while a revocation is due, revokes one.
    pub(super) fn probe(&mut self) {
        let revoking = self.unfired(|action| matches!(action, Action::Revoke)).is_some();
        let recent = self.history.recent_leases().take(if revoking { 2 } else { 20 });
        if let Some(epoch) = recent.choose(&mut self.rng) {
            let request =
                if revoking { Request::Revoke { epoch } } else { Request::Validate { epoch } };
            let packet = self.packet(request, None);
            self.arrive(packet);
        }
        let next = self.up_to_ttl_over(2);
        self.after(next, Event::Probe);
    }

    pub(super) fn arrive(&mut self, packet: Packet) {
        if self.log.nodes[usize::from(packet.node)].down {
            return;
        }
        let voters: Vec<u64> = self.log.members.iter().map(|node| u64::from(*node)).collect();
        let leader = self.log.leader.filter(|leader| self.linked(packet.node, *leader));
        let Some(now) = leader.and(self.log.time.now(&voters, self.mono())) else {
            return self.answer(packet, Err(ApiError::new(ErrorCode::Unavailable, "no leader")));
        };
        let mut delay = self.latency();
        for (fault, action) in &self.active {
            if let Action::Disk(_, Disk::Slow(wait)) = action {
                self.history.faults[*fault].fired = true;
                delay += *wait;
            }
        }
        let (term, generation) = (self.log.term, self.history.restores.len());
        self.after(delay, Event::Commit(Entry { packet, now, term, generation }.into()));
    }

    pub(super) fn commit(&mut self, Entry { packet, now, term, generation }: Entry) {
        let leads = term == self.log.term
            && self.log.leader.is_some_and(|leader| self.quorum_of(leader).is_some());
        let op = match (&packet.from, self.history.calls[packet.call].request) {
            (Some((_, request)), _) => op_of(&request.call),
            (None, Request::Revoke { epoch }) => Op::Revoke { pool: POOL.to_owned(), epoch },
            (None, Request::Validate { epoch }) if leads => {
                if let Ok(open) = self.replicas.table.is_open(POOL, epoch) {
                    let call = &mut self.history.calls[packet.call];
                    call.answer = if open { CallResult::Open } else { CallResult::Closed };
                    call.answered = self.now;
                }
                return;
            }
            (None, _) => return,
        };
        let command = Command { now, op };
        if leads {
            let outcome = self.apply(&command);
            if packet.from.is_none()
                && outcome == Ok(table::Reply::Closed(1))
                && let Some(fault) = self.unfired(|action| matches!(action, Action::Revoke))
            {
                self.history.faults[fault].fired = true;
            }
            self.answer(packet, outcome);
        } else if generation == self.history.restores.len() && self.rng.random() {
            self.log.in_doubt.push(command);
        }
    }

    fn answer(&mut self, Packet { call, node, from }: Packet, outcome: Outcome) {
        let (answer, reply) = answer_of(outcome);
        let recorded = &mut self.history.calls[call];
        (recorded.answer, recorded.answered) = (answer, self.now);
        let Some((agent, request)) = from else { return };
        let delivery = Delivery { agent, call, request, reply };
        for delay in self.arrivals(Party::Node(node), Party::Agent(agent.slot)) {
            self.after(delay, Event::Deliver(delivery.clone().into()));
        }
    }
}
