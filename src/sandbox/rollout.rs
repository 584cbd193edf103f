//! A controller's steps from the pods that a workload has to those of its new template.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use crate::model::{Node, Pod, Sym, WorkloadName};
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
    /// The old pods go together, once no new one lacks a node.
    BlueGreen {
        old: Vec<Arc<Pod>>,
        unplaced: usize,
    },
}

/// A Deployment, to which one replica is as good as another.
struct Pooled {
    replicas: usize,
    surge: usize,
    unavailable: usize,
    old: Vec<Arc<Pod>>,
    created: usize,
    placed: usize,
    /// Old and new pods alike.
    on_node: HashMap<Sym, usize>,
}

/// A StatefulSet or DaemonSet, each of whose new pods takes over from one old pod.
struct Paired {
    waiting: VecDeque<(usize, Arc<Pod>)>,
    unplaced: usize,
    most_unplaced: usize,
    /// With a surge: the old pods that stay until their successors run.
    outgoing: Option<HashMap<usize, Arc<Pod>>>,
}

/// For each workload, the cluster's pods that are its own.
pub fn existing_pods<'a>(
    workloads: &[Workload],
    pods: impl Iterator<Item = &'a Arc<Pod>>,
) -> Vec<Vec<Arc<Pod>>> {
    let (mut places, mut found) = (HashMap::default(), vec![Vec::new(); workloads.len()]);
    for (index, workload) in workloads.iter().enumerate() {
        for name in workload.alias.iter().chain([&workload.source]) {
            places.entry(name).or_insert(index);
        }
    }
    for pod in pods.filter(|_| !places.is_empty()) {
        let controller = WorkloadName::controller_of(pod);
        let itself = WorkloadName::new("Pod", &pod.namespace, &pod.name);
        let names = [Some(WorkloadName::of(pod)), controller, Some(itself)];
        if let Some(&index) = names.iter().flatten().find_map(|name| places.get(name)) {
            found[index].push(pod.clone());
        }
    }
    for pods in &mut found {
        pods.sort_by(|a, b| a.name.cmp(&b.name));
    }
    found
}

impl Rollout {
    /// `old` holds no terminating pod. `nodes` are those on which a DaemonSet may run.
    pub fn plan(workload: &Workload, old: Vec<Arc<Pod>>, nodes: &[Arc<Node>]) -> (Self, Vec<Slot>) {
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
            Strategy::BlueGreen => {
                let unplaced = slots.len();
                rollout.due.create.extend(0..unplaced);
                rollout.replacing = Some(Replacing::BlueGreen { old, unplaced });
            }
            Strategy::Keep => {
                let (running, mut going): (Vec<_>, _) =
                    old.into_iter().partition(|pod| pod.node_name.is_some());
                let mut pool = Pooled::new(slots.len(), 0, 0, running);
                going.extend(pool.take_old(pool.old.len().saturating_sub(slots.len())));
                (rollout.due.delete, rollout.kept) = (going, pool.old.len());
                slots.drain(..rollout.kept);
            }
            Strategy::Rolling {
                surge, unavailable, ..
            } => {
                let all = slots.len();
                let surge = surge.rounded_up(all);
                let unavailable = unavailable.rounded_down(all).max(usize::from(surge == 0));
                let mut pool = Pooled::new(all, surge, unavailable.min(all), old);
                rollout.due.delete = pool.take_old(existing.saturating_sub(all));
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
                *pool.on_node.entry(node.clone()).or_default() += 1;
            }
            Some(Replacing::Paired(paired)) => {
                paired.unplaced -= 1;
                let outgoing = paired.outgoing.as_mut().and_then(|it| it.remove(&slot));
                self.due.delete.extend(outgoing);
            }
            Some(Replacing::BlueGreen { unplaced, .. }) => *unplaced -= 1,
            None => {}
        }
    }

    /// Empty once the controller can only wait for pods to be placed.
    pub fn step(&mut self) -> Step {
        let mut step = std::mem::take(&mut self.due);
        match &mut self.replacing {
            Some(Replacing::Pooled(pool)) => pool.step(&mut step),
            Some(Replacing::Paired(paired)) => paired.step(&mut step),
            Some(Replacing::BlueGreen { old, unplaced: 0 }) => step.delete.append(old),
            Some(Replacing::BlueGreen { .. }) | None => {}
        }
        step
    }

    /// For a rollout that has come to a stop with old pods left: why those stay.
    pub fn stall(&self) -> Option<String> {
        let (left, why) = match self.replacing.as_ref()? {
            Replacing::BlueGreen { old, .. } => (old.len(), "They go only once all the new pods run.".to_owned()),
            Replacing::Pooled(pool) => (pool.old.len(), format!(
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
    fn new(replicas: usize, surge: usize, unavailable: usize, old: Vec<Arc<Pod>>) -> Self {
        let mut on_node = HashMap::default();
        for node in old.iter().filter_map(|pod| pod.node_name.clone()) {
            *on_node.entry(node).or_default() += 1;
        }
        Self {
            replicas,
            surge,
            unavailable,
            old,
            created: 0,
            placed: 0,
            on_node,
        }
    }

    fn step(&mut self, step: &mut Step) {
        // An old pod that is not available counts here too, and is the first to go.
        let spare = (self.old.len() + self.placed).saturating_sub(self.replicas - self.unavailable);
        step.delete.extend(self.take_old(spare));
        let allowed = (self.replicas + self.surge)
            .saturating_sub(self.old.len())
            .min(self.replicas);
        step.create.extend(self.created..allowed);
        self.created = self.created.max(allowed);
    }

    /// In a ReplicaSet's order: those that do not run, those that share a node, then the youngest.
    fn take_old(&mut self, count: usize) -> Vec<Arc<Pod>> {
        if count == 0 {
            return Vec::new();
        }
        self.old.sort_by_cached_key(|pod| {
            let beside = pod.node_name.as_ref().and_then(|it| self.on_node.get(it));
            let runs = (pod.node_name.is_some(), pod.is_available());
            (Reverse(runs), beside.copied(), pod.created)
        });
        let taken = self.old.split_off(self.old.len().saturating_sub(count));
        for node in taken.iter().filter_map(|pod| pod.node_name.as_ref()) {
            *self.on_node.entry(node.clone()).or_insert(1) -= 1;
        }
        taken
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
