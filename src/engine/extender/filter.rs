//! The filter verb.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::native_groups::{defers_to_scheduler, permit_wait};
use super::verdict::{FilterError, Verdict, distinct_reasons, passing_only};
use crate::cluster::NodeId;
use crate::engine::execute::Steering;
use crate::engine::history::Answer;
use crate::engine::ledger::News;
use crate::engine::offer::{Offer, attempt_among};
use crate::engine::queue::{Event, Rank, State, is_nominated_retry};
use crate::engine::setup::Setup;
use crate::engine::state::Engine;
use crate::framework::{Failure, Filters, Profile, Scope};
use crate::model::{Node, Pod, Sym, Uid};
use crate::planner::victims::{Victims, clearing_node};
use crate::planner::{Assignment, Attempt, Ties, attempt};

const AFTER_PREDECESSOR: &str =
    "the pod that it replaces must end before it can take the place that nodesift holds for it";
const AFTER_OUTAGE: &str = "nodesift has just started or was unreachable, and waits to see the pods that kube-scheduler bound meanwhile; this pod will be tried again";
const DELETED: &str = "the pod has been deleted";
const UNKNOWN_NODE: &str = "node(s) were not in nodesift's cache";
/// Once a node is chosen kube-scheduler reads no reason, but it pays to decode each. So an offer
/// of more nodes than this gets reasons only when none fits.
const MAX_EXPLAINED_BESIDE_CHOICE: usize = 100;

enum Screening {
    NoneFits(Offer),
    SomeFit,
    /// With how long kube-scheduler may wait before it binds.
    Chosen(Assignment, Answer, Duration),
}

fn screen(
    attempt: Attempt,
    pod: &Arc<Pod>,
    names: &[impl AsRef<str>],
    (setup, victims, rng): (Setup, &Victims, &mut fastrand::Rng),
) -> Result<(Vec<Verdict>, Screening), Failure> {
    let (profile, cycle, nodes) = (attempt.profile(), attempt.cycle(), attempt.nodes());
    let offer = Offer::new(nodes, names);
    let filters = attempt.filters();
    let mut screened = filters.screen(offer.ids.clone())?;
    let is_member = pod.spec.group.is_some();
    // For these pods a refusal at bind would come too late, or never be asked for.
    let is_final = || is_member || !setup.has_last_word || profile.claim_wait(cycle).is_some();
    // Only by counting the other members can a guard tell that the group needs victims.
    let has_own_rules =
        || profile.has_policy_for(cycle) || (is_member && profile.guard().is_some());
    let decides = setup.decides || (is_final() && has_own_rules());
    if is_member && (!decides || screened.feasible.is_empty()) {
        screened.readmit(|id| defers_to_scheduler(attempt, &filters, id));
    } else if !decides && setup.misses_assumed_pods {
        screened.readmit(|id| may_miss_assumed_pods(profile, &filters, id));
    }
    attempt.count_screening(&filters, &screened);

    let candidates = if decides { &screened.feasible[..] } else { &[] };
    let choice = attempt.choose_with_grounds(candidates, &mut Ties::Random(rng))?;
    let mut verdicts = vec![Verdict::LeftOut; names.len()];
    let passing =
        (choice.as_ref()).map_or(&screened.feasible[..], |(id, _)| std::slice::from_ref(id));
    for &id in &*nodes.sparing(passing) {
        verdicts[offer.position(id)] = Verdict::Fits;
    }
    for &position in &offer.unknown {
        verdicts[position] = Verdict::Rejected(UNKNOWN_NODE.into());
    }
    if choice.is_none() || names.len() <= MAX_EXPLAINED_BESIDE_CHOICE {
        let clearing = clearing_node(attempt, &filters, victims);
        for (id, rejection) in filters.rejections(&screened) {
            verdicts[offer.position(id)] = match Some(id) == clearing {
                true => Verdict::Clearing(rejection.into_message()),
                false => Verdict::Rejected(rejection.into_message()),
            };
        }
    }
    let screening = match choice {
        Some((node, grounds)) => {
            let (assignment, wait) = attempt.assignment(pod, node);
            let answer = Answer::chosen(nodes, node, &grounds);
            Screening::Chosen(assignment, answer, wait.saturating_add(permit_wait(pod)))
        }
        None if screened.feasible.is_empty() => Screening::NoneFits(offer),
        None => Screening::SomeFit,
    };
    Ok((verdicts, screening))
}

