//! Lets many requests share one call to another node, so that a flood opens no more connections.

use tokio::sync::Mutex;
use tokio::time::Instant;

/// Makes one call at a time. A caller takes the answer of another only if that call began after
/// it arrived, so the answer is as fresh as that of its own call would have been.
#[derive(Debug)]
pub(super) struct SharedCall<T>(Mutex<Option<(Instant, T)>>);

impl<T: Clone> SharedCall<T> {
    pub(super) fn new() -> Self {
        Self(Mutex::new(None))
    }

    pub(super) async fn run(&self, call: impl Future<Output = T>) -> T {
        let arrived = Instant::now();
        let mut last = self.0.lock().await;
        if let Some((_, answer)) = last.as_ref().filter(|(began, _)| *began > arrived) {
            return answer.clone();
        }
        last.insert((Instant::now(), call.await)).1.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::time::Duration;

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn those_who_arrive_during_a_call_share_the_next_and_never_that_one() {
        let (shared, calls) = (SharedCall::new(), Cell::new(0));
        let call = async || {
            let number = calls.replace(calls.get() + 1);
            tokio::time::sleep(Duration::from_millis(1)).await;
            number
        };
        assert_eq!(join_all((0..4).map(|_| shared.run(call()))).await, [0, 1, 1, 1]);
        assert_eq!(shared.run(call()).await, 2);
    }
}
