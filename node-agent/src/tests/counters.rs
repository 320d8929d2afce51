//! The keeper of counters against a cluster that is one number, and the stock under threads.

use std::ops::Range;
use std::time::Duration;

use flakelease_common::Rate;
use flakelease_common::evidence::Stamp;
use flakelease_common::protocol::{ApiError, ErrorCode, Segment};
use flakelease_common::safeguard::Enforced;

use crate::counter::stock::Stock;
use crate::mint::fork;
use crate::simulation::{
    CounterCall, CounterReply, CounterRequest, CounterTerms, Now, Outcome, Reply, SimCounters,
};
use crate::{CounterError, Failure, testing};

const STEP: Duration = Duration::from_millis(100);

struct Rig {
    agent: SimCounters,
    now: Now,
    next: u64,
    max_rate: Option<Rate>,
    refusal: Option<Failure>,
    requests: Vec<CounterRequest>,
}

impl Rig {
    fn new() -> Self {
        let agent = SimCounters::new(CounterTerms::default(), Enforced);
        Self {
            agent,
            now: Now::default(),
            next: 1,
            max_rate: None,
            refusal: None,
            requests: Vec::new(),
        }
    }

    /// An agent that has taken one value, and holds a few more.
    fn started() -> Self {
        let mut rig = Self::new();
        assert_eq!(rig.take(1), None);
        rig.run(1, 0);
        assert_eq!(rig.take(1), Some(1..2));
        rig
    }

    fn take(&mut self, most: u64) -> Option<Range<u64>> {
        self.agent.take(self.now, "c", most)
    }

    fn answer(&mut self, request: &CounterRequest) -> CounterReply {
        self.requests.push(request.clone());
        let stamp = Some(Stamp(self.requests.len().to_string().into()));
        match (&self.refusal, &request.call) {
            (Some(failure), _) => CounterReply::Failed(failure.clone()),
            (None, CounterCall::Contact) => CounterReply::Contacted(stamp),
            (None, CounterCall::Take(_, asked)) => {
                self.next += asked.count;
                let mut segment = Segment::new(self.next - asked.count, asked.count);
                segment.max_rate = self.max_rate;
                CounterReply::Segment(segment, stamp)
            }
        }
    }

    fn serve(&mut self) {
        for request in self.agent.poll(self.now) {
            let reply = self.answer(&request);
            self.agent.on_reply(self.now, &request, &reply);
        }
    }

    /// Takes values at a steady rate, and gives how many calls would have failed.
    fn run(&mut self, seconds: u64, per_second: u64) -> u64 {
        let mut failures = 0;
        for step in 0..10 * seconds {
            let mut left = per_second * (step + 1) / 10 - per_second * step / 10;
            while left > 0 {
                let taken = self.take(left).or_else(|| {
                    self.serve();
                    self.take(left)
                });
                failures += u64::from(taken.is_none());
                left -= taken.map_or(left, |values| values.end - values.start);
            }
            self.serve();
            self.now = Now { wall: self.now.wall + STEP, mono: self.now.mono + STEP };
        }
        failures
    }
}

fn down() -> Option<Failure> {
    Some(Failure::Unreachable("down".into()))
}

#[test]
fn at_one_value_a_second_a_restart_at_any_time_leaves_a_gap_under_1000() {
    let mut rig = Rig::new();
    for second in 1..2000 {
        assert_eq!(rig.run(1, 1), 0);
        assert!(rig.agent.held("c") <= 800.min(20 + 2 * second * second), "at {second} s");
    }
}

#[test]
fn a_burst_on_a_slow_counter_fetches_ahead_only_at_the_counters_rate() {
    let mut rig = Rig { max_rate: Rate::daily(10_000), ..Rig::new() };
    assert_eq!(rig.run(1, 500) + rig.run(23, 0) + rig.run(1, 1) + rig.run(120, 0), 0);
    assert!(rig.agent.held("c") <= 100, "{}", rig.agent.held("c"));
}

#[test]
fn after_half_a_minute_of_steady_use_an_outage_of_ten_minutes_fails_no_call() {
    for rate in [1, 70, 50_000, 20_000_000] {
        for warm_up in [30, 95, 700] {
            let mut rig = Rig::new();
            assert_eq!(rig.run(warm_up, rate), 0);
            assert!(rig.agent.held("c") <= 800 * rate && rig.requests.len() < 250);
            rig.refusal = down();
            assert_eq!(rig.run(590, rate), 0, "{rate}/s after {warm_up} s");
            assert!(rig.run(250, rate) > 0, "the reserve is bounded");
            rig.refusal = None;
            rig.run(2, 0);
            assert_eq!(rig.run(5, rate), 0);
        }
    }
}

#[test]
fn a_burst_wastes_no_more_than_about_its_size_and_then_nothing_is_fetched() {
    let mut rig = Rig::new();
    rig.run(1, 10_000);
    rig.run(300, 0);
    assert!(rig.agent.held("c") <= 15_000, "{}", rig.agent.held("c"));
}

#[test]
fn a_refused_counter_is_asked_for_again_only_when_a_caller_wants_it() {
    let mut rig = Rig::new();
    rig.refusal = Some(Failure::Refused(ApiError::new(ErrorCode::UnknownCounter, "no")));
    rig.agent.take(rig.now, "c", 0);
    rig.run(60, 0);
    assert_eq!(rig.requests.len(), 1);
    rig.refusal = None;
    assert_eq!(rig.run(1, 1), 0);
}

