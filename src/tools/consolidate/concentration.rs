//! The services that the loss of one node or one zone would stop.

use std::collections::{BTreeMap, BTreeSet};

use super::report::{Concentration, Dispersal};
use crate::cluster::Nodes;
use crate::model::WorkloadName;
use crate::workload::ControllerObjects;

pub fn has_several_zones(nodes: &Nodes) -> bool {
    BTreeSet::from_iter(nodes.iter().filter_map(|(_, node)| node.zone())).len() > 1
}

fn dispersals(nodes: &Nodes, controllers: &ControllerObjects) -> BTreeMap<WorkloadName, Dispersal> {
    let mut places = BTreeMap::<_, (usize, BTreeSet<_>, BTreeSet<_>)>::new();
    for (id, node) in nodes.iter() {
        let replicas =
            (nodes.pods(id).iter()).filter(|it| it.is_replica() && !it.status.terminating);
        for pod in replicas {
            let (pods, hosts, zones) = places.entry(controllers.workload_of(pod)).or_default();
            *pods += 1;
            hosts.insert(id);
            zones.extend(node.zone());
        }
    }
    let counts = places.into_iter().map(|(name, (pods, nodes, zones))| {
        let (nodes, zones) = (nodes.len(), zones.len());
        (name, Dispersal { pods, nodes, zones })
    });
    counts.collect()
}

/// Those on one node or in one zone, before or after. The ones that the plan makes worse come
/// first, and those with a single pod last.
pub fn concentrated(
    before: &Nodes,
    after: &Nodes,
    controllers: &ControllerObjects,
) -> Vec<Concentration> {
    let has_other_zones = has_several_zones(before);
    let is_concentrated = |it: Dispersal| it.nodes == 1 || (it.zones == 1 && has_other_zones);
    let after = dispersals(after, controllers);
    let pairs = dispersals(before, controllers)
        .into_iter()
        .filter_map(|(name, before)| {
            let after = *after.get(&name)?;
            (is_concentrated(before) || is_concentrated(after)).then(|| Concentration {
                workload: name.to_string(),
                is_worse: (after.nodes == 1 && before.nodes > 1)
                    || (after.zones == 1 && before.zones > 1),
                before,
                after,
            })
        });
    let mut all = Vec::from_iter(pairs);
    all.sort_by_key(|it| (!it.is_worse, it.after.pods == 1));
    all
}
