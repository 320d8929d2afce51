use super::*;
use crate::check::Verdict;
use crate::sabotage::SABOTAGES;

#[test]
fn two_thousand_seeds_pass_with_every_kind_of_fault() {
    let Series { findings, seeds, failed } = run(1..=2000, Rules::default(), || ());
    assert_eq!(findings.verdict(), Verdict::Pass, "seed {failed:?}: {findings:#?}");
    assert_eq!((seeds, findings.faults.len()), (2000, 29));
    assert!(findings.handovers > 10_000, "{findings:#?}");
}

#[test]
fn the_same_seed_gives_the_same_history() {
    for seed in 0..10 {
        assert!(simulate(seed, Rules::default()) == simulate(seed, Rules::default()));
        assert!(simulate(seed, Rules::default()) != simulate(seed + 1, Rules::default()));
    }
}

#[test]
fn each_sabotage_is_caught_by_its_own_check() {
    let missed = SABOTAGES.iter().filter(|sabotage| {
        let rules = Rules(Some(sabotage));
        !(1..=2000).any(|seed| rules.is_settled_by(&check(&simulate(seed, rules))))
    });
    assert_eq!(missed.map(|sabotage| sabotage.name).collect::<Vec<_>>(), [""; 0]);
}
