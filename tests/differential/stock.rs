//! Getting the real kube-scheduler's answers.
//!
//! For placement each probe is tried twice. The first time, an extender notes the nodes on offer
//! and rejects them all, so that the pod's condition counts every other node's reasons. The second
//! time it lets them pass, and kube-scheduler logs their scores.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use lab::{Api, MockServer, Reply, Request, Scheduler, condition, name_of, uid_of};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::answer::{Answer, Question};
use crate::case::Case;
use crate::stage::{Stage, gate_flag};

const OFFERED: &str = "offered";

pub struct Asked {
    /// The probe as kube-scheduler saw it.
    pub pod: Value,
    pub answer: Answer,
    /// What explains the answer: the pod's message, and each plugin's scores.
    pub notes: Vec<String>,
}

/// The extender requests so far, by verb and pod UID.
type Calls = Mutex<HashMap<(String, String), Vec<Value>>>;

pub fn ask(stage: &Stage, case: &Case, probes: &[&Value]) -> Vec<Asked> {
    let calls = Arc::<Calls>::default();
    let (question, noted) = (case.question, calls.clone());
    let extender = MockServer::start(move |request| extend(question, &noted, request));
    let config = scheduler_config(stage, case, &extender.url());
    let flags = ["--vmodule=schedule_one=10", &gate_flag(&case.gates)];
    let scheduler = Scheduler::with_flags(&stage.plane, config, &flags);

    let api = &stage.plane.api;
    let (sender, changes) = mpsc::channel();
    let _watch = api.watch("/api/v1/pods", move |_, pod| drop(sender.send(pod.clone())));
    let nodes = api.list("/api/v1/nodes").len();
    let session = Session {
        api,
        changes,
        calls: &calls,
        nodes,
    };
    let mut all: Vec<Asked> = probes
        .iter()
        .map(|probe| session.ask(question, probe))
        .collect();
    add_scores(&mut all, &scheduler.process.log());
    all
}

fn scheduler_config(stage: &Stage, case: &Case, url: &str) -> Value {
    let mut profiles = case.profiles.clone();
    if case.question == Question::Placement {
        for profile in &mut profiles {
            profile["plugins"]["postFilter"] = json!({"disabled": [{"name": "*"}]});
        }
    }
    json!({
        "clientConnection": {"kubeconfig": stage.observer_kubeconfig},
        "percentageOfNodesToScore": 100,
        "profiles": profiles,
        "extenders": [{
            "urlPrefix": url, "filterVerb": "filter", "preemptVerb": "preempt",
            "nodeCacheCapable": true, "httpTimeout": "60s",
        }],
    })
}

fn extend(question: Question, calls: &Calls, request: &Request) -> Reply {
    let (verb, body) = (request.path.trim_start_matches('/'), request.json());
    let mut calls = calls.lock();
    let so_far = calls
        .entry((verb.into(), uid_of(&body["Pod"]).into()))
        .or_default();
    so_far.push(body.clone());
    Reply::ok(&match (question, verb, so_far.len()) {
        (Question::Placement, "filter", 1) => {
            let rejected: Value = strings(&body["NodeNames"])
                .map(|node| (node, OFFERED))
                .collect();
            json!({"NodeNames": [], "FailedAndUnresolvableNodes": rejected})
        }
        (Question::Placement, "filter", 2) => json!({"NodeNames": body["NodeNames"]}),
        (_, "preempt", 1) => json!({"NodeNameToMetaVictims": body["NodeNameToMetaVictims"]}),
        // A further attempt must take no room, since it may overlap with the next probe's.
        _ => json!({"Error": "answered already"}),
    })
}

struct Session<'a> {
    api: &'a Api,
    changes: mpsc::Receiver<Value>,
    calls: &'a Calls,
    nodes: usize,
}

