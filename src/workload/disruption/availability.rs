//! Whether a workload keeps a Ready pod through a drain.

use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::nodes::{Flux, flux};
use super::verdict::{Draw, Recovery, Terms, Veto};
use crate::cluster::Cluster;
use crate::model::{Features, Pod, Sym, WorkloadName};
use crate::workload::budgets;
use crate::workload::kinds::WorkloadKind;
use crate::workload::owners::ControllerObjects;
use crate::workload::replacement::ordinal;
use crate::workload::strategy::Strategy;

const ALLOW_DOWNTIME: &str = "To move it anyway, annotate it cluster-autoscaler.kubernetes.io/safe-to-evict=true, or give consolidate --allow-downtime";

/// The pods of one workload.
pub(super) struct Service {
    name: WorkloadName,
    /// All but the terminating ones.
    pods: Vec<Arc<Pod>>,
    /// How many of them are Ready on each node that is not about to lose its pods.
    ready: HashMap<Sym, usize>,
    ready_count: usize,
    /// Whether it has all of its pods, of one revision and Ready. Only then can a replacement be
    /// expected to get Ready, and be waited for.
    is_settled: bool,
    /// The lowest ordinal of a pod that is not Ready.
    first_unready: Option<u64>,
}

/// Why a replacement cannot start beside the old pod, if it cannot.
pub(super) type SurgeObstacle = Option<String>;

impl Service {
    pub fn all(cluster: &Cluster, controllers: &ControllerObjects) -> HashMap<WorkloadName, Self> {
        let mut by_name = HashMap::<_, Vec<_>>::default();
        let owned = cluster
            .pods()
            .filter(|it| it.controller.is_some() && !it.belongs_to_node());
        for pod in owned.filter(|it| !it.status.terminating) {
            by_name
                .entry(controllers.workload_of(pod))
                .or_default()
                .push(pod.clone());
        }
        let leaving = cluster
            .nodes()
            .iter()
            .filter(|(_, node)| flux(node).is_some_and(Flux::loses_pods));
        let leaving = foldhash::HashSet::from_iter(leaving.map(|(_, node)| &node.name));
        let service = |(name, pods): (WorkloadName, Vec<Arc<Pod>>)| {
            let (serving, unready): (Vec<_>, Vec<_>) = pods.iter().partition(|it| it.is_serving());
            let mut ready = HashMap::default();
            let nodes = serving.iter().filter_map(|it| it.node_name.as_ref());
            for node in nodes.filter(|it| !leaving.contains(it)) {
                *ready.entry(node.clone()).or_default() += 1;
            }
            let ready_count = ready.values().sum();
            let wanted = (controllers.deployment_of(&pods[0])).or(controllers.of(&pods[0]));
            let wanted = wanted.and_then(|it| it["spec"]["replicas"].as_u64());
            let service = Self {
                name: name.clone(),
                ready,
                ready_count,
                is_settled: ready_count == pods.len()
                    && pods.iter().all(|it| it.controller == pods[0].controller)
                    && wanted.is_none_or(|wanted| wanted == pods.len() as u64)
                    && !is_being_updated(&pods[0], controllers),
                first_unready: unready.into_iter().filter_map(|it| ordinal(it)).min(),
                pods,
            };
            (name, service)
        };
        by_name.into_iter().map(service).collect()
    }

    /// A StatefulSet that goes in order makes no pod while an earlier one is not Ready.
    pub fn check_order(&self, pod: &Pod, controller: Option<&Value>) -> Result<(), Veto> {
        let is_ordered = WorkloadKind::of_controller(pod) == Some(WorkloadKind::StatefulSet)
            && controller.is_none_or(|it| it["spec"]["podManagementPolicy"] != "Parallel");
        match self
            .first_unready
            .filter(|first| is_ordered && Some(*first) < ordinal(pod))
        {
            Some(first) => Err(Veto::lost(format!(
                "would not be created again until pod {first} of {} is Ready",
                self.name
            ))),
            None => Ok(()),
        }
    }

    pub fn recovery(&self, pod: &Pod, controllers: &ControllerObjects) -> Option<Recovery> {
        WorkloadKind::of_controller(pod).filter(|_| self.is_settled)?;
        Some(match controllers.deployment_of(pod) {
            Some(_) => Recovery::RolledOut(self.name.clone()),
            None => Recovery::Ready(WorkloadName::controller_of(pod)?, self.pods.len()),
        })
    }

