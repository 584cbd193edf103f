//! Everything that waits, by workload and cause.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::claims::take_claims;
use super::more_nodes::{MoreNodes, more_nodes};
use super::new_nodes::notes_on_new_nodes;
use super::pending::pending_pods;
use super::standing::{Hindrance, Standing, WaitKind};
use super::uncreated::survey_controllers;
use crate::engine::Fork;
use crate::framework::Cycle;
use crate::model::membership::{COMPLETION_INDEX, POD_INDEX, STATEFUL_POD_NAME};
use crate::model::{Defaults, GangId, Pod, PodScheduled, Sym, WorkloadName};
use crate::planner::gang::Obstacle;
use crate::planner::{Attempt, Likeness};
use crate::sandbox::diagnosis::{FixSearch, Glance, Helps, down_nodes_note};
use crate::sandbox::{ClaimControllers, Sandbox};

/// The search for a fix costs several times what the verdict does.
const MAX_FIXES: usize = 500;
/// Each search for nodes goes through all the cluster's objects.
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
    #[serde(skip_serializing_if = "Option::is_none")]
    pub helps: Option<Helps>,
    #[serde(rename = "addNodes", skip_serializing_if = "Option::is_none")]
    pub add_nodes: Option<MoreNodes>,
    /// The pod that has waited longest, and its condition.
    pub pod: Option<String>,
    pub condition: Option<PodScheduled>,
    #[serde(skip)]
    pods: Vec<Arc<Pod>>,
    #[serde(skip)]
    provisioner: Option<Sym>,
}

impl WaitCause {
    fn new(
        Hindrance {
            kind,
            summary,
            fix,
            provisioner,
        }: Hindrance,
    ) -> Self {
        Self {
            kind,
            pending: 0,
            summary,
            reasons: Vec::new(),
            fix,
            helps: None,
            add_nodes: None,
            pod: None,
            condition: None,
            pods: Vec::new(),
            provisioner,
        }
    }

    /// Pods with equal keys share a cause. A pod's own claims are named after it, so the name of
    /// the pod that was `judged` is left out.
    fn key(&self, judged: &Pod) -> String {
        if let Some(provisioner) = &self.provisioner {
            return provisioner.to_string();
        }
        let text = match self.kind {
            WaitKind::NoNodeFits if !self.reasons.is_empty() => self.reasons.join(", "),
            _ => self.summary.clone(),
        };
        let has_claims = !judged.spec.volumes.is_empty() || !judged.spec.device_claims.is_empty();
        match has_claims {
            true => text.replace(&*judged.name, ""),
            false => text,
        }
    }
}

/// Judges pods that are alike, and each gang, only once.
struct CauseFinder<'a> {
    fork: &'a mut Fork,
    gangs: HashMap<GangId, Option<Obstacle>>,
    claims: &'a ClaimControllers,
    defaults: &'a Defaults,
    known: HashMap<(Likeness, String), (Arc<Glance>, Arc<Pod>)>,
    now: Timestamp,
}

