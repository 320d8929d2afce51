//! A real agent, with its thread and HTTP, against a mock cluster.

mod support;

use std::collections::HashSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flakelease_agent::testing::ManualClock;
use flakelease_agent::{
    Agent, ApiError, Clock, ConnectError, Epoch, ErrorCode, Failure, Layout, MintError, SystemClock,
};
use support::{LONG, Mock, dead_port, eventually, listen};

const SHORT_TTL: Duration = Duration::from_millis(300);

#[test]
fn the_settings_reach_the_cluster_and_shutdown_releases_at_the_last_id() {
    let mock = Mock::start();
    let agent = mock.builder().holder("orders").workers(3).ttl(LONG).connect_blocking().unwrap();
    let asked = mock.books().acquired[0].clone();
    assert_eq!(asked.holder.as_deref(), Some("orders"));
    assert_eq!((asked.workers, asked.ttl_ms), (Some(3), Some(60_000)));

    let last = agent.next_fenced().unwrap();
    assert_eq!((last.epoch, last.worker), (Epoch::new(1), agent.status().workers[0]));
    agent.clone().shutdown_blocking();
    assert_eq!(agent.next_id(), Err(MintError::ShutDown));
    let time = Layout::TWITTER.decode(last.id).unwrap().time;
    assert_eq!(mock.books().released[0].last_used, Some(time));
    agent.shutdown_blocking();
}

#[tokio::test]
async fn dropping_the_last_clone_releases_even_inside_a_runtime() {
    let mock = Mock::start();
    let agent = mock.builder().connect().await.unwrap();
    drop(agent.clone());
    assert!(agent.status().is_ready());
    drop(agent);
    eventually(|| mock.books().open.is_empty());
    assert_eq!(mock.books().released[0].last_used, None);
}

#[test]
fn agents_with_the_same_settings_never_share_a_token() {
    let mock = Mock::start();
    let builder = mock.builder();
    let agents = [(); 50].map(|()| builder.clone().connect_lazy().unwrap());
    eventually(|| agents.iter().all(|agent| agent.status().is_ready()));
    let workers = agents.iter().map(|agent| agent.status().workers).collect::<HashSet<_>>();
    assert_eq!(workers.len(), 50);
    let holder = mock.books().acquired[0].holder.clone().unwrap();
    assert!(holder.ends_with(&format!(":{}", std::process::id())), "{holder}");
}

#[test]
fn one_process_keeps_two_leases_for_three_ttls_and_releases_both() {
    let mock = Mock::start();
    let agents = ["a", "b"].map(|pool| mock.builder().pool(pool).ttl(SHORT_TTL).connect_blocking());
    let agents = agents.map(Result::unwrap);
    eventually(|| agents.iter().all(|agent| agent.stats().renewals > 11));
    assert!(agents.iter().all(|agent| agent.stats().acquisitions == 1));
    drop(agents);
    eventually(|| mock.books().released.len() == 2);
}

#[test]
fn dead_hung_and_cut_off_endpoints_are_passed_over() {
    let (mock, cut_off) = (Mock::start(), Mock::start());
    cut_off.refuse(ErrorCode::Unavailable);
    let ((_bound, dead), (_silent, hung)) = (dead_port(), listen());
    let bare = mock.url.trim_start_matches("http://");
    let list = format!("{dead}, {hung}/ ,{},{bare}", cut_off.url);
    let builder = Agent::builder([list]).ttl(SHORT_TTL).connect_timeout(LONG);
    let agent = builder.connect_blocking().unwrap();
    eventually(|| agent.stats().renewals > 2 && agent.status().last_failure.is_none());
    assert_eq!(mock.books().acquired.len(), 1);
}

#[test]
fn counters_pass_over_dead_and_hung_endpoints() {
    let ((_bound, dead), (silent, hung), (good, url)) = (dead_port(), listen(), listen());
    let grant = async || r#"{"first":"7","count":1}"#;
    let router = axum::Router::new()
        .route("/v1/counters/c/segments", axum::routing::post(grant))
        .route("/v1/evidence", axum::routing::post(async || "{}"));
    let runtime = tokio::runtime::Runtime::new().unwrap();
    good.set_nonblocking(true).unwrap();
    runtime.spawn(async {
        axum::serve(tokio::net::TcpListener::from_std(good).unwrap(), router).await
    });
    let builder = Agent::builder([dead, hung, url]).counters_only().connect_timeout(LONG);
    let counter = builder.connect_blocking().unwrap().counter("c");
    assert_eq!(runtime.block_on(counter.next_timeout(LONG)), Ok(7));
    silent.set_nonblocking(true).unwrap();
    assert!(silent.accept().is_ok(), "the hung endpoint was never tried");
}

#[test]
fn an_answer_that_is_slower_than_the_next_attempt_still_renews() {
    let mock = Mock::start();
    mock.books().delay = SHORT_TTL / 2;
    let agent = mock.builder().ttl(SHORT_TTL).connect_blocking().unwrap();
    eventually(|| agent.stats().renewals > 5 && agent.next_id().is_ok());
}

