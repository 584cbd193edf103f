//! The model's DefaultPreemption.

use std::cmp::Reverse;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::super::judge;
use super::super::objects::Pod;
use super::{Diagnosis, Process, parse};
use crate::engine::{Proposal, Victim};

const DELETE_TAKES: Duration = Duration::from_millis(40);

impl Process {
    /// The pod's new nomination; `None` leaves it as it is.
    pub(super) async fn preempt(
        &self,
        pod: &Pod,
        diagnosis: &mut Diagnosis,
    ) -> Option<Option<String>> {
        if self.awaits_victims(pod, diagnosis) {
            return None;
        }
        let hopeful = diagnosis
            .nodes
            .iter()
            .filter(|(_, is_resolvable)| **is_resolvable);
        let proposals = Vec::from_iter(hopeful.filter_map(|(node, _)| self.propose(pod, node)));
        if proposals.is_empty() {
            return Some(None);
        }
        let (asked, proposed) = (parse(pod), proposals.clone());
        let reply = self
            .call(async move |app| app.preempt(&asked, proposed).await)
            .await;
        let (answers, replica) = match reply {
            Ok((answers, replica)) => (answers, Some(replica)),
            Err(_) if self.is_ignorable() => (proposals, None),
            Err(_) => {
                diagnosis
                    .reasons
                    .insert("preemption: Post /preempt failed".to_owned());
                return None;
            }
        };
        let chosen = answers
            .into_iter()
            .min_by_key(|it| (it.violations, it.victims.len()))?;
        let victims = Vec::from_iter(chosen.victims.iter().map(|it| &*it.uid));
        let decision = {
            let (world, cache) = (&mut *self.sim.lock(), self.cache.lock());
            world.note(format!(
                "kube-scheduler preempts {victims:?} on {} for {}",
                chosen.node, pod.name
            ));
            let decision =
                replica.map(|replica| judge::victims_approved(world, &replica, pod, &victims));
            world.record.have_evicted.insert(pod.unit().to_owned());
            for name in &victims {
                // It writes only what differs from its cache.
                let is_new = (cache.pods.get(*name)).is_none_or(|it| it.marked_at.is_none());
                world.edit(name, |victim| {
                    victim.marked_at = is_new.then(Instant::now).or(victim.marked_at);
                    victim.mark_message.clear();
                });
            }
            decision
        };
        sleep(DELETE_TAKES).await;
        let world = &mut *self.sim.lock();
        let mut nominated = Some(Some(chosen.node.clone()));
        for name in victims {
            let fails = world.rng.u8(..100) < world.failing_requests.min(30);
            match (world.pods.get(name).cloned(), &decision) {
                (None, _) => {}
                (Some(victim), _) if victim.spec.is_undeletable || fails => nominated = None,
                (Some(victim), Some(decision)) => judge::evict(&self.sim, world, &victim, decision),
                (Some(_), None) => {
                    world.disturb(format!("kube-scheduler evicts {name} alone"));
                    world.delete(name);
                }
            }
        }
        let is_displaced = |other: &&Pod| {
            other.nominated.as_ref() == Some(&chosen.node)
                && other.spec.priority < pod.spec.priority
        };
        for other in Vec::from_iter(
            world
                .pods
                .values()
                .filter(is_displaced)
                .map(|it| it.name.clone()),
        ) {
            world.edit(&other, |other| other.nominated = None);
        }
        nominated
    }

    fn awaits_victims(&self, pod: &Pod, diagnosis: &Diagnosis) -> bool {
        let node = pod
            .nominated
            .as_ref()
            .filter(|node| diagnosis.nodes.get(*node) != Some(&false));
        let is_victim = |other: &Pod| {
            other.ends_at.is_some()
                && other.marked_at.is_some()
                && other.spec.priority < pod.spec.priority
        };
        node.is_some()
            && (self.cache.lock().pods.values())
                .any(|other| other.node.as_ref() == node && is_victim(other))
    }

    /// Takes off all pods of lower priority, and puts back those that can stay.
    fn propose(&self, pod: &Pod, node: &str) -> Option<Proposal> {
        let cache = self.cache.lock();
        let mut taken = cache.against(pod);
        let mut lower = Vec::from_iter(taken.0.extract_if(.., |(other, at)| {
            *at == node && other.spec.priority < pod.spec.priority
        }));
        if !taken.admits(&pod.spec, node, self.rules()) {
            return None;
        }
        lower.sort_by_key(|(other, _)| Reverse(other.spec.priority));
        let mut victims = Vec::new();
        for other in lower {
            taken.0.push(other);
            if !taken.admits(&pod.spec, node, self.rules()) {
                taken.0.pop();
                victims.push(Victim {
                    uid: other.0.name.as_str().into(),
                    pod: None,
                });
            }
        }
        (!victims.is_empty()).then(|| Proposal {
            node: node.to_owned(),
            victims,
            violations: 0,
        })
    }
}
