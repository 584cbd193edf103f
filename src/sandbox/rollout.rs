//! A controller's steps from the pods that a workload has to those of its new template.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::old_pods::OldPods;
use crate::model::{Node, Pod, Sym};
use crate::workload::{Strategy, Workload, WorkloadKind};

/// A pod that a controller is to create.
pub enum Slot {
    Replica(usize),
    Daemon(Arc<Node>),
}

/// What a controller does at once: it deletes pods, and then creates those of some slots.
#[derive(Default)]
pub struct Step {
    pub delete: Vec<Arc<Pod>>,
    /// Indexes into the list of slots.
    pub create: Vec<usize>,
}

#[derive(Default)]
pub struct Rollout {
    /// What the next step does, whichever pods have been placed by then.
    due: Step,
    replacing: Option<Replacing>,
    /// Existing pods that the controller leaves alone.
    pub kept: usize,
    pub replaced: usize,
}

/// How new pods take the place of old ones, in an update that has several steps.
enum Replacing {
    Pooled(Pooled),
    Paired(Paired),
}

/// A Deployment, to which one replica is as good as another.
struct Pooled {
    replicas: usize,
    surge: usize,
    unavailable: usize,
    /// Whether old pods go only once no new one lacks a node.
    goes_in_steps: bool,
    old: OldPods,
    created: usize,
    placed: usize,
}

/// A StatefulSet or DaemonSet, each of whose new pods takes over from one old pod.
struct Paired {
    waiting: VecDeque<(usize, Arc<Pod>)>,
    unplaced: usize,
    most_unplaced: usize,
    /// With a surge: the old pods that stay until their successors run.
    outgoing: Option<HashMap<usize, Arc<Pod>>>,
}

impl Rollout {
    /// `old` holds no terminating pod. `nodes` are those on which a DaemonSet may run.
    pub fn plan(
        workload: &Workload,
        old: Vec<Arc<Pod>>,
        nodes: &[Arc<Node>],
        deletion_cost: &dyn Fn(&Pod) -> i32,
    ) -> (Self, Vec<Slot>) {
        let selected = nodes.iter().filter(|node| workload.runs_on(node));
        let mut slots: Vec<_> = match workload.kind {
            WorkloadKind::DaemonSet => selected.cloned().map(Slot::Daemon).collect(),
            _ => (0..workload.replicas).map(Slot::Replica).collect(),
        };
        let (mut rollout, existing) = (Self::default(), old.len());
        let is_paired = matches!(
            workload.kind,
            WorkloadKind::StatefulSet | WorkloadKind::DaemonSet
        );
        match workload.strategy {
            _ if old.is_empty() => {}
            Strategy::Recreate => rollout.due.delete = old,
            _ if is_paired => rollout.pair(workload, old, &mut slots),
            Strategy::Keep => {
                let (running, mut going): (Vec<_>, _) =
                    old.into_iter().partition(|pod| pod.node_name.is_some());
                let mut running = OldPods::new(running, deletion_cost);
                going.extend(running.take(running.count().saturating_sub(slots.len())));
                (rollout.due.delete, rollout.kept) = (going, running.count());
                slots.drain(..rollout.kept);
            }
            strategy => {
                let mut pool = Pooled::new(slots.len(), strategy, OldPods::new(old, deletion_cost));
                if !pool.goes_in_steps || slots.is_empty() {
                    rollout.due.delete = pool.old.take(existing.saturating_sub(slots.len()));
                }
                rollout.replacing = Some(Replacing::Pooled(pool));
            }
        }
        if rollout.replacing.is_none() {
            rollout.due.create.extend(0..slots.len());
        }
        rollout.replaced = existing - rollout.kept;
        (rollout, slots)
    }

    /// Finds the old pod of each slot: the one on the same node, or with the same name.
    fn pair(&mut self, workload: &Workload, old: Vec<Arc<Pod>>, slots: &mut Vec<Slot>) {
        let (is_daemon, all) = (workload.kind == WorkloadKind::DaemonSet, slots.len());
        let mut by_place = HashMap::default();
        for pod in old {
            let place = match is_daemon {
                true => pod.node_name.as_deref(),
                false => Some(&*pod.name),
            };
            match place.map(str::to_owned) {
                Some(place) => self.due.delete.extend(by_place.insert(place, pod)),
                None => self.due.delete.push(pod),
            }
        }
        let (surge, unavailable, partition) = match workload.strategy {
            Strategy::Rolling {
                surge,
                unavailable,
                partition,
            } => match is_daemon {
                true => (
                    surge.rounded_up(all),
                    unavailable.rounded_up(all).max(1),
                    partition,
                ),
                false => (0, unavailable.rounded_down(all).max(1), partition),
            },
            _ => (0, 0, usize::MAX),
        };
        let mut paired = Paired {
            waiting: VecDeque::new(),
            unplaced: 0,
            most_unplaced: if surge > 0 { surge } else { unavailable },
            outgoing: (surge > 0).then(HashMap::default),
        };
        for (index, slot) in std::mem::take(slots).into_iter().enumerate() {
            let predecessor = match &slot {
                Slot::Daemon(node) => by_place.remove(node.name.as_str()),
                Slot::Replica(index) => by_place.remove(&workload.pod_name(*index, None)),
            };
            match predecessor {
                Some(pod) if index < partition && pod.node_name.is_some() => {
                    self.kept += 1;
                    continue;
                }
                Some(pod) if pod.is_available() || !is_daemon => {
                    // A StatefulSet that goes in order updates nothing while a pod of its own is not Ready.
                    if workload.starts_in_order && !pod.is_available() {
                        paired.most_unplaced = 0;
                    }
                    // The highest ordinal goes first.
                    let place = if is_daemon { paired.waiting.len() } else { 0 };
                    paired.waiting.insert(place, (slots.len(), pod));
                }
                broken => {
                    self.due.delete.extend(broken);
                    self.due.create.push(slots.len());
                    paired.unplaced += 1;
                }
            }
            slots.push(slot);
        }
        self.due.delete.extend(by_place.into_values());
        self.replacing = Some(Replacing::Paired(paired));
    }

