//! New nodes for pod groups, and when a member's gate has served its purpose.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::kinds::MOST_TRIED;
use super::orders::Orders;
use super::search::{Lift, ScaleUp, may_get_node};
use super::shortage::{Remedy, Shortage};
use crate::cluster::NodeId;
use crate::model::dialect::REQUIRED_TOPOLOGY;
use crate::model::{HOSTNAME, Pod, Sym};
use crate::planner::Assignment;
use crate::planner::gang::{Cause, Gang, GangPlanner, Way};
use crate::sandbox::new_nodes::fewest;

/// The choice of a group that asks for one node of any kind, to learn what the others will be like.
pub const SCOUTING: &str = "";
/// How many choices may bring no node before a group gives up.
const MOST_TRIES: usize = 3;
/// Of the domains with the most free CPU, this many are compared.
const MOST_DOMAINS: usize = 8;
const MOST_KINDS: usize = 6;
/// For one group.
const MOST_ADDED: usize = 1000;

/// New nodes with which a group fits.
struct Supply {
    choice: String,
    /// Those that have been added for others, and that it may share.
    shared: Vec<NodeId>,
    /// The kind of each further one.
    kinds: Vec<usize>,
}

impl ScaleUp {
    pub(super) fn add_for_groups(&mut self, members: Vec<Arc<Pod>>, orders: &Orders) {
        let (mut groups, mut places) = (Vec::<Vec<_>>::new(), HashMap::default());
        let mut kept = HashMap::default();
        for pod in &members {
            let place = *places.entry(pod.gang()).or_insert(groups.len());
            groups.resize_with(groups.len().max(place + 1), Vec::new);
            groups[place].push(pod.past_own_gate());
            // Room that is kept for a group is held only against those behind it.
            kept.extend((self.fork.cluster.nomination(&pod.uid)).map(|it| (&pod.uid, it.clone())));
            self.fork.cluster.withdraw_nomination(&pod.uid);
        }
        for group in groups {
            self.add_for_group(&group, orders);
            for (pod, node) in group.iter().filter_map(|it| Some((it, kept.get(&it.uid)?))) {
                self.fork.cluster.nominate(pod.clone(), node.clone());
            }
        }
    }

    fn add_for_group(&mut self, members: &[Arc<Pod>], orders: &Orders) {
        let required =
            (members.iter()).find_map(|it| it.spec.membership.as_ref()?.required.clone());
        let cause = match &required {
            Some(label) => format!("it must start whole in one {label}"),
            None => "it must start whole".to_owned(),
        };
        let mut shortage = Shortage::new(&self.rules.both, &members[0], cause);
        let may_order = !orders.is_stopped(&shortage.id)
            && orders.failures(&shortage.id).len() < MOST_TRIES
            && members.iter().all(|it| may_get_node(it));
        let gang = match Gang::count(&self.fork.cluster, members.to_vec(), self.now) {
            Ok(gang) => Some(gang),
            Err(obstacle) => match obstacle.cause {
                Cause::UnknownLabel { annotation, .. } if annotation == REQUIRED_TOPOLOGY => None,
                _ => return self.shortages.push(shortage),
            },
        };
        if let Some(gang) = &gang {
            if self.needs_no_node(gang, orders) {
                return;
            }
            // Where the autoscaler puts the nodes that it adds by itself decides what is lacking then.
            let is_left_to_autoscaler =
                |it: &Arc<Pod>| !it.status.gated && !self.with_stock_room.contains_key(&it.uid);
            if gang.waiting.iter().any(is_left_to_autoscaler) {
                return self.lift(&gang.waiting, None);
            }
            if may_order {
                shortage.remedy = self.remedy(gang, &shortage.id, orders);
            }
        }
        let is_placed_nowhere = gang.is_none_or(|it| it.anchors.is_empty());
        if let Some(label) = required.filter(|_| may_order && is_placed_nowhere)
            && shortage.remedy.is_none()
        {
            shortage.remedy = self.scout(members, &label, &shortage.id, orders);
        }
        self.shortages.push(shortage);
    }

    /// An autoscaler keeps these empty nodes for the waiting members. Once another pod is on one, it
    /// evicts that pod, removes the node and adds another.
    pub(super) fn nodes_to_spare(&mut self, waiting: &[Arc<Pod>]) -> Vec<Sym> {
        let (mut empty, mut seen) = (self.existing.clone(), HashSet::default());
        empty.retain(|it| !self.fork.cluster.nodes().is_in_use(*it));
        let members = waiting
            .iter()
            .filter(|it| self.rules.both.gang_of(it).is_some());
        self.fork.settings = self.rules.stock.clone();
        let mut spared = BTreeSet::new();
        for pod in members.filter(|it| !empty.is_empty() && seen.insert(&it.spec)) {
            let fitting = self
                .fork
                .attempt(pod, self.now, |it| it.feasible(empty.clone()));
            spared.extend(fitting.unwrap_or_default());
        }
        let nodes = self.fork.cluster.nodes();
        spared
            .into_iter()
            .map(|it| nodes.name(it).clone())
            .collect()
    }

