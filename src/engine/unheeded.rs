//! Saying so when a pod asks for a gang, or for something in one, in vain.

use std::sync::Arc;

use super::action::Action;
use super::settings::Settings;
use super::state::{Engine, Fork};
use crate::cluster::Cluster;
use crate::model::dialect::misplaced_note;
use crate::model::{Kind, Pod};

/// After this many, a workload may be warned again.
const MAX_REMEMBERED: usize = 10_000;

fn unheeded(settings: &Settings, cluster: &Cluster, pod: &Pod) -> Option<String> {
    if let Some(annotation) = cluster.job_of(pod).and_then(|job| job.misplaced_annotation) {
        return Some(misplaced_note(annotation, "Job"));
    }
    let membership = pod.spec.membership.as_ref()?;
    if settings.gang_rules(pod).is_none() {
        let (mark, profile) = (membership.mark, &settings.profile_for(pod).scheduler_name);
        return (!membership.is_implied && !membership.is_single).then(|| format!(
            "The pods ask for a group, by {mark}, but are placed one by one and in any domain: the profile {profile} lacks the plugin Coscheduling."
        ));
    }
    if membership.workload.is_some() && !cluster.sees(Kind::KueueWorkload) {
        return membership.is_single.then(|| {
            "Kueue has admitted the pods, but they are placed one by one: nodesift cannot list workloads in kueue.x-k8s.io/v1beta2.".to_owned()
        });
    }
    let wish = cluster.pod_group_of(pod)?.passed_over?;
    Some(format!(
        "The PodGroup has {wish}, which nodesift passes over. The annotation nodesift/preferred-topology takes node labels."
    ))
}

impl Fork {
    pub fn unheeded_marks(&self, pod: &Pod) -> Option<String> {
        unheeded(&self.settings, &self.cluster, pod)
    }
}

impl Engine {
    /// For each version of a pod that has yet to run, since the watch may show its Job later than the first.
    pub(super) fn warn_of_unheeded_marks(&mut self, pod: &Arc<Pod>) {
        if !(pod.status.is_pending && self.is_own(&pod.spec) && self.setup.is_watched) {
            return;
        }
        let Some(note) = unheeded(&self.settings, &self.cluster, pod) else {
            return;
        };
        let gang = pod.spec.membership.as_ref().map(|it| &it.gang.name);
        let workload = pod.controller.as_ref().map(|it| &it.uid).or(gang);
        let warned = &mut self.warned;
        if warned.len() >= MAX_REMEMBERED {
            warned.clear();
        }
        if warned.insert((pod.namespace.clone(), workload.cloned().unwrap_or_default())) {
            (self.outbox).push(Action::Warn(pod.clone(), "PodGroupIgnored", note));
        }
    }
}
