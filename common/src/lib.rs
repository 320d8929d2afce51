//! The vocabulary of flakelease: IDs, their layouts, time, leases and the wire protocol.
//!
//! Services that mint IDs depend on `flakelease-agent`, which re-exports what they need from here.

mod clock;
mod id;
mod layout;
mod lease;
#[cfg(any(feature = "client", feature = "server"))]
#[doc(hidden)]
pub mod net;
pub mod protocol;
#[doc(hidden)]
pub mod safeguard;
mod time;
mod workers;

pub use clock::{Clock, SystemClock};
pub use id::{Id, IdError};
pub use layout::{Layout, LayoutError, Parts};
pub use lease::{Epoch, Lease, Token, TokenError};
pub use time::{MonoTime, Tick, TimeError, WallTime, format_duration, parse_duration};
pub use workers::{WorkerId, WorkerSet, WorkerSetError};
