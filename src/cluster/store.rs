//! Objects of one kind, by namespace and name.

use foldhash::HashMap;

use super::shrink::shrink;
use crate::model::{ObjectKey, Sym};

#[derive(Clone)]
pub struct Store<T>(HashMap<Sym, HashMap<Sym, T>>);

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: PartialEq> Store<T> {
    /// Says whether anything changed.
    pub(super) fn insert(&mut self, key: &ObjectKey, object: T) -> bool {
        let objects = self.0.entry(key.namespace.clone()).or_default();
        let name = Sym::new(&key.id);
        let changed = objects.get(&name) != Some(&object);
        objects.insert(name, object);
        changed
    }

    /// The same, where `None` removes it.
    pub(super) fn set(&mut self, key: &ObjectKey, object: Option<T>) -> bool {
        let Some(object) = object else {
            self.remove(key);
            return true;
        };
        self.insert(key, object)
    }

    pub(super) fn remove(&mut self, key: &ObjectKey) {
        shrink(&mut self.0, &key.namespace, |objects| {
            objects.remove(&Sym::new(&key.id));
            objects.is_empty()
        });
    }

    pub fn get(&self, namespace: &Sym, name: &Sym) -> Option<&T> {
        self.0.get(namespace)?.get(name)
    }

    pub fn in_namespace(&self, namespace: &Sym) -> impl Iterator<Item = (&Sym, &T)> + use<'_, T> {
        self.0.get(namespace).into_iter().flatten()
    }
}