#[test]
fn an_idle_agent_shows_its_last_stamp_at_least_every_20_seconds() {
    let mut rig = Rig::started();
    for _ in 0..5 {
        let before = rig.requests.len();
        rig.run(20, 0);
        let shown = rig.requests[before].evidence().unwrap().stamp;
        assert_eq!(shown, Stamp(before.to_string().into()));
    }
    assert!(rig.requests.len() <= 8);
}

#[test]
fn a_repeated_overtaken_or_malformed_answer_adds_nothing() {
    let mut rig = Rig::new();
    rig.take(1);
    let first = rig.agent.poll(rig.now).remove(0);
    rig.now.mono = rig.now.mono + Duration::from_secs(1);
    let second = rig.agent.poll(rig.now).remove(0);
    for (start, count) in [(1, 0), (1, 1000), (u64::MAX, 2), (1 << 63, 1)] {
        let reply = CounterReply::Segment(Segment::new(start, count), None);
        assert!(!rig.agent.on_reply(rig.now, &first, &reply));
    }
    let (early, late) = (rig.answer(&first), rig.answer(&second));
    let kept = [(&second, &late), (&second, &late), (&first, &early)]
        .map(|(request, reply)| rig.agent.on_reply(rig.now, request, reply));
    assert_eq!((kept, rig.take(100), rig.take(1)), ([true, false, false], Some(12..23), None));
}

#[test]
fn a_suspend_by_either_clock_drops_the_segments_and_the_answers_under_way() {
    for (wall, mono) in [(3, 0), (0, 3)] {
        let mut rig = Rig::started();
        rig.take(5);
        let request = rig.agent.poll(rig.now).remove(0);
        let (reply, dropped) = (rig.answer(&request), rig.next);
        let [wall, mono] = [wall, mono].map(Duration::from_secs);
        rig.now = Now { wall: rig.now.wall + wall, mono: rig.now.mono + mono };
        assert!(!rig.agent.on_reply(rig.now, &request, &reply));
        assert_eq!(rig.take(1), None);
        rig.serve();
        assert_eq!(rig.take(1), Some(dropped..dropped + 1));
    }
}

#[test]
fn a_clone_that_is_refused_and_a_forked_child_give_nothing_more() {
    let mut rig = Rig::started();
    assert_eq!(rig.agent.fork().take(rig.now, "c", 1), None);
    for (code, left) in [(ErrorCode::LeaseClosed, Some(2..3)), (ErrorCode::WrongToken, None)] {
        let refusal = Reply::Failed(Failure::Refused(ApiError::new(code, "no")));
        rig.agent.on_lease_reply(rig.now, &refusal, Outcome::Lost);
        assert_eq!(rig.take(1), left);
    }
}

#[test]
fn calls_that_find_the_stock_empty_waste_nothing_of_the_next_segment() {
    let stock = Stock::new();
    for first in [1, 3, 10] {
        stock.add(first..first + 2);
        let taken: Vec<_> = (0..100).filter_map(|_| stock.take_one(fork::word())).collect();
        assert_eq!(taken, [first, first + 1]);
    }
}

#[test]
fn threads_get_rising_values_of_the_segments_and_none_twice() {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
    let (stock, done) = (Stock::new(), AtomicBool::new(false));
    // Every third segment is left out, and the other two touch.
    let is_granted = |value: &u64| value / 7 % 3 != 2;
    let take = |most| {
        let mut mine = Vec::new();
        while !done.load(SeqCst) || stock.held() > 0 {
            let values = if most == 1 {
                stock.take_one(fork::word()).map(|it| it..it + 1)
            } else {
                stock.take(most)
            };
            values.map_or_else(std::thread::yield_now, |values| mine.extend(values));
        }
        mine
    };
    let lists = std::thread::scope(|scope| {
        let threads = [1, 1, 1, 3].map(|most| scope.spawn(move || take(most)));
        for first in (0..21_000).step_by(7).filter(is_granted) {
            stock.add(first..first + 7);
            if first % 700 == 0 {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        done.store(true, SeqCst);
        threads.map(|thread| thread.join().unwrap())
    });
    assert!(lists.iter().all(|list| list.is_sorted()));
    let mut all = lists.concat();
    all.sort_unstable();
    assert!(all.is_sorted_by(|a, b| a < b) && all.iter().all(is_granted));
    assert!(all.len() > 13_000, "{} of 14,000", all.len());
}

#[test]
fn the_fake_counts_from_one_for_each_name_until_the_shutdown() {
    let agent = testing::agent();
    let (invoices, mut batch) = (agent.counter("invoices"), [0; 2]);
    invoices.fill(&mut batch).unwrap();
    assert_eq!(
        (batch, invoices.try_next(), agent.counter("invoices").next()),
        ([1, 2], Ok(3), Ok(4))
    );
    assert_eq!(agent.counter("orders").next(), Ok(1));
    for name in ["", "..", "a/b", "a?b"] {
        assert_eq!(agent.counter(name).next().unwrap_err().cause(), "unknown_counter");
    }
    agent.shutdown_blocking();
    assert_eq!(invoices.next(), Err(CounterError::ShutDown));
}
