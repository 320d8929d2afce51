//! What only the leader can do, for itself or for a node that forwards.

use openraft::ReadPolicy;
use openraft::errors::{ClientWriteError, RaftError};

use super::{Miss, Service};
use crate::raft::Batch;
use crate::raft::message::{Refusal, Request, Response};
use crate::table::{Command, Op};

impl Service {
    /// The caller bounds the wait: a leader that is cut off never finishes what it has accepted.
    pub(super) async fn lead(&self, request: Request) -> Result<Response, Miss> {
        match request {
            Request::Propose(ops) => self.propose(ops).await,
            Request::ReadIndex => self.read_index().await,
            Request::Change(change) => {
                // Boxed, since this large future would otherwise be part of every write's.
                let changed = Box::pin(self.change_members(change)).await?;
                Ok(Response::Changed(changed.map_err(Refusal)))
            }
            _ => Err(Miss::NotTaken),
        }
    }

    async fn propose(&self, ops: Vec<Op>) -> Result<Response, Miss> {
        let now = self.peers.now(&self.voters()).ok_or(Miss::NotTaken)?;
        let batch = Batch(ops.into_iter().map(|op| Command { now, op }).collect());
        match self.raft.client_write(batch).await {
            Ok(written) => {
                let outcomes = written.data.into_iter().map(|outcome| outcome.map_err(Refusal));
                Ok(Response::Outcomes(outcomes.collect()))
            }
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => Err(Miss::NotTaken),
            // Even an entry that this node has discarded may be committed by a later leader.
            Err(_) => Err(Miss::Unknown),
        }
    }

    /// A round of heartbeats proves that this node still leads. A leader's lease would not: a
    /// follower that restarts forgets having granted it.
    pub(super) async fn read_index(&self) -> Result<Response, Miss> {
        let read = self.raft.ensure_linearizable(ReadPolicy::ReadIndex).await;
        let index = read.map_err(|_| Miss::NotTaken)?.index();
        let now = self.peers.now(&self.voters()).ok_or(Miss::NotTaken)?;
        Ok(Response::ReadIndex { index, now })
    }
}
