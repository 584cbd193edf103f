//! The memory and time that `simulate` takes on a large cluster. docs/performance.md has the method.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{self, BINARY, median};

const NODES: usize = 5000;
const PODS_PER_NODE: usize = 30;
const REPLICAS: usize = 100;
const MOST_MEBIBYTES: u64 = 1024;
const MOST_TIMES_LOADING: f64 = 5.0;
/// For ten times the cluster. Caches make even linear work somewhat slower there.
const MOST_GROWTH: f64 = 13.0;

/// As an API server returns one: about 4 KB, much of it unlike any other pod's.
fn pod(index: usize, nodes: usize, rng: &mut fastrand::Rng) -> Value {
    let mut hex = |length| String::from_iter(std::iter::repeat_with(|| rng.digit(16)).take(length));
    let (workload, time) = (index / REPLICAS, "2026-01-01T00:00:00Z");
    let app = format!("app-{workload}");
    let base = if workload % 5 == 4 {
        support::constrained_pod(&app)
    } else {
        support::plain_pod(&app)
    };
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": time}));
    let mounts = json!([{"name": "token", "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount", "readOnly": true}]);
    let container = |name: &str| {
        json!({
            "name": name, "image": format!("registry.example/{name}:{workload}"), "imagePullPolicy": "IfNotPresent",
            "env": Vec::from_iter((0..8).map(|it| json!({"name": format!("SETTING_{it}"), "value": format!("{app}-{it}")}))),
            "ports": [{"name": name, "containerPort": 8080, "protocol": "TCP"}], "volumeMounts": mounts,
            "resources": {"requests": {"cpu": "250m", "memory": "512Mi"}, "limits": {"memory": "512Mi"}},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        })
    };
    let statuses = ["main", "proxy"].map(|name| json!({
        "name": name, "ready": true, "restartCount": 0, "started": true, "state": {"running": {"startedAt": time}},
        "containerID": format!("containerd://{}", hex(64)), "image": format!("registry.example/{name}:{workload}"),
        "imageID": format!("registry.example/{name}@sha256:{workload:064x}"), "volumeMounts": mounts,
    }));
    let tolerations = ["not-ready", "unreachable"]
        .map(|key| json!({"key": format!("node.kubernetes.io/{key}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}));
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": app, "uid": app, "controller": true});
    let rest = json!({
        "metadata": {"name": format!("{app}-{}", hex(8)), "uid": hex(32), "creationTimestamp": time, "ownerReferences": [owner]},
        "spec": {"priority": 0, "containers": [container("main"), container("proxy")], "tolerations": tolerations},
        "status": {"phase": "Running", "startTime": time, "conditions": conditions, "containerStatuses": statuses},
    });
    base.on(&support::node_name(index % nodes))
        .with(rest)
        .into()
}

fn replica_set(app: &str, replicas: usize) -> Value {
    support::replica_set(support::plain_pod(app).request("cpu", "2"), replicas)
}

fn write_cluster(file: &Path, nodes: usize, pods: usize) -> std::io::Result<()> {
    let (mut file, mut rng) = (
        BufWriter::new(File::create(file)?),
        fastrand::Rng::with_seed(0),
    );
    let objects = ((0..nodes).map(|index| support::node(index).into()))
        .chain(
            (0..pods / REPLICAS).map(|workload| replica_set(&format!("app-{workload}"), REPLICAS)),
        )
        .chain((0..pods).map(|index| pod(index, nodes, &mut rng)));
    write!(file, r#"{{"apiVersion": "v1", "items": ["#)?;
    for (index, object) in objects.enumerate() {
        writeln!(file, "{}{object:#}", if index == 0 { "" } else { "," })?;
    }
    write!(file, r#"], "kind": "List"}}"#)?;
    file.flush()
}

/// The time of a whole command, and its peak memory in MiB.
fn measure(folder: &Path, arguments: &str, output: &str) -> (f64, u64) {
    let started = Instant::now();
    let mut child = Command::new(BINARY)
        .args(arguments.split(' '))
        .current_dir(folder)
        .stdout(File::create(folder.join(output)).expect("a scratch file"))
        .spawn()
        .expect("running nodesift");
    let mut peak = 0;
    while child.try_wait().expect("its status").is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = peak.max(
            line.and_then(|it| it.split_whitespace().next()?.parse().ok())
                .unwrap_or(0)
                >> 10,
        );
        std::thread::sleep(Duration::from_millis(5));
    }
    let took = started.elapsed().as_secs_f64();
    assert!(
        child.wait().is_ok_and(|it| it.success()),
        "{arguments} failed"
    );
    assert!(peak > 0, "memory is read from /proc");
    println!("{took:6.1} s {peak:5} MiB  {arguments}");
    (took, peak)
}

pub fn run() {
    measure_all().expect("scratch files");
}

fn measure_all() -> std::io::Result<()> {
    let scratch = tempfile::tempdir()?;
    let folder = scratch.path();
    write_cluster(&folder.join("large.json"), NODES, NODES * PODS_PER_NODE)?;
    write_cluster(&folder.join("few-nodes.json"), NODES / 10, 0)?;
    write_cluster(&folder.join("many-nodes.json"), NODES, 0)?;
    std::fs::write(folder.join("web.json"), replica_set("web", 1).to_string())?;
    let simulate = |flags: &str| measure(folder, &format!("simulate --snapshot {flags}"), "result");

    let (_, writing) = measure(
        folder,
        "snapshot --snapshot large.json -o yaml",
        "large.yaml",
    );
    for name in ["large.json", "large.yaml"] {
        println!("{name}: {} MiB", folder.join(name).metadata()?.len() >> 20);
    }
    let (loading, from_json) = simulate("large.json -f web.json");
    let (_, from_yaml) = simulate("large.yaml -f web.json");
    let (losing, _) = simulate(&format!("large.json --lose-each {}", lab::HOSTNAME));
    let [small, large] = ["few", "many"].map(|size| {
        median([(); 3].map(|()| simulate(&format!("{size}-nodes.json -f web.json --fill")).0))
    });

    let (memory, losses, growth) = (
        writing.max(from_json).max(from_yaml),
        losing / loading,
        large / small,
    );
    println!("memory: {memory} MiB (target: under {MOST_MEBIBYTES})");
    println!("--lose-each: {losses:.1} times loading (target: at most {MOST_TIMES_LOADING})");
    println!(
        "--fill: {growth:.1} times as long on ten times the cluster (target: at most {MOST_GROWTH})"
    );
    assert!(
        memory < MOST_MEBIBYTES && losses <= MOST_TIMES_LOADING && growth <= MOST_GROWTH,
        "a target is missed"
    );
    Ok(())
}
