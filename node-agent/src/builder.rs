//! An agent's settings, and the ways to start it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flakelease_common::Clock;
use flakelease_common::net::client::{Credentials, Endpoint, HttpClient};
use flakelease_common::safeguard::{Enforced, Safeguards};
use rand::TryRng;
use rand::rngs::SysRng;
use tokio::sync::oneshot;

use crate::client::Client;
use crate::driver::{Connecting, Driver};
use crate::keeper::Terms;
use crate::minter::Minter;
use crate::shared::Shared;
use crate::tenant::Tenant;
use crate::{Agent, ConnectError, wait};

pub(crate) const DEFAULT_BACKWARD_STEP: Duration = Duration::from_millis(10);
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The settings of an [`Agent`]. Each is optional, and all are checked when it starts.
///
/// Write `Builder`: as with [`Agent`], the type parameter is not a stable interface.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder<S: Safeguards = Enforced> {
    pub(crate) settings: Settings,
    pub(crate) safeguards: S,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    endpoints: Vec<String>,
    pool: String,
    terms: Terms,
    connect_timeout: Duration,
    max_backward_step: Duration,
    clock: Option<Arc<dyn Clock>>,
    credentials: Credentials,
}

impl Agent {
    /// Begins an agent for the cluster at `endpoints`: any of its nodes, or a load balancer.
    ///
    /// An item may hold several, between commas. One with no scheme is `http`, or `https` if there
    /// is a [CA file](Builder::ca_file), and its port defaults to 7400.
    pub fn builder(endpoints: impl IntoIterator<Item = impl AsRef<str>>) -> Builder {
        let settings = Settings {
            endpoints: endpoints.into_iter().map(|item| item.as_ref().to_owned()).collect(),
            pool: "default".into(),
            terms: Terms::default(),
            connect_timeout: DEFAULT_CONNECT_TIMEOUT,
            max_backward_step: DEFAULT_BACKWARD_STEP,
            clock: None,
            credentials: Credentials::default(),
        };
        Builder { settings, safeguards: Enforced }
    }
}

impl<S: Safeguards> Builder<S> {
    /// The pool to lease from; `default` unless set. IDs are unique within one pool.
    pub fn pool(mut self, name: impl Into<String>) -> Self {
        self.settings.pool = name.into();
        self
    }

    /// A label for people, which any number of agents may share. Unless set, it is the host's name
    /// and the process ID.
    pub fn holder(mut self, label: impl Into<String>) -> Self {
        self.settings.terms.holder = Some(label.into());
        self
    }

    /// How many workers to lease; 1 unless set. Each adds the layout's sequence to every tick.
    pub fn workers(mut self, count: u32) -> Self {
        self.settings.terms.workers = Some(count);
        self
    }

    /// How long a renewal lasts; unless set, 30 s or the cluster's limit, whichever is less.
    /// Minting survives an outage of about two thirds of it.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.settings.terms.ttl = Some(ttl);
        self
    }

    /// How long [`Builder::connect`] tries for; 10 s unless set.
    pub fn connect_timeout(mut self, timeout: Duration) -> Self {
        self.settings.connect_timeout = timeout;
        self
    }

    /// The largest backward step of the clock that [`Agent::next_id`] waits out; 10 ms unless set.
    pub fn max_backward_step(mut self, step: Duration) -> Self {
        self.settings.max_backward_step = step;
        self
    }

    /// Replaces the system's clocks, for minting and for the timing of renewals and retries.
    pub fn clock(mut self, clock: impl Clock) -> Self {
        self.settings.clock = Some(Arc::new(clock));
        self
    }

    /// A PEM file of the authorities to trust in place of the system's. A new version of the file
    /// is taken up with no restart.
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.credentials.ca_file = Some(path.into());
        self
    }

    /// The bearer token to show to the cluster.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.settings.credentials.token = Some(token.into());
        self
    }

    /// A file that holds the bearer token. A new version of it is taken up with no restart.
    pub fn token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.settings.credentials.token_file = Some(path.into());
        self
    }

    /// Starts the agent, and waits until it can mint. It works on any executor.
    ///
    /// # Errors
    /// At once for a bad setting, an unknown pool or a refused token. What may pass, such as a
    /// cluster that is down or a full pool, is retried until the connect timeout.
    pub async fn connect(self) -> Result<Agent<S>, ConnectError> {
        let (outcome, connected) = oneshot::channel();
        let timeout = self.settings.connect_timeout;
        let agent = self.spawn(Some(Connecting { since: Instant::now(), timeout, outcome }))?;
        connected.await.map_err(|_| setup("the agent's thread ended unexpectedly"))??;
        Ok(agent)
    }

    /// Like [`Builder::connect`], but blocks the thread. It needs no runtime.
    ///
    /// # Errors
    /// As [`Builder::connect`].
    pub fn connect_blocking(self) -> Result<Agent<S>, ConnectError> {
        wait::block_on(self.connect())
    }

    /// Starts the agent, and returns at once. It asks for a lease until it has one, whatever the
    /// answers; until then minting fails with [`NoLease`](crate::MintError::NoLease), and
    /// [`Agent::status`] says why.
    ///
    /// # Errors
    /// For a bad endpoint or pool name, or a file that cannot be used.
    pub fn connect_lazy(self) -> Result<Agent<S>, ConnectError> {
        self.spawn(None)
    }

    fn spawn(self, connecting: Option<Connecting>) -> Result<Agent<S>, ConnectError> {
        let Settings { endpoints, pool, mut terms, credentials, clock, max_backward_step, .. } =
            self.settings;
        let pool = check_pool(&pool)?;
        let endpoints =
            Endpoint::parse_list(endpoints, credentials.ca_file.is_some()).map_err(setup)?;
        let client = Client::new(HttpClient::new(&credentials).map_err(setup)?, endpoints, pool);
        terms.holder.get_or_insert_with(default_holder);

        // Straight from the system: after a fork, a generator in memory would repeat the parent's.
        let mut seed = [0; 16];
        let drawn = SysRng.try_fill_bytes(&mut seed);
        drawn.map_err(|error| setup(format!("the system gave no random bits: {error}")))?;

        let tenant = Tenant::new(terms, u128::from_le_bytes(seed), self.safeguards);
        let minter = Minter::new(Arc::clone(&tenant.generator), clock, max_backward_step);
        let shared = Arc::new(Shared::new(minter, pool.to_owned()));
        let thread = Driver { tenant, client, shared: shared.clone(), connecting, warned: None }
            .spawn()
            .map_err(|error| setup(format!("cannot start the agent's thread: {error}")))?;
        Ok(Agent::new(shared, Some(thread)))
    }
}

fn setup(cause: impl ToString) -> ConnectError {
    ConnectError::Setup(cause.to_string())
}

/// The name goes into a URL's path, where anything else could reach another route.
fn check_pool(name: &str) -> Result<&str, ConnectError> {
    let name = name.trim();
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    if plain && name.bytes().any(|byte| byte != b'.') {
        return Ok(name);
    }
    Err(setup(format!("{name:?} is not a pool's name: use letters, digits, '-', '_' and '.'")))
}

fn default_holder() -> String {
    let host = gethostname::gethostname();
    let host = host.to_string_lossy().chars().take(64).collect::<String>();
    format!("{host}:{}", std::process::id())
}
