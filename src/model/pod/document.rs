//! A pod as the API writes it, and its conversion.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::FixedState;
use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;

use super::claims::{DeviceClaimSpec, VolumeSpec};
use super::membership::{INDEX_FAILURES, Membership};
use super::protection::Protection;
use super::{
    Demand, FailedAttempt, HostPort, Pod, PodDeviceClaim, PodGroup, PodSpec, PodStatus, PodVolume,
    Reading, resize,
};
use crate::model::affinity::PodAffinitySpec;
use crate::model::decode::note_unmodelled;
use crate::model::kueue::pinned_host;
use crate::model::resources::ResourceList;
use crate::model::taint::TolerationSpec;
use crate::model::{
    DEFAULT_SCHEDULER, Features, FieldError, Labels, Meta, NodeAffinity, NodeAffinitySpec,
    SpreadConstraint, SpreadSpec, Sym, TermKind, Toleration, api_struct, decode,
};

api_struct! {
    struct PodDocument<'a> {
        metadata: Meta<'a>,
        spec: Spec,
        status: Status,
    }

    pub(super) struct Spec {
        containers: Vec<Container>,
        init_containers: Vec<Container>,
        resources: Requirements,
        overhead: ResourceList,
        node_name: Option<Sym>,
        scheduler_name: Sym,
        priority: i32,
        priority_class_name: Option<Sym>,
        preemption_policy: String,
        active_deadline_seconds: Option<i64>,
        host_network: bool,
        node_selector: Labels,
        affinity: Affinity,
        tolerations: Vec<TolerationSpec>,
        topology_spread_constraints: Vec<SpreadSpec>,
        volumes: Vec<VolumeSpec>,
        resource_claims: Vec<DeviceClaimSpec>,
        host_users: Option<bool>,
        workload_ref: Option<WorkloadRef>,
        scheduling_group: Option<SchedulingGroup>,
        scheduling_gates: Vec<IgnoredAny>,
    }

    pub(super) struct WorkloadRef {
        name: String,
        pod_group: String,
        pod_group_replica_key: String,
    }

    pub(super) struct SchedulingGroup {
        pod_group_name: Sym,
    }

    pub(super) struct RestartRule {
        action: String,
    }

    pub(super) struct Mount {
        bind_mount_options: Vec<IgnoredAny>,
    }

    pub(super) struct Container {
        name: String,
        image: String,
        restart_policy: String,
        restart_policy_rules: Vec<RestartRule>,
        volume_mounts: Vec<Mount>,
        ports: Vec<Port>,
        resources: Requirements,
    }

    pub(super) struct Requirements {
        requests: ResourceList,
        limits: ResourceList,
    }

    pub(super) struct Port {
        container_port: i32,
        host_port: i32,
        host_ip: Option<Sym>,
        protocol: Option<Sym>,
    }

    pub(super) struct Affinity {
        node_affinity: NodeAffinitySpec,
        pod_affinity: PodAffinitySpec,
        pod_anti_affinity: PodAffinitySpec,
        ..unknown
    }

    pub(super) struct Status {
        phase: String,
        start_time: Option<Timestamp>,
        nominated_node_name: Option<Sym>,
        conditions: Vec<Condition>,
        container_statuses: Vec<ContainerStatus>,
        init_container_statuses: Vec<ContainerStatus>,
        resource_claim_statuses: Vec<DeviceClaimSpec>,
        resources: Option<Requirements>,
        allocated_resources: ResourceList,
    }

    pub(super) struct Condition {
        type_: String,
        status: String,
        reason: String,
        message: String,
        last_transition_time: Option<Timestamp>,
    }

    pub(super) struct ContainerStatus {
        name: String,
        resources: Option<Requirements>,
        allocated_resources: ResourceList,
    }
}

impl Container {
    /// Meaningful for init containers only.
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }
}

/// Durations are added to these times, which must not overflow.
fn within_reach(time: Timestamp) -> Timestamp {
    const YEAR_9000: Timestamp = Timestamp::constant(221_845_392_000, 0);
    time.min(YEAR_9000)
}

fn tagged(image: &str) -> Sym {
    if image.rfind(':') > image.rfind('/') {
        Sym::new(image)
    } else {
        Sym::new(&format!("{image}:latest"))
    }
}

impl Spec {
    fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// The sidecars, then the containers.
    fn lasting_containers(&self) -> impl Iterator<Item = &Container> {
        let sidecars = self.init_containers.iter().filter(|it| it.is_sidecar());
        sidecars.chain(&self.containers)
    }

    fn required_features(&self) -> Box<[&'static str]> {
        let mut rules = (self.all_containers()).flat_map(|it| &it.restart_policy_rules);
        let restarts_all = rules.any(|rule| rule.action == "RestartAllContainers");
        let maps_users_on_host = self.host_network && self.host_users == Some(false);
        let mut mounts = self.all_containers().flat_map(|it| &it.volume_mounts);
        let has_mount_options = mounts.any(|mount| !mount.bind_mount_options.is_empty());
        let features = [
            ("RestartAllContainersOnContainerExits", restarts_all),
            ("UserNamespacesHostNetworkSupport", maps_users_on_host),
            ("VolumeBindMountOptions", has_mount_options),
        ];
        let required = features.into_iter().filter(|(_, is_used)| *is_used);
        required.map(|(name, _)| name).collect()
    }

