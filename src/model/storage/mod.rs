//! Volumes, their claims and classes, and what CSI drivers report.

mod csi;
mod in_tree;
mod volume;

use std::sync::Arc;

use super::ZONE;

pub use self::csi::{Attachment, CsiCapacity, CsiDriver, CsiNode, StorageClass};
pub(super) use self::in_tree::InTreeSpec;
pub use self::in_tree::{Disk, InTree};
pub use self::volume::{Backing, Volume, VolumeClaim};

/// The zone and region labels, each with its deprecated form.
pub const ZONE_LABELS: [&str; 2] = [ZONE, "failure-domain.beta.kubernetes.io/zone"];
pub const REGION_LABELS: [&str; 2] = [
    "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/region",
];
/// Between the zones that one label lists.
pub const ZONE_SEPARATOR: &str = "__";

#[derive(Clone, Debug)]
pub enum StorageObject {
    Claim(Arc<VolumeClaim>),
    Volume(Arc<Volume>),
    Class(StorageClass),
    Driver(CsiDriver),
    Node(CsiNode),
    Capacity(Arc<CsiCapacity>),
    Attachment(Attachment),
}
