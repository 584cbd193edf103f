//! Every plugin that a profile may name.

mod policy;
mod upstream;

use std::sync::Arc;

use self::Part::{Filter, PostFilter, Score};
use crate::framework::{Args, Plugin};
use crate::model::FieldError;

/// Its arguments say where the whole profile reads the load of nodes.
pub const LOAD_AWARE: &str = "LoadAware";

type Built = Result<Arc<dyn Plugin>, FieldError>;

/// The extension points at which an extender runs a plugin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Filter,
    PostFilter,
    Score,
}

pub struct Registration {
    pub name: &'static str,
    pub parts: &'static [Part],
    /// Set for the plugins that are on by default.
    pub default_weight: Option<i64>,
    /// Checks the arguments too.
    pub build: fn(&Args) -> Built,
}

const fn on(
    name: &'static str,
    parts: &'static [Part],
    weight: i64,
    build: fn(&Args) -> Built,
) -> Registration {
    Registration {
        name,
        parts,
        default_weight: Some(weight),
        build,
    }
}

const fn off(
    name: &'static str,
    parts: &'static [Part],
    build: fn(&Args) -> Built,
) -> Registration {
    Registration {
        name,
        parts,
        default_weight: None,
        build,
    }
}

/// The default plugins come first, in kube-scheduler's order.
#[rustfmt::skip]
pub const REGISTRY: &[Registration] = &[
    on("SchedulingGates", &[], 1, upstream::inert::build),
    on("PrioritySort", &[], 1, upstream::inert::build),
    on("NodeUnschedulable", &[Filter], 1, upstream::unschedulable::build),
    on("NodeName", &[Filter], 1, upstream::node_name::build),
    on("TaintToleration", &[Filter, Score], 3, upstream::taints::build),
    on("NodeAffinity", &[Filter, Score], 2, upstream::node_affinity::build),
    on("NodePorts", &[Filter], 1, upstream::ports::build),
    on("NodeResourcesFit", &[Filter, Score], 1, upstream::resources::fit::build),
    on("VolumeRestrictions", &[Filter], 1, upstream::volumes::restrictions::build),
    on("NodeVolumeLimits", &[Filter], 1, upstream::volumes::limits::build),
    on("VolumeBinding", &[Filter, Score], 1, upstream::volumes::binding::build),
    on("VolumeZone", &[Filter], 1, upstream::volumes::zone::build),
    on("PodTopologySpread", &[Filter, Score], 2, upstream::spread::build),
    on("InterPodAffinity", &[Filter, Score], 2, upstream::affinity::build),
    on("DynamicResources", &[Filter, PostFilter, Score], 1, upstream::devices::build),
    on("DefaultPreemption", &[PostFilter], 1, upstream::preemption::build),
    on("NodeResourcesBalancedAllocation", &[Score], 1, upstream::resources::balanced::build),
    on("ImageLocality", &[Score], 1, upstream::images::build),
    on("DefaultBinder", &[], 1, upstream::inert::build),
    off("EBSLimits", &[Filter], upstream::volumes::limits::build_old),
    off("GCEPDLimits", &[Filter], upstream::volumes::limits::build_old),
    off("AzureDiskLimits", &[Filter], upstream::volumes::limits::build_old),
    off("CinderLimits", &[Filter], upstream::volumes::limits::build_old),

    off("GangScheduling", &[], upstream::inert::build),
    off("NodeDeclaredFeatures", &[Filter], upstream::inert::build),

    off("PreemptionGuard", &[PostFilter], policy::preemption_guard::build),
    off(LOAD_AWARE, &[Filter, Score], policy::load_aware::build),
    off("ResourcePacking", &[Filter, Score], policy::resource_packing::build),
    off("PodLimit", &[Filter, Score], policy::pod_limit::build),
    off("StartupThrottle", &[Filter, Score], policy::startup_throttle::build),
    off("DaemonReady", &[Filter, Score], policy::daemon_ready::build),
    off("LimitOvercommit", &[Filter, Score], policy::limit_overcommit::build),
    off("Rules", &[Filter, Score], policy::rules::build),
    off("DevicePacking", &[Score], policy::device_packing::build),
    off("StorageCapacity", &[Score], policy::storage_capacity::build),
];

pub fn find(name: &str) -> Option<&'static Registration> {
    REGISTRY.iter().find(|entry| entry.name == name)
}
