//! Who the members of a gang are, what they ask for, and how many must start together.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashSet;
use jiff::Timestamp;

use super::fill::without_claims;
use super::kueue::{PodSets, check_pins};
use super::quota::full_quota;
use super::wishes::{check_unmet, first_members, wishes_of};
use super::{Cause, Obstacle};
use crate::cluster::Cluster;
use crate::model::dialect::{PREFERRED_TOPOLOGY, REQUIRED_TOPOLOGY};
use crate::model::membership::{Lead, MAX_GANG_SIZE, MAX_TOPOLOGY_LEVELS, Size};
use crate::model::{GangId, Membership, Owner, Pod, Sym};

/// A controller that has created no member for this long is taken to have created all that it will.
const CREATED_WITHIN: Duration = Duration::from_secs(10);

/// A gang that has the members to start, or has started.
#[derive(Clone)]
pub struct Gang {
    pub id: GangId,
    /// Never empty.
    pub waiting: Vec<Arc<Pod>>,
    /// How many of them must be placed in one step. Once the gang runs, each may go alone.
    pub needed: usize,
    pub running: usize,
    /// How far its running and succeeded members fall short of its size.
    pub missing: usize,
    /// The nodes of those members.
    pub anchors: Vec<Sym>,
    pub required: Option<Sym>,
    /// Narrow to wide.
    pub preferred: Vec<Sym>,
}

fn membership(pod: &Pod) -> Option<&Membership> {
    pod.spec.membership.as_deref()
}

/// The one answer of those members that give any.
fn agreed<T: Ord + Clone>(
    what: &'static str,
    answers: impl Iterator<Item = T> + Clone,
    show: fn(T) -> String,
) -> Result<Option<T>, Cause> {
    match (answers.clone().min(), answers.max()) {
        (Some(least), Some(most)) if least != most => {
            Err(Cause::Disagreement(what, [least, most].map(show)))
        }
        (answer, _) => Ok(answer),
    }
}

/// By the members' marks, or else their PodGroup.
fn stated_size(cluster: &Cluster, waiting: &[Arc<Pod>]) -> Result<Option<usize>, Cause> {
    let sizes = waiting
        .iter()
        .filter_map(|pod| Some(&membership(pod)?.size));
    let unreadable = sizes.clone().filter_map(|size| match size {
        Size::Unreadable { annotation, text } => Some((*annotation, text.clone())),
        _ => None,
    });
    if let Some((annotation, text)) = unreadable.min() {
        return Err(Cause::UnreadableSize { annotation, text });
    }
    let answers = waiting
        .iter()
        .filter_map(|pod| match membership(pod)?.size {
            Size::Given(size) => Some(size as i64),
            // Volcano and KAI give a PodGroup of one to a job that has asked them for nothing.
            _ => (cluster.pod_group_of(pod).map(|it| it.min_member))
                .filter(|size| *size > 1 || cluster.kueue_workload_of(pod).is_none()),
        });
    match agreed("its size", answers, |size| size.to_string())? {
        Some(size) if size > MAX_GANG_SIZE as i64 => Err(Cause::PodGroupTooLarge(size)),
        size => Ok(size.map(|it| it.max(1) as usize)),
    }
}

/// Also the pod sets of Kueue's Workload, if the size is theirs.
fn size_and_sets<'a>(
    cluster: &'a Cluster,
    id: &GangId,
    members: &[Arc<Pod>],
) -> Result<(usize, Option<PodSets<'a>>), Cause> {
    let (size, sets) = match (
        stated_size(cluster, members)?,
        PodSets::of(cluster, members),
    ) {
        (Some(size), sets) => (
            size.min(sets.and_then(|it| it.cut_to()).unwrap_or(size)),
            None,
        ),
        (None, Some(sets)) => (sets.size().min(MAX_GANG_SIZE), Some(sets)),
        (None, None) => {
            let marks = members.iter().find_map(|pod| membership(pod));
            return Err(marks.map_or(Cause::NoSize(REQUIRED_TOPOLOGY), Cause::lacking_size));
        }
    };
    match size {
        2.. if id.is_of_one_pod() => Err(Cause::NoTie),
        _ => Ok((size.max(1), sets)),
    }
}

