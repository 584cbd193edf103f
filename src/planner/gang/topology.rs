//! Choosing a gang's domains: the tightest one that holds it, or else as few as will do.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::fill::{Filling, Manner, Member, by_shape, without_claims};
use super::{Gang, GangPlanner};
use crate::cluster::{Cluster, NodeId, Nodes};
use crate::model::{Sym, TermKind};
use crate::planner::Assignment;

/// A small gang of several shapes that fits in neither usual way is tried in this many other orders.
const SHUFFLES: usize = 24;
const MAX_SHUFFLED: usize = 32;
/// The pods that a node may have, as a rule.
const MAX_ROOM_OF_NODE: usize = 128;

/// How many members of the commonest shape each node has room for.
#[derive(Clone)]
pub(super) struct Capacity {
    /// `None` takes every member to need as much as those.
    shape: Option<usize>,
    /// Never too low, so a domain that is short by this need not be tried.
    at_most: Vec<usize>,
    /// With no room where a member's volumes or devices cannot be had.
    pub(super) likely: Vec<usize>,
}

impl Capacity {
    pub(super) fn members(&self, members: &[Member]) -> usize {
        let counts = |it: &&Member| self.shape.is_none_or(|shape| shape == it.shape);
        members.iter().filter(counts).count()
    }
}

pub(super) fn total(by_node: &[usize], nodes: &[NodeId]) -> usize {
    nodes.iter().map(|node| by_node[node.index()]).sum()
}

/// The nodes that agree in each of `labels`, since two blocks may each have a rack of one name.
/// Those that lack the first label are left out.
pub(super) fn domains(table: &Nodes, labels: &[Sym], nodes: &[NodeId]) -> Vec<Vec<NodeId>> {
    let topologies: Vec<_> = labels.iter().map(|label| table.topology(label)).collect();
    let mut domains = BTreeMap::<Vec<_>, Vec<_>>::new();
    for &node in nodes {
        let values: Vec<_> = topologies.iter().map(|it| it.domain(node)).collect();
        if values.first() != Some(&None) {
            domains.entry(values).or_default().push(node);
        }
    }
    domains.into_values().collect()
}

/// The required domain is the one that most of the gang is in already, if any of it is placed.
pub(super) fn keep_to_own_domain(table: &Nodes, gang: &Gang, nodes: &mut Vec<NodeId>) {
    let Some(label) = &gang.required else {
        return;
    };
    let (topology, mut members) = (table.topology(label), BTreeMap::<_, usize>::new());
    for domain in (gang.anchors.iter()).filter_map(|name| topology.domain(table.id(name)?)) {
        *members.entry(domain).or_default() += 1;
    }
    let own = members.into_iter().max_by_key(|(_, count)| *count);
    let is_own = |domain| own.is_none_or(|(own, _)| own == domain);
    nodes.retain(|node| topology.domain(*node).is_some_and(is_own));
}

impl Gang {
    /// Whether the node is within its required domain.
    pub fn may_use(&self, table: &Nodes, node: &str) -> bool {
        let mut nodes = Vec::from_iter(table.id(node));
        keep_to_own_domain(table, self, &mut nodes);
        !nodes.is_empty()
    }
}

