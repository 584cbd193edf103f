//! Working out what would get an unschedulable pod a node.

use super::unschedulable::{Offers, State, UnschedulablePod};
use crate::cluster::NodeId;
use crate::framework::{Cycle, Failure, Filters};
use crate::model::Sym;
use crate::planner::victims::Victims;
use crate::planner::victims::{Candidate, VictimSearch, clearing_node};
use crate::planner::{Attempt, Ties};

pub(super) enum Plan {
    /// Nothing would help until something changes.
    Nothing,
    /// Room is being freed for the pod, or kube-scheduler has yet to try a node that fits.
    Wait,
    /// As `Nothing`, but the pod's status still holds room on a node that it will not get.
    Withdraw,
    Wake(Sym),
    Nominate(Sym),
    Evict(Candidate),
}

pub(super) struct Assessment {
    pub plan: Plan,
    /// Whether the plan is `Nothing` for every like pod too, whatever it was offered.
    pub is_shared: bool,
    /// See `Filter::waits_for_pods`.
    pub waits_for_pods: bool,
}

impl Assessment {
    /// For a pod that a plugin cannot judge.
    pub const FAILED: Self = Self {
        plan: Plan::Nothing,
        is_shared: false,
        waits_for_pods: true,
    };
}

pub(super) fn assess(
    attempt: Attempt,
    waiting: &UnschedulablePod,
    victims: &Victims,
    may_evict: bool,
    rng: &mut fastrand::Rng,
) -> Result<Assessment, Failure> {
    let (nodes, pod, offers) = (attempt.nodes(), attempt.cycle().pod, waiting.offers());
    let filters = attempt.filters()?;
    let mut feasible = filters.screen(nodes.ids().collect())?.feasible;
    let cluster = attempt.cycle().cluster;
    let is_typical = feasible.is_empty() && cluster.nomination(&pod.uid).is_none();
    let found = |plan, is_shared| {
        Ok(Assessment {
            plan,
            is_shared,
            waits_for_pods: filters.waits_for_pods(),
        })
    };
    let was_offered = |node: &NodeId| offers.includes(nodes, *node);
    let fits_somewhere = !feasible.is_empty();
    let fits = |name: &Sym| nodes.id(name).is_some_and(|node| feasible.contains(&node));
    let fits_awaited_node = waiting.state().cleared_node().is_some_and(fits)
        || offers.open_nomination().is_some_and(fits);
    let fits_unanswered_node = offers.unanswered().any(fits);
    feasible.retain(|node| offers.may_suggest(nodes, pod, *node));

    // A wake-up is enough for a node that will be offered again, unless one went unanswered.
    let can_wake = offers.reached_filter()
        && matches!(
            waiting.state(),
            State::Waiting | State::SchedulerPreempts { .. }
        );
    if let Some(&node) = feasible.iter().find(|node| can_wake && was_offered(node)) {
        return found(Plan::Wake(nodes.name(node).clone()), false);
    }
    // Room for one member is of no use unless the others have some, which kube-scheduler alone knows.
    if pod.spec.group.is_some() {
        return found(Plan::Nothing, is_typical);
    }
    if let Some(node) = attempt.choose(&feasible, &mut Ties::Random(rng))? {
        return found(Plan::Nominate(nodes.name(node).clone()), false);
    }
    if fits_awaited_node
        || matches!(waiting.state(), State::SchedulerPreempts { .. })
        || clearing_node(attempt, &filters, victims).is_some()
    {
        return found(Plan::Wait, false);
    }

    let give_up =
        |is_shared| match may_evict && has_stale_nomination(attempt, &filters, offers, victims) {
            true => found(Plan::Withdraw, false),
            false => found(Plan::Nothing, is_shared),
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
        Some(candidate) => found(Plan::Evict(candidate), false),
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
