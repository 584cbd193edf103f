//! Which room to keep for a gang that has waited long.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::{GangPlanner, Way};
use crate::cluster::Cluster;
use crate::model::{GangId, Pod, Uid};
use crate::planner::victims::{Staying, Victims};
use crate::planner::{Attempt, Plan};

/// How often the plan is made anew without replicas that have nowhere to go.
const MAX_TRIES: usize = 4;

pub enum RoomToKeep {
    /// The plan's victims are the pods that must end first. It comes with the latest deadline among them.
    Found(Plan, Option<Timestamp>),
    /// Room that the gang could use is being kept for another. Two at once would leave twice as much idle.
    Behind(GangId),
    /// It would not fit, whoever ended.
    Nowhere,
}

impl GangPlanner<'_> {
    /// Counts on none of the `lasting` pods to end. Nor does a replica ever end, but with `moves_pods` it may be moved.
    pub fn room_to_keep(
        &mut self,
        cluster: &mut Cluster,
        chosen: &Victims,
        lasting: HashSet<Uid>,
        moves_pods: bool,
    ) -> RoomToKeep {
        if let Some(other) = self.keeper_in_the_way(cluster) {
            return RoomToKeep::Behind(other);
        }
        let mut staying = Staying {
            pods: lasting,
            has_replicas: !moves_pods,
        };
        for _ in 0..MAX_TRIES {
            let Some(plan) = self.clear(cluster, chosen, Way::Waiting(&staying)) else {
                break;
            };
            let stuck = self.replicas_without_another_node(cluster, &plan);
            if stuck.is_empty() {
                let deadline = |pod: &Arc<Pod>| cluster.deadline_of(pod, self.filler.now);
                let free_by = plan.victims.iter().filter_map(deadline).max();
                return RoomToKeep::Found(plan, free_by);
            }
            staying.pods.extend(stuck);
        }
        RoomToKeep::Nowhere
    }

    fn keeper_in_the_way(&mut self, cluster: &mut Cluster) -> Option<GangId> {
        let (own, nodes) = (&self.gang.id, &self.nodes);
        self.filler
            .attempt(cluster, &self.gang.waiting[0], 0, |attempt| {
                let filters = attempt.filters();
                // A gated gang has its room, and waits only for its gates to be lifted.
                let others = filters
                    .kept_nodes()
                    .filter(|(_, it)| it.gang() != Some(own) && !it.status.gated);
                let usable = others.filter(|(node, _)| {
                    nodes.contains(node) && filters.check(*node).is_none_or(|it| it.resolvable)
                });
                usable
                    .filter_map(|(_, member)| member.gang())
                    .min()
                    .cloned()
            })
    }

    fn replicas_without_another_node(&mut self, cluster: &mut Cluster, plan: &Plan) -> Vec<Uid> {
        let mut cluster = cluster.transaction();
        plan.assignments
            .iter()
            .for_each(|it| it.nominate(&mut cluster));
        let (count, mut stuck) = (cluster.nodes().count(), Vec::new());
        for pod in (plan.victims.iter()).filter(|it| it.is_replica() && !it.status.terminating) {
            let fits_elsewhere = |attempt: Attempt| {
                let nodes = attempt.nodes();
                let others = nodes
                    .ids()
                    .filter(|id| Some(nodes.name(*id)) != pod.node_name.as_ref());
                attempt
                    .feasible(others.collect())
                    .is_ok_and(|it| !it.is_empty())
            };
            if !self
                .filler
                .attempt(&mut cluster, &pod.replacement(), count, fits_elsewhere)
            {
                stuck.push(pod.uid.clone());
            }
        }
        stuck
    }
}
