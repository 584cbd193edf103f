//! Keeping a workload's replicas from sharing one node or one zone.
//!
//! The rule holds for the replicas that are placed so far, so it needs no replica count, and it
//! holds at every step of scaling up. Only pods of the same controller count: the old pods of a
//! rollout are about to go.

use std::sync::Arc;

use crate::cluster::{NodeId, Topology};
use crate::framework::Cycle;
use crate::model::{Sym, ZONE};

/// How far one more replica on a node would break the rule. Less is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Crowding {
    beyond_half: i32,
    is_only_zone: bool,
}

pub struct Siblings {
    /// The nodes that have half of the replicas or more, with how many too many one more would be.
    crowded: Vec<(NodeId, i32)>,
    zones: Arc<Topology>,
    /// Set if they are all in one zone. Nodes without the label count as one.
    only_zone: Option<Option<usize>>,
}

impl Siblings {
    /// `None` if any node will do. The members of a gang fail together wherever they are.
    pub fn of(Cycle { cluster, pod, .. }: Cycle) -> Option<Self> {
        if !pod.is_replica() || pod.gang().is_some() || pod.spec.group.is_some() {
            return None;
        }
        let running = &cluster.replicas().siblings(pod)?.running;
        let with_this = 1 + running.iter().map(|(_, count)| count).sum::<i32>();
        let half = (with_this + 1) / 2;
        let excess = running.iter().map(|(node, count)| (node, count + 1 - half));
        let crowded = Vec::from_iter(excess.filter(|(_, excess)| *excess > 0));
        let zones = cluster.nodes().topology(&Sym::new(ZONE));
        let mut own_zones = running.iter().map(|(node, _)| zones.domain(node));
        let first = own_zones.next()?;
        let has_other_zones = zones.values().len() > usize::from(first.is_some());
        let only_zone = (has_other_zones && own_zones.all(|it| it == first)).then_some(first);
        drop(own_zones);
        (only_zone.is_some() || !crowded.is_empty()).then_some(Self {
            crowded,
            zones,
            only_zone,
        })
    }

    #[inline]
    pub fn crowding(&self, node: NodeId) -> Crowding {
        let crowded = self.crowded.iter().find(|(own, _)| *own == node);
        Crowding {
            beyond_half: crowded.map_or(0, |(_, excess)| *excess),
            is_only_zone: self.only_zone == Some(self.zones.domain(node)),
        }
    }
}

impl Crowding {
    pub fn describe(self) -> Option<&'static str> {
        match (self.beyond_half, self.is_only_zone) {
            (1.., _) => Some("it would have more than half of the workload's replicas"),
            (_, true) => Some("its zone would have all of the workload's replicas"),
            _ => None,
        }
    }
}
