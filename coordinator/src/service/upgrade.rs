//! Raises the cluster's format, once every member has said that it can read the new one.

use std::collections::BTreeMap;

use flakelease_common::protocol::ApiError;
use tokio::time::{Instant, sleep};

use super::{NoAnswer, QUORUM_TIMEOUT, RETRY_PAUSE, Service, unavailable};
use crate::message::{Change, Report};
use crate::records::NodeId;
use crate::refusal::older_members;
use crate::table::Op;
use crate::version::Format;

impl Service {
    /// Moves the cluster to the latest format. Returns whether it was at an earlier one.
    pub(crate) async fn upgrade(&self) -> Result<bool, ApiError> {
        if self.read().await?.0.format == Format::LATEST {
            return Ok(false);
        }
        // The leader checks this too, but an older leader would not understand the request.
        self.require_latest_release().await?;
        self.change(Change::Upgrade).await.map(|_| true)
    }

    /// The caller keeps the members from changing.
    pub(super) async fn upgrade_as_leader(&self) -> Result<Result<bool, ApiError>, NoAnswer> {
        if self.replica.format() == Format::LATEST {
            return Ok(Ok(false));
        }
        if let Err(refusal) = self.require_latest_release().await {
            return Ok(Err(refusal));
        }
        let cluster = self.folder.cluster().ok_or(NoAnswer::NotTaken)?;
        let lineage = self.folder.host.random();
        self.propose(vec![Op::Upgrade { to: Format::LATEST, cluster, lineage }])
            .await
            .map(|_| Ok(true))
    }

    async fn require_latest_release(&self) -> Result<(), ApiError> {
        let reports = self.survey().await?;
        let older = reports.values().filter(|report| !report.reads(Format::LATEST));
        let mut names: Vec<_> = older.map(|report| report.member.name.clone()).collect();
        names.sort();
        if names.is_empty() { Ok(()) } else { Err(older_members(&names)) }
    }

    /// The report of every member, learners too. A member that stays silent is an error.
    pub(super) async fn survey(&self) -> Result<BTreeMap<NodeId, Report>, ApiError> {
        let deadline = Instant::now() + QUORUM_TIMEOUT / 2;
        loop {
            let membership = self.membership();
            let mut reports = self.probe(&membership).await;
            reports.retain(|id, report| report.id == *id);
            let silent = membership.members.iter().filter(|(id, _)| !reports.contains_key(id));
            let mut names: Vec<_> = silent.map(|(_, member)| member.name.as_str()).collect();
            if names.is_empty() {
                return Ok(reports);
            }
            if Instant::now() >= deadline {
                names.sort_unstable();
                return Err(unavailable(format!(
                    "every member must say which formats it reads, and {} did not answer, so \
                     nothing was changed: see `flakelease status`, and try again",
                    names.join(", ")
                )));
            }
            sleep(10 * RETRY_PAUSE).await;
        }
    }
}