    fn lift(&mut self, members: &[Arc<Pod>], domain: Option<(Sym, Sym)>) {
        let gated = members.iter().filter(|it| it.status.gated);
        self.lifts.extend(gated.map(|pod| Lift {
            pod: pod.clone(),
            domain: domain.clone(),
        }));
    }

    /// Whether it fits on the nodes that exist, or would evict pods there.
    fn needs_no_node(&mut self, gang: &Gang, orders: &Orders) -> bool {
        let mut ready = self.existing.clone();
        ready.retain(|it| !self.starting.contains(it));
        let on_ready = (!self.starting.is_empty())
            .then(|| self.plan_on(gang, ready))
            .flatten();
        if let Some(plan) = on_ready.or_else(|| self.plan(gang, Vec::new())) {
            let placed = Vec::from_iter(plan.iter().map(|it| it.pod.clone()));
            plan.iter().for_each(|it| _ = self.take(it));
            // A node may yet fail to start, and a pod that has been narrowed stays so.
            match gang.is_gated() && !self.nodes_of(&plan).any(|it| self.starting.contains(&it)) {
                true => self.lift(&placed, self.domain_of(gang, &plan)),
                false => self.await_nodes(&plan, orders),
            }
            return true;
        }
        let (cluster, profile) = (
            &mut self.fork.cluster,
            self.rules.both.profile_for(&gang.waiting[0]),
        );
        let mut planner = GangPlanner::new(cluster, profile, gang, self.existing.clone(), self.now);
        // The engine has looked for victims already, unless gates hide the group from it.
        let evicts = gang.is_gated()
            && planner.may_evict(cluster)
            && (planner.clear(cluster, &self.fork.victims, Way::Eviction)).is_some();
        if evicts {
            self.lift(&gang.waiting, None);
        }
        evicts
    }

    fn plan(&mut self, gang: &Gang, new: Vec<NodeId>) -> Option<Vec<Assignment>> {
        self.plan_on(gang, [self.existing.clone(), new].concat())
    }

    fn plan_on(&mut self, gang: &Gang, nodes: Vec<NodeId>) -> Option<Vec<Assignment>> {
        let (cluster, profile) = (
            &mut self.fork.cluster,
            self.rules.both.profile_for(&gang.waiting[0]),
        );
        (GangPlanner::new(cluster, profile, gang, nodes, self.now).plan(cluster)).ok()
    }

    fn domain_of(&self, gang: &Gang, plan: &[Assignment]) -> Option<(Sym, Sym)> {
        let label = gang
            .required
            .as_ref()
            .filter(|it| it.as_str() != HOSTNAME)?;
        let node = self.fork.cluster.nodes().named(&plan.first()?.node)?;
        Some((label.clone(), node.labels.get(label)?.clone()))
    }

    /// Adds the fewest nodes that will do. An order that is under way stays in its domain.
    fn remedy(&mut self, gang: &Gang, id: &str, orders: &Orders) -> Option<Remedy> {
        let mut best = None::<Supply>;
        for (choice, kinds) in self.choices(gang, id, orders) {
            let is_current = orders.choice(id) == Some(&choice);
            let Some(supply) = self.supply(gang, choice, kinds) else {
                continue;
            };
            if best
                .as_ref()
                .is_none_or(|it| supply.kinds.len() < it.kinds.len())
            {
                best = Some(supply);
            }
            if is_current || gang.required.is_none() {
                break;
            }
        }
        let Supply {
            choice,
            shared,
            kinds,
        } = best?;
        let plan = self.with_nodes(kinds, true, |this, new| {
            this.plan(gang, [shared, new].concat())
        })?;
        let used = BTreeSet::from_iter(plan.iter().filter_map(|it| self.take(it)));
        Some(Remedy {
            nodes: used.len(),
            choice,
            domain: self.domain_of(gang, &plan),
        })
    }

