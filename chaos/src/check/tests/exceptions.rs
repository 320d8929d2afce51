//! What the guarantees allow after a fault that can only be detected, and no more than that.

use flakelease_coordinator::simulation::FindingKind;

use super::*;

const C: AgentId = AgentId { slot: 2, life: 0 };

/// B's grant is lost in a forced first boot at 220, and a restore follows at `revealed`.
fn with_hidden_loss(revealed: u64) -> History {
    let mut history = innocent();
    history.hidden_losses.push(HiddenLoss {
        kind: Kind::ForcedFirstBoot,
        lost: at(0)..at(220),
        epochs: Epoch::new(1)..Epoch::new(3),
        revealed: at(revealed),
        by_evidence: false,
        claims: Vec::new(),
    });
    history
}

#[test]
fn a_lost_window_may_be_granted_again_only_before_the_loss_is_revealed() {
    let repeat = |revealed| {
        let mut history = with_hidden_loss(revealed);
        history.grant(230, C, 3, 230, 330);
        for agent in [B, C] {
            history.mint(240, agent, 0, 240, &[id(240, 0)]);
        }
        let findings = check(&history);
        (history.failed(), findings.duplicates, findings.unpreventable)
    };
    assert_eq!(repeat(235), (vec![], 0, 1));
    assert_eq!(repeat(225), (vec![Unique, Overlap], 1, 0));
}

#[test]
fn a_hidden_loss_excuses_no_overlap_inside_one_history() {
    let mut history = with_hidden_loss(900);
    history.grant(400, A, 3, 400, 500);
    history.grant(450, C, 4, 450, 550);
    assert_eq!(history.failed(), [Overlap]);
}

#[test]
fn a_lost_lease_with_a_higher_epoch_closes_no_later_one() {
    let mut history = with_hidden_loss(900);
    history.validate(50, 1, CallResult::Open);
    history.grant(400, C, 1, 400, 500);
    history.validate(410, 1, CallResult::Open);
    assert_eq!(history.failed(), []);
    history.validate(210, 1, CallResult::Open);
    assert_eq!(history.failed(), [Closed]);
}

#[test]
fn clones_may_repeat_an_id_only_inside_the_window_that_they_shared() {
    let repeat_at = |tick| {
        guilty(|h| {
            h.clones.push(Cloning { twins: [B, C], at: at(220), clock: wall(200) });
            let renew = Request::Renew { epoch: Epoch::new(2), token: token(B), next: None };
            h.call(250, renew, granted(2, 200, 350));
            for agent in [B, C] {
                h.mint(tick, agent, 0, tick, &[id(tick, 0)]);
            }
        })
    };
    assert_eq!((repeat_at(299), repeat_at(300)), (vec![], vec![Unique, Clones]));
}

#[test]
fn an_adoption_may_repeat_an_epoch_only_after_two_restores_within_two_skews() {
    let second_restore_at = |ms| {
        guilty(|h| {
            h.max_skew = Duration::from_millis(10);
            let on_worker_1 = |epoch| match granted(epoch, 200, 300) {
                CallResult::Granted(grant) => {
                    CallResult::Granted(Grant { workers: vec![WorkerId::new(1)], ..grant })
                }
                other => other,
            };
            let renew = |agent, epoch| Request::Renew {
                epoch: Epoch::new(epoch),
                token: token(agent),
                next: None,
            };
            let acquire = Request::Acquire { agent: C, token: token(C), now: wall(200) };
            h.call(205, acquire, on_worker_1(3));
            h.restores.extend([at(220), at(ms)]);
            h.call(225, renew(B, 2), granted(9, 200, 300));
            h.call(250, renew(C, 3), on_worker_1(9));
        })
    };
    assert_eq!((second_restore_at(240), second_restore_at(241)), (vec![], vec![Epochs, Closed]));
}

#[test]
fn an_agent_may_be_adopted_lower_the_second_time_only_if_it_never_heard_of_the_first() {
    let after_showing = |epoch| {
        guilty(|h| {
            h.max_skew = Duration::from_millis(10);
            h.restores.extend([at(220), at(240)]);
            let renew =
                |epoch| Request::Renew { epoch: Epoch::new(epoch), token: token(B), next: None };
            h.call(225, renew(2), granted(9, 200, 300));
            h.call(230, renew(epoch), CallResult::Unknown);
            h.calls.last_mut().unwrap().evidence =
                Some(Shown { epoch: Epoch::new(epoch), ceiling: None });
            h.call(
                250,
                Request::Renew { epoch: Epoch::new(2), token: token(B), next: Some(token(C)) },
                granted(8, 200, 300),
            );
        })
    };
    assert_eq!((after_showing(2), after_showing(9)), (vec![], vec![Epochs, Closed]));
}

#[test]
fn an_alarm_needs_a_cause_and_evidence_needs_its_alarm() {
    assert_eq!(guilty(|h| h.alarms.push((at(250), FindingKind::RolledBack))), [Evidence]);
    let mut history = with_hidden_loss(250);
    let loss = &mut history.hidden_losses[0];
    (loss.kind, loss.by_evidence) = (Kind::RollBack, true);
    assert_eq!(history.failed(), [Evidence]);
    history.alarms.push((at(250), FindingKind::RolledBack));
    assert_eq!(history.failed(), []);
}

#[test]
fn a_window_must_keep_off_a_reservation() {
    let reserved = |from, to| {
        guilty(|h| h.reservations.push((WorkerId::new(0), Tick::new(from)..Tick::new(to))))
    };
    assert_eq!((reserved(100, 200), reserved(100, 201)), (vec![], vec![Overlap]));
}
