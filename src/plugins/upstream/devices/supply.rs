//! The devices that stand in for an extended resource on nodes that have none of it.

use std::cell::RefCell;
use std::sync::Arc;

use super::selectors::{DeviceSelector, DeviceSelectors, SELECTOR_BUDGET, Verdicts};
use crate::cluster::{Cluster, NodeId, ResourceSlice};
use crate::model::{Feature, ResourceName, Sym};

pub struct Supply<'a> {
    cluster: &'a Cluster,
    selectors: Vec<Arc<DeviceSelector>>,
    /// The slices of the last node, and what selectors may still spend.
    work: RefCell<(Vec<&'a ResourceSlice>, u64)>,
}

impl<'a> Supply<'a> {
    /// `None` unless a DeviceClass supplies the resource.
    pub fn new(cluster: &'a Cluster, name: &ResourceName, known: &DeviceSelectors) -> Option<Self> {
        let is_on = cluster.features().has(Feature::DRAExtendedResource);
        let name = match name {
            ResourceName::Scalar(name) if is_on => name,
            _ => return None,
        };
        Self::of_class(cluster, cluster.devices().class_supplying(name)?.0, known)
    }

    pub fn of_class(cluster: &'a Cluster, class: &Sym, known: &DeviceSelectors) -> Option<Self> {
        let class = cluster.devices().class(class)?;
        let compile = |expression| known.get(cluster.nodes(), expression);
        Some(Self {
            cluster,
            selectors: class.selectors.iter().map(compile).collect(),
            work: RefCell::new((Vec::new(), SELECTOR_BUDGET)),
        })
    }

    /// How many of the class's devices on a node are allocated, and how many there are. As in
    /// kube-scheduler's scores, slices count whatever the state of their pool.
    pub fn on(&self, id: NodeId) -> (i64, i64) {
        let Some(node) = self.cluster.nodes().get(id) else {
            return (0, 0);
        };
        let (slices, budget) = &mut *self.work.borrow_mut();
        self.cluster.devices().slices_on(node, slices);
        let (mut allocated, mut total) = (0, 0);
        for slice in slices {
            let verdicts = Verdicts::of(&self.selectors, slice, budget);
            let usable = slice.usable_on(node);
            if verdicts.failing & usable != 0 {
                return (0, 0);
            }
            let own = verdicts.matching & usable;
            allocated += i64::from((own & (slice.taken | slice.shared)).count_ones());
            total += i64::from(own.count_ones());
        }
        (allocated, total)
    }
}
