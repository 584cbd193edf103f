//! Dynamic resource allocation: devices, their classes, and claims to them.

mod allocation;
mod capacity;
mod claim;
mod slice;
mod taint_rule;

use std::sync::Arc;

pub use self::allocation::{Allocation, HeldDevice, Readiness};
pub use self::capacity::{Amounts, Capacity};
pub use self::claim::{Alternative, DeviceClaim, DeviceClass};
pub use self::slice::{
    Attribute, CounterId, Device, PoolId, QualifiedName, Reach, ResourceSliceSpec,
};
pub use self::taint_rule::TaintRule;

#[derive(Clone, Debug)]
pub enum DeviceObject {
    Class(DeviceClass),
    Slice(Arc<ResourceSliceSpec>),
    Claim(Arc<DeviceClaim>),
    TaintRule(TaintRule),
    /// Only a simulation makes claims from a template, and it reads the JSON.
    Template,
}
