//! The types of format 1. **Never change them**: users' disks and older nodes hold their bytes.
//!
//! They are made of plain numbers and strings, so that no change elsewhere can reach them. Times
//! are Unix milliseconds, and a set of workers is its text, such as `0-299,512`. The live types of
//! the same names say what the fields mean.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

macro_rules! stored {
    ($($item:item)*) => {$(#[derive(Serialize, Deserialize)] $item)*};
}

// The table.
stored! {
    pub(crate) struct Table {
        pub limits: Option<Limits>,
        pub epoch: u64,
        pub not_before: u64,
        pub gaps: Vec<Range<u64>>,
        pub pools: BTreeMap<String, Pool>,
        pub deleted: BTreeMap<String, Remains>,
    }
    pub(crate) struct Limits { pub max_ttl: Duration, pub max_skew: Duration }
    pub(crate) struct Layout { pub fields: String, pub tick_ms: u64, pub origin_ms: u64 }
    pub(crate) struct Pool {
        pub name: String,
        pub layout: Layout,
        pub workers: BTreeMap<u32, Worker>,
        pub leases: BTreeMap<u64, Grant>,
        pub inherited: Option<Remains>,
    }
    pub(crate) struct Worker { pub ceiling: u64, pub state: State, pub history: History }
    pub(crate) enum State { Free, Held(u64), Reserved }
    pub(crate) struct History { pub records: Vec<PastWindow>, pub known_from: u64 }
    pub(crate) struct PastWindow { pub owner: Owner, pub floor: u64, pub ceiling: u64 }
    pub(crate) enum Owner { Lease { epoch: u64, holder: Arc<str> }, Reservation }
    pub(crate) struct Grant {
        pub token: [u8; 16],
        pub holder: Arc<str>,
        pub workers: Vec<u32>,
        pub floor: u64,
        pub ceiling: u64,
        pub ttl: Duration,
    }
    pub(crate) struct Remains { pub layout: Layout, pub ceiling: u64, pub reserved: String }
}

// Commands, and their replies.
stored! {
    pub(crate) struct Command { pub now: u64, pub op: Op }
    pub(crate) enum Op {
        Init { limits: Limits, start: Start },
        Acquire {
            pool: String,
            token: [u8; 16],
            holder: String,
            workers: u32,
            ttl: Option<Duration>,
            agent_now: u64,
        },
        Renew { pool: String, epoch: u64, token: [u8; 16], agent_now: u64 },
        Release { pool: String, epoch: u64, token: [u8; 16], last_used: Option<u64> },
        Revoke { pool: String, epoch: u64 },
        CreatePool { name: String, layout: Layout, range: Option<String>, reserve: String },
        DeletePool { name: String },
        Reserve { pool: String, workers: String },
        Unreserve { pool: String, workers: String, not_before: u64 },
    }
    pub(crate) enum Start { FirstBoot, NoBackup, Backup { table: Table, taken_at: u64 } }
    pub(crate) enum Reply { Lease(Lease), Closed(u64) }
    pub(crate) struct Lease {
        pub pool: String,
        pub epoch: u64,
        pub workers: Vec<u32>,
        pub holder: String,
        pub not_before: u64,
        pub not_after: u64,
        pub ttl_ms: u64,
        pub layout: Layout,
    }
}

// The data folder, and backups.
stored! {
    pub(crate) struct Identity {
        pub node: u64,
        pub name: String,
        pub cluster: Option<u64>,
        pub retired: bool,
    }
    pub(crate) struct LogId { pub term: u64, pub leader: u64, pub index: u64 }
    pub(crate) struct Vote { pub term: u64, pub leader: u64, pub committed: bool }
    pub(crate) struct Member { pub name: String, pub url: String, pub peer_url: String }
    pub(crate) struct Membership {
        pub voters: Vec<BTreeSet<u64>>,
        pub members: BTreeMap<u64, Member>,
    }
    pub(crate) struct Entry { pub id: LogId, pub payload: Payload }
    pub(crate) enum Payload { Blank, Commands(Vec<Command>), Membership(Membership) }
    pub(crate) struct Link { pub previous: Option<LogId>, pub entry: Entry }
    pub(crate) struct Head { pub vote: Option<Vote>, pub purged: Option<LogId> }
    pub(crate) struct Mark { pub vote: Option<Vote>, pub last: Option<LogId> }
    pub(crate) struct Applied {
        pub last: Option<LogId>,
        pub membership_at: Option<LogId>,
        pub membership: Membership,
        pub removed: Vec<String>,
        pub table: Table,
    }
    pub(crate) struct Backup { pub taken_at: u64, pub table: Table }
}

// Peer messages. A refusal is the JSON of its error.
stored! {
    pub(crate) struct PeerMessage { pub cluster: u64, pub target: u64, pub request: Request }
    pub(crate) enum Request {
        Append { vote: Vote, previous: Option<LogId>, entries: Vec<Entry>, committed: Option<LogId> },
        Vote { vote: Vote, last: Option<LogId>, transfer: bool, pre_vote: bool },
        Snapshot { vote: Vote, position: Position, encoded: Vec<u8> },
        Transfer { vote: Vote, to: u64, last: Option<LogId> },
        Probe,
        Join,
        RolledBack,
        Propose(Vec<Op>),
        ReadIndex,
        Change(Change),
    }
    pub(crate) struct Position {
        pub last: Option<LogId>,
        pub membership_at: Option<LogId>,
        pub membership: Membership,
    }
    pub(crate) enum Change {
        Add { id: u64, member: Member },
        Remove { name: String },
        Replace { name: String, id: u64, member: Member },
        Lead { name: String },
    }
    pub(crate) struct PeerAnswer { pub wall: u64, pub response: Response }
    pub(crate) enum Response {
        Done,
        Conflict,
        HigherVote(Vote),
        Vote { vote: Vote, granted: bool, last: Option<LogId> },
        Installed(Vote),
        Report(Report),
        NotLeader,
        Outcomes { outcomes: Vec<Result<Reply, String>> },
        ReadIndex { index: u64, now: u64 },
        Changed(Result<bool, String>),
    }
    pub(crate) struct Report {
        pub id: u64,
        pub cluster: Option<u64>,
        pub member: Member,
        pub version: String,
        pub leads: Option<u64>,
        pub applied: u64,
    }
}
