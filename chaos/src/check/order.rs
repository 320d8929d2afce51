//! An agent's IDs rise: within a thread, and from any call to one that starts after it returns.

use std::collections::BTreeMap;

use super::findings::{Check, Findings};
use crate::agent_id::AgentId;
use crate::history::History;
use crate::ids::Burst;

pub(super) fn check(history: &History, findings: &mut Findings) {
    let mut demand_rise = |earlier: &Burst, later: &Burst| {
        if later.first <= earlier.last {
            findings.breach(Check::Order, || {
                format!(
                    "{} minted {} by {}, and then {} at {}",
                    later.source.agent,
                    earlier.last,
                    earlier.source.finished,
                    later.first,
                    later.source.started
                )
            });
        }
    };
    let mut by_agent = BTreeMap::<AgentId, Vec<&Burst>>::new();
    for burst in history.bursts.all() {
        by_agent.entry(burst.source.agent).or_default().push(burst);
    }
    for mut bursts in by_agent.into_values() {
        let mut last_of_thread = BTreeMap::new();
        for burst in &bursts {
            if let Some(earlier) = last_of_thread.insert(burst.source.thread, *burst) {
                demand_rise(earlier, burst);
            }
        }
        bursts.sort_by_key(|burst| burst.source.finished);
        // For each burst, the highest among it and those that finished before it.
        let mut highest: Vec<&Burst> = Vec::new();
        for (index, burst) in bursts.iter().enumerate() {
            let before =
                bursts[..index].partition_point(|b| b.source.finished < burst.source.started);
            if let Some(earlier) = highest[..before].last() {
                demand_rise(earlier, burst);
            }
            highest.push(highest.last().copied().filter(|h| h.last > burst.last).unwrap_or(burst));
        }
    }
}
