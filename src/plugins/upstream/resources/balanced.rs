//! NodeResourcesBalancedAllocation: prefers nodes whose resources would be used in like shares.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Wanted, WeightedResource, as_default, wanted, with_defaults};
use crate::cluster::{Memo, NodeId, Nodes};
use crate::framework::{Args, Cycle, MAX_SCORE, Plugin, Scored};
use crate::model::{FieldError, Resources};
use crate::plugins::Built;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BalancedAllocation {
    resources: Vec<WeightedResource>,
    #[serde(skip)]
    scores: Memo<Resources>,
}

pub fn build(args: &Args) -> Built {
    let resources = with_defaults(args.parse::<BalancedAllocation>()?.resources);
    for (index, resource) in resources.iter().enumerate() {
        if resource.weight != 1 {
            return Err(FieldError::new(
                format!("resources[{index}].weight"),
                "must be 1",
            ));
        }
        if resources[..index]
            .iter()
            .any(|earlier| earlier.name == resource.name)
        {
            return Err(FieldError::new(
                format!("resources[{index}].name"),
                "is listed twice",
            ));
        }
    }
    Ok(Arc::new(BalancedAllocation {
        resources,
        scores: Memo::default(),
    }))
}

impl Plugin for BalancedAllocation {
    fn score(&self, cycle: Cycle, ids: &[NodeId], scores: &mut [i64]) -> Scored {
        let requests = &cycle.pod.spec.demand.held;
        let wanted = wanted(&self.resources, requests);
        if wanted.iter().all(|one| one.request == 0) {
            return Scored::Skip;
        }
        let nodes = cycle.cluster.nodes();
        let work_out = |ids: &[NodeId], scores: &mut [i64]| match as_default(&wanted) {
            Some(default) => score_each(&default, &mut [0.0; 2], nodes, ids, scores),
            None => score_each(&wanted, &mut vec![0.0; wanted.len()], nodes, ids, scores),
        };
        self.scores.answer(nodes, requests, ids, scores, work_out);
        Scored::Done
    }
}

/// `shares` is scratch space, as long as `wanted`.
#[inline(always)]
fn score_each(
    wanted: &[Wanted],
    shares: &mut [f64],
    nodes: &Nodes,
    ids: &[NodeId],
    scores: &mut [i64],
) {
    for (&id, score) in ids.iter().zip(scores) {
        let (used, allocatable) = (&nodes.usage(id).requested, &nodes.allocatable(id).resources);
        let mut count = 0;
        for Wanted { name, request, .. } in wanted {
            let capacity = allocatable.get(name);
            if capacity != 0 {
                let used = used.get(name).saturating_add(*request).min(capacity);
                shares[count] = used as f64 / capacity as f64;
                count += 1;
            }
        }
        *score = ((1.0 - deviation(&shares[..count])) * MAX_SCORE as f64) as i64;
    }
}

#[inline]
fn deviation(shares: &[f64]) -> f64 {
    match shares {
        [] | [_] => 0.0,
        [first, second] => ((first - second) / 2.0).abs(),
        _ => {
            let count = shares.len() as f64;
            let mean = shares.iter().sum::<f64>() / count;
            (shares
                .iter()
                .map(|share| (share - mean) * (share - mean))
                .sum::<f64>()
                / count)
                .sqrt()
        }
    }
}
