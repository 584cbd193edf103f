//! The one scheduling loop of the tools. It stands in for kube-scheduler and nodesift together:
//! it takes units in the server's order, has the planner place each, and applies that to the copy.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use super::diagnosis::Glance;
use crate::cluster::{Cluster, NodeId, Share};
use crate::engine::{Fork, Settings};
use crate::framework::{Cycle, Failure, Profile};
use crate::model::{Pod, Resources, Sym, Uid};
use crate::planner::gang::{Gang, GangPlanner, Obstacle};
use crate::planner::{Assignment, Attempt, Likeness, Ties, attempt};

/// How many nodes that fit make a sample: as many as kube-scheduler finds at least.
const SAMPLE: usize = 100;

/// Called with the number of steps done so far, and the number of all.
pub type OnProgress<'a> = &'a dyn Fn(usize, usize);

pub struct Scheduler {
    /// The nodes that take pods.
    pub open: Vec<NodeId>,
    /// Nodes for units that do not fit on the open ones. One that gets a pod is open from then on.
    pub spare: Vec<NodeId>,
    /// By UID, the node that a single pod gets if it fits there.
    pub targets: HashMap<Uid, NodeId>,
    /// By what a pod requests, the open nodes that may have room for it. Other pods are tried on all.
    pub with_room: HashMap<Resources, Vec<NodeId>>,
    /// Settles ties between nodes by chance. Without it, the first in `open` wins.
    pub rng: Option<fastrand::Rng>,
    /// Whether a placed pod counts as Ready at once, as it will be once the cluster has settled.
    pub skips_startup: bool,
    /// Whether [`Scheduler::why_not`] says nothing, which saves a look at every node.
    pub skips_reasons: bool,
    pub now: Timestamp,
    /// If only a sample of the nodes is scored: where in `open` the next sample begins.
    next_sample: Option<usize>,
}

/// A pod that found no node.
pub struct Unplaced {
    pub pod: Arc<Pod>,
    /// What keeps its gang from starting, if it has one.
    pub obstacle: Option<Obstacle>,
}

/// Pods that start together. A single pod is a unit of one.
struct PendingUnit {
    pods: Vec<Arc<Pod>>,
    /// `None` for a single pod.
    gang: Option<Result<Gang, Obstacle>>,
}

impl PendingUnit {
    /// In the order of `pods`.
    fn gather(fork: &Fork, pods: Vec<Arc<Pod>>, now: Timestamp) -> Vec<Self> {
        let (mut units, mut places) = (Vec::<Self>::new(), HashMap::default());
        for pod in pods.iter().map(|it| fork.cluster.grouped(it)) {
            let gang = (fork.settings.gang_of(&pod)).filter(|_| pod.node_name.is_none());
            match gang.map(|id| *places.entry(id.clone()).or_insert(units.len())) {
                Some(place) if place < units.len() => units[place].pods.push(pod),
                _ => units.push(Self {
                    pods: vec![pod],
                    gang: None,
                }),
            }
        }
        for place in places.into_values() {
            units[place].gang = Some(Gang::count(&fork.cluster, units[place].pods.clone(), now));
        }
        units
    }

    /// Pods that name their node need no scheduler, and come first. The rest go as in the server:
    /// by priority, then gangs that are partly bound, then the team's share, then the oldest. A pod
    /// that does not exist yet is the youngest.
    fn order(&self, share: Share) -> impl Ord + use<> {
        let (priority, is_partly_bound, since) = match (&self.gang, &self.pods[0]) {
            (Some(Ok(gang)), _) => (gang.priority(), gang.is_partly_bound(), gang.waits_since()),
            (_, pod) => (pod.spec.priority, false, pod.created),
        };
        let urgency = (self.pods[0].node_name.is_some(), priority, is_partly_bound);
        (Reverse(urgency), share, since.unwrap_or(Timestamp::MAX))
    }
}

