//! The smallest changes that let a pod fit. Each is found and checked by running the filters.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::survey::{Miss, nearest_misses};
use crate::engine::Fork;
use crate::framework::change::{self, Change};
use crate::model::json::remove;
use crate::model::{CORDON, Node, Pod, Sym, decode};
use crate::planner::attempt;

const MAX_FIXES: usize = 5;
const MAX_CHANGES_TRIED: usize = 64;

/// Changes that together let the pod fit, and of which none can be left out.
#[derive(Deserialize, Serialize)]
pub struct Fix {
    pub changes: Vec<String>,
    /// Where it then fits.
    pub nodes: Vec<Sym>,
}

pub struct FixSearch<'a> {
    fork: &'a mut Fork,
    pod: &'a Pod,
    /// The pod's JSON, to which the changes are made.
    document: Value,
    now: Timestamp,
}

impl<'a> FixSearch<'a> {
    /// `None` for a pod whose JSON was not kept.
    pub fn new(fork: &'a mut Fork, pod: &'a Pod, now: Timestamp) -> Option<Self> {
        Some(Self {
            fork,
            pod,
            document: Self::document_of(pod)?,
            now,
        })
    }

    /// The JSON of a pod that has left its node, or is judged as if it had, still names that node.
    pub fn document_of(pod: &Pod) -> Option<Value> {
        let mut document = decode(pod.document.as_deref()?).ok()?;
        if pod.node_name.is_none() {
            remove(&mut document, "/spec", &["nodeName"]);
        }
        Some(document)
    }

    /// The smallest few, none of which contains another. `misses` has the nearest first.
    pub fn among(mut self, misses: Vec<Miss>) -> Vec<Fix> {
        let mut found = Vec::from_iter(misses.into_iter().filter_map(|it| self.fix_for(it)));
        found.sort_by_key(|fix| fix.changes.len());
        let mut fixes: Vec<Fix> = Vec::new();
        for fix in found {
            let is_part = |other: &Fix| other.changes.iter().all(|one| fix.changes.contains(one));
            if fixes.len() < MAX_FIXES && !fixes.iter().any(is_part) {
                fixes.push(fix);
            }
        }
        fixes
    }

    /// That of the nearest node that has one.
    pub fn first(mut self) -> Option<Fix> {
        let misses = self
            .fork
            .attempt(self.pod, self.now, |it| nearest_misses(it, &self.document));
        misses.into_iter().find_map(|miss| self.fix_for(miss))
    }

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
        let is_for_one_node = (changes.iter()).any(|it| matches!(it, Change::Satisfy { .. }));
        let nodes = self.fitting(&changes, is_for_one_node.then_some(&node));
        let mut nodes = nodes.filter(|_| !changes.is_empty())?;
        nodes.sort();
        Some(Fix {
            changes: changes.iter().map(Change::to_string).collect(),
            nodes,
        })
    }

    /// The nodes on which the pod fits after `changes`, of all or of `only` one; `None` for none.
    fn fitting(&mut self, changes: &[Change], only: Option<&Sym>) -> Option<Vec<Sym>> {
        let mut pod = Pod::from_json(&change::apply(&self.document, changes).to_string()).ok()?;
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
                Change::Lower(_) | Change::Tolerate(_) | Change::Edit { .. } => {}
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
