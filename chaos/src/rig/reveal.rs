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
        // What was decided before the evidence came may have been answered only after it.
        let straddling = history.calls.iter_mut().filter(|call| {
            (loss.lost.end..loss.revealed).contains(&call.sent) && call.answered >= loss.revealed
        });
        let just_before = Moment(loss.revealed.0 - 1);
        for call in straddling {
            let decided = match &call.answer {
                CallResult::Granted(grant) => {
                    let mut made = unaware_grants.iter();
                    made.find(|(it, _)| *it == (grant.epoch, grant.ceiling)).map(|(_, at)| *at)
                }
                // A read leaves no trace in the log, and may be of any moment since it was sent.
                CallResult::Open => Some(just_before),
                _ => None,
            };
            if let Some(decided) = decided {
                call.answered = decided.clamp(call.sent, just_before);
            }
        }
        history.hidden_losses.push(loss);
    }
}

#[cfg(test)]
mod tests {
    use flakelease_common::Epoch;

    use super::*;
    use crate::history::{Call, Request};

    #[test]
    fn only_a_read_that_was_sent_before_the_evidence_can_count_as_unaware() {
        let (stamp, epoch) = (Stamp("lost".into()), Epoch::new(1));
        let evidence = Evidence { stamp: stamp.clone(), epoch, window: None }.to_header();
        let decision = Decision {
            at: Moment(50),
            now: WallTime::default(),
            started_table: false,
            evidence: Some(evidence),
            granted: None,
            alarms: Vec::new(),
        };
        let read = |sent| Call {
            answer: CallResult::Open,
            answered: Moment(60),
            ..Call::new(Request::Validate { epoch }, Moment(sent))
        };
        let mut history = History { calls: vec![read(40), read(55)], ..History::default() };
        let loss = HiddenLoss {
            kind: Kind::RollBack,
            lost: Moment(10)..Moment(20),
            epochs: epoch..epoch,
            revealed: Moment::NEVER,
            by_evidence: false,
            claims: Vec::new(),
        };
        let pending = Pending { loss, telling_since: Moment(10), heard_within: None };
        pending.settle(
            [&decision].into_iter(),
            &[(stamp, Moment(15))].into(),
            Moment(99),
            &mut history,
        );
        assert_eq!(history.restores, [Moment(50)]);
        assert_eq!(
            [history.calls[0].answered, history.calls[1].answered],
            [Moment(49), Moment(60)]
        );
    }
}
