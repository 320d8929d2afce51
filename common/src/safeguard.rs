//! The rules that uniqueness, order and fencing rest on, by name. Not a stable interface.
//!
//! The lease table and the agent are generic over [`Safeguards`], so that the chaos suite can run
//! the shipped code with one rule removed and prove that its checker notices. It is a type
//! parameter and not a Cargo feature, because features unify across a workspace build. The
//! product instantiates only [`Enforced`], whose checks fold to constants: it holds no switch.

use std::fmt::Debug;

/// One rule. `docs/guarantees.md` says what breaks without each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Safeguard {
    /// Acquire takes only a worker whose ceiling the agent's clock has reached.
    AcquireCeiling,
    /// A takeover of one worker closes the whole lease that held it.
    TakeoverClosesLease,
    /// Renew never lowers a ceiling.
    RenewMax,
    /// Renew needs an open lease.
    RenewOpen,
    /// Renew raises the workers' ceilings along with the lease's.
    RenewRaisesWorkers,
    /// Release needs an open lease.
    ReleaseOpen,
    /// Release never lowers a ceiling below the lease's floor.
    ReleaseFloor,
    /// Release leaves the ceiling one tick above the last one used.
    ReleasePlusOne,
    /// Revoke keeps the ceiling.
    RevokeKeepsCeiling,
    /// A restore grants nothing until every window of the old cluster has ended.
    RestoreWaits,
    /// A restore closes every lease.
    RestoreClosesLeases,
    /// A restore moves the epoch past any that the old cluster granted.
    RestoreJumpsEpoch,
    /// Each grant raises the epoch.
    RaiseEpoch,
    /// The agent mints no tick below its window's floor.
    MintFloor,
    /// The agent mints no tick at or above its acknowledged ceiling.
    MintCeiling,
    /// The agent mints nothing past its monotonic deadline.
    MintDeadline,
    /// The agent mints no tick below the last one that it minted.
    MintMonotonic,
    /// The agent extends its window only when a renewal is acknowledged.
    ExtendOnAck,
    /// The agent applies a reply only to the lease that it names.
    MatchReply,
    /// The agent draws a new token for each acquisition.
    FreshToken,
    /// The agent seals its lease before it sends Release.
    SealBeforeRelease,
    /// The agent seals a lease that it has lost.
    SealOnLoss,
    /// The agent starts a new lease one tick above the last that it minted.
    NextLeaseAboveLast,
}

/// Which rules are in force.
pub trait Safeguards: Copy + Debug + Send + Sync + 'static {
    /// Whether `rule` is in force.
    fn keeps(self, rule: Safeguard) -> bool;
}

/// Every rule, always.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Enforced;

impl Safeguards for Enforced {
    #[inline(always)]
    fn keeps(self, _: Safeguard) -> bool {
        true
    }
}
