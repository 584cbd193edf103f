//! Binding batches beside a kube-scheduler that binds too, as with `failurePolicy: Ignore`.
//! docs/reference/batches.md explains each rule.

use std::time::Duration;

use jiff::Timestamp;

use crate::engine::queue::{Permit, Rank, Unit};
use crate::engine::state::Engine;
use crate::framework::Cycle;
use crate::model::{Pod, Uid};
use crate::planner::{Attempt, attempt};

/// How long after a batch was last wanted every reply still asks to be confirmed.
const CONFIRMS_FOR: Duration = Duration::from_secs(5);

impl Engine {
    /// Whether kube-scheduler is to confirm the node that filter has just given it.
    pub fn wants_confirmation(&self, now: Timestamp) -> bool {
        self.setup.shares_binding && now < self.assumed.confirms_until
    }

    /// For a prioritize call. Says whether it names one node twice, as filter's reply did. If it
    /// offers several, kube-scheduler did not get that reply.
    pub fn confirm_node(&mut self, pod: &Pod, names: &[impl AsRef<str>], now: Timestamp) -> bool {
        let is_confirmed = matches!(names, [one, other] if self.setup.shares_binding && one.as_ref() == other.as_ref());
        if is_confirmed {
            self.assumed.unconfirmed.remove(&pod.uid);
        } else {
            self.assumed.note_outage(now);
        }
        is_confirmed
    }

    /// For each version of a bound pod, before the cluster has it.
    pub(in crate::engine) fn note_bind_seen(&mut self, pod: &Pod, now: Timestamp) {
        let was_pending = (self.cluster.pod(&pod.uid)).is_some_and(|it| it.node_name.is_none());
        if !self.setup.has_last_word {
            self.reservations.note_delay(&pod.uid, now);
        }
        let reserved = self.reservations.get(&pod.uid);
        if let Some(passed) = reserved.filter(|it| !it.is_sent()) {
            self.assumed.note_own_bind(passed.made_at);
        }
        let reserved = reserved.map(|it| it.node());
        if was_pending && self.queue.unit_of(pod).is_some() && reserved != pod.node_name.as_ref() {
            self.assumed.note_outage(now);
        }
    }

    /// A pod that was placed in an outage may wait minutes for its claims. They may tell its node.
    /// If they do not, as with a volume that a whole zone can reach, it stays in doubt.
    pub(in crate::engine) fn follow_outage(&mut self, now: Timestamp) {
        self.assumed.note_tick(self.is_cache_current, now);
        if !self.setup.shares_binding || !self.assumed.are_claims_due(now) {
            return;
        }
        let outage_at = self.assumed.outage_at();
        let exposed = (self.queue.iter()).filter(|(_, it)| {
            it.heard_at <= outage_at && !it.permit().is_some_and(Permit::is_open)
        });
        let mut pods = Vec::from_iter(exposed.flat_map(|(_, unit)| match &unit.gang {
            Some(gang) => self.cluster.gangs().unbound.of(&gang.id).cloned().collect(),
            None => vec![unit.pod.clone()],
        }));
        pods.retain(|it| !(it.spec.volumes.is_empty() && it.spec.device_claims.is_empty()));
        for pod in pods {
            let is_single = self.settings.gang_of(&pod).is_none();
            if is_single {
                self.reserve_node_of_claims(&pod, now);
            }
            let profile = self.settings.profile_for(&pod);
            let is_binding = |it: Attempt| {
                let wait = it.profile().claim_wait(it.cycle());
                it.has_begun_claims()
                    && it.node_of_claims().is_none()
                    && wait.is_some_and(|wait| now < outage_at + wait)
            };
            if !(is_single && self.reservations.get(&pod.uid).is_some())
                && attempt(&mut self.cluster, profile, &pod, now, is_binding)
            {
                self.assumed.note_claims_under_way(pod.uid.clone(), now);
            }
        }
    }

    /// Whether nodesift counts every pod that kube-scheduler is binding, on its true node. `in_hand`
    /// is the pod that it is asking about.
    pub(in crate::engine) fn counts_all_assumed_pods(
        &mut self,
        in_hand: &str,
        now: Timestamp,
    ) -> bool {
        if !self.setup.shares_binding {
            return true;
        }
        self.assumed.confirms_until = now + CONFIRMS_FOR;
        let mut unconfirmed = std::mem::take(&mut self.assumed.unconfirmed);
        unconfirmed.retain(|uid| self.awaits_confirmation(uid, now));
        self.assumed.unconfirmed = unconfirmed;
        let unconfirmed = (self.assumed.unconfirmed.iter()).filter(|uid| ***uid != *in_hand);
        let unseen = (self.queue.iter()).filter(|(rank, it)| self.may_be_assumed(*rank, it, now));
        let doubtful = (unconfirmed.filter_map(|uid| Some(self.reservations.get(uid)?.pod())))
            .chain(unseen.map(|(_, unit)| &unit.pod))
            .next();
        if let Some(pod) = doubtful {
            tracing::debug!(pod = ?pod.to_string(), "batches and groups wait, since kube-scheduler may be binding this pod elsewhere");
        }
        doubtful.is_none() && !self.assumed.has_missed_ticks(now)
    }

    /// The pods that kube-scheduler may have placed alone in an outage, and may still be binding.
    pub(in crate::engine) fn pods_in_doubt(&self, now: Timestamp) -> impl Iterator<Item = &Pod> {
        let outage_at = self.assumed.outage_at();
        let is_recent = self.setup.shares_binding && self.assumed.may_have_any(now);
        let units = self.queue.iter().take_while(move |_| is_recent);
        units
            .filter(move |(rank, it)| {
                it.heard_at <= outage_at && self.may_be_assumed(*rank, it, now)
            })
            .map(|(_, unit)| &*unit.pod)
    }

    /// Whether a hard policy applies to the pod, and to one in doubt. Both could get the last place
    /// under a limit.
    pub(in crate::engine) fn policy_awaits_binds(&self, pod: &Pod, now: Timestamp) -> bool {
        let cluster = &self.cluster;
        let has_policy =
            |pod| (self.settings.profile_for(pod)).has_policy_for(Cycle { cluster, pod, now });
        has_policy(pod) && (self.pods_in_doubt(now)).any(|it| it.uid != pod.uid && has_policy(it))
    }

    /// Claims that are tied to the pod's reserved node confirm it too.
    fn awaits_confirmation(&mut self, uid: &Uid, now: Timestamp) -> bool {
        let Some(reserved) = self.reservations.get(uid).filter(|it| !it.is_bound()) else {
            return false;
        };
        let (pod, profile) = (reserved.pod(), self.settings.profile_for(reserved.pod()));
        reserved.assignment.claims.is_empty()
            || attempt(&mut self.cluster, profile, pod, now, |it| {
                it.node_of_claims()
                    .is_none_or(|id| it.nodes().name(id) != reserved.node())
            })
    }

    fn may_be_assumed(&self, rank: Rank, unit: &Unit, now: Timestamp) -> bool {
        let Some(gang) = &unit.gang else {
            return (self.assumed.may_include(rank, unit, now)
                || self.assumed.has_claims_under_way(&unit.pod.uid))
                && self.reservations.get(&unit.pod.uid).is_none();
        };
        unit.heard_at <= self.assumed.outage_at()
            && self.cluster.gangs().unbound.of(&gang.id).any(|member| {
                let asked_at = gang.members.get(&member.uid).and_then(|it| it.rejected_at);
                self.assumed.has_claims_under_way(&member.uid)
                    || self
                        .assumed
                        .was_exposed(asked_at.unwrap_or(unit.heard_at), now)
            })
    }
}
