//! Gives the generator a clock, guards it against forks, and waits out short delays.
//!
//! After a fully checked mint on the system clock, a thread keeps a [`Shortcut`]: for the next few
//! microseconds it is certainly still the same tick, and still before the deadline. Until then a
//! mint is one read of the cycle counter and one compare-and-swap, which fails on a sealed lease
//! as any other does.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use flakelease_common::{Clock, SystemClock, Tick};

use super::cursor::{Cursor, Run};
use super::fork;
use super::generator::{Generator, Now, Planner, Window};
use super::stopwatch::{self, Reading, Span};
use crate::error::MintError;

/// A wait gives up when the clock has not moved for this long.
const STALL_LIMIT: Duration = Duration::from_millis(100);
/// The clock shows whole milliseconds, so the last one of a wait is slept in steps of this.
const SHORTEST_SLEEP: Duration = Duration::from_micros(100);
/// A long wait is broken up, since the clock may step forward again, or the agent shut down.
const LONGEST_SLEEP: Duration = Duration::from_millis(10);
/// A thread keeps a shortcut for each of this many agents.
const SLOTS: usize = 4;

struct Shortcut {
    minter: usize,
    window: Arc<Window>,
    tick: Tick,
    span: Span,
}

thread_local! {
    static SHORTCUTS: RefCell<[Option<Shortcut>; SLOTS]> =
        const { RefCell::new([const { None }; SLOTS]) };
}

#[derive(Debug)]
pub(crate) struct Minter {
    /// Tells this minter's shortcuts from those of others. An address could be used twice.
    serial: usize,
    generation: u32,
    pub(crate) generator: Arc<Generator>,
    planner: Box<dyn Planner>,
    clock: Arc<dyn Clock>,
    takes_shortcuts: bool,
    max_backward_step: Duration,
    /// False for an agent that is for counters only.
    pub(crate) has_workers: bool,
}

impl Minter {
    /// With no `clock`, it reads the system's.
    pub(crate) fn new(
        generator: Arc<Generator>,
        planner: Box<dyn Planner>,
        clock: Option<Arc<dyn Clock>>,
        max_backward_step: Duration,
    ) -> Self {
        static SERIAL: AtomicUsize = AtomicUsize::new(0);
        Self {
            serial: SERIAL.fetch_add(1, Relaxed),
            generation: fork::generation(),
            generator,
            planner,
            takes_shortcuts: clock.is_none() && stopwatch::is_supported(),
            clock: clock.unwrap_or_else(|| Arc::new(SystemClock)),
            max_backward_step,
            has_workers: true,
        }
    }

    pub(crate) fn now(&self) -> Now {
        Now::read(&*self.clock)
    }

    #[inline]
    pub(crate) fn is_forked(&self) -> bool {
        !fork::is_current(self.generation)
    }

    /// Mints up to `want` IDs by this thread's shortcut, if it has one that still holds.
    #[inline]
    pub(crate) fn by_shortcut<T>(
        &self,
        want: u64,
        read: impl FnOnce(&Window, Run) -> T,
    ) -> Option<T> {
        let minted = SHORTCUTS.try_with(|slots| {
            let slots = slots.try_borrow().ok()?;
            let shortcut = slots[self.serial % SLOTS].as_ref()?;
            if shortcut.minter != self.serial || self.is_forked() || !shortcut.span.holds_now() {
                return None;
            }
            let run = shortcut.window.claim_within(shortcut.tick, want)?;
            Some(read(&shortcut.window, run))
        });
        minted.ok().flatten()
    }

    /// Mints up to `want` IDs with every check, and never waits.
    pub(crate) fn checked<T>(
        &self,
        want: u64,
        read: impl FnOnce(&Window, Run) -> T,
    ) -> Result<T, MintError> {
        if self.is_forked() {
            return Err(MintError::Forked);
        }
        let current = self.generator.current.load();
        let window = current.as_ref().ok_or_else(|| self.without_lease())?;
        let mut reading = None;
        let run =
            self.generator.claim(&*self.planner, window, want, || match self.takes_shortcuts {
                true => reading.insert(Reading::take()).now,
                false => self.now(),
            })?;
        if let Some(reading) = reading {
            self.keep_shortcut(window, window.space.tick_of_run(run), &reading);
        }
        Ok(read(window, run))
    }

    fn without_lease(&self) -> MintError {
        let cause = if self.has_workers { MintError::NoLease } else { MintError::NoWorker };
        self.generator.unless_finished(cause)
    }

