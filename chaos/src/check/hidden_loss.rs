//! What a cluster cannot prevent while it does not know that a history was lost.
//!
//! Each exception pairs something that was lost with something that was done before the loss was
//! revealed. Two lost leases, two later ones, and all that is acquired afterwards get none.

use flakelease_common::Epoch;

use super::leases::{Lease, Leases};
use crate::history::History;
use crate::moment::Moment;

/// Whether one window is a lost one, and the other was granted or renewed in ignorance of it.
/// An adoption carries either on, since the table cannot tell them from any other.
pub(super) fn allows_overlap(history: &History, leases: &Leases, pair: [&Lease; 2]) -> bool {
    let clash = |lost, unaware| {
        history.hidden_losses.iter().any(|loss| {
            leases.was_extended_in(lost, &loss.lost)
                && leases.was_extended_in(unaware, &loss.unaware())
        })
    };
    clash(pair[0], pair[1]) || clash(pair[1], pair[0])
}

/// Whether `later` was granted in ignorance of the epoch of `earlier`.
pub(super) fn allows_epoch(history: &History, earlier: &Lease, later: &Lease) -> bool {
    history.hidden_losses.iter().any(|loss| {
        loss.epochs.contains(&earlier.epoch)
            && loss.lost.contains(&earlier.granted())
            && loss.unaware().contains(&later.granted())
    })
}

/// Whether an epoch that was closed at `closed` can be open at `seen`: because its closing was
/// lost, or because it now names a second lease.
pub(super) fn allows_reopening(
    history: &History,
    epoch: Epoch,
    closed: Moment,
    seen: Moment,
) -> bool {
    history.hidden_losses.iter().any(|loss| {
        let forgotten = loss.lost.contains(&closed) && !history.restores.contains(&loss.lost.end);
        loss.unaware().contains(&seen) && (forgotten || loss.epochs.contains(&epoch))
    })
}
