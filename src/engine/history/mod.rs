//! The record of decisions: a log line for each, and a bounded history of the latest pods.

mod answer;
mod decision;

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use tracing::info;

pub use self::answer::Answer;
pub use self::decision::{Decision, Judge, Outcome};
use crate::cluster::Nodes;
use crate::framework::ScoreTable;
use crate::model::{Pod, Sym, Uid};
use crate::planner::victims::Evictor;

/// The target of these log lines, by which `RUST_LOG` can turn them off.
pub const DECISIONS: &str = "nodesift::decisions";
pub const DEFAULT_PODS: usize = 10_000;
const MAX_DECISIONS_PER_POD: usize = 8;
const MAX_REASON_BYTES: usize = 1000;
/// Of all the pods that have been scored and not yet bound. Each takes about 20 bytes.
const MAX_SCORED_NODES: usize = 1_000_000;
const MAX_PREEMPTIONS: usize = 256;

pub struct History {
    capacity: usize,
    records: HashMap<Uid, Record>,
    /// Oldest first.
    order: VecDeque<Uid>,
    scored_nodes: usize,
    /// The latest, so that a victim's record can say for whom it left.
    preemptions: VecDeque<Preemption>,
}

struct Record {
    namespace: Sym,
    name: Arc<str>,
    decisions: Vec<Decision>,
    answer: Option<Answer>,
}

struct Preemption {
    preemptor: Arc<Pod>,
    evictor: Evictor,
    /// Those that may be evicted.
    victims: Vec<Uid>,
}

impl Default for History {
    fn default() -> Self {
        Self::new(DEFAULT_PODS)
    }
}

pub fn eviction_reason(preemptor: &Pod, evictor: Evictor) -> String {
    let by = match evictor {
        Evictor::Nodesift => Judge::Nodesift,
        Evictor::Scheduler => Judge::KubeScheduler,
    };
    format!(
        "{} preempted it for {preemptor}, which has priority {} and fitted on no node",
        by.name(),
        preemptor.spec.priority
    )
}

