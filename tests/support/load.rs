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
        let stop = Arc::new(AtomicBool::new(false));
        let minters = agents.iter().cloned().map(|agent| {
            let stop = Arc::clone(&stop);
            std::thread::spawn(move || mint_until(&stop, &agent))
        });
        Self { minters: minters.collect(), stop }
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

fn mint_until(stop: &AtomicBool, agent: &Agent) -> Minted {
    let mut minted = Minted::default();
    loop {
        // Read first, so that one call follows everything that the test did.
        let last = stop.load(Ordering::Relaxed);
        match agent.next_id() {
            Ok(id) => minted.ids.push(id.into()),
            Err(error) => minted.failures.push(error.to_string()),
        }
        if last {
            return minted;
        }
        std::thread::sleep(Duration::from_millis(1));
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
