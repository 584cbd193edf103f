//! What Kueue does to a job as it admits it: it adds the node labels and tolerations of a ResourceFlavor.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::framework::change::node_terms;
use crate::model::json::{fields, items, items_mut, namespace, push, remove, set, text};
use crate::model::{Defaults, Node, Pod, Quantity, ResourceName, untolerated};
use crate::workload::Part;

/// Kueue's objects, of the cluster and of the input.
pub struct KueueQueues<'a> {
    /// By kind, namespace and name.
    objects: HashMap<(&'a str, &'a str, &'a str), &'a Value>,
    /// What the input's earlier jobs have taken, by ClusterQueue, flavor and resource.
    taken: HashMap<(&'a str, &'a str, ResourceName), i64>,
}

/// The pods of a job that Kueue gives one flavor.
struct FlavoredPods {
    template: Value,
    each: Vec<(ResourceName, i64)>,
    count: i64,
    /// The fewest that it would admit.
    least: i64,
}

fn amount(list: &Value, resource: &ResourceName, field: &str) -> i64 {
    let entry = items(list, "/resources")
        .iter()
        .find(|it| it["name"] == resource.as_str());
    let quantity = entry.and_then(|it| Quantity::deserialize(&it[field]).ok());
    resource.rounded(quantity.unwrap_or_default())
}

impl<'a> KueueQueues<'a> {
    /// Of two objects with one name, the later counts.
    pub fn new(objects: impl Iterator<Item = &'a Value>) -> Self {
        let keyed = |object: &'a Value| {
            let kind = text(object, "/kind");
            let namespace = if kind == "LocalQueue" {
                namespace(&object["metadata"])
            } else {
                ""
            };
            ((kind, namespace, text(object, "/metadata/name")), object)
        };
        Self {
            objects: objects.map(keyed).collect(),
            taken: HashMap::default(),
        }
    }

    fn find(&self, kind: &str, namespace: &str, name: &str) -> Result<&'a Value, String> {
        let found = self.objects.get(&(kind, namespace, name)).copied();
        found.ok_or_else(|| format!("{kind} {name}"))
    }

    /// Returns the names of the flavors, or else the kind and name of an object that is missing.
    /// `fewest` is the most pods of a set that must be admitted together.
    pub fn admit(
        &mut self,
        queue: &str,
        parts: &mut [Part],
        fewest: u64,
        defaults: &Defaults,
    ) -> Result<Vec<&'a str>, String> {
        let namespace = parts
            .first()
            .map_or("", |it| text(&it.object, "/metadata/namespace"));
        let local = self.find("LocalQueue", namespace, queue)?;
        let queue = self.find("ClusterQueue", "", text(local, "/spec/clusterQueue"))?;
        let (mut sets, mut names) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for part in parts.iter_mut().filter(|it| it.replicas() > 0) {
            sets.entry((part.role.clone(), part.template_path.clone()))
                .or_default()
                .push(part);
        }
        for mut parts in sets.into_values() {
            let template = parts[0].admitted_template(defaults);
            // The API server's checks come later, and say what is wrong with it.
            let Ok(pod) = Pod::from_json(&template.to_string()) else {
                continue;
            };
            let count = parts.iter().map(|it| it.replicas()).sum::<u64>();
            let pods = FlavoredPods {
                template,
                each: pod.spec.demand.held.iter().collect(),
                count: count as i64,
                least: count.min(fewest) as i64,
            };
            match self.choose(queue, &pods)? {
                Ok(flavors) => {
                    for flavor in flavors {
                        parts
                            .iter_mut()
                            .for_each(|it| add_flavor(it.template(), flavor));
                        names.push(text(flavor, "/metadata/name"));
                    }
                }
                Err(why) => {
                    let name = text(queue, "/metadata/name");
                    let refusal =
                        format!("Kueue would not admit it: the ClusterQueue {name} {why}.");
                    (parts.iter_mut()).for_each(|it| it.refusal = Some(refusal.clone()));
                }
            }
        }
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    /// For each group of resources, the first flavor that has quota free, or else the first that may come to.
    /// The inner error says why there is none.
    fn choose(
        &mut self,
        queue: &'a Value,
        pods: &FlavoredPods,
    ) -> Result<Result<Vec<&'a Value>, String>, String> {
        let (groups, mut chosen) = (items(queue, "/spec/resourceGroups"), Vec::new());
        let covers = |group: &Value, it: &ResourceName| {
            items(group, "/coveredResources").contains(&it.as_str().into())
        };
        if let Some((resource, _)) =
            (pods.each.iter()).find(|(it, _)| !groups.iter().any(|group| covers(group, it)))
        {
            return Ok(Err(format!("has no quota of {}", resource.as_str())));
        }
        let may_borrow = ["/spec/cohort", "/spec/cohortName"]
            .iter()
            .any(|it| !text(queue, it).is_empty());
        for group in groups {
            let all = pods.each.iter().cloned().chain([(ResourceName::Pods, 1)]);
            let needs = Vec::from_iter(all.filter(|(it, _)| covers(group, it)));
            if needs.is_empty() {
                continue;
            }
            let mut possible = Vec::new();
            for quota in items(group, "/flavors") {
                let flavor = self.find("ResourceFlavor", "", text(quota, "/name"))?;
                let holds = |(it, each): &(_, i64)| {
                    each.saturating_mul(pods.least) <= amount(quota, it, "nominalQuota")
                };
                if suits(flavor, &pods.template) && (may_borrow || needs.iter().all(holds)) {
                    possible.push((quota, flavor));
                }
            }
            let is_free = |(quota, _): &&(&'a Value, _)| {
                (needs.iter()).all(|(it, each)| {
                    each.saturating_mul(pods.count) <= self.free(queue, quota, it)
                })
            };
            let Some(&(quota, flavor)) = possible.iter().find(is_free).or(possible.first()) else {
                return Ok(Err(
                    "has no flavor that suits its pods and has the quota for them".to_owned(),
                ));
            };
            for (resource, each) in needs {
                let key = (
                    text(queue, "/metadata/name"),
                    text(quota, "/name"),
                    resource,
                );
                let taken = self.taken.entry(key).or_default();
                *taken = taken.saturating_add(each.saturating_mul(pods.count));
            }
            chosen.push(flavor);
        }
        Ok(Ok(chosen))
    }

    fn free(&self, queue: &'a Value, quota: &'a Value, resource: &ResourceName) -> i64 {
        let flavor = text(quota, "/name");
        let reserved = items(queue, "/status/flavorsReservation")
            .iter()
            .find(|it| it["name"] == flavor);
        let taken = self
            .taken
            .get(&(text(queue, "/metadata/name"), flavor, resource.clone()));
        (amount(quota, resource, "nominalQuota"))
            .saturating_sub(reserved.map_or(0, |it| amount(it, resource, "total")))
            .saturating_sub(taken.copied().unwrap_or(0))
    }
}

