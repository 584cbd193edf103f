//! The volumes and devices that a pod asks for, as far as they bear on its node.

use serde::de::IgnoredAny;

use super::Pod;
use crate::model::meta::Owner;
use crate::model::storage::{Disk, InTree, InTreeSpec};
use crate::model::{Sym, api_struct};

api_struct! {
    pub(super) struct VolumeSpec {
        name: String,
        persistent_volume_claim: Option<ClaimSource>,
        ephemeral: Option<IgnoredAny>,
        image: Option<ImageSource>,
        aws_elastic_block_store: Option<InTreeSpec>,
        gce_persistent_disk: Option<InTreeSpec>,
        azure_disk: Option<InTreeSpec>,
        cinder: Option<InTreeSpec>,
        portworx_volume: Option<InTreeSpec>,
        iscsi: Option<InTreeSpec>,
        rbd: Option<InTreeSpec>,
    }

    pub(super) struct ImageSource {
        reference: String,
    }

    pub(super) struct ClaimSource {
        claim_name: Sym,
    }

    /// An entry of `spec.resourceClaims` or of `status.resourceClaimStatuses`.
    pub(super) struct DeviceClaimSpec {
        name: String,
        resource_claim_name: Option<Sym>,
        resource_claim_template_name: Option<Sym>,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodVolume {
    Claim(Sym),
    /// The volume's name; its claim is named after the pod too.
    Ephemeral(Sym),
    Inline(Disk),
}

impl PodVolume {
    /// `None` for a volume that any node can give.
    pub(super) fn new(spec: VolumeSpec) -> Option<Self> {
        if let Some(source) = spec.persistent_volume_claim {
            return Some(Self::Claim(source.claim_name));
        }
        if spec.ephemeral.is_some() {
            return Some(Self::Ephemeral(Sym::new(&spec.name)));
        }
        let sources = [
            (InTree::Ebs, spec.aws_elastic_block_store),
            (InTree::GcePd, spec.gce_persistent_disk),
            (InTree::AzureDisk, spec.azure_disk),
            (InTree::Cinder, spec.cinder),
            (InTree::Portworx, spec.portworx_volume),
            (InTree::Iscsi, spec.iscsi),
            (InTree::Rbd, spec.rbd),
        ];
        Disk::first_of(sources, None).map(Self::Inline)
    }

    pub fn claim_name(&self, pod: &Pod) -> Option<Sym> {
        match self {
            Self::Claim(name) => Some(name.clone()),
            Self::Ephemeral(volume) => Some(Sym::new(&format!("{}-{volume}", pod.name))),
            Self::Inline(_) => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PodDeviceClaim {
    Named(Sym),
    /// Made from a template for this pod alone.
    Generated(Sym),
    /// Not yet made from its template.
    Awaited,
    /// Refers to its claim in a way that nodesift does not know.
    Unmodelled,
}

impl PodDeviceClaim {
    /// That of its claim, once there is one.
    pub fn name(&self) -> Option<&Sym> {
        match self {
            Self::Named(name) | Self::Generated(name) => Some(name),
            Self::Awaited | Self::Unmodelled => None,
        }
    }

    /// `None` for an entry that the controller found to need no claim.
    pub(super) fn new(spec: &DeviceClaimSpec, statuses: &[DeviceClaimSpec]) -> Option<Self> {
        if let Some(name) = &spec.resource_claim_name {
            return Some(Self::Named(name.clone()));
        }
        if spec.resource_claim_template_name.is_none() {
            return Some(Self::Unmodelled);
        }
        match statuses.iter().find(|status| status.name == spec.name) {
            Some(status) => status.resource_claim_name.clone().map(Self::Generated),
            None => Some(Self::Awaited),
        }
    }
}

impl Pod {
    /// The claims that its volumes name outright, which other pods may name too.
    pub fn named_volume_claims(&self) -> impl Iterator<Item = &Sym> {
        self.spec.volumes.iter().filter_map(|volume| match volume {
            PodVolume::Claim(name) => Some(name),
            _ => None,
        })
    }

    /// Whether it is the `controller` of an object in its namespace.
    pub fn is(&self, controller: Option<&Owner>) -> bool {
        controller.is_some_and(|owner| {
            Self::identify(&self.namespace, &owner.name, &owner.uid) == self.uid
        })
    }
}
