//! ImageLocality: prefers nodes that already have the pod's images.

use crate::cluster::NodeId;
use crate::framework::{Cycle, MAX_SCORE, Plugin, Scored};
use crate::model::Feature;

/// Fewer bytes than this score 0.
const LEAST_BYTES: i64 = 23 << 20;
/// This many bytes for each container score 100.
const MAX_BYTES: i64 = 1000 << 20;

#[derive(Default)]
pub struct ImageLocality;

impl Plugin for ImageLocality {
    fn score(&self, cycle: Cycle, ids: &[NodeId], scores: &mut [i64]) -> Scored {
        let (nodes, spec) = (cycle.nodes(), &cycle.pod.spec);
        let volumes_if = |feature| match cycle.has(feature) {
            true => &spec.volume_images[..],
            false => &[],
        };
        let images = (spec.images.iter()).chain(volumes_if(Feature::ImageVolumesScored));
        let mut any_present = false;
        for holders in images.filter_map(|image| nodes.holders_of(image)) {
            // A rare image counts for less, or its pods would all pile onto the nodes that have it.
            let spread = holders.count() as f64 / nodes.count() as f64;
            for (id, bytes) in ids.iter().zip(&mut *scores) {
                *bytes = bytes.saturating_add((holders.size_on(*id) as f64 * spread) as i64);
            }
            any_present = true;
        }
        if any_present {
            let count = spec.images.len() + volumes_if(Feature::ImageVolumesRaiseBound).len();
            let most = MAX_BYTES * count.max(1) as i64;
            for bytes in scores {
                *bytes = MAX_SCORE * ((*bytes).clamp(LEAST_BYTES, most) - LEAST_BYTES)
                    / (most - LEAST_BYTES);
            }
        }
        Scored::Done
    }
}
