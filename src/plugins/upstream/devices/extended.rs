//! Extended resources that a DeviceClass supplies. kube-scheduler makes a claim for them.

use crate::framework::Cycle;
use crate::model::devices::Alternative;
use crate::model::{Feature, Node, Sym, is_extended_resource};

/// The requests for the pod's resources that a class supplies, each with its resource, by name.
/// Each container has its own, so that two may get shares of one device. Init containers reuse
/// those, and one more request covers what they need beyond.
pub fn requests(cycle: Cycle) -> Vec<(Sym, Alternative)> {
    let (spec, mut requests) = (&cycle.pod.spec, Vec::new());
    let scalars = spec.demand.to_fit.scalars.iter();
    for (resource, total) in scalars.filter(|_| cycle.has(Feature::DRAExtendedResource)) {
        let Some((class, _)) = cycle.cluster.devices().class_supplying(resource) else {
            continue;
        };
        let own = (spec.resources_by_container.iter()).filter(|(name, _)| name == resource);
        let counts = own.map(|(_, count)| *count);
        let rest = counts.clone().fold(*total, i64::saturating_sub);
        for count in counts.chain([rest]).filter(|count| *count > 0) {
            let request = Alternative {
                name: format!("request-{}", requests.len()),
                class: class.clone(),
                count: usize::try_from(count).ok(),
                ..Alternative::default()
            };
            requests.push((resource.clone(), request));
        }
    }
    requests.sort_by(|a, b| a.0.cmp(&b.0));
    requests
}

/// The pod's extended resources that no class supplies.
pub fn unsupplied<'a>(cycle: Cycle<'a>) -> impl Iterator<Item = &'a Sym> {
    let scalars = cycle.pod.spec.demand.to_fit.scalars.iter();
    let wanted = scalars.filter(|(name, amount)| *amount > 0 && is_extended_resource(name));
    (wanted.map(|(name, _)| name))
        .filter(move |name| cycle.cluster.devices().class_supplying(name).is_none())
}

/// Whether the node lists the resource as allocatable, if only with an amount of zero.
pub fn is_listed(node: &Node, resource: &Sym) -> bool {
    node.allocatable.resources.scalar(resource) > 0 || node.exhausted_resources.contains(resource)
}
