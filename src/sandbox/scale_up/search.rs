//! A copy of the cluster to which new nodes are added until the waiting pods fit.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use super::kinds::NodeKind;
use super::orders::Orders;
use super::shortage::{Remedy, Shortage};
use super::waits::Waits;
use crate::cluster::NodeId;
use crate::engine::Fork;
use crate::model::{GangId, Node, Pod, Sym, Uid};
use crate::planner::Assignment;
use crate::sandbox::rule_sets::RuleSets;
use crate::sandbox::scheduler::Scheduler;
use crate::workload::disruption::{Flux, flux, without_passing_taints};

/// How many new nodes are asked for at once.
pub const MOST_NODES: usize = 50;
/// cluster-autoscaler gives up on a node that is not Ready by then.
const STARTS_WITHIN: Duration = Duration::from_mins(15);
/// cluster-autoscaler adds no node for a pod of lower priority.
const LOWEST_PRIORITY: i32 = -10;

pub struct ScaleUp {
    pub(super) fork: Fork,
    pub(super) rules: RuleSets,
    pub(super) kinds: Vec<NodeKind>,
    pub(super) existing: Vec<NodeId>,
    /// Those of them that are not Ready yet, and are taken to be.
    pub(super) starting: Vec<NodeId>,
    /// Those on which a waiting pod fits that needs no other to start.
    pub(super) filling: Vec<NodeId>,
    /// Empty ones that were asked for, each with the pods that cannot start there yet.
    pub(super) to_keep: BTreeMap<NodeId, Vec<Arc<Pod>>>,
    /// Those on which a group has been placed, each with the last such group.
    pub(super) meant_for: HashMap<NodeId, GangId>,
    pub(super) added: Vec<AddedNode>,
    /// The pods for which an autoscaler sees room, each with such a node.
    pub(super) with_stock_room: HashMap<Uid, Sym>,
    pub(super) waits: Waits,
    pub(super) shortages: Vec<Shortage>,
    pub(super) lifts: Vec<Lift>,
    /// Groups for which no known kind of node will do, each by its largest member.
    pub(super) scouts: Vec<Arc<Pod>>,
    pub(super) now: Timestamp,
}

/// A gate that has served its purpose.
pub struct Lift {
    pub pod: Arc<Pod>,
    /// The label and the value to which the pod is narrowed.
    pub domain: Option<(Sym, Sym)>,
}

pub(super) struct AddedNode {
    pub id: NodeId,
    /// A place in `kinds`.
    pub kind: usize,
    pub pods: Vec<Arc<Pod>>,
}

/// An autoscaler cannot be told of device claims, nor can a new node's devices be foreseen.
pub fn may_get_node(pod: &Pod) -> bool {
    let spec = &pod.spec;
    spec.priority >= LOWEST_PRIORITY
        && spec.group.is_none()
        && spec.unmodelled.is_empty()
        && spec.device_claims.is_empty()
        && !pod.belongs_to_node()
}

impl ScaleUp {
    pub fn new(mut fork: Fork, now: Timestamp) -> Self {
        let is_starting = |node: &Node| {
            matches!(flux(node), Some(Flux::Starting | Flux::Down))
                && node.created.is_some_and(|it| now < it + STARTS_WITHIN)
        };
        let starting = fork
            .cluster
            .nodes()
            .iter()
            .filter(|(_, it)| is_starting(it));
        let (starting, started): (Vec<_>, Vec<_>) = starting
            .map(|(id, it)| (id, without_passing_taints(it)))
            .unzip();
        for node in started {
            fork.cluster.apply(Arc::new(node).into());
        }
        fork.cluster.spare_none();
        fork.cluster.set_awaited(&[]);
        Self {
            rules: RuleSets::new(&fork.settings),
            kinds: NodeKind::all(fork.cluster.nodes()),
            existing: fork.cluster.nodes().ids().collect(),
            fork,
            starting,
            filling: Vec::new(),
            to_keep: BTreeMap::new(),
            meant_for: HashMap::default(),
            added: Vec::new(),
            with_stock_room: HashMap::default(),
            waits: Waits::default(),
            shortages: Vec::new(),
            lifts: Vec::new(),
            scouts: Vec::new(),
            now,
        }
    }

