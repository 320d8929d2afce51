//! Counters: segments, lines, and what a restore does to them.

use std::ops::Range;

use flakelease_common::protocol::TakeSegment;
use proptest::prelude::*;

use super::*;
use crate::api::CounterInfo;
use crate::limits::{COUNTERS_SHOWN, MAX_COUNTERS};
use crate::records::{Entry, Link, LogId, Payload};
use crate::{format, simulation};

const NAME: &str = "c";
const DAY_MS: u64 = 86_400_000;
const ALL: u64 = TakeSegment::MAX_COUNT;

fn settings(start: Option<u64>, rate: &str, max: Option<u64>) -> CounterSettings {
    CounterSettings { start, max_rate: (!rate.is_empty()).then(|| rate.parse().unwrap()), max }
}

impl Rig {
    fn counting(rate: &str) -> Self {
        let mut rig = Self::new("0");
        rig.make(settings(None, rate, None)).unwrap();
        rig
    }

    fn make(&mut self, settings: CounterSettings) -> Outcome {
        self.run(Op::CreateCounter { name: NAME.into(), settings })
    }

    fn change(&mut self, settings: CounterSettings) -> Outcome {
        self.run(Op::SetCounter { name: NAME.into(), settings, backed_up_at: None })
    }

    /// As `counter set --backup` does, with a second between its steps. Gives the backup.
    fn raise(&mut self, settings: CounterSettings) -> Result<Start, ApiError> {
        let (mut table, taken_at) = (self.table.clone(), at(self.now));
        table.preview_counter(taken_at, NAME, settings, taken_at)?;
        self.now += 1000;
        self.run(Op::SetCounter { name: NAME.into(), settings, backed_up_at: Some(taken_at) })?;
        Ok(Start::Backup { table: Arc::new(table), taken_at })
    }

    fn take_after(&mut self, count: u64, after: Option<u64>) -> Result<Range<u64>, ApiError> {
        let op = Op::TakeSegment { name: NAME.into(), count, after, needed: 0, evidence: None };
        self.run(op).map(|reply| match reply {
            Reply::Segment(values) => values,
            other => panic!("{other:?}"),
        })
    }

    fn take(&mut self, count: u64) -> Result<Range<u64>, ApiError> {
        self.take_after(count, None)
    }

    fn info(&self) -> CounterInfo {
        self.table.counter_info(NAME, at(self.now)).unwrap()
    }

    fn last_stamp(&self) -> Op {
        let stamp = self.table.stamp(at(self.now)).unwrap();
        let evidence = Evidence { stamp, epoch: Epoch::default(), window: None };
        Op::Contact { evidence: Some(evidence.into()) }
    }

    /// Demands a refusal that names `cause`, and leaves the table as it was.
    #[track_caller]
    fn refuses<T: std::fmt::Debug>(
        &mut self,
        code: ErrorCode,
        cause: &str,
        act: impl FnOnce(&mut Self) -> Result<T, ApiError>,
    ) -> ApiError {
        let before = self.table.clone();
        let error = act(self).unwrap_err();
        assert!(error.code == code && error.message.contains(cause), "{error}");
        assert_eq!(self.table, before);
        error
    }
}

#[test]
fn segments_follow_each_other_up_to_the_line_which_rises_with_time() {
    let mut rig = Rig::counting("10/day");
    assert_eq!((rig.take(3), rig.take(100)), (Ok(1..4), Ok(4..11)));
    let refusal = rig.refuses(ErrorCode::RateExceeded, "10/day", |rig| rig.take(1));
    assert_eq!(refusal.retry_after_ms, Some(DAY_MS / 10));
    rig.now = DAY_MS / 10 - 1;
    assert_eq!(code(rig.take(1)), ErrorCode::RateExceeded);
    rig.now += 1;
    assert_eq!(rig.take(5), Ok(11..12));
}

