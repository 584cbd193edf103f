//! A cluster with the same nodes and pods as the actual one, in which nodesift places the pods.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use crate::cluster::{Cluster, Generation};
use crate::engine::{Fork, Settings};
use crate::framework::Scope;
use crate::model::devices::DeviceObject;
use crate::model::{Body, DEFAULT_SCHEDULER, Kind, Object, ObjectKey, Pod, PodStatus, Sym, Uid};
use crate::planner::{MovePlan, MovesSoFar, PlannedMove, attempt};
use crate::sandbox::{Inventory, Scheduler, free_devices};

/// How often waiting pods are tried when only time has passed.
const TIMED_RETRY: Duration = Duration::from_secs(1);

pub struct Twin {
    /// Its cluster holds only the pods that have a node here.
    pub fork: Fork,
    /// How many pods ran and ended in the actual cluster while they still waited here.
    pub never_placed: usize,
    /// How many moves `rebalance` has made here.
    pub moves: usize,
    /// The pods that have been moved since any pod last came or went.
    arrived: HashSet<Uid>,
    scheduler: Scheduler,
    waiting: HashMap<Uid, WaitingPod>,
    /// The claims and volumes that were fixed to a pod's node here, whatever the actual ones say.
    own_claims: HashSet<ObjectKey>,
    claims_by_pod: HashMap<Uid, Vec<ObjectKey>>,
    last_retry: Option<(Generation, Timestamp)>,
}

struct WaitingPod {
    pod: Arc<Pod>,
    has_actual_node: bool,
}

impl Twin {
    pub fn new(settings: Arc<Settings>, cluster: Cluster) -> Self {
        let mut scheduler = Scheduler::new(Vec::new(), Timestamp::UNIX_EPOCH);
        (scheduler.rng, scheduler.skips_startup) = (Some(fastrand::Rng::with_seed(0)), false);
        Self {
            fork: Fork {
                settings,
                cluster,
                victims: Default::default(),
            },
            never_placed: 0,
            moves: 0,
            arrived: HashSet::default(),
            scheduler,
            waiting: HashMap::default(),
            own_claims: HashSet::default(),
            claims_by_pod: HashMap::default(),
            last_retry: None,
        }
    }

    pub fn start(&mut self, actual: &Cluster, now: Timestamp) {
        self.fork.cluster = actual.clone();
        for pod in actual.pods().filter(|pod| pod.node_name.is_none()) {
            self.fork.cluster.remove(&pod.key());
            if self.is_due(pod) {
                self.enqueue(pod, None);
            }
        }
        self.retry(now);
    }

    /// Whether the pod needs a node here. One that no scheduler would take in the cluster does not.
    fn is_due(&self, pod: &Pod) -> bool {
        let scheduler = pod.spec.scheduler_name.as_str();
        let has_scheduler = scheduler == DEFAULT_SCHEDULER
            || self.fork.settings.serves(scheduler)
            || (pod.status.last_attempt.is_some() && !pod.is_placeholder());
        pod.node_name.is_some() || (has_scheduler && !pod.status.terminating && !pod.status.gated)
    }

