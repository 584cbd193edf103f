//! The smallest changes that let a pod fit. Each is found and checked by running the filters.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::report::Fix;
use crate::engine::Fork;
use crate::framework::change::{self, Change};
use crate::model::{CORDON, Node, Pod, Sym};
use crate::planner::attempt;

const MAX_FIXES: usize = 5;
const MAX_CHANGES_TRIED: usize = 64;

/// A node that rejects the pod, with all that its plugins suggest.
pub struct Miss {
    pub node: Sym,
    pub changes: Vec<Change>,
}

struct Trials<'a> {
    fork: &'a mut Fork,
    pod: &'a Pod,
    document: &'a Value,
    now: Timestamp,
}

/// `misses` has the nearest first.
pub(super) fn find(
    fork: &mut Fork,
    pod: &Pod,
    document: &Value,
    misses: Vec<Miss>,
    now: Timestamp,
) -> Vec<Fix> {
    let mut trials = Trials {
        fork,
        pod,
        document,
        now,
    };
    let mut found: Vec<_> = misses
        .into_iter()
        .filter_map(|miss| trials.fix_for(miss))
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

/// That of the nearest node that has one.
pub(super) fn first(
    fork: &mut Fork,
    pod: &Pod,
    document: &Value,
    misses: Vec<Miss>,
    now: Timestamp,
) -> Option<Fix> {
    let mut trials = Trials {
        fork,
        pod,
        document,
        now,
    };
    misses.into_iter().find_map(|miss| trials.fix_for(miss))
}

impl Trials<'_> {
    /// Makes every change that might help, then takes back each that the node can do without.
    fn fix_for(&mut self, Miss { node, mut changes }: Miss) -> Option<Fix> {
        changes.truncate(MAX_CHANGES_TRIED);
        let mut opens_node = |changes: &[Change]| self.fitting(changes, Some(&node)).is_some();
        if !opens_node(&changes) {
            return None;
        }
        for index in (0..changes.len()).rev() {
            let change = changes.remove(index);
            if !opens_node(&changes) {
                changes.insert(index, change);
            }
        }
        let is_for_one_node = changes
            .iter()
            .any(|it| matches!(it, Change::Satisfy { .. }));
        let mut nodes = self
            .fitting(&changes, is_for_one_node.then_some(&node))
            .filter(|_| !changes.is_empty())?;
        nodes.sort();
        Some(Fix {
            changes: changes.iter().map(Change::to_string).collect(),
            nodes,
        })
    }

    /// The nodes on which the pod fits after `changes`, of all or of `only` one; `None` for none.
    fn fitting(&mut self, changes: &[Change], only: Option<&Sym>) -> Option<Vec<Sym>> {
        let mut pod = Pod::from_json(&change::apply(self.document, changes).to_string()).ok()?;
        pod.uid = self.pod.uid.clone();
        let mut cluster = self.fork.cluster.transaction();
        let mut profile = Cow::Borrowed(self.fork.settings.profile_for(&pod));
        for change in changes {
            match change {
                Change::Uncordon(name) => {
                    let node = uncordoned(cluster.nodes().get(cluster.nodes().id(name)?)?);
                    cluster.apply(node.into());
                }
                Change::Amend { key, edit, .. } => {
                    if let Some(mut object) = cluster.object(key) {
                        edit(&mut object.body);
                        cluster.apply(object);
                    }
                }
                Change::Satisfy { plugin, .. } => {
                    profile = Cow::Owned(profile.keeping_filters(|it| it.name != *plugin))
                }
                Change::Lower { .. } | Change::Tolerate(_) | Change::Edit { .. } => {}
            }
        }
        attempt(&mut cluster, &profile, &pod, self.now, |attempt| {
            let nodes = attempt.nodes();
            let candidates = match only {
                Some(name) => vec![nodes.id(name)?],
                None => nodes.ids().collect(),
            };
            let feasible = attempt.feasible(candidates).ok()?;
            let names = feasible.iter().map(|&id| nodes.name(id).clone());
            (!feasible.is_empty()).then(|| names.collect())
        })
    }
}

fn uncordoned(node: &Node) -> Arc<Node> {
    let mut node = node.clone();
    node.unschedulable = false;
    node.taints.retain(|taint| taint.key.as_str() != CORDON);
    Arc::new(node)
}
