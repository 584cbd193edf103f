//! Trying a config beside an untouched scheduler: judging each of its placements, and placing the
//! same pods in a twin of the cluster.

mod figures;
mod findings;
mod gangs;
mod judge;
mod twin;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

pub use self::figures::Figures;
use self::figures::Means;
pub use self::findings::{Findings, Objection};
use self::gangs::GangJudge;
use self::twin::Twin;
use crate::cluster::Cluster;
use crate::engine::Settings;
use crate::model::{Body, Kind, Object, ObjectKey, Pod};

const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_mins(1);

pub struct Shadow {
    settings: Arc<Settings>,
    actual: Cluster,
    twin: Twin,
    gangs: GangJudge,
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
    pub notes: Vec<String>,
    pub kubernetes_version: String,
}

impl Shadow {
    pub fn new(settings: Arc<Settings>) -> Self {
        let mut actual = Cluster::default();
        actual.set_features(settings.features);
        Self {
            twin: Twin::new(settings.clone(), actual.clone()),
            settings,
            actual,
            findings: Findings::default(),
            gangs: GangJudge::default(),
            started: None,
            means: Default::default(),
            next_sample: Timestamp::UNIX_EPOCH,
            next_sweep: Timestamp::UNIX_EPOCH,
        }
    }

    pub fn actual(&self) -> &Cluster {
        &self.actual
    }

    /// For what holds of both alike, such as load figures.
    pub fn clusters_mut(&mut self) -> [&mut Cluster; 2] {
        [&mut self.actual, &mut self.twin.cluster]
    }

    /// From here on the two differ. Pods that have a node by now have it in both.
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
                let old = self.actual.pod(&pod.uid).cloned();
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

    /// The pending version is the one that a scheduler was shown.
    fn judge(
        &mut self,
        pending: Option<Arc<Pod>>,
        bound: &Pod,
        now: Timestamp,
    ) -> Option<Objection> {
        let pod = pending.unwrap_or_else(|| {
            Arc::new(Pod {
                node_name: None,
                ..bound.clone()
            })
        });
        let (profile, node) = (self.settings.profile_for(&pod), bound.node_name.as_ref()?);
        let mut objections = judge::objections(&mut self.actual, profile, &pod, node, now);
        if self.settings.gang_of(&pod).is_some() {
            objections.extend(
                self.gangs
                    .objection(&mut self.actual, profile, &pod, node, now),
            );
        }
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
            self.gangs.sweep(&self.actual);
            self.clusters_mut().into_iter().for_each(Cluster::sweep);
        }
    }

    fn sample(&mut self) {
        for (means, cluster) in self
            .means
            .iter_mut()
            .zip([&self.actual, &self.twin.cluster])
        {
            means.add(cluster, &self.actual);
        }
    }

    pub fn report(&mut self, now: Timestamp) -> Report {
        self.twin.retry(now);
        self.sample();
        let [actual, twin] = figures::side_by_side([&self.actual, &self.twin.cluster], &self.means);
        let never_placed = Some(self.twin.never_placed).filter(|pods| *pods > 0).map(|pods| {
            format!("Pods that ran and ended in the cluster while they still waited in the twin: {pods}.")
        });
        Report {
            seconds: self
                .started
                .map_or(0, |started| now.duration_since(started).as_secs()),
            findings: self.findings.clone(),
            actual,
            twin,
            notes: self.findings.notes().chain(never_placed).collect(),
            kubernetes_version: self.settings.features.release.to_string(),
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
