//! Everything that waits, by workload and cause.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::new_nodes::notes_on_new_nodes;
use super::standing::{Hindrance, Standing, WaitKind};
use super::uncreated::survey_controllers;
use crate::engine::Fork;
use crate::framework::Cycle;
use crate::model::membership::{COMPLETION_INDEX, POD_INDEX, STATEFUL_POD_NAME};
use crate::model::{GangId, Pod, PodScheduled, Sym, WorkloadName};
use crate::planner::gang::Obstacle;
use crate::planner::{Attempt, Likeness};
use crate::sandbox::Sandbox;
use crate::sandbox::diagnosis::{FixSearch, Glance};

/// The search for a fix costs several times what the verdict does.
const MAX_FIXES: usize = 500;
const MAX_NOTES_ON_NODES: usize = 10;
/// Controllers give each of their pods another value for these.
const OWN_LABELS: [&str; 3] = [STATEFUL_POD_NAME, POD_INDEX, COMPLETION_INDEX];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Backlog {
    /// Most important first.
    pub workloads: Vec<WaitingWorkload>,
    pub notes: Vec<String>,
    pub kubernetes_version: String,
}

#[derive(Serialize)]
pub struct WaitingWorkload {
    pub name: String,
    /// Its pods that have no node or do not exist yet.
    pub pending: usize,
    pub priority: i32,
    pub since: Option<Timestamp>,
    pub causes: Vec<WaitCause>,
}

#[derive(Serialize)]
pub struct WaitCause {
    pub kind: WaitKind,
    pub pending: usize,
    pub summary: String,
    pub reasons: Vec<String>,
    pub fix: Option<String>,
    /// The pod that has waited longest, and its condition.
    pub pod: Option<String>,
    pub condition: Option<PodScheduled>,
    #[serde(skip)]
    example: Option<Arc<Pod>>,
}

impl WaitCause {
    fn new(Hindrance { kind, summary, fix }: Hindrance) -> Self {
        Self {
            kind,
            pending: 0,
            summary,
            reasons: Vec::new(),
            fix,
            pod: None,
            condition: None,
            example: None,
        }
    }

    /// Pods with equal keys share a cause. A pod's own claims are named after it, so its name is
    /// left out.
    fn key(&self, pod: &Pod) -> String {
        let text = match self.kind {
            WaitKind::NoNodeFits if !self.reasons.is_empty() => self.reasons.join(", "),
            _ => self.summary.clone(),
        };
        let has_claims = !pod.spec.volumes.is_empty() || !pod.spec.device_claims.is_empty();
        match has_claims {
            true => text.replace(&*pod.name, ""),
            false => text,
        }
    }
}

/// Judges pods that are alike, and each gang, only once.
struct CauseFinder<'a> {
    fork: &'a mut Fork,
    gangs: HashMap<GangId, Option<Obstacle>>,
    known: HashMap<Likeness, Arc<Glance>>,
    now: Timestamp,
}

impl CauseFinder<'_> {
    fn likeness(&self, pod: &Pod) -> Likeness {
        let (mut plain, mut labels) = (pod.clone(), pod.labels.iter().as_slice().to_vec());
        labels.retain(|(key, _)| !OWN_LABELS.contains(&key.as_str()));
        plain.labels = labels.into_iter().collect();
        let cycle = Cycle {
            cluster: &self.fork.cluster,
            pod: &plain,
            now: self.now,
        };
        Likeness::new(self.fork.settings.profile_for(pod), cycle)
    }

    fn glance(&mut self, pod: &Pod) -> Arc<Glance> {
        let likeness = self.likeness(pod);
        // A nominated pod has room of its own.
        let is_typical = self.fork.cluster.nomination(&pod.uid).is_none();
        let mut glance = || {
            let at_all = |it: Attempt| Glance::at(it, it.nodes().ids().collect(), 0);
            let found = self.fork.attempt(pod, self.now, at_all);
            Arc::new(found.unwrap_or_else(Glance::from))
        };
        match is_typical {
            true => self.known.entry(likeness).or_insert_with(glance).clone(),
            false => glance(),
        }
    }

    fn of_gang(&mut self, pod: &Pod) -> Option<Hindrance> {
        let id = self.fork.settings.gang_of(pod)?.clone();
        let plan = || super::gang::plan(self.fork, pod, self.now)?.err();
        let obstacle = self.gangs.entry(id).or_insert_with(plan).as_ref()?;
        Some(WaitKind::GroupWaits.because(obstacle.detail(), obstacle.fix()))
    }

    fn cause(&mut self, pod: &Arc<Pod>) -> WaitCause {
        let (settings, mut reasons) = (self.fork.settings.clone(), Vec::new());
        let standing = Standing::new(pod, &settings, self.now);
        let hindrance = standing.before_any_node().or_else(|| self.of_gang(pod));
        let hindrance = hindrance.unwrap_or_else(|| match &*self.glance(pod) {
            glance if glance.fits => standing.despite_fitting(),
            glance => {
                reasons.clone_from(&glance.reasons);
                WaitKind::NoNodeFits.because(&glance.summary, "")
            }
        });
        WaitCause {
            reasons,
            condition: standing.state.condition,
            example: Some(pod.clone()),
            ..WaitCause::new(hindrance)
        }
    }

    fn fix(&mut self, pod: &Pod) -> Option<String> {
        let search = FixSearch::new(self.fork, pod, self.now)?;
        Some(search.first()?.changes.join(", and "))
    }
}

