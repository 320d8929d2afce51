//! The one thread that writes the log. It takes every job that is waiting, syncs once, and only
//! then answers them: that is the group commit. (sled's `flush_async` can deadlock.)

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Instant;

use super::db::Db;
use super::folder::Folder;
use super::marker::Marker;
use crate::metrics::Histogram;
use crate::records::{Entry, Head, Link, LogId, Mark, Vote};

/// Purged entries are deleted this many at a time, so that no append waits for a whole purge.
const SWEEP: usize = 8;

pub(super) enum Change {
    Append(Vec<Entry>),
    Vote(Vote),
    TruncateAfter(Option<LogId>),
    Purge(LogId),
}

/// A change, and what to call once it is durable.
pub(super) type Job = (Change, Box<dyn FnOnce(io::Result<()>) + Send>);

pub(super) struct Writer {
    pub(super) db: Db,
    pub(super) marker: Marker,
    pub(super) head: Head,
    pub(super) last: Option<LogId>,
    pub(super) sync_seconds: Histogram,
    /// Last, so that the folder stays locked until sled has closed.
    pub(super) folder: Arc<Folder>,
}

impl Writer {
    /// Runs until the store is dropped, or the disk fails.
    pub(super) fn run(mut self, jobs: &Receiver<Job>) {
        let mut waiting = Vec::new();
        if let Err(error) = self.serve(jobs, &mut waiting) {
            let error = self.folder.fail(error);
            for (_, done) in waiting.into_iter().chain(jobs.try_iter()) {
                done(Err(io::Error::new(error.kind(), error.to_string())));
            }
        }
    }

    fn serve(&mut self, jobs: &Receiver<Job>, waiting: &mut Vec<Job>) -> io::Result<()> {
        let activity = self.folder.activity.clone();
        loop {
            let swept = activity.watch(0, || self.sweep())?;
            match jobs.try_recv() {
                Ok(job) => waiting.push(job),
                Err(TryRecvError::Empty) if swept => continue,
                Err(_) => match jobs.recv() {
                    Ok(job) => waiting.push(job),
                    Err(_) => return Ok(()),
                },
            }
            waiting.extend(jobs.try_iter());
            activity.time(|| self.commit(waiting.iter().map(|(change, _)| change)))?;
            waiting.drain(..).for_each(|(_, done)| done(Ok(())));
        }
    }

    fn commit<'a>(&mut self, changes: impl Iterator<Item = &'a Change>) -> io::Result<()> {
        let vote = self.head.vote;
        let mut durable = Mark { vote, last: self.last };
        for change in changes {
            match change {
                Change::Append(entries) => {
                    entries.iter().try_for_each(|entry| self.append(entry))?
                }
                Change::Vote(vote) => self.set_head(Head { vote: Some(*vote), ..self.head })?,
                Change::TruncateAfter(last) => {
                    self.lower(&mut durable, *last)?;
                    self.truncate_after(*last)?;
                }
                Change::Purge(purged) => {
                    self.set_head(Head { purged: Some(*purged), ..self.head })?;
                    self.last =
                        self.last.filter(|last| last.index > purged.index).or(Some(*purged));
                }
            }
        }
        let started = Instant::now();
        self.sync(self.head.vote != vote)?;
        self.sync_seconds.observe(started.elapsed().as_secs_f64());
        Ok(())
    }

    /// Makes all that has been written durable, and then says so in the marker.
    pub(super) fn sync(&mut self, marker_too: bool) -> io::Result<()> {
        self.db.sync()?;
        self.marker.write(self.folder.format(), Mark { vote: self.head.vote, last: self.last })?;
        if marker_too { self.marker.sync(&*self.folder.host) } else { Ok(()) }
    }

    /// The marker must give up entries before the log does, or a crash would look like damage.
    fn lower(&mut self, durable: &mut Mark, last: Option<LogId>) -> io::Result<()> {
        durable.last = durable.last.min(last);
        self.marker.write(self.folder.format(), *durable)?;
        self.marker.sync(&*self.folder.host)
    }

    fn append(&mut self, entry: &Entry) -> io::Result<()> {
        let link = Link { previous: self.last.replace(entry.id), entry: entry.clone() };
        self.db.put(entry.id.index, &self.folder.encode(&link)?)
    }

    fn set_head(&mut self, head: Head) -> io::Result<()> {
        self.head = head;
        self.db.put_head(&self.folder.encode(&head)?)
    }

    /// Highest first, so that a crash leaves no hole.
    pub(super) fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let doomed: Vec<_> = self.db.indexes(last.map_or(0, |last| last.index + 1)..).collect();
        doomed.into_iter().rev().try_for_each(|index| self.db.remove(index))?;
        self.last = last.max(self.head.purged);
        Ok(())
    }

    /// Deletes some purged entries. Returns whether there were any.
    fn sweep(&mut self) -> io::Result<bool> {
        let Some(purged) = self.head.purged else { return Ok(false) };
        let doomed: Vec<_> = self.db.indexes(..=purged.index).take(SWEEP).collect();
        doomed.iter().try_for_each(|index| self.db.remove(*index))?;
        Ok(!doomed.is_empty())
    }
}
