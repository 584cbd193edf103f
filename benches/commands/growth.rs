//! How three costs grow with ten times the size. docs/performance.md has the method.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use lab::claims::{bound_to, mounting, storage_class, volume, volume_claim, with};
use serde_json::{Value, json};

use crate::support::{self, BINARY, median, write_list};

const MOST_GROWTH: f64 = 15.0;
const ROUNDS: usize = 3;

/// For a size: the cluster and the input.
type Draw = fn(usize) -> (Vec<Value>, Vec<Value>);

fn nodes(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|index| support::node(index).allocatable("cpu", "32").into())
}

fn replica(app: &str, kind: &str, index: usize, cpu: &str) -> lab::Pod {
    let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": format!("{app}-old"), "uid": app, "controller": true});
    let metadata = json!({"name": format!("{app}-{index}"), "creationTimestamp": lab::now(), "ownerReferences": [owner]});
    let pod = support::plain_pod(app)
        .request("cpu", cpu)
        .label("pod-template-hash", "old");
    pod.with(json!({"metadata": metadata, "spec": {"priority": 0}}))
}

/// `size` replicas on 500 nodes.
fn rollout(size: usize) -> (Vec<Value>, Vec<Value>) {
    let old = (0..size).map(|it| {
        replica("web", "ReplicaSet", it, "100m")
            .on(&support::node_name(it % 500))
            .into()
    });
    let pod = Value::from(support::plain_pod("web").request("cpu", "200m"));
    let labels = &pod["metadata"]["labels"];
    let spec = json!({
        "replicas": size, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod["spec"]},
        "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
    });
    let update = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec});
    (nodes(500).chain(old).collect(), vec![update])
}

/// `size` waiting pods in 20 StatefulSets, and a quarter as many nodes. Every other claim has a volume in one zone.
fn claims(size: usize) -> (Vec<Value>, Vec<Value>) {
    let mut cluster = Vec::from_iter(nodes(size / 4).chain([storage_class("disk")]));
    for index in 0..size {
        let app = format!("db{}", index % 20);
        let name = format!("data-{app}-{index}");
        let mut claim = volume_claim(&name, "disk");
        if index % 2 == 0 {
            let zone = &cluster[index % 3]["metadata"]["labels"][lab::ZONE];
            let term = json!({"matchExpressions": [{"key": lab::ZONE, "operator": "In", "values": [zone]}]});
            let zonal = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}, "status": {"phase": "Bound"}});
            cluster.push(with(volume(&name, "disk", ""), zonal));
            claim = with(claim, bound_to(&name));
        }
        cluster.extend([
            claim,
            replica(&app, "StatefulSet", index, "40")
                .with(mounting(&name))
                .into(),
        ]);
    }
    (cluster, Vec::new())
}

/// `size` nodes, each filled by eight pods.
fn full(size: usize) -> (Vec<Value>, Vec<Value>) {
    let pod = |it: usize| {
        replica(&format!("app{}", it / 100), "ReplicaSet", it, "4")
            .on(&support::node_name(it % size))
            .into()
    };
    (
        nodes(size).chain((0..8 * size).map(pod)).collect(),
        Vec::new(),
    )
}

/// The median, in seconds.
fn time(
    folder: &Path,
    (cluster, input): (Vec<Value>, Vec<Value>),
    command: &str,
    status: i32,
) -> f64 {
    write_list(&folder.join("cluster.json"), cluster);
    write_list(&folder.join("input.json"), input);
    let times = [(); ROUNDS].map(|()| {
        let (started, mut program) = (Instant::now(), Command::new(BINARY));
        let program = program
            .args(command.split(' '))
            .args(["--snapshot", "cluster.json"]);
        let output = program
            .current_dir(folder)
            .output()
            .expect("running nodesift");
        assert_eq!(
            output.status.code(),
            Some(status),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        started.elapsed().as_secs_f64()
    });
    median(times)
}

pub fn run() {
    let folder = tempfile::tempdir().expect("a scratch folder");
    println!(
        "| | small | ten times the size | ratio (target: at most {MOST_GROWTH}) |\n|---|--:|--:|--:|"
    );
    let cases: [(&str, Draw, usize, &str, i32); 3] = [
        (
            "a rollout with `maxSurge: 1`",
            rollout,
            2000,
            "simulate -f input.json",
            0,
        ),
        (
            "`explain -A` with a claim for each pod",
            claims,
            2000,
            "explain -A",
            1,
        ),
        (
            "`--lose-each` on a full cluster",
            full,
            500,
            "simulate --lose-each kubernetes.io/hostname",
            1,
        ),
    ];
    let ratios = cases.map(|(name, draw, size, command, status)| {
        let [small, large] =
            [size, 10 * size].map(|it| time(folder.path(), draw(it), command, status));
        println!(
            "| {name} | {small:.2} s | {large:.2} s | {:.1} |",
            large / small
        );
        large / small
    });
    assert!(
        ratios.iter().all(|it| *it <= MOST_GROWTH),
        "a target is missed"
    );
}
