//! Moving a fleet with static worker IDs onto leases, while it goes on minting.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, UNIX_EPOCH};

use crate::support::{Cluster, Load, Run, flakelease, ids, wait_for, wait_until};
use flakelease_common::{Id, Layout};
use serde_json::{Value, json};
use snowflake::SnowflakeIdGenerator;

/// A member of the old fleet: the `rs-snowflake` crate with a fixed worker, minting in bursts.
struct OldWorker {
    ids: Arc<Mutex<Vec<u64>>>,
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl OldWorker {
    fn start(worker: i32, clock_ahead: Duration, burst: usize) -> Self {
        // An earlier origin gives the IDs that a fast clock would.
        let origin = UNIX_EPOCH + Duration::from_millis(Layout::TWITTER.origin().unix_ms());
        let mut generator = SnowflakeIdGenerator::with_epoch(0, worker, origin - clock_ahead);
        let mut old = Self { ids: Arc::default(), stop: Arc::default(), thread: None };
        let (ids, stop) = (Arc::clone(&old.ids), Arc::clone(&old.stop));
        old.thread = Some(thread::spawn(move || {
            while !stop.load(Ordering::Relaxed) {
                let minted = (0..burst).map(|_| generator.real_time_generate() as u64);
                ids.lock().unwrap().extend(minted);
                thread::sleep(Duration::from_millis(5));
            }
        }));
        wait_until("the old worker's first ID", || !old.ids().is_empty());
        old
    }

    fn ids(&self) -> Vec<u64> {
        self.ids.lock().unwrap().clone()
    }

    /// Waits until it has minted an ID above `id`, and returns that one.
    fn mint_past(&self, id: u64) -> u64 {
        wait_for("the old worker to go on", || self.ids().pop().filter(|last| *last > id))
    }

    fn retire(mut self) -> Vec<u64> {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap();
        self.ids()
    }
}

impl Drop for OldWorker {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

/// The exit code and the report of `audit`, given the IDs as a database would export them.
fn audit(ids: &[u64]) -> (Option<i32>, Value) {
    let mut csv = "total,id\n".to_owned();
    ids.iter().for_each(|id| writeln!(csv, "9.50,{id}").unwrap());
    let outcome = flakelease("audit --json").feed(csv);
    (outcome.code, serde_json::from_str(&outcome.stdout).expect(&outcome.stderr))
}

fn worker_of(id: u64) -> u32 {
    Layout::TWITTER.decode(Id::try_from(id).unwrap()).unwrap().worker.get()
}

fn whois(cluster: &Cluster, id: u64) -> Value {
    let outcome = cluster.cli(&format!("whois {id} --pool orders --json")).run();
    serde_json::from_str(&outcome.stdout).expect(&outcome.stderr)
}

#[test]
fn a_fleet_moves_over_while_it_mints_and_no_id_repeats() {
    let staying = [0, 2].map(|worker| OldWorker::start(worker, Duration::ZERO, 4));
    let leaving = OldWorker::start(1, Duration::from_secs(3), 4);

    // Find the workers in use, and keep them out of the pool.
    let (code, report) = audit(&[staying[0].ids(), staying[1].ids(), leaving.ids()].concat());
    assert_eq!((code, &report["reserve"]), (Some(0), &json!("0-2")));
    let reserve = report["reserve"].as_str().unwrap();
    let home = Cluster::start(3);
    home.cli(&format!("pool create orders --range 0-3 --reserve {reserve}")).run().ok();

    // Mint side by side. The one free worker is leased, and the reserved ones never are.
    let agent = |holder| home.agent().pool("orders").holder(holder).connect_blocking().unwrap();
    let first = agent("first");
    let load = Load::on(std::slice::from_ref(&first));
    assert_eq!(home.nodes[0].acquire("orders", json!({})).code(), "pool_exhausted");

    // Another region has a cluster, and a range, of its own.
    let abroad = Cluster::start(1);
    abroad.cli("pool create orders --range 512-1023").run().ok();
    abroad.cli("pool reserve orders 512-599").run().ok();
    let foreign = ids(&abroad.cli("mint -n 1000 --pool orders").run().ok());
    assert!(foreign.iter().all(|id| worker_of(*id) >= 600));

    // Hand over the worker whose clock was fast: its successor must wait out those IDs.
    let retired = leaving.retire();
    let last_retired = *retired.last().unwrap();
    let not_before = &audit(&retired).1["not_before_ms"];
    home.cli(&format!("pool unreserve orders 1 --not-before {not_before}")).run().ok();
    let second = agent("second");
    let inherited = second.next_fenced().unwrap();
    let inherited_id = u64::from(inherited.id);
    assert_eq!(inherited.worker.get(), 1);
    assert!(inherited_id > last_retired);
    let second_load = Load::on(std::slice::from_ref(&second));
    let still_old = staying[0].mint_past(inherited_id);
    staying[1].mint_past(inherited_id);

    let leased = whois(&home, inherited_id);
    assert_eq!((&leased["holder"], &leased["epoch"]), (&json!("second"), &json!(inherited.epoch)));
    assert_eq!(whois(&home, still_old)["entitlement"], "reserved");
    assert_eq!(whois(&home, last_retired)["entitlement"], "reserved");
    assert_eq!(whois(&home, foreign[0])["entitlement"], "no_lease");
    assert_eq!(whois(&abroad, foreign[0])["entitlement"], "leased");

    let new = [load.finish(), second_load.finish(), foreign, vec![inherited_id]].concat();
    let all = [new, retired, staying.map(OldWorker::retire).concat()].concat();
    let (code, report) = audit(&all);
    assert_eq!((code, &report["duplicates"]), (Some(0), &json!(0)), "{report}");
    assert_eq!(report["count"], all.len());
}

/// Shows that the test above could fail: the two generators do collide, and `audit` sees it.
#[test]
fn without_a_reservation_the_fleets_collide_and_audit_says_so() {
    let cluster = Cluster::start(1);
    cluster.cli("pool create orders --range 0").run().ok();
    let agent = cluster.agent().pool("orders").connect_blocking().unwrap();
    let old = OldWorker::start(0, Duration::ZERO, 300);
    let shared = wait_for("a collision", || {
        let mut batch = vec![Id::default(); 100_000];
        agent.fill(&mut batch).ok()?;
        old.ids().into_iter().find(|id| batch.binary_search(&Id::try_from(*id).unwrap()).is_ok())
    });
    let (code, report) = audit(&[old.retire(), vec![shared]].concat());
    assert_eq!(code, Some(1));
    assert_eq!(report["repeated"], json!([{"id": shared.to_string(), "count": 2}]));
}

#[test]
fn whois_remembers_32_past_leases_of_a_worker_and_admits_to_forgetting_the_rest() {
    let cluster = Cluster::start(1);
    cluster.cli("pool create orders --range 0").run().ok();
    let mint = |n| ids(&cluster.cli(&format!("mint --pool orders --holder job-{n}")).run().ok())[0];
    let minted: Vec<_> = (0..33).map(mint).collect();
    assert_eq!(whois(&cluster, minted[0])["entitlement"], "no_longer_known");
    assert_eq!(whois(&cluster, minted[1])["holder"], "job-1");
}
