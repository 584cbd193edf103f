//! The invariants of the marks that keep autoscalers from evicting a pod.

use super::objects::{Kind, Pod};
use super::world::World;

pub const CHECKS: [&str; 3] = [
    "a mark's removal",
    "a member's mark",
    "a limited pod's mark",
];

fn is_member(pod: &Pod) -> bool {
    pod.group().is_some() && !pod.spec.is_foreign
}

/// Returns words for the trace.
pub fn write_sent(world: &mut World, name: &str, is_set: bool) -> String {
    if let Some(pod) = world.pods.get(name).cloned() {
        let is_limited = pod.spec.kind == Kind::Limited && !pod.spec.is_foreign;
        match (is_set, is_member(&pod)) {
            (false, true) => world.fault("a member loses its marks", pod.name),
            (false, false) => world.count(CHECKS[0]),
            (true, true) => world.count(CHECKS[1]),
            (true, false) if is_limited => world.count(CHECKS[2]),
            // Kept room refuses any pod, and those get nodes too.
            (true, false) if world.scaling.is_some() && !pod.spec.is_foreign => {}
            (true, false) => world.fault("a pod is marked for no reason", pod.name),
        }
    }
    format!("pinned: {is_set}")
}

/// What must not last once the faults have stopped.
pub fn unsettled(world: &World) -> impl Iterator<Item = (&'static str, String)> {
    let members = world
        .pods
        .values()
        .filter(|it| it.is_running() && is_member(it));
    (members.filter(|it| !it.is_pinned)).map(|it| ("a member has no marks", it.name.clone()))
}
