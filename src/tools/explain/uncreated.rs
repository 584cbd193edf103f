//! Workloads whose pods a quota or admission does not let be created.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde_json::Value;

use crate::model::json::{items, text};
use crate::model::{Kind, Sym};
use crate::tools::owners::{Owners, WorkloadName};
use crate::tools::simulate::Inventory;

const FAILED_CREATE: &str = "FailedCreate";

pub struct Uncreated {
    /// The controller that fails, such as a ReplicaSet.
    pub controller: WorkloadName,
    pub missing: usize,
    /// The API server's.
    pub message: String,
}

impl Uncreated {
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

fn controllers(inventory: &Inventory) -> impl Iterator<Item = (&str, Value)> {
    let kinds = [
        Kind::ReplicaSet,
        Kind::ReplicationController,
        Kind::StatefulSet,
    ];
    let watched = (inventory.entries.iter()).filter(move |entry| kinds.contains(&entry.kind()));
    let related = inventory.related.iter().map(|it| (text(it, "/kind"), it));
    let related = related.filter(|(kind, _)| matches!(*kind, "DaemonSet" | "Job"));
    (watched.map(|entry| (entry.kind().api().kind, entry.value())))
        .chain(related.map(|(kind, it)| (kind, it.clone())))
}

fn named(kind: &str, reference: &Value) -> WorkloadName {
    let namespace = Sym::non_empty(Some(Sym::new(text(reference, "/namespace"))));
    WorkloadName::new(
        kind,
        namespace.as_deref().unwrap_or("default"),
        text(reference, "/name"),
    )
}

/// The owners of the cluster's controllers, and the controllers that cannot create their pods.
pub fn survey_controllers(inventory: &Inventory) -> (Owners, Vec<Uncreated>) {
    let mut events: Vec<_> = (inventory.related.iter())
        .filter(|it| it["kind"] == "Event")
        .collect();
    events.sort_by_key(|event| text(event, "/lastTimestamp"));
    let latest: HashMap<_, _> = (events.into_iter())
        .map(|event| {
            (
                named(
                    text(event, "/involvedObject/kind"),
                    &event["involvedObject"],
                ),
                event,
            )
        })
        .collect();
    let (mut owners, mut found) = (Owners::default(), BTreeMap::new());
    for (kind, object) in controllers(inventory) {
        let controller = named(kind, &object["metadata"]);
        owners.learn(&controller, &object);
        let is_its_own = |event: &&Value| {
            let uid = text(event, "/involvedObject/uid");
            uid.is_empty() || uid == text(&object, "/metadata/uid")
        };
        let failure = match kind {
            // These keep a condition, which unlike an event ends with the failure.
            "ReplicaSet" | "ReplicationController" => (items(&object, "/status/conditions").iter())
                .find(|it| it["reason"] == FAILED_CREATE && it["status"] == "True"),
            _ => latest.get(&controller).copied().filter(is_its_own),
        };
        let missing = missing_pods(kind, &object);
        if let Some(failure) = failure.filter(|_| missing > 0) {
            found.insert(controller, (missing, text(failure, "/message").to_owned()));
        }
    }
    let uncreated = |(controller, (missing, message))| Uncreated {
        controller,
        missing,
        message,
    };
    (owners, found.into_iter().map(uncreated).collect())
}

fn missing_pods(kind: &str, object: &Value) -> usize {
    let number = |pointer| object.pointer(pointer).and_then(Value::as_u64);
    let (wanted, present) = match kind {
        "DaemonSet" => (
            number("/status/desiredNumberScheduled").unwrap_or(0),
            number("/status/currentNumberScheduled"),
        ),
        "Job" => {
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
            (
                number("/spec/parallelism").unwrap_or(1).min(left),
                number("/status/active"),
            )
        }
        _ => (
            number("/spec/replicas").unwrap_or(1),
            number("/status/replicas"),
        ),
    };
    wanted
        .saturating_sub(present.unwrap_or(0))
        .min(i32::MAX as u64) as usize
}
