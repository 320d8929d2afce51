//! One counter's values in hand. Any thread may take or drop them, and only one may add.
//!
//! Why a value cannot repeat, or fall:
//! - The cursor is the next value itself. A caller moves it up atomically, and so is alone in having
//!   the values that it passed. It keeps them only if they lie in a granted segment.
//! - The cursor goes back only by one, and only for the caller that has just passed that value and
//!   will not use it.
//! - `floor..end` repeats the present segment for the fast path. Both only rise, `floor` is written
//!   first and read last, and so a reader sees one segment, a part of one, or nothing.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use arc_swap::ArcSwap;

use crate::mint::fork;

/// No process has this generation.
const SHUT: u32 = u32::MAX;

/// Keeps the cursor, which every call writes, off the cache lines that every call reads.
#[derive(Debug, Default)]
#[repr(align(128))]
struct CacheAligned(AtomicU64);

#[derive(Debug)]
pub(crate) struct Stock {
    cursor: CacheAligned,
    floor: AtomicU64,
    end: AtomicU64,
    /// The owner's generation, or [`SHUT`] once the values have run out. Calls that went on moving
    /// the cursor then would carry it through the next segment before that had arrived.
    gate: AtomicU32,
    owner: u32,
    /// In rising order. The first few may be used up.
    segments: ArcSwap<Vec<Range<u64>>>,
}

impl Stock {
    pub(crate) fn new() -> Self {
        Self {
            owner: fork::generation(),
            cursor: CacheAligned::default(),
            floor: AtomicU64::new(0),
            end: AtomicU64::new(0),
            gate: AtomicU32::new(SHUT),
            segments: ArcSwap::default(),
        }
    }

    /// Whether this process is a fork of the one that was granted the segments.
    pub(crate) fn is_forked(&self) -> bool {
        !fork::is_current(self.owner)
    }

    /// The next value, if there is one. `process` is [`fork::word`]. A caller that keeps it spares
    /// this a chain of two loads, which would add a quarter to its cost.
    #[inline]
    pub(crate) fn take_one(&self, process: &AtomicU32) -> Option<u64> {
        if self.gate.load(Relaxed) != process.load(Relaxed) {
            return self.take(1).map(|values| values.start);
        }
        let value = self.cursor.0.fetch_add(1, AcqRel);
        if value < self.end.load(Acquire) && value >= self.floor.load(Acquire) {
            return Some(value);
        }
        self.after_miss(value)
    }

    /// The caller has passed `value`, which is not in `floor..end`.
    #[cold]
    fn after_miss(&self, value: u64) -> Option<u64> {
        if let Some(segment) = self.segments.load().iter().find(|it| it.contains(&value)) {
            self.open(segment);
            return Some(value);
        }
        // The next segment may begin with this very value.
        let _ = self.cursor.0.compare_exchange(value + 1, value, AcqRel, Relaxed);
        self.take(1).map(|values| values.start)
    }

    /// Up to `most` consecutive values, which is at least 1; `None` if there are none.
    #[inline(never)]
    pub(crate) fn take(&self, most: u64) -> Option<Range<u64>> {
        if self.is_forked() {
            return None;
        }
        let (segments, mut seen) = (self.segments.load(), self.cursor.0.load(Acquire));
        while let Some(segment) = segments.iter().find(|segment| seen < segment.end) {
            let first = seen.max(segment.start);
            let end = segment.end.min(first.saturating_add(most));
            match self.cursor.0.compare_exchange(seen, end, AcqRel, Acquire) {
                Ok(_) => {
                    self.open(segment);
                    return Some(first..end);
                }
                Err(newer) => seen = newer,
            }
        }
        self.gate.store(SHUT, Relaxed);
        None
    }

    /// Lets the fast path take from `segment`.
    fn open(&self, segment: &Range<u64>) {
        if self.end.load(Relaxed) < segment.end {
            self.floor.fetch_max(segment.start, Release);
            self.end.fetch_max(segment.end, Release);
        }
        if self.gate.load(Relaxed) != self.owner {
            self.gate.store(self.owner, Relaxed);
        }
    }

    /// How many values are left.
    pub(crate) fn held(&self) -> u64 {
        if self.is_forked() {
            return 0;
        }
        let cursor = self.cursor.0.load(Acquire);
        self.segments.load().iter().map(|it| it.end.saturating_sub(it.start.max(cursor))).sum()
    }

    /// Adds a segment that lies above all earlier ones.
    pub(crate) fn add(&self, mut segment: Range<u64>) {
        let (mut kept, cursor) = (Vec::clone(&self.segments.load()), self.cursor.0.load(Acquire));
        assert!(kept.last().is_none_or(|last| last.end <= segment.start), "segments must rise");
        kept.retain(|earlier| cursor <= earlier.end);
        if let Some(last) = kept.pop_if(|last| last.end == segment.start) {
            segment.start = last.start;
        }
        kept.push(segment);
        self.segments.store(Arc::new(kept));
    }

    /// Gives up every value that is left.
    pub(crate) fn clear(&self) {
        if let Some(last) = self.segments.swap(Arc::default()).last() {
            self.floor.fetch_max(last.end, Release);
            self.cursor.0.fetch_max(last.end, AcqRel);
        }
    }

    /// A second stock in the same state: as a VM's snapshot has it, or as a `forked` child does.
    #[cfg(any(test, feature = "simulation"))]
    pub(crate) fn duplicate(&self, forked: bool) -> Self {
        let owner = self.owner + u32::from(forked);
        let [cursor, floor, end] =
            [&self.cursor.0, &self.floor, &self.end].map(|word| word.load(Acquire).into());
        Self {
            cursor: CacheAligned(cursor),
            floor,
            end,
            gate: if self.gate.load(Relaxed) == SHUT { SHUT } else { owner }.into(),
            owner,
            segments: self.segments.load_full().into(),
        }
    }
}
