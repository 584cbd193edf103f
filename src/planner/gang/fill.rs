//! Placing members on given nodes, one after another, under all of the profile's filters.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;

use crate::cluster::{Cluster, NodeId};
use crate::framework::{Failure, Profile};
use crate::model::{Membership, Pod, PodSpec};
use crate::planner::{ATTEMPT_WORK, Assignment, Attempt, Ties, attempt};

/// Like members choose among this many of the best nodes, so that each need not score them all.
const SHORTLIST: usize = 100;
const SHORTLIST_USES: usize = 50;
/// After so many members of one shape have failed, the others are not tried.
const MAX_REFUSALS: usize = 16;

/// About a second or two.
const MAX_WORK: usize = 30_000_000;

#[derive(Clone)]
pub(super) struct Member {
    pub pod: Arc<Pod>,
    /// Members of one shape differ at most in the names of their claims.
    pub shape: usize,
}

/// A plan in the making.
pub(super) struct Filling {
    pub left: Vec<Member>,
    pub assignments: Vec<Assignment>,
}

impl Filling {
    pub fn new(members: &[Member]) -> Self {
        let (left, assignments) = (members.to_vec(), Vec::new());
        Self { left, assignments }
    }
}

/// How a member chooses among the nodes that it fits on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manner {
    BestScore,
    /// Scores that spread pods leave gaps, where members of several sizes fit only if packed.
    FirstFit,
}

pub(super) struct Filler<'a> {
    pub profile: &'a Profile,
    pub now: Timestamp,
    pub work: usize,
}

#[derive(Default)]
struct Shortlist {
    shape: usize,
    nodes: Vec<NodeId>,
    uses_left: usize,
}

pub(super) fn by_shape(members: &[Member]) -> impl DoubleEndedIterator<Item = &[Member]> {
    members.chunk_by(|a, b| a.shape == b.shape)
}

/// A pod that needs the same room, wherever its volumes and devices are.
pub(super) fn without_claims(pod: &Pod) -> Pod {
    let spec = PodSpec {
        volumes: Box::default(),
        device_claims: Box::default(),
        membership: None,
        images: Vec::new(),
        ..PodSpec::clone(&pod.spec)
    };
    Pod {
        spec: Arc::new(spec),
        ..pod.clone()
    }
}

/// Sorts `worker-9` before `worker-10`.
pub(super) fn rank(pod: &Pod) -> impl Ord + use<> {
    let in_order = |name: &str| (name.len(), name.to_owned());
    let controller = pod.controller.as_ref().map(|it| in_order(&it.name));
    (
        controller,
        Membership::rank(&pod.labels),
        in_order(&pod.name),
    )
}

impl<'a> Filler<'a> {
    pub fn new(profile: &'a Profile, now: Timestamp) -> Self {
        Self {
            profile,
            now,
            work: 0,
        }
    }

    pub fn is_spent(&self) -> bool {
        self.work > MAX_WORK
    }

    /// `nodes` is how many `look` will judge.
    pub fn attempt<T>(
        &mut self,
        cluster: &mut Cluster,
        pod: &Pod,
        nodes: usize,
        look: impl FnOnce(Attempt) -> T,
    ) -> T {
        self.work += ATTEMPT_WORK + nodes;
        attempt(cluster, self.profile, pod, self.now, look)
    }

