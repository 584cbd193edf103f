//! Which pods a policy would not place again, if an autoscaler removed the nodes that it could by
//! kube-scheduler's rules. docs/reference/autoscalers.md has the method.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::scheduler::Scheduler;
use super::usage::{Share, resources_in_use};
use crate::cluster::{NodeId, Nodes};
use crate::engine::{Fork, Reasons, Settings};
use crate::framework::{Cycle, Enabled, RuleKind};
use crate::model::{Pod, Uid};
use crate::planner::Attempt;
use crate::text::joined;
use crate::workload::disruption::{Flux, flux, is_moved_by_drain, opt_out};

pub struct ScaleDown<'a> {
    fork: Fork,
    /// Whether nodesift would judge the pod's replacement.
    is_own: &'a dyn Fn(&Pod) -> bool,
    /// The JSON of the pod or of one like it, where a rule needs that.
    document: &'a dyn Fn(&Pod) -> Option<Arc<str>>,
    /// With kube-scheduler's filters alone, with the lasting policies alone, and with both.
    stock: Arc<Settings>,
    policies: Arc<Settings>,
    both: Arc<Settings>,
    now: Timestamp,
}

/// The pods that keep each node.
type Kept = BTreeMap<NodeId, Vec<Arc<Pod>>>;

/// Without scores, so that a pod gets the first node that fits.
fn keeping_filters(settings: &Settings, keep: impl Fn(&Enabled) -> bool) -> Arc<Settings> {
    let mut settings = settings.clone();
    for profile in &mut settings.profiles {
        *profile = profile.keeping_filters(&keep);
        profile.scorers.clear();
    }
    Arc::new(settings)
}

