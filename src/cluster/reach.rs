//! Objects that each serve some nodes, found from the node.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::shrink::shrink;
use crate::model::{Node, NodeSelection, Sym};

/// Files each entry under label values of which every node that it selects must carry one.
#[derive(Clone)]
pub(super) struct ReachIndex<K, V> {
    by_label: HashMap<Sym, HashMap<Sym, BTreeMap<K, V>>>,
    anywhere: BTreeMap<K, V>,
}

impl<K, V> Default for ReachIndex<K, V> {
    fn default() -> Self {
        Self {
            by_label: HashMap::default(),
            anywhere: BTreeMap::new(),
        }
    }
}

/// `None` if a node can match without any one label value.
fn anchors(selection: &NodeSelection) -> Option<Vec<(&Sym, &[Sym])>> {
    if let Some(anchor) = selection.labels.required_values().next() {
        return Some(vec![anchor]);
    }
    let terms = selection.terms.as_ref()?.iter();
    terms
        .map(|term| term.labels.required_values().next())
        .collect()
}

impl<K: Clone + Ord, V: Clone> ReachIndex<K, V> {
    pub(super) fn insert(&mut self, key: &K, selection: &NodeSelection, entry: &V) {
        let Some(anchors) = anchors(selection) else {
            self.anywhere.insert(key.clone(), entry.clone());
            return;
        };
        for (label, values) in anchors {
            for value in values {
                let by_value = self.by_label.entry(label.clone()).or_default();
                let entries = by_value.entry(value.clone()).or_default();
                entries.insert(key.clone(), entry.clone());
            }
        }
    }

    pub(super) fn remove(&mut self, key: &K, selection: &NodeSelection) {
        self.anywhere.remove(key);
        for (label, values) in anchors(selection).unwrap_or_default() {
            shrink(&mut self.by_label, label, |by_value| {
                for value in values {
                    shrink(by_value, value, |entries| {
                        entries.remove(key);
                        entries.is_empty()
                    });
                }
                by_value.is_empty()
            });
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_label.is_empty() && self.anywhere.is_empty()
    }

    /// Every entry that selects the node, and some that do not. One may come up twice.
    pub(super) fn candidates<'a>(&'a self, node: &Node) -> impl Iterator<Item = &'a V> {
        let filed = (self.by_label.iter())
            .filter_map(|(label, by_value)| by_value.get(node.labels.get(label)?));
        filed.chain([&self.anywhere]).flat_map(BTreeMap::values)
    }
}