/// Each team's units in their order, with their places in the input. Shares change with every unit that is placed.
struct TeamLines(BTreeMap<Option<Sym>, VecDeque<(usize, PendingUnit)>>);

impl TeamLines {
    fn new(cluster: &Cluster, units: Vec<PendingUnit>, keeps_order: bool) -> Self {
        let mut units = Vec::from_iter(units.into_iter().enumerate());
        if !keeps_order {
            units.sort_by_cached_key(|(_, it)| it.order(Share::default()));
        }
        let mut lines = BTreeMap::<_, VecDeque<_>>::new();
        for (place, unit) in units {
            let team = cluster.team_of(&unit.pods[0]).filter(|_| !keeps_order);
            lines.entry(team).or_default().push_back((place, unit));
        }
        Self(lines)
    }

    fn pop(&mut self, cluster: &Cluster) -> Option<PendingUnit> {
        let shares = cluster.shares(self.0.keys().flatten(), []);
        let lines = self.0.iter_mut().filter(|(_, line)| !line.is_empty());
        let (_, first) = lines.min_by_key(|(team, line)| {
            let (place, unit) = &line[0];
            let share = team.as_ref().and_then(|it| shares.get(it).copied());
            (unit.order(share.unwrap_or_default()), *place)
        })?;
        Some(first.pop_front()?.1)
    }
}

impl Scheduler {
    pub fn new(open: Vec<NodeId>, now: Timestamp) -> Self {
        Self {
            open,
            spare: Vec::new(),
            targets: HashMap::default(),
            with_room: HashMap::default(),
            rng: None,
            skips_startup: true,
            skips_reasons: false,
            now,
            next_sample: None,
        }
    }

    /// One that settles ties by chance, alike in every run. No node is open yet.
    pub fn by_chance(now: Timestamp) -> Self {
        Self {
            rng: Some(fastrand::Rng::with_seed(0)),
            ..Self::new(Vec::new(), now)
        }
    }

    /// From now on a pod costs about the same, however many nodes there are. False if there are
    /// too few to sample.
    pub fn start_sampling(&mut self) -> bool {
        self.next_sample = (self.open.len() > SAMPLE).then_some(0);
        self.next_sample.is_some()
    }

    /// Leaves the order to chance, if ties are.
    pub fn shuffle<T>(&mut self, pods: &mut [T]) {
        if let Some(rng) = &mut self.rng {
            rng.shuffle(pods);
        }
    }

    /// Places as many of the pods as fit, and returns the others. `placed` is told of each
    /// assignment as soon as the cluster has it.
    pub fn schedule(
        &mut self,
        fork: &mut Fork,
        pods: Vec<Arc<Pod>>,
        placed: impl FnMut(&mut Cluster, Assignment),
    ) -> Vec<Unplaced> {
        self.run(fork, pods, placed, false)
    }

    /// For the pods of a drain, whose replacements come one by one and must all be placed. It takes them
    /// in the given order, stops at one that can be seen never to fit, and leaves those before it where they are.
    pub fn schedule_all(
        &mut self,
        fork: &mut Fork,
        pods: Vec<Arc<Pod>>,
    ) -> Result<Vec<Assignment>, Unplaced> {
        let mut assignments = Vec::new();
        let left = self.run(fork, pods, |_, it| assignments.push(it), true);
        left.into_iter().next().map_or(Ok(assignments), Err)
    }

