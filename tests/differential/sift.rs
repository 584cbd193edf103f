//! Getting nodesift's answers, over HTTP from `serve --snapshot`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use lab::{Nodesift, name_of};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::answer::{Answer, Question};
use crate::case::Case;

pub struct Sift {
    server: Nodesift,
    question: Question,
    nodes: Vec<String>,
}

pub fn config(case: &Case) -> Value {
    let gates: BTreeMap<_, _> = case.gates.iter().map(|gate| (gate, true)).collect();
    json!({
        "apiVersion": "nodesift/v1", "kind": "Config", "scores": "raw", "profiles": case.profiles,
        "kubernetesVersion": format!("1.{}", case.minor), "featureGates": gates,
    })
}

impl Sift {
    pub fn start(case: &Case, snapshot: &Value) -> Sift {
        let file = NamedTempFile::with_suffix(".json").unwrap();
        fs::write(&file, snapshot.to_string()).unwrap();
        let args = ["--snapshot".as_ref(), file.path()];
        let server = Nodesift::start(env!("CARGO_BIN_EXE_nodesift"), &config(case), &args);
        let nodes = case
            .objects
            .iter()
            .filter(|object| object["kind"] == "Node");
        let nodes = nodes.map(|node| name_of(node).to_owned()).collect();
        Sift {
            server,
            question: case.question,
            nodes,
        }
    }

    pub fn ask(&self, pod: &Value) -> Answer {
        let reply = self
            .server
            .filter(pod, &self.nodes.iter().map(|n| &**n).collect::<Vec<_>>());
        if reply["Error"]
            .as_str()
            .is_some_and(|error| !error.is_empty())
        {
            return Answer::Error;
        }
        let passed = reply["NodeNames"].as_array().into_iter().flatten();
        let feasible: Vec<&str> = passed.map(|name| name.as_str().unwrap()).collect();
        match self.question {
            Question::Preemption if feasible.is_empty() => self.preemption(pod),
            Question::Preemption => Answer::Fits,
            Question::Placement => Answer::Placement {
                feasible: feasible.iter().map(|&name| name.to_owned()).collect(),
                reasons: reason_counts(&reply),
                totals: self.totals(pod, &feasible),
            },
        }
    }

    fn totals(&self, pod: &Value, feasible: &[&str]) -> BTreeMap<String, i64> {
        if feasible.len() < 2 {
            return BTreeMap::new();
        }
        let scores = self.server.prioritize(pod, feasible);
        let total = |s: &Value| {
            (
                s["Host"].as_str().unwrap().into(),
                s["Score"].as_i64().unwrap(),
            )
        };
        scores.as_array().unwrap().iter().map(total).collect()
    }

    /// A proposal that cannot stand makes nodesift search every node and answer with its best.
    fn preemption(&self, pod: &Value) -> Answer {
        let request = json!({"Pod": pod, "NodeNameToMetaVictims": {"no-such-node": {"Pods": []}}});
        let reply = self.server.client.post("/preempt", &request).json();
        let candidates = reply["NodeNameToMetaVictims"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        assert!(candidates.len() <= 1, "{reply}");
        candidates
            .iter()
            .next()
            .map_or(Answer::NoCandidate, |(node, list)| candidate(node, list))
    }
}

/// Reads one entry of `NodeNameToMetaVictims`.
pub fn candidate(node: &str, victims: &Value) -> Answer {
    let pods = victims["Pods"].as_array().into_iter().flatten();
    let victim_uids: BTreeSet<_> = pods
        .map(|pod| pod["UID"].as_str().unwrap().into())
        .collect();
    Answer::Preempts {
        node: node.into(),
        victim_uids,
    }
}

fn reason_counts(reply: &Value) -> BTreeMap<String, usize> {
    let maps = ["FailedNodes", "FailedAndUnresolvableNodes"].map(|key| reply[key].as_object());
    let mut counts = BTreeMap::new();
    for reasons in maps.into_iter().flatten().flat_map(|map| map.values()) {
        for reason in reasons.as_str().unwrap().split(", ") {
            *counts.entry(reason.to_owned()).or_default() += 1;
        }
    }
    counts
}