    /// Each with the kinds of node that it may use, the best first.
    fn choices(&self, gang: &Gang, id: &str, orders: &Orders) -> Vec<(String, Vec<usize>)> {
        let (nodes, shapes) = (self.fork.cluster.nodes(), shapes(gang));
        let mut kinds = Vec::from_iter(0..self.kinds.len());
        kinds.retain(|&it| {
            let kind = &self.kinds[it];
            shapes.iter().any(|pod| kind.suits(pod)) && gang.may_use(nodes, &kind.model.name)
        });
        let mut choices = match gang.required.as_ref().filter(|it| it.as_str() != HOSTNAME) {
            None => {
                kinds.truncate(MOST_TRIED);
                let from =
                    |first: usize| (self.kinds[kinds[first]].id.clone(), kinds[first..].to_vec());
                Vec::from_iter((0..kinds.len()).map(from))
            }
            Some(label) => {
                let (mut domains, mut free) =
                    (BTreeMap::<_, Vec<_>>::new(), HashMap::<_, i64>::default());
                for kind in kinds {
                    let domain = self.kinds[kind].model.labels.get(label);
                    domain.inspect(|it| domains.entry(it.to_string()).or_default().push(kind));
                }
                for (id, node) in self
                    .existing
                    .iter()
                    .filter_map(|id| Some((*id, nodes.get(*id)?)))
                {
                    let cpu = node.allocatable.resources.cpu - nodes.usage(id).requested.cpu;
                    let sum = free.entry(node.labels.text(label)).or_default();
                    *sum = sum.saturating_add(cpu);
                }
                let mut domains = Vec::from_iter(domains);
                domains.sort_by_key(|(name, _)| Reverse(free.get(&Some(name)).copied()));
                domains
            }
        };
        choices.retain(|(choice, _)| !orders.has_failed(id, choice));
        choices.sort_by_key(|(choice, _)| orders.choice(id) != Some(choice));
        choices.truncate(MOST_DOMAINS);
        choices
    }

    /// Of one kind if that will do, and else of several in turn, as for a launcher and its workers.
    /// Members above the minimum get nodes too, if any would take them.
    fn supply(&mut self, gang: &Gang, choice: String, mut kinds: Vec<usize>) -> Option<Supply> {
        let shared = self.added.iter().filter(|it| kinds.contains(&it.kind));
        let (shared, shapes) = (Vec::from_iter(shared.map(|it| it.id)), shapes(gang));
        let takes_member = |kind: &usize| {
            let fits = |this: &mut Self, new: Vec<NodeId>| {
                (shapes.iter()).find_map(|pod| this.first_fit(pod, new.clone()))
            };
            self.with_nodes([*kind], false, fits).is_some()
        };
        kinds = kinds
            .into_iter()
            .take(MOST_TRIED)
            .filter(takes_member)
            .take(MOST_KINDS)
            .collect();
        let mixture = (kinds.len() > 1).then_some(&kinds[..]);
        let recipes = Vec::from_iter(kinds.chunks(1).chain(mixture));
        let targets = BTreeSet::from([gang.waiting.len(), gang.needed])
            .into_iter()
            .rev();
        let mut tries = targets.flat_map(|target| recipes.iter().map(move |it| (target, it)));
        let kinds = tries.find_map(|(target, recipe)| {
            let nodes = |count| recipe.iter().copied().cycle().take(count);
            let mut fits_with = |count| {
                let plan = |this: &mut Self, new| this.plan(gang, [shared.clone(), new].concat());
                let plan = self.with_nodes(nodes(count), false, plan);
                Ok::<_, Infallible>(plan.is_some_and(|it| it.len() >= target))
            };
            let Ok(count) = match fits_with(0) {
                Ok(true) => Ok(Some(0)),
                _ => fewest(MOST_ADDED.min(target * recipe.len()), fits_with),
            };
            count.map(|it| nodes(it).collect())
        })?;
        Some(Supply {
            choice,
            shared,
            kinds,
        })
    }

    /// A pool may have no node at the moment. Without a gate the members themselves would bring some.
    fn scout(
        &mut self,
        members: &[Arc<Pod>],
        label: &Sym,
        id: &str,
        orders: &Orders,
    ) -> Option<Remedy> {
        let largest = members.iter().max_by_key(|pod| {
            let requests = &pod.spec.demand.to_fit;
            (!requests.scalars.is_empty(), requests.cpu, requests.memory)
        })?;
        let is_untried = |domain: &str| !orders.has_failed(id, domain);
        let knows_kind = (self.kinds.iter())
            .any(|it| it.suits(largest) && it.model.labels.text(label).is_some_and(is_untried));
        let lacks_more_than_nodes = self
            .fork
            .attempt(largest, self.now, |attempt| attempt.filters().rejects_pod());
        let is_hidden = largest.status.gated && !largest.has_other_gate();
        if knows_kind || lacks_more_than_nodes || !is_hidden || !is_untried(SCOUTING) {
            return None;
        }
        self.scouts.push(largest.clone());
        Some(Remedy {
            nodes: 1,
            choice: SCOUTING.to_owned(),
            domain: None,
        })
    }
}

/// One waiting member of each spec.
fn shapes(gang: &Gang) -> Vec<Arc<Pod>> {
    let mut seen = HashSet::default();
    let unlike = gang.waiting.iter().filter(|it| seen.insert(&it.spec));
    unlike.cloned().collect()
}
