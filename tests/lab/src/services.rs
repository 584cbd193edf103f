//! A cluster in use: Deployments that the default scheduler has spread, under real controllers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::Api;
use crate::control_plane::ControlPlane;
use crate::kubelet::Kubelet;
use crate::objects::{ZONE, name_of, node, node_of, pod};
use crate::process::Process;
use crate::scheduler::Scheduler;
use crate::wait::wait_for;

const NODES: usize = 60;
const ZONES: usize = 3;
/// Of the cpu of all nodes.
const REQUESTED_PERCENT: u32 = 45;
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";

/// 60 nodes in three zones, and Deployments of 6 to 18 replicas, half with a hard zone spread.
pub struct Services {
    /// As they were created.
    pub deployments: Vec<Value>,
    /// How many of the largest nodes their requests would fill.
    pub fewest_nodes: usize,
    zones: BTreeMap<String, usize>,
    ends_at_once: bool,
    api: Api,
    _kubelet: Kubelet,
    _controllers: Process,
}

fn deployment(index: usize, shutdown: Duration, dice: &mut fastrand::Rng) -> (Value, u32) {
    let (app, replicas) = (format!("app-{index}"), dice.u32(6..=18));
    let cpu = [250, 500, 500, 1000, 1000, 2000, 2000][dice.usize(..7)];
    let mut template = pod(&app)
        .with(json!({"spec": {"terminationGracePeriodSeconds": shutdown.as_secs()}}))
        .request("cpu", &format!("{cpu}m"))
        .request("memory", &format!("{}Mi", cpu * dice.u32(1..=4)));
    if index.is_multiple_of(2) {
        template = template.spread(ZONE, &app);
    }
    let labels = json!({"app": app});
    let object = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": app, "namespace": "default"},
        "spec": {
            "replicas": replicas, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": Value::from(template)["spec"]},
        },
    });
    (object, cpu * replicas)
}

impl Services {
    /// The nodes have each number of `cpus` in turn, with 4 GiB for each. A pod is Ready 0.2 s after
    /// its bind, and gone `shutdown` after its deletion. No scheduler is left running.
    pub fn start(plane: &ControlPlane, seed: u64, cpus: &[u32], shutdown: Duration) -> Services {
        let (api, mut dice) = (plane.api.clone(), fastrand::Rng::with_seed(seed));
        let mut sizes = Vec::from_iter((0..NODES).map(|index| cpus[index / ZONES % cpus.len()]));
        let name = |index: usize| format!("node-{index:02}");
        api.create_all(sizes.iter().enumerate().map(|(index, cpus)| {
            node(&name(index))
                .label(ZONE, &format!("zone-{}", index % ZONES))
                .allocatable("cpu", &cpus.to_string())
                .allocatable("memory", &format!("{}Gi", 4 * cpus))
        }));
        let (mut deployments, mut millicores) = (Vec::new(), 0);
        while millicores < 10 * REQUESTED_PERCENT * sizes.iter().sum::<u32>() {
            let (object, size) = deployment(deployments.len(), shutdown, &mut dice);
            deployments.push(object);
            millicores += size;
        }
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        let holds_all = |count: &usize| 1000 * sizes[..*count].iter().sum::<u32>() >= millicores;
        let services = Services {
            fewest_nodes: (0..=NODES).find(holds_all).expect("enough nodes"),
            zones: (0..NODES).map(|it| (name(it), it % ZONES)).collect(),
            _kubelet: Kubelet::start(&api, Duration::from_millis(200), shutdown),
            _controllers: plane.controller_manager(&["deployment", "replicaset"]),
            deployments: api.create_all(deployments),
            ends_at_once: shutdown.is_zero(),
            api,
        };
        let _stock = Scheduler::start(plane, json!({}));
        services.wait_settled();
        services
    }

    /// Gives each Deployment a budget of one pod. Returns their controller.
    pub fn allow_one_disruption(&self, plane: &ControlPlane) -> Process {
        let controller = plane.controller_manager(&["disruption"]);
        self.api.create_all(self.deployments.iter().map(|it| {
            json!({
                "apiVersion": "policy/v1", "kind": "PodDisruptionBudget",
                "metadata": {"name": name_of(it), "namespace": "default"},
                "spec": {"maxUnavailable": 1, "selector": it["spec"]["selector"]},
            })
        }));
        wait_for("the budgets to be counted", || {
            let budgets = self.api.list("/apis/policy/v1/poddisruptionbudgets");
            (budgets.iter()).all(|it| it["status"]["disruptionsAllowed"] == 1)
        });
        controller
    }

    /// Until every rollout is over and its old pods are gone.
    pub fn wait_settled(&self) {
        wait_for("the rollouts to end", || {
            self.api.list(DEPLOYMENTS).iter().all(|it| {
                let counts = ["replicas", "updatedReplicas", "availableReplicas"];
                it["status"]["observedGeneration"] == it["metadata"]["generation"]
                    && counts
                        .iter()
                        .all(|count| it["status"][count] == it["spec"]["replicas"])
            })
        });
        wait_for("the old pods to go", || {
            self.ends_at_once
                || (self.api.pods().iter()).all(|it| it["metadata"]["deletionTimestamp"].is_null())
        });
    }

    /// Replaces the pods of these Deployments, all at the same time.
    pub fn roll(&self, deployments: &[Value]) {
        let annotations = json!({"release": fastrand::u64(..).to_string()});
        for deployment in deployments {
            let template = json!({"metadata": {"annotations": annotations}});
            self.api
                .patch(deployment, json!({"spec": {"template": template}}));
        }
        self.wait_settled();
    }

    pub fn roll_one_at_a_time(&self) {
        self.deployments.chunks(1).for_each(|one| self.roll(one));
    }

    /// A peak of 1.4 times the load, during which a third of the Deployments are rolled. It
    /// `lasts` so long after that.
    pub fn play_day(&self, day: usize, lasts: Duration) {
        self.scale(140);
        let due = self.deployments.chunks(1).skip(day % 3).step_by(3);
        due.for_each(|one| self.roll(one));
        std::thread::sleep(lasts);
        self.scale(100);
    }

    /// Sets every Deployment to this percentage of the replicas that it began with.
    fn scale(&self, percent: u64) {
        for deployment in &self.deployments {
            let replicas = deployment["spec"]["replicas"].as_u64().expect("a count");
            let spec = json!({"replicas": (replicas * percent + 50) / 100});
            self.api.patch(deployment, json!({"spec": spec}));
        }
        self.wait_settled();
    }

    pub fn nodes_in_use(&self) -> usize {
        BTreeSet::from_iter(self.api.pods().iter().filter_map(node_of)).len()
    }

    /// The Deployments with more than half of their replicas, rounded up, on one node, or all in one zone.
    pub fn crowded(&self) -> Vec<&str> {
        let pods = self.api.pods();
        let is_crowded = |app: &&str| {
            let own = pods
                .iter()
                .filter(|it| it["metadata"]["labels"]["app"] == *app);
            let nodes = Vec::from_iter(own.filter_map(node_of));
            let beside = |node: &&str| nodes.iter().filter(|other| *other == node).count();
            nodes
                .iter()
                .any(|node| beside(node) > nodes.len().div_ceil(2))
                || BTreeSet::from_iter(nodes.iter().map(|node| self.zones[*node])).len() == 1
        };
        Vec::from_iter(self.deployments.iter().map(name_of).filter(is_crowded))
    }
}
