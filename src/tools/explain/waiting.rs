//! Everything that waits, by workload and cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use serde::Serialize;

use super::standing::{Obstacle, Standing, WaitKind};
use super::survey::{Glance, glance, nearest_misses};
use super::{Uncreated, fixes};
use crate::engine::Fork;
use crate::framework::Cycle;
use crate::model::membership::{COMPLETION_INDEX, POD_INDEX, STATEFUL_POD_NAME};
use crate::model::{Pod, PodScheduled, SchedulingState, Sym, decode};
use crate::planner::Likeness;
use crate::tools::owners::{Owners, WorkloadName};

/// The search for a fix costs several times what the verdict does.
const MAX_FIXES: usize = 500;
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
    fn new(Obstacle { kind, summary, fix }: Obstacle) -> Self {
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

    /// Each pod's own claims have other names, and those do not make another cause.
    fn key(&self, pod: &Pod) -> String {
        let text = match self.kind {
            WaitKind::NoNodeFits if !self.reasons.is_empty() => self.reasons.join(", "),
            _ => self.summary.clone(),
        };
        let has_claims = !pod.spec.volumes.is_empty() || !pod.spec.device_claims.is_empty();
        if has_claims {
            text.replace(&*pod.name, "")
        } else {
            text
        }
    }
}

/// Judges like pods once.
struct Verdicts<'a> {
    fork: &'a mut Fork,
    gangs: HashMap<crate::model::GangId, Option<crate::planner::gang::Obstacle>>,
    known: HashMap<Likeness, Arc<Glance>>,
    now: Timestamp,
}

impl Verdicts<'_> {
    fn likeness(&self, pod: &Pod) -> Likeness {
        let (cluster, mut plain) = (&self.fork.cluster, pod.clone());
        let shared = pod
            .labels
            .iter()
            .filter(|(key, _)| !OWN_LABELS.contains(&key.as_str()));
        plain.labels = shared.cloned().collect();
        let cycle = Cycle {
            cluster,
            pod: &plain,
            now: self.now,
        };
        Likeness::new(self.fork.settings.profile_for(pod), cycle)
    }

    fn glance(&mut self, pod: &Pod) -> Arc<Glance> {
        let likeness = self.likeness(pod);
        // A nominated pod has room of its own.
        let is_typical = self.fork.cluster.nomination(&pod.uid).is_none();
        if let Some(known) = self.known.get(&likeness).filter(|_| is_typical) {
            return known.clone();
        }
        let found = Arc::new(
            self.fork
                .attempt(pod, self.now, glance)
                .unwrap_or_else(|failure| Glance {
                    summary: format!("the pod cannot be judged: {failure}"),
                    fits: false,
                    reasons: Vec::new(),
                }),
        );
        if is_typical {
            self.known.insert(likeness, found.clone());
        }
        found
    }

    fn gang_obstacle(&mut self, pod: &Pod) -> Option<Obstacle> {
        let id = self.fork.settings.gang_of(pod)?.clone();
        let found = (self.gangs.entry(id))
            .or_insert_with(|| super::gang::plan(self.fork, pod, self.now)?.err());
        found.as_ref().map(|it| Obstacle {
            kind: WaitKind::GroupWaits,
            summary: it.detail(),
            fix: Some(it.fix().to_owned()),
        })
    }

    fn cause(&mut self, pod: &Arc<Pod>) -> WaitCause {
        let (state, settings) = (SchedulingState::of(pod), self.fork.settings.clone());
        let standing = Standing {
            pod,
            state: &state,
            settings: &settings,
            now: self.now,
        };
        let cause = standing
            .prior_obstacle()
            .or_else(|| self.gang_obstacle(pod))
            .map(WaitCause::new)
            .unwrap_or_else(|| {
                let Glance {
                    summary,
                    fits,
                    reasons,
                } = &*self.glance(pod);
                if *fits {
                    return WaitCause::new(standing.despite_fitting());
                }
                let obstacle = Obstacle {
                    kind: WaitKind::NoNodeFits,
                    summary: summary.clone(),
                    fix: None,
                };
                WaitCause {
                    reasons: reasons.clone(),
                    ..WaitCause::new(obstacle)
                }
            });
        WaitCause {
            condition: state.condition,
            example: Some(pod.clone()),
            ..cause
        }
    }

    fn fix(&mut self, pod: &Pod) -> Option<String> {
        let document = decode(pod.document.as_deref()?).ok()?;
        let misses =
            (self.fork).attempt(pod, self.now, |attempt| nearest_misses(attempt, &document));
        let fix = fixes::first(self.fork, pod, &document, misses, self.now)?;
        Some(fix.changes.join(", and "))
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
        let first = causes
            .first()
            .and_then(|it| it.pod.as_deref())
            .unwrap_or_default();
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
pub fn list_waiting(
    fork: &mut Fork,
    (owners, uncreated): &(Owners, Vec<Uncreated>),
    namespace: Option<&str>,
    now: Timestamp,
) -> Backlog {
    let is_wanted = |own: &Sym| namespace.is_none_or(|wanted| wanted == own.as_str());
    let waits = |pod: &&Arc<Pod>| {
        pod.node_name.is_none() && !pod.status.terminating && is_wanted(&pod.namespace)
    };
    let mut pods: Vec<_> = fork.cluster.pods().filter(waits).cloned().collect();
    pods.sort_by(|a, b| (a.created, &a.name).cmp(&(b.created, &b.name)));
    let kubernetes_version = fork.settings.features.release.to_string();
    let mut verdicts = Verdicts {
        fork,
        known: HashMap::default(),
        gangs: HashMap::default(),
        now,
    };

    let mut rows = BTreeMap::<Row, Tally>::new();
    for pod in &pods {
        let cause = verdicts.cause(pod);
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
    for one in uncreated
        .iter()
        .filter(|it| is_wanted(&it.controller.namespace))
    {
        let cause = WaitCause::new(Obstacle {
            kind: WaitKind::NotCreated,
            summary: one.message.clone(),
            fix: Some(one.fix()),
        });
        let row = Row::Workload(owners.above(one.controller.clone()));
        rows.entry(row)
            .or_default()
            .add(one.fix(), cause, one.missing);
    }
    let mut workloads: Vec<_> = rows
        .into_iter()
        .map(|(row, tally)| tally.finish(row))
        .collect();
    workloads.sort_by_key(|it| {
        (
            Reverse((it.priority, it.pending)),
            it.since.unwrap_or(Timestamp::MAX),
        )
    });

    let causes = workloads
        .iter_mut()
        .flat_map(|workload| &mut workload.causes);
    let mut unfixed = causes.filter(|cause| cause.kind == WaitKind::NoNodeFits);
    for cause in unfixed.by_ref().take(MAX_FIXES) {
        let fix = cause.example.as_ref().and_then(|pod| verdicts.fix(pod));
        cause.fix = fix.or_else(|| Some(general_advice(&cause.summary).to_owned()));
    }
    let note = unfixed.next().map(|_| {
        format!(
            "Fixes were sought for the first {MAX_FIXES} causes; `explain POD` finds any other's."
        )
    });
    Backlog {
        workloads,
        notes: Vec::from_iter(note),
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
