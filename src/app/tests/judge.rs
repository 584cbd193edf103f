//! The invariants. Each act is judged against the truth, as far as nodesift could know it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::objects::{Kind, Pod, parse, zone};
use super::replica::Replica;
use super::rules::{Occupancy, Rules};
use super::world::{Change, Sim, World};
use super::{autoscaler, moves};
use crate::engine::{FailurePolicy, Mode};

/// Every one must come up in a run of the usual length.
pub const CHECKS: [&str; 10] = [
    "a bind after a batch, with nodesift away",
    "a bind",
    "a batch",
    "a group's start",
    "an eviction",
    "an eviction for a group",
    "a group's eviction",
    "the eviction of a member above the minimum",
    "a group's restart",
    "the order",
];
const BIND_FOLLOWS_WITHIN: Duration = Duration::from_millis(100);
/// How old the reads before an eviction may be.
const READ_AGE: Duration = Duration::from_secs(7);

#[derive(Default)]
pub struct Verdict {
    /// Each with its kind first.
    pub faults: Vec<(&'static str, String)>,
    pub checks: BTreeMap<&'static str, usize>,
}

/// What nodesift knew when it decided on a bind or an eviction.
#[derive(Clone)]
pub struct Decision {
    at: Instant,
    /// The pods that its cache had bound.
    bound: BTreeSet<String>,
    /// For an eviction: the pod that it is for, if the process knows.
    preemptor: Option<Pod>,
    /// The running members of the victims' groups.
    members: Vec<Pod>,
}

/// What the judge remembers.
#[derive(Default)]
pub struct Record {
    /// The units that kube-scheduler has taken from its queue.
    pub tried: BTreeSet<String>,
    /// How many Bindings batches have sent.
    pub batched: usize,
    /// When somebody else last did something that can spoil a plan.
    disturbed_at: Option<Instant>,
    changed_at: BTreeMap<String, Instant>,
    /// By pod: the decision behind its last Binding, which a retry after a conflict shares.
    bindings: BTreeMap<String, Decision>,
    /// The pods that kube-scheduler was given a node for, and when.
    passed: BTreeMap<String, Instant>,
    /// The groups of which some members are bound but too few, and since when.
    starting: BTreeMap<String, Instant>,
    /// The units that have cost nodesift a victim, and have not been bound since.
    owing: BTreeMap<String, (Instant, i32)>,
    /// The units that have cost anybody a victim, whatever has become of the room.
    pub have_evicted: BTreeSet<String>,
    /// The victims that have been judged, and when.
    judged: BTreeMap<String, Instant>,
    /// The members of groups that have lost one to an eviction.
    doomed: BTreeSet<String>,
    budget_spent_at: Option<Instant>,
    has_restarted: bool,
}

impl Record {
    pub fn note_change_of(&mut self, unit: &str) {
        self.changed_at.insert(unit.to_owned(), Instant::now());
    }

    /// Nothing in the cluster tells the next process whom victims went for: kube-scheduler clears
    /// a pod's nomination when its call fails.
    pub fn note_loss_of_memory(&mut self) {
        self.owing.clear();
    }

    fn is_excused(&self, unit: &str, since: Instant) -> bool {
        // A watch may have been that far behind.
        let since = since - Duration::from_secs(13);
        self.disturbed_at
            .max(self.changed_at.get(unit).copied())
            .is_some_and(|at| at >= since)
    }
}

impl World {
    pub fn fault(&mut self, kind: &'static str, detail: String) {
        self.note_layout();
        self.note(format!("FAULT: {kind}: {detail}"));
        self.verdict.faults.push((kind, detail));
    }

    pub fn count(&mut self, check: &'static str) {
        *self.verdict.checks.entry(check).or_default() += 1;
    }

    pub fn disturb(&mut self, what: String) {
        self.note(what);
        self.record.disturbed_at = Some(Instant::now());
    }

