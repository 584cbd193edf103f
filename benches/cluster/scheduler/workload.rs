//! What is scheduled, and what already runs.

use lab::{HOSTNAME, Pod, ZONE, pod};
use serde_json::{Value, json};

use super::objects::{self, DISK, SSD_EVERY, ZONES};

const APPS_IN_THE_MIX: usize = 200;
const NAMESPACES: usize = 20;
pub const RESIDENTS_ON_A_NODE: usize = 6;

/// The mix comes last, since its residents stay.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Workload {
    Plain,
    Spread,
    Mix,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// At most one pod more in any zone than in another.
    EvenZones,
    OnePerNode,
    RatherOnePerNode,
    OnSsd,
    /// In a zone that has a pod of the namespace's first app.
    NearFirstApp,
}

/// A set of like pods, such as a Deployment's.
pub struct App {
    pub number: usize,
    pub namespace: String,
    pub rules: &'static [Rule],
    pub millicores: u32,
    /// Running pods: the node of each.
    pub residents: Vec<usize>,
}

impl Workload {
    pub fn title(self) -> &'static str {
        match self {
            Workload::Plain => "plain pods",
            Workload::Spread => "spread and anti-affinity",
            Workload::Mix => "200 workloads, half full",
        }
    }

    pub fn usual_pods(self) -> usize {
        match self {
            Workload::Plain => 1500,
            Workload::Spread => 1200,
            Workload::Mix => 600,
        }
    }

    pub fn usual_rounds(self) -> usize {
        if self == Workload::Mix { 3 } else { 5 }
    }

    pub fn apps(self, nodes: usize) -> Vec<App> {
        let alone = |rules| App {
            number: 0,
            namespace: "default".into(),
            rules,
            millicores: 100,
            residents: Vec::new(),
        };
        match self {
            Workload::Plain => vec![alone(&[])],
            Workload::Spread => vec![alone(&[Rule::EvenZones, Rule::OnePerNode])],
            Workload::Mix => (0..APPS_IN_THE_MIX)
                .map(|n| App::of_mix(n, nodes))
                .collect(),
        }
    }
}

impl App {
    fn of_mix(number: usize, nodes: usize) -> App {
        let rules: &[Rule] = match number % 20 {
            0..10 => &[],
            10..13 => &[Rule::EvenZones],
            13..15 => &[Rule::RatherOnePerNode],
            15..17 => &[Rule::OnePerNode],
            17 => &[Rule::EvenZones, Rule::OnePerNode],
            18 => &[Rule::OnSsd],
            _ => &[Rule::NearFirstApp],
        };
        let replicas = nodes * RESIDENTS_ON_A_NODE / APPS_IN_THE_MIX;
        // A run of nodes that wraps at a whole number of zones keeps every rule.
        let place = |slot: usize| {
            if rules.contains(&Rule::OnSsd) {
                slot * SSD_EVERY % (nodes - nodes % SSD_EVERY)
            } else {
                slot % (nodes - nodes % ZONES)
            }
        };
        App {
            number,
            namespace: format!("team-{}", number / (APPS_IN_THE_MIX / NAMESPACES)),
            rules,
            // Six of the mean take half a node.
            millicores: [250, 500, 500, 650, 750, 1000, 1000][number % 7],
            residents: (number * replicas..(number + 1) * replicas)
                .map(place)
                .collect(),
        }
    }

    pub fn name(&self) -> String {
        app_name(self.number)
    }

    pub fn first_of_namespace(&self) -> usize {
        self.number - self.number % (APPS_IN_THE_MIX / NAMESPACES)
    }

    /// An app that already runs has full-size pods and a ReplicaSet; the others have bare pods.
    pub fn pod(&self, name: &str) -> Pod {
        let mut pod = pod(name)
            .namespace(&self.namespace)
            .label("app", &self.name());
        if !self.residents.is_empty() {
            let owner = json!({
                "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": self.name(),
                "uid": format!("00000000-0000-4000-8000-{:012}", self.number), "controller": true,
            });
            pod = objects::as_service(pod, self.number)
                .with(json!({"metadata": {"ownerReferences": [owner]}}));
        }
        let pod = pod
            .request("cpu", &format!("{}m", self.millicores))
            .request("memory", &format!("{}Mi", 4 * self.millicores));
        self.rules
            .iter()
            .fold(pod, |pod, rule| self.constrain(pod, *rule))
    }

    fn constrain(&self, pod: Pod, rule: Rule) -> Pod {
        let name = self.name();
        match rule {
            Rule::EvenZones => pod.spread(ZONE, &name),
            Rule::OnePerNode => pod.anti_affinity(HOSTNAME, &name),
            Rule::NearFirstApp => pod.affinity(ZONE, &app_name(self.first_of_namespace())),
            Rule::OnSsd => pod.with(json!({"spec": {"nodeSelector": {DISK: "ssd"}}})),
            Rule::RatherOnePerNode => {
                let term = json!({"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": name}}});
                pod.with(json!({"spec": {"affinity": {"podAntiAffinity": {
                    "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": term}],
                }}}}))
            }
        }
    }

    /// It gives pods without constraints kube-scheduler's default spread.
    pub fn replica_set(&self) -> Value {
        let labels = json!({"app": self.name()});
        json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet",
            "metadata": {"name": self.name(), "namespace": self.namespace},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": Value::from(self.pod("any"))["spec"]},
            },
        })
    }
}

fn app_name(number: usize) -> String {
    format!("app-{number:03}")
}
