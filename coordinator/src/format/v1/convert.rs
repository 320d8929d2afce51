//! Between the frozen types of format 1 and the live ones.
//!
//! Freezing loses nothing, or it fails. A live field that format 1 lacks is listed after a `;`: it
//! is read as its default, and a value that has anything else there cannot be frozen.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use flakelease_common::protocol::ApiError;
use flakelease_common::{Epoch, Layout, Lease, Tick, WallTime, WorkerId, WorkerSet};

use super::types as frozen;
use crate::message::{Change, PeerAnswer, PeerMessage, Report, Request, Response};
use crate::records::{
    Applied, Backup, Entry, Head, Identity, Link, LogId, Mark, Member, Membership, Payload,
    Position, Vote,
};
use crate::table::parts::{Grant, History, Owner, PastWindow, Pool, Remains, State, Worker};
use crate::table::{Command, Limits, Op, Reply, Start, Table, TokenHash};

/// The form that a `Live` has in format 1.
pub(crate) trait Frozen<Live>: Sized {
    /// `None` if `live` holds something that format 1 cannot.
    fn freeze(live: &Live) -> Option<Self>;
    /// The error says why no `Live` has this form.
    fn thaw(self) -> Result<Live, String>;
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// `Name { fields; later fields } derived { fields } checked by function`, the last three optional.
macro_rules! structs {
    ($($name:ident { $($field:ident),* $(; $($later:ident),*)? }
       $(derived { $($derived:ident),* })? $(checked by $check:path)?;)*) => {$(
        impl Frozen<$name> for frozen::$name {
            fn freeze(live: &$name) -> Option<Self> {
                let $name { $($field,)* $($($later,)*)? $($($derived: _,)*)? } = live;
                $($(is_default($later).then_some(())?;)*)?
                Some(Self { $($field: Frozen::freeze($field)?),* })
            }

            fn thaw(self) -> Result<$name, String> {
                let live = $name {
                    $($field: self.$field.thaw()?,)*
                    $($($later: Default::default(),)*)?
                    $($($derived: Default::default(),)*)?
                };
                Ok(live)$(.and_then($check))?
            }
        }
    )*};
}

/// `Name { variants }`. A live variant that is not listed cannot be frozen.
macro_rules! enums {
    ($($name:ident {
        $($variant:ident $(($inner:ident))? $({ $($field:ident),* $(; $($later:ident),*)? })?),* $(,)?
    })*) => {$(
        impl Frozen<$name> for frozen::$name {
            #[allow(unreachable_patterns, reason = "some live enums have no later variant")]
            fn freeze(live: &$name) -> Option<Self> {
                match live {
                    $($name::$variant $(($inner))? $({ $($field,)* $($($later,)*)? })? => {
                        $($($(is_default($later).then_some(())?;)*)?)?
                        Some(Self::$variant
                            $((Frozen::freeze($inner)?))?
                            $({ $($field: Frozen::freeze($field)?),* })?)
                    })*
                    _ => None,
                }
            }

            fn thaw(self) -> Result<$name, String> {
                Ok(match self {
                    $(Self::$variant $(($inner))? $({ $($field),* })? => $name::$variant
                        $(($inner.thaw()?))?
                        $({ $($field: $field.thaw()?,)* $($($later: Default::default(),)*)? })?,)*
                })
            }
        }
    )*};
}

structs! {
    Table { limits, epoch, not_before, gaps, pools, deleted; format, lineage, wait, former_limits, findings, backups, staged, counters } checked by Table::checked;
    Limits { max_ttl, max_skew };
    Pool { name, layout, workers, leases, inherited; independent, restored } derived { past, index };
    Worker { ceiling, state, history; floor, claimed, leased_until };
    History { records, known_from };
    PastWindow { owner, floor, ceiling };
    Grant { token, holder, workers, floor, ceiling, ttl; retired, adopted_from };
    Remains { layout, ceiling, reserved; leased_until, restored };
    Command { now, op };

    Identity { node, name, cluster, retired };
    LogId { term, leader, index };
    Vote { term, leader, committed };
    Member { name, url, peer_url };
    Membership { voters, members };
    Entry { id, payload };
    Link { previous, entry };
    Head { vote, purged };
    Mark { vote, last };
    Applied { last, membership_at, membership, removed, table };
    Backup { taken_at, table } checked by Backup::checked;

    PeerMessage { cluster, target, request };
    Position { last, membership_at, membership };
    PeerAnswer { wall, response };
    Report { id, cluster, member, version, leads, applied; details };
}

enums! {
    State { Free, Held(epoch), Reserved }
    Owner { Lease { epoch, holder }, Reservation }
    Op {
        Init { limits, start; not_before, force },
        Acquire { pool, token, holder, workers, ttl, agent_now; evidence },
        Renew { pool, epoch, token, agent_now; next_token, evidence },
        Release { pool, epoch, token, last_used; next_token },
        Revoke { pool, epoch },
        CreatePool { name, layout, range, reserve; independent },
        DeletePool { name },
        Reserve { pool, workers },
        Unreserve { pool, workers, not_before },
    }
    Start { FirstBoot, NoBackup, Backup { table, taken_at } }
    Reply { Lease(lease), Closed(count) }
    Payload { Blank, Commands(commands), Membership(membership) }
    Request {
        Append { vote, previous, entries, committed },
        Vote { vote, last, transfer, pre_vote },
        Snapshot { vote, position, encoded },
        Transfer { vote, to, last },
        Probe,
        Join,
        RolledBack,
        Propose(ops),
        ReadIndex,
        Change(change),
    }
    Change { Add { id, member }, Remove { name }, Replace { name, id, member }, Lead { name } }
    Response {
        Done,
        Conflict,
        HigherVote(vote),
        Vote { vote, granted, last },
        Installed(vote),
        Report(report),
        NotLeader,
        Outcomes { outcomes; stamp },
        ReadIndex { index, now },
        Changed(changed),
    }
}

/// `Frozen as Live: freeze, thaw`, for conversions that cannot fail.
macro_rules! values {
    ($($frozen:ty as $live:ty: $freeze:expr, $thaw:expr;)*) => {$(
        impl Frozen<$live> for $frozen {
            fn freeze(live: &$live) -> Option<Self> {
                Some(live.clone()).map($freeze)
            }

            fn thaw(self) -> Result<$live, String> {
                Ok(self).map($thaw)
            }
        }
    )*};
}

values! {
    bool as bool: Into::into, Into::into;
    u32 as u32: Into::into, Into::into;
    u64 as u64: Into::into, Into::into;
    String as String: Into::into, Into::into;
    Arc<str> as Arc<str>: Into::into, Into::into;
    Duration as Duration: Into::into, Into::into;
    Vec<u8> as Vec<u8>: Into::into, Into::into;
    BTreeSet<u64> as BTreeSet<u64>: Into::into, Into::into;
    u32 as WorkerId: WorkerId::get, WorkerId::new;
    u64 as Epoch: Epoch::get, Epoch::new;
    u64 as Tick: Tick::get, Tick::new;
    u64 as WallTime: WallTime::unix_ms, WallTime::from_unix_ms;
    [u8; 16] as TokenHash: |hash| hash.0, TokenHash;
}

impl Frozen<WorkerSet> for String {
    fn freeze(live: &WorkerSet) -> Option<Self> {
        Some(live.to_string())
    }

