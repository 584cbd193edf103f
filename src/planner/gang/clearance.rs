//! Finding the pods that have to go before a gang fits.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::sync::Arc;

use foldhash::HashSet;

use super::GangPlanner;
use super::fill::{Filler, Filling, Manner, Member, by_shape};
use super::topology::domains;
use crate::cluster::{Cluster, NodeId};
use crate::framework::Filters;
use crate::model::{Pod, Uid};
use crate::planner::Attempt;
use crate::planner::plan::victim_units;
use crate::planner::victims::{
    Candidate, Cost, Evictor, Staying, VictimSearch, Victims, fails_a_job, victim_weight,
};
use crate::planner::{Assignment, Plan};

/// What the search for one node's victims costs, counted in nodes.
const SEARCH_WORK: usize = 50;
const MAX_REPRIEVE_WORK: usize = 5_000_000;
const MAX_EMPTIED_NODES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way<'a> {
    Eviction,
    /// Also of the pods that the API server refused to delete a while ago.
    RetriedEviction,
    /// The pods end by themselves, whatever their priority.
    Waiting(&'a Staying),
    /// They are among these, and are moved to other nodes.
    Moving(&'a HashSet<Uid>),
}

impl<'a> Way<'a> {
    fn is_eviction(self) -> bool {
        matches!(self, Self::Eviction | Self::RetriedEviction)
    }

    fn is_waiting(self) -> bool {
        matches!(self, Self::Waiting(_))
    }

    fn search(
        self,
        attempt: Attempt<'a>,
        filters: &'a Filters<'a>,
        chosen: &'a Victims,
    ) -> VictimSearch<'a> {
        match self {
            Self::Eviction => VictimSearch::new(attempt, filters, chosen),
            Self::RetriedEviction => VictimSearch::new(attempt, filters, chosen).retrying_refused(),
            Self::Waiting(staying) => VictimSearch::new(attempt, filters, chosen).patient(staying),
            Self::Moving(movable) => VictimSearch::new(attempt, filters, chosen).among(movable),
        }
    }
}

impl Plan {
    fn cost(&self, cluster: &Cluster, way: Way) -> impl Ord + use<> {
        let priorities = || self.victims.iter().map(|it| victim_weight(it));
        let harm = (
            self.budget_violations,
            priorities().max(),
            fails_a_job(cluster, &self.victims),
            priorities().sum::<i64>(),
        );
        (way.is_eviction().then_some(harm), self.victims.len())
    }
}

/// The nodes for one shape, by what their victims cost when each was last looked at.
#[derive(Default)]
struct CheapestNodes {
    /// Counts only the victims on the node, since a gang that goes frees other nodes too.
    is_local: bool,
    shape: Option<usize>,
    nodes: BinaryHeap<Reverse<(Cost, NodeId)>>,
}

impl CheapestNodes {
    fn cheapest(
        &mut self,
        attempt: Attempt,
        member: &Member,
        nodes: &[NodeId],
        chosen: &Victims,
        way: Way,
    ) -> Option<Candidate> {
        let filters = attempt.filters();
        let search = way.search(attempt, &filters, chosen);
        let cost = |candidate: &Candidate| {
            let name = Some(attempt.nodes().name(candidate.node));
            let counts = |it: &&Arc<Pod>| !self.is_local || it.node_name.as_ref() == name;
            search.cost(&Candidate {
                victims: candidate.victims.iter().filter(counts).cloned().collect(),
                ..*candidate
            })
        };
        // Members with volumes of their own may each reach other nodes.
        if self.shape.replace(member.shape) != Some(member.shape)
            || self.nodes.is_empty()
            || !member.pod.spec.volumes.is_empty()
        {
            let candidates = nodes.iter().filter_map(|node| search.on_node(*node, &[]));
            self.nodes = candidates.map(|it| Reverse((cost(&it), it.node))).collect();
        }
        while let Some(Reverse((known, node))) = self.nodes.pop() {
            let Some(candidate) = search.on_node(node, &[]) else {
                continue;
            };
            let cost = cost(&candidate);
            self.nodes.push(Reverse((cost, node)));
            if cost <= known {
                return Some(candidate);
            }
        }
        None
    }
}

