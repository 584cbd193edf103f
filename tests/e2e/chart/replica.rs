//! One pod of the chart's Deployment as local processes. What a kubelet does with it is in tests/kubelets.
//! Only mount paths, port numbers and the way to the service account's token are changed.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{Client, Metrics, Port, Process, programs};
use serde_json::{Value, json};

use super::release::{NAMESPACE, Release};
use crate::support::{BINARY, project};

pub struct Replica {
    pub name: String,
    pub nodesift: Process,
    _scheduler: Option<Process>,
    sandbox: Sandbox,
}

struct Sandbox {
    name: String,
    volumes: PathBuf,
    kubeconfig: PathBuf,
    ports: BTreeMap<u16, Port>,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Mounts a Secret or a ConfigMap.
pub fn mount(object: &Value, folder: &std::path::Path) {
    let content = |value: &Value| match text(&object["kind"]) {
        "Secret" => BASE64_STANDARD.decode(text(value)).unwrap(),
        _ => text(value).into(),
    };
    let data = object["data"].as_object().unwrap().iter();
    let files: Vec<_> = data
        .map(|(name, value)| (name.as_str(), content(value)))
        .collect();
    project(
        folder,
        &files
            .iter()
            .map(|(name, content)| (*name, &content[..]))
            .collect::<Vec<_>>(),
    );
}

impl Sandbox {
    fn new(release: &Release, name: &str, pod: &Value) -> Sandbox {
        let ports = BTreeMap::from([8888, 8889, 9443].map(|port| (port, Port::claim())));
        let volumes = release.plane.dir().join(name);
        for volume in items(&pod["spec"]["volumes"]) {
            let folder = volumes.join(text(&volume["name"]));
            std::fs::create_dir_all(&folder).unwrap();
            if let Some(name) = volume["secret"]["secretName"].as_str() {
                mount(&release.get("secrets", name), &folder);
            } else if let Some(name) = volume["configMap"]["name"].as_str() {
                mount(&release.get("configmaps", name), &folder);
            } else {
                let file = text(&volume["downwardAPI"]["items"][0]["path"]);
                let connection = format!(
                    "clientConnection:\n  kubeconfig: {:?}\n",
                    release.kubeconfig
                );
                let config = text(&pod["metadata"]["annotations"]["nodesift/scheduler-config"])
                    .replace("clientConnection:\n", &connection)
                    .replace(":8888", &format!(":{}", ports[&8888].number()));
                std::fs::write(folder.join(file), config).unwrap();
            }
        }
        Sandbox {
            name: name.to_owned(),
            volumes,
            kubeconfig: release.kubeconfig.clone(),
            ports,
        }
    }

    fn command(&self, container: &Value) -> Command {
        let program = container["command"][0]
            .as_str()
            .map_or(BINARY.into(), programs::kube);
        let mut command = Command::new(program);
        for arg in items(&container["args"]) {
            let mut arg = text(arg).to_owned();
            for variable in items(&container["env"]) {
                assert_eq!(
                    variable["valueFrom"]["fieldRef"]["fieldPath"],
                    "metadata.name"
                );
                arg = arg.replace(&format!("$({})", text(&variable["name"])), &self.name);
            }
            for (port, local) in &self.ports {
                arg = arg.replace(&format!(":{port}"), &format!(":{}", local.number()));
            }
            for mount in items(&container["volumeMounts"]) {
                let folder = self.volumes.join(text(&mount["name"]));
                let path = format!("={}/", text(&mount["mountPath"]));
                arg = arg.replace(&path, &format!("={}/", folder.display()));
            }
            command.arg(arg);
        }
        command.env_clear().env("KUBECONFIG", &self.kubeconfig);
        command
    }

    fn client(&self, port: u16) -> Client {
        Client::new(&format!("http://{}", self.ports[&port].address()))
    }

    fn passes(&self, probe: &Value) -> bool {
        let port = probe["httpGet"]["port"].as_u64().unwrap() as u16;
        self.client(port).status(text(&probe["httpGet"]["path"])) == Some(200)
    }
}

/// Has the API server admit a workload's pod.
fn admit(release: &Release, workload: &Value, name: &str) -> Value {
    let mut pod = workload["spec"]["template"].clone();
    let identity = json!({"name": name, "namespace": NAMESPACE});
    lab::merge(
        &mut pod,
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": identity}),
    );
    release.api.create(pod)
}

pub fn run_job(release: &Release, job: &Value) -> Process {
    let pod = admit(release, job, "job");
    Process::spawn(Sandbox::new(release, "job", &pod).command(&pod["spec"]["containers"][0]))
}

impl Replica {
    pub fn start(release: &Release, name: &str) -> Replica {
        let pod = admit(release, &release.get("deployments", "nodesift"), name);
        let sandbox = Sandbox::new(release, name, &pod);
        let lists = ["initContainers", "containers"].map(|list| items(&pod["spec"][list]));
        let container = |name: &str| lists.into_iter().flatten().find(|it| it["name"] == name);

        let own = container("nodesift").unwrap();
        let mut nodesift = Process::spawn(sandbox.command(own));
        nodesift.wait_until(|| sandbox.passes(&own["readinessProbe"]));
        Replica {
            name: name.to_owned(),
            nodesift,
            _scheduler: container("kube-scheduler").map(|it| Process::spawn(sandbox.command(it))),
            sandbox,
        }
    }

    pub fn address(&self, port: u16) -> SocketAddr {
        self.sandbox.ports[&port].address()
    }

    pub fn client(&self, port: u16) -> Client {
        self.sandbox.client(port)
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(self.client(8889).get("/metrics").body)
    }

    pub fn binds(&self) -> u64 {
        let labels = [("verb", "bind"), ("outcome", "ok")];
        self.metrics().count("nodesift_requests_total", &labels)
    }
}
