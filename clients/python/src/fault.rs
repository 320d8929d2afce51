//! Rust's errors, as the exceptions of `flakelease._errors`.

use std::sync::OnceLock;
use std::time::Duration;

use flakelease_agent::{ApiError, ConnectError, CounterError, Failure, MintError};
use pyo3::prelude::*;

/// `flakelease._errors.BY_CAUSE`.
static CLASSES: OnceLock<Py<PyAny>> = OnceLock::new();

/// An import at the time of an error could run Python, and would fail while the interpreter exits.
pub(crate) fn load_classes(py: Python<'_>) -> PyResult<()> {
    let classes = py.import("flakelease._errors")?.getattr("BY_CAUSE")?;
    let _loaded_already = CLASSES.set(classes.unbind());
    Ok(())
}

/// What a `MintError` of Python's holds.
pub(crate) struct Fault {
    cause: &'static str,
    message: String,
    code: Option<String>,
    retry_after: Option<Duration>,
}

impl Fault {
    pub(crate) fn new(cause: &'static str, message: impl ToString) -> Self {
        Self { cause, message: message.to_string(), code: None, retry_after: None }
    }

    pub(crate) fn with_refusal(self, refusal: Option<&ApiError>) -> Self {
        let Some(ApiError { code, retry_after_ms, .. }) = refusal else { return self };
        let retry_after = retry_after_ms.map(Duration::from_millis);
        Self { code: Some(code.to_string()), retry_after, ..self }
    }

    /// Adds why the agent has no lease. Python's users see a traceback, and not the status.
    pub(crate) fn of_halt(halt: MintError, last_failure: Option<&Failure>) -> Self {
        use MintError::{LeaseExpired, LeaseLost, NoLease};
        let Some(failure) =
            last_failure.filter(|_| matches!(halt, NoLease | LeaseLost | LeaseExpired))
        else {
            return halt.into();
        };
        let refusal = if let Failure::Refused(refusal) = failure { Some(refusal) } else { None };
        Self::new(halt.cause(), format!("{halt}. The last request failed: {failure}"))
            .with_refusal(refusal)
    }

    /// This runs no line of Python, for the reason that [`crate::fast`] gives.
    pub(crate) fn into_exception(self, py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
        let kinds = CLASSES.get().expect("the import has loaded them").bind(py);
        let kind = kinds.get_item(self.cause).or_else(|_| kinds.get_item("unknown"))?;
        let exception = kind.call1((self.message,))?;
        exception.setattr("code", self.code)?;
        exception.setattr("retry_after", self.retry_after.as_ref().map(Duration::as_secs_f64))?;
        Ok(exception)
    }
}

impl From<MintError> for Fault {
    fn from(error: MintError) -> Self {
        let retry_after = match error {
            MintError::ClockBehind { by, .. } => Some(by),
            MintError::TickUsedUp { retry_after, .. } => Some(retry_after),
            _ => None,
        };
        Self { retry_after, ..Self::new(error.cause(), error) }
    }
}

impl From<CounterError> for Fault {
    fn from(error: CounterError) -> Self {
        let fault = Self::new(error.cause(), &error);
        match error {
            CounterError::RateExceeded { retry_after, .. } => {
                Self { retry_after: Some(retry_after), ..fault }
            }
            CounterError::Refused(refusal) => fault.with_refusal(Some(&refusal)),
            _ => fault,
        }
    }
}

impl From<ConnectError> for Fault {
    fn from(error: ConnectError) -> Self {
        let cause = match error {
            ConnectError::Setup(_) => "setup",
            ConnectError::TimedOut { .. } => "timed_out",
            _ => "rejected",
        };
        Self::new(cause, &error).with_refusal(error.refusal())
    }
}

/// Only a thread that Python has called makes this conversion, so it is attached already.
impl From<Fault> for PyErr {
    fn from(fault: Fault) -> Self {
        Python::attach(|py| fault.into_exception(py).map_or_else(|error| error, Self::from_value))
    }
}
