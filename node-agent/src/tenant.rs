//! Joins the keeper to the generator. The driver and the simulator both go through this.

use std::sync::Arc;

use flakelease_common::safeguard::{Enforced, Safeguard, Safeguards};

use crate::generator::{Generator, Now};
use crate::keeper::{Effect, Keeper, Reply, Request, Terms};

/// An agent with no I/O.
#[derive(Debug)]
pub(crate) struct Tenant<S = Enforced> {
    pub(crate) keeper: Keeper<S>,
    pub(crate) generator: Arc<Generator<S>>,
}

impl<S: Safeguards> Tenant<S> {
    pub(crate) fn new(terms: Terms, seed: u128, safeguards: S) -> Self {
        let generator = Arc::new(Generator::new(safeguards));
        Self { keeper: Keeper::new(terms, seed, safeguards), generator }
    }

    /// The request that is due, if one is.
    pub(crate) fn poll(&mut self, now: Now) -> Option<Request> {
        if self.keeper.is_due(now) { self.send(now) } else { None }
    }

    /// The next request, due or not.
    pub(crate) fn send(&mut self, now: Now) -> Option<Request> {
        let (request, effect) = self.keeper.send(now);
        self.apply(effect.as_ref());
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
        if self.generator.safeguards.keeps(Safeguard::SealBeforeRelease) {
            self.generator.finish();
        }
        self.keeper.stop(now, self.generator.last_used());
        self.apply(None);
    }

    fn apply(&self, effect: Option<&Effect>) {
        let generator = &self.generator;
        match effect {
            Some(Effect::Install { lease, deadline }) => generator.install(lease, *deadline),
            Some(Effect::Extend { not_after, deadline }) => generator.extend(*not_after, *deadline),
            Some(Effect::Lose) if generator.safeguards.keeps(Safeguard::SealOnLoss) => {
                generator.seal();
            }
            Some(Effect::Lose | Effect::Reject(_)) | None => {}
        }
        if self.keeper.wake_at().is_none() {
            generator.finish();
        }
    }
}
