//! Every plugin that a profile may name.

mod policy;
mod upstream;

use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};

use self::Part::{Filter, PostFilter, Score};
use self::policy::{
    coscheduling, daemon_ready, device_packing, least_fragmentation, limit_overcommit, load_aware,
    pod_limit, preemption_guard, resource_packing, rules, startup_throttle, storage_capacity,
};
pub use self::upstream::devices::{DeviceSelectors, Supply};
use self::upstream::resources::{balanced, fit};
use self::upstream::volumes::{binding, limits, restrictions, zone};
use self::upstream::{
    affinity, declared_features, devices, images, inert, node_affinity, node_name, ports,
    preemption, spread, taints, unschedulable,
};

use crate::framework::{Args, NoArgs, Plugin};
use crate::model::{Feature, Features, FieldError};

/// Its arguments say where the whole profile reads the load of nodes.
pub const LOAD_AWARE: &str = "LoadAware";

/// It takes the place of the default scores that favour empty nodes.
pub const LEAST_FRAGMENTATION: &str = "LeastFragmentation";

pub const COSCHEDULING: &str = "Coscheduling";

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
    /// Set for the plugins that are on by default in every release.
    default_weight: Option<i64>,
    /// Whether it is one of kube-scheduler's own.
    pub is_in_tree: bool,
    /// Checks the arguments too.
    pub build: fn(&Args) -> Built,
    /// Of its arguments.
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

const fn on<Arguments: JsonSchema>(
    name: &'static str,
    parts: &'static [Part],
    weight: i64,
    build: fn(&Args) -> Built,
) -> Registration {
    Registration {
        name,
        parts,
        default_weight: Some(weight),
        is_in_tree: true,
        build,
        schema: Arguments::json_schema,
    }
}

const fn off<Arguments: JsonSchema>(
    name: &'static str,
    parts: &'static [Part],
    build: fn(&Args) -> Built,
) -> Registration {
    Registration {
        name,
        parts,
        default_weight: None,
        is_in_tree: true,
        build,
        schema: Arguments::json_schema,
    }
}

const fn policy<Arguments: JsonSchema>(
    name: &'static str,
    parts: &'static [Part],
    build: fn(&Args) -> Built,
) -> Registration {
    Registration {
        is_in_tree: false,
        ..off::<Arguments>(name, parts, build)
    }
}

