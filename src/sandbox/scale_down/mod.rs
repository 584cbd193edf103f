//! Which pods a policy would not place again, if an autoscaler removed the nodes that it could by
//! kube-scheduler's rules. docs/reference/autoscalers.md has the method.

mod prospects;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;

use self::prospects::{Kept, Prospects, is_marked};
use super::rule_sets::RuleSets;
use super::scheduler::Scheduler;
use crate::cluster::{NodeId, Nodes};
use crate::engine::{Fork, Reasons, Settings};
use crate::framework::{Cycle, RuleKind};
use crate::model::protection::OPT_OUTS;
use crate::model::{Pod, Uid};
use crate::planner::{Assignment, attempt};
use crate::text::joined;
use crate::workload::disruption::is_moved_by_drain;

pub struct ScaleDown<'a> {
    fork: Fork,
    /// Whether nodesift would judge the pod's replacement.
    is_own: &'a dyn Fn(&Pod) -> bool,
    /// The JSON of the pod or of one like it, where a rule needs that.
    document: &'a dyn Fn(&Pod) -> Option<Arc<str>>,
    rules: RuleSets,
    /// Room that is kept for groups, if pods that it refuses are given new nodes.
    kept_room: Vec<Assignment>,
    now: Timestamp,
}

const SAMPLED_CONTROLLERS: usize = 64;

impl<'a> ScaleDown<'a> {
    pub fn new(
        mut fork: Fork,
        is_own: &'a dyn Fn(&Pod) -> bool,
        document: &'a dyn Fn(&Pod) -> Option<Arc<str>>,
        now: Timestamp,
    ) -> Self {
        // Room that is held for a moment is no reason for a mark.
        fork.cluster.withdraw_nominations();
        fork.cluster.spare_none();
        fork.cluster.set_awaited(&[]);
        Self {
            rules: RuleSets::new(&fork.settings),
            kept_room: Vec::new(),
            fork,
            is_own,
            document,
            now,
        }
    }

    /// An autoscaler would remove the node that a pod has been given because of that room.
    pub fn minding(mut self, kept_room: Vec<Assignment>) -> Self {
        for it in &kept_room {
            self.fork.cluster.nominate(it.pod.clone(), it.node.clone());
        }
        Self { kept_room, ..self }
    }

    /// Called again once those have been marked, it finds no further pod.
    pub fn pods_to_protect(mut self) -> Reasons {
        let nodes = self.nodes();
        let ruled_on = |id| {
            Vec::from_iter(
                nodes
                    .pods(id)
                    .iter()
                    .filter(|it| self.is_ruled(it))
                    .cloned(),
            )
        };
        let mut ruled = Kept::from_iter(nodes.ids().map(|id| (id, ruled_on(id))));
        ruled.retain(|_, pods| !pods.is_empty());
        let (mut outlooks, hostile) = (Vec::new(), self.refusing_nodes(&ruled));
        for autoscaler in 0..OPT_OUTS.len() {
            let is_member =
                |pod: &Pod| (self.is_own)(pod) && self.rules.both.gang_of(pod).is_some();
            outlooks.push(Prospects::new(
                self.nodes(),
                autoscaler,
                &ruled,
                &hostile,
                is_member,
            ));
        }
        // They differ only where somebody has set one autoscaler's annotation.
        outlooks.dedup();
        let kept = Vec::from_iter(outlooks.iter().map(|it| self.keep_nodes(&ruled, it)));
        let reason = |pod: &Arc<Pod>| {
            let kept_room = self
                .yields_to_group(pod)
                .then_some("the room that is kept for a pod group");
            let names = joined(self.policies_for(pod).chain(kept_room), " or ");
            let reason = format!("{names} would refuse its replacement on the nodes that remain");
            (pod.uid.clone(), reason)
        };
        kept.iter()
            .flat_map(Kept::values)
            .flatten()
            .map(reason)
            .collect()
    }

