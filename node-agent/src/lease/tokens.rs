//! A lease's token, and its rotation. Pure.
//!
//! Each renewal offers a next token, and the cluster then retires the present one. Two copies of
//! an agent draw different next tokens, so the cluster renews for one and refuses the other.
//!
//! The pair stays the same until it is answered, since it may have been applied with the answer
//! lost. That holds even after an old node has refused the new field: the agent then asks without
//! the next token, but the cluster may already have taken it from an earlier attempt.

use flakelease_common::protocol::ErrorCode;
use flakelease_common::{MonoTime, Token};

use crate::mint::generator::Now;

/// A token, and the clocks just before it was drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Drawn {
    pub(super) token: Token,
    pub(super) at: Now,
}

/// Whether requests name the next token.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Mode {
    /// They do, until a node refuses the field.
    Offer,
    /// They do not.
    Withhold,
    /// They do, and go on through one refusal. Otherwise a balancer that alternates between an old
    /// node and a new one would send each kind of request to the wrong node for ever.
    Insist,
}

/// A next token that no answer has confirmed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Next {
    drawn: Drawn,
    mode: Mode,
    /// Whether the present token alone has been refused as wrong.
    disputed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Tokens {
    present: Drawn,
    next: Option<Next>,
    /// Whether the next renewal offers a new token.
    rotates: bool,
}

impl Tokens {
    pub(super) fn new(present: Drawn, rotates: bool) -> Self {
        Self { present, next: None, rotates }
    }

    /// When the newest token was drawn. Copies of the agent made since then share it.
    pub(super) fn drawn_at(&self) -> Now {
        self.next.map_or(self.present, |next| next.drawn).at
    }

    pub(super) fn is_rotating(&self) -> bool {
        self.next.is_some()
    }

    /// Draws a next token if a renewal needs one. `None` if `draw` fails.
    pub(super) fn prepare(&mut self, at: Now, draw: impl FnOnce() -> Option<Token>) -> Option<()> {
        if self.rotates && self.next.is_none() {
            let drawn = Drawn { token: draw()?, at };
            self.next = Some(Next { drawn, mode: Mode::Offer, disputed: false });
        }
        Some(())
    }

    /// The `token` and `next_token` of a request.
    pub(super) fn pair(&self) -> (Token, Option<Token>) {
        let next = self.next.filter(|next| next.mode != Mode::Withhold);
        (self.present.token, next.map(|next| next.drawn.token))
    }

    /// Names the next token again, if there is one.
    pub(super) fn offer(&mut self) {
        if let Some(next) = &mut self.next {
            next.mode = Mode::Offer;
        }
    }

    /// Whether the answer to a request with this pair, made at `sent`, still counts.
    pub(super) fn matches(&self, (token, offered): (Token, Option<Token>), sent: MonoTime) -> bool {
        token == self.present.token
            && match (self.next, offered) {
                (None, offered) => offered.is_none(),
                (Some(next), Some(offered)) => offered == next.drawn.token,
                // An answer from before the rotation began must not end it.
                (Some(next), None) => next.mode == Mode::Withhold && sent >= next.drawn.at.mono,
            }
    }

    /// A renewal succeeded. It `offered` the next token or not, and its answer says whether the
    /// cluster `rotates` tokens.
    pub(super) fn renewed(&mut self, offered: bool, rotates: bool) {
        self.rotates = rotates;
        match self.next.take() {
            Some(next) if offered => self.present = next.drawn,
            // An earlier attempt with the pair may still be applied.
            Some(next) if rotates => self.next = Some(Next { mode: Mode::Insist, ..next }),
            Some(_) | None => {}
        }
    }

    /// A request was refused. Returns whether the lease's token is certainly not ours.
    ///
    /// An old cluster that has given our epoch to another lease refuses both kinds of request for
    /// ever. So once the window has `lapsed`, a second `wrong_token` is believed.
    pub(super) fn refused(&mut self, offered: bool, code: ErrorCode, lapsed: bool) -> bool {
        match (&mut self.next, code) {
            (Some(next), ErrorCode::InvalidRequest) if offered => {
                next.mode = if next.mode == Mode::Insist { Mode::Offer } else { Mode::Withhold };
                false
            }
            (Some(next), ErrorCode::WrongToken) if !offered => {
                next.mode = Mode::Insist;
                std::mem::replace(&mut next.disputed, true) && lapsed
            }
            (_, code) => code == ErrorCode::WrongToken,
        }
    }
}
