//! The pods to place, as their controllers create them and in the order in which kube-scheduler
//! would take them.

mod outcome;

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;

use super::quota::Quotas;
use super::rollout::{Rollout, Slot};
use super::sandbox::Prepared;
use super::scheduler::Scheduler;
use super::strategy::Strategy;
use super::workload::WorkloadKind;
use super::{MAX_PODS, Outcome, Progress, Sandbox, SimulateError, Workload};
use crate::model::storage::VolumeClaim;
use crate::model::{GangId, Pod, Sym};
use crate::planner::gang::Obstacle;
use crate::tools::owners::WorkloadName;

pub struct Queue<'w> {
    scheduler: Scheduler,
    quotas: Quotas,
    items: Vec<Item>,
    /// The items that their controllers want now, and that have no node.
    waiting: BTreeSet<Turn>,
    groups: Vec<Group<'w>>,
    /// Why the last plan of each gang failed.
    obstacles: HashMap<GangId, Obstacle>,
}

/// Pods that name their node come first, then those of high priority, then the input's order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    is_scheduled: bool,
    priority: Reverse<i32>,
    item: usize,
}

struct Item {
    group: usize,
    origin: Origin,
    /// `None` until its controller asks for it.
    pod: Option<Arc<Pod>>,
    /// Those that it needs and that no quota has admitted yet.
    new_claims: Vec<Arc<VolumeClaim>>,
    is_created: bool,
    /// Why the API server would not create it.
    refusal: Option<String>,
    node: Option<Sym>,
}

enum Origin {
    Input(Slot),
    /// One more than was asked for.
    Filling(usize),
    Drained(Sym),
}

/// The pods of one workload.
#[derive(Default)]
struct Group<'w> {
    outcome: Outcome,
    /// `None` for pods of the cluster that are moved.
    workload: Option<&'w Workload>,
    rollout: Rollout,
    /// One of the pods that the workload had.
    old_model: Option<Arc<Pod>>,
    first_item: usize,
}

impl<'w> Queue<'w> {
    pub fn new(scheduler: Scheduler, quotas: Quotas) -> Self {
        Self {
            scheduler,
            quotas,
            items: Vec::new(),
            waiting: BTreeSet::new(),
            groups: Vec::new(),
            obstacles: HashMap::default(),
        }
    }

    fn add_group(&mut self, name: String) -> usize {
        let mut group = Group {
            first_item: self.items.len(),
            ..Group::default()
        };
        group.outcome.name = name;
        self.groups.push(group);
        self.groups.len() - 1
    }

    fn add(&mut self, group: usize, origin: Origin) -> usize {
        self.groups[group].outcome.wanted += usize::from(!matches!(origin, Origin::Filling(_)));
        self.items.push(Item {
            group,
            origin,
            pod: None,
            new_claims: Vec::new(),
            is_created: false,
            refusal: None,
            node: None,
        });
        self.items.len() - 1
    }

    fn turn(&self, item: usize) -> Turn {
        let Item { pod, group, .. } = &self.items[item];
        let pod = pod
            .as_ref()
            .or(self.groups[*group].workload.map(Workload::model));
        Turn {
            is_scheduled: pod.is_none_or(|pod| pod.node_name.is_none()),
            priority: Reverse(pod.map_or(0, |pod| pod.spec.priority)),
            item,
        }
    }

    /// `existing` has each workload's pods in the cluster.
    pub fn add_workloads(
        &mut self,
        sandbox: &mut Sandbox,
        workloads: &'w [Workload],
        existing: Vec<Vec<Arc<Pod>>>,
    ) -> Result<(), SimulateError> {
        let nodes = sandbox.fork.cluster.nodes();
        let open = self.scheduler.open().iter();
        let open: Vec<_> = open.filter_map(|&id| nodes.get(id).cloned()).collect();
        let most = |workload: &Workload| match workload.kind {
            WorkloadKind::DaemonSet => open.len(),
            _ => workload.replicas,
        };
        if workloads.iter().map(most).sum::<usize>() > MAX_PODS {
            return Err(SimulateError::TooManyPods);
        }
        for (workload, old) in workloads.iter().zip(existing) {
            let old_model = old.first().cloned();
            let is_leaving = |pod: &Arc<Pod>| {
                pod.status.terminating || sandbox.fork.cluster.pod(&pod.uid).is_none()
            };
            let (leaving, mut old): (Vec<_>, Vec<_>) = old.into_iter().partition(is_leaving);
            self.delete(sandbox, &leaving)?;
            let (group, before) = (self.add_group(workload.to_string()), old.len());
            if matches!(workload.strategy, Strategy::Rolling { .. })
                && workload.kind != WorkloadKind::DaemonSet
            {
                self.settle_old(sandbox, workload, &mut old);
            }
            let (mut rollout, slots) = Rollout::plan(workload, old, &open);
            rollout.replaced = rollout.replaced.min(before) + leaving.len();
            (self.groups[group].workload, self.groups[group].rollout) = (Some(workload), rollout);
            self.groups[group].old_model = old_model;
            for slot in slots {
                self.add(group, Origin::Input(slot));
            }
        }
        Ok(())
    }

