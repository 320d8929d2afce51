//! The faults that end a cluster's history. Each script lets the cluster grant what will be lost,
//! ends it, and starts the next one at once, while the old agents run on.

use std::time::Duration;

use anyhow::Result;
use flakelease_common::protocol::ErrorCode;
use flakelease_coordinator::{AdminError, Origin};
use rand::RngExt;
use rand::seq::IndexedRandom;
use tokio::time::{Instant, sleep};

use super::founding::init_options;
use super::machines::{Backup, Rig, wait_for};
use super::operator::retry;
use crate::POOL;
use crate::history::{CallResult, Grant, Request};
use crate::network::Party;
use crate::origin::shifted;
use crate::plan::{Kind, Rng};
use crate::skew::Skew;

impl Rig<'_> {
    pub(super) async fn lose_history(&self, kind: Kind, rng: &mut Rng) -> Result<()> {
        let ttl = self.settings.pace.ttl;
        sleep(self.shared_until.get().elapsed().saturating_sub(self.shared.now().elapsed())).await;
        match kind {
            Kind::Restore => self.restore_after(ttl, self.save_backup().await?).await,
            Kind::RaiseAndRestore => self.restore_after(2 * ttl, self.raise_limits().await?).await,
            Kind::LowerAndRestore => {
                self.raise_limits().await?;
                sleep(ttl).await;
                self.lower_limits().await?;
                self.restore_after(ttl, self.save_backup().await?).await
            }
            Kind::WipeCluster => {
                sleep(ttl).await;
                self.end_cluster().await?;
                self.found(Origin::Unknown, self.largest.get(), false).await
            }
            Kind::OldBackup => self.restore_old_backup(rng).await,
            Kind::RestoreTwice => self.restore_twice(rng).await,
            Kind::RestoreAfterWait => self.restore_again_after_the_wait().await,
            Kind::EdgeClocks => self.restore_at_the_edge(rng).await,
            Kind::RestoreBehind => self.restore_behind(rng).await,
            Kind::StrayAgent => {
                let backup = self.save_backup().await?;
                sleep(ttl).await;
                self.end_cluster().await?;
                let stray = self.new_stray(rng);
                self.restore(backup).await?;
                self.host_guest(stray, 2 * ttl).await;
                Ok(())
            }
            Kind::ChangeLayout => self.restore_an_earlier_layout().await,
            _ => self.hide_a_loss(kind, rng).await,
        }
    }

    async fn restore_after(&self, span: Duration, backup: Backup) -> Result<()> {
        sleep(span).await;
        self.end_cluster().await?;
        self.restore(backup).await
    }

    async fn any_backup(&self, rng: &mut Rng) -> Result<Backup> {
        let chosen = self.backups.borrow().choose(rng).cloned();
        match chosen {
            Some(backup) => Ok(backup),
            None => self.save_backup().await,
        }
    }

    /// The backup may not know that its pool was ever used. The operator may then try to make the
    /// pool again, in a layout whose next IDs are those of the past.
    async fn restore_old_backup(&self, rng: &mut Rng) -> Result<()> {
        let (settings, ttl) = (self.settings, self.settings.pace.ttl);
        self.restore_after(ttl, self.any_backup(rng).await?).await?;
        if self.shared.state().has_format_2 && rng.random() {
            let shift = self.shared.now().elapsed() + self.limits.get().wait() - ttl;
            let later = shifted(settings.layout, &settings.fields, shift, |origin, by| origin + by);
            self.delete_pool(POOL).await?;
            anyhow::ensure!(
                !self.try_create_pool(later).await?,
                "a layout that repeats IDs was taken"
            );
            self.create_pool(settings.layout).await?;
        }
        Ok(())
    }

    async fn restore_twice(&self, rng: &mut Rng) -> Result<()> {
        if self.shared.state().has_format_2 && rng.random() {
            self.set_edge(Some(rng.random()));
        }
        self.restore_after(self.settings.pace.ttl, self.any_backup(rng).await?).await?;
        let most = if rng.random() { Duration::ZERO } else { self.limits.get().wait() };
        let half_gap = most.mul_f64(rng.random_range(0.0..0.6));
        sleep(half_gap).await;
        self.save_backup().await?;
        self.restore_after(half_gap, self.any_backup(rng).await?).await
    }

    /// The first new lease that `is_wanted`, with its slot, unless `span` ends first.
    pub(super) async fn next_grant(
        &self,
        span: Duration,
        is_wanted: impl Fn(&Grant) -> bool,
    ) -> Option<(u8, Grant)> {
        let since = self.shared.state().history.calls.len();
        wait_for(Instant::now() + span, || {
            let calls = &self.shared.state().history.calls[since..];
            calls.iter().find_map(|call| match (call.request, &call.answer) {
                (Request::Acquire { agent, .. }, CallResult::Granted(grant))
                    if is_wanted(grant) =>
                {
                    Some((agent.slot, grant.clone()))
                }
                _ => None,
            })
        })
        .await
    }

    /// The hardest case for epochs: a restored cluster whose clocks are ahead is lost just after
    /// its first grants, and the next one's clocks are behind.
    async fn restore_again_after_the_wait(&self) -> Result<()> {
        let ttl = self.settings.pace.ttl;
        self.set_edge(Some(false));
        let backup = self.save_backup().await?;
        self.restore_after(ttl / 2, backup.clone()).await?;
        self.resume_agents();
        self.next_grant(self.largest.get().wait() + ttl, |_| true).await;
        self.restore_after(Duration::ZERO, backup).await
    }

    /// The hardest case for an adoption: a holder does not hear that it was revoked, the cluster
    /// dies just after the next grant, and the old holder is the first to call the new cluster.
    async fn restore_at_the_edge(&self, rng: &mut Rng) -> Result<()> {
        let pace = self.settings.pace;
        self.set_edge(Some(rng.random_ratio(3, 4)));
        let backup = self.save_backup().await?;
        let Some((slot, grant)) = self.next_grant(pace.ttl, |_| true).await else {
            return self.restore_after(Duration::ZERO, backup).await;
        };
        self.set_paused(Party::Agent(slot), true);
        let _ = self.admin().revoke(POOL, grant.epoch).await;
        let takes_over = |new: &Grant| new.workers.contains(&grant.workers[0]);
        let successor = self.next_grant(2 * pace.takeover(), takes_over).await;
        self.end_cluster().await?;
        if let Some((successor, _)) = successor {
            self.set_paused(Party::Agent(successor), true);
        }
        self.set_paused(Party::Agent(slot), false);
        self.restore(backup).await
    }

    /// A restore is first tried on clocks that are behind the backup's time.
    async fn restore_behind(&self, rng: &mut Rng) -> Result<()> {
        let (backup, ttl) = (self.save_backup().await?, self.settings.pace.ttl);
        sleep(ttl).await;
        self.end_cluster().await?;
        // The clocks stand still, so that they are still behind however long the command takes.
        let since = self.shared.clock.wall();
        let behind = 2 * self.largest.get().max_skew + ttl.mul_f64(rng.random_range(0.01..4.0));
        let offset_ms = (backup.taken_at - behind).offset_ms(since);
        self.change(&self.nodes(), |it| it.edge = Some(Skew { offset_ms, drift: -1000, since }));
        self.start(&self.nodes())?;
        let options = init_options(Origin::Backup(backup.path.clone()), backup.limits);
        let all = self.machines.admin(&self.members.borrow())?;
        let try_init = async || match all.init(&options).await {
            Err(AdminError::Refused(refusal)) if refusal.code == ErrorCode::ClockSkew => Ok(false),
            other => other.map(|_| true),
        };
        let was_taken = retry("cluster init", try_init).await?;
        anyhow::ensure!(!was_taken, "a restore was taken on clocks that were behind its backup");
        self.set_edge(None);
        self.restore(backup).await
    }

    /// The pool is made again with slightly higher IDs, and a backup brings the old layout back.
    async fn restore_an_earlier_layout(&self) -> Result<()> {
        let (settings, backup) = (self.settings, self.save_backup().await?);
        let shift = settings.pace.max_skew * 3 / 4;
        self.delete_pool(POOL).await?;
        self.create_pool(shifted(settings.layout, &settings.fields, shift, |origin, by| {
            origin - by
        }))
        .await?;
        self.restart_outdated_agents()?;
        self.restore_after(2 * settings.pace.ttl, backup).await?;
        sleep(settings.pace.ttl / 2).await;
        Ok(())
    }

    /// An agent keeps to its first layout, so the operator restarts them when it has changed.
    pub(super) fn restart_outdated_agents(&self) -> Result<()> {
        let (layout, has_changed) = self.layout.get();
        self.layout.set((layout, false));
        self.agents().into_iter().filter(|_| has_changed).try_for_each(|agent| self.restart(agent))
    }
}
