//! A Rust future, for Python to poll between its own sleeps.

use std::pin::{Pin, pin};
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

use flakelease_agent::MintError;
use pyo3::prelude::*;

use crate::fault::Fault;
use crate::process::{Owned, lock};
use crate::session::Session;

#[derive(IntoPyObject)]
pub(crate) enum Outcome {
    Done(bool),
    Connected(Session),
    Values(Vec<u64>),
}

type Work = Pin<Box<dyn Future<Output = Result<Outcome, Fault>> + Send>>;

#[pyclass(frozen, module = "flakelease._native")]
pub(crate) struct Pending(Owned<Mutex<Option<Work>>>);

impl Pending {
    pub(crate) fn new(work: impl Future<Output = Result<Outcome, Fault>> + Send + 'static) -> Self {
        Self(Owned::new(Mutex::new(Some(Box::pin(work)))))
    }
}

#[pymethods]
impl Pending {
    /// The outcome, which it gives once, or `None`.
    fn poll(&self) -> Result<Option<Outcome>, Fault> {
        if self.0.is_inherited() {
            return Err(MintError::Forked.into());
        }
        let mut work = lock(&self.0);
        let outcome = work.as_mut().and_then(poll_once);
        work.take_if(|_| outcome.is_some());
        outcome.transpose()
    }

    /// Gives up. An agent that was connecting releases any lease in the background.
    fn cancel(&self) {
        if !self.0.is_inherited() {
            lock(&self.0).take();
        }
    }
}

pub(crate) fn poll_once<F: Future>(future: F) -> Option<F::Output> {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(output) => Some(output),
        Poll::Pending => None,
    }
}
