//! NodeResourcesBalancedAllocation: prefers nodes whose resources would be used in like shares.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Wanted, WeightedResource, as_default, depend_on_nodes_alone, wanted, with_defaults};
use crate::cluster::{Memo, NodeId};
use crate::framework::{Args, Cycle, MAX_SCORE, Plugin, Scored};
use crate::model::{Feature, FieldError, Resources};
use crate::plugins::{Built, DeviceSelectors};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct BalancedAllocation {
    resources: Vec<WeightedResource>,
    #[serde(skip)]
    scores: Memo<Resources>,
    #[serde(skip)]
    selectors: DeviceSelectors,
}

pub fn build(args: &Args) -> Built {
    let resources = with_defaults(args.parse::<BalancedAllocation>()?.resources);
    for (index, resource) in resources.iter().enumerate() {
        let place = |field| format!("resources[{index}].{field}");
        FieldError::ensure(resource.weight == 1, place("weight"), "must be 1")?;
        let is_new = resources[..index].iter().all(|it| it.name != resource.name);
        FieldError::ensure(is_new, place("name"), "is listed twice")?;
    }
    Ok(Arc::new(BalancedAllocation {
        resources,
        ..BalancedAllocation::default()
    }))
}

impl Plugin for BalancedAllocation {
    fn score(&self, cycle: Cycle, ids: &[NodeId], scores: &mut [i64]) -> Scored {
        let requests = &cycle.pod.spec.demand.held;
        let wanted = wanted(cycle, &self.resources, requests, &self.selectors);
        if wanted.iter().all(|one| one.request == 0) {
            return Scored::Skip;
        }
        let work_out = |ids: &[NodeId], scores: &mut [i64]| match as_default(&wanted) {
            Some(default) => score_each(&default, &mut [[0.0; 2]; 2], cycle, ids, scores),
            None => {
                let shares = &mut vec![[0.0; 2]; wanted.len()];
                score_each(&wanted, shares, cycle, ids, scores)
            }
        };
        if depend_on_nodes_alone(&wanted) {
            self.scores
                .answer(cycle.nodes(), requests, ids, scores, work_out);
        } else {
            work_out(ids, scores);
        }
        Scored::Done
    }
}

/// `shares` is scratch space: for each of `wanted`, its share in use without the pod and with it.
#[inline(always)]
fn score_each(
    wanted: &[Wanted],
    shares: &mut [[f64; 2]],
    cycle: Cycle,
    ids: &[NodeId],
    scores: &mut [i64],
) {
    let (nodes, scores_change) = (cycle.nodes(), cycle.has(Feature::BalanceChangeScored));
    for (&id, score) in ids.iter().zip(scores) {
        let mut count = 0;
        for resource in wanted {
            let (used, capacity) = resource.amounts_on(nodes, id);
            if capacity != 0 {
                let share = |used: i64| used.min(capacity) as f64 / capacity as f64;
                shares[count] = [share(used), share(used.saturating_add(resource.request))];
                count += 1;
            }
        }
        let balance = |with_pod: bool| {
            let shares = shares[..count].iter().map(|it| it[usize::from(with_pod)]);
            ((1.0 - deviation(shares)) * MAX_SCORE as f64) as i64
        };
        *score = match scores_change {
            true => MAX_SCORE / 2 + (MAX_SCORE / 2 + balance(true) - balance(false)) / 2,
            false => balance(true),
        };
    }
}

#[inline(always)]
fn deviation(mut shares: impl ExactSizeIterator<Item = f64> + Clone) -> f64 {
    let count = shares.len() as f64;
    match shares.len() {
        0 | 1 => 0.0,
        2 => (shares.next().zip(shares.next())).map_or(0.0, |(a, b)| ((a - b) / 2.0).abs()),
        _ => {
            let mean = shares.clone().sum::<f64>() / count;
            let squares = shares.map(|share| (share - mean) * (share - mean));
            (squares.sum::<f64>() / count).sqrt()
        }
    }
}
