//! What an audit found.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use crate::{Id, Layout, WallTime, WorkerId, WorkerSet};

const REPEATS_LISTED: usize = 20;
/// Up to here, an ID from the future may just come from a fast clock.
const CLOCK_ALLOWANCE: Duration = Duration::from_secs(60);

/// What an audit found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// How many IDs were read, repeats included.
    pub count: u64,
    /// How many of them repeat an earlier one: an ID that appears three times counts twice.
    pub duplicates: u64,
    /// The lowest 20 IDs that appear more than once.
    pub repeated: Vec<Repeated>,
    /// The workers in use, lowest first.
    pub workers: Vec<WorkerUse>,
    /// The same workers, as the list to reserve.
    pub reserve: WorkerSet,
    /// The start of the tick after the latest ID's.
    #[serde(rename = "not_before_ms")]
    pub not_before: Option<WallTime>,
    /// The files read.
    pub sources: Vec<Source>,
    /// Reasons to doubt the input.
    pub warnings: Vec<String>,
}

/// An ID that appears more than once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Repeated {
    /// The ID.
    pub id: Id,
    /// How often it appears.
    pub count: u64,
}

/// One worker's share of the IDs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct WorkerUse {
    /// The worker.
    pub worker: WorkerId,
    /// How many IDs carry it.
    pub count: u64,
    /// The time in the latest of them.
    #[serde(rename = "latest_ms")]
    pub latest: WallTime,
}

/// How one file was read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Source {
    /// The file's name.
    pub name: String,
    /// The header of the column that was read, if it has one.
    pub column: Option<String>,
    /// How many IDs it held.
    pub count: u64,
    /// How many rows had nothing, or a null, in that column.
    pub empty: u64,
}

/// Builds a [`Report`] from IDs that arrive lowest first.
pub(super) struct Tally {
    layout: Layout,
    last: Option<Id>,
    workers: BTreeMap<WorkerId, WorkerUse>,
    report: Report,
}

impl Tally {
    pub(super) fn new(layout: Layout) -> Self {
        Self { layout, last: None, workers: BTreeMap::new(), report: Report::default() }
    }

    pub(super) fn add(&mut self, id: Id) {
        let parts = self.layout.decode(id).expect("only IDs that fit the layout are kept");
        let (worker, latest) = (parts.worker, parts.time);
        let used = self.workers.entry(worker).or_insert(WorkerUse { worker, count: 0, latest });
        *used = WorkerUse { worker, count: used.count + 1, latest };

        self.report.count += 1;
        if self.last.replace(id) == Some(id) {
            self.report.duplicates += 1;
            let repeated = &mut self.report.repeated;
            if let Some(listed) = repeated.last_mut().filter(|listed| listed.id == id) {
                listed.count += 1;
            } else if repeated.len() < REPEATS_LISTED {
                repeated.push(Repeated { id, count: 2 });
            }
        }
    }

    pub(super) fn report(self, sources: Vec<Source>, now: WallTime) -> Report {
        let mut warnings = Vec::new();
        for Source { name, count, empty, .. } in &sources {
            if *count == 0 {
                warnings.push(format!("{name} holds no IDs"));
            } else if *empty > 0 {
                warnings.push(format!("{name} has no ID in {empty} of its rows"));
            }
        }
        let latest = self.workers.values().map(|used| used.latest).max();
        if let Some(latest) = latest.filter(|latest| *latest > now + CLOCK_ALLOWANCE) {
            warnings.push(format!(
                "the latest ID is dated {latest}, in the future: check that {} is their layout",
                self.layout
            ));
        }
        if latest.is_some_and(|latest| latest < self.layout.origin() + Duration::from_secs(86_400))
        {
            let doubt =
                "every ID dates from the layout's first day: check the column and the layout";
            warnings.push(doubt.to_owned());
        }
        Report {
            reserve: self.workers.keys().copied().collect(),
            workers: self.workers.into_values().collect(),
            not_before: latest.map(|latest| latest + self.layout.tick()),
            sources,
            warnings,
            ..self.report
        }
    }
}
