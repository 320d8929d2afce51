//! The handle that services take a counter's values from.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::is_name;
use super::waiting::Wait;
use crate::counter::registry::Entry;
use crate::counter::stock::Stock;
use crate::mint::fork;
use crate::{Agent, CounterError, blocking};

/// Hands out a counter's values: short integers that no other agent is given.
///
/// The agent takes segments of the counter from the cluster ahead of need. Its values rise strictly,
/// across threads and handles. They are not ordered across agents, and those that it holds when it
/// ends are a gap. A handle is cheap to clone, and keeps its agent alive.
#[derive(Clone, Debug)]
pub struct Counter {
    // The fast path reads only these two, so they are one step closer than in the entry.
    stock: Arc<Stock>,
    process: &'static AtomicU32,
    pub(super) entry: Arc<Entry>,
    pub(super) agent: Agent,
}

impl Agent {
    /// A handle on the counter `name`, which `flakelease counter create` has made. It returns at
    /// once, and the agent fetches the first few values meanwhile.
    ///
    /// ```
    /// # let agent = flakelease_agent::testing::agent();
    /// let invoices = agent.counter("invoices");
    /// let number: u64 = invoices.next()?;
    /// # Ok::<(), flakelease_agent::CounterError>(())
    /// ```
    ///
    /// # Errors
    /// Its calls give [`CounterError::Unknown`] if the cluster has no such counter.
    pub fn counter(&self, name: impl AsRef<str>) -> Counter {
        let name = name.as_ref().trim();
        // A forked child may have inherited the registry's lock while it was held.
        let entry = match is_name(name) && !self.shared().minter.is_forked() {
            true => self.registry().entry(name),
            false => Arc::new(Entry::new(name)),
        };
        Counter { stock: entry.stock.clone(), process: fork::word(), entry, agent: self.clone() }
    }
}

impl Counter {
    /// The next value, with no I/O, lock or allocation while the agent holds one. If it holds none,
    /// as at the very first call, this blocks for up to 5 s until the cluster has answered.
    ///
    /// ```
    /// # let invoices = flakelease_agent::testing::agent().counter("invoices");
    /// let number = invoices.next()?;
    /// assert!(invoices.next()? > number);
    /// # Ok::<(), flakelease_agent::CounterError>(())
    /// ```
    ///
    /// # Errors
    /// If the agent holds no value, and the cluster refuses more or does not answer. Once it has
    /// been silent for 5 s, calls fail at once.
    #[inline]
    pub fn next(&self) -> Result<u64, CounterError> {
        match self.stock.take_one(self.process) {
            Some(value) => Ok(value),
            None => self.next_slowly(),
        }
    }

    #[cold]
    fn next_slowly(&self) -> Result<u64, CounterError> {
        let mut value = [0];
        self.fill(&mut value).map(|()| value[0])
    }

    /// The next value, with no wait at all.
    ///
    /// ```
    /// # let invoices = flakelease_agent::testing::agent().counter("invoices");
    /// use flakelease_agent::CounterError;
    ///
    /// match invoices.try_next() {
    ///     Ok(number) => println!("{number}"),
    ///     Err(CounterError::Empty) => println!("more values are on their way"),
    ///     Err(other) => return Err(other),
    /// }
    /// # Ok::<(), CounterError>(())
    /// ```
    ///
    /// # Errors
    /// If the agent holds no value: with the cause of its last failed request, or else
    /// [`CounterError::Empty`]. It then asks for more.
    #[inline]
    pub fn try_next(&self) -> Result<u64, CounterError> {
        match self.stock.take_one(self.process) {
            Some(value) => Ok(value),
            None => self.take_without_wait().map_err(|error| self.count(error)),
        }
    }