#[test]
fn each_refusal_names_its_cause_and_takes_nothing() {
    use ErrorCode::{Conflict, CounterExhausted, InvalidRequest, UnknownCounter};
    let mut rig = Rig::new("0");
    rig.refuses(UnknownCounter, "counter create", |rig| rig.take(1));
    rig.refuses(InvalidRequest, "at most", |rig| rig.make(settings(Some(1 << 63), "", None)));
    rig.refuses(InvalidRequest, "at most", |rig| rig.make(settings(None, "", Some(u64::MAX))));
    rig.refuses(InvalidRequest, "above its max", |rig| rig.make(settings(Some(6), "", Some(5))));
    rig.make(settings(None, "1/s", Some(5))).unwrap();
    rig.refuses(Conflict, "already exists", |rig| rig.make(settings(None, "", None)));
    for count in [0, ALL + 1, u64::MAX] {
        rig.refuses(InvalidRequest, "from 1 to 1000000000", |rig| rig.take(count));
    }
    rig.refuses(Conflict, "beyond", |rig| rig.take_after(1, Some(u64::MAX)));
    assert_eq!((rig.take_after(1, Some(2)), rig.take(ALL)), (Ok(3..4), Ok(4..6)));
    rig.refuses(CounterExhausted, "maximum, 5", |rig| rig.take(1));
    rig.refuses(Conflict, "only be raised", |rig| rig.change(settings(None, "59/min", None)));
    rig.refuses(Conflict, "--backup", |rig| rig.change(settings(None, "2/s", None)));
    rig.refuses(Conflict, "never goes back", |rig| rig.change(settings(Some(5), "", None)));
    rig.refuses(Conflict, "--backup", |rig| rig.change(settings(Some(99_999), "", Some(1 << 40))));
    rig.change(settings(Some(50), "60/min", Some(50))).unwrap();
    assert_eq!(rig.take(ALL), Ok(50..51));

    let mut old = Rig::at_format(Format::V1, Without(None), Layout::TWITTER, "0");
    old.refuses(Conflict, "cluster upgrade", |rig| rig.make(settings(None, "", None)));
    old.refuses(Conflict, "cluster upgrade", |rig| rig.take(1));
}

#[test]
fn the_last_values_of_63_bits_are_granted_and_nothing_overflows() {
    let (mut rig, last) = (Rig::new("0"), i64::MAX as u64);
    rig.make(settings(Some(last - 1), "1000000000/s", None)).unwrap();
    let backup = rig.backup();
    assert_eq!(rig.take(ALL), Ok(last - 1..last + 1));
    assert_eq!(code(rig.take(1)), ErrorCode::CounterExhausted);
    rig.now = 1 << 50;
    rig.restore(backup);
    assert_eq!((code(rig.take(1)), rig.info().values_to_max()), (ErrorCode::CounterExhausted, 0));
}

#[test]
fn with_a_maximum_the_default_rate_makes_the_line_last_20_years() {
    let made = |rate, max| {
        let mut rig = Rig::new("0");
        rig.make(settings(None, rate, Some(max))).unwrap();
        let info = rig.info();
        (info.max_rate.to_string(), info.early_end().is_some(), info.near_max)
    };
    assert_eq!(made("", i32::MAX as u64), ("293934/day".into(), false, false));
    assert_eq!(made("", 1 << 53), ("1000/s".into(), false, false));
    assert_eq!(made("10/s", i32::MAX as u64), ("10/s".into(), true, false));
    assert_eq!(made("", 100), ("1000/s".into(), true, true));
}

#[test]
fn a_deleted_counter_leaves_its_place_and_its_line_through_a_restore_too() {
    let mut rig = Rig::counting("10/day");
    let delete = || Op::DeleteCounter { name: NAME.into() };
    rig.take(3).unwrap();
    rig.run(delete()).unwrap();
    let backup = rig.backup();
    rig.refuses(ErrorCode::UnknownCounter, "was deleted", |rig| rig.take(1));
    rig.refuses(ErrorCode::Conflict, "--backup", |rig| rig.make(settings(None, "1/s", None)));
    rig.refuses(ErrorCode::Conflict, "--backup", |rig| rig.make(settings(Some(99), "", None)));
    rig.make(settings(Some(1), "1/day", None)).unwrap();
    assert_eq!(rig.take(100), Ok(4..11));

    rig.restore(backup);
    rig.make(settings(None, "", None)).unwrap();
    assert_eq!(rig.info().next, 11);
}

#[test]
fn a_cluster_that_has_waited_needs_a_start_for_a_name_that_it_does_not_know() {
    for from_backup in [false, true] {
        let mut rig = Rig::new("0");
        rig.restore(if from_backup { rig.backup() } else { Start::NoBackup });
        rig.now += DAY_MS;
        rig.refuses(ErrorCode::Conflict, "--start", |rig| rig.make(settings(None, "", None)));
        rig.make(settings(Some(7), "", None)).unwrap();
        assert_eq!(rig.take(1), Ok(7..8));
    }
}

