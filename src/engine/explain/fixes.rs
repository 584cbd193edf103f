//! The smallest changes that let a pod fit. Each is found and checked by running the filters.

use std::sync::Arc;

use foldhash::HashSet;
use serde_json::Value;

use super::changes::{self, CORDON, Change};
use super::report::Fix;
use super::{Inquiry, NodeReport};
use crate::framework::{Filters, Scope};
use crate::model::{Node, Pod, Sym};

const MAX_FIXES: usize = 5;
const MAX_NODES_TRIED: usize = 16;
const MAX_CHANGES_TRIED: usize = 64;

/// `nodes` has the nearest miss first.
pub(super) fn find(inquiry: &Inquiry, document: &Value, nodes: &[NodeReport]) -> Vec<Fix> {
    let mut seen = HashSet::default();
    let unlike = nodes.iter().filter(|node| seen.insert(kind_of_miss(node)));
    let mut found: Vec<_> = unlike
        .take(MAX_NODES_TRIED)
        .filter_map(|node| fix_for(inquiry, document, node))
        .collect();
    found.sort_by_key(|fix| fix.changes.len());
    let mut fixes: Vec<Fix> = Vec::new();
    for fix in found {
        let is_part = |smaller: &Fix| smaller.changes.iter().all(|one| fix.changes.contains(one));
        if fixes.len() < MAX_FIXES && !fixes.iter().any(is_part) {
            fixes.push(fix);
        }
    }
    fixes
}

/// Nodes that are alike in this call for the same changes, and the nearest for the smallest.
fn kind_of_miss(node: &NodeReport) -> Vec<&str> {
    let kinds = node.reasons.iter().map(|one| match &*one.plugin {
        "TaintToleration" | "NodeAffinity" => one.detail.as_str(),
        _ => &one.reason,
    });
    kinds.collect()
}

/// Makes every change that might help, then takes back each that the node can do without.
fn fix_for(inquiry: &Inquiry, document: &Value, node: &NodeReport) -> Option<Fix> {
    let mut changes = inquiry.look(|_, cycle| changes::candidates(cycle, document, node));
    changes.truncate(MAX_CHANGES_TRIED);
    let opens_node =
        |changes: &[Change]| !trial(inquiry, document, changes, Some(&node.name)).is_empty();
    if !opens_node(&changes) {
        return None;
    }
    for index in (0..changes.len()).rev() {
        let change = changes.remove(index);
        if !opens_node(&changes) {
            changes.insert(index, change);
        }
    }
    let mut nodes = trial(inquiry, document, &changes, None);
    nodes.sort();
    // Either can be empty if the cluster has changed meanwhile.
    (!changes.is_empty() && !nodes.is_empty()).then(|| Fix {
        changes: changes.iter().map(Change::to_string).collect(),
        nodes,
    })
}

/// The nodes on which the pod fits after `changes`, of all or of `only` one.
fn trial(inquiry: &Inquiry, document: &Value, changes: &[Change], only: Option<&Sym>) -> Vec<Sym> {
    let Ok(mut pod) = Pod::from_json(&changes::apply(document, changes).to_string()) else {
        return Vec::new();
    };
    pod.uid = inquiry.pod.uid.clone();
    let mut engine = inquiry.engine.lock();
    let nodes = engine.cluster.nodes();
    let uncordoned = changes.iter().filter_map(|change| match change {
        Change::Uncordon(name) => Some(uncordoned(nodes.get(nodes.id(name)?)?)),
        _ => None,
    });
    let uncordoned: Vec<_> = uncordoned.collect();
    let fitting = engine.with_nodes(&uncordoned, |engine| {
        engine.look(&pod, inquiry.now, |profile, cycle| {
            let nodes = cycle.cluster.nodes();
            let candidates = match only {
                Some(name) => vec![nodes.id(name)?],
                None => nodes.ids().collect(),
            };
            let filters = Filters::new(profile, cycle, Scope::Everything).ok()?;
            let feasible = filters.screen(candidates).ok()?.feasible;
            Some(feasible.iter().map(|&id| nodes.name(id).clone()).collect())
        })
    });
    fitting.unwrap_or_default()
}

fn uncordoned(node: &Node) -> Arc<Node> {
    let mut node = node.clone();
    node.unschedulable = false;
    node.taints.retain(|taint| taint.key.as_str() != CORDON);
    Arc::new(node)
}
