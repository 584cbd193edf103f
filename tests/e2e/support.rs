//! What several topics share.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use lab::{
    Api, ControlPlane, Fault, Nodesift, Proxy, Request, Setup, Task, name_of, node_of, push,
};
use parking_lot::Mutex;
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_nodesift");
/// How long to watch for something that must not happen.
pub const A_WHILE: Duration = Duration::from_secs(2);
/// Less than a reservation's lifetime, so that expiry cannot pass for a release.
pub const BEFORE_EXPIRY: Duration = Duration::from_secs(25);
/// How long a victim of kube-scheduler's own preemption takes to end. If it were gone before
/// kube-scheduler has finished evicting it, the preemptor could stay parked for five minutes.
pub const VICTIM_SHUTDOWN: Duration = Duration::from_secs(2);

/// A stack with the default profile.
pub fn setup(mode: &str) -> Setup {
    Setup::new(BINARY, json!({"mode": mode}))
}

/// A config whose profile has one plugin with these arguments.
pub fn config_with(mode: &str, plugin: &str, args: Value) -> Value {
    let mut profile = lab::profile_with(&json!({plugin: args}));
    profile["schedulerName"] = "default-scheduler".into();
    json!({"mode": mode, "profiles": [profile]})
}

/// Takes a plugin and its arguments from kube-scheduler, so that only nodesift enforces it.
pub fn without(plugin: &'static str) -> impl FnOnce(&mut Value) {
    move |config| {
        let profile = &mut config["profiles"][0];
        for list in ["/pluginConfig", "/plugins/multiPoint/enabled"] {
            if let Some(Value::Array(entries)) = profile.pointer_mut(list) {
                entries.retain(|entry| entry["name"] != plugin);
            }
        }
        push(
            &mut profile["plugins"]["multiPoint"]["disabled"],
            json!({"name": plugin}),
        );
    }
}

/// Makes kube-scheduler send whole objects in place of names.
pub fn sending_objects(config: &mut Value) {
    config["extenders"][0]["nodeCacheCapable"] = false.into();
}

/// nodesift behind a proxy, with the test in kube-scheduler's place.
pub struct Direct {
    pub api: Api,
    pub nodesift: Nodesift,
    pub proxy: Proxy,
    pub plane: ControlPlane,
}

impl Direct {
    pub fn start_on(plane: ControlPlane, mode: &str, args: &[&str]) -> Direct {
        let mut direct = Direct::spawn_on(plane, mode, args, |_| ());
        direct.nodesift.wait_ready();
        direct
    }

    /// Prepares the proxy first, and does not wait until nodesift is ready.
    pub fn spawn_on(
        plane: ControlPlane,
        mode: &str,
        args: &[&str],
        prepare: impl FnOnce(&Proxy),
    ) -> Direct {
        let proxy = Proxy::start(&plane.api);
        prepare(&proxy);
        let args = [
            &["--kubeconfig", proxy.kubeconfig().to_str().unwrap()],
            args,
        ]
        .concat();
        let nodesift = Nodesift::spawn(BINARY, &json!({"mode": mode}), &args);
        Direct {
            api: plane.api.clone(),
            nodesift,
            proxy,
            plane,
        }
    }

    /// Whether filter lets the pod onto the node. In decide mode that reserves it.
    pub fn fits(&self, pod: &Value, node: &str) -> bool {
        self.nodesift.filter(pod, &[node])["NodeNames"] == json!([node])
    }

    pub fn node_of(&self, pod: &Value) -> Option<String> {
        node_of(&self.api.pod(name_of(pod))?).map(String::from)
    }
}

pub fn is_binding(request: &Request) -> bool {
    request.method == "POST" && request.path.contains("/binding")
}

/// Not a dry run of one.
pub fn is_deletion(request: &Request) -> bool {
    request.method == "DELETE" && !request.body.contains("dryRun")
}

