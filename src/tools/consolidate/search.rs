//! A first plan: taking away one node after another, for as long as its pods fit on the rest.

use foldhash::HashMap;

use super::draft::Draft;
use super::moves::{Movable, moving_pods};
use super::sizes::{Headroom, Prices, Totals};
use crate::cluster::{NodeId, Nodes};
use crate::model::Uid;
use crate::planner::Assignment;
use crate::sandbox::{OnProgress, Sandbox, Scheduler};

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

/// Gives each node that `draft` does not keep yet its place in `remove` or in `kept`. Returns
/// where each moved pod has ended up. The scheduler has all nodes open, in order.
pub fn first_plan(
    sandbox: &mut Sandbox,
    draft: &mut Draft,
    movable: &Movable,
    mut scheduler: Scheduler,
    prices: &Prices,
    headroom: u8,
    progress: OnProgress,
) -> HashMap<Uid, NodeId> {
    let whole = Totals::new(sandbox.nodes());
    let mut order = in_order(sandbox.nodes(), draft, &whole, prices, movable.is_steered);
    if movable.is_steered {
        // No pod is moved on to a node that an autoscaler could remove as it is.
        order.sort_by_key(|id| sandbox.nodes().is_in_use(*id));
    }
    let mut left = Headroom::new(sandbox.nodes(), &scheduler.open, headroom);
    if movable.is_steered {
        scheduler.start_sampling();
    }
    // The search may move a pod twice, but the drains move it once, from where it is now.
    let draws = |id: &NodeId| movable.draws(sandbox.nodes().pods(*id));
    let (draws, mut targets) = (Vec::from_iter(order.iter().map(draws)), HashMap::default());
    for (done, (&node, draws)) in order.iter().zip(draws).enumerate() {
        progress(done, order.len());
        if let Some((pod, veto)) = draft.spent.excess(draws.iter().cloned()) {
            draft.keep(node, format!("pod {pod} {}", veto.reason));
            continue;
        }
        let place = scheduler.open.partition_point(|id| *id < node);
        scheduler.open.remove(place);
        let mut pods = moving_pods(sandbox.nodes(), node);
        whole.sort_largest_first(&mut pods);
        let empty_it = |sandbox: &mut Sandbox| {
            let mut after = left.without(sandbox.nodes(), node);
            let moved = movable.move_pods(sandbox, &mut scheduler, &pods);
            let moved = moved.map_err(|(pod, why)| format!("pod {pod} {why}"))?;
            moved.iter().for_each(|it| after.add(sandbox.nodes(), it));
            match after.short_of(&left) {
                Some(name) => Err(format!("less than {headroom}% of {name} would be free")),
                None => Ok((after, moved)),
            }
        };
        match sandbox.trying(empty_it, Result::is_ok) {
            Ok((after, moved)) => {
                draft.remove.push(node);
                draft.spent.add(draws.into_iter().map(|(_, draw)| draw));
                let target =
                    |it: &Assignment| Some((it.pod.uid.clone(), sandbox.nodes().id(&it.node)?));
                targets.extend(moved.iter().filter_map(target));
                left = after;
            }
            Err(why) => {
                scheduler.open.insert(place, node);
                draft.kept.insert(node, format!("without it {why}"));
            }
        }
    }
    targets
}
