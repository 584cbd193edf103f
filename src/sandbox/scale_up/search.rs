//! A copy of the cluster to which new nodes are added until the waiting pods fit.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};

use super::kinds::NodeKind;
use super::orders::Orders;
use super::shortage::Shortage;
use super::writes::Lift;
use crate::cluster::NodeId;
use crate::engine::Fork;
use crate::model::{Node, Pod, Sym, Uid};
use crate::planner::Assignment;
use crate::sandbox::rule_sets::RuleSets;
use crate::sandbox::scheduler::Scheduler;
use crate::workload::disruption::{Flux, flux, without_passing_taints};

/// cluster-autoscaler gives up on a node that is not Ready by then.
const STARTS_WITHIN: Duration = Duration::from_mins(15);
/// A terminating pod is worth waiting for if its grace period ends, or has ended, within this time.
const LEAVES_WITHIN: SignedDuration = SignedDuration::from_mins(2);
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
    pub(super) added: Vec<AddedNode>,
    /// The pods for which an autoscaler sees room, each with such a node.
    pub(super) with_stock_room: HashMap<Uid, Sym>,
    pub(super) shortages: Vec<Shortage>,
    /// Each of these members has the one domain in which its group fits, if it does.
    pub(super) lifts: Vec<Lift>,
    /// Groups for which no known kind of node will do, each by its largest member.
    pub(super) scouts: Vec<Arc<Pod>>,
    pub(super) now: Timestamp,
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
        Self {
            rules: RuleSets::new(&fork.settings),
            kinds: NodeKind::all(fork.cluster.nodes()),
            existing: fork.cluster.nodes().ids().collect(),
            fork,
            starting,
            filling: Vec::new(),
            added: Vec::new(),
            with_stock_room: HashMap::default(),
            shortages: Vec::new(),
            lifts: Vec::new(),
            scouts: Vec::new(),
            now,
        }
    }

    /// What these pods lack, if nothing has been asked for in vain.
    pub fn shortages(mut self, waiting: &[Arc<Pod>]) -> Vec<Shortage> {
        self.search(waiting, &Orders::default());
        self.shortages
    }

    /// Leaves the cluster with the new nodes, and each pod where it would go.
    pub(super) fn search(&mut self, waiting: &[Arc<Pod>], orders: &Orders) {
        let is_leaving = |pod: &&Arc<Pod>| {
            (pod.status.ends_by).is_some_and(|it| it.duration_since(self.now).abs() < LEAVES_WITHIN)
        };
        let leaving = Vec::from_iter(self.fork.cluster.pods().filter(is_leaving).cloned());
        self.fork.cluster.forget_all(&leaving);
        let (members, mut singles): (Vec<_>, Vec<_>) =
            (waiting.iter().cloned()).partition(|it| self.rules.both.gang_of(it).is_some());
        singles.retain(|it| may_get_node(it) && !it.status.gated);

        self.fork.settings = self.rules.both.clone();
        let (mut scheduler, mut filling) = (self.scheduler(), Vec::new());
        let left = scheduler.schedule(&mut self.fork, singles, |cluster, it| {
            filling.extend(cluster.nodes().id(&it.node))
        });
        self.filling = filling;
        let mut left = Vec::from_iter(left.into_iter().map(|it| it.pod));
        self.play_autoscaler(left.clone(), &members);
        left.retain(|it| self.with_stock_room.contains_key(&it.uid));
        self.add_for_singles(left, orders);
        self.add_for_groups(members, orders);
    }

    fn scheduler(&self) -> Scheduler {
        let mut scheduler = Scheduler::new(self.existing.clone(), self.now);
        scheduler.start_sampling();
        scheduler
    }

    /// An autoscaler adds nodes by itself for the pods that it finds no room for.
    fn play_autoscaler(&mut self, singles: Vec<Arc<Pod>>, members: &[Arc<Pod>]) {
        let savepoint = self.fork.cluster.save();
        self.fork.cluster.withdraw_nominations();
        self.fork.settings = self.rules.stock.clone();
        let members = members.iter().filter(|it| !it.status.gated).cloned();
        for pods in [singles, members.collect()] {
            self.scheduler().schedule(&mut self.fork, pods, |_, it| {
                self.with_stock_room.insert(it.pod.uid.clone(), it.node);
            });
        }
        self.fork.settings = self.rules.both.clone();
        self.fork.cluster.finish(savepoint, false);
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
        let place = self.added.iter().position(|it| it.id == id)?;
        self.added[place].pods.push(assignment.pod.clone());
        Some(place)
    }
}
