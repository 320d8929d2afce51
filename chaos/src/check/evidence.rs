//! Agents claim only what is theirs, the cluster acts on what they show, and it raises an alarm
//! when, and only when, there is cause.

use flakelease_coordinator::simulation::FindingKind;

use super::findings::{Check, Findings};
use super::leases::{Lease, Leases};
use crate::history::{Call, CallResult, HiddenLoss, History, Request, Shown};
use crate::moment::Moment;
use crate::plan::Kind;

pub(super) fn check(history: &History, leases: &Leases, findings: &mut Findings) {
    for call in &history.calls {
        if let Some(shown) = call.evidence {
            answer_heeds(call, shown, findings);
            claim_is_true(history, leases, call, shown, findings);
        }
    }
    for lease in leases.all.iter().filter(|lease| lease.is_adopted) {
        let origin = &leases.all[lease.origin];
        let window = |lease: &Lease| (lease.layout, lease.workers.clone(), lease.floor);
        if window(lease) != window(origin) {
            findings.breach(Check::Adoption, || format!("{lease} is not the window of {origin}"));
        }
    }
    for loss in &history.hidden_losses {
        claims_are_kept_clear(loss, leases, findings);
    }
    alarms_have_cause(history, findings);
}

/// A new lease is above the epoch that its request showed, and an adopted one covers the claim.
fn answer_heeds(call: &Call, shown: Shown, findings: &mut Findings) {
    let CallResult::Granted(grant) = &call.answer else { return };
    let (epoch, at) = (grant.epoch, call.answered);
    if matches!(call.request, Request::Renew { epoch: asked, .. } if asked == epoch) {
        return;
    }
    if epoch <= shown.epoch {
        findings.breach(Check::Epochs, || {
            format!("an agent showed lease {} at {at}, and was granted {epoch}", shown.epoch)
        });
    }
    if matches!(call.request, Request::Renew { .. }) && Some(grant.ceiling) < shown.ceiling {
        findings.breach(Check::Adoption, || {
            format!("lease {epoch}, adopted at {at}, ends before the window that it carries on")
        });
    }
}

/// An agent claims no window that it has released, or that it heard to be its clone's.
fn claim_is_true(
    history: &History,
    leases: &Leases,
    call: &Call,
    shown: Shown,
    findings: &mut Findings,
) {
    let (Request::Acquire { agent, .. }, Some(_)) = (call.request, shown.ceiling) else { return };
    for (_, lease) in leases.of_agent(agent).filter(|(_, lease)| lease.epoch == shown.epoch) {
        let lost = lease.heard_lost(agent);
        let to_clone = lease.cloning.is_some()
            && lost <= call.sent
            && history.calls.iter().any(|c| c.heard == lost && c.answer == CallResult::WrongToken);
        if to_clone || lease.is_released_by(agent) {
            findings.breach(Check::Evidence, || {
                format!("{agent} claimed {lease} at {}, when it was no longer its own", call.sent)
            });
        }
    }
}

/// Even a cluster that does not wait grants nothing inside a window that it has been shown.
fn claims_are_kept_clear(loss: &HiddenLoss, leases: &Leases, findings: &mut Findings) {
    for (heard, claim) in &loss.claims {
        let end = claim.layout.round_up(claim.not_after);
        for lease in leases.all.iter().filter(|lease| !lease.is_adopted && lease.asked > *heard) {
            if lease.floor < end && lease.workers.iter().any(|id| claim.workers.contains(*id)) {
                findings.breach(Check::Overlap, || {
                    format!("{lease} starts inside a window that the table was shown at {heard}")
                });
            }
        }
    }
}

fn alarms_have_cause(history: &History, findings: &mut Findings) {
    let due = history.hidden_losses.iter().filter_map(|loss| match loss.kind {
        Kind::RollBack => Some((loss, FindingKind::RolledBack)),
        Kind::FalseFirstBoot => Some((loss, FindingKind::FalseFirstBoot)),
        _ => None,
    });
    for (at, kind) in &history.alarms {
        let has_cause =
            due.clone().any(|(loss, due)| due == *kind && is_in_force(history, loss, *at))
                || (*kind == FindingKind::LongerWait && history.lowered_limits);
        if !has_cause {
            findings.breach(Check::Evidence, || format!("a false alarm at {at}: {kind:?}"));
        }
    }
    let is_missed = |(loss, kind): &(&HiddenLoss, _)| {
        loss.by_evidence && !history.alarms.contains(&(loss.revealed, *kind))
    };
    for (loss, _) in due.filter(is_missed) {
        findings.breach(Check::Evidence, || {
            format!("the table heard of the {} at {}, and said nothing", loss.kind, loss.revealed)
        });
    }
}

/// Whether the cluster that followed `loss` still ran at `at`.
fn is_in_force(history: &History, loss: &HiddenLoss, at: Moment) -> bool {
    let is_its_end = |restore: &Moment| {
        *restore > loss.lost.end && !(loss.by_evidence && *restore == loss.revealed)
    };
    (loss.lost.end..=history.restores.iter().copied().find(is_its_end).unwrap_or(Moment::NEVER))
        .contains(&at)
}
