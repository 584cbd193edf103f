//! The things that pods ask of a node: resources, and the devices of each class.

use smallvec::SmallVec;

use crate::cluster::{Cluster, NodeId};
use crate::model::{Pod, PodDeviceClaim, ResourceName, Sym, is_extended_resource};
use crate::plugins::{DeviceSelectors, Supply};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Dimension {
    Resource(ResourceName),
    DeviceClass(Sym),
}

/// What a pod asks for, without zeros.
pub type Shape = SmallVec<[(Dimension, i64); 4]>;

/// A container that requests no cpu or memory counts with kube-scheduler's defaults.
pub fn shape_of(cluster: &Cluster, pod: &Pod) -> Shape {
    let demand = &pod.spec.demand;
    let basics = [
        (ResourceName::Cpu, demand.held_non_zero.0),
        (ResourceName::Memory, demand.held_non_zero.1),
    ];
    let others = (demand.held.iter())
        .filter(|(name, _)| !matches!(name, ResourceName::Cpu | ResourceName::Memory));
    let resources = (basics.into_iter().chain(others)).filter(|(_, amount)| *amount > 0);
    let mut shape = Shape::from_iter(resources.map(|(name, it)| (Dimension::Resource(name), it)));
    for (class, count) in claimed_devices(cluster, pod) {
        let dimension = Dimension::DeviceClass(class.clone());
        match shape.iter_mut().find(|(known, _)| *known == dimension) {
            Some((_, total)) => *total = total.saturating_add(count),
            None => shape.push((dimension, count)),
        }
    }
    shape
}

/// By each request's first choice. A request for all devices counts as one.
fn claimed_devices<'a>(cluster: &'a Cluster, pod: &'a Pod) -> impl Iterator<Item = (&'a Sym, i64)> {
    let names = (pod.spec.device_claims.iter()).filter_map(PodDeviceClaim::name);
    let claims = names.filter_map(|name| cluster.devices().claim(&pod.namespace, name));
    let firsts =
        claims.flat_map(|claim| claim.requests.iter().filter_map(|request| request.first()));
    firsts
        .filter(|it| !it.admin_access)
        .map(|it| (&it.class, it.count.map_or(1, |count| count as i64)))
}

impl Dimension {
    /// A GPU or the like, which is what a node that has it is paid for.
    pub fn is_special(&self) -> bool {
        match self {
            Self::Resource(name) => is_extended_resource(name.as_str()),
            Self::DeviceClass(_) => true,
        }
    }

    pub fn show(&self, amount: f32) -> String {
        match self {
            Self::Resource(name) if !self.is_special() => {
                format!("{} {name}", name.show(amount as i64))
            }
            Self::Resource(name) => format!("{amount:.1} {name}"),
            Self::DeviceClass(class) => format!("{amount:.1} devices of {class}"),
        }
    }

    pub fn meter<'a>(&'a self, cluster: &'a Cluster, selectors: &DeviceSelectors) -> Meter<'a> {
        let supply = match self {
            Self::Resource(name) => Supply::new(cluster, name, selectors),
            Self::DeviceClass(class) => Supply::of_class(cluster, class, selectors),
        };
        Meter {
            dimension: self,
            cluster,
            supply,
        }
    }
}

/// Reads one dimension off nodes.
pub struct Meter<'a> {
    dimension: &'a Dimension,
    cluster: &'a Cluster,
    supply: Option<Supply<'a>>,
}

impl Meter<'_> {
    /// How much is taken, and how much there is.
    pub fn read(&self, id: NodeId) -> (i64, i64) {
        let nodes = self.cluster.nodes();
        let (requested, allocatable) = match self.dimension {
            Dimension::Resource(name) => {
                let requested = nodes.usage(id).non_zero(name);
                (requested, nodes.allocatable(id).resources.get(name))
            }
            Dimension::DeviceClass(class) => {
                let pods = nodes.pods(id).iter();
                let claimed = pods.flat_map(|pod| claimed_devices(self.cluster, pod));
                let own = claimed.filter(|(own, _)| *own == class);
                (own.fold(0, |sum, (_, count)| count.saturating_add(sum)), 0)
            }
        };
        match &self.supply {
            // A pod that has just got its node has no devices allocated yet.
            Some(supply) if allocatable == 0 => {
                let (allocated, total) = supply.on(id);
                (allocated.max(requested), total)
            }
            _ => (requested, allocatable),
        }
    }
}
