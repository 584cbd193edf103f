//! Compact forms of the API's objects, converted once on arrival.

mod affinity;
mod bounds;
mod budget;
mod decode;
mod defaults;
pub mod devices;
mod group_spec;
mod job;
pub mod json;
mod kept;
pub mod kueue;
mod labels;
mod load;
mod meta;
mod node;
mod node_selector;
mod object;
mod packed;
mod pod;
mod priority_class;
mod quantity;
mod related;
mod release;
mod resources;
mod selector;
mod selector_text;
mod spread;
pub mod storage;
mod symbol;
mod taint;
mod workload_name;

pub use affinity::{AffinityTerm, TermKind};
pub use bounds::check_requests;
pub use budget::DisruptionBudget;
pub(crate) use decode::api_struct;
pub use decode::{FieldError, decode, decode_strictly, did_you_mean, misspelled, nearest};
pub use defaults::{Defaults, tolerate};
pub use group_spec::GroupSpec;
pub use job::Job;
pub use kept::{Kept, NeededField};
pub use labels::Labels;
pub use load::{LoadOrigin, LoadSource, Measure, Prometheus, Sample, Used};
pub use meta::{Meta, Owner, Version, version_of};
pub use node::{Allocatable, HOSTNAME, Node, ZONE};
pub use node_selector::{NodeAffinity, NodeAffinitySpec, NodeSelection, NodeTerm};
pub use object::{Api as KindApi, Body, Kind, Object, ObjectKey, group_of};
pub use packed::{Packed, Packer, SavedObject};
pub use pod::membership::{self, GangId, Membership};
pub use pod::{
    DEFAULT_SCHEDULER, Demand, FailedAttempt, HostPort, OWN_MARK_SUFFIX, Pod, PodDeviceClaim,
    PodGroup, PodScheduled, PodSpec, PodStatus, PodVolume, SchedulingState, Stated, Uid,
};
pub use pod::{dialect, placeholder, protection};
pub use priority_class::PriorityClass;
pub use quantity::Quantity;
pub use related::Related;
pub use release::{Feature, Features, Release, Witness};
pub use resources::{ResourceName, Resources, is_extended_resource};
pub use selector::Selector;
pub use spread::{SpreadConstraint, SpreadSpec};
pub use symbol::Sym;
pub use taint::{CONDITION_TAINTS, CORDON, Effect, REMOVAL_TAINTS, Taint, Toleration, untolerated};
pub use workload_name::{REVISION_HASH, ROLLOUT_HASH, TEMPLATE_HASH, WorkloadName};

/// What `api_struct!` expands to.
pub(crate) mod support {
    pub use super::decode::{ApiStruct, read_struct};
}
