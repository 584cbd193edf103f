//! Taking stock of a live cluster, object by object.

use serde_json::Value;

use super::Intake;
use crate::model::json::{remove, text};
use crate::model::{Kept, Membership, Packer, Related, SavedObject};
use crate::sandbox::Inventory;

/// What is `kept` of an object, or `None` for a pod that has ended and counts for nothing.
pub fn trimmed(mut object: Value, kept: &Kept) -> Option<Value> {
    let has_ended = match text(&object, "/status/phase") {
        "Succeeded" => !Membership::is_claimed_by(&object),
        phase => phase == "Failed",
    };
    if object["kind"] == "Pod" && has_ended {
        return None;
    }
    remove(&mut object, "/metadata", &["managedFields"]);
    // A Deployment keeps ten old ReplicaSets, and nothing reads their templates.
    if object["kind"] == "ReplicaSet"
        && object["spec"]["replicas"] == 0
        && object["status"]["replicas"] == 0
    {
        remove(&mut object, "/spec", &["template"]);
    }
    kept.prune(&mut object);
    Some(object)
}

/// `list` hands over each object, with its `apiVersion` and `kind`. Also returns a note for each
/// that could not be read: one odd object must not keep anybody from asking about the rest.
pub fn take_stock<T>(
    kinds: &[&Related],
    list: impl FnOnce(&mut dyn FnMut(Value)) -> anyhow::Result<T>,
) -> anyhow::Result<(Inventory, Vec<String>, T)> {
    let (mut inventory, mut packer, mut notes) =
        (Inventory::default(), Packer::default(), Vec::new());
    let mut intake = Intake::new(|object, json: &str| {
        let json = packer.pack(json);
        inventory.objects.push(SavedObject { object, json });
    });
    let kept = Kept::built_in().with_whole_pods_and_nodes();
    let listed = list(&mut |object| {
        let Some(object) = trimmed(object, &kept) else {
            return;
        };
        let [api_version, kind, name] =
            ["/apiVersion", "/kind", "/metadata/name"].map(|at| text(&object, at));
        if kinds.iter().any(|it| it.api.is(api_version, kind)) {
            inventory.related.push(object);
        } else if let Err(error) = intake.add(api_version, kind, &object.to_string()) {
            notes.push(format!("Cannot read {kind} {name}: {error}."));
        }
    })?;
    inventory.defaults = intake.finish();
    Ok((inventory, notes, listed))
}
