//! Founding, members and backups.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use flakelease_common::net::client::{CallError, Endpoint, Method, RequestBuilder, call, send};
use flakelease_common::protocol::ErrorCode;
use futures_util::future::try_join_all;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::{Instant, sleep};

use super::{Admin, AdminError, BULK_TIMEOUT, TIMEOUT, bad_config, segment};
use crate::api::{BackupInfo, Changed, Founders, Init, NodeInfo, Status, Upgraded};
use crate::backup;
use crate::refusal::{conflict, older_members};
use crate::service::{CHANGE_TIMEOUT, cluster_id, hex};
use crate::table::Limits;

/// What came before a new cluster. Only the operator can know: an empty disk looks the same at a
/// first boot and after a wipe.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// No cluster has granted leases for these IDs. Grants start at once.
    FirstBoot,
    /// There may have been a cluster, which is dead. Grants start after `max_ttl + 2 * max_skew`,
    /// so these limits must be no smaller than that cluster's.
    Unknown,
    /// There was a cluster, which is dead, and this file is a backup of it. The wait uses the
    /// larger of its limits and the new ones.
    Backup(PathBuf),
}

/// How to make a cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InitOptions {
    /// What came before it.
    pub origin: Origin,
    /// The longest TTL of a lease. Without it, the backup's or 60 s.
    pub max_ttl: Option<Duration>,
    /// How far an agent's clock may be from the cluster's. Without it, the backup's or 5 s.
    pub max_skew: Option<Duration>,
    /// How long to wait for nodes that are not up, or cannot reach each other, yet; 10 s at first.
    pub wait: Duration,
}

impl InitOptions {
    /// The default limits.
    pub fn new(origin: Origin) -> Self {
        Self { origin, max_ttl: None, max_skew: None, wait: Duration::from_secs(10) }
    }
}

impl Admin {
    /// The cluster's health, from a node that sees a leader if there is one.
    pub async fn status(&self) -> Result<Status, AdminError> {
        let has_leader = |status: &Status| status.leader.is_some();
        Ok(self.race("/v1/status", has_leader, |status| status.members.len()).await?.1)
    }

    /// Makes one cluster of all the endpoints' nodes. It is refused if they have one, and changes
    /// nothing then, or if a limit or the backup is bad. If it is interrupted, call it again.
    pub async fn init(&self, options: &InitOptions) -> Result<Status, AdminError> {
        let ms = |limit: Duration| u64::try_from(limit.as_millis()).unwrap_or(u64::MAX);
        let (max_ttl_ms, max_skew_ms) = (options.max_ttl.map(ms), options.max_skew.map(ms));
        Limits::default().with(max_ttl_ms, max_skew_ms).check()?;
        let backup = match &options.origin {
            Origin::Backup(path) => Some(backup::read(path)?),
            Origin::FirstBoot | Origin::Unknown => None,
        };

        let deadline = Instant::now() + options.wait.min(Duration::from_secs(86_400));
        let founders = self.founders(deadline).await?;
        let post =
            |path, timeout| self.http.request(Method::POST, &self.endpoints[0], path, timeout);
        retry_until::<IgnoredAny>(deadline, || {
            post("/v1/cluster/found", 2 * TIMEOUT).json(&founders)
        })
        .await?;

        let restore;
        let request = match backup {
            Some((bytes, info)) => {
                restore = format!(
                    "/v1/cluster/restore?max_ttl_ms={}&max_skew_ms={}",
                    max_ttl_ms.unwrap_or(info.max_ttl_ms),
                    max_skew_ms.unwrap_or(info.max_skew_ms)
                );
                post(&restore, BULK_TIMEOUT).body(bytes)
            }
            None => {
                let first_boot = options.origin == Origin::FirstBoot;
                post("/v1/cluster/init", 2 * TIMEOUT).json(&Init {
                    first_boot,
                    max_ttl_ms,
                    max_skew_ms,
                })
            }
        };
        Ok(call(request).await?)
    }

