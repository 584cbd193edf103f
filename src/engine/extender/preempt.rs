//! The preempt verb: when victims may be named at all, and keeping account of those that are.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::proposals::{Adjusted, Proposal, Victim, adjust_victims};
use crate::cluster::NodeId;
use crate::engine::queue::{Event, Unit};
use crate::engine::state::Engine;
use crate::framework::Failure;
use crate::model::Pod;
use crate::planner::victims::{Candidate, Evictor, runs_on};
use crate::planner::{Assignment, Attempt, attempt};

impl Engine {
    pub fn preempt(
        &mut self,
        pod: &Arc<Pod>,
        proposals: Vec<Proposal>,
        now: Timestamp,
    ) -> Result<Vec<Proposal>, Failure> {
        let pod = &self.cluster.grouped(pod);
        let answers = match self.answer_proposals(pod, proposals, now) {
            // kube-scheduler would skip an error, and evict whom it proposed.
            Err(_) if !self.setup.has_last_word => Vec::new(),
            answers => answers?,
        };
        let victims = answers.iter().flat_map(|answer| &answer.victims);
        self.history
            .note_victims(pod, Evictor::Scheduler, victims.map(|it| it.uid.clone()));
        self.note_named(pod, &answers, now);
        Ok(answers)
    }

    /// For the lists of which kube-scheduler now evicts one.
    pub fn note_named(&mut self, pod: &Pod, lists: &[Proposal], now: Timestamp) {
        let placed = |list: &Proposal| {
            let victims = self.placed_victims(list).map(|it| it.uid.clone());
            (list.node.clone(), victims.collect())
        };
        let by_node = lists.iter().map(placed).collect();
        self.victims.note_named(&pod.uid, by_node, now);
    }

    /// The victims of an answer that need a fresh mark before kube-scheduler gets it.
    pub fn victims_to_mark(&self, answers: &[Proposal]) -> Vec<Arc<Pod>> {
        let victims = answers.iter().flat_map(|it| self.placed_victims(it));
        Vec::from_iter(
            victims
                .filter(|it| self.victims.has_doubtful_mark(it))
                .cloned(),
        )
    }

    /// The running victims of an answer that go together with others of their gang, which cannot spare them.
    pub fn members_going_whole(&self, answers: &[Proposal]) -> Vec<Arc<Pod>> {
        let victims = answers.iter().flat_map(|it| self.placed_victims(it));
        let mut gangs = BTreeMap::<_, Vec<_>>::new();
        for victim in victims.filter(|it| self.settings.has_gangs() && !it.status.terminating) {
            if let Some(gang) = victim.gang() {
                gangs.entry(gang).or_default().push(victim.clone());
            }
        }
        gangs.retain(|gang, members| {
            members.len() > 1 && !runs_on(&self.cluster, gang, |it| self.victims.is_leaving(it))
        });
        Vec::from_iter(gangs.into_values().flatten())
    }

    /// For an answer that kube-scheduler does not get after all.
    pub fn withhold(&mut self, pod: &Pod, answers: &[Proposal], now: Timestamp) {
        let victims = answers.iter().flat_map(|it| self.placed_victims(it));
        let named = victims.filter(|it| self.victims.was_named_for(it, &pod.uid));
        for victim in Vec::from_iter(named.map(|it| it.uid.clone())) {
            self.victim_survived(&victim, now, now);
        }
        self.tell_pod(&pod.uid, Event::RoomLost, now);
    }

    fn placed_victims(&self, list: &Proposal) -> impl Iterator<Item = &Arc<Pod>> {
        (list.victims.iter()).filter_map(|it| Some(self.cluster.placed(&it.uid)?.0))
    }

    /// Whether the cache shows every proposed node as useless whoever goes, and only kube-scheduler
    /// can evict for the pod. If the cache is merely behind, the pod would wait for five minutes.
    pub fn would_strand(&mut self, pod: &Pod, proposals: &[Proposal], now: Timestamp) -> bool {
        let profile = self.settings.profile_for(pod);
        self.setup.is_watched
            && self.settings.gang_of(pod).is_none()
            && attempt(&mut self.cluster, profile, pod, now, |attempt| {
                if attempt.can_evict_unaided() {
                    return false;
                }
                let filters = attempt.filters();
                let is_useless = |node| filters.check(node).is_some_and(|it| !it.resolvable);
                (proposals.iter()).all(|it| attempt.nodes().id(&it.node).is_none_or(is_useless))
            })
    }

    /// The victims that [`Engine::preempt`] would name now, if a guard must judge them.
    pub fn guarded_victims(
        &mut self,
        pod: &Pod,
        proposals: &[Proposal],
        now: Timestamp,
    ) -> Vec<Arc<Pod>> {
        let regrouped = self.cluster.regrouped(pod);
        let pod = regrouped.as_ref().unwrap_or(pod);
        let is_guarded = self.settings.profile_for(pod).guard_against(pod).is_some();
        if !is_guarded || !self.setup.is_watched || self.settings.gang_of(pod).is_some() {
            return Vec::new();
        }
        let mut rng = self.rng.clone().fork();
        let (adjusted, _) = (self.adjust(pod, proposals, &mut rng, now)).unwrap_or_default();
        Vec::from_iter(adjusted.into_iter().flat_map(|it| it.candidate.victims))
    }