/// Has admission refuse to delete any pod with this label, and waits until it does.
pub fn forbid_deleting(api: &Api, label: &str) {
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": label}, "spec": spec});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["pods"]});
    let is_allowed =
        format!("!has(oldObject.metadata.labels) || !('{label}' in oldObject.metadata.labels)");
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": is_allowed}]});
    let root = "/apis/admissionregistration.k8s.io/v1";
    let create = |plural: &str, object| {
        api.client()
            .post(&format!("{root}/{plural}"), &object)
            .json()
    };
    create(
        "validatingadmissionpolicies",
        object("ValidatingAdmissionPolicy", policy),
    );
    let binding = json!({"policyName": label, "validationActions": ["Deny"]});
    create(
        "validatingadmissionpolicybindings",
        object("ValidatingAdmissionPolicyBinding", binding),
    );

    let nowhere = json!({"spec": {"schedulerName": "none"}});
    let probe = api.create(lab::pod("probe").label(label, "yes").with(nowhere));
    let dry_run = format!("{}?dryRun=All", lab::object_path(&probe));
    let is_refused = || {
        api.client()
            .send("DELETE", &dry_run, "application/json", "")
            .unwrap()
            .status
            == 422
    };
    lab::wait_for("the policy to take effect", is_refused);
    api.patch(&probe, json!({"metadata": {"labels": {label: null}}}));
    api.delete(&probe);
}

pub fn bindings_sent(proxy: &Proxy) -> usize {
    proxy
        .requests()
        .iter()
        .filter(|request| is_binding(request))
        .count()
}

/// For `Proxy::inject`: this fault for every Binding, and none for other requests.
pub fn on_bindings(fault: Fault) -> impl Fn(&Request) -> Fault {
    move |request| {
        if is_binding(request) {
            fault
        } else {
            Fault::None
        }
    }
}

/// The number of pods on each node that has any.
pub fn pods_per_node(api: &Api) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for node in api.pods().iter().filter_map(node_of) {
        *counts.entry(node.to_owned()).or_default() += 1;
    }
    counts
}

/// Notes each pod whose deletion begins.
pub struct Evictions {
    pods: Arc<Mutex<BTreeMap<String, Value>>>,
    _watch: Task,
}

impl Evictions {
    pub fn record(api: &Api) -> Evictions {
        let pods = Arc::<Mutex<BTreeMap<_, _>>>::default();
        let noted = pods.clone();
        let watch = api.watch("/api/v1/pods", move |event, pod| {
            if event == "DELETED" || pod["metadata"]["deletionTimestamp"].is_string() {
                noted
                    .lock()
                    .entry(name_of(pod).to_owned())
                    .or_insert_with(|| pod.clone());
            }
        });
        Evictions {
            pods,
            _watch: watch,
        }
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.pods.lock().keys().cloned().collect()
    }

    /// The pod as it was when its deletion began.
    pub fn pod(&self, name: &str) -> Value {
        self.pods.lock()[name].clone()
    }

    /// Fails unless these pods, and for a while no others, are evicted.
    #[track_caller]
    pub fn assert_exactly(&self, names: &[&str]) {
        lab::wait_for("the evictions to be seen", || {
            self.names().len() >= names.len()
        });
        std::thread::sleep(A_WHILE);
        assert_eq!(
            self.names(),
            names.iter().map(|&name| name.to_owned()).collect()
        );
    }
}

/// Replaces a folder's files in one step, as the kubelet does for a ConfigMap or a Secret.
pub fn project(folder: &Path, files: &[(&str, &[u8])]) {
    use std::os::unix::fs::symlink;
    let version = format!("..{}", fastrand::u64(..));
    std::fs::create_dir_all(folder.join(&version)).unwrap();
    for (name, content) in files {
        std::fs::write(folder.join(&version).join(name), content).unwrap();
        if !folder.join(name).is_symlink() {
            symlink(format!("..data/{name}"), folder.join(name)).unwrap();
        }
    }
    symlink(version, folder.join("..next")).unwrap();
    std::fs::rename(folder.join("..next"), folder.join("..data")).unwrap();
}

/// A config that allows this many pods labelled `app=limited` in each domain.
pub fn pod_limit(mode: &str, topology_key: &str, max: usize) -> Value {
    let selector = json!({"matchLabels": {"app": "limited"}});
    let rule = json!({"selector": selector, "topologyKey": topology_key, "max": max});
    config_with(mode, "PodLimit", json!({"rules": [rule]}))
}

/// `nodesift serve` with these arguments alone.
pub fn serve(args: &[String]) -> lab::Process {
    let mut command = Command::new(BINARY);
    command.arg("serve").args(args);
    command
        .env_remove("KUBECONFIG")
        .env_remove("KUBERNETES_SERVICE_HOST");
    lab::Process::spawn(command)
}

/// The body of a successful reply, or `None`.
pub fn curl(args: &[&str]) -> Option<String> {
    let mut command = Command::new(lab::programs::conda("curl", "curl"));
    let output = command
        .args(["--silent", "--fail", "--noproxy", "*"])
        .args(args)
        .output()
        .unwrap();
    (output.status.success()).then(|| String::from_utf8(output.stdout).unwrap())
}

