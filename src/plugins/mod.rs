//! Every plugin that a profile may name.

mod policy;
mod upstream;

use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator};

use self::Part::{Filter, PostFilter, Score};
use self::policy::{
    daemon_ready, device_packing, limit_overcommit, load_aware, pod_limit, preemption_guard,
    resource_packing, rules, startup_throttle, storage_capacity,
};
use self::upstream::resources::{balanced, fit};
use self::upstream::volumes::{binding, limits, restrictions, zone};
use self::upstream::{
    affinity, devices, images, inert, node_affinity, node_name, ports, preemption, spread, taints,
    unschedulable,
};

use crate::framework::{Args, NoArgs, Plugin};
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
        build,
        schema: Arguments::json_schema,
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
    off::<NoArgs>("NodeDeclaredFeatures", &[Filter], inert::build),

    off::<preemption_guard::PreemptionGuard>("PreemptionGuard", &[PostFilter], preemption_guard::build),
    off::<load_aware::Arguments>(LOAD_AWARE, &[Filter, Score], load_aware::build),
    off::<resource_packing::Arguments>("ResourcePacking", &[Filter, Score], resource_packing::build),
    off::<pod_limit::Arguments>("PodLimit", &[Filter, Score], pod_limit::build),
    off::<startup_throttle::Arguments>("StartupThrottle", &[Filter, Score], startup_throttle::build),
    off::<daemon_ready::Arguments>("DaemonReady", &[Filter, Score], daemon_ready::build),
    off::<limit_overcommit::Arguments>("LimitOvercommit", &[Filter, Score], limit_overcommit::build),
    off::<rules::Arguments>("Rules", &[Filter, Score], rules::build),
    off::<NoArgs>("DevicePacking", &[Score], device_packing::build),
    off::<storage_capacity::StorageCapacity>("StorageCapacity", &[Score], storage_capacity::build),
];

pub fn find(name: &str) -> Option<&'static Registration> {
    REGISTRY.iter().find(|entry| entry.name == name)
}
