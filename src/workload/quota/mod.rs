//! ResourceQuotas: which pods and claims the API server lets be created.

mod amounts;
mod scope;

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::Deserialize;
use serde_json::Value;

use self::amounts::{
    MUST_BE_STATED, QuotaAmounts, amounts, device_amounts, is_stated, pod_amounts, show,
    volume_amounts,
};
use self::scope::Scope;
use crate::model::devices::DeviceObject;
use crate::model::json::{namespace, text};
use crate::model::storage::StorageObject;
use crate::model::{
    Body, FieldError, Object, Owner, Pod, Quantity, SavedObject, Uid, api_struct, decode,
};

api_struct! {
    struct QuotaDocument {
        spec: QuotaSpec,
        status: QuotaStatus,
    }

    struct QuotaSpec {
        hard: BTreeMap<String, Quantity>,
        scopes: Vec<String>,
        scope_selector: ScopeSelector,
    }

    struct ScopeSelector {
        match_expressions: Vec<Scope>,
    }

    struct QuotaStatus {
        used: BTreeMap<String, Quantity>,
    }
}

struct Quota {
    name: String,
    scopes: Vec<Scope>,
    hard: QuotaAmounts,
    used: QuotaAmounts,
    /// What its status says is in use.
    reported: QuotaAmounts,
}

/// What an object takes of each quota of its namespace, in their order.
pub(super) type Charge = Vec<QuotaAmounts>;

/// What a replacement needs of one resource under one quota.
#[derive(Clone)]
pub(super) struct QuotaDemand<'a> {
    pub quota: &'a str,
    pub resource: &'a str,
    pub amount: i64,
    /// What the old pod gives back once it has gone.
    pub released: i64,
    /// Negative if the quota was lowered below its use.
    pub free: i64,
}

#[derive(Default)]
pub struct Quotas {
    by_namespace: HashMap<String, Vec<Quota>>,
    charges: HashMap<Uid, Charge>,
    /// Those of claims that were made from templates, by the pods with which they go.
    claim_charges: HashMap<Uid, Vec<Charge>>,
}

pub fn check(quota: &Value) -> Result<(), FieldError> {
    decode::<QuotaDocument>(&quota.to_string()).map(drop)
}

impl Quota {
    fn covers(&self, pod: &Value) -> bool {
        self.scopes.iter().all(|scope| scope.covers(pod))
    }

    fn add(&mut self, amounts: &QuotaAmounts, sign: i64) {
        for (name, amount) in amounts {
            let used = self.used.entry(name.clone()).or_default();
            *used = used.saturating_add(sign * amount);
        }
    }

    fn check(&self, amounts: &QuotaAmounts) -> Result<(), String> {
        for (name, &amount) in amounts.iter().filter(|(_, amount)| **amount > 0) {
            let (used, hard) = (self.used.get(name).copied().unwrap_or(0), self.hard[name]);
            if used.saturating_add(amount) > hard {
                let [amount, used, hard] = [amount, used, hard].map(|it| show(name, it));
                return Err(format!(
                    "the ResourceQuota {} allows {hard} of {name}, {used} is in use, and it needs {amount}",
                    self.name
                ));
            }
        }
        Ok(())
    }
}