#[test]
fn connect_fails_at_once_on_what_waiting_cannot_mend() {
    let mock = Mock::start();
    for code in [ErrorCode::UnknownPool, ErrorCode::InvalidRequest, ErrorCode::Unauthorized] {
        mock.refuse(code);
        let error = mock.builder().connect_blocking().unwrap_err();
        assert!(matches!(error, ConnectError::Rejected(_)), "{error}");
        assert_eq!(error.refusal().unwrap().code, code);
    }
}

#[test]
fn a_bad_setting_is_named_before_anything_is_sent() {
    let (mock, folder) = (Mock::start(), tempfile::tempdir().unwrap());
    for (builder, named) in [
        (Agent::builder([""; 0]), "no endpoint"),
        (Agent::builder([mock.url.replace("http", "ftp")]), "scheme"),
        (mock.builder().pool("a/b"), "a/b"),
        (mock.builder().pool(""), "pool"),
        (mock.builder().ca_file(folder.path().join("ca.pem")), "ca.pem"),
        (mock.builder().token_file(folder.path().join("agent.token")), "agent.token"),
    ] {
        let error = builder.connect_blocking().unwrap_err();
        assert!(matches!(&error, ConnectError::Setup(text) if text.contains(named)), "{error}");
    }
    assert!(mock.books().acquired.is_empty());
}

#[test]
fn a_timeout_gives_the_clusters_refusal_rather_than_a_dead_nodes_silence() {
    let (mock, (_bound, dead)) = (Mock::start(), dead_port());
    let full = ApiError::new(ErrorCode::PoolExhausted, "full").retry_after(LONG);
    mock.books().refusal = Some(full.clone());
    let brief = Duration::from_millis(300);
    // On a loaded machine, an attempt can time out before the answer has come.
    eventually(|| {
        let connected =
            Agent::builder([&dead, &mock.url]).connect_timeout(brief).connect_blocking();
        matches!(connected.unwrap_err(), error @ ConnectError::TimedOut { .. }
            if error.refusal() == Some(&full))
    });
    let (_silent, hung) = listen();
    for url in [&dead, &hung] {
        let error = Agent::builder([url]).connect_timeout(brief).connect_blocking().unwrap_err();
        assert!(error.to_string().contains(url), "{error}");
    }
}

#[test]
fn a_lazy_agent_says_why_it_waits_and_takes_up_a_new_token_file() {
    let (mock, folder) = (Mock::start(), tempfile::tempdir().unwrap());
    mock.books().bearer = Some("the-second-secret".into());
    let path = folder.path().join("token");
    std::fs::write(&path, "the-first-secret\n").unwrap();
    let agent = mock.builder().token_file(&path).connect_lazy().unwrap();
    eventually(|| matches!(agent.status().last_failure, Some(Failure::Refused(_))));
    assert_eq!(agent.next_id(), Err(MintError::NoLease));
    assert!(!format!("{agent:?}").contains("first-secret"));

    std::fs::write(&path, "the-second-secret\n").unwrap();
    eventually(|| agent.next_id().is_ok());
}

#[test]
fn an_outage_halts_the_agent_and_it_resumes_on_the_same_lease() {
    let (mock, clock) = (Mock::start(), ManualClock::new(SystemClock.wall()));
    let agent = mock.builder().clock(clock.clone()).ttl(LONG).connect_blocking().unwrap();
    let mut watch = agent.watch();
    mock.refuse(ErrorCode::Unavailable);
    clock.advance(LONG);
    assert_eq!(agent.next_id(), Err(MintError::LeaseExpired));
    assert_eq!(watch.changed_blocking().unwrap().halt, Some(MintError::LeaseExpired));
    eventually(|| agent.status().last_failure.is_some());
    assert_eq!(agent.status().time_left, Duration::ZERO);

    mock.books().refusal = None;
    let no_timer = tokio::runtime::Builder::new_current_thread().build().unwrap();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| no_timer.block_on(agent.next_id_timeout(LONG)).unwrap());
        eventually(|| {
            clock.advance(Duration::from_millis(5));
            waiting.is_finished()
        });
    });
    assert_eq!(agent.status().epoch, Some(Epoch::new(1)));

    agent.shutdown_blocking();
    let last = std::iter::from_fn(|| watch.changed_blocking()).last();
    assert_eq!(last.unwrap().halt, Some(MintError::ShutDown));
}

#[test]
fn the_first_call_after_a_pause_past_the_ttl_fails() {
    let (mock, clock) = (Mock::start(), ManualClock::new(SystemClock.wall()));
    let agent = mock.builder().clock(clock.clone()).ttl(LONG).connect_blocking().unwrap();
    agent.next_id().unwrap();
    mock.books().open.clear();
    clock.advance(LONG);
    assert!(agent.next_fenced().ok().is_none_or(|minted| minted.epoch > Epoch::new(1)));
    eventually(|| agent.next_fenced().is_ok_and(|minted| minted.epoch == Epoch::new(2)));
}

