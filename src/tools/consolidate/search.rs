//! A first plan: taking away one node after another, for as long as its pods fit on the rest.

use super::mover::Mover;
use super::sizes::{Headroom, Prices, Totals};
use super::{Draft, Progress};
use crate::cluster::{Cluster, NodeId};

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
    let whole = Totals::new(cluster.nodes());
    let (order, mut open) = (
        in_order(cluster, draft, &whole, prices),
        Vec::from_iter(cluster.nodes().ids()),
    );
    let mut left = Headroom::new(cluster.nodes(), &open, headroom);
    let mut trial = cluster.transaction();
    for (done, &node) in order.iter().enumerate() {
        progress(done, order.len());
        let others: Vec<_> = open.iter().copied().filter(|id| *id != node).collect();
        let mut pods = mover.movers_on(&trial, node);
        pods.sort_by(|a, b| whole.size_of_pod(b).total_cmp(&whole.size_of_pod(a)));
        let mut step = trial.transaction();
        pods.iter().for_each(|pod| mover.evict(&mut step, pod));
        if let Err(pod) = mover.place_all(&mut step, pods, &others, None) {
            let why = mover.why_not(&mut step, &pod, &others);
            draft.kept.insert(
                node,
                format!("without it pod {pod} would fit on no node that stays: {why}"),
            );
            continue;
        }
        let after = Headroom::new(step.nodes(), &others, headroom);
        if let Some(name) = after.short_of(&left) {
            draft.kept.insert(
                node,
                format!(
                    "without it less than {headroom}% of {} would be free",
                    name.as_str()
                ),
            );
            continue;
        }
        step.commit();
        draft.remove.push(node);
        (left, open) = (after, others);
    }
}
