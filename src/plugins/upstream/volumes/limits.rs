//! NodeVolumeLimits, and the older plugins for the same job: a node can attach only so many
//! volumes of each driver.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::{find_claim, is_judged, not_owner};
use crate::cluster::Storage;
use crate::framework::{
    Args, Change, Cycle, Facts, Filter, NoArgs, NodeView, Plugin, PreFilter, Rejection,
};
use crate::model::storage::{Backing, CsiNode, Disk, InTree, VolumeClaim};
use crate::model::{Feature, Features, Kind, Node, Pod, PodVolume, Sym};
use crate::plugins::Built;

/// Where a node's limits are read.
#[derive(Clone, Copy, PartialEq)]
enum Limits {
    CsiNode,
    /// Its `attachable-volumes-*` resources, for drivers that have no limit in the CSINode.
    Allocatable,
}

pub fn build(args: &Args) -> Built {
    args.parse::<NoArgs>()?;
    Ok(Arc::new(Limits::CsiNode))
}

/// EBSLimits, GCEPDLimits, AzureDiskLimits and CinderLimits.
pub fn build_old(args: &Args) -> Built {
    args.parse::<NoArgs>()?;
    Ok(Arc::new(Limits::Allocatable))
}

impl Plugin for Limits {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        if !is_judged(cycle) {
            return PreFilter::Skip;
        }
        let (storage, pod) = (cycle.cluster.storage(), cycle.pod);
        let mut filter = Attaching {
            limits: *self,
            storage,
            features: cycle.cluster.features(),
            required_drivers: Vec::new(),
            wanted: attachables(storage, pod).collect(),
            fault: check_claims(cycle).err(),
            failure: RefCell::default(),
            used: RefCell::default(),
        };
        let mut seen = HashSet::default();
        filter.wanted.retain(|volume| seen.insert(volume.id()));
        if filter.wanted.is_empty() && filter.fault.is_none() {
            return PreFilter::Skip;
        }
        if *self == Self::CsiNode && cycle.has(Feature::VolumeLimitScaling) {
            let is_required = |volume: &&Attachable| storage.must_be_installed(volume.driver);
            filter.required_drivers = filter.wanted.iter().filter(is_required).copied().collect();
        }
        PreFilter::filter(filter)
    }

    fn models(&self, cycle: Cycle) -> bool {
        let storage = cycle.cluster.storage();
        cycle.has(Feature::VolumeLimitScaling)
            || attachables(storage, cycle.pod)
                .all(|volume| !storage.must_be_installed(volume.driver))
    }

    fn facts(&self) -> Facts {
        Facts::needing(&[
            Kind::PersistentVolumeClaim,
            Kind::PersistentVolume,
            Kind::StorageClass,
            Kind::CSIDriver,
            Kind::CSINode,
            Kind::VolumeAttachment,
        ])
    }
}

enum Fault {
    Missing(Rejection),
    NotOwned(String),
}