#[test]
fn ids_rise_strictly_across_threads_and_lease_changes() {
    let mock = Mock::start();
    let agent = mock.builder().ttl(SHORT_TTL).connect_blocking().unwrap();
    let (done, highest) = (AtomicBool::new(false), std::sync::Mutex::new(None));
    let mint = || {
        let mut ids = Vec::new();
        while !done.load(Relaxed) {
            // Whatever any thread had finished minting before this call lies below its ID.
            let before = *highest.lock().unwrap();
            if let Ok(minted) = agent.next_fenced() {
                assert!(Some((minted.id, minted.epoch)) > before);
                ids.push(minted.id);
                let mut highest = highest.lock().unwrap();
                *highest = highest.max(Some((minted.id, minted.epoch)));
            }
        }
        ids
    };
    let ids = std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(mint));
        for epoch in (1..=5).map(Epoch::new) {
            let failed = || threads.iter().any(|thread| thread.is_finished());
            eventually(|| failed() || highest.lock().unwrap().is_some_and(|at| at.1 == epoch));
            mock.books().open.remove(&epoch);
        }
        done.store(true, Relaxed);
        threads.map(|thread| thread.join().unwrap()).concat()
    });
    assert_eq!(ids.iter().collect::<HashSet<_>>().len(), ids.len());
}

#[test]
fn a_pool_that_comes_back_with_another_layout_is_refused() {
    let mock = Mock::start();
    let agent = mock.builder().ttl(SHORT_TTL).connect_blocking().unwrap();
    mock.books().layout = Layout::DISCORD;
    mock.books().open.clear();
    eventually(|| !mock.books().released.is_empty());
    let status = agent.status();
    assert_eq!((status.halt, status.layout), (Some(MintError::LeaseLost), Some(Layout::TWITTER)));
    assert!(status.last_failure.unwrap().to_string().contains("from twitter to discord"));
}

#[test]
fn shutdown_ends_with_no_cluster_and_a_clock_that_stands_still() {
    let mock = Mock::start();
    let clock = ManualClock::new(SystemClock.wall());
    let agent = mock.builder().clock(clock).connect_blocking().unwrap();
    mock.refuse(ErrorCode::Unavailable);
    agent.shutdown_blocking();
    assert_eq!(agent.next_id(), Err(MintError::ShutDown));
}

#[test]
fn a_long_wait_for_the_first_lease_is_not_counted_as_a_halt() {
    let (mock, clock) = (Mock::start(), ManualClock::new(SystemClock.wall()));
    mock.refuse(ErrorCode::PoolExhausted);
    let agent = mock.builder().clock(clock.clone()).ttl(LONG).connect_lazy().unwrap();
    let mut watch = agent.watch();
    eventually(|| agent.status().last_failure.is_some());
    mock.books().refusal = None;
    clock.advance(2 * LONG);
    assert!(watch.changed_blocking().unwrap().is_ready());
    assert!(agent.stats().halts().all(|(_, count)| count == 0));
}

#[test]
fn a_long_wait_for_the_next_lease_is_one_halt_and_not_two() {
    let (mock, clock) = (Mock::start(), ManualClock::new(SystemClock.wall()));
    let agent = mock.builder().clock(clock.clone()).ttl(LONG).connect_blocking().unwrap();
    let asked = || agent.stats().failed_requests;
    // Each new acquisition is refused too, so the agent stays without a lease.
    mock.refuse(ErrorCode::WrongToken);
    clock.advance(LONG / 2);
    eventually(|| agent.status().halt == Some(MintError::LeaseLost) && asked() >= 2);
    mock.books().refusal = None;
    clock.advance(2 * LONG);
    eventually(|| agent.status().is_ready());
    let halts: Vec<_> = agent.stats().halts().filter(|(_, count)| *count > 0).collect();
    assert_eq!(halts, [("lease_lost", 1)]);
}

#[test]
fn a_panic_on_the_agents_thread_ends_minting_and_not_the_process() {
    #[derive(Debug)]
    struct Faulty(std::sync::Arc<AtomicBool>);
    impl Clock for Faulty {
        fn wall(&self) -> flakelease_agent::WallTime {
            assert!(!self.0.load(Relaxed), "this clock is broken on purpose");
            SystemClock.wall()
        }
        fn mono(&self) -> flakelease_agent::MonoTime {
            SystemClock.mono()
        }
    }
    let (mock, broken) = (Mock::start(), std::sync::Arc::new(AtomicBool::new(false)));
    let agent = mock.builder().clock(Faulty(broken.clone())).connect_blocking().unwrap();
    let mut watch = agent.watch();
    broken.store(true, Relaxed);
    assert_eq!(watch.changed_blocking().unwrap().halt, Some(MintError::ShutDown));
    agent.shutdown_blocking();
}

#[test]
fn the_late_answers_of_a_slow_node_do_not_draw_the_agent_away_from_a_quick_one() {
    let mock = Mock::start();
    let endpoints = [mock.slow_node(2 * SHORT_TTL), mock.url.clone()];
    let builder = Agent::builder(endpoints).ttl(SHORT_TTL).connect_timeout(LONG);
    let agent = builder.connect_blocking().unwrap();
    // By then the slow node has answered. No renewal of its own comes in time to mint under.
    eventually(|| agent.stats().renewals > 12 && agent.next_id().is_ok());
}
