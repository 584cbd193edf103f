//! Replicas have equal specs and labels, which take most of a pod's memory, so they share one copy.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::fast::FixedState;

use crate::model::{Labels, Pod, PodSpec};

/// Replicas come close together, in a list and in a burst, so a few recent values are enough.
const SLOTS: usize = 1024;

#[derive(Clone, Default)]
pub(super) struct Sharing {
    specs: Recent<Arc<PodSpec>>,
    labels: Recent<Labels>,
}

impl Sharing {
    pub(super) fn share(&mut self, pod: &mut Pod) {
        self.specs.share(&mut pod.spec);
        self.labels.share(&mut pod.labels);
    }
}

/// The latest value for each hash. It has a fixed size, so nothing needs to sweep it.
#[derive(Clone)]
struct Recent<T>(Vec<Option<T>>);

impl<T: Clone> Default for Recent<T> {
    fn default() -> Self {
        Self(vec![None; SLOTS])
    }
}

impl<T: Clone + Eq + Hash> Recent<T> {
    fn share(&mut self, value: &mut T) {
        match &mut self.0[FixedState::default().hash_one(&*value) as usize % SLOTS] {
            Some(known) if known == value => value.clone_from(known),
            slot => *slot = Some(value.clone()),
        }
    }
}

#[cfg(test)]
#[test]
fn only_equal_specs_are_shared() {
    let mut sharing = Sharing::default();
    let [first, replica, other] = [("a", "1"), ("b", "1"), ("c", "2")].map(|(name, cpu)| {
        let json = serde_json::Value::from(lab::pod(name).request("cpu", cpu)).to_string();
        let mut pod = Pod::from_json(&json).unwrap();
        sharing.share(&mut pod);
        assert_eq!(pod, Pod::from_json(&json).unwrap());
        pod.spec
    });
    assert!(Arc::ptr_eq(&first, &replica) && first != other);
}
