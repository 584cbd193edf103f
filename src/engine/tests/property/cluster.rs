//! The API server of the property test: what is true, and a watch that tells of it late.

use std::collections::{BTreeMap, VecDeque};

use lab::ZONE;

use super::super::*;

pub const NODES: [&str; 4] = ["a1", "a2", "b1", "b2"];
pub const MAX_IN_A_ZONE: usize = 2;
const NODE_CPUS: u32 = 4;

#[derive(Clone, Debug, Default)]
pub struct TruePod {
    pub name: String,
    pub cpus: u32,
    pub priority: i32,
    /// `plain`, `solitary` on its node, or `limited` in its zone.
    pub app: &'static str,
    pub is_protected: bool,
    pub is_undeletable: bool,
    pub node: Option<String>,
    pub nominated: Option<String>,
    pub failure: Option<&'static str>,
    pub is_victim: bool,
    pub is_terminating: bool,
}

impl TruePod {
    pub fn object(&self) -> lab::Pod {
        let failure = (self.failure.filter(|_| self.node.is_none()))
            .map(|reason| json!({"type": "PodScheduled", "status": "False", "reason": reason}));
        let target = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
        let conditions =
            Vec::from_iter(failure.into_iter().chain(self.is_victim.then_some(target)));
        let pod = with_priority(cpus(&self.name, self.cpus), self.priority)
            .label("app", self.app)
            .label("protected", &self.is_protected.to_string())
            .with(json!({
                "metadata": {"deletionTimestamp": self.is_terminating.then_some("2026-01-01T00:00:00Z")},
                "spec": {"nodeName": self.node},
                "status": {"nominatedNodeName": self.nominated, "conditions": conditions},
            }));
        match self.app {
            "solitary" => pod.anti_affinity(HOSTNAME, "solitary"),
            _ => pod,
        }
    }

    /// The hard rules, judged without the engine. Each of `others` comes with its node.
    pub fn fits<'a>(
        &self,
        node: &str,
        others: impl Iterator<Item = (&'a TruePod, &'a str)>,
    ) -> bool {
        let in_zone: Vec<_> = others
            .filter(|(other, at)| other.name != self.name && at[..1] == node[..1])
            .collect();
        let here = || {
            in_zone
                .iter()
                .filter(|(_, at)| *at == node)
                .map(|(other, _)| other)
        };
        let limited = in_zone.iter().filter(|(other, _)| other.app == "limited");
        self.cpus + here().map(|other| other.cpus).sum::<u32>() <= NODE_CPUS
            && (self.app != "solitary" || here().all(|other| other.app != "solitary"))
            && (self.app != "limited" || limited.count() < MAX_IN_A_ZONE)
    }
}

#[derive(Default)]
pub struct Truth {
    pub pods: BTreeMap<String, TruePod>,
    /// Each change that the engine has not heard of; `None` for a deletion.
    unsent: VecDeque<(String, Option<TruePod>)>,
}

impl Truth {
    pub fn nodes() -> impl Iterator<Item = lab::Node> {
        NODES.iter().map(|name| node(name).label(ZONE, &name[..1]))
    }

    pub fn put(&mut self, pod: TruePod) {
        self.unsent.push_back((pod.name.clone(), Some(pod.clone())));
        self.pods.insert(pod.name.clone(), pod);
    }

    pub fn edit(&mut self, name: &str, change: impl FnOnce(&mut TruePod)) {
        if let Some(mut pod) = self.pods.get(name).cloned() {
            change(&mut pod);
            self.put(pod);
        }
    }

    pub fn delete(&mut self, name: &str) {
        self.pods.remove(name);
        self.unsent.push_back((name.to_owned(), None));
    }

    /// As the API server does: a pod that has no node goes at once.
    pub fn evict(&mut self, name: &str) {
        match self.pods.get(name).map(|pod| pod.node.is_some()) {
            Some(true) => self.edit(name, |pod| {
                (pod.is_victim, pod.is_terminating) = (true, true)
            }),
            _ => self.delete(name),
        }
    }

    pub fn bound(&self) -> impl Iterator<Item = (&TruePod, &str)> {
        (self.pods.values()).filter_map(|pod| Some((pod, pod.node.as_deref()?)))
    }

    pub fn deliver(&mut self, world: &mut World, count: usize) {
        for (name, pod) in self.unsent.drain(..count.min(self.unsent.len())) {
            match pod {
                Some(pod) => world.apply(pod.object()),
                None => world.delete(&name),
            }
        }
    }
}
