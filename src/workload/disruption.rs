//! What must not be moved or removed: all that descheduler, cluster-autoscaler or Karpenter would leave.

use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;

use super::budgets;
use super::kinds::WorkloadKind;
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

api_struct! {
    struct PodWithVolumes {
        metadata: Annotated,
        spec: VolumeList,
    }

    struct Annotated {
        annotations: Labels,
    }

    struct VolumeList {
        volumes: Vec<VolumeSource>,
    }

    struct VolumeSource {
        name: String,
        empty_dir: Option<IgnoredAny>,
        host_path: Option<IgnoredAny>,
    }
}

pub fn is_control_plane(node: &Node) -> bool {
    let has_role = |role: &&str| node.labels.get_str(role).is_some();
    CONTROL_PLANE.iter().any(has_role)
}

/// Why the node itself must stay.
pub fn of_node(node: &Node) -> Option<String> {
    if is_control_plane(node) {
        return Some("it is a control plane node".to_owned());
    }
    let is_set = |key: &&str| node.annotations.text(key) == Some("true");
    let opt_outs = [SCALE_DOWN_DISABLED, DO_NOT_DISRUPT];
    let opt_out = opt_outs.into_iter().find(is_set)?;
    Some(format!("it has the annotation {opt_out}=true"))
}

/// Whether a drain evicts the pod, so that it needs another node.
pub fn is_moved_by_drain(pod: &Pod) -> bool {
    !pod.belongs_to_node() && !pod.status.terminating
}

/// What removing a pod's node would mean for the pod.
pub enum Disruption {
    /// It ends with its node, or is ending already.
    Ends,
    Moves {
        has_empty_dir: bool,
    },
    /// Its node must stay. The text says why, and follows the pod's name in a sentence.
    Stays(String),
}

pub fn of_pod(cluster: &Cluster, pod: &Pod, json: &str, now: Timestamp) -> Disruption {
    let PodWithVolumes { metadata, spec } = decode(json).unwrap_or_default();
    let annotation = |key| metadata.annotations.text(key);
    if pod.status.terminating {
        let reason = "is terminating, and its StatefulSet may need the room to create it again";
        return match WorkloadKind::of_controller(pod) {
            Some(WorkloadKind::StatefulSet) => Disruption::Stays(reason.to_owned()),
            _ => Disruption::Ends,
        };
    }
    if let Some(value) =
        annotation(DO_NOT_DISRUPT).filter(|value| forbids_disruption(value, pod, now))
    {
        return Disruption::Stays(format!("has the annotation {DO_NOT_DISRUPT}={value}"));
    }
    if pod.belongs_to_node() || annotation(MIRROR).is_some() {
        return Disruption::Ends;
    }
    if let Some(value @ ("false" | "on-completion")) = annotation(SAFE_TO_EVICT) {
        return Disruption::Stays(format!("has the annotation {SAFE_TO_EVICT}={value}"));
    }
    if annotation(PREFER_NO_EVICTION).is_some() {
        return Disruption::Stays(format!("has the annotation {PREFER_NO_EVICTION}"));
    }
    let is_permitted = annotation(SAFE_TO_EVICT) == Some("true") || annotation(EVICT).is_some();
    let is_expendable = |name: &str| {
        annotation(SAFE_VOLUMES).is_some_and(|names| names.split(',').any(|it| it.trim() == name))
    };
    let local_data = |volume: &VolumeSource| {
        let kind =
            (volume.host_path.map(|_| "hostPath")).or(volume.empty_dir.map(|_| "emptyDir"))?;
        let name = &volume.name;
        (!is_expendable(name)).then(|| format!("has local data in the {kind} volume {name}"))
    };
    let data = spec.volumes.iter().find_map(local_data);
    let by_default = (data.or_else(|| by_default(cluster, pod))).filter(|_| !is_permitted);
    match in_any_case(cluster, pod).or(by_default) {
        Some(reason) => Disruption::Stays(reason),
        None => Disruption::Moves {
            has_empty_dir: spec.volumes.iter().any(|it| it.empty_dir.is_some()),
        },
    }
}

/// The annotation's value is `true`, or how long after its start the pod must be left alone.
fn forbids_disruption(value: &str, pod: &Pod, now: Timestamp) -> bool {
    let age = now.duration_since(pod.status.started.unwrap_or(now));
    value == "true" || value.parse::<SignedDuration>().is_ok_and(|time| age < time)
}

/// Why the pod must stay even if it is marked safe to evict.
fn in_any_case(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let budgets = budgets::covering(cluster, pod).map(|(name, it)| (name, it.allowed));
    let mut budgets: Vec<_> = budgets.collect();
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

/// Why the pod must stay unless it is marked safe to evict.
fn by_default(cluster: &Cluster, pod: &Pod) -> Option<String> {
    let kind = pod.controller.as_ref()?.kind.as_str();
    let has_budget = || budgets::covering(cluster, pod).next().is_some();
    if !WorkloadKind::named(kind).is_some_and(WorkloadKind::replaces_its_pods) {
        return Some(format!(
            "belongs to a {kind}, which may not create it again"
        ));
    }
    if pod.is_system_critical() {
        return Some("is system-critical".to_owned());
    }
    (pod.namespace.as_str() == "kube-system" && !has_budget())
        .then(|| "is in kube-system and has no disruption budget".to_owned())
}