impl GangPlanner<'_> {
    /// Whether each member may preempt, and would be given any node that it fits on here.
    pub fn may_evict(&mut self, cluster: &mut Cluster) -> bool {
        let mut shapes = by_shape(&self.members).map(|like| &like[0].pod);
        self.filler.profile.preemption().is_some()
            && (self.members.iter()).any(|it| cluster.has_pods_below(&it.pod))
            && shapes.all(|pod| {
                pod.spec.may_preempt && self.filler.attempt(cluster, pod, 0, |it| it.judges_fully())
            })
    }

    /// Whether the gang fits once these pods have gone.
    pub fn fits_without<'p>(
        &mut self,
        cluster: &mut Cluster,
        gone: impl Iterator<Item = &'p Arc<Pod>>,
    ) -> Option<Vec<Assignment>> {
        let mut cluster = cluster.transaction();
        self.drop_own_nominations(&mut cluster);
        gone.for_each(|pod| cluster.forget(&pod.uid));
        self.arrange(&mut cluster)
    }

    /// `None` if the gang would not start whoever went.
    pub fn clear(&mut self, cluster: &mut Cluster, chosen: &Victims, way: Way) -> Option<Plan> {
        let held = self
            .gang
            .waiting
            .iter()
            .filter_map(|it| cluster.nodes().id(cluster.nomination(&it.uid)?));
        let held = BTreeSet::from_iter(held);
        let mut cluster = cluster.transaction();
        self.drop_own_nominations(&mut cluster);
        if let Some(whole) = self.gang.with_followers() {
            let Filler { profile, now, .. } = self.filler;
            let mut planner =
                GangPlanner::new(&mut cluster, profile, &whole, self.nodes.clone(), now);
            let could_start = planner.clear(&mut cluster, chosen, way);
            self.filler.work += planner.work();
            could_start?;
        }
        let leaving = chosen.preempted(&cluster);
        cluster.forget_all(&leaving);
        if !leaving.is_empty()
            && let Some(assignments) = self.arrange_preferring(&mut cluster, &held)
        {
            return Some(Plan::new(assignments));
        }
        let mut labels = self.affinity_levels(&cluster);
        let scopes = labels.len();
        labels.extend(self.gang.required.clone());
        let mut best = (0..=scopes).find_map(|level| {
            let domains = domains(cluster.nodes(), &labels[level..], &self.nodes);
            let cleared = domains
                .iter()
                .filter_map(|nodes| self.clear_domain(&mut cluster, nodes, chosen, way));
            Vec::from_iter(cleared)
                .into_iter()
                .min_by_key(|it| it.cost(&cluster, way))
        })?;
        if !way.is_waiting() {
            // The plan that will be made once they have gone.
            best.assignments = self.fits_without(&mut cluster, best.victims.iter())?;
        }
        Some(best)
    }

    /// A gang stays on the nodes that it has cleared. Room that another's victims are to leave may never come.
    fn arrange_preferring(
        &mut self,
        cluster: &mut Cluster,
        held: &BTreeSet<NodeId>,
    ) -> Option<Vec<Assignment>> {
        let own = Vec::from_iter(self.nodes.iter().copied().filter(|it| held.contains(it)));
        if own.is_empty() {
            return self.arrange(cluster);
        }
        let all = std::mem::replace(&mut self.nodes, own);
        let on_own = self.arrange(&mut cluster.transaction());
        self.nodes = all;
        on_own.or_else(|| self.arrange(cluster))
    }

    /// Whether some victims of an earlier plan could stay, if members used room that is free now.
    pub fn can_spare_any(&mut self, cluster: &mut Cluster, plan: &Plan) -> bool {
        let mut cluster = cluster.transaction();
        self.drop_own_nominations(&mut cluster);
        // A victim's gang may free nodes in other domains than the planned one.
        let planned = plan.assignments.first().map(|it| &it.node);
        let names = (plan.victims.iter().filter_map(|it| it.node_name.as_ref())).chain(planned);
        let touched = BTreeSet::from_iter(names.filter_map(|it| cluster.nodes().id(it)));
        let mut domains = domains(cluster.nodes(), self.gang.required.as_slice(), &self.nodes);
        domains.retain(|nodes| nodes.iter().any(|it| touched.contains(it)));
        domains.iter().any(|nodes| {
            let mut wider = plan.clone();
            self.reprieve(&mut cluster.transaction(), nodes, &mut wider);
            wider.victims.len() < plan.victims.len()
        })
    }

    fn clear_domain(
        &mut self,
        cluster: &mut Cluster,
        nodes: &[NodeId],
        chosen: &Victims,
        way: Way,
    ) -> Option<Plan> {
        let has_gangs = way.is_eviction() && cluster.gangs().placed.gangs().next().is_some();
        let rankings = [false]
            .into_iter()
            .chain(has_gangs.then_some(true))
            .map(|is_local| CheapestNodes {
                is_local,
                ..CheapestNodes::default()
            });
        let tried = rankings.map_while(|ranking| {
            let mut found = self.clear_in_turn(cluster, nodes, ranking, chosen, way)?;
            if !way.is_waiting() {
                self.reprieve(&mut cluster.transaction(), nodes, &mut found);
            }
            Some(found)
        });
        let best = Vec::from_iter(tried)
            .into_iter()
            .min_by_key(|it| it.cost(cluster, way));
        best.or_else(|| self.clear_at_once(cluster, nodes, chosen, way))
    }

    /// Members of several sizes may fit only if they are packed on emptied nodes.
    fn clear_at_once(
        &mut self,
        cluster: &mut Cluster,
        nodes: &[NodeId],
        chosen: &Victims,
        way: Way,
    ) -> Option<Plan> {
        let is_worth_it = self.is_mixed() && nodes.len() <= MAX_EMPTIED_NODES;
        let members = self.members.iter().filter(|_| is_worth_it);
        let pod = members.min_by_key(|it| it.pod.spec.priority)?.pod.clone();
        let all = |it: Attempt| way.search(it, &it.filters(), chosen).all_on(nodes);
        let victims = self
            .filler
            .attempt(cluster, &pod, SEARCH_WORK * nodes.len(), all);
        let mut emptied = cluster.transaction();
        emptied.forget_all(&victims);
        let assignments = self.fill_any_way(&mut emptied, nodes, self.gang.worth_clearing_for())?;
        drop(emptied);
        let mut found = Plan {
            victims,
            budget_violations: 0,
            assignments,
        };
        let is_least = self.reprieve(&mut cluster.transaction(), nodes, &mut found);
        found.budget_violations = self.filler.attempt(cluster, &pod, 0, |attempt| {
            let filters = attempt.filters();
            let search = way.search(attempt, &filters, chosen);
            (way.is_waiting() || (is_least && search.may_evict(&found.victims)))
                .then(|| search.violations(&found.victims))
        })?;
        Some(found)
    }

    /// Takes the cheapest victims for one member after another.
    fn clear_in_turn(
        &mut self,
        cluster: &mut Cluster,
        nodes: &[NodeId],
        mut ranking: CheapestNodes,
        chosen: &Victims,
        way: Way,
    ) -> Option<Plan> {
        let (cluster, mut chosen) = (&mut *cluster.transaction(), chosen.clone());
        let (mut filling, mut found) = (Filling::new(&self.members), Plan::default());
        self.filler
            .fill(cluster, &mut filling, nodes, Manner::BestScore);
        let (target, now) = (self.gang.worth_clearing_for(), self.filler.now);
        while filling.assignments.len() < target {
            if filling.assignments.len() + filling.left.len() < target || self.filler.is_spent() {
                return None;
            }
            let member = filling.left.first()?.clone();
            let ranks_anew =
                ranking.shape != Some(member.shape) || !member.pod.spec.volumes.is_empty();
            let work = SEARCH_WORK * if ranks_anew { nodes.len() } else { 2 };
            let candidate = self.filler.attempt(cluster, &member.pod, work, |it| {
                ranking.cheapest(it, &member, nodes, &chosen, way)
            });
            let Some(candidate) = candidate else {
                filling.left.retain(|other| other.shape != member.shape);
                continue;
            };
            let victims = candidate.victims;
            // This debits their budgets for the next search.
            chosen.record(cluster, &member.pod.uid, Evictor::Nodesift, &victims, now);
            let node_of = |it: &Arc<Pod>| Some(cluster.placed(&it.uid)?.1);
            let freed = BTreeSet::from_iter(victims.iter().filter_map(node_of));
            let freed = Vec::from_iter(nodes.iter().copied().filter(|it| freed.contains(it)));
            cluster.forget_all(&victims);
            found.victims.extend(victims);
            found.budget_violations += candidate.violations;
            // One more member in place may open free nodes to the next, by spread or affinity.
            let spec = &member.pod.spec;
            let open = if spec.spread.is_empty() && spec.pod_affinity.is_empty() {
                &freed
            } else {
                nodes
            };
            self.filler
                .fill(cluster, &mut filling, open, Manner::BestScore);
        }
        found.assignments = filling.assignments;
        Some(found)
    }

    /// A later victim, above all a gang, may free enough for an earlier one to stay. Says whether
    /// there was time to try each.
    fn reprieve(&mut self, cluster: &mut Cluster, domain: &[NodeId], found: &mut Plan) -> bool {
        let names = (found.assignments.iter().map(|assignment| &assignment.node))
            .chain(found.victims.iter().filter_map(|it| it.node_name.as_ref()));
        let mut touched: BTreeSet<_> = names.filter_map(|name| cluster.nodes().id(name)).collect();
        let units = victim_units(cluster, &found.victims, self.filler.profile);
        cluster.forget_all(&std::mem::take(&mut found.victims));
        // Other nodes may be open by now, as when a victim counted towards a limit of their zone.
        let others = Vec::from_iter(domain.iter().copied().filter(|it| !touched.contains(it)));
        let mut opened = Filling::new(&self.members);
        self.filler.fill(
            &mut cluster.transaction(),
            &mut opened,
            &others,
            Manner::FirstFit,
        );
        touched.extend((opened.assignments.iter()).filter_map(|it| cluster.nodes().id(&it.node)));
        let nodes = Vec::from_iter(domain.iter().copied().filter(|it| touched.contains(it)));
        let target = self.gang.worth_clearing_for();
        let limit = self.filler.work + MAX_REPRIEVE_WORK;
        for pods in units {
            let mut cluster = cluster.transaction();
            pods.iter().for_each(|pod| cluster.assume(pod.clone()));
            let assignments =
                (self.filler.work < limit).then(|| self.fill_any_way(&mut cluster, &nodes, target));
            match assignments.flatten() {
                Some(assignments) => {
                    found.assignments = assignments;
                    cluster.commit();
                }
                None => found.victims.extend(pods),
            }
        }
        self.filler.work < limit
    }
}
