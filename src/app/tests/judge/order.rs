//! No unit may take the room of one that is ahead of it.

use std::cmp::Reverse;
use std::time::Duration;

use super::view::View;
use crate::app::tests::objects::Pod;
use crate::app::tests::world::World;

const BIND_FOLLOWS_WITHIN: Duration = Duration::from_millis(100);

/// How many of the unit's pending pods must start together; `None` if it has too few.
pub fn needed(world: &World, pod: &Pod) -> Option<usize> {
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
pub fn first_ahead<'a>(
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
pub fn check_order(world: &mut World, view: &View, pod: &Pod, only_of_groups: bool) {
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