    /// A pod that found no node may be waiting for a partner, or for its spread to even out. So
    /// there is another round whenever a pod was placed after one was refused.
    fn run(
        &mut self,
        fork: &mut Fork,
        mut pods: Vec<Arc<Pod>>,
        mut placed: impl FnMut(&mut Cluster, Assignment),
        is_drain: bool,
    ) -> Vec<Unplaced> {
        let is_hopeless =
            |pod: &Pod| pod.spec.pod_affinity.is_empty() && pod.spec.spread.is_empty();
        loop {
            let (mut left, mut refused, mut goes_on) = (Vec::new(), HashSet::default(), false);
            let units = PendingUnit::gather(fork, pods, self.now);
            let mut lines = TeamLines::new(&fork.cluster, units, is_drain);
            while let Some(unit) = lines.pop(&fork.cluster) {
                let (assignments, obstacle) = match self.plan(fork, &unit, &mut refused) {
                    Ok(assignments) => (assignments, None),
                    Err(obstacle) => (Vec::new(), Some(obstacle)),
                };
                for pod in without_node(unit.pods, &assignments) {
                    let unplaced = Unplaced {
                        pod,
                        obstacle: obstacle.clone(),
                    };
                    if is_drain && is_hopeless(&unplaced.pod) {
                        return vec![unplaced];
                    }
                    left.push(unplaced);
                }
                for assignment in assignments {
                    self.apply(&mut fork.cluster, &assignment);
                    placed(&mut fork.cluster, assignment);
                    refused.clear();
                    goes_on |= !left.is_empty();
                }
            }
            if !goes_on {
                return left;
            }
            pods = left.into_iter().map(|it| it.pod).collect();
        }
    }

    /// Changes nothing in the cluster. `refused` has the single pods that have found no node since
    /// it last changed: one that is like them fares no better, and is not tried.
    fn plan(
        &mut self,
        fork: &mut Fork,
        unit: &PendingUnit,
        refused: &mut HashSet<Likeness>,
    ) -> Result<Vec<Assignment>, Obstacle> {
        let (cluster, pod, now) = (&mut fork.cluster, &unit.pods[0], self.now);
        let profile = judging(&fork.settings, pod);
        if let Some(gang) = &unit.gang {
            let gang = gang.as_ref().map_err(Obstacle::clone)?;
            return self.plan_gang(cluster, &profile, gang);
        }
        // A likeness leaves out the node that a pod names or is nominated to.
        let is_typical = pod.node_name.is_none() && cluster.nomination(&pod.uid).is_none();
        let likeness = |cluster: &Cluster| {
            is_typical.then(|| Likeness::new(&profile, Cycle { cluster, pod, now }))
        };
        if !refused.is_empty() && likeness(cluster).is_some_and(|it| refused.contains(&it)) {
            return Ok(Vec::new());
        }
        let found = self.find_node(cluster, &profile, pod).unwrap_or_default();
        if found.is_none() {
            refused.extend(likeness(cluster));
        }
        Ok(Vec::from_iter(found))
    }

    /// Places as many members as can be, on as few spare nodes as that takes.
    fn plan_gang(
        &self,
        cluster: &mut Cluster,
        profile: &Profile,
        gang: &Gang,
    ) -> Result<Vec<Assignment>, Obstacle> {
        let plan_with = |cluster: &mut Cluster, spare: &[NodeId]| {
            let nodes = [&self.open, spare].concat();
            GangPlanner::new(cluster, profile, gang, nodes, self.now).plan(cluster)
        };
        let placed = |plan: &Result<Vec<_>, _>| plan.as_ref().map_or(0, Vec::len);
        let on_open = plan_with(cluster, &[]);
        if self.spare.is_empty() || placed(&on_open) == gang.waiting.len() {
            return on_open;
        }
        let mut best = plan_with(cluster, &self.spare);
        let names = HashSet::from_iter(best.iter().flatten().map(|it| &it.node));
        let mut used = self.spare.clone();
        used.retain(|id| names.contains(cluster.nodes().name(*id)));
        // Scores that spread pods prefer empty nodes, so that plan may use more than it needs.
        let (mut least, mut most) = (0, used.len());
        while least < most {
            let count = least.midpoint(most);
            match plan_with(cluster, &used[..count]) {
                plan if placed(&plan) >= placed(&best) => (best, most) = (plan, count),
                _ => least = count + 1,
            }
        }
        if placed(&on_open) > placed(&best) {
            on_open
        } else {
            best
        }
    }

