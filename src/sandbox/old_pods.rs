//! The pods that a workload has in the cluster, and the order in which a ReplicaSet deletes them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::model::membership::{LWS_GROUP_INDEX, LWS_NAME};
use crate::model::{Pod, Sym, WorkloadName};
use crate::workload::{Workload, ordinal};

/// For each workload, the cluster's pods that are its own.
pub fn existing_pods<'a>(
    workloads: &[Workload],
    pods: impl Iterator<Item = &'a Arc<Pod>>,
) -> Vec<Vec<Arc<Pod>>> {
    let mut found = vec![Vec::new(); workloads.len()];
    // The parts of a LeaderWorkerSet share the names of their StatefulSets, and have other ordinals.
    let mut places = HashMap::<_, BTreeMap<_, _>>::default();
    for (index, workload) in workloads.iter().enumerate() {
        let own = workload
            .alias
            .iter()
            .map(|it| (it, workload.first_ordinal as u64));
        for (name, first) in own.chain([(&workload.source, 0)]) {
            places
                .entry(name)
                .or_default()
                .entry(first)
                .or_insert(index);
        }
    }
    for pod in pods.filter(|_| !places.is_empty()) {
        let find = |name: Option<WorkloadName>, ordinal: Option<u64>| {
            let parts = places.get(&name?)?;
            let below = parts.range(..=ordinal.unwrap_or(0)).next_back();
            below.or(parts.first_key_value()).map(|(_, index)| *index)
        };
        let named = |kind, name| WorkloadName::new(kind, &pod.namespace, name);
        let names = [
            Some(WorkloadName::of(pod)),
            WorkloadName::controller_of(pod),
            Some(named("Pod", &pod.name)),
        ];
        // The workers of a group that is scaled away go with the last leader that stays.
        let with_leader = || {
            let group = pod.labels.text(LWS_GROUP_INDEX)?.parse().ok();
            find(
                Some(named("StatefulSet", pod.labels.text(LWS_NAME)?)),
                group,
            )
        };
        let place = names.into_iter().find_map(|name| find(name, ordinal(pod)));
        if let Some(index) = place.or_else(with_leader) {
            found[index].push(pod.clone());
        }
    }
    for pods in &mut found {
        pods.sort_by(|a, b| a.name.cmp(&b.name));
    }
    found
}

/// The greatest goes first: pods that do not run, then the lowest deletion cost, then those that
/// share their node with most others, then the youngest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct DeletionRank {
    worth: Reverse<(bool, bool, i32)>,
    on_its_node: usize,
    created: Option<Timestamp>,
    name: Arc<str>,
}

#[derive(Default)]
struct OldPodsOfNode {
    /// The next to go comes last.
    pods: Vec<(DeletionRank, Arc<Pod>)>,
    /// Old and new pods alike.
    count: usize,
}

impl OldPodsOfNode {
    fn next(&self) -> Option<DeletionRank> {
        let (rank, _) = self.pods.last()?;
        Some(DeletionRank {
            on_its_node: self.count,
            ..rank.clone()
        })
    }
}

/// A rollout may take them one at a time, so no step goes through all of them.
pub struct OldPods {
    by_node: HashMap<Option<Sym>, OldPodsOfNode>,
    /// The next of each node.
    next: BTreeSet<(DeletionRank, Option<Sym>)>,
    count: usize,
}

impl OldPods {
    pub fn new(pods: Vec<Arc<Pod>>, deletion_cost: &dyn Fn(&Pod) -> i32) -> Self {
        let (count, mut by_node) = (pods.len(), HashMap::<_, OldPodsOfNode>::default());
        for pod in pods {
            let rank = DeletionRank {
                worth: Reverse((
                    pod.node_name.is_some(),
                    pod.is_available(),
                    deletion_cost(&pod),
                )),
                on_its_node: 0,
                created: pod.created,
                name: pod.name.clone(),
            };
            let own = by_node.entry(pod.node_name.clone()).or_default();
            own.count += 1;
            own.pods.push((rank, pod));
        }
        let next = by_node.iter_mut().filter_map(|(node, own)| {
            own.pods.sort_by(|(a, _), (b, _)| a.cmp(b));
            Some((own.next()?, node.clone()))
        });
        Self {
            next: next.collect(),
            by_node,
            count,
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    fn change<T>(&mut self, node: Option<Sym>, change: impl FnOnce(&mut OldPodsOfNode) -> T) -> T {
        let own = self.by_node.entry(node.clone()).or_default();
        if let Some(rank) = own.next() {
            self.next.remove(&(rank, node.clone()));
        }
        let result = change(own);
        self.next.extend(own.next().map(|rank| (rank, node)));
        result
    }

    pub fn note_new_pod(&mut self, node: &Sym) {
        self.change(Some(node.clone()), |it| it.count += 1);
    }

    /// As a ReplicaSet does, it ranks them once for all that go in one step.
    pub fn take(&mut self, count: usize) -> Vec<Arc<Pod>> {
        let next = || {
            let (_, node) = self.next.last()?.clone();
            self.change(node, |it| it.pods.pop().map(|(_, pod)| pod))
        };
        let taken = Vec::from_iter(std::iter::from_fn(next).take(count));
        for pod in &taken {
            self.change(pod.node_name.clone(), |it| it.count -= 1);
        }
        self.count -= taken.len();
        taken
    }
}
