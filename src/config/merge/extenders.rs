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

impl Extender {
    pub fn is_at(&self, url: &str) -> bool {
        self.url_prefix.trim_end_matches('/') == url.trim_end_matches('/')
    }

    pub fn scores(&self) -> bool {
        (self.prioritize_verb.as_ref()).is_some_and(|verb| !verb.is_empty())
    }

    fn filters(&self) -> bool {
        (self.filter_verb.as_ref()).is_some_and(|verb| !verb.is_empty())
    }

    fn managed(&self) -> impl Iterator<Item = &ManagedResource> {
        self.managed_resources.iter().flatten()
    }

    /// These replace NodeResourcesFit's `ignoredResources` in every profile.
    pub fn ignored_resources(&self) -> impl Iterator<Item = &str> {
        let ignored = self
            .managed()
            .filter(|resource| resource.ignored_by_scheduler == Some(true));
        ignored.map(|resource| resource.name.as_str())
    }

    fn conflicts(&self, url: &str, role: Role) -> Vec<&'static str> {
        let has = |verb: &Option<String>| verb.as_ref().is_some_and(|verb| !verb.is_empty());
        let (is_ours, decides) = (self.is_at(url), role.mode == Mode::Decide);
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
                !is_ours
                    && is_required
                    && decides
                    && self.filters()
                    && self.ignorable == Some(true),
                "is ignorable, so it would filter after nodesift has chosen the one node. \
                 Set its ignorable to false, or use advise mode",
            ),
            (
                !is_ours && decides && self.scores(),
                "scores, but in decide mode nodesift alone chooses. \
                 Remove its prioritizeVerb, or use advise mode",
            ),
            (
                !is_ours && role.batches && self.filters() && self.managed().next().is_none(),
                "filters every pod, but would not be asked about the pods of a batch. \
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
        findings
            .conflicts
            .extend(extender.conflicts(url, role).into_iter().map(located));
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
    let others = (extenders.iter()).filter(|it| role.batches && it.filters() && !it.is_at(url));
    let managed: Vec<_> = others
        .flat_map(Extender::managed)
        .map(|it| it.name.as_str())
        .collect();
    if !managed.is_empty() {
        entry["filterVerb"] = format!("filter?{UNBATCHED}={}", managed.join(",")).into();
    }
    let list = &mut configuration["extenders"];
    let earlier = extenders
        .iter()
        .enumerate()
        .filter(|(_, extender)| extender.is_at(url));
    for (index, _) in earlier.rev() {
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
