//! Smaller claims, for a pod that finds too few devices.

use std::rc::Rc;
use std::sync::Arc;

use crate::framework::Change;
use crate::model::devices::{Alternative, DeviceClaim, DeviceObject};
use crate::model::{Body, Kind, ObjectKey};

/// For each request. One that asks for more is offered the smallest counts alone.
const MOST_COUNTS_TRIED: usize = 15;

/// The gentlest first: a later count overrides an earlier one, and the caller takes changes back
/// from the last.
pub(super) fn smaller(namespace: &str, claim: &DeviceClaim) -> Vec<Change> {
    let (name, mut changes) = (&claim.name, Vec::new());
    for (index, alternatives) in claim.requests.iter().enumerate() {
        let Some(last) = alternatives.last() else {
            continue;
        };
        let request = &last.name;
        let mut offer = |description: &str, change: Box<dyn Fn(&mut Alternative)>| {
            let edit = move |body: &mut Body| {
                if let Body::Device(DeviceObject::Claim(claim)) = body {
                    let request = Arc::make_mut(claim).requests.get_mut(index);
                    (request.and_then(|it| it.last_mut()).into_iter()).for_each(&change);
                }
            };
            changes.push(Change::Amend {
                key: ObjectKey::new(Kind::ResourceClaim, namespace, name, ""),
                edit: Rc::new(edit),
                description: format!("{description} in the request {request} of the claim {name}"),
            });
        };
        let count = last.count.unwrap_or(0);
        for fewer in (1..count.min(MOST_COUNTS_TRIED + 1)).rev() {
            let description = format!("lower the count from {count} to {fewer}");
            offer(&description, Box::new(move |it| it.count = Some(fewer)));
        }
        if !last.selectors.is_empty() {
            offer("drop the selectors", Box::new(|it| it.selectors.clear()));
        }
    }
    changes
}
