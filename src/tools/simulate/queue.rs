//! The pods to place, in the order in which kube-scheduler would take them.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;

use super::report::Placement;
use super::scheduler::Scheduler;
use super::workload::{Replica, WorkloadKind};
use super::{LeftOver, MAX_PODS, Outcome, Progress, Sandbox, SimulateError, Workload};
use crate::tools::explain::{explain, unmodelled};
use crate::tools::owners::WorkloadName;

use crate::engine::gang::Obstacle;
use crate::model::{GangId, Pod, Sym};

/// Further workloads with pods left over get the summary alone.
const MAX_EXPLAINED: usize = 50;

pub struct Queue {
    scheduler: Scheduler,
    items: Vec<Item>,
    groups: Vec<Group>,
    /// Why the last plan of each gang failed.
    obstacles: HashMap<GangId, Obstacle>,
}

struct Item {
    pod: Arc<Pod>,
    group: usize,
    node: Option<Sym>,
}

/// The pods of one workload.
#[derive(Default)]
struct Group {
    outcome: Outcome,
    first: Option<Arc<Pod>>,
    starts_in_order: bool,
    /// The replica at which filling stopped.
    one_too_many: Option<Arc<Pod>>,
}

impl Queue {
    pub fn new(scheduler: Scheduler) -> Self {
        Self {
            scheduler,
            items: Vec::new(),
            groups: Vec::new(),
            obstacles: HashMap::default(),
        }
    }

    fn add_group(&mut self, name: String) -> usize {
        let mut group = Group::default();
        group.outcome.name = name;
        self.groups.push(group);
        self.groups.len() - 1
    }

    fn add(&mut self, group: usize, pod: Arc<Pod>) {
        self.groups[group].outcome.wanted += 1;
        self.groups[group].first.get_or_insert_with(|| pod.clone());
        self.items.push(Item {
            pod,
            group,
            node: None,
        });
    }

    /// Comes first, so that each workload's group has its index.
    pub fn add_workloads(
        &mut self,
        sandbox: &mut Sandbox,
        workloads: &[Workload],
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
        for workload in workloads {
            let group = self.add_group(workload.to_string());
            self.groups[group].starts_in_order = workload.starts_in_order;
            let replicas = (0..most(workload)).filter_map(|index| match workload.kind {
                WorkloadKind::DaemonSet => workload.daemon(&open[index]),
                _ => Some(workload.replica(index)),
            });
            for replica in replicas {
                self.add(group, prepare(sandbox, workload, replica)?);
            }
        }
        Ok(())
    }

    pub fn add_homeless(&mut self, pods: Vec<Arc<Pod>>) {
        let mut groups = HashMap::default();
        for pod in pods {
            let name = WorkloadName::of(&pod).to_string();
            let group =
                *(groups.entry(name)).or_insert_with_key(|name| self.add_group(name.clone()));
            self.add(group, pod);
        }
    }

    /// Pods that found no node are tried again for as long as others are placed, since one may
    /// be waiting for a partner or for its spread to even out.
    pub fn place_all(&mut self, sandbox: &mut Sandbox, progress: Progress) {
        (self.items).sort_by_key(|item| {
            (
                item.pod.node_name.is_none(),
                Reverse(item.pod.spec.priority),
            )
        });
        let (total, mut placed) = (self.items.len(), 0);
        loop {
            let (placed_before, mut refused) = (placed, None);
            let mut gangs = HashMap::<_, Vec<_>>::default();
            for (index, item) in self
                .items
                .iter()
                .enumerate()
                .filter(|(_, it)| it.node.is_none())
            {
                if let Some(gang) = sandbox.gang_of(&item.pod) {
                    gangs.entry(gang.clone()).or_default().push(index);
                }
            }
            for index in 0..total {
                if let Some(gang) = sandbox.gang_of(&self.items[index].pod) {
                    if let Some((gang, members)) = gangs.remove_entry(gang) {
                        placed += self.place_gang(sandbox, gang, &members);
                    }
                    continue;
                }
                let item = &mut self.items[index];
                // A replica that shares its spec with one just refused fares no better.
                if item.node.is_some() || refused == Some(Arc::as_ptr(&item.pod.spec)) {
                    continue;
                }
                item.node = self.scheduler.place(sandbox, &item.pod);
                refused = item.node.is_none().then(|| Arc::as_ptr(&item.pod.spec));
                placed += usize::from(item.node.is_some());
                progress(placed.max(index), total);
            }
            if placed == total || placed == placed_before {
                return;
            }
        }
    }

