//! Pods and nodes as the simulation has them, and as the API server writes them.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::engine::RELEASED_FROM;
use crate::model::placeholder::{GATE, MARKER_LABEL};
use crate::model::protection::OPT_OUTS;
use crate::model::{self, HOSTNAME, TEMPLATE_HASH, Version, ZONE};

pub const NODE_CPUS: u32 = 4;

/// The label `app`, by which the rules select.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Plain,
    /// Required anti-affinity to its own kind, by node.
    Solitary,
    /// Under a PodLimit for each zone.
    Limited,
    /// Under a hard disruption budget.
    Budgeted,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    pub name: String,
    pub size: usize,
    pub needs_one_zone: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Template {
    /// The name and UID of its controller.
    pub owner: String,
    pub cpus: u32,
    pub priority: i32,
    pub kind: Kind,
    pub group: Option<Group>,
    pub team: usize,
    /// Placed by the other scheduler.
    pub is_foreign: bool,
    pub is_undeletable: bool,
    /// Its owner is a Deployment's ReplicaSet, its pods get Ready, and they may be moved.
    pub is_service: bool,
    /// The one to which nodesift has narrowed it.
    pub zone: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Pod {
    /// Its UID too.
    pub name: String,
    pub spec: Arc<Template>,
    pub created: Timestamp,
    pub version: Version,
    pub node: Option<String>,
    /// Whether nodesift bound it, or passed its node.
    pub was_approved: bool,
    pub nominated: Option<String>,
    /// The reason and the message of its PodScheduled condition.
    pub failure: Option<(String, String)>,
    pub protected_at: Option<Instant>,
    /// When it got the DisruptionTarget condition.
    pub marked_at: Option<Instant>,
    pub mark_message: String,
    /// Set while it terminates.
    pub ends_at: Option<Instant>,
    pub deleted: Option<Timestamp>,
    pub is_ready: bool,
    /// Whether nodesift has taken it out of its ReplicaSet.
    pub is_released: bool,
    /// Whether it has the autoscalers' marks.
    pub is_pinned: bool,
    pub is_gated: bool,
    pub marker: Option<String>,
    /// How often it has been given one.
    pub deletion_costs: usize,
}

pub fn parse(pod: &Pod) -> Arc<model::Pod> {
    Arc::new(model::Pod::from_json(&pod.json()).unwrap())
}

impl Pod {
    pub fn is_running(&self) -> bool {
        self.node.is_some() && self.ends_at.is_none()
    }

    pub fn is_serving(&self) -> bool {
        self.is_running() && self.is_ready
    }

    pub fn group(&self) -> Option<&str> {
        self.spec.group.as_ref().map(|it| &*it.name)
    }

    /// The name of its group, or else its own.
    pub fn unit(&self) -> &str {
        self.group().unwrap_or(&self.name)
    }

    pub fn json(&self) -> String {
        let (spec, app) = (&self.spec, json!({"app": format!("{:?}", self.spec.kind)}));
        let (mut labels, mut annotations, mut conditions) = (app.clone(), json!({}), Vec::new());
        labels["team"] = spec.team.to_string().into();
        if self.protected_at.is_some() {
            labels["protected"] = "yes".into();
        }
        if let Some(marker) = &self.marker {
            labels[MARKER_LABEL] = marker.as_str().into();
        }
        if let Some(group) = &spec.group {
            labels["scheduling.x-k8s.io/pod-group"] = group.name.as_str().into();
            annotations["nodesift/min-members"] = group.size.to_string().into();
            if group.needs_one_zone {
                annotations["nodesift/required-topology"] = ZONE.into();
            }
        }
        for it in OPT_OUTS.iter().filter(|_| self.is_pinned) {
            (annotations[it.key], annotations[it.signature]) = (it.value.into(), "nodesift".into());
        }
        if let Some((reason, message)) = &self.failure {
            conditions.push(json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": message}));
        }
        if self.marked_at.is_some() {
            conditions.push(json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "message": self.mark_message}));
        }
        let mut owner = ("batch/v1", "Job");
        if spec.is_service {
            owner = ("apps/v1", "ReplicaSet");
            labels[if self.is_released {
                RELEASED_FROM
            } else {
                TEMPLATE_HASH
            }] = "hash".into();
            conditions.push(
                json!({"type": "Ready", "status": if self.is_ready { "True" } else { "False" }}),
            );
        }
        let affinity = (spec.kind == Kind::Solitary).then(|| {
            let term = json!({"labelSelector": {"matchLabels": app}, "topologyKey": HOSTNAME});
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
        });
        let pod = json!({
            "metadata": {
                "name": self.name, "namespace": "default", "uid": self.name, "resourceVersion": self.version.to_string(),
                "labels": labels, "annotations": annotations,
                "creationTimestamp": self.created, "deletionTimestamp": self.deleted,
                "ownerReferences": [{"apiVersion": owner.0, "kind": owner.1, "name": spec.owner, "uid": spec.owner, "controller": !self.is_released}],
            },
            "spec": {
                "schedulerName": if spec.is_foreign { "other" } else { "default-scheduler" },
                "priority": spec.priority, "nodeName": self.node, "affinity": affinity,
                "schedulingGates": self.is_gated.then(|| json!([{"name": GATE}])), "nodeSelector": spec.zone.as_ref().map(|it| json!({ZONE: it})),
                "containers": [{"name": "main", "resources": {"requests": {"cpu": spec.cpus.to_string()}}}],
            },
            "status": {"nominatedNodeName": self.nominated, "conditions": conditions},
        });
        pod.to_string()
    }
}

/// A node's name begins with that of its zone.
pub fn zone(node: &str) -> &str {
    &node[..1]
}

pub fn node_json(name: &str, is_cordoned: bool) -> Value {
    let node = lab::node(name)
        .label(ZONE, zone(name))
        .allocatable("cpu", &NODE_CPUS.to_string());
    // The name of one that the autoscaler has added goes on with the second of its creation.
    let created =
        (name.split('-').nth(1)).and_then(|it| Timestamp::from_second(it.parse().ok()?).ok());
    node.with(
        json!({"metadata": {"creationTimestamp": created}, "spec": {"unschedulable": is_cordoned}}),
    )
    .into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub allowed: i32,
    pub healthy: i32,
    pub version: Version,
}

impl Budget {
    pub fn json(self) -> Value {
        json!({
            "metadata": {"name": "budget", "namespace": "default", "resourceVersion": self.version.to_string()},
            "spec": {"selector": {"matchLabels": {"app": "Budgeted"}}},
            "status": {"disruptionsAllowed": self.allowed, "currentHealthy": self.healthy},
        })
    }
}
