//! From what is lacking to the writes that make an autoscaler add it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde_json::Value;

use super::groups::SCOUTING;
use super::kinds::is_within;
use super::orders::{Arrivals, Clock, Course, News, Orders};
use super::placeholder::{Placeholder, Sender};
use super::search::ScaleUp;
use super::selector::{INSTANCE_TYPE, NodeWish, expression};
use super::shortage::{OrderId, order_of};
use crate::cluster::NodeId;
use crate::engine::NodeDemand;
use crate::model::placeholder::MARKER_LABEL;
use crate::model::{Node, Pod, Resources, Sym, untolerated};

/// How many new nodes are asked for at once.
pub const MOST_NODES: usize = 50;
/// With those that only occupy an empty node.
const MOST_PLACEHOLDERS: usize = 1000;
/// A group that gets no node keeps its gates this long after its last member was created, since
/// what it lacks, such as further members or a volume, may be on its way.
const COMPLETES_WITHIN: Duration = Duration::from_secs(15);

/// One search's input.
pub struct Round {
    pub demand: NodeDemand,
    pub sender: Sender,
    pub node_timeout: Duration,
}

/// In this order they never show an autoscaler more need than there is.
#[derive(Default)]
pub struct Writes {
    pub surplus: Vec<Arc<Pod>>,
    pub lifts: Vec<Lift>,
    pub to_mark: Vec<Arc<Pod>>,
    pub missing: Vec<NewPlaceholder>,
    /// Placeholders that lack their condition, each with its message.
    pub unannounced: Vec<(Arc<Pod>, String)>,
    pub to_unmark: Vec<Arc<Pod>>,
    pub news: Vec<News>,
    pub wanted_nodes: usize,
    /// The nodes that have come for groups that have yet to start.
    pub to_spare: Vec<Sym>,
}

pub struct Lift {
    pub pod: Arc<Pod>,
    /// The label and the value to which the pod is narrowed.
    pub domain: Option<(Sym, Sym)>,
}

pub struct NewPlaceholder {
    pub json: Value,
    pub order: OrderId,
    /// One of the pods that it is made for.
    pub pod: Arc<Pod>,
    pub message: String,
}

impl Writes {
    /// Takes back all that there is.
    pub fn withdrawing(demand: &NodeDemand) -> Self {
        let lift = |pod: &Arc<Pod>| Lift {
            pod: pod.clone(),
            domain: None,
        };
        Self {
            surplus: demand.placeholders.clone(),
            lifts: demand.gated.iter().map(lift).collect(),
            to_unmark: demand.markers.clone(),
            ..Self::default()
        }
    }
}

/// A node that has joined lately, as the search has left it.
struct Newcomer {
    id: NodeId,
    node: Arc<Node>,
    created: Timestamp,
    /// The orders of the pods on it.
    serves: HashSet<OrderId>,
}

/// A placeholder, and the same as a pod without a name.
struct Wanted {
    placeholder: Placeholder,
    pod: Pod,
    /// The cpu of the node that it was made for, if one is known.
    cpu: Option<i64>,
}

impl Round {
    pub fn clock(&self, now: Timestamp) -> Clock {
        let (node_timeout, planned_at) = (self.node_timeout, self.demand.planned_at);
        Clock {
            now,
            node_timeout,
            planned_at,
        }
    }
}

impl ScaleUp {
    pub fn writes(mut self, round: &Round, orders: &mut Orders) -> Writes {
        let (demand, clock) = (&round.demand, round.clock(self.now));
        orders.adopt(&demand.placeholders, self.now);
        let savepoint = self.fork.cluster.save();
        self.search(&demand.waiting, orders);
        let (newcomers, mut nodes) = (
            self.newcomers(clock),
            self.wanted_nodes(&round.sender, orders),
        );
        self.fork.cluster.finish(savepoint, false);

        let (mut writes, mut courses) = (Writes::default(), Vec::new());
        for (place, shortage) in self.shortages.iter().enumerate() {
            let own = nodes.iter().filter(|(users, _)| users.contains(&place));
            let own = Vec::from_iter(own.map(|(_, it)| it));
            let arrivals = self.arrivals(&shortage.id, &own, &newcomers, orders);
            let (course, news) = orders.follow(shortage, &arrivals, clock);
            writes.news.extend(news);
            courses.push(course);
        }
        orders.end_round(clock);
        writes.lifts = self.all_lifts(demand, &courses, orders);
        writes.to_spare = self.awaited_nodes(demand, &newcomers, orders);

        nodes.retain(|(users, _)| users.iter().any(|it| courses[*it] == Course::Ask));
        let wanted = take_turns(nodes.into_iter().map(|(_, it)| it));
        writes.wanted_nodes = wanted.len();
        if wanted.is_empty() {
            writes.to_unmark = demand.markers.clone();
        }
        let occupiers = self.block_nodes(&wanted, &newcomers, orders, &mut writes.to_mark);
        let all = wanted.into_iter().map(|it| it.placeholder).chain(occupiers);
        self.compare(all.take(MOST_PLACEHOLDERS), round, &mut writes);
        writes
    }