    /// The shapes with the fewest nodes come first, and of those the largest.
    pub fn hardest_first(
        &mut self,
        cluster: &mut Cluster,
        pods: &[Arc<Pod>],
        nodes: &[NodeId],
    ) -> Vec<Member> {
        let mut pods = pods.to_vec();
        pods.sort_by_cached_key(|pod| rank(pod));
        self.work += 20 * pods.len();
        let (mut places, mut shapes) = (HashMap::default(), Vec::<Vec<_>>::new());
        for pod in pods {
            let claims = (pod.spec.device_claims.len(), pod.spec.volumes.len());
            let key = (without_claims(&pod).spec, claims);
            let place = *places.entry(key).or_insert(shapes.len());
            shapes.resize_with(shapes.len().max(place + 1), Vec::new);
            shapes[place].push(pod);
        }
        if shapes.len() > 1 {
            shapes.sort_by_cached_key(|pods| {
                let feasible = |it: Attempt| it.feasible(nodes.to_vec()).map_or(0, |all| all.len());
                let choice = match self.is_spent() {
                    true => 0,
                    false => self.attempt(cluster, &pods[0], nodes.len(), feasible),
                };
                let requests = &pods[0].spec.demand.to_fit;
                let devices = requests.scalars.iter().map(|(_, amount)| *amount).max();
                (choice, Reverse((devices, requests.cpu, requests.memory)))
            });
        }
        let shapes = shapes.into_iter().enumerate();
        shapes
            .flat_map(|(shape, pods)| pods.into_iter().map(move |pod| Member { pod, shape }))
            .collect()
    }

    /// Moves those of `left` that fit into the cluster and to `assignments`. It goes round for as long as
    /// any fits, since one may have waited for a partner, or for its spread to even out.
    pub fn fill(
        &mut self,
        cluster: &mut Cluster,
        Filling { left, assignments }: &mut Filling,
        nodes: &[NodeId],
        manner: Manner,
    ) {
        let mut shortlist = Shortlist::default();
        loop {
            let (before, mut refused) = (left.len(), Vec::<Member>::new());
            left.retain(|member| {
                refused.retain(|other| other.shape == member.shape);
                let is_same = |other: &Member| other.pod.spec == member.pod.spec;
                let is_hopeless = refused.len() >= MAX_REFUSALS || refused.iter().any(is_same);
                if is_hopeless || self.is_spent() {
                    return true;
                }
                let mut screened = 0;
                let found = self.attempt(cluster, &member.pod, 0, |attempt| {
                    shortlist.assignment(attempt, member, nodes, manner, &mut screened)
                });
                self.work += screened;
                let Ok(Some(assignment)) = found else {
                    refused.push(member.clone());
                    return true;
                };
                assignment.take(cluster, false, self.now);
                assignments.push(assignment);
                false
            });
            if left.is_empty() || left.len() == before {
                return;
            }
        }
    }
}

impl Shortlist {
    fn assignment(
        &mut self,
        attempt: Attempt,
        member: &Member,
        nodes: &[NodeId],
        manner: Manner,
        screened: &mut usize,
    ) -> Result<Option<Assignment>, Failure> {
        let filters = attempt.filters();
        let mut feasible = Vec::new();
        if self.shape == member.shape && self.uses_left > 0 && nodes.len() > SHORTLIST {
            self.uses_left -= 1;
            *screened += self.nodes.len();
            feasible = filters.screen(self.nodes.clone())?.feasible;
        }
        if feasible.is_empty() {
            *screened += nodes.len();
            feasible = filters.screen(nodes.to_vec())?.feasible;
            if feasible.len() > SHORTLIST && manner == Manner::BestScore {
                let table = attempt.profile().score_table(attempt.cycle(), &feasible)?;
                let mut scored: Vec<_> = table.totals.into_iter().zip(feasible).collect();
                scored.sort_by_key(|(total, _)| Reverse(*total));
                feasible = scored.into_iter().map(|(_, node)| node).collect();
            }
            feasible.truncate(SHORTLIST);
            *self = Self {
                shape: member.shape,
                nodes: feasible.clone(),
                uses_left: SHORTLIST_USES,
            };
        }
        let chosen = match manner {
            Manner::BestScore => attempt.choose(&feasible, &mut Ties::First)?,
            Manner::FirstFit => feasible.first().copied(),
        };
        Ok(chosen.map(|node| attempt.assignment_with_claims(&member.pod, node)))
    }
}
