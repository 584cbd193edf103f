//! A map whose keys hold selectors, and which finds those that could match a pod.

use std::hash::Hash;

use foldhash::HashMap;
use slab::Slab;

use super::shrink::shrink;
use crate::model::{Pod, Selector, Sym};

/// A longer list of namespaces narrows a search too little to be worth its entries.
const MAX_NAMESPACE_ANCHORS: usize = 16;

/// Something that a pod must have in order to match.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Anchor {
    Label(Sym, Sym),
    LabelKey(Sym),
    Namespace(Sym),
    None,
}

#[derive(Clone)]
struct Entry<K, V> {
    key: K,
    value: V,
    /// No pod has two of them.
    anchors: Vec<Anchor>,
}

#[derive(Clone)]
pub(super) struct SelectorIndex<K, V> {
    positions: HashMap<K, usize>,
    entries: Slab<Entry<K, V>>,
    anchored: HashMap<Anchor, Vec<usize>>,
}

impl<K, V> Default for SelectorIndex<K, V> {
    fn default() -> Self {
        Self {
            positions: HashMap::default(),
            entries: Slab::new(),
            anchored: HashMap::default(),
        }
    }
}

impl<K: Clone + Eq + Hash, V> SelectorIndex<K, V> {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.entries
            .iter()
            .map(|(_, entry)| (&entry.key, &entry.value))
    }

    pub(super) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        Some(&mut self.entries[*self.positions.get(key)?].value)
    }

    /// Adds a key that is not there yet, under the least crowded thing that a match must have.
    /// `namespaces` is `None` if a pod of any may match.
    pub(super) fn insert(
        &mut self,
        key: &K,
        selector: &Selector,
        namespaces: Option<&[Sym]>,
        value: V,
    ) {
        let by_label = selector.required_values().map(|(key, values)| {
            let anchor = |value: &Sym| Anchor::Label(key.clone(), value.clone());
            values.iter().map(anchor).collect::<Vec<_>>()
        });
        let by_key = (selector.required_keys()).map(|key| vec![Anchor::LabelKey(key.clone())]);
        let by_namespace = namespaces
            .filter(|names| names.len() <= MAX_NAMESPACE_ANCHORS)
            .map(|names| names.iter().cloned().map(Anchor::Namespace).collect());
        let crowd = |anchor: &Anchor| self.anchored.get(anchor).map_or(0, Vec::len);
        let choices = by_label.chain(by_key).chain(by_namespace);
        let least_crowded = choices.min_by_key(|anchors| anchors.iter().map(crowd).sum::<usize>());
        let anchors = least_crowded.unwrap_or_else(|| vec![Anchor::None]);
        let position = self.entries.vacant_key();
        for anchor in &anchors {
            self.anchored
                .entry(anchor.clone())
                .or_default()
                .push(position);
        }
        self.entries.insert(Entry {
            key: key.clone(),
            value,
            anchors,
        });
        self.positions.insert(key.clone(), position);
    }

    pub(super) fn remove(&mut self, key: &K) {
        let Some(position) = self.positions.remove(key) else {
            return;
        };
        for anchor in self.entries.remove(position).anchors {
            shrink(&mut self.anchored, &anchor, |positions| {
                positions.retain(|other| *other != position);
                positions.is_empty()
            });
        }
    }

    /// Every entry that matches the pod, once each, among some that do not.
    pub(super) fn candidates<'a>(&'a self, pod: &Pod) -> impl Iterator<Item = (&'a K, &'a V)> {
        let entries = positions(&self.anchored, pod).map(|position| &self.entries[position]);
        entries.map(|entry| (&entry.key, &entry.value))
    }

    pub(super) fn update_candidates(&mut self, pod: &Pod, mut update: impl FnMut(&K, &mut V)) {
        for position in positions(&self.anchored, pod) {
            let entry = &mut self.entries[position];
            update(&entry.key, &mut entry.value);
        }
    }
}

fn positions(anchored: &HashMap<Anchor, Vec<usize>>, pod: &Pod) -> impl Iterator<Item = usize> {
    let of_labels = pod.labels.iter().flat_map(|(key, value)| {
        [
            Anchor::Label(key.clone(), value.clone()),
            Anchor::LabelKey(key.clone()),
        ]
    });
    let anchors = of_labels.chain([Anchor::Namespace(pod.namespace.clone()), Anchor::None]);
    anchors
        .filter_map(|anchor| anchored.get(&anchor))
        .flatten()
        .copied()
}
