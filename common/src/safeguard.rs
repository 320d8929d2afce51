//! The rules that uniqueness, order, fencing and failover rest on, by name. Not a stable interface.
//!
//! The chaos suite runs the shipped code with one rule removed, to prove that its checker notices.
//! Where leaving a step out removes a rule, the step has a one-line guard on [`Safeguards`]. Where
//! it takes a wrong implementation, that is in the chaos crate, and the shipped code has no guard.
//!
//! `Safeguards` is a type parameter and not a Cargo feature, because features unify across a
//! workspace build. The product instantiates only [`Enforced`], whose guards fold to constants.
//! Raft and storage ask the node's host instead, and the product's one host keeps every rule.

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
    /// The wait has a third `max_skew`, since two clocks within the bound are up to two apart.
    WaitThreeSkews,
    /// The wait uses the largest limits that the lost history may have granted under.
    WaitLargestLimits,
    /// The backup that is saved before a limit is raised has the new limit.
    BackupHasNewLimits,
    /// A restore is refused on clocks that are behind the backup's own time.
    RestoreChecksClock,
    /// After a restore, the layout guard takes each pool as used up to the end of the wait.
    RestoreGuardsLayout,
    /// A cluster that lacks a recent stamp of its own restores itself in place.
    NoticeRollback,
    /// A young first-booted cluster that hears of another cluster restores itself in place.
    NoticeFalseFirstBoot,
    /// A stamp with larger limits lengthens the wait.
    EvidenceLengthensWait,
    /// A cluster grants above the last epoch that an agent shows.
    EvidenceRaisesEpoch,
    /// A claimed window raises its workers' ceilings.
    EvidenceRaisesCeilings,
    /// Only a window that runs for three more `max_skew` is adopted.
    AdoptMargin,
    /// Only a window of a cluster whose `max_ttl` was over twice `max_skew` is adopted.
    AdoptLongTtl,
    /// Only a window of the cluster's own lineage is adopted.
    AdoptLineage,
    /// Only a window in the pool's own layout is adopted.
    AdoptLayout,
    /// Only workers that nobody holds or has reserved, and that have no later window, are adopted.
    AdoptFreeWorkers,
    /// An adopted lease starts no lower than the claimed window.
    AdoptFloor,
    /// An adopted lease ends no lower than the claimed window, or than its workers' ceilings.
    AdoptCeiling,
    /// A token that has been replaced renews nothing, but for a retry of that very renewal.
    RetireToken,
    /// No segment passes its counter's line.
    SegmentBelowLine,
    /// A restore moves every counter up to its line.
    RestoreMovesCounters,
    /// A restore moves deleted counters too.
    RestoreMovesDeleted,
    /// A restore takes each line at two `max_skew` past the present.
    CounterTwoSkews,
    /// A counter's rate is never lowered.
    LineNeverFalls,
    /// The backup that is saved before a counter's line is raised has the new line.
    BackupHasNewLine,
    /// A deleted counter leaves its place and its line to the next of its name.
    DeletedKeepsPlace,
    /// A cluster that has waited needs a start for a counter that it does not know.
    CounterNeedsStart,
    /// The table weighs the stamp in a request about counters.
    WeighCounterStamp,
    /// An agent that has had a segment goes on showing its stamp.
    CounterContact,
    /// A forked child uses none of its parent's segments.
    DropOnFork,
    /// The agent drops its segments when it is refused as a clone.
    DropOnClone,
    /// The agent drops its segments when it finds that it was suspended.
    DropOnSuspend,
    /// An agent that has dropped its segments uses no answer to an earlier request.
    DropOldAnswers,
    /// Each grant raises the epoch.
    RaiseEpoch,
    /// A node acknowledges an entry of the log only once it is on stable storage.
    AckAfterSync,
    /// A node saves each vote that it gives.
    SaveVote,
    /// A leader that restarts has to win another election.
    LeaderStandsAgain,
    /// A candidate waits for its votes for as long as the voters' disks need.
    VotesWaitForDisks,
    /// A leader that hears no majority stops sending, so that its followers can replace it.
    SilentWhenDeaf,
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
    /// Each renewal replaces the lease's token, so that only one of two clones can renew.
    RotateToken,
    /// The agent uses a reply only up to one TTL past the time at which it drew the token.
    ReplyAges,
    /// The agent claims no window that it has released, or has lost to a clone.
    DropClaim,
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
