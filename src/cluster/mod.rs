//! The state of a cluster, and the indexes that each event keeps current.
//!
//! Nodes have dense ids, so a set of nodes is a bitset and a figure per node is a vector. Whatever
//! depends on a selector is built when first asked for, updated by each event from then on, and
//! dropped by [`Cluster::sweep`] once nobody asks.

mod affinity;
mod assumed_claims;
mod cached;
#[cfg(test)]
mod claim_tests;
mod column;
mod counts;
mod devices;
mod gangs;
mod generation;
mod group_objects;
mod images;
mod kept_room;
mod label_index;
mod listing;
mod loads;
mod memo;
mod mounts;
mod names;
mod node_sets;
mod nodes;
mod nominations;
mod placed;
mod reach;
mod replicas;
mod selector_index;
mod sharing;
mod shrink;
mod storage;
mod store;
mod teams;
#[cfg(test)]
mod tests;
mod transaction;
mod usage;

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use self::assumed_claims::AssumedClaims;
pub use self::cached::Cached;
pub use self::column::{Column, ColumnValues};
pub use self::counts::{NodeCounts, PodQuery, PodState};
pub use self::devices::{Devices, PoolFault, Reached, ResourceSlice};
pub use self::gangs::Gangs;
pub use self::generation::Generation;
use self::group_objects::GroupObjects;
pub use self::kept_room::KeptRoom;
pub use self::loads::{Loads, Readings};
pub use self::memo::Memo;
pub use self::node_sets::{NodeQuery, Topology};
pub use self::nodes::{NodeId, Nodes};
use self::placed::PlacedPods;
pub use self::replicas::Replicas;
use self::sharing::Sharing;
pub use self::storage::Storage;
pub use self::store::Store;
use self::teams::Teams;
pub use self::teams::{Share, TeamRules};
pub use self::transaction::Transaction;
use self::transaction::UndoLog;
pub use self::usage::Usage;
use crate::model::{
    Body, DisruptionBudget, Features, GangId, Job, Kind, Labels, Object, ObjectKey, Pod,
    PriorityClass, Release, Selector, Sym, Uid,
};

/// A clone shares the objects, and copies the indexes.
#[derive(Clone, Default)]
pub struct Cluster {
    features: Features,
    nodes: Nodes,
    /// Every unfinished pod, as the source last told of it.
    pods: HashMap<Uid, Arc<Pod>>,
    /// The pods that take room: bound ones, and those assumed to be.
    placed: PlacedPods,
    nominated_by_status: HashMap<Uid, (Arc<Pod>, Sym)>,
    /// kube-scheduler may clear a pod's status field, so nodesift keeps its own record too.
    nominated_here: HashMap<Uid, (Arc<Pod>, Sym)>,
    namespaces: HashMap<Sym, Labels>,
    no_labels: Labels,
    workloads: HashMap<Kind, Store<Selector>>,
    jobs: Store<Job>,
    quotas: Store<Arc<Value>>,
    budgets: Store<DisruptionBudget>,
    priority_classes: HashMap<Sym, PriorityClass>,
    storage: Storage,
    devices: Devices,
    assumed_claims: AssumedClaims,
    gangs: Gangs,
    /// The gangs whose nominations keep room.
    kept_room: HashMap<GangId, KeptRoom>,
    teams: Option<Teams>,
    group_objects: GroupObjects,
    /// The kinds that the source cannot tell of, so that a missing object proves nothing.
    hidden: Vec<Kind>,
    loads: Loads,
    /// Every object, with whether the list in progress has named it yet.
    listed: HashMap<ObjectKey, bool>,
    /// All but nodes and pods, as they were applied, for a transaction to put back.
    other_objects: HashMap<ObjectKey, Body>,
    undo: UndoLog,
    sharing: Sharing,
    generation: Generation,
}