fn add_flavor(template: &mut Value, flavor: &Value) {
    for (key, value) in fields(flavor, "/spec/nodeLabels") {
        set(template, &["spec", "nodeSelector", key], value.clone());
    }
    for toleration in items(flavor, "/spec/tolerations") {
        push(template, &["spec", "tolerations"], toleration.clone());
    }
}

/// Whether the pod tolerates the flavor's taints, and asks for no other value of one of its labels.
fn suits(flavor: &Value, template: &Value) -> bool {
    let (labels, mut pod) = (&flavor["spec"]["nodeLabels"], template.clone());
    let agrees = |(key, value): (&String, &Value)| labels.get(key).is_none_or(|it| it == value);
    remove(&mut pod, "/spec", &["nodeSelector"]);
    add_flavor(&mut pod, flavor);
    // A term may ask what it likes of other labels, so it is left with a requirement that always holds.
    let always = json!({"key": "nodesift/none", "operator": "DoesNotExist"});
    for term in items_mut(&mut pod, &node_terms()) {
        let own = items(term, "/matchExpressions").iter();
        let own = own
            .filter(|it| labels.get(text(it, "/key")).is_some())
            .chain([&always]);
        *term = json!({"matchExpressions": Value::from_iter(own.cloned())});
    }
    let node = json!({"metadata": {"name": "flavor", "labels": labels}, "spec": {"taints": flavor["spec"]["nodeTaints"]}});
    let (Ok(node), Ok(pod)) = (
        Node::from_json(&node.to_string()),
        Pod::from_json(&pod.to_string()),
    ) else {
        return false;
    };
    fields(template, "/spec/nodeSelector").all(agrees)
        && pod.spec.node_affinity.required.matches(&node)
        && untolerated(&node.taints, &pod.spec.tolerations)
            .next()
            .is_none()
}
