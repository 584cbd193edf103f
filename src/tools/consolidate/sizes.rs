//! What nodes cost and give, and how much room must stay free.

use std::collections::BTreeMap;

use super::{ConsolidateError, protection};
use crate::cluster::{NodeId, Nodes};
use crate::model::{CONDITION_TAINTS, Effect, Pod, ResourceName, Sym};
use crate::tools::usage::resources_in_use;

/// The requests and the capacity of the nodes that take ordinary pods.
pub struct Totals(BTreeMap<ResourceName, (f64, f64)>);

fn takes_pods(nodes: &Nodes, id: NodeId) -> bool {
    nodes.get(id).is_some_and(|node| {
        let is_ailing = node
            .taints
            .iter()
            .any(|it| it.key.starts_with(CONDITION_TAINTS));
        !node.unschedulable && !is_ailing && !protection::is_control_plane(node)
    })
}

fn capacity(nodes: &Nodes, id: NodeId, name: &ResourceName) -> f64 {
    let allocatable = nodes.allocatable(id);
    match name {
        _ if !takes_pods(nodes, id) => 0.0,
        ResourceName::Pods => allocatable.pods as f64,
        name => allocatable.resources.get(name) as f64,
    }
}

fn request(pod: &Pod, name: &ResourceName) -> f64 {
    match name {
        ResourceName::Pods => 1.0,
        name => pod.spec.demand.held.get(name) as f64,
    }
}

impl Totals {
    pub fn new(nodes: &Nodes) -> Self {
        let workers = || {
            nodes.ids().filter(|id| {
                nodes
                    .get(*id)
                    .is_some_and(|it| !protection::is_control_plane(it))
            })
        };
        let total = |name: ResourceName| {
            let requested = workers()
                .flat_map(|id| nodes.pods(id))
                .map(|pod| request(pod, &name))
                .sum();
            let capacity = workers().map(|id| capacity(nodes, id, &name)).sum();
            (name, (requested, capacity))
        };
        Self(
            resources_in_use(nodes.ids().map(|id| nodes.usage(id)))
                .into_iter()
                .map(total)
                .collect(),
        )
    }

    /// Its largest share of any resource that the cluster has.
    pub fn size_of_pod(&self, pod: &Pod) -> f64 {
        let shares = self
            .0
            .iter()
            .map(|(name, (_, capacity))| request(pod, name) / capacity.max(1.0));
        shares.fold(0.0, f64::max)
    }

    /// Its share of each resource, weighted by how much of that resource is requested.
    pub fn size_of_node(&self, nodes: &Nodes, id: NodeId) -> f64 {
        let share = |(name, (requested, all)): (&ResourceName, &(f64, f64))| {
            capacity(nodes, id, name) * requested / all.max(1.0).powi(2)
        };
        self.0.iter().map(share).sum()
    }
}

/// The requests and the capacity of each pool: the nodes that have the same taints, since room
/// behind a taint is of no use to other pods.
pub struct Headroom {
    percent: u8,
    pools: BTreeMap<(Pool, ResourceName), (f64, f64)>,
}

/// The keys and values of the taints that its nodes share.
type Pool = Vec<(Sym, Sym)>;

impl Headroom {
    pub fn new(nodes: &Nodes, staying: &[NodeId], percent: u8) -> Self {
        let staying = if percent > 0 { staying } else { &[] };
        let names = resources_in_use(staying.iter().map(|id| nodes.usage(*id)));
        let mut pools = BTreeMap::<_, (f64, f64)>::new();
        for (id, node) in staying.iter().filter_map(|id| Some((*id, nodes.get(*id)?))) {
            let taints = node.taints.iter().filter(|it| {
                it.effect != Effect::PreferNoSchedule && !it.key.starts_with(CONDITION_TAINTS)
            });
            let mut pool: Vec<_> = taints
                .map(|it| (it.key.clone(), it.value.clone()))
                .collect();
            pool.sort();
            for name in names.iter().filter(|_| !protection::is_control_plane(node)) {
                let (requested, all) = pools.entry((pool.clone(), name.clone())).or_default();
                *requested += match name {
                    ResourceName::Pods => nodes.usage(id).pods,
                    name => nodes.usage(id).requested.get(name),
                } as f64;
                *all += capacity(nodes, id, name);
            }
        }
        Self { percent, pools }
    }

    /// A resource of which less is free than `before`, and less than the wanted share.
    pub fn short_of(&self, before: &Self) -> Option<&ResourceName> {
        let is_short = |(key, (requested, all)): &(_, &(f64, f64))| {
            100.0 * requested > f64::from(100 - self.percent) * all
                && before
                    .pools
                    .get(*key)
                    .is_some_and(|(taken, had)| all - requested < had - taken)
        };
        self.pools.iter().find(is_short).map(|((_, name), _)| name)
    }
}

/// By node id.
pub struct Prices {
    pub of: Vec<f64>,
    /// How many nodes lack the label, and count with the mean.
    pub unlabelled: usize,
}

impl Prices {
    /// Without a label every node costs 1.
    pub fn new(nodes: &Nodes, label: Option<&str>) -> Result<Self, ConsolidateError> {
        let mut prices = Self {
            of: vec![1.0; nodes.id_limit()],
            unlabelled: 0,
        };
        let Some(label) = label else {
            return Ok(prices);
        };
        let mut known = BTreeMap::new();
        for (id, node) in nodes.iter() {
            let Some(value) = node.labels.get_str(label) else {
                continue;
            };
            let price = value
                .parse::<f64>()
                .ok()
                .filter(|price| (0.0..1e15).contains(price));
            let problem = || ConsolidateError::NoPrice {
                node: node.name.clone(),
                label: label.to_owned(),
                value: value.clone(),
            };
            known.insert(id, price.ok_or_else(problem)?);
        }
        if known.is_empty() {
            return Err(ConsolidateError::NoSuchLabel(label.to_owned()));
        }
        prices
            .of
            .fill(known.values().sum::<f64>() / known.len() as f64);
        prices.unlabelled = nodes.count() - known.len();
        known
            .into_iter()
            .for_each(|(id, price)| prices.of[id.index()] = price);
        Ok(prices)
    }
}
