//! Epochs rise in real-time order, and a closed lease stays closed.

use std::collections::BTreeMap;

use flakelease_common::Epoch;

use super::leases::Lease;
use super::{Check, Findings, Leases};
use crate::history::{Call, CallResult, History, Request};
use crate::moment::Moment;

pub(super) fn check(history: &History, leases: &Leases, findings: &mut Findings) {
    epochs_rise(&leases.all, findings);
    closed_is_final(history, leases, findings);
}

fn epochs_rise(leases: &[Lease], findings: &mut Findings) {
    let mut by_epoch = BTreeMap::new();
    // For each lease, the highest among it and those granted before it.
    let mut highest: Vec<&Lease> = Vec::new();
    for (index, lease) in leases.iter().enumerate() {
        let before = leases[..index].partition_point(|other| other.granted() < lease.asked);
        if let Some(twin) = by_epoch.insert(lease.epoch, lease) {
            findings.breach(Check::Epochs, || format!("{twin} and {lease} share an epoch"));
        } else if let Some(higher) = highest[..before].last().filter(|h| h.epoch > lease.epoch) {
            findings.breach(Check::Epochs, || format!("{lease} was asked for after {higher}"));
        }
        let so_far = highest.last().copied().filter(|other| other.epoch > lease.epoch);
        highest.push(so_far.unwrap_or(lease));
    }
}

fn closed_is_final(history: &History, leases: &Leases, findings: &mut Findings) {
    let mut closed = BTreeMap::<Epoch, (Moment, &str)>::new();
    let mut close = |epoch, at, how| {
        let earliest = closed.entry(epoch).or_insert((at, how));
        *earliest = (at, how).min(*earliest);
    };
    for call in history.calls.iter().filter(|call| call.answer == CallResult::Closed) {
        if let Some(epoch) = subject(call) {
            close(epoch, call.answered, "the cluster said so");
        }
    }
    for lease in &leases.all {
        if let Some(restore) = history.restores.iter().find(|at| **at > lease.granted()) {
            close(lease.epoch, *restore, "the cluster was restored");
        }
    }
    for mut indexes in leases.by_worker().into_values() {
        indexes.sort_by_key(|index| leases.all[*index].epoch);
        let mut regranted = Moment::NEVER;
        for lease in indexes.into_iter().rev().map(|index| &leases.all[index]) {
            close(lease.epoch, regranted, "one of its workers was granted again");
            regranted = regranted.min(lease.granted());
        }
    }

    for call in &history.calls {
        let (CallResult::Granted(_) | CallResult::Open, Some(epoch)) =
            (&call.answer, subject(call))
        else {
            continue;
        };
        if let Some((at, how)) = closed.get(&epoch).filter(|(at, _)| *at < call.sent) {
            findings.breach(Check::Closed, || {
                format!("lease {epoch} was closed by {at} ({how}), but open after {}", call.sent)
            });
        }
    }
}

/// The lease that a call's answer speaks of.
fn subject(call: &Call) -> Option<Epoch> {
    match (&call.answer, call.request) {
        (CallResult::Granted(grant), _) => Some(grant.epoch),
        (_, Request::Acquire { .. }) => None,
        (
            _,
            Request::Renew { epoch, .. }
            | Request::Release { epoch, .. }
            | Request::Revoke { epoch }
            | Request::Validate { epoch },
        ) => Some(epoch),
    }
}