fn size_of(cluster: &Cluster, id: &GangId, members: &[Arc<Pod>]) -> Result<usize, Cause> {
    Ok(size_and_sets(cluster, id, members)?.0)
}

/// The required label and the preferred ones.
fn topology_of<'a>(
    cluster: &'a Cluster,
    members: impl Iterator<Item = &'a Arc<Pod>> + Clone,
) -> Result<(Option<Sym>, Vec<Sym>), Cause> {
    const OF_POD_GROUP: &str = "its PodGroup's topologyConstraint";
    let pod_group = members.clone().find_map(|pod| cluster.pod_group_of(pod));
    let wishes = members.filter_map(|pod| membership(pod));
    let mark = |index: usize| {
        let mut marks = wishes.clone().map(|it| it.topology_marks[index]);
        marks.find(|it| !it.is_empty()).unwrap_or(OF_POD_GROUP)
    };
    let required = wishes.clone().filter_map(|it| it.required.as_ref());
    let required = agreed(mark(0), required, Sym::to_string)?;
    let required = required.or_else(|| pod_group?.required.as_ref());
    let preferred = (wishes.clone().map(|it| &it.preferred[..])).filter(|it| !it.is_empty());
    let listed = |labels: &[Sym]| Vec::from_iter(labels.iter().map(Sym::as_str)).join(",");
    let preferred = match agreed(mark(1), preferred, listed) {
        // Another system's members may each prefer a level of their own.
        Err(cause) if mark(1) == PREFERRED_TOPOLOGY => return Err(cause),
        agreed => agreed.unwrap_or_default(),
    };
    let preferred = preferred.or_else(|| Some(pod_group?.preferred.as_slice()));
    let preferred = preferred.unwrap_or_default();
    if preferred.len() > MAX_TOPOLOGY_LEVELS {
        return Err(Cause::TooManyLevels);
    }
    let mut labels =
        (required.map(|it| (0, it)).into_iter()).chain(preferred.iter().map(|it| (1, it)));
    match labels.find(|(_, label)| !cluster.nodes().any_has_label(label)) {
        Some((index, label)) => Err(Cause::UnknownLabel {
            annotation: mark(index),
            label: label.clone(),
        }),
        None => Ok((required.cloned(), preferred.to_vec())),
    }
}

/// The controllers of the members that wait.
struct Controllers<'a>(HashSet<&'a Owner>);

impl Controllers<'_> {
    fn own(&self, pod: &Pod) -> bool {
        pod.controller
            .as_ref()
            .is_some_and(|it| self.0.contains(it))
    }

    /// Whether the pod has another controller of the same kind.
    fn have_peer_of(&self, pod: &Pod) -> bool {
        let is_peer = |other: &Owner| self.0.iter().any(|own| own.kind == other.kind);
        !self.own(pod) && pod.controller.as_ref().is_some_and(is_peer)
    }

    /// Whether the pod's controller was deleted, and another of the same name has taken its place.
    fn have_replaced(&self, pod: &Pod) -> bool {
        let is_namesake = |old: &Owner| {
            self.0
                .iter()
                .any(|new| new.kind == old.kind && new.name == old.name)
        };
        !self.own(pod) && pod.controller.as_ref().is_some_and(is_namesake)
    }
}

