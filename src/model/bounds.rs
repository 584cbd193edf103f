//! The amounts for which the API server refuses a pod or a claim.

use serde::Deserialize;
use serde_json::Value;

use super::json::{CONTAINER_LISTS, fields, items, text};
use super::pod::works_at_pod_level;
use super::{Defaults, FieldError, Pod, Quantity, ResourceName, Stated};

fn quantity(value: &Value) -> Option<Quantity> {
    Quantity::deserialize(value)
        .ok()
        .filter(|_| !value.is_null())
}

fn shown(name: &str, amount: Quantity) -> String {
    let name = ResourceName::new(name);
    name.show(name.rounded(amount))
}

/// The `resources` of each container, with its path.
fn container_resources(pod: &Value) -> impl Iterator<Item = (String, &Value)> {
    CONTAINER_LISTS.into_iter().flat_map(move |list| {
        let field = list[1..].replace('/', ".");
        let containers = items(pod, list).iter().enumerate();
        containers.map(move |(index, it)| (format!("{field}[{index}].resources"), &it["resources"]))
    })
}

pub fn check_requests(pod: &Value) -> Result<(), FieldError> {
    let of_pod = ("spec.resources".to_owned(), &pod["spec"]["resources"]);
    for (path, resources) in container_resources(pod).chain([of_pod]) {
        for (name, request) in fields(resources, "/requests") {
            let both = quantity(request).zip(quantity(&resources["limits"][name]));
            if let Some((request, limit)) = both.filter(|(request, limit)| request > limit) {
                let [request, limit] = [request, limit].map(|it| shown(name, it));
                let problem = format!("{request} is above the limit of {limit}");
                return Err(FieldError::new(format!("{path}.requests.{name}"), problem));
            }
        }
    }
    Ok(())
}

/// The amounts of a pod as a whole must cover those of its containers.
fn check_pod_level(pod: &Value) -> Result<(), FieldError> {
    let own = &pod["spec"]["resources"];
    if own.is_null() {
        return Ok(());
    }
    let [requests, limits] = Stated::requests_and_limits(pod);
    let mut own_amounts = requests.own.iter().chain(limits.own.iter());
    if let Some((name, _)) = own_amounts.find(|(name, _)| !works_at_pod_level(name)) {
        let problem = format!(
            "may hold only cpu, memory and huge pages, and not {}",
            name.as_str()
        );
        return Err(FieldError::new("spec.resources", problem));
    }
    for (name, request) in requests.own.iter() {
        if let Some(sum) = requests.containers.get(name).filter(|sum| sum > request) {
            let name = name.as_str();
            let [request, sum] = [*request, sum].map(|it| shown(name, it));
            let problem = format!("{request} is below the {sum} that its containers request");
            return Err(FieldError::new(
                format!("spec.resources.requests.{name}"),
                problem,
            ));
        }
    }
    let containers =
        container_resources(pod).filter(|(path, _)| path.starts_with("spec.containers"));
    for (path, resources) in containers {
        for (name, limit) in fields(resources, "/limits") {
            let both = quantity(limit).zip(quantity(&own["limits"][name]));
            if let Some((limit, most)) = both.filter(|(limit, most)| limit > most) {
                let [limit, most] = [limit, most].map(|it| shown(name, it));
                let problem = format!("{limit} is above the pod's own limit of {most}");
                return Err(FieldError::new(format!("{path}.limits.{name}"), problem));
            }
        }
    }
    Ok(())
}

impl Defaults {
    /// For a pod that has its defaults, and passed [`check_requests`] before it got them.
    pub fn check_pod_bounds(&self, document: &Value, pod: &Pod) -> Result<(), FieldError> {
        check_requests(document).map_err(|FieldError { path, message }| {
            let cause = match path.starts_with("spec.resources") {
                true => ", and is what its containers request",
                false => ", which a LimitRange gives by default",
            };
            FieldError::new(path, message + cause)
        })?;
        for (name, range) in self.ranges(&pod.namespace, "Container") {
            for (path, resources) in container_resources(document) {
                let amounts = |resource: &str| {
                    ["requests", "limits"].map(|list| quantity(&resources[list][resource]))
                };
                check_range(name, range, "a container", true, amounts)
                    .map_err(|problem| FieldError::new(path, problem))?;
            }
        }
        check_pod_level(document)?;
        for (name, range) in self.ranges(&pod.namespace, "Pod") {
            let stated = Stated::requests_and_limits(document);
            let amounts = |resource: &str| {
                (stated.each_ref()).map(|it| it.total(&ResourceName::new(resource)))
            };
            check_range(name, range, "a pod", true, amounts)
                .map_err(|problem| FieldError::new("spec", problem))?;
        }
        Ok(())
    }

    pub fn check_claim_bounds(&self, namespace: &str, claim: &Value) -> Result<(), FieldError> {
        for (name, range) in self.ranges(namespace, "PersistentVolumeClaim") {
            let requests = &claim["spec"]["resources"]["requests"];
            let amounts = |resource: &str| [quantity(&requests[resource]), None];
            check_range(name, range, "a claim", false, amounts)
                .map_err(|problem| FieldError::new("spec.resources", problem))?;
        }
        Ok(())
    }

    /// The namespace's limits of one type, each with the name of its LimitRange.
    pub(super) fn ranges<'a>(
        &'a self,
        namespace: &'a str,
        of: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Value)> {
        let own = (self.limit_ranges.iter()).filter(move |((own, _), _)| own == namespace);
        own.flat_map(move |((_, name), it)| {
            let ranges = items(it, "/spec/limits").iter();
            let of_type = ranges.filter(move |range| text(range, "/type") == of);
            of_type.map(|range| (name.as_str(), range))
        })
    }
}

/// `amounts` gives a resource's request and limit.
fn check_range(
    name: &str,
    range: &Value,
    subject: &str,
    needs_limit: bool,
    amounts: impl Fn(&str) -> [Option<Quantity>; 2],
) -> Result<(), String> {
    let bounds =
        |list| fields(range, list).filter_map(|(resource, it)| Some((resource, quantity(it)?)));
    let refusal = |rule: String, resource: &str| {
        let [request, limit] =
            amounts(resource).map(|it| it.map_or("none".to_owned(), |it| shown(resource, it)));
        let limit = if needs_limit {
            format!(" and the limit is {limit}")
        } else {
            String::new()
        };
        Err(format!(
            "the LimitRange {name} allows {subject} {rule}, but the request is {request}{limit}"
        ))
    };
    for (resource, least) in bounds("/min") {
        let [request, limit] = amounts(resource);
        if request < Some(least) || limit.is_some_and(|limit| limit < least) {
            let rule = format!("no less than {} {resource}", shown(resource, least));
            return refusal(rule, resource);
        }
    }
    for (resource, most) in bounds("/max") {
        let [request, limit] = amounts(resource);
        if request.max(limit) > Some(most) || (needs_limit && limit.is_none()) {
            let rule = format!("no more than {} {resource}", shown(resource, most));
            return refusal(rule, resource);
        }
    }
    for (resource, ratio) in bounds("/maxLimitRequestRatio") {
        let [request, limit] = amounts(resource).map(|it| it.unwrap_or_default().to_f64());
        let ratio = ratio.to_f64();
        // The margin is for rounding.
        if limit == 0.0 || limit > request * ratio * (1.0 + 1e-9) {
            let rule = format!("a {resource} limit of at most {ratio} times its request");
            return refusal(rule, resource);
        }
    }
    Ok(())
}
