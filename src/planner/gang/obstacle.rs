//! Why a gang cannot start, in words.

use std::borrow::Cow;

use super::quota::FullQuota;
use crate::model::dialect::{
    GROUP_LABEL, MIN_MEMBERS, PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY, YUNIKORN_GROUPS,
};
use crate::model::kueue::UNPIN;
use crate::model::membership::{MAX_GANG_SIZE, MAX_TOPOLOGY_LEVELS};
use crate::model::{GangId, Kind, Membership, ResourceName, Sym};

#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub gang: Option<GangId>,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    UnreadableSize {
        annotation: &'static str,
        text: Sym,
    },
    NoPodGroup(Kind),
    NotAdmitted,
    PodGroupTooLarge(i64),
    /// With the mark that makes it a gang.
    NoSize(&'static str),
    /// A field or an annotation.
    Unmet(&'static str),
    /// More of this resource than its members request.
    MinResources(ResourceName, i64),
    /// It lacks this many members of one role.
    RoleShort(Sym, usize),
    /// Kueue has chosen hosts in several domains of the required label.
    PinnedApart(Sym),
    /// The pod has a size, but nothing ties it to other pods.
    NoTie,
    /// What they disagree on, and two of their answers.
    Disagreement(&'static str, [String; 2]),
    UnknownLabel {
        annotation: &'static str,
        label: Sym,
    },
    TooManyLevels,
    Incomplete {
        size: usize,
        present: usize,
        gated: usize,
        controller: Option<Sym>,
        quota: Option<Box<FullQuota>>,
    },
    NoRoom {
        needed: usize,
        /// How many members fit, in the best domain if one is required.
        room: usize,
        label: Option<Sym>,
        domain: Option<Sym>,
        /// Why the next member fits on none of those nodes.
        reason: Cow<'static, str>,
    },
    TooCostly,
}

impl Cause {
    pub(super) fn lacking_size(member: &Membership) -> Self {
        match (&member.pod_group, &member.workload) {
            (Some(pod_group), _) => Self::NoPodGroup(pod_group.kind),
            (None, Some(_)) => Self::NotAdmitted,
            (None, None) => Self::NoSize(member.mark),
        }
    }
}

impl Obstacle {
    /// For the members' condition. Figures that move are left out, since kube-scheduler tries a
    /// pod again whenever its message changes.
    pub fn reason(&self) -> String {
        let what = match &self.cause {
            Cause::UnreadableSize { annotation, .. } if *annotation == YUNIKORN_GROUPS => format!(
                "has {annotation} that is no JSON list whose minMember add up to a number from 1 to {MAX_GANG_SIZE}"
            ),
            Cause::UnreadableSize { annotation, text } => format!(
                "has {annotation} {text:?}; it must be a whole number from 1 to {MAX_GANG_SIZE}"
            ),
            Cause::NoPodGroup(kind) => format!(
                "has no size: there is no PodGroup of that name that nodesift may read in {} and no {MIN_MEMBERS} annotation",
                kind.api().group
            ),
            Cause::NotAdmitted => "has no size: nodesift sees no admitted Workload of Kueue's for it".to_owned(),
            Cause::Unmet(wish) => format!("asks for {wish}, which nodesift cannot honour"),
            Cause::MinResources(name, amount) => format!(
                "has minResources of {} {name}, more than its members request; nodesift holds room only for pods that exist",
                name.show(*amount)
            ),
            Cause::RoleShort(role, count) => format!("is waiting until {count} members of its task or subgroup {role:?} exist"),
            Cause::PinnedApart(label) => format!(
                "must be in one {label}, but Kueue has pinned its members to hosts that are not: ask Kueue for the domain with kueue.x-k8s.io/podset-required-topology, or {UNPIN}"
            ),
            Cause::PodGroupTooLarge(size) => {
                format!("has minMember {size}; the limit is {MAX_GANG_SIZE}")
            }
            Cause::NoSize(REQUIRED_TOPOLOGY | PREFERRED_TOPOLOGY) => {
                format!("asks for a topology but has no size: add the {MIN_MEMBERS} annotation")
            }
            Cause::NoSize(mark) => format!("has {mark} but no size: add the {MIN_MEMBERS} annotation"),
            Cause::NoTie => format!(
                "has no other members: a pod with {MIN_MEMBERS} needs a controller or the label {GROUP_LABEL}"
            ),
            Cause::Disagreement(what, [one, other]) => {
                format!("has members that disagree on {what}: {one:?} and {other:?}")
            }
            Cause::UnknownLabel { annotation, label } => {
                format!("names {label:?} in {annotation} but no node has that label")
            }
            Cause::TooManyLevels => {
                format!("names more than {MAX_TOPOLOGY_LEVELS} labels in {PREFERRED_TOPOLOGY}")
            }
            Cause::Incomplete { size, quota: Some(quota), .. } => format!("is waiting until all {size} members exist but {}", quota.reason()),
            Cause::Incomplete { size, .. } => format!("is waiting until all {size} members exist"),
            Cause::NoRoom {
                label: Some(label),
                reason,
                ..
            } => format!("does not fit as a whole in one {label}: {reason}"),
            Cause::NoRoom { reason, .. } => format!("does not fit as a whole: {reason}"),
            Cause::TooCostly => "could not be planned within nodesift's limit of about 2 s; make the group smaller, or its pods more alike".to_owned(),
        };
        about(self.gang.as_ref(), &what)
    }

    /// With the figures.
    pub fn detail(&self) -> String {
        let what = match &self.cause {
            Cause::Incomplete {
                size,
                present,
                gated,
                controller,
                quota,
            } => {
                let advice = match *gated {
                    _ if let Some(quota) = quota => {
                        format!("{} ({})", quota.reason(), quota.refusal)
                    }
                    0 => start_order_advice(controller.as_deref().unwrap_or_default()).to_owned(),
                    _ => format!("{gated} more have scheduling gates"),
                };
                format!("needs {size} members and has {present}; {advice}")
            }
            Cause::NoRoom {
                needed,
                room,
                label,
                domain,
                reason,
            } => {
                let pods = if *needed == 1 { "pod" } else { "pods" };
                let within = label
                    .as_ref()
                    .map(|label| format!(" in one {label}"))
                    .unwrap_or_default();
                let place = domain.as_deref().unwrap_or("the cluster");
                format!(
                    "needs room for {needed} {pods}{within}; {place} has room for {room} ({reason})"
                )
            }
            _ => return self.reason(),
        };
        about(self.gang.as_ref(), &what)
    }

    /// Whether its members are in order, and only the plan failed.
    pub fn is_of_plan(&self) -> bool {
        matches!(self.cause, Cause::NoRoom { .. } | Cause::TooCostly)
    }

    pub fn fix(&self) -> &'static str {
        match self.cause {
            Cause::Incomplete { quota: Some(_), .. } => {
                "raise that quota, or suspend or delete another waiting group of the namespace; Kueue admits whole groups only"
            }
            Cause::Incomplete { .. } => {
                "have the missing members created, or lower the group's size"
            }
            Cause::NoRoom { ref reason, .. } if reason.contains(UNPIN) => UNPIN,
            Cause::NoRoom { label: Some(_), .. } => {
                "free or add nodes in one domain, lower the group's size, or only prefer that topology"
            }
            Cause::NoRoom { .. } | Cause::TooCostly => {
                "free or add nodes, or lower the group's size"
            }
            Cause::Unmet(_) => {
                "remove that field; nodesift/required-topology keeps a whole group in one domain of a node label"
            }
            Cause::MinResources(..) => {
                "lower minResources to what the members request, or count the missing pods in minMember"
            }
            Cause::PinnedApart(_) => "let either Kueue or nodesift choose the domain",
            Cause::NotAdmitted => {
                "see the conditions of the Workload, with `kubectl describe workload`"
            }
            _ => "correct the labels and annotations of the group's pods, or its PodGroup",
        }
    }
}

/// The quotes tell the reason from kube-scheduler's about its own groups.
pub fn about(gang: Option<&GangId>, what: &str) -> String {
    format!(
        "pod group {:?} {what}",
        gang.map(ToString::to_string).unwrap_or_default()
    )
}

/// Controllers that create a pod only once another runs never complete a gang.
fn start_order_advice(controller: &str) -> &'static str {
    match controller {
        "StatefulSet" => "a StatefulSet creates them all only with podManagementPolicy: Parallel",
        "ReplicaSet" => {
            "a Deployment needs that many replicas, and to roll out with maxSurge: 100% or Recreate"
        }
        "Job" => "a Job creates no more at once than its parallelism",
        _ => {
            "the size must not count a pod, such as a launcher, that is created only once the others run"
        }
    }
}
