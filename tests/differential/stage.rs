//! One API server that holds one case after another.

use std::path::PathBuf;

use lab::{Api, ControlPlane, collection_path, name_of, object_path, uid_of};
use serde_json::{Value, json};

use crate::case::{Case, is_probe, uid_placeholder};

/// Off by default in 1.36. From then on the API server has them on, and each case chooses for
/// kube-scheduler.
pub const OPTIONAL_GATES: [&str; 4] = [
    "DRADeviceTaintRules",
    "StorageCapacityScoring",
    "TaintTolerationComparisonOperators",
    "VolumeLimitScaling",
];

pub fn gate_flag(gates: &[&str]) -> String {
    let settings: Vec<_> = gates.iter().map(|gate| format!("{gate}=true")).collect();
    format!("--feature-gates={}", settings.join(","))
}

pub struct Stage {
    pub minor: u32,
    pub plane: ControlPlane,
    /// May read everything and write only a pod's status. A kube-scheduler that uses it decides
    /// as usual, but its binds, evictions and allocations fail, so no probe changes the cluster.
    pub observer_kubeconfig: PathBuf,
}

/// The API server's reason for not storing an object.
pub struct Refused(pub String);

impl Stage {
    pub fn start() -> Stage {
        let minor = lab::programs::kube_minor();
        let gates = gate_flag(if minor >= 36 { &OPTIONAL_GATES } else { &[] });
        let mut flags = vec![
            &*gates,
            // Without these a pod states its own priority and overhead.
            "--disable-admission-plugins=Priority,RuntimeClass",
            // A new kube-scheduler must list this case, not what a cache has of the last.
            "--watch-cache=false",
        ];
        flags.extend((minor == 36).then_some("--runtime-config=resource.k8s.io/v1beta2=true"));
        let plane = ControlPlane::with_flags(&flags);
        let rbac = "rbac.authorization.k8s.io";
        let metadata = json!({"name": "observer"});
        let account = plane.api.create(json!({
            "apiVersion": "v1", "kind": "ServiceAccount",
            "metadata": {"name": "observer", "namespace": "default"},
        }));
        plane.api.create(json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "ClusterRole", "metadata": metadata,
            "rules": [
                {"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch"]},
                {"apiGroups": [""], "resources": ["pods/status"], "verbs": ["patch"]},
            ],
        }));
        plane.api.create(json!({
            "apiVersion": format!("{rbac}/v1"), "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "observer"},
            "subjects": [{"kind": "ServiceAccount", "name": "observer", "namespace": "default"}],
        }));
        let request = json!({"spec": {"expirationSeconds": 30 * 24 * 3600}});
        let reply = plane
            .api
            .client()
            .post(&format!("{}/token", object_path(&account)), &request);
        let kubeconfig = plane.kubeconfig_for(reply.json()["status"]["token"].as_str().unwrap());
        let observer_kubeconfig = plane.write("observer", &kubeconfig.to_string());
        Stage {
            minor,
            plane,
            observer_kubeconfig,
        }
    }

    pub fn set_up(&self, case: &Case) -> Result<Scene<'_>, Refused> {
        let mut scene = Scene {
            api: &self.plane.api,
            stored: Vec::new(),
        };
        for object in &case.objects {
            scene.store(object)?;
        }
        Ok(scene)
    }
}

/// A case's objects as the API server stored them. Dropping it deletes them.
pub struct Scene<'a> {
    api: &'a Api,
    stored: Vec<Value>,
}

impl Scene<'_> {
    pub fn snapshot(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "List", "items": self.stored})
    }

    pub fn probes(&self) -> Vec<&Value> {
        self.stored
            .iter()
            .filter(|object| is_probe(object))
            .collect()
    }

    fn store(&mut self, wanted: &Value) -> Result<(), Refused> {
        let mut object = self.with_uids(wanted);
        let terminating = !object["metadata"]["deletionTimestamp"].take().is_null();
        let path = object_path(&object);
        // Only a controller can delete a namespace, so one case hands them on to the next.
        let created = if object["kind"] == "Namespace" && self.api.find(&path).is_some() {
            self.write("PUT", &path, &object)?
        } else {
            self.write("POST", &collection_path(&object), &object)?
        };
        let last = self.stored.len();
        self.stored.push(created);
        // A node alone keeps the status that it is created with.
        if object["status"].is_object() && object["kind"] != "Node" {
            let status = json!({"status": object["status"]});
            self.stored[last] = self.write("PATCH", &format!("{path}/status"), &status)?;
        }
        if terminating {
            self.api.terminate(&object);
            self.stored.pop();
            self.stored.extend(self.api.find(&path));
        }
        Ok(())
    }

    fn with_uids(&self, object: &Value) -> Value {
        let text = self
            .stored
            .iter()
            .fold(object.to_string(), |text, earlier| {
                let kind = earlier["kind"].as_str().unwrap();
                let namespace = earlier["metadata"]["namespace"].as_str().unwrap_or("");
                text.replace(
                    &uid_placeholder(kind, namespace, name_of(earlier)),
                    uid_of(earlier),
                )
            });
        serde_json::from_str(&text).unwrap()
    }

    fn write(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refused> {
        let kind = if method == "PATCH" {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let path = format!("{path}?fieldValidation=Strict");
        let reply = self
            .api
            .client()
            .send(method, &path, kind, &body.to_string())
            .unwrap();
        if reply.status < 300 {
            Ok(reply.json())
        } else {
            Err(Refused(reply.body))
        }
    }
}

impl Drop for Scene<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return;
        }
        for object in self
            .stored
            .iter()
            .rev()
            .filter(|object| object["kind"] != "Namespace")
        {
            // Probes are gone already, and what has finalizers stays until they are.
            let path = object_path(object);
            let at_once = json!({"gracePeriodSeconds": 0, "propagationPolicy": "Background"});
            let _ = self.write("DELETE", &path, &at_once);
            if object["metadata"]["finalizers"].is_array() {
                let _ = self.write("PATCH", &path, &json!({"metadata": {"finalizers": null}}));
            }
        }
    }
}