    fn resources_by_container(&self) -> Box<[(Sym, i64)]> {
        if self.all_containers().nth(1).is_none() {
            return Box::default();
        }
        self.lasting_containers()
            .flat_map(|it| it.resources.requests.rounded().scalars)
            .collect()
    }

    fn group(&self) -> Option<PodGroup> {
        let (name, waits_at_permit) = match (&self.scheduling_group, &self.workload_ref) {
            (Some(group), _) => (group.pod_group_name.clone(), false),
            (None, Some(it)) => {
                let name = format!("{}/{}/{}", it.name, it.pod_group, it.pod_group_replica_key);
                (Sym::new(&name), true)
            }
            (None, None) => return None,
        };
        Some(PodGroup {
            name,
            waits_at_permit,
        })
    }
}

impl Status {
    pub(super) fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions.iter().find(|it| it.type_ == name)
    }

    /// The kubelet writes `Ready` as it starts a pod, so a later change to false was one from true.
    fn has_been_ready(&self) -> bool {
        const SAME_WRITE: SignedDuration = SignedDuration::from_secs(2);
        self.condition("Ready").is_some_and(|ready| {
            let times = ready.last_transition_time.zip(self.start_time);
            ready.status == "True"
                || times
                    .is_some_and(|(changed, started)| changed.duration_since(started) > SAME_WRITE)
        })
    }

    fn holds(&self, name: &str) -> Option<&Condition> {
        self.condition(name).filter(|it| it.status == "True")
    }
}

pub(super) fn read(json: &str, features: Features) -> Result<Pod, FieldError> {
    let PodDocument {
        metadata,
        spec,
        status,
    } = decode(json)?;
    let namespace = metadata.namespace();
    let node_name = Sym::non_empty(spec.node_name.clone());
    let varies =
        spec.tolerations.iter().any(TolerationSpec::compares) || resize::varies(&spec, &status);
    let reading = || {
        Arc::new(Reading {
            json: json.into(),
            features,
        })
    };
    let gated = !spec.scheduling_gates.is_empty();
    Ok(Pod {
        reading: varies.then(reading),
        uid: Pod::identify(&namespace, &metadata.name, &metadata.uid),
        name: metadata.name.as_str().into(),
        controller: metadata.controller().cloned(),
        created: metadata.creation_timestamp.map(within_reach),
        spec: Arc::new(convert_spec(spec, &status, &metadata, features)?),
        status: convert_status(&status, &metadata, gated),
        document: node_name.is_none().then(|| json.into()),
        labels: metadata.labels,
        namespace,
        node_name,
    })
}

fn convert_spec(
    spec: Spec,
    status: &Status,
    metadata: &Meta,
    features: Features,
) -> Result<PodSpec, FieldError> {
    let (namespace, labels) = (&metadata.namespace(), &metadata.labels);
    let demand = Demand::new(&spec, status, features);
    let resources_by_container = spec.resources_by_container();
    let (group, required_features) = (spec.group(), spec.required_features());
    let membership = Membership::read(
        metadata,
        &spec.node_selector,
        !spec.scheduling_gates.is_empty(),
    )?;
    let images = spec.all_containers().map(|it| tagged(&it.image)).collect();
    let sources = spec.volumes.iter().filter_map(|it| it.image.as_ref());
    let volume_images = sources.map(|source| tagged(&source.reference)).collect();
    let ports = host_ports(&spec);
    let mut unmodelled = Vec::new();
    let affinity = spec.affinity;
    note_unmodelled(&mut unmodelled, "affinity field", &affinity.unknown);
    unmodelled.extend(spec.workload_ref.map(|_| "workloadRef".to_owned()));
    unmodelled.extend(spec.scheduling_group.map(|_| "schedulingGroup".to_owned()));

    let has_unknown_affinity = affinity.pod_affinity.has_unknown_requirement()
        || affinity.pod_anti_affinity.has_unknown_requirement();
    let mut terms = |spec: PodAffinitySpec, kind| spec.into_terms(kind, namespace, &mut unmodelled);
    let mut pod_affinity = terms(affinity.pod_affinity, TermKind::Affinity)?;
    pod_affinity.extend(terms(affinity.pod_anti_affinity, TermKind::AntiAffinity)?);
    pod_affinity.shrink_to_fit();
    let mut spread = Vec::with_capacity(spec.topology_spread_constraints.len());
    let mut has_unknown_spread = false;
    for (index, constraint) in spec.topology_spread_constraints.into_iter().enumerate() {
        let located = |error: FieldError| {
            error.under(format_args!("spec.topologySpreadConstraints[{index}]"))
        };
        let may_be_hard = constraint.when_unsatisfiable != "ScheduleAnyway";
        let noted = unmodelled.len();
        spread.extend(SpreadConstraint::new(constraint, labels, &mut unmodelled).map_err(located)?);
        has_unknown_spread |= may_be_hard && unmodelled.len() > noted;
    }
    let mut tolerations = Vec::with_capacity(spec.tolerations.len());
    let toleration = |spec| Toleration::new(spec, features, &mut unmodelled);
    tolerations.extend(spec.tolerations.into_iter().map(toleration));
    let node_affinity = NodeAffinity::new(
        &spec.node_selector,
        &affinity.node_affinity,
        &mut unmodelled,
    );
    Ok(PodSpec {
        scheduler_name: Sym::non_empty(Some(spec.scheduler_name))
            .unwrap_or_else(|| Sym::new(DEFAULT_SCHEDULER)),
        priority: spec.priority,
        priority_class: Sym::non_empty(spec.priority_class_name),
        may_preempt: spec.preemption_policy != "Never",
        active_deadline: spec.active_deadline_seconds.map(SignedDuration::from_secs),
        demand,
        ports,
        images,
        resources_by_container,
        volume_images,
        required_features,
        membership: membership.filter(|_| group.is_none()).map(Arc::new),
        pinned_by_kueue: pinned_host(metadata, &spec.node_selector),
        group,
        tolerations,
        node_affinity,
        pod_affinity,
        spread,
        volumes: Box::from_iter(spec.volumes.into_iter().filter_map(PodVolume::new)),
        device_claims: (spec.resource_claims.iter())
            .filter_map(|claim| PodDeviceClaim::new(claim, &status.resource_claim_statuses))
            .collect(),
        unmodelled,
        has_unknown_affinity,
        has_unknown_spread,
    })
}