    /// `old` is the actual pod's last version.
    pub fn follow_pod(
        &mut self,
        old: Option<&Pod>,
        pod: &Arc<Pod>,
        was_scheduled: bool,
        now: Timestamp,
    ) {
        if let Some(own) = self.fork.cluster.pod(&pod.uid) {
            let (node, scheduled) = (own.node_name.clone(), own.status.scheduled);
            return put(&mut self.fork.cluster, pod, node, scheduled);
        }
        let is_waiting = self.waiting.contains_key(&pod.uid);
        if pod.node_name.is_some() && !was_scheduled && !is_waiting {
            return self.fork.cluster.apply(pod.clone().into());
        }
        if !self.is_due(pod) {
            self.waiting.remove(&pod.uid);
            return;
        }
        let pod = self.enqueue(pod, old);
        if self.fork.settings.gang_of(&pod).is_none() {
            if !pod.status.terminating {
                self.schedule(vec![pod], now);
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
        let waiting = WaitingPod {
            pod: pod.clone(),
            has_actual_node: actual.node_name.is_some(),
        };
        self.waiting.insert(pod.uid.clone(), waiting);
        pod
    }

    /// Gangs are placed whole or not at all. Nothing is evicted, and no room is held.
    fn schedule(&mut self, pods: Vec<Arc<Pod>>, now: Timestamp) {
        self.scheduler.open = self.fork.cluster.nodes().ids().collect();
        self.scheduler.now = now;
        self.scheduler
            .schedule(&mut self.fork, pods, |cluster, it| {
                for claim in it.claims {
                    self.own_claims.insert(claim.key.clone());
                    let own = self.claims_by_pod.entry(it.pod.uid.clone()).or_default();
                    own.push(claim.key);
                }
                self.waiting.remove(&it.pod.uid);
                self.arrived.clear();
                put(cluster, &it.pod, Some(it.node), Some(now));
            });
    }

    pub fn retry(&mut self, now: Timestamp) {
        let mut profiles = self.fork.settings.profiles.iter();
        let is_timed = profiles.any(|it| it.changes_with_time() || it.gang_rules().is_some());
        let generation = self.fork.cluster.generation();
        if (self.last_retry)
            .is_some_and(|(then, at)| then == generation && (!is_timed || now < at + TIMED_RETRY))
        {
            return;
        }
        self.last_retry = Some((generation, now));
        let mut pods = Vec::from_iter(self.waiting.values().map(|it| it.pod.clone()));
        pods.retain(|pod| !pod.status.terminating);
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        self.schedule(pods, now);
    }

    /// Changes whenever a new plan of moves could differ from the last.
    pub fn changes_for_moves(&self) -> (Generation, usize) {
        (self.fork.cluster.generation(), self.waiting.len())
    }

    /// Turns a list of the actual cluster into one of the twin.
    pub fn relocate(&self, inventory: &mut Inventory) -> MovesSoFar {
        inventory.objects.retain_mut(|saved| {
            let Body::Pod(pod) = &mut saved.object.body else {
                return true;
            };
            let waiting = self.waiting.get(&pod.uid).map(|it| &it.pod);
            let own = self.fork.cluster.pod(&pod.uid).or(waiting);
            own.map(|own| *pod = own.clone()).is_some()
        });
        MovesSoFar {
            arrived: self.arrived.clone(),
            ..MovesSoFar::default()
        }
    }

    /// A move takes no time here. Those of one room or node are all made, or none is.
    pub fn play(&mut self, plan: &MovePlan, now: Timestamp) {
        let rooms = plan.rooms.iter().map(|it| &it.moves);
        for moves in rooms.chain(plan.nodes.iter().map(|it| &it.moves)) {
            let mut cluster = self.fork.cluster.transaction();
            let make = |it: &PlannedMove| {
                let (pod, new) = (cluster.pod(&it.pod.uid).cloned(), &it.replacement);
                let profile = self.fork.settings.profile_for(new);
                let fits = attempt(&mut cluster, profile, new, now, |attempt| {
                    attempt.check(&it.to, Scope::Everything).is_ok()
                });
                (pod.filter(|pod| fits && !pod.status.terminating))
                    .map(|pod| put(&mut cluster, &pod, Some(it.to.clone()), Some(now)))
                    .is_some()
            };
            if moves.iter().all(make) {
                cluster.commit();
                self.moves += moves.len();
                self.retry(now);
                (self.arrived).extend(moves.iter().map(|it| it.pod.uid.clone()));
            }
        }
    }

    /// For any object but a pod.
    pub fn follow_object(&mut self, object: Object) {
        // A pod that is placed here gets a claim for its extended resources here, so the one that
        // kube-scheduler has made for it would count twice.
        let is_schedulers = matches!(&object.body, Body::Device(DeviceObject::Claim(claim)) if claim.is_for_extended_resources)
            && self.fork.cluster.object(&object.key).is_none();
        if !is_schedulers && !self.own_claims.contains(&object.key) {
            self.fork.cluster.apply(object);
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
        self.fork.cluster.remove(key);
    }

    /// Frees the pod's devices. Its volumes go back to where the actual ones are.
    fn take_off(&mut self, pod: &ObjectKey, actual: &Cluster) {
        let placed = self.fork.cluster.pod(&pod.id).cloned();
        self.fork.cluster.remove(pod);
        if let Some(pod) = placed {
            self.arrived.clear();
            free_devices(&mut self.fork.cluster, &pod);
        }
        for key in self.claims_by_pod.remove(&pod.id).unwrap_or_default() {
            self.own_claims.remove(&key);
            match actual.object(&key) {
                _ if key.kind == Kind::ResourceClaim => {}
                Some(object) => self.fork.cluster.apply(object),
                None => self.fork.cluster.remove(&key),
            }
        }
    }

    /// An autoscaler may remove a node that is empty in the actual cluster, but has pods here.
    fn evacuate(&mut self, node: &str, actual: &Cluster) {
        let nodes = self.fork.cluster.nodes();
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

/// Adds or updates a pod that has a node in the twin. It gets ready, changes and ends when the
/// `actual` one does.
fn put(cluster: &mut Cluster, actual: &Pod, node: Option<Sym>, scheduled: Option<Timestamp>) {
    let status = PodStatus {
        scheduled,
        nominated_node: None,
        last_attempt: None,
        ..actual.status.clone()
    };
    let mut pod = actual.clone();
    (pod.node_name, pod.status, pod.document) = (node, status, None);
    cluster.apply(Arc::new(pod).into());
}