impl CauseFinder<'_> {
    fn likeness(&self, pod: &Pod) -> (Likeness, String) {
        let (mut plain, mut labels) = (pod.clone(), pod.labels.iter().as_slice().to_vec());
        labels.retain(|(key, _)| !OWN_LABELS.contains(&key.as_str()));
        plain.labels = labels.into_iter().collect();
        let claims = take_claims(&self.fork.cluster, &mut plain);
        let cycle = Cycle {
            cluster: &self.fork.cluster,
            pod: &plain,
            now: self.now,
        };
        (
            Likeness::new(self.fork.settings.profile_for(pod), cycle),
            claims,
        )
    }

    /// With the pod that was judged: this one, or an earlier one like it.
    fn glance(&mut self, pod: &Arc<Pod>) -> (Arc<Glance>, Arc<Pod>) {
        let likeness = self.likeness(pod);
        // A nominated pod has room of its own.
        let is_typical = self.fork.cluster.nomination(&pod.uid).is_none();
        let mut glance = || {
            let at_all = |it: Attempt| Glance::at(it, it.nodes().ids().collect(), 0);
            let found = self.fork.attempt(pod, self.now, at_all);
            (Arc::new(found.unwrap_or_else(Glance::from)), pod.clone())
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

    /// With its key.
    fn cause(&mut self, pod: &Arc<Pod>) -> (String, WaitCause) {
        let standing = Standing::new(pod, self.fork, self.now);
        let (early, condition) = (standing.before_any_node(), standing.state.condition);
        let (mut reasons, mut judged) = (Vec::new(), pod.clone());
        let hindrance = early.or_else(|| self.of_gang(pod));
        let hindrance = hindrance.unwrap_or_else(|| match self.glance(pod) {
            (glance, _) if glance.fits => Standing::new(pod, self.fork, self.now).despite_fitting(),
            (glance, alike) => {
                judged = alike;
                reasons.clone_from(&glance.reasons);
                WaitKind::NoNodeFits.because(&glance.summary, "")
            }
        });
        let cause = WaitCause {
            reasons,
            condition,
            pods: vec![pod.clone()],
            ..WaitCause::new(hindrance)
        };
        (cause.key(&judged), cause)
    }

    fn add_fix(&mut self, cause: &mut WaitCause) {
        let Some(pod) = cause.pods.first() else {
            return;
        };
        let found = FixSearch::new(self.fork, pod, &cause.pods, self.now)
            .and_then(|it| it.within(Some(self.defaults)).first());
        let of_claims = || {
            let missing = self.claims.missing_template(&FixSearch::document_of(pod)?);
            let waiting = || Standing::new(pod, self.fork, self.now).unprovisioned();
            (missing.map(|it| format!("create the template. {it}")))
                .or_else(|| waiting().and_then(|it| Some(format!("{}. {}", it.fix?, it.summary))))
        };
        cause.helps = found.as_ref().and_then(|it| it.helps);
        let fix = found.map(|it| it.changes.join(", and ")).or_else(of_claims);
        cause.fix = fix.or_else(|| Some(general_advice(&cause.summary).to_owned()));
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
    fn add(&mut self, key: String, mut cause: WaitCause, count: usize) {
        let pods = std::mem::take(&mut cause.pods);
        let known = self.causes.entry(key).or_insert(cause);
        known.pending += count;
        known.pods.extend(pods);
    }

    fn finish(self, row: Row) -> WaitingWorkload {
        let mut causes: Vec<_> = self.causes.into_values().collect();
        causes.sort_by_key(|cause| Reverse(cause.pending));
        for cause in &mut causes {
            cause.pod = cause.pods.first().map(ToString::to_string);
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
    let pods = pending_pods(&fork.cluster, |it| is_wanted(&it.namespace));
    let kubernetes_version = fork.settings.features.release.to_string();
    let mut finder = CauseFinder {
        fork,
        claims: &sandbox.claims,
        defaults: &sandbox.inventory.defaults,
        known: HashMap::default(),
        gangs: HashMap::default(),
        now,
    };

    let mut rows = BTreeMap::<Row, Tally>::new();
    for pod in &pods {
        let (key, cause) = finder.cause(pod);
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
        finder.add_fix(cause);
    }
    let note = format!(
        "Fixes were sought for the first {MAX_FIXES} causes; `explain POD` finds any other's."
    );
    let mut notes = Vec::from_iter(unfixed.next().map(|_| note));
    let causes = workloads.iter_mut().flat_map(|it| &mut it.causes);
    for cause in causes
        .filter(|it| it.kind == WaitKind::NoNodeFits)
        .take(MAX_NOTES_ON_NODES)
    {
        cause.add_nodes = more_nodes(sandbox, &cause.pods);
    }
    notes.extend(down_nodes_note(sandbox.nodes()).filter(|_| !pods.is_empty()));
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
