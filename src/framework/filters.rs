//! Running a profile's filters for one pod.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::kept_room::{COSCHEDULING, KeptFor};
use super::{Cycle, Failure, Filter, NodeView, PreFilter, Profile, Rejection, RuleKind, limits};
use crate::cluster::{NodeId, Nodes};
use crate::model::kueue::UNPIN;
use crate::model::{Pod, Sym};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Everything,
    /// Only the rules that hold in any order of placements.
    Recheck,
    /// All but the plugins that still wait for claims. kube-scheduler fixes those before it binds,
    /// so at bind such a plugin sees a cache that is behind.
    Settled,
    /// For a pod that has its node already: as `Settled`, without the rules that depend on the order.
    Revalidation,
    /// For one of several pods that are planned together: all but the rules that depend on the order.
    Planned,
}

/// The filters that have something to say about a pod, in the order in which they judge.
pub struct Filters<'a> {
    nodes: &'a Nodes,
    steps: Vec<(&'static str, Box<dyn Filter + 'a>)>,
    /// The other pods whose room this one must leave them.
    nominated: HashMap<NodeId, Vec<Arc<Pod>>>,
    /// The nodes where some of those are members for which room is kept, with one such member.
    kept: HashMap<NodeId, (Arc<Pod>, KeptFor)>,
    rejects_pod: bool,
    /// For a pod that Kueue has pinned to a host: the plugins of which Kueue knew nothing.
    unknown_to_kueue: Vec<&'static str>,
}

/// What became of a list of nodes.
#[derive(Default)]
pub struct Screened {
    pub feasible: Vec<NodeId>,
    rejected: Vec<Group>,
}

impl Screened {
    /// Makes some of the rejected nodes feasible after all.
    pub fn readmit(&mut self, is_readmitted: impl Fn(NodeId) -> bool) {
        for group in &mut self.rejected {
            self.feasible
                .extend(group.nodes.extract_if(.., |id| is_readmitted(*id)));
        }
    }
}

/// Nodes that one filter rejected. Their reasons are worked out only if somebody asks.
struct Group {
    step: usize,
    with_nominated: bool,
    nodes: Vec<NodeId>,
}

impl<'a> Filters<'a> {
    pub fn new(profile: &'a Profile, cycle: Cycle<'a>, scope: Scope) -> Self {
        let nodes = cycle.nodes();
        let mut filters = Self {
            nodes,
            steps: Vec::new(),
            nominated: HashMap::default(),
            kept: HashMap::default(),
            rejects_pod: false,
            unknown_to_kueue: Vec::new(),
        };
        if cycle.pod.spec.pinned_by_kueue.is_some() {
            let policies = profile.filters.iter().filter(|it| it.is_lasting_policy());
            filters.unknown_to_kueue.extend(policies.map(|it| it.name));
        }
        if let Some(reason) = limits::exceeded(cycle) {
            filters.reject_pod(limits::NAME, Rejection::unresolvable(reason));
            return filters;
        }
        let position = |name| profile.filters.iter().position(|it| it.name == name);
        let has_pre_filter = |name| profile.pre_filters.iter().any(|it| it.name == name);
        let others = profile.filters.iter().filter(|it| !has_pre_filter(it.name));
        let (mut narrowings, mut pod_rejection) = (Vec::new(), None);
        for enabled in profile.pre_filters.iter().chain(others) {
            let is_left_out = match scope {
                Scope::Everything => false,
                Scope::Planned => enabled.facts.depends_on_order,
                Scope::Recheck => enabled.plugin.rule(cycle) == RuleKind::Placement,
                Scope::Revalidation if enabled.facts.depends_on_order => true,
                Scope::Settled | Scope::Revalidation => enabled.claim_wait(cycle).is_some(),
            };
            if is_left_out {
                continue;
            }
            let filter = match enabled.plugin.pre_filter(cycle) {
                PreFilter::Skip => continue,
                PreFilter::Reject(rejection) => {
                    // After a resolvable rejection a later plugin may still find a final one.
                    let is_final = !rejection.resolvable;
                    pod_rejection = Some((enabled.name, rejection));
                    if is_final { break } else { continue }
                }
                PreFilter::Narrow(names, filter) => {
                    narrowings
                        .extend(has_pre_filter(enabled.name).then_some((enabled.name, names)));
                    filter
                }
                PreFilter::Filter(filter) => filter,
            };
            let step = position(enabled.name).map(|_| (enabled.name, filter));
            filters.steps.extend(step);
        }
        filters.steps.sort_by_key(|(name, _)| position(name));
        if let Some(&(name, _)) = narrowings.first() {
            let gate = Gate::narrowed(nodes, &narrowings);
            filters.steps.insert(0, (name, Box::new(gate)));
        }
        if let Some((name, rejection)) = pod_rejection {
            filters.reject_pod(name, rejection);
        }
        filters.leave_room_to_nominated(cycle);
        filters
    }

