//! Saying in kube-scheduler's terms what a new node must be like, for the sake of rules that an autoscaler does not know.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashSet;
use serde_json::{Value, json};

use super::search::{AddedNode, ScaleUp};
use crate::cluster::NodeId;
use crate::framework::Scope;
use crate::model::json::{fields, items, text};
use crate::model::{Effect, HOSTNAME, Node, Pod, Sym, TermKind, decode};
use crate::workload::per_node_labels;

pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
const TERMS: &str =
    "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms";
/// How many other values of one label are tried on a node.
const MOST_VALUES: usize = 16;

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
            terms: match items(&document, TERMS) {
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

impl ScaleUp {
    /// A node that meets this is as good for its pods as the one that was tried.
    pub(super) fn wish(&mut self, place: usize) -> NodeWish {
        let AddedNode { id, kind, pods } = &self.added[place];
        let (id, kind, mut seen) = (*id, *kind, HashSet::default());
        let unlike = pods
            .iter()
            .filter(|it| seen.insert((&it.spec, &it.controller)));
        let pods = Vec::from_iter(unlike.cloned());
        let model = self.kinds[kind].model.clone();
        let mut wish = shared_wish(&pods, &model);
        for (key, refused) in self.labels_that_matter(id, kind, &pods) {
            wish.require(match model.labels.get(&key) {
                Some(value) => expression(&key, "In", [value]),
                None => expression(&key, "NotIn", refused),
            });
        }
        // Karpenter adds the smallest node that holds the requests.
        let mut smallest = self.fork.cluster.nodes().allocatable(id).clone();
        smallest.resources = self.fork.cluster.nodes().usage(id).requested.clone();
        if let Some(name) = model.labels.get_str(INSTANCE_TYPE)
            && self.is_refused_after(id, &pods, |it| it.allocatable = smallest)
        {
            wish.require(expression(INSTANCE_TYPE, "In", [name]));
        }
        wish
    }

    /// Those whose absence, or whose value on another kind of node, would have a pod refused; each with such values.
    fn labels_that_matter(
        &mut self,
        id: NodeId,
        kind: usize,
        pods: &[Arc<Pod>],
    ) -> BTreeMap<Sym, Vec<Sym>> {
        let (own, mut others) = (
            &self.kinds[kind].model.labels,
            BTreeMap::<_, BTreeSet<_>>::new(),
        );
        for other in &self.kinds {
            for (key, value) in
                (other.model.labels.iter()).filter(|it| !other.own_labels.contains(&it.0))
            {
                let value = Some(value.clone()).filter(|it| own.get(key) != Some(it));
                others.entry(key.clone()).or_default().insert(value);
            }
        }
        others.retain(|key, values| {
            *values = std::mem::take(values)
                .into_iter()
                .take(MOST_VALUES)
                .collect();
            values.retain(|value| {
                self.is_refused_after(id, pods, |node| {
                    let rest = node.labels.iter().filter(|it| it.0 != *key).cloned();
                    node.labels = rest
                        .chain(value.clone().map(|it| (key.clone(), it)))
                        .collect();
                })
            });
            !values.is_empty()
        });
        let present =
            |(key, values): (Sym, BTreeSet<_>)| (key, values.into_iter().flatten().collect());
        others.into_iter().map(present).collect()
    }

    /// Leaves out what a pod's own node affinity would say, since the placeholder has that too.
    fn is_refused_after(
        &mut self,
        id: NodeId,
        pods: &[Arc<Pod>],
        change: impl FnOnce(&mut Node),
    ) -> bool {
        let Some(mut node) = self.fork.cluster.nodes().get(id).map(|it| Node::clone(it)) else {
            return false;
        };
        change(&mut node);
        if !pods
            .iter()
            .all(|it| it.spec.node_affinity.required.matches(&node))
        {
            return false;
        }
        let passing = |this: &mut Self| {
            let passes = |pod: &&Arc<Pod>| {
                this.fork.attempt(pod, this.now, |attempt| {
                    (attempt.filters_in(Scope::Planned)).is_ok_and(|it| it.fits(id, &[]))
                })
            };
            pods.iter().filter(passes).count()
        };
        let (before, savepoint) = (passing(self), self.fork.cluster.save());
        self.fork.cluster.apply(Arc::new(node).into());
        let after = passing(self);
        self.fork.cluster.finish(savepoint, false);
        after < before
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
            let effect = format!("{:?}", taint.effect);
            tolerations.push(json!({"key": taint.key, "value": taint.value, "effect": effect}));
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
