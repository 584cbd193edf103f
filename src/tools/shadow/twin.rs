//! A cluster with the same nodes and pods as the actual one, in which nodesift places the pods.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use crate::cluster::{Cluster, Generation};
use crate::engine::Settings;
use crate::framework::Cycle;
use crate::model::devices::DeviceObject;
use crate::model::{
    Body, DEFAULT_SCHEDULER, Kind, Object, ObjectKey, Pod, PodStatus, SchedulingState, Sym, Uid,
};
use crate::planner::Likeness;
use crate::planner::gang;
use crate::planner::{Placer, Ties};

/// How often waiting pods are tried when only time has passed.
const TIMED_RETRY: Duration = Duration::from_secs(1);

pub struct Twin {
    /// Holds only the pods that have a node here.
    pub cluster: Cluster,
    pub never_placed: usize,
    settings: Arc<Settings>,
    waiting: HashMap<Uid, Waiting>,
    /// The claims and volumes that were fixed to a pod's node here, whatever the actual ones say.
    own_claims: HashSet<ObjectKey>,
    claims_by_pod: HashMap<Uid, Vec<ObjectKey>>,
    last_retry: Option<(Generation, Timestamp)>,
    rng: fastrand::Rng,
}

struct Waiting {
    pod: Arc<Pod>,
    has_actual_node: bool,
}

impl Twin {
    pub fn new(settings: Arc<Settings>, cluster: Cluster) -> Self {
        Self {
            cluster,
            never_placed: 0,
            settings,
            waiting: HashMap::default(),
            own_claims: HashSet::default(),
            claims_by_pod: HashMap::default(),
            last_retry: None,
            rng: fastrand::Rng::with_seed(0),
        }
    }

    pub fn start(&mut self, actual: &Cluster, now: Timestamp) {
        self.cluster = actual.clone();
        for pod in actual.pods().filter(|pod| pod.node_name.is_none()) {
            self.cluster.remove(&pod.key());
            if self.is_due(pod) {
                self.enqueue(pod, None);
            }
        }
        self.retry(now);
    }

    /// A pod that no scheduler would take is none of nodesift's either.
    fn is_due(&self, pod: &Pod) -> bool {
        let scheduler = pod.spec.scheduler_name.as_str();
        let has_scheduler = scheduler == DEFAULT_SCHEDULER
            || self.settings.serves(scheduler)
            || pod.status.last_attempt.is_some();
        pod.node_name.is_some()
            || (has_scheduler
                && !pod.status.terminating
                && SchedulingState::of(pod).gates.is_empty())
    }

    /// `old` is the actual pod's last version.
    pub fn follow_pod(
        &mut self,
        old: Option<&Pod>,
        pod: &Arc<Pod>,
        was_scheduled: bool,
        now: Timestamp,
    ) {
        if let Some(own) = self.cluster.pod(&pod.uid) {
            let (node, scheduled) = (own.node_name.clone(), own.status.scheduled);
            return self.put(pod, node, scheduled);
        }
        let is_waiting = self.waiting.contains_key(&pod.uid);
        if pod.node_name.is_some() && !was_scheduled && !is_waiting {
            return self.cluster.apply(pod.clone().into());
        }
        if !self.is_due(pod) {
            self.waiting.remove(&pod.uid);
            return;
        }
        let pod = self.enqueue(pod, old);
        if self.settings.gang_of(&pod).is_none() {
            if !pod.status.terminating {
                self.place(&pod, now);
            }
        } else if old.is_none_or(|old| old.spec != pod.spec) {
            self.last_retry = None;
        }
    }

    fn enqueue(&mut self, actual: &Pod, old: Option<&Pod>) -> Arc<Pod> {
        let earlier = self.waiting.get(&actual.uid).map(|it| &*it.pod).or(old);
        let pod = Arc::new(Pod {
            node_name: None,
            document: (actual.document.clone()).or_else(|| earlier?.document.clone()),
            ..actual.clone()
        });
        let waiting = Waiting {
            pod: pod.clone(),
            has_actual_node: actual.node_name.is_some(),
        };
        self.waiting.insert(pod.uid.clone(), waiting);
        pod
    }

    /// It gets ready, changes and ends when the actual pod does.
    fn put(&mut self, actual: &Pod, node_name: Option<Sym>, scheduled: Option<Timestamp>) {
        let status = PodStatus {
            scheduled,
            nominated_node: None,
            last_attempt: None,
            ..actual.status.clone()
        };
        let pod = Pod {
            node_name,
            status,
            document: None,
            ..actual.clone()
        };
        self.cluster.apply(Arc::new(pod).into());
    }