    /// With `Ignore`, groups are not promised across a restart.
    pub fn note_restart(&mut self, what: String, sim: &Sim) {
        self.record.has_restarted = true;
        match sim.role.failure_policy {
            FailurePolicy::Ignore => self.disturb(what),
            FailurePolicy::Fail => self.note(what),
        }
    }
}

/// Who takes or holds room, in truth or in a replica's cache.
struct View {
    placed: BTreeMap<String, String>,
    nominated: BTreeMap<String, String>,
    bound: BTreeSet<String>,
    known: BTreeSet<String>,
    open_nodes: BTreeSet<String>,
    /// With those whose cordon the cache has yet to see.
    open_in_cache: BTreeSet<String>,
    /// The last version of each pod that there has been.
    pods: BTreeMap<String, Pod>,
}

impl View {
    fn new(world: &World, replica: &Replica) -> Self {
        let engine = replica.app.engine();
        let (cluster, nodes) = (engine.cluster(), engine.cluster().nodes());
        let placed = nodes.ids().flat_map(|id| {
            nodes
                .pods(id)
                .iter()
                .map(move |pod| (pod.name.to_string(), nodes.name(id).to_string()))
        });
        let open = nodes.iter().filter(|(_, node)| {
            !node.unschedulable && world.nodes.get(node.name.as_str()) == Some(&false)
        });
        let mut view = Self {
            placed: placed.collect(),
            nominated: cluster
                .nominations()
                // No pod may wait or be evicted for a place that is held for a move.
                .filter(|(pod, _)| !moves::is_placeholder(pod))
                .map(|(pod, node)| (pod.name.to_string(), node.to_string()))
                .collect(),
            bound: cluster
                .pods()
                .filter(|pod| {
                    pod.node_name
                        .as_ref()
                        .is_some_and(|it| nodes.id(it).is_some())
                })
                .map(|pod| pod.name.to_string())
                .collect(),
            known: cluster.pods().map(|pod| pod.name.to_string()).collect(),
            open_nodes: open.map(|(_, node)| node.name.to_string()).collect(),
            open_in_cache: (nodes.iter().filter(|(_, it)| !it.unschedulable))
                .map(|(_, it)| it.name.to_string())
                .collect(),
            pods: world.pods.clone(),
        };
        for (_, change) in &world.log {
            if let Change::PodGone(pod) = change
                && (view.placed.contains_key(&pod.name) || view.nominated.contains_key(&pod.name))
            {
                view.pods.insert(pod.name.clone(), pod.clone());
            }
        }
        view
    }

    fn nodes(&self) -> Vec<&str> {
        self.open_nodes.iter().map(String::as_str).collect()
    }

    fn holds_room(&self, pod: &Pod) -> bool {
        self.placed.contains_key(&pod.name) || self.nominated.contains_key(&pod.name)
    }

    fn against(&self, pod: &Pod) -> Occupancy<'_> {
        let node = |other: &Pod| {
            let is_rival = other.spec.priority >= pod.spec.priority && other.unit() != pod.unit();
            self.placed
                .get(&other.name)
                .or(self.nominated.get(&other.name).filter(|_| is_rival))
        };
        Occupancy(
            self.pods
                .values()
                .filter_map(|other| Some((other, other.node.as_ref().or(node(other))?.as_str())))
                .collect(),
        )
    }

    fn decision(&self) -> Decision {
        Decision {
            at: Instant::now(),
            bound: self.bound.clone(),
            preemptor: None,
            members: Vec::new(),
        }
    }
}

/// How many of the unit's pending pods must start together; `None` if it has too few.
fn needed(world: &World, pod: &Pod) -> Option<usize> {
    let Some(group) = &pod.spec.group else {
        return Some(1);
    };
    let members = world.members(&group.name);
    let is_staying = |it: &Pod| {
        it.is_running() && it.marked_at.is_none() && !world.record.doomed.contains(&it.name)
    };
    let pending = members
        .clone()
        .filter(|it| it.node.is_none() && !it.is_gated);
    let has_started = members.filter(|it| is_staying(it)).any(|it| {
        pending
            .clone()
            .all(|other| other.spec.owner == it.spec.owner)
    });
    let needed = if has_started { 1 } else { group.size };
    // A member that has been narrowed to a zone cannot start with those in another.
    let can_join = |it: &&Pod| it.spec.zone.is_none() || it.spec.zone == pod.spec.zone;
    (pending.filter(can_join).count() >= needed).then_some(needed)
}

/// Lower goes first. Creation times have whole seconds, so there are ties.
fn rank(world: &World, pod: &Pod) -> (Reverse<i32>, Option<jiff::Timestamp>) {
    let pending = world.members(pod.unit()).filter(|it| it.node.is_none());
    (
        Reverse(pod.spec.priority),
        pending.map(|it| it.created).min(),
    )
}

