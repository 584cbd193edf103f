//! nodesift's place among the other extenders.

use serde::Deserialize;
use serde_json::Value;

use super::Findings;
use crate::config::alignment::DECISIVE_WEIGHT;
use crate::config::scheduler::extender;
use crate::engine::{Mode, Role};
use crate::model::json::push;

/// In the query of nodesift's filter verb: the resources that other extenders manage.
pub const UNBATCHED: &str = "unbatched";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Extender {
    url_prefix: String,
    filter_verb: Option<String>,
    prioritize_verb: Option<String>,
    bind_verb: Option<String>,
    ignorable: Option<bool>,
    managed_resources: Option<Vec<ManagedResource>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManagedResource {
    name: String,
    ignored_by_scheduler: Option<bool>,
}

fn has(verb: &Option<String>) -> bool {
    verb.as_ref().is_some_and(|verb| !verb.is_empty())
}

impl Extender {
    pub fn is_at(&self, url: &str) -> bool {
        self.url_prefix.trim_end_matches('/') == url.trim_end_matches('/')
    }

    pub fn scores(&self) -> bool {
        has(&self.prioritize_verb)
    }

    /// Whether a pod of a batch would miss a step of this extender's.
    fn handles_pods(&self) -> bool {
        has(&self.filter_verb) || has(&self.bind_verb)
    }

    fn managed(&self) -> impl Iterator<Item = &ManagedResource> {
        self.managed_resources.iter().flatten()
    }

    /// These replace NodeResourcesFit's `ignoredResources` in every profile.
    pub fn ignored_resources(&self) -> impl Iterator<Item = &str> {
        let ignored = (self.managed()).filter(|it| it.ignored_by_scheduler == Some(true));
        ignored.map(|resource| resource.name.as_str())
    }

    fn conflicts(&self, url: &str, role: Role) -> Vec<&'static str> {
        let (is_ours, decides) = (self.is_at(url), role.mode == Mode::Decide);
        let filters = !is_ours && has(&self.filter_verb);
        // Ignorable extenders run after the others, in their own order.
        let is_required = !role.is_ignorable();
        let checks = [
            (
                !is_ours && is_required && has(&self.bind_verb),
                "binds, and only one extender may. It needs a scheduler of its own, since its bind \
                 may prepare the pod's devices, as HAMi's does: keep this configuration for it, and \
                 run nodesift with a second kube-scheduler under another schedulerName. \
                 If it is nodesift at another address, set its urlPrefix to the new one",
            ),
            (
                filters && is_required && decides && self.ignorable == Some(true),
                "is ignorable, so it would filter after nodesift has chosen the one node. \
                 Set its ignorable to false, or use advise mode",
            ),
            (
                !is_ours && decides && self.scores(),
                "scores, but in decide mode nodesift alone chooses. \
                 Remove its prioritizeVerb, or use advise mode",
            ),
            (
                !is_ours && role.batches && self.handles_pods() && self.managed().next().is_none(),
                "filters or binds every pod, but would not be asked about the pods of a batch. \
                 Give it managedResources, or remove `batch: true` from the nodesift config",
            ),
            (
                is_ours && decides && self.managed().next().is_some(),
                "is nodesift, which in decide mode must see every pod. Remove its managedResources",
            ),
        ];
        let found = checks.into_iter().filter(|(applies, _)| *applies);
        found.map(|(_, conflict)| conflict).collect()
    }
}

pub fn check(extenders: &[Extender], url: &str, role: Role, findings: &mut Findings) {
    for (index, extender) in extenders.iter().enumerate() {
        let located = |conflict| format!("extenders[{index}] ({}) {conflict}", extender.url_prefix);
        let conflicts = extender.conflicts(url, role).into_iter().map(located);
        findings.conflicts.extend(conflicts);
    }
}

/// Puts nodesift last. An earlier entry for it keeps any fields of the operator's, a weight too.
pub fn register(
    configuration: &mut Value,
    extenders: &[Extender],
    url: &str,
    role: Role,
    weight: u32,
) {
    let mut entry = extender(url, role);
    entry["weight"] = weight.into();
    let is_skipped = |it: &&Extender| role.batches && it.handles_pods() && !it.is_at(url);
    let managed = (extenders.iter().filter(is_skipped)).flat_map(Extender::managed);
    let managed = Vec::from_iter(managed.map(|it| it.name.as_str()));
    if !managed.is_empty() {
        entry["filterVerb"] = format!("filter?{UNBATCHED}={}", managed.join(",")).into();
    }
    let list = &mut configuration["extenders"];
    let earlier = (0..extenders.len()).filter(|index| extenders[*index].is_at(url));
    for index in earlier.rev() {
        let Some(Value::Object(fields)) = list.as_array_mut().map(|list| list.remove(index)) else {
            continue;
        };
        for (name, value) in fields {
            let is_operators = entry.get(&name).is_none() && !name.ends_with("Verb");
            if is_operators
                || (name == "weight" && value.as_u64() > Some(1) && value != DECISIVE_WEIGHT)
            {
                entry[name] = value;
            }
        }
    }
    push(list, &[], entry);
}
