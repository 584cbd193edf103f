//! A single pod that nodesift has turned away.

use std::sync::Arc;

use jiff::Timestamp;

use super::finding::{Assessment, Finding};
use crate::cluster::NodeId;
use crate::engine::queue::{Offers, Rank, State, Unit};
use crate::engine::state::Engine;
use crate::framework::{Cycle, Failure, Filters};
use crate::model::{Pod, Sym, WorkloadName};
use crate::planner::victims::{VictimSearch, Victims, clearing_node};
use crate::planner::{Assignment, Attempt, Plan, Ties, attempt};

impl Engine {
    pub(in crate::engine) fn assess_pod(&mut self, rank: Rank, now: Timestamp) -> Assessment {
        let (unit, may_evict) = (&self.queue[rank], self.may_plan_evictions());
        let profile = self.settings.profile_for(&unit.pod);
        let found = attempt(&mut self.cluster, profile, &unit.pod, now, |attempt| {
            assess(attempt, unit, &self.victims, may_evict, &mut self.rng)
        });
        let found = found.unwrap_or(Finding::Nothing.into());
        match &found.finding {
            Finding::Evict(plan)
                if !plan.victims.is_empty() && self.fits_after_predecessors(rank, now) =>
            {
                Finding::Later.into()
            }
            _ => found,
        }
    }

    /// A pod that is being replaced counts towards a limit until it has gone. Victims would take as long to go.
    fn fits_after_predecessors(&mut self, rank: Rank, now: Timestamp) -> bool {
        let (pod, nodes) = (&self.queue[rank].pod, self.cluster.nodes());
        let revisions = self.cluster.replicas().of(&WorkloadName::of(pod)).iter();
        let homes = revisions.flat_map(|it| it.terminating.iter().map(|(node, _)| node));
        let is_predecessor =
            |it: &&Arc<Pod>| it.controller == pod.controller && it.leaves_soon(now);
        let leaving = Vec::from_iter(
            homes
                .flat_map(|it| nodes.pods(it))
                .filter(is_predecessor)
                .cloned(),
        );
        if leaving.is_empty() {
            return false;
        }
        let mut cluster = self.cluster.transaction();
        cluster.forget_all(&leaving);
        attempt(
            &mut cluster,
            self.settings.profile_for(pod),
            pod,
            now,
            |attempt| {
                (attempt.feasible(attempt.nodes().ids().collect())).is_ok_and(|it| !it.is_empty())
            },
        )
    }
}

fn assess(
    attempt: Attempt,
    waiting: &Unit,
    victims: &Victims,
    may_evict: bool,
    rng: &mut fastrand::Rng,
) -> Result<Assessment, Failure> {
    let (nodes, pod, offers) = (attempt.nodes(), attempt.cycle().pod, &waiting.offers);
    let filters = attempt.filters();
    let mut feasible = filters.screen(nodes.ids().collect())?.feasible;
    let cluster = attempt.cycle().cluster;
    let is_typical = feasible.is_empty() && cluster.nomination(&pod.uid).is_none();
    let plan_on = |node: NodeId| Plan::new(vec![Assignment::new(&waiting.pod, nodes.name(node))]);
    let found = |finding, is_shared| {
        Ok(Assessment {
            finding,
            is_shared,
            waits_for_pods: filters.waits_for_pods(),
        })
    };
    let was_offered = |node: &NodeId| offers.includes(nodes, *node);
    let fits_somewhere = !feasible.is_empty();
    let fits = |name: &Sym| nodes.id(name).is_some_and(|node| feasible.contains(&node));
    let cleared = waiting.state().cleared();
    let fits_awaited_node = cleared.is_some_and(|held| held.iter().all(|it| fits(&it.node)))
        || offers.open_nomination().is_some_and(fits);
    let fits_unanswered_node = offers.unanswered().any(fits);
    feasible.retain(|node| offers.may_suggest(nodes, pod, *node));

    if let Some(&node) = (feasible.iter()).find(|it| waiting.can_be_woken_for(nodes, **it)) {
        return found(Finding::Fits(plan_on(node)), false);
    }
    // Room for one member is of no use unless the others have some, which kube-scheduler alone knows.
    if pod.spec.group.is_some() {
        return found(Finding::Nothing, is_typical);
    }
    if let Some(node) = attempt.choose(&feasible, &mut Ties::Random(rng))? {
        return found(Finding::Fits(plan_on(node)), false);
    }
    if fits_awaited_node
        || matches!(waiting.state(), State::SchedulerPreempts(..))
        || clearing_node(attempt, &filters, victims).is_some()
    {
        return found(Finding::Wait, false);
    }

    let give_up =
        |is_shared| match may_evict && has_stale_nomination(attempt, &filters, offers, victims) {
            true => found(Finding::Withdraw, false),
            false => found(Finding::Nothing, is_shared),
        };
    let Some(limits) = attempt.profile().preemption().filter(|_| {
        may_evict && !fits_unanswered_node && pod.spec.may_preempt && cluster.has_pods_below(pod)
    }) else {
        return give_up(is_typical);
    };
    // If kube-scheduler declines a node that fits, it knows a reason that nodesift does not.
    let trusts_itself = !fits_somewhere && !offers.has_wasted_eviction() && attempt.judges_fully();
    let is_usable = |node: &NodeId| trusts_itself || (offers.reached_filter() && was_offered(node));
    let usable = || nodes.ids().filter(is_usable).collect();
    let search = VictimSearch::new(attempt, &filters, victims);
    let mut candidate = search.search(usable(), limits, rng)?;
    if candidate.is_none() && victims.has_lapsed_refusals() {
        candidate = search.retrying_refused().search(usable(), limits, rng)?;
    }
    match candidate {
        Some(candidate) => {
            let (plan, victims) = (plan_on(candidate.node), candidate.victims);
            found(Finding::Evict(Plan { victims, ..plan }), false)
        }
        None => give_up(is_typical && trusts_itself),
    }
}

/// kube-scheduler withdraws a nomination when it finds no victims, but not when an extender turns
/// down those that it found.
fn has_stale_nomination(
    attempt: Attempt,
    filters: &Filters,
    offers: &Offers,
    victims: &Victims,
) -> bool {
    let (nodes, Cycle { cluster, pod, .. }) = (attempt.nodes(), attempt.cycle());
    let nominated =
        (cluster.pod(&pod.uid)).and_then(|known| nodes.id(known.status.nominated_node.as_ref()?));
    nominated.is_some_and(|node| {
        let leaving = nodes.pods(node).iter().filter(|it| victims.is_leaving(it));
        let leaving: Vec<_> = leaving.cloned().collect();
        let was_declined = leaving.is_empty() && offers.has_tried(nodes, node);
        was_declined || !filters.fits(node, &leaving)
    })
}
