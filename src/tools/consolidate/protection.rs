//! What must not be moved or removed: all that descheduler, cluster-autoscaler or Karpenter would leave.

use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;

use crate::cluster::Cluster;
use crate::model::{Labels, Node, Pod, Taint, api_struct, decode};

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
const PREFER_NO_EVICTION: &str = "descheduler.alpha.kubernetes.io/prefer-no-eviction";
const EVICT: &str = "descheduler.alpha.kubernetes.io/evict";
const MIRROR: &str = "kubernetes.io/config.mirror";
const CONTROL_PLANE: [&str; 2] = [
    "node-role.kubernetes.io/control-plane",
    "node-role.kubernetes.io/master",
];
/// Those that are known to make a deleted pod again.
const CONTROLLERS: [&str; 4] = ["ReplicaSet", "ReplicationController", "StatefulSet", "Job"];

api_struct! {
    struct Document {
        metadata: Annotated,
        spec: Spec,
    }

    struct Annotated {
        annotations: Labels,
    }

    struct Spec {
        volumes: Vec<Volume>,
    }

    struct Volume {
        name: String,
        empty_dir: Option<IgnoredAny>,
        host_path: Option<IgnoredAny>,
    }
}

pub fn is_control_plane(node: &Node) -> bool {
    CONTROL_PLANE
        .iter()
        .any(|role| node.labels.get_str(role).is_some())
}

/// Why the node itself must stay.
pub fn of_node(node: &Node) -> Option<String> {
    if is_control_plane(node) {
        return Some("it is a control plane node".to_owned());
    }
    let is_set = |key: &&str| {
        node.annotations
            .get_str(key)
            .is_some_and(|value| value.as_str() == "true")
    };
    let opt_out = [SCALE_DOWN_DISABLED, DO_NOT_DISRUPT]
        .into_iter()
        .find(is_set)?;
    Some(format!("it has the annotation {opt_out}=true"))
}

/// What a drain would do with a pod.
pub enum Fate {
    /// It ends with its node, or is ending already.
    Ends,
    Moves {
        has_empty_dir: bool,
    },
    /// Its node must stay, since the pod is as this says.
    Stays(String),
}

pub fn of_pod(cluster: &Cluster, pod: &Pod, json: &str, now: Timestamp) -> Fate {
    let Document { metadata, spec } = decode(json).unwrap_or_default();
    let annotation = |key| {
        metadata
            .annotations
            .get_str(key)
            .map(|value| value.as_str())
    };
    if pod.status.terminating {
        return match pod.controller.as_ref().map(|it| it.kind.as_str()) {
            Some("StatefulSet") => Fate::Stays(
                "is terminating, and its StatefulSet may need the room to create it again"
                    .to_owned(),
            ),
            _ => Fate::Ends,
        };
    }
    if let Some(value) =
        annotation(DO_NOT_DISRUPT).filter(|value| forbids_disruption(value, pod, now))
    {
        return Fate::Stays(format!("has the annotation {DO_NOT_DISRUPT}={value}"));
    }
    if pod.belongs_to_node() || annotation(MIRROR).is_some() {
        return Fate::Ends;
    }
    if let Some(value @ ("false" | "on-completion")) = annotation(SAFE_TO_EVICT) {
        return Fate::Stays(format!("has the annotation {SAFE_TO_EVICT}={value}"));
    }
    if annotation(PREFER_NO_EVICTION).is_some() {
        return Fate::Stays(format!("has the annotation {PREFER_NO_EVICTION}"));
    }
    let is_permitted = annotation(SAFE_TO_EVICT) == Some("true") || annotation(EVICT).is_some();
    let is_expendable = |name: &str| {
        annotation(SAFE_VOLUMES).is_some_and(|names| names.split(',').any(|it| it.trim() == name))
    };
    let mut local = spec
        .volumes
        .iter()
        .filter(|it| it.empty_dir.is_some() || it.host_path.is_some());
    let data = local
        .find(|volume| !is_expendable(&volume.name))
        .map(|volume| {
            let kind = if volume.host_path.is_some() {
                "hostPath"
            } else {
                "emptyDir"
            };
            format!("has local data in the {kind} volume {}", volume.name)
        });
    let by_default = data
        .or_else(|| by_default(cluster, pod))
        .filter(|_| !is_permitted);
    match in_any_case(cluster, pod).or(by_default) {
        Some(reason) => Fate::Stays(reason),
        None => Fate::Moves {
            has_empty_dir: spec.volumes.iter().any(|it| it.empty_dir.is_some()),
        },
    }
}

/// The value is `true`, or a time from the pod's start.
fn forbids_disruption(value: &str, pod: &Pod, now: Timestamp) -> bool {
    let age = now.duration_since(pod.status.started.unwrap_or(now));
    value == "true" || value.parse::<SignedDuration>().is_ok_and(|time| age < time)
}

fn budgets<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = (&'a str, i32)> {
    let all = cluster.budgets().in_namespace(&pod.namespace);
    all.filter(|(_, budget)| budget.selector.matches(&pod.labels))
        .map(|(name, budget)| (name.as_str(), budget.allowed))
}

/// What no annotation lifts.
fn in_any_case(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let mut budgets: Vec<_> = budgets(cluster, pod).collect();
    budgets.sort_unstable();
    Some(match budgets[..] {
        _ if pod.controller.is_none() => {
            "has no controller, so nothing would create it again".to_owned()
        }
        [(name, ..=0)] => {
            format!("is under the disruption budget {name}, which allows no disruption now")
        }
        [(first, _), (second, _), ..] => format!(
            "is under two disruption budgets, {first} and {second}, so the API server refuses to evict it"
        ),
        _ if pod.spec.group.is_some() || pod.gang().is_some() => {
            "is a member of a pod group".to_owned()
        }
        _ if Taint::cordon().is_tolerated(&pod.spec.tolerations) => {
            "tolerates a cordon, so its replacement could return to a drained node".to_owned()
        }
        _ => return None,
    })
}

/// What the pod's owner can lift.
fn by_default(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let kind = pod.controller.as_ref()?.kind.as_str();
    Some(if !CONTROLLERS.contains(&kind) {
        format!("belongs to a {kind}, which may not create it again")
    } else if pod.is_system_critical() {
        "is system-critical".to_owned()
    } else if pod.namespace.as_str() == "kube-system" && budgets(cluster, pod).next().is_none() {
        "is in kube-system and has no disruption budget".to_owned()
    } else {
        return None;
    })
}