fn host_ports(spec: &Spec) -> Vec<HostPort> {
    let on_host = |port: &Port| {
        // The API server's default, which a file written by hand has not been given.
        let number = match port.host_port {
            0 if spec.host_network => port.container_port,
            number => number,
        };
        (number > 0).then(|| HostPort {
            port: number,
            protocol: Sym::non_empty(port.protocol.clone()).unwrap_or_else(|| Sym::new("TCP")),
            address: Sym::non_empty(port.host_ip.clone()).filter(|ip| ip.as_str() != "0.0.0.0"),
        })
    };
    let ports = spec.lasting_containers().flat_map(|it| &it.ports);
    ports.filter_map(on_host).collect()
}

fn convert_status(status: &Status, metadata: &Meta, gated: bool) -> PodStatus {
    let failed_attempt = (status.condition("PodScheduled")).filter(|it| it.status == "False");
    let (scheduled, target) = (
        status.holds("PodScheduled"),
        status.holds("DisruptionTarget"),
    );
    let is_own_mark = target.map(|it| it.message.ends_with(super::OWN_MARK_SUFFIX));
    // What preemption has to say comes last, and names the URL of a call that has failed.
    let preemption = failed_attempt.and_then(|it| it.message.rsplit_once("preemption: "));
    PodStatus {
        finished: matches!(status.phase.as_str(), "Succeeded" | "Failed"),
        succeeded: status.phase == "Succeeded",
        terminating: metadata.deletion_timestamp.is_some(),
        ends_by: metadata.deletion_timestamp,
        gated,
        preempted: target.is_some_and(|it| it.reason == "PreemptionByScheduler"),
        is_marked_by_nodesift: is_own_mark == Some(true),
        is_marked_by_another: is_own_mark == Some(false),
        is_pending: status.phase == "Pending",
        is_edited: metadata.generation > 1,
        ready: status.holds("Ready").is_some(),
        has_readiness: status.condition("Ready").is_some(),
        has_been_ready: status.has_been_ready(),
        started: status.start_time.map(within_reach),
        scheduled: scheduled.and_then(|it| it.last_transition_time.map(within_reach)),
        last_attempt: failed_attempt.and_then(|condition| match condition.reason.as_str() {
            "Unschedulable" => Some(FailedAttempt::Unschedulable),
            "SchedulerError" => Some(FailedAttempt::Error),
            _ => None,
        }),
        last_message: failed_attempt.map_or(0, |it| FixedState::default().hash_one(&it.message)),
        has_failed_preempt_call: preemption.is_some_and(|(_, said)| said.contains("/preempt")),
        nominated_node: Sym::non_empty(status.nominated_node_name.clone()),
        index_failures: index_failures(metadata).unwrap_or(0),
        protection: Protection::read(metadata),
    }
}

fn index_failures(metadata: &Meta) -> Option<u32> {
    // Few pods have it, and the others' annotations are not worth decoding.
    metadata
        .annotations
        .filter(|json| json.get().contains(INDEX_FAILURES))?;
    metadata
        .annotations()
        .ok()?
        .text(INDEX_FAILURES)?
        .parse()
        .ok()
}
