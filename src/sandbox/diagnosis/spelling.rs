//! Node labels that a pod asks for and no node has, and the nodes' own spelling of them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::cluster::Nodes;
use crate::framework::Change;
use crate::framework::change::{located, node_terms};
use crate::model::json::{fields, items, text};
use crate::model::misspelled;

/// The values that nodes have for each label.
struct NodeLabels<'a>(BTreeMap<&'a str, BTreeSet<&'a str>>);

impl<'a> NodeLabels<'a> {
    fn has(&self, key: &str, value: &str) -> bool {
        self.0.get(key).is_some_and(|it| it.contains(value))
    }

    /// `zone` may stand for `topology.kubernetes.io/zone`.
    fn key_meant_by(&self, given: &str) -> Option<&'a str> {
        let last = |key: &'_ str| key.rsplit('/').next().unwrap_or_default().to_lowercase();
        let keys = || self.0.keys().copied();
        misspelled(given, keys()).or_else(|| keys().rfind(|it| last(it) == last(given)))
    }

    fn meant_by(&self, key: &str, value: &str) -> Option<(&'a str, &'a str)> {
        let key = self.key_meant_by(key).filter(|_| !self.has(key, value))?;
        let values = &self.0[key];
        let value =
            (values.get(value).copied()).or_else(|| misspelled(value, values.iter().copied()))?;
        Some((key, value))
    }
}

/// It goes through the labels of every node.
pub fn respellings(nodes: &Nodes, pod: &Value) -> Vec<Change> {
    let mut labels = NodeLabels(BTreeMap::new());
    for (key, value) in nodes.iter().flat_map(|(_, node)| node.labels.iter()) {
        labels.0.entry(key).or_default().insert(value);
    }
    let (mut changes, mut selector) = (Vec::new(), pod["spec"]["nodeSelector"].clone());
    for (key, value) in fields(pod, "/spec/nodeSelector") {
        let value = text(value, "");
        if let Some((new_key, new_value)) = labels.meant_by(key, value) {
            (selector[key], selector[new_key]) = (Value::Null, new_value.into());
            let description = format!(
                "change the nodeSelector {key}={value} to {new_key}={new_value}, which nodes have"
            );
            changes.push(Change::setting(
                "/spec/nodeSelector".to_owned(),
                selector.clone(),
                description,
            ));
        }
    }
    let terms = located(pod, &node_terms()).into_iter();
    for (pointer, requirement) in
        terms.flat_map(|(term, _)| located(pod, &format!("{term}/matchExpressions")))
    {
        let key = text(requirement, "/key");
        let mut values = items(requirement, "/values").iter().map(|it| text(it, ""));
        if requirement["operator"] != "In" || values.clone().any(|it| labels.has(key, it)) {
            continue;
        }
        if let Some((value, (new_key, new_value))) =
            values.find_map(|it| Some((it, labels.meant_by(key, it)?)))
        {
            let mut mended = requirement.clone();
            (mended["key"], mended["values"]) = (new_key.into(), vec![new_value].into());
            let description = format!(
                "change the node affinity {key} In {value} to {new_key} In {new_value}, which nodes have"
            );
            changes.push(Change::setting(pointer, mended, description));
        }
    }
    changes
}