/// Changes.
impl Cluster {
    pub fn apply(&mut self, Object { key, body }: Object) {
        self.log_object(&key);
        if !matches!(body, Body::Node(_) | Body::Pod(_)) {
            self.other_objects.insert(key.clone(), body.clone());
        }
        let name = || Sym::new(&key.id);
        let changed = match body {
            Body::Pod(pod) if pod.status.finished => {
                self.remove(&key);
                if !pod.status.succeeded || pod.gang().is_none() {
                    return;
                }
                self.gangs.succeeded.insert(&pod);
                false
            }
            Body::Pod(pod) => self.apply_pod(self.by_own_rules(pod)),
            Body::Node(node) => self
                .nodes
                .insert(node.clone())
                .is_none_or(|old| old != node),
            Body::Namespace(labels) => {
                self.namespaces.insert(name(), labels.clone()) != Some(labels)
            }
            Body::Workload(selector) => self
                .workloads
                .entry(key.kind)
                .or_default()
                .insert(&key, selector),
            // These change with every pod that is created or ends, and that frees no room.
            Body::Job(job) => {
                self.jobs.insert(&key, job);
                false
            }
            Body::Quota(quota) => {
                self.quotas.insert(&key, quota);
                false
            }
            Body::DisruptionBudget(budget) => self.budgets.insert(&key, budget),
            Body::PriorityClass(class) => {
                self.priority_classes.insert(name(), class.clone()) != Some(class)
            }
            Body::Storage(object) => self.storage.apply(&key, object),
            Body::Device(object) => self.devices.apply(&key, object),
            Body::PodGroup(spec) => self.set_pod_group(&key, Some(spec)),
            Body::KueueWorkload(workload) => self.set_workload(&key, Some(workload)),
        };
        self.listed.insert(key, true);
        self.generation.count_if(changed);
    }

    pub fn remove(&mut self, key: &ObjectKey) {
        self.log_object(key);
        self.other_objects.remove(key);
        let name = || Sym::new(&key.id);
        match key.kind {
            Kind::Pod => {
                let was_nominated = self.record_pod(&key.id, None);
                self.generation.count_if(was_nominated);
                self.forget(&key.id);
                self.withdraw_nomination(&key.id);
                self.gangs.succeeded.remove(&key.id);
            }
            Kind::Node => self.nodes.remove(&key.id),
            Kind::Namespace => drop(self.namespaces.remove(&name())),
            Kind::Service | Kind::ReplicationController | Kind::ReplicaSet | Kind::StatefulSet => {
                self.workloads.entry(key.kind).or_default().remove(key);
            }
            Kind::Job => self.jobs.remove(key),
            Kind::ResourceQuota => self.quotas.remove(key),
            Kind::PodDisruptionBudget => self.budgets.remove(key),
            Kind::PriorityClass => drop(self.priority_classes.remove(&name())),
            Kind::PersistentVolume
            | Kind::PersistentVolumeClaim
            | Kind::StorageClass
            | Kind::CSIDriver
            | Kind::CSINode
            | Kind::CSIStorageCapacity
            | Kind::VolumeAttachment => self.storage.remove(key),
            Kind::DeviceClass
            | Kind::DeviceTaintRule
            | Kind::ResourceSlice
            | Kind::ResourceClaim
            | Kind::ResourceClaimTemplate => self.devices.remove(key),
            Kind::PodGroup | Kind::VolcanoPodGroup | Kind::KaiPodGroup => {
                _ = self.set_pod_group(key, None)
            }
            Kind::KueueWorkload => _ = self.set_workload(key, None),
        }
        let existed = self.listed.remove(key).is_some();
        self.generation.count_if(existed && key.kind != Kind::Pod);
    }

    /// Reads again the pods that these rules see differently.
    pub fn set_features(&mut self, features: Features) {
        self.features = features;
        let varying = self.pods.values().filter(|pod| pod.reading.is_some());
        for pod in varying.cloned().collect::<Vec<_>>() {
            self.apply_pod(self.by_own_rules(pod));
        }
    }

    fn by_own_rules(&self, pod: Arc<Pod>) -> Arc<Pod> {
        let pod = pod.under(self.features).map_or(pod, Arc::new);
        self.regrouped(&pod).map_or(pod, Arc::new)
    }

