//! A recorded run of a data folder, and the moments in it.

use super::disk::Disk;
use super::journal::Event;
use super::promise::Promise;

const LOG: &str = "/log/db";
const SEGMENT_BYTES: usize = 512 << 10;

/// A moment in a run. To start again from it, as it is, is to start again after kill -9.
#[derive(Clone)]
pub(super) struct Moment {
    pub(super) disk: Disk,
    pub(super) promise: Promise,
}

impl Moment {
    pub(super) fn before_first_start() -> Self {
        Self { disk: Disk::empty(), promise: Promise::default() }
    }
}

/// One start of a folder, some steps, and a clean stop.
pub(super) struct Run {
    pub(super) start: Moment,
    pub(super) events: Vec<Event>,
    pub(super) promises: Vec<Promise>,
}

impl Run {
    /// The moment after this many events.
    pub(super) fn moment(&self, events: usize) -> Moment {
        let mut moment = self.start.clone();
        self.events[..events].iter().for_each(|event| self.advance(&mut moment, event));
        moment
    }

    pub(super) fn end(&self) -> Moment {
        self.moment(self.events.len())
    }

    /// How many bytes of its segment sled's last write left free.
    pub(super) fn room_in_segment(&self) -> usize {
        let end = self.events.iter().rev().find_map(|event| match event {
            Event::Write { path, offset, bytes } if path.ends_with(LOG) => {
                Some(offset + bytes.len())
            }
            _ => None,
        });
        end.unwrap().next_multiple_of(SEGMENT_BYTES) - end.unwrap()
    }

    /// Leaves out the one that sled's own threads make whenever they shrink the file.
    pub(super) fn syncs_of_the_log(&self) -> usize {
        let count = |is: fn(&Event) -> bool| self.events.iter().filter(|event| is(event)).count();
        count(|event| matches!(event, Event::Sync(path) if path.ends_with(LOG)))
            - count(|event| matches!(event, Event::SetLength { path, .. } if path.ends_with(LOG)))
    }

    /// Leaves each commit only its last sync of the log.
    pub(super) fn forget_syncs_inside_commits(&mut self) {
        let started = self.events.iter().position(|event| matches!(event, Event::Promise(_)));
        let (mut later, mut is_last) = (self.events.split_off(started.unwrap()), true);
        later.reverse();
        later.retain(|event| match event {
            Event::Sync(path) if path.ends_with(LOG) => std::mem::take(&mut is_last),
            other => {
                is_last |= matches!(other, Event::Promise(_));
                true
            }
        });
        self.events.extend(later.into_iter().rev());
    }

    pub(super) fn advance(&self, moment: &mut Moment, event: &Event) {
        moment.disk.apply(event);
        if let Event::Promise(number) = event {
            moment.promise = self.promises[*number].clone();
        }
    }
}
