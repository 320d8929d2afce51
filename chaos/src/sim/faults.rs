//! Carries out the plan's faults in the simulated world.

use flakelease_coordinator::simulation::Start;

use super::world::{Event, World};
use crate::fault::{Action, Disk, Targets, aim};
use crate::history::{Activity, Healing};
use crate::network::Party;
use crate::plan::Kind;
use crate::skew::Skew;

impl World {
    pub(super) fn begin_round(&mut self) {
        self.compare_replicas();
        if self.rounds_left == 0 {
            let (at, survivors) = (self.now, self.keep_agents());
            self.history.healing = Some(Healing { at, settled: at + self.pace.ttl, survivors });
            return;
        }
        self.rounds_left -= 1;
        let round = self.plan.next_round();
        for (place, (kind, seed)) in (0..).zip(&round.faults) {
            self.after(round.stagger * place, Event::BeginFault(*kind, *seed));
        }
        let end = round.stagger * round.faults.len() as u32 + round.lasts;
        self.after(end, Event::EndRound);
        self.after(end + round.calm, Event::BeginRound);
    }

    pub(super) fn begin_fault(&mut self, kind: Kind, seed: u64) {
        let lives = self.slots.iter().filter_map(|slot| slot.life.as_ref());
        let targets = Targets {
            members: self.log.members.clone(),
            leader: self.history.last_leader().unwrap_or_default(),
            agents: self.slots.len() as u8,
            holders: lives.filter(|l| l.activity == Activity::Minting).map(|l| l.id.slot).collect(),
            pace: self.pace,
        };
        let action = aim(kind, seed, &targets);
        let fault = self.history.begin_fault(kind, action.detail(), self.now);
        let fired = match &action {
            Action::Network(trouble) => {
                self.network.impose(fault, trouble.clone());
                false
            }
            Action::Kill(parties) | Action::Disk(parties, Disk::Failing) => {
                parties.iter().filter(|party| self.halt(**party, Activity::Gone)).count() > 0
            }
            Action::Pause(party) => self.halt(*party, Activity::Paused),
            Action::Clock(parties, skew) => {
                self.set_clocks(parties, Skew { since: self.true_time(), ..*skew });
                true
            }
            Action::MoveLeader(node) => {
                self.log.elect(Some(*node));
                true
            }
            Action::ChangeMembers(node) => {
                let spare = (0..).find(|spare| !self.log.members.contains(spare));
                self.log.members.retain(|member| member != node);
                self.log.members.extend(spare);
                true
            }
            Action::WipeNode(node) => self.halt(Party::Node(*node), Activity::Gone),
            Action::Restore { from_backup } => {
                let backup = || self.replicas.backup(self.node_clock(targets.leader));
                self.log.backup = from_backup.then(backup);
                self.after(self.pace.ttl, Event::Restore(fault));
                false
            }
            Action::Disk(..) | Action::Revoke => false,
        };
        self.history.faults[fault].fired = fired;
        self.active.push((fault, action));
    }

    /// A fault of this round that has yet to fire.
    pub(super) fn unfired(&self, is_wanted: impl Fn(&Action) -> bool) -> Option<usize> {
        let wanted = self.active.iter().filter(|(_, action)| is_wanted(action));
        wanted.map(|(fault, _)| *fault).find(|fault| !self.history.faults[*fault].fired)
    }

    pub(super) fn restore(&mut self, fault: usize) {
        self.compare_replicas();
        self.history.restores.push(self.now);
        self.history.faults[fault].fired = true;
        self.log.elect(None);
        self.log.in_doubt.clear();
        let start = self.log.backup.take().unwrap_or(Start::NoBackup);
        self.found(start);
    }

    pub(super) fn end_round(&mut self) {
        for (fault, action) in std::mem::take(&mut self.active) {
            self.history.faults[fault].ended = self.now;
            self.history.faults[fault].fired |= self.network.lift(fault);
            if let Action::Clock(parties, _) = action {
                self.set_clocks(&parties, Skew::default());
            }
        }
        self.log.nodes.iter_mut().for_each(|node| node.down = false);
        for slot in 0..self.slots.len() {
            self.slots[slot].killed = false;
            // The callers may run before the agent's own thread does, or after it.
            for delivery in self.slots[slot].inbox.take().into_iter().flatten() {
                let delay = self.up_to_ttl_over(10);
                self.after(delay, Event::Deliver(delivery.into()));
            }
        }
    }

    /// Kills or pauses, and tells whether anything was running.
    fn halt(&mut self, party: Party, how: Activity) -> bool {
        match party {
            Party::Node(node) => {
                !std::mem::replace(&mut self.log.nodes[usize::from(node)].down, true)
            }
            Party::Agent(slot) => {
                let slot = &mut self.slots[usize::from(slot)];
                let Some(life) = &mut slot.life else { return false };
                life.activity = how;
                self.history.activity.push((self.now, life.id, how));
                if how == Activity::Paused {
                    slot.inbox = Some(Vec::new());
                } else {
                    (slot.life, slot.killed) = (None, true);
                }
                true
            }
        }
    }

    fn set_clocks(&mut self, parties: &[Party], skew: Skew) {
        for party in parties {
            match *party {
                Party::Node(node) => self.log.nodes[usize::from(node)].fault = skew,
                Party::Agent(slot) => self.slots[usize::from(slot)].fault = skew,
            }
        }
    }
}
