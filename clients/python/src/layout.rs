//! Takes IDs apart. Times are Unix milliseconds.

use std::fmt::Display;
use std::time::Duration;

use flakelease_agent::{Id, WallTime};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyclass(frozen, module = "flakelease._native")]
pub(crate) struct Layout(pub(crate) flakelease_agent::Layout);

/// The fields, the tick and the origin, from which [`Layout::new`] makes the same layout again.
pub(crate) type Spec = (String, u64, u64);

pub(crate) fn spec(layout: flakelease_agent::Layout) -> Spec {
    (layout.fields(), layout.tick().as_millis() as u64, layout.origin().unix_ms())
}

#[pymethods]
impl Layout {
    #[new]
    fn new(spec: &str, tick_us: Option<u64>, origin_ms: Option<u64>) -> PyResult<Self> {
        let (tick, origin) =
            (tick_us.map(Duration::from_micros), origin_ms.map(WallTime::from_unix_ms));
        flakelease_agent::Layout::new(spec, tick, origin).map(Self).map_err(invalid)
    }

    fn spec(&self) -> Spec {
        spec(self.0)
    }

    fn name(&self) -> Option<&'static str> {
        self.0.name()
    }

    fn end_ms(&self) -> u64 {
        self.0.end().unix_ms()
    }

    /// The time, the worker and the sequence.
    fn decode(&self, id: &str) -> PyResult<(u64, u32, u32)> {
        let parts = self.0.decode(id.parse::<Id>().map_err(invalid)?);
        let too_wide = || invalid(format!("{id} has more bits than the layout {}", self.0));
        parts.map(|it| (it.time.unix_ms(), it.worker.get(), it.sequence)).ok_or_else(too_wide)
    }

    /// The lowest and the highest ID.
    fn id_range(&self, from_ms: u64, to_ms: u64) -> PyResult<(u64, u64)> {
        let [from, to] = [from_ms, to_ms].map(WallTime::from_unix_ms);
        let (min, max) = self.0.id_range(from, to).map_err(invalid)?.into_inner();
        Ok((min.into(), max.into()))
    }
}

fn invalid(cause: impl Display) -> PyErr {
    PyValueError::new_err(cause.to_string())
}
