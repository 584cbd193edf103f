//! `nodesift explain -A` against loading the same cluster. docs/performance.md has the method.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{self, BINARY, median, write_list};

const NODES: usize = 5000;
const PENDING: usize = 20_000;
const ROUNDS: usize = 5;
const TARGET: f64 = 3.0;

/// Each workload asks for another amount, and the causes take turns.
fn pending(workload: usize, replica: usize) -> Value {
    let app = format!("app-{workload}");
    let plain = support::plain_pod(&app).request("memory", &format!("{}Mi", 100 + workload));
    let pod = match workload % 4 {
        0 => plain.request("cpu", "500"),
        1 => plain.with(json!({"spec": {"nodeSelector": {"pool": "absent"}}})),
        2 => plain.affinity(lab::ZONE, "absent"),
        _ => plain
            .limit("example.com/gpu", "1")
            .request("example.com/gpu", "1")
            .spread(lab::ZONE, &app),
    };
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": true});
    let metadata = json!({"name": format!("{app}-{replica}"), "creationTimestamp": lab::now(), "ownerReferences": [owner]});
    pod.with(json!({"metadata": metadata, "spec": {"priority": 0}}))
        .into()
}

pub fn run() {
    let folder = tempfile::tempdir().expect("a scratch folder");
    let time = |arguments: &str| {
        let started = Instant::now();
        let mut command = Command::new(BINARY);
        let output = command
            .args(arguments.split(' '))
            .current_dir(&folder)
            .output()
            .expect("running nodesift");
        (
            started.elapsed(),
            serde_json::from_slice::<Value>(&output.stdout).expect("its JSON"),
        )
    };
    println!(
        "| workloads | loading | explain -A | ratio (target: at most {TARGET}) |\n|--:|--:|--:|--:|"
    );
    for workloads in [20, 200, 2000] {
        let nodes = (0..NODES).map(|index| support::node(index).into());
        let pods = (0..PENDING).map(|index| pending(index % workloads, index));
        write_list(&folder.path().join("cluster.json"), nodes.chain(pods));
        let mut times = [const { Vec::<Duration>::new() }; 2];
        for _ in 0..ROUNDS {
            // A namespace without pods costs only the loading.
            times[0].push(time("explain -n empty -o json --snapshot cluster.json").0);
            let (took, listed) = time("explain -A -o json --snapshot cluster.json");
            assert_eq!(
                listed["workloads"].as_array().map(Vec::len),
                Some(workloads)
            );
            times[1].push(took);
        }
        let [loading, listing] = times.map(median);
        println!(
            "| {workloads} | {loading:.2?} | {listing:.2?} | {:.1} |",
            listing.div_duration_f64(loading)
        );
    }
}