    pub fn check_settled(&self) -> Result<(), Veto> {
        let reason = || {
            format!(
                "belongs to {}, which lacks Ready pods or is being rolled out",
                self.name
            )
        };
        self.is_settled
            .then_some(())
            .ok_or_else(|| Veto::because(reason()))
    }

    pub fn ready_on(&self, nodes: &[&Sym]) -> usize {
        nodes.iter().filter_map(|node| self.ready.get(*node)).sum()
    }

    /// Adds to `terms` what keeps a pod Ready while this many of the Ready ones are `going` at once.
    pub fn check_ready(
        &self,
        cluster: &Cluster,
        pod: &Pod,
        going: usize,
        surge_obstacle: impl FnOnce(&mut Vec<Draw>) -> SurgeObstacle,
        terms: &mut Terms,
    ) -> Result<(), Veto> {
        let (name, all) = (&self.name, self.ready_count);
        if !pod.is_serving() {
            return Ok(());
        }
        terms.ready_pods = all;
        let has_cover = going < all || self.is_paced_by_budget(cluster, pod);
        if going < all && 2 * (all - going) <= all {
            let left = all - going;
            terms.risks.push(format!(
                "it leaves its workload with {left} of {all} Ready pods for a while"
            ));
        }
        if !self.is_settled && !terms.may_stop {
            terms.draws.push(Draw {
                of: name.to_string(),
                amount: 1,
                allowed: all as i64 - 1,
                if_exceeded: Veto::because(format!(
                    "is among the last Ready pods of {name}, which lacks pods or is being rolled out. {ALLOW_DOWNTIME}"
                )),
            });
            return Ok(());
        }
        if has_cover {
            return Ok(());
        }
        match surge_obstacle(&mut terms.draws) {
            None if self.is_settled => terms.surge = Some(name.clone()),
            _ if terms.may_stop => terms.risks.insert(0, Terms::DOWNTIME.to_owned()),
            obstacle => {
                return Err(Veto::because(format!(
                    "would leave {name} with no Ready pod, and no new one can start first: {}. {ALLOW_DOWNTIME}",
                    obstacle.unwrap_or_default()
                )));
            }
        }
        Ok(())
    }

    /// Whether a budget of this workload alone makes a drain wait for each replacement.
    fn is_paced_by_budget(&self, cluster: &Cluster, pod: &Pod) -> bool {
        budgets::covering(cluster, pod).any(|(_, budget)| {
            budget.desired_healthy > 0
                && budget.healthy as usize == self.ready_count
                && self
                    .pods
                    .iter()
                    .all(|it| budget.selector.matches(&it.labels))
        })
    }
}

/// Whether the pod's Deployment has a newer template, even if that has no pod yet.
fn is_being_updated(pod: &Pod, controllers: &ControllerObjects) -> bool {
    let Some(deployment) = controllers.deployment_of(pod) else {
        return false;
    };
    let status = &deployment["status"];
    let [new, old] =
        [Some(deployment), controllers.of(pod)].map(|it| it?.pointer("/spec/template/spec"));
    let specs = new.zip(old);
    status["updatedReplicas"] != status["replicas"] || specs.is_some_and(|(new, old)| new != old)
}

/// What in a Deployment keeps `kubectl rollout restart` from starting a new pod before it stops the last old one.
pub(super) fn strategy_obstacle(pod: &Pod, controllers: &ControllerObjects) -> SurgeObstacle {
    let Some(deployment) = controllers.deployment_of(pod) else {
        return Some(match controllers.workload_of(pod).kind.as_str() {
            "Deployment" => "the Deployment and its strategy are not known here".to_owned(),
            kind => format!("a {kind} ends the old pod before it starts a new one"),
        });
    };
    let spec = &deployment["spec"];
    let replicas = spec["replicas"].as_u64().unwrap_or(1) as usize;
    let obstacle = match Strategy::read(WorkloadKind::Deployment, spec, Features::default()) {
        Ok(Strategy::Rolling { surge, .. }) if surge.rounded_up(replicas) == 0 => {
            "its maxSurge is 0"
        }
        Ok(Strategy::Rolling { unavailable, .. })
            if unavailable.rounded_down(replicas) >= replicas =>
        {
            "its maxUnavailable lets all of its pods go at once"
        }
        Ok(Strategy::Rolling { .. }) => return None,
        Ok(Strategy::Keep) => "it is paused",
        Ok(_) => "its strategy is Recreate",
        Err(_) => "its strategy is not valid",
    };
    Some(obstacle.to_owned())
}
