//! A first plan: taking away one node after another, for as long as its pods fit on the rest.

use super::draft::Draft;
use super::moves::{Movable, moving_pods};
use super::sizes::{Headroom, Prices, Totals};
use crate::cluster::{NodeId, Nodes};
use crate::sandbox::{OnProgress, Sandbox, Scheduler};
use crate::workload::disruption::Spent;

/// Those that cost most for what they give come first. Of like nodes that is the emptiest, or with
/// `saves_moves` the one with the fewest pods.
fn in_order(
    nodes: &Nodes,
    draft: &Draft,
    totals: &Totals,
    prices: &Prices,
    saves_moves: bool,
) -> Vec<NodeId> {
    let merit = |id: NodeId| {
        let value = totals.size_of_node(nodes, id) / prices.of[id.index()].max(f64::MIN_POSITIVE);
        let load: f64 = nodes.pods(id).iter().map(|it| totals.size_of_pod(it)).sum();
        let moves = if saves_moves {
            moving_pods(nodes, id).len()
        } else {
            0
        };
        // In steps of about 5%, since nodes of one type differ by a few kilobytes.
        ((20.0 * value.ln()).round(), moves, load, id)
    };
    let undecided = nodes.ids().filter(|id| !draft.kept.contains_key(id));
    let mut ranked: Vec<_> = undecided.map(merit).collect();
    ranked.sort_by(|a, b| (a.0.total_cmp(&b.0).then(a.1.cmp(&b.1))).then(a.2.total_cmp(&b.2)));
    ranked.into_iter().map(|(.., id)| id).collect()
}

/// Gives each node that `draft` does not keep yet its place in `remove` or in `kept`.
pub fn first_plan(
    sandbox: &mut Sandbox,
    draft: &mut Draft,
    movable: &Movable,
    prices: &Prices,
    headroom: u8,
    progress: OnProgress,
) {
    let whole = Totals::new(sandbox.nodes());
    let mut order = in_order(sandbox.nodes(), draft, &whole, prices, movable.is_steered);
    if movable.is_steered {
        // No pod is moved on to a node that an autoscaler could remove as it is.
        order.sort_by_key(|id| sandbox.nodes().is_in_use(*id));
    }
    let mut open = Vec::from_iter(sandbox.nodes().ids());
    let mut left = Headroom::new(sandbox.nodes(), &open, headroom);
    // The search may move a pod twice, but the drains move it once, from where it is now.
    let draws = |id: &NodeId| {
        let pods = sandbox.nodes().pods(*id).iter();
        let terms = pods.filter_map(|pod| Some((pod, movable.terms(pod)?)));
        Vec::from_iter(terms.flat_map(|(pod, it)| it.draws.iter().map(|draw| (pod.clone(), draw))))
    };
    let (draws, mut spent) = (Vec::from_iter(order.iter().map(draws)), Spent::default());
    for (done, (&node, draws)) in order.iter().zip(draws).enumerate() {
        progress(done, order.len());
        if let Some((pod, veto)) = spent.excess(draws.iter().cloned()) {
            draft.keep(node, format!("pod {pod} {}", veto.reason));
            continue;
        }
        let others = open.iter().copied().filter(|id| *id != node);
        let mut scheduler = Scheduler::new(others.collect(), sandbox.now);
        let mut pods = moving_pods(sandbox.nodes(), node);
        whole.sort_largest_first(&mut pods);
        let empty_it = |sandbox: &mut Sandbox| {
            let moved = movable.move_pods(sandbox, &mut scheduler, &pods);
            moved.map_err(|(pod, why)| format!("pod {pod} {why}"))?;
            let after = Headroom::new(sandbox.nodes(), &scheduler.open, headroom);
            match after.short_of(&left) {
                Some(name) => Err(format!("less than {headroom}% of {name} would be free")),
                None => Ok(after),
            }
        };
        match sandbox.trying(empty_it, Result::is_ok) {
            Ok(after) => {
                draft.remove.push(node);
                spent.add(draws.into_iter().map(|(_, draw)| draw));
                (left, open) = (after, scheduler.open);
            }
            Err(why) => drop(draft.kept.insert(node, format!("without it {why}"))),
        }
    }
}
