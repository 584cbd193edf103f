//! Adjusting kube-scheduler's lists of victims to nodesift's own rules.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::cluster::NodeId;
use crate::engine::queue::Unit;
use crate::framework::{Cycle, Failure, Filters, PreemptionLimits, Profile};
use crate::model::{Feature, Pod, Uid};
use crate::planner::Attempt;
use crate::planner::victims::{Candidate, VictimSearch, Victims, clearing_node};
use crate::plugins::DYNAMIC_RESOURCES;

/// Each victim that a guard judges is read afresh. With more, the answer is the best node alone.
const MAX_GUARDED_VICTIMS: usize = 4;
/// kube-scheduler proposes no more than these on up to 1,000 nodes.
const MAX_JUDGED_PROPOSALS: usize = 100;

/// A node, and the pods that would have to leave it.
#[derive(Clone, Debug)]
pub struct Proposal {
    pub node: String,
    pub victims: Vec<Victim>,
    pub violations: usize,
}

#[derive(Clone, Debug)]
pub struct Victim {
    pub uid: Uid,
    /// Where the request holds whole pods.
    pub pod: Option<Arc<Pod>>,
}

/// A candidate, with the proposed victims that the cache does not have on that node.
pub(super) struct Adjusted {
    pub candidate: Candidate,
    pub unseen: Vec<Victim>,
}

/// Here an eviction frees no device. If kube-scheduler proposes a node that lacks some, it knows
/// better, and its victims are judged by this profile, which has the other filters.
fn leaving_devices_to_scheduler(attempt: Attempt, proposals: &[Proposal]) -> Option<Profile> {
    if !attempt.cycle().has(Feature::MayPreemptForDevices) {
        return None;
    }
    let filters = attempt.filters();
    let mut nodes = proposals
        .iter()
        .filter_map(|it| attempt.nodes().id(&it.node));
    let lacks_devices = !filters.rejects_pod()
        && nodes.any(|node| {
            filters
                .all_failing(node)
                .any(|(name, ..)| name == DYNAMIC_RESOURCES)
        });
    lacks_devices.then(|| (attempt.profile()).keeping_filters(|it| it.name != DYNAMIC_RESOURCES))
}

