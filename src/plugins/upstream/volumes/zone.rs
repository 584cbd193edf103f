//! VolumeZone: a volume's zone and region labels must agree with the node's.

use serde_json::Value;
use std::sync::Arc;

use super::{find_claim, is_judged};
use crate::framework::{
    Args, Change, Cycle, Facts, Filter, NoArgs, NodeView, Plugin, PreFilter, Rejection,
};
use crate::model::storage::{REGION_LABELS, Volume, ZONE_LABELS, ZONE_SEPARATOR};
use crate::model::{Kind, Labels, Sym};
use crate::plugins::Built;
use crate::text::joined;

struct VolumeZone {
    /// Each label, with the one that a node may have in its place.
    keys: [(Sym, Sym); 4],
}

pub fn build(args: &Args) -> Built {
    args.parse::<NoArgs>()?;
    let ([zone, old_zone], [region, old_region]) = (ZONE_LABELS, REGION_LABELS);
    let keys = [
        (zone, zone),
        (old_zone, zone),
        (region, region),
        (old_region, region),
    ];
    Ok(Arc::new(VolumeZone {
        keys: keys.map(|(key, fallback)| (Sym::new(key), Sym::new(fallback))),
    }))
}

/// `None` while there is no volume to go by.
fn volume_of<'a>(cycle: Cycle<'a>, claim: &Sym) -> Result<Option<&'a Volume>, Rejection> {
    let (storage, claim) = (cycle.cluster.storage(), find_claim(cycle, claim)?);
    let class = &claim.wants.class;
    let reason = match (&claim.volume_name, storage.class(class)) {
        (Some(name), _) => match storage.volume(name) {
            None if !storage.is_volume_on_its_way(claim) => {
                format!("persistentvolume {name:?} not found")
            }
            volume => return Ok(volume),
        },
        (None, Some(class)) if class.waits_for_consumer => return Ok(None),
        (None, Some(_)) => "PersistentVolume had no name".to_owned(),
        (None, None) if class.is_empty() => {
            "PersistentVolumeClaim had no pv name and storageClass name".to_owned()
        }
        (None, None) => format!("storageclass.storage.k8s.io {class:?} not found"),
    };
    Err(Rejection::unresolvable(reason))
}

impl Plugin for VolumeZone {
    fn pre_filter<'a>(&'a self, cycle: Cycle<'a>) -> PreFilter<'a> {
        if !is_judged(cycle) {
            return PreFilter::Skip;
        }
        let mut demands = Vec::new();
        for claim in cycle.pod.named_volume_claims() {
            let volume = match volume_of(cycle, claim) {
                Err(rejection) => return PreFilter::Reject(rejection),
                Ok(None) => continue,
                Ok(Some(volume)) => volume,
            };
            demands.extend(self.keys.iter().filter_map(|keys| {
                let listed = volume.labels.get(&keys.0)?.split(ZONE_SEPARATOR);
                let values: Vec<_> = listed.map(|value| Sym::new(value.trim())).collect();
                let is_usable = values.iter().all(|value| !value.is_empty());
                is_usable.then_some(ZoneRequirement {
                    volume,
                    keys,
                    values,
                })
            }));
        }
        if demands.is_empty() {
            return PreFilter::Skip;
        }
        PreFilter::filter(Zones {
            plugin: self,
            demands,
        })
    }

    fn facts(&self) -> Facts {
        Facts::needing(&[
            Kind::PersistentVolumeClaim,
            Kind::PersistentVolume,
            Kind::StorageClass,
        ])
    }
}

struct ZoneRequirement<'a> {
    volume: &'a Volume,
    keys: &'a (Sym, Sym),
    values: Vec<Sym>,
}

impl ZoneRequirement<'_> {
    fn found<'l>(&self, labels: &'l Labels) -> Option<&'l Sym> {
        (labels.get(&self.keys.0)).or_else(|| labels.get(&self.keys.1))
    }
}

struct Zones<'a> {
    plugin: &'a VolumeZone,
    demands: Vec<ZoneRequirement<'a>>,
}

impl Zones<'_> {
    fn unmet(&self, labels: &Labels) -> Option<&ZoneRequirement<'_>> {
        let is_unmet = |demand: &&ZoneRequirement| {
            (demand.found(labels)).is_none_or(|value| !demand.values.contains(value))
        };
        // A cluster in one zone may not label its nodes at all.
        let is_labelled = || (self.plugin.keys.iter()).any(|(key, _)| labels.get(key).is_some());
        self.demands.iter().find(is_unmet).filter(|_| is_labelled())
    }
}

impl Filter for Zones<'_> {
    fn passes(&self, node: &NodeView) -> bool {
        (node.node()).is_some_and(|node| self.unmet(&node.labels).is_none())
    }

    fn suggestions(&self, node: &NodeView, _pod: &Value) -> Vec<Change> {
        let restore = |demand: &ZoneRequirement| {
            let (volume, name) = (&demand.volume.name, node.name());
            let advice =
                format!("restore the data of the volume {volume} to one in the zone of {name}");
            Change::satisfying("VolumeZone", advice)
        };
        let unmet = node.node().and_then(|node| self.unmet(&node.labels));
        Vec::from_iter(unmet.map(restore))
    }

    fn rejection(&self, _node: &NodeView) -> Rejection {
        Rejection::unresolvable("node(s) had no available volume zone")
    }

    fn detail(&self, node: &NodeView, _reason: &str) -> String {
        let describe = |labels: &Labels| {
            let demand = self.unmet(labels)?;
            let (volume, key) = (&demand.volume.name, &demand.keys.0);
            let values = joined(&demand.values, " or ");
            let found = demand.found(labels).map_or("none", Sym::as_str);
            Some(format!(
                "volume {volume} needs {key} {values}, the node has {found}"
            ))
        };
        (node.node().and_then(|node| describe(&node.labels))).unwrap_or_default()
    }
}
