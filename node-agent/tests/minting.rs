//! The minting calls and the clock, through the public API with no cluster.

use std::collections::HashSet;
use std::fmt::Debug;
use std::hash::Hash;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flakelease_agent::testing::{self, FakeLease, ManualClock};
use flakelease_agent::{
    Agent, Clock, Id, Layout, MintError, MonoTime, Stats, SystemClock, WallTime, ulid, uuid7,
};

const START: WallTime = WallTime::from_unix_ms(1_893_456_000_000);

fn on_manual_clock(layout: Layout) -> (Agent, ManualClock) {
    let clock = ManualClock::new(START);
    (FakeLease::new(layout, clock.clone()).agent(), clock)
}

fn time_in(id: Id) -> WallTime {
    Layout::TWITTER.decode(id).unwrap().time
}

#[test]
fn a_backward_step_of_5_ms_is_waited_out() {
    /// Steps back after its tenth reading, and gains a millisecond with each.
    #[derive(Debug)]
    struct Stepping(AtomicU64);
    impl Clock for Stepping {
        fn wall(&self) -> WallTime {
            let reading = self.0.fetch_add(1, Relaxed);
            START + Duration::from_millis(if reading < 10 { reading + 6 } else { reading })
        }
        fn mono(&self) -> MonoTime {
            MonoTime::default()
        }
    }
    let stepping = || FakeLease::new(Layout::TWITTER, Stepping(AtomicU64::new(0))).agent();
    let (patient, hasty) = (stepping(), stepping());
    assert!((0..20).map(|_| patient.next_id().unwrap()).is_sorted_by(|a, b| a < b));
    let error = (0..20).find_map(|_| hasty.try_next_id().err());
    assert!(matches!(error, Some(MintError::ClockBehind { by, .. }) if by.as_millis() == 5));
}

#[test]
fn a_backward_step_of_2_s_halts_once_until_the_clock_has_caught_up() {
    let (agent, clock) = on_manual_clock(Layout::TWITTER);
    let (first, step) = (agent.next_id().unwrap(), Duration::from_secs(2));
    clock.set(START - step);
    for _ in 0..3 {
        assert!(matches!(agent.next_id(), Err(MintError::ClockBehind { by, .. }) if by == step));
    }
    let metrics = agent.stats().to_prometheus();
    for line in [
        r#"flakelease_agent_ready{pool="default"} 0"#,
        r#"flakelease_agent_failed_mints_total{pool="default"} 3"#,
        r#"flakelease_agent_halts_total{pool="default",cause="clock_behind"} 1"#,
    ] {
        assert!(metrics.lines().any(|given| given == line), "{line} is not in {metrics}");
    }
    clock.advance(step);
    assert!(agent.next_id().unwrap() > first && agent.status().is_ready());
}

#[test]
fn the_metrics_of_several_agents_are_declared_once() {
    let text = Stats::all_to_prometheus(&[testing::agent().stats(), testing::agent().stats()]);
    assert_eq!(text.matches("# TYPE flakelease_agent_ready gauge").count(), 1);
    assert_eq!(text.matches("\nflakelease_agent_ready{").count(), 2);
}

#[test]
fn a_frozen_clock_ends_the_wait_with_an_error_and_no_tick_is_borrowed() {
    let (agent, clock) = on_manual_clock(Layout::JS53);
    let mut ids = [Id::default(); 129];
    assert!(matches!(agent.fill(&mut ids), Err(MintError::TickUsedUp { .. })));
    clock.advance(Duration::from_millis(1));
    assert_eq!(agent.try_fill(&mut ids).unwrap().0, 128);
    assert!(ids[..128].iter().all(|id| Layout::JS53.decode(*id).unwrap().time == clock.wall()));
}

