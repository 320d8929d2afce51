//! Wrong lease rules, built around the shipped table.

use flakelease_common::protocol::ErrorCode;
use flakelease_common::safeguard::{Safeguard, Safeguards};
use flakelease_coordinator::simulation::{Command, Op, Outcome, Reply, Table, tamper};

/// Applies a command, wrongly if `rules` lacks a safeguard of the table.
pub(crate) fn apply(rules: impl Safeguards, table: &mut Table, command: &Command) -> Outcome {
    let lacks = |rule| !rules.keeps(rule);
    if matches!(command.op, Op::Acquire { .. }) && lacks(Safeguard::RaiseEpoch) {
        tamper::reuse_closed_epoch(table);
    }
    let outcome = table.apply(rules, command);
    let was_closed = outcome.as_ref().is_err_and(|error| error.code == ErrorCode::LeaseClosed);
    let wrong = match &command.op {
        // Extends a closed lease, as if it were open.
        Op::Renew { pool, epoch, agent_now, .. } if was_closed && lacks(Safeguard::RenewOpen) => {
            tamper::lease(table, pool, *epoch).map(|mut lease| {
                let ceiling = lease.layout.round_down(*agent_now + lease.ttl());
                lease.not_after = lease.layout.time_of(ceiling);
                Reply::Lease(lease)
            })
        }
        // Lowers the ceilings of workers that may have another holder by now.
        Op::Release { pool, epoch, .. } if was_closed && lacks(Safeguard::ReleaseOpen) => {
            tamper::lease(table, pool, *epoch).map(|lease| {
                tamper::set_ceilings(table, &lease, lease.not_after);
                Reply::Closed(1)
            })
        }
        // Hands the window out again, while its holder may still be minting.
        Op::Revoke { pool, epoch }
            if outcome == Ok(Reply::Closed(1)) && lacks(Safeguard::RevokeKeepsCeiling) =>
        {
            tamper::lease(table, pool, *epoch).map(|lease| {
                tamper::set_ceilings(table, &lease, lease.not_before);
                Reply::Closed(1)
            })
        }
        _ => None,
    };
    wrong.map_or(outcome, Ok)
}
