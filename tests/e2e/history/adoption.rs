//! Running services mint on through the loss of every disk.

use std::thread::sleep;
use std::time::Duration;

use flakelease_agent::{ErrorCode, Failure};

use super::reports::{assert_no_alarm, assert_waits};
use super::rig::{NARROW, Sidecar, agent, mint, time_of};
use crate::support::{Cluster, Load, Run, assert_distinct, now_ms, wait_for, wait_until};

#[test]
fn three_agents_mint_through_two_total_losses_and_repeat_nothing_of_a_fourth() {
    let mut cluster = Cluster::start_with(3, "--max-ttl 40s");
    cluster.cli(&format!("pool create orders {NARROW} --range 0-3 --independent")).run().ok();
    // It knows of no lease, so by itself it would give worker 0 to the fourth agent.
    cluster.cli("backup save backup").run().ok();
    let agents = [(); 3].map(|()| agent(&cluster, "orders", 40));
    let mut last = agents.each_ref().map(mint);
    let load = Load::on(&agents);

    let mut lost_at = 0;
    for losses in 1..=2 {
        lost_at = now_ms();
        cluster.lose_every_disk();
        cluster.cli("cluster init --restore backup").run().ok();
        for (agent, last) in agents.iter().zip(&mut last) {
            wait_until("an adoption", || agent.stats().adoptions == losses);
            let adopted = mint(agent);
            assert!(adopted.epoch > last.epoch && adopted.worker == last.worker);
            *last = adopted;
        }
    }

    let fourth = [agent(&cluster, "orders", 40)];
    let end_of_wait = assert_waits(&cluster.nodes[0]);
    sleep(Duration::from_millis(end_of_wait.saturating_sub(now_ms())));
    let first = mint(&fourth[0]);
    assert!(time_of(&fourth[0], first) >= lost_at + 40_000 + 3 * 5000);
    assert!(last.iter().all(|other| other.worker != first.worker && other.epoch < first.epoch));
    let late_load = Load::on(&fourth);
    sleep(Duration::from_secs(1));
    assert_distinct(&[late_load.finish(), load.finish()].concat());
    assert!(agents.iter().all(|agent| agent.stats().acquisitions == 1));
    assert_no_alarm(&cluster, &["earlier_agents", "backup_needed"]);
}

#[test]
fn with_a_ttl_raised_to_an_hour_a_service_outlives_every_disk_while_a_new_one_waits() {
    let mut cluster = Cluster::start(3);
    cluster.cli("cluster limits --max-ttl 1h --backup backup").run().ok();
    let mut service = Sidecar::start(cluster.cli("sidecar --ttl 1h"));
    let (before, mut load) = (wait_for("a lease", || service.epoch()), Load::on(&[]));
    service.add_to(&mut load);

    let lost_at = now_ms();
    cluster.lose_every_disk();
    cluster.cli("cluster init --restore backup").run().ok();
    let newcomer = agent(&cluster, "default", 3600);
    assert!(assert_waits(&cluster.nodes[0]) >= lost_at + 3_600_000 + 3 * 5000);
    let adoption = service.process.wait_for_log("adopted the lease");
    assert!(adoption.contains("workers=0"), "{adoption}");
    assert!(service.epoch() > Some(before));

    wait_until("the newcomer to be told to wait", || {
        matches!(newcomer.status().last_failure,
            Some(Failure::Refused(refusal)) if refusal.code == ErrorCode::NotYet)
    });
    assert!(newcomer.next_id().is_err());
    load.finish();
    assert_no_alarm(&cluster, &["earlier_agents"]);
}