    /// What these pods lack, if nothing has been asked for in vain.
    pub fn shortages(mut self, waiting: &[Arc<Pod>]) -> Vec<Shortage> {
        self.waits = Waits::since_creation(waiting);
        self.search(waiting, &Orders::default());
        self.shortages
    }

    /// Leaves the cluster with the new nodes, and each pod where it would go.
    pub(super) fn search(&mut self, waiting: &[Arc<Pod>], orders: &Orders) {
        let is_leaving = |pod: &&Arc<Pod>| pod.leaves_soon(self.now);
        let leaving = Vec::from_iter(self.fork.cluster.pods().filter(is_leaving).cloned());
        self.fork.cluster.forget_all(&leaving);
        let (members, mut singles): (Vec<_>, Vec<_>) =
            (waiting.iter().cloned()).partition(|it| self.rules.both.gang_of(it).is_some());
        singles.retain(|it| may_get_node(it) && !it.status.gated);

        self.fork.settings = self.rules.both.clone();
        let (mut scheduler, mut placed) = (self.scheduler(), Vec::new());
        let left = scheduler.schedule(&mut self.fork, singles, |_, it| placed.push(it));
        self.filling = self.nodes_of(&placed).collect();
        let mut left = Vec::from_iter(left.into_iter().map(|it| it.pod));
        self.play_autoscaler(left.clone(), &members);
        left.retain(|it| self.with_stock_room.contains_key(&it.uid));
        self.add_for_singles(left, orders);
        for plan in placed.chunks(1) {
            self.await_nodes(plan, orders);
        }
        self.turn_to_groups();
        self.add_for_groups(members, orders);
    }