    /// Each with the places in `shortages` of those who need it.
    fn wanted_nodes(&mut self, sender: &Sender, orders: &Orders) -> Vec<(Vec<usize>, Wanted)> {
        let places = self.shortages.iter().enumerate();
        let places = HashMap::from_iter(places.map(|(place, it)| (it.id.clone(), place)));
        let (mut wishes, mut nodes) = (HashMap::default(), Vec::new());
        for index in 0..self.added.len() {
            let (kind, pods) = (self.added[index].kind, self.added[index].pods.clone());
            let users = pods
                .iter()
                .filter_map(|it| places.get(&order_of(&self.rules.both, it)));
            let users = Vec::from_iter(BTreeSet::from_iter(users.copied()));
            let specs = Vec::from_iter(pods.iter().map(|it| it.spec.clone()));
            let wish = wishes
                .entry((kind, users.clone(), specs))
                .or_insert_with(|| self.wish(index));
            nodes.push((users, wish.clone(), pods, Some(kind)));
        }
        for pod in &self.scouts {
            let (id, mut wish) = (order_of(&self.rules.both, pod), NodeWish::of(pod));
            if let Some(label) = pod
                .spec
                .membership
                .as_ref()
                .and_then(|it| it.required.as_ref())
            {
                wish.require(expression(label, "Exists", [""; 0]));
                let failed =
                    Vec::from_iter(orders.failures(&id).iter().filter(|it| *it != SCOUTING));
                if !failed.is_empty() {
                    wish.require(expression(label, "NotIn", failed));
                }
            }
            nodes.push((
                Vec::from_iter(places.get(&id).copied()),
                wish,
                vec![pod.clone()],
                None,
            ));
        }
        let describe =
            |(users, wish, pods, kind): (Vec<usize>, _, Vec<Arc<Pod>>, Option<usize>)| {
                let kind = kind.map(|it| &self.kinds[it]);
                let cpu = kind.map(|it| it.model.allocatable.resources.cpu);
                let (shortage, mut requests) =
                    (&self.shortages[*users.first()?], Resources::default());
                pods.iter()
                    .for_each(|it| requests.add(&it.spec.demand.to_fit, 1));
                let placeholder = Placeholder {
                    shortage: users[0],
                    order: shortage.id.clone(),
                    choice: shortage.remedy.as_ref()?.choice.clone(),
                    wish,
                    requests,
                    daemons: kind.map_or(0, |it| it.daemons.len()),
                };
                let pod = Pod::from_json(&placeholder.json(sender, "").to_string()).ok()?;
                Some((
                    users,
                    Wanted {
                        placeholder,
                        pod,
                        cpu,
                    },
                ))
            };
        nodes.into_iter().filter_map(describe).collect()
    }

    fn newcomers(&self, clock: Clock) -> Vec<Newcomer> {
        let nodes = self.fork.cluster.nodes();
        let newcomer = |&id: &NodeId| {
            let node = nodes.get(id)?.clone();
            let created = node
                .created
                .filter(|it| clock.now < *it + 3 * clock.node_timeout)?;
            let pods = nodes.pods(id).iter().filter(|it| !it.belongs_to_node());
            let serves = pods.map(|it| order_of(&self.rules.both, it)).collect();
            Some(Newcomer {
                id,
                node,
                created,
                serves,
            })
        };
        self.existing.iter().filter_map(newcomer).collect()
    }

