//! Preferred terms, of the incoming pod and of those already placed.

use super::DomainSums;
use crate::cluster::NodeId;
use crate::framework::{Cycle, MAX_SCORE, Scored};
use crate::model::TermKind;

pub fn score(
    Cycle { cluster, pod, .. }: Cycle,
    hard_weight: i64,
    nodes: &[NodeId],
    scores: &mut [i64],
) -> Scored {
    let mut by_key = Vec::new();
    for term in &pod.spec.pod_affinity {
        if let TermKind::Preference(weight) = term.kind {
            let pods = cluster.count(&cluster.query_of(term));
            DomainSums::of(&mut by_key, cluster, &term.topology_key).add(&pods, weight);
        }
    }
    for (term, owners) in cluster.terms_matching(pod) {
        let weight = match term.kind {
            TermKind::Preference(weight) => weight,
            TermKind::Affinity if hard_weight > 0 => hard_weight,
            _ => continue,
        };
        DomainSums::of(&mut by_key, cluster, &term.topology_key).add(owners, weight);
    }
    by_key.retain(|sums| sums.touched);
    if by_key.is_empty() {
        return Scored::Skip;
    }

    let (mut least, mut most) = (i64::MAX, i64::MIN);
    for (&node, score) in nodes.iter().zip(&mut *scores) {
        *score = by_key.iter().filter_map(|sums| sums.at(node)).sum();
        (least, most) = (least.min(*score), most.max(*score));
    }
    for score in scores {
        let share = (*score - least) as f64 / (most - least).max(1) as f64;
        *score = (MAX_SCORE as f64 * share) as i64;
    }
    Scored::Done
}
