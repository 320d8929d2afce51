//! One process's handle on a counter.

use std::sync::Arc;

use flakelease_agent::Counter;
use pyo3::prelude::*;

use crate::clock::duration;
use crate::pending::{Outcome, Pending};
use crate::process::Owned;

#[pyclass(frozen, module = "flakelease._native")]
pub(crate) struct Stock(Arc<Owned<Counter>>);

impl Stock {
    pub(crate) fn new(counter: &Counter) -> Self {
        Self(Arc::new(Owned::new(counter.clone())))
    }
}

#[pymethods]
impl Stock {
    fn held(&self) -> u64 {
        self.0.held()
    }

    /// The next `count` values, if they come within `timeout` seconds. Python has bounded `count`.
    fn fill(&self, count: usize, timeout: f64) -> Pending {
        let counter = Arc::clone(&self.0);
        Pending::new(async move {
            let mut values = vec![0; count];
            counter.fill_timeout(&mut values, duration(timeout)).await?;
            Ok(Outcome::Values(values))
        })
    }
}
