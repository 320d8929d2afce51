//! The settings from which each process starts an agent of its own.

use std::future::poll_fn;
use std::path::PathBuf;
use std::task::Poll;
use std::time::{Duration, Instant};

use flakelease_agent::testing::FakeLease;
use flakelease_agent::{Agent, Builder, SystemClock};
use flakelease_common::net::client::Endpoint;
use pyo3::prelude::*;

use crate::clock::{Clock, duration};
use crate::connect::Connecting;
use crate::fault::Fault;
use crate::layout::Layout;
use crate::pending::{Outcome, Pending};
use crate::session::{Backing, Session};

#[pyclass(frozen, module = "flakelease._native")]
pub(crate) struct Source {
    kind: Kind,
    clock: Option<Clock>,
}

enum Kind {
    Cluster {
        builder: Box<Builder>,
        connect_timeout: Duration,
        endpoints: String,
        counters_only: bool,
    },
    Fake(flakelease_agent::Layout),
    Ended,
}

/// Python has checked the types. Spans are in seconds.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    endpoints: Vec<String>,
    pool: String,
    holder: Option<String>,
    workers: u32,
    ttl: Option<f64>,
    counters_only: bool,
    counter_reserve: f64,
    connect_timeout: f64,
    max_backward_step: f64,
    ca_file: Option<PathBuf>,
    token: Option<String>,
    token_file: Option<PathBuf>,
}

fn with<T>(builder: Builder, set: fn(Builder, T) -> Builder, value: Option<T>) -> Builder {
    value.into_iter().fold(builder, set)
}

#[pymethods]
impl Source {
    #[staticmethod]
    fn cluster(settings: Settings, clock: Option<Bound<'_, Clock>>) -> Result<Self, Fault> {
        // Checked here as well, so that a lazy agent does not hide a typo until its first use.
        let endpoints = Endpoint::parse_list(&settings.endpoints, settings.ca_file.is_some())
            .map_err(|error| Fault::new("setup", error))?;
        let endpoints = endpoints.iter().map(Endpoint::as_str).collect::<Vec<_>>().join(", ");
        let clock = clock.map(|clock| clock.get().clone());
        let connect_timeout = duration(settings.connect_timeout);
        let mut builder = Agent::builder(settings.endpoints)
            .pool(settings.pool)
            .workers(settings.workers)
            .counter_reserve(duration(settings.counter_reserve))
            .connect_timeout(connect_timeout)
            .max_backward_step(duration(settings.max_backward_step));
        builder = with(builder, Builder::holder, settings.holder);
        builder = with(builder, Builder::ttl, settings.ttl.map(duration));
        builder = with(builder, Builder::clock, clock.clone());
        builder = with(builder, Builder::ca_file, settings.ca_file);
        builder = with(builder, Builder::token, settings.token);
        builder = with(builder, Builder::token_file, settings.token_file);
        if settings.counters_only {
            builder = builder.counters_only();
        }
        let (builder, counters_only) = (builder.into(), settings.counters_only);
        Ok(Self {
            kind: Kind::Cluster { builder, connect_timeout, endpoints, counters_only },
            clock,
        })
    }

    #[staticmethod]
    fn fake(layout: &Layout, clock: Option<Bound<'_, Clock>>) -> Self {
        Self { kind: Kind::Fake(layout.0), clock: clock.map(|clock| clock.get().clone()) }
    }

    /// Its agents are shut down from the start.
    #[staticmethod]
    fn ended() -> Self {
        Self { kind: Kind::Ended, clock: None }
    }

    /// Starts an agent, and gives it when it can mint.
    fn connect(&self) -> Result<Pending, Fault> {
        let Kind::Cluster { builder, connect_timeout, endpoints, counters_only } = &self.kind
        else {
            let session = self.start()?;
            return Ok(Pending::new(async { Ok(Outcome::Connected(session)) }));
        };
        let (builder, clock) = (builder.clone(), self.clock.clone());
        let session = |agent| Session::new(agent, Backing::Cluster, clock, Duration::ZERO);
        if *counters_only {
            // It has no lease for an exit to release, and its status does not show the first answer.
            return Ok(Pending::new(async {
                Ok(Outcome::Connected(session(builder.connect().await?)))
            }));
        }
        let session = session(builder.connect_lazy()?);
        let connecting = Connecting {
            since: Instant::now(),
            timeout: *connect_timeout,
            endpoints: endpoints.clone(),
        };
        Ok(Pending::new(async move {
            // Python polls at its own pace, and needs no waking.
            poll_fn(|_| connecting.outcome(session.agent()).map_or(Poll::Pending, Poll::Ready))
                .await?;
            Ok(Outcome::Connected(session))
        }))
    }
}

impl Source {
    /// Starts an agent, and gives it at once.
    pub(crate) fn start(&self) -> Result<Session, Fault> {
        let (agent, backing, first_wait) = match &self.kind {
            Kind::Cluster { builder, connect_timeout, .. } => {
                (builder.clone().connect_lazy()?, Backing::Cluster, *connect_timeout)
            }
            Kind::Fake(layout) => {
                let lease = match self.clock.clone() {
                    Some(clock) => FakeLease::new(*layout, clock),
                    None => FakeLease::new(*layout, SystemClock),
                };
                (lease.agent(), Backing::Fake(lease.into()), Duration::ZERO)
            }
            Kind::Ended => {
                let agent = flakelease_agent::testing::agent();
                agent.shutdown_blocking();
                (agent, Backing::Nothing, Duration::ZERO)
            }
        };
        Ok(Session::new(agent, backing, self.clock.clone(), first_wait))
    }
}
