//! Judging one pod by all of the rules.

use foldhash::HashMap;
use jiff::Timestamp;

use super::availability::{Service, SurgeObstacle, strategy_obstacle};
use super::disks::{claim_on_host_path, has_single_node_disk};
use super::marks::Marks;
use super::verdict::{Disruption, Draw, Terms, Veto};
use super::{creation, jobs};
use crate::cluster::Cluster;
use crate::model::{
    DEFAULT_SCHEDULER, Pod, PodVolume, Sym, Taint, WorkloadName, decode, group_of, kueue,
};
use crate::workload::budgets;
use crate::workload::kinds::WorkloadKind;
use crate::workload::quota::QuotaDemand;
use crate::workload::replacement::{Replacement, Replacer};

/// Whether a drain evicts the pod, so that it needs another node.
pub fn is_moved_by_drain(pod: &Pod) -> bool {
    !pod.belongs_to_node() && !pod.status.terminating
}

pub struct MoveRules<'a> {
    cluster: &'a Cluster,
    replacer: &'a Replacer,
    services: HashMap<WorkloadName, Service>,
    now: Timestamp,
    /// The schedulers whose choices can be foreseen, besides the default one.
    pub schedulers: Vec<&'a str>,
    pub allows_downtime: bool,
    /// Whether a workload's pods leave one at a time, and not all that are on a node together.
    pub is_one_by_one: bool,
}

fn refuse(reason: Option<impl Into<String>>) -> Result<(), Veto> {
    reason.map_or(Ok(()), |it| Err(Veto::because(it)))
}

impl<'a> MoveRules<'a> {
    pub fn new(cluster: &'a Cluster, replacer: &'a Replacer, now: Timestamp) -> Self {
        Self {
            cluster,
            replacer,
            services: Service::all(cluster, &replacer.controllers),
            now,
            schedulers: Vec::new(),
            allows_downtime: false,
            is_one_by_one: false,
        }
    }

    /// `json` is the pod's. `drained` are its node and any others that are drained at the same time.
    pub fn judge(&self, pod: &Pod, json: &str, drained: &[&Sym]) -> Disruption {
        let marks = Marks::read(json);
        let stays = |reason: &str| Disruption::Stays(Veto::because(reason));
        if pod.status.terminating {
            return match WorkloadKind::of_controller(pod) {
                Some(WorkloadKind::StatefulSet) => stays(
                    "is terminating, and its StatefulSet may need the room to create it again",
                ),
                _ if pod.controller.is_none() => {
                    stays("is terminating and has no controller, so kubectl drain would stop at it")
                }
                _ => Disruption::Ends {
                    has_empty_dir: marks.has_empty_dir() && !pod.belongs_to_node(),
                },
            };
        }
        if let Some(reason) = marks.forbids_disruption(pod, self.now) {
            return stays(&reason);
        }
        if pod.belongs_to_node() || marks.is_mirror() {
            let group = pod
                .controller
                .as_ref()
                .map_or("", |it| group_of(&it.api_version));
            return match group {
                "" | "apps" => Disruption::Ends {
                    has_empty_dir: false,
                },
                _ => stays(&format!(
                    "belongs to a DaemonSet of {group}, at which kubectl drain stops"
                )),
            };
        }
        let terms = self.terms(pod, json, &marks, drained);
        terms.map_or_else(Disruption::Stays, Disruption::Moves)
    }

    fn terms(&self, pod: &Pod, json: &str, marks: &Marks, drained: &[&Sym]) -> Result<Terms, Veto> {
        let controllers = &self.replacer.controllers;
        let service = pod
            .controller
            .as_ref()
            .and(self.services.get(&controllers.workload_of(pod)));
        let service = service
            .ok_or_else(|| Veto::because("has no controller, so nothing would create it again"))?;
        let replacement = self.replacer.like(pod, || decode(json).ok());
        let replacement =
            replacement.ok_or_else(|| Veto::because("has a template that cannot be read"))?;
        let mut terms = Terms {
            may_stop: self.allows_downtime || marks.is_safe_to_evict(),
            has_empty_dir: marks.has_empty_dir(),
            ..Terms::default()
        };
        let new = replacement.of(pod);
        creation::check(
            self.cluster,
            self.replacer,
            pod,
            &new,
            &replacement,
            &mut terms,
        )?;
        service.check_order(pod, controllers.of(pod))?;
        refuse(marks.forbids_eviction())?;
        refuse(marks.membership(self.cluster.regrouped(pod).as_ref().unwrap_or(pod)))?;
        let is_job = WorkloadKind::of_controller(pod) == Some(WorkloadKind::Job);
        if is_job {
            jobs::check(self.cluster.job_of(pod), pod, marks, &mut terms)?;
        }
        refuse(budgets::refusal(self.cluster, pod))?;
        refuse(self.unforeseeable(&new, &replacement))?;
        if !marks.is_safe_to_evict() {
            refuse(marks.local_data().map(|data| format!("has {data}")))?;
            refuse(self.unless_marked(pod))?;
        }
        if !is_job {
            let obstacle = |draws: &mut _| self.surge_obstacle(pod, &replacement, draws);
            let going = match self.is_one_by_one {
                true => service.check_settled().map(|()| 1)?,
                false => service.ready_on(drained),
            };
            service.check_ready(self.cluster, pod, going, obstacle, &mut terms)?;
            terms.recovery = service.recovery(pod, controllers);
        }
        self.note_budget(pod, &mut terms);
        terms.risks.extend(self.lesser_risks(pod, &new, marks));
        Ok(terms)
    }