/// Releases before 1.34 lack this API.
pub fn serves_devices(api: &Api) -> bool {
    api.find("/apis/resource.k8s.io/v1").is_some()
}

pub fn openssl(folder: &Path, args: &str) -> Command {
    let mut openssl = Command::new(lab::programs::conda("openssl", "openssl"));
    openssl.current_dir(folder).args(args.split_whitespace());
    openssl
}

/// For `openssl req`: a new key for an administrator.
pub fn new_key(name: &str) -> String {
    format!(
        "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
         -subj /CN={name}/O=system:masters -keyout {name}.key"
    )
}

/// Writes `<name>.key`, and `<name>.crt` signed by `issuer` or by itself.
pub fn certify(folder: &Path, name: &str, issuer: Option<&str>) {
    let mut args = format!("req -x509 -days 2 {} -out {name}.crt", new_key(name));
    if let Some(issuer) = issuer {
        args += &format!(
            " -CA {issuer}.crt -CAkey {issuer}.key \
             -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
        );
    }
    lab::run(&mut openssl(folder, &args));
}

/// An OIDC token that expires in this many seconds.
pub fn id_token(life: i64) -> String {
    let claims = json!({"exp": jiff::Timestamp::now().as_second() + life});
    format!(
        "e30.{}.x",
        BASE64_URL_SAFE_NO_PAD.encode(claims.to_string())
    )
}

/// kubectl, blind to the environment of whoever runs the tests.
pub fn kubectl(kubeconfig: &Path, args: &str) -> Command {
    let mut command = Command::new(lab::programs::kube("kubectl"));
    command.args(args.split(' ')).env_clear();
    command
        .env("KUBECONFIG", kubeconfig)
        .env("HOME", kubeconfig.parent().unwrap());
    command
}

/// `nodesift snapshot`, blind to the environment of whoever runs the tests.
pub fn snapshot(kubeconfigs: &[&Path]) -> Command {
    let mut command = Command::new(BINARY);
    let listed = std::env::join_paths(kubeconfigs).unwrap();
    command
        .arg("snapshot")
        .env_clear()
        .env("KUBECONFIG", listed);
    command
}

/// The message of a command that must fail.
#[track_caller]
pub fn refusal(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Runs in the control plane's folder, with its kubeconfig in `$KUBECONFIG`.
pub fn run(plane: &ControlPlane, arguments: &str) -> std::process::Output {
    let mut command = Command::new(BINARY);
    command.args(arguments.split(' ')).current_dir(plane.dir());
    command
        .env("KUBECONFIG", plane.kubeconfig())
        .output()
        .unwrap()
}

#[track_caller]
pub fn json_of(plane: &ControlPlane, arguments: &str) -> Value {
    let output = run(plane, &format!("{arguments} -o json"));
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

pub fn text_of(plane: &ControlPlane, arguments: &str) -> String {
    String::from_utf8(run(plane, arguments).stdout).unwrap()
}

/// A Deployment, StatefulSet or Job whose pods are like this one, and labelled `app=<its name>`.
pub fn workload(kind: &str, size: usize, pod: lab::Pod) -> Value {
    let pod = Value::from(pod);
    let labels = json!({"app": name_of(&pod)});
    let mut spec = json!({"template": {"metadata": {"labels": labels, "annotations": pod["metadata"]["annotations"]}, "spec": pod["spec"]}});
    let (group, rest) = match kind {
        "Job" => (
            "batch/v1",
            json!({"parallelism": size, "template": {"spec": {"restartPolicy": "Never"}}}),
        ),
        "StatefulSet" => (
            "apps/v1",
            json!({"replicas": size, "selector": {"matchLabels": labels}, "podManagementPolicy": "Parallel"}),
        ),
        _ => (
            "apps/v1",
            json!({"replicas": size, "selector": {"matchLabels": labels}}),
        ),
    };
    lab::merge(&mut spec, rest);
    let metadata = json!({"name": name_of(&pod), "namespace": pod["metadata"]["namespace"]});
    json!({"apiVersion": group, "kind": kind, "metadata": metadata, "spec": spec})
}

/// A ready config from `examples/configs`.
pub fn example(name: &str) -> Value {
    let file = format!(
        "{}/examples/configs/{name}.yaml",
        env!("CARGO_MANIFEST_DIR")
    );
    serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap()
}
