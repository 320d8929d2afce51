//! Follows each lease's token through the renewals that replace it.

use std::collections::BTreeMap;

use flakelease_common::{Token, WallTime};

use crate::history::{Call, CallResult, History, Request};
use crate::moment::Moment;

/// The token that acquired a lease.
pub(super) type Name = [u8; 16];

#[derive(Default)]
pub(super) struct Chains<'a> {
    names: BTreeMap<Name, Name>,
    /// The acquisitions and renewals that showed each token, in the order they were sent.
    calls: BTreeMap<Name, Vec<&'a Call>>,
}

impl<'a> Chains<'a> {
    pub(super) fn of(history: &'a History) -> Self {
        let mut chains = Self::default();
        for call in &history.calls {
            if let Request::Acquire { token, .. } | Request::Renew { token, .. } = call.request {
                chains.calls.entry(token.to_bytes()).or_default().push(call);
            }
            if let Request::Renew { token, next: Some(next), .. } = call.request {
                let name = chains.name(token);
                chains.names.entry(next.to_bytes()).or_insert(name);
            }
        }
        chains
    }

    pub(super) fn name(&self, token: Token) -> Name {
        self.names.get(&token.to_bytes()).copied().unwrap_or(token.to_bytes())
    }

    fn showing(&self, token: Name) -> impl DoubleEndedIterator<Item = &'a Call> {
        self.calls.get(&token).into_iter().flatten().copied()
    }

    /// When a token was first sent.
    pub(super) fn first_shown(&self, name: Name) -> Moment {
        self.showing(name).map(|call| call.sent).min().unwrap_or(Moment::NEVER)
    }

    /// When the first request was sent that can have won a lease. A window starts at the clock
    /// reading of the request that won it.
    pub(super) fn first_to_acquire(&self, name: Name, fits: impl Fn(WallTime) -> bool) -> Moment {
        let can_win = |c: &&Call| matches!(c.request, Request::Acquire { now, .. } if fits(now));
        self.showing(name).filter(can_win).map(|call| call.sent).min().unwrap_or_default()
    }

    /// The same for the adoption that `renewal` was answered with: an earlier try of that renewal
    /// may have caused it, unless its answer shows otherwise.
    pub(super) fn first_to_adopt(&self, renewal: &Call) -> Moment {
        let Request::Renew { token, .. } = renewal.request else { return renewal.sent };
        let tries = self.showing(token.to_bytes()).filter(|call| {
            call.request == renewal.request
                && (call.answer == CallResult::Unknown || call.answer == renewal.answer)
        });
        tries.map(|call| call.sent).fold(renewal.sent, Ord::min)
    }

    /// Whether the agent still had a renewal's tokens when it heard the answer. It must ignore an
    /// answer about tokens that it has replaced.
    pub(super) fn was_awaited(&self, renewal: &Call) -> bool {
        let Request::Renew { token, next, .. } = renewal.request else { return false };
        let mut own = self.showing(token.to_bytes()).filter(|call| call.by == renewal.by);
        !own.any(|call| match (call.request, next) {
            (Request::Renew { next: Some(_), .. }, None) => call.sent < renewal.heard,
            (request, Some(_)) if request == renewal.request => {
                matches!(call.answer, CallResult::Granted(_)) && call.heard < renewal.heard
            }
            _ => false,
        })
    }
}
