//! Works out when a table first had evidence of a lost history. Pure.
//!
//! It goes by when each stamp was given, and so owes nothing to the table's own judgement.

use std::collections::HashMap;
use std::time::Duration;

use flakelease_common::WallTime;
use flakelease_common::evidence::{Evidence, Stamp};

use super::report::Decision;
use crate::history::{CallResult, HiddenLoss, History};
use crate::moment::Moment;
use crate::plan::Kind;

/// A loss that the running cluster was not told of.
#[derive(Debug)]
pub(super) struct Pending {
    pub loss: HiddenLoss,
    /// A stamp shows the loss if it was given no earlier than this.
    pub telling_since: Moment,
    /// And, if this is set, if it is heard within this long of the table's start.
    pub heard_within: Option<Duration>,
}

impl Pending {
    /// Enters the loss in the history, once the cluster that followed it has ended too.
    pub(super) fn settle<'a>(
        self,
        decisions: impl Iterator<Item = &'a Decision>,
        stamps: &HashMap<Stamp, Moment>,
        ended: Moment,
        history: &mut History,
    ) {
        let Self { mut loss, telling_since, heard_within } = self;
        let (mut until, mut unaware_grants) = (None::<WallTime>, Vec::new());
        loss.revealed = ended;
        for decision in decisions {
            if decision.started_table {
                until = until.or(heard_within.map(|span| decision.now + span));
            }
            let evidence = decision.evidence.as_ref().map(|json| serde_json::from_str(json));
            if let Some(Ok(Evidence { stamp, window, .. })) = evidence
                && (telling_since..loss.lost.end)
                    .contains(&stamps.get(&stamp).copied().unwrap_or_default())
            {
                if let Some(claim) = window.filter(|claim| claim.layout == history.layout)
                    && loss.claims.iter().all(|(_, known)| *known != claim)
                {
                    loss.claims.push((decision.at, claim));
                }
                let is_in_time = heard_within.is_none() || Some(decision.now) < until;
                if is_in_time {
                    (loss.revealed, loss.by_evidence) = (decision.at, true);
                    break;
                }
            }
            unaware_grants.extend(decision.granted.map(|grant| (grant, decision.at)));
        }
        if loss.by_evidence && loss.kind != Kind::LostLimits {
            history.restores.push(loss.revealed);
        }
        // A grant from before the evidence may have been answered only after it.
        let straddling = history.calls.iter_mut().filter(|call| {
            (loss.lost.end..loss.revealed).contains(&call.sent) && call.answered >= loss.revealed
        });
        for call in straddling {
            if let CallResult::Granted(grant) = &call.answer
                && let Some((_, decided)) =
                    unaware_grants.iter().find(|(made, _)| *made == (grant.epoch, grant.ceiling))
            {
                call.answered = call.sent.max(*decided).min(Moment(loss.revealed.0 - 1));
            }
        }
        history.hidden_losses.push(loss);
    }
}
