//! The processes of a run, and the proxies between them.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use flakelease_common::net::client::{Credentials, HttpClient};
use flakelease_coordinator::Admin;
use rand::RngExt;

use super::process::Process;
use super::proxy::{self, Caller};
use super::settings::{AGENTS, Settings};
use super::state::Shared;
use super::wire::{ChildConfig, Order, Role};
use crate::agent_id::AgentId;
use crate::network::Party;
use crate::plan::Pace;
use crate::sabotage::Rules;

/// The proxies in front of one node. They outlast its processes and its disks.
pub(super) struct Proxies {
    pub operator: String,
    pub admin: Admin,
    peers: String,
    /// By slot.
    agents: Vec<String>,
}

pub(super) struct Rig {
    pub shared: Arc<Shared>,
    /// By node. There is one more than there are members.
    pub proxies: Vec<Proxies>,
    pub members: RefCell<Vec<u8>>,
    pub dir: PathBuf,
    pub pace: Pace,
    processes: RefCell<BTreeMap<Party, Process>>,
    rules: Rules,
}

impl Rig {
    pub(super) async fn new(
        Settings { nodes, pace, rules, .. }: Settings,
        dir: &Path,
        shared: &Arc<Shared>,
    ) -> Result<Self> {
        let http = HttpClient::new(&Credentials::default())?;
        let mut proxies = Vec::new();
        for node in 0..=nodes {
            let open = |caller| proxy::open(node, caller, shared, &http);
            let mut agents = Vec::new();
            for slot in 0..AGENTS {
                agents.push(open(Caller::Agent(slot)).await?);
            }
            let (operator, peers) = (open(Caller::Operator).await?, open(Caller::Peers).await?);
            proxies.push(Proxies { admin: Admin::new([&operator])?, operator, peers, agents });
        }
        Ok(Self {
            shared: Arc::clone(shared),
            proxies,
            members: RefCell::new((0..nodes).collect()),
            dir: dir.to_owned(),
            processes: RefCell::default(),
            pace,
            rules,
        })
    }

    /// Starts a process, unless it is running.
    pub(super) fn start(&self, party: Party) -> Result<()> {
        if self.process(party).is_some_and(|mut process| process.exit().is_none()) {
            return Ok(());
        }
        self.kill(&[party]);
        let role = match party {
            Party::Node(node) => Role::Node {
                name: party.to_string(),
                data_dir: self.dir.join(party.to_string()),
                advertise: self.proxies[usize::from(node)].operator.clone(),
                peer_advertise: self.proxies[usize::from(node)].peers.clone(),
            },
            Party::Agent(slot) => {
                let life = self.shared.state().agents.get(&slot).map_or(0, |(id, _)| id.life + 1);
                let endpoints =
                    self.proxies.iter().map(|node| node.agents[usize::from(slot)].clone());
                Role::Agent { first: AgentId { slot, life }, endpoints: endpoints.collect() }
            }
        };
        let seed = self.shared.state().rng.random();
        let sabotage = self.rules.0.map(|sabotage| sabotage.name.to_owned());
        let config =
            ChildConfig { stopwatch: self.shared.stopwatch, pace: self.pace, seed, sabotage, role };
        let process = Process::start(party, &config, &self.dir, &self.shared)?;
        self.processes.borrow_mut().insert(party, process);
        Ok(())
    }

    pub(super) fn nodes(&self) -> Vec<Party> {
        self.members.borrow().iter().copied().map(Party::Node).collect()
    }

    pub(super) fn process(&self, party: Party) -> Option<RefMut<'_, Process>> {
        RefMut::filter_map(self.processes.borrow_mut(), |all| all.get_mut(&party)).ok()
    }

    pub(super) fn order(&self, parties: &[Party], order: Order) {
        for mut process in parties.iter().filter_map(|party| self.process(*party)) {
            process.tell(&order);
        }
    }

    /// Tells whether any was running.
    pub(super) fn kill(&self, parties: &[Party]) -> bool {
        self.notice_exits();
        let mut processes = self.processes.borrow_mut();
        let mut killed: Vec<_> =
            parties.iter().filter_map(|party| processes.remove(party)).collect();
        killed.iter_mut().for_each(Process::kill);
        !killed.is_empty()
    }

    pub(super) fn wipe(&self, nodes: &[Party]) -> Result<()> {
        self.kill(nodes);
        let folders = nodes.iter().map(|node| self.dir.join(node.to_string()));
        Ok(folders.filter(|folder| folder.exists()).try_for_each(std::fs::remove_dir_all)?)
    }

    /// A process that ends with no reason to has broken down.
    pub(super) fn notice_exits(&self) {
        self.processes.borrow_mut().retain(|party, process| {
            let Some(status) = process.exit() else { return true };
            if !process.may_exit {
                let log = std::fs::read_to_string(self.dir.join(format!("{party}.log")));
                let last = log.as_deref().unwrap_or_default().lines().last().unwrap_or_default();
                self.break_down(format!("{party} ended by itself ({status}): {last}"));
            }
            false
        });
    }

    pub(super) fn break_down(&self, what: String) {
        let now = self.shared.stopwatch.now();
        self.shared.state().history.breakdowns.push(format!("at {now}, {what}"));
    }
}