impl Gang {
    /// `waiting` has the members of one gang that have no node.
    pub fn count(
        cluster: &Cluster,
        waiting: Vec<Arc<Pod>>,
        now: Timestamp,
    ) -> Result<Self, Obstacle> {
        let gang = waiting.iter().find_map(|pod| pod.gang()).cloned();
        let counted = (gang.clone().ok_or(Cause::NoSize(REQUIRED_TOPOLOGY)))
            .and_then(|id| Self::new(cluster, id, waiting, now));
        counted.map_err(|cause| Obstacle { gang, cause })
    }

    /// Whether fewer of its members run, or have succeeded, than must start together.
    pub fn is_short(cluster: &Cluster, id: &GangId) -> bool {
        let placed = Vec::from_iter(cluster.gangs().placed.of(id).cloned());
        let present = placed.iter().filter(|it| !it.status.terminating).count()
            + cluster.gangs().succeeded.of(id).count();
        size_of(cluster, id, &placed).is_ok_and(|size| present < size)
    }

    /// The cluster's members of a gang that have neither a node nor a reservation.
    pub fn unplaced(cluster: &Cluster, id: &GangId) -> Vec<Arc<Pod>> {
        let unbound = cluster.gangs().unbound.of(id);
        unbound
            .filter(|pod| !pod.status.terminating && cluster.placed(&pod.uid).is_none())
            .cloned()
            .collect()
    }

    fn new(
        cluster: &Cluster,
        id: GangId,
        mut waiting: Vec<Arc<Pod>>,
        now: Timestamp,
    ) -> Result<Self, Cause> {
        let (mut size, sets) = size_and_sets(cluster, &id, &waiting)?;
        check_unmet(cluster, &waiting)?;
        agreed(
            "schedulerName",
            waiting.iter().map(|pod| &pod.spec.scheduler_name),
            Sym::to_string,
        )?;
        let controllers = Controllers(
            waiting
                .iter()
                .filter_map(|pod| pod.controller.as_ref())
                .collect(),
        );
        let may_stay = |pod: &&Arc<Pod>| !pod.status.terminating && !controllers.have_replaced(pod);
        let is_current = |pod: &&Arc<Pod>| may_stay(pod) && !pod.status.preempted;
        // A marked member does not count, but it ties the gang to its domain until it is deleted.
        let tied: Vec<_> = cluster.gangs().placed.of(&id).filter(may_stay).collect();
        let mut running = tied.clone();
        running.retain(|pod| !pod.status.preempted);
        let (mut succeeded, mut of_others): (Vec<_>, Vec<_>) =
            (cluster.gangs().succeeded.of(&id).filter(is_current))
                .partition(|pod| controllers.own(pod));
        let (mut required, mut preferred) = topology_of(cluster, waiting.iter())?;
        if required.is_none() && preferred.is_empty() {
            (required, preferred) = topology_of(cluster, tied.iter().copied()).unwrap_or_default();
        }
        if let Some(label) = &required {
            check_pins(cluster, waiting.iter().chain(tied.iter().copied()), label)?;
        }
        let is_first = running.is_empty() && succeeded.is_empty() && of_others.is_empty();
        let lead = |pod: &Pod| membership(pod)?.lead;
        let is_of_other_run =
            |pod: &&Arc<Pod>| lead(pod).is_none() && controllers.have_peer_of(pod);
        let may_be_leftovers = running.iter().all(is_of_other_run);
        let controller = controllers.0.iter().map(|owner| &owner.kind).min().cloned();

        let gated = waiting
            .extract_if(.., |pod| membership(pod).is_some_and(|it| it.is_gated))
            .count();
        let newest = waiting.iter().filter_map(|pod| pod.created).max();
        let is_quiet = newest.is_none_or(|created| now >= created + CREATED_WITHIN);
        // A gang has one domain, whichever of its Jobs came first.
        let nodes =
            |pods: &[&Arc<Pod>]| Vec::from_iter(pods.iter().filter_map(|it| it.node_name.clone()));
        let anchors = nodes(&tied);
        if let Some(sets) = &sets {
            for pods in [&mut running, &mut succeeded, &mut of_others] {
                pods.retain(|pod| sets.has(pod));
            }
            succeeded.drain(..sets.reclaimable().min(succeeded.len()));
            // Its other pod sets may be on their way.
            if is_first && !is_quiet {
                size = size.max(sets.whole_size().min(MAX_GANG_SIZE));
            }
        }
        // Another Job under the same label may be an earlier run, or another part of this one.
        if may_be_leftovers && (waiting.len() >= size || !is_quiet) {
            running.clear();
        }
        let has_started = running.iter().any(|pod| lead(pod).is_none());
        // These may be left from an earlier run under the same label, so they count as a last resort.
        let is_short = running.len() + succeeded.len() + waiting.len() < size;
        if of_others.len() < size && (has_started || (is_short && is_quiet)) {
            succeeded.extend(of_others);
        }
        let missing = size.saturating_sub(running.len() + succeeded.len());
        let mut needed = if has_started { 1 } else { missing.max(1) };
        let may_stay_short = |pod: &Arc<Pod>| membership(pod).is_some_and(|it| it.may_stay_short);
        if is_quiet && gated == 0 && waiting.iter().any(may_stay_short) {
            needed = needed.min(waiting.len());
        }
        if waiting.len() < needed {
            let present = size - missing + waiting.len();
            let quota = (gated == 0).then(|| full_quota(cluster, &id, &waiting));
            waiting.retain(|pod| {
                lead(pod).is_some_and(|it| {
                    it == Lead::Always || (is_quiet && present == 1 && gated == 0)
                })
            });
            if waiting.is_empty() {
                return Err(Cause::Incomplete {
                    size,
                    present,
                    gated,
                    controller,
                    quota: quota.flatten().map(Box::new),
                });
            }
            needed = 1;
        } else if let Some(spec) = wishes_of(cluster, &waiting[0])
            && !has_started
            && missing > 0
            && size as i64 >= spec.min_member
            && let Some(first) = first_members(
                &spec,
                &waiting,
                &[&running[..], &succeeded].concat(),
                needed,
            )?
        {
            (needed, waiting) = (first.len(), first);
        }
        waiting.truncate(MAX_GANG_SIZE);
        Ok(Self {
            anchors: if anchors.is_empty() {
                nodes(&succeeded)
            } else {
                anchors
            },
            running: running.len(),
            id,
            waiting,
            needed,
            missing,
            required,
            preferred,
        })
    }

