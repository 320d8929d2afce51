//! At format 1, one log gives one table on both releases.
//!
//! A node makes a backup from its own copy of the table. So the backups of an old and of a new
//! member show whether they have applied each command alike.

use std::time::Duration;

use flakelease_agent::Agent;
use serde_json::{Value, json};

use super::Release::{New, Old};
use super::{ask, lead, unformed};
use crate::failover::wait_for_renewals;
use crate::support::{Cluster, Node, Run, TIME_LIMIT, http, now_ms, request, wait_for};

const OLD: usize = 0;
const NEW: usize = 1;
/// Short, so that leases lapse and the wait after a restore ends within the test.
const LIMITS: &str = "--max-ttl 1s --max-skew 1s";

/// The table in `node`'s backup: all but the time at which it was taken, and the checksum.
fn table(node: &Node) -> Vec<u8> {
    let bytes = wait_for("a backup", || {
        let answer = http().get(format!("{}/v1/backup", node.url())).send().ok()?;
        answer.error_for_status().ok()?.bytes().ok()
    });
    // The envelope of a backup of format 1, and bincode's mark for a number of 8 bytes.
    let timed = bytes.strip_prefix(b"FLKL\x01\x00B\xfd").expect("a backup of format 1");
    timed[8..timed.len() - 4].to_vec()
}

#[track_caller]
fn assert_one_table(cluster: &Cluster, after: &str) {
    // A command that was sent earlier may still be on its way.
    let (old, new) = wait_for("a table at rest", || {
        let [old, new, again] = [OLD, NEW, OLD].map(|node| table(&cluster.nodes[node]));
        (old == again).then_some((old, new))
    });
    assert_eq!(old, new, "the tables differ after {after}");
}

/// Sends commands through one node, and compares the tables after each.
struct Driver<'a> {
    cluster: &'a Cluster,
    through: usize,
}

