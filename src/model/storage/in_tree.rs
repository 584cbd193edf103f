//! The volume types built into Kubernetes, and the CSI drivers that have taken them over.

use super::{REGION_LABELS, ZONE_LABELS, ZONE_SEPARATOR};
use crate::model::node_selector::{NodeSelectorSpec, NodeTermSpec};
use crate::model::selector::RequirementSpec;
use crate::model::{Labels, Sym, api_struct};

api_struct! {
    /// The fields of all the types together.
    pub struct InTreeSpec {
        volume_id: String,
        pd_name: String,
        disk_uri: String,
        iqn: String,
        pool: String,
        image: String,
        monitors: Vec<Sym>,
        read_only: bool,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum InTree {
    Ebs,
    GcePd,
    AzureDisk,
    Cinder,
    Portworx,
    Iscsi,
    Rbd,
}

pub struct Migration {
    pub kind: InTree,
    /// The name as a provisioner, and in a CSINode's list of migrated plugins.
    pub plugin: &'static str,
    pub driver: &'static str,
    /// The allocatable resource that held a node's limit before CSINodes did.
    pub old_limit: Option<&'static str>,
    zone_key: Option<&'static str>,
}

static MIGRATIONS: [Migration; 5] = [
    Migration {
        kind: InTree::Ebs,
        plugin: "kubernetes.io/aws-ebs",
        driver: "ebs.csi.aws.com",
        old_limit: Some("attachable-volumes-aws-ebs"),
        zone_key: Some("topology.ebs.csi.aws.com/zone"),
    },
    Migration {
        kind: InTree::GcePd,
        plugin: "kubernetes.io/gce-pd",
        driver: "pd.csi.storage.gke.io",
        old_limit: Some("attachable-volumes-gce-pd"),
        zone_key: Some("topology.gke.io/zone"),
    },
    Migration {
        kind: InTree::AzureDisk,
        plugin: "kubernetes.io/azure-disk",
        driver: "disk.csi.azure.com",
        old_limit: Some("attachable-volumes-azure-disk"),
        zone_key: None,
    },
    Migration {
        kind: InTree::Cinder,
        plugin: "kubernetes.io/cinder",
        driver: "cinder.csi.openstack.org",
        old_limit: Some("attachable-volumes-cinder"),
        zone_key: Some("topology.cinder.csi.openstack.org/zone"),
    },
    Migration {
        kind: InTree::Portworx,
        plugin: "kubernetes.io/portworx-volume",
        driver: "pxd.portworx.com",
        old_limit: None,
        zone_key: None,
    },
];

impl InTree {
    pub fn migrations() -> impl Iterator<Item = &'static Migration> {
        MIGRATIONS.iter()
    }

    pub fn migration(self) -> Option<&'static Migration> {
        Self::migrations().find(|migration| migration.kind == self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Disk {
    pub kind: InTree,
    /// As the pod or the volume spells it.
    pub id: Sym,
    /// What its CSI driver calls it.
    pub handle: Sym,
    read_only: bool,
    monitors: Vec<Sym>,
}

impl Disk {
    /// The source that is set. `zones` is a PersistentVolume's zone label.
    pub(in crate::model) fn first_of(
        sources: impl IntoIterator<Item = (InTree, Option<InTreeSpec>)>,
        zones: Option<&str>,
    ) -> Option<Self> {
        let (kind, spec) = (sources.into_iter()).find_map(|(kind, spec)| Some((kind, spec?)))?;
        let id = match kind {
            InTree::Ebs | InTree::Cinder | InTree::Portworx => spec.volume_id,
            InTree::GcePd => spec.pd_name,
            InTree::AzureDisk => spec.disk_uri,
            InTree::Iscsi => spec.iqn,
            InTree::Rbd if spec.pool.is_empty() => format!("rbd/{}", spec.image),
            InTree::Rbd => format!("{}/{}", spec.pool, spec.image),
        };
        let handle = match kind {
            InTree::Ebs if id.starts_with("aws://") => {
                Sym::new(id.rsplit('/').next().unwrap_or_default())
            }
            InTree::GcePd => Sym::new(&gce_handle(&id, zones)),
            _ => Sym::new(&id),
        };
        Some(Self {
            kind,
            id: Sym::new(&id),
            handle,
            read_only: spec.read_only,
            monitors: spec.monitors,
        })
    }

    /// Whether two pods on one node cannot have the two.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let is_written = !self.read_only || !other.read_only;
        let shares_monitor = || self.monitors.iter().any(|m| other.monitors.contains(m));
        self.kind == other.kind
            && self.id == other.id
            && match self.kind {
                InTree::Ebs => true,
                InTree::GcePd | InTree::Iscsi => is_written,
                InTree::Rbd => is_written && shares_monitor(),
                InTree::AzureDisk | InTree::Cinder | InTree::Portworx => false,
            }
    }
}

fn gce_handle(name: &str, zones: Option<&str>) -> String {
    let zones = zones.filter(|zones| !zones.is_empty());
    let place = match zones.and_then(|zones| zones.split_once(ZONE_SEPARATOR)) {
        Some((first, _)) => {
            let region = first.rsplit_once('-').map_or(first, |(region, _)| region);
            format!("regions/{region}")
        }
        None => format!("zones/{}", zones.unwrap_or("UNSPECIFIED")),
    };
    format!("projects/UNSPECIFIED/{place}/disks/{name}")
}

impl Migration {
    /// A volume's node affinity once the CSI driver serves it, where that differs: the zone moves
    /// to the driver's own label, from the affinity or else from the volume's `labels`.
    pub(super) fn affinity(
        &self,
        required: Option<&NodeSelectorSpec>,
        labels: &Labels,
    ) -> Option<NodeSelectorSpec> {
        let driver_key = Sym::new(self.zone_key?);
        let mut terms = required.map_or_else(
            || vec![NodeTermSpec::default()],
            |required| required.node_selector_terms.clone(),
        );
        let is_required = |key: &&str| {
            let mut all = terms.iter().flat_map(|term| &term.match_expressions);
            all.any(|expression| expression.key.as_str() == *key)
        };
        let required_key = ZONE_LABELS.into_iter().find(is_required);
        let labelled_key = || (ZONE_LABELS.into_iter()).find(|key| labels.get_str(key).is_some());
        let zone_key = required_key.or_else(labelled_key)?;
        for term in &mut terms {
            for expression in &mut term.match_expressions {
                if expression.key.as_str() == zone_key {
                    expression.key = driver_key.clone();
                } else if zone_key == ZONE_LABELS[1] && expression.key.as_str() == REGION_LABELS[1]
                {
                    expression.key = Sym::new(REGION_LABELS[0]);
                }
            }
            if required_key.is_none() {
                let zones = labels.get_str(zone_key)?.split(ZONE_SEPARATOR);
                term.match_expressions.push(RequirementSpec {
                    key: driver_key.clone(),
                    operator: "In".to_owned(),
                    values: Vec::from_iter(zones.filter(|zone| !zone.is_empty()).map(Sym::new)),
                });
            }
        }
        Some(NodeSelectorSpec {
            node_selector_terms: terms,
        })
    }
}