    fn keep_nodes(&mut self, ruled: &Kept, prospects: &Prospects) -> Kept {
        let mut marked = prospects.markable.clone();
        marked.retain(|_, pods| {
            pods.retain(|it| is_marked(it));
            !pods.is_empty()
        });
        let mut alone = Kept::new();
        let mut scheduler = self.scheduler(prospects.lasting.iter().copied());
        for &id in prospects.markable.keys() {
            let savepoint = self.fork.cluster.save();
            let refused = self
                .remove(id, ruled[&id].clone(), &mut scheduler, prospects)
                .err();
            self.fork.cluster.finish(savepoint, false);
            if refused.is_none() && prospects.lasting.contains(&id) {
                scheduler.open.push(id);
            }
            alone.extend(refused.and_then(|it| prospects.keepers(id, it)));
        }
        let mut kept = self.together(ruled, prospects, &alone, &marked);
        // A mark comes off only if the result then holds in the order that the next search will take.
        let adds_to = |new: &Kept, old: &Kept| new.keys().any(|id| !old.contains_key(id));
        if adds_to(&marked, &kept)
            && (adds_to(&kept, &marked)
                || adds_to(&self.together(ruled, prospects, &alone, &kept), &kept))
        {
            marked.append(&mut kept);
            return marked;
        }
        kept
    }

    fn nodes(&self) -> &Nodes {
        self.fork.cluster.nodes()
    }