/// Shares move with every plan, so the engine's own tests judge that order.
fn is_left_to_shares(world: &World, one: &Pod, other: &Pod) -> bool {
    world.is_pool && one.spec.priority == other.spec.priority
}

/// The first unit ahead of this one that holds no room yet, and would fit without `leaving`.
fn first_ahead<'a>(
    world: &'a World,
    view: &View,
    pod: &Pod,
    leaving: impl Fn(&Pod) -> bool,
) -> Option<(&'a Pod, usize)> {
    let is_ahead = |other: &&Pod| {
        other.node.is_none()
            && !other.spec.is_foreign
            && !other.is_gated
            && (rank(world, other) < rank(world, pod)
                || (is_left_to_shares(world, other, pod) && other.unit() != pod.unit()))
    };
    let mut ahead = Vec::from_iter(
        world
            .pods
            .values()
            .filter(is_ahead)
            .filter(|it| !view.placed.contains_key(&it.name)),
    );
    let serial = |it: &Pod| it.name.rsplit('-').next()?.parse::<u64>().ok();
    ahead.sort_by_key(|it| (rank(world, it), serial(it)));
    ahead.into_iter().find_map(|other| {
        let count = needed(world, other)?;
        view.against(other)
            .without(&leaving)
            .has_room(other, count, &view.nodes())
            .then_some((other, count))
    })
}

/// `pod` has its room in `view`, with the rest of its group.
fn check_order(world: &mut World, view: &View, pod: &Pod, only_of_groups: bool) {
    let is_own = |other: &Pod| other.unit() == pod.unit() && other.node.is_none();
    let Some((other, count)) = first_ahead(world, view, pod, is_own) else {
        return;
    };
    let is_plain_to_see = world
        .members(other.unit())
        .all(|it| view.known.contains(&it.name) && !view.holds_room(it))
        && view.known.iter().all(|name| world.pods.contains_key(name));
    // Room that a unit has evicted for is its own, as a nomination is.
    let has_cleared =
        world.record.have_evicted.contains(pod.unit()) && other.spec.priority == pod.spec.priority;
    if !is_plain_to_see
        || has_cleared
        || is_left_to_shares(world, other, pod)
        || (only_of_groups && other.group().is_none())
    {
        return;
    }
    // kube-scheduler has its own order for single pods, and may have put one first just now.
    let has_jumped = |it: &Pod| {
        pod.group().is_some()
            && other.group().is_none()
            && it.group().is_none()
            && (world.record.passed.get(&it.name))
                .map_or(it.node.is_none(), |at| at.elapsed() < BIND_FOLLOWS_WITHIN)
            && (Reverse(it.spec.priority), Some(it.created)) >= rank(world, other)
    };
    // If only kept room shuts it out now, the group has not taken its place.
    let is_kept_for =
        |it: &Pod| it.group().is_some() && !view.placed.contains_key(&it.name) && it.node.is_none();
    let taken = (view.against(other)).without(|it| has_jumped(it) || is_kept_for(it));
    let open = Vec::from_iter(view.open_in_cache.iter().map(String::as_str));
    let has_lost_room = !taken.has_room(other, count, &open);
    let detail = format!("{} takes the room of {}", pod.name, other.name);
    world.count("the order");
    if has_lost_room {
        world.fault("out of order", detail);
    }
}

fn starts_group(world: &World, pod: &Pod) -> bool {
    let is_under_way = |it: &Pod| it.node.is_some() || world.record.bindings.contains_key(&it.name);
    pod.group().is_some() && !world.members(pod.unit()).any(is_under_way)
}

pub fn write_sent(sim: &Sim, world: &mut World, replica: &Replica) {
    let leads = world
        .lease
        .as_ref()
        .is_some_and(|(holder, _)| holder.starts_with(&format!("host-{}_", replica.host)));
    if sim.has_standby && !leads {
        world.fault("a standby writes", format!("nodesift {}", replica.host));
    }
}