    pub(super) fn nodes_of<'a>(&'a self, plan: &'a [Assignment]) -> impl Iterator<Item = NodeId> {
        plan.iter()
            .filter_map(|it| self.fork.cluster.nodes().id(&it.node))
    }

    /// For pods that start together, and have been placed on nodes that exist. Until they are bound,
    /// their order stays open, and keeps those nodes that an autoscaler would remove as empty.
    pub(super) fn await_nodes(&mut self, plan: &[Assignment], orders: &Orders) {
        let Some(pod) = plan.first().map(|it| &it.pod) else {
            return;
        };
        let shortage = Shortage::new(&self.rules.both, pod, String::new());
        let Some(choice) = orders.choice(&shortage.id).cloned() else {
            return;
        };
        let places = Vec::from_iter(plan.iter().map(|it| &it.pod).zip(self.nodes_of(plan)));
        let is_starting = places.iter().any(|(_, id)| self.starting.contains(id));
        // No autoscaler removes a node that is starting, but it may a group's other nodes meanwhile.
        let cluster = &self.fork.cluster;
        let is_bound = |it: &Arc<Pod>| {
            cluster
                .pod(&it.uid)
                .is_some_and(|it| it.node_name.is_some())
        };
        for (pod, id) in places
            .into_iter()
            .filter(|_| shortage.is_group || !is_starting)
        {
            if !cluster
                .nodes()
                .pods(id)
                .iter()
                .any(|it| !it.belongs_to_node() && is_bound(it))
            {
                self.to_keep.entry(id).or_default().push(pod.clone());
            }
        }
        let place = self.shortages.iter().position(|it| it.id == shortage.id);
        let place = place.unwrap_or_else(|| {
            self.shortages.push(shortage);
            self.shortages.len() - 1
        });
        self.shortages[place].remedy.get_or_insert(Remedy {
            nodes: 0,
            choice,
            domain: None,
        });
    }

    /// After this StartupThrottle limits only how many members of one group can share a node.
    fn turn_to_groups(&mut self) {
        self.rules.both = self.rules.for_groups.clone();
        self.fork.settings = self.rules.both.clone();
        let mut filters = self.rules.both.profiles.iter().flat_map(|it| &it.filters);
        if !filters.any(|it| it.facts.counts_starting_pods) {
            return;
        }
        let pods = (self.existing.iter()).flat_map(|id| self.fork.cluster.nodes().pods(*id));
        for mut pod in Vec::from_iter(pods.filter(|it| !it.status.ready).cloned()) {
            let status = &mut Arc::make_mut(&mut pod).status;
            (status.ready, status.has_been_ready) = (true, true);
            self.fork.cluster.assume(pod);
        }
    }

    fn scheduler(&self) -> Scheduler {
        let mut scheduler = Scheduler::new(self.existing.clone(), self.now);
        scheduler.start_sampling();
        scheduler
    }

    /// An autoscaler gives the room that there is to the most important pods, members or not, and
    /// adds nodes by itself for the others.
    fn play_autoscaler(&mut self, singles: Vec<Arc<Pod>>, members: &[Arc<Pod>]) {
        let savepoint = self.fork.cluster.save();
        self.fork.cluster.withdraw_nominations();
        self.fork.settings = self.rules.stock.clone();
        let members = members.iter().filter(|it| !it.status.gated).cloned();
        let pods = Vec::from_iter(singles.into_iter().chain(members));
        self.find_room_for_overdue(&pods);
        self.scheduler().schedule(&mut self.fork, pods, |_, it| {
            self.with_stock_room.insert(it.pod.uid.clone(), it.node);
        });
        self.fork.settings = self.rules.both.clone();
        self.fork.cluster.finish(savepoint, false);
    }

    /// The autoscaler may pack the waiting pods in another way than nodesift foresees. It is taken to
    /// see room for each pod that has some by itself, and for which it has added no node for long.
    fn find_room_for_overdue(&mut self, pods: &[Arc<Pod>]) {
        let timeout = self.rules.both.autoscalers.node_timeout;
        let overdue = (self.waits).overdue(&self.fork.cluster, pods, timeout, self.now);
        let mut by_spec = HashMap::default();
        for pod in overdue {
            let node = (by_spec.entry(&pod.spec))
                .or_insert_with(|| Some(self.first_fit(pod, self.existing.clone())?.node));
            (self.with_stock_room).extend(node.clone().map(|it| (pod.uid.clone(), it)));
        }
    }

    /// Adds a node of each of these kinds, and takes them away again unless `look` finds something.
    /// `keeps` is false if they are to go in either case.
    pub(super) fn with_nodes<T>(
        &mut self,
        kinds: impl IntoIterator<Item = usize>,
        keeps: bool,
        look: impl FnOnce(&mut Self, Vec<NodeId>) -> Option<T>,
    ) -> Option<T> {
        let (savepoint, before) = (self.fork.cluster.save(), self.added.len());
        for kind in kinds {
            let id = self.kinds[kind].add(&mut self.fork.cluster, self.added.len(), self.now);
            let pods = Vec::new();
            self.added.extend(id.map(|id| AddedNode { id, kind, pods }));
        }
        let ids = self.added[before..].iter().map(|it| it.id).collect();
        let found = look(self, ids);
        let keeps = keeps && found.is_some();
        self.fork.cluster.finish(savepoint, keeps);
        if !keeps {
            self.added.truncate(before);
        }
        found
    }

    pub(super) fn first_fit(&mut self, pod: &Arc<Pod>, nodes: Vec<NodeId>) -> Option<Assignment> {
        self.fork.attempt(pod, self.now, |attempt| {
            let node = *attempt.feasible(nodes).ok()?.first()?;
            Some(attempt.assignment_with_claims(pod, node))
        })
    }

    /// Returns the node's place in `added`, if it is a new one.
    pub(super) fn take(&mut self, assignment: &Assignment) -> Option<usize> {
        assignment.take(&mut self.fork.cluster, true, self.now);
        let id = self.fork.cluster.nodes().id(&assignment.node)?;
        (self.meant_for).extend(assignment.pod.gang().map(|it| (id, it.clone())));
        let place = self.added.iter().position(|it| it.id == id)?;
        self.added[place].pods.push(assignment.pod.clone());
        Some(place)
    }
}
