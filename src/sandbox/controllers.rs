//! The controllers of the input's workloads, and of the pods that a drain has evicted. They create
//! and delete pods as a rollout and the quota allow, and take turns with the scheduler.

use std::cmp::Reverse;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use foldhash::{HashMap, HashSet};

use super::copy::Sandbox;
use super::drain::Evicted;
use super::input::Input;
use super::rollout::{Rollout, Slot, Step};
use super::scheduler::{OnProgress, Scheduler};
use super::stages::Stages;
use crate::cluster::Cluster;
use crate::model::{GangId, Kind, Object, Pod, Sym, Uid, WorkloadName};
use crate::planner::gang::Obstacle;
use crate::planner::{Assignment, Attempt};
use crate::plugins::DYNAMIC_RESOURCES;
use crate::workload::quota::Quotas;
use crate::workload::{MAX_PODS, Strategy, Workload, WorkloadKind};

pub struct ControllerManager<'w> {
    pub scheduler: Scheduler,
    pub controllers: Vec<Controller<'w>>,
    pub pods: Vec<WantedPod>,
    /// Why the last plan of each gang failed.
    pub obstacles: HashMap<GangId, Obstacle>,
    quotas: Quotas,
    stages: Stages,
    /// The pods that their controllers want now, and that have no node.
    waiting: BTreeSet<Position>,
}

/// The order of creation, and of the report. Pods that name their node come first, then those of high priority, then the input's order.
/// The last part is an index into `pods`.
type Position = (bool, Reverse<i32>, usize);

#[derive(Default)]
pub struct Controller<'w> {
    pub name: String,
    /// `None` for a workload of the cluster whose pods were evicted.
    pub workload: Option<&'w Workload>,
    pub rollout: Rollout,
    /// One of the pods that the workload had.
    old_model: Option<Arc<Pod>>,
    /// Where in `pods` its rollout's slots begin.
    first_pod: usize,
    /// A sentence that says why none of its pods would run, wherever they fitted.
    refusal: Option<String>,
}

/// A pod that a controller wants, now or later in its rollout.
pub struct WantedPod {
    /// An index into `controllers`.
    pub controller: usize,
    pub origin: Origin,
    /// `None` until its controller asks for it.
    pub pod: Option<Arc<Pod>>,
    pub is_created: bool,
    /// A sentence that says why it would not be created, or not run.
    pub refusal: Option<String>,
    pub node: Option<Sym>,
    /// Those that it needs and that no quota has admitted yet.
    new_claims: Vec<Object>,
}

pub enum Origin {
    Input(Slot),
    /// A replica beyond those asked for, with its index.
    Extra(usize),
    /// The replacement of a pod that was on this node.
    Evicted(Sym),
}

fn check_size(pods: usize) -> anyhow::Result<()> {
    ensure!(
        pods <= MAX_PODS,
        "the simulation has more than the limit of {MAX_PODS} pods"
    );
    Ok(())
}

/// The filters let a claim pass that nodesift cannot follow. Without any device, none can be met.
fn needs_absent_devices(sandbox: &mut Sandbox, pod: &Pod) -> bool {
    let is_unmodelled = |attempt: Attempt| {
        let mut filters = attempt.profile().unmodelled_filters(attempt.cycle());
        filters.any(|name| name == DYNAMIC_RESOURCES)
    };
    !pod.spec.device_claims.is_empty()
        && sandbox.cluster().sees(Kind::ResourceSlice)
        && !sandbox.claims.has_seen_devices
        && sandbox.fork.attempt(pod, sandbox.now, is_unmodelled)
}

impl<'w> ControllerManager<'w> {
    /// Fails if the input's own claims exceed a quota.
    pub fn new(sandbox: &Sandbox, scheduler: Scheduler, input: &Input) -> anyhow::Result<Self> {
        let mut quotas = sandbox.inventory.quotas(&input.quotas);
        for claim in &sandbox.new_claims {
            let refusal = |why| anyhow!("the API server would refuse the input: {why}");
            quotas.admit_claim(claim).map_err(refusal)?;
        }
        Ok(Self {
            scheduler,
            controllers: Vec::new(),
            pods: Vec::new(),
            obstacles: HashMap::default(),
            quotas,
            stages: Stages::default(),
            waiting: BTreeSet::new(),
        })
    }

