//! The shipped code with a safeguard removed, to show that the checker notices.

use flakelease_common::safeguard::Safeguard::{self, *};
use flakelease_common::safeguard::Safeguards;

use crate::check::{Check, Findings};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sabotage {
    pub name: &'static str,
    removes: &'static [Safeguard],
    /// The check that must fail. Others may fail too.
    pub caught_by: Check,
}

const fn sabotage(name: &'static str, removes: &'static [Safeguard], caught_by: Check) -> Sabotage {
    Sabotage { name, removes, caught_by }
}

pub(crate) static SABOTAGES: &[Sabotage] = &[
    // An ordinary lease: held until a deadline, with no window of timestamps.
    sabotage("naive-lease", &[AcquireCeiling, RestoreWaits, MintFloor, MintCeiling], Check::Unique),
    sabotage("acquire-ignores-ceiling", &[AcquireCeiling], Check::Overlap),
    sabotage("takeover-leaves-lease-open", &[TakeoverClosesLease], Check::Closed),
    sabotage("renew-lowers-ceiling", &[RenewMax], Check::Overlap),
    sabotage("renew-closed-lease", &[RenewOpen], Check::Closed),
    sabotage("renew-forgets-workers", &[RenewRaisesWorkers], Check::Overlap),
    sabotage("release-closed-lease", &[ReleaseOpen], Check::Overlap),
    sabotage("release-below-floor", &[ReleaseFloor], Check::Overlap),
    sabotage("release-last-tick", &[ReleasePlusOne], Check::Overlap),
    sabotage("revoke-drops-ceiling", &[RevokeKeepsCeiling], Check::Overlap),
    sabotage("restore-without-wait", &[RestoreWaits], Check::Overlap),
    sabotage("restore-keeps-leases", &[RestoreClosesLeases], Check::Closed),
    sabotage("restore-keeps-epoch", &[RestoreJumpsEpoch], Check::Epochs),
    sabotage("same-epoch", &[RaiseEpoch], Check::Epochs),
    sabotage("mint-below-floor", &[MintFloor], Check::InWindow),
    sabotage("mint-past-ceiling", &[MintCeiling], Check::InWindow),
    sabotage("mint-past-deadline", &[MintDeadline], Check::Halts),
    sabotage("mint-backward", &[MintMonotonic], Check::Order),
    sabotage("extend-before-ack", &[ExtendOnAck], Check::InWindow),
    sabotage("accept-any-reply", &[MatchReply], Check::Halts),
    sabotage("reuse-token", &[FreshToken], Check::Overlap),
    sabotage("release-before-seal", &[SealBeforeRelease], Check::InWindow),
    sabotage("no-seal-on-loss", &[SealOnLoss], Check::Halts),
    sabotage("forget-last-tick", &[NextLeaseAboveLast], Check::Order),
];

impl Sabotage {
    pub(crate) fn named(name: &str) -> Result<&'static Self, String> {
        let found = SABOTAGES.iter().find(|sabotage| sabotage.name == name.trim());
        found.ok_or_else(|| "no such sabotage: `flakelease-chaos sabotages` lists them".to_owned())
    }
}

/// The safeguards of one run: all, but for those that its sabotage removes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Rules(pub Option<&'static Sabotage>);

impl Rules {
    /// Whether there is no need to go on: a check has failed, and under sabotage, the right one.
    pub(crate) fn is_settled_by(self, findings: &Findings) -> bool {
        match self.0 {
            Some(sabotage) => findings.breaches.contains_key(&sabotage.caught_by),
            None => !findings.breaches.is_empty(),
        }
    }
}

impl Safeguards for Rules {
    fn keeps(self, rule: Safeguard) -> bool {
        self.0.is_none_or(|sabotage| !sabotage.removes.contains(&rule))
    }
}
