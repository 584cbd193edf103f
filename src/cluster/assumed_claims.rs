//! The volumes and devices of pods that are only assumed to be on a node. Each is shown in place of
//! the source's version of that object, until its pod is forgotten or the source sends a new one.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::Cluster;
use crate::model::devices::DeviceObject;
use crate::model::{Body, Kind, Object, ObjectKey, Pod, Uid};

#[derive(Clone, Default)]
pub(super) struct AssumedClaims {
    by_pod: HashMap<Uid, (u64, Vec<ObjectKey>)>,
    /// Several pods may draw on one object, such as a report of free storage. The last one counts.
    versions: HashMap<ObjectKey, BTreeMap<u64, Body>>,
    count: u64,
}

/// One pod's objects, and its place among the pods that have any.
pub(super) type Claims = (u64, Vec<Object>);

impl AssumedClaims {
    pub(super) fn of(&self, uid: &str) -> Option<Claims> {
        let (place, keys) = self.by_pod.get(uid)?;
        let object = |key: &ObjectKey| {
            let (key, body) = (key.clone(), self.versions.get(key)?.get(place)?.clone());
            Some(Object { key, body })
        };
        Some((*place, keys.iter().filter_map(object).collect()))
    }
}

impl Cluster {
    /// For a pod that has just been assumed.
    pub fn assume_claims(&mut self, uid: &str, objects: &[Object]) {
        if !objects.is_empty() {
            self.log_pod(uid);
            self.assumed_claims.count += 1;
            self.set_claims(uid, Some((self.assumed_claims.count, objects.to_vec())));
        }
    }

    /// For a pod that the source shows bound. kube-scheduler has allocated its device claims by
    /// then, but that news comes by another watch, and the devices must not look free until it does.
    pub(super) fn keep_only_awaited_claims(&mut self, pod: &Pod) {
        let placed = self.placed.get(&pod.uid);
        let is_where_assumed = placed.is_some_and(|(it, _)| it.node_name == pod.node_name);
        // The claim for a pod's extended resources will come under a name that is not known yet.
        let is_awaited = |Object { key, .. }: &Object| {
            is_where_assumed
                && key.kind == Kind::ResourceClaim
                && self.other_objects.contains_key(key)
        };
        let mut claims = self.assumed_claims.of(&pod.uid);
        (claims.iter_mut()).for_each(|(_, objects)| objects.retain(is_awaited));
        self.set_claims(&pod.uid, claims.filter(|(_, objects)| !objects.is_empty()));
    }

    /// Whether this is a device claim that reads as it did. kube-scheduler adds a finalizer before
    /// it allocates, and its devices must not look free in between.
    pub fn has_same_claim(&self, Object { key, body }: &Object) -> bool {
        matches!(
            (self.other_objects.get(key), body),
            (Some(Body::Device(DeviceObject::Claim(old))), Body::Device(DeviceObject::Claim(new))) if old == new
        )
    }

    /// To be called before the source's news of this object is applied.
    pub fn stop_assuming(&mut self, key: &ObjectKey) {
        // The indexes compare the news with the source's last version, so that comes back first.
        if let Some(versions) = self.assumed_claims.versions.get_mut(key) {
            versions.clear();
            self.show(key);
        }
    }

    pub fn is_assumed(&self, kind: Kind, namespace: &str, name: &str) -> bool {
        let versions = &self.assumed_claims.versions;
        !versions.is_empty() && versions.contains_key(&ObjectKey::new(kind, namespace, name, ""))
    }

    pub(super) fn set_claims(&mut self, uid: &str, claims: Option<Claims>) {
        let (place, keys) = self.assumed_claims.by_pod.remove(uid).unwrap_or_default();
        for key in keys {
            if let Some(versions) = self.assumed_claims.versions.get_mut(&key) {
                versions.remove(&place);
                self.show(&key);
            }
        }
        let Some((place, objects)) = claims else {
            return;
        };
        let keys = objects.iter().map(|it| it.key.clone()).collect();
        self.assumed_claims.by_pod.insert(uid.into(), (place, keys));
        for Object { key, body } in objects {
            (self.assumed_claims.versions.entry(key.clone()).or_default()).insert(place, body);
            self.show(&key);
        }
    }

    /// Gives the indexes the version of the object that counts, if any is or was assumed.
    pub(super) fn show(&mut self, key: &ObjectKey) {
        let Some(versions) = self.assumed_claims.versions.get(key) else {
            return;
        };
        let assumed = versions.values().next_back().cloned();
        if assumed.is_none() {
            self.assumed_claims.versions.remove(key);
        }
        match assumed.or_else(|| self.other_objects.get(key).cloned()) {
            Some(Body::Storage(object)) => drop(self.storage.apply(key, object)),
            Some(Body::Device(object)) => drop(self.devices.apply(key, object)),
            _ if key.kind == Kind::ResourceClaim => self.devices.remove(key),
            _ => self.storage.remove(key),
        }
    }
}