impl Driver<'_> {
    /// Demands an answer with the error `code`, which is empty for a success. The request is sent
    /// again after a refusal that passes with time. `body` is given the time.
    #[track_caller]
    fn expect(&self, code: &str, route: &str, body: impl Fn(u64) -> Value) -> Value {
        let (method, path) = route.split_once(' ').unwrap();
        let url = format!("{}/v1/pools{path}", self.cluster.nodes[self.through].url());
        let passing = ["not_yet", "pool_exhausted", "clock_skew", "unavailable"];
        let answer = wait_for(&format!("{code:?} from {route}"), || {
            let answer = request(method, &url, body(now_ms()));
            assert_one_table(self.cluster, &format!("{route}: {answer:?}"));
            Some(answer).filter(|answer| answer.code() == code || !passing.contains(&answer.code()))
        });
        assert_eq!((answer.code(), answer.is_ok()), (code, code.is_empty()), "{route}: {answer:?}");
        answer.body
    }

    /// Every command but `init`, both granted and refused, in a new pool.
    fn every_command(&self, pool: &str) {
        let token = |number: u8| format!("{number:032x}");
        let ask = |number, workers: u32| move |now| json!({"token": token(number), "now_ms": now, "workers": workers, "holder": "é"});
        let renewal = |number| move |now| json!({"token": token(number), "now_ms": now});
        let nothing = |_| Value::Null;
        let acquire = format!("POST /{pool}/leases");
        let on = |lease: &Value, action| format!("POST /{pool}/leases/{}/{action}", lease["epoch"]);
        let create = |tick_ms: u64| {
            let fields = "time:41,worker:10,sequence:12";
            let layout = json!({"fields": fields, "tick_ms": tick_ms, "origin_ms": 0});
            move |_| json!({"name": pool, "layout": layout, "range": "0-3", "reserve": "3"})
        };

        self.expect("", "POST ", create(10));
        self.expect("conflict", "POST ", create(100));

        let first = self.expect("", &acquire, ask(1, 2));
        assert_eq!(self.expect("", &acquire, ask(1, 2)), first);
        self.expect("invalid_request", &acquire, ask(2, 5));
        self.expect("pool_exhausted", &acquire, ask(2, 4));
        self.expect("clock_skew", &acquire, |now| ask(2, 1)(now + 3_600_000));
        self.expect("", &on(&first, "renew"), renewal(1));
        self.expect("wrong_token", &on(&first, "renew"), renewal(2));
        self.expect(
            "",
            &on(&first, "release"),
            |_| json!({"token": token(1), "last_used_ms": first["not_before_ms"]}),
        );
        self.expect("lease_closed", &on(&first, "renew"), renewal(1));

        let unused = self.expect("", &acquire, ask(3, 1));
        self.expect(
            "",
            &on(&unused, "release"),
            |_| json!({"token": token(3), "last_used_ms": null}),
        );

        // The second of these takes the first one's workers, once it has lapsed.
        let lapsed = self.expect("", &acquire, ask(4, 3));
        let taker = self.expect("", &acquire, ask(5, 2));
        self.expect("lease_closed", &on(&lapsed, "renew"), renewal(4));
        self.expect("", &format!("DELETE /{pool}/leases/{}", taker["epoch"]), nothing);

        self.expect("", &format!("POST /{pool}/reserve"), |_| json!({"workers": "0-1"}));
        let unreserve = |now| json!({"workers": "1,3", "not_before_ms": now});
        self.expect("", &format!("POST /{pool}/unreserve"), unreserve);

        // A deleted pool leaves its ceiling, layout and reservations to the next of its name.
        self.expect("", &acquire, ask(6, 1));
        self.expect("", &format!("DELETE /{pool}"), nothing);
        self.expect("unknown_pool", &acquire, ask(7, 1));
        self.expect("conflict", "POST ", create(100));
        self.expect("", "POST ", create(10));
        self.expect("", &acquire, ask(7, 1));
    }

    /// A whole lease of each release's agent, with all that it sends beside the request's body.
    fn real_agents(&self) {
        let builder = Agent::builder([self.cluster.nodes[self.through].url()]);
        let builder = builder.ttl(Duration::from_secs(1)).connect_timeout(TIME_LIMIT);
        let agent = [builder.connect_blocking().unwrap()];
        wait_for_renewals(&agent);
        wait_for_renewals(&agent);
        agent[0].shutdown_blocking();
        assert_one_table(self.cluster, "a new agent's lease");
        wait_for("an old agent's IDs", || {
            Old.cli(self.cluster, "mint").run().code.filter(|c| *c == 0)
        });
        assert_one_table(self.cluster, "an old agent's lease");
    }
}

/// A mixed cluster, whose node `through` has taken `cluster init` with `flags`.
fn mixed(through: usize, flags: &str) -> Cluster {
    let cluster = unformed(&[Old, New, New], "");
    let mut endpoints = cluster.endpoints();
    endpoints.swap(0, through);
    let init = format!("cluster init {flags} {LIMITS} --endpoints {}", endpoints.join(","));
    [Old, New][through].cli(&cluster, &init).run().ok();
    assert_one_table(&cluster, &init);
    cluster
}

/// The node `through` takes every command, and forwards it to the other release's.
fn one_log_gives_one_table(through: usize, leader: usize) {
    let mut cluster = mixed(through, "--first-boot");
    lead(&cluster, leader);
    let driver = Driver { cluster: &cluster, through };
    driver.every_command("orders");
    driver.real_agents();
    ask(&cluster, through, "backup save backup").run().ok();
    cluster.kill_all();

    for flags in [&format!("--restore {}", cluster.dir().join("backup").display()), ""] {
        let successor = mixed(through, flags);
        lead(&successor, leader);
        Driver { cluster: &successor, through }.every_command("invoices");
    }
}

#[test]
#[ignore = "needs the released binary: run .ci/upgrade"]
fn one_log_gives_one_table_under_an_old_leader() {
    one_log_gives_one_table(NEW, OLD);
}

#[test]
#[ignore = "needs the released binary: run .ci/upgrade"]
fn one_log_gives_one_table_under_a_new_leader() {
    one_log_gives_one_table(OLD, NEW);
}
