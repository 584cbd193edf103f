//! The policies in an engine, with the clock in the test's hands.

mod arguments;
mod caching;
mod common;
mod counting;
mod load;
mod resources;
mod rollouts;
mod rules;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::config::Config;
use crate::engine::{Engine, Feed, Proposal, Verdict};
use crate::framework::{Cycle, NodeView, PreFilter};
use crate::model::{Kind, LoadOrigin, Measure, Object, Pod, Sample, Sym, Used};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

/// The default filters and these policies, which alone score.
fn config(policies: &Value) -> Value {
    let mut profile = lab::profile_with(policies);
    let enabled = &profile["plugins"]["multiPoint"]["enabled"];
    profile["plugins"]["score"] = json!({"disabled": [{"name": "*"}], "enabled": enabled});
    json!({"scores": "raw", "profiles": [profile]})
}

fn at(seconds: i64) -> Timestamp {
    START + jiff::SignedDuration::from_secs(seconds)
}

fn created(pod: lab::Pod, seconds: i64) -> lab::Pod {
    pod.with(json!({"metadata": {"creationTimestamp": at(seconds)}}))
}

fn ready(pod: lab::Pod, is_ready: bool) -> lab::Pod {
    let status = if is_ready { "True" } else { "False" };
    pod.with(json!({"status": {"conditions": [{"type": "Ready", "status": status}]}}))
}

fn ranked(pod: lab::Pod, priority: i32) -> lab::Pod {
    pod.with(json!({"spec": {"priority": priority}}))
}

/// A pod of one revision of a Deployment.
fn replica(name: &str, deployment: &str, revision: usize) -> lab::Pod {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("{deployment}-{revision}"), "controller": true});
    (lab::pod(name).label("app", deployment))
        .label("pod-template-hash", &revision.to_string())
        .with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn parse(pod: &lab::Pod) -> Arc<Pod> {
    Arc::new(Pod::from_json(&Value::from(pod.clone()).to_string()).unwrap())
}

struct World {
    engine: Engine,
    now: Timestamp,
}

impl World {
    fn new(policies: Value, nodes: impl IntoIterator<Item = lab::Node>) -> Self {
        let settings = Config::from_value(&config(&policies)).unwrap().settings;
        let mut world = Self {
            engine: Engine::new(settings, Feed::Snapshot),
            now: START,
        };
        nodes.into_iter().for_each(|node| world.put_node(node));
        world
    }

    fn put_node(&mut self, node: lab::Node) {
        let object = Object::from_json(Kind::Node, &Value::from(node).to_string()).unwrap();
        self.engine.apply(object, self.now);
    }

    fn put(&mut self, pod: lab::Pod) {
        self.engine.apply(parse(&pod).into(), self.now);
    }

    fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
    }

    /// Replaces the samples with these fractions, as of now.
    fn sample(&mut self, measure: Measure, fractions: &[(&str, f64)]) {
        let sample = |&(node, fraction): &(&str, f64)| {
            (
                Sym::new(node),
                Sample {
                    used: Used::Fraction(fraction),
                    at: self.now,
                },
            )
        };
        let samples = fractions.iter().map(sample).collect();
        self.engine
            .loads_mut()
            .set(&LoadOrigin::MetricsApi, measure, samples);
    }

    fn names(&self) -> Vec<String> {
        let nodes = self.engine.cluster().nodes().iter();
        let mut names: Vec<_> = nodes.map(|(_, node)| node.name.to_string()).collect();
        names.sort();
        names
    }

    fn verdicts(&mut self, pod: &lab::Pod) -> Vec<Verdict> {
        self.engine
            .filter(&parse(pod), &self.names(), &[], self.now)
            .unwrap()
    }

    /// The nodes that pass, sorted and joined by spaces.
    fn passing(&mut self, pod: &lab::Pod) -> String {
        let judged = self.names().into_iter().zip(self.verdicts(pod));
        let fitting = judged.filter(|(_, verdict)| *verdict == Verdict::Fits);
        fitting.map(|(name, _)| name).collect::<Vec<_>>().join(" ")
    }

    fn scores(&mut self, pod: &lab::Pod) -> Vec<i64> {
        self.engine
            .prioritize(&parse(pod), &self.names(), &[], self.now)
            .unwrap()
    }

    fn bind(&mut self, pod: &lab::Pod, node: &str) -> bool {
        self.engine.begin_bind(&parse(pod), node, self.now).is_ok()
    }

    /// Each reason of the only policy for a node, with its detail.
    fn why(&self, pod: &lab::Pod, node: &str) -> String {
        let (cluster, pod) = (self.engine.cluster(), parse(pod));
        let cycle = Cycle {
            cluster,
            pod: &pod,
            now: self.now,
        };
        let plugin = &self.engine.settings().profiles[0]
            .filters
            .last()
            .unwrap()
            .plugin;
        let PreFilter::Filter(filter) = plugin.pre_filter(cycle) else {
            panic!("the policy does not apply");
        };
        let view = NodeView::new(cluster.nodes(), cluster.nodes().id(node).unwrap());
        let reasons = filter.rejection(&view).reasons.into_iter();
        let told = reasons.map(|reason| format!("{reason}: {}", filter.detail(&view, &reason)));
        told.collect::<Vec<_>>().join("\n")
    }

    /// The pods that a search of all nodes would evict, joined by spaces.
    fn victims(&mut self, pod: &lab::Pod) -> String {
        let unknown = Proposal {
            node: "gone".into(),
            victims: Vec::new(),
            violations: 0,
        };
        let answer = self
            .engine
            .preempt(&parse(pod), vec![unknown], self.now)
            .unwrap();
        let victims = answer.iter().take(1).flat_map(|proposal| &proposal.victims);
        let names = victims.map(|victim| victim.uid.replace("default/", ""));
        names.collect::<Vec<_>>().join(" ")
    }
}