/// Also says whether the answer is one node whose victims must be followed.
pub(super) fn adjust_victims(
    attempt: Attempt,
    proposals: &[Proposal],
    waiting: Option<&Unit>,
    chosen: &Victims,
    is_live: bool,
    rng: &mut fastrand::Rng,
) -> Result<(Vec<Adjusted>, bool), Failure> {
    let (cycle, nodes) = (attempt.cycle(), attempt.nodes());
    let without_devices = leaving_devices_to_scheduler(attempt, proposals);
    let attempt = without_devices
        .as_ref()
        .map_or(attempt, |it| attempt.under(it));
    let filters = attempt.filters();
    let judges_fully =
        attempt.judges_fully() && cycle.pod.spec.group.is_none() && without_devices.is_none();
    let all_nodes = || nodes.ids().collect::<Vec<_>>();
    let fits_outside_sample = match waiting {
        Some(waiting) if judges_fully && waiting.was_rejected_by_filter() => {
            let feasible = filters.screen(all_nodes())?.feasible;
            feasible
                .iter()
                .any(|node| !waiting.offers.has_tried(nodes, *node))
        }
        _ => false,
    };
    if !cycle.pod.spec.may_preempt
        || fits_outside_sample
        || clearing_node(attempt, &filters, chosen).is_some()
    {
        return Ok((Vec::new(), false));
    }

    let evicts_itself = judges_fully && attempt.profile().preemption().is_some();
    let mut victim_search = VictimSearch::new(attempt, &filters, chosen);
    let mut adjust_with = |victim_search: &VictimSearch| {
        let adjuster = Adjuster {
            cycle,
            filters: &filters,
            victim_search,
            judges_fully,
        };
        let mut adjusted = adjuster.adjust_cheapest(proposals).unwrap_or_else(|| {
            proposals
                .iter()
                .filter_map(|it| adjuster.adjust(it))
                .collect()
        });
        // With a proposed node that needs no victim, or an unseen one, the cache or the proposal is stale.
        if adjusted.is_empty()
            && judges_fully
            && !proposals.iter().any(|it| adjuster.fits_as_it_is(it))
        {
            let limits = (attempt.profile().preemption()).unwrap_or(PreemptionLimits::DEFAULT);
            let best = victim_search.search(all_nodes(), limits, rng)?;
            adjusted.extend(best.map(|candidate| Adjusted {
                candidate,
                unseen: Vec::new(),
            }));
        }
        Ok::<_, Failure>(adjusted)
    };
    let mut adjusted = adjust_with(&victim_search)?;
    // Nobody else would ever try a refused victim again.
    if adjusted.is_empty() && !evicts_itself && chosen.has_lapsed_refusals() {
        victim_search = victim_search.retrying_refused();
        adjusted = adjust_with(&victim_search)?;
    }
    // The members of the gangs that go whole, also those that are already chosen for an eviction,
    // which may yet be called off.
    let members_to_go = |it: &Adjusted| {
        let victims = &it.candidate.victims;
        let running = victims.iter().filter(|it| !it.status.terminating);
        let gangs =
            running.filter_map(|it| it.gang().filter(|_| attempt.profile().evicts_gangs_whole));
        let whole = (BTreeSet::from_iter(gangs).into_iter())
            .filter(|id| !victim_search.takes_only_surplus(id, victims));
        let members = |id| cycle.cluster.gangs().placed.of(id);
        let running = |id| Vec::from_iter(members(id).filter(|it| !it.status.terminating));
        Vec::from_iter(whole.map(running))
    };
    // kube-scheduler fails on victims of other nodes, so such a gang is nodesift's to evict.
    let spans_nodes = |it: &Adjusted| {
        let members = members_to_go(it).into_iter().flatten();
        (it.candidate.victims.iter().chain(members))
            .any(|pod| pod.node_name.as_ref() != Some(nodes.name(it.candidate.node)))
    };
    // So is a gang on one node: without a dry run, a refused delete would leave part of it.
    let needs_dry_run = |it: &Adjusted| members_to_go(it).iter().any(|gang| gang.len() > 1);
    // And so is a pod that kube-scheduler might delete without the DisruptionTarget condition. Where
    // nodesift cannot evict in its stead, it marks that pod afresh before it answers.
    let evicts_anywhere =
        evicts_itself && waiting.is_none_or(|it| !it.offers.has_wasted_eviction());
    let has_doubtful_mark =
        |it: &Adjusted| (it.candidate.victims.iter()).any(|it| chosen.has_doubtful_mark(it));
    let is_left_to_nodesift = |it: &Adjusted| {
        spans_nodes(it) || (evicts_anywhere && (needs_dry_run(it) || has_doubtful_mark(it)))
    };
    let cheapest = adjusted
        .iter()
        .min_by_key(|it| victim_search.cost(&it.candidate));
    if evicts_itself && cheapest.is_some_and(is_left_to_nodesift) {
        return Ok((Vec::new(), false));
    }
    adjusted.retain(|it| !is_left_to_nodesift(it));
    let is_free = |adjusted: &Adjusted| {
        adjusted.unseen.is_empty() && victim_search.is_free(&adjusted.candidate)
    };
    if adjusted.iter().any(is_free) {
        adjusted.retain(is_free);
    }
    // kube-scheduler knows nothing of a Job's retries.
    let fails_a_job = |it: &Adjusted| victim_search.cost(&it.candidate).fails_a_job;
    if (adjusted
        .iter()
        .min_by_key(|it| victim_search.cost(&it.candidate)))
    .is_some_and(|it| !fails_a_job(it))
    {
        adjusted.retain(|it| !fails_a_job(it));
    }
    // A budget can be debited, a victim marked, and a gang's eviction finished, only if it is
    // certain which node kube-scheduler will take.
    // Nor does it see the room that is held for a gang, so it would nominate too many pods there.
    let mut held = cycle.cluster.held_against(cycle.pod);
    let is_shared = held.any(|(other, node)| {
        other.gang().is_some() && adjusted.iter().any(|it| it.candidate.node == node)
    });
    let mut victims = adjusted.iter().flat_map(|it| &it.candidate.victims);
    let is_promised = is_shared
        || adjusted.iter().any(has_doubtful_mark)
        || victims.any(|victim| {
            let is_charged = || {
                victim_search.budgets_of(victim).next().is_some()
                    || chosen.was_named_for(victim, &cycle.pod.uid)
            };
            (victim.gang().is_some() && attempt.profile().evicts_gangs_whole)
                || (victim_search.keeps_budgets() && is_charged())
        });
    let victims: usize = adjusted.iter().map(|it| it.candidate.victims.len()).sum();
    if is_promised || (is_live && victim_search.is_guarded() && victims > MAX_GUARDED_VICTIMS) {
        adjusted.sort_by_cached_key(|it| victim_search.cost(&it.candidate));
        adjusted.truncate(1);
    }
    Ok((adjusted, is_promised))
}

