//! What a pod or a claim counts for, under the names that quotas use.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::model::devices::DeviceClaim;
use crate::model::json::{containers, fields};
use crate::model::storage::VolumeClaim;
use crate::model::{Pod, Quantity, ResourceName, Stated};

/// Of these, a container must state each that a quota counts.
pub const MUST_BE_STATED: [&str; 4] = [
    "requests.cpu",
    "requests.memory",
    "limits.cpu",
    "limits.memory",
];
const COUNTED_LIMITS: [ResourceName; 3] = [
    ResourceName::Cpu,
    ResourceName::Memory,
    ResourceName::Storage,
];
/// Unlike `pods`, it counts those that have finished too.
const ALL_PODS: &str = "count/pods";
/// What a request for all the devices of a node is charged: the most that a claim can get.
const ALL_DEVICES: usize = 32;

/// By the names in [`canonical`]: cpu in millicores, the rest in units.
pub type QuotaAmounts = BTreeMap<String, i64>;

/// A quota may spell one resource in two ways.
fn canonical(name: &str) -> String {
    match name {
        "count/persistentvolumeclaims" => name["count/".len()..].to_owned(),
        _ if ["cpu", "memory", "ephemeral-storage"].contains(&name)
            || name.starts_with("hugepages-") =>
        {
            format!("requests.{name}")
        }
        _ => name.to_owned(),
    }
}

pub fn amounts(list: &BTreeMap<String, Quantity>) -> QuotaAmounts {
    let mut amounts = QuotaAmounts::new();
    for (name, quantity) in list {
        let name = canonical(name);
        let amount = match name.ends_with(".cpu") {
            true => quantity.millis(),
            false => quantity.units(),
        };
        let least = amounts.entry(name).or_insert(amount);
        *least = amount.min(*least);
    }
    amounts
}

pub fn show(name: &str, amount: i64) -> String {
    match name.rsplit('.').next().unwrap_or_default() {
        "storage" => ResourceName::Storage.show(amount),
        resource => ResourceName::new(resource).show(amount),
    }
}

/// `name` is one of [`MUST_BE_STATED`].
pub fn states(holder: &Value, name: &str) -> bool {
    name.split_once('.')
        .is_some_and(|(list, resource)| !holder["resources"][list][resource].is_null())
}

pub fn is_stated(pod: &Value, name: &str) -> bool {
    let mut own = fields(pod, "/spec/resources").flat_map(|(_, list)| fields(list, ""));
    own.next().is_some() || containers(pod).all(|container| states(container, name))
}

pub fn pod_amounts(pod: &Pod, document: &Value) -> Vec<(String, i64)> {
    let mut all = vec![(ALL_PODS.to_owned(), 1)];
    if !pod.status.finished {
        let [_, limits] = Stated::requests_and_limits(document);
        let limit = |name: ResourceName| {
            let overhead = Quantity::deserialize(&document["spec"]["overhead"][name.as_str()]);
            let amount = name.rounded(limits.total(&name)? + overhead.unwrap_or_default());
            Some((format!("limits.{}", name.as_str()), amount))
        };
        let requests = pod.spec.demand.held.iter();
        all.extend(requests.map(|(name, it)| (format!("requests.{}", name.as_str()), it)));
        all.extend(COUNTED_LIMITS.into_iter().filter_map(limit));
        all.push(("pods".to_owned(), 1));
    }
    all
}

pub fn volume_amounts(claim: &VolumeClaim) -> Vec<(String, i64)> {
    let of_class = format!("{}.storageclass.storage.k8s.io/", claim.wants.class);
    let (size, mut all) = (claim.wants.size.units(), Vec::new());
    for prefix in ["", &of_class] {
        all.push((format!("{prefix}persistentvolumeclaims"), 1));
        all.push((format!("{prefix}requests.storage"), size));
    }
    all
}

/// A request with alternatives is charged the most that it could take of each class.
pub fn device_amounts(claim: &DeviceClaim) -> Vec<(String, i64)> {
    let mut all = QuotaAmounts::from([("count/resourceclaims.resource.k8s.io".to_owned(), 1)]);
    for request in &claim.requests {
        let mut most = BTreeMap::new();
        for alternative in request {
            let count = most.entry(alternative.class.as_str()).or_insert(0);
            *count = alternative.count.unwrap_or(ALL_DEVICES).max(*count);
        }
        for (class, count) in most {
            let name = format!("{class}.deviceclass.resource.k8s.io/devices");
            let sum = all.entry(name).or_default();
            *sum = sum.saturating_add_unsigned(count as u64);
        }
    }
    Vec::from_iter(all)
}
