//! Which pods may move and on what terms, and moving them.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::draft::Draft;
use super::report::{DrainStep, Move};
use super::steered;
use crate::cluster::{NodeId, Nodes};
use crate::engine::Rebalance;
use crate::model::{Pod, Sym, Uid};
use crate::planner::{Assignment, MovesSoFar};
use crate::sandbox::{Sandbox, Scheduler};
use crate::workload::disruption::{
    Disruption, Draw, Terms, is_moved_by_drain, local_volumes, opt_out,
};

/// Those of a node's pods that a drain evicts and a controller creates again.
pub fn moving_pods(nodes: &Nodes, node: NodeId) -> Vec<Arc<Pod>> {
    let moves = |pod: &&Arc<Pod>| is_moved_by_drain(pod) && pod.controller.is_some();
    nodes.pods(node).iter().filter(moves).cloned().collect()
}

/// The terms of the pods that may be moved.
pub struct Movable {
    terms: HashMap<Uid, Terms>,
    /// Whether `serve` moves the pods, one at a time and each to a place of its choice.
    pub is_steered: bool,
}

/// A pod that could not be moved. The text follows its name.
pub type Stuck = (Arc<Pod>, String);

impl Movable {
    /// Keeps each node that must stay, or has a pod that must.
    pub fn find(
        sandbox: &mut Sandbox,
        draft: &mut Draft,
        allows_downtime: bool,
        steering: Option<(&Rebalance, &MovesSoFar)>,
    ) -> Self {
        let (mut all, mut rules, nodes) =
            (HashMap::default(), sandbox.move_rules(), sandbox.nodes());
        (rules.allows_downtime, rules.is_one_by_one) = (allows_downtime, steering.is_some());
        let opt_outs = nodes
            .iter()
            .filter_map(|(id, node)| Some((id, opt_out(node)?)));
        opt_outs.for_each(|(id, reason)| draft.keep(id, reason));
        let untouched = HashSet::from_iter(draft.kept.keys().copied());
        for (id, reason) in local_volumes(sandbox.cluster()) {
            draft.keep(id, reason);
        }
        // A pod may make room for another, even if its node must stay.
        let may_make_room =
            steering.is_some() && sandbox.cluster().pods().any(|it| it.node_name.is_none());
        let mut movable = Vec::new();
        for (pod, json) in sandbox.inventory.pods() {
            let placed = sandbox.cluster().placed(&pod.uid);
            let is_open = |id: &NodeId| match may_make_room {
                true => !untouched.contains(id),
                false => !draft.kept.contains_key(id),
            };
            let Some((pod, id)) = placed.filter(|(_, id)| nodes.get(*id).is_some() && is_open(id))
            else {
                continue;
            };
            match rules.judge(pod, &json.unpack(), &[nodes.name(id)]) {
                Disruption::Ends {
                    has_empty_dir: false,
                } => {}
                Disruption::Ends { has_empty_dir } => {
                    all.insert(
                        pod.uid.clone(),
                        Terms {
                            has_empty_dir,
                            ..Terms::default()
                        },
                    );
                }
                Disruption::Stays(it) => draft.keep(id, format!("pod {pod} {}", it.reason)),
                Disruption::Moves(terms) => movable.push((pod.clone(), id, terms)),
            }
        }
        drop(rules);
        for (pod, id, mut terms) in movable {
            if !sandbox.judges_replacement_fully(&pod) {
                draft.keep(id, format!(
                    "pod {pod} asks for something that nodesift cannot judge; `nodesift explain` on that pod names it"
                ));
                continue;
            }
            if terms.surge.is_some() && terms.may_stop && !can_surge(sandbox, &pod, id) {
                terms.give_up_surge();
            }
            if let Some((rebalance, so_far)) = steering {
                if let Some(reason) = steered::objection(sandbox, rebalance, &pod, id, &terms) {
                    draft.keep(id, reason);
                    continue;
                }
                if so_far.arrived.contains(&pod.uid) {
                    draft.keep(id, format!("pod {pod} has been moved already"));
                }
            }
            all.insert(pod.uid.clone(), terms);
        }
        Self {
            terms: all,
            is_steered: steering.is_some(),
        }
    }

    pub fn terms(&self, pod: &Pod) -> Option<&Terms> {
        self.terms.get(&pod.uid)
    }

    /// What moving these pods takes of the allowances that they share.
    pub fn draws(&self, pods: &[Arc<Pod>]) -> Vec<(Arc<Pod>, &Draw)> {
        let terms = pods.iter().filter_map(|pod| Some((pod, self.terms(pod)?)));
        Vec::from_iter(terms.flat_map(|(pod, it)| it.draws.iter().map(|draw| (pod.clone(), draw))))
    }