impl Quotas {
    /// Charged with the pods and claims among `objects`. Of two quotas with one name, the later counts.
    pub fn new<'a>(given: impl Iterator<Item = &'a Value>, objects: &[SavedObject]) -> Self {
        let (mut documents, mut quotas) = (BTreeMap::new(), Self::default());
        for object in given {
            let metadata = &object["metadata"];
            let document = QuotaDocument::deserialize(object).unwrap_or_default();
            documents.insert((namespace(metadata), text(metadata, "/name")), document);
        }
        for ((namespace, name), QuotaDocument { spec, status }) in documents {
            let plain = spec.scopes.into_iter().map(Scope::named);
            let own = quotas.by_namespace.entry(namespace.to_owned()).or_default();
            own.push(Quota {
                name: name.to_owned(),
                scopes: plain.chain(spec.scope_selector.match_expressions).collect(),
                hard: amounts(&spec.hard),
                used: QuotaAmounts::new(),
                reported: amounts(&status.used),
            });
        }
        for saved in objects {
            match &saved.object.body {
                Body::Pod(pod) if quotas.charges.contains_key(&pod.uid) => {}
                Body::Pod(pod) if quotas.limits(&pod.namespace) => {
                    let charge = quotas.pod_charge(pod, &saved.value());
                    quotas.add(&pod.namespace, &charge, 1);
                    quotas.charges.insert(pod.uid.clone(), charge);
                }
                _ => {
                    if let Some((charge, owner)) = quotas.claim_charge(&saved.object) {
                        quotas.add(&saved.object.key.namespace, &charge, 1);
                        quotas.note_owner(owner, charge);
                    }
                }
            }
        }
        // A dump may lack objects that the quota's own count includes.
        for quota in quotas.by_namespace.values_mut().flatten() {
            for (name, amount) in &quota.reported {
                let used = quota.used.entry(name.clone()).or_default();
                *used = *amount.max(used);
            }
        }
        quotas
    }

    fn of(&self, namespace: &str) -> &[Quota] {
        self.by_namespace.get(namespace).map_or(&[], Vec::as_slice)
    }

    fn limits(&self, namespace: &str) -> bool {
        !self.of(namespace).is_empty()
    }

    fn pod_charge(&self, pod: &Pod, document: &Value) -> Charge {
        let all = pod_amounts(pod, document);
        self.charge(&pod.namespace, &all, |quota| quota.covers(document))
    }

    /// With the claim's controller. `None` for any other object, and where there is no quota.
    fn claim_charge<'o>(&self, object: &'o Object) -> Option<(Charge, Option<&'o Owner>)> {
        let namespace = &object.key.namespace;
        let (amounts, owner) = match &object.body {
            _ if !self.limits(namespace) => return None,
            Body::Storage(StorageObject::Claim(it)) => (volume_amounts(it), &it.controller),
            Body::Device(DeviceObject::Claim(it)) => (device_amounts(it), &it.controller),
            _ => return None,
        };
        let charge = self.charge(namespace, &amounts, |quota| quota.scopes.is_empty());
        Some((charge, owner.as_ref()))
    }

    /// Of `amounts`, those that each quota counts, if it `covers` the object at all.
    fn charge(
        &self,
        namespace: &str,
        amounts: &[(String, i64)],
        covers: impl Fn(&Quota) -> bool,
    ) -> Charge {
        let share = |quota: &Quota| {
            let is_counted = |name| quota.hard.contains_key(name) && covers(quota);
            amounts
                .iter()
                .filter(|(name, _)| is_counted(name))
                .cloned()
                .collect()
        };
        self.of(namespace).iter().map(share).collect()
    }

    fn add(&mut self, namespace: &str, charge: &Charge, sign: i64) {
        let quotas = self.by_namespace.get_mut(namespace).into_iter().flatten();
        for (quota, amounts) in quotas.zip(charge) {
            quota.add(amounts, sign);
        }
    }

    fn take(&mut self, namespace: &str, charge: &Charge) -> Result<(), String> {
        (self.of(namespace).iter().zip(charge))
            .try_for_each(|(quota, amounts)| quota.check(amounts))?;
        self.add(namespace, charge, 1);
        Ok(())
    }

    /// `template` is the pod's JSON, or that of one like it.
    pub fn admit(&mut self, pod: &Pod, template: &Value) -> Result<(), String> {
        if !self.limits(&pod.namespace) {
            return Ok(());
        }
        self.admit_as(pod, self.checked_charge(pod, template)?)
    }

    /// What the pod would take, unless it fails to state an amount that a quota counts.
    pub(super) fn checked_charge(&self, pod: &Pod, template: &Value) -> Result<Charge, String> {
        let quotas = self.of(&pod.namespace).iter();
        for quota in quotas.filter(|quota| quota.covers(template)) {
            let is_missing =
                |name: &&&str| quota.hard.contains_key(**name) && !is_stated(template, name);
            if let Some(name) = MUST_BE_STATED.iter().find(is_missing) {
                return Err(format!(
                    "the ResourceQuota {} counts {name}, which every container must then state",
                    quota.name
                ));
            }
        }
        Ok(self.pod_charge(pod, template))
    }

    /// Each amount that a quota counts of the pod that takes the place of `old`.
    pub(super) fn demands(&self, old: &Pod, charge: &Charge) -> Vec<QuotaDemand<'_>> {
        self.demands_of(&old.namespace, charge, self.charges.get(&old.uid))
    }

    /// The same for a second set of the claims that are made for the pod.
    pub(super) fn demands_of_own_claims(&self, pod: &Pod) -> Vec<QuotaDemand<'_>> {
        let charges = self.claim_charges.get(&pod.uid).into_iter().flatten();
        Vec::from_iter(charges.flat_map(|it| self.demands_of(&pod.namespace, it, None)))
    }

    pub(super) fn demands_of_replica_set(&self, namespace: &str) -> Vec<QuotaDemand<'_>> {
        let one = [("count/replicasets.apps".to_owned(), 1)];
        self.demands_of(namespace, &self.charge(namespace, &one, |_| true), None)
    }

    fn demands_of(
        &self,
        namespace: &str,
        charge: &Charge,
        released: Option<&Charge>,
    ) -> Vec<QuotaDemand<'_>> {
        let mut demands = Vec::new();
        for (index, (quota, amounts)) in self.of(namespace).iter().zip(charge).enumerate() {
            for (resource, hard) in &quota.hard {
                let of = |amounts: &QuotaAmounts| amounts.get(resource).copied().unwrap_or(0);
                demands.extend((of(amounts) > 0).then(|| QuotaDemand {
                    quota: &quota.name,
                    resource,
                    amount: of(amounts),
                    released: released.map_or(0, |all| of(&all[index])),
                    free: hard.saturating_sub(of(&quota.used)),
                }));
            }
        }
        demands
    }

    /// One more replica of a pod that exists.
    pub fn admit_copy(&mut self, copy: &Pod, original: &Pod) -> Result<(), String> {
        (self.charges.get(&original.uid).cloned())
            .map_or(Ok(()), |charge| self.admit_as(copy, charge))
    }

    fn admit_as(&mut self, pod: &Pod, charge: Charge) -> Result<(), String> {
        self.take(&pod.namespace, &charge)?;
        self.charges.insert(pod.uid.clone(), charge);
        Ok(())
    }

    /// For a volume or for devices.
    pub fn admit_claim(&mut self, claim: &Object) -> Result<(), String> {
        if let Some((charge, owner)) = self.claim_charge(claim) {
            let taken = self.take(&claim.key.namespace, &charge);
            taken.map_err(|problem| format!("for the claim {}, {problem}", claim.key.id))?;
            self.note_owner(owner, charge);
        }
        Ok(())
    }

    fn note_owner(&mut self, owner: Option<&Owner>, charge: Charge) {
        if let Some(owner) = owner {
            let uid = owner.uid.as_str().into();
            self.claim_charges.entry(uid).or_default().push(charge);
        }
    }

    pub fn release(&mut self, pod: &Pod) {
        let claims = self.claim_charges.remove(&pod.uid).unwrap_or_default();
        for charge in claims.into_iter().chain(self.charges.remove(&pod.uid)) {
            self.add(&pod.namespace, &charge, -1);
        }
    }
}
