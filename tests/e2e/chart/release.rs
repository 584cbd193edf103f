//! The chart, installed by Helm on an API server that records what its service account does.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use lab::{Api, ControlPlane, Relay, name_of, programs, wait_for};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::replica::Replica;

use crate::support::serves_devices;

pub const NAMESPACE: &str = "scheduling";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/scheduling/leases/nodesift";

pub struct Release {
    pub api: Api,
    pub plane: ControlPlane,
    /// The service account's.
    pub kubeconfig: PathBuf,
    audit: TempDir,
}

impl Release {
    pub fn install(mut values: Value) -> Release {
        let audit = tempfile::tempdir().unwrap();
        let user = format!("system:serviceaccount:{NAMESPACE}:nodesift");
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "users": [user]}],
        });
        std::fs::write(audit.path().join("policy"), policy.to_string()).unwrap();
        let plane = ControlPlane::with_flags(&[
            &format!("--audit-policy-file={}/policy", audit.path().display()),
            &format!("--audit-log-path={}/log", audit.path().display()),
        ]);
        let mut namespace = lab::namespace(NAMESPACE);
        namespace["metadata"]["labels"] =
            json!({"pod-security.kubernetes.io/enforce": "restricted"});
        plane.api.create(namespace);
        values["listenHost"] = "127.0.0.1".into();
        plane.write("values.json", &values.to_string());

        let release = Release {
            api: plane.api.clone(),
            kubeconfig: plane.dir().join("service-account"),
            plane,
            audit,
        };
        release.helm("install");
        let path = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/nodesift/token");
        let token = release
            .api
            .client()
            .post(&path, &json!({"spec": {}}))
            .json();
        let kubeconfig = release
            .plane
            .kubeconfig_for(token["status"]["token"].as_str().unwrap());
        release
            .plane
            .write("service-account", &kubeconfig.to_string());
        release
    }

    pub fn helm_command(&self) -> Command {
        let mut helm = Command::new(programs::conda("helm", "kubernetes-helm"));
        helm.current_dir(self.plane.dir())
            .env("KUBECONFIG", self.plane.kubeconfig())
            .env("KUBECACHEDIR", self.plane.dir())
            .args(["--namespace", NAMESPACE]);
        helm
    }

    pub fn helm(&self, verb: &str) {
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/nodesift");
        lab::run(
            self.helm_command()
                .args([verb, "nodesift", chart, "--values", "values.json"]),
        );
    }

    pub fn get(&self, plural: &str, name: &str) -> Value {
        let root = match plural {
            "deployments" => "apis/apps/v1",
            "roles" => "apis/rbac.authorization.k8s.io/v1",
            _ => "api/v1",
        };
        self.api
            .get(&format!("/{root}/namespaces/{NAMESPACE}/{plural}/{name}"))
    }

    /// Serves a Service's port on its cluster IP, which is on loopback here.
    pub fn service(&self, name: &str, port: u16, replicas: &[Replica]) -> Relay {
        let spec = self.get("services", name)["spec"].take();
        assert!(
            spec["ports"]
                .as_array()
                .unwrap()
                .iter()
                .any(|own| own["port"] == port)
        );
        let address = SocketAddr::new(spec["clusterIP"].as_str().unwrap().parse().unwrap(), port);
        let backends: Vec<_> = replicas
            .iter()
            .map(|pod| (pod.name.clone(), pod.address(port)))
            .collect();
        let api = self.api.clone();
        Relay::start(address, move || {
            let selected = selected(&api, &spec);
            let mut backends = backends.iter();
            backends
                .find(|(name, _)| selected.contains(name))
                .map(|(_, address)| *address)
        })
    }

    /// Fails if a request was forbidden, or until every permission but these has been used.
    pub fn assert_least_privilege(&self, unprovoked: &[&str]) {
        let role = format!("/apis/rbac.authorization.k8s.io/v1/clusterroles/nodesift.{NAMESPACE}");
        let mut granted = BTreeSet::new();
        for role in [self.api.get(&role), self.get("roles", "nodesift")] {
            for rule in role["rules"].as_array().unwrap() {
                let each = |list: &str| {
                    rule[list]
                        .as_array()
                        .unwrap()
                        .iter()
                        .flat_map(Value::as_str)
                };
                for (verb, resource) in
                    each("verbs").flat_map(|verb| each("resources").map(move |r| (verb, r)))
                {
                    granted.extend(
                        each("apiGroups").map(|group| format!("{verb} {group}/{resource}")),
                    );
                }
            }
        }
        // Granted ahead, since the API may be turned on while the release runs.
        if !serves_devices(&self.api) {
            granted.retain(|permission| !permission.contains(" resource.k8s.io/"));
        }
        if self
            .api
            .find("/apis/resource.k8s.io/v1/devicetaintrules")
            .is_none()
        {
            granted.retain(|permission| !permission.ends_with("/devicetaintrules"));
        }
        let bindings = self
            .api
            .list("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings");
        let own = bindings
            .iter()
            .filter(|binding| binding["subjects"][0]["namespace"] == NAMESPACE);
        // A kube-scheduler after 1.34 gets its cluster's two built-in roles.
        let deployment = self.get("deployments", "nodesift");
        let has_scheduler = deployment["spec"]["template"]["spec"]["containers"]
            .to_string()
            .contains("/kube-scheduler:");
        let built_in = if has_scheduler && programs::kube_minor() > 34 {
            2
        } else {
            0
        };
        assert_eq!(own.count(), 1 + built_in);

        let mut reported = BTreeSet::new();
        wait_for("every permission to be used", || {
            let used = self.used_permissions();
            let is_unused =
                |name: &&String| !used.contains(*name) && !unprovoked.contains(&name.as_str());
            let unused: BTreeSet<_> = granted.iter().filter(is_unused).collect();
            if unused != reported {
                eprintln!("not used yet: {unused:?}");
                reported = unused;
            }
            reported.is_empty()
        });
    }

    /// The priority level that the API server gives the service account's request for this path.
    pub fn priority_level(&self, path: &str) -> Option<String> {
        let mut kubectl = Command::new(programs::kube("kubectl"));
        kubectl
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.plane.dir());
        let log = kubectl
            .args(["get", "-v=8", "--raw", path])
            .output()
            .unwrap()
            .stderr;
        let levels = self
            .api
            .list("/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations");
        let is_named = |level: &&Value| String::from_utf8_lossy(&log).contains(lab::uid_of(level));
        levels
            .iter()
            .find(is_named)
            .map(|level| name_of(level).to_owned())
    }

    pub fn used_permissions(&self) -> BTreeSet<String> {
        let log = std::fs::read_to_string(self.audit.path().join("log")).unwrap();
        let permission = |event: Value| {
            assert_ne!(
                event["annotations"]["authorization.k8s.io/decision"], "forbid",
                "{event}"
            );
            let part = |name: &str| event["objectRef"][name].as_str().unwrap_or_default();
            let path = [part("apiGroup"), part("resource"), part("subresource")].join("/");
            format!(
                "{} {}",
                event["verb"].as_str().unwrap(),
                path.trim_end_matches('/')
            )
        };
        log.lines()
            .flat_map(serde_json::from_str)
            .map(permission)
            .collect()
    }
}

/// The names of the pods that a Service's spec selects.
pub fn selected(api: &Api, spec: &Value) -> Vec<String> {
    let selector = spec["selector"].as_object().unwrap();
    let mut pods = api.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods"));
    pods.retain(|pod| {
        selector
            .iter()
            .all(|(key, value)| pod["metadata"]["labels"][key] == *value)
    });
    pods.iter().map(|pod| name_of(pod).to_owned()).collect()
}