    fn want(&mut self, controller: usize, origin: Origin, pod: Option<Arc<Pod>>) -> usize {
        self.pods.push(WantedPod {
            controller,
            origin,
            is_created: pod.is_some(),
            pod,
            refusal: None,
            node: None,
            new_claims: Vec::new(),
        });
        self.pods.len() - 1
    }

    pub fn workload_of(&self, wanted: &WantedPod) -> Option<&'w Workload> {
        self.controllers[wanted.controller].workload
    }

    pub fn position(&self, index: usize) -> Position {
        let wanted = &self.pods[index];
        let pod = (wanted.pod.as_ref()).or(self.workload_of(wanted).map(|it| &it.model));
        let needs_scheduler = pod.is_none_or(|pod| pod.node_name.is_none());
        let priority = pod.map_or(0, |pod| pod.spec.priority);
        (needs_scheduler, Reverse(priority), index)
    }

    /// The pods that their controllers have asked for, and that have no node.
    pub fn unplaced(&self) -> impl Iterator<Item = &Arc<Pod>> {
        (self.waiting.iter()).filter_map(|(.., index)| self.pods[*index].pod.as_ref())
    }

    /// `existing` has each workload's pods in the cluster.
    pub fn add_workloads(
        &mut self,
        sandbox: &mut Sandbox,
        workloads: &'w [Workload],
        existing: Vec<Vec<Arc<Pod>>>,
    ) -> anyhow::Result<()> {
        let open = self.scheduler.open.iter();
        let open = Vec::from_iter(open.filter_map(|&id| sandbox.nodes().get(id).cloned()));
        let most = |workload: &Workload| match workload.kind {
            WorkloadKind::DaemonSet => open.len(),
            _ => workload.replicas,
        };
        check_size(workloads.iter().map(most).sum())?;
        self.stages = Stages::new(workloads);
        for (workload, old) in workloads.iter().zip(existing) {
            let old_model = old.first().cloned();
            let is_leaving = |pod: &Arc<Pod>| {
                pod.status.terminating || sandbox.cluster().pod(&pod.uid).is_none()
            };
            let (leaving, mut old): (Vec<_>, Vec<_>) = old.into_iter().partition(is_leaving);
            self.delete(sandbox, &leaving);
            let before = old.len();
            if matches!(workload.strategy, Strategy::Rolling { .. })
                && workload.kind != WorkloadKind::DaemonSet
            {
                self.settle_old(sandbox, workload, &mut old);
            }
            let (mut rollout, slots) = Rollout::plan(workload, old, &open, &|it| {
                sandbox.inventory.deletion_cost(it)
            });
            rollout.replaced = rollout.replaced.min(before) + leaving.len();
            self.controllers.push(Controller {
                name: workload.to_string(),
                workload: Some(workload),
                rollout,
                old_model,
                first_pod: self.pods.len(),
                refusal: (workload.refusal.clone())
                    .or_else(|| sandbox.claims.missing_template(&workload.template)),
            });
            let controller = self.controllers.len() - 1;
            for slot in slots {
                let pod = self.want(controller, Origin::Input(slot), None);
                self.stages.note_wanted(controller, pod);
            }
        }
        Ok(())
    }

    /// Before it rolls, a Deployment scales its old template up to the new count. Old pods that
    /// have no node get their chance, since a rollout waits for them.
    fn settle_old(&mut self, sandbox: &mut Sandbox, workload: &Workload, old: &mut Vec<Arc<Pod>>) {
        let mut refused = Vec::new();
        if let (Some(model), WorkloadKind::Deployment) = (old.first().cloned(), workload.kind) {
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
        let pending = old.iter().filter(|pod| pod.node_name.is_none());
        self.scheduler
            .schedule(&mut sandbox.fork, pending.cloned().collect(), |_, _| ());
        for pod in old.iter_mut() {
            if let Some((placed, _)) = sandbox.cluster().placed(&pod.uid) {
                *pod = placed.clone();
            }
        }
        old.extend(refused);
    }

    fn delete(&mut self, sandbox: &mut Sandbox, pods: &[Arc<Pod>]) {
        for pod in pods {
            self.quotas.release(pod);
            sandbox.delete(pod);
        }
    }

    /// `lost` has a sentence for each pod whose replacement would not run, wherever it fits.
    pub fn add_evicted<'e>(
        &mut self,
        evicted: impl Iterator<Item = &'e Evicted>,
        lost: &HashMap<Uid, String>,
    ) {
        let mut controllers = HashMap::default();
        for Evicted { pod, replacement } in evicted {
            let controller =
                *(controllers.entry(WorkloadName::of(pod))).or_insert_with_key(|name| {
                    self.controllers.push(Controller {
                        name: name.to_string(),
                        ..Controller::default()
                    });
                    self.controllers.len() - 1
                });
            let origin = Origin::Evicted(pod.node_name.clone().unwrap_or_default());
            let index = self.want(controller, origin, Some(replacement.clone()));
            if let Some(why) = lost.get(&pod.uid) {
                (self.pods[index].is_created, self.pods[index].refusal) =
                    (false, Some(why.clone()));
            }
            self.waiting.insert(self.position(index));
        }
    }

    /// Controllers and the scheduler take turns until neither can do more. So a pod that found no
    /// node is tried again: it may be waiting for an old pod to go.
    pub fn run(&mut self, sandbox: &mut Sandbox, progress: OnProgress) -> anyhow::Result<()> {
        let (mut placed, mut is_first, all) = (0, true, self.pods.len());
        loop {
            let (stepped, placed_before) = (self.step_controllers(sandbox)?, placed);
            let has_stepped = stepped.contains(&true);
            let mut due: Vec<_> = self.waiting.iter().map(|(.., index)| *index).collect();
            // A rollout may take thousands of steps. Others' pods have their next try when it rests.
            if has_stepped && !std::mem::take(&mut is_first) {
                due.retain(|&index| stepped[self.pods[index].controller]);
            }
            self.create_and_schedule(sandbox, due, || {
                placed += 1;
                progress(placed, all);
            });
            if !has_stepped && placed == placed_before {
                return Ok(());
            }
        }
    }

    /// Says for each controller whether it did something.
    fn step_controllers(&mut self, sandbox: &mut Sandbox) -> anyhow::Result<Vec<bool>> {
        let step = |(index, it): (usize, &mut Controller)| {
            if self.stages.holds_back(index) {
                return Step::default();
            }
            let (mut step, ended) = (it.rollout.step(), self.stages.take_ended(index));
            (step.delete).extend(ended.iter().filter_map(|it| self.pods[*it].pod.clone()));
            step
        };
        let steps = Vec::from_iter(self.controllers.iter_mut().enumerate().map(step));
        for step in &steps {
            self.delete(sandbox, &step.delete);
        }
        for (controller, step) in steps.iter().enumerate() {
            for slot in &step.create {
                let index = self.controllers[controller].first_pod + slot;
                self.prepare(sandbox, index)?;
                self.waiting.insert(self.position(index));
            }
        }
        let is_busy = |step: &Step| !step.delete.is_empty() || !step.create.is_empty();
        Ok(steps.iter().map(is_busy).collect())
    }

    /// Makes a pod from its template, and its claims.
    fn prepare(&mut self, sandbox: &mut Sandbox, index: usize) -> anyhow::Result<()> {
        let wanted = &mut self.pods[index];
        let controller = &self.controllers[wanted.controller];
        let (Some(workload), old_model) = (controller.workload, &controller.old_model) else {
            return Ok(());
        };
        let replica = match &wanted.origin {
            Origin::Input(Slot::Daemon(node)) => workload.daemon(node),
            Origin::Input(Slot::Replica(index)) | Origin::Extra(index) => workload.replica(*index),
            Origin::Evicted(_) => return Ok(()),
        };
        let prepared = sandbox.claims.prepare(&mut sandbox.fork.cluster, replica);
        let (mut pod, new_claims) = prepared.with_context(|| workload.to_string())?;
        // Below its partition, a StatefulSet makes pods from its old template.
        if let (Some(old), Origin::Input(Slot::Replica(index))) = (old_model, &wanted.origin)
            && let Strategy::Rolling { partition, .. } = workload.strategy
            && *index < partition
        {
            Arc::make_mut(&mut Arc::make_mut(&mut pod).spec).demand = old.spec.demand.clone();
        }
        let is_first = index == controller.first_pod;
        if is_first && controller.refusal.is_none() && needs_absent_devices(sandbox, &pod) {
            let refusal = "It asks for devices, and the cluster has none: it has no ResourceSlice.";
            self.controllers[wanted.controller].refusal = Some(refusal.to_owned());
        }
        (wanted.pod, wanted.new_claims) = (Some(pod), new_claims);
        Ok(())
    }

    /// Returns the pod if it exists now, which it does once the quotas have admitted it.
    fn create(&mut self, index: usize) -> Option<Arc<Pod>> {
        let (workload, wanted) = (self.workload_of(&self.pods[index]), &mut self.pods[index]);
        if let Some(refusal) = &self.controllers[wanted.controller].refusal {
            wanted.refusal = Some(refusal.clone());
        } else if let (false, Some(pod), Some(workload)) =
            (wanted.is_created, &wanted.pod, workload)
        {
            let mut refusal = None;
            wanted.new_claims.retain(|claim| {
                let admitted = self.quotas.admit_claim(claim);
                admitted.map_err(|why| refusal = Some(why)).is_err()
            });
            let refusal = refusal.or_else(|| self.quotas.admit(pod, &workload.template).err());
            wanted.refusal =
                refusal.map(|why| format!("The API server would not create it: {why}."));
            wanted.is_created = wanted.refusal.is_none();
        }
        wanted.pod.clone().filter(|_| wanted.is_created)
    }

    /// `due` are indexes into `pods`. `on_placed` is called for each that gets a node.
    fn create_and_schedule(
        &mut self,
        sandbox: &mut Sandbox,
        due: Vec<usize>,
        mut on_placed: impl FnMut(),
    ) {
        let (mut pods, mut indexes) = (Vec::new(), HashMap::default());
        let mut begun = HashSet::default();
        for index in due {
            let Some(pod) = self.create(index) else {
                continue;
            };
            // A StatefulSet that starts its pods in order gives its gang one member at a time.
            let wanted = &self.pods[index];
            let is_ordered = sandbox.fork.settings.gang_of(&pod).is_some()
                && (self.workload_of(wanted)).is_some_and(|it| it.starts_in_order);
            if !is_ordered || begun.insert(wanted.controller) {
                indexes.insert(pod.uid.clone(), index);
                pods.push(pod);
            }
        }
        let mut placed = Vec::new();
        let note = |_: &mut Cluster, Assignment { pod, node, .. }| {
            placed.push((indexes[&pod.uid], node));
            on_placed();
        };
        let left = self.scheduler.schedule(&mut sandbox.fork, pods, note);
        for unplaced in left {
            self.obstacles
                .extend(unplaced.pod.gang().cloned().zip(unplaced.obstacle));
        }
        for (index, node) in placed {
            if self.waiting.remove(&self.position(index)) {
                self.stages.note_placed(self.pods[index].controller);
                let controller = &mut self.controllers[self.pods[index].controller];
                (controller.rollout).note_placed(index - controller.first_pod, &node);
            }
            self.pods[index].node = Some(node);
        }
    }

    /// Adds one replica of each workload in turn, until none fits.
    pub fn fill(&mut self, sandbox: &mut Sandbox, progress: OnProgress) -> anyhow::Result<()> {
        // A soft spread counts the workload's pods on every node, for each pod. It only changes
        // the order in which nodes fill up.
        if self.scheduler.start_sampling() {
            for profile in &mut Arc::make_mut(&mut sandbox.fork.settings).profiles {
                (profile.scorers).retain(|(it, _)| it.name != "PodTopologySpread");
            }
        }
        let workloads = self.controllers.iter().map_while(|it| it.workload);
        let mut workloads: Vec<_> = workloads.enumerate().collect();
        workloads.retain(|(_, it)| it.kind != WorkloadKind::DaemonSet);
        workloads.sort_by_key(|(_, it)| Reverse(it.model.spec.priority));
        let mut growing = VecDeque::from_iter(workloads.iter().map(|(at, it)| (*at, it.replicas)));
        while let Some((controller, replica)) = growing.pop_front() {
            check_size(self.pods.len() + 1)?;
            let index = self.want(controller, Origin::Extra(replica), None);
            self.prepare(sandbox, index)?;
            self.create_and_schedule(sandbox, vec![index], || {
                growing.push_back((controller, replica + 1));
                progress(index + 1, index + 1);
            });
        }
        Ok(())
    }

    /// As `namespace/name`, also for a pod that its controller has not made yet.
    pub fn name_of(&self, wanted: &WantedPod) -> String {
        let (workload, replica, node) =
            match (&wanted.pod, self.workload_of(wanted), &wanted.origin) {
                (None, Some(it), Origin::Input(Slot::Replica(index))) => (it, *index, None),
                (None, Some(it), Origin::Input(Slot::Daemon(node))) => (it, 0, Some(&**node)),
                (pod, ..) => return pod.as_ref().map(ToString::to_string).unwrap_or_default(),
            };
        let name = workload.pod_name(replica, node);
        format!("{}/{name}", workload.source.namespace)
    }
}
