//! How many more nodes of one kind would let everything fit.

use serde::Serialize;

use super::report::Simulation;

/// As many as Kubernetes supports in one cluster.
const MOST_NODES: usize = 5000;

#[derive(Serialize)]
pub struct NeededNodes {
    pub like: String,
    /// `None` if no number would do.
    pub count: Option<usize>,
}

/// `without` is the result with no further node, and `passes_with` runs it again with so many.
pub fn fewest_nodes(
    without: &Simulation,
    only_input: bool,
    mut passes_with: impl FnMut(usize) -> anyhow::Result<bool>,
) -> anyhow::Result<Option<usize>> {
    if without.passes(only_input) {
        return Ok(Some(0));
    }
    // Beyond this each pod could have a node to itself, and still have one after the loss of another.
    let losses = without.losses.iter().flat_map(|it| &it.results);
    let wanted: usize = without.workloads.iter().map(|it| it.wanted).sum();
    let most = wanted + losses.map(|it| it.left_over + 1).max().unwrap_or(0);
    let most = most.min(MOST_NODES);
    let (mut too_few, mut enough) = (0, 1);
    while !passes_with(enough)? {
        if enough >= most {
            return Ok(None);
        }
        (too_few, enough) = (enough, most.min(2 * enough));
    }
    while enough - too_few > 1 {
        match too_few.midpoint(enough) {
            count if passes_with(count)? => enough = count,
            count => too_few = count,
        }
    }
    Ok(Some(enough))
}