#[test]
fn a_rolled_back_cluster_moves_its_counters_up_at_the_first_evidence() {
    let mut rig = Rig::counting("1000/s");
    let copy = rig.table.clone();
    let (lost, contact) = (rig.take(ALL).unwrap(), rig.last_stamp());
    rig.run(contact.clone()).unwrap();
    assert_eq!((rig.findings(), rig.info().next), (vec![], lost.end));
    rig.roll_back(&copy);
    rig.run(contact).unwrap();
    assert_eq!((rig.findings(), rig.info().next), (vec![FindingKind::RolledBack], lost.end + 1000));
}

#[test]
fn a_larger_skew_in_a_stamp_or_a_time_to_wait_for_moves_the_counters_further() {
    let mut rig = Rig::counting("1000/s");
    let (backup, line) = (rig.backup(), rig.info().line);
    let limits = Limits { max_skew: Duration::from_secs(4), ..LIMITS };
    rig.run(Op::SetLimits { limits, backed_up: true }).unwrap();
    let contact = rig.last_stamp();
    rig.restore(backup.clone());
    assert_eq!(rig.info().next, line + 1000);
    rig.run(contact).unwrap();
    assert_eq!(rig.info().next, line + 8000);

    rig.wipe();
    rig.run(Op::Init { limits: LIMITS, start: backup, not_before: at(60_000), force: false })
        .unwrap();
    assert_eq!(rig.info().next, line + 60_000);
}

#[test]
fn a_counter_is_near_its_line_through_use_and_not_through_a_restore() {
    let mut rig = Rig::counting("1000/day");
    let near =
        |rig: &Rig| (rig.info().near_line, rig.table.counters_near_line(at(rig.now)).count());
    rig.take(799).unwrap();
    assert_eq!(near(&rig), (false, 0));
    rig.take(2).unwrap();
    assert_eq!(near(&rig), (true, 1));
    rig.restore(rig.backup());
    assert_eq!(near(&rig), (false, 0));
    rig.now += DAY_MS / 10;
    rig.take(50).unwrap();
    assert_eq!(near(&rig), (false, 0));
    rig.take(45).unwrap();
    assert_eq!(near(&rig), (true, 1));
    rig.now += DAY_MS / 10;
    assert_eq!(near(&rig), (false, 0));
}

#[test]
fn a_backup_is_asked_for_after_a_change_and_after_clocks_far_ahead() {
    let mut rig = Rig::counting("1000/s");
    let is_unsaved = |rig: &Rig| rig.table.unsaved().any(|it| *it == Unsaved::Counters);
    assert!(is_unsaved(&rig));
    rig.run(Op::NoteBackup { receipt: rig.table.receipt() }).unwrap();
    rig.take(ALL).unwrap();
    assert!(!is_unsaved(&rig) && rig.table.unsaved_far_window(at(0)).is_none());
    rig.now = DAY_MS;
    rig.take(ALL).unwrap();
    let Limits { max_ttl, max_skew } = rig.table.limits().unwrap();
    assert_eq!(rig.table.unsaved_far_window(at(0)), Some(at(DAY_MS) + (max_ttl - max_skew)));
    // A restore moves a counter only two skews ahead, which is far less than a window can reach.
    let is_flagged = |now| rig.table.unsaved_far_window(now).is_some();
    assert!(is_flagged(at(DAY_MS - 1) - 2 * max_skew) && !is_flagged(at(DAY_MS) - 2 * max_skew));
}

#[test]
fn a_backup_from_between_the_two_steps_of_a_raise_does_not_count_as_having_it() {
    let mut rig = Rig::counting("1/s");
    rig.run(Op::NoteBackup { receipt: rig.table.receipt() }).unwrap();
    rig.raise(settings(None, "2/s", None)).unwrap();
    assert!(rig.table.unsaved().any(|it| *it == Unsaved::Counters));
}

