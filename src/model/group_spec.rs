//! What a PodGroup of scheduler-plugins, Volcano or KAI asks for. Their fields do not clash, so one reader serves all.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;

use super::dialect::{KOORDINATOR_GROUPS, KOORDINATOR_TOPOLOGY};
use super::resources::ResourceList;
use super::{FieldError, Labels, Meta, Resources, Sym, api_struct, decode};

/// Volcano lists in `minResources` what a quota would count, besides the requests.
const QUOTA_PREFIXES: [&str; 2] = ["count/", "limits."];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GroupSpec {
    pub min_member: i64,
    /// How many members of each role must be among those.
    pub roles: Vec<(Sym, usize)>,
    pub min_resources: Resources,
    pub required: Option<Sym>,
    pub preferred: Option<Sym>,
    /// A field that asks for what nodesift cannot do.
    pub unmet: Option<&'static str>,
    /// One that only prefers it.
    pub passed_over: Option<&'static str>,
}

api_struct! {
    struct Document<'a> {
        metadata: Meta<'a>,
        spec: Spec,
    }

    struct Spec {
        min_member: i64,
        min_resources: ResourceList,
        min_task_member: BTreeMap<Sym, u32>,
        network_topology: Option<NetworkTopology>,
        sub_group_policy: Vec<IgnoredAny>,
        topology_constraint: TopologyConstraint,
        sub_groups: Vec<SubGroup>,
        min_sub_group: Option<IgnoredAny>,
    }

    struct NetworkTopology {
        mode: String,
    }

    struct TopologyConstraint {
        required_topology_level: Option<Sym>,
        preferred_topology_level: Option<Sym>,
    }

    struct SubGroup {
        name: Sym,
        min_member: u32,
        parent: Option<Sym>,
        topology_constraint: TopologyConstraint,
    }
}

/// What Koordinator's annotations on a pod or a PodGroup ask beyond one gang. `own` is its `namespace/name`.
pub(super) fn koordinator_wish(annotations: &Labels, own: &str) -> Option<&'static str> {
    let names_others = |list: &&str| {
        let gangs = serde_json::from_str::<Vec<String>>(list);
        !list.is_empty() && !gangs.is_ok_and(|all| all.iter().all(|it| it == own))
    };
    let others = annotations.text(KOORDINATOR_GROUPS).filter(names_others);
    let topology = annotations.text(KOORDINATOR_TOPOLOGY);
    (others.map(|_| KOORDINATOR_GROUPS)).or(topology.map(|_| KOORDINATOR_TOPOLOGY))
}

impl GroupSpec {
    pub fn from_json(json: &str) -> Result<Self, FieldError> {
        let Document { metadata, spec } = decode(json)?;
        let is_soft = spec.network_topology.map(|it| it.mode == "soft");
        let is_set = |text: &Option<Sym>| text.as_ref().is_some_and(|it| !it.is_empty());
        let any_sub_group = |has: &dyn Fn(&SubGroup) -> bool| spec.sub_groups.iter().any(has);
        let first = |fields: &[(&'static str, bool)]| Some(fields.iter().find(|it| it.1)?.0);
        let unmet = first(&[
            ("a hard networkTopology", is_soft == Some(false)),
            ("subGroupPolicy", !spec.sub_group_policy.is_empty()),
            ("minSubGroup", spec.min_sub_group.is_some()),
            ("nested subGroups", any_sub_group(&|it| is_set(&it.parent))),
            (
                "a required topology for one of its subGroups",
                any_sub_group(&|it| is_set(&it.topology_constraint.required_topology_level)),
            ),
        ]);
        let passed_over = first(&[
            ("a soft networkTopology", is_soft == Some(true)),
            (
                "a preferred topology for one of its subGroups",
                any_sub_group(&|it| is_set(&it.topology_constraint.preferred_topology_level)),
            ),
        ]);
        let total = |roles: &[(Sym, u32)]| roles.iter().map(|it| i64::from(it.1)).sum::<i64>();
        let mut roles = Vec::from_iter(spec.min_task_member);
        // Volcano then goes by minMember alone.
        if total(&roles) > spec.min_member {
            roles.clear();
        }
        roles.extend(
            spec.sub_groups
                .into_iter()
                .map(|it| (it.name, it.min_member)),
        );
        let mut min_resources = spec.min_resources.rounded();
        (min_resources.scalars)
            .retain(|(name, _)| !QUOTA_PREFIXES.iter().any(|it| name.starts_with(it)));
        let own = format!("{}/{}", metadata.namespace(), metadata.name);
        Ok(Self {
            min_member: spec.min_member.max(total(&roles)),
            roles: Vec::from_iter(
                roles
                    .into_iter()
                    .map(|(name, count)| (name, count as usize)),
            ),
            min_resources,
            required: Sym::non_empty(spec.topology_constraint.required_topology_level),
            preferred: Sym::non_empty(spec.topology_constraint.preferred_topology_level),
            unmet: unmet.or(koordinator_wish(&metadata.annotations()?, &own)),
            passed_over,
        })
    }

    /// Whether one pod with these requests is all that it asks for.
    pub fn is_met_by_one(&self, requests: &Resources) -> bool {
        self.min_member <= 1
            && self.min_resources.is_within(requests)
            && self.required.is_none()
            && self.unmet.is_none()
    }
}
