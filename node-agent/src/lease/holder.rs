//! Joins the keeper to the generator. The driver and the simulator both go through this.

use std::sync::Arc;

use flakelease_common::Token;
use flakelease_common::safeguard::{Enforced, Safeguard, Safeguards};

use super::keeper::Keeper;
use super::message::{Effect, Reply, Request, Terms};
use crate::mint::generator::{Generator, Now};

/// An agent with no I/O.
#[derive(Debug)]
pub struct Leaseholder<S = Enforced> {
    pub(crate) keeper: Keeper<S>,
    pub(crate) generator: Arc<Generator>,
    pub(crate) safeguards: S,
}

impl<S: Safeguards> Leaseholder<S> {
    pub(crate) fn new(terms: Terms, seed: u64, safeguards: S) -> Self {
        let generator = Arc::new(Generator::new());
        Self { keeper: Keeper::new(terms, seed, safeguards), generator, safeguards }
    }

    /// The request that is due, if one is. `draw` is called if that needs a new token.
    pub fn poll(&mut self, now: Now, draw: impl FnOnce() -> Option<Token>) -> Option<Request> {
        if self.keeper.is_due(now) { self.send(now, draw) } else { None }
    }

    /// The next request, due or not.
    pub(crate) fn send(
        &mut self,
        now: Now,
        draw: impl FnOnce() -> Option<Token>,
    ) -> Option<Request> {
        let request = self.keeper.send(now, draw);
        self.apply(None);
        request
    }

    /// Takes a reply, and says what it changed.
    pub(crate) fn on_reply(
        &mut self,
        now: Now,
        request: &Request,
        reply: &Reply,
    ) -> Option<Effect> {
        let effect = self.keeper.on_reply(now, request, reply);
        self.apply(effect.as_ref());
        effect
    }

    /// Ends minting, and starts to hand back the lease.
    pub(crate) fn stop(&mut self, now: Now) {
        // The cluster grants the ticks after `last_used` again at once, so it must be final.
        if self.safeguards.keeps(Safeguard::SealBeforeRelease) {
            self.generator.finish();
        }
        self.keeper.stop(now, self.generator.last_used());
        self.apply(None);
    }

    fn apply(&self, effect: Option<&Effect>) {
        let generator = &self.generator;
        match effect {
            Some(Effect::Install { lease, deadline }) => {
                generator.install(self.safeguards, lease, *deadline)
            }
            Some(Effect::Extend { not_after, deadline }) => generator.extend(*not_after, *deadline),
            Some(Effect::Adopt { lease, deadline }) => generator.adopt(lease, *deadline),
            Some(Effect::Lose) if self.safeguards.keeps(Safeguard::SealOnLoss) => {
                generator.seal();
            }
            Some(Effect::Lose | Effect::Reject(_)) | None => {}
        }
        if self.keeper.wake_at().is_none() {
            generator.finish();
        }
    }
}