    async fn founders(&self, deadline: Instant) -> Result<Founders, AdminError> {
        let ask = self.endpoints.iter().map(|endpoint| self.node_info(endpoint, deadline));
        let mut nodes = BTreeMap::new();
        for info in try_join_all(ask).await? {
            // Two endpoints may be two names of one node.
            nodes.insert(info.node.parse()?.0, info);
        }
        let ours = hex(cluster_id(nodes.keys().copied()));
        let taken = |info: &&NodeInfo| {
            info.initialised || info.cluster.as_ref().is_some_and(|cluster| *cluster != ours)
        };
        if let Some(info) = nodes.values().find(taken) {
            return Err(AdminError::Refused(conflict(format!(
                "node {} already belongs to a cluster, so nothing was changed: see `flakelease \
                 status`, and `flakelease member add` for a new node",
                info.node.name
            ))));
        }
        Ok(Founders { nodes: nodes.into_values().map(|info| info.node).collect() })
    }

    async fn node_info(&self, node: &Endpoint, deadline: Instant) -> Result<NodeInfo, AdminError> {
        retry_until(deadline, || self.http.request(Method::GET, node, "/v1/node", TIMEOUT)).await
    }

    /// Moves the cluster to the latest format. It is refused, with their names, while any member
    /// runs an older release; afterwards none can. It is safe to repeat.
    pub async fn upgrade(&self) -> Result<Upgraded, AdminError> {
        let request = self.request(Method::POST, "/v1/cluster/upgrade", CHANGE_TIMEOUT).await?;
        match call(request).await {
            Err(CallError::Api(error)) if error.code == ErrorCode::NotFound => {
                // The node is too old to have the route, and knows its peers only by their release.
                let members = self.status().await?.members.into_iter();
                let older = members.filter(|member| member.version.as_deref() == Some("0.1.0"));
                let names: Vec<_> = older.map(|member| member.name).collect();
                Err(if names.is_empty() { error } else { older_members(&names) }.into())
            }
            outcome => Ok(outcome?),
        }
    }

    /// Adds the running node at `url`: as a learner, and as a voter once it has caught up. For a
    /// member whose addresses have changed, it records the new ones.
    ///
    /// Like the other changes of members, it is safe to repeat, and returns whether there was
    /// anything to do.
    pub async fn add_member(&self, url: &str) -> Result<bool, AdminError> {
        self.change(Method::POST, "/v1/members", Some(url)).await
    }

    /// Removes a member, unless too few of the rest are up for a quorum.
    pub async fn remove_member(&self, name: &str) -> Result<bool, AdminError> {
        self.change(Method::DELETE, &member_path(name)?, None).await
    }

    /// Gives a member's seat to the running node at `url`, which may have the same name.
    pub async fn replace_member(&self, name: &str, url: &str) -> Result<bool, AdminError> {
        self.change(Method::PUT, &member_path(name)?, Some(url)).await
    }

    /// Makes a member the leader.
    pub async fn make_leader(&self, name: &str) -> Result<bool, AdminError> {
        self.change(Method::POST, &format!("{}/lead", member_path(name)?), None).await
    }

    async fn change(
        &self,
        method: Method,
        path: &str,
        url: Option<&str>,
    ) -> Result<bool, AdminError> {
        let mut request = self.request(method, path, CHANGE_TIMEOUT + TIMEOUT).await?;
        if let Some(url) = url {
            let newcomer = Endpoint::parse(url, self.tls).map_err(bad_config)?;
            request = request.json(&self.node_info(&newcomer, Instant::now()).await?.node);
        }
        Ok(call::<Changed>(request).await?.changed)
    }

    /// Saves a consistent copy of the lease table. The file appears whole or not at all.
    pub async fn save_backup(&self, path: impl AsRef<Path>) -> Result<BackupInfo, AdminError> {
        let answer = send(self.request(Method::GET, "/v1/backup", BULK_TIMEOUT).await?).await?;
        backup::write(path.as_ref(), &answer.bytes().await.map_err(CallError::from)?)
    }
}

fn member_path(name: &str) -> Result<String, AdminError> {
    Ok(format!("/v1/members/{}", segment("node", name, ErrorCode::NotFound)?))
}

/// Repeats a request that is safe to repeat, while nodes may still be starting.
async fn retry_until<T: DeserializeOwned>(
    deadline: Instant,
    request: impl Fn() -> RequestBuilder,
) -> Result<T, AdminError> {
    loop {
        match call(request()).await {
            Err(CallError::Api(error)) if error.code.status() < 500 => return Err(error.into()),
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(100)).await,
            result => return Ok(result?),
        }
    }
}
