//! What a move was judged by, besides pods and nodes: its controllers, and its namespace's quotas and limits.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use foldhash::HashMap;
use serde_json::Value;
use tokio::time::Instant;

use crate::kube::{Api, ApiError, Selection};
use crate::model::json::text;
use crate::model::{Defaults, Kind, KindApi, Related, WorkloadName};
use crate::planner::{PlannedMove, Premise};

const OF_NAMESPACE: [KindApi; 2] = [Kind::ResourceQuota.api(), Defaults::LIMIT_RANGES];

/// Digests of what has been listed for a plan.
#[derive(Default)]
pub(super) struct Premises {
    controllers: HashMap<WorkloadName, (Premise, Duration)>,
    /// By kind and namespace, with an empty name.
    namespaces: HashMap<WorkloadName, u64>,
}

/// Changes with the object's spec, and with a Job's failures.
fn digest(object: &Value) -> u64 {
    let spec = object
        .pointer("/metadata/generation")
        .unwrap_or(&object["spec"]);
    let failures =
        ["/status/failed", "/status/uncountedTerminatedPods/failed"].map(|at| object.pointer(at));
    BuildHasherDefault::<DefaultHasher>::default().hash_one((
        text(object, "/metadata/uid"),
        spec,
        failures,
    ))
}

impl Premises {
    pub fn note(&mut self, object: &Value) {
        let (kind, metadata) = (text(object, "/kind"), &object["metadata"]);
        let watched = [
            Kind::ReplicaSet,
            Kind::StatefulSet,
            Kind::ReplicationController,
            Kind::Job,
        ]
        .map(Kind::api);
        let mut controllers = watched.into_iter().chain([Related::DEPLOYMENTS.api]);
        if let Some(api) = controllers.find(|it| it.kind == kind) {
            let own = WorkloadName::from_metadata(kind, metadata);
            let premise = Premise {
                api,
                name: Some(own.name.clone()),
                digest: digest(object),
            };
            let min_ready = object["spec"]["minReadySeconds"].as_u64().unwrap_or(0);
            self.controllers
                .insert(own, (premise, Duration::from_secs(min_ready)));
        } else if OF_NAMESPACE.iter().any(|it| it.kind == kind) {
            let all = WorkloadName::new(kind, text(metadata, "/namespace"), "");
            *self.namespaces.entry(all).or_default() ^= digest(object);
        }
    }

    pub fn attach_to(&self, plan: &mut PlannedMove) {
        let mut names = Vec::from_iter(WorkloadName::controller_of(&plan.pod));
        names.extend(Some(WorkloadName::of(&plan.pod)).filter(|it| !names.contains(it)));
        for (premise, min_ready) in names.iter().filter_map(|it| self.controllers.get(it)) {
            plan.premises.push(premise.clone());
            plan.min_ready = plan.min_ready.max(*min_ready);
        }
        plan.premises.extend(OF_NAMESPACE.map(|api| {
            let all = WorkloadName::new(api.kind, &plan.pod.namespace, "");
            Premise {
                api,
                name: None,
                digest: self.namespaces.get(&all).copied().unwrap_or(0),
            }
        }));
    }
}

/// Reads them afresh.
pub(super) async fn still_hold(
    api: &Api,
    plan: &PlannedMove,
    deadline: Instant,
) -> Result<bool, ApiError> {
    for premise in &plan.premises {
        let selection = premise
            .name
            .as_deref()
            .map_or(Selection::All, Selection::Named);
        let objects = api
            .read_beside(&plan.pod, &premise.api, selection, deadline)
            .await?;
        if objects.iter().fold(0, |all, it| all ^ digest(it)) != premise.digest {
            return Ok(false);
        }
    }
    Ok(true)
}
