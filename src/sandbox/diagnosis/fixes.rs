//! The smallest changes that let a pod fit. Each is found and checked by running the filters.

use std::borrow::Cow;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::room::place_in_turn;
use super::spelling::respellings;
use super::survey::{Miss, nearest_misses};
use crate::cluster::{Cluster, NodeId, NodeQuery, Nodes};
use crate::engine::{Fork, Settings};
use crate::framework::Profile;
use crate::framework::change::{self, Change};
use crate::model::json::remove;
use crate::model::{CORDON, Defaults, Node, Pod, Sym, decode};
use crate::planner::attempt;

const MAX_FIXES: usize = 5;
const MAX_CHANGES_TRIED: usize = 64;

/// Changes that together let the pod fit, and of which none can be left out.
#[derive(Deserialize, Serialize)]
pub struct Fix {
    pub changes: Vec<String>,
    /// Where it then fits.
    pub nodes: Vec<Sym>,
    /// Set if other pods wait with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helps: Option<Helps>,
}

/// How many of the pods that wait together start once all have had the changes.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Helps {
    pub pods: usize,
    pub of: usize,
}

pub struct FixSearch<'a> {
    fork: &'a mut Fork,
    pod: &'a Pod,
    /// The pod's JSON, to which the changes are made.
    document: Value,
    /// The pod and those that wait with it, or none.
    waiting: &'a [Arc<Pod>],
    /// Those that take pods, by their names. `None` for all.
    open: Option<&'a dyn Fn(&Sym) -> bool>,
    /// The LimitRanges, which may forbid a lower request.
    defaults: Option<&'a Defaults>,
    now: Timestamp,
}

/// Changes, and the nodes on which the pod then fits.
type Repair = (Vec<Change>, Vec<Sym>);

impl<'a> FixSearch<'a> {
    /// `None` for a pod whose JSON was not kept.
    pub fn new(
        fork: &'a mut Fork,
        pod: &'a Pod,
        waiting: &'a [Arc<Pod>],
        now: Timestamp,
    ) -> Option<Self> {
        Some(Self {
            fork,
            pod,
            document: Self::document_of(pod)?,
            waiting,
            open: None,
            defaults: None,
            now,
        })
    }

    pub fn within(self, defaults: Option<&'a Defaults>) -> Self {
        Self { defaults, ..self }
    }

    pub fn only_on(self, open: &'a dyn Fn(&Sym) -> bool) -> Self {
        Self {
            open: Some(open),
            ..self
        }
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
        let mut found = Vec::from_iter(self.respelling());
        found.extend(misses.into_iter().filter_map(|it| self.fix_for(it)));
        found.sort_by_key(|(changes, _)| changes.len());
        let (mut fixes, mut kept) = (Vec::new(), Vec::<Vec<String>>::new());
        for (changes, nodes) in found {
            let own = Vec::from_iter(changes.iter().map(Change::to_string));
            let is_part = |other: &Vec<String>| other.iter().all(|one| own.contains(one));
            if fixes.len() < MAX_FIXES && !kept.iter().any(is_part) {
                kept.push(own);
                fixes.push(self.for_all((changes, nodes)));
            }
        }
        fixes.dedup_by(|one, other| one.changes == other.changes);
        fixes
    }

    /// That of the nearest node that has one.
    pub fn first(mut self) -> Option<Fix> {
        let found = self.respelling().or_else(|| {
            let misses =
                (self.fork).attempt(self.pod, self.now, |it| nearest_misses(it, &self.document));
            misses.into_iter().find_map(|miss| self.fix_for(miss))
        });
        Some(self.for_all(found?))
    }

    /// For a pod whose selectors match no node at all.
    fn respelling(&mut self) -> Option<Repair> {
        let (nodes, wanted) = (
            self.fork.cluster.nodes(),
            &self.pod.spec.node_affinity.required,
        );
        if !nodes
            .matching(&NodeQuery::Selection(wanted.clone()))
            .is_clear()
        {
            return None;
        }
        let changes = Some(respellings(nodes, &self.document)).filter(|it| !it.is_empty())?;
        if let Some(nodes) = self.fitting(&changes, None) {
            return Some((changes, nodes));
        }
        // The nodes that it means have something else against it.
        let document = change::apply(&self.document, &changes);
        let pod = pod_of(&document)?;
        let misses = (self.fork).attempt(&pod, self.now, |it| nearest_misses(it, &document));
        misses.into_iter().find_map(|mut miss| {
            miss.changes.retain(
                |it| !matches!(it, Change::Edit { pointer, .. } if pointer.contains("/node")),
            );
            miss.changes.splice(..0, changes.iter().cloned());
            self.fix_for(miss)
        })
    }

    /// Makes every change that might help, then takes back each that the node can do without.
    fn fix_for(&mut self, Miss { node, mut changes }: Miss) -> Option<Repair> {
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
        let nodes = self.fitting(&changes, is_for_one_node(&changes).then_some(&node))?;
        (!changes.is_empty()).then_some((changes, nodes))
    }

    fn for_all(&mut self, (mut changes, nodes): Repair) -> Fix {
        let of = self.waiting.len();
        let only = is_for_one_node(&changes).then_some(&nodes[..]);
        let mut pods = if of > 1 {
            self.helped(&changes, only)
        } else {
            of
        };
        if pods < of
            && self.pod.belongs_to_node()
            && let Some(lower) = self.lowered_for_all(&changes)
        {
            (changes, pods) = (lower, of);
        }
        Fix {
            changes: changes.iter().map(Change::to_string).collect(),
            nodes,
            helps: (of > 1).then_some(Helps { pods, of }),
        }
    }