    pub fn note_placed(&mut self, slot: usize, node: &Sym) {
        match &mut self.replacing {
            Some(Replacing::Pooled(pool)) => {
                pool.placed += 1;
                pool.old.note_new_pod(node);
            }
            Some(Replacing::Paired(paired)) => {
                paired.unplaced -= 1;
                let outgoing = paired.outgoing.as_mut().and_then(|it| it.remove(&slot));
                self.due.delete.extend(outgoing);
            }
            None => {}
        }
    }

    /// Empty once the controller can only wait for pods to be placed.
    pub fn step(&mut self) -> Step {
        let mut step = std::mem::take(&mut self.due);
        match &mut self.replacing {
            Some(Replacing::Pooled(pool)) => pool.step(&mut step),
            Some(Replacing::Paired(paired)) => paired.step(&mut step),
            None => {}
        }
        step
    }

    /// For a rollout that has come to a stop with old pods left: why those stay.
    pub fn stall(&self) -> Option<String> {
        let (left, why) = match self.replacing.as_ref()? {
            Replacing::Pooled(pool) if pool.goes_in_steps => (pool.old.count(), match pool.surge < pool.replicas {
                true => format!("They go only once the {} new pods of a step all run.", pool.surge),
                false => "They go only once all the new pods run.".to_owned(),
            }),
            Replacing::Pooled(pool) => (pool.old.count(), format!(
                "With maxSurge {} and maxUnavailable {}, they go only as new pods start. If they are in the way, raise maxUnavailable or use the Recreate strategy.",
                pool.surge, pool.unavailable
            )),
            Replacing::Paired(Paired { waiting, most_unplaced: 0, .. }) => (
                waiting.len(),
                "One of them is not Ready, and with OrderedReady none is updated until that pod is Ready or is deleted.".to_owned(),
            ),
            Replacing::Paired(Paired { waiting, outgoing: Some(outgoing), .. }) => (
                waiting.len() + outgoing.len(),
                "With maxSurge, each goes only once the new pod on its node runs. If they are in the way, use maxUnavailable instead.".to_owned(),
            ),
            Replacing::Paired(paired) => (paired.waiting.len(), "The next goes only once the new pods so far run.".to_owned()),
        };
        (left > 0).then(|| format!("It stalls with {left} of its old pods left. {why}"))
    }
}

impl Pooled {
    fn new(replicas: usize, strategy: Strategy, old: OldPods) -> Self {
        let (surge, unavailable) = match strategy {
            Strategy::Rolling {
                surge, unavailable, ..
            } => {
                let surge = surge.rounded_up(replicas);
                (
                    surge,
                    unavailable
                        .rounded_down(replicas)
                        .max(usize::from(surge == 0)),
                )
            }
            Strategy::InSteps(pods) => (pods.max(1), 0),
            Strategy::Keep | Strategy::Recreate => (0, 0),
        };
        Self {
            replicas,
            surge,
            unavailable: unavailable.min(replicas),
            goes_in_steps: matches!(strategy, Strategy::InSteps(_)),
            old,
            created: 0,
            placed: 0,
        }
    }

    fn step(&mut self, step: &mut Step) {
        if self.goes_in_steps && self.placed < self.created {
            return;
        }
        let is_first_step = self.goes_in_steps && self.created == 0;
        // An old pod that is not available counts here too, and is the first to go.
        let spare =
            (self.old.count() + self.placed).saturating_sub(self.replicas - self.unavailable);
        step.delete
            .extend(self.old.take(if is_first_step { 0 } else { spare }));
        let allowed = match is_first_step {
            true => self.surge,
            false => (self.replicas + self.surge).saturating_sub(self.old.count()),
        };
        let allowed = allowed.min(self.replicas);
        step.create.extend(self.created..allowed);
        self.created = self.created.max(allowed);
    }
}

impl Paired {
    fn step(&mut self, step: &mut Step) {
        while self.unplaced < self.most_unplaced
            && let Some((slot, old)) = self.waiting.pop_front()
        {
            self.unplaced += 1;
            step.create.push(slot);
            match &mut self.outgoing {
                Some(outgoing) => drop(outgoing.insert(slot, old)),
                None => step.delete.push(old),
            }
        }
    }
}