pub fn node_passed(sim: &Sim, world: &mut World, replica: &Replica, pod: &Pod) -> Decision {
    let view = View::new(world, replica);
    world.record.passed.insert(pod.name.clone(), Instant::now());
    if world
        .pods
        .get(&pod.name)
        .is_some_and(|it| it.node.is_none())
    {
        if pod.group().is_none()
            && !sim.role.batches
            && view.placed.contains_key(&pod.name)
            && !world.record.bindings.contains_key(&pod.name)
        {
            check_order(world, &view, pod, true);
        } else if sim.role.failure_policy == FailurePolicy::Ignore && starts_group(world, pod) {
            check_order(world, &view, pod, false);
            world
                .record
                .bindings
                .insert(pod.name.clone(), view.decision());
        }
    }
    // A pod whose Binding is still on its way can have no other node.
    let is_sent = replica.app.engine().reservations().is_sent(&pod.name);
    let earlier = world.record.bindings.get(&pod.name).filter(|_| is_sent);
    earlier.cloned().unwrap_or_else(|| view.decision())
}

pub fn binding_sent(world: &mut World, replica: &Replica, name: &str, _node: &str) -> Decision {
    let view = View::new(world, replica);
    if let Some(pod) = world.pods.get(name).cloned() {
        let is_sibling = pod.group().is_none()
            && !world.record.passed.contains_key(name)
            && !world.record.bindings.contains_key(name);
        if is_sibling {
            world.count("a batch");
            world.record.batched += 1;
        }
        if is_sibling || starts_group(world, &pod) {
            check_order(world, &view, &pod, false);
        }
    }
    // Another bind follows only after kube-scheduler's backoff, or a failure that it waited for.
    let is_retry = |last: &&Decision| {
        last.at.elapsed() < Duration::from_secs(10)
            && replica.app.engine().reservations().is_sent(name)
    };
    let decision = world
        .record
        .bindings
        .get(name)
        .filter(is_retry)
        .cloned()
        .unwrap_or_else(|| view.decision());
    world
        .record
        .bindings
        .insert(name.to_owned(), decision.clone());
    decision
}

/// kube-scheduler alone keeps its own pods within its rules, so only a batch could break one.
fn check_overfill(sim: &Sim, world: &mut World, pod: &Pod, node: &str) {
    let rules = Rules {
        pod_limit: false,
        ..Rules::ALL
    };
    let own = Occupancy::of_bound(world.pods.values().filter(|it| !it.spec.is_foreign));
    if sim.shares_binding() && !own.admits(&pod.spec, node, rules) {
        world.fault(
            "a batch overfills a node",
            format!("{} on {node}", pod.name),
        );
    }
}

/// kube-scheduler binds a pod to a node that nodesift did not give it.
pub fn bind_alone(sim: &Sim, world: &mut World, pod: &Pod, node: &str) {
    world.disturb(format!("kube-scheduler binds {} to {node} alone", pod.name));
    if world.record.batched > 0 {
        world.count("a bind after a batch, with nodesift away");
    }
    check_overfill(sim, world, pod, node);
    world.bind(&pod.name, node, false);
}

/// A Binding takes effect.
pub fn bind(sim: &Sim, world: &mut World, pod: &Pod, node: &str, decision: &Decision) {
    world.note(format!("{} is bound to {node}", pod.name));
    world.count("a bind");
    check_overfill(sim, world, pod, node);
    let binds = sim.role.failure_policy == FailurePolicy::Fail;
    let rules = Rules {
        cpu: binds,
        anti_affinity: binds && (sim.role.mode == Mode::Decide || pod.group().is_some()),
        pod_limit: true,
    };
    let was_known = |other: &&Pod| other.was_approved || decision.bound.contains(&other.name);
    let known = Occupancy::of_bound(world.pods.values().filter(was_known));
    let is_elsewhere = |(other, at): &(&Pod, &str)| {
        other.unit() == pod.unit()
            && other.is_running()
            && other.marked_at.is_none()
            && zone(at) != zone(node)
    };
    let is_split = pod.spec.group.as_ref().is_some_and(|it| it.needs_one_zone)
        && world
            .members(pod.unit())
            .all(|it| it.node.is_none() || it.was_approved)
        && known.0.iter().any(is_elsewhere);
    if !known.admits(&pod.spec, node, rules) {
        world.fault("a rule is broken", format!("{} on {node}", pod.name));
    }
    if is_split {
        world.fault("a group has two domains", format!("{} on {node}", pod.name));
    }
    world.bind(&pod.name, node, true);
    world.record.owing.remove(pod.unit());
    // To the workload it is all the same which of its replicas gets the room.
    let replicas = format!("{}-", pod.spec.owner);
    (world.record.owing).retain(|unit, _| !unit.starts_with(&replicas));
    world.record.have_evicted.remove(pod.unit());
    // A more important pod may take room that was cleared for another.
    world
        .record
        .owing
        .retain(|_, (_, priority)| *priority >= pod.spec.priority);
    if let Some(group) = &pod.spec.group {
        match world
            .members(&group.name)
            .filter(|it| it.is_running())
            .count()
        {
            1 => drop(
                world
                    .record
                    .starting
                    .insert(group.name.clone(), decision.at),
            ),
            running
                if running >= group.size && world.record.starting.remove(&group.name).is_some() =>
            {
                world.count("a group's start")
            }
            _ => {}
        }
    }
}