    /// Before it rolls, a Deployment scales its old template up to the new count. Old pods that
    /// have no node get their chance, since a rollout waits for them.
    fn settle_old(&mut self, sandbox: &mut Sandbox, workload: &Workload, old: &mut Vec<Arc<Pod>>) {
        let mut refused = Vec::new();
        if let Some(model) = old
            .first()
            .filter(|_| workload.kind == WorkloadKind::Deployment)
            .cloned()
        {
            for index in old.len()..workload.replicas {
                let copy = Arc::new(Pod {
                    uid: format!("{}/{index}", model.uid).into(),
                    created: Some(sandbox.now),
                    ..model.replacement()
                });
                match self.quotas.admit_copy(&copy, &model) {
                    Ok(()) => old.push(copy),
                    Err(_) => refused.push(copy),
                }
            }
        }
        for pod in old.iter_mut().filter(|pod| pod.node_name.is_none()) {
            self.scheduler.place(sandbox, pod);
            if let Some((placed, _)) = sandbox.fork.cluster.placed(&pod.uid) {
                *pod = placed.clone();
            }
        }
        old.extend(refused);
    }

    fn delete(&mut self, sandbox: &mut Sandbox, pods: &[Arc<Pod>]) -> Result<(), SimulateError> {
        pods.iter().for_each(|pod| self.quotas.release(pod));
        Ok(sandbox.delete(pods)?)
    }

    /// Each pod comes with the node that it has left.
    pub fn add_homeless(&mut self, pods: Vec<(Arc<Pod>, Sym)>) {
        let mut groups = HashMap::default();
        for (pod, from) in pods {
            let group = *(groups.entry(WorkloadName::of(&pod)))
                .or_insert_with_key(|name| self.add_group(name.to_string()));
            let item = self.add(group, Origin::Drained(from));
            (self.items[item].pod, self.items[item].is_created) = (Some(pod), true);
            self.waiting.insert(self.turn(item));
        }
    }

    /// Controllers and the scheduler take turns until neither can do more. So a pod that found no
    /// node is tried again: it may be waiting for a partner, or for an old pod to go.
    pub fn place_all(
        &mut self,
        sandbox: &mut Sandbox,
        progress: Progress,
    ) -> Result<(), SimulateError> {
        let (mut placed, mut is_first) = (0, true);
        loop {
            let (stepped, placed_before) = (self.step_controllers(sandbox)?, placed);
            let has_stepped = stepped.contains(&true);
            let mut turns: Vec<_> = self.waiting.iter().copied().collect();
            // A rollout may take thousands of steps. Others' pods have their next try when it rests.
            if has_stepped && !std::mem::take(&mut is_first) {
                turns.retain(|turn| stepped[self.items[turn.item].group]);
            }
            turns.retain(|turn| self.create(turn.item));
            let mut gangs = HashMap::<_, Vec<_>>::default();
            for Turn { item, .. } in &turns {
                if let Some(gang) = self.items[*item]
                    .pod
                    .as_ref()
                    .and_then(|pod| sandbox.gang_of(pod))
                {
                    gangs.entry(gang.clone()).or_default().push(*item);
                }
            }
            let mut refused = None;
            for Turn { item, .. } in turns {
                let Some(pod) = self.items[item].pod.clone() else {
                    continue;
                };
                if let Some(gang) = sandbox.gang_of(&pod) {
                    if let Some((gang, members)) = gangs.remove_entry(gang) {
                        placed += self.place_gang(sandbox, gang, &members);
                    }
                // A replica that shares its spec with one just refused fares no better.
                } else if refused != Some(Arc::as_ptr(&pod.spec)) {
                    let node = self.scheduler.place(sandbox, &pod);
                    refused = node.is_none().then(|| Arc::as_ptr(&pod.spec));
                    placed += usize::from(node.is_some());
                    self.settle(item, node);
                    progress(placed, self.items.len());
                }
            }
            if !has_stepped && placed == placed_before {
                return Ok(());
            }
        }
    }

    /// Says for each group whether its controller did something.
    fn step_controllers(&mut self, sandbox: &mut Sandbox) -> Result<Vec<bool>, SimulateError> {
        let steps: Vec<_> = self
            .groups
            .iter_mut()
            .map(|group| (group.first_item, group.rollout.step()))
            .collect();
        for (_, step) in &steps {
            self.delete(sandbox, &step.delete)?;
        }
        for item in steps
            .iter()
            .flat_map(|(first, step)| step.create.iter().map(move |slot| first + slot))
        {
            self.prepare(sandbox, item)?;
            self.waiting.insert(self.turn(item));
        }
        Ok(steps
            .iter()
            .map(|(_, step)| !step.delete.is_empty() || !step.create.is_empty())
            .collect())
    }

