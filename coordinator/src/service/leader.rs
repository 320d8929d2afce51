//! What only the leader can do, for itself or for a node that forwards.

use openraft::ReadPolicy;
use openraft::errors::{ClientWriteError, RaftError};

use super::{NoAnswer, Service};
use crate::message::{Request, Response};
use crate::raft::Batch;
use crate::table::{Command, Op};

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
        let now = self.peers.now(&self.voters()).ok_or(NoAnswer::NotTaken)?;
        let batch = Batch(ops.into_iter().map(|op| Command { now, op }).collect());
        match self.raft.client_write(batch).await {
            Ok(written) => Ok(Response::Outcomes { outcomes: written.data }),
            Err(RaftError::APIError(ClientWriteError::ForwardToLeader(_))) => {
                Err(NoAnswer::NotTaken)
            }
            // Even an entry that this node has discarded may be committed by a later leader.
            Err(_) => Err(NoAnswer::Unknown),
        }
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
