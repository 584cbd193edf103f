//! Keeping kube-scheduler's victims from losing their DisruptionTarget condition.
//!
//! nodesift takes that mark off a pod whose eviction fails. kube-scheduler writes only what its cache
//! does not show, and then deletes with no precondition. So the two must not overlap on one pod.

use std::time::Duration;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::model::Uid;

/// How long kube-scheduler's cache may still show a mark that has been taken off.
const SCHEDULER_LAG: Duration = Duration::from_secs(5);

#[derive(Clone, Default)]
pub struct TargetMarks {
    /// By preemptor, the oldest first.
    answers: HashMap<Uid, Vec<VictimLists>>,
    /// Each pod with the time until which it counts.
    cleared: HashMap<Uid, Timestamp>,
}

/// One answer to kube-scheduler, which evicts one of the lists.
#[derive(Clone)]
struct VictimLists {
    by_node: Vec<(String, Vec<Uid>)>,
    is_chosen: bool,
    until: Timestamp,
}

impl TargetMarks {
    pub(super) fn note_named(
        &mut self,
        preemptor: &Uid,
        by_node: Vec<(String, Vec<Uid>)>,
        until: Timestamp,
    ) {
        if !by_node.is_empty() {
            self.answers
                .entry(preemptor.clone())
                .or_default()
                .push(VictimLists {
                    by_node,
                    is_chosen: false,
                    until,
                });
        }
    }

    /// The preemptor's new nomination tells which list kube-scheduler has taken.
    pub fn note_nomination(&mut self, preemptor: &Uid, node: &str) {
        let mut answers = self.answers.get_mut(preemptor).into_iter().flatten();
        let has_node = |it: &VictimLists| it.by_node.iter().any(|(name, _)| name == node);
        if let Some(answer) = answers.find(|it| !it.is_chosen && has_node(it)) {
            answer.by_node.retain(|(name, _)| name == node);
            answer.is_chosen = true;
        }
    }

    /// Whether a delete of kube-scheduler's may be on its way, so that the pod's mark has to stay.
    pub fn must_keep(&self, victim: &Uid) -> bool {
        let mut lists = self.answers.values().flatten().flat_map(|it| &it.by_node);
        lists.any(|(_, victims)| victims.contains(victim))
    }

    pub(super) fn note_cleared(&mut self, victim: &Uid, now: Timestamp) {
        self.cleared.insert(victim.clone(), now + SCHEDULER_LAG);
    }

    pub(super) fn was_cleared_lately(&self, victim: &Uid) -> bool {
        self.cleared.contains_key(victim)
    }

    pub(super) fn tick(&mut self, now: Timestamp) {
        self.answers.retain(|_, answers| {
            answers.retain(|it| now < it.until);
            !answers.is_empty()
        });
        self.cleared.retain(|_, until| now < *until);
    }
}