    fn place(&mut self, pod: &Pod, now: Timestamp) -> bool {
        let mut placer = Placer {
            candidates: &Vec::from_iter(self.cluster.nodes().ids()),
            ties: Ties::Random(&mut self.rng),
            now,
            skips_startup: false,
        };
        let Ok(Some((node, claims))) =
            placer.find(&mut self.cluster, self.settings.profile_for(pod), pod)
        else {
            return false;
        };
        self.settle(pod, node, claims, now);
        true
    }

    /// Whole or not at all. Nothing is evicted or kept for it.
    fn place_gang(&mut self, members: Vec<Arc<Pod>>, now: Timestamp) {
        let (profile, nodes) = (
            self.settings.profile_for(&members[0]),
            self.cluster.nodes().ids().collect(),
        );
        for seat in gang::plan(&mut self.cluster, profile, members, nodes, now).unwrap_or_default()
        {
            self.settle(&seat.pod, seat.node, seat.claims, now);
        }
    }

    fn settle(&mut self, pod: &Pod, node: Sym, claims: Vec<Object>, now: Timestamp) {
        for claim in claims {
            self.own_claims.insert(claim.key.clone());
            self.claims_by_pod
                .entry(pod.uid.clone())
                .or_default()
                .push(claim.key.clone());
            self.cluster.apply(claim);
        }
        self.waiting.remove(&pod.uid);
        self.put(pod, Some(node), Some(now));
    }

    pub fn retry(&mut self, now: Timestamp) {
        let is_timed = self
            .settings
            .profiles
            .iter()
            .any(|it| it.changes_with_time() || it.gang_rules().is_some());
        let generation = self.cluster.generation();
        if (self.last_retry)
            .is_some_and(|(then, at)| then == generation && (!is_timed || now < at + TIMED_RETRY))
        {
            return;
        }
        self.last_retry = Some((generation, now));
        let queue = self
            .waiting
            .values()
            .map(|it| it.pod.clone())
            .filter(|pod| !pod.status.terminating);
        let mut queue: Vec<_> = queue.collect();
        queue.sort_by_key(|pod| (Reverse(pod.spec.priority), pod.created, pod.name.clone()));
        let (mut refused, mut gangs) = (HashSet::default(), HashMap::<_, Vec<_>>::default());
        for (gang, pod) in queue
            .iter()
            .filter_map(|it| Some((self.settings.gang_of(it)?, it)))
        {
            gangs.entry(gang).or_default().push(pod.clone());
        }
        for pod in &queue {
            if let Some(gang) = self.settings.gang_of(pod) {
                gangs
                    .remove(gang)
                    .into_iter()
                    .for_each(|members| self.place_gang(members, now));
                continue;
            }
            let cycle = Cycle {
                cluster: &self.cluster,
                pod,
                now,
            };
            let likeness = Likeness::new(self.settings.profile_for(pod), cycle);
            if !refused.contains(&likeness) && !self.place(pod, now) {
                refused.insert(likeness);
            }
        }
    }

    /// For any object but a pod.
    pub fn follow_object(&mut self, object: Object) {
        // kube-scheduler makes this one for a pod that gets one of its own here.
        let is_schedulers = matches!(&object.body, Body::Device(DeviceObject::Claim(claim)) if claim.is_for_extended_resources)
            && self.cluster.object(&object.key).is_none();
        if !is_schedulers && !self.own_claims.contains(&object.key) {
            self.cluster.apply(object);
        }
    }

    /// `actual` has lost the object already.
    pub fn follow_removal(&mut self, key: &ObjectKey, actual: &Cluster) {
        match key.kind {
            Kind::Pod => {
                let waiting = self.waiting.remove(&key.id);
                self.never_placed += usize::from(waiting.is_some_and(|it| it.has_actual_node));
                return self.take_off(key, actual);
            }
            Kind::Node => self.evacuate(&key.id, actual),
            _ => drop(self.own_claims.remove(key)),
        }
        self.cluster.remove(key);
    }

    fn take_off(&mut self, pod: &ObjectKey, actual: &Cluster) {
        self.cluster.remove(pod);
        for key in self.claims_by_pod.remove(&pod.id).unwrap_or_default() {
            self.own_claims.remove(&key);
            match actual.object(&key) {
                Some(object) => self.cluster.apply(object),
                None => self.cluster.remove(&key),
            }
        }
    }

    /// An autoscaler may remove a node that is empty in the actual cluster alone.
    fn evacuate(&mut self, node: &str, actual: &Cluster) {
        let nodes = self.cluster.nodes();
        let on_it = nodes.id(node).map_or(&[][..], |id| nodes.pods(id));
        let survivors = on_it.iter().filter_map(|own| actual.pod(&own.uid));
        let survivors: Vec<_> = survivors
            .filter(|pod| pod.node_name.as_deref() != Some(node))
            .collect();
        for pod in survivors {
            self.take_off(&pod.key(), actual);
            self.enqueue(pod, None);
        }
    }
}