#[test]
fn the_last_js53_id_fits_a_javascript_number() {
    let (agent, clock) = on_manual_clock(Layout::JS53);
    clock.set(Layout::JS53.end() - Duration::from_millis(1));
    let last = std::iter::from_fn(|| agent.try_next_id().ok()).last().unwrap();
    assert!(u64::from(last) < 1 << 53);
    clock.advance(Duration::from_millis(1));
    assert_eq!(agent.next_id(), Err(MintError::LayoutExhausted));
}

#[test]
fn an_empty_batch_mints_nothing_and_tells_of_the_lease() {
    let lease = FakeLease::new(Layout::TWITTER, ManualClock::new(START));
    let agent = lease.agent();
    assert_eq!(agent.try_fill(&mut []), Ok((0, agent.status().epoch.unwrap())));
    lease.revoke();
    assert_eq!(agent.try_fill(&mut []), Err(MintError::LeaseLost));
}

#[test]
fn a_batch_spans_as_many_ticks_as_it_needs() {
    let (agent, mut ids) = (testing::agent(), vec![Id::default(); 50_000]);
    agent.fill(&mut []).unwrap();
    agent.fill(&mut ids).unwrap();
    assert!(ids.is_sorted_by(|a, b| a < b));
    assert!(time_in(ids[49_999]) <= SystemClock.wall());
}

#[test]
fn an_id_carries_the_tick_in_which_it_was_minted() {
    let agents = [testing::agent(), testing::agent()];
    for round in 0..300_000 {
        let before = SystemClock.wall();
        let time = time_in(agents[round % 2].next_id().unwrap());
        let in_ulid = WallTime::from_unix_ms(ulid().unwrap().timestamp_ms());
        let call = before..=SystemClock.wall();
        assert!(call.contains(&time) && call.contains(&in_ulid), "{time}, {in_ulid}: {call:?}");
    }
}

#[test]
fn agents_that_take_turns_on_one_thread_keep_their_own_workers() {
    let agents = [(); 9].map(|()| testing::agent());
    let workers = agents.each_ref().map(|agent| agent.status().workers[0]);
    for (agent, worker) in agents.iter().zip(workers).cycle().take(20_000) {
        assert_eq!(agent.next_fenced().unwrap().worker, worker);
    }
}

#[test]
fn a_shutdown_stops_a_thread_in_the_middle_of_a_burst() {
    for _ in 0..50 {
        let agent = testing::agent();
        assert!((0..500).all(|_| agent.next_id().is_ok()));
        agent.shutdown_blocking();
        assert_eq!(agent.next_id(), Err(MintError::ShutDown));
    }
}

#[tokio::test]
async fn the_async_call_gives_the_halt_when_it_times_out_or_cannot_end() {
    let lease = FakeLease::new(Layout::TWITTER, SystemClock);
    let agent = lease.agent();
    lease.revoke();
    assert_eq!(agent.next_id_timeout(Duration::from_millis(30)).await, Err(MintError::LeaseLost));
    let (minted, ()) = tokio::join!(biased; agent.next_id_timeout(Duration::MAX), async {
        lease.grant();
    });
    minted.unwrap();
    agent.shutdown().await;
    assert_eq!(agent.next_id_timeout(Duration::MAX).await, Err(MintError::ShutDown));
}

fn rises_across_threads<T: Copy + Debug + Hash + Ord + Send>(mint: impl Fn() -> T + Sync) {
    let first = mint();
    let batches = std::thread::scope(|scope| {
        let batch = || (0..20_000).map(|_| mint()).collect::<Vec<_>>();
        [(); 3].map(|()| scope.spawn(batch)).map(|thread| thread.join().unwrap())
    });
    let last = mint();
    for ids in &batches {
        assert!(ids.is_sorted_by(|a, b| a < b) && first < ids[0] && ids[19_999] < last);
    }
    assert_eq!(batches.iter().flatten().collect::<HashSet<_>>().len(), 60_000);
}

#[test]
fn each_kind_of_id_rises_across_threads() {
    let agent = testing::agent();
    rises_across_threads(|| agent.next_id().unwrap());
    rises_across_threads(|| uuid7().unwrap());
    rises_across_threads(|| ulid().unwrap());
}