    fn prepare(&mut self, sandbox: &mut Sandbox, item: usize) -> Result<(), SimulateError> {
        let item = &mut self.items[item];
        let (workload, replica) = match (self.groups[item.group].workload, &item.origin) {
            (Some(workload), Origin::Input(Slot::Daemon(node))) => {
                (workload, workload.daemon(node))
            }
            (Some(workload), Origin::Input(Slot::Replica(index)) | Origin::Filling(index)) => {
                (workload, workload.replica(*index))
            }
            _ => return Ok(()),
        };
        let Prepared {
            mut pod,
            new_claims,
        } = (sandbox.prepare(replica))
            .map_err(|error| SimulateError::Workload(workload.to_string(), error))?;
        // Below its partition, a StatefulSet makes pods from its old template.
        if let (Some(old), Origin::Input(Slot::Replica(index)), Strategy::Rolling { partition, .. }) = (
            &self.groups[item.group].old_model,
            &item.origin,
            workload.strategy,
        ) && *index < partition
        {
            Arc::make_mut(&mut Arc::make_mut(&mut pod).spec).demand = old.spec.demand.clone();
        }
        (item.pod, item.new_claims) = (Some(pod), new_claims);
        Ok(())
    }

    /// Says whether the pod exists now.
    fn create(&mut self, item: usize) -> bool {
        let item = &mut self.items[item];
        if let (false, Some(pod), Some(workload)) =
            (item.is_created, &item.pod, self.groups[item.group].workload)
        {
            item.refusal = None;
            item.new_claims.retain(|claim| {
                self.quotas
                    .admit_claim(claim)
                    .map_err(|why| item.refusal = Some(why))
                    .is_err()
            });
            if item.refusal.is_none() {
                item.refusal = self.quotas.admit(pod, workload.template()).err();
            }
            item.is_created = item.refusal.is_none();
        }
        item.is_created
    }

    fn settle(&mut self, item: usize, node: Option<Sym>) {
        let Some(node) = node else { return };
        self.waiting.remove(&self.turn(item));
        let group = &mut self.groups[self.items[item].group];
        group.rollout.note_placed(item - group.first_item, &node);
        self.items[item].node = Some(node);
    }

    /// Takes places in `items`, and returns how many of them got a node.
    fn place_gang(&mut self, sandbox: &mut Sandbox, gang: GangId, members: &[usize]) -> usize {
        let mut begun = foldhash::HashSet::default();
        let starts_in_order = |item: &Item| {
            self.groups[item.group]
                .workload
                .is_some_and(|it| it.starts_in_order)
        };
        let existing = (members.iter().map(|index| &self.items[*index]))
            .filter(|it| begun.insert(it.group) || !starts_in_order(it));
        let seats = match self
            .scheduler
            .place_gang(sandbox, existing.filter_map(|it| it.pod.clone()).collect())
        {
            Ok(seats) => seats,
            Err(obstacle) => {
                self.obstacles.insert(gang, obstacle);
                return 0;
            }
        };
        let nodes: HashMap<_, _> = seats
            .iter()
            .map(|seat| (&seat.pod.uid, &seat.node))
            .collect();
        for &index in members {
            let node = self.items[index]
                .pod
                .as_ref()
                .and_then(|pod| nodes.get(&pod.uid));
            self.settle(index, node.copied().cloned());
        }
        seats.len()
    }

    /// Adds one replica of each workload in turn, until none fits.
    pub fn fill(&mut self, sandbox: &mut Sandbox, progress: Progress) -> Result<(), SimulateError> {
        // A soft spread counts the workload's pods on every node, for each pod. It only changes
        // the order in which nodes fill up.
        if self.scheduler.start_sampling() {
            for profile in &mut Arc::make_mut(&mut sandbox.fork.settings).profiles {
                profile
                    .scorers
                    .retain(|(it, _)| it.name != "PodTopologySpread");
            }
        }
        let workloads = self
            .groups
            .iter()
            .enumerate()
            .filter_map(|(index, group)| Some((index, group.workload?)));
        let mut growing: Vec<_> = workloads
            .filter(|(_, it)| it.kind != WorkloadKind::DaemonSet)
            .collect();
        growing.sort_by_key(|(_, workload)| Reverse(workload.model().spec.priority));
        let mut growing = VecDeque::from(growing);
        while let Some((group, workload)) = growing.pop_front() {
            if self.items.len() >= MAX_PODS {
                return Err(SimulateError::TooManyPods);
            }
            let more = *self.groups[group].outcome.more.get_or_insert(0);
            let item = self.add(group, Origin::Filling(workload.replicas + more));
            self.prepare(sandbox, item)?;
            let pod = self
                .create(item)
                .then(|| self.items[item].pod.clone())
                .flatten();
            self.items[item].node = pod.and_then(|pod| self.scheduler.place(sandbox, &pod));
            if self.items[item].node.is_some() {
                self.groups[group].outcome.more = Some(more + 1);
                growing.push_back((group, workload));
                progress(self.items.len(), self.items.len());
            }
        }
        Ok(())
    }
}
