//! Which pods may move and on what terms, and moving them.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::draft::Draft;
use super::report::DrainStep;
use crate::cluster::{NodeId, Nodes};
use crate::model::{Pod, Uid};
use crate::planner::Assignment;
use crate::sandbox::{Sandbox, Scheduler};
use crate::workload::disruption::{Disruption, Terms, is_moved_by_drain, local_volumes, opt_out};

/// Those of a node's pods that a drain evicts and a controller creates again.
pub fn moving_pods(nodes: &Nodes, node: NodeId) -> Vec<Arc<Pod>> {
    let moves = |pod: &&Arc<Pod>| is_moved_by_drain(pod) && pod.controller.is_some();
    nodes.pods(node).iter().filter(moves).cloned().collect()
}

/// The terms of each pod on the nodes that may go.
pub struct Movable(HashMap<Uid, Terms>);

/// A pod that could not be moved. The text follows its name.
pub type Stuck = (Arc<Pod>, String);

impl Movable {
    /// Keeps each node that must stay, or has a pod that must.
    pub fn find(sandbox: &mut Sandbox, draft: &mut Draft, allows_downtime: bool) -> Self {
        let (mut all, mut rules, nodes) =
            (HashMap::default(), sandbox.move_rules(), sandbox.nodes());
        rules.allows_downtime = allows_downtime;
        let opt_outs = nodes
            .iter()
            .filter_map(|(id, node)| Some((id, opt_out(node)?)));
        for (id, reason) in opt_outs.chain(local_volumes(sandbox.cluster())) {
            draft.keep(id, reason);
        }
        let mut movable = Vec::new();
        for (pod, json) in sandbox.inventory.pods() {
            let placed = sandbox.cluster().placed(&pod.uid);
            let Some((pod, id)) =
                placed.filter(|(_, id)| nodes.get(*id).is_some() && !draft.kept.contains_key(id))
            else {
                continue;
            };
            match rules.judge(pod, &json.unpack(), &[nodes.name(id)]) {
                Disruption::Ends => {}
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
            }
            if terms.surge.is_some() && terms.may_stop && !can_surge(sandbox, &pod, id) {
                terms.give_up_surge();
            }
            all.insert(pod.uid.clone(), terms);
        }
        Self(all)
    }

    pub fn terms(&self, pod: &Pod) -> Option<&Terms> {
        self.0.get(&pod.uid)
    }

    /// Evicts the pods and places their replacements. Those that start a new pod first go first.
    pub fn move_pods(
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
        let replacements = rest.into_iter().map(|pod| sandbox.evict(pod)).collect();
        let scheduled = scheduler.schedule_all(&mut sandbox.fork, replacements);
        placed.extend(scheduled.map_err(|it| {
            let why = scheduler.why_not(&mut sandbox.fork, &it, 0);
            (it.pod, format!("would fit on no node that stays: {why}"))
        })?);
        for Assignment { pod, .. } in &placed {
            if let Some(reason) = sandbox.split_disk(pod, &scheduler.open) {
                return Err((pod.clone(), reason));
            }
        }
        Ok(placed)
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
