//! The pods and nodes of a fault run, and its hard rules, judged without nodesift.

use std::collections::BTreeMap;

use fastrand::Rng;
use lab::{Api, HOSTNAME, ZONE, name_of, node, node_of, object_path, pod};
use serde_json::{Value, json};

use super::evictions::{BUDGETED, PROTECTED};

pub const NODE_MILLIS: u64 = 4000;
pub const MAX_IN_A_ZONE: usize = 3;
pub const REVISION: &str = "revision";
/// A little more than the nodes can hold, so that each freed place is fought over.
const BURST: usize = 10;
const MAX_PODS: usize = 60;
pub const PRIORITIES: [i32; 2] = [10, 100];
/// Admission refuses to delete a pod with this label.
pub const UNDELETABLE: &str = "undeletable";
const NODES: std::ops::RangeInclusive<usize> = 4..=8;
const GROUP: &str = "scheduling.x-k8s.io/pod-group";
const GROUP_SIZE: usize = 3;

/// A fresh list.
pub struct World {
    pub nodes: Vec<Value>,
    pub pods: Vec<Value>,
}

pub fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    object["metadata"]["labels"][key]
        .as_str()
        .unwrap_or_default()
}

/// The API server rewrites a quantity, but not a label.
fn millis(pod: &Value) -> u64 {
    label(pod, "millis").parse().unwrap()
}

pub fn is_terminating(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_string()
}

/// A pod that has no node goes at once when it is evicted, so it may be gone already.
fn delete(api: &Api, pod: &Value) {
    let send = |method, kind, body: Value| {
        let reply = api
            .client()
            .send(method, &object_path(pod), kind, &body.to_string());
        assert!(matches!(reply.unwrap().status, 200 | 404));
    };
    if !label(pod, UNDELETABLE).is_empty() {
        let patch = json!({"metadata": {"labels": {UNDELETABLE: null}}});
        send("PATCH", "application/merge-patch+json", patch);
    }
    send(
        "DELETE",
        "application/json",
        json!({"gracePeriodSeconds": 0}),
    );
}

impl World {
    pub fn read(api: &Api) -> World {
        World {
            nodes: api.list("/api/v1/nodes"),
            pods: api.pods(),
        }
    }

    fn pods_on(&self, node: &Value) -> impl Iterator<Item = &Value> {
        self.pods
            .iter()
            .filter(move |pod| node_of(pod) == Some(name_of(node)))
    }

    pub fn used_millis(&self, node: &Value) -> u64 {
        self.pods_on(node).map(millis).sum()
    }

