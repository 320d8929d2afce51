//! A simulated process: tasks that pause and die together, and whose requests go to a simulator in
//! place of a socket. This is the seam for the network.

use std::fmt::Debug;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Poll, Waker};

use reqwest::{Request, Response};

use super::client::CallError;

tokio::task_local! {
    static CURRENT: Process;
}

/// A request on its way, and then its answer.
pub type Exchange = Pin<Box<dyn Future<Output = Result<Response, CallError>> + Send>>;

/// Carries the requests of one process.
pub trait Network: Debug + Send + Sync + 'static {
    /// Sends `request`, and gives up on it after its own timeout.
    fn send(&self, request: Request) -> Exchange;
}

/// Clones are the same process.
#[derive(Clone, Debug)]
pub struct Process(Arc<Shared<dyn Network>>);

#[derive(Debug)]
struct Shared<N: ?Sized> {
    /// While the process is paused, the tasks that would have run.
    held: Mutex<Option<Vec<Waker>>>,
    network: N,
}

impl Process {
    /// A process that has no tasks yet.
    pub fn new(network: impl Network) -> Self {
        Self(Arc::new(Shared { held: Mutex::default(), network }))
    }

    /// The process of the running task; `None` outside a simulation.
    pub fn current() -> Option<Self> {
        CURRENT.try_with(Self::clone).ok()
    }

    /// Makes `task` a part of this process.
    pub fn own<F: Future>(&self, task: F) -> impl Future<Output = F::Output> + use<F> {
        let (process, mut task) = (self.clone(), Box::pin(task));
        let unless_paused = poll_fn(move |context| {
            if let Some(held) = &mut *process.held() {
                held.push(context.waker().clone());
                return Poll::Pending;
            }
            task.as_mut().poll(context)
        });
        CURRENT.scope(self.clone(), unless_paused)
    }

    /// Stops every task where it stands. A process that is never resumed is dead.
    pub fn pause(&self) {
        self.held().get_or_insert_default();
    }

    /// Lets the tasks go on.
    pub fn resume(&self) {
        let held = self.held().take();
        held.into_iter().flatten().for_each(Waker::wake);
    }

    pub(super) fn send(&self, request: Request) -> Exchange {
        self.0.network.send(request)
    }

    fn held(&self) -> MutexGuard<'_, Option<Vec<Waker>>> {
        self.0.held.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