    fn find_node(
        &mut self,
        cluster: &mut Cluster,
        profile: &Profile,
        pod: &Arc<Pod>,
    ) -> Result<Option<Assignment>, Failure> {
        let open = self
            .with_room
            .get(&pod.spec.demand.to_fit)
            .unwrap_or(&self.open);
        if open.is_empty() && self.spare.is_empty() && self.targets.is_empty() {
            return Ok(None);
        }
        attempt(cluster, profile, pod, self.now, |attempt| {
            if let Some(&node) = self.targets.get(&pod.uid)
                && !attempt.feasible(vec![node])?.is_empty()
            {
                return Ok(Some(attempt.assignment_with_claims(pod, node)));
            }
            let take_sample = |next| sample(attempt, open, next);
            let sample = self.next_sample.as_mut().map(take_sample).transpose()?;
            let mut feasible = sample.map_or_else(|| attempt.feasible(open.clone()), Ok)?;
            if feasible.is_empty() && !self.spare.is_empty() {
                feasible = attempt.feasible(self.spare.clone())?;
            }
            let mut ties = self.rng.as_mut().map_or(Ties::First, Ties::Random);
            let chosen = attempt.choose(&feasible, &mut ties)?;
            Ok(chosen.map(|node| attempt.assignment_with_claims(pod, node)))
        })
    }

    fn apply(&mut self, cluster: &mut Cluster, assignment: &Assignment) {
        assignment.take(cluster, self.skips_startup, self.now);
        let is_taken = |id: &mut NodeId| *cluster.nodes().name(*id) == assignment.node;
        self.open.extend(self.spare.extract_if(.., is_taken));
    }

    /// What keeps the pod's gang from starting, else kube-scheduler's message about the open nodes.
    /// The message also counts this many `drained` nodes.
    pub fn why_not(&self, fork: &mut Fork, unplaced: &Unplaced, drained: usize) -> String {
        if self.skips_reasons {
            return String::new();
        }
        if let Some(obstacle) = &unplaced.obstacle {
            return obstacle.detail();
        }
        let (pod, profile) = (&unplaced.pod, judging(&fork.settings, &unplaced.pod));
        let glance = attempt(&mut fork.cluster, &profile, pod, self.now, |attempt| {
            // A pod that fits is refused all the same if it cannot be scored.
            attempt.choose(&attempt.feasible(self.open.clone())?, &mut Ties::First)?;
            Glance::at(attempt, self.open.clone(), drained)
        });
        glance.unwrap_or_else(Glance::from).summary
    }
}

/// Those of a unit's pods that its plan leaves out.
fn without_node(mut pods: Vec<Arc<Pod>>, assignments: &[Assignment]) -> Vec<Arc<Pod>> {
    if assignments.len() == pods.len() {
        return Vec::new();
    }
    let assigned: HashSet<_> = assignments.iter().map(|it| &it.pod.uid).collect();
    pods.retain(|pod| !assigned.contains(&pod.uid));
    pods
}

/// Goes round the nodes from where it last stopped. Empty only if no node fits.
fn sample(attempt: Attempt, nodes: &[NodeId], next: &mut usize) -> Result<Vec<NodeId>, Failure> {
    let (filters, mut found) = (attempt.filters(), Vec::new());
    let (passed, ahead) = nodes.split_at(nodes.len().min(*next));
    for chunk in ahead.chunks(SAMPLE).chain(passed.chunks(SAMPLE)) {
        found.extend(filters.screen(chunk.to_vec())?.feasible);
        *next = (*next + chunk.len()) % nodes.len();
        if found.len() >= SAMPLE {
            break;
        }
    }
    Ok(found)
}

/// A pod that names its node passes the scheduler by, and meets only the kubelet's checks.
fn judging<'a>(settings: &'a Settings, pod: &Pod) -> Cow<'a, Profile> {
    let profile = settings.profile_for(pod);
    match pod.node_name {
        None => Cow::Borrowed(profile),
        Some(_) => Cow::Owned(profile.keeping_filters(|one| one.facts.is_checked_by_kubelet)),
    }
}