    fn leave_room_to_nominated(&mut self, Cycle { cluster, pod, now }: Cycle) {
        let mut may_use = HashMap::default();
        for (other, name) in cluster.nominations() {
            let is_rival = other.spec.priority >= pod.spec.priority && other.uid != pod.uid;
            let Some(node) = is_rival.then(|| self.nodes.id(name)).flatten() else {
                continue;
            };
            if let Some(gang) = cluster
                .keeper_of(other)
                .filter(|it| Some(*it) != pod.gang())
            {
                if *(may_use.entry(gang))
                    .or_insert_with(|| cluster.may_use_kept_room(pod, other, now))
                {
                    continue;
                }
                if self
                    .kept
                    .get(&node)
                    .is_none_or(|(_, known)| *gang < known.0)
                {
                    self.kept
                        .insert(node, (other.clone(), KeptFor(gang.clone())));
                }
            }
            self.nominated.entry(node).or_default().push(other.clone());
        }
    }

    /// The nodes where room is kept against the pod, each with a member for which it is.
    pub fn kept_nodes(&self) -> impl Iterator<Item = (NodeId, &Pod)> {
        self.kept
            .iter()
            .map(|(node, (member, _))| (*node, &**member))
    }

    /// Set if the pod would pass on this node but for the room that is kept there.
    fn kept_for(&self, id: NodeId) -> Option<&KeptFor> {
        let ((_, kept), view) = (self.kept.get(&id)?, self.view(id));
        let others = Vec::from_iter(
            view.added
                .iter()
                .filter(|it| it.gang() != Some(&kept.0))
                .cloned(),
        );
        (self.first_failing(&view).is_some() && self.first_failing(&view.with(&others)).is_none())
            .then_some(kept)
    }

    /// For a pod that took its room before any of the nominated pods asked for theirs.
    pub fn ignoring_nominations(mut self) -> Self {
        self.nominated.clear();
        self.kept.clear();
        self
    }

    fn reject_pod(&mut self, plugin: &'static str, rejection: Rejection) {
        self.steps
            .insert(0, (plugin, Box::new(Gate::closed(rejection))));
        self.rejects_pod = true;
    }

    /// Whether the pod was rejected as a whole, with the same reason for every node.
    pub fn rejects_pod(&self) -> bool {
        self.rejects_pod
    }

    /// Keeps the order of `candidates`.
    pub fn screen(&self, mut candidates: Vec<NodeId>) -> Result<Screened, Failure> {
        let mut rejected = Vec::new();
        if !self.nominated.is_empty() {
            candidates.retain(|&id| {
                let view = self.view(id);
                let step = view.is_altered().then(|| self.first_failing(&view));
                let step = step.flatten();
                rejected.extend(step.map(|step| Group {
                    step,
                    with_nominated: true,
                    nodes: vec![id],
                }));
                step.is_none()
            });
        }
        for (step, (plugin, filter)) in self.steps.iter().enumerate() {
            let mut nodes = Vec::new();
            filter.retain(self.nodes, &mut candidates, &mut nodes);
            if let Some(message) = filter.failure() {
                return Err(Failure { plugin, message });
            }
            if !nodes.is_empty() {
                rejected.push(Group {
                    step,
                    with_nominated: false,
                    nodes,
                });
            }
        }
        Ok(Screened {
            feasible: candidates,
            rejected,
        })
    }

