//! The filter verb.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::history::Answer;
use super::offer::{Offer, attempt_among};
use super::pod_groups::{defers_to_scheduler, permit_wait};
use super::reservations::{self, RESERVATION_LIFE};
use super::unschedulable::Event;
use super::{Engine, Feed, Mode, Role, Victims};
use crate::cluster::NodeId;
use crate::framework::{Failure, Filters, Profile, Screened};
use crate::metrics::METRICS;
use crate::model::{Node, Pod, Sym};
use crate::planner::victims::clearing_node;
use crate::planner::{Attempt, Ties};

const UNKNOWN_NODE: &str = "node(s) were not in nodesift's cache";
/// Once a node is chosen kube-scheduler reads no reason, but it pays to decode each. So an offer
/// of more nodes than this gets reasons only when none fits.
const MAX_EXPLAINED_BESIDE_CHOICE: usize = 100;

/// How long a pod may queue behind kube-scheduler's rate limit, where that binds by itself.
const SCHEDULER_BIND_WAIT: Duration = Duration::from_mins(5);

/// What became of one offered node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Fits,
    /// Another node was chosen, or the name was offered twice.
    LeftOut,
    Rejected(Cow<'static, str>),
    /// Rejected until the pod's victims there have gone.
    Clearing(Cow<'static, str>),
}

/// kube-scheduler copies a verb's error into the pod's condition, where `explain` knows it by these words.
pub const NO_NODE_FITS: &str = "no node fits";
pub const NOT_READY: &str = "nodesift is not ready";

#[derive(Debug, thiserror::Error)]
pub enum FilterError {
    #[error(transparent)]
    Plugin(#[from] Failure),
    #[error(
        "an earlier bind of this pod to node {0} is not settled yet: it may still succeed, so the pod will be tried again later"
    )]
    Unsettled(Sym),
    #[error("nodesift has already bound this pod to node {0}")]
    AlreadyBound(Sym),
    #[error(
        "{NO_NODE_FITS}, and the pod is being retried too often, so kube-scheduler is told to back off: {0}"
    )]
    Braked(String),
}

enum Outcome {
    NoneFits(Vec<NodeId>),
    SomeFit,
    Chosen {
        node: Sym,
        answer: Answer,
        wait: Duration,
    },
}

struct Judge<'a> {
    role: Role,
    feed: Feed,
    victims: &'a Victims,
    rng: &'a mut fastrand::Rng,
}

impl Judge<'_> {
    fn judge(
        self,
        attempt: Attempt,
        names: &[impl AsRef<str>],
    ) -> Result<(Vec<Verdict>, Outcome), Failure> {
        let (profile, cycle, nodes) = (attempt.profile(), attempt.cycle(), attempt.nodes());
        let offer = Offer::new(nodes, names);
        let filters = attempt.filters()?;
        let mut screened = filters.screen(offer.ids.clone())?;
        let (claim_wait, is_member) = (profile.claim_wait(cycle), cycle.pod.spec.group.is_some());
        // For these pods a refusal at bind would come too late, or never be asked for.
        let is_final = claim_wait.is_some() || is_member || self.role.is_ignorable();
        // Only by counting the other members can a guard tell that the group needs victims.
        let has_own_rules =
            profile.has_policy_for(cycle) || (is_member && profile.guard().is_some());
        let decides = self.role.mode == Mode::Decide || (is_final && has_own_rules);
        if is_member && (!decides || screened.feasible.is_empty()) {
            screened.readmit(|id| defers_to_scheduler(attempt, &filters, id));
        } else if !decides && self.role.is_ignorable() && self.feed == Feed::Live {
            screened.readmit(|id| may_miss_pods_in_flight(profile, &filters, id));
        }
        count_screening(attempt, &filters, &screened);

        let choice = if decides {
            attempt.choose_with_grounds(&screened.feasible, &mut Ties::Random(self.rng))?
        } else {
            None
        };

        let chosen = choice.as_ref().map(|(node, _)| *node);

        let mut verdicts = vec![Verdict::LeftOut; names.len()];
        for &id in chosen
            .as_ref()
            .map_or(screened.feasible.as_slice(), std::slice::from_ref)
        {
            verdicts[offer.position(id)] = Verdict::Fits;
        }
        for &position in &offer.unknown {
            verdicts[position] = Verdict::Rejected(UNKNOWN_NODE.into());
        }
        if chosen.is_none() || names.len() <= MAX_EXPLAINED_BESIDE_CHOICE {
            let clearing = clearing_node(attempt, &filters, self.victims);
            for (id, rejection) in filters.rejections(&screened) {
                let verdict = if Some(id) == clearing {
                    Verdict::Clearing
                } else {
                    Verdict::Rejected
                };
                verdicts[offer.position(id)] = verdict(rejection.into_message());
            }
        }
        let outcome = match choice {
            Some((node, grounds)) => Outcome::Chosen {
                node: nodes.name(node).clone(),
                answer: Answer::chosen(nodes, node, &grounds),
                wait: claim_wait
                    .unwrap_or_default()
                    .saturating_add(permit_wait(cycle.pod)),
            },
            None if screened.feasible.is_empty() => Outcome::NoneFits(offer.ids),
            None => Outcome::SomeFit,
        };
        Ok((verdicts, outcome))
    }
}

/// Adds one pod's screening to the metrics.
pub(super) fn count_screening(attempt: Attempt, filters: &Filters, screened: &Screened) {
    (filters.tally(screened)).for_each(|(plugin, count)| METRICS.count_rejections(plugin, count));
    filters.record(screened);
    for (scorer, _) in &attempt.profile().scorers {
        scorer
            .plugin
            .record_scores(attempt.cycle(), &screened.feasible);
    }
}

