//! What a pod asks of a node. kube-scheduler sums requests in four ways, each for its own use.

use std::ops::Add;

use serde_json::Value;

use super::document::{Container, Spec, Status};
use super::resize;
use crate::model::resources::ResourceList;
use crate::model::{Features, Quantity, ResourceName, Resources, decode};

const DEFAULT_MILLICORES: i64 = 100;
const DEFAULT_MEMORY: i64 = 200 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    /// What the pod takes from its node, a resize in progress included.
    pub held: Resources,
    /// The cpu and memory of `held` with defaults for containers that ask for none.
    pub held_non_zero: (i64, i64),
    /// What must be free for it to be placed.
    pub to_fit: Resources,
    /// What NodeResourcesFit scores: with defaults, and blind to pod-level requests.
    pub to_score: Resources,
    /// The sum of limits, in which a container without one counts its request.
    pub limits: Resources,
}

impl Demand {
    pub(super) fn new(spec: &Spec, status: &Status, features: Features) -> Self {
        let finish = |mut list: ResourceList, pod_level: &ResourceList| {
            put_pod_level(&mut list, pod_level);
            list.merge(&spec.overhead, Quantity::add);
            list
        };
        let requested = |container: &Container, _| container.resources.requests.clone();
        let none = ResourceList::default();
        let holding =
            |defaults: &ResourceList| finish(resize::held(spec, status, features, defaults), &none);
        let limited = |container: &Container, _| {
            let mut limits = container.resources.requests.clone();
            limits.merge(&container.resources.limits, |_, limit| limit);
            limits
        };

        let pod_level = &spec.resources.requests;
        let held = holding(&none);
        let has_pod_level = pod_level.iter().any(|(name, _)| works_at_pod_level(name));
        let defaults = non_zero_defaults(|name| !has_pod_level || held.get(name).is_none());
        let non_zero = holding(&defaults).rounded();
        let defaults = non_zero_defaults(|_| true);
        let to_score = total(spec, |it, runs_on| or(requested(it, runs_on), &defaults));
        let mut limits = total(spec, limited);
        limits.merge(pod_level, Quantity::max);
        Self {
            held: held.rounded(),
            held_non_zero: (non_zero.cpu, non_zero.memory),
            to_fit: finish(total(spec, requested), pod_level).rounded(),
            to_score: finish(to_score, &none).rounded(),
            limits: finish(limits, &spec.resources.limits).rounded(),
        }
    }
}

/// A pod's requests or limits as admission sums them: only those that are stated, and no overhead.
pub struct Stated {
    pub containers: ResourceList,
    /// Those of the pod as a whole.
    pub own: ResourceList,
}

impl Stated {
    pub fn requests_and_limits(pod: &Value) -> [Self; 2] {
        let spec: Spec = decode(&pod["spec"].to_string()).unwrap_or_default();
        let requests = total(&spec, |it, _| it.resources.requests.clone());
        let limits = total(&spec, |it, _| it.resources.limits.clone());
        let own = spec.resources;
        [(requests, own.requests), (limits, own.limits)]
            .map(|(containers, own)| Self { containers, own })
    }

    pub fn total(&self, name: &ResourceName) -> Option<Quantity> {
        let own = self.own.get(name).filter(|_| works_at_pod_level(name));
        own.or_else(|| self.containers.get(name))
    }
}

pub(in crate::model) fn works_at_pod_level(name: &ResourceName) -> bool {
    matches!(name, ResourceName::Cpu | ResourceName::Memory) || name.is_huge_pages()
}

/// The amounts of the pod as a whole take the place of its containers' sum.
pub(super) fn put_pod_level(sum: &mut ResourceList, pod_level: &ResourceList) {
    for (name, amount) in pod_level.iter().filter(|it| works_at_pod_level(&it.0)) {
        sum.put(name, *amount, |_, pod_level| pod_level);
    }
}

pub(super) fn non_zero_defaults(applies: impl Fn(&ResourceName) -> bool) -> ResourceList {
    let mut defaults = ResourceList::default();
    for (name, amount) in [
        (ResourceName::Cpu, Quantity::from_millis(DEFAULT_MILLICORES)),
        (ResourceName::Memory, Quantity::from_units(DEFAULT_MEMORY)),
    ] {
        if applies(&name) {
            defaults.put(&name, amount, Quantity::max);
        }
    }
    defaults
}

pub(super) fn or(mut list: ResourceList, defaults: &ResourceList) -> ResourceList {
    list.merge(defaults, |given, _| given);
    list
}

/// The peak over the pod's life: each init container runs beside the sidecars before it, and the
/// containers beside all of them. `amounts` is told whether the container runs on after start-up.
pub(super) fn total(
    spec: &Spec,
    amounts: impl Fn(&Container, bool) -> ResourceList,
) -> ResourceList {
    let (mut running, mut start_up) = (ResourceList::default(), ResourceList::default());
    for container in &spec.init_containers {
        let mut own = amounts(container, container.is_sidecar());
        if container.is_sidecar() {
            running.merge(&own, Quantity::add);
        } else {
            own.merge(&running, Quantity::add);
            start_up.merge(&own, Quantity::max);
        }
    }
    for container in &spec.containers {
        running.merge(&amounts(container, true), Quantity::add);
    }
    running.merge(&start_up, Quantity::max);
    running
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::Demand;
    use crate::model::Pod;

    fn demand(spec: Value, status: Value) -> Demand {
        let pod = json!({"spec": spec, "status": status});
        Pod::from_json(&pod.to_string())
            .unwrap()
            .spec
            .demand
            .clone()
    }

    fn container(cpu: &str) -> Value {
        json!({"name": "app", "resources": {"requests": {"cpu": cpu}}})
    }

    #[test]
    fn an_init_container_runs_beside_the_sidecars_before_it() {
        let mut sidecar = container("1");
        sidecar["restartPolicy"] = "Always".into();
        let spec = |init: Value| json!({"initContainers": init, "containers": [container("1")], "overhead": {"cpu": "10m"}});
        assert_eq!(
            demand(spec(json!([sidecar, container("3")])), json!({}))
                .to_fit
                .cpu,
            4010
        );
        assert_eq!(
            demand(spec(json!([container("3"), sidecar])), json!({}))
                .to_fit
                .cpu,
            3010
        );
    }

    #[test]
    fn fractions_are_summed_before_they_are_rounded() {
        let spec = json!({"containers": [container("0.4m"), container("0.4m")]});
        assert_eq!(demand(spec, json!({})).to_fit.cpu, 1);
    }

    #[test]
    fn a_resize_holds_the_larger_amount_unless_it_is_infeasible() {
        let spec = json!({"containers": [container("4")]});
        let mut status = json!({"containerStatuses": [
            {"name": "app", "resources": {"requests": {"cpu": "1"}}, "allocatedResources": {"cpu": "2"}}
        ]});
        assert_eq!(demand(spec.clone(), status.clone()).held.cpu, 4000);
        status["conditions"] =
            json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);
        let infeasible = demand(spec, status);
        assert_eq!((infeasible.held.cpu, infeasible.to_fit.cpu), (2000, 4000));
    }

    #[test]
    fn pod_level_requests_override_all_but_the_score() {
        let spec =
            json!({"resources": {"requests": {"cpu": "2"}}, "containers": [{}, container("1")]});
        let demand = demand(spec, json!({}));
        assert_eq!((demand.to_fit.cpu, demand.to_score.cpu), (2000, 1100));
        assert_eq!(demand.held_non_zero, (2000, 400 << 20));
    }
}
