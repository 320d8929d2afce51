//! The sidecar over HTTP, with a lease and a clock that the test controls.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flakelease_common::net::client::{
    CallError, Credentials, Endpoint, HttpClient, Method, RequestBuilder, call, send,
};
use flakelease_common::protocol::{ApiError, ErrorCode};
use flakelease_common::{Clock, Layout, MonoTime, SystemClock, WallTime, inspect};
use serde::Deserialize;

use super::batch::Batches;
use super::wire::IdsRequest;
use super::{Options, Sidecar};
use crate::testing::{self, FakeLease, ManualClock};
use crate::{Agent, MintError};

#[derive(Debug, Deserialize)]
struct Ids {
    ids: Vec<String>,
    epoch: Option<u64>,
}

struct Client(HttpClient, Endpoint);

impl Client {
    fn of(agent: Agent) -> Self {
        let options = Options { listen: Some(([127, 0, 0, 1], 0).into()), ..Options::default() };
        let sidecar = Sidecar::bind(&options).unwrap();
        let endpoint = sidecar.local_addr().unwrap().to_string().parse().unwrap();
        tokio::spawn(sidecar.serve(agent, std::future::pending()));
        Self(HttpClient::new(&Credentials::default()).unwrap(), endpoint)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.0.request(method, &self.1, path, Duration::from_secs(60))
    }

    async fn ids(&self, query: &str) -> Ids {
        call(self.request(Method::GET, &format!("/v1/ids?{query}"))).await.unwrap()
    }

    async fn refusal(&self, path: &str) -> ApiError {
        match send(self.request(Method::GET, path)).await {
            Err(CallError::Api(error)) => error,
            other => panic!("{path}: {other:?}"),
        }
    }
}

fn on_a_manual_clock() -> (FakeLease, ManualClock, WallTime) {
    let start = "2030-01-01".parse().unwrap();
    let clock = ManualClock::new(start);
    (FakeLease::new(Layout::TWITTER, clock.clone()), clock, start)
}

fn batch_of(count: usize) -> IdsRequest {
    let mut order = IdsRequest::new(&Default::default(), None).unwrap();
    order.count = count;
    order
}

#[tokio::test]
async fn each_kind_comes_as_rising_strings_up_to_the_limit() {
    let client = Client::of(testing::agent());
    assert_eq!(client.ids("").await.ids.len(), 1);
    for (kind, epoch) in [("snowflake", Some(1)), ("uuid7", None), ("ulid", None)] {
        let answer = client.ids(&format!("count=100000&kind={kind}&_=1")).await;
        assert_eq!((answer.ids.len(), answer.epoch), (100_000, epoch));
        assert!(answer.ids.is_sorted_by(|a, b| a < b), "{kind}");
        assert_eq!(inspect(&answer.ids[0], &Layout::TWITTER).unwrap().kind, kind);
    }
    let metrics = send(client.request(Method::GET, "/metrics")).await.unwrap();
    let metrics = metrics.text().await.unwrap();
    assert!(metrics.contains("flakelease_sidecar_ids_total{kind=\"snowflake\"} 100001\n"));
    assert!(metrics.contains("flakelease_sidecar_requests_total{outcome=\"ok\"} 4\n"));
}

#[tokio::test]
async fn lines_come_only_when_preferred_and_nothing_is_cacheable() {
    let client = Client::of(testing::agent());
    for (accept, lines) in [
        ("text/plain", 3),
        ("application/json;q=0.5, TEXT/PLAIN; charset=utf-8", 3),
        ("application/json, text/plain, */*", 1),
        ("text/plain;q=0", 1),
        ("*/*", 1),
    ] {
        let request = client.request(Method::POST, "/v1/ids?count=3").header("accept", accept);
        let answer = send(request.body("{}")).await.unwrap();
        assert_eq!(answer.headers()["cache-control"], "no-store");
        assert_eq!(answer.text().await.unwrap().matches('\n').count(), lines, "{accept}");
    }
}

#[tokio::test]
async fn a_bad_order_is_refused_by_name() {
    let client = Client::of(testing::agent());
    for (query, named) in [
        ("count=100001", "limit of 100000"),
        ("count=99999999999999999999999", "limit of 100000"),
        ("count=0", "from 1"),
        ("count=-1", "from 1"),
        ("count=1&count=2", "count"),
        ("kind=uuid4", "uuid7"),
        ("n=5", "`count`"),
    ] {
        let error = client.refusal(&format!("/v1/ids?{query}")).await;
        assert!(
            error.code == ErrorCode::InvalidRequest && error.message.contains(named),
            "{error}"
        );
    }
    let in_the_body = send(client.request(Method::POST, "/v1/ids").body("count=5")).await;
    assert!(in_the_body.unwrap_err().to_string().contains("takes no body"));
}

#[tokio::test]
async fn a_halt_is_a_503_with_its_cause_until_it_ends() {
    let (lease, clock, start) = on_a_manual_clock();
    let client = Client::of(lease.agent());
    let before = client.ids("").await;

    clock.set(start - Duration::from_secs(2));
    let answer = client.request(Method::GET, "/v1/ids").send().await.unwrap();
    assert_eq!(answer.status(), 503);
    assert_eq!(answer.headers()["retry-after"], "2");
    assert_eq!(client.refusal("/readyz").await.code, ErrorCode::ClockBehind);

    clock.set(start + Duration::from_secs(1));
    lease.revoke();
    for path in ["/v1/ids", "/readyz"] {
        assert_eq!(client.refusal(path).await.code, ErrorCode::LeaseLost);
    }
    send(client.request(Method::GET, "/livez")).await.unwrap();
    assert_eq!(client.ids("kind=ulid").await.ids.len(), 1);

    lease.grant();
    let after = client.ids("").await;
    assert!(after.ids > before.ids && after.epoch > before.epoch);
}