    /// Each rejected node, with the verdict of the first filter that it failed.
    pub fn rejections<'s>(
        &'s self,
        screened: &'s Screened,
    ) -> impl Iterator<Item = (NodeId, Rejection)> + 's {
        screened.rejected.iter().flat_map(move |group| {
            group.nodes.iter().map(move |&id| {
                let view = if group.with_nominated {
                    self.view(id)
                } else {
                    NodeView::new(self.nodes, id)
                };
                (id, self.rejection(group.step, &view))
            })
        })
    }

    fn rejection(&self, step: usize, view: &NodeView) -> Rejection {
        if let Some(kept) = self.kept_for(view.id) {
            return kept.rejection(view);
        }
        let (plugin, filter) = &self.steps[step];
        let mut rejection = filter.rejection(view);
        if self.unknown_to_kueue.contains(plugin) {
            for reason in &mut rejection.reasons {
                *reason = format!(
                    "{reason} (Kueue has pinned the pod to a host that {plugin} refuses: {UNPIN})"
                )
                .into();
            }
        }
        rejection
    }

    /// How many nodes each plugin rejected. A plugin may come up more than once.
    pub fn tally(&self, screened: &Screened) -> impl Iterator<Item = (&'static str, usize)> {
        (screened.rejected.iter()).map(|group| (self.steps[group.step].0, group.nodes.len()))
    }

    /// Lets each filter count and log what it made of a real request.
    pub fn record(&self, screened: &Screened) {
        for (step, (_, filter)) in self.steps.iter().enumerate() {
            let mut groups = screened.rejected.iter();
            let own = groups.find(|group| group.step == step && !group.with_nominated);
            filter.record(own.map_or(&[], |group| &group.nodes), &screened.feasible);
        }
    }

    /// See [`Filter::waits_for_pods`].
    pub fn waits_for_pods(&self) -> bool {
        self.steps.iter().any(|(_, filter)| filter.waits_for_pods())
    }

    /// Whether evicting `pod` would itself make its node fail.
    pub fn relies_on(&self, pod: &Pod) -> bool {
        self.steps.iter().any(|(_, filter)| filter.relies_on(pod))
    }

    /// Whether the pod fits on a node once `removed`, which are pods of that node, have left.
    pub fn fits(&self, id: NodeId, removed: &[Arc<Pod>]) -> bool {
        self.verdict_step(id, removed).is_none()
    }

    /// Whether it fits on a node that `others` take room on too.
    pub fn fits_beside(&self, id: NodeId, others: &[Arc<Pod>]) -> bool {
        let all = [self.view(id).added, others].concat();
        self.first_failing(&self.view(id).with(&all)).is_none()
    }

    /// At most how many of `copies`, which are like the pod, fit on a node together. Rules that
    /// other pods' arrival could satisfy are taken to be met.
    pub fn room_for(&self, id: NodeId, copies: &[Arc<Pod>]) -> usize {
        let fits_beside = |added| {
            let view = NodeView::new(self.nodes, id).with(&copies[..added]);
            (self.steps.iter()).all(|(_, filter)| filter.waits_for_pods() || filter.passes(&view))
        };
        // Few fit as a rule, so the search begins at the low end.
        let (mut fitting, mut too_many) = (0, 1);
        while too_many <= copies.len() && fits_beside(too_many - 1) {
            (fitting, too_many) = (too_many, 2 * too_many);
        }
        too_many = too_many.min(copies.len() + 1);
        while fitting + 1 < too_many {
            let middle = fitting.midpoint(too_many);
            match fits_beside(middle - 1) {
                true => fitting = middle,
                false => too_many = middle,
            }
        }
        fitting
    }

    /// The first rejection of one node.
    pub fn check(&self, id: NodeId) -> Option<Rejection> {
        self.verdict_step(id, &[])
            .map(|(step, view)| self.rejection(step, &view))
    }

    /// The same, as a message.
    pub fn check_named(&self, node: &str) -> Result<(), String> {
        let id = (self.nodes.id(node)).ok_or("the node is not in nodesift's cache")?;
        self.check(id)
            .map_or(Ok(()), |it| Err(it.into_message().into_owned()))
    }

    /// Every filter that rejects the node, with its plugin's name and the view that it rejects.
    pub fn all_failing(
        &self,
        id: NodeId,
    ) -> impl Iterator<Item = (&'static str, &dyn Filter, NodeView<'_>)> {
        let views = [self.view(id), NodeView::new(self.nodes, id)];
        let kept = (self.kept_for(id)).map(|it| (COSCHEDULING, it as &dyn Filter, views[0]));
        let steps = self.steps.iter().take_while(move |_| kept.is_none());
        let failing = steps.filter_map(move |(plugin, filter)| {
            let view = views.iter().find(|view| !filter.passes(view))?;
            Some((*plugin, filter.as_ref() as &dyn Filter, *view))
        });
        kept.into_iter().chain(failing)
    }

    /// A nominated pod may never arrive, so the pod must fit both with and without them.
    fn verdict_step<'v>(
        &'v self,
        id: NodeId,
        removed: &'v [Arc<Pod>],
    ) -> Option<(usize, NodeView<'v>)> {
        let crowded = self.view(id).without(removed);
        let alone = (!crowded.added.is_empty()).then(|| crowded.with(&[]));
        let mut views = [crowded].into_iter().chain(alone);
        views.find_map(|view| Some((self.first_failing(&view)?, view)))
    }

    fn view(&self, id: NodeId) -> NodeView<'_> {
        NodeView::new(self.nodes, id).with(self.nominated.get(&id).map_or(&[], Vec::as_slice))
    }

    fn first_failing(&self, view: &NodeView) -> Option<usize> {
        (self.steps.iter()).position(|(_, filter)| !filter.passes(view))
    }
}

