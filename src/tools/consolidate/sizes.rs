//! What nodes cost and give, and how much room must stay free.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, ensure};

use crate::cluster::{NodeId, Nodes};
use crate::model::{CONDITION_TAINTS, Node, Pod, ResourceName, Sym};
use crate::planner::Assignment;
use crate::sandbox::usage::{Share, resources_in_use};
use crate::workload::disruption::{is_control_plane, pool_of};

/// What is requested of each resource and how much there is, on the nodes that take ordinary pods.
#[derive(Clone, Default)]
pub struct Totals(BTreeMap<ResourceName, (f64, f64)>);

/// What is requested on a node, and what it offers. One that is cordoned or unwell offers nothing.
fn share(nodes: &Nodes, id: NodeId, name: &ResourceName) -> (f64, f64) {
    let takes_pods = nodes.get(id).is_some_and(|node| {
        !node.unschedulable && !(node.taints.iter()).any(|it| it.key.starts_with(CONDITION_TAINTS))
    });
    let share = Share::of(nodes.usage(id), nodes.allocatable(id), name);
    let offered = if takes_pods { share.allocatable } else { 0 };
    (share.requested as f64, offered as f64)
}

fn request(pod: &Pod, name: &ResourceName) -> f64 {
    match name {
        ResourceName::Pods => 1.0,
        name => pod.spec.demand.held.get(name) as f64,
    }
}

impl Totals {
    pub fn new(nodes: &Nodes) -> Self {
        let names = resources_in_use(nodes.ids().map(|id| nodes.usage(id)));
        let mut totals = Self::default();
        for (id, _) in nodes.iter().filter(|(_, node)| !is_control_plane(node)) {
            totals.add(nodes, id, &names);
        }
        totals
    }

    fn add(&mut self, nodes: &Nodes, id: NodeId, names: &[ResourceName]) {
        for name in names {
            let own = share(nodes, id, name);
            let sum = self.0.entry(name.clone()).or_default();
            *sum = (sum.0 + own.0, sum.1 + own.1);
        }
    }

    /// Its largest share of any resource that the cluster has.
    pub fn size_of_pod(&self, pod: &Pod) -> f64 {
        let shares = (self.0.iter()).map(|(name, (_, all))| request(pod, name) / all.max(1.0));
        shares.fold(0.0, f64::max)
    }

    pub fn sort_largest_first(&self, pods: &mut [Arc<Pod>]) {
        pods.sort_by(|a, b| self.size_of_pod(b).total_cmp(&self.size_of_pod(a)));
    }

    /// Its share of each resource, weighted by how much of that resource is requested.
    pub fn size_of_node(&self, nodes: &Nodes, id: NodeId) -> f64 {
        let weighted = |(name, (requested, all)): (&ResourceName, &(f64, f64))| {
            share(nodes, id, name).1 * requested / all.max(1.0).powi(2)
        };
        self.0.iter().map(weighted).sum()
    }
}

/// The totals of each pool: the nodes that have the same taints, since room behind a taint is of
/// no use to other pods.
#[derive(Clone)]
pub struct Headroom {
    percent: u8,
    pools: BTreeMap<Vec<(Sym, Sym)>, Totals>,
}

impl Headroom {
    pub fn new(nodes: &Nodes, staying: &[NodeId], percent: u8) -> Self {
        let staying = if percent > 0 { staying } else { &[] };
        let names = resources_in_use(staying.iter().map(|id| nodes.usage(*id)));
        let mut pools = BTreeMap::<_, Totals>::new();
        for &id in staying {
            if let Some(node) = nodes.get(id).filter(|it| !is_control_plane(it)) {
                let pool = pools.entry(pool_of(node)).or_default();
                pool.add(nodes, id, &names);
            }
        }
        Self { percent, pools }
    }

    /// The sums of the node's pool.
    fn sums_of(
        &mut self,
        nodes: &Nodes,
        id: Option<NodeId>,
    ) -> impl Iterator<Item = (&ResourceName, &mut (f64, f64))> {
        let node = id.and_then(|id| nodes.get(id));
        let node = node.filter(|it| self.percent > 0 && !is_control_plane(it));
        let pool = node.and_then(|it| self.pools.get_mut(&pool_of(it)));
        pool.into_iter().flat_map(|it| &mut it.0)
    }

    pub fn without(&self, nodes: &Nodes, id: NodeId) -> Self {
        let mut after = self.clone();
        for (name, sum) in after.sums_of(nodes, Some(id)) {
            let own = share(nodes, id, name);
            *sum = (sum.0 - own.0, sum.1 - own.1);
        }
        after
    }

    pub fn add(&mut self, nodes: &Nodes, Assignment { pod, node, .. }: &Assignment) {
        (self.sums_of(nodes, nodes.id(node))).for_each(|(name, sum)| sum.0 += request(pod, name));
    }

    /// A resource of which less is free than `before`, and less than the wanted share.
    pub fn short_of(&self, before: &Self) -> Option<&str> {
        for (pool, totals) in &self.pools {
            for (name, (requested, all)) in &totals.0 {
                let earlier = before.pools.get(pool).and_then(|it| it.0.get(name));
                if 100.0 * requested > f64::from(100 - self.percent) * all
                    && earlier.is_some_and(|(taken, had)| all - requested < had - taken)
                {
                    return Some(name.as_str());
                }
            }
        }
        None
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
    pub fn new(nodes: &Nodes, label: Option<&str>) -> anyhow::Result<Self> {
        let mut of = vec![1.0; nodes.id_limit()];
        let Some(label) = label else {
            return Ok(Self { of, unlabelled: 0 });
        };
        let mut known = BTreeMap::new();
        for (id, Node { name, labels, .. }) in nodes.iter().map(|(id, node)| (id, &**node)) {
            if let Some(value) = labels.get_str(label) {
                let price = (value.parse::<f64>().ok()).filter(|it| (0.0..1e15).contains(it));
                let problem = || {
                    format!(
                        "--price-label: node {name} has {label}={value}, which is not a price such as 0.38"
                    )
                };
                known.insert(id, price.with_context(problem)?);
            }
        }
        ensure!(
            !known.is_empty(),
            "--price-label: no node has the label {label}"
        );
        of.fill(known.values().sum::<f64>() / known.len() as f64);
        known.iter().for_each(|(id, price)| of[id.index()] = *price);
        let unlabelled = nodes.count() - known.len();
        Ok(Self { of, unlabelled })
    }

    pub fn sum(&self, nodes: impl IntoIterator<Item = NodeId>) -> f64 {
        (nodes.into_iter()).fold(0.0, |sum, id| sum + self.of[id.index()])
    }
}