    /// No further node helps a DaemonSet, so its amounts must suit the fullest.
    fn lowered_for_all(&mut self, changes: &[Change]) -> Option<Vec<Change>> {
        let lowered = |thousandths| {
            let one = |it: &Change| {
                it.lowered_further(thousandths)
                    .unwrap_or_else(|| it.clone())
            };
            Vec::from_iter(changes.iter().map(one))
        };
        let (mut enough, mut too_much) = (0, 1000);
        while too_much - enough > 1 {
            match i64::midpoint(enough, too_much) {
                share if self.helped(&lowered(share), None) == self.waiting.len() => enough = share,
                share => too_much = share,
            }
        }
        (enough > 0).then(|| lowered(enough))
    }

    /// How many of the waiting pods find a node with these changes, among all or `only` some.
    fn helped(&mut self, changes: &[Change], only: Option<&[Sym]>) -> usize {
        // Replicas share their spec, so the changes are made once for all of them.
        let mut changed = HashMap::default();
        let change = |pod: &Arc<Pod>| {
            let model = changed
                .entry((pod.spec.clone(), pod.labels.clone()))
                .or_insert_with(|| {
                    let own = Self::document_of(pod);
                    pod_of(&change::apply(
                        own.as_ref().unwrap_or(&self.document),
                        changes,
                    ))
                });
            Some(Arc::new(Pod {
                uid: pod.uid.clone(),
                name: pod.name.clone(),
                ..model.clone()?
            }))
        };
        let pods = Vec::from_iter(self.waiting.iter().filter_map(change));
        let (all, mut cluster) = (pods.len(), self.fork.cluster.transaction());
        let profile = change_cluster(&mut cluster, &self.fork.settings, self.pod, changes);
        let nodes = candidates(cluster.nodes(), only, self.open);
        all - place_in_turn(&mut cluster, &profile, pods, &nodes, self.now).len()
    }

    /// The nodes on which the pod fits after `changes`, of all or of `only` one; `None` for none.
    fn fitting(&mut self, changes: &[Change], only: Option<&Sym>) -> Option<Vec<Sym>> {
        let changed = change::apply(&self.document, changes);
        let mut pod = pod_of(&changed)?;
        pod.uid = self.pod.uid.clone();
        let is_refused = |it: &Value| {
            self.defaults
                .is_some_and(|bounds| bounds.check_pod_bounds(it, &pod).is_err())
        };
        let lowers = changes.iter().any(|it| matches!(it, Change::Lower(_)));
        if lowers && is_refused(&changed) && !is_refused(&self.document) {
            return None;
        }
        let mut cluster = self.fork.cluster.transaction();
        let profile = change_cluster(&mut cluster, &self.fork.settings, &pod, changes);
        attempt(&mut cluster, &profile, &pod, self.now, |attempt| {
            let (nodes, only) = (attempt.nodes(), only.map(std::slice::from_ref));
            let feasible = attempt.feasible(candidates(nodes, only, self.open)).ok()?;
            let mut names = Vec::from_iter(feasible.iter().map(|&id| nodes.name(id).clone()));
            names.sort();
            Some(names).filter(|it| !it.is_empty())
        })
    }
}

fn is_for_one_node(changes: &[Change]) -> bool {
    (changes.iter()).any(|it| matches!(it, Change::Satisfy { .. }))
}

fn candidates(
    nodes: &Nodes,
    only: Option<&[Sym]>,
    open: Option<&dyn Fn(&Sym) -> bool>,
) -> Vec<NodeId> {
    let mut ids: Vec<_> = match only {
        Some(names) => names.iter().filter_map(|it| nodes.id(it)).collect(),
        None => nodes.ids().collect(),
    };
    ids.retain(|id| open.is_none_or(|is_open| is_open(nodes.name(*id))));
    ids
}

fn pod_of(document: &Value) -> Option<Pod> {
    Pod::from_json(&document.to_string()).ok()
}

/// Makes the changes that are not to the pod, and returns the profile to judge by.
fn change_cluster<'s>(
    cluster: &mut Cluster,
    settings: &'s Settings,
    pod: &Pod,
    changes: &[Change],
) -> Cow<'s, Profile> {
    let mut profile = Cow::Borrowed(settings.profile_for(pod));
    for change in changes {
        match change {
            Change::Uncordon(name) => {
                let node = cluster.nodes().named(name);
                if let Some(mut node) = node.map(|it| without_taint(it, CORDON)) {
                    node.unschedulable = false;
                    cluster.apply(Arc::new(node).into());
                }
            }
            Change::Recover { taint, .. } => {
                let nodes = cluster.nodes().iter().map(|(_, node)| node);
                let tainted = nodes.filter(|it| it.taints.iter().any(|it| it.key == *taint));
                for node in Vec::from_iter(tainted.map(|it| without_taint(it, taint))) {
                    cluster.apply(Arc::new(node).into());
                }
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
    profile
}

fn without_taint(node: &Node, key: &str) -> Node {
    let mut node = node.clone();
    node.taints.retain(|taint| taint.key.as_str() != key);
    node
}
