//! Reaches past the table's rules, so that the chaos suite can build wrong ones.

use std::sync::Arc;

use flakelease_common::{Epoch, Lease, WallTime};

use super::Table;
use crate::table::parts::Owner;

/// The lease with this epoch, open or closed, as far as the pool remembers it.
pub fn lease(table: &Table, pool: &str, epoch: Epoch) -> Option<Lease> {
    let pool = table.pools.get(pool)?;
    if let Some(grant) = pool.leases.get(&epoch) {
        return Some(pool.describe(epoch, grant));
    }
    let mut lease = Lease::default();
    (lease.pool, lease.epoch, lease.layout) = (pool.name.clone(), epoch, pool.layout);
    lease.ttl_ms = table.limits?.max_ttl.as_millis() as u64;
    for (id, worker) in &pool.workers {
        for past in worker.history.records.iter() {
            if matches!(past.owner, Owner::Lease { epoch: its, .. } if its == epoch) {
                lease.workers.push(*id);
                lease.not_before = pool.layout.time_of(past.floor);
                lease.not_after = pool.layout.time_of(past.ceiling);
            }
        }
    }
    Some(lease).filter(|lease| !lease.workers.is_empty())
}

/// Puts the ceilings of a lease's workers at `time`, whoever holds them.
pub fn set_ceilings(table: &mut Table, lease: &Lease, time: WallTime) {
    if let Some(pool) = table.pools.get_mut(&lease.pool).map(Arc::make_mut) {
        pool.set_ceilings(&lease.workers, pool.layout.round_down(time));
    }
}

/// Takes the last epoch back if its lease has closed, so that the next grant has it again.
pub fn reuse_closed_epoch(table: &mut Table) {
    if !table.pools.values().any(|pool| pool.leases.contains_key(&table.epoch)) {
        table.epoch = Epoch::new(table.epoch.get().saturating_sub(1));
    }
}
