//! The unmodified binary, with its wall clock stepped under it by libfaketime.

use serde_json::Value;

use crate::support::{
    Answer, Cluster, FakeClock, Process, Run, assert_rising, free_address, now_ms, request,
    wait_for, wait_until,
};

const YEAR: i64 = 365 * 86_400;

struct Sidecar {
    process: Process,
    url: String,
}

impl Sidecar {
    fn start(cluster: &Cluster, clock: &FakeClock) -> Self {
        let address = free_address();
        let command = cluster.cli(&format!("sidecar --pool one --ttl 2s --listen {address}"));
        let url = format!("http://{address}/v1/ids?count=100");
        let process = clock.given_to(command).start();
        clock.clean_up_after(&process);
        Self { process, url }
    }

    /// Keeps whatever IDs it is given.
    fn ask(&self, ids: &mut Vec<u64>) -> Answer {
        let answer = request("GET", &self.url, Value::Null);
        let minted = answer.body["ids"].as_array().into_iter().flatten();
        ids.extend(minted.map(|id| id.as_str().unwrap().parse::<u64>().unwrap()));
        answer
    }

    fn mints(&self, ids: &mut Vec<u64>) {
        wait_until("the sidecar mints", || self.ask(ids).is_ok());
    }
}

/// With a pool of one worker, so that every lease is on the same one.
fn cluster() -> Cluster {
    let cluster = Cluster::start_with(3, "--max-ttl 2s --max-skew 3s");
    cluster.cli("pool create one --range 0").run().ok();
    cluster
}

#[test]
#[ignore = "needs libfaketime: see .ci/chaos"]
fn a_sidecar_halts_and_resumes_as_its_clock_is_stepped() {
    let cluster = cluster();
    let (clock, ids) = (FakeClock::ahead_by(0), &mut Vec::new());
    let mut sidecar = Sidecar::start(&cluster, &clock);
    sidecar.mints(ids);
    for (step, codes) in [(-YEAR, ["clock_behind", "lease_lost"]), (YEAR, ["lease_lost"; 2])] {
        clock.set(step);
        let refusal = sidecar.ask(ids);
        assert!(refusal.status == 503 && codes.contains(&refusal.code()), "{refusal:?}");
        clock.set(0);
        sidecar.mints(ids);
    }

    // Within the skew that the cluster allows, where only the last tick minted can stop it.
    clock.set(-1);
    sidecar.mints(ids);

    // A restart in the past, which makes an ordinary lease repeat its IDs.
    clock.set(1);
    sidecar.mints(ids);
    sidecar.process.terminate().ok();
    clock.set(-2);
    sidecar = Sidecar::start(&cluster, &clock);
    sidecar.mints(ids);

    sidecar.process.kill();
    Sidecar::start(&cluster, &clock).mints(ids);
    assert_rising(ids);
}

#[test]
#[ignore = "needs libfaketime: see .ci/chaos"]
fn a_leader_whose_clock_is_a_year_out_still_grants_by_the_true_time() {
    let mut cluster = Cluster::start(3);
    let clock = FakeClock::ahead_by(0);
    cluster.node(0).terminate();
    clock.start(cluster.node(0));

    for step in [YEAR, -YEAR] {
        clock.set(step);
        wait_until("n0 leads, and its clock is seen to be wrong", || {
            cluster.cli("member lead n0").run();
            let status = cluster.status();
            let n0 = status["members"].as_array().unwrap().iter().find(|m| m["name"] == "n0");
            let offset = n0.and_then(|n0| n0["clock_offset_ms"].as_i64()).unwrap_or_default();
            status["leader"] == "n0" && (offset / 1000 - step).abs() < 60
        });
        let ask =
            |now: u64| cluster.nodes[0].acquire("default", serde_json::json!({"now_ms": now}));
        wait_for("a grant at the true time", || Some(ask(now_ms())).filter(Answer::is_ok));
        let in_step_with_n0 = now_ms().saturating_add_signed(step * 1000);
        wait_until("a refusal of n0's time", || {
            let answer = ask(in_step_with_n0);
            assert!(!answer.is_ok(), "{answer:?}");
            answer.code() == "clock_skew"
        });
    }
}
