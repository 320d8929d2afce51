//! Carries out one round of the plan on real processes.

use anyhow::Result;
use flakelease_common::{Clock, SystemClock};
use futures_util::future::try_join_all;
use tokio::time::{Instant, sleep, sleep_until};

use super::rig::Rig;
use super::settings::AGENTS;
use super::wire::Order;
use crate::fault::{Action, Disk, Targets, aim};
use crate::history::Activity;
use crate::network::Party;
use crate::plan::{Kind, Round};
use crate::skew::Skew;

impl Rig {
    /// An operator's command that faults hold up goes on after they end, and the round with it.
    pub(super) async fn play(&self, round: Round) -> Result<()> {
        let Round { faults, stagger, lasts, calm } = round;
        let end = Instant::now() + stagger * faults.len() as u32 + lasts;
        let faults = (0..).zip(faults).map(|(place, (kind, seed))| async move {
            sleep(stagger * place).await;
            self.inflict(kind, seed, end).await
        });
        try_join_all(faults).await?;
        sleep_until(end).await;
        sleep(calm).await;
        self.notice_exits();
        Ok(())
    }

    fn targets(&self) -> Targets {
        let (state, members) = (self.shared.state(), self.members.borrow().clone());
        let leader = state.history.last_leader().filter(|leader| members.contains(leader));
        let minting = state.agents.iter().filter(|(_, (_, now))| *now == Activity::Minting);
        let holders = minting.map(|(slot, _)| *slot).collect();
        Targets {
            leader: leader.unwrap_or(members[0]),
            members,
            agents: AGENTS,
            holders,
            pace: self.pace,
        }
    }

    async fn inflict(&self, kind: Kind, seed: u64, end: Instant) -> Result<()> {
        let (action, now) = (aim(kind, seed, &self.targets()), || self.shared.stopwatch.now());
        let fault = self.shared.state().history.begin_fault(kind, action.detail(), now());
        // Faults of clocks and disks have fired when a child reports that it felt them.
        let fired = match action {
            Action::Network(link_fault) => {
                self.shared.state().network.impose(fault, link_fault);
                sleep_until(end).await;
                self.shared.state().network.lift(fault)
            }
            Action::Kill(parties) => {
                let fired = self.kill(&parties);
                sleep_until(end).await;
                self.revive(&parties)?;
                fired
            }
            Action::Pause(party) => {
                let pause = |paused| self.process(party).map(|mut found| found.set_paused(paused));
                let fired = pause(true).is_some();
                sleep_until(end).await;
                pause(false);
                fired
            }
            Action::Disk(nodes, disk) => {
                if disk == Disk::Failing {
                    nodes.iter().for_each(|node| self.allow_exit(*node));
                }
                self.order(&nodes, Order::Disk(Some(fault), disk));
                sleep_until(end).await;
                self.order(&nodes, Order::Disk(None, Disk::Sound));
                if disk == Disk::Failing {
                    self.kill(&nodes);
                    self.revive(&nodes)?;
                }
                false
            }
            Action::Clock(parties, skew) => {
                let skew = Skew { since: SystemClock.wall(), ..skew };
                self.order(&parties, Order::Clock(Some(fault), skew));
                sleep_until(end).await;
                self.order(&parties, Order::Clock(None, Skew::default()));
                false
            }
            Action::Revoke => self.revoke(end).await,
            Action::MoveLeader(node) => self.move_leader(node, end).await,
            Action::ChangeMembers(node) => self.change_members(node).await.map(|()| true)?,
            Action::WipeNode(node) => self.wipe_and_replace(node).await.map(|()| true)?,
            Action::Restore { from_backup } => self.restore(from_backup).await.map(|()| true)?,
        };
        let record = &mut self.shared.state().history.faults[fault];
        (record.ended, record.fired) = (now(), record.fired || fired);
        Ok(())
    }

    pub(super) fn allow_exit(&self, party: Party) {
        if let Some(mut process) = self.process(party) {
            process.may_exit = true;
        }
    }

    /// Restarts those that have not left the cluster meanwhile.
    fn revive(&self, parties: &[Party]) -> Result<()> {
        let nodes = self.nodes();
        let mut wanted =
            parties.iter().filter(|p| matches!(p, Party::Agent(_)) || nodes.contains(p));
        wanted.try_for_each(|party| self.start(*party))
    }
}
