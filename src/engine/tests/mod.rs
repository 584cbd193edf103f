//! The engine through time, with a clock that the test moves.

mod backlog;
mod batches;
mod contention;
mod dialects;
mod failing_open;
mod gangs;
mod history;
mod kueue;
mod limits;
mod moves;
mod native_groups;
mod order;
mod plans;
mod pool;
mod preemption;
mod releases;
mod requeue;
mod reservations;
mod room;
mod running_gangs;
mod shared_victims;
mod sharing;
mod takeover;

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use lab::{HOSTNAME, node, pod};
use serde_json::{Value, json};

use super::*;
use crate::config::Config;
use crate::model::{Kind, Object, ObjectKey, Pod, Sym};
use crate::planner::victims::Fate;

struct World {
    engine: Engine,
    now: Timestamp,
}

fn parse(pod: &lab::Pod) -> Arc<Pod> {
    Arc::new(Pod::from_json(&Value::from(pod.clone()).to_string()).unwrap())
}

fn cpus(name: &str, count: u32) -> lab::Pod {
    pod(name).request("cpu", &count.to_string())
}

fn with_priority(pod: lab::Pod, priority: i32) -> lab::Pod {
    pod.with(json!({"spec": {"priority": priority}}))
}

/// As kube-scheduler leaves a pod that it could not place.
fn marked(pod: &lab::Pod) -> lab::Pod {
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    pod.clone()
        .with(json!({"status": {"conditions": [condition]}}))
}

fn describe(action: Action) -> String {
    match action {
        Action::Wake(pod) => format!("wake {}", pod.name),
        Action::Nominate(pod, node) => format!("nominate {} to {node}", pod.name),
        Action::MarkUnschedulable(pod) => format!("mark {}", pod.name),
        Action::MarkScheduled(pod) => format!("mend {}", pod.name),
        Action::WithdrawNomination(pod) => format!("withdraw {}", pod.name),
        Action::VerifyVictim(pod, _) => format!("verify victim {}", pod.name),
        Action::EvictMember(pod) => format!("evict member {}", pod.name),
        Action::Verify(pod) => format!("verify {}", pod.name),
        Action::Warn(_, reason, note) => format!("{reason}: {note}"),
        Action::Move(step) => format!("{:?} {}", step.write, step.plan.pod.name),
        Action::ReviewMove(plan) => format!("review {}", plan.pod.name),
        Action::Restore(pod) => format!("restore {}", pod.name),
        Action::Evict(Eviction {
            preemptor, victims, ..
        }) => {
            let victims: Vec<_> = victims.iter().map(|victim| &*victim.name).collect();
            format!("evict [{}] for {}", victims.join(" "), preemptor.name)
        }
    }
}

impl World {
    /// Each node has 4 CPUs.
    fn new(config: Value, nodes: &[&str]) -> Self {
        let engine = Engine::new(Config::from_value(&config).unwrap().settings, Feed::Live);
        let mut world = Self {
            engine,
            now: "2026-01-01T12:00:00Z".parse().unwrap(),
        };
        nodes.iter().for_each(|name| world.apply(node(name)));
        world
    }

    fn deciding(nodes: &[&str]) -> Self {
        Self::new(json!({"mode": "decide"}), nodes)
    }

    fn apply(&mut self, object: impl Into<Value>) {
        let object = object.into();
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let kind = Kind::find(api_version, object["kind"].as_str().unwrap()).unwrap();
        self.engine.apply(
            Object::from_json(kind, &object.to_string()).unwrap(),
            self.now,
        );
    }

    fn delete(&mut self, name: &str) {
        self.engine
            .remove(&ObjectKey::new(Kind::Pod, "default", name, ""), self.now);
    }

    fn verdicts(&mut self, pod: &lab::Pod, offer: &[&str]) -> Result<Vec<Verdict>, String> {
        self.engine
            .filter(&parse(pod), offer, &[], self.now)
            .map_err(|error| error.to_string())
    }

    fn filter<'a>(&mut self, pod: &lab::Pod, offer: &[&'a str]) -> Vec<&'a str> {
        let verdicts = offer.iter().zip(self.verdicts(pod, offer).unwrap());
        verdicts
            .filter(|(_, verdict)| *verdict == Verdict::Fits)
            .map(|(name, _)| *name)
            .collect()
    }

    /// A whole failed attempt of kube-scheduler's.
    #[track_caller]
    fn reject(&mut self, pod: &lab::Pod, offer: &[&str]) {
        assert_eq!(self.filter(pod, offer), [""; 0]);
        self.apply(marked(pod));
    }

    fn bind(&mut self, pod: &lab::Pod, node: &str) -> Result<BindStart, String> {
        self.engine
            .begin_bind(&parse(pod), node, self.now)
            .map_err(|error| error.to_string())
    }

    /// What the engine asks for while these seconds pass.
    fn wait(&mut self, seconds: u64) -> Vec<String> {
        let mut actions = Vec::new();
        for _ in 0..10 * seconds {
            self.now += Duration::from_millis(100);
            for action in self.engine.tick(self.now, || true) {
                if let Action::Evict(eviction) = &action {
                    let fate = |victim: &Arc<Pod>| {
                        if victim.labels.get_str("undeletable").is_some() {
                            Fate::Refused
                        } else {
                            Fate::Deleted
                        }
                    };
                    let fates: Vec<_> = eviction.victims.iter().map(fate).collect();
                    self.engine
                        .finish_eviction(eviction, &fates, true, self.now);
                    self.engine.take_actions();
                }
                actions.push(describe(action));
            }
        }
        actions
    }
}

const NOTHING: [&str; 0] = [];
