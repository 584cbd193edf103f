//! Whether a pod's replacement would be created, and be free to go to another node.

use super::verdict::{Draw, Terms, Veto};
use crate::cluster::Cluster;
use crate::model::Pod;
use crate::model::json::{items, text};
use crate::workload::pod_security::{ENFORCE, SecurityLevel};
use crate::workload::quota::QuotaDemand;
use crate::workload::replacement::{Replacement, Replacer};

fn uncreated(cause: &str) -> Veto {
    Veto::lost(format!("would not be created again: {cause}"))
}

/// What a replacement takes of a quota, beyond what the old pod gives back.
pub(super) fn draw(pod: &Pod, demand: &QuotaDemand) -> Draw {
    let (quota, resource) = (demand.quota, demand.resource);
    Draw {
        of: format!("ResourceQuota {}/{quota} {resource}", pod.namespace),
        amount: demand.amount.saturating_sub(demand.released),
        allowed: demand.free,
        if_exceeded: uncreated(&format!(
            "the ResourceQuota {quota} has too little {resource} left"
        )),
    }
}

/// Adds what it takes of each quota to `terms`.
pub(super) fn check(
    cluster: &Cluster,
    replacer: &Replacer,
    pod: &Pod,
    new: &Pod,
    replacement: &Replacement,
    terms: &mut Terms,
) -> Result<(), Veto> {
    if let Some(node) = &new.node_name {
        return Err(Veto::lost(format!(
            "has a template with nodeName: {node}, so its replacement goes to no other node"
        )));
    }
    if let Some(refusal) = &replacement.refusal {
        return Err(uncreated(refusal));
    }
    let class = (new.spec.priority_class.as_ref())
        .filter(|_| replacer.sees_classes && !new.is_system_critical());
    if let Some(class) = class.filter(|it| !cluster.priority_classes().contains_key(*it)) {
        return Err(uncreated(&format!("there is no PriorityClass {class}")));
    }
    // The API server's own configuration may exempt it, so it is not certain to be lost.
    let enforced = cluster.namespace_labels(&pod.namespace).text(ENFORCE);
    if let Some(level) = enforced.filter(|it| replacement.security < SecurityLevel::named(it)) {
        return Err(Veto::because(format!(
            "does not meet the Pod Security level {level}, which its namespace now enforces"
        )));
    }
    let controller = replacer.controllers.of(pod).into_iter();
    let mut conditions = controller.flat_map(|it| items(it, "/status/conditions"));
    if let Some(failure) =
        conditions.find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True")
    {
        let message = text(failure, "/message");
        return Err(Veto::because(format!(
            "has a controller that fails to create pods now: {message}"
        )));
    }
    for demand in replacer.quotas.demands(pod, &replacement.charge) {
        match draw(pod, &demand) {
            draw if draw.amount > draw.allowed => return Err(draw.if_exceeded),
            draw if draw.amount > 0 => terms.draws.push(draw),
            _ => {}
        }
    }
    Ok(())
}