    /// Fills `values` with rising values, which need not be consecutive. It waits as
    /// [`Counter::next`] does, until the agent holds enough.
    ///
    /// ```
    /// # let invoices = flakelease_agent::testing::agent().counter("invoices");
    /// let mut numbers = [0; 100];
    /// invoices.fill(&mut numbers)?;
    /// assert!(numbers.is_sorted());
    /// # Ok::<(), flakelease_agent::CounterError>(())
    /// ```
    ///
    /// # Errors
    /// As [`Counter::next`]. Use none of `values` then: the agent keeps those that it holds.
    pub fn fill(&self, values: &mut [u64]) -> Result<(), CounterError> {
        match self.fill_from_stock(values) {
            [] => Ok(()),
            rest => blocking::block_on(self.fill_within(rest, Wait::DEFAULT)),
        }
    }

    /// The next value, waiting for up to `timeout` if the agent holds none, through an outage too.
    /// It blocks no thread, and works on any executor.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), flakelease_agent::CounterError> {
    /// # let invoices = flakelease_agent::testing::agent().counter("invoices");
    /// let number = invoices.next_timeout(Duration::from_secs(2)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If no value has come by then; sooner, if the cluster refuses for longer than that.
    pub async fn next_timeout(&self, timeout: Duration) -> Result<u64, CounterError> {
        if let Some(value) = self.stock.take_one(self.process) {
            return Ok(value);
        }
        let mut value = [0];
        self.fill_timeout(&mut value, timeout).await.map(|()| value[0])
    }

    /// Like [`Counter::fill`], but waits as [`Counter::next_timeout`] does.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), flakelease_agent::CounterError> {
    /// # let invoices = flakelease_agent::testing::agent().counter("invoices");
    /// let mut numbers = [0; 100];
    /// invoices.fill_timeout(&mut numbers, Duration::from_secs(2)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// As [`Counter::next_timeout`]. Use none of `values` then.
    pub async fn fill_timeout(
        &self,
        values: &mut [u64],
        timeout: Duration,
    ) -> Result<(), CounterError> {
        self.fill_within(values, Wait::through_outage(timeout)).await
    }

    /// The counter's name.
    ///
    /// ```
    /// # let agent = flakelease_agent::testing::agent();
    /// assert_eq!(agent.counter("invoices").name(), "invoices");
    /// ```
    pub fn name(&self) -> &str {
        &self.entry.name
    }

    /// How many values the agent holds, and so can give without the cluster.
    ///
    /// ```
    /// # let invoices = flakelease_agent::testing::agent().counter("invoices");
    /// println!("{} in hand", invoices.held());
    /// ```
    pub fn held(&self) -> u64 {
        self.stock.held()
    }

    pub(crate) async fn fill_within(
        &self,
        mut values: &mut [u64],
        wait: Wait,
    ) -> Result<(), CounterError> {
        let mut started = None;
        loop {
            values = self.fill_from_stock(values);
            if values.is_empty() {
                return Ok(());
            }
            let started = *started.get_or_insert_with(Instant::now);
            let held = self.until_held(values.len() as u64, started, wait).await;
            held.map_err(|error| self.count(error))?;
        }
    }

    /// Fills `values` if the agent holds enough, and gives the part that is left: all or none,
    /// unless another thread takes the last values meanwhile.
    pub(crate) fn fill_from_stock<'a>(&self, mut values: &'a mut [u64]) -> &'a mut [u64] {
        if values.len() > 1 && self.stock.held() < values.len() as u64 {
            return values;
        }
        while !values.is_empty()
            && let Some(run) = self.stock.take(values.len() as u64)
        {
            let (now, later) = values.split_at_mut((run.end - run.start) as usize);
            now.iter_mut().zip(run).for_each(|(slot, value)| *slot = value);
            values = later;
        }
        values
    }

    #[cold]
    fn count(&self, error: CounterError) -> CounterError {
        if error != CounterError::Empty {
            self.agent.shared().counts.failed_counter_calls.fetch_add(1, Relaxed);
        }
        error
    }
}
