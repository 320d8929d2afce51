//! The shipped keeper, generator and HTTP client as one task, which can be paused and copied.

use std::future::ready;
use std::time::Duration;

use flakelease_agent::simulation::{
    Client, CounterClient, Exchange, Now, Outcome, SimAgent, Terms,
};
use flakelease_common::net::client::{Endpoint, HttpClient};
use flakelease_common::{Id, MonoTime, Token, WallTime};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use rand::RngExt;
use tokio::time::{Instant, sleep, sleep_until};

use super::counter_user::CounterUser;
use super::report::Report;
use super::state::Shared;
use crate::agent_id::AgentId;
use crate::history::Activity;
use crate::ids::Source;
use crate::moment::Moment;
use crate::network::Party;
use crate::plan::Rng;
use crate::sabotage::Rules;
use crate::skew::Skew;
use crate::{POOL, wrong};

/// How an agent reaches the nodes.
pub(crate) type Links = (HttpClient, Vec<Endpoint>);

/// One agent, from its start to its end.
#[derive(Clone, Debug)]
pub(crate) struct Life {
    pub(super) id: AgentId,
    pub(super) agent: SimAgent<Rules>,
    /// Its lease is another cluster's, and its IDs are no part of this history.
    pub(super) is_stray: bool,
    pub(super) latest_reading: WallTime,
    /// How long its monotonic clock stood still in a snapshot.
    pub(super) mono_lag: Duration,
    client: Client,
    counters: Option<CounterUser>,
    standing: Skew,
    activity: Activity,
    /// Each of its leases rotates its token, and it has not been cloned yet.
    may_be_cloned: bool,
    has_minted: bool,
    leaves_at: Moment,
    is_stopping: bool,
    /// The healing has found it, so it must mint again.
    is_staying: bool,
}

impl Life {
    /// An agent that asks for the run's shortest TTL, or for the longest that the cluster allows.
    pub(crate) fn new(shared: &Shared, slot: u8, (http, endpoints): Links, rng: &mut Rng) -> Self {
        let (settings, state) = (&shared.settings, shared.state());
        let id = state.next_agent(slot);
        let workers = if rng.random_ratio(1, 3) { settings.workers.min(2) } else { 1 };
        let ttl = rng.random::<bool>().then_some(settings.pace.ttl);
        let terms = Terms { holder: Some(id.to_string()), workers: Some(workers), ttl };
        Self {
            id,
            agent: SimAgent::new(terms, rng.random(), settings.rules),
            is_stray: false,
            latest_reading: WallTime::default(),
            mono_lag: Duration::ZERO,
            counters: (settings.has_counters && state.has_format_2).then(|| {
                CounterUser::new(shared, CounterClient::new(http.clone(), endpoints.clone()), rng)
            }),
            client: Client::new(http, endpoints, POOL),
            standing: Skew::standing(settings.pace.max_skew / 2, rng),
            activity: Activity::Waiting,
            may_be_cloned: state.has_format_2,
            has_minted: false,
            leaves_at: shared.now() + 3 * settings.pace.ttl,
            is_stopping: false,
            is_staying: false,
        }
    }

    /// Runs until it has shut down. Returns whether it was its slot's last, after the healing.
    pub(crate) async fn live(mut self, shared: &Shared, rng: &mut Rng) -> bool {
        let (party, ttl) = (Party::Agent(self.id.slot), shared.settings.pace.ttl);
        shared.take(party, Report::Activity(shared.now(), self.id, self.activity));
        let (mut exchanges, mut next_work) = (FuturesUnordered::new(), Instant::now());
        let mut counter_exchanges = FuturesUnordered::new();
        loop {
            let now = self.now(shared);
            let draw = || Some(Token::from_bits(rng.random()));
            let request = wrong::agent::poll(shared.settings.rules, self.agent.holder(), now, draw);
            let has_sent = request.is_some();
            exchanges.extend(request.map(|request| leaving_now(self.client.send(request))));
            if let Some(counters) = &mut self.counters {
                counter_exchanges
                    .extend(counters.poll(shared, self.id, now).into_iter().map(leaving_now));
            }
            self.be_cloned_if_due(shared, has_sent, rng);
            let Some(wake) = self.agent.wake_at() else { break };
            // After a pause, the callers run before the agent's own thread does.
            tokio::select! {
                biased;
                () = sleep_until(next_work) => {
                    self.work(shared, rng);
                    next_work = Instant::now() + ttl.mul_f64(rng.random_range(0.001..0.3));
                }
                Some(exchange) = exchanges.next() => self.hear(shared, &exchange, rng),
                Some(exchange) = counter_exchanges.next() => {
                    let (id, now) = (self.id, self.now(shared));
                    self.counters.iter_mut().for_each(|counters| counters.hear(shared, id, now, &exchange));
                }
                () = sleep(wake.since(now.mono).max(Duration::from_millis(1))) => {}
            }
        }
        shared.note_end(party);
        self.is_staying
    }

