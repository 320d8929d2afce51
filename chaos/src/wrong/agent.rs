//! An agent that reuses its token, or that extends its window before the cluster has agreed.

use flakelease_agent::simulation::{Call, Leaseholder, Now, Request, connect_with_safeguards};
use flakelease_agent::{Agent, Builder, ConnectError};
use flakelease_common::Token;
use flakelease_common::safeguard::{Safeguard, Safeguards};

use crate::sabotage::Rules;

/// Starts a real agent under `rules`, and returns at once.
pub(crate) fn connect(builder: Builder, rules: Rules) -> Result<Agent, ConnectError> {
    connect_with_safeguards(builder, rules, move |holder, now, draw| poll(rules, holder, now, draw))
}

/// The request that is due. With every rule kept, this is [`Leaseholder::poll`].
pub(crate) fn poll(
    rules: Rules,
    holder: &mut Leaseholder<Rules>,
    now: Now,
    draw: impl FnOnce() -> Option<Token>,
) -> Option<Request> {
    let request = match rules.keeps(Safeguard::FreshToken) {
        true => holder.poll(now, draw),
        false => holder.poll(now, || Some(Token::from_bits(0))),
    }?;
    if !rules.keeps(Safeguard::ExtendOnAck) && matches!(request.call, Call::Renew(..)) {
        holder.extend(now.wall + holder.ttl(), now.mono + holder.ttl());
    }
    Some(request)
}
