//! `nodesift simulate` against stock kube-scheduler scoring all nodes. docs/performance.md has the method.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use clap::Args;
use lab::{ControlPlane, Scheduler, name_of};
use serde_json::{Value, json};

use crate::support::{self, BINARY, write_list};

const NODES: usize = 5000;
const PODS: usize = 150_000;
const STOCK_PODS: usize = 1000;
const REPLICAS: usize = 100;
const TARGET: f64 = 50.0;

#[derive(Args)]
pub struct Options {
    /// Measure another build
    #[arg(long, value_name = "FILE", default_value = BINARY)]
    nodesift: PathBuf,
}

/// Sizes change from each workload to the next. One in five is spread over zones, one to a node.
fn template(workload: usize) -> lab::Pod {
    let app = format!("app-{workload}");
    let pod = match workload % 5 {
        4 => support::constrained_pod(&app),
        _ => support::plain_pod(&app),
    };
    pod.request("cpu", &format!("{}m", 250 * (1 + workload % 7)))
        .request("memory", &format!("{}Gi", 1 + workload % 4))
}

fn replica_set(workload: usize) -> Value {
    support::replica_set(template(workload), REPLICAS)
}

/// Creates the first pods as their controller would, one by one to keep their order.
fn create_first_pods(plane: &ControlPlane) {
    for workload in 0..STOCK_PODS / REPLICAS {
        let set = plane.api.create(replica_set(workload));
        let owner = json!({
            "apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": true,
            "name": name_of(&set), "uid": lab::uid_of(&set),
        });
        for replica in 0..REPLICAS {
            let name = format!("{}-{replica}", name_of(&set));
            let metadata = json!({"metadata": {"name": name, "ownerReferences": [owner]}});
            plane.api.create(template(workload).with(metadata));
        }
    }
}

fn stock_rate(plane: &ControlPlane) -> f64 {
    let config = json!({"percentageOfNodesToScore": 100});
    support::bind_rate(&Scheduler::with_flags(plane, config, &["-v=2"]), STOCK_PODS)
}

/// The whole command, from reading its files to writing its JSON.
fn simulate_time(binary: &Path) -> Duration {
    let folder = tempfile::tempdir().expect("a scratch folder");
    write_list(
        &folder.path().join("nodes.json"),
        (0..NODES).map(support::node),
    );
    write_list(
        &folder.path().join("workloads.json"),
        (0..PODS / REPLICAS).map(replica_set),
    );
    let started = Instant::now();
    let output = Command::new(std::path::absolute(binary).expect("a path"))
        .args("simulate --snapshot nodes.json -f workloads.json -o json".split(' '))
        .current_dir(&folder)
        .output()
        .expect("running nodesift");
    let took = started.elapsed();
    assert!(output.status.success(), "not every pod was placed");
    let result: Value = serde_json::from_slice(&output.stdout).expect("its JSON");
    assert_eq!(result["placements"].as_array().map(Vec::len), Some(PODS));
    took
}

pub fn run(options: Options) {
    let took = simulate_time(&options.nodesift);
    let simulated = PODS as f64 / took.as_secs_f64();
    println!(
        "nodesift simulate: {PODS} pods onto {NODES} nodes in {took:.1?}, {simulated:.0} pods/s"
    );

    let plane = ControlPlane::start();
    plane.api.create_all((0..NODES).map(support::node));
    create_first_pods(&plane);
    let stock = stock_rate(&plane);
    println!("kube-scheduler, scoring all nodes: the first {STOCK_PODS} pods at {stock:.1} pods/s");
    println!(
        "ratio: {:.0} (target: at least {TARGET})",
        simulated / stock
    );
    assert!(simulated / stock >= TARGET, "the target is missed");
}
