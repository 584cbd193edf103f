//! How the rest of a node's zone and rack bear on its cost.

use super::vacancy::Vacancy;
use crate::cluster::{Cluster, NodeId, Nodes};
use crate::model::{Sym, ZONE};

/// The clouds' labels for the parts of a fast network, in which groups are placed.
const NETWORK_LABELS: [&str; 5] = [
    "cloud.google.com/gce-topology-block",
    "cloud.google.com/gce-topology-subblock",
    "nvidia.com/gpu.clique",
    "topology.k8s.aws/network-node-layer-3",
    "topology.k8s.aws/ultraserver-id",
];
const MAX_RACK_LABELS: usize = 8;
/// The appeal of a node in a full rack, above that of one in an empty rack.
const RACK_APPEAL: f32 = 0.5;
/// What it costs to break into an empty rack, for each dimension that the node has.
const RACK_OPENING_COST: f32 = 1.0;

/// A node that the pod fits on, and its cost so far.
pub struct Candidate<'a> {
    pub id: NodeId,
    pub vacancy: &'a Vacancy,
    pub cost: f32,
}

/// Draws pods to the zones that have room to spare on nodes in use, up to one node's worth. A pod
/// that must go to one zone then finds room there, and opens no node. `pull` is what a unit of
/// appeal is worth for this pod.
pub fn even_out_zones(nodes: &Nodes, candidates: &mut [Candidate], pull: f32) {
    let zones = nodes.topology(&Sym::new(ZONE));
    if zones.values().len() < 2 {
        return;
    }
    let mut spare = vec![0.0; zones.values().len()];
    for it in candidates.iter().filter(|it| !it.vacancy.is_empty) {
        if let Some(zone) = zones.domain(it.id) {
            spare[zone] += it.vacancy.spare;
        }
    }
    for it in candidates {
        let spare = zones.domain(it.id).map_or(1.0, |zone| spare[zone]);
        it.cost -= pull * f32::min(spare, 1.0);
    }
}

/// The node labels by which groups are placed. One is remembered after its last group has gone,
/// since the racks are kept for the next.
#[derive(Default)]
pub struct RackLabels(Vec<Sym>);

impl RackLabels {
    pub fn learn(&mut self, cluster: &Cluster) {
        let gangs = cluster.gangs();
        let members = [&gangs.unbound, &gangs.placed, &gangs.succeeded].map(|it| it.samples());
        let wishes = members
            .into_iter()
            .flatten()
            .flat_map(|it| &it.spec.membership);
        let named = wishes.flat_map(|it| it.required.iter().chain(&it.preferred));
        self.0
            .extend(named.cloned().chain(NETWORK_LABELS.map(Sym::new)));
        self.0.sort();
        self.0.dedup();
        self.0.retain(|label| cluster.nodes().any_has_label(label));
        self.0.truncate(MAX_RACK_LABELS);
    }

    /// Draws pods to the racks that are used most. A node that is no candidate counts as full.
    pub fn keep_racks_free(&self, nodes: &Nodes, candidates: &mut [Candidate], pull: f32) {
        for label in &self.0 {
            let racks = nodes.topology(label);
            let mut unused = vec![(0, 0.0); racks.sizes().len()];
            for it in &*candidates {
                if let Some(rack) = racks.domain(it.id) {
                    unused[rack].0 += usize::from(it.vacancy.is_empty);
                    unused[rack].1 += 1.0 - it.vacancy.fullness;
                }
            }
            for it in &mut *candidates {
                let Some(rack) = racks.domain(it.id) else {
                    continue;
                };
                let ((empty_nodes, free), size) = (unused[rack], racks.sizes()[rack]);
                it.cost += pull * RACK_APPEAL / self.0.len() as f32 * free / size as f32;
                if empty_nodes == size {
                    it.cost += RACK_OPENING_COST * it.vacancy.importance;
                }
            }
        }
    }
}
