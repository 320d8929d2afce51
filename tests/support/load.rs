//! Agents that mint while a test does things to their cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use flakelease_agent::Agent;

/// One thread for each agent, minting some hundreds of IDs a second.
pub struct Load {
    stop: Arc<AtomicBool>,
    minters: Vec<JoinHandle<Minted>>,
}

#[derive(Default)]
struct Minted {
    ids: Vec<u64>,
    failures: Vec<String>,
}

impl Load {
    pub fn on(agents: &[Agent]) -> Self {
        let mut load = Self { stop: Arc::default(), minters: Vec::new() };
        for agent in agents {
            let agent = agent.clone();
            let mint = move || agent.next_id().map(Into::into).map_err(|error| error.to_string());
            load.add(Duration::from_millis(1), mint);
        }
        load
    }

    /// Adds a thread that calls `mint`, with a `pause` after each call.
    pub fn add(
        &mut self,
        pause: Duration,
        mint: impl Fn() -> Result<u64, String> + Send + 'static,
    ) {
        let stop = Arc::clone(&self.stop);
        self.minters.push(std::thread::spawn(move || mint_until(&stop, pause, mint)));
    }

    /// Stops. Demands that no call failed, that each agent's IDs rose, and that none repeated.
    #[track_caller]
    pub fn finish(self) -> Vec<u64> {
        let (ids, failures) = self.finish_with_failures();
        assert!(failures.is_empty(), "{} calls failed, first: {}", failures.len(), failures[0]);
        ids
    }

    /// The same, for a test in which calls may fail: returns the IDs and the failures.
    #[track_caller]
    pub fn finish_with_failures(mut self) -> (Vec<u64>, Vec<String>) {
        self.stop.store(true, Ordering::Relaxed);
        let mut all = Minted::default();
        for minter in self.minters.drain(..) {
            let Minted { ids, failures } = minter.join().unwrap();
            assert_rising(&ids);
            all.ids.extend(ids);
            all.failures.extend(failures);
        }
        assert_distinct(&all.ids);
        (all.ids, all.failures)
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

fn mint_until(
    stop: &AtomicBool,
    pause: Duration,
    mint: impl Fn() -> Result<u64, String>,
) -> Minted {
    let mut minted = Minted::default();
    loop {
        // Read first, so that one call follows everything that the test did.
        let last = stop.load(Ordering::Relaxed);
        match mint() {
            Ok(id) => minted.ids.push(id),
            Err(error) => minted.failures.push(error),
        }
        if last {
            return minted;
        }
        std::thread::sleep(pause);
    }
}

#[track_caller]
pub fn assert_rising<T: Ord + std::fmt::Debug>(ids: &[T]) {
    assert!(!ids.is_empty(), "nothing was minted");
    assert_eq!(ids.windows(2).find(|pair| pair[0] >= pair[1]), None, "IDs must rise");
}

#[track_caller]
pub fn assert_distinct(ids: &[u64]) {
    let mut sorted = ids.to_vec();
    sorted.sort_unstable();
    assert_eq!(sorted.windows(2).find(|pair| pair[0] == pair[1]), None, "an ID repeats");
}
