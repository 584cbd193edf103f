//! A first plan: taking away one node after another, for as long as its pods fit on the rest.

use super::draft::{Draft, move_pods, moving_pods};
use super::sizes::{Headroom, Prices, Totals};
use crate::cluster::{NodeId, Nodes};
use crate::sandbox::{OnProgress, Sandbox, Scheduler};

/// Those that cost most for what they give come first, and of like nodes the emptiest.
fn in_order(nodes: &Nodes, draft: &Draft, totals: &Totals, prices: &Prices) -> Vec<NodeId> {
    let merit = |id: NodeId| {
        let value = totals.size_of_node(nodes, id) / prices.of[id.index()].max(f64::MIN_POSITIVE);
        let load: f64 = nodes.pods(id).iter().map(|it| totals.size_of_pod(it)).sum();
        // In steps of about 5%, since nodes of one type differ by a few kilobytes.
        ((20.0 * value.ln()).round(), load, id)
    };
    let undecided = nodes.ids().filter(|id| !draft.kept.contains_key(id));
    let mut ranked: Vec<_> = undecided.map(merit).collect();
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    ranked.into_iter().map(|(.., id)| id).collect()
}

/// Gives each node that `draft` does not keep yet its place in `remove` or in `kept`.
pub fn first_plan(
    sandbox: &mut Sandbox,
    draft: &mut Draft,
    prices: &Prices,
    headroom: u8,
    progress: OnProgress,
) {
    let whole = Totals::new(sandbox.nodes());
    let order = in_order(sandbox.nodes(), draft, &whole, prices);
    let mut open = Vec::from_iter(sandbox.nodes().ids());
    let mut left = Headroom::new(sandbox.nodes(), &open, headroom);
    for (done, &node) in order.iter().enumerate() {
        progress(done, order.len());
        let others = open.iter().copied().filter(|id| *id != node);
        let mut scheduler = Scheduler::new(others.collect(), sandbox.now);
        let mut pods = moving_pods(sandbox.nodes(), node);
        pods.sort_by(|a, b| whole.size_of_pod(b).total_cmp(&whole.size_of_pod(a)));
        let empty_it = |sandbox: &mut Sandbox| {
            move_pods(sandbox, &mut scheduler, &pods).map_err(|(pod, why)| {
                format!("pod {pod} would fit on no node that stays: {why}")
            })?;
            let after = Headroom::new(sandbox.nodes(), &scheduler.open, headroom);
            match after.short_of(&left) {
                Some(name) => Err(format!("less than {headroom}% of {name} would be free")),
                None => Ok(after),
            }
        };
        match sandbox.trying(empty_it, Result::is_ok) {
            Ok(after) => {
                draft.remove.push(node);
                (left, open) = (after, scheduler.open);
            }
            Err(why) => drop(draft.kept.insert(node, format!("without it {why}"))),
        }
    }
}
