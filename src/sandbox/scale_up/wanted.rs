//! The placeholder for each node that the search has added, or waits for.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::groups::SCOUTING;
use super::orders::Orders;
use super::placeholder::{Placeholder, Sender};
use super::search::ScaleUp;
use super::shortage::order_of;
use super::wish::{INSTANCE_TYPE, NodeWish, expression, shared_wish};
use crate::cluster::NodeId;
use crate::model::{Pod, Resources};

pub struct Wanted {
    pub placeholder: Placeholder,
    /// The same as a pod, without its anti-affinity.
    pub pod: Pod,
    /// One of the pods that it stands for.
    pub example: Arc<Pod>,
    /// The places in the search's shortages of all who need the node.
    pub users: Vec<usize>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// With a place among the search's kinds.
    NodeLike(usize),
    AnyNode,
    /// It keeps an autoscaler from removing this node while that is still empty.
    Keep(NodeId),
}

impl ScaleUp {
    pub(super) fn wanted_nodes(&mut self, sender: &Sender, orders: &Orders) -> Vec<Wanted> {
        let (mut wishes, mut nodes) = (HashMap::default(), Vec::new());
        for index in 0..self.added.len() {
            let (kind, pods) = (self.added[index].kind, self.added[index].pods.clone());
            let traits = Vec::from_iter(
                pods.iter()
                    .map(|it| (it.spec.clone(), it.controller.clone())),
            );
            let wish = wishes
                .entry((kind, traits))
                .or_insert_with(|| self.wish(index));
            nodes.push((Purpose::NodeLike(kind), wish.clone(), pods));
        }
        for pod in &self.scouts {
            nodes.push((
                Purpose::AnyNode,
                self.wish_of_scout(pod, orders),
                vec![pod.clone()],
            ));
        }
        for (&id, pods) in &self.to_keep {
            let wish = (self.fork.cluster.nodes().get(id)).map(|it| shared_wish(pods, it));
            nodes.extend(wish.map(|wish| (Purpose::Keep(id), wish, pods.clone())));
        }
        let places = self.shortages.iter().enumerate();
        let places = HashMap::from_iter(places.map(|(place, it)| (&it.id, place)));
        let describe = |(purpose, wish, pods): (_, _, Vec<Arc<Pod>>)| {
            let users = pods
                .iter()
                .filter_map(|it| places.get(&order_of(&self.rules.both, it)));
            let users = Vec::from_iter(BTreeSet::from_iter(users.copied()));
            let placeholder = self.placeholder(*users.first()?, purpose, wish, &pods)?;
            let pod = placeholder.as_pod(sender)?;
            let example = pods.first()?.clone();
            Some(Wanted {
                placeholder,
                pod,
                example,
                users,
                purpose,
            })
        };
        nodes.into_iter().filter_map(describe).collect()
    }

    fn wish_of_scout(&self, pod: &Pod, orders: &Orders) -> NodeWish {
        let (mut wish, membership) = (NodeWish::of(pod), pod.spec.membership.as_ref());
        if let Some(label) = membership.and_then(|it| it.required.as_ref()) {
            wish.require(expression(label, "Exists", [""; 0]));
            let failed = orders.failures(&order_of(&self.rules.both, pod)).iter();
            let failed = Vec::from_iter(failed.filter(|it| *it != SCOUTING));
            if !failed.is_empty() {
                wish.require(expression(label, "NotIn", failed));
            }
        }
        wish
    }

    fn placeholder(
        &self,
        place: usize,
        purpose: Purpose,
        wish: NodeWish,
        pods: &[Arc<Pod>],
    ) -> Option<Placeholder> {
        let (shortage, mut requests) = (&self.shortages[place], Resources::default());
        pods.iter()
            .for_each(|it| requests.add(&it.spec.demand.to_fit, 1));
        let pod = &shortage.pod;
        let placeholder = Placeholder {
            shortage: place,
            order: shortage.id.clone(),
            choice: shortage.remedy.as_ref()?.choice.clone(),
            wish,
            requests,
            priority_class: (pod.spec.priority_class.clone()).filter(|_| !pod.is_system_critical()),
            daemons: match purpose {
                Purpose::NodeLike(kind) => self.kinds[kind].daemons.len(),
                _ => 0,
            },
        };
        Some(match purpose {
            Purpose::Keep(id) => self.occupier(&placeholder, id)?,
            _ => placeholder,
        })
    }

    /// For a node that exists. It requests nothing, unless the node is meant for its own gated group: once another
    /// pod is there, or is imagined there, one that no longer fits would bring a further node.
    pub(super) fn occupier(&self, placeholder: &Placeholder, id: NodeId) -> Option<Placeholder> {
        let (mut occupier, node) = (placeholder.clone(), self.fork.cluster.nodes().get(id)?);
        let pod = &self.shortages[placeholder.shortage].pod;
        if !pod.status.gated || self.meant_for.get(&id) != pod.gang() {
            occupier.requests = Resources::default();
            // It may swap places with a placeholder that has requests.
            if let Some(name) = node.labels.get_str(INSTANCE_TYPE) {
                occupier
                    .wish
                    .require(expression(INSTANCE_TYPE, "In", [name]));
            }
        }
        Some(occupier)
    }
}
