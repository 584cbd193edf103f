//! The bounds of the record of decisions.

use super::*;
use crate::engine::history::{Decision, Outcome};

fn history(world: &World, name: &str) -> Vec<Decision> {
    world.engine.history().of("default", name, None)
}

#[test]
fn only_the_latest_pods_are_kept() {
    for (limit, expected) in [(0, [0, 0, 0]), (2, [0, 1, 1])] {
        let mut world = World::deciding(&["a"]);
        world.engine.limit_history(limit);
        let names = ["one", "two", "three"];
        for name in names {
            world.filter(&pod(name), &["a"]);
            world.apply(pod(name).on("a"));
            world.apply(pod(name).on("a"));
        }
        assert_eq!(names.map(|name| history(&world, name).len()), expected);
    }
}

#[test]
fn a_pod_that_changes_after_it_has_finished_is_not_placed_again() {
    let mut world = World::deciding(&["a"]);
    world.filter(&pod("job"), &["a"]);
    for phase in ["Running", "Succeeded", "Succeeded"] {
        world.apply(pod("job").on("a").with(json!({"status": {"phase": phase}})));
    }
    assert_eq!(history(&world, "job").len(), 1);
}

#[test]
fn a_long_wait_keeps_its_start_and_its_end() {
    let (mut world, large) = (World::deciding(&["a"]), pod("large").request("cpu", "5"));
    let began = world.now;
    for round in 0..40 {
        world.filter(&large, &[["a", "unknown"][round / 2 % 2]]);
        world.wait(1);
    }
    world.apply(large.on("a"));
    let all = history(&world, "large");
    assert_eq!(
        (all.len(), all[0].at, all[0].reason.as_str()),
        (8, began, "Insufficient cpu")
    );
    assert!(matches!(all[0].outcome, Outcome::Waited { last_at, .. } if last_at > began));
    assert_eq!(
        all[7].reason,
        "it was bound although this nodesift had approved no node for it"
    );
}
