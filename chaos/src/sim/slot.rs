//! One machine that agents run on.

use flakelease_agent::simulation::{Reply, Request, SimAgent};
use flakelease_common::MonoTime;

use crate::agent_id::AgentId;
use crate::history::Activity;
use crate::ids::Source;
use crate::moment::Moment;
use crate::sabotage::Rules;
use crate::skew::Skew;

#[derive(Default)]
pub(super) struct Slot {
    pub life: Option<Life>,
    pub lives: u32,
    pub fault: Skew,
    pub killed: bool,
    /// While it is paused, the replies that wait for it.
    pub inbox: Option<Vec<Delivery>>,
}

pub(super) struct Life {
    pub id: AgentId,
    pub agent: SimAgent<Rules>,
    pub standing: Skew,
    pub timer: Option<MonoTime>,
    pub activity: Activity,
    pub leaves_at: Moment,
    pub stopping: bool,
    /// A second thread, which has read the clock and not yet taken its ID.
    pub halfway: Option<Source>,
}

#[derive(Clone)]
pub(super) struct Delivery {
    pub agent: AgentId,
    pub call: usize,
    pub request: Request,
    pub reply: Reply,
}

impl Slot {
    pub(super) fn is_empty(&self) -> bool {
        self.life.is_none()
    }
}
