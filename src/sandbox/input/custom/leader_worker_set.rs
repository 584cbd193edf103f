//! LeaderWorkerSet. Each group is a StatefulSet of one leader, and one for the workers of each subgroup.

use std::ops::Range;

use serde_json::json;

use super::field::{Field, Parts, exclusive_terms};
use crate::model::FieldError;
use crate::model::dialect::{LWS_KEY, LWS_SIZE};
use crate::model::membership::{LWS_EXCLUSIVE, LWS_GROUP_INDEX, LWS_NAME, LWS_WORKER_INDEX};
use crate::workload::{Part, PodCount, Strategy, WorkloadKind};

const SUBGROUP_EXCLUSIVE: &str = "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology";
const SUBGROUP_INDEX: &str = "leaderworkerset.sigs.k8s.io/subgroup-index";
const SUBGROUP_KEY: &str = "leaderworkerset.sigs.k8s.io/subgroup-key";

pub fn leader_worker_set(spec: &Field) -> Parts {
    let (groups, templates) = (spec.count("replicas", 1)?, spec.get("leaderWorkerTemplate"));
    spec.get("replicas").check_parts(groups)?;
    let (size, members) = (templates.count("size", 1)?, members(&templates)?);
    (spec.get("replicas")).check_parts(groups.saturating_mul(members.len() as u64 - 1))?;
    let (update, mut parts) = (GroupUpdate::new(spec, groups)?, Vec::new());
    for group in 0..groups + u64::from(update.surge.is_some()) {
        let key = format!("{}-{group}", spec.object_name());
        for (indexes, subgroup) in &members {
            let is_leader = indexes.start == 0;
            let of_leader = Some(templates.get("leaderTemplate"))
                .filter(|it| is_leader && it.value.is_object());
            let template = of_leader.unwrap_or_else(|| templates.get("workerTemplate"));
            let (suffix, first) = match is_leader {
                true => (String::new(), group),
                false => (group.to_string(), indexes.start),
            };
            let set = json!({
                "replicas": indexes.end - indexes.start, "ordinals": {"start": first}, "podManagementPolicy": "Parallel",
                "template": template.value, "volumeClaimTemplates": templates.value["volumeClaimTemplates"],
            });
            let mut part = (template.part(WorkloadKind::StatefulSet, &suffix, set))
                .label(LWS_NAME, spec.object_name())
                .label(LWS_GROUP_INDEX, group)
                .annotate(LWS_SIZE, &size.to_string());
            part = keyed(part, spec, LWS_EXCLUSIVE, LWS_KEY, &key);
            if let Some(index) = subgroup {
                let key = format!("{key}-{index}");
                part = keyed(part, spec, SUBGROUP_EXCLUSIVE, SUBGROUP_KEY, &key)
                    .label(SUBGROUP_INDEX, index);
            }
            if is_leader {
                part = part.label(LWS_WORKER_INDEX, 0);
            }
            update.give_turn(&mut part, group);
            parts.push(part);
        }
    }
    Ok(parts)
}

/// Labels the pods of a group or subgroup, and gives them a domain of their own if `annotation` asks for one.
fn keyed(mut part: Part, spec: &Field, annotation: &str, label: &str, key: &str) -> Part {
    if let Some(topology) = spec.annotation(annotation) {
        let [own, others] = exclusive_terms(topology, label, key);
        part.require("podAffinity", own);
        part.require("podAntiAffinity", others);
        part = part.annotate(annotation, topology);
    }
    part.label(label, key)
}

/// Worker indexes, with their subgroup if they are in one.
type Members = (Range<u64>, Option<u64>);

/// The leader, and then each run of workers that share a subgroup.
fn members(templates: &Field) -> Result<Vec<Members>, FieldError> {
    let (size, policy) = (
        templates.count("size", 1)?.max(1),
        templates.get("subGroupPolicy"),
    );
    let each = policy.count("subGroupSize", 0)?;
    if each == 0 {
        return Ok(vec![(0..1, None), (1..size, None)]);
    }
    policy.check_parts(size / each)?;
    // Where only the workers divide evenly, the leader is one more in the first subgroup.
    let shift = u64::from((size - 1) % each == 0 && size % each != 0);
    let has_leader = policy.value["subGroupPolicyType"] != "LeaderExcluded";
    let workers = (0..(size - shift).div_ceil(each)).map(|index| {
        let start = index * each + shift;
        (
            start.max(1)..start.saturating_add(each).min(size),
            Some(index),
        )
    });
    Ok([(0..1, has_leader.then_some(0))]
        .into_iter()
        .chain(workers)
        .collect())
}

/// The groups that exist are replaced from the highest down, so many at a time.
struct GroupUpdate {
    existing: u64,
    at_once: u64,
    partition: u64,
    /// If no group may be unavailable: the further one that must run first.
    surge: Option<u64>,
}

impl GroupUpdate {
    fn new(spec: &Field, groups: u64) -> Result<Self, FieldError> {
        let pace = spec.at("rolloutStrategy.rollingUpdateConfiguration");
        let unavailable = pace.get("maxUnavailable");
        let at_once = match unavailable.value.is_null() {
            true => Some(1),
            false => {
                PodCount::read(unavailable.value).map(|it| it.rounded_down(groups as usize) as u64)
            }
        };
        let at_once = at_once
            .ok_or_else(|| unavailable.error("must be a whole number, or a share such as 25%"))?;
        let (existing, partition) = (
            spec.live_replicas("StatefulSet").min(groups),
            pace.count("partition", 0)?,
        );
        Ok(Self {
            existing,
            at_once: at_once.max(1),
            partition,
            surge: (at_once == 0 && existing > partition).then_some(groups),
        })
    }

    fn give_turn(&self, part: &mut Part, group: u64) {
        let before = Some(group.saturating_add(self.at_once)).filter(|it| *it < self.existing);
        let is_kept = group < self.partition.min(self.existing);
        let before = before
            .or(self.surge)
            .filter(|_| group < self.existing && !is_kept);
        part.strategy = Some(if is_kept {
            Strategy::Keep
        } else {
            Strategy::Recreate
        });
        (part.exists_in_cluster, part.role) = (true, group.to_string());
        part.after.extend(before.map(|it| it.to_string()));
    }
}