    fn arrivals(
        &self,
        id: &str,
        wanted: &[&Wanted],
        newcomers: &[Newcomer],
        orders: &Orders,
    ) -> Arrivals {
        let Some(began_at) = orders.began_at(id) else {
            return Arrivals::default();
        };
        let since = || newcomers.iter().filter(|it| it.created >= began_at);
        // A node that is Ready may have yet to report its GPUs, and a tainted one may be another team's.
        let answers = |node: &Node, Wanted { pod, cpu, .. }: &Wanted| {
            let (spec, size) = (&pod.spec, &node.allocatable.resources);
            let is_tolerated = untolerated(&node.taints, &spec.tolerations)
                .next()
                .is_none();
            let is_alike =
                Some(size.cpu) == *cpu && size.scalars.len() == spec.demand.to_fit.scalars.len();
            spec.node_affinity.required.matches(node)
                && is_within(&spec.demand.to_fit, size)
                && (is_tolerated || is_alike)
        };
        let empty = since().filter(|it| it.serves.is_empty() && !self.starting.contains(&it.id));
        Arrivals {
            helped_at: since()
                .filter(|it| it.serves.contains(id))
                .map(|it| it.created)
                .max(),
            useless: empty
                .filter(|it| wanted.iter().any(|one| answers(&it.node, one)))
                .count(),
        }
    }

    fn awaited_nodes(
        &self,
        demand: &NodeDemand,
        newcomers: &[Newcomer],
        orders: &Orders,
    ) -> Vec<Sym> {
        let settings = &self.rules.both;
        let members = demand
            .waiting
            .iter()
            .filter(|it| settings.gang_of(it).is_some());
        let mut groups = HashSet::from_iter(members.map(|it| order_of(settings, it)));
        groups.retain(|id| orders.choice(id).is_some());
        let awaited = newcomers
            .iter()
            .filter(|it| !it.serves.is_disjoint(&groups));
        awaited.map(|it| it.node.name.clone()).collect()
    }

    fn all_lifts(&mut self, demand: &NodeDemand, courses: &[Course], orders: &Orders) -> Vec<Lift> {
        let (settings, now) = (&self.rules.both, self.now);
        let mut found = HashMap::from_iter(
            self.lifts
                .drain(..)
                .map(|it| (it.pod.uid.clone(), it.domain)),
        );
        let courses = HashMap::from_iter(self.shortages.iter().map(|it| &it.id).zip(courses));
        // Until somebody else's gates are lifted, there is no telling where the group may go.
        let is_unsettled = |pod: &&Arc<Pod>| {
            pod.created.is_some_and(|it| now < it + COMPLETES_WITHIN) || pod.has_other_gate()
        };
        let unsettled = demand.waiting.iter().filter(is_unsettled);
        let unsettled = HashSet::from_iter(unsettled.filter_map(|it| it.gang()));
        let lift = |pod: &Arc<Pod>| {
            let id = order_of(settings, pod);
            let domain = match (found.remove(&pod.uid), courses.get(&id)) {
                (Some(domain), _) => domain.filter(|_| orders.choice(&id).is_some()),
                (None, Some(Course::GiveUp)) => None,
                (None, Some(Course::Pass)) if !unsettled.contains(pod.gang()?) => None,
                _ if settings.gang_of(pod).is_none() || pod.status.terminating => None,
                _ => return None,
            };
            let pod = pod.clone();
            Some(Lift { pod, domain })
        };
        demand.gated.iter().filter_map(lift).collect()
    }