/// Passes that node alone; `None` if it was not offered.
pub(super) fn passing_only(node: &str, names: &[impl AsRef<str>]) -> Option<Vec<Verdict>> {
    let position = names.iter().position(|name| name.as_ref() == node)?;
    let mut verdicts = vec![Verdict::LeftOut; names.len()];
    verdicts[position] = Verdict::Fits;
    Some(verdicts)
}

/// Whether the node fails only spread or affinity. kube-scheduler has passed it on those, counting
/// the pods that it is still binding, of which an ignorable nodesift is not told.
fn may_miss_pods_in_flight(profile: &Profile, filters: &Filters, node: NodeId) -> bool {
    (filters.all_failing(node))
        .all(|(plugin, filter, _)| profile.is_run_by_scheduler(plugin) && filter.waits_for_pods())
}

impl Engine {
    /// One verdict for each of `names`. `objects` are those of a request that holds whole nodes.
    pub fn filter(
        &mut self,
        pod: &Arc<Pod>,
        names: &[impl AsRef<str>],
        objects: &[Arc<Node>],
        now: Timestamp,
    ) -> Result<Vec<Verdict>, FilterError> {
        let result = self.judge_offer(pod, names, objects, now);
        if let Err(FilterError::Plugin(failure)) = &result {
            self.history
                .note_rejection(pod, || failure.to_string(), now);
        }
        match result {
            // kube-scheduler would skip an error, and place the pod by its own rules alone.
            Err(error) if self.settings.role.is_ignorable() => {
                Ok(vec![
                    Verdict::Rejected(error.to_string().into());
                    names.len()
                ])
            }
            result => result,
        }
    }

    fn judge_offer(
        &mut self,
        pod: &Arc<Pod>,
        names: &[impl AsRef<str>],
        objects: &[Arc<Node>],
        now: Timestamp,
    ) -> Result<Vec<Verdict>, FilterError> {
        self.join_trial(pod, now);
        self.note_filter_call(now);
        self.batches.leave_alone(&pod.uid);
        // kube-scheduler may take a pod from its queue just before it learns of that pod's batch.
        if let Some(node) = self.bound_to(&pod.uid).filter(|_| self.runs_batches()) {
            return passing_only(node, names)
                .ok_or_else(|| FilterError::AlreadyBound(node.clone()));
        }
        let is_on_its_way = self.reservations.get(&pod.uid).map_or_else(
            || self.cluster.placed(&pod.uid).is_some(),
            |it| it.is_sent(),
        );
        if let Some(gang) = self.settings.gang_of(pod).filter(|_| !is_on_its_way) {
            return self.filter_member(gang, pod, names, now);
        }
        self.release(&pod.uid, now);
        if let Some(sent) = self.reservations.get(&pod.uid) {
            // A second bind to the same node is safe whatever became of the first.
            return passing_only(sent.node(), names)
                .ok_or_else(|| FilterError::Unsettled(sent.node().clone()));
        }

        let claims = self.planned_claims();
        let mut cluster = self.cluster.transaction();
        claims.into_iter().for_each(|claim| cluster.apply(claim));
        let judge = Judge {
            role: self.settings.role,
            feed: self.feed,
            victims: &self.victims,
            rng: &mut self.rng,
        };
        let profile = self.settings.profile_for(pod);
        let (verdicts, outcome) =
            attempt_among(objects, &mut cluster, profile, pod, now, |attempt| {
                judge.judge(attempt, names)
            })?;
        drop(cluster);
        if self.cluster.placed(&pod.uid).is_some() {
            return Ok(verdicts);
        }
        self.recent
            .insert(pod.clone(), matches!(outcome, Outcome::NoneFits(_)));
        match outcome {
            Outcome::NoneFits(offered) => {
                self.history
                    .note_rejection(pod, || distinct_reasons(&verdicts), now);
                if self.note_rejection(pod, &offered, now) {
                    return Err(FilterError::Braked(distinct_reasons(&verdicts)));
                }
            }
            Outcome::SomeFit => {
                self.tell(&pod.uid, Event::Accepted, now);
                self.history.note_answer(pod, Answer::Passed);
            }
            Outcome::Chosen { node, answer, wait } => {
                self.tell(&pod.uid, Event::Accepted, now);
                self.history.note_answer(pod, answer);
                self.reserve_choice(pod, node, wait, now);
            }
        }
        Ok(verdicts)
    }

    /// Only the room: kube-scheduler chooses the volumes and devices itself.
    pub(super) fn reserve_choice(
        &mut self,
        pod: &Arc<Pod>,
        node: Sym,
        wait: Duration,
        now: Timestamp,
    ) {
        if !self.settings.role.is_ignorable() {
            return (self.reservations).reserve(&mut self.cluster, pod, node, wait, now);
        }
        let wait = wait.saturating_add(SCHEDULER_BIND_WAIT);
        (self.reservations).reserve(&mut self.cluster, pod, node, wait, now);
        // A request that comes late may be for a pod that is gone, of which no event will tell.
        if self.cluster.pod(&pod.uid).is_none() {
            let doubt = reservations::Event::Doubted(RESERVATION_LIFE);
            (self.reservations).handle(&mut self.cluster, &pod.uid, doubt, now);
        }
    }
}

/// Without counts, which change with each sample of nodes.
fn distinct_reasons(verdicts: &[Verdict]) -> String {
    let messages = verdicts.iter().filter_map(|verdict| match verdict {
        Verdict::Rejected(message) | Verdict::Clearing(message) => Some(&**message),
        Verdict::Fits | Verdict::LeftOut => None,
    });
    let mut messages: Vec<_> = messages.collect();
    messages.dedup();
    let reasons: BTreeSet<_> = messages.iter().flat_map(|one| one.split(", ")).collect();
    Vec::from_iter(reasons).join(", ")
}