impl Session<'_> {
    fn ask(&self, question: Question, probe: &Value) -> Asked {
        let pod = self
            .api
            .patch(probe, json!({"spec": {"schedulingGates": null}}));
        let tried = self.next_outcome(&pod, &["Unschedulable", "SchedulerError"]);
        let outcome = condition(&tried, "PodScheduled").unwrap();
        let message = outcome["message"].as_str().unwrap();
        let offer = self.first_call("filter", &pod);
        let answer = match question {
            Question::Preemption if offer.is_some() => Answer::Fits,
            _ if outcome["reason"] == "SchedulerError" => Answer::Error,
            Question::Preemption => self.preemption(&tried),
            Question::Placement => self.placement(&pod, offer.unwrap_or_default(), message),
        };
        self.api.delete(&pod);
        Asked {
            pod,
            answer,
            notes: vec![message.into()],
        }
    }

    fn placement(&self, pod: &Value, offer: Value, message: &str) -> Answer {
        let feasible: Vec<String> = strings(&offer["NodeNames"]).collect();
        if !feasible.is_empty() {
            self.api
                .patch(pod, json!({"metadata": {"annotations": {"again": "now"}}}));
            // The refused bind is reported only once the room that the pod took is free again.
            self.next_outcome(pod, &["SchedulerError"]);
        }
        let mut reasons = reason_counts(message, self.nodes);
        assert_eq!(
            reasons.remove(OFFERED).unwrap_or(0),
            feasible.len(),
            "{message}"
        );
        Answer::Placement {
            feasible: feasible.into_iter().collect(),
            reasons,
            totals: BTreeMap::new(),
        }
    }

    fn preemption(&self, tried: &Value) -> Answer {
        let Some(node) = tried["status"]["nominatedNodeName"].as_str() else {
            return Answer::NoCandidate;
        };
        let proposal = self.first_call("preempt", tried).expect("a preempt call");
        crate::sift::candidate(node, &proposal["NodeNameToMetaVictims"][node])
    }

    fn first_call(&self, verb: &str, pod: &Value) -> Option<Value> {
        self.calls
            .lock()
            .get(&(verb.into(), uid_of(pod).into()))?
            .first()
            .cloned()
    }

    /// The pod, when its PodScheduled condition next has one of these reasons.
    fn next_outcome(&self, pod: &Value, reasons: &[&str]) -> Value {
        loop {
            let Ok(changed) = self.changes.recv_timeout(Duration::from_secs(90)) else {
                panic!("kube-scheduler did not try {}", name_of(pod));
            };
            let reason = condition(&changed, "PodScheduled").and_then(|c| c["reason"].as_str());
            if uid_of(&changed) == uid_of(pod) && reason.is_some_and(|r| reasons.contains(&r)) {
                return changed;
            }
        }
    }
}

fn strings(list: &Value) -> impl Iterator<Item = String> {
    list.as_array()
        .into_iter()
        .flatten()
        .map(|item| item.as_str().unwrap().to_owned())
}

/// Reads `0/5 nodes are available: 2 this, 3 that.` A reason with no count holds for every node.
fn reason_counts(message: &str, nodes: usize) -> BTreeMap<String, usize> {
    let Some((_, items)) = message.split_once(" nodes are available: ") else {
        return BTreeMap::new();
    };
    let mut count = nodes;
    let mut counts = BTreeMap::new();
    for item in items.trim_end_matches(['.', ' ']).split(", ") {
        let counted = item
            .split_once(' ')
            .and_then(|(n, rest)| Some((n.parse().ok()?, rest)));
        let reason;
        (count, reason) = counted.unwrap_or((count, item));
        *counts.entry(reason.to_owned()).or_default() += count;
    }
    counts
}

fn add_scores(all: &mut [Asked], log: &str) {
    for line in log.lines() {
        let field = |key: &str| {
            let (_, rest) = line.split_once(&format!(" {key}="))?;
            Some(rest.split(' ').next()?.trim_matches('"'))
        };
        let (Some(pod), Some(node), Some(score)) = (field("pod"), field("node"), field("score"))
        else {
            continue;
        };
        let (_, name) = pod.split_once('/').unwrap();
        let asked = all
            .iter_mut()
            .find(|asked| name_of(&asked.pod) == name)
            .unwrap();
        match (field("plugin"), &mut asked.answer) {
            (Some(plugin), _) => asked.notes.push(format!("{node} {plugin} {score}")),
            (None, Answer::Placement { totals, .. }) => {
                totals.insert(node.into(), score.parse().unwrap());
            }
            (None, _) => {}
        }
    }
}