    fn now(&mut self, shared: &Shared) -> Now {
        let wall = shared.state().read_clock(
            Party::Agent(self.id.slot),
            self.standing,
            shared.clock.wall(),
        );
        self.latest_reading = self.latest_reading.max(wall);
        // A stray's lease dates from the start of this clock.
        let uptime = shared.now().elapsed() + shared.settings.wide.max_ttl;
        Now { wall, mono: MonoTime::default() + (uptime - self.mono_lag) }
    }

    fn hear(&mut self, shared: &Shared, exchange: &Exchange, rng: &mut Rng) {
        let now = self.now(shared);
        let outcome = self.agent.on_reply(now, &exchange.request, &exchange.reply);
        if let Some(counters) = &mut self.counters {
            counters.hear_of_lease(shared, self.id, now, &exchange.reply, outcome);
        }
        let ttl = self.agent.holder().ttl();
        self.client.note(exchange, now.mono.since(exchange.request.sent) <= ttl / 3);
        self.is_stray &= !matches!(outcome, Outcome::Installed(_) | Outcome::Adopted(_));
        self.mint(shared, rng);
    }

    fn work(&mut self, shared: &Shared, rng: &mut Rng) {
        let party = Party::Agent(self.id.slot);
        let is_healed = shared.state().conditions(party).settled.is_some();
        if is_healed && !self.is_staying && !self.is_stopping {
            (self.is_staying, self.leaves_at) = (true, Moment::NEVER);
            shared.take(party, Report::Staying(self.id));
        }
        self.mint(shared, rng);
        let now = self.now(shared);
        if let Some(counters) = self.counters.as_mut().filter(|_| !self.is_stopping && rng.random())
        {
            counters.take(shared, self.id, now, rng);
        }
        if !self.is_stopping && shared.now() >= self.leaves_at {
            self.is_stopping = true;
            self.agent.stop(now);
        }
    }

    fn mint(&mut self, shared: &Shared, rng: &mut Rng) {
        if self.is_stray {
            return;
        }
        let (agent, party) = (self.id, Party::Agent(self.id.slot));
        let (started, now, mut ids) = (shared.now(), self.now(shared), [Id::default(); 6]);
        let activity = match self.agent.fill(now, &mut ids[..rng.random_range(1..=6)]) {
            Ok(count) => {
                let (finished, clock) = (shared.now(), (now.wall, now.wall));
                let source = Source { agent, thread: 0, started, finished, clock };
                shared.state().history.bursts.record(source, &ids.map(u64::from)[..count]);
                Some(Activity::Minting)
            }
            Err(error) => Activity::after(error),
        };
        if let Some(activity) = activity.filter(|activity| *activity != self.activity) {
            self.activity = activity;
            shared.take(party, Report::Activity(started, agent, activity));
        }
        if activity != Some(Activity::Minting) {
            return;
        }
        let is_first = !std::mem::replace(&mut self.has_minted, true);
        if !self.is_staying && is_first {
            self.leaves_at = started + shared.settings.pace.ttl.mul_f64(rng.random_range(0.2..3.0));
        } else if self.is_staying && Some(started) > shared.state().conditions(party).settled {
            self.leaves_at = started;
        }
    }

    fn be_cloned_if_due(&mut self, shared: &Shared, has_sent: bool, rng: &mut Rng) {
        let is_due = |(slot, with_request, _): &mut (u8, bool, _)| {
            *slot == self.id.slot && self.may_be_cloned && (has_sent || !*with_request)
        };
        let Some((.., copy)) = shared.state().clone_order.take_if(is_due) else { return };
        self.may_be_cloned = false;
        if rng.random_ratio(2, 3) {
            self.leaves_at = shared.now() + 4 * shared.settings.wide.max_ttl;
        }
        // Nobody waits for it if the script has given up.
        let _ = copy.send(self.clone());
    }
}

/// Sends a request at once, so that the history has it before any answer that comes next.
fn leaving_now<T: Send + 'static>(
    exchange: impl Future<Output = T> + Send + 'static,
) -> BoxFuture<'static, T> {
    let mut exchange = exchange.boxed();
    (&mut exchange).now_or_never().map_or(exchange, |refusal| ready(refusal).boxed())
}