/// VolumeBinding reports the same faults earlier, where it runs.
fn check_claims(cycle: Cycle) -> Result<(), Fault> {
    let pod = cycle.pod;
    for volume in &pod.spec.volumes {
        let Some(name) = volume.claim_name(pod) else {
            continue;
        };
        let claim = find_claim(cycle, &name).map_err(|missing| {
            let (namespace, cause) = (&pod.namespace, missing.into_message());
            let reason = format!("looking up PVC {namespace}/{name}: {cause}");
            Fault::Missing(Rejection::unresolvable(reason))
        })?;
        if matches!(volume, PodVolume::Ephemeral(_)) && !pod.is(claim.controller.as_ref()) {
            return Err(Fault::NotOwned(not_owner(cycle, claim)));
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Handle<'a> {
    Known(&'a Sym),
    /// The volume that this claim, by namespace and name, will get.
    Coming(&'a Sym, &'a Sym),
}

#[derive(Clone, Copy)]
struct Attachable<'a> {
    driver: &'a str,
    handle: Handle<'a>,
    in_tree: Option<InTree>,
}

impl<'a> Attachable<'a> {
    fn id(&self) -> (&'a str, Handle<'a>) {
        (self.driver, self.handle)
    }

    fn of_disk(disk: &'a Disk) -> Option<Self> {
        Some(Self {
            driver: disk.kind.migration()?.driver,
            handle: Handle::Known(&disk.handle),
            in_tree: Some(disk.kind),
        })
    }

    fn of_claim(storage: &'a Storage, claim: &'a VolumeClaim) -> Option<Self> {
        let volume = (claim.volume_name.as_ref()).and_then(|name| storage.volume(name));
        match volume.map(|volume| &volume.backing) {
            Some(Backing::Csi { driver, handle }) => Some(Self {
                driver,
                handle: Handle::Known(handle),
                in_tree: None,
            }),
            Some(Backing::InTree(disk)) => Self::of_disk(disk),
            Some(Backing::Other) => None,
            None => {
                let provisioner = storage.class(&claim.wants.class)?.provisioner.as_str();
                let migration = InTree::migrations().find(|known| known.plugin == provisioner);
                Some(Self {
                    driver: migration.map_or(provisioner, |migration| migration.driver),
                    handle: Handle::Coming(&claim.id.namespace, &claim.id.name),
                    in_tree: migration.map(|migration| migration.kind),
                })
            }
        }
    }

    /// In older releases Portworx volumes go to their CSI driver only on nodes that say so.
    fn counts_on(&self, node: Option<&CsiNode>, features: Features) -> bool {
        self.in_tree != Some(InTree::Portworx)
            || node.is_some_and(|node| {
                features.has(Feature::PortworxMigrated) || node.migrated.contains(&InTree::Portworx)
            })
    }
}

fn attachables<'a>(storage: &'a Storage, pod: &'a Pod) -> impl Iterator<Item = Attachable<'a>> {
    (pod.spec.volumes.iter()).filter_map(move |volume| match volume {
        PodVolume::Inline(disk) => Attachable::of_disk(disk),
        _ => {
            let claim = storage.claim(&pod.namespace, &volume.claim_name(pod)?)?;
            Attachable::of_claim(storage, claim)
        }
    })
}

/// The limit among a node's resources: under the driver's name, else under its in-tree type's.
fn allocatable_limit(node: &Node, driver: &str) -> Option<i64> {
    const PREFIX: &str = "attachable-volumes-csi-";
    /// A name that would pass the API's limit keeps this much of the driver's, and gets a hash.
    const KEPT: usize = 23;
    const HASH: usize = 16;
    let names_driver = |name: &str| match name.strip_prefix(PREFIX) {
        Some(rest) if PREFIX.len() + driver.len() >= 63 => {
            rest.len() == KEPT + HASH && rest.get(..KEPT) == driver.get(..KEPT)
        }
        rest => rest == Some(driver),
    };
    let names_type = |name: &str| {
        InTree::migrations().any(|known| known.driver == driver && known.old_limit == Some(name))
    };
    let limits = || node.attach_limits.iter();
    let found = (limits().find(|(name, _)| names_driver(name)))
        .or_else(|| limits().find(|(name, _)| names_type(name)));
    found.map(|(_, limit)| *limit)
}

struct Attaching<'a> {
    limits: Limits,
    storage: &'a Storage,
    features: Features,
    wanted: Vec<Attachable<'a>>,
    /// Those of `wanted` whose driver the node must have.
    required_drivers: Vec<Attachable<'a>>,
    fault: Option<Fault>,
    failure: RefCell<Option<String>>,
    /// Scratch: the handles of one driver's volumes on one node, with the namespace of a claim's.
    used: RefCell<HashSet<(Option<Sym>, Sym)>>,
}

struct Excess<'a> {
    driver: &'a str,
    new: usize,
    used: usize,
    limit: i64,
}

impl Handle<'_> {
    fn owned(self) -> (Option<Sym>, Sym) {
        match self {
            Self::Known(handle) => (None, handle.clone()),
            Self::Coming(namespace, claim) => (Some(namespace.clone()), claim.clone()),
        }
    }
}

impl<'a> Attaching<'a> {
    fn limit(&self, node: &Node, csi_node: Option<&CsiNode>, driver: &str) -> Option<i64> {
        let published = csi_node.and_then(|node| node.driver(driver)?.allocatable.count);
        match self.limits {
            Limits::CsiNode => published,
            Limits::Allocatable => allocatable_limit(node, driver).filter(|_| published.is_none()),
        }
    }

