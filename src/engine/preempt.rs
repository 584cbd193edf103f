//! The preempt verb: mending kube-scheduler's lists of victims.

use std::sync::Arc;

use jiff::Timestamp;

use super::evaluator::{Candidate, Evaluator, clearing_node};
use super::{Engine, Feed};
use crate::cluster::NodeId;
use crate::framework::{Cycle, Failure, Filters, PreemptionLimits, Scope};
use crate::model::{Pod, Uid};

/// For a profile that has turned its own evictions off.
const DEFAULT_LIMITS: PreemptionLimits = PreemptionLimits {
    percentage: 10,
    absolute: 100,
};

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
struct Mended {
    candidate: Candidate,
    unseen: Vec<Victim>,
}

impl Engine {
    pub fn preempt(
        &mut self,
        pod: &Arc<Pod>,
        mut proposals: Vec<Proposal>,
        now: Timestamp,
    ) -> Result<Vec<Proposal>, Failure> {
        if self.feed == Feed::None {
            // Nothing is known against these lists, and kube-scheduler fails on an empty one.
            proposals.retain(|proposal| !proposal.victims.is_empty());
            return Ok(proposals);
        }
        if !self.is_evicting_for(&pod.uid) {
            // kube-scheduler asks again, so it did not act on the last answer.
            self.ledger
                .pardon(&self.ledger.running_victims_of(&self.cluster, &pod.uid));
        }
        let (mended, is_binding) = self.mend_all(pod, &proposals, now)?;
        let nodes = self.cluster.nodes();
        let proposed: Vec<_> = proposals
            .iter()
            .filter_map(|proposal| nodes.id(&proposal.node))
            .collect();
        let answer = |Mended { candidate, unseen }: &Mended| Proposal {
            node: nodes.name(candidate.node).to_string(),
            victims: (candidate.victims.iter().map(|victim| Victim {
                uid: victim.uid.clone(),
                pod: None,
            }))
            .chain(unseen.iter().cloned())
            .collect(),
            violations: candidate.violations,
        };
        let answers: Vec<_> = mended.iter().map(answer).collect();
        let promised = mended
            .first()
            .filter(|_| is_binding)
            .map(|only| &only.candidate);
        if let Some(candidate) = promised {
            self.ledger
                .record(&self.cluster, &pod.uid, &candidate.victims, now);
        }
        self.note_preempt_reply(
            pod,
            &proposed,
            !answers.is_empty(),
            promised.map(|candidate| candidate.node),
            now,
        );
        Ok(answers)
    }

    /// Also says whether the answer is one node whose victims draw on a hard budget.
    fn mend_all(
        &mut self,
        pod: &Pod,
        proposals: &[Proposal],
        now: Timestamp,
    ) -> Result<(Vec<Mended>, bool), Failure> {
        let profile = self.settings.profile(&pod.spec.scheduler_name);
        let cycle = Cycle {
            cluster: &self.cluster,
            pod,
            now,
        };
        let filters = Filters::new(profile, cycle, Scope::Everything)?;
        let judges_fully = profile.judges_fully(cycle);
        let all_nodes = || self.cluster.nodes().ids().collect::<Vec<_>>();
        let fits_outside_sample = match self.waiters.get(&pod.uid) {
            Some(waiter) if judges_fully && waiter.was_rejected_here() => {
                let feasible = filters.screen(all_nodes())?.feasible;
                feasible
                    .iter()
                    .any(|node| !waiter.has_tried(self.cluster.nodes(), *node))
            }
            _ => false,
        };
        if !pod.spec.may_preempt
            || fits_outside_sample
            || clearing_node(cycle, &filters, &self.ledger).is_some()
        {
            return Ok((Vec::new(), false));
        }

        let evaluator = Evaluator::new(profile, cycle, &filters, &self.ledger);
        let mender = Mender {
            cycle,
            filters: &filters,
            evaluator: &evaluator,
            judges_fully,
        };
        let mut mended: Vec<_> = proposals
            .iter()
            .filter_map(|proposal| mender.mend(proposal))
            .collect();
        // With a proposed node that needs no victim, or an unseen one, the cache or the proposal is stale.
        if mended.is_empty()
            && judges_fully
            && !proposals
                .iter()
                .any(|proposal| mender.fits_as_it_is(proposal))
        {
            let limits = profile.preemption().unwrap_or(DEFAULT_LIMITS);
            let best = evaluator.search(all_nodes(), limits, &mut self.rng)?;
            mended.extend(best.map(|candidate| Mended {
                candidate,
                unseen: Vec::new(),
            }));
        }
        let is_free =
            |mended: &Mended| mended.unseen.is_empty() && evaluator.is_free(&mended.candidate);
        if mended.iter().any(is_free) {
            mended.retain(is_free);
        }
        // A budget can be debited only if it is certain which node kube-scheduler will take.
        let mut victims = mended.iter().flat_map(|mended| &mended.candidate.victims);
        let is_binding = evaluator.keeps_budgets()
            && victims.any(|victim| evaluator.budgets_of(victim).next().is_some());
        if is_binding {
            mended = mended
                .into_iter()
                .min_by_key(|mended| evaluator.cost(&mended.candidate))
                .into_iter()
                .collect();
        }
        Ok((mended, is_binding))
    }
}

struct Mender<'a> {
    cycle: Cycle<'a>,
    filters: &'a Filters<'a>,
    evaluator: &'a Evaluator<'a>,
    judges_fully: bool,
}

impl Mender<'_> {
    fn node(&self, proposal: &Proposal) -> Option<NodeId> {
        self.cycle.cluster.nodes().id(&proposal.node)
    }

    fn fits_as_it_is(&self, proposal: &Proposal) -> bool {
        self.node(proposal)
            .is_some_and(|node| self.filters.fits(node, &[]))
    }

    fn mend(&self, proposal: &Proposal) -> Option<Mended> {
        let node = self.node(proposal)?;
        let (mut seen, mut unseen): (Vec<Arc<Pod>>, Vec<Victim>) = Default::default();
        let mut named = foldhash::HashSet::default();
        for victim in proposal
            .victims
            .iter()
            .filter(|victim| named.insert(&victim.uid))
        {
            match self.cycle.cluster.placed(&victim.uid) {
                Some((pod, its_node)) if its_node == node => seen.push(pod.clone()),
                _ => unseen.push(victim.clone()),
            }
        }
        // A guard cannot vouch for a pod of which it knows only the UID.
        if self.evaluator.is_guarded() && unseen.iter().any(|victim| victim.pod.is_none()) {
            return None;
        }
        let may_evict = |seen: &[Arc<Pod>]| {
            let described = unseen.iter().filter_map(|victim| victim.pod.clone());
            self.evaluator
                .may_evict(&seen.iter().cloned().chain(described).collect::<Vec<_>>())
        };
        let candidate =
            if !proposal.victims.is_empty() && may_evict(&seen) && self.filters.fits(node, &seen) {
                Candidate {
                    node,
                    victims: seen,
                    violations: proposal.violations,
                }
            } else {
                // Victims may be swapped only if nodesift knows every reason for which they were chosen.
                let forced: &[_] = if self.judges_fully && unseen.is_empty() {
                    &[]
                } else {
                    &seen
                };
                self.evaluator
                    .on_node(node, forced)
                    .filter(|candidate| may_evict(&candidate.victims))?
            };
        Some(Mended { candidate, unseen })
    }
}