struct Adjuster<'a> {
    cycle: Cycle<'a>,
    filters: &'a Filters<'a>,
    victim_search: &'a VictimSearch<'a>,
    judges_fully: bool,
}

impl Adjuster<'_> {
    fn node(&self, proposal: &Proposal) -> Option<NodeId> {
        self.cycle.cluster.nodes().id(&proposal.node)
    }

    fn fits_as_it_is(&self, proposal: &Proposal) -> bool {
        self.node(proposal)
            .is_some_and(|node| self.filters.fits(node, &[]))
    }

    /// On a large cluster kube-scheduler proposes hundreds of nodes, and takes the cheapest of the
    /// reply. If that one's victims may stay as they are, the others need no judging.
    fn adjust_cheapest(&self, proposals: &[Proposal]) -> Option<Vec<Adjusted>> {
        if proposals.len() <= MAX_JUDGED_PROPOSALS {
            return None;
        }
        let cost = |proposal: &Proposal| {
            let placed = |it: &Victim| Some(self.cycle.cluster.placed(&it.uid)?.0.clone());
            Some(self.victim_search.cost(&Candidate {
                node: self.node(proposal)?,
                victims: proposal.victims.iter().map(placed).collect::<Option<_>>()?,
                violations: proposal.violations,
            }))
        };
        let costs: Vec<_> = proposals.iter().map(cost).collect::<Option<_>>()?;
        let (cheapest, cost) = proposals.iter().zip(costs).min_by_key(|(_, cost)| *cost)?;
        let adjusted = self.adjust(cheapest)?;
        (self.victim_search.cost(&adjusted.candidate) == cost).then(|| vec![adjusted])
    }

    /// kube-scheduler knows nothing of a Job's retries, nor which members a gang can spare.
    fn cheaper_than(&self, proposed: &Candidate) -> Option<Candidate> {
        let (search, pods) = (self.victim_search, self.cycle.nodes().pods(proposed.node));
        let cost = search.cost(proposed);
        let may_differ = cost.fails_a_job || pods.iter().any(|it| search.gang_of(it).is_some());
        let own = may_differ.then(|| search.on_node(proposed.node, &[]))??;
        (search.cost(&own) < cost).then_some(own)
    }

    fn adjust(&self, proposal: &Proposal) -> Option<Adjusted> {
        let node = self.node(proposal)?;
        let (mut seen, mut unseen): (Vec<Arc<Pod>>, Vec<Victim>) = Default::default();
        let mut named = foldhash::HashSet::default();
        for victim in proposal.victims.iter().filter(|it| named.insert(&it.uid)) {
            match self.cycle.cluster.placed(&victim.uid) {
                Some((pod, its_node)) if its_node == node => seen.push(pod.clone()),
                // A group that goes as a whole. kube-scheduler fails on a reply that names pods of
                // other nodes, and would evict half the group if they were left out.
                Some((pod, _)) if pod.spec.group.is_some() => return None,
                _ => unseen.push(victim.clone()),
            }
        }
        // A guard cannot vouch for a pod of which it knows only the UID.
        if self.victim_search.is_guarded() && unseen.iter().any(|victim| victim.pod.is_none()) {
            return None;
        }
        let may_evict = |seen: &[Arc<Pod>]| {
            // The cache has a pod as pending while kube-scheduler is binding it on its own.
            let pending = |victim: &Victim| self.cycle.cluster.pod(&victim.uid).cloned();
            let described = (unseen.iter()).filter_map(|it| it.pod.clone().or_else(|| pending(it)));
            self.victim_search
                .may_evict(&seen.iter().cloned().chain(described).collect::<Vec<_>>())
        };
        // Victims may be swapped only if nodesift knows every reason for which they were chosen.
        let may_swap = self.judges_fully && unseen.is_empty();
        let candidate = if !proposal.victims.is_empty()
            && may_evict(&seen)
            && self.victim_search.fits(node, &seen)
        {
            let proposed = Candidate {
                node,
                victims: seen,
                violations: proposal.violations,
            };
            let cheaper = may_swap.then(|| self.cheaper_than(&proposed));
            cheaper.flatten().unwrap_or(proposed)
        } else if self.cycle.pod.spec.group.is_some() {
            return None;
        } else {
            let forced: &[_] = if may_swap { &[] } else { &seen };
            self.victim_search
                .on_node(node, forced)
                .filter(|candidate| may_evict(&candidate.victims))?
        };
        Some(Adjusted { candidate, unseen })
    }
}
