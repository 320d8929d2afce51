//! Finds an agent's counters by name, and passes news between their callers and its thread.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, PoisonError, RwLock};

use tokio::sync::{mpsc, watch};

use super::stock::Stock;
use super::supply::{Demand, Outlook};

/// What the thread is told.
#[derive(Debug)]
pub(crate) enum News {
    /// This counter is new, or a caller has found too few values.
    Wanted(Arc<Entry>),
    /// The cluster has given the agent's lease to a copy of it.
    RefusedAsClone,
}

/// One counter, as its handles and the thread share it.
#[derive(Debug)]
pub(crate) struct Entry {
    pub(crate) name: Arc<str>,
    pub(crate) stock: Arc<Stock>,
    /// It is sent anew after each reply, which wakes the callers that are waiting.
    pub(crate) outlook: watch::Sender<Outlook>,
    awaited_values: AtomicU64,
    waiting_calls: AtomicU64,
    short_calls: AtomicU64,
    /// Whether news of it is on the way to the thread.
    pub(super) is_announced: AtomicBool,
}

impl Entry {
    pub(crate) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            stock: Arc::new(Stock::new()),
            outlook: watch::Sender::default(),
            awaited_values: AtomicU64::new(0),
            waiting_calls: AtomicU64::new(0),
            short_calls: AtomicU64::new(0),
            is_announced: AtomicBool::new(false),
        }
    }

    pub(super) fn demand(&self) -> Demand {
        let values = self.awaited_values.load(Acquire);
        let is_one_call = self.waiting_calls.load(Acquire) == 1;
        Demand { values, is_one_call, calls: self.short_calls.load(Acquire) }
    }

    /// Counts a call that has found too few values, and gives its number.
    pub(crate) fn count_short_call(&self) -> u64 {
        self.short_calls.fetch_add(1, AcqRel) + 1
    }

    /// Adds `values` to the demand, until the guard is dropped.
    pub(crate) fn await_values(&self, values: u64) -> Awaited<'_> {
        self.waiting_calls.fetch_add(1, AcqRel);
        self.awaited_values.fetch_add(values, AcqRel);
        Awaited { entry: self, values }
    }
}

pub(crate) struct Awaited<'a> {
    entry: &'a Entry,
    values: u64,
}

impl Drop for Awaited<'_> {
    fn drop(&mut self) {
        self.entry.awaited_values.fetch_sub(self.values, AcqRel);
        self.entry.waiting_calls.fetch_sub(1, AcqRel);
    }
}

#[derive(Debug)]
pub(crate) struct Registry {
    entries: RwLock<BTreeMap<Arc<str>, Arc<Entry>>>,
    /// Each counter has at most one message on its way.
    news: mpsc::UnboundedSender<News>,
    is_closed: AtomicBool,
}

impl Registry {
    pub(crate) fn new() -> (Arc<Self>, mpsc::UnboundedReceiver<News>) {
        let (news, inbox) = mpsc::unbounded_channel();
        (Arc::new(Self { entries: RwLock::default(), news, is_closed: false.into() }), inbox)
    }

    /// The counter of this name. The thread hears of a new one, and fetches its first values.
    pub(crate) fn entry(&self, name: &str) -> Arc<Entry> {
        if let Some(known) = self.entries.read().unwrap_or_else(PoisonError::into_inner).get(name) {
            return known.clone();
        }
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        let new = Arc::new(Entry::new(name));
        let entry = entries.entry(new.name.clone()).or_insert(new).clone();
        self.announce(&entry);
        entry
    }

    /// Has the thread look at this counter now.
    pub(crate) fn announce(&self, entry: &Arc<Entry>) {
        if !entry.is_announced.swap(true, AcqRel) {
            self.tell(News::Wanted(entry.clone()));
        }
    }

    pub(crate) fn tell(&self, news: News) {
        // If the thread has ended, the registry is closed, and callers see that.
        let _ = self.news.send(news);
    }

    /// Forgets a counter, unless anybody but the registry and the caller has it. Otherwise each
    /// misspelt name that a sidecar is asked for would be kept for ever.
    pub(super) fn forget_if_unused(&self, entry: &Arc<Entry>) -> bool {
        let mut entries = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        Arc::strong_count(entry) == 2 && entries.remove(&entry.name).is_some()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Acquire)
    }

    /// Ends every counter for good, and wakes their callers.
    pub(crate) fn close(&self) {
        self.is_closed.store(true, Release);
        for entry in self.entries.read().unwrap_or_else(PoisonError::into_inner).values() {
            entry.stock.clear();
            entry.outlook.send_modify(|_| ());
        }
    }
}
