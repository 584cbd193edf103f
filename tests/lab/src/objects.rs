//! Building API objects, and reading their common fields.

use serde_json::{Value, json};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";

/// Merges objects key by key and replaces anything else, as a JSON merge patch does.
pub fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else {
        *target = patch;
        return;
    };
    if !target.is_object() {
        *target = json!({});
    }
    for (key, value) in fields {
        match (value, target.as_object_mut()) {
            (Value::Null, Some(object)) => drop(object.remove(&key)),
            (value, _) => merge(&mut target[key], value),
        }
    }
}

/// Appends to a list that may not be there yet.
pub fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

/// A Node under construction.
#[derive(Clone, Debug)]
pub struct Node(Value);

/// A ready node with 4 CPUs, 16 GiB and room for 110 pods.
pub fn node(name: &str) -> Node {
    let room = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
    Node(json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name}},
        "status": {
            "capacity": room, "allocatable": room,
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }))
}

impl Node {
    /// Merges in any other fields.
    pub fn with(mut self, patch: Value) -> Node {
        merge(&mut self.0, patch);
        self
    }

    pub fn label(self, key: &str, value: &str) -> Node {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn allocatable(self, resource: &str, amount: &str) -> Node {
        let room = json!({resource: amount});
        self.with(json!({"status": {"capacity": room, "allocatable": room}}))
    }

    pub fn taint(mut self, key: &str, value: &str, effect: &str) -> Node {
        push(
            &mut self.0["spec"]["taints"],
            json!({"key": key, "value": value, "effect": effect}),
        );
        self
    }
}

impl From<Node> for Value {
    fn from(node: Node) -> Value {
        node.0
    }
}

/// A Pod under construction.
#[derive(Clone, Debug)]
pub struct Pod(Value);

/// A pod in namespace `default`, with one container that requests nothing.
pub fn pod(name: &str) -> Pod {
    Pod(json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"containers": [{"name": "main", "image": "registry.example/app:1"}]},
    }))
}

impl Pod {
    /// Merges in any other fields.
    pub fn with(mut self, patch: Value) -> Pod {
        merge(&mut self.0, patch);
        self
    }

    pub fn namespace(self, namespace: &str) -> Pod {
        self.with(json!({"metadata": {"namespace": namespace}}))
    }

    pub fn label(self, key: &str, value: &str) -> Pod {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    pub fn annotation(self, key: &str, value: &str) -> Pod {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Makes it one of a group that Coscheduling starts whole.
    pub fn member_of(self, group: &str, size: usize) -> Pod {
        self.label("scheduling.x-k8s.io/pod-group", group)
            .annotation("nodesift/min-members", &size.to_string())
    }

    /// Places the pod without a scheduler.
    pub fn on(self, node: &str) -> Pod {
        self.with(json!({"spec": {"nodeName": node}}))
    }

    /// Uses the class that [`priority_class`] makes for this value.
    pub fn priority(self, value: i32) -> Pod {
        self.with(json!({"spec": {"priorityClassName": priority_class_name(value)}}))
    }

    pub fn request(mut self, resource: &str, amount: &str) -> Pod {
        self.0["spec"]["containers"][0]["resources"]["requests"][resource] = amount.into();
        self
    }

    pub fn limit(mut self, resource: &str, amount: &str) -> Pod {
        self.0["spec"]["containers"][0]["resources"]["limits"][resource] = amount.into();
        self
    }

    /// Requires a skew of at most 1 among the pods labelled `app=<app>`.
    pub fn spread(mut self, topology_key: &str, app: &str) -> Pod {
        let mut constraint = app_term(topology_key, app);
        merge(
            &mut constraint,
            json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}),
        );
        push(&mut self.0["spec"]["topologySpreadConstraints"], constraint);
        self
    }

    /// Requires a pod labelled `app=<app>` in the same domain.
    pub fn affinity(self, topology_key: &str, app: &str) -> Pod {
        self.require("podAffinity", app_term(topology_key, app))
    }

    /// Forbids a pod labelled `app=<app>` in the same domain.
    pub fn anti_affinity(self, topology_key: &str, app: &str) -> Pod {
        self.require("podAntiAffinity", app_term(topology_key, app))
    }

    fn require(mut self, side: &str, term: Value) -> Pod {
        let side = &mut self.0["spec"]["affinity"][side];
        push(
            &mut side["requiredDuringSchedulingIgnoredDuringExecution"],
            term,
        );
        self
    }
}

impl From<Pod> for Value {
    fn from(pod: Pod) -> Value {
        pod.0
    }
}

fn app_term(topology_key: &str, app: &str) -> Value {
    json!({"topologyKey": topology_key, "labelSelector": {"matchLabels": {"app": app}}})
}

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// The PriorityClass for [`Pod::priority`].
pub fn priority_class(value: i32) -> Value {
    json!({
        "apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass",
        "metadata": {"name": priority_class_name(value)}, "value": value,
    })
}

fn priority_class_name(value: i32) -> String {
    format!("priority-{value}")
}

/// The time, as the API writes it.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}

#[track_caller]
pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"]
        .as_str()
        .expect("an object with a name")
}

#[track_caller]
pub fn uid_of(object: &Value) -> &str {
    object["metadata"]["uid"]
        .as_str()
        .expect("an object with a UID")
}

/// The node that a pod is bound to.
pub fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

/// The status condition of this type.
pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"]
        .as_array()?
        .iter()
        .find(|entry| entry["type"] == kind)
}