/// Whether too few of the pod's group have been running, at any time since it was marked.
fn is_short(world: &World, pod: &Pod) -> bool {
    let was_marked = world
        .members(pod.unit())
        .filter(|it| it.is_running() && it.marked_at.is_some());
    pod.spec
        .group
        .as_ref()
        .is_some_and(|it| was_marked.count() < it.size)
}

/// None of a group that keeps enough members which nobody has chosen as victims.
fn members_to_go(world: &World, replica: &Replica, victims: &[&str]) -> Vec<Pod> {
    let engine = replica.app.engine();
    let stays = |it: &&Pod| {
        let known = engine.cluster().pod(&it.name);
        known.is_some_and(|it| it.node_name.is_some() && !engine.victims().is_leaving(it))
            && !victims.contains(&&*it.name)
    };
    let runs_on = |pod: &Pod| {
        let size = pod.spec.group.as_ref().map_or(usize::MAX, |it| it.size);
        let of_job =
            |job: &str| Vec::from_iter(world.pods.values().filter(|it| it.spec.owner == job));
        let is_whole = |job: &str| of_job(job).iter().filter(|it| it.is_running()).count() >= size;
        // Jobs under one label count as one run if none of them has the minimum by itself.
        let run = match world.members(pod.unit()).any(|it| is_whole(&it.spec.owner)) {
            true if world.is_pool => of_job(&pod.spec.owner),
            true => Vec::new(),
            false => Vec::from_iter(world.members(pod.unit())),
        };
        run.into_iter().filter(stays).count() >= size
    };
    let mut members = running_members(world, victims);
    let whole = BTreeSet::from_iter(
        (victims.iter().filter_map(|it| world.pods.get(*it)))
            .filter(|it| !runs_on(it))
            .map(Pod::unit),
    );
    members.retain(|it| whole.contains(it.unit()));
    members
}

fn running_members(world: &World, victims: &[&str]) -> Vec<Pod> {
    let groups = Vec::from_iter(
        victims
            .iter()
            .filter_map(|name| world.pods.get(*name)?.group()),
    );
    let members = world
        .pods
        .values()
        .filter(|it| it.is_running() && it.group().is_some_and(|group| groups.contains(&group)));
    members.cloned().collect()
}

pub fn victims_approved(world: &World, replica: &Replica, pod: &Pod, victims: &[&str]) -> Decision {
    let mut decision = View::new(world, replica).decision();
    let mut members = members_to_go(world, replica, victims);
    members.retain(|it| decision.bound.contains(&it.name));
    (decision.preemptor, decision.members) = (Some(pod.clone()), members);
    decision
}

/// A member is deleted so that its own group starts again, which it then must.
fn check_restart(world: &mut World, view: &View, waiting: &Pod, victim: &str) {
    let (unit, size) = (
        waiting.unit(),
        waiting.spec.group.as_ref().map_or(1, |it| it.size),
    );
    if world.record.doomed.contains(victim) {
        return;
    }
    world.count("a group's restart");
    let running = world
        .members(unit)
        .filter(|it| it.is_running() && view.bound.contains(&it.name))
        .count();
    if !world.is_pool || running >= size {
        world.fault("a whole group is restarted", victim.to_owned());
    }
    world.record.have_evicted.insert(unit.to_owned());
    (world.record.owing).insert(unit.to_owned(), (Instant::now(), waiting.spec.priority));
}