    /// Says whether its nomination has changed. A change of its placement is counted at once.
    fn apply_pod(&mut self, mut pod: Arc<Pod>) -> bool {
        let old = self.pods.get(&pod.uid);
        if !pod.status.has_been_ready && old.is_some_and(|old| old.status.has_been_ready) {
            Arc::make_mut(&mut pod).status.has_been_ready = true;
        }
        if old == Some(&pod) {
            return false;
        }
        let was_bound = old.is_some_and(|old| old.node_name.is_some());
        self.sharing.share(Arc::make_mut(&mut pod));
        let is_nominated_anew = self.record_pod(&pod.uid, Some(pod.clone()));
        if pod.node_name.is_some() {
            self.withdraw_nomination(&pod.uid);
            self.keep_only_awaited_claims(&pod);
            self.assume(pod);
            return is_nominated_anew;
        }
        if was_bound {
            self.forget(&pod.uid);
        }
        is_nominated_anew
    }

    /// Notes what the source says of a pod, and says whether its status names another node now.
    fn record_pod(&mut self, uid: &Uid, pod: Option<Arc<Pod>>) -> bool {
        let before = self.nominated_by_status.remove(uid).map(|(_, node)| node);
        self.gangs.unbound.remove(uid);
        (self.group_objects).follow_pod(self.pods.get(uid), pod.as_ref());
        let Some(pod) = pod else {
            self.pods.remove(uid);
            return before.is_some();
        };
        if pod.node_name.is_none() {
            self.gangs.unbound.insert(&pod);
        }
        let after = (pod.status.nominated_node.clone()).filter(|_| pod.awaits_node());
        if let Some(node) = &after {
            self.nominated_by_status
                .insert(uid.clone(), (pod.clone(), node.clone()));
        }
        self.pods.insert(uid.clone(), pod);
        after != before
    }

    /// Counts a pod on its `node_name` until it is forgotten, removed or seen bound.
    pub fn assume(&mut self, pod: Arc<Pod>) {
        let Some(name) = pod.node_name.clone() else {
            return;
        };
        let pod = self.by_own_rules(pod);
        self.log_pod(&pod.uid);
        let frees_something = match self.take_off(&pod.uid) {
            Some(old) => !old.holds_the_same_as(&pod),
            None => self.nomination(&pod.uid).is_some_and(|node| *node != name),
        };
        let node = self.nodes.add_pod(&name, pod.clone());
        self.gangs.placed.insert(&pod);
        self.teams.iter_mut().for_each(|it| it.count(&pod, 1));
        self.placed.insert(pod, node);
        self.generation.count_arrival();
        self.generation.count_if(frees_something);
    }

    /// Takes a pod off its node.
    pub fn forget(&mut self, uid: &str) {
        if self.placed.get(uid).is_some() {
            self.log_pod(uid);
            self.take_off(uid);
            self.set_claims(uid, None);
            self.generation.count_if(true);
        }
    }

    pub fn forget_all(&mut self, pods: &[Arc<Pod>]) {
        pods.iter().for_each(|pod| self.forget(&pod.uid));
    }

    fn take_off(&mut self, uid: &str) -> Option<Arc<Pod>> {
        let (pod, node) = self.placed.remove(uid)?;
        self.nodes.remove_pod(node, &pod);
        self.gangs.placed.remove(uid);
        self.teams.iter_mut().for_each(|it| it.count(&pod, -1));
        Some(pod)
    }

    /// For a change beside the cluster that could let a waiting pod fit.
    pub fn note_outside_change(&mut self) {
        self.generation.count_if(true);
    }

    /// A node that is spared gets only the pods that fit on no other. No transaction undoes this.
    pub fn set_spared(&mut self, node: &str, is_spared: bool) {
        self.nodes.set_spared(node, is_spared);
    }

    pub fn spare_none(&mut self) {
        self.nodes.spare_none();
    }

    /// These are spared for gangs, in place of those that were.
    pub fn set_awaited(&mut self, nodes: &[Sym]) {
        self.nodes.set_awaited(nodes);
    }

    /// For a simulation, which asks whether a pod would run and not only whether it gets a node.
    pub fn add_up_claims(&mut self) {
        self.storage.adds_up_claims = true;
    }