impl History {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            records: HashMap::default(),
            order: VecDeque::new(),
            scored_nodes: 0,
            preemptions: VecDeque::new(),
        }
    }

    /// About the pods that have had this name, oldest first. `uid` is that of today's, if any.
    pub fn of(&self, namespace: &str, name: &str, uid: Option<&str>) -> Vec<Decision> {
        let named = (self.records.iter())
            .filter(|(_, it)| *it.name == *name && *it.namespace == *namespace);
        let mut all = Vec::new();
        for (own, record) in named {
            let of_earlier_pod = uid.is_some_and(|uid| uid != &**own);
            all.extend(record.decisions.iter().map(|it| Decision {
                of_earlier_pod,
                ..it.clone()
            }));
        }
        all.sort_by_key(|decision| decision.at);
        all.split_off(all.len().saturating_sub(2 * MAX_DECISIONS_PER_POD))
    }

    fn record(&mut self, pod: &Pod) -> Option<&mut Record> {
        if self.capacity > 0 && !self.records.contains_key(&pod.uid) {
            if self.order.len() == self.capacity
                && let Some(oldest) = self.order.pop_front()
            {
                self.drop_answer(&oldest);
                self.records.remove(&oldest);
            }
            self.order.push_back(pod.uid.clone());
            let record = Record {
                namespace: pod.namespace.clone(),
                name: pod.name.clone(),
                decisions: Vec::with_capacity(1),
                answer: None,
            };
            self.records.insert(pod.uid.clone(), record);
        }
        self.records.get_mut(&pod.uid)
    }

    pub(super) fn drop_answer(&mut self, uid: &str) -> Option<Answer> {
        let answer = self.records.get_mut(uid)?.answer.take()?;
        self.scored_nodes -= answer.scored_nodes();
        Some(answer)
    }

    pub(super) fn note_answer(&mut self, pod: &Pod, answer: Answer) {
        self.drop_answer(&pod.uid);
        if let Some(record) = self.record(pod) {
            record.answer = Some(answer);
        }
    }

    pub(super) fn note_scores(&mut self, uid: &str, table: ScoreTable) {
        if let Some(record) = self.records.get_mut(uid)
            && matches!(record.answer, Some(Answer::Passed))
            && self.scored_nodes + table.nodes.len() <= MAX_SCORED_NODES
        {
            self.scored_nodes += table.nodes.len();
            record.answer = Some(Answer::Scored(table));
        }
    }

    /// For a filter call that passed no node.
    pub(super) fn note_rejection(
        &mut self,
        pod: &Pod,
        reason: impl FnOnce() -> String,
        now: Timestamp,
    ) {
        self.note_answer(pod, Answer::Rejected);
        if let Some(record) = self.records.get_mut(&pod.uid) {
            record.wait(pod, Judge::Nodesift, reason(), now);
        }
    }

    /// For a new message in the pod's condition, unless it only repeats nodesift's reasons.
    pub(super) fn note_failure(&mut self, pod: &Pod, message: String, now: Timestamp) {
        let Some(record) = self.record(pod) else {
            return;
        };
        let is_echo = record.decisions.last().is_some_and(|last| {
            matches!(
                last.outcome,
                Outcome::Waited {
                    rejected_by: Judge::Nodesift,
                    ..
                }
            ) && last
                .reason
                .split(", ")
                .any(|reason| message.contains(reason))
        });
        if !is_echo {
            record.wait(pod, Judge::KubeScheduler, message, now);
        }
    }

    /// A pod of which nothing is known yet was another scheduler's, or another replica's.
    pub(super) fn note_placement(&mut self, pod: &Pod, nodes: &Nodes, node: &Sym, now: Timestamp) {
        let answer = self.drop_answer(&pod.uid);
        let Some(record) = self.records.get_mut(&pod.uid) else {
            return;
        };
        let (outcome, reason) = answer::placement(answer, nodes, node);
        if let Outcome::Placed {
            scores, runner_up, ..
        } = &outcome
        {
            let (score, runner_up) = (scores.as_ref().map(|it| it.total), runner_up.as_ref());
            info!(
                target: DECISIONS, pod = pod.to_string(), node = node.as_str(), reason, score,
                runner_up = runner_up.map(|it| it.name.as_str()), runner_up_score = runner_up.map(|it| it.total),
                "placed a pod"
            );
        }
        record.push(outcome, reason, now);
    }

    pub(super) fn note_victims(
        &mut self,
        preemptor: &Arc<Pod>,
        evictor: Evictor,
        victims: impl Iterator<Item = Uid>,
    ) {
        let victims: Vec<_> = victims.collect();
        if !victims.is_empty() && self.capacity > 0 {
            self.preemptions.truncate(MAX_PREEMPTIONS - 1);
            self.preemptions.push_front(Preemption {
                preemptor: preemptor.clone(),
                evictor,
                victims,
            });
        }
    }

    /// For a preempted pod whose deletion has begun.
    pub(super) fn note_eviction(&mut self, victim: &Pod, node: &Sym, now: Timestamp) {
        let Some(Preemption {
            preemptor, evictor, ..
        }) = self
            .preemptions
            .iter()
            .find(|it| it.victims.contains(&victim.uid))
        else {
            return;
        };
        let reason = eviction_reason(preemptor, *evictor);
        // nodesift's own are logged where they are deleted.
        if *evictor == Evictor::Scheduler {
            info!(target: DECISIONS, victim = victim.to_string(), preemptor = preemptor.to_string(), node = node.as_str(), reason, "evicted a pod");
        }
        if let Some(record) = self.record(victim) {
            record.push(Outcome::Evicted { node: node.clone() }, reason, now);
        }
    }
}

impl Record {
    fn wait(&mut self, pod: &Pod, by: Judge, mut reason: String, now: Timestamp) {
        reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
        match self.decisions.last_mut() {
            None => {
                info!(target: DECISIONS, pod = pod.to_string(), by = by.name(), reason, "rejected a pod")
            }
            // kube-scheduler's message has counts, which change although the cause does not.
            Some(Decision {
                reason: last,
                outcome:
                    Outcome::Waited {
                        rejected_by,
                        last_at,
                    },
                ..
            }) if *rejected_by == by && without_digits(last).eq(without_digits(&reason)) => {
                return *last_at = now;
            }
            Some(_) => {}
        }
        self.push(
            Outcome::Waited {
                rejected_by: by,
                last_at: now,
            },
            reason,
            now,
        );
    }

    /// Keeps the first decision, which says since when the pod has waited, and the latest.
    fn push(&mut self, outcome: Outcome, reason: String, at: Timestamp) {
        if self.decisions.len() == MAX_DECISIONS_PER_POD {
            self.decisions.remove(1);
        }
        self.decisions.push(Decision {
            at,
            reason,
            of_earlier_pod: false,
            outcome,
        });
    }
}

fn without_digits(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().filter(|byte| !byte.is_ascii_digit())
}
