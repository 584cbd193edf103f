//! What pods themselves ask of a node, as a placeholder says it.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::framework::change::node_terms;
use crate::model::json::{fields, items, text};
use crate::model::{Effect, HOSTNAME, Node, Pod, Sym, TermKind, decode};
use crate::workload::per_node_labels;

pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";

/// As the API writes them. A node must meet all expressions of one term.
#[derive(Clone)]
pub struct NodeWish {
    pub terms: Vec<Vec<Value>>,
    pub tolerations: Vec<Value>,
}

pub fn expression(key: &str, operator: &str, values: impl serde::Serialize) -> Value {
    json!({"key": key, "operator": operator, "values": values})
}

impl NodeWish {
    /// Leaves out what names single nodes: a new node passes that, and Karpenter would ignore the pod.
    pub fn of(pod: &Pod) -> Self {
        let document = pod.document.as_deref().and_then(|it| decode(it).ok());
        let document: Value = document.unwrap_or_default();
        let selector = fields(&document, "/spec/nodeSelector");
        let selector = Vec::from_iter(selector.map(|(key, it)| expression(key, "In", [it])));
        let with_selector = |term: &Value| {
            let all = selector.iter().chain(items(term, "/matchExpressions"));
            Vec::from_iter(all.filter(|it| text(it, "/key") != HOSTNAME).cloned())
        };
        Self {
            terms: match items(&document, &node_terms()) {
                [] => vec![with_selector(&Value::Null)],
                terms => terms.iter().map(with_selector).collect(),
            },
            tolerations: items(&document, "/spec/tolerations").to_vec(),
        }
    }

    pub fn require(&mut self, expression: Value) {
        for term in self.terms.iter_mut().filter(|it| !it.contains(&expression)) {
            term.push(expression.clone());
        }
    }
}

/// Of each pod the term that the model meets and the domains that it depends on, and the tolerations that all have or need.
pub fn shared_wish(pods: &[Arc<Pod>], model: &Node) -> NodeWish {
    let wishes = Vec::from_iter(pods.iter().map(|it| NodeWish::of(it)));
    let mut tolerations =
        Vec::from_iter(wishes.iter().take(1).flat_map(|it| it.tolerations.clone()));
    tolerations.retain(|one| wishes.iter().all(|it| it.tolerations.contains(one)));
    for taint in &model.taints {
        if matches!(taint.effect, Effect::NoSchedule | Effect::NoExecute) {
            tolerations.push(taint.toleration());
        }
    }
    let mut shared = NodeWish {
        terms: vec![Vec::new()],
        tolerations,
    };
    for (pod, wish) in pods.iter().zip(wishes) {
        let mut terms = pod.spec.node_affinity.required.terms.iter().flatten();
        let met = terms.position(|it| it.matches(model)).unwrap_or(0);
        let expressions = wish.terms.into_iter().nth(met).unwrap_or_default();
        expressions.into_iter().for_each(|it| shared.require(it));
    }
    let own_labels = per_node_labels(model, &[]);
    for key in pods.iter().flat_map(|it| topology_keys(it)) {
        if let Some(value) = model
            .labels
            .get(key)
            .filter(|_| !own_labels.contains(key.as_str()))
        {
            shared.require(expression(key, "In", [value]));
        }
    }
    shared
}

/// Those by which the pod's place depends on other pods' places.
fn topology_keys(pod: &Pod) -> impl Iterator<Item = &Sym> {
    let spec = &pod.spec;
    let terms = (spec.pod_affinity.iter()).filter(|it| !matches!(it.kind, TermKind::Preference(_)));
    let spread = spec.spread.iter().filter(|it| it.hard);
    let required = spec.membership.as_ref().and_then(|it| it.required.as_ref());
    (terms.map(|it| &it.topology_key))
        .chain(spread.map(|it| &it.topology_key))
        .chain(required)
}
