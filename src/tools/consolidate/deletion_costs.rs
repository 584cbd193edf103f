//! Having a ReplicaSet that shrinks delete its pods on the nodes that came into use last, which
//! empties those without a move. docs/reference/rebalance.md has the method.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde_json::Value;

use crate::engine::Settings;
use crate::model::{Body, Node, Packed, Pod, Sym, Version, ZONE, decode, version_of};
use crate::planner::{DELETION_COST, DeletionCost, OWN_DELETION_COST};
use crate::sandbox::Inventory;
use crate::workload::WorkloadKind;
use crate::workload::disruption::{is_moved_by_drain, opt_out};

/// One node in so many is taken to be there for a peak.
const PEAK_SHARE: usize = 3;
/// The start of 2020. A cost counts the seconds from then, which fit its 32 bits until 2088.
const EPOCH: i64 = 1_577_836_800;

#[derive(Clone, Copy, PartialEq)]
enum Annotated {
    No,
    ByNodesift(i32),
    BySomebodyElse,
}

struct CostedPod<'a> {
    pod: &'a Arc<Pod>,
    json: &'a Packed,
    node: &'a Node,
    has: Annotated,
    wants: Option<i32>,
}

/// The pods whose cost must be set or taken off. Those to be deleted first come first.
pub fn deletion_costs(settings: &Settings, inventory: &Inventory) -> Vec<DeletionCost> {
    let nodes = inventory
        .objects
        .iter()
        .filter_map(|it| match &it.object.body {
            Body::Node(node) => Some((&node.name, &**node)),
            _ => None,
        });
    let nodes = HashMap::from_iter(nodes);
    let pods = (inventory.pods().filter(|(pod, _)| is_moved_by_drain(pod)))
        .filter_map(|(pod, json)| Some((pod, json, *nodes.get(pod.node_name.as_ref()?)?)));
    let pods = Vec::from_iter(pods);
    let costs = costs_of_latest_nodes(settings, &pods);

    let mut by_controller = BTreeMap::<_, Vec<_>>::new();
    for (pod, json, node) in pods {
        if let Some(owner) = &pod.controller
            && WorkloadKind::of_controller(pod) == Some(WorkloadKind::ReplicaSet)
            && settings.serves(&pod.spec.scheduler_name)
        {
            let has = annotated(&json.unpack());
            let wants = match has {
                // A value is never changed, since each write wakes every watcher of pods.
                Annotated::ByNodesift(cost) => Some(cost),
                _ => costs.get(&node.name).copied(),
            };
            let siblings = by_controller.entry((&pod.namespace, &owner.name));
            siblings.or_default().push(CostedPod {
                pod,
                json,
                node,
                has,
                wants,
            });
        }
    }
    let mut changes = Vec::from_iter(by_controller.into_values().flat_map(changes));
    changes.sort_by_key(|it| it.cost);
    changes
}

/// A node has been in use since its oldest pod came. Those that no move could empty are left out.
fn costs_of_latest_nodes<'a>(
    settings: &Settings,
    pods: &[(&Arc<Pod>, &Packed, &'a Node)],
) -> HashMap<&'a Sym, i32> {
    let (mut since, mut staying) = (HashMap::default(), HashSet::default());
    for (pod, _, node) in pods {
        let own = pod.placed_at().unwrap_or(Timestamp::MIN);
        let earliest = since.entry(&node.name).or_insert(own);
        *earliest = own.min(*earliest);
        if pod.controller.is_none()
            || !settings.serves(&pod.spec.scheduler_name)
            || opt_out(node).is_some()
        {
            staying.insert(&node.name);
        }
    }
    let wanted = since.len() / PEAK_SHARE;
    let mut latest = Vec::from_iter(since.into_iter().filter(|it| !staying.contains(it.0)));
    latest.sort_unstable_by_key(|(name, since)| Reverse((*since, *name)));
    let cost = |since: Timestamp| (EPOCH - since.as_second()).clamp(i32::MIN.into(), -1) as i32;
    (latest.into_iter().take(wanted))
        .map(|(name, since)| (name, cost(since)))
        .collect()
}

fn annotated(json: &str) -> Annotated {
    if !json.contains(DELETION_COST) {
        return Annotated::No;
    }
    let pod: Value = decode(json).unwrap_or_default();
    let [cost, own] =
        [DELETION_COST, OWN_DELETION_COST].map(|key| pod["metadata"]["annotations"][key].as_str());
    match cost.map(str::parse) {
        None => Annotated::No,
        Some(Ok(value)) if cost == own => Annotated::ByNodesift(value),
        Some(_) => Annotated::BySomebodyElse,
    }
}

/// For the pods of one ReplicaSet.
fn changes(mut pods: Vec<CostedPod>) -> Vec<DeletionCost> {
    // Those that would be deleted last come first.
    pods.sort_by_key(|it| (Reverse(it.wants.unwrap_or(0)), &it.pod.name));
    let left_alone = match pods.iter().any(|it| it.has == Annotated::BySomebodyElse) {
        true => pods.len(),
        false => needed_for_spread(&pods),
    };
    pods[..left_alone].iter_mut().for_each(|it| it.wants = None);
    let change = |it: CostedPod| {
        let has_own = matches!(it.has, Annotated::ByNodesift(_));
        let version: Version =
            (has_own != it.wants.is_some()).then(|| version_of(&it.json.unpack()))?;
        Some(DeletionCost {
            pod: it.pod.clone(),
            version,
            cost: it.wants,
        })
    };
    pods.into_iter().filter_map(change).collect()
}