#[tokio::test]
async fn a_frozen_clock_is_an_error_and_not_a_hang() {
    let client = Client::of(on_a_manual_clock().0.agent());
    assert_eq!(client.refusal("/v1/ids?count=5000").await.code, ErrorCode::ClockBehind);
}

#[tokio::test]
async fn a_batch_never_spans_two_leases() {
    let (lease, clock, _) = on_a_manual_clock();
    let batches = Batches::new(lease.agent());
    let (outcome, ()) = tokio::join!(biased; batches.mint_batch(batch_of(5000)), async {
        lease.revoke();
        lease.grant();
        clock.advance(Duration::from_millis(1));
    });
    assert_eq!(outcome.err().map(|error| error.code), Some(ErrorCode::LeaseLost));
}

#[tokio::test]
async fn a_small_order_does_not_wait_for_a_large_one() {
    let batches = Batches::new(FakeLease::new(Layout::SONYFLAKE, SystemClock).agent());
    tokio::select! {
        biased;
        _ = batches.mint_batch(batch_of(100_000)) => panic!("the large one ended first"),
        small = batches.mint_batch(batch_of(1)) => assert!(small.is_ok()),
    }
}

#[tokio::test]
async fn unread_large_answers_are_bounded_and_small_ones_go_on() {
    let batches = Batches::new(testing::agent());
    let mut unread: Vec<_> = (0..64).map(|_| batches.reserve(100_000).unwrap()).collect();
    unread.pop();
    let answer = batches.mint_batch(batch_of(100_000)).await.unwrap();
    let refusal = batches.mint_batch(batch_of(1001)).await.err().unwrap();
    assert_eq!(refusal.code, ErrorCode::Overloaded);
    assert!(batches.mint_batch(batch_of(1000)).await.is_ok());
    drop(answer);
    assert!(batches.mint_batch(batch_of(1001)).await.is_ok());
}

/// Reads a day behind for each set bit of its pattern, lowest first.
#[derive(Debug)]
struct Flickering(Arc<AtomicU32>);

impl Clock for Flickering {
    fn wall(&self) -> WallTime {
        let pattern = self.0.update(Relaxed, Relaxed, |pattern| pattern >> 1);
        SystemClock.wall() - Duration::from_secs(86_400) * (pattern & 1)
    }

    fn mono(&self) -> MonoTime {
        SystemClock.mono()
    }
}

#[tokio::test]
async fn a_clock_that_is_put_right_between_two_readings_holds_nobody_up() {
    let pattern = Arc::new(AtomicU32::new(0));
    let batches =
        Batches::new(FakeLease::new(Layout::TWITTER, Flickering(pattern.clone())).agent());
    for readings in 0..64 {
        pattern.store(readings, Relaxed);
        let outcome =
            tokio::time::timeout(Duration::from_secs(30), batches.mint_batch(batch_of(1))).await;
        let refusal = outcome.expect("an answer").err();
        assert!(refusal.is_none_or(|error| error.code == ErrorCode::ClockBehind));
    }
}

#[tokio::test]
async fn a_batch_goes_on_through_an_adoption_but_not_into_a_new_lease() {
    let adopt = FakeLease::adopt as fn(&FakeLease);
    for (change, expected) in [(adopt, Ok(2)), (FakeLease::grant, Err(MintError::LeaseLost))] {
        let (lease, clock, _) = on_a_manual_clock();
        let (batches, mut ids) = (Batches::new(lease.agent()), vec![Default::default(); 6000]);
        // The batch takes all of the first tick, and waits for the second.
        let (filled, ()) = tokio::join!(biased; batches.fill(&mut ids), async {
            change(&lease);
            clock.advance(Duration::from_millis(1));
        });
        assert_eq!(filled.map(|epoch| epoch.get()), expected);
    }
}

#[tokio::test]
async fn a_counter_gives_strings_or_lines_and_a_refusal_takes_nothing() {
    let cluster = FakeLease::new(Layout::TWITTER, SystemClock);
    cluster.set_counter("invoices", 1000..=1004);
    cluster.delete_counter("gone");
    let client = Client::of(cluster.agent());
    for (path, code) in [
        ("invoices?count=0", ErrorCode::InvalidRequest),
        ("invoices?count=100001", ErrorCode::InvalidRequest),
        ("invoices?kind=ulid", ErrorCode::InvalidRequest),
        ("invoices?count=6", ErrorCode::CounterExhausted),
        ("gone", ErrorCode::UnknownCounter),
        ("a%2Fb", ErrorCode::UnknownCounter),
    ] {
        assert_eq!(client.refusal(&format!("/v1/counters/{path}")).await.code, code, "{path}");
    }
    let text = async |request| send(request).await.unwrap().text().await.unwrap();
    let two = client.request(Method::POST, "/v1/counters/invoices?count=2");
    assert_eq!(text(two).await, "{\"values\":[\"1000\",\"1001\"]}\n");
    let one = client.request(Method::GET, "/v1/counters/%69nvoices").header("accept", "text/plain");
    assert_eq!(text(one).await, "1002\n");
    let metrics = text(client.request(Method::GET, "/metrics")).await;
    assert!(metrics.contains("\nflakelease_sidecar_values_total 3\n"), "{metrics}");
    cluster.set_counters_available(false);
    assert_eq!(client.refusal("/v1/counters/invoices").await.code, ErrorCode::Unavailable);
}