    /// Whether it counts members whose gates nodesift has yet to lift.
    pub fn is_gated(&self) -> bool {
        self.waiting.iter().any(|it| it.status.gated)
    }

    /// Whether some members run, and hold their nodes for nothing without the others.
    pub fn is_partly_bound(&self) -> bool {
        self.running > 0 && self.missing > 0
    }

    /// How many members must fit for room to be made. Part of what a running gang lacks is no use.
    pub(super) fn worth_clearing_for(&self) -> usize {
        self.needed.max(self.missing.min(self.waiting.len()))
    }

    /// For a leader whose followers do not exist yet: the gang as it would be if they were like it.
    pub(super) fn with_followers(&self) -> Option<Self> {
        let leader = self
            .waiting
            .first()
            .filter(|_| self.running == 0 && self.waiting.len() < self.missing)?;
        let follower = |index| {
            Arc::new(Pod {
                uid: format!("{}/{index}", leader.uid).into(),
                ..without_claims(leader)
            })
        };
        Some(Self {
            waiting: (0..self.missing).map(follower).collect(),
            needed: self.missing,
            ..self.clone()
        })
    }

    /// That of its least important member.
    pub fn priority(&self) -> i32 {
        self.waiting
            .iter()
            .map(|pod| pod.spec.priority)
            .min()
            .unwrap_or_default()
    }

    pub fn waits_since(&self) -> Option<Timestamp> {
        self.waiting.iter().filter_map(|pod| pod.created).min()
    }
}
