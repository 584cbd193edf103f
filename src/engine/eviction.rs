//! nodesift's own evictions, from the decision to the outcome.

use std::sync::Arc;

use jiff::Timestamp;

use super::unschedulable::Event;
use super::victim_search::Candidate;
use super::{Action, Engine};
use crate::model::{Pod, Sym, Uid};

#[derive(Debug)]
pub struct Eviction {
    pub preemptor: Arc<Pod>,
    pub node: Sym,
    /// Leaves out victims that are already on their way.
    pub victims: Vec<Arc<Pod>>,
}

impl Engine {
    /// Holds the room, and debits the victims' budgets.
    pub(super) fn start_eviction(
        &mut self,
        preemptor: Arc<Pod>,
        candidate: Candidate,
        now: Timestamp,
    ) -> Action {
        let node = self.cluster.nodes().name(candidate.node).clone();
        let mut victims = candidate.victims.clone();
        victims.retain(|victim| !self.victims.is_leaving(victim));
        (self.victims).record(&self.cluster, &preemptor.uid, &candidate.victims, now);
        self.tell(&preemptor.uid, Event::EvictionStarted(node.clone()), now);
        Action::Evict(Eviction {
            preemptor,
            node,
            victims,
        })
    }

    /// Returns the pods of lower priority that lose their nomination to the node.
    pub fn eviction_succeeded(&mut self, eviction: &Eviction, now: Timestamp) -> Vec<Arc<Pod>> {
        let Eviction {
            preemptor, node, ..
        } = eviction;
        self.tell(&preemptor.uid, Event::VictimsDeleted, now);
        let displaced: Vec<_> = (self.cluster.nominations())
            .filter(|(other, name)| name == node && other.spec.priority < preemptor.spec.priority)
            .map(|(other, _)| other.clone())
            .collect();
        for other in &displaced {
            self.tell(&other.uid, Event::RoomLost, now);
        }
        displaced
    }

    /// The API server did not delete these victims. The pod is looked at again after its backoff.
    pub fn eviction_failed(&mut self, preemptor: &Uid, survivors: &[Uid], now: Timestamp) {
        self.victims.restore(survivors);
        self.tell(preemptor, Event::EvictionFailed, now);
    }
}
