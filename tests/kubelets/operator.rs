//! What an operator does, from a shell on the control plane's node.

use std::collections::BTreeSet;
use std::process::{Command, Output};

use lab::{is_ready, merge, name_of, node_of, wait_for};
use serde_json::{Value, json};

use crate::guides;

pub const WORKERS: [&str; 2] = ["w1", "w2"];

const RESET: &str = "
    ln -sf \"$CHECKOUT\"/{charts,deploy,examples} .
    kubectl uncordon w1 w2
    kubectl delete deployments,jobs,pods --all --grace-period 1
    helm uninstall nodesift -n nodesift --ignore-not-found
    kubectl delete --raw /api/v1/namespaces/default/events
    kubectl delete pods --all -n nodesift --grace-period 1
    kubectl delete pods --all --grace-period 1";
const STATE: &str = "
    kubectl get pods -A -o wide
    kubectl get events -A --field-selector type=Warning --sort-by .lastTimestamp | tail -n 15
    kubectl logs -n nodesift -l app.kubernetes.io/instance=nodesift --all-containers --prefix --tail 20";

/// A command of the script that has started the cluster.
pub fn cluster(arguments: &[&str]) -> Output {
    let script = std::env::var("CLUSTER").expect("to be started by tests/kubelets/run");
    Command::new(script).args(arguments).output().unwrap()
}

/// What the script prints, or its errors if a command in it fails.
pub fn try_on(node: &str, script: &str) -> Result<String, String> {
    let script = format!("cd\n{script}");
    let output = cluster(&["on", node, "bash", "-eu", "-c", &script]);
    let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    match output.status.success() {
        true => Ok(out),
        false => Err(format!("{script}\nfailed on {node}:\n{out}{errors}")),
    }
}

#[track_caller]
pub fn sh(script: &str) -> String {
    try_on("cp", script).unwrap_or_else(|error| panic!("{error}"))
}

pub fn write(file: &str, content: &Value) {
    sh(&format!("cat > {file} <<'END'\n{content}\nEND"));
}

pub fn create(object: &Value) {
    sh(&format!("kubectl create -f - <<'END'\n{object}\nEND"));
}

/// Takes what follows `kubectl get`.
pub fn get(arguments: &str) -> Value {
    serde_json::from_str(&sh(&format!("kubectl get {arguments} -o json"))).unwrap()
}

/// The pods that are not being deleted.
pub fn pods(arguments: &str) -> Vec<Value> {
    let mut pods: Vec<Value> =
        serde_json::from_value(get(&format!("pods {arguments}"))["items"].take()).unwrap();
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    pods
}

pub fn replicas() -> Vec<Value> {
    pods("-n nodesift")
}

pub fn nodes_of(pods: &[Value]) -> BTreeSet<String> {
    pods.iter().filter_map(node_of).map(str::to_owned).collect()
}

/// Waits until exactly this many pods of a workload are Ready.
pub fn wait_ready(app: &str, count: usize) -> Vec<Value> {
    wait_for(&format!("{count} pods of {app} to be Ready"), || {
        let pods = Vec::from_iter(pods(&format!("-l app={app}")).into_iter().filter(is_ready));
        (pods.len() == count).then_some(pods)
    })
}

/// The replica whose kube-scheduler holds the Lease.
pub fn leader() -> Value {
    wait_for("a leader", || {
        let holder = get("-n nodesift leases")["items"][0]["spec"]["holderIdentity"].take();
        let name = holder.as_str()?.split('_').next()?;
        replicas().into_iter().find(|it| name_of(it) == name)
    })
}

/// A pod's template that asks for this share of a worker's CPU.
pub fn template(app: &str, scheduler: &str, percent: u32) -> Value {
    let cores = get("node w1")["status"]["allocatable"]["cpu"].take();
    let cores: u32 = cores.as_str().unwrap().parse().unwrap();
    let requests = json!({"cpu": format!("{}m", 10 * cores * percent)});
    let image = sh("echo -n $REGISTRY/busybox:1");
    json!({
        "metadata": {"labels": {"app": app}},
        "spec": {
            "schedulerName": scheduler,
            "containers": [{"name": "main", "image": image, "resources": {"requests": requests}}],
        },
    })
}

pub fn bare_pod(name: &str, scheduler: &str, percent: u32) -> Value {
    let mut pod = template(name, scheduler, percent);
    merge(
        &mut pod,
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}),
    );
    pod
}

pub fn deployment(name: &str, scheduler: &str, replicas: usize, percent: u32) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": name}},
            "template": template(name, scheduler, percent),
        },
    })
}

/// Values that keep nodesift's own pods off the workers.
pub fn on_control_plane(mut values: Value) -> Value {
    let role = "node-role.kubernetes.io/control-plane";
    let place =
        json!({"nodeSelector": {role: ""}, "tolerations": [{"key": role, "operator": "Exists"}]});
    merge(&mut values, place);
    values
}

/// One test's turn on the cluster, which it finds empty. A failure prints the cluster's state.
pub struct Turn;

impl Turn {
    pub fn take() -> Self {
        sh(RESET);
        Self
    }

    pub fn install(&self, values: &Value) {
        write("values.yaml", values);
        sh(&guides::commands("install", "Install"));
    }

    pub fn upgrade(&self, values: &Value) {
        write("values.yaml", values);
        sh(&guides::commands("install", "Upgrade"));
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", try_on("cp", STATE).unwrap_or_else(|it| it));
        }
    }
}
