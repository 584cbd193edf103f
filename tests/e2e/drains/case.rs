//! A small generated cluster: a namespace, and nodes that only its pods select.

use fastrand::Rng;
use lab::claims::with;
use lab::{HOSTNAME, ZONE, node, pod};
use serde_json::{Value, json};

use crate::support::workload;

pub struct Case {
    pub name: String,
    pub nodes: Vec<Value>,
    pub workloads: Vec<Value>,
    /// Budgets, quotas and LimitRanges, which are created once the pods run.
    pub rules: Vec<Value>,
    pub pods: usize,
}

impl Case {
    pub fn draw(seed: u64) -> Self {
        let (rng, name) = (&mut Rng::with_seed(seed), format!("case-{seed}"));
        let own = |index| {
            let named = node(&format!("{name}-{index}")).label("case", &name);
            named.label(ZONE, &format!("zone-{}", index % 2)).into()
        };
        let mut case = Self {
            nodes: (0..rng.usize(5..8)).map(own).collect(),
            name,
            workloads: Vec::new(),
            rules: Vec::new(),
            pods: 0,
        };
        (0..rng.usize(4..7)).for_each(|index| case.add_workload(&format!("app-{index}"), rng));
        let quota = |pods: usize| ("ResourceQuota", json!({"hard": {"pods": pods.to_string()}}));
        let limit = json!({"limits": [{"type": "Container", "min": {"cpu": "300m"}}]});
        let rules = [
            quota(case.pods),
            quota(case.pods + 1),
            quota(case.pods - 1),
            ("LimitRange", limit),
        ];
        if let Some((kind, spec)) = rules.into_iter().nth(rng.usize(..9)) {
            case.add_rule("v1", kind, "team", spec);
        }
        case
    }

    fn add_rule(&mut self, version: &str, kind: &str, name: &str, spec: Value) {
        let metadata = json!({"name": name, "namespace": self.name});
        (self.rules)
            .push(json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}));
    }

    fn add_workload(&mut self, app: &str, rng: &mut Rng) {
        let kind = [
            "Deployment",
            "Deployment",
            "Deployment",
            "StatefulSet",
            "Job",
        ][rng.usize(..5)];
        let size = [1, 1, 2, 2, 3][rng.usize(..5)];
        let selector = json!({"matchLabels": {"app": app}});
        let plain = (pod(app).namespace(&self.name))
            .request("cpu", ["250m", "500m", "1"][rng.usize(..3)])
            .with(json!({"spec": {"nodeSelector": {"case": self.name}}}));
        let together = json!([{"weight": 100, "podAffinityTerm": {"topologyKey": HOSTNAME, "labelSelector": selector}}]);
        let template = match rng.usize(..8) {
            0 => plain.anti_affinity(HOSTNAME, app),
            1 if size < 3 => plain.anti_affinity(ZONE, app),
            2 => plain.spread(ZONE, app),
            3 | 4 => plain.with(json!({"spec": {"affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": together}}}})),
            _ => plain,
        };
        let pace = |surge: u32| json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": 1}}});
        let policy = |action: &str, limit: u32| {
            let rule = json!({"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]});
            json!({"backoffLimit": limit, "podFailurePolicy": {"rules": [rule]}})
        };
        let spec = match (kind, rng.usize(..8)) {
            ("Deployment", 0) => json!({"strategy": {"type": "Recreate"}}),
            ("Deployment", surge @ (1 | 2)) => pace(surge as u32 - 1),
            ("StatefulSet", ..4) => json!({"podManagementPolicy": "OrderedReady"}),
            ("Job", limit @ ..3) => json!({"backoffLimit": limit}),
            ("Job", 3) => policy("Ignore", 0),
            ("Job", 4) => policy("FailJob", 6),
            _ => json!({}),
        };
        self.workloads
            .push(with(workload(kind, size, template), json!({"spec": spec})));
        self.pods += size;
        let budgets = [
            json!({"minAvailable": 1}),
            json!({"maxUnavailable": 1}),
            json!({"minAvailable": "50%"}),
        ];
        if let Some(budget) = budgets
            .into_iter()
            .nth(rng.usize(..10))
            .filter(|_| kind != "Job")
        {
            self.add_rule(
                "policy/v1",
                "PodDisruptionBudget",
                app,
                with(budget, json!({"selector": selector})),
            );
        }
    }

    pub fn has(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        metadata["namespace"] == self.name || metadata["labels"]["case"] == self.name
    }
}