/// What a PreFilter decided, as a filter that runs first.
struct Gate {
    open: FixedBitSet,
    rejection: Rejection,
}

impl<'a> PreFilter<'a> {
    /// For a plugin that wraps another. `None` if every node passes.
    pub fn into_filter(self) -> Option<Box<dyn Filter + 'a>> {
        match self {
            Self::Filter(filter) | Self::Narrow(_, filter) => Some(filter),
            Self::Reject(rejection) => Some(Box::new(Gate::closed(rejection))),
            Self::Skip => None,
        }
    }
}

impl Gate {
    fn closed(rejection: Rejection) -> Self {
        Self {
            open: FixedBitSet::new(),
            rejection,
        }
    }

    fn narrowed(nodes: &Nodes, narrowings: &[(&str, Vec<Sym>)]) -> Self {
        let sets = narrowings.iter().map(|(_, names)| {
            let ids = names.iter().filter_map(|name| nodes.id(name));
            FixedBitSet::from_iter(ids.map(NodeId::index))
        });
        let mut plugins: Vec<_> = narrowings.iter().map(|(plugin, _)| *plugin).collect();
        plugins.sort_unstable();
        let reason = format!("node(s) didn't satisfy plugin(s) [{}]", plugins.join(" "));
        Self {
            open: sets.reduce(|a, b| &a & &b).unwrap_or_default(),
            rejection: Rejection::unresolvable(reason),
        }
    }
}

impl Filter for Gate {
    fn passes(&self, node: &NodeView) -> bool {
        self.open.contains(node.id.index())
    }

    fn rejection(&self, _node: &NodeView) -> Rejection {
        self.rejection.clone()
    }
}