    fn missing_driver(&self, view: &NodeView) -> Option<&'a str> {
        let is_missing = |it: &&Attachable| match self.storage.csi_node(view.name()) {
            Some(node) => {
                it.counts_on(Some(node), self.features) && node.driver(it.driver).is_none()
            }
            // Without a CSINode, a volume of an in-tree type is not its driver's.
            None => it.in_tree.is_none(),
        };
        let missing = self.required_drivers.iter().find(is_missing);
        missing.map(|volume| volume.driver)
    }

    fn excess(&self, view: &NodeView) -> Option<Excess<'a>> {
        let node = view.node()?;
        let csi_node = self.storage.csi_node(&node.name);
        // Counting exactly takes a look at every pod of the node, which few nodes are full enough for.
        let added = view.added.iter().map(|pod| pod.spec.volumes.len());
        let at_most = self.wanted.len()
            + view.nodes().mounts().count(view.id)
            + added.sum::<usize>()
            + self.storage.attachments(&node.name).len();
        self.wanted.iter().find_map(|Attachable { driver, .. }| {
            let limit = self.limit(node, csi_node, driver)?;
            let (new, used) =
                (at_most as i64 > limit).then(|| self.count(view, csi_node, driver))?;
            (new > 0 && (new + used) as i64 > limit).then_some(Excess {
                driver,
                new,
                used,
                limit,
            })
        })
    }

    /// How many of a driver's volumes the pod would bring to the node, and how many are there.
    fn count(&self, view: &NodeView, csi_node: Option<&CsiNode>, driver: &str) -> (usize, usize) {
        let counts = |volume: &Attachable| {
            volume.driver == driver && volume.counts_on(csi_node, self.features)
        };
        let mut used = self.used.borrow_mut();
        used.clear();
        let mounted = view.pods().flat_map(|pod| attachables(self.storage, pod));
        used.extend(mounted.filter(counts).map(|volume| volume.handle.owned()));
        // As in kube-scheduler, a volume that is attached but that no pod uses still counts as new.
        let is_new =
            |volume: &&Attachable| counts(volume) && !used.contains(&volume.handle.owned());
        let new = self.wanted.iter().filter(is_new).count();
        let attachments = self.storage.attachments(view.name());
        for attachment in attachments.filter(|_| self.features.has(Feature::AttachmentsCount)) {
            let volume = self
                .storage
                .volume(&attachment.source.persistent_volume_name);
            if let Some(Backing::Csi { handle, .. }) = volume.map(|volume| &volume.backing)
                && attachment.attacher.as_str() == driver
            {
                used.insert(Handle::Known(handle).owned());
            }
        }
        (new, used.len())
    }
}

impl Filter for Attaching<'_> {
    fn passes(&self, node: &NodeView) -> bool {
        if let Some(Fault::NotOwned(message)) = &self.fault {
            (self.failure.borrow_mut()).get_or_insert_with(|| message.clone());
        }
        self.fault.is_none() && self.missing_driver(node).is_none() && self.excess(node).is_none()
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let name = node.name();
        let advice = match (self.missing_driver(node), self.excess(node)) {
            _ if self.fault.is_some() => None,
            (Some(driver), _) => Some(format!("install the CSI driver {driver} on {name}")),
            (_, excess) => excess.map(|it| {
                let (over, driver) = ((it.new + it.used) as i64 - it.limit, it.driver);
                format!("move pods that use {over} of {driver}'s volumes off {name}")
            }),
        };
        Vec::from_iter(advice.map(|advice| Change::satisfying("NodeVolumeLimits", advice)))
    }

    fn rejection(&self, node: &NodeView) -> Rejection {
        match &self.fault {
            Some(Fault::Missing(rejection)) => rejection.clone(),
            Some(Fault::NotOwned(message)) => Rejection::unresolvable(message.clone()),
            None => match self.missing_driver(node) {
                Some(driver) => Rejection::resolvable(format!(
                    "{driver} CSI driver is not installed on the node"
                )),
                None => Rejection::resolvable("node(s) exceed max volume count"),
            },
        }
    }

    fn detail(&self, node: &NodeView, _reason: &str) -> String {
        let describe = |it: Excess| {
            let (driver, new, used, limit) = (it.driver, it.new, it.used, it.limit);
            format!("needs {new} more of {driver}'s volumes, {used} of {limit} attached")
        };
        self.excess(node).map(describe).unwrap_or_default()
    }

    fn failure(&self) -> Option<String> {
        self.failure.borrow().clone()
    }

    fn waits_for_pods(&self) -> bool {
        // A volume that another pod has attached needs no further slot.
        true
    }
}
