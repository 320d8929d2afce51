//! The shipped keeper and generator with no I/O, and agents with a safeguard removed, for the
//! chaos suite. Not a stable interface.

mod counters;

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use flakelease_common::safeguard::{Enforced, Safeguards};
use flakelease_common::{Id, MonoTime, Token, WallTime};

pub use self::counters::SimCounters;
pub use crate::counter::client::{Client as CounterClient, Exchange as CounterExchange};
pub use crate::counter::message::{CounterCall, CounterReply, CounterRequest, CounterTerms};
pub use crate::lease::client::{Client, Exchange};
pub use crate::lease::driver::DrawToken;
pub use crate::lease::holder::Leaseholder;
use crate::lease::message::Effect;
pub use crate::lease::message::{Call, Reply, Request, Terms};
use crate::mint::cursor::{Cursor, Run};
pub use crate::mint::generator::Now;
use crate::mint::generator::{Generator, Planner, Window};
use crate::{Agent, Builder, ConnectError, Fenced, MintError};

/// Like [`Builder::connect_lazy`]: a real agent, with its thread and HTTP. It keeps only
/// `safeguards`, and its thread calls `poll` in place of [`Leaseholder::poll`].
pub fn connect_with_safeguards<S: Safeguards>(
    builder: Builder,
    safeguards: S,
    poll: impl Fn(&mut Leaseholder<S>, Now, DrawToken<'_>) -> Option<Request> + Send + 'static,
) -> Result<Agent, ConnectError> {
    builder.assemble(None, safeguards, poll)
}

impl<S: Safeguards> Leaseholder<S> {
    /// The TTL of the lease.
    pub fn ttl(&self) -> Duration {
        self.keeper.ttl()
    }

    /// Raises the installed lease's limits without the keeper's knowledge.
    pub fn extend(&mut self, not_after: WallTime, deadline: MonoTime) {
        self.generator.extend(not_after, deadline);
    }
}

/// What a reply did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// Its lease was installed, with this deadline.
    Installed(MonoTime),
    /// The lease was extended, to at least this deadline.
    Extended(MonoTime),
    /// The lease goes on under the reply's epoch, to at least this deadline.
    Adopted(MonoTime),
    /// The lease is gone.
    Lost,
    /// Its lease cannot be used, and is being handed back.
    Rejected,
    /// Nothing that bears on minting.
    Nothing,
}

/// An agent whose time and network are the caller's. A clone shares nothing with its original.
#[derive(Debug)]
pub struct SimAgent<S = Enforced> {
    holder: Leaseholder<S>,
    paused: Option<Paused>,
}

/// A thread part of the way through a mint.
#[derive(Debug)]
struct Paused {
    window: Arc<Window>,
    seen: Cursor,
    run: Option<Run>,
}

impl<S: Safeguards> SimAgent<S> {
    /// An agent that is about to acquire. `seed` only spreads the timing of its requests.
    pub fn new(terms: Terms, seed: u64, safeguards: S) -> Self {
        Self { holder: Leaseholder::new(terms, seed, safeguards), paused: None }
    }

    /// The request that is due, if one is. Call it at `wake_at`, after each reply, and after
    /// `stop`. A lost request needs no reply: the agent asks again.
    ///
    /// `draw` stands in for the operating system, and is called only when a new token is needed.
    pub fn poll(&mut self, now: Now, draw: impl FnOnce() -> Option<Token>) -> Option<Request> {
        self.holder.poll(now, draw)
    }

    /// The next request, due or not. With a constant `now.mono`, this and `forget_schedule` keep
    /// timers out of a model checker's states.
    pub fn send(&mut self, now: Now, draw: impl FnOnce() -> Option<Token>) -> Option<Request> {
        self.holder.send(now, draw)
    }

    /// The part that a real agent's thread drives too.
    pub fn holder(&mut self) -> &mut Leaseholder<S> {
        &mut self.holder
    }

    /// Drops what only decides when requests are made.
    pub fn forget_schedule(&mut self) {
        self.holder.keeper.forget_schedule();
    }

    /// When to poll next; `None` once the agent has stopped for good.
    pub fn wake_at(&self) -> Option<MonoTime> {
        self.holder.keeper.wake_at()
    }

