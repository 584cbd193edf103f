//! How many more nodes of one kind would let everything fit.

use serde::Serialize;

use super::report::Simulation;
use crate::sandbox::{MOST_NEW_NODES, fewest};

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
    passes_with: impl FnMut(usize) -> anyhow::Result<bool>,
) -> anyhow::Result<Option<usize>> {
    if without.passes(only_input) {
        return Ok(Some(0));
    }
    // Beyond this each pod could have a node to itself, and still have one after the loss of another.
    let losses = without.losses.iter().flat_map(|it| &it.results);
    let wanted: usize = without.workloads.iter().map(|it| it.wanted).sum();
    let most = wanted + losses.map(|it| it.left_over + 1).max().unwrap_or(0);
    fewest(most.min(MOST_NEW_NODES), passes_with)
}
