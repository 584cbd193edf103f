//! Dynamic resource allocation: devices, their classes, and claims to them.

mod claim;
mod slice;

use std::sync::Arc;

pub use self::claim::{Allocation, Alternative, DeviceClaim, DeviceClass, DeviceId};
pub use self::slice::{Attribute, Device, PoolId, QualifiedName, Reach, Slice};

#[derive(Clone, Debug)]
pub enum DeviceObject {
    Class(DeviceClass),
    Slice(Arc<Slice>),
    Claim(Arc<DeviceClaim>),
    /// A ResourceClaimTemplate's `spec`, as JSON: the `metadata` and `spec` of each claim.
    Template(Arc<str>),
}

super::api_struct! {
    struct TemplateDocument<'a> {
        spec: Option<&'a serde_json::value::RawValue>,
    }
}

pub(super) fn template_spec(json: &str) -> Result<Arc<str>, super::FieldError> {
    let TemplateDocument { spec } = super::decode(json)?;
    Ok(spec.map_or("{}", |spec| spec.get()).into())
}
