//! What Kueue does to a job as it admits it: it adds the node labels and tolerations of a ResourceFlavor.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::framework::change::node_terms;
use crate::model::json::{fields, items, items_mut, namespace, push, remove, set, text};
use crate::model::{Defaults, Labels, Node, Pod, Quantity, ResourceName, Selector};
use crate::workload::Part;

/// By ClusterQueue, flavor and resource.
type FlavorAmounts<'a> = HashMap<(&'a str, &'a str, ResourceName), i64>;

/// Kueue's objects, of the cluster and of the input.
pub struct KueueQueues<'a> {
    /// By kind, namespace and name.
    objects: HashMap<(&'a str, &'a str, &'a str), &'a Value>,
    /// What the input's earlier jobs have taken.
    taken: FlavorAmounts<'a>,
}

pub struct QueuedJob<'j> {
    pub queue: &'j str,
    pub namespace: &'j str,
    pub namespace_labels: Labels,
    pub parts: &'j mut [Part],
    /// The most pods of a set that must be admitted together. `None` if each pod is admitted by itself.
    pub fewest: Option<u64>,
}

pub enum NotAdmitted {
    /// The kind and name of an object that cannot be read.
    Missing(String),
    /// Follows "the ClusterQueue NAME".
    Never(String),
}

/// The pods of a job that Kueue gives one flavor.
struct FlavoredPods {
    template: Value,
    each: Vec<(ResourceName, i64)>,
    count: i64,
    /// The fewest that it would admit.
    least: i64,
}

fn amount(list: &Value, resource: &ResourceName, field: &str) -> Option<i64> {
    let entry = items(list, "/resources")
        .iter()
        .find(|it| it["name"] == resource.as_str())?;
    Some(resource.rounded(Quantity::deserialize(entry.get(field)?).ok()?))
}

/// The most that a queue could ever have of a flavor. Its cohort is taken to have all that it may borrow.
fn most(queue: &Value, quota: &Value, resource: &ResourceName) -> i64 {
    let is_in_cohort = ["/spec/cohort", "/spec/cohortName"]
        .iter()
        .any(|it| !text(queue, it).is_empty());
    let borrowed =
        is_in_cohort.then(|| amount(quota, resource, "borrowingLimit").unwrap_or(i64::MAX));
    (amount(quota, resource, "nominalQuota").unwrap_or(0)).saturating_add(borrowed.unwrap_or(0))
}

