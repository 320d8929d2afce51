//! Agents that no service started: the copy of a running one, and a stray of another cluster.

use std::time::Duration;

use flakelease_common::WorkerSet;
use flakelease_coordinator::simulation::Op;
use futures_util::FutureExt;
use rand::RngExt;
use rand::seq::IndexedRandom;
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::keeper::Life;
use super::machines::Rig;
use crate::history::Cloning;
use crate::network::Party;
use crate::plan::Rng;
use crate::{POOL, stray};

impl Rig<'_> {
    /// Lets an agent run in the spare slot for `span`, and then kills it.
    pub(super) async fn host_guest(&self, life: Life, span: Duration) {
        let (slot, shared, mut rng) = (life.id.slot, self.shared.clone(), self.shared.new_rng());
        let task = async move { _ = life.live(&shared, &mut rng).await };
        let _ = timeout(span, self.machines.as_agent(slot, task.boxed())).await;
        self.shared.note_end(Party::Agent(slot));
    }

    /// An agent with a running lease of an unrelated cluster.
    pub(super) fn new_stray(&self, rng: &mut Rng) -> Life {
        let (settings, slot) = (self.settings, self.settings.agents);
        let mut life = Life::new(self.shared, slot, self.machines.links(slot), rng);
        let range = Some((0..=settings.workers - 1).into());
        let pool = Op::create_pool(POOL.to_owned(), settings.layout, range, WorkerSet::default());
        let now = self.shared.clock.wall();
        stray::lease_elsewhere(&mut life.agent, rng.random(), self.limits.get(), pool, now);
        life.is_stray = true;
        life
    }

    /// Takes a snapshot of an agent, and resumes it at once or up to two TTLs later. The original
    /// may run on meanwhile. Returns whether there was an agent to clone.
    pub(super) async fn clone_agent(&self, holders: &[u8], rng: &mut Rng) -> bool {
        let slot = holders.choose(rng).copied().unwrap_or_default();
        let ((order, snapshot), ttl) = (oneshot::channel(), self.settings.pace.ttl);
        self.shared.state().clone_order = Some((slot, rng.random(), order));
        let snapshot = timeout(ttl, snapshot).await;
        self.shared.state().clone_order = None;
        let Ok(Ok(mut life)) = snapshot else { return false };

        let (at, copy) = (self.shared.now(), self.shared.state().next_agent(self.settings.agents));
        let cloning = Cloning { twins: [life.id, copy], at, clock: life.latest_reading };
        self.shared.state().history.clones.push(cloning);
        let age =
            if rng.random() { ttl.mul_f64(rng.random_range(0.0..2.0)) } else { Duration::ZERO };
        self.set_paused(Party::Agent(slot), rng.random());
        sleep(age).await;
        self.set_paused(Party::Agent(slot), false);
        life.id = copy;
        life.mono_lag = if rng.random() { age } else { Duration::ZERO };
        // Both have had their chance to outlive the shared window by then.
        self.host_guest(life, self.largest.get().max_ttl * 5 / 4).await;
        // A cluster that has lost a rotation cannot tell which twin made it. So no history is lost
        // until their windows have ended.
        self.shared_until.set(self.shared.now() + self.settings.wide.wait());
        true
    }
}