/// Pods without a controller share a row where they share a namespace and a cause.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Row {
    Workload(WorkloadName),
    Loose(Sym, String),
}

#[derive(Default)]
struct Tally {
    priority: Option<i32>,
    since: Option<Timestamp>,
    causes: BTreeMap<String, WaitCause>,
}

impl Tally {
    fn add(&mut self, key: String, cause: WaitCause, pods: usize) {
        self.causes.entry(key).or_insert(cause).pending += pods;
    }

    fn finish(self, row: Row) -> WaitingWorkload {
        let mut causes: Vec<_> = self.causes.into_values().collect();
        causes.sort_by_key(|cause| Reverse(cause.pending));
        for cause in &mut causes {
            cause.pod = cause.example.as_ref().map(ToString::to_string);
        }
        let pending = causes.iter().map(|cause| cause.pending).sum();
        let first = causes[0].pod.as_deref().unwrap_or_default();
        let name = match row {
            Row::Workload(name) => name.to_string(),
            Row::Loose(..) if pending == 1 => format!("Pod {first}"),
            Row::Loose(..) => format!("Pod {first} and {} more", pending - 1),
        };
        WaitingWorkload {
            name,
            pending,
            priority: self.priority.unwrap_or(0),
            since: self.since,
            causes,
        }
    }
}

/// `namespace` is `None` for all of them.
pub fn list_waiting(sandbox: &mut Sandbox, namespace: Option<&str>) -> Backlog {
    let (owners, uncreated) = survey_controllers(sandbox.inventory);
    let (fork, now) = (&mut sandbox.fork, sandbox.now);
    let is_wanted = |own: &Sym| namespace.is_none_or(|wanted| wanted == own.as_str());
    let waits = |pod: &&Arc<Pod>| {
        pod.node_name.is_none() && !pod.status.terminating && is_wanted(&pod.namespace)
    };
    let mut pods: Vec<_> = fork.cluster.pods().filter(waits).cloned().collect();
    pods.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
    let kubernetes_version = fork.settings.features.release.to_string();
    let mut finder = CauseFinder {
        fork,
        known: HashMap::default(),
        gangs: HashMap::default(),
        now,
    };

    let mut rows = BTreeMap::<Row, Tally>::new();
    for pod in &pods {
        let cause = finder.cause(pod);
        let key = cause.key(pod);
        let row = match pod.controller {
            Some(_) => Row::Workload(owners.of(pod)),
            None => Row::Loose(pod.namespace.clone(), key.clone()),
        };
        let tally = rows.entry(row).or_default();
        tally.priority = tally.priority.max(Some(pod.spec.priority));
        tally.since = tally.since.or(pod.created);
        tally.add(key, cause, 1);
    }
    for one in uncreated {
        if is_wanted(&one.controller.namespace) {
            let cause = WaitCause::new(WaitKind::NotCreated.because(&one.message, &one.fix()));
            let tally = rows.entry(Row::Workload(owners.above(one.controller.clone())));
            tally.or_default().add(one.fix(), cause, one.missing);
        }
    }
    let mut workloads = Vec::from_iter(rows.into_iter().map(|(row, tally)| tally.finish(row)));
    workloads.sort_by_key(|it| {
        let since = it.since.unwrap_or(Timestamp::MAX);
        (Reverse((it.priority, it.pending)), since)
    });

    let causes = workloads.iter_mut().flat_map(|it| &mut it.causes);
    let mut unfixed = causes.filter(|cause| cause.kind == WaitKind::NoNodeFits);
    for cause in unfixed.by_ref().take(MAX_FIXES) {
        let fix = cause.example.as_ref().and_then(|pod| finder.fix(pod));
        cause.fix = fix.or_else(|| Some(general_advice(&cause.summary).to_owned()));
    }
    let note = format!(
        "Fixes were sought for the first {MAX_FIXES} causes; `explain POD` finds any other's."
    );
    let mut notes = Vec::from_iter(unfixed.next().map(|_| note));
    let placeholders = sandbox.inventory.placeholders();
    let on_new_nodes = notes_on_new_nodes(Cow::Borrowed(&sandbox.fork), &pods, &placeholders, now);
    notes.extend(on_new_nodes.into_iter().take(MAX_NOTES_ON_NODES));
    Backlog {
        workloads,
        notes,
        kubernetes_version,
    }
}

/// Where no change to the pod's own requests, selectors or tolerations is enough.
fn general_advice(summary: &str) -> &'static str {
    let says = |words| summary.to_lowercase().contains(words);
    if says("volume") || says("storage") {
        "create or mend the pod's PersistentVolumeClaims and their volumes; `kubectl describe pvc` shows their state"
    } else if says("claim") || says("device") {
        "create the pod's ResourceClaims, or add or free the devices that they ask for"
    } else {
        "add a node that suits the pod, or free one"
    }
}
