//! The pod that stands for one new node.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::label::label_value;
use super::wish::NodeWish;
use crate::model::json::REQUIRED;
use crate::model::placeholder::{
    CHOICE_LABEL, MARKER_LABEL, ORDER_LABEL, PLACEHOLDER_LABEL, PLACEHOLDER_SCHEDULER, ROUTE_LABEL,
};
use crate::model::{HOSTNAME, Pod, ResourceName, Resources, Sym};

/// It is never pulled.
const IMAGE: &str = "registry.k8s.io/pause:3.10";

/// The installation that makes placeholders.
#[derive(Clone)]
pub struct Sender {
    /// The value of its labels.
    pub id: String,
    pub namespace: Sym,
}

#[derive(Clone)]
pub struct Placeholder {
    /// A place in the search's shortages.
    pub shortage: usize,
    pub order: String,
    pub choice: String,
    pub wish: NodeWish,
    pub requests: Resources,
    /// The cluster's default may be too low for cluster-autoscaler to act on.
    pub priority_class: Option<Sym>,
    /// How many the model has. One that has just joined may get more, which leave less room.
    pub daemons: usize,
}

impl Placeholder {
    /// Like placeholders differ only by a number after this. Their requests may differ too, so that a
    /// further waiting pod does not replace one whose node is on its way.
    pub fn name_prefix(&self, sender: &Sender) -> String {
        let (wish, is_empty) = (&self.wish, self.requests == Resources::default());
        let traits = json!([
            sender.id,
            self.order,
            self.choice,
            wish.terms,
            wish.tolerations,
            is_empty,
            self.daemons
        ]);
        format!("nodesift-{}", label_value(&traits.to_string()))
    }

    /// Without its anti-affinity, to find the nodes that it must be kept from.
    pub fn as_pod(&self, sender: &Sender) -> Option<Pod> {
        let mut pod = Pod::from_json(&self.json(sender, "").to_string()).ok()?;
        Arc::make_mut(&mut pod.spec).pod_affinity.clear();
        Some(pod)
    }

    pub fn json(&self, sender: &Sender, name: &str) -> Value {
        // Zeros keep a LimitRange's defaults out, and a quota may insist on limits.
        let mut amounts = Map::from_iter(["cpu", "memory"].map(|it| (it.to_owned(), "0".into())));
        for (name, amount) in self.requests.iter() {
            let unit = if name == ResourceName::Cpu { "m" } else { "" };
            amounts.insert(name.to_string(), format!("{amount}{unit}").into());
        }
        let apart_from = [MARKER_LABEL, PLACEHOLDER_LABEL].map(|label| {
            let selector = json!({"matchLabels": {label: sender.id}});
            json!({"labelSelector": selector, "namespaceSelector": {}, "topologyKey": HOSTNAME})
        });
        let mut affinity = json!({"podAntiAffinity": {REQUIRED: apart_from}});
        // An empty term would match no node.
        if self.wish.terms.iter().all(|it| !it.is_empty()) {
            let terms = (self.wish.terms.iter()).map(|it| json!({"matchExpressions": it}));
            affinity["nodeAffinity"] =
                json!({REQUIRED: {"nodeSelectorTerms": Vec::from_iter(terms)}});
        }
        json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": name,
                "namespace": sender.namespace,
                "labels": {PLACEHOLDER_LABEL: sender.id, ORDER_LABEL: self.order, CHOICE_LABEL: self.choice, ROUTE_LABEL: "false"},
            },
            "spec": {
                "schedulerName": PLACEHOLDER_SCHEDULER,
                "priorityClassName": self.priority_class,
                "automountServiceAccountToken": false,
                "affinity": affinity,
                "tolerations": self.wish.tolerations,
                "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                "containers": [{
                    "name": "placeholder",
                    "image": IMAGE,
                    "resources": {"requests": amounts, "limits": amounts},
                    "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
                }],
            },
        })
    }
}