fn is_marked(pod: &Pod) -> bool {
    pod.status.protection.signed_by.is_some()
}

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
        Self {
            stock: keeping_filters(&fork.settings, |it| it.is_in_tree),
            policies: keeping_filters(&fork.settings, Enabled::is_lasting_policy),
            both: keeping_filters(&fork.settings, |it| it.is_in_tree || it.is_lasting_policy()),
            fork,
            is_own,
            document,
            now,
        }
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
        let mut marked = ruled.clone();
        marked.retain(|_, pods| {
            pods.retain(|it| is_marked(it));
            !pods.is_empty()
        });
        let lasting = self.lasting_nodes(&ruled);

        let mut alone = Kept::new();
        let mut scheduler = self.scheduler(lasting.iter().copied());
        for (&id, pods) in &ruled {
            let savepoint = self.fork.cluster.save();
            let refused = self.remove(id, pods.clone(), &mut scheduler).err();
            self.fork.cluster.finish(savepoint, false);
            if refused.is_none() && lasting.contains(&id) {
                scheduler.open.push(id);
            }
            alone.extend(refused.filter(|it| !it.is_empty()).map(|it| (id, it)));
        }
        let mut kept = self.together(&ruled, &lasting, &alone, &marked);
        // A mark comes off only if the result then holds in the order that the next search will take.
        let adds_to = |new: &Kept, old: &Kept| new.keys().any(|id| !old.contains_key(id));
        if adds_to(&marked, &kept)
            && (adds_to(&kept, &marked)
                || adds_to(&self.together(&ruled, &lasting, &alone, &kept), &kept))
        {
            marked.append(&mut kept);
            kept = marked;
        }
        let reason = |pod: &Arc<Pod>| {
            let names = joined(self.policies_for(pod), " or ");
            let reason = format!("{names} would refuse its replacement on the nodes that remain");
            (pod.uid.clone(), reason)
        };
        kept.values().flatten().map(reason).collect()
    }

    fn nodes(&self) -> &Nodes {
        self.fork.cluster.nodes()
    }

    fn policies_for<'s>(
        &'s self,
        pod: &'s Pod,
    ) -> impl Iterator<Item = &'static str> + use<'s, 'a> {
        let (cluster, now) = (&self.fork.cluster, self.now);
        let filters = self.policies.profile_for(pod).filters.iter();
        (filters.filter(move |it| it.plugin.rule(Cycle { cluster, pod, now }) == RuleKind::Policy))
            .map(|it| it.name)
    }

    /// Members of gangs are protected whatever the policies say.
    fn is_ruled(&self, pod: &Pod) -> bool {
        is_moved_by_drain(pod)
            && (self.is_own)(pod)
            && self.both.gang_of(pod).is_none()
            && self.policies_for(&pod.replacement()).next().is_some()
    }

    /// Whether no autoscaler would remove the node, with or without the marks that are being worked out.
    fn is_pinned(&self, id: NodeId) -> bool {
        let pins = |pod: &Arc<Pod>| {
            let is_member = (self.is_own)(pod) && self.both.gang_of(pod).is_some();
            is_moved_by_drain(pod) && (is_member || pod.status.protection.is_pinned_by_others())
        };
        self.nodes().get(id).is_some_and(|it| opt_out(it).is_some())
            || self.nodes().pods(id).iter().any(pins)
    }

    /// The nodes that can be counted on. Of those without a ruled pod, the emptiest are taken to go
    /// for as long as the rest could hold all requests.
    fn lasting_nodes(&self, ruled: &Kept) -> BTreeSet<NodeId> {
        let nodes = self.nodes();
        let staying = nodes
            .iter()
            .filter(|(_, it)| !it.unschedulable && !flux(it).is_some_and(Flux::loses_pods));
        let mut lasting = BTreeSet::from_iter(staying.map(|(id, _)| id));
        let names = resources_in_use(nodes.ids().map(|id| nodes.usage(id)));
        let shares = |id| {
            names
                .iter()
                .map(move |name| Share::of(nodes.usage(id), nodes.allocatable(id), name))
        };
        let mut spare = vec![0_i128; names.len()];
        for &id in &lasting {
            (spare.iter_mut().zip(shares(id))).for_each(|(sum, it)| {
                *sum += i128::from(it.allocatable) - i128::from(it.requested)
            });
        }
        let fullness = |id| {
            let each = shares(id).map(|it| it.requested as f64 / it.allocatable.max(1) as f64);
            each.fold(0.0, f64::max)
        };
        let removable =
            (lasting.iter().copied()).filter(|id| !ruled.contains_key(id) && !self.is_pinned(*id));
        let mut removable = Vec::from_iter(removable.map(|id| (fullness(id), id)));
        removable.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, id) in removable {
            let is_spare =
                (spare.iter().zip(shares(id))).all(|(sum, it)| *sum >= it.allocatable.into());
            if is_spare || !nodes.is_in_use(id) {
                (spare.iter_mut().zip(shares(id)))
                    .for_each(|(sum, it)| *sum = (*sum - i128::from(it.allocatable)).max(0));
                lasting.remove(&id);
            }
        }
        lasting
    }

    fn scheduler(&self, open: impl Iterator<Item = NodeId>) -> Scheduler {
        let mut scheduler = Scheduler::new(open.collect(), self.now);
        scheduler.start_sampling();
        scheduler
    }

    /// Removes one node with ruled pods after another, and the `last` ones last. Changes nothing.
    fn together(
        &mut self,
        ruled: &Kept,
        lasting: &BTreeSet<NodeId>,
        alone: &Kept,
        last: &Kept,
    ) -> Kept {
        let mut order = Vec::from_iter(ruled.keys().copied());
        order.retain(|id| !alone.contains_key(id) && !self.is_pinned(*id));
        order.sort_by_key(|id| (last.contains_key(id), lasting.contains(id), ruled[id].len()));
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
            let Err(mut refused) = self.remove(id, pods.cloned().collect(), &mut scheduler) else {
                continue;
            };
            if refused.is_empty() {
                continue;
            }
            // It may have failed for a pod that has come to it only in this search.
            let is_there = |it: &Arc<Pod>| ruled[&id].iter().any(|own| own.uid == it.uid);
            refused.retain(is_there);
            let stand_in = ruled[&id].iter().max_by_key(|it| (is_marked(it), &it.uid));
            refused.extend(stand_in.filter(|_| refused.is_empty()).cloned());
            kept.insert(id, refused);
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
    ) -> Result<(), Vec<Arc<Pod>>> {
        let place = scheduler.open.iter().position(|it| *it == id);
        place.map(|it| scheduler.open.remove(it));
        // The last ones are refused, and should be those that have marks already.
        pods.sort_by_cached_key(|it| (is_marked(it), it.uid.clone()));
        let savepoint = self.fork.cluster.save();
        let mut refused = self.replace(&pods, self.both.clone(), scheduler);
        let has_failed = !refused.is_empty();
        refused.retain(|it| self.is_ruled(it));
        let mut everywhere = refused.clone();
        everywhere.retain(|it| self.is_refused_everywhere(it, &scheduler.open));
        self.fork.cluster.finish(savepoint, !has_failed);
        if !has_failed {
            return Ok(());
        }
        let savepoint = self.fork.cluster.save();
        let fits_by_stock_rules = self
            .replace(&pods, self.stock.clone(), scheduler)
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
        for (pods, settings) in [(others, self.stock.clone()), (ruled, rules)] {
            let replacements = pods.iter().map(|it| self.replacement(it)).collect();
            self.fork.settings = settings;
            let unplaced = scheduler.schedule(&mut self.fork, replacements, |_, _| ());
            left.extend(unplaced.into_iter().map(|it| it.pod.uid.clone()));
        }
        Vec::from_iter(pods.iter().filter(|it| left.contains(&it.uid)).cloned())
    }

    /// Even with no room elsewhere such a pod is at risk, since Karpenter may replace several nodes by a larger one.
    fn is_refused_everywhere(&mut self, pod: &Pod, open: &[NodeId]) -> bool {
        self.fork.settings = self.policies.clone();
        let is_refused = |it: Attempt| it.feasible(open.to_vec()).is_ok_and(|all| all.is_empty());
        !open.is_empty()
            && self
                .fork
                .attempt(&self.replacement(pod), self.now, is_refused)
    }
}
