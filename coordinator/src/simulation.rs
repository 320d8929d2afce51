//! The pure parts and the decoders, for simulators and fuzzers. Not a stable interface.

pub use crate::cluster_time::ClusterTime;
pub use crate::host::Host;
pub use crate::table::{Command, Limits, Op, Outcome, Reply, Start, Table, TokenHash};

/// Each function decodes its input as it is, and again with its checksum put right, so that a
/// fuzzer gets past the checksum. It returns whether the input as it is was accepted.
pub mod decode {
    use std::sync::Arc;

    use flakelease_common::protocol::Acquire;
    use flakelease_common::safeguard::Enforced;
    use flakelease_common::{Id, Token, WallTime};

    use super::{Command, Limits, Op, Start, Table};
    use crate::raft::message::{Answer, Message, Request, Response};
    use crate::storage::codec::{Record, decode, encode};
    use crate::storage::records::{
        Applied, Backup, Entry, Head, Identity, Link, LogId, Mark, Payload, Vote,
    };

    const NOW: WallTime = WallTime::from_unix_ms(1_800_000_000_000);

    fn attempt<R: Record>(bytes: &[u8], then: impl Fn(R)) -> bool {
        if let Some((summed, _)) = bytes.split_last_chunk::<4>() {
            let mended = [summed, &crc32fast::hash(summed).to_le_bytes()].concat();
            decode(&mended).into_iter().for_each(then);
        }
        decode::<R>(bytes).is_ok()
    }

    fn acquisition() -> Command {
        Command {
            now: NOW,
            op: Op::acquire("default".into(), Acquire::new(Token::from_bits(1), NOW)),
        }
    }

    fn started(start: Start) -> Table {
        let mut table = Table::default();
        let op = Op::Init { limits: Limits::default(), start };
        let _ = table.apply(Enforced, &Command { now: NOW, op });
        table
    }

    /// A table that decodes must also bear being used.
    fn exercise(mut table: Table) {
        let _ = table.apply(Enforced, &acquisition());
        for pool in table.pool_use(NOW) {
            let _ = (table.pool_info(&pool.name, NOW), table.whois(&pool.name, Id::default()));
            let _ = table
                .apply(Enforced, &Command { now: NOW, op: Op::DeletePool { name: pool.name } });
        }
    }

    /// A backup file.
    pub fn backup(bytes: &[u8]) -> bool {
        attempt(bytes, |Backup { taken_at, table }| {
            exercise(table.clone());
            exercise(started(Start::Backup { table: Arc::new(table), taken_at }));
        })
    }

    /// Any record of a data folder.
    pub fn stored_record(bytes: &[u8]) -> bool {
        attempt::<Identity>(bytes, drop)
            | attempt::<Link>(bytes, drop)
            | attempt::<Head>(bytes, drop)
            | attempt::<Mark>(bytes, drop)
            | attempt(bytes, |applied: Applied| exercise(applied.table))
    }

    /// A message between nodes, or its answer.
    pub fn peer_message(bytes: &[u8]) -> bool {
        attempt::<Message>(bytes, drop) | attempt::<Answer>(bytes, drop)
    }

    /// Valid inputs, each with the name of the function that reads it.
    pub fn samples() -> Vec<(&'static str, Vec<u8>)> {
        let mut table = started(Start::FirstBoot);
        let (name, reserve) = (String::from("default"), (3..=3).into());
        let (layout, range) = (Default::default(), Some((0..=3).into()));
        let ops = [
            Op::DeletePool { name: name.clone() },
            Op::CreatePool { name, layout, range, reserve },
        ];
        let commands: Arc<[Command]> =
            ops.into_iter().map(|op| Command { now: NOW, op }).chain([acquisition()]).collect();
        let replies = commands.iter().filter_map(|command| table.apply(Enforced, command).ok());
        let response = Response::Outcomes(replies.map(Ok).collect());

        let id = LogId { term: 2, leader: 7, index: 9 };
        let (vote, last) = (Vote { term: 2, leader: 7, committed: true }, Some(id));
        let entry = Entry { id, payload: Payload::Commands(commands) };
        let entries = vec![entry.clone()];
        let request = Request::Append { vote, previous: None, entries, committed: last };
        let identity = Identity { node: 7, name: "a".into(), cluster: Some(1), rolled_back: false };
        vec![
            ("backup", encode(&Backup { taken_at: NOW, table: table.clone() })),
            ("stored_record", encode(&identity)),
            ("stored_record", encode(&Link { previous: None, entry })),
            ("stored_record", encode(&Head { vote: Some(vote), purged: last })),
            ("stored_record", encode(&Mark { vote: Some(vote), last })),
            ("stored_record", encode(&Applied { last, table, ..Applied::default() })),
            ("peer_message", encode(&Message { cluster: 1, target: 7, request })),
            ("peer_message", encode(&Answer { wall: NOW, response })),
        ]
    }
}
