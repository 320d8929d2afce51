//! What the supervisor, its proxies and the readers of its children share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Mutex, MutexGuard};

use rand::SeedableRng;

use super::mutex::lock;
use super::wire::{Report, Stopwatch};
use crate::agent_id::AgentId;
use crate::history::{Activity, Applied, History};
use crate::network::{Network, Party};
use crate::plan::Rng;

#[derive(Debug)]
pub(super) struct Shared {
    pub stopwatch: Stopwatch,
    state: Mutex<State>,
}

#[derive(Debug)]
pub(super) struct State {
    pub history: History,
    pub network: Network,
    pub rng: Rng,
    /// Where each running node listens for clients, and for peers.
    pub addresses: BTreeMap<u8, (SocketAddr, SocketAddr)>,
    /// The latest news of each slot.
    pub agents: BTreeMap<u8, (AgentId, Activity)>,
    pub resumed: u8,
}

impl Shared {
    pub(super) fn new(history: History, seed: u64) -> Self {
        let state = State {
            history,
            network: Network::default(),
            rng: Rng::seed_from_u64(seed),
            addresses: BTreeMap::new(),
            agents: BTreeMap::new(),
            resumed: 0,
        };
        Self { stopwatch: Stopwatch::start(), state: Mutex::new(state) }
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }
}

impl State {
    pub(super) fn take(&mut self, from: Party, report: Report) {
        let (Party::Node(number) | Party::Agent(number)) = from;
        let history = &mut self.history;
        match report {
            Report::Listening { client, peer } => {
                self.addresses.insert(number, (client, peer));
            }
            Report::Leads(at, true) => history.note_leader(at, Some(number)),
            Report::Leads(at, false) if history.last_leader() == Some(number) => {
                history.note_leader(at, None);
            }
            Report::Leads(..) => {}
            Report::Applied { index, digest } => {
                let generation = history.restores.len() as u32;
                history.applied.push(Applied { generation, index, node: number, digest });
            }
            Report::Minted(source, ids) => history.bursts.record(source, &ids),
            Report::Activity(at, agent, activity) => {
                history.activity.push((at, agent, activity));
                self.agents.insert(number, (agent, activity));
            }
            Report::FaultFired(fault) => history.faults[fault].fired = true,
            Report::Staying(agent) => {
                history.healing.iter_mut().for_each(|healing| healing.survivors.push(agent));
            }
            Report::Resumed => self.resumed += 1,
            Report::Panicked(panic) => history.breakdowns.push(format!("{from} {panic}")),
        }
    }
}
