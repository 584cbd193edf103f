//! StorageCapacity: prefer the nodes with the most, or the least, room for the pod's new volumes.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::cluster::NodeId;
use crate::framework::{Cycle, Facts, MAX_SCORE, Plugin, Scored};
use crate::model::{Kind, Sym};
use crate::plugins::upstream::volumes::claims_of;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StorageCapacity {
    prefer: Preference,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
enum Preference {
    #[default]
    MostFree,
    LeastFree,
}

/// The classes of the pod's unbound claims whose drivers report their room.
fn classes(cycle: Cycle<'_>) -> Vec<&Sym> {
    let storage = cycle.cluster.storage();
    let mut classes: Vec<_> = claims_of(cycle)
        .filter(|claim| claim.volume_name.is_none())
        .map(|claim| &claim.wants.class)
        .filter(|name| (storage.class(name)).is_some_and(|class| storage.tracks_capacity(class)))
        .collect();
    classes.sort_unstable();
    classes.dedup();
    classes
}

impl Plugin for StorageCapacity {
    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        let classes = classes(cycle);
        if classes.is_empty() {
            return Scored::Skip;
        }
        let free_on = |id: &NodeId| {
            let node = cycle.nodes().get(*id)?;
            let free_of = |class: &&Sym| {
                let reports = cycle.cluster.storage().capacities(class, node);
                let sizes = reports.filter_map(|report| report.free.or(report.largest_volume));
                sizes.max().map(i128::from)
            };
            classes.iter().map(free_of).sum::<Option<i128>>()
        };
        let free: Vec<_> = nodes.iter().map(free_on).collect();
        let known = || free.iter().flatten();
        let Some((least, most)) = known().min().zip(known().max()) else {
            return Scored::Skip;
        };
        let best = match self.prefer {
            Preference::MostFree => most,
            Preference::LeastFree => least,
        };
        for (score, free) in scores.iter_mut().zip(&free) {
            let behind = |free: i128| {
                i128::from(MAX_SCORE - 1) * (free - best).abs() / (most - least).max(1)
            };
            *score = free.map_or(0, |free| MAX_SCORE - behind(free) as i64);
        }
        Scored::Done
    }

    fn facts(&self) -> Facts {
        Facts::needing(&[
            Kind::PersistentVolumeClaim,
            Kind::StorageClass,
            Kind::CSIDriver,
            Kind::CSIStorageCapacity,
        ])
    }
}
