//! Uses a data folder as Raft does, and notes in the journal what it has been promised.

use std::sync::mpsc;

use flakelease_common::WallTime;
use futures_executor::block_on;
use rand::RngExt;
use rand::rngs::StdRng;

use super::journal::Journal;
use super::promise::{Promise, State};
use super::store::Store;
use crate::format;
use crate::records::{Applied, Entry, LogId, Payload, Vote};
use crate::table::{Command, Op};
use crate::version::Format;

/// A log of more bytes than this is cut down, which makes sled reuse its space.
const LOG_BYTES: usize = 400_000;

#[derive(Clone, Copy)]
pub(super) enum Step {
    Join,
    Vote,
    /// One commit of about this many bytes.
    Append(usize),
    /// The same, as a single entry.
    AppendOne(usize),
    Truncate,
    /// Takes a snapshot, and purges the log that it covers.
    Compact,
    /// Installs a leader's snapshot, which lies beyond the end of the log.
    Install,
}

pub(super) struct Workload<'a> {
    store: &'a Store,
    journal: &'a Journal,
    random: &'a mut StdRng,
    state: State,
    pub(super) promises: Vec<Promise>,
}

impl<'a> Workload<'a> {
    /// Raft counts all that it finds at a start, `state`, as acknowledged.
    pub(super) fn start(
        store: &'a Store,
        state: State,
        journal: &'a Journal,
        random: &'a mut StdRng,
    ) -> Self {
        let mut workload = Self { store, journal, random, state, promises: Vec::new() };
        workload.promise(workload.state.clone());
        if workload.state.snapshot.last > workload.last() {
            workload.purge();
        }
        workload
    }

    pub(super) fn run(&mut self, step: Step) {
        match step {
            Step::Join => self.join(),
            Step::Vote => self.vote(),
            Step::Append(bytes) => {
                let count = 1 << self.random.random_range(0..=(bytes / 64).clamp(1, 64).ilog2());
                self.append(bytes, count);
            }
            Step::AppendOne(bytes) => self.append(bytes, 1),
            Step::Truncate => self.truncate(),
            Step::Compact => self.compact(),
            Step::Install => self.install(),
        }
        if self.state.entries.values().map(size).sum::<usize>() > LOG_BYTES {
            self.compact();
        }
    }

    fn join(&mut self) {
        let mut next = self.state.clone();
        next.identity.as_mut().unwrap().cluster = Some(7);
        self.change(next, |store| assert!(block_on(store.folder.join(7)).unwrap()));
    }

    fn vote(&mut self) {
        let vote = Vote { term: self.term() + 1, leader: 1, committed: self.random.random() };
        let mut next = self.state.clone();
        next.head.vote = Some(vote);
        self.change(next, |store| block_on(store.log.save_vote(vote)).unwrap());
    }

    fn append(&mut self, bytes: usize, count: u64) {
        let first = next_index(self.last());
        let entries: Vec<_> =
            (first..first + count).map(|index| self.entry(index, bytes / count as usize)).collect();
        let mut next = self.state.clone();
        next.entries.extend((first..).zip(entries.clone()));
        self.change(next, |store| append(store, entries));
    }

    /// A new leader removes some of the entries that no snapshot covers.
    fn truncate(&mut self) {
        self.vote();
        let mut next = self.state.clone();
        let first = next_index(next.snapshot.last);
        next.entries.split_off(&self.random.random_range(first..=next_index(self.last())));
        let last = last(&next);
        self.change(next, |store| block_on(store.log.truncate_after(last)).unwrap());
    }

    fn compact(&mut self) {
        let uncovered = self.state.entries.range(next_index(self.state.snapshot.last)..);
        let kept = self.random.random_range(0..3);
        if let Some(last) = uncovered.map(|(_, entry)| entry.id).nth_back(kept) {
            self.save_snapshot(last);
            self.purge();
        }
    }

    fn install(&mut self) {
        self.save_snapshot(self.id(next_index(self.last()) + 10));
        self.purge();
    }

    fn save_snapshot(&mut self, last: LogId) {
        let removed = vec![self.text(3000)];
        let snapshot = Applied { last: Some(last), removed, ..Applied::default() };
        let (position, encoded) = ((&snapshot).into(), format::encode(Format::V1, &snapshot));
        let next = State { snapshot, ..self.state.clone() };
        self.change(next, |store| block_on(store.snapshot.save(&position, &encoded)).unwrap());
    }

    /// Nothing acknowledges a purge, so an append follows it.
    fn purge(&mut self) {
        let mut next = self.state.clone();
        let upto = next.snapshot.last.unwrap();
        next.head.purged = Some(upto);
        next.entries = next.entries.split_off(&(upto.index + 1));
        let entry = self.entry(next_index(last(&next)), 10);
        next.entries.insert(entry.id.index, entry.clone());
        self.change(next, |store| {
            store.log.purge(upto).unwrap();
            append(store, vec![entry]);
        });
    }

    /// `make` returns when the store has acknowledged that it holds `next`.
    fn change(&mut self, next: State, make: impl FnOnce(&Store)) {
        self.promise(next.clone());
        make(self.store);
        self.state = next.clone();
        self.promise(next);
    }

    fn promise(&mut self, next: State) {
        self.journal.note_promise(self.promises.len());
        self.promises.push(Promise { acknowledged: self.state.clone(), next });
    }

    fn entry(&mut self, index: u64, bytes: usize) -> Entry {
        let op = Op::DeletePool { name: self.text(bytes) };
        let command = Command { now: WallTime::from_unix_ms(index), op };
        Entry { id: self.id(index), payload: Payload::Commands([command].into()) }
    }

    /// No two are alike, so that an old sector cannot pass for a new one.
    fn text(&mut self, bytes: usize) -> String {
        format!("{:08x}.", self.random.random::<u32>()).repeat(bytes.div_ceil(9))
    }

    fn id(&self, index: u64) -> LogId {
        LogId { term: self.term(), leader: 1, index }
    }

    fn term(&self) -> u64 {
        self.state.head.vote.map_or(0, |vote| vote.term)
    }

    fn last(&self) -> Option<LogId> {
        last(&self.state)
    }
}

fn last(state: &State) -> Option<LogId> {
    state.entries.values().next_back().map(|entry| entry.id).or(state.head.purged)
}

fn next_index(last: Option<LogId>) -> u64 {
    last.map_or(0, |last| last.index + 1)
}

fn size(entry: &Entry) -> usize {
    match &entry.payload {
        Payload::Commands(commands) if let Op::DeletePool { name } = &commands[0].op => name.len(),
        _ => unreachable!("the workload writes no other entries"),
    }
}

fn append(store: &Store, entries: Vec<Entry>) {
    let (done, durable) = mpsc::channel();
    store.log.append(entries, move |result| done.send(result).unwrap()).unwrap();
    durable.recv().unwrap().unwrap();
}
