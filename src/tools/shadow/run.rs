//! Following the cluster's events, for the judge of its placements and for the twin.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::figures::{self, Figures, Means};
use super::findings::{Findings, Objection};
use super::judge::{GangObstacles, SeenBinding};
use super::twin::Twin;
use crate::cluster::Cluster;
use crate::engine::Settings;
use crate::model::{Body, Kind, Object, ObjectKey, Pod};

const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_mins(1);

pub struct Shadow {
    /// Why the last plan of moves that failed could not be made.
    pub plan_failure: Option<String>,
    settings: Arc<Settings>,
    actual: Cluster,
    twin: Twin,
    gangs: GangObstacles,
    findings: Findings,
    /// Set once every kind has been listed.
    started: Option<Timestamp>,
    means: [Means; 2],
    next_sample: Timestamp,
    next_sweep: Timestamp,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub seconds: i64,
    #[serde(flatten)]
    pub findings: Findings,
    pub actual: Figures,
    pub twin: Figures,
    /// `None` without `rebalance`.
    pub twin_moves: Option<usize>,
    pub notes: Vec<String>,
    pub kubernetes_version: String,
    /// Whether no plugin of the config, beyond kube-scheduler's own, could reject a node.
    #[serde(skip)]
    pub only_scores: bool,
}

impl Shadow {
    pub fn new(settings: Arc<Settings>) -> Self {
        let mut actual = Cluster::default();
        settings.apply_to(&mut actual);
        Self {
            plan_failure: None,
            twin: Twin::new(settings.clone(), actual.clone()),
            settings,
            actual,
            findings: Findings::default(),
            gangs: GangObstacles::default(),
            started: None,
            means: Default::default(),
            next_sample: Timestamp::UNIX_EPOCH,
            next_sweep: Timestamp::UNIX_EPOCH,
        }
    }

    pub fn actual(&self) -> &Cluster {
        &self.actual
    }

    pub fn twin(&mut self) -> &mut Twin {
        &mut self.twin
    }

    /// For what holds of both alike, such as load figures.
    pub fn clusters_mut(&mut self) -> [&mut Cluster; 2] {
        [&mut self.actual, &mut self.twin.fork.cluster]
    }

    /// Copies the cluster into the twin. Pods that have a node by now have it in both.
    pub fn start(&mut self, now: Timestamp) {
        self.started = Some(now);
        self.twin.start(&self.actual, now);
    }

    /// Returns what the config has against a placement that this object shows.
    pub fn apply(&mut self, object: Object, now: Timestamp) -> Option<Objection> {
        let objection = match &object.body {
            Body::Pod(pod) if pod.status.finished => {
                self.remove(&object.key);
                // One that has succeeded still counts towards its gang.
                (self.clusters_mut().into_iter()).for_each(|it| it.apply(object.clone()));
                return None;
            }
            Body::Pod(pod) if self.started.is_some() => {
                let (old, pod) = (
                    self.actual.pod(&pod.uid).cloned(),
                    &self.actual.grouped(pod),
                );
                let was_scheduled = was_just_scheduled(old.as_deref(), pod);
                self.twin
                    .follow_pod(old.as_deref(), pod, was_scheduled, now);
                was_scheduled.then(|| self.judge(old, pod, now)).flatten()
            }
            _ if self.started.is_some() => {
                self.twin.follow_object(object.clone());
                None
            }
            _ => None,
        };
        self.actual.apply(object);
        objection
    }

    /// `old` is the pod as its scheduler saw it, unless the watch has missed that version.
    fn judge(&mut self, old: Option<Arc<Pod>>, bound: &Pod, now: Timestamp) -> Option<Objection> {
        let mut unbound = bound.clone();
        let node = &unbound.node_name.take()?;
        let pod = &old.unwrap_or_else(|| Arc::new(unbound));
        let binding = SeenBinding {
            pod,
            node,
            profile: self.settings.profile_for(pod),
            now,
        };
        let mut objections = binding.objections(&mut self.actual);
        objections.extend(binding.objection_of_gang(&mut self.actual, &mut self.gangs));
        self.findings.note_placement(objections)
    }

    pub fn remove(&mut self, key: &ObjectKey) {
        self.actual.remove(key);
        if self.started.is_some() {
            self.twin.follow_removal(key, &self.actual);
        }
    }

    pub fn start_list(&mut self, kind: Kind) {
        self.actual.start_list(kind);
    }

    pub fn keep(&mut self, key: &ObjectKey) {
        self.actual.keep(key);
    }

    pub fn finish_list(&mut self, kind: Kind, is_served: bool) {
        for cluster in self.clusters_mut() {
            cluster.set_served(kind, is_served);
        }
        for key in self.actual.unlisted(kind) {
            self.remove(&key);
        }
    }

    pub fn tick(&mut self, now: Timestamp) {
        self.twin.retry(now);
        if now >= self.next_sample {
            self.next_sample = now + SAMPLE_EVERY;
            self.sample();
        }
        if now >= self.next_sweep {
            self.next_sweep = now + SWEEP_EVERY;
            let unbound = &self.actual.gangs().unbound;
            self.gangs.retain(|id, _| unbound.of(id).next().is_some());
            self.clusters_mut().into_iter().for_each(Cluster::sweep);
        }
    }

    fn sample(&mut self) {
        self.means[0].add(&self.actual, &self.actual);
        self.means[1].add(&self.twin.fork.cluster, &self.actual);
    }

    pub fn report(&mut self, now: Timestamp) -> Report {
        self.twin.retry(now);
        self.sample();
        let [actual, twin] =
            figures::side_by_side([&self.actual, &self.twin.fork.cluster], &self.means);
        let never_placed = Some(self.twin.never_placed).filter(|pods| *pods > 0).map(|pods| {
            format!("Pods that ran and ended in the cluster while they still waited in the twin: {pods}.")
        });
        let unplanned = (self.plan_failure.iter())
            .map(|cause| format!("Some or all of the twin's moves could not be planned: {cause}."));
        Report {
            seconds: now.duration_since(self.started.unwrap_or(now)).as_secs(),
            findings: self.findings.clone(),
            actual,
            twin,
            twin_moves: self.settings.rebalance.as_ref().map(|_| self.twin.moves),
            notes: self
                .findings
                .notes()
                .chain(never_placed)
                .chain(unplanned)
                .collect(),
            kubernetes_version: self.settings.features.release.to_string(),
            only_scores: (self.settings.profiles.iter().flat_map(|it| &it.filters))
                .all(|it| it.is_in_tree || it.facts.only_scores),
        }
    }
}

/// A pod that is created with its node has no PodScheduled condition at first, and one that was
/// bound while the watch was down has.
fn was_just_scheduled(old: Option<&Pod>, pod: &Pod) -> bool {
    let is_static = (pod.controller.as_ref()).is_some_and(|owner| owner.kind.as_str() == "Node");
    pod.node_name.is_some()
        && old.map_or(pod.status.scheduled.is_some() && !is_static, |old| {
            old.node_name.is_none()
        })
}
