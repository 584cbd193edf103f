//! Every plugin that a profile may name.

mod policy;
mod upstream;

use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::DeserializeOwned;

use self::Part::{Filter, PostFilter, Score};
use self::policy::common::{self, Policy};
use self::policy::{
    coscheduling, daemon_ready, device_packing, fair_share, least_fragmentation, limit_overcommit,
    load_aware, pod_limit, preemption_guard, resource_packing, rules, startup_throttle,
    storage_capacity,
};
pub use self::upstream::devices::{DeviceSelectors, Supply};
use self::upstream::resources::{balanced, fit};
use self::upstream::volumes::{binding, limits, restrictions, zone};
use self::upstream::{
    affinity, declared_features, devices, images, inert, node_affinity, node_name, ports,
    preemption, spread, taints, unschedulable,
};

pub use crate::framework::COSCHEDULING;
use crate::framework::{Args, NoArgs, Plugin};
use crate::model::{Feature, Features, FieldError};

/// Its arguments say where the whole profile reads the load of nodes.
pub const LOAD_AWARE: &str = "LoadAware";

/// It takes the place of the default scores that favour empty nodes.
pub const LEAST_FRAGMENTATION: &str = "LeastFragmentation";

pub const FAIR_SHARE: &str = "FairShare";
pub const DYNAMIC_RESOURCES: &str = "DynamicResources";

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
        default_weight: Some(weight),
        ..off::<Arguments>(name, parts, build)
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

const fn with_common_arguments<P: Policy>(parts: &'static [Part]) -> Registration {
    policy::<P::Arguments>(P::NAME, parts, common::build::<P>)
}

/// Builds a plugin that takes no arguments.
fn plain<P: Plugin + Default + 'static>(args: &Args) -> Built {
    args.parse::<NoArgs>()?;
    Ok(Arc::new(P::default()))
}

/// Builds a plugin whose fields are its arguments.
fn parsed<P: Plugin + DeserializeOwned + 'static>(args: &Args) -> Built {
    Ok(Arc::new(args.parse::<P>()?))
}

/// The default plugins come first, in kube-scheduler's order.
#[rustfmt::skip]
pub const REGISTRY: &[Registration] = &[
    on::<NoArgs>("SchedulingGates", &[], 1, plain::<inert::Inert>),
    on::<NoArgs>("PrioritySort", &[], 1, plain::<inert::Inert>),
    on::<NoArgs>("NodeUnschedulable", &[Filter], 1, plain::<unschedulable::NodeUnschedulable>),
    on::<NoArgs>("NodeName", &[Filter], 1, plain::<node_name::NodeName>),
    on::<NoArgs>("TaintToleration", &[Filter, Score], 3, plain::<taints::TaintToleration>),
    on::<node_affinity::Arguments>("NodeAffinity", &[Filter, Score], 2, node_affinity::build),
    on::<NoArgs>("NodePorts", &[Filter], 1, plain::<ports::NodePorts>),
    on::<fit::NodeResourcesFit>("NodeResourcesFit", &[Filter, Score], 1, fit::build),
    on::<NoArgs>("VolumeRestrictions", &[Filter], 1, plain::<restrictions::VolumeRestrictions>),
    on::<NoArgs>("NodeVolumeLimits", &[Filter], 1, limits::build),
    on::<binding::VolumeBinding>("VolumeBinding", &[Filter, Score], 1, binding::build),
    on::<NoArgs>("VolumeZone", &[Filter], 1, zone::build),
    on::<spread::Arguments>("PodTopologySpread", &[Filter, Score], 2, spread::build),
    on::<affinity::InterPodAffinity>("InterPodAffinity", &[Filter, Score], 2, affinity::build),
    on::<devices::DynamicResources>(DYNAMIC_RESOURCES, &[Filter, PostFilter, Score], 1, devices::build),
    on::<preemption::Arguments>("DefaultPreemption", &[PostFilter], 1, preemption::build),
    on::<balanced::BalancedAllocation>("NodeResourcesBalancedAllocation", &[Score], 1, balanced::build),
    on::<NoArgs>("ImageLocality", &[Score], 1, plain::<images::ImageLocality>),
    on::<NoArgs>("DefaultBinder", &[], 1, plain::<inert::Inert>),
    off::<NoArgs>("EBSLimits", &[Filter], limits::build_old),
    off::<NoArgs>("GCEPDLimits", &[Filter], limits::build_old),
    off::<NoArgs>("AzureDiskLimits", &[Filter], limits::build_old),
    off::<NoArgs>("CinderLimits", &[Filter], limits::build_old),

    off::<NoArgs>("GangScheduling", &[], plain::<inert::Inert>),
    off::<NoArgs>("NodeDeclaredFeatures", &[Filter], plain::<declared_features::NodeDeclaredFeatures>),
    off::<NoArgs>("TopologyPlacementGenerator", &[], plain::<inert::Inert>),
    off::<NoArgs>("PodGroupPodsCount", &[], plain::<inert::Inert>),
    off::<NoArgs>("DeferredPodScheduling", &[], plain::<inert::Inert>),

    policy::<preemption_guard::PreemptionGuard>("PreemptionGuard", &[PostFilter], parsed::<preemption_guard::PreemptionGuard>),
    with_common_arguments::<load_aware::LoadAware>(&[Filter, Score]),
    with_common_arguments::<resource_packing::ResourcePacking>(&[Filter, Score]),
    with_common_arguments::<pod_limit::PodLimit>(&[Filter, Score]),
    with_common_arguments::<startup_throttle::StartupThrottle>(&[Filter, Score]),
    with_common_arguments::<daemon_ready::DaemonReady>(&[Filter, Score]),
    with_common_arguments::<limit_overcommit::LimitOvercommit>(&[Filter, Score]),
    with_common_arguments::<rules::Rules>(&[Filter, Score]),
    policy::<least_fragmentation::LeastFragmentation>(LEAST_FRAGMENTATION, &[Score], parsed::<least_fragmentation::LeastFragmentation>),
    policy::<coscheduling::Coscheduling>(COSCHEDULING, &[Filter, PostFilter], parsed::<coscheduling::Coscheduling>),
    policy::<fair_share::Arguments>(FAIR_SHARE, &[Filter], fair_share::build),
    policy::<NoArgs>("DevicePacking", &[Score], device_packing::build),
    policy::<storage_capacity::StorageCapacity>("StorageCapacity", &[Score], parsed::<storage_capacity::StorageCapacity>),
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
        DYNAMIC_RESOURCES if features.has(Feature::AlternativesScored) => Some((entry, 2)),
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
    let found = (POLICY_REASONS.iter()).filter(|(_, words)| message.contains(words));
    found.map(|(policy, _)| *policy)
}
