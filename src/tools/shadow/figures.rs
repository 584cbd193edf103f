//! How well a cluster's nodes are used, in the shape of its JSON.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::cluster::{Cluster, NodeId};
use crate::model::ResourceName;
use crate::model::devices::Reach;
use crate::sandbox::usage::{NodeUse, node_uses, resources_in_use};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub nodes_in_use: usize,
    pub mean_nodes_in_use: f64,
    pub pods_waiting: usize,
    pub mean_pods_waiting: f64,
    pub gpu_nodes: usize,
    pub whole_gpu_nodes_free: usize,
    /// By resource: cpu in millicores, the rest in units.
    pub stranded: BTreeMap<String, i64>,
    #[serde(skip)]
    pub nodes: Vec<NodeUse>,
}

#[derive(Default)]
pub(super) struct Means {
    samples: usize,
    nodes_in_use: usize,
    pods_waiting: usize,
}

impl Means {
    pub fn add(&mut self, cluster: &Cluster, actual: &Cluster) {
        self.samples += 1;
        self.nodes_in_use += nodes_in_use(cluster);
        self.pods_waiting += pods_waiting(cluster, actual);
    }

    fn mean(&self, sum: usize) -> f64 {
        (10.0 * sum as f64 / self.samples.max(1) as f64).round() / 10.0
    }
}

fn nodes_in_use(cluster: &Cluster) -> usize {
    let nodes = cluster.nodes();
    nodes.ids().filter(|id| nodes.is_in_use(*id)).count()
}

/// Those of the actual cluster's pods that have no node in this one.
fn pods_waiting(cluster: &Cluster, actual: &Cluster) -> usize {
    (actual.pods())
        .filter(|pod| !pod.status.terminating && cluster.placed(&pod.uid).is_none())
        .count()
}

/// For a node with GPUs or devices of its own: whether none of them is taken.
fn has_all_gpus_free(cluster: &Cluster, id: NodeId) -> Option<bool> {
    let (nodes, mut slices) = (cluster.nodes(), Vec::new());
    let node = nodes.get(id)?;
    let is_gpu =
        |(name, amount): &(ResourceName, i64)| *amount > 0 && name.as_str().contains("gpu");
    let plugged = node.allocatable.resources.iter().filter(is_gpu);
    cluster.devices().slices_on(node, &mut slices);
    let published = slices
        .iter()
        .filter(|slice| matches!(slice.spec.reach, Some(Reach::Node(_))));
    (plugged.map(|(name, _)| nodes.usage(id).requested.get(&name) == 0))
        .chain(published.map(|slice| slice.taken | slice.shared == 0))
        .reduce(|a, b| a && b)
}

/// The actual cluster comes first.
pub(super) fn side_by_side(clusters: [&Cluster; 2], means: &[Means; 2]) -> [Figures; 2] {
    let nodes = clusters.map(Cluster::nodes);
    let names = resources_in_use(nodes.iter().flat_map(|it| it.ids().map(|id| it.usage(id))));
    [0, 1].map(|side| {
        let (cluster, nodes, means) = (clusters[side], nodes[side], &means[side]);
        let (mut uses, mut totals) = node_uses(cluster, &names, |id| Some(nodes.usage(id)), &[]);
        uses.sort_by(|a, b| a.name.cmp(&b.name));
        totals.retain(|it| it.zone.is_none() && it.resource != "pods");
        let stranded = totals
            .into_iter()
            .map(|it| (it.resource, it.amounts.stranded));
        let gpu_nodes = Vec::from_iter(nodes.ids().filter_map(|id| has_all_gpus_free(cluster, id)));
        Figures {
            nodes_in_use: nodes_in_use(cluster),
            mean_nodes_in_use: means.mean(means.nodes_in_use),
            pods_waiting: pods_waiting(cluster, clusters[0]),
            mean_pods_waiting: means.mean(means.pods_waiting),
            gpu_nodes: gpu_nodes.len(),
            whole_gpu_nodes_free: gpu_nodes.iter().filter(|is_free| **is_free).count(),
            stranded: stranded.collect(),
            nodes: uses,
        }
    })
}
