//! Dynamic resource allocation: devices, their classes, and claims to them.

mod claim;
mod slice;

use std::sync::Arc;

pub use self::claim::{Allocation, Alternative, DeviceClaim, DeviceClass, DeviceId};
pub use self::slice::{Attribute, Device, PoolId, QualifiedName, Reach, ResourceSliceSpec};

#[derive(Clone, Debug)]
pub enum DeviceObject {
    Class(DeviceClass),
    Slice(Arc<ResourceSliceSpec>),
    Claim(Arc<DeviceClaim>),
    /// Only a simulation makes claims from a template, and it reads the JSON.
    Template,
}
