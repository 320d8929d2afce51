//! What only the leader can do, for itself or for a node that forwards.

use std::sync::atomic::Ordering::Relaxed;

use openraft::ReadPolicy;
use openraft::errors::{ClientWriteError, RaftError};

use super::{NoAnswer, Service};
use crate::message::{Request, Response};
use crate::raft::{Batch, Results};
use crate::table::{Command, Op};
use crate::version::Format;

impl Service {
    /// The caller bounds the wait: a leader that is cut off never finishes what it has accepted.
    pub(super) async fn lead(&self, request: Request) -> Result<Response, NoAnswer> {
        match request {
            Request::Propose(ops) => self.propose(ops).await,
            Request::ReadIndex => self.read_index().await,
            Request::Change(change) => {
                // Boxed, since this large future would otherwise be part of every write's.
                let changed = Box::pin(self.make_change(change)).await?;
                Ok(Response::Changed(changed))
            }
            _ => Err(NoAnswer::NotTaken),
        }
    }

    pub(super) async fn propose(&self, ops: Vec<Op>) -> Result<Response, NoAnswer> {
        // openraft would go on taking writes for long after the quorum was lost.
        let term = self.peers.leads().ok_or(NoAnswer::NotTaken)?;
        let begins_term = self.term_begun.load(Relaxed) != term && self.has_terms(term).await?;
        let begin = begins_term.then(|| Op::BeginTerm { id: self.folder.host.random() });

        let median = self.peers.median(&self.voters()).ok_or(NoAnswer::NotTaken)?;
        let command = |op: Op| Command { now: median.witnessed_by(op.agent_now()), op };
        match self
            .raft
            .client_write(Batch(begin.into_iter().chain(ops).map(command).collect()))
            .await
        {
            Ok(written) => {
                let Results { mut outcomes, stamp } = written.data;
                if begins_term {
                    outcomes.drain(..1);
                    self.term_begun.store(term, Relaxed);
                }
                Ok(Response::Outcomes { outcomes, stamp })
            }
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => {
                Err(NoAnswer::NotTaken)
            }
            // Even an entry that this node has discarded may be committed by a later leader.
            Err(_) => Err(NoAnswer::Unknown),
        }
    }

    /// Whether the cluster's format gives terms an ID. A node that has just restarted knows the
    /// format only once it has applied the first entry of its own term.
    async fn has_terms(&self, term: u64) -> Result<bool, NoAnswer> {
        if self.replica.format() == Format::V1 {
            let wait = self.raft.wait(None);
            let settled = wait.metrics(
                |metrics| {
                    !metrics.state.is_leader()
                        || metrics.last_applied.is_some_and(|id| id.leader_id.term >= term)
                },
                "the term's first entry",
            );
            let leads = settled.await.is_ok_and(|metrics| metrics.state.is_leader());
            leads.then_some(()).ok_or(NoAnswer::NotTaken)?;
        }
        Ok(self.replica.format() > Format::V1)
    }

    /// A round of heartbeats proves that this node still leads. A leader's lease would not: a
    /// follower that restarts forgets having granted it.
    pub(super) async fn read_index(&self) -> Result<Response, NoAnswer> {
        let read = self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await;
        let index = read.map_err(|_| NoAnswer::NotTaken)?.index();
        let now = self.peers.now(&self.voters()).ok_or(NoAnswer::NotTaken)?;
        Ok(Response::ReadIndex { index, now })
    }
}
