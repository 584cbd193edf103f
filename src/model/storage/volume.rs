//! PersistentVolumes and their claims.

use std::sync::Arc;

use serde::de::IgnoredAny;

use super::{Disk, InTree, InTreeSpec, StorageClass, StorageObject, ZONE_LABELS};
use crate::model::meta::Owner;
use crate::model::node_selector::NodeSelectorSpec;
use crate::model::{
    Body, FieldError, Kind, Labels, Meta, NodeSelection, Object, ObjectKey, Quantity, Selector,
    Sym, api_struct, decode,
};

/// Overrides `storageClassName`.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
/// The volume controller sets it on a claim once it has bound it.
const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

api_struct! {
    struct ClaimDocument<'a> {
        metadata: Meta<'a>,
        spec: ClaimSpec,
        status: Status,
    }

    struct ClaimSpec {
        access_modes: Vec<Sym>,
        selector: Selector,
        resources: Requirements,
        volume_name: Option<Sym>,
        storage_class_name: Sym,
        volume_mode: String,
        volume_attributes_class_name: Sym,
    }

    struct Requirements {
        requests: Size,
    }

    struct Size {
        storage: Option<Quantity>,
    }

    struct Status {
        phase: String,
    }

    struct VolumeDocument<'a> {
        metadata: Meta<'a>,
        spec: VolumeSpec,
        status: Status,
    }

    struct VolumeSpec {
        capacity: Size,
        access_modes: Vec<Sym>,
        claim_ref: Option<ClaimRef>,
        storage_class_name: Sym,
        volume_mode: String,
        volume_attributes_class_name: Sym,
        node_affinity: Affinity,
        persistent_volume_reclaim_policy: String,
        csi: Option<CsiSource>,
        host_path: Option<IgnoredAny>,
        aws_elastic_block_store: Option<InTreeSpec>,
        gce_persistent_disk: Option<InTreeSpec>,
        azure_disk: Option<InTreeSpec>,
        cinder: Option<InTreeSpec>,
        portworx_volume: Option<InTreeSpec>,
    }

    struct Affinity {
        required: Option<NodeSelectorSpec>,
    }

    struct CsiSource {
        driver: Sym,
        volume_handle: Sym,
    }

    #[derive(Clone, Debug, PartialEq)]
    pub struct ClaimRef {
        namespace: Sym,
        name: Sym,
        uid: String,
    }
}

/// What a claim asks for, and what a volume is.
#[derive(Clone, Debug, PartialEq)]
pub struct Properties {
    /// Empty for none.
    pub class: Sym,
    pub size: Quantity,
    pub access_modes: Vec<Sym>,
    pub is_block: bool,
    pub attributes_class: Sym,
}

#[derive(Clone, Debug, PartialEq)]
pub struct VolumeClaim {
    pub id: ClaimRef,
    pub controller: Option<Owner>,
    pub wants: Properties,
    pub selector: Selector,
    pub volume_name: Option<Sym>,
    /// Whether the controller has confirmed `volume_name`.
    pub is_bound: bool,
    /// The node for which a volume is being provisioned.
    pub selected_node: Option<Sym>,
    pub is_lost: bool,
    pub terminating: bool,
}

impl VolumeClaim {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        let claim: ClaimDocument = decode(json)?;
        let (metadata, spec) = (claim.metadata, claim.spec);
        let annotations = metadata.annotations()?;
        let annotation = |name| annotations.get_str(name).cloned();
        let volume_name = Sym::non_empty(spec.volume_name);
        Ok(Self {
            controller: metadata.controller().cloned(),
            wants: Properties {
                class: annotation(CLASS_ANNOTATION).unwrap_or(spec.storage_class_name),
                size: spec.resources.requests.storage.unwrap_or_default(),
                access_modes: spec.access_modes,
                is_block: spec.volume_mode == "Block",
                attributes_class: spec.volume_attributes_class_name,
            },
            selector: spec.selector,
            is_bound: volume_name.is_some() && annotation(BIND_COMPLETED).is_some(),
            volume_name,
            selected_node: annotation("volume.kubernetes.io/selected-node"),
            is_lost: claim.status.phase == "Lost",
            terminating: metadata.deletion_timestamp.is_some(),
            id: ClaimRef {
                namespace: metadata.namespace(),
                name: Sym::new(&metadata.name),
                uid: metadata.uid,
            },
        })
    }

    pub fn is_for_one_pod(&self) -> bool {
        let mut modes = self.wants.access_modes.iter();
        modes.any(|mode| mode.as_str() == "ReadWriteOncePod")
    }
}

