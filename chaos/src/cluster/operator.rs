//! What an operator does to the cluster, by the same client as the command line.

use anyhow::{Context, Result};
use flakelease_common::protocol::ErrorCode;
use flakelease_coordinator::api::NewPool;
use flakelease_coordinator::{Admin, AdminError, InitOptions, Origin};
use futures_util::stream::{FuturesUnordered, StreamExt};
use rand::seq::{IndexedRandom, IteratorRandom};
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::rig::Rig;
use super::settings::{POLL_INTERVAL, STEP_TIMEOUT};
use crate::POOL;
use crate::network::Party;

/// Repeats a command until it succeeds, as the operator would.
async fn retry<T>(what: &str, command: impl AsyncFn() -> Result<T, AdminError>) -> Result<T> {
    let started = Instant::now();
    loop {
        match command().await {
            Err(_) if started.elapsed() < STEP_TIMEOUT => sleep(2 * POLL_INTERVAL).await,
            result => return result.with_context(|| format!("{what} never succeeded")),
        }
    }
}

/// An earlier try, whose answer was lost, may have done the work.
fn unless_already_done<T>(
    result: Result<T, AdminError>,
    sign: ErrorCode,
) -> Result<(), AdminError> {
    match result {
        Err(AdminError::Refused(refusal)) if refusal.code == sign => Ok(()),
        other => other.map(drop),
    }
}

impl Rig {
    fn url(&self, node: u8) -> &str {
        &self.proxies[usize::from(node)].operator
    }

    /// The client of any one member.
    fn admin(&self) -> &Admin {
        let member = self.members.borrow().choose(&mut self.shared.state().rng).copied();
        &self.proxies[usize::from(member.unwrap_or_default())].admin
    }

    /// Makes a cluster of the members, whose disks must be empty.
    pub(super) async fn found(&self, origin: Origin) -> Result<()> {
        self.nodes().into_iter().try_for_each(|node| self.start(node))?;
        let all = Admin::new(self.members.borrow().iter().map(|node| self.url(*node)))?;
        let mut options = InitOptions::new(origin);
        (options.max_ttl, options.max_skew) = (Some(self.pace.ttl), Some(self.pace.max_skew));
        // A refusal may mean that an earlier try did the work. It may also rest on a late message
        // from the dead cluster's leader, and then a later try succeeds.
        retry("cluster init", async || match all.init(&options).await {
            Err(refusal) if all.pools().await.is_err() => Err(refusal),
            _ => Ok(()),
        })
        .await?;
        if !matches!(options.origin, Origin::Backup(_)) {
            // Its 1,024 workers would only slow the digests of the table.
            let delete = async || {
                unless_already_done(all.delete_pool("default").await, ErrorCode::UnknownPool)
            };
            retry("pool delete", delete).await?;
            let pool = NewPool::new(POOL, self.shared.state().history.layout);
            retry("pool create", async || {
                unless_already_done(all.create_pool(&pool).await, ErrorCode::Conflict)
            })
            .await?;
        }
        Ok(())
    }

    pub(super) async fn restore(&self, from_backup: bool) -> Result<()> {
        let mut origin = Origin::Unknown;
        if from_backup {
            let file = self.dir.join("backup");
            retry("backup save", async || self.admin().save_backup(&file).await).await?;
            origin = Origin::Backup(file);
        }
        sleep(self.pace.ttl).await;
        self.wipe(&self.nodes())?;
        let now = self.shared.stopwatch.now();
        self.shared.state().history.restores.push(now);
        self.found(origin).await
    }

    pub(super) async fn change_members(&self, leaver: u8) -> Result<()> {
        let spare = (0..).find(|node| !self.members.borrow().contains(node)).unwrap_or_default();
        self.start(Party::Node(spare))?;
        retry("member add", async || self.admin().add_member(self.url(spare)).await).await?;
        self.members.borrow_mut().push(spare);
        let name = Party::Node(leaver).to_string();
        retry("member remove", async || self.admin().remove_member(&name).await).await?;
        self.members.borrow_mut().retain(|member| *member != leaver);
        self.wipe(&[Party::Node(leaver)])
    }

    /// The node comes back under its old name, at its old address.
    pub(super) async fn wipe_and_replace(&self, node: u8) -> Result<()> {
        let (name, url) = (Party::Node(node).to_string(), self.url(node));
        self.wipe(&[Party::Node(node)])?;
        self.start(Party::Node(node))?;
        sleep(self.pace.ttl / 2).await;
        let replace = async || self.admin().replace_member(&name, url).await;
        retry("member replace", replace).await.map(drop)
    }

    pub(super) async fn move_leader(&self, node: u8, end: Instant) -> bool {
        let name = Party::Node(node).to_string();
        let moved = retry("member lead", async || self.admin().make_leader(&name).await);
        matches!(timeout_at(end, moved).await, Ok(Ok(true)))
    }

    /// Goes on until `end`, and tells whether it closed any lease that was open.
    pub(super) async fn revoke(&self, end: Instant) -> bool {
        let mut closed = false;
        while Instant::now() < end {
            let newest = self.shared.state().history.recent_leases().next();
            if let Some(epoch) = newest
                && let Ok(Ok(true)) = timeout_at(end, self.admin().revoke(POOL, epoch)).await
            {
                closed = true;
            }
            sleep(self.pace.ttl / 4).await;
        }
        closed
    }

    /// Asks any node about any recent lease, for ever. A node that is slow holds up no other.
    pub(super) async fn keep_validating(&self) {
        let mut asked = FuturesUnordered::new();
        loop {
            let epoch = {
                let state = &mut *self.shared.state();
                state.history.recent_leases().take(30).choose(&mut state.rng)
            };
            asked.extend(epoch.map(|epoch| self.admin().validate(POOL, epoch)));
            let collect = async {
                while asked.next().await.is_some() {}
                std::future::pending::<()>().await
            };
            let _ = timeout(self.pace.ttl / 6, collect).await;
        }
    }
}