/// The default plugins come first, in kube-scheduler's order.
#[rustfmt::skip]
pub const REGISTRY: &[Registration] = &[
    on::<NoArgs>("SchedulingGates", &[], 1, inert::build),
    on::<NoArgs>("PrioritySort", &[], 1, inert::build),
    on::<NoArgs>("NodeUnschedulable", &[Filter], 1, unschedulable::build),
    on::<NoArgs>("NodeName", &[Filter], 1, node_name::build),
    on::<NoArgs>("TaintToleration", &[Filter, Score], 3, taints::build),
    on::<node_affinity::Arguments>("NodeAffinity", &[Filter, Score], 2, node_affinity::build),
    on::<NoArgs>("NodePorts", &[Filter], 1, ports::build),
    on::<fit::NodeResourcesFit>("NodeResourcesFit", &[Filter, Score], 1, fit::build),
    on::<NoArgs>("VolumeRestrictions", &[Filter], 1, restrictions::build),
    on::<NoArgs>("NodeVolumeLimits", &[Filter], 1, limits::build),
    on::<binding::VolumeBinding>("VolumeBinding", &[Filter, Score], 1, binding::build),
    on::<NoArgs>("VolumeZone", &[Filter], 1, zone::build),
    on::<spread::Arguments>("PodTopologySpread", &[Filter, Score], 2, spread::build),
    on::<affinity::InterPodAffinity>("InterPodAffinity", &[Filter, Score], 2, affinity::build),
    on::<devices::DynamicResources>("DynamicResources", &[Filter, PostFilter, Score], 1, devices::build),
    on::<preemption::Arguments>("DefaultPreemption", &[PostFilter], 1, preemption::build),
    on::<balanced::BalancedAllocation>("NodeResourcesBalancedAllocation", &[Score], 1, balanced::build),
    on::<NoArgs>("ImageLocality", &[Score], 1, images::build),
    on::<NoArgs>("DefaultBinder", &[], 1, inert::build),
    off::<NoArgs>("EBSLimits", &[Filter], limits::build_old),
    off::<NoArgs>("GCEPDLimits", &[Filter], limits::build_old),
    off::<NoArgs>("AzureDiskLimits", &[Filter], limits::build_old),
    off::<NoArgs>("CinderLimits", &[Filter], limits::build_old),

    off::<NoArgs>("GangScheduling", &[], inert::build),
    off::<NoArgs>("NodeDeclaredFeatures", &[Filter], declared_features::build),
    off::<NoArgs>("TopologyPlacementGenerator", &[], inert::build),
    off::<NoArgs>("PodGroupPodsCount", &[], inert::build),
    off::<NoArgs>("DeferredPodScheduling", &[], inert::build),

    policy::<preemption_guard::PreemptionGuard>("PreemptionGuard", &[PostFilter], preemption_guard::build),
    policy::<load_aware::Arguments>(LOAD_AWARE, &[Filter, Score], load_aware::build),
    policy::<resource_packing::Arguments>("ResourcePacking", &[Filter, Score], resource_packing::build),
    policy::<pod_limit::Arguments>("PodLimit", &[Filter, Score], pod_limit::build),
    policy::<startup_throttle::Arguments>("StartupThrottle", &[Filter, Score], startup_throttle::build),
    policy::<daemon_ready::Arguments>("DaemonReady", &[Filter, Score], daemon_ready::build),
    policy::<limit_overcommit::Arguments>("LimitOvercommit", &[Filter, Score], limit_overcommit::build),
    policy::<rules::Arguments>("Rules", &[Filter, Score], rules::build),
    policy::<NoArgs>(LEAST_FRAGMENTATION, &[Score], least_fragmentation::build),
    policy::<coscheduling::Coscheduling>(COSCHEDULING, &[Filter, PostFilter], coscheduling::build),
    policy::<NoArgs>("DevicePacking", &[Score], device_packing::build),
    policy::<storage_capacity::StorageCapacity>("StorageCapacity", &[Score], storage_capacity::build),
];

/// Those that kube-scheduler once had. Old profiles still disable them.
#[rustfmt::skip]
pub const RETIRED_PLUGINS: &[&str] = &[
    "DefaultPodTopologySpread", "NodeLabel", "NodePreferAvoidPods", "NodeResourceLimits",
    "NodeResourcesLeastAllocated", "NodeResourcesMostAllocated", "RequestedToCapacityRatio",
    "SelectorSpread", "ServiceAffinity",
];

pub fn find(name: &str) -> Option<&'static Registration> {
    REGISTRY.iter().find(|entry| entry.name == name)
}

/// The plugins that kube-scheduler runs unless told otherwise, in its order, with their weights.
pub fn defaults(features: Features) -> Vec<(&'static Registration, i64)> {
    let weighted = |entry: &'static Registration| match entry.name {
        "DynamicResources" if features.has(Feature::AlternativesScored) => Some((entry, 2)),
        "NodeDeclaredFeatures" if features.has(Feature::NodeDeclaredFeatures) => Some((entry, 1)),
        _ => Some((entry, entry.default_weight?)),
    };
    let mut all: Vec<_> = REGISTRY.iter().filter_map(weighted).collect();
    let place = all.iter().position(|(entry, _)| entry.name == "NodeName");
    if let Some(place) = place.filter(|_| features.has(Feature::NodeNameFirst)) {
        all.swap(place - 1, place);
    }
    all
}

/// Words by which each policy's reasons can be told in a pod's condition.
const POLICY_REASONS: [(&str, &str); 9] = [
    (COSCHEDULING, "pod group \""),
    (LOAD_AWARE, "load threshold"),
    ("ResourcePacking", "had a scarce resource"),
    ("PodLimit", "had reached the pod limit"),
    ("StartupThrottle", "had too many starting pods"),
    ("DaemonReady", "had a required daemon"),
    ("LimitOvercommit", "would exceed the cap on"),
    ("Rules", "didn't satisfy rule"),
    ("Rules", "could not be evaluated"),
];

/// The policies whose reasons are in this message of kube-scheduler's.
pub fn policy_behind(message: &str) -> impl Iterator<Item = &'static str> {
    let found = POLICY_REASONS
        .iter()
        .filter(|(_, words)| message.contains(words));
    found.map(|(policy, _)| *policy)
}
