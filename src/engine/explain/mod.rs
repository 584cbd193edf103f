//! Why a pod fits where it does, and what would make it fit where it does not.
//!
//! An explanation takes the engine for many short steps, so a server goes on scheduling meanwhile.
//! Verdicts and scores come from one step, and so from one state of the cluster.

mod changes;
mod fixes;
mod report;
mod survey;

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

pub use self::report::{Cause, Explanation, Fix, NodeReport, Preemption, Reason};
pub(super) use self::survey::summary;
use super::Engine;
use super::evaluator::{Evaluator, clearing_node};
use crate::framework::{Cycle, Filters, Profile, Scope};
use crate::model::json::{items, text};
use crate::model::{Pod, decode};

/// One pod, put to one engine.
struct Inquiry<'a> {
    engine: &'a Mutex<Engine>,
    pod: &'a Pod,
    now: Timestamp,
}

impl Inquiry<'_> {
    /// One step. The pod does not stand in its own way if it is already on a node.
    fn look<T>(&self, step: impl FnOnce(&Profile, Cycle) -> T) -> T {
        self.engine.lock().look(self.pod, self.now, step)
    }
}

impl Engine {
    fn look<T>(&mut self, pod: &Pod, now: Timestamp, step: impl FnOnce(&Profile, Cycle) -> T) -> T {
        let profile = self.settings.profile(&pod.spec.scheduler_name);
        self.cluster.without(&pod.uid, |cluster| {
            step(profile, Cycle { cluster, pod, now })
        })
    }

    /// Whom preemption would evict for a pod that fits nowhere, or whom it is waiting for.
    fn foresee_preemption(&mut self, pod: &Pod, now: Timestamp) -> Option<Preemption> {
        let profile = self.settings.profile(&pod.spec.scheduler_name);
        let limits = profile.preemption().filter(|_| pod.spec.may_preempt)?;
        let ledger = &self.ledger;
        self.cluster.without(&pod.uid, |cluster| {
            let (cycle, nodes) = (Cycle { cluster, pod, now }, cluster.nodes());
            let filters = Filters::new(profile, cycle, Scope::Everything).ok()?;
            if let Some(node) = clearing_node(cycle, &filters, ledger) {
                let leaving = (nodes.pods(node).iter()).filter(|other| ledger.is_preempted(other));
                return Some(Preemption {
                    node: nodes.name(node).clone(),
                    victims: leaving.map(ToString::to_string).collect(),
                    budget_violations: 0,
                    under_way: true,
                });
            }
            // A fixed seed, so that asking twice gives one answer.
            let mut rng = fastrand::Rng::with_seed(0);
            let candidate = Evaluator::new(profile, cycle, &filters, ledger)
                .search(nodes.ids().collect(), limits, &mut rng)
                .ok()??;
            Some(Preemption {
                node: nodes.name(candidate.node).clone(),
                victims: candidate.victims.iter().map(ToString::to_string).collect(),
                budget_violations: candidate.violations,
                under_way: false,
            })
        })
    }

    /// A pod of the cluster by its name. Walks all pods.
    pub fn find_pod(&self, namespace: &str, name: &str) -> Option<&Arc<Pod>> {
        let mut pods = self.cluster.pods();
        pods.find(|pod| *pod.name == *name && *pod.namespace == *namespace)
    }
}

/// Reserves nothing and changes nothing. A pod that is bound is judged as if it were not.
pub fn explain(engine: &Mutex<Engine>, pod: &Pod, now: Timestamp) -> Explanation {
    let bound_to = (engine.lock().cluster.pod(&pod.uid)).and_then(|known| known.node_name.clone());
    let mut pod = pod.clone();
    let mut document: Option<Value> = (pod.document.as_deref()).and_then(|json| decode(json).ok());
    let mut notes = Vec::new();
    if let Some(node) = bound_to {
        notes.push(format!(
            "The pod is already on {node}. This is how it would be judged if it were not."
        ));
        pod.node_name = None;
        if let Some(document) = &mut document {
            crate::model::json::remove(document, "/spec", &["nodeName"]);
        }
    }
    let inquiry = Inquiry {
        engine,
        pod: &pod,
        now,
    };
    notes.extend(document.as_ref().and_then(gates_note));
    notes.extend(inquiry.look(scheduler_note));
    let mut explanation = Explanation {
        pod: pod.to_string(),
        unmodelled: inquiry.look(unmodelled),
        notes,
        ..Explanation::default()
    };
    match survey::survey(&inquiry) {
        Ok(survey) => {
            explanation.summary = survey.summary;
            explanation.chosen = survey.chosen;
            explanation.causes = Cause::group(&survey.nodes);
            explanation.nodes = survey.nodes;
        }
        Err(failure) => explanation.summary = format!("the pod cannot be judged: {failure}"),
    }
    if explanation.chosen.is_none() {
        if let Some(document) = &document {
            explanation.fixes = fixes::find(&inquiry, document, &explanation.nodes);
        }
        explanation.preemption = engine.lock().foresee_preemption(&pod, now);
    }
    explanation
}

pub(super) fn gates_note(pod: &Value) -> Option<String> {
    let gates = items(pod, "/spec/schedulingGates").iter();
    let names: Vec<_> = gates.map(|gate| text(gate, "/name")).collect();
    (!names.is_empty()).then(|| {
        format!(
            "The pod stays Pending, wherever it fits, until these scheduling gates are removed: {}.",
            names.join(", ")
        )
    })
}

fn scheduler_note(profile: &Profile, cycle: Cycle) -> Option<String> {
    let wanted = &cycle.pod.spec.scheduler_name;
    (profile.scheduler_name != wanted.as_str()).then(|| {
        format!(
            "The pod asks for the scheduler {wanted}, and stays Pending unless that one runs. \
             It is judged here by the profile {}.",
            profile.scheduler_name
        )
    })
}

pub(super) fn unmodelled(profile: &Profile, cycle: Cycle) -> Vec<String> {
    let plugins = (profile.filters.iter())
        .filter(|enabled| !enabled.plugin.models(cycle))
        .map(|enabled| format!("part of what the pod asks of {}", enabled.name));
    let fields = cycle.pod.spec.unmodelled.iter().cloned();
    fields.chain(plugins).collect()
}
