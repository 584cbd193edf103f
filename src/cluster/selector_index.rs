//! A map whose keys hold selectors, and which finds those that could match a set of labels.

use std::hash::Hash;

use foldhash::HashMap;
use slab::Slab;

use crate::model::{Labels, Selector, Sym};

/// A label that a match must carry; `None` for a selector that demands none.
type Anchor = Option<(Sym, Sym)>;

#[derive(Clone)]
struct Entry<K, V> {
    key: K,
    value: V,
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

    /// Adds a key that is not there yet, under the least crowded label that its selector demands.
    pub(super) fn insert(&mut self, key: &K, selector: &Selector, value: V) {
        let choices = selector.anchors().map(|(key, values)| {
            values
                .iter()
                .map(|value| Some((key.clone(), value.clone())))
                .collect::<Vec<_>>()
        });
        let crowd = |anchor: &Anchor| self.anchored.get(anchor).map_or(0, Vec::len);
        let least_crowded = choices.min_by_key(|anchors| anchors.iter().map(crowd).sum::<usize>());
        let anchors = least_crowded.unwrap_or_else(|| vec![None]);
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
            if let Some(positions) = self.anchored.get_mut(&anchor) {
                positions.retain(|other| *other != position);
                if positions.is_empty() {
                    self.anchored.remove(&anchor);
                }
            }
        }
    }

    /// Every entry whose selector matches `labels`, once each, among some that do not.
    pub(super) fn candidates<'a>(
        &'a self,
        labels: &Labels,
    ) -> impl Iterator<Item = (&'a K, &'a V)> {
        let entries = positions(&self.anchored, labels).map(|position| &self.entries[position]);
        entries.map(|entry| (&entry.key, &entry.value))
    }

    pub(super) fn update_candidates(
        &mut self,
        labels: &Labels,
        mut update: impl FnMut(&K, &mut V),
    ) {
        for position in positions(&self.anchored, labels) {
            let entry = &mut self.entries[position];
            update(&entry.key, &mut entry.value);
        }
    }
}

fn positions(
    anchored: &HashMap<Anchor, Vec<usize>>,
    labels: &Labels,
) -> impl Iterator<Item = usize> {
    let anchors = labels.iter().cloned().map(Some).chain([None]);
    anchors
        .filter_map(|anchor| anchored.get(&anchor))
        .flatten()
        .copied()
}
