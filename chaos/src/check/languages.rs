//! What the agents of each language did and suffered. A pass says nothing of a language that
//! missed any of it.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::agent_id::AgentId;
use crate::history::History;
use crate::languages::{BATCH_THREAD, Hit, SINGLE_THREAD};

/// One language's part in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Share {
    pub ids: u64,
    pub counter_values: u64,
    /// Those in which its agent received the worker.
    pub handovers: u64,
    pub pauses: u64,
    pub kills: u64,
    pub clock_steps: u64,
    /// One of the two ways to mint, if only the other gave IDs.
    #[serde(skip)]
    pub unused_call: Option<&'static str>,
}

impl Share {
    pub(crate) fn figures(&self) -> [(u64, &'static str); 6] {
        [
            (self.ids, "IDs"),
            (self.counter_values, "counter values"),
            (self.handovers, "hand-overs"),
            (self.pauses, "pauses"),
            (self.kills, "kills"),
            (self.clock_steps, "clock steps"),
        ]
    }
}

/// `receivers` has, for each hand-over, the agent that received the worker.
pub(super) fn shares(history: &History, receivers: &[AgentId]) -> BTreeMap<String, Share> {
    let (languages, bursts) = (&history.languages, &history.bursts);
    let share = |name: &str| {
        let is_its = |agent: AgentId| languages.of(agent.slot) == Some(name);
        let minted = bursts.all().iter().filter(|burst| is_its(burst.source.agent));
        let taken = history.counting.taken.iter().filter(|taken| is_its(taken.agent));
        let has_minted = |thread| minted.clone().any(|burst| burst.source.thread == thread);
        Share {
            unused_call: match [BATCH_THREAD, SINGLE_THREAD].map(has_minted) {
                [false, true] => Some("batches"),
                [true, false] => Some("single IDs"),
                _ => None,
            },
            ids: minted.flat_map(|burst| bursts.runs(burst)).map(|run| run.count()).sum(),
            counter_values: taken.map(|taken| taken.values.count()).sum(),
            handovers: receivers.iter().filter(|agent| is_its(**agent)).count() as u64,
            pauses: languages.count(name, Hit::Pause),
            kills: languages.count(name, Hit::Kill),
            clock_steps: languages.count(name, Hit::ClockStep),
        }
    };
    languages.names().into_iter().map(|name| (name.to_owned(), share(name))).collect()
}

/// Names each language that has none of something.
pub(super) fn gaps(shares: &BTreeMap<String, Share>) -> impl Iterator<Item = String> {
    shares.iter().filter_map(|(name, share)| {
        let missing = share.figures().into_iter().filter(|(count, _)| *count == 0);
        let missing: Vec<_> =
            share.unused_call.into_iter().chain(missing.map(|(_, what)| what)).collect();
        (!missing.is_empty()).then(|| format!("{name} had no {}", missing.join(", no ")))
    })
}
