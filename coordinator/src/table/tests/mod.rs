mod adoption;
mod bounds;
mod counters;
mod evidence;
mod limits;
mod pools;
mod properties;
mod reports;
mod safeguards;
mod tokens;

use std::sync::Arc;

use flakelease_common::protocol::{Acquire, Release, Renew};
use flakelease_common::{Id, Lease, Token, WorkerId};

use super::restore::DEFAULT_POOL;
use super::*;
use crate::api::Entitlement;

const T0: u64 = 1_800_000_000_000;
const POOL: &str = "p";
const LIMITS: Limits =
    Limits { max_ttl: Duration::from_secs(10), max_skew: Duration::from_millis(500) };

/// Every rule but this one, if any.
#[derive(Clone, Copy, Debug)]
struct Without(Option<Safeguard>);

impl Safeguards for Without {
    fn keeps(self, rule: Safeguard) -> bool {
        self.0 != Some(rule)
    }
}

fn at(ms: u64) -> WallTime {
    WallTime::from_unix_ms(T0 + ms)
}

fn set(text: &str) -> WorkerSet {
    text.parse().unwrap()
}

/// A table with one pool, and a clock that counts from `T0`. Each lease's token is its holder.
#[derive(Clone, Debug)]
struct Rig {
    table: Table,
    rules: Without,
    now: u64,
    format: Format,
    /// How many IDs of clusters, lineages and terms have been drawn.
    drawn: u64,
}

impl Rig {
    fn new(workers: &str) -> Self {
        Self::with(Without(None), Layout::TWITTER, workers)
    }

    fn with(rules: Without, layout: Layout, workers: &str) -> Self {
        Self::at_format(Format::LATEST, rules, layout, workers)
    }

    fn at_format(format: Format, rules: Without, layout: Layout, workers: &str) -> Self {
        let mut rig = Self { table: Table::default(), rules, now: 0, format, drawn: 0 };
        rig.wipe();
        rig.run(Op::init(LIMITS, Start::FirstBoot)).unwrap();
        rig.run(Op::DeletePool { name: DEFAULT_POOL.into() }).unwrap();
        rig.create(layout, workers).unwrap();
        rig
    }

    fn run(&mut self, op: Op) -> Outcome {
        self.table.apply(self.rules, &Command { now: at(self.now), op })
    }

    fn lease(&mut self, op: Op) -> Result<Lease, ApiError> {
        self.run(op).map(|reply| match reply {
            Reply::Lease(lease) => lease,
            other => panic!("{other:?}"),
        })
    }

    fn create(&mut self, layout: Layout, workers: &str) -> Outcome {
        let (range, reserve) = (Some(set(workers)), WorkerSet::default());
        self.run(Op::create_pool(POOL.into(), layout, range, reserve))
    }

    /// Asks for a lease of one second.
    fn acquire(&mut self, token: u128, workers: u32, agent_now: u64) -> Result<Lease, ApiError> {
        let mut body = Acquire::new(Token::from_bits(token), at(agent_now));
        (body.holder, body.workers, body.ttl_ms) =
            (Some(token.to_string()), Some(workers), Some(1000));
        self.lease(Op::acquire(POOL.into(), body))
    }

    fn renew(&mut self, lease: &Lease, agent_now: u64) -> Result<Lease, ApiError> {
        self.lease(Op::renew(POOL.into(), lease.epoch, Renew::new(token(lease), at(agent_now))))
    }

    fn release(&mut self, lease: &Lease, last_used: Option<u64>) -> Outcome {
        self.run(Op::release(
            POOL.into(),
            lease.epoch,
            Release::new(token(lease), last_used.map(at)),
        ))
    }

    fn revoke(&mut self, lease: &Lease) -> Outcome {
        self.run(Op::Revoke { pool: POOL.into(), epoch: lease.epoch })
    }

    fn is_open(&self, lease: &Lease) -> bool {
        self.table.is_open(POOL, lease.epoch).unwrap()
    }

    fn backup(&self) -> Start {
        Start::Backup { table: Arc::new(self.table.clone()), taken_at: at(self.now) }
    }

    fn restore(&mut self, start: Start) {
        self.wipe();
        self.run(Op::init(LIMITS, start)).unwrap();
    }

    /// Founds another cluster, whose table is yet to start.
    fn wipe(&mut self) {
        self.table = Table::default();
        if self.format > Format::V1 {
            self.drawn += 1;
            self.run(Op::Upgrade { to: self.format, cluster: self.drawn, lineage: self.drawn })
                .unwrap();
            self.elect();
        }
    }

    fn elect(&mut self) {
        self.drawn += 1;
        self.run(Op::BeginTerm { id: self.drawn }).unwrap();
    }

    /// Puts the data folders back from a copy.
    fn roll_back(&mut self, copy: &Table) {
        self.table = copy.clone();
        self.elect();
    }

    /// A lease of the longest TTL, and the evidence that its holder has.
    fn hold(&mut self, token: u128, agent_now: u64) -> (Lease, Evidence) {
        let mut body = Acquire::new(Token::from_bits(token), at(agent_now));
        let max_ttl = self.table.limits().unwrap().max_ttl;
        (body.holder, body.ttl_ms) = (Some(token.to_string()), Some(max_ttl.as_millis() as u64));
        let lease = self.lease(Op::acquire(POOL.into(), body)).unwrap();
        self.stamped(lease)
    }

    fn stamped(&self, lease: Lease) -> (Lease, Evidence) {
        let (stamp, window) = (self.table.stamp(at(self.now)).unwrap(), Some((&lease).into()));
        let evidence = Evidence { stamp, epoch: lease.epoch, window };
        (lease, evidence)
    }

    /// Renews at the cluster's time, with evidence.
    fn show(&mut self, (lease, evidence): &(Lease, Evidence)) -> Result<Lease, ApiError> {
        let op = Op::renew(POOL.into(), lease.epoch, Renew::new(token(lease), at(self.now)));
        self.lease(op.with_evidence(Some(evidence.clone())))
    }

    fn findings(&self) -> Vec<FindingKind> {
        self.table.findings().iter().map(|finding| finding.kind).collect()
    }

    fn whois(&self, worker: u32, ms: u64) -> (Entitlement, Option<Epoch>) {
        let layout = self.table.pools[POOL].layout;
        let id: Id = layout.encode(layout.round_down(at(ms)), WorkerId::new(worker), 0).unwrap();
        let whois = self.table.whois(POOL, id).unwrap();
        (whois.entitlement, whois.epoch)
    }
}

/// A scenario returns whether the table held. It must hold as shipped.
fn holds(workers: &str, scenario: fn(Rig) -> bool) {
    assert!(scenario(Rig::new(workers)), "the shipped table fails");
}

/// It must also fail with its one safeguard removed, which shows that it tests what it claims to.
fn needs(rule: Safeguard, workers: &str, scenario: fn(Rig) -> bool) {
    holds(workers, scenario);
    let sabotaged = Rig::with(Without(Some(rule)), Layout::TWITTER, workers);
    assert!(!scenario(sabotaged), "the scenario does not need {rule:?}");
}

fn token(lease: &Lease) -> Token {
    Token::from_bits(lease.holder.parse().unwrap())
}

fn code<T: std::fmt::Debug>(outcome: Result<T, ApiError>) -> ErrorCode {
    outcome.unwrap_err().code
}
