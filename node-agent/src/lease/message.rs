//! What goes into the keeper, and what comes out.

use std::time::Duration;

use flakelease_common::protocol::{Acquire, Release, Renew};
use flakelease_common::{Epoch, Lease, MonoTime, WallTime};

use crate::error::Failure;

/// What to ask for. The cluster chooses what is left out.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Terms {
    /// A label for people.
    pub holder: Option<String>,
    /// How many workers.
    pub workers: Option<u32>,
    /// How long each renewal lasts.
    pub ttl: Option<Duration>,
}

/// A request to the cluster. Hand it back with its reply.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Request {
    /// When it was made.
    pub sent: MonoTime,
    /// What it asks.
    pub call: Call,
}

/// The route and the body of a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    /// Asks for a lease.
    Acquire(Acquire),
    /// Asks to extend the lease with this epoch.
    Renew(Epoch, Renew),
    /// Hands back the lease with this epoch.
    Release(Epoch, Release),
}

/// What became of a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Reply {
    /// It was granted or renewed.
    Lease(Lease),
    /// It was released.
    Released,
    /// It was refused, or its fate is unknown.
    Failed(Failure),
}

/// What the generator must do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Effect {
    Install {
        lease: Lease,
        deadline: MonoTime,
    },
    Extend {
        not_after: WallTime,
        deadline: MonoTime,
    },
    Lose,
    /// A lease was granted, and is being handed back for this reason.
    Reject(String),
}