    pub fn loads_mut(&mut self) -> &mut Loads {
        &mut self.loads
    }

    /// Drops cached answers that are no longer asked for. Meant to run about once a minute.
    pub fn sweep(&mut self) {
        self.nodes.sweep();
        self.placed.sweep();
        self.take_regrouped();
    }
}

/// Questions.
impl Cluster {
    /// Moves on whenever something changes that could let a waiting pod fit.
    pub fn generation(&self) -> Generation {
        self.generation
    }

    pub fn features(&self) -> Features {
        self.features
    }

    /// Those that nodes report.
    pub fn kubelet_releases(&self) -> impl Iterator<Item = Release> {
        self.nodes.iter().filter_map(|(_, node)| node.kubelet)
    }

    pub fn nodes(&self) -> &Nodes {
        &self.nodes
    }

    /// A pod as the source last told of it; a reservation does not show here.
    pub fn pod(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.pods.get(uid)
    }

    pub fn pods(&self) -> impl ExactSizeIterator<Item = &Arc<Pod>> {
        self.pods.values()
    }

    /// Any object but a node or a pod.
    pub fn object(&self, key: &ObjectKey) -> Option<Object> {
        let body = self.other_objects.get(key)?.clone();
        Some(Object {
            key: key.clone(),
            body,
        })
    }

    /// Walks all pods.
    pub fn pod_named(&self, namespace: &str, name: &str) -> Option<&Arc<Pod>> {
        self.pods()
            .find(|pod| *pod.name == *name && *pod.namespace == *namespace)
    }

    /// A pod that is bound or assumed, and its node.
    pub fn placed(&self, uid: &str) -> Option<(&Arc<Pod>, NodeId)> {
        self.placed.get(uid)
    }

    /// How many placed pods match, on each node.
    pub fn count(&self, query: &PodQuery) -> Arc<NodeCounts> {
        self.placed.count(query)
    }

    pub fn replicas(&self) -> &Replicas {
        &self.placed.replicas
    }

    /// What [`Cluster::count`] may cost for all of these.
    pub fn pods_to_examine(&self, queries: impl Iterator<Item = PodQuery>) -> usize {
        self.placed.pods_to_examine(queries)
    }

    /// The pods that are terminating because they were preempted.
    pub fn preempted_pods(&self) -> impl Iterator<Item = &Uid> {
        self.placed.preempted.iter()
    }

    /// Whether any pod on a node is less important than this one.
    pub fn has_pods_below(&self, pod: &Pod) -> bool {
        (self.placed.lowest_priority()).is_some_and(|lowest| lowest < pod.spec.priority)
    }

    /// How many selectors have their counts kept current.
    pub fn tracked_selectors(&self) -> usize {
        self.placed.tracked_selectors()
    }

    pub fn namespace_labels(&self, namespace: &Sym) -> &Labels {
        self.namespaces.get(namespace).unwrap_or(&self.no_labels)
    }

    /// The selectors of Services, or of one kind of controller.
    pub fn workloads(&self, kind: Kind) -> Option<&Store<Selector>> {
        self.workloads.get(&kind)
    }

    pub fn storage(&self) -> &Storage {
        &self.storage
    }

    pub fn devices(&self) -> &Devices {
        &self.devices
    }

    pub fn gangs(&self) -> &Gangs {
        &self.gangs
    }

    pub fn loads(&self) -> &Loads {
        &self.loads
    }

    /// The pod's controller, if that is a Job.
    pub fn job_of(&self, pod: &Pod) -> Option<&Job> {
        let owner = pod.controller.as_ref()?;
        let job = self.jobs.get(&pod.namespace, &owner.name)?;
        let is_same = job.uid.is_empty() || job.uid == owner.uid;
        (is_same && Kind::Job.api().is(&owner.api_version, &owner.kind)).then_some(job)
    }

    pub fn quotas(&self) -> &Store<Arc<Value>> {
        &self.quotas
    }

    pub fn budgets(&self) -> &Store<DisruptionBudget> {
        &self.budgets
    }

    pub fn priority_classes(&self) -> &HashMap<Sym, PriorityClass> {
        &self.priority_classes
    }
}
