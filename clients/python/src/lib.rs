//! `flakelease._native`: the Rust agent, for the Python package to build on.
//!
//! Three rules make it safe in a program that forks, is interrupted, or exits:
//! - No call waits for the cluster or the clock. Python does the waiting, between attempts.
//! - A call holds its locks only while its thread is attached to the interpreter. `os.fork` waits
//!   for such threads, with or without a GIL, so no child inherits one of those locks held.
//! - An agent's own thread never calls Python. What that thread can lock belongs to one process,
//!   and a child neither uses it nor frees it.
//!
//! | module | job |
//! |---|---|
//! | `process` | keeps each process's things apart from its ancestors' |
//! | `source` | the settings from which a process starts its agent |
//! | `connect` | the wait for a new agent's first lease |
//! | `session` | one process's agent |
//! | `stock` | one process's handle on a counter |
//! | `bases` | the base classes of `Agent` and `Counter` |
//! | `fast` | the two methods that give a number with no line of Python run |
//! | `pending` | a Rust future, for Python to poll |
//! | `fault` | Rust's errors as Python's |
//! | `logs` | `tracing` events, queued for `logging` |
//! | `clock`, `layout` | clocks for tests, and ID parsing |

mod bases;
mod clock;
mod connect;
mod fast;
mod fault;
mod layout;
mod logs;
mod pending;
mod process;
mod session;
mod source;
mod stock;

use pyo3::prelude::*;

#[pymodule(name = "_native", gil_used = false)]
mod native {
    use pyo3::PyTypeInfo;
    use pyo3::panic::PanicException;

    use super::*;
    #[pymodule_export]
    use crate::{
        bases::{AgentBase, CounterBase},
        clock::{Clock, monotonic},
        fast::with_fast_path,
        layout::Layout,
        logs::{logs_descriptor, take_logs},
        pending::Pending,
        process::{process_number, shut_down_all},
        session::{Session, to_prometheus},
        source::Source,
        stock::Stock,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(py: Python<'_>) -> PyResult<()> {
        // PyO3 would make this type at the first error, under a lock that a fork could catch.
        PanicException::type_object(py);
        logs::listen();
        fault::load_classes(py)
    }
}