    fn adjust(
        &mut self,
        pod: &Pod,
        proposals: &[Proposal],
        rng: &mut fastrand::Rng,
        now: Timestamp,
    ) -> Result<(Vec<Adjusted>, bool), Failure> {
        if !self.is_cache_current || self.puts_off_preemption(pod, now) {
            return Ok(Default::default());
        }
        self.give_way_on(
            &Vec::from_iter(proposals.iter().map(|it| &*it.node)),
            pod,
            now,
        );
        let waiting = self.queue.pod(&pod.uid).map(|rank| &self.queue[rank]);
        let profile = self.settings.profile_for(pod);
        // kube-scheduler has counted the pod's group, and other trials if they succeeded.
        let is_member = pod.spec.group.is_some();
        let own_rules = is_member.then(|| profile.keeping_filters(|it| !it.is_run_by_scheduler));
        let on_trial = self.trials.members(&self.reservations);
        let on_trial = Vec::from_iter(on_trial.filter(|_| !is_member).cloned());
        let is_live = self.setup.is_watched;
        let mut cluster = self.cluster.transaction();
        on_trial.iter().for_each(|uid| cluster.forget(uid));
        let profile = own_rules.as_ref().unwrap_or(profile);
        attempt(&mut cluster, profile, pod, now, |attempt| {
            if !on_trial.is_empty() && fits_an_offered_node(attempt, waiting)? {
                return Ok(Default::default());
            }
            adjust_victims(attempt, proposals, waiting, &self.victims, is_live, rng)
        })
    }

    fn answer_proposals(
        &mut self,
        pod: &Arc<Pod>,
        mut proposals: Vec<Proposal>,
        now: Timestamp,
    ) -> Result<Vec<Proposal>, Failure> {
        if !self.setup.has_cluster {
            // Nothing is known against these lists, and kube-scheduler fails on an empty one.
            proposals.retain(|proposal| !proposal.victims.is_empty());
            return Ok(proposals);
        }
        self.note_call(pod, now);
        if self.is_deleted(pod)
            || self.policy_awaits_binds(pod, now)
            || self.waits_for_predecessor(pod, now)
        {
            return Ok(Vec::new());
        }
        let nodes = self.cluster.nodes();
        let proposed = Vec::from_iter(proposals.iter().filter_map(|it| nodes.id(&it.node)));
        if let Some(gang) = self.settings.gang_of(pod) {
            if let Some(rank) = self.queue.gang(gang) {
                let unit = &mut self.queue[rank];
                unit.offers.note_proposal(nodes, &proposed, true);
                unit.reviews
                    .hopeless
                    .take_if(|_| unit.offers.has_wasted_eviction());
            }
            // Room for one member is of no use, so nodesift evicts for the whole gang or for none.
            return Ok(Vec::new());
        }
        // This attempt has failed, so an earlier one's node will not be used.
        self.release(&pod.uid, now);
        if self.setup.batches && self.cluster.placed(&pod.uid).is_some() {
            // A batch has given it a node, of which kube-scheduler has yet to learn.
            return Ok(Vec::new());
        }
        self.victims.doubt_victims_of(&pod.uid, now);
        let (mut rng, is_member) = (self.rng.fork(), pod.spec.group.is_some());
        let (adjusted, is_promised) = self.adjust(pod, &proposals, &mut rng, now)?;
        let nodes = self.cluster.nodes();
        let answer = |Adjusted { candidate, unseen }: &Adjusted| Proposal {
            node: nodes.name(candidate.node).to_string(),
            victims: (candidate.victims.iter().map(|victim| Victim {
                uid: victim.uid.clone(),
                pod: None,
            }))
            .chain(unseen.iter().cloned())
            .collect(),
            violations: candidate.violations,
        };
        let answers: Vec<_> = adjusted.iter().map(answer).collect();
        let promised = adjusted
            .first()
            .filter(|_| is_promised)
            .map(|only| &only.candidate);
        let held = promised
            .filter(|_| !is_member)
            .map(|it| [Assignment::new(pod, nodes.name(it.node))].into());
        if let Some(Candidate { victims, .. }) = promised {
            self.victims
                .record(&self.cluster, &pod.uid, Evictor::Scheduler, victims, now);
            self.follow_evicted_gangs(&pod.uid, victims);
        }
        if let Some(rank) = self.follow(pod, now) {
            let event = Event::PreemptAnswered {
                proposed: &proposed,
                has_victims: !answers.is_empty(),
                promised: held,
            };
            self.tell(rank, event, now);
        }
        Ok(answers)
    }
}

fn fits_an_offered_node(attempt: Attempt, waiting: Option<&Unit>) -> Result<bool, Failure> {
    let nodes = attempt.nodes();
    let waiting = waiting.filter(|it| it.was_rejected_by_filter());
    let was_offered = |id: &NodeId| waiting.is_some_and(|it| it.offers.includes(nodes, *id));
    Ok(!attempt
        .feasible(nodes.ids().filter(was_offered).collect())?
        .is_empty())
}