    /// An autoscaler adds no node for a placeholder that fits on one of these. So a pod of each gets the
    /// marker, and for a node that has none this returns a further placeholder, to occupy it.
    fn block_nodes(
        &mut self,
        wanted: &[Wanted],
        newcomers: &[Newcomer],
        orders: &Orders,
        to_mark: &mut Vec<Arc<Pod>>,
    ) -> Vec<Placeholder> {
        self.fork.cluster.withdraw_nominations();
        self.fork.settings = self.rules.stock.clone();
        let (mut seen, mut open) = (HashSet::default(), BTreeMap::new());
        for it in wanted.iter().filter(|it| seen.insert(&it.pod.spec)) {
            let mut nodes = HashSet::from_iter(self.existing.iter().copied());
            // A node that has come and does not help is left to take up a placeholder, so that no more are bought.
            let began_at = orders.began_at(&it.placeholder.order).unwrap_or(self.now);
            for newcomer in newcomers.iter().filter(|it| it.created >= began_at) {
                if !newcomer.serves.iter().any(|id| orders.choice(id).is_some()) {
                    nodes.remove(&newcomer.id);
                }
            }
            let fitting = (self.fork).attempt(&it.pod, self.now, |it| {
                it.feasible(nodes.into_iter().collect())
            });
            for node in fitting.unwrap_or_default() {
                open.entry(node).or_insert(&it.placeholder);
            }
        }
        let (cluster, mut occupiers) = (&self.fork.cluster, Vec::new());
        for (node, placeholder) in open {
            let pods = cluster
                .nodes()
                .pods(node)
                .iter()
                .filter_map(|it| cluster.pod(&it.uid));
            // cluster-autoscaler copies a node's daemons to the nodes that it imagines.
            let pods = pods.filter(|it| !it.belongs_to_node() && !it.status.terminating);
            let (bound, reserved): (Vec<_>, Vec<_>) = pods.partition(|it| it.node_name.is_some());
            let unmarked = bound
                .into_iter()
                .filter(|it| it.labels.text(MARKER_LABEL).is_none());
            match unmarked.min_by_key(|it| (it.created, &it.uid)) {
                Some(oldest) => to_mark.push(oldest.clone()),
                None if !reserved.is_empty() || self.filling.contains(&node) => {}
                None => occupiers.extend(
                    cluster
                        .nodes()
                        .get(node)
                        .map(|it| self.occupier(placeholder, it)),
                ),
            }
        }
        occupiers
    }

    /// The autoscaler may imagine a waiting pod on the node too, so unless gates hide those it requests nothing.
    fn occupier(&self, placeholder: &Placeholder, node: &Node) -> Placeholder {
        let mut occupier = placeholder.clone();
        if !self.shortages[placeholder.shortage].pod.status.gated {
            occupier.requests = Resources::default();
            // It may swap places with a placeholder that has requests.
            if let Some(name) = node.labels.get_str(INSTANCE_TYPE) {
                occupier
                    .wish
                    .require(expression(INSTANCE_TYPE, "In", [name]));
            }
        }
        occupier
    }

    /// Names are fixed, so a create that is repeated, or lands late, adds no second pod.
    fn compare(
        &self,
        wanted: impl Iterator<Item = Placeholder>,
        round: &Round,
        writes: &mut Writes,
    ) {
        let sender = &round.sender;
        let existing = round.demand.placeholders.iter();
        let mut existing =
            BTreeMap::from_iter(existing.map(|it| ((&it.namespace, it.name.to_string()), it)));
        let mut counts = HashMap::<_, usize>::default();
        for placeholder in wanted {
            let prefix = placeholder.name_prefix(sender);
            let number = counts.entry(prefix.clone()).or_default();
            let name = format!("{prefix}-{number}");
            *number += 1;
            let shortage = &self.shortages[placeholder.shortage];
            let message = format!("stands for a node that {} lacks", shortage.name);
            match existing.remove(&(&sender.namespace, name.clone())) {
                Some(pod) if pod.status.last_attempt.is_none() => {
                    writes.unannounced.push((pod.clone(), message))
                }
                Some(_) => {}
                None => writes.missing.push(NewPlaceholder {
                    json: placeholder.json(sender, &name),
                    order: placeholder.order,
                    pod: shortage.pod.clone(),
                    message,
                }),
            }
        }
        writes.surplus.extend(existing.into_values().cloned());
    }
}

/// Each order's first node comes before any order's second, so that one that gets no nodes holds up no other.
fn take_turns(wanted: impl Iterator<Item = Wanted>) -> Vec<Wanted> {
    let mut turns = HashMap::<_, usize>::default();
    let mut wanted = Vec::from_iter(wanted.map(|it| {
        let turn = turns.entry(it.placeholder.shortage).or_default();
        *turn += 1;
        (*turn, it)
    }));
    wanted.sort_by_key(|(turn, _)| *turn);
    wanted
        .into_iter()
        .take(MOST_NODES)
        .map(|(_, it)| it)
        .collect()
}
