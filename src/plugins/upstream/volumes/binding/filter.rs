//! The filter, and the words for each reason why a claim cannot go to a node.

use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value;

use super::{GIBIBYTE, Obstacle, PodVolumeClaims};
use crate::cluster::NodeId;
use crate::framework::{Change, Filter, NodeView, Rejection};
use crate::metrics::METRICS;
use crate::model::storage::{StorageObject, VolumeClaim};
use crate::model::{Body, Kind, ObjectKey, Quantity, ResourceName, Sym};

const OUT_OF_REACH: &str = "node(s) didn't match PersistentVolume's node affinity";
const NO_VOLUME: &str = "node(s) didn't find available persistent volumes to bind";
const NO_ROOM: &str = "node(s) did not have enough free storage";
const VOLUME_GONE: &str =
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)";

impl Obstacle<'_> {
    fn reason(self) -> &'static str {
        match self {
            Self::VolumeGone => VOLUME_GONE,
            Self::OutOfReach(..) => OUT_OF_REACH,
            Self::SelectedElsewhere(_) | Self::NoProvisioner | Self::NotAllowed(_) => NO_VOLUME,
            Self::NoRoom(_) => NO_ROOM,
        }
    }

    fn remedy(self, claim: &VolumeClaim, node: &Sym) -> Change {
        let (name, class) = (&claim.id.name, &claim.wants.class);
        let size = ResourceName::Storage.show(claim.wants.size.units());
        let advice = match self {
            Self::NoRoom(Some(room)) if room >= GIBIBYTE => {
                let smaller = room / GIBIBYTE;
                let edit = move |body: &mut Body| {
                    if let Body::Storage(StorageObject::Claim(claim)) = body {
                        Arc::make_mut(claim).wants.size = Quantity::from_units(smaller * GIBIBYTE);
                    }
                };
                return Change::Amend {
                    key: ObjectKey::new(Kind::PersistentVolumeClaim, &claim.id.namespace, name, ""),
                    edit: Rc::new(edit),
                    description: format!("create the claim {name} with {smaller}Gi, not {size}"),
                };
            }
            Self::NoRoom(_) => {
                format!("add storage of class {class} to {node}, for the claim {name}")
            }
            Self::NoProvisioner => format!(
                "create a {size} volume of class {class} that {node} can reach, for the claim {name}"
            ),
            Self::NotAllowed(_) => {
                format!("give the claim {name} a class whose allowedTopologies include {node}")
            }
            Self::SelectedElsewhere(_) => format!("delete the claim {name} and create it again"),
            Self::VolumeGone | Self::OutOfReach(..) => {
                format!("restore the data of the claim {name} to a volume that {node} can reach")
            }
        };
        Change::satisfying("VolumeBinding", advice)
    }

    fn describe(self, claim: &VolumeClaim) -> String {
        let show = |bytes| ResourceName::Storage.show(bytes);
        let (class, size) = (&claim.wants.class, show(claim.wants.size.units()));
        let problem = match self {
            Self::VolumeGone => {
                let volume = claim.volume_name.as_deref().unwrap_or_default();
                format!("is bound to volume {volume}, which does not exist")
            }
            Self::OutOfReach(volume, affinity) => {
                format!("is bound to volume {}, which needs {affinity}", volume.name)
            }
            Self::SelectedElsewhere(node) => format!("is being provisioned for node {node}"),
            Self::NoProvisioner => format!("finds no free {size} volume of class {class} here"),
            Self::NotAllowed(allowed) => format!("has class {class}, which needs {allowed}"),
            Self::NoRoom(None) => format!("needs {size} of class {class}, none reported here"),
            Self::NoRoom(Some(largest)) => {
                format!("needs {size} of class {class}, {} free", show(largest))
            }
        };
        format!("claim {} {problem}", claim.id.name)
    }
}

impl Filter for PodVolumeClaims<'_> {
    fn passes(&self, node: &NodeView) -> bool {
        (node.node()).is_some_and(|node| self.check_bound(node).is_ok() && self.plan(node).is_ok())
    }

    fn record(&self, _rejected: &[NodeId], _feasible: &[NodeId]) {
        if self.is_unmodelled {
            METRICS.count_unmodelled_claims("VolumeBinding");
        }
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let refusals = self.refusals(node);
        Vec::from_iter(refusals.map(|(claim, why)| why.remedy(claim, node.name())))
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        let reasons = self.refusals(node).map(|(_, why)| why.reason().into());
        Rejection {
            reasons: reasons.collect(),
            resolvable: false,
        }
    }

    fn detail(&self, node: &NodeView, reason: &str) -> String {
        let found = self.refusals(node).find(|(_, why)| why.reason() == reason);
        (found.map(|(claim, why)| why.describe(claim))).unwrap_or_default()
    }
}
