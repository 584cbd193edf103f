//! A generated release, with the nodes and the namespace that it has to itself.
//!
//! No outcome may rest on a tie or a race. So where there are several nodes all pods have one
//! size, and a Deployment that grows has the same pods as before and may lose one at a time.

use fastrand::Rng;
use lab::claims::with;
use lab::{HOSTNAME, node, pod};
use serde_json::{Value, json};

use super::rules::{add_odd_strategy, add_rule, add_rule_on_amounts};

pub struct Case {
    /// Of its namespace, and the value of the label `case` on its nodes.
    pub name: String,
    pub nodes: Vec<Value>,
    /// Device classes, devices and RuntimeClasses.
    pub equipment: Vec<Value>,
    /// What runs before the release. It all fits.
    pub old: Vec<Value>,
    /// Quotas and LimitRanges, created once `old` runs.
    pub rules: Vec<Value>,
    pub release: Vec<Value>,
}

#[derive(Clone, Copy)]
struct Shape {
    millicores: usize,
    has_host_port: bool,
    shuns_its_kind: bool,
}

pub fn pick<T: Clone>(rng: &mut Rng, all: &[T]) -> T {
    all[rng.usize(..all.len())].clone()
}

impl Case {
    pub fn draw(seed: u64) -> Self {
        let (rng, name) = (&mut Rng::with_seed(seed), format!("case-{seed}"));
        let cpus = Vec::from_iter((0..rng.usize(1..=3)).map(|_| rng.usize(1..=3)));
        let own_node = |(index, cpu): (usize, &usize)| {
            node(&format!("{name}-{index}"))
                .label("case", &name)
                .allocatable("cpu", &cpu.to_string())
                .into()
        };
        let nodes = cpus.iter().enumerate().map(own_node).collect();
        let mut case = Self {
            name,
            nodes,
            old: Vec::new(),
            equipment: Vec::new(),
            rules: Vec::new(),
            release: Vec::new(),
        };

        let old = Shape {
            millicores: 1000,
            has_host_port: rng.u8(..5) == 0,
            shuns_its_kind: rng.u8(..5) == 0,
        };
        let room = if old.has_host_port || old.shuns_its_kind {
            cpus.len()
        } else {
            cpus.iter().sum()
        };
        let is_update = rng.u8(..4) > 0 && seed % 3 != 2;
        let kinds: &[_] = match is_update {
            true => &[
                "Deployment",
                "Deployment",
                "Deployment",
                "StatefulSet",
                "DaemonSet",
            ],
            false => &[
                "Deployment",
                "StatefulSet",
                "DaemonSet",
                "Job",
                "ReplicaSet",
                "ReplicationController",
            ],
        };
        let kind = pick(rng, kinds);
        let before = room.saturating_sub(pick(rng, &[0, 0, 0, 1, 2])).max(1);
        let after = if kind == "DaemonSet" {
            cpus.len()
        } else {
            (before + pick(rng, &[1, 1, 1, 0, 2]) - 1).max(1)
        };
        let grows = kind == "Deployment" && is_update && after > before;
        let may_resize = !grows && (cpus.len() == 1 || kind == "DaemonSet" || !is_update);
        let new = Shape {
            millicores: if may_resize {
                pick(rng, &[500, 1000, 1500])
            } else {
                1000
            },
            ..old
        };

        let strategy = strategy(rng, kind, grows);
        case.old.extend(
            is_update.then(|| with(case.workload(kind, before, old, "old"), strategy.clone())),
        );
        let mut release = with(case.workload(kind, after, new, "new"), strategy.clone());
        match rng.u8(..10) {
            0 if is_update => release = with(case.workload(kind, after, old, "old"), strategy),
            _ if seed % 3 == 2 => add_rule_on_amounts(rng, &mut case, &mut release, after),
            1 => add_odd_strategy(rng, kind, &mut release),
            _ => add_rule(rng, &mut case, &mut release, after),
        }
        case.release.push(release);
        case
    }

    fn workload(&self, kind: &str, replicas: usize, shape: Shape, version: &str) -> Value {
        let mut pod = pod("app")
            .request("cpu", &format!("{}m", shape.millicores))
            .with(json!({"spec": {"nodeSelector": {"case": self.name}}}));
        if shape.shuns_its_kind {
            pod = pod.anti_affinity(HOSTNAME, "app");
        }
        let mut spec = Value::from(pod)["spec"].clone();
        if shape.has_host_port {
            spec["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
        }
        let selector = json!({"matchLabels": {"app": "app"}});
        let (api_version, own) = match kind {
            "Job" => (
                "batch/v1",
                json!({"parallelism": replicas, "template": {"spec": {"restartPolicy": "Never"}}}),
            ),
            "ReplicationController" => (
                "v1",
                json!({"replicas": replicas, "selector": {"app": "app"}}),
            ),
            "DaemonSet" => ("apps/v1", json!({"selector": selector})),
            "StatefulSet" => (
                "apps/v1",
                json!({"replicas": replicas, "selector": selector, "serviceName": "app"}),
            ),
            _ => (
                "apps/v1",
                json!({"replicas": replicas, "selector": selector}),
            ),
        };
        let template =
            json!({"metadata": {"labels": {"app": "app", "version": version}}, "spec": spec});
        json!({
            "apiVersion": api_version, "kind": kind, "metadata": {"name": "app", "namespace": self.name},
            "spec": with(json!({"template": template}), own),
        })
    }

    /// Whether these, the pods of its namespace, are just those that the workloads ask for, and run.
    pub fn has_rolled_out(&self, workloads: &[Value], pods: &[&Value]) -> bool {
        let [Value::Object(workload)] = workloads else {
            return pods.is_empty();
        };
        let spec = &workload["spec"];
        let wanted = spec["replicas"].as_u64().or(spec["parallelism"].as_u64());
        let runs = |pod: &&Value| {
            pod["status"]["phase"] == "Running"
                && pod["metadata"]["labels"]["version"]
                    == spec["template"]["metadata"]["labels"]["version"]
        };
        pods.len() == wanted.map_or(self.nodes.len(), |it| it as usize) && pods.iter().all(runs)
    }
}

fn strategy(rng: &mut Rng, kind: &str, grows: bool) -> Value {
    let pace = |surge: Value, unavailable: Value| json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}});
    let safe = [
        pace(json!(0), json!(1)),
        pace(json!(1), json!(1)),
        json!({"type": "Recreate"}),
    ];
    let others = [
        json!({}),
        pace(json!(1), json!(0)),
        pace(json!("100%"), json!(0)),
        pace(json!("50%"), json!("40%")),
        pace(json!(0), json!("10%")),
    ];
    match kind {
        "Deployment" if grows || rng.u8(..3) == 0 => {
            json!({"spec": {"strategy": pick(rng, &safe)}})
        }
        "Deployment" => json!({"spec": {"strategy": pick(rng, &others)}}),
        "DaemonSet" => {
            json!({"spec": {"updateStrategy": pick(rng, &[json!({}), pace(json!(1), json!(0)), pace(json!(0), json!("50%"))])}})
        }
        "StatefulSet" => {
            json!({"spec": {"podManagementPolicy": pick(rng, &["OrderedReady", "Parallel"])}})
        }
        _ => json!({}),
    }
}