fn key<'a>(
    queue: &'a Value,
    quota: &'a Value,
    resource: &ResourceName,
) -> (&'a str, &'a str, ResourceName) {
    (
        text(queue, "/metadata/name"),
        text(quota, "/name"),
        resource.clone(),
    )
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

    fn find(&self, kind: &str, namespace: &str, name: &str) -> Result<&'a Value, NotAdmitted> {
        let found = self.objects.get(&(kind, namespace, name)).copied();
        found.ok_or_else(|| NotAdmitted::Missing(format!("{kind} {name}")))
    }

    /// Adds the queues and flavors that it goes by to `used`.
    pub fn admit(
        &mut self,
        job: QueuedJob,
        defaults: &Defaults,
        used: &mut Vec<&'a Value>,
    ) -> Result<(), NotAdmitted> {
        let local = self.find("LocalQueue", job.namespace, job.queue)?;
        let queue = self.find("ClusterQueue", "", text(local, "/spec/clusterQueue"))?;
        used.extend([local, queue]);
        let selector = Option::<Selector>::deserialize(&queue["spec"]["namespaceSelector"]);
        if [local, queue]
            .iter()
            .any(|it| text(it, "/spec/stopPolicy").starts_with("Hold"))
        {
            return Err(NotAdmitted::Never(
                "or its LocalQueue has been stopped".to_owned(),
            ));
        } else if !selector
            .ok()
            .flatten()
            .is_some_and(|it| it.matches(&job.namespace_labels))
        {
            return Err(NotAdmitted::Never(
                "has no namespaceSelector that matches its namespace".to_owned(),
            ));
        }
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        for part in job.parts.iter_mut().filter(|it| it.replicas() > 0) {
            sets.entry((part.role.clone(), part.template_path.clone()))
                .or_default()
                .push(part);
        }
        // What the job's earlier pod sets need at the same time.
        let mut needed = FlavorAmounts::default();
        for mut parts in sets.into_values() {
            if job.fewest.is_none() {
                needed.clear();
            }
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
                least: count.min(job.fewest.unwrap_or(1)) as i64,
            };
            for flavor in self.flavors_for(queue, &pods, &mut needed)? {
                parts
                    .iter_mut()
                    .for_each(|it| add_flavor(it.template(), flavor));
                used.extend((!used.contains(&flavor)).then_some(flavor));
            }
        }
        Ok(())
    }

    /// One for each group of resources that the pods ask for.
    fn flavors_for(
        &mut self,
        queue: &'a Value,
        pods: &FlavoredPods,
        needed: &mut FlavorAmounts<'a>,
    ) -> Result<Vec<&'a Value>, NotAdmitted> {
        let (groups, mut chosen) = (items(queue, "/spec/resourceGroups"), Vec::new());
        let covers = |group: &Value, it: &ResourceName| {
            items(group, "/coveredResources").contains(&it.as_str().into())
        };
        if let Some((resource, _)) =
            (pods.each.iter()).find(|(it, _)| !groups.iter().any(|group| covers(group, it)))
        {
            return Err(NotAdmitted::Never(format!(
                "has no quota of {}",
                resource.as_str()
            )));
        }
        for group in groups {
            let all = pods.each.iter().cloned().chain([(ResourceName::Pods, 1)]);
            let needs = Vec::from_iter(all.filter(|(it, _)| covers(group, it)));
            if !needs.is_empty() {
                chosen.push(self.choose(queue, group, pods, &needs, needed)?);
            }
        }
        Ok(chosen)
    }

    /// The first flavor that has quota free, or else the first that may come to. `needs` are those of one pod.
    fn choose(
        &mut self,
        queue: &'a Value,
        group: &'a Value,
        pods: &FlavoredPods,
        needs: &[(ResourceName, i64)],
        needed: &mut FlavorAmounts<'a>,
    ) -> Result<&'a Value, NotAdmitted> {
        let mut possible = Vec::new();
        for quota in items(group, "/flavors") {
            let flavor = self.find("ResourceFlavor", "", text(quota, "/name"))?;
            let holds = |(it, each): &(_, i64)| {
                let earlier = needed.get(&key(queue, quota, it)).copied().unwrap_or(0);
                each.saturating_mul(pods.least).saturating_add(earlier) <= most(queue, quota, it)
            };
            possible.extend(
                (suits(flavor, &pods.template) && needs.iter().all(holds))
                    .then_some((quota, flavor)),
            );
        }
        let is_free = |(quota, _): &&(&'a Value, _)| {
            (needs.iter())
                .all(|(it, each)| each.saturating_mul(pods.count) <= self.free(queue, quota, it))
        };
        let none = || {
            NotAdmitted::Never(
                "has no flavor that suits its pods and has the quota for them".to_owned(),
            )
        };
        let &(quota, flavor) = possible
            .iter()
            .find(is_free)
            .or(possible.first())
            .ok_or_else(none)?;
        for (resource, each) in needs {
            for (sums, count) in [(&mut self.taken, pods.count), (&mut *needed, pods.least)] {
                let sum = sums.entry(key(queue, quota, resource)).or_default();
                *sum = sum.saturating_add(each.saturating_mul(count));
            }
        }
        Ok(flavor)
    }

    fn free(&self, queue: &'a Value, quota: &'a Value, resource: &ResourceName) -> i64 {
        let reserved = items(queue, "/status/flavorsReservation")
            .iter()
            .find(|it| it["name"] == quota["name"]);
        (amount(quota, resource, "nominalQuota").unwrap_or(0))
            .saturating_sub(
                reserved
                    .and_then(|it| amount(it, resource, "total"))
                    .unwrap_or(0),
            )
            .saturating_sub(
                self.taken
                    .get(&key(queue, quota, resource))
                    .copied()
                    .unwrap_or(0),
            )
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
    fields(template, "/spec/nodeSelector").all(agrees) && pod.spec.selects_and_tolerates(&node)
}
