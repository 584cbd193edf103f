//! Judging an eviction, from the choice of a victim until its delete takes effect.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

use super::Decision;
use super::order::first_ahead;
use super::view::View;
use crate::app::tests::objects::{Kind, Pod, parse};
use crate::app::tests::replica::Replica;
use crate::app::tests::world::{Change, Sim, World};

/// How old the reads before an eviction may be.
const READ_AGE: Duration = Duration::from_secs(7);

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
