//! A cluster whose workloads take half of its cpu, as the default scheduler would have spread them.

use serde_json::{Value, json};

use crate::objects::{Node, ZONE, node, pod};

pub struct HalfFull {
    /// With 4 GiB for each CPU, in three zones.
    pub nodes: Vec<Node>,
    /// Two in three are spread over the zones with a hard constraint.
    pub replica_sets: Vec<Value>,
    /// How many nodes the requests would fill.
    pub needed: f64,
}

impl HalfFull {
    /// Of nodes with 16 CPUs.
    pub fn new(nodes: usize, seed: u64) -> HalfFull {
        HalfFull::with_cpus(nodes, 16, seed)
    }

    pub fn with_cpus(nodes: usize, cpus: u32, seed: u64) -> HalfFull {
        let mut dice = fastrand::Rng::with_seed(seed);
        let (mut millicores, mut replica_sets) = (0, Vec::new());
        while millicores < 500 * cpus * nodes as u32 {
            let (app, replicas) = (format!("app-{}", replica_sets.len()), dice.u32(3..25));
            let cpu = [250, 500, 500, 1000, 1000, 2000][dice.usize(..6)];
            let mut template = pod(&app)
                .request("cpu", &format!("{cpu}m"))
                .request("memory", &format!("{}Mi", cpu * dice.u32(1..6)));
            if replica_sets.len() % 3 != 0 {
                template = template.spread(ZONE, &app);
            }
            let labels = json!({"app": app});
            replica_sets.push(json!({
                "apiVersion": "apps/v1", "kind": "ReplicaSet",
                "metadata": {"name": app, "namespace": "default"},
                "spec": {
                    "replicas": replicas, "selector": {"matchLabels": labels},
                    "template": {"metadata": {"labels": labels}, "spec": Value::from(template)["spec"]},
                },
            }));
            millicores += cpu * replicas;
        }
        let sized = |index: usize| {
            let named =
                node(&format!("node-{index:04}")).label(ZONE, &format!("zone-{}", index % 3));
            named
                .allocatable("cpu", &cpus.to_string())
                .allocatable("memory", &format!("{}Gi", 4 * cpus))
        };
        HalfFull {
            nodes: (0..nodes).map(sized).collect(),
            replica_sets,
            needed: f64::from(millicores) / f64::from(1000 * cpus),
        }
    }

    /// The cluster as a List, with the pods where `nodesift simulate` puts them.
    pub fn snapshot(&self, binary: &str) -> Value {
        let folder = tempfile::tempdir().expect("a scratch folder");
        let mut items: Vec<Value> = self.nodes.iter().cloned().map(Value::from).collect();
        for (name, items) in [("nodes.json", &items), ("sets.json", &self.replica_sets)] {
            let list = json!({"kind": "List", "items": items}).to_string();
            std::fs::write(folder.path().join(name), list).expect("a scratch file");
        }
        let mut simulate = std::process::Command::new(binary);
        simulate
            .current_dir(&folder)
            .args("simulate --snapshot nodes.json -f sets.json -o json".split(' '));
        let result: Value = serde_json::from_str(&crate::run(&mut simulate)).expect("its JSON");
        for placement in result["placements"].as_array().expect("placements") {
            let name = placement["pod"]
                .as_str()
                .expect("a name")
                .trim_start_matches("default/");
            let number = name
                .split('-')
                .nth(1)
                .and_then(|it| it.parse::<usize>().ok());
            let set = &self.replica_sets[number.expect("its workload's number")];
            let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set["metadata"]["name"], "controller": true});
            let mut pod = set["spec"]["template"].clone();
            crate::merge(
                &mut pod,
                json!({
                    "apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": placement["node"], "priority": 0},
                    "metadata": {"name": name, "namespace": "default", "creationTimestamp": crate::now(), "ownerReferences": [owner]},
                }),
            );
            items.push(pod);
        }
        items.extend(self.replica_sets.iter().cloned());
        json!({"kind": "List", "items": items})
    }
}