    /// Takes places in `items`, and returns how many of them got a node.
    fn place_gang(&mut self, sandbox: &mut Sandbox, gang: GangId, members: &[usize]) -> usize {
        let mut begun = foldhash::HashSet::default();
        let existing = (members.iter().map(|index| &self.items[*index]))
            .filter(|it| begun.insert(it.group) || !self.groups[it.group].starts_in_order);
        let seats = match self
            .scheduler
            .place_gang(sandbox, existing.map(|it| it.pod.clone()).collect())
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
            self.items[index].node = nodes.get(&self.items[index].pod.uid).copied().cloned();
        }
        seats.len()
    }

    /// Adds one replica of each workload in turn, until none fits.
    pub fn fill(
        &mut self,
        sandbox: &mut Sandbox,
        workloads: &[Workload],
        progress: Progress,
    ) -> Result<(), SimulateError> {
        let can_grow =
            |(_, workload): &(usize, &Workload)| workload.kind != WorkloadKind::DaemonSet;
        let mut growing: Vec<_> = workloads.iter().enumerate().filter(can_grow).collect();
        growing.sort_by_key(|(_, workload)| Reverse(workload.model().spec.priority));
        let mut growing = std::collections::VecDeque::from(growing);
        while let Some((group, workload)) = growing.pop_front() {
            if self.items.len() >= MAX_PODS {
                return Err(SimulateError::TooManyPods);
            }
            let Group {
                outcome,
                one_too_many,
                ..
            } = &mut self.groups[group];
            let more = outcome.more.get_or_insert(0);
            let pod = prepare(
                sandbox,
                workload,
                workload.replica(workload.replicas + *more),
            )?;
            let node = self.scheduler.place(sandbox, &pod);
            if node.is_none() {
                *one_too_many = Some(pod);
                continue;
            }
            *more += 1;
            self.items.push(Item { pod, group, node });
            growing.push_back((group, workload));
            progress(self.items.len(), self.items.len());
        }
        Ok(())
    }

    pub fn unmodelled(&self, sandbox: &mut Sandbox) -> Vec<String> {
        let note = |group: &Group| {
            let parts = sandbox
                .fork
                .attempt(group.first.as_ref()?, sandbox.now, unmodelled);
            let name = &group.outcome.name;
            (!parts.is_empty()).then(|| format!("{name}: not modelled: {}.", parts.join(", ")))
        };
        self.groups.iter().filter_map(note).collect()
    }

    pub fn finish(mut self, mut sandbox: Sandbox) -> (Vec<Placement>, Vec<Outcome>) {
        let mut refused = vec![None; self.groups.len()];
        for item in &self.items {
            let outcome = &mut self.groups[item.group].outcome;
            match &item.node {
                Some(node) => *outcome.nodes.entry(node.clone()).or_default() += 1,
                None => drop(refused[item.group].get_or_insert(item.pod.clone())),
            }
        }
        let mut left_over = Vec::new();
        for (group, refused) in self.groups.iter_mut().zip(refused) {
            let outcome = &mut group.outcome;
            outcome.placed = outcome.nodes.values().sum::<usize>() - outcome.more.unwrap_or(0);
            if let Some(pod) = refused.or(group.one_too_many.take()) {
                let obstacle = pod.gang().and_then(|gang| self.obstacles.get(gang));
                let report = outcome.left_over.insert(LeftOver {
                    pod: pod.to_string(),
                    summary: obstacle.map_or_else(
                        || self.scheduler.why_not(&mut sandbox, &pod),
                        Obstacle::detail,
                    ),
                    nearest: None,
                    fixes: Vec::new(),
                    preemption: None,
                });
                left_over.extend(obstacle.is_none().then_some((pod, report)));
            }
        }
        let nodes = sandbox.fork.cluster.nodes();
        let open = self.scheduler.open().iter();
        let open: foldhash::HashSet<_> = open.map(|&id| nodes.name(id).clone()).collect();

        for (pod, report) in left_over.into_iter().take(MAX_EXPLAINED) {
            let mut explanation = explain(&mut sandbox.fork, &pod, sandbox.now);
            report.nearest = (explanation.nodes.into_iter()).find(|node| open.contains(&node.name));
            for fix in &mut explanation.fixes {
                fix.nodes.retain(|node| open.contains(node));
            }
            report.fixes.extend(
                explanation
                    .fixes
                    .into_iter()
                    .filter(|fix| !fix.nodes.is_empty()),
            );
            report.preemption = explanation.preemption;
        }
        let placement = |item: Item| Placement {
            pod: item.pod.to_string(),
            node: item.node,
        };
        (
            self.items.into_iter().map(placement).collect(),
            self.groups.into_iter().map(|group| group.outcome).collect(),
        )
    }
}

fn prepare(
    sandbox: &mut Sandbox,
    workload: &Workload,
    replica: Replica,
) -> Result<Arc<Pod>, SimulateError> {
    (sandbox.prepare(replica)).map_err(|error| SimulateError::Workload(workload.to_string(), error))
}