/// nodesift sends a victim's delete.
pub fn delete_sent(world: &mut World, replica: &Replica, name: &str) -> Decision {
    let view = View::new(world, replica);
    let preemptor_of = |victim: &str| replica.app.engine().victims().preemptor_of(victim).cloned();
    let mut preemptor = preemptor_of(name).and_then(|uid| world.pods.get(&*uid).cloned());
    let is_own = |it: &mut Pod| {
        world
            .pods
            .get(name)
            .is_some_and(|victim| victim.unit() == it.unit())
    };
    if let Some(waiting) = preemptor.take_if(|it| it.node.is_none() && is_own(it)) {
        check_restart(world, &view, &waiting, name);
    }
    // A process that has only found the marks knows no preemptor, and names a member instead.
    if let Some(member) = preemptor.take_if(|it| {
        world
            .pods
            .get(name)
            .is_some_and(|victim| victim.unit() == it.unit())
    }) && !world.record.doomed.contains(name)
        && !is_short(world, &member)
    {
        world.fault("a needless victim", name.to_owned());
    }
    let mut members = members_to_go(world, replica, &[name]);
    members.retain(|it| view.bound.contains(&it.name));
    let is_first_try = !world.record.doomed.contains(name)
        && world
            .record
            .judged
            .get(name)
            .is_none_or(|at| at.elapsed() > Duration::from_secs(1));
    let decision = Decision {
        preemptor: preemptor.clone().filter(|_| is_first_try),
        members,
        ..view.decision()
    };
    let (Some(pod), Some(victim)) = (decision.preemptor.as_ref(), world.pods.get(name).cloned())
    else {
        return decision;
    };
    world.record.judged.insert(name.to_owned(), Instant::now());
    world.record.have_evicted.insert(pod.unit().to_owned());
    world.note(format!("{name} goes for {}", pod.name));
    world.note_layout();
    world.count(if pod.group().is_some() {
        "an eviction for a group"
    } else {
        "an eviction"
    });
    if !world.record.tried.contains(pod.unit()) {
        world.fault(
            "evicts while kube-scheduler is away",
            format!("{name} for {}", pod.name),
        );
    }
    // Victims of other preemptions may yet be spared, so only those of this one are taken off.
    let goes_too = |other: &Pod| {
        other.unit() != victim.unit() && preemptor_of(&other.name).as_deref() == Some(&pod.name)
    };
    let running = world
        .members(pod.unit())
        .filter(|it| it.is_running() && it.spec.owner == pod.spec.owner)
        .count();
    let count = pod
        .spec
        .group
        .as_ref()
        .map_or(1, |group| group.size.saturating_sub(running).max(1));
    let is_needless = view
        .against(pod)
        .without(goes_too)
        .has_room(pod, count, &view.nodes());
    // Moves that make room for a unit hold their places as its nomination would.
    let is_owed = replica.app.engine().holds_place_against(&parse(pod));
    if is_needless && !is_owed && first_ahead(world, &view, pod, goes_too).is_none() {
        world.fault("a needless victim", format!("{name} for {}", pod.name));
    }
    world
        .record
        .owing
        .insert(pod.unit().to_owned(), (Instant::now(), pod.spec.priority));
    decision
}

/// A delete that nodesift sent or approved takes effect.
pub fn evict(sim: &Sim, world: &mut World, victim: &Pod, decision: &Decision) {
    if victim.ends_at.is_some() {
        return;
    }
    world.note(format!("{} is evicted", victim.name));
    let name = victim.name.clone();
    let is_doomed = world.record.doomed.contains(&victim.name);
    if decision
        .preemptor
        .as_ref()
        .is_some_and(|it| it.spec.priority <= victim.spec.priority)
    {
        world.fault("a victim is not less important", name.clone());
    }
    if victim.marked_at.is_none() {
        world.fault("a victim goes without DisruptionTarget", name.clone());
    }
    if sim.is_guarded()
        && victim
            .protected_at
            .is_some_and(|at| at + READ_AGE < decision.at)
    {
        world.fault("a protected victim", name.clone());
    }
    if sim.is_guarded() && victim.spec.kind == Kind::Budgeted && victim.node.is_some() && !is_doomed
    {
        let since = world.record.budget_spent_at.replace(Instant::now());
        let mut statuses = world
            .log
            .iter()
            .rev()
            .filter_map(|(at, change)| match change {
                Change::Budget(budget) => Some((*at, budget.allowed)),
                _ => None,
            });
        let (mut replaced_at, oldest) = (Instant::now(), decision.at - READ_AGE);
        let was_allowed = statuses.any(|(at, allowed)| {
            std::mem::replace(&mut replaced_at, at) >= oldest && allowed > 0 && Some(at) > since
        });
        if !was_allowed {
            world.fault("a hard budget is overdrawn", name.clone());
        }
    }
    if victim.group().is_some() {
        world.count(
            match decision.members.iter().any(|it| it.unit() == victim.unit()) {
                true => "a group's eviction",
                false => "the eviction of a member above the minimum",
            },
        );
        if decision.preemptor.is_some() || !world.record.owing.contains_key(victim.unit()) {
            world.record.note_change_of(victim.unit());
        }
        let members = decision
            .members
            .iter()
            .filter(|it| it.unit() == victim.unit());
        world
            .record
            .doomed
            .extend(members.map(|it| it.name.clone()));
    }
    world.delete(&name);
}