    /// Delivers a reply: at any time, in any order, any number of times.
    pub fn on_reply(&mut self, now: Now, request: &Request, reply: &Reply) -> Outcome {
        match self.holder.on_reply(now, request, reply) {
            Some(Effect::Install { deadline, .. }) => Outcome::Installed(deadline),
            Some(Effect::Extend { deadline, .. }) => Outcome::Extended(deadline),
            Some(Effect::Adopt { deadline, .. }) => Outcome::Adopted(deadline),
            Some(Effect::Lose) => Outcome::Lost,
            Some(Effect::Reject(_)) => Outcome::Rejected,
            None => Outcome::Nothing,
        }
    }

    /// Shuts down. The release comes from the next `poll`.
    pub fn stop(&mut self, now: Now) {
        self.holder.stop(now);
    }

    /// One whole mint, with no wait. It leaves a paused mint alone, as another thread would.
    pub fn mint(&mut self, now: Now) -> Result<Fenced, MintError> {
        let window = self.window()?;
        let run = self.holder.generator.claim(&self.holder.safeguards, &window, 1, || now)?;
        Ok(Fenced::at(&window, run.last()))
    }

    /// Mints as much of `out` as this tick has left, and says how much that was.
    pub fn fill(&mut self, now: Now, out: &mut [Id]) -> Result<usize, MintError> {
        if out.is_empty() {
            return Ok(0);
        }
        let window = self.window()?;
        let run = self.holder.generator.claim(
            &self.holder.safeguards,
            &window,
            out.len() as u64,
            || now,
        )?;
        window.space.write(run, out);
        Ok(run.len as usize)
    }

    /// The first step of a split mint: loads the cursor. It replaces any paused mint.
    pub fn mint_load(&mut self) -> Result<(), MintError> {
        let window = self.window()?;
        self.paused = Some(Paused { seen: window.load(), window, run: None });
        Ok(())
    }

    /// The second step: reads the clock and makes the checks. An error ends the mint.
    pub fn mint_read_clock(&mut self, now: Now) -> Result<(), MintError> {
        let paused = self.paused.take().expect("`mint_load` comes first");
        let Leaseholder { generator, safeguards, .. } = &self.holder;
        let run = safeguards.plan(generator, &paused.window, paused.seen, now, 1)?;
        self.paused = Some(Paused { run: Some(run), ..paused });
        Ok(())
    }

    /// The last step: the compare-and-swap. `None` if the cursor has moved or is sealed.
    pub fn mint_commit(&mut self) -> Option<Fenced> {
        let Paused { window, seen, run } = self.paused.take()?;
        window.commit(seen, run?).ok()?;
        Some(Fenced::at(&window, run?.last()))
    }

    /// How many steps of a split mint have been taken: 0, 1 or 2.
    pub fn mint_steps(&self) -> u8 {
        self.paused.as_ref().map_or(0, |paused| 1 + u8::from(paused.run.is_some()))
    }

    fn window(&self) -> Result<Arc<Window>, MintError> {
        let generator = &self.holder.generator;
        generator.current.load_full().ok_or_else(|| generator.unless_finished(MintError::NoLease))
    }

    /// All but the keeper.
    fn key(&self) -> impl Eq + Hash + use<S> {
        let paused = self.paused.as_ref().map(|at| (at.window.key(), at.seen, at.run));
        let finished = self.holder.generator.unless_finished(MintError::NoLease);
        (self.window().map(|window| window.key()), finished, paused)
    }
}

impl<S: Safeguards> Clone for SimAgent<S> {
    fn clone(&self) -> Self {
        let original = &self.holder.generator;
        let generator = Generator::new();
        if original.unless_finished(MintError::NoLease) == MintError::ShutDown {
            generator.finish();
        }
        let windows = self.window().ok().map(|window| (Arc::new(window.duplicate()), window));
        generator.current.store(windows.as_ref().map(|(copy, _)| Arc::clone(copy)));
        let paused = self.paused.as_ref().map(|paused| {
            let window = match &windows {
                Some((copy, current)) if Arc::ptr_eq(current, &paused.window) => Arc::clone(copy),
                _ => Arc::new(paused.window.duplicate()),
            };
            Paused { window, ..*paused }
        });
        let holder = Leaseholder {
            keeper: self.holder.keeper.clone(),
            generator: Arc::new(generator),
            ..self.holder
        };
        Self { holder, paused }
    }
}

impl<S: Safeguards + PartialEq> PartialEq for SimAgent<S> {
    fn eq(&self, other: &Self) -> bool {
        self.holder.keeper == other.holder.keeper && self.key() == other.key()
    }
}

impl<S: Safeguards + Eq> Eq for SimAgent<S> {}

impl<S: Safeguards + Hash> Hash for SimAgent<S> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.holder.keeper, self.key()).hash(state);
    }
}
