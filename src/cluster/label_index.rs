//! Placed pods by label and by namespace.

use foldhash::{HashMap, HashSet};

use super::PodQuery;
use super::shrink::shrink;
use crate::model::{Pod, Sym};

/// Positions in the table of placed pods.
type Members = HashSet<u32>;

#[derive(Clone, Default)]
struct Groups {
    by_value: HashMap<Sym, Members>,
    pods: usize,
}

#[derive(Clone, Default)]
pub(super) struct LabelIndex {
    by_label: HashMap<Sym, Groups>,
    by_namespace: Groups,
}

/// Some of the groups of one label, or of the namespaces; `None` stands for all.
#[derive(Clone, Copy)]
pub(super) struct Candidates<'a>(Option<&'a Groups>, Option<&'a [Sym]>);

impl Groups {
    fn add(&mut self, value: &Sym, position: u32) {
        self.pods += 1;
        self.by_value
            .entry(value.clone())
            .or_default()
            .insert(position);
    }

    fn remove(&mut self, value: &Sym, position: u32) {
        self.pods -= 1;
        shrink(&mut self.by_value, value, |members| {
            members.remove(&position);
            members.is_empty()
        });
    }
}

impl LabelIndex {
    pub(super) fn add(&mut self, pod: &Pod, position: u32) {
        for (key, value) in pod.labels.iter() {
            self.by_label
                .entry(key.clone())
                .or_default()
                .add(value, position);
        }
        self.by_namespace.add(&pod.namespace, position);
    }

    pub(super) fn remove(&mut self, pod: &Pod, position: u32) {
        for (key, value) in pod.labels.iter() {
            shrink(&mut self.by_label, key, |groups| {
                groups.remove(value, position);
                groups.pods == 0
            });
        }
        self.by_namespace.remove(&pod.namespace, position);
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &Sym> {
        self.by_namespace.by_value.keys()
    }

    /// The fewest pods among which all matches must be.
    pub(super) fn candidates<'a>(&'a self, query: &'a PodQuery) -> Candidates<'a> {
        let of_label = |key, values| Candidates(self.by_label.get(key), values);
        let by_value =
            (query.selector.required_values()).map(|(key, values)| of_label(key, Some(values)));
        let by_key = query
            .selector
            .required_keys()
            .map(|key| of_label(key, None));
        let by_namespace = Candidates(Some(&self.by_namespace), query.namespaces.as_deref());
        let all = by_value.chain(by_key).chain([by_namespace]);
        all.min_by_key(|candidates| candidates.len())
            .unwrap_or(by_namespace)
    }
}

impl<'a> Candidates<'a> {
    pub(super) fn len(self) -> usize {
        match self {
            Self(Some(groups), None) => groups.pods,
            _ => self.groups().map(Members::len).sum(),
        }
    }

    pub(super) fn positions(self) -> impl Iterator<Item = u32> {
        self.groups().flatten().copied()
    }

    fn groups(self) -> impl Iterator<Item = &'a Members> {
        self.0.into_iter().flat_map(move |Groups { by_value, .. }| {
            let named = self
                .1
                .into_iter()
                .flatten()
                .filter_map(|value| by_value.get(value));
            named.chain(
                self.1
                    .is_none()
                    .then(|| by_value.values())
                    .into_iter()
                    .flatten(),
            )
        })
    }
}
