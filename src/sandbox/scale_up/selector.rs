//! Saying in kube-scheduler's terms what a new node must be like, for the sake of rules that an autoscaler does not know.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;

use super::search::{AddedNode, ScaleUp};
use super::wish::{INSTANCE_TYPE, NodeWish, expression, shared_wish};
use crate::cluster::NodeId;
use crate::framework::Scope;
use crate::model::{Node, Pod, Sym};

/// How many other values of one label are tried on a node.
const MOST_VALUES: usize = 16;

/// A new node, on which one change at a time is tried.
struct SelectorTrial {
    id: NodeId,
    pods: Vec<Arc<Pod>>,
    /// How many of those it passes unchanged.
    passing: usize,
}

impl ScaleUp {
    /// A node that meets this is as good for its pods as the one that was tried.
    pub(super) fn wish(&mut self, place: usize) -> NodeWish {
        let AddedNode { id, kind, pods } = &self.added[place];
        let (id, kind, mut seen) = (*id, *kind, HashSet::default());
        let unlike = pods
            .iter()
            .filter(|it| seen.insert((&it.spec, &it.controller)));
        let pods = Vec::from_iter(unlike.cloned());
        let model = self.kinds[kind].model.clone();
        let mut wish = shared_wish(&pods, &model);
        let trial = SelectorTrial {
            passing: self.count_passing(id, &pods),
            id,
            pods,
        };
        for (key, refused) in self.labels_that_matter(&trial, kind) {
            wish.require(match model.labels.get(&key) {
                Some(value) => expression(&key, "In", [value]),
                None => expression(&key, "NotIn", refused),
            });
        }
        // Karpenter adds the smallest node that holds the requests.
        let mut smallest = self.fork.cluster.nodes().allocatable(id).clone();
        smallest.resources = self.fork.cluster.nodes().usage(id).requested.clone();
        if let Some(name) = model.labels.get_str(INSTANCE_TYPE)
            && self.is_refused_after(&trial, |it| it.allocatable = smallest)
        {
            wish.require(expression(INSTANCE_TYPE, "In", [name]));
        }
        wish
    }

    /// Those whose absence, or whose value on another kind of node, would have a pod refused; each with such values.
    fn labels_that_matter(
        &mut self,
        trial: &SelectorTrial,
        kind: usize,
    ) -> BTreeMap<Sym, Vec<Sym>> {
        let (own, mut others) = (
            &self.kinds[kind].model.labels,
            BTreeMap::<_, BTreeSet<_>>::new(),
        );
        for other in &self.kinds {
            for (key, value) in
                (other.model.labels.iter()).filter(|it| !other.own_labels.contains(&it.0))
            {
                let value = Some(value.clone()).filter(|it| own.get(key) != Some(it));
                others.entry(key.clone()).or_default().insert(value);
            }
        }
        others.retain(|key, values| {
            *values = std::mem::take(values)
                .into_iter()
                .take(MOST_VALUES)
                .collect();
            values.retain(|value| {
                self.is_refused_after(trial, |node| {
                    let rest = node.labels.iter().filter(|it| it.0 != *key).cloned();
                    node.labels = rest
                        .chain(value.clone().map(|it| (key.clone(), it)))
                        .collect();
                })
            });
            !values.is_empty()
        });
        let present =
            |(key, values): (Sym, BTreeSet<_>)| (key, values.into_iter().flatten().collect());
        others.into_iter().map(present).collect()
    }

    /// Leaves out what a pod's own node affinity would say, since the placeholder has that too.
    fn is_refused_after(
        &mut self,
        SelectorTrial { id, pods, passing }: &SelectorTrial,
        change: impl FnOnce(&mut Node),
    ) -> bool {
        let Some(mut node) = self.fork.cluster.nodes().get(*id).map(|it| Node::clone(it)) else {
            return false;
        };
        change(&mut node);
        if !pods
            .iter()
            .all(|it| it.spec.node_affinity.required.matches(&node))
        {
            return false;
        }
        let savepoint = self.fork.cluster.save();
        self.fork.cluster.apply(Arc::new(node).into());
        let after = self.count_passing(*id, pods);
        self.fork.cluster.finish(savepoint, false);
        after < *passing
    }

    fn count_passing(&mut self, id: NodeId, pods: &[Arc<Pod>]) -> usize {
        let passes = |pod: &&Arc<Pod>| {
            self.fork.attempt(pod, self.now, |attempt| {
                attempt.filters_in(Scope::Planned).fits(id, &[])
            })
        };
        pods.iter().filter(passes).count()
    }
}