impl GangPlanner<'_> {
    pub(super) fn arrange(&mut self, cluster: &mut Cluster) -> Option<Vec<Assignment>> {
        let (levels, nodes, needed) = (self.levels(cluster), self.nodes.clone(), self.gang.needed);
        if levels.is_empty() {
            return self.fill_any_way(cluster, &nodes, needed);
        }
        let table = cluster.nodes();
        let anchors = Vec::from_iter(self.gang.anchors.iter().filter_map(|name| table.id(name)));
        let is_pinned =
            |label| (anchors.iter()).any(|it| table.topology(label).domain(*it).is_some());
        if !anchors.is_empty() && self.gang.required.as_ref().is_none_or(is_pinned) {
            let room = self.room(cluster);
            let near = self.fill_near(&mut cluster.transaction(), &anchors, &levels, &room);
            return Some(near)
                .filter(|assignments| assignments.len() >= needed)
                .or_else(|| self.fill_any_way(cluster, &nodes, needed));
        }
        let (room, all) = (self.room(cluster), self.members.len());
        let whole = self.choose_domains(cluster, &levels, &room, all);
        whole.or_else(|| {
            (needed < all).then(|| self.choose_domains(cluster, &levels, &room, needed))?
        })
    }

    /// Narrow to wide. Members that must be near each other by pod affinity need a domain that
    /// holds them all, though the first of them would fit anywhere.
    pub(super) fn affinity_levels(&self, cluster: &Cluster) -> Vec<Sym> {
        let shapes = || by_shape(&self.members).map(|like| &like[0].pod);
        let terms = shapes()
            .flat_map(|pod| &pod.spec.pod_affinity)
            .filter(|term| term.kind == TermKind::Affinity);
        let mutual = terms.filter(|term| shapes().any(|pod| term.selector.matches(&pod.labels)));
        let mut implied =
            Vec::from_iter(BTreeSet::from_iter(mutual.map(|term| &term.topology_key)));
        implied.sort_by_key(|label| Reverse(cluster.nodes().topology(label).values().len()));
        implied.into_iter().cloned().collect()
    }

    /// Narrow to wide.
    pub(super) fn levels(&self, cluster: &Cluster) -> Vec<Sym> {
        let mut levels: Vec<Sym> = Vec::new();
        for label in (self.gang.preferred.iter()).chain(&self.affinity_levels(cluster)) {
            if !levels.contains(label) && self.gang.required.as_ref() != Some(label) {
                levels.push(label.clone());
            }
        }
        levels.extend(self.gang.required.clone());
        levels
    }

    /// False only if the gang cannot fit. It costs a small part of a plan.
    pub fn may_fit(&mut self, cluster: &mut Cluster) -> bool {
        let nodes = &self.nodes;
        let spare = self.members.len().saturating_sub(self.gang.needed);
        let topology = (self.gang.required.as_ref()).map(|label| cluster.nodes().topology(label));
        by_shape(&self.members).all(|like| {
            let least = like.len().saturating_sub(spare);
            let plain = std::sync::Arc::new(without_claims(&like[0].pod));
            let copies = vec![plain.clone(); least];
            let mut totals = vec![0; topology.as_ref().map_or(1, |it| it.values().len())];
            self.filler
                .attempt(cluster, &plain, 2 * nodes.len(), |attempt| {
                    let filters = attempt.filters();
                    nodes.iter().any(|node| {
                        let domain = topology.as_ref().and_then(|it| it.domain(*node));
                        let total = &mut totals[domain.unwrap_or_default()];
                        *total += filters.room_for(*node, &copies);
                        *total >= least
                    })
                })
        })
    }

    pub(super) fn room(&mut self, cluster: &mut Cluster) -> Capacity {
        let mut at_most = vec![0; cluster.nodes().id_limit()];
        let Some([sample, ..]) = by_shape(&self.members).rev().max_by_key(|like| like.len()) else {
            return Capacity {
                shape: None,
                likely: at_most.clone(),
                at_most,
            };
        };
        let plain = std::sync::Arc::new(without_claims(&sample.pod));
        let nodes = &self.nodes;
        let copies = vec![plain.clone(); self.members.len().max(MAX_ROOM_OF_NODE)];
        self.filler
            .attempt(cluster, &plain, 8 * nodes.len(), |attempt| {
                let filters = attempt.filters();
                for node in nodes.iter() {
                    at_most[node.index()] = filters.room_for(*node, &copies);
                }
            });
        let mut likely = vec![0; at_most.len()];
        self.filler
            .attempt(cluster, &sample.pod, nodes.len(), |attempt| {
                let filters = attempt.filters();
                let open = nodes.iter().filter(|node| {
                    at_most[node.index()] > 0 && filters.room_for(**node, &copies[..1]) > 0
                });
                open.for_each(|node| likely[node.index()] = at_most[node.index()]);
            });
        Capacity {
            shape: Some(sample.shape),
            at_most,
            likely,
        }
    }

    /// The narrowest level at which one domain holds `target` members.
    fn choose_domains(
        &mut self,
        cluster: &mut Cluster,
        levels: &[Sym],
        room: &Capacity,
        target: usize,
    ) -> Option<Vec<Assignment>> {
        let least = room
            .members(&self.members)
            .saturating_sub(self.members.len() - target);
        // The members that are left over, or yet to be created, must join the others later.
        let wants_spare = target < self.members.len().max(self.gang.missing);
        for level in 0..levels.len() {
            self.filler.work += self.nodes.len();
            let mut domains = domains(cluster.nodes(), &levels[level..], &self.nodes);
            domains.retain(|nodes| total(&room.at_most, nodes) >= least);
            domains.sort_by_cached_key(|nodes| {
                let likely = total(&room.likely, nodes) as i64;
                let order = if wants_spare { -likely } else { likely };
                (likely < least as i64, order)
            });
            let found = domains
                .iter()
                .find_map(|nodes| self.fill_domain(cluster, nodes, &levels[..level], room, target));
            if found.is_some() {
                return found;
            }
        }
        let nodes = self.nodes.clone();
        let may_split = self.gang.required.is_none() && total(&room.at_most, &nodes) >= least;
        may_split.then(|| self.fill_domain(cluster, &nodes, levels, room, target))?
    }

    fn fill_domain(
        &mut self,
        cluster: &mut Cluster,
        nodes: &[NodeId],
        narrower: &[Sym],
        room: &Capacity,
        target: usize,
    ) -> Option<Vec<Assignment>> {
        // A launcher may fit beside the workers, or take the place of one.
        let of_all = self.is_mixed().then(|| Capacity {
            shape: None,
            ..room.clone()
        });
        let rooms = [room]
            .into_iter()
            .chain(&of_all)
            .filter(|_| !narrower.is_empty());
        let splits = rooms.filter_map(|room| {
            let mut filling = Filling::new(&self.members);
            self.split(
                &mut cluster.transaction(),
                nodes,
                narrower,
                room,
                &mut filling,
            );
            let (assignments, table) = (filling.assignments, cluster.nodes());
            let used = Vec::from_iter(assignments.iter().filter_map(|it| table.id(&it.node)));
            let wide_first = (0..narrower.len()).rev();
            let counts: Vec<_> = wide_first
                .map(|level| domains(cluster.nodes(), &narrower[level..], &used).len())
                .collect();
            (assignments.len() >= target).then_some((counts, assignments))
        });
        let fewest = splits
            .min_by(|a, b| a.0.cmp(&b.0))
            .map(|(_, assignments)| assignments);
        fewest.or_else(|| self.fill_any_way(cluster, nodes, target))
    }

    pub(super) fn is_mixed(&self) -> bool {
        self.members.last().is_some_and(|it| it.shape > 0)
    }

    /// At each level, fills the roomiest domains until the tightest one holds the rest. Members go
    /// in the order of their ranks, so neighbours share a domain.
    fn split(
        &mut self,
        cluster: &mut Cluster,
        nodes: &[NodeId],
        levels: &[Sym],
        room: &Capacity,
        filling: &mut Filling,
    ) {
        let Some((widest, narrower)) = levels.split_last() else {
            return self.filler.fill(cluster, filling, nodes, Manner::BestScore);
        };
        let topology = cluster.nodes().topology(widest);
        let domains = domains(cluster.nodes(), std::slice::from_ref(widest), nodes).into_iter();
        let mut domains: Vec<_> = domains
            .map(|nodes| (total(&room.likely, &nodes), nodes))
            .collect();
        domains.sort_by_key(|(room, _)| *room);
        while !filling.left.is_empty() && !domains.is_empty() {
            let wanted = room.members(&filling.left);
            let tightest = domains.partition_point(|(room, _)| *room < wanted);
            let (_, nodes) = domains.remove(tightest.min(domains.len() - 1));
            self.split(cluster, &nodes, narrower, room, filling);
        }
        let is_unlabelled = |node: &NodeId| topology.domain(*node).is_none();
        let unlabelled = Vec::from_iter(nodes.iter().copied().filter(is_unlabelled));
        if !filling.left.is_empty() && !unlabelled.is_empty() {
            self.split(cluster, &unlabelled, narrower, room, filling);
        }
    }

    /// In the domains that the gang has already, narrow to wide, and then anywhere.
    fn fill_near(
        &mut self,
        cluster: &mut Cluster,
        anchors: &[NodeId],
        levels: &[Sym],
        room: &Capacity,
    ) -> Vec<Assignment> {
        let mut filling = Filling::new(&self.members);
        for level in 0..=levels.len() {
            let topology = |label| cluster.nodes().topology(label);
            let topologies = Vec::from_iter(levels[level..].iter().map(topology));
            let values =
                |node: &NodeId| Vec::from_iter(topologies.iter().map(|it| it.domain(*node)));
            let own: BTreeSet<_> = anchors.iter().map(values).collect();
            let mut near = self.nodes.clone();
            near.retain(|it| own.contains(&values(it)));
            self.split(cluster, &near, &levels[..level], room, &mut filling);
        }
        filling.assignments
    }

    /// By the profile's scores, and failing that in any way that fits.
    pub(super) fn fill_any_way(
        &mut self,
        cluster: &mut Cluster,
        nodes: &[NodeId],
        target: usize,
    ) -> Option<Vec<Assignment>> {
        let rounds = match (self.is_mixed(), self.members.len()) {
            (false, _) => 1,
            (true, ..=MAX_SHUFFLED) => 2 + SHUFFLES,
            (true, _) => 2,
        };
        let (mut nodes, mut rng) = (nodes.to_vec(), fastrand::Rng::with_seed(0));
        for round in 0..rounds {
            let mut filling = Filling::new(&self.members);
            if round > 1 {
                rng.shuffle(&mut filling.left);
                rng.shuffle(&mut nodes);
            }
            let manner = match round {
                0 => Manner::BestScore,
                _ => Manner::FirstFit,
            };
            self.filler
                .fill(&mut cluster.transaction(), &mut filling, &nodes, manner);
            let assignments = filling.assignments;
            if assignments.len() >= target {
                return Some(assignments);
            }
            // Another order seldom gains more than a few.
            if assignments.len() + 2 + target / 4 < target {
                break;
            }
        }
        None
    }
}
