//! The losses that the next cluster can learn of only from agents.
//!
//! Each script ends with a proper founding, which makes the lost history's stamps harmless. So a
//! long run can have many of these, and wrong clocks between them.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use flakelease_common::Epoch;
use flakelease_coordinator::Origin;
use rand::RngExt;
use tokio::time::sleep;

use super::machines::{Folders, Rig};
use super::reveal::Pending;
use super::settings::STEP_TIMEOUT;
use crate::history::{CallResult, HiddenLoss, History, RaftEvent};
use crate::moment::Moment;
use crate::plan::{Kind, Rng};

impl Rig<'_> {
    pub(super) async fn hide_a_loss(&self, kind: Kind, rng: &mut Rng) -> Result<()> {
        let (ttl, nodes) = (self.settings.pace.ttl, self.nodes());
        let mut began = Moment::default();
        if kind == Kind::LostLimits {
            self.raise_limits().await?;
            began = self.shared.now();
        } else if kind == Kind::RollBack {
            // With the nodes stopped, every later stamp is of a term that the copies lack.
            began = self.stop_nodes().await;
            self.change_folders(&nodes, Folders::Copy)?;
            self.start(&nodes)?;
            self.open_cluster();
        }
        self.next_grant(self.largest.get().wait() + 2 * ttl, |_| true).await;
        sleep(ttl.mul_f64(rng.random())).await;

        self.shared.state().refuses_agents = true;
        let ended = match kind {
            Kind::RollBack => self.lose_nodes().await?,
            _ => self.end_cluster().await?,
        };
        self.change(&nodes, |conditions| conditions.reports_evidence = true);
        let pending = self.pending(kind, began..ended);
        self.shared.state().pending = Some(pending);
        match kind {
            Kind::RollBack => {
                self.change_folders(&nodes, Folders::PutBack)?;
                self.shared.state().history.raft.push(RaftEvent::PutBack);
                self.start(&nodes)?;
                self.open_cluster();
            }
            Kind::LostLimits => self.found(Origin::Unknown, self.settings.narrow(), false).await?,
            _ => {
                self.found(Origin::FirstBoot, self.largest.get(), kind == Kind::ForcedFirstBoot)
                    .await?
            }
        }
        self.shared.state().refuses_agents = false;

        sleep(ttl.mul_f64(rng.random_range(0.5..1.5))).await;
        self.resume_agents();
        sleep(ttl / 2).await;
        let granted = self.next_grant(STEP_TIMEOUT, |_| true).await;
        anyhow::ensure!(granted.is_some(), "nothing was granted after the {kind}");
        self.end_cluster().await?;
        self.change(&nodes, |conditions| conditions.reports_evidence = false);
        self.found(Origin::Unknown, self.largest.get(), false).await
    }

    /// `telling` is when the stamps were given that show the loss.
    fn pending(&self, kind: Kind, telling: Range<Moment>) -> Pending {
        let lost =
            if kind == Kind::RollBack { telling.clone() } else { Moment::default()..telling.end };
        let epochs = match kind {
            Kind::LostLimits => Range::default(),
            _ => epochs_since(&self.shared.state().history, lost.start),
        };
        let heard_within = match kind {
            Kind::FalseFirstBoot => Some(self.largest.get().wait()),
            Kind::ForcedFirstBoot => Some(std::time::Duration::ZERO),
            _ => None,
        };
        let (revealed, claims) = (Moment::NEVER, Vec::new());
        let loss = HiddenLoss { kind, lost, epochs, revealed, by_evidence: false, claims };
        Pending { loss, telling_since: telling.start, heard_within }
    }
}

/// From the lowest epoch that was first seen at or after `since`, to the highest.
fn epochs_since(history: &History, since: Moment) -> Range<Epoch> {
    let seen = |is_later: bool| {
        let calls = history.calls.iter().filter(|call| (call.answered >= since) == is_later);
        let epochs = calls.filter_map(|call| match &call.answer {
            CallResult::Granted(grant) => Some(grant.epoch),
            _ => None,
        });
        epochs.collect::<BTreeSet<_>>()
    };
    let new = &seen(true) - &seen(false);
    let range = |(first, last): (&Epoch, &Epoch)| *first..Epoch::new(last.get() + 1);
    new.first().zip(new.last()).map(range).unwrap_or_default()
}