impl From<VolumeClaim> for Object {
    fn from(claim: VolumeClaim) -> Self {
        let id = &claim.id;
        Self {
            key: ObjectKey::new(Kind::PersistentVolumeClaim, &id.namespace, &id.name, ""),
            body: Body::Storage(StorageObject::Claim(Arc::new(claim))),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Backing {
    Csi {
        driver: Sym,
        handle: Sym,
    },
    InTree(Disk),
    /// Counts against no limit.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Volume {
    pub name: Sym,
    pub labels: Labels,
    pub offers: Properties,
    pub backing: Backing,
    pub claim: Option<ClaimRef>,
    pub affinity: NodeSelection,
    /// For nodes on which a CSI driver serves this in-tree volume.
    pub migrated_affinity: Option<NodeSelection>,
    /// Whether `affinity` says all that the API's does.
    pub is_modelled: bool,
    pub is_available: bool,
    /// Whether it is bound, or was and is retained for its data.
    pub holds_data: bool,
    pub is_host_path: bool,
    pub terminating: bool,
}

impl Volume {
    pub(in crate::model) fn from_json(json: &str) -> Result<Self, FieldError> {
        let volume: VolumeDocument = decode(json)?;
        let (metadata, spec) = (volume.metadata, volume.spec);
        let class = metadata.annotations()?.get_str(CLASS_ANNOTATION).cloned();
        let sources = [
            (InTree::Ebs, spec.aws_elastic_block_store),
            (InTree::GcePd, spec.gce_persistent_disk),
            (InTree::AzureDisk, spec.azure_disk),
            (InTree::Cinder, spec.cinder),
            (InTree::Portworx, spec.portworx_volume),
        ];
        let mut zone_labels = ZONE_LABELS.iter().rev();
        let zones = zone_labels.find_map(|key| metadata.labels.get_str(key));
        let disk = Disk::first_of(sources, zones.map(Sym::as_str));
        let required = spec.node_affinity.required.as_ref();
        let migrated = (disk.as_ref())
            .and_then(|disk| disk.kind.migration()?.affinity(required, &metadata.labels));
        let mut unmodelled = Vec::new();
        // kube-scheduler matches a volume against a node's labels alone.
        let mut selection = |spec| NodeSelection::new(spec, &mut unmodelled).ignoring_names();
        Ok(Self {
            name: Sym::new(&metadata.name),
            offers: Properties {
                class: class.unwrap_or(spec.storage_class_name),
                size: spec.capacity.storage.unwrap_or_default(),
                access_modes: spec.access_modes,
                is_block: spec.volume_mode == "Block",
                attributes_class: spec.volume_attributes_class_name,
            },
            backing: match spec.csi {
                Some(csi) => Backing::Csi {
                    driver: csi.driver,
                    handle: csi.volume_handle,
                },
                None => disk.map_or(Backing::Other, Backing::InTree),
            },
            holds_data: match volume.status.phase.as_str() {
                "Available" => false,
                "Released" => spec.persistent_volume_reclaim_policy == "Retain",
                _ => spec.claim_ref.is_some(),
            },
            is_host_path: spec.host_path.is_some(),
            claim: spec.claim_ref,
            affinity: required.map(&mut selection).unwrap_or_default(),
            migrated_affinity: migrated.as_ref().map(&mut selection),
            is_modelled: unmodelled.is_empty(),
            // The API server gives every volume a phase; one written by hand is meant to be used.
            is_available: matches!(volume.status.phase.as_str(), "Available" | ""),
            terminating: metadata.deletion_timestamp.is_some(),
            labels: metadata.labels,
        })
    }

    /// The volume that the class's provisioner would make for the claim.
    pub fn provisioned(claim: &VolumeClaim, class: &StorageClass, affinity: NodeSelection) -> Self {
        let name = Sym::new(&format!("pvc-{}.{}", claim.id.namespace, claim.id.name));
        let driver = InTree::migrations()
            .find(|migration| migration.plugin == class.provisioner.as_str())
            .map_or_else(|| class.provisioner.clone(), |it| Sym::new(it.driver));
        Self {
            backing: Backing::Csi {
                driver,
                handle: name.clone(),
            },
            name,
            labels: Labels::default(),
            offers: claim.wants.clone(),
            claim: None,
            affinity,
            migrated_affinity: None,
            is_modelled: true,
            is_available: true,
            holds_data: false,
            is_host_path: false,
            terminating: false,
        }
    }

    /// The volume and the claim, once the volume controller has bound them to each other.
    pub fn bind(mut self, claim: &VolumeClaim) -> [Object; 2] {
        (self.claim, self.is_available) = (Some(claim.id.clone()), false);
        let mut claim = claim.clone();
        (claim.volume_name, claim.is_bound) = (Some(self.name.clone()), true);
        let volume = Object {
            key: ObjectKey::new(Kind::PersistentVolume, "", &self.name, ""),
            body: Body::Storage(StorageObject::Volume(Arc::new(self))),
        };
        [volume, claim.into()]
    }

    /// Whether it is set aside for this very claim, and not for an earlier one of the same name.
    pub fn is_kept_for(&self, claim: &VolumeClaim) -> bool {
        self.claim.as_ref().is_some_and(|kept| {
            (&kept.namespace, &kept.name) == (&claim.id.namespace, &claim.id.name)
                && (kept.uid.is_empty() || kept.uid == claim.id.uid)
        })
    }

    /// What a claim demands even of a volume that is kept for it.
    pub fn can_hold(&self, claim: &VolumeClaim) -> bool {
        let (offers, wants) = (&self.offers, &claim.wants);
        offers.class == wants.class
            && offers.size >= wants.size
            && offers.is_block == wants.is_block
            && offers.attributes_class == wants.attributes_class
            && !self.terminating
    }

    /// What a claim demands of a volume that nobody has claimed.
    pub fn suits(&self, claim: &VolumeClaim) -> bool {
        let offered = &self.offers.access_modes;
        self.can_hold(claim)
            && (claim.wants.access_modes.iter()).all(|mode| offered.contains(mode))
            && claim.selector.matches(&self.labels)
    }
}