    fn thaw(self) -> Result<WorkerSet, String> {
        self.parse::<WorkerSet>().map_err(|error| error.to_string())
    }
}

impl Frozen<ApiError> for String {
    fn freeze(live: &ApiError) -> Option<Self> {
        serde_json::to_string(live).ok()
    }

    fn thaw(self) -> Result<ApiError, String> {
        serde_json::from_str(&self).map_err(|error| error.to_string())
    }
}

impl Frozen<Layout> for frozen::Layout {
    fn freeze(live: &Layout) -> Option<Self> {
        let (tick_ms, origin_ms) = (live.tick().as_millis() as u64, live.origin().unix_ms());
        Some(Self { fields: live.fields(), tick_ms, origin_ms })
    }

    fn thaw(self) -> Result<Layout, String> {
        let (tick, origin) = (Duration::from_millis(self.tick_ms), self.origin_ms.thaw()?);
        Layout::new(&self.fields, Some(tick), Some(origin)).map_err(|error| error.to_string())
    }
}

impl Frozen<Lease> for frozen::Lease {
    fn freeze(live: &Lease) -> Option<Self> {
        Some(Self {
            pool: live.pool.clone(),
            epoch: live.epoch.get(),
            workers: Frozen::freeze(&live.workers)?,
            holder: live.holder.clone(),
            not_before: live.not_before.unix_ms(),
            not_after: live.not_after.unix_ms(),
            ttl_ms: live.ttl_ms,
            layout: Frozen::freeze(&live.layout)?,
        })
    }