    /// Why it cannot be told where the replacement would go.
    fn unforeseeable(&self, new: &Pod, replacement: &Replacement) -> Option<String> {
        let scheduler = new.spec.scheduler_name.as_str();
        Some(
            if scheduler != DEFAULT_SCHEDULER && !self.schedulers.contains(&scheduler) {
                format!(
                    "is placed by the scheduler {scheduler}, for which the config has no profile"
                )
            } else if replacement.is_gated() {
                "has a template with a scheduling gate, so its replacement may be held back"
                    .to_owned()
            } else if Taint::cordon().is_tolerated(&new.spec.tolerations) {
                "tolerates a cordon, so its replacement could return to a drained node".to_owned()
            } else {
                return None;
            },
        )
    }

    /// Why the pod must stay unless it is marked safe to evict.
    fn unless_marked(&self, pod: &Pod) -> Option<String> {
        let owner = pod.controller.as_ref()?;
        let has_budget = || budgets::covering(self.cluster, pod).next().is_some();
        Some(
            if !WorkloadKind::of_controller(pod).is_some_and(WorkloadKind::replaces_its_pods) {
                let (kind, version) = (&owner.kind, &owner.api_version);
                format!("belongs to a {kind} of {version}, which may not create it again")
            } else if let Some(claim) = claim_on_host_path(self.cluster, pod) {
                format!("has local data in the claim {claim}, whose volume is a hostPath")
            } else if self.replacer.would_be_updated(pod) {
                "would come back from a newer template, which its StatefulSet has not rolled out to it".to_owned()
            } else if pod.is_system_critical() {
                "is system-critical".to_owned()
            } else if pod.labels.text(kueue::MANAGED) == Some("true") {
                "is managed by Kueue, which may keep its replacement queued".to_owned()
            } else if pod.namespace.as_str() == "kube-system" && !has_budget() {
                "is in kube-system and has no disruption budget".to_owned()
            } else {
                return None;
            },
        )
    }

    /// Adds what a restart takes of the quota on ReplicaSets to `draws`.
    fn surge_obstacle(
        &self,
        pod: &Pod,
        replacement: &Replacement,
        draws: &mut Vec<Draw>,
    ) -> SurgeObstacle {
        let quotas = &self.replacer.quotas;
        if let Some(obstacle) = strategy_obstacle(pod, &self.replacer.controllers) {
            return Some(obstacle);
        }
        if has_single_node_disk(self.cluster, pod) {
            return Some("the old one holds a disk that only one node can attach".to_owned());
        }
        let mut sets = quotas.demands_of_replica_set(&pod.namespace);
        sets.retain(|_| !self.is_one_by_one);
        let mut all = quotas.demands(pod, &replacement.charge);
        all.extend(
            quotas
                .demands_of_own_claims(pod)
                .into_iter()
                .chain(sets.clone()),
        );
        if let Some(QuotaDemand {
            quota, resource, ..
        }) = all.iter().find(|it| it.amount > it.free)
        {
            return Some(format!(
                "the ResourceQuota {quota} has too little {resource} for both"
            ));
        }
        draws.extend(sets.iter().map(|it| creation::draw(pod, it)));
        None
    }

    /// A budget paces a drain. Where a replacement may never get Ready, it ends the drain instead.
    fn note_budget(&self, pod: &Pod, terms: &mut Terms) {
        let [(name, budget)] = budgets::consulted(self.cluster, pod)[..] else {
            return;
        };
        if budgets::is_free_of_charge(budget, pod) {
            return;
        }
        let (of, allowed) = (
            format!("PodDisruptionBudget {}/{name}", pod.namespace),
            budget.allowed,
        );
        terms.pace = Some((of.clone(), allowed as usize));
        terms.draws.extend(terms.recovery.is_none().then(|| Draw {
            of,
            amount: 1,
            allowed: allowed.into(),
            if_exceeded: Veto::because(format!(
                "is under the disruption budget {name}, which allows {allowed}, and its workload may not get those pods Ready again"
            )),
        }));
    }

    fn lesser_risks(&self, pod: &Pod, new: &Pod, marks: &Marks) -> impl Iterator<Item = String> {
        let is_ephemeral = |volume: &PodVolume| matches!(volume, PodVolume::Ephemeral(_));
        let (had, needs) = (&pod.spec.demand.held, &new.spec.demand.to_fit);
        let risks = [
            (
                pod.spec.volumes.iter().any(is_ephemeral),
                "it loses its ephemeral volume",
            ),
            (
                has_single_node_disk(self.cluster, pod),
                "its disk must be attached to the new node",
            ),
            (
                !needs.is_within(had),
                "its replacement asks for more than it has",
            ),
        ];
        let held = risks
            .into_iter()
            .filter(|(holds, _)| *holds)
            .map(|(_, risk)| risk.to_owned());
        held.chain(marks.local_data().map(|data| format!("it loses {data}")))
    }
}
