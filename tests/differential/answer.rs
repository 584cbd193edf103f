//! What is asked about a probe, and what is compared.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question {
    /// Where may the pod go, why not elsewhere, and how good is each node?
    Placement,
    /// If it fits nowhere: which pods, on which node, make way for it?
    Preemption,
}

const SCORED: &str = "probes with totals";
const PREEMPTS: &str = "probes that preempt";

impl Question {
    /// A feature without which a run has shown nothing.
    pub fn telling_feature(self) -> &'static str {
        match self {
            Question::Placement => SCORED,
            Question::Preemption => PREEMPTS,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Placement {
        feasible: BTreeSet<String>,
        /// The number of nodes for each reason.
        reasons: BTreeMap<String, usize>,
        /// Empty unless several nodes are feasible: kube-scheduler does not score a lone one.
        totals: BTreeMap<String, i64>,
    },
    /// The pod needs no preemption.
    Fits,
    NoCandidate,
    Preempts {
        node: String,
        victim_uids: BTreeSet<String>,
    },
    /// The attempt failed as a whole. The two word that differently.
    Error,
}

impl Answer {
    /// What this probe exercised, for the run's summary.
    pub fn features(&self) -> Vec<String> {
        let mut features = vec!["probes".to_owned()];
        match self {
            Answer::Placement {
                reasons, totals, ..
            } => {
                features.extend((!totals.is_empty()).then(|| SCORED.into()));
                features.extend(reasons.keys().map(|reason| format!("reason: {reason}")));
            }
            Answer::Fits => features.push("probes that fit".into()),
            Answer::NoCandidate => features.push("probes with no candidate".into()),
            Answer::Preempts { victim_uids, .. } => {
                features.push(PREEMPTS.into());
                features
                    .extend((victim_uids.len() > 1).then(|| format!("{PREEMPTS} several pods")));
            }
            Answer::Error => features.push("probes that fail".into()),
        }
        features
    }
}