    fn keep_shortcut(&self, window: &Arc<Window>, tick: Tick, reading: &Reading) {
        let to_next_tick = reading.until(window.space.layout.time_of(tick.next()));
        let span = reading.span(to_next_tick.min(window.deadline().since(reading.now.mono)));
        // A thread that is exiting has no storage left, and needs no shortcut.
        let _ = SHORTCUTS.try_with(|slots| {
            let Ok(mut slots) = slots.try_borrow_mut() else { return };
            match &mut slots[self.serial % SLOTS] {
                Some(kept) if Arc::ptr_eq(&kept.window, window) => {
                    (kept.tick, kept.span) = (tick, span);
                }
                slot => {
                    let window = Arc::clone(window);
                    *slot = Some(Shortcut { minter: self.serial, window, tick, span });
                }
            }
        });
    }

    /// Like [`Minter::checked`], but waits out a used-up tick or a small backward step.
    pub(crate) fn checked_with_wait<T>(
        &self,
        want: u64,
        mut read: impl FnMut(&Window, Run) -> T,
    ) -> Result<T, MintError> {
        // The cursor that is in the way, and the real time at which to give up on it.
        let mut blocked = None;
        loop {
            // Taken before the attempt, so that a thread that was merely slow tries once more.
            let started = blocked.is_some().then(Instant::now);
            let error = match self.checked(want, &mut read) {
                Ok(minted) => return Ok(minted),
                Err(error) => error,
            };
            let delay = self.delay(error).ok_or(error)?;
            let window = self.generator.current.load_full().expect("only a lease gives a delay");
            match blocked {
                Some((cursor, give_up)) if cursor == window.load() => {
                    if started > Some(give_up) {
                        return Err(error);
                    }
                }
                // Other threads are minting, so the clock does move.
                _ => {
                    let longest = delay + window.space.layout.tick();
                    blocked = Some((window.load(), Instant::now() + 2 * longest + STALL_LIMIT));
                }
            }
            std::thread::sleep(
                delay.saturating_sub(Duration::from_millis(1)).clamp(SHORTEST_SLEEP, LONGEST_SLEEP),
            );
        }
    }

    /// How long `error` lasts, if it is a delay to wait out and not a halt.
    pub(crate) fn delay(&self, error: MintError) -> Option<Duration> {
        match error {
            MintError::TickUsedUp { retry_after } => Some(retry_after),
            MintError::ClockBehind { by } if by <= self.max_backward_step => Some(by),
            _ => None,
        }
    }

    /// Why a call that waits would fail now, if it would. Mints nothing.
    pub(crate) fn halt(&self) -> Option<MintError> {
        if self.is_forked() {
            return Some(MintError::Forked);
        }
        let Some(window) = self.generator.current.load_full() else {
            return Some(self.without_lease());
        };
        let seen = window.load();
        // Before the clock is read: this also runs while the thread unwinds from a clock's panic.
        if seen == Cursor::SEALED {
            return Some(self.generator.unless_finished(MintError::LeaseLost));
        }
        let error = self.planner.plan(&self.generator, &window, seen, self.now(), 1).err();
        error.filter(|error| self.delay(*error).is_none())
    }
}

#[cfg(test)]
mod tests {
    use flakelease_common::Layout;

    use super::*;
    use crate::{Fenced, testing};

    #[test]
    fn an_id_that_comes_by_the_shortcut_carries_the_tick_in_which_it_was_minted() {
        let agent = testing::agent();
        let by_shortcut = || agent.minter().by_shortcut(1, |w, run| Fenced::at(w, run.last()).id);
        let (started, mut ticks, mut last) = (Instant::now(), 0, None);
        while ticks < 300 {
            assert!(started.elapsed().as_secs() < 60, "only {ticks} ticks had a shortcut");
            agent.next_id().unwrap();
            if !stopwatch::is_supported() && started.elapsed().as_millis() > 10 {
                return assert_eq!(by_shortcut(), None);
            }
            // Each shortcut is followed to its end, which must come before that of its tick.
            while let (before, Some(id)) = (SystemClock.wall(), by_shortcut()) {
                let time = Layout::TWITTER.decode(id).unwrap().time;
                assert!((before..=SystemClock.wall()).contains(&time), "{time} after {before}");
                ticks += u32::from(last.replace(time) != Some(time));
            }
        }
    }
}