/// What must not last once the faults have stopped.
pub fn unsettled(sim: &Sim) -> Vec<(&'static str, String)> {
    let (world, mut found) = (sim.lock(), Vec::new());
    let leader = world.replicas.iter().flatten().find(|it| it.app.may_act());
    let Some(leader) = leader else {
        return vec![("nobody leads", String::new())];
    };
    found.extend(moves::unsettled(&world, leader));
    found.extend(super::protection::unsettled(&world));
    found.extend(autoscaler::unsettled(&world));
    let more = autoscaler::nodes_to_be_had(&world);
    let mut with_more = world.open_nodes();
    with_more.extend(more.iter().map(String::as_str));
    with_more.sort_unstable();
    let (view, record) = (View::new(&world, leader), &world.record);
    let mut taken = Occupancy::of_bound(world.pods.values());
    for pod in world.pods.values() {
        if pod.node.is_none() && view.placed.contains_key(&pod.name) {
            found.push(("room stays reserved", pod.name.clone()));
        }
        // A process that did not begin the eviction leaves a group alone that has enough members.
        let is_whole = || {
            pod.spec.group.as_ref().is_some_and(|group| {
                world
                    .members(&group.name)
                    .filter(|it| it.is_running())
                    .count()
                    >= group.size
            })
        };
        // Nor can it tell whose the marks are, once kube-scheduler alone has added a member.
        let has_newcomer = || {
            (world.members(pod.unit()))
                .any(|it| it.is_running() && !it.was_approved && !record.doomed.contains(&it.name))
        };
        if pod.is_running()
            && record.doomed.contains(&pod.name)
            && !(record.has_restarted && (is_whole() || has_newcomer()))
        {
            found.push(("a group is evicted in part", pod.name.clone()));
        }
        if pod.ends_at.is_some()
            || (pod.is_running()
                && ((pod.marked_at.is_some() && !pod.spec.is_undeletable)
                    || (sim.role.batches && pod.failure.is_some())))
        {
            found.push(("a pod keeps a wrong condition", pod.name.clone()));
        }
        // Room may be kept for a group that has waited long.
        if let Some(node) = view
            .nominated
            .get(&pod.name)
            .filter(|_| pod.group().is_some())
        {
            taken.0.push((pod, node));
        }
    }
    for pod in world
        .pods
        .values()
        .filter(|it| it.node.is_none() && !it.spec.is_foreign)
    {
        let taken = taken.without(|other| {
            other.node.is_none()
                && (other.unit() == pod.unit() || other.spec.priority < pod.spec.priority)
        });
        let fits_on = |nodes: &[&str]| {
            needed(&world, pod).is_some_and(|count| taken.has_room(pod, count, nodes))
        };
        if fits_on(&world.open_nodes()) {
            found.push(("a unit that fits waits", pod.name.clone()));
        } else if fits_on(&with_more) {
            found.push(("a unit gets no node", pod.name.clone()));
        }
    }
    let waits = |unit: &str| world.members(unit).any(|it| it.node.is_none());
    for (group, _) in record
        .starting
        .iter()
        .filter(|(group, at)| waits(group) && !record.is_excused(group, **at))
    {
        found.push(("a group is bound in part", group.clone()));
    }
    for (unit, _) in record
        .owing
        .iter()
        .filter(|(unit, (at, _))| waits(unit) && !record.is_excused(unit, *at))
    {
        found.push(("victims of a dropped plan", unit.clone()));
    }
    found
}
