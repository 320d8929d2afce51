//! The base classes of `Agent` and `Counter`, which hold each process's Rust agent and counter.

use flakelease_agent::{Agent, Counter};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::fault::Fault;
use crate::process::Slot;
use crate::session::Session;
use crate::source::Source;
use crate::stock::Stock;

/// The session's agent is repeated here, which spares the fast path a load.
#[pyclass(frozen, subclass, module = "flakelease._native")]
pub(crate) struct AgentBase(Slot<(Agent, Session)>);

impl AgentBase {
    fn own(&self, start: impl FnOnce() -> Result<Session, Fault>) -> Result<Session, Fault> {
        let both = self.0.get_or_fill(|| start().map(|it| (it.agent().clone(), it)))?;
        Ok(both.1.clone())
    }
}

#[pymethods]
impl AgentBase {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self(Slot::new())
    }

    /// The next ID, if there is one to be had at once. An ancestor's agent refuses by itself.
    #[inline]
    pub(crate) fn _try_next_id(&self) -> Option<i64> {
        self.0.latest()?.0.try_next_id().ok().map(i64::from)
    }

    /// This process's session, if it has one.
    fn _running(&self) -> Option<Session> {
        self.0.get().map(|(_, session)| session.clone())
    }

    /// This process's session. If it has none, one is started.
    fn _start(&self, source: &Source) -> Result<Session, Fault> {
        self.own(|| source.start())
    }

    /// This process's session. If it has none, that is `session`.
    fn _install(&self, session: &Session) -> Result<Session, Fault> {
        self.own(|| session.own_agent().map(|_| session.clone()))
    }
}

#[pyclass(frozen, subclass, module = "flakelease._native")]
pub(crate) struct CounterBase(Slot<Counter>);

#[pymethods]
impl CounterBase {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self(Slot::new())
    }

    /// The next value, if the agent holds one. An ancestor's counter refuses by itself.
    #[inline]
    pub(crate) fn _try_next(&self) -> Option<u64> {
        self.0.latest()?.try_next().ok()
    }

    /// This process's handle on the counter.
    fn _stock(&self, session: &Session, name: &str) -> Result<Stock, Fault> {
        let counter = self.0.get_or_fill(|| session.own_agent().map(|it| it.counter(name)))?;
        Ok(Stock::new(counter))
    }
}
