//! Workloads whose pods a quota or admission does not let be created.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde_json::Value;

use crate::model::WorkloadName;
use crate::model::json::{items, text};
use crate::sandbox::Inventory;
use crate::workload::{Owners, WorkloadKind};

const FAILED_CREATE: &str = "FailedCreate";

pub struct Uncreated {
    /// The controller that fails, such as a ReplicaSet.
    pub controller: WorkloadName,
    pub missing: usize,
    /// The API server's.
    pub message: String,
}

impl Uncreated {
    /// The API server gives the cause only in its message.
    pub fn fix(&self) -> String {
        let namespace = &self.controller.namespace;
        let says = |words| self.message.contains(words);
        if says("exceeded quota") {
            format!(
                "raise that quota or lower the requests: `kubectl describe resourcequota -n {namespace}` shows what uses it"
            )
        } else if says("failed quota") {
            "give every container the requests and limits that the quota counts, or add a LimitRange with defaults".to_owned()
        } else if says("not found") || says("no PriorityClass") {
            "create the object that the message names, or change the pod template".to_owned()
        } else {
            "change the pod template to meet the rule that the message names".to_owned()
        }
    }
}

/// The owners of the cluster's controllers, and the controllers that cannot create their pods.
pub fn survey_controllers(inventory: &Inventory) -> (Owners, Vec<Uncreated>) {
    let mut events: Vec<_> = inventory.related_of("Event").collect();
    events.sort_by_key(|event| text(event, "/lastTimestamp"));
    let mut latest = HashMap::default();
    for event in events {
        let about = &event["involvedObject"];
        let name = WorkloadName::from_metadata(text(about, "/kind"), about);
        latest.insert(name, event);
    }
    let (mut owners, mut found) = (Owners::default(), BTreeMap::new());
    for (kind, controller, object) in inventory.controllers() {
        owners.learn(&controller, &object);
        let is_its_own = |event: &&Value| {
            let uid = text(event, "/involvedObject/uid");
            uid.is_empty() || uid == text(&object, "/metadata/uid")
        };
        let failure = match kind {
            // These keep a condition, which unlike an event ends with the failure.
            WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController => {
                (items(&object, "/status/conditions").iter())
                    .find(|it| it["reason"] == FAILED_CREATE && it["status"] == "True")
            }
            _ => latest.get(&controller).copied().filter(is_its_own),
        };
        let missing = missing_pods(kind, &object);
        if let Some(failure) = failure.filter(|_| missing > 0) {
            let uncreated = Uncreated {
                controller: controller.clone(),
                missing,
                message: text(failure, "/message").to_owned(),
            };
            found.insert(controller, uncreated);
        }
    }
    (owners, found.into_values().collect())
}

fn missing_pods(kind: WorkloadKind, object: &Value) -> usize {
    let number = |pointer| object.pointer(pointer).and_then(Value::as_u64);
    let (wanted, present) = match kind {
        WorkloadKind::DaemonSet => (
            number("/status/desiredNumberScheduled").unwrap_or(0),
            "/status/currentNumberScheduled",
        ),
        WorkloadKind::Job => {
            let has_stopped = |it: &Value| {
                it["status"] == "True"
                    && matches!(text(it, "/type"), "Complete" | "Failed" | "Suspended")
            };
            let succeeded = number("/status/succeeded").unwrap_or(0);
            let left = match number("/spec/completions") {
                _ if items(object, "/status/conditions").iter().any(has_stopped) => 0,
                Some(completions) => completions.saturating_sub(succeeded),
                None if succeeded > 0 => 0,
                None => u64::MAX,
            };
            let parallelism = number("/spec/parallelism").unwrap_or(1);
            (parallelism.min(left), "/status/active")
        }
        _ => (number("/spec/replicas").unwrap_or(1), "/status/replicas"),
    };
    let missing = wanted.saturating_sub(number(present).unwrap_or(0));
    missing.min(i32::MAX as u64) as usize
}