    fn thaw(self) -> Result<Lease, String> {
        let mut live = Lease::default();
        (live.pool, live.holder, live.ttl_ms) = (self.pool, self.holder, self.ttl_ms);
        (live.epoch, live.workers) = (self.epoch.thaw()?, self.workers.thaw()?);
        (live.not_before, live.not_after) = (self.not_before.thaw()?, self.not_after.thaw()?);
        live.layout = self.layout.thaw()?;
        Ok(live)
    }
}

macro_rules! shared {
    ($($name:ident),*) => {$(
        impl Frozen<Arc<$name>> for frozen::$name {
            fn freeze(live: &Arc<$name>) -> Option<Self> {
                Self::freeze(&**live)
            }

            fn thaw(self) -> Result<Arc<$name>, String> {
                Frozen::<$name>::thaw(self).map(Arc::new)
            }
        }
    )*};
}

shared!(Table, Pool, PastWindow);

macro_rules! sequences {
    ($($live:ty),*) => {$(
        impl<L, F: Frozen<L>> Frozen<$live> for Vec<F> {
            fn freeze(live: &$live) -> Option<Self> {
                live.iter().map(F::freeze).collect()
            }

            fn thaw(self) -> Result<$live, String> {
                self.into_iter().map(F::thaw).collect()
            }
        }
    )*};
}

sequences!(Vec<L>, Box<[L]>, Arc<[L]>);

impl<L, F: Frozen<L>> Frozen<Option<L>> for Option<F> {
    fn freeze(live: &Option<L>) -> Option<Self> {
        live.as_ref().map_or(Some(None), |live| F::freeze(live).map(Some))
    }

    fn thaw(self) -> Result<Option<L>, String> {
        self.map(F::thaw).transpose()
    }
}

impl<L, F: Frozen<L>> Frozen<Result<L, ApiError>> for Result<F, String> {
    fn freeze(live: &Result<L, ApiError>) -> Option<Self> {
        match live {
            Ok(live) => F::freeze(live).map(Ok),
            Err(refusal) => String::freeze(refusal).map(Err),
        }
    }

    fn thaw(self) -> Result<Result<L, ApiError>, String> {
        match self {
            Ok(frozen) => frozen.thaw().map(Ok),
            Err(refusal) => refusal.thaw().map(Err),
        }
    }
}

impl<L, F: Frozen<L>> Frozen<Range<L>> for Range<F> {
    fn freeze(live: &Range<L>) -> Option<Self> {
        Some(F::freeze(&live.start)?..F::freeze(&live.end)?)
    }

    fn thaw(self) -> Result<Range<L>, String> {
        Ok(self.start.thaw()?..self.end.thaw()?)
    }
}

impl<LK: Ord, LV, K: Frozen<LK> + Ord, V: Frozen<LV>> Frozen<BTreeMap<LK, LV>> for BTreeMap<K, V> {
    fn freeze(live: &BTreeMap<LK, LV>) -> Option<Self> {
        live.iter().map(|(key, value)| Some((K::freeze(key)?, V::freeze(value)?))).collect()
    }

    fn thaw(self) -> Result<BTreeMap<LK, LV>, String> {
        self.into_iter().map(|(key, value)| Ok((key.thaw()?, value.thaw()?))).collect()
    }
}
