//! What a pod holds while it is being resized: the most of what it asks for, was granted and has.

use super::demand::{non_zero_defaults, or, put_pod_level, total, works_at_pod_level};
use super::document::{Container, ContainerStatus, Spec, Status};
use crate::model::resources::ResourceList;
use crate::model::{Feature, Features, Quantity, Release, Witness};

/// Without the pod's overhead. `defaults` stand in for what a container does not ask for.
pub(super) fn held(
    spec: &Spec,
    status: &Status,
    features: Features,
    defaults: &ResourceList,
) -> ResourceList {
    let pending = status.condition("PodResizePending");
    let resize = Resize {
        spec,
        status,
        features,
        defaults,
        is_infeasible: pending.is_some_and(|pending| pending.reason == "Infeasible"),
    };
    let mut held = if !features.has(Feature::InPlacePodVerticalScaling) {
        resize.total(|container, _| container.resources.requests.clone())
    } else if features.has(Feature::ResizeByPodTotals) {
        resize.largest_total()
    } else {
        resize.total(|container, runs_on| resize.largest_of(container, runs_on))
    };
    put_pod_level(&mut held, &resize.pod_level());
    held
}

/// Whether releases disagree about what this pod holds.
pub(super) fn varies(spec: &Spec, status: &Status) -> bool {
    let has_amounts =
        |own: &ContainerStatus| own.resources.is_some() || !own.allocated_resources.is_empty();
    let may_vary = status.resources.is_some()
        || status.condition("PodResizePending").is_some()
        || statuses(status).any(has_amounts);
    let differs = |defaults: &ResourceList| {
        let assumed = Features::default();
        let newest = Features::of(Release::NEWEST, Witness::Nobody);
        let under = |features| held(spec, status, features, defaults).rounded();
        let others = [
            assumed.with(Feature::InPlacePodVerticalScaling, false),
            newest.with(Feature::ResizeByPodTotals, false),
            newest,
        ];
        let usual = under(assumed);
        others.into_iter().any(|features| under(features) != usual)
    };
    // A default shows whether a container's amount is missing or zero.
    may_vary && (differs(&ResourceList::default()) || differs(&non_zero_defaults(|_| true)))
}

fn statuses(status: &Status) -> impl Iterator<Item = &ContainerStatus> {
    (status.container_statuses.iter()).chain(&status.init_container_statuses)
}

struct Resize<'a> {
    spec: &'a Spec,
    status: &'a Status,
    features: Features,
    defaults: &'a ResourceList,
    /// The kubelet will not grant what the spec asks for.
    is_infeasible: bool,
}

impl Resize<'_> {
    fn total(&self, amounts: impl Fn(&Container, bool) -> ResourceList) -> ResourceList {
        total(self.spec, |container, runs_on| {
            or(amounts(container, runs_on), self.defaults)
        })
    }

    fn status_of(&self, container: &Container) -> Option<&ContainerStatus> {
        statuses(self.status).find(|own| own.name == container.name)
    }

    fn largest(&self, asked: &ResourceList, [granted, actual]: [&ResourceList; 2]) -> ResourceList {
        let mut amounts = actual.clone();
        amounts.merge(granted, Quantity::max);
        if !self.is_infeasible {
            amounts.merge(asked, Quantity::max);
        }
        amounts
    }

    fn largest_of(&self, container: &Container, runs_on: bool) -> ResourceList {
        let asked = &container.resources.requests;
        let own = self.status_of(container).filter(|_| runs_on);
        let has =
            own.and_then(|it| Some([&it.allocated_resources, &it.resources.as_ref()?.requests]));
        has.map_or_else(|| asked.clone(), |has| self.largest(asked, has))
    }

    fn largest_total(&self) -> ResourceList {
        let asked = self.total(|container, _| container.resources.requests.clone());
        let is_whole = |both: &[&ResourceList; 2]| !both.iter().any(|it| it.is_empty());
        if let Some(totals) = self.pod_status().filter(is_whole) {
            return self.largest(&asked, totals);
        }
        let reported = |container: &Container, is_actual: bool| {
            let own = self.status_of(container);
            let actual = own.and_then(|own| own.resources.as_ref().filter(|_| is_actual));
            let lists = [
                actual.map(|actual| &actual.requests),
                own.map(|own| &own.allocated_resources),
                Some(&container.resources.requests).filter(|_| !self.is_infeasible),
            ];
            let first = lists.into_iter().flatten().find(|list| !list.is_empty());
            first.cloned().unwrap_or_default()
        };
        let totals = [false, true].map(|is_actual| self.total(|one, _| reported(one, is_actual)));
        self.largest(&asked, totals.each_ref())
    }

    /// What the whole pod was granted and has, where that is heeded.
    fn pod_status(&self) -> Option<[&ResourceList; 2]> {
        let is_heeded = self.features.has(Feature::InPlacePodVerticalScaling)
            && self
                .features
                .has(Feature::InPlacePodLevelResourcesVerticalScaling);
        let actual = self.status.resources.as_ref().filter(|_| is_heeded)?;
        Some([&self.status.allocated_resources, &actual.requests])
    }

    /// The amounts that take the place of the containers' sum.
    fn pod_level(&self) -> ResourceList {
        let asked = &self.spec.resources.requests;
        let is_set = asked.iter().any(|(name, _)| works_at_pod_level(name));
        let Some(totals) = self.pod_status().filter(|_| is_set) else {
            return asked.clone();
        };
        let largest = self.largest(asked, totals);
        if self.features.has(Feature::ResizeByPodTotals) {
            return largest;
        }
        let mut amounts = ResourceList::default();
        for (name, _) in asked.iter() {
            amounts.put(name, largest.get(name).unwrap_or_default(), Quantity::max);
        }
        amounts
    }
}
