//! From what is lacking to the writes that make an autoscaler add it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use serde_json::Value;

use super::orders::{Clock, Course, Notice, Orders};
use super::placeholder::{Placeholder, Sender};
use super::search::{Lift, MOST_NODES, ScaleUp};
use super::shortage::{OrderId, order_of};
use super::wanted::{Purpose, Wanted};
use crate::engine::NodeDemand;
use crate::model::{Pod, Sym};
use crate::planner::Assignment;

/// Those for new nodes, and those that only occupy an empty one.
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
    pub news: Vec<Notice>,
    pub wanted_nodes: usize,
    /// The empty nodes that waiting groups could use.
    pub to_spare: Vec<Sym>,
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
        self.waits = std::mem::take(&mut orders.waits);
        self.search(&demand.waiting, orders);
        orders.waits = std::mem::take(&mut self.waits);
        for members in demand
            .slow_to_start
            .chunk_by(|one, other| one.gang() == other.gang())
        {
            let reserved = |pod: &Arc<Pod>| {
                let (placed, _) = self.fork.cluster.placed(&pod.uid)?;
                Some(Assignment::new(pod, placed.node_name.as_ref()?))
            };
            self.await_nodes(&Vec::from_iter(members.iter().filter_map(reserved)), orders);
        }
        let newcomers = self.newcomers(clock);
        let mut wanted = self.wanted_nodes(&round.sender, orders);
        self.fork.cluster.finish(savepoint, false);

        let (mut writes, mut courses, mut refusing) =
            (Writes::default(), Vec::new(), HashSet::default());
        for place in 0..self.shortages.len() {
            let own = Vec::from_iter(wanted.iter().filter(|it| it.users.contains(&place)));
            let arrivals =
                self.arrivals(&self.shortages[place].id.clone(), &own, &newcomers, orders);
            let (course, news) = orders.follow(&self.shortages[place], &arrivals, clock);
            refusing.extend(arrivals.refusing);
            writes.news.extend(news);
            courses.push(course);
        }
        orders.end_round(clock);
        writes.lifts = self.all_lifts(demand, &courses, orders);
        writes.to_spare = self.nodes_to_spare(&demand.waiting);

        wanted.retain(|it| it.users.iter().any(|user| courses[*user] == Course::Ask));
        let keepers =
            Vec::from_iter(wanted.extract_if(.., |it| matches!(it.purpose, Purpose::Keep(_))));
        let mut wanted = take_turns(wanted);
        writes.wanted_nodes = wanted.len();
        wanted.extend(keepers);
        let blockade = self.block_nodes(&wanted, &demand.markers, &round.sender, &refusing);
        (writes.to_mark, writes.to_unmark) = (blockade.to_mark, blockade.to_unmark);
        let all = wanted
            .into_iter()
            .map(|it| it.placeholder)
            .chain(blockade.occupiers);
        self.compare(all.take(MOST_PLACEHOLDERS), round, &mut writes);
        writes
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
fn take_turns(wanted: Vec<Wanted>) -> Vec<Wanted> {
    let mut turns = HashMap::<_, usize>::default();
    let mut wanted = Vec::from_iter(wanted.into_iter().map(|it| {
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