    /// For a replacement that has been placed.
    pub fn describe(&self, placed: Assignment, from: &Sym) -> Move {
        let terms = self.terms(&placed.pod);
        Move {
            pod: placed.pod.to_string(),
            from: from.clone(),
            to: placed.node,
            replacement: placed.pod,
            ready_pods: terms.map_or(0, |it| it.ready_pods),
            starts_first: terms.is_some_and(|it| it.surge.is_some()),
            risks: terms.map(|it| it.risks.clone()).unwrap_or_default(),
        }
    }

    /// Evicts the pods and places their replacements.
    pub fn move_pods(
        &self,
        sandbox: &mut Sandbox,
        scheduler: &mut Scheduler,
        pods: &[Arc<Pod>],
    ) -> Result<Vec<Assignment>, Stuck> {
        if !self.is_steered {
            return self.move_together(sandbox, scheduler, pods);
        }
        // A pod that is stuck may be waiting for its partner, or for its spread to even out.
        let (mut left, mut placed) = (VecDeque::from_iter(pods), Vec::new());
        let (mut first_stuck, mut stuck_in_a_row) = (None, 0);
        while let Some(pod) = left.pop_front() {
            let alone =
                |it: &mut Sandbox| self.move_together(it, scheduler, std::slice::from_ref(pod));
            match sandbox.trying(alone, Result::is_ok) {
                Ok(assignments) => {
                    placed.extend(assignments);
                    (first_stuck, stuck_in_a_row) = (None, 0);
                }
                Err(stuck) if !pod.spec.has_hard_rules_between_pods() => return Err(stuck),
                Err(stuck) if stuck_in_a_row == left.len() => {
                    return Err(first_stuck.unwrap_or(stuck));
                }
                Err(stuck) => {
                    first_stuck.get_or_insert(stuck);
                    stuck_in_a_row += 1;
                    left.push_back(pod);
                }
            }
        }
        Ok(placed)
    }

    /// As a drain does. Those that start a new pod first go first.
    fn move_together(
        &self,
        sandbox: &mut Sandbox,
        scheduler: &mut Scheduler,
        pods: &[Arc<Pod>],
    ) -> Result<Vec<Assignment>, Stuck> {
        let surges = |pod: &&Arc<Pod>| self.terms(pod).is_some_and(|it| it.surge.is_some());
        let (first, rest): (Vec<_>, Vec<_>) = pods.iter().partition(surges);
        let mut placed = Vec::new();
        for pod in first {
            let stuck = |why| {
                (
                    pod.clone(),
                    format!("has no node for a new pod to start on while it still runs: {why}"),
                )
            };
            placed.extend(sandbox.surge(scheduler, pod).map_err(stuck)?);
        }
        for wave in self.waves(rest) {
            let replacements = wave.into_iter().map(|pod| sandbox.evict(pod)).collect();
            let scheduled = scheduler.schedule_all(&mut sandbox.fork, replacements);
            placed.extend(scheduled.map_err(|it| {
                let why = scheduler.why_not(&mut sandbox.fork, &it, 0);
                (it.pod, format!("would fit on no node that stays: {why}"))
            })?);
        }
        for Assignment { pod, .. } in &placed {
            if let Some(reason) = sandbox.split_disk(pod, &scheduler.open) {
                return Err((pod.clone(), reason));
            }
        }
        Ok(placed)
    }

    /// A budget lets its next pods go only when the last ones have been replaced.
    fn waves<'p>(&self, pods: Vec<&'p Arc<Pod>>) -> Vec<Vec<&'p Arc<Pod>>> {
        let (mut waves, mut charged) = (Vec::<Vec<_>>::new(), HashMap::default());
        for pod in pods {
            let pace = self.terms(pod).and_then(|it| it.pace.as_ref());
            let wave = pace.map_or(0, |(budget, at_once)| {
                let earlier = charged.entry(budget).and_modify(|it| *it += 1).or_insert(0);
                *earlier / at_once.max(&1)
            });
            waves.resize_with(waves.len().max(wave + 1), Vec::new);
            waves[wave].push(pod);
        }
        waves
    }

    /// What to do around the drain of one of `nodes`, which are as they were at the start.
    pub fn step(&self, nodes: &Nodes, id: NodeId) -> DrainStep {
        let terms = Vec::from_iter(nodes.pods(id).iter().filter_map(|pod| self.terms(pod)));
        let evicted = terms.iter().filter(|it| it.surge.is_none());
        DrainStep {
            node: nodes.name(id).clone(),
            restart: BTreeSet::from_iter(terms.iter().filter_map(|it| it.surge.clone())),
            has_empty_dirs: terms.iter().any(|it| it.has_empty_dir),
            wait: BTreeSet::from_iter(evicted.filter_map(|it| it.recovery.clone())),
        }
    }
}

fn can_surge(sandbox: &mut Sandbox, pod: &Pod, node: NodeId) -> bool {
    let others = sandbox.nodes().ids().filter(|id| *id != node);
    let mut scheduler = Scheduler::new(others.collect(), sandbox.now);
    scheduler.start_sampling();
    sandbox.trying(|it| it.surge(&mut scheduler, pod).is_ok(), |_| false)
}