    /// The rule that a node breaks, with `added` on it too.
    fn broken_rule(&self, node: &Value, added: Option<&Value>) -> Option<&'static str> {
        let is = |app: &'static str| move |pod: &&Value| label(pod, "app") == app;
        let zone = self
            .nodes
            .iter()
            .filter(|other| label(other, ZONE) == label(node, ZONE));
        let in_zone = zone.flat_map(|other| self.pods_on(other)).chain(added);
        if self.used_millis(node) + added.map_or(0, millis) > NODE_MILLIS {
            Some("CPU")
        } else if self
            .pods_on(node)
            .chain(added)
            .filter(is("solitary"))
            .count()
            > 1
        {
            Some("anti-affinity")
        } else if in_zone.filter(is("limited")).count() > MAX_IN_A_ZONE {
            Some("PodLimit")
        } else {
            None
        }
    }

    /// A victim stays until the test has looked, so a breach cannot come and go unseen.
    #[track_caller]
    pub fn assert_rules_hold(&self, may_policies_lapse: bool) {
        for node in &self.nodes {
            let pods: Vec<_> = self.pods_on(node).map(name_of).collect();
            assert_eq!(
                self.broken_rule(node, None)
                    .filter(|it| !(may_policies_lapse && *it == "PodLimit")),
                None,
                "{}: {pods:?}",
                name_of(node)
            );
        }
    }

    pub fn waiting_pods_that_fit(&self) -> Vec<&str> {
        let fits = |pod| {
            self.nodes
                .iter()
                .any(|node| self.broken_rule(node, Some(pod)).is_none())
        };
        let has_room = |pod: &Value| {
            let room = |node| ((NODE_MILLIS - self.used_millis(node)) / millis(pod)) as usize;
            label(pod, GROUP).is_empty() || self.nodes.iter().map(room).sum::<usize>() >= GROUP_SIZE
        };
        let waiting = self.pods.iter().filter(|pod| node_of(pod).is_none());
        waiting
            .filter(|pod| fits(pod) && has_room(pod))
            .map(name_of)
            .collect()
    }

    /// Bound in part, or evicted in part.
    pub fn partly_bound_groups(&self) -> Vec<&str> {
        let mut bound = BTreeMap::<_, usize>::new();
        for pod in self.pods.iter().filter(|pod| node_of(pod).is_some()) {
            *bound.entry(label(pod, GROUP)).or_default() += 1;
        }
        bound.retain(|group, members| !group.is_empty() && *members != GROUP_SIZE);
        bound.into_keys().collect()
    }

    /// A job that loses a pod to its owner or with a node ends as a whole.
    fn end_with_their_groups(&mut self, api: &Api, ends: impl Fn(&Value) -> bool) {
        let groups = self
            .pods
            .iter()
            .filter(|pod| ends(pod))
            .map(|pod| label(pod, GROUP).to_owned());
        let groups: Vec<_> = groups.filter(|group| !group.is_empty()).collect();
        let ending = self.pods.extract_if(.., |pod| {
            ends(pod) || groups.iter().any(|it| it == label(pod, GROUP))
        });
        ending.for_each(|pod| delete(api, &pod));
    }

    /// Does what the pod garbage collector and the kubelets would.
    pub fn delete_leftovers(&mut self, api: &Api) {
        let names: Vec<_> = self.nodes.iter().map(|it| name_of(it).to_owned()).collect();
        self.end_with_their_groups(api, |pod| {
            node_of(pod).is_some_and(|node| names.iter().all(|it| it != node))
        });
        (self.pods.extract_if(.., |pod| is_terminating(pod)))
            .for_each(|victim| delete(api, &victim));
    }

    /// Every name and label is new, so that whatever is kept of one shows as growth.
    pub fn churn(mut self, api: &Api, step: u64, rng: &mut Rng) {
        let count = self.nodes.len();
        match rng.u8(..100) {
            roll if count < *NODES.start() || (roll < 5 && count < *NODES.end()) => {
                let zone = format!("zone-{}", rng.u8(..3));
                api.create(
                    node(&format!("node-{step}"))
                        .label(ZONE, &zone)
                        .label(REVISION, "0"),
                );
            }
            5..9 if count > *NODES.start() => api.delete(&self.nodes[rng.usize(..count)]),
            9..15 => {
                let labels = json!({REVISION: step.to_string()});
                api.patch(
                    &self.nodes[rng.usize(..count)],
                    json!({"metadata": {"labels": labels}}),
                );
            }
            roll if self.pods.len() >= MAX_PODS || roll < 35 => {
                rng.shuffle(&mut self.pods);
                let ending = self.pods.iter().take(rng.usize(1..6));
                let ending: Vec<_> = ending.map(|pod| name_of(pod).to_owned()).collect();
                self.end_with_their_groups(api, |pod| ending.iter().any(|it| it == name_of(pod)));
            }
            85.. => {
                let (group, millis) = (format!("group-{step}"), rng.u64(100..1000).to_string());
                let priority = PRIORITIES[usize::from(rng.u8(..4) == 0)];
                let member = |index| {
                    pod(&format!("{group}-{index}"))
                        .member_of(&group, GROUP_SIZE)
                        .priority(priority)
                        .label("millis", &millis)
                        .request("cpu", &format!("{millis}m"))
                };
                api.create_all((0..GROUP_SIZE).map(member));
            }
            _ => {
                let names = (0..rng.usize(1..8)).map(|index| format!("pod-{step}-{index}"));
                api.create_all(names.map(|name| new_pod(&name, rng.u64(100..1000), rng)));
            }
        }
    }

    /// Pods of one size and priority take the place of those that have no node, and of a few others.
    pub fn burst(mut self, api: &Api, step: u64, rng: &mut Rng) {
        rng.shuffle(&mut self.pods);
        let ending: Vec<_> = self
            .pods
            .iter()
            .take(BURST)
            .map(|pod| name_of(pod).to_owned())
            .collect();
        self.end_with_their_groups(api, |pod| {
            node_of(pod).is_none() || ending.iter().any(|it| it == name_of(pod))
        });
        let millis = rng.u64(100..1000);
        let sibling =
            |index| new_pod(&format!("burst-{step}-{index}"), millis, rng).priority(PRIORITIES[0]);
        api.create_all((0..BURST).map(sibling));
    }

    pub fn bound_but_unscheduled(&self) -> impl Iterator<Item = &str> {
        let is_wrong = |pod: &&Value| {
            node_of(pod).is_some()
                && lab::condition(pod, "PodScheduled").is_some_and(|it| it["status"] != "True")
        };
        self.pods.iter().filter(is_wrong).map(name_of)
    }
}

fn new_pod(name: &str, millis: u64, rng: &mut Rng) -> lab::Pod {
    let millis = millis.to_string();
    let pod = pod(name)
        .label("millis", &millis)
        .label("name", name)
        .request("cpu", &(millis + "m"));
    let pod = match rng.u8(..10) {
        0 | 1 => pod.priority(PRIORITIES[0]),
        2 => pod.priority(PRIORITIES[1]),
        3 => pod.label(UNDELETABLE, "yes"),
        4 => pod.label(PROTECTED, "yes"),
        5..8 => pod.label(BUDGETED, "yes"),
        _ => pod,
    };
    match rng.u8(..4) {
        0 => pod.label("app", "limited"),
        1 => pod
            .label("app", "solitary")
            .anti_affinity(HOSTNAME, "solitary"),
        _ => pod,
    }
}