/// A cost overrides the ReplicaSet's own rule, which first thins out pods that share a node. So
/// this many of the first pods get none: whichever of the others go in their order, no node is left
/// with more than half of the pods, rounded up, no zone with none, and a spread over zones is at most one too skewed.
fn needed_for_spread(pods: &[CostedPod]) -> usize {
    let mut in_zone = HashMap::from_iter(pods.iter().map(|it| (it.node.zone(), 0)));
    let spreads = pods.iter().take(1).flat_map(|it| &it.pod.spec.spread);
    let max_skew = (spreads.filter(|it| it.topology_key.as_str() == ZONE))
        .map(|it| it.max_skew)
        .min();
    let (mut on_node, mut most, mut needed) = (HashMap::<_, usize>::default(), 0, 0);
    for (count, it) in (1_usize..).zip(pods) {
        let beside = on_node.entry(&it.node.name).or_default();
        *beside += 1;
        most = most.max(*beside);
        *in_zone.entry(it.node.zone()).or_default() += 1;
        let zones = in_zone.values().copied();
        let (least, fullest): (i32, i32) = zones.clone().min().zip(zones.max()).unwrap_or_default();
        let is_skewed = least == 0 || max_skew.is_some_and(|skew| fullest - least - 1 > skew);
        if count < 2 || most > count.div_ceil(2) || is_skewed {
            needed = count + 1;
        }
    }
    needed.min(pods.len())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Config;
    use crate::model::{Kind, Object, Packer, SavedObject};

    /// Node `n` has been in use since second `n` of 2020, by a pod of ReplicaSet `base`.
    fn replica(set: &str, index: usize, node: usize) -> lab::Pod {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "controller": true});
        let created = Timestamp::from_second(EPOCH + node as i64).unwrap();
        let metadata = json!({"ownerReferences": [owner], "creationTimestamp": created});
        (lab::pod(&format!("{set}-{index}")).on(&node.to_string()))
            .with(json!({"metadata": metadata}))
    }

    fn web(nodes: &[usize]) -> Vec<lab::Pod> {
        Vec::from_iter(
            (0..)
                .zip(nodes)
                .map(|(index, node)| replica("web", index, *node)),
        )
    }

    /// The changes to these pods, on six nodes of which the even ones are in one zone.
    fn changes(pods: Vec<lab::Pod>) -> Vec<String> {
        let zoned =
            |it: usize| lab::node(&it.to_string()).label(lab::ZONE, ["even", "odd"][it % 2]);
        let nodes = (1..=6).map(|it| (Kind::Node, Value::from(zoned(it))));
        let pods = (1..=6).map(|it| replica("base", it, it)).chain(pods);
        let (mut inventory, mut packer) = (Inventory::default(), Packer::default());
        for (kind, object) in nodes.chain(pods.map(|it| (Kind::Pod, it.into()))) {
            let json = object.to_string();
            let (object, json) = (Object::from_json(kind, &json).unwrap(), packer.pack(&json));
            inventory.objects.push(SavedObject { object, json });
        }
        let settings = Config::from_value(&json!({})).unwrap().settings;
        let all = deletion_costs(&settings, &inventory).into_iter();
        let own = all.filter(|it| it.pod.name.starts_with("web"));
        Vec::from_iter(own.map(|it| format!("{} {:?}", it.pod.name, it.cost)))
    }

    fn costed(pod: &mut lab::Pod, cost: &str, own: &str) {
        *pod = (pod.clone().annotation(DELETION_COST, cost)).annotation(OWN_DELETION_COST, own);
    }

    #[test]
    fn the_pods_of_the_latest_third_of_the_nodes_go_first() {
        assert_eq!(
            changes(web(&[1, 2, 4, 5, 6])),
            ["web-4 Some(-6)", "web-3 Some(-5)"]
        );
    }

    #[test]
    fn a_node_that_could_not_be_emptied_is_passed_over() {
        let pods = [web(&[1, 2, 4, 5, 6]), vec![lab::pod("bare").on("6")]].concat();
        assert_eq!(changes(pods), ["web-3 Some(-5)", "web-2 Some(-4)"]);
    }

    #[test]
    fn no_cost_leaves_the_survivors_on_one_node_or_in_one_zone() {
        assert_eq!(changes(web(&[1, 6])), [""; 0]);
        assert_eq!(changes(web(&[1, 1, 6])), [""; 0]);
        assert_eq!(changes(web(&[1, 3, 5, 6])), [""; 0]);
        assert_eq!(changes(web(&[2, 4, 5, 6])), ["web-3 Some(-6)"]);
        assert_eq!(changes(web(&[1, 1, 1, 2, 5, 6])), ["web-5 Some(-6)"]);
        let mut pods = web(&[1, 1, 6]);
        costed(&mut pods[2], "-6", "-6");
        assert_eq!(changes(pods), ["web-2 None"]);
    }

    #[test]
    fn no_cost_skews_a_spread_over_zones_by_more_than_one() {
        let pods = web(&[1, 1, 2, 3, 3, 5, 6, 6]);
        assert_eq!(changes(pods.clone()).len(), 3);
        let spread = pods.into_iter().map(|it| it.spread(lab::ZONE, "web"));
        assert_eq!(changes(spread.collect()), [""; 0]);
    }

    #[test]
    fn a_value_is_written_once_and_somebody_elses_has_the_say_for_its_replica_set() {
        let mut pods = web(&[1, 2, 5, 6]);
        costed(&mut pods[3], "-9", "-9");
        assert_eq!(changes(pods.clone()), ["web-2 Some(-5)"]);
        costed(&mut pods[2], "100", "-5");
        assert_eq!(changes(pods), ["web-3 None"]);
    }
}