/// Whether the node fails only spread or affinity. kube-scheduler has passed it on those, counting
/// the pods that it is still binding, of which an ignorable nodesift is not told.
fn may_miss_assumed_pods(profile: &Profile, filters: &Filters, node: NodeId) -> bool {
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
        let pod = &self.cluster.grouped(pod);
        let scheduler = &pod.spec.scheduler_name;
        if self.setup.batches && self.settings.serves(scheduler) {
            self.offered
                .note(scheduler, self.cluster.nodes(), names, now);
        }
        let result = self.judge_offer(pod, names, objects, now);
        let has_passed = result.as_ref().is_ok_and(|it| it.contains(&Verdict::Fits));
        self.scheduler.note_attempt(has_passed);
        if has_passed && self.setup.shares_binding && self.reservations.get(&pod.uid).is_some() {
            self.assumed.unconfirmed.insert(pod.uid.clone());
        }
        if let Err(FilterError::Plugin(failure)) = &result {
            self.history
                .note_rejection(pod, || failure.to_string(), now);
        }
        match result {
            // kube-scheduler would skip an error, and place the pod by its own rules alone.
            Err(error) if !self.setup.has_last_word => {
                let rejected = Verdict::Rejected(error.to_string().into());
                Ok(vec![rejected; names.len()])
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
        self.note_call(pod, now);
        self.scheduler.filtered_at = now;
        if self.is_deleted(pod) {
            return Ok(vec![Verdict::Rejected(DELETED.into()); names.len()]);
        }
        for uid in self.trials.join(pod, &self.reservations, now) {
            self.release(&uid, now);
        }
        // kube-scheduler may take a pod from its queue just before it learns of that pod's batch.
        if let Some(node) = self.bound_to(&pod.uid).filter(|_| self.setup.batches) {
            return passing_only(node, names)
                .ok_or_else(|| FilterError::AlreadyBound(node.clone()));
        }
        let is_on_its_way = (self.reservations.get(&pod.uid)).map_or_else(
            || self.cluster.placed(&pod.uid).is_some(),
            |it| it.is_sent(),
        );
        if let Some(gang) = self.settings.gang_of(pod).filter(|_| !is_on_its_way) {
            return self.filter_member(gang, pod, names, now);
        }
        if let Some(sent) = self.reservations.get(&pod.uid).filter(|it| it.is_sent()) {
            // A second bind to the same node is safe whatever became of the first.
            let verdicts = passing_only(sent.node(), names)
                .ok_or_else(|| FilterError::Unsettled(sent.node().clone()))?;
            if self.setup.shares_binding {
                self.tell_reservation(&pod.uid, News::Passed(self.setup.bind_wait), now);
            }
            return Ok(verdicts);
        }
        self.release(&pod.uid, now);

        let steering = self.steer(pod, now);
        let ahead = self.room_ahead_of_pod(pod, names, now);
        let profile = self.settings.profile_for(pod);
        // kube-scheduler does not see a gang's reservations, and would bind pods there that each
        // fit beside them, but not all together.
        let setup = Setup {
            decides: self.setup.decides
                || steering != Steering::Anywhere
                || (self.setup.misses_assumed_pods && self.queue.has_gangs()),
            ..self.setup
        };
        let rivals = self.rivals_behind(pod);
        let mut cluster = self.cluster.transaction();
        rivals.iter().for_each(|uid| cluster.ignore_nomination(uid));
        ahead.iter().for_each(|it| it.nominate(&mut cluster));
        if let Steering::To(node) = &steering {
            cluster.nominate(pod.clone(), node.clone());
        }
        let context = (setup, &self.victims, &mut self.rng);
        let look = |attempt: Attempt| screen(attempt, pod, names, context);
        let (mut verdicts, mut screening) =
            attempt_among(objects, &mut cluster, profile, pod, now, look)?;
        drop(cluster);
        if steering == Steering::Wait {
            verdicts.fill(Verdict::Rejected(AFTER_PREDECESSOR.into()));
            screening = Screening::NoneFits(Offer::new(self.cluster.nodes(), names));
        } else if matches!(screening, Screening::NoneFits(_)) && self.give_way_to(pod, names, now) {
            return self.judge_offer(pod, names, objects, now);
        }
        if matches!(screening, Screening::Chosen(..)) && self.policy_awaits_binds(pod, now) {
            verdicts.fill(Verdict::Rejected(AFTER_OUTAGE.into()));
            screening = Screening::NoneFits(Offer::new(self.cluster.nodes(), names));
        }
        if self.cluster.placed(&pod.uid).is_some() {
            return Ok(verdicts);
        }
        self.recent
            .insert(pod.clone(), matches!(screening, Screening::NoneFits(_)));
        match screening {
            Screening::NoneFits(offer) => {
                self.history
                    .note_rejection(pod, || distinct_reasons(&verdicts), now);
                let unknown = (offer.unknown.first()).map(|it| Sym::new(names[*it].as_ref()));
                if self.note_rejection(pod, &offer.ids, unknown, now) {
                    return Err(FilterError::Braked(distinct_reasons(&verdicts)));
                }
            }
            Screening::SomeFit => {
                self.tell_pod(&pod.uid, Event::Accepted, now);
                self.history.note_answer(pod, Answer::Passed);
            }
            Screening::Chosen(assignment, answer, wait) => {
                self.tell_pod(&pod.uid, Event::Accepted, now);
                self.history.note_answer(pod, answer);
                self.reserve(assignment, wait, now);
            }
        }
        Ok(verdicts)
    }

    /// The younger pods that kube-scheduler has nominated to this pod's node too. If each kept room
    /// against the other, neither would get it.
    fn rivals_behind(&self, pod: &Pod) -> Vec<Uid> {
        let (Some(node), Some(own)) = (&pod.status.nominated_node, self.queue.pod(&pod.uid)) else {
            return Vec::new();
        };
        let is_behind = |rank: Rank| rank > own && self.queue[rank].state().cleared().is_none();
        let rivals = (self.cluster.nominations())
            .filter(|(other, at)| at == node && self.queue.pod(&other.uid).is_some_and(is_behind));
        rivals.map(|(other, _)| other.uid.clone()).collect()
    }

    /// Says whether to answer with an error, from which kube-scheduler backs off.
    fn note_rejection(
        &mut self,
        pod: &Arc<Pod>,
        offered: &[NodeId],
        unknown: Option<Sym>,
        now: Timestamp,
    ) -> bool {
        let Some(rank) = self.follow(pod, now) else {
            return false;
        };
        let nominated =
            (pod.status.nominated_node.as_ref()).and_then(|name| self.cluster.nodes().id(name));
        self.tell(rank, Event::Rejected { offered, nominated }, now);
        // kube-scheduler has not declined a node that the pod does not fit on, as beside other nominated pods.
        if let Some(node) = pod
            .status
            .nominated_node
            .as_ref()
            .filter(|_| nominated.is_some_and(|it| !offered.contains(&it)))
        {
            let fits = |it: Attempt| it.check(node, Scope::Everything).is_ok();
            if !attempt(
                &mut self.cluster,
                self.settings.profile_for(pod),
                pod,
                now,
                fits,
            ) {
                self.queue[rank].offers.note_failed_nomination(node);
            }
        }
        let unit = &mut self.queue[rank];
        unit.offers.unknown_node = unknown;
        // An error for one member of a native pod group would fail its whole group.
        let brakes = self.setup.brakes
            && pod.spec.group.is_none()
            && !is_nominated_retry(offered, nominated)
            && matches!(unit.state(), State::Waiting)
            && unit.pod.status.last_attempt.is_some()
            && unit.brake.is_spinning()
            && self.is_hopeless(rank, now);
        if brakes {
            self.tell(rank, Event::Braked, now);
        }
        brakes
    }

    /// The API server did not take a nomination.
    pub fn nomination_failed(&mut self, uid: &str, node: &Sym, now: Timestamp) {
        self.tell_pod(uid, Event::NominationFailed(node.clone()), now);
    }
}
