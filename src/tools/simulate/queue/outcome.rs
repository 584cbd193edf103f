//! What became of the pods in a queue.

use std::sync::Arc;

use foldhash::HashSet;

use super::{Item, Origin, Queue};
use crate::model::{Pod, Sym, Uid};
use crate::planner::gang::Obstacle;
use crate::tools::explain::{explain, scheduler_note, unmodelled};
use crate::tools::simulate::report::Placement;
use crate::tools::simulate::rollout::Slot;
use crate::tools::simulate::scheduler::Scheduler;
use crate::tools::simulate::{LeftOver, Outcome, Sandbox};

/// Further workloads with pods left over get the summary alone.
const MAX_EXPLAINED: usize = 50;

impl Queue<'_> {
    /// The pods that were created and found no node.
    pub fn unplaced(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.waiting
            .iter()
            .filter_map(|turn| self.items[turn.item].pod.as_ref())
    }

    /// The pods of the input's workloads.
    pub fn created(&self) -> impl Iterator<Item = Uid> {
        let own = self
            .items
            .iter()
            .filter(|item| !matches!(item.origin, Origin::Drained(_)));
        own.filter_map(|item| Some(item.pod.as_ref()?.uid.clone()))
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// kube-scheduler's message, or what keeps the pod's gang from starting.
    pub fn why_not(&self, sandbox: &mut Sandbox, pod: &Pod) -> String {
        self.obstacle(pod)
            .map_or_else(|| self.scheduler.why_not(sandbox, pod), Obstacle::detail)
    }

    fn obstacle(&self, pod: &Pod) -> Option<&Obstacle> {
        self.obstacles.get(pod.gang()?)
    }

    pub fn notes(&self, sandbox: &mut Sandbox) -> Vec<String> {
        let (mut notes, mut seen) = (Vec::new(), HashSet::default());
        for (item, pod) in self
            .items
            .iter()
            .filter_map(|item| Some((item, item.pod.as_ref()?)))
        {
            if !seen.insert(item.group) {
                continue;
            }
            let name = &self.groups[item.group].outcome.name;
            let parts = sandbox.fork.attempt(pod, sandbox.now, unmodelled);
            notes.extend(
                (!parts.is_empty()).then(|| format!("{name}: not modelled: {}.", parts.join(", "))),
            );
            let other_scheduler = sandbox.fork.attempt(pod, sandbox.now, scheduler_note);
            notes.extend(other_scheduler.map(|note| format!("{name}: {note}")));
        }
        for group in self.groups.iter().filter(|group| group.rollout.kept > 0) {
            let (name, kept) = (&group.outcome.name, group.rollout.kept);
            notes.push(format!("{name} leaves {kept} of its pods as they are, so the new template is not tried in their place."));
        }
        let replaced: usize = self.groups.iter().map(|group| group.rollout.replaced).sum();
        notes.extend(
            (replaced > 0).then(|| format!("Existing pods that the input replaces: {replaced}.")),
        );
        notes
    }

    fn name_of(&self, item: &Item) -> String {
        let (workload, name) = match (&item.pod, self.groups[item.group].workload, &item.origin) {
            (None, Some(it), Origin::Input(Slot::Replica(index))) => {
                (it, it.pod_name(*index, None))
            }
            (None, Some(it), Origin::Input(Slot::Daemon(node))) => (it, it.pod_name(0, Some(node))),
            (pod, ..) => return pod.as_ref().map(ToString::to_string).unwrap_or_default(),
        };
        format!("{}/{name}", workload.source.namespace)
    }

    /// `open` is `None` once enough pods have been explained.
    fn left_over(
        &self,
        sandbox: &mut Sandbox,
        item: &Item,
        open: Option<&HashSet<Sym>>,
    ) -> LeftOver {
        let mut report = LeftOver {
            pod: self.name_of(item),
            summary: match (&item.refusal, &item.pod) {
                (Some(refusal), _) => format!("The API server would not create it: {refusal}."),
                (_, Some(pod)) => self.why_not(sandbox, pod),
                _ => "Its controller would not get as far as creating it.".to_owned(),
            },
            rollout: self.groups[item.group].rollout.stall(),
            nearest: None,
            fixes: Vec::new(),
            preemption: None,
        };
        let pod = item
            .pod
            .as_ref()
            .filter(|pod| item.is_created && self.obstacle(pod).is_none());
        if let Some((pod, open)) = pod.zip(open) {
            let mut explanation = explain(&mut sandbox.fork, pod, sandbox.now);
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
        report
    }

    pub fn finish(mut self, sandbox: &mut Sandbox) -> (Vec<Placement>, Vec<Outcome>) {
        let mut unplaced = vec![None::<usize>; self.groups.len()];
        for (index, item) in self.items.iter().enumerate() {
            let (outcome, first) = (
                &mut self.groups[item.group].outcome,
                &mut unplaced[item.group],
            );
            let is_filling = matches!(item.origin, Origin::Filling(_));
            match &item.node {
                Some(node) => {
                    *outcome.nodes.entry(node.clone()).or_default() += 1;
                    outcome.placed += usize::from(!is_filling);
                }
                // One that was tried says more than one that its controller never got to.
                None if first.is_none_or(|first| {
                    self.items[first].pod.is_none() && item.pod.is_some() && !is_filling
                }) =>
                {
                    *first = Some(index);
                }
                None => {}
            }
        }
        let nodes = sandbox.fork.cluster.nodes();
        let open: HashSet<_> = self
            .scheduler
            .open()
            .iter()
            .map(|&id| nodes.name(id).clone())
            .collect();
        for (count, index) in unplaced.into_iter().flatten().enumerate() {
            let item = &self.items[index];
            let report = self.left_over(sandbox, item, (count < MAX_EXPLAINED).then_some(&open));
            self.groups[item.group].outcome.left_over = Some(report);
        }

        let mut order: Vec<_> = (0..self.items.len()).collect();
        order.retain(|&index| {
            self.items[index].node.is_some()
                || !matches!(self.items[index].origin, Origin::Filling(_))
        });
        order.sort_by_cached_key(|&index| match self.items[index].origin {
            Origin::Filling(_) => Err(index),
            _ => Ok(self.turn(index)),
        });
        let placement = |index: usize| {
            let item = &self.items[index];
            Placement {
                pod: self.name_of(item),
                node: item.node.clone(),
                from: match &item.origin {
                    Origin::Drained(node) => Some(node.clone()),
                    _ => None,
                },
            }
        };
        let placements = order.into_iter().map(placement).collect();
        let mut outcomes: Vec<_> = (self.groups.into_iter())
            .map(|group| Outcome {
                is_input: group.workload.is_some(),
                ..group.outcome
            })
            .collect();
        outcomes.dedup_by(|part, whole| whole.absorb(part));
        (placements, outcomes)
    }
}