#[test]
fn a_need_that_the_line_or_the_maximum_cannot_meet_takes_nothing() {
    let need = |needed| Op::TakeSegment {
        name: NAME.into(),
        count: ALL,
        after: None,
        needed,
        evidence: None,
    };
    let mut rig = Rig::counting("1/s");
    rig.refuses(ErrorCode::RateExceeded, "past its line", |rig| rig.run(need(86_411)));
    assert_eq!(rig.run(need(86_410)), Ok(Reply::Segment(1..86_401)));
    rig.change(settings(None, "", Some(86_402))).unwrap();
    rig.refuses(ErrorCode::CounterExhausted, "2 more", |rig| rig.run(need(3)));
}

#[test]
fn a_table_at_the_limit_of_counters_is_saved_paged_and_shown_in_brief() {
    let mut rig = Rig::counting("1/day");
    rig.take(1).unwrap();
    let create = |name: String| Op::CreateCounter { name, settings: CounterSettings::default() };
    (1..MAX_COUNTERS).for_each(|n| drop(rig.run(create(format!("a{n}"))).unwrap()));
    assert!(rig.run(create("more".into())).unwrap_err().message.contains("at most 262144"));
    rig.run(Op::DeleteCounter { name: "a10".into() }).unwrap();

    let shown = rig.table.counters_shown(at(0));
    assert_eq!((shown.len(), &*shown.last().unwrap().name), (COUNTERS_SHOWN, NAME));
    assert_eq!(rig.table.counter_count(), MAX_COUNTERS as u64 - 1);
    let page = rig.table.counter_page(Some("a1"), 1, at(0));
    assert_eq!((&*page.counters[0].name, page.next.as_deref()), ("a100", Some("a100")));
    assert!(simulation::through_snapshot(&rig.table).unwrap() == rig.table);
}

#[test]
fn the_commands_survive_the_log_and_a_damaged_counter_is_refused() {
    let mut rig = Rig::counting("500/h");
    let (name, settings) = (|| NAME.to_owned(), settings(Some(0), "500/h", Some(9)));
    let take =
        Op::TakeSegment { name: name(), count: 2, after: Some(0), needed: 3, evidence: None };
    let ops = [
        Op::CreateCounter { name: name(), settings },
        Op::SetCounter { name: name(), settings, backed_up_at: Some(at(1)) },
        Op::DeleteCounter { name: name() },
        take.with_evidence(rig.last_stamp().evidence().cloned()),
        rig.last_stamp(),
    ];
    let payload = Payload::Commands(ops.map(|op| Command { now: at(0), op }).into());
    let link = Link {
        previous: None,
        entry: Entry { id: LogId { term: 1, leader: 1, index: 1 }, payload },
    };
    assert_eq!(format::decode::<Link>(&format::encode(Format::V1, &link)).unwrap(), link);

    rig.table.counters.by_name.get_mut(NAME).unwrap().max = Some(u64::MAX);
    let error = simulation::through_snapshot(&rig.table).unwrap_err();
    assert!(error.to_string().contains("63 bits"), "{error}");
}

proptest! {
    /// Each cluster's clock is anywhere within `max_skew` of the truth.
    #[test]
    fn no_series_of_restores_from_any_backups_repeats_a_value(
        steps in prop::collection::vec((0..8, 0..3000_u64, 0..=1000_u64, any::<prop::sample::Index>()), 1..80),
    ) {
        let mut rig = Rig::counting("7/s");
        let (mut backups, mut highest, mut truth, mut rate) = (vec![rig.backup()], 0, 0, 7);
        for (kind, amount, skew, index) in steps {
            truth += amount / 2;
            rig.now = truth + skew;
            match kind {
                0 => backups.push(rig.backup()),
                1 => rig.restore(index.get(&backups).clone()),
                2 => {
                    let start = (amount % 3 == 0).then_some(highest + 1_000_000_000);
                    rate += amount % 50;
                    if let Ok(backup) = rig.raise(settings(start, &format!("{rate}/s"), None)) {
                        (backups, truth) = (vec![backup], truth + 1000);
                    }
                }
                3 => drop(rig.run(Op::DeleteCounter { name: NAME.into() })),
                4 => drop(rig.make(settings(None, "", None))),
                _ => {
                    if let Ok(values) = rig.take(if kind == 5 { amount + 1 } else { ALL }) {
                        prop_assert!(values.start > highest, "{values:?} after {highest}");
                        highest = values.end - 1;
                    }
                }
            }
        }
        prop_assert_eq!(simulation::through_snapshot(&rig.table).unwrap(), rig.table);
    }
}
