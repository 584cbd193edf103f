//! A first plan: taking away one node after another, for as long as its pods fit on the rest.

use super::mover::Mover;
use super::sizes::{Prices, Totals};
use super::{Draft, Progress};
use crate::cluster::{Cluster, NodeId};
use crate::engine::placement::Ties;

/// Those that cost most for what they give come first, and of like nodes the emptiest.
fn in_order(cluster: &Cluster, draft: &Draft, totals: &Totals, prices: &Prices) -> Vec<NodeId> {
    let nodes = cluster.nodes();
    let merit = |id: NodeId| {
        // In steps of about 5%, since nodes of one type differ by a few kilobytes.
        let value = (20.0
            * (totals.size_of_node(nodes, id) / prices.of[id.index()].max(f64::MIN_POSITIVE)).ln())
        .round();
        let load: f64 = nodes
            .pods(id)
            .iter()
            .map(|pod| totals.size_of_pod(pod))
            .sum();
        (value, load, id)
    };
    let mut ranked: Vec<_> = nodes
        .ids()
        .filter(|id| !draft.kept.contains_key(id))
        .map(merit)
        .collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    ranked.into_iter().map(|(.., id)| id).collect()
}

/// Gives each node that `draft` does not keep yet its place in `remove` or in `kept`.
pub fn first_plan(
    cluster: &mut Cluster,
    mover: &Mover,
    draft: &mut Draft,
    prices: &Prices,
    headroom: u8,
    progress: Progress,
) {
    let (whole, mut left) = (Totals::new(cluster.nodes()), Totals::new(cluster.nodes()));
    let (order, mut open) = (
        in_order(cluster, draft, &whole, prices),
        Vec::from_iter(cluster.nodes().ids()),
    );
    let mut trial = cluster.transaction();
    for (done, &node) in order.iter().enumerate() {
        progress(done, order.len());
        let after = left.without(trial.nodes(), node);
        if let Some(name) = after.short_of(&left, headroom) {
            draft.kept.insert(
                node,
                format!(
                    "without it less than {headroom}% of {} would be free",
                    name.as_str()
                ),
            );
            continue;
        }
        let others: Vec<_> = open.iter().copied().filter(|id| *id != node).collect();
        let mut pods = mover.movers_on(&trial, node);
        pods.sort_by(|a, b| whole.size_of_pod(b).total_cmp(&whole.size_of_pod(a)));
        let mut step = trial.transaction();
        pods.iter().for_each(|pod| mover.evict(&mut step, pod));
        match pods
            .iter()
            .find(|pod| mover.place(&mut step, pod, &others, Ties::First).is_none())
        {
            Some(pod) => {
                let why = mover.why_not(&mut step, pod, &others);
                draft.kept.insert(
                    node,
                    format!("without it pod {pod} would fit on no node that stays: {why}"),
                );
            }
            None => {
                step.commit();
                draft.remove.push(node);
                (left, open) = (after, others);
            }
        }
    }
}
