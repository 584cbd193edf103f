//! What the nodes that have joined lately do for the orders.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use super::orders::{Arrivals, Clock, Orders};
use super::search::ScaleUp;
use super::shortage::{OrderId, order_of};
use super::wanted::{Purpose, Wanted};
use crate::cluster::NodeId;
use crate::model::{Node, Pod, untolerated};

/// As the search has left it.
pub struct Newcomer {
    id: NodeId,
    node: Arc<Node>,
    created: Timestamp,
    /// The orders of the pods on it.
    serves: HashSet<OrderId>,
}

impl ScaleUp {
    pub(super) fn newcomers(&self, clock: Clock) -> Vec<Newcomer> {
        let nodes = self.fork.cluster.nodes();
        let newcomer = |&id: &NodeId| {
            let node = nodes.get(id)?.clone();
            let created = (node.created).filter(|it| clock.now < *it + 3 * clock.node_timeout)?;
            let pods = nodes.pods(id).iter().filter(|it| !it.belongs_to_node());
            let serves = pods.map(|it| order_of(&self.rules.both, it)).collect();
            Some(Newcomer {
                id,
                node,
                created,
                serves,
            })
        };
        self.existing.iter().filter_map(newcomer).collect()
    }

    /// `wanted` is what the order asks for.
    pub(super) fn arrivals(
        &mut self,
        id: &str,
        wanted: &[&Wanted],
        newcomers: &[Newcomer],
        orders: &Orders,
    ) -> Arrivals {
        let (mut arrivals, began_at) = (Arrivals::default(), orders.began_at(id));
        for newcomer in newcomers
            .iter()
            .filter(|it| began_at.is_some_and(|at| it.created >= at))
        {
            let Newcomer { node, serves, .. } = newcomer;
            if serves.contains(id) {
                arrivals.helped_at = arrivals.helped_at.max(Some(newcomer.created));
                continue;
            }
            // A node that is Ready may have yet to report its GPUs.
            let answer = wanted.iter().find(|it| {
                let spec = &it.pod.spec;
                !matches!(it.purpose, Purpose::Keep(_))
                    && spec.node_affinity.required.matches(node)
                    && spec.demand.to_fit.is_within(&node.allocatable.resources)
            });
            let Some(wanted) = answer.filter(|_| !self.starting.contains(&newcomer.id)) else {
                continue;
            };
            if untolerated(&node.taints, &wanted.pod.spec.tolerations)
                .next()
                .is_some()
            {
                arrivals.tainted +=
                    usize::from(serves.is_empty() && self.is_like_model(node, wanted));
            } else if self.is_refused_even_if_empty(&wanted.example, newcomer.id) {
                arrivals.refusing.push(newcomer.id);
            }
        }
        arrivals
    }

    /// Any other tainted node may be another team's.
    fn is_like_model(&self, node: &Node, wanted: &Wanted) -> bool {
        let Purpose::NodeLike(kind) = wanted.purpose else {
            return false;
        };
        let [one, other] = [node, &self.kinds[kind].model].map(|it| &it.allocatable.resources);
        (one.cpu, &one.scalars) == (other.cpu, &other.scalars)
    }

    /// If not, other pods have merely got there first.
    fn is_refused_even_if_empty(&mut self, pod: &Arc<Pod>, id: NodeId) -> bool {
        let (savepoint, mut others) = (
            self.fork.cluster.save(),
            self.fork.cluster.nodes().pods(id).to_vec(),
        );
        others.retain(|it| !it.belongs_to_node());
        self.fork.cluster.forget_all(&others);
        self.fork.settings = self.rules.policies.clone();
        let is_refused = self.first_fit(pod, vec![id]).is_none();
        self.fork.cluster.finish(savepoint, false);
        is_refused
    }
}
