//! Which pods every filter judges alike, so that one verdict serves them all.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use crate::framework::{Cycle, Profile};
use crate::model::{Labels, Owner, PodSpec, Sym};

/// All of a pod that a filter may read.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Likeness {
    namespace: Sym,
    labels: Labels,
    controller: Option<Owner>,
    spec: Arc<PodSpec>,
    /// A hash of whatever else the profile reads.
    rest: u64,
}

impl Likeness {
    pub fn new(profile: &Profile, cycle: Cycle) -> Self {
        let (pod, mut rest) = (cycle.pod, DefaultHasher::new());
        if pod.spec.has_own_claims() {
            pod.uid.hash(&mut rest);
        }
        for enabled in profile.pre_filters.iter().chain(&profile.filters) {
            enabled.plugin.hash_further_inputs(cycle, &mut rest);
        }
        Self {
            namespace: pod.namespace.clone(),
            labels: pod.labels.clone(),
            controller: pod.controller.clone(),
            spec: pod.spec.clone(),
            rest: rest.finish(),
        }
    }
}
