//! Which pods must get the marks that keep autoscalers from evicting them, and which must lose them.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::state::Engine;
use crate::model::{Pod, Sym, Uid};

/// Why each of some pods is protected. The text ends a sentence.
pub type Reasons = BTreeMap<Uid, String>;

/// A pod whose marks are not as they should be.
pub struct Remark {
    pub pod: Arc<Pod>,
    /// `None` if it needs no protection.
    pub reason: Option<String>,
}

impl Engine {
    /// For each version of a pod.
    pub(super) fn note_protection(&mut self, pod: &Pod) {
        if pod.status.protection.signed_by.is_some() && !pod.status.finished {
            self.signed.insert(pod.uid.clone());
        } else {
            self.signed.remove(&pod.uid);
        }
    }

    /// Whether a pod is this installation's to protect. After a restart its signature may be all that tells.
    pub fn looks_after(&self, installation: &Sym) -> impl Fn(&Pod) -> bool + Send + use<> {
        let (settings, names) = (self.settings.clone(), self.scheduler.names.clone());
        let installation = installation.clone();
        move |pod| {
            let scheduler = &pod.spec.scheduler_name;
            settings.serves(scheduler)
                || names.contains(scheduler)
                || pod.status.protection.signed_by.as_ref() == Some(&installation)
        }
    }

    fn running(&self, uid: &str) -> Option<&Arc<Pod>> {
        (self.cluster.pod(uid)).filter(|it| it.node_name.is_some() && !it.status.terminating)
    }

    pub fn protected_pods(&self, installation: &Sym) -> impl Iterator<Item = &Arc<Pod>> {
        let is_own = self.looks_after(installation);
        (self.signed.iter().filter_map(|uid| self.running(uid))).filter(move |it| is_own(it))
    }

    /// `refused` are the pods that a policy would not place again. Until that is known, no mark comes
    /// off. Those that get marks come first.
    pub fn remarks(&self, installation: &Sym, refused: Option<&Reasons>) -> Vec<Remark> {
        let (is_own, gangs) = (self.looks_after(installation), &self.cluster.gangs().placed);
        let is_on = self.settings.autoscalers.protect;
        let is_member = |pod: &Pod| is_on && self.settings.gang_of(pod).is_some();
        let refusal = |pod: &Pod| refused?.get(&pod.uid).filter(|_| is_on);
        let has_changes = |pod: &Pod| !pod.status.protection.changes(Some(installation)).is_empty();

        let members = gangs.gangs().flat_map(|id| gangs.of(id)).map(|it| &it.uid);
        let candidates = members.chain(refused.into_iter().flat_map(Reasons::keys));
        let unprotected = (candidates.filter_map(|uid| self.running(uid)))
            .filter(|pod| has_changes(pod) && is_own(pod));
        let unprotected = BTreeMap::from_iter(unprotected.map(|it| (&it.uid, it)));
        let mut remarks = Vec::from_iter(unprotected.into_values().filter_map(|pod| {
            let reason = match is_member(pod) {
                true => "it is a member of a running pod group".to_owned(),
                false => refusal(pod)?.clone(),
            };
            let (pod, reason) = (pod.clone(), Some(reason));
            Some(Remark { pod, reason })
        }));
        let has_no_reason =
            |pod: &&Arc<Pod>| refused.is_some() && !is_member(pod) && refusal(pod).is_none();
        let needless = self.protected_pods(installation).filter(has_no_reason);
        remarks.extend(needless.map(|pod| Remark {
            pod: pod.clone(),
            reason: None,
        }));
        remarks
    }
}
