//! DevicePacking: fill the nodes whose devices are partly taken, so that whole ones stay free.

use std::sync::Arc;

use crate::cluster::NodeId;
use crate::framework::{Args, Cycle, Facts, MAX_SCORE, NoArgs, Plugin, Scored};

use crate::model::Kind;
use crate::plugins::Built;
use crate::plugins::upstream::devices::{self, DeviceSelectors};

struct DevicePacking {
    selectors: DeviceSelectors,
    kinds: Vec<Kind>,
}

pub fn build(args: &Args) -> Built {
    args.parse::<NoArgs>()?;
    Ok(Arc::new(DevicePacking {
        selectors: DeviceSelectors::default(),
        kinds: devices::kinds(args.features),
    }))
}

impl Plugin for DevicePacking {
    fn score(&self, cycle: Cycle, nodes: &[NodeId], scores: &mut [i64]) -> Scored {
        let Some(mut allocator) = devices::allocator(cycle, &self.selectors) else {
            return Scored::Skip;
        };
        let stranded = |id: &NodeId| {
            allocator.try_node(cycle.nodes().get(*id)?);
            allocator.left_over()
        };
        let stranded: Vec<_> = nodes.iter().map(stranded).collect();
        let known = || stranded.iter().flatten();
        let Some((fewest, most)) = known().min().zip(known().max()) else {
            return Scored::Skip;
        };
        for (score, stranded) in scores.iter_mut().zip(&stranded) {
            // The worst node with devices still beats one where none were found.
            let rank =
                |count| MAX_SCORE - (MAX_SCORE - 1) * (count - fewest) / (most - fewest).max(1);
            *score = stranded.map_or(0, rank);
        }
        Scored::Done
    }

    fn facts(&self) -> Facts {
        Facts::needing(&self.kinds)
    }
}
