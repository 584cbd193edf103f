//! The result of `consolidate`, in the shape of its JSON.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::model::Sym;
use crate::sandbox::usage::{NodeUse, Total};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Consolidation {
    /// In the order in which to drain them.
    pub remove: Vec<Sym>,
    /// As in the last replay.
    pub moves: Vec<Move>,
    pub kept: Vec<KeptNode>,
    /// Those of `remove` whose drain needs `--delete-emptydir-data`.
    pub with_empty_dirs: BTreeSet<Sym>,
    /// The sum of all nodes' prices, and of those that go.
    pub price: Option<Price>,
    pub replays: usize,
    pub usage: Vec<Total>,
    pub notes: Vec<String>,
    pub kubernetes_version: String,
    #[serde(skip)]
    pub nodes: Vec<NodeUse>,
}

#[derive(Serialize)]
pub struct Move {
    pub pod: String,
    pub from: Sym,
    pub to: Sym,
}

#[derive(Serialize)]
pub struct KeptNode {
    pub node: Sym,
    pub reason: String,
}

#[derive(Serialize)]
pub struct Price {
    pub before: f64,
    pub saved: f64,
}
