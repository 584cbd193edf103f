//! One pod of the chart's Deployment as local processes, started and probed as a kubelet would.
//! Only mount paths, port numbers and the way to the service account's token are changed.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::{Client, Metrics, Port, Process, programs, wait_for};
use serde_json::{Value, json};

use super::release::{NAMESPACE, Release};
use crate::support::{BINARY, project};

const RESTART_BACKOFF: Duration = Duration::from_secs(10);

pub struct Replica {
    pub name: String,
    pub nodesift: Process,
    scheduler: Option<Supervised>,
    sandbox: Sandbox,
}

struct Sandbox {
    name: String,
    volumes: PathBuf,
    kubeconfig: PathBuf,
    ports: BTreeMap<u16, Port>,
}

struct Supervised {
    process: Process,
    probe: Value,
    failures: u64,
    restarts: u32,
    due: Instant,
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
    fn new(release: &Release, name: &str, spec: &Value) -> Sandbox {
        let volumes = release.plane.dir().join(name);
        for volume in items(&spec["volumes"]) {
            let folder = volumes.join(text(&volume["name"]));
            std::fs::create_dir_all(&folder).unwrap();
            if let Some(name) = volume["secret"]["secretName"].as_str() {
                mount(&release.get("secrets", name), &folder);
            } else if let Some(name) = volume["configMap"]["name"].as_str() {
                let mut map = release.get("configmaps", name);
                if let Some(Value::String(base)) = map["data"].get_mut("scheduler.yaml") {
                    let connection = format!(
                        "clientConnection:\n  kubeconfig: {:?}\n",
                        release.kubeconfig
                    );
                    *base = base.replace("clientConnection:\n", &connection);
                }
                mount(&map, &folder);
            }
        }
        Sandbox {
            name: name.to_owned(),
            volumes,
            kubeconfig: release.kubeconfig.clone(),
            ports: [8888, 8889, 9443].map(|port| (port, Port::claim())).into(),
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

/// Has the API server admit a workload's pod, and returns its spec.
fn admit(release: &Release, workload: &Value, name: &str) -> Value {
    let mut pod = workload["spec"]["template"].clone();
    let identity = json!({"name": name, "namespace": NAMESPACE});
    lab::merge(
        &mut pod,
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": identity}),
    );
    release.api.create(pod)["spec"].take()
}

pub fn run_job(release: &Release, job: &Value) -> Process {
    let spec = admit(release, job, "job");
    Process::spawn(Sandbox::new(release, "job", &spec).command(&spec["containers"][0]))
}

impl Replica {
    pub fn start(release: &Release, name: &str) -> Replica {
        let spec = admit(release, &release.get("deployments", "nodesift"), name);
        let sandbox = Sandbox::new(release, name, &spec);

        let mut running = Vec::new();
        let init = items(&spec["initContainers"]);
        for container in init.iter().chain(items(&spec["containers"])) {
            if init.contains(container) && container["restartPolicy"] != "Always" {
                lab::run(&mut sandbox.command(container));
                continue;
            }
            let mut process = Process::spawn(sandbox.command(container));
            if let Some(probe) = container.get("startupProbe") {
                process.wait_until(|| sandbox.passes(probe));
            }
            running.push((process, container["livenessProbe"].clone()));
        }
        let mut running = running.into_iter();
        Replica {
            name: name.to_owned(),
            nodesift: running.next().unwrap().0,
            scheduler: running.next().map(|(process, probe)| Supervised {
                process,
                probe,
                failures: 0,
                restarts: 0,
                due: Instant::now(),
            }),
            sandbox,
        }
    }

    /// Does whatever is due for kube-scheduler: a liveness probe, a kill or a restart.
    pub fn supervise(&mut self) {
        let scheduler = self.scheduler.as_mut().unwrap();
        if Instant::now() < scheduler.due {
            return;
        }
        let setting = |name: &str| scheduler.probe[name].as_u64().unwrap();
        scheduler.due = Instant::now() + Duration::from_secs(setting("periodSeconds"));
        if scheduler.process.exit_status().is_some() {
            scheduler.process.restart();
            (scheduler.failures, scheduler.restarts) = (0, scheduler.restarts + 1);
        } else if self.sandbox.passes(&scheduler.probe) {
            scheduler.failures = 0;
        } else if scheduler.failures + 1 < setting("failureThreshold") {
            scheduler.failures += 1;
        } else {
            scheduler.process.signal("TERM");
            wait_for("kube-scheduler to end", || scheduler.process.exit_status());
            scheduler.due = Instant::now() + RESTART_BACKOFF * scheduler.restarts;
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
