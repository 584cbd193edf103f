//! What a node's pods take from it.

use crate::model::{Pod, ResourceName, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub requested: Resources,
    /// With defaults for containers that ask for none, as scoring counts them.
    pub non_zero_cpu: i64,
    pub non_zero_memory: i64,
    pub pods: i64,
}

impl Usage {
    /// What is requested, as scoring counts it.
    #[inline]
    pub fn non_zero(&self, name: &ResourceName) -> i64 {
        match name {
            ResourceName::Cpu => self.non_zero_cpu,
            ResourceName::Memory => self.non_zero_memory,
            name => self.requested.get(name),
        }
    }

    /// Adds a pod (`sign` 1) or takes it away (-1).
    pub fn add(&mut self, pod: &Pod, sign: i64) {
        let demand = &pod.spec.demand;
        self.requested.add(&demand.held, sign);
        self.non_zero_cpu = self
            .non_zero_cpu
            .saturating_add(sign * demand.held_non_zero.0);
        self.non_zero_memory = self
            .non_zero_memory
            .saturating_add(sign * demand.held_non_zero.1);
        self.pods += sign;
    }
}
