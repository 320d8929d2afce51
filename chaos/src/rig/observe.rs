//! Watches a node's table.

use std::sync::Mutex;

use flakelease_coordinator::simulation::{Apply, Finding, Op, Reply, wire};

use super::report::{ALARMS, Conditions, Decision, Report};
use crate::history::digest;
use crate::moment::Moment;
use crate::mutex::lock;
use crate::sabotage::Rules;
use crate::wrong;

/// A machine, as the process on it sees it.
pub(crate) trait Reporter: Send + Sync + 'static {
    fn now(&self) -> Moment;
    fn conditions(&self) -> Conditions;
    fn report(&self, report: Report);
}

/// Applies each command under `rules`, and reports a digest of the table after it.
pub(crate) fn reporting_rules(machine: impl Reporter, rules: Rules) -> Apply {
    // The index of the last command's entry, and below that the command's place in the entry.
    let last_position = Mutex::new(0);
    Box::new(move |entry, table, command| {
        let before = table.findings().to_vec();
        let outcome = wrong::table::apply(rules, table, command);
        let mut position = lock(&last_position);
        *position = (entry << 20).max(*position + 1);

        let news = table.findings().iter().filter(|finding| !before.contains(finding));
        let number = |new: &Finding| ALARMS.iter().position(|kind| *kind == new.kind);
        let alarms: Vec<_> = news.map(|new| number(new).expect("every kind is listed")).collect();
        let decision =
            (machine.conditions().reports_evidence || !alarms.is_empty()).then(|| Decision {
                at: machine.now(),
                now: command.now,
                started_table: matches!(command.op, Op::Init { .. }) && outcome.is_ok(),
                evidence: wire::evidence(&command.op).map(|evidence| evidence.to_header()),
                granted: match &outcome {
                    Ok(Reply::Lease(lease)) => Some((lease.epoch, lease.not_after)),
                    _ => None,
                },
                alarms,
            });
        let digest = digest((command, &*table));
        machine.report(Report::Applied { position: *position, digest, decision });
        outcome
    })
}