    fn policies_for<'s>(
        &'s self,
        pod: &'s Pod,
    ) -> impl Iterator<Item = &'static str> + use<'s, 'a> {
        let (cluster, now) = (&self.fork.cluster, self.now);
        let filters = self.rules.policies.profile_for(pod).filters.iter();
        (filters.filter(move |it| it.plugin.rule(Cycle { cluster, pod, now }) == RuleKind::Policy))
            .map(|it| it.name)
    }

    /// Members of gangs are protected whatever the policies say.
    fn is_ruled(&self, pod: &Pod) -> bool {
        is_moved_by_drain(pod)
            && (self.is_own)(pod)
            && self.rules.both.gang_of(pod).is_none()
            && (self.yields_to_group(pod) || self.policies_for(&pod.replacement()).next().is_some())
    }

    /// Whether it got its node while a group waited whose room is kept against it.
    fn yields_to_group(&self, pod: &Pod) -> bool {
        let is_ahead =
            |it: &Pod| it.spec.priority >= pod.spec.priority && it.created <= pod.placed_at();
        // Members are much alike, and a group may have thousands.
        let mut groups = self
            .kept_room
            .chunk_by(|one, other| one.pod.gang() == other.pod.gang());
        groups.any(|members| is_ahead(&members[0].pod))
    }

    fn nodes_with_kept_room(&self) -> impl Iterator<Item = NodeId> {
        (self.kept_room.iter()).filter_map(|it| self.nodes().id(&it.node))
    }

    /// Those on which a policy refuses one of a sample of the pods.
    fn refusing_nodes(&mut self, ruled: &Kept) -> BTreeSet<NodeId> {
        let mut seen = HashSet::default();
        let unlike = (ruled.values().flatten()).filter(|it| seen.insert(&it.controller));
        let all = Vec::from_iter(self.nodes().ids());
        let mut refusing = BTreeSet::from_iter(self.nodes_with_kept_room());
        refusing.extend(
            (unlike.take(SAMPLED_CONTROLLERS)).flat_map(|pod| self.refusing(pod, all.clone())),
        );
        refusing
    }

    fn refusing(&mut self, pod: &Pod, nodes: Vec<NodeId>) -> Vec<NodeId> {
        self.fork.settings = self.rules.policies.clone();
        self.fork
            .attempt(&self.replacement(pod), self.now, |attempt| {
                let accepting = attempt.feasible(nodes.clone()).unwrap_or_default();
                let accepting = HashSet::from_iter(accepting);
                Vec::from_iter(nodes.into_iter().filter(|it| !accepting.contains(it)))
            })
    }

    fn scheduler(&self, open: impl Iterator<Item = NodeId>) -> Scheduler {
        let mut scheduler = Scheduler::new(open.collect(), self.now);
        scheduler.start_sampling();
        scheduler
    }

    /// Removes one node with ruled pods after another, and the `last` ones last. Changes nothing.
    fn together(&mut self, ruled: &Kept, prospects: &Prospects, alone: &Kept, last: &Kept) -> Kept {
        let (mut order, lasting) = (Vec::from_iter(ruled.keys().copied()), &prospects.lasting);
        order.retain(|id| !alone.contains_key(id) && !prospects.pinned.contains(id));
        order.sort_by_key(|id| (lasting.contains(id), last.contains_key(id), ruled[id].len()));
        // Pods go to the nodes that are likeliest to stay.
        let going = BTreeSet::from_iter(order.iter().copied());
        let latest_first = order.iter().rev().filter(|id| lasting.contains(id));
        let mut scheduler = self.scheduler(lasting.difference(&going).chain(latest_first).copied());
        let (mut kept, savepoint) = (alone.clone(), self.fork.cluster.save());
        for id in order {
            let pods = self
                .nodes()
                .pods(id)
                .iter()
                .filter(|it| is_moved_by_drain(it));
            let refused = self
                .remove(id, pods.cloned().collect(), &mut scheduler, prospects)
                .err();
            kept.extend(refused.and_then(|it| prospects.keepers(id, it)));
        }
        self.fork.cluster.finish(savepoint, false);
        kept
    }

    /// Closes the node and places its pods elsewhere. If that fails nothing has changed, and the
    /// error has the pods that only a policy leaves without a node.
    fn remove(
        &mut self,
        id: NodeId,
        mut pods: Vec<Arc<Pod>>,
        scheduler: &mut Scheduler,
        prospects: &Prospects,
    ) -> Result<(), Vec<Arc<Pod>>> {
        let place = scheduler.open.iter().position(|it| *it == id);
        place.map(|it| scheduler.open.remove(it));
        // The last ones are refused, and should be those that have marks already.
        pods.sort_by_cached_key(|it| (is_marked(it), it.uid.clone()));
        let savepoint = self.fork.cluster.save();
        let mut refused = self.replace(&pods, self.rules.both.clone(), scheduler);
        let has_failed = !refused.is_empty();
        refused.retain(|it| self.is_ruled(it));
        let mut everywhere = refused.clone();
        everywhere.retain(|it| self.is_refused_everywhere(it, &scheduler.open));
        self.fork.cluster.finish(savepoint, !has_failed);
        if !has_failed {
            return Ok(());
        }
        // The autoscaler may keep a node that was taken to go, and count on it for a pod that it refuses.
        let mut misleading = BTreeSet::from_iter(scheduler.open.iter().copied());
        misleading.extend(self.nodes_with_kept_room().filter(|it| *it != id));
        for pod in &refused {
            misleading.extend(self.refusing(pod, prospects.dropped.clone()));
        }
        let by_stock_rules = &mut self.scheduler(misleading.into_iter());
        let savepoint = self.fork.cluster.save();
        self.fork.cluster.withdraw_nominations();
        let fits_by_stock_rules = self
            .replace(&pods, self.rules.stock.clone(), by_stock_rules)
            .is_empty();
        self.fork.cluster.finish(savepoint, false);
        place.inspect(|it| scheduler.open.insert(*it, id));
        Err(if fits_by_stock_rules {
            refused
        } else {
            everywhere
        })
    }

    fn replacement(&self, pod: &Pod) -> Arc<Pod> {
        Arc::new(Pod {
            document: (self.document)(pod),
            ..pod.replacement()
        })
    }

    /// Returns the pods whose replacements find no node. Those of other schedulers and those that no
    /// policy rules go first, by kube-scheduler's rules.
    fn replace(
        &mut self,
        pods: &[Arc<Pod>],
        rules: Arc<Settings>,
        scheduler: &mut Scheduler,
    ) -> Vec<Arc<Pod>> {
        pods.iter()
            .for_each(|it| self.fork.cluster.remove(&it.key()));
        let (ruled, others): (Vec<_>, Vec<_>) = pods.iter().partition(|it| self.is_ruled(it));
        let mut left = BTreeSet::<Uid>::new();
        for (pods, settings) in [(others, self.rules.stock.clone()), (ruled, rules)] {
            let replacements = pods.iter().map(|it| self.replacement(it)).collect();
            self.fork.settings = settings;
            let unplaced = scheduler.schedule(&mut self.fork, replacements, |_, _| ());
            left.extend(unplaced.into_iter().map(|it| it.pod.uid.clone()));
        }
        Vec::from_iter(pods.iter().filter(|it| left.contains(&it.uid)).cloned())
    }

    /// Even with no room elsewhere such a pod is at risk, since Karpenter may replace several nodes by a larger one.
    fn is_refused_everywhere(&mut self, pod: &Pod, open: &[NodeId]) -> bool {
        let RuleSets {
            stock, policies, ..
        } = &self.rules;
        let pod = self.replacement(pod);
        attempt(
            &mut self.fork.cluster,
            stock.profile_for(&pod),
            &pod,
            self.now,
            |attempt| {
                let (stock, policies) = (
                    attempt.filters(),
                    attempt.under(policies.profile_for(&pod)).filters(),
                );
                let suitable = open
                    .iter()
                    .filter(|id| stock.check(**id).is_none_or(|it| it.resolvable));
                let mut suitable = suitable.peekable();
                suitable.peek().is_some() && suitable.all(|id| !policies.fits(*id, &[]))
            },
        )
    }
}
