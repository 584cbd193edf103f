//! Letting another scheduler go first for the last room of a node.

use super::*;

const NO_WAIT: Duration = Duration::ZERO;

fn packing(nodes: &[&str]) -> World {
    let profile = lab::profile_with(&json!({"LeastFragmentation": {}}));
    let config = json!({"mode": "decide", "batch": true, "profiles": [profile]});
    World::new(config, nodes)
}

fn foreign(name: &str, count: u32) -> lab::Pod {
    cpus(name, count).with(json!({"spec": {"schedulerName": "other"}}))
}

impl World {
    fn waits(&mut self, pod: &lab::Pod, waited: Duration) -> bool {
        (self.engine).lets_others_go_first(&parse(pod), &["a"], waited, self.now)
    }
}

#[test]
fn a_pod_waits_only_while_a_foreign_pod_could_take_its_room() {
    let mut world = packing(&["a"]);
    world.apply(foreign("theirs", 2));
    assert!(!world.waits(&cpus("beside-it", 2), NO_WAIT));
    assert!(world.waits(&cpus("instead-of-it", 3), NO_WAIT));
    assert!(!world.waits(&cpus("fits-nowhere", 5), NO_WAIT));

    world.apply(foreign("theirs", 2).on("a"));
    assert!(!world.waits(&cpus("last", 2), NO_WAIT));
    assert!(world.engine.foreign.by_spec.is_empty());
}

#[test]
fn foreign_pods_that_cannot_go_there_cost_no_wait() {
    let mut world = packing(&["a"]);
    world.apply(foreign("large", 5));
    world.apply(foreign("elsewhere", 4).with(json!({"spec": {"nodeSelector": {"pool": "b"}}})));
    world.apply(foreign("gated", 4).with(json!({"spec": {"schedulingGates": [{"name": "a/b"}]}})));
    world.apply(foreign("deleted", 4));
    world.delete("deleted");
    world.apply(cpus("own", 4));
    assert!(!world.waits(&cpus("ours", 4), NO_WAIT));
}

#[test]
fn room_that_is_freed_is_contested_by_a_foreign_pod_that_was_unschedulable() {
    let mut world = packing(&["a"]);
    world.apply(cpus("running", 3).on("a"));
    world.apply(marked(&foreign("theirs", 4)));
    assert!(!world.waits(&cpus("ours", 1), NO_WAIT));
    world.delete("running");
    assert!(world.waits(&cpus("ours", 1), NO_WAIT));
}

#[test]
fn a_scheduler_that_places_nothing_is_waited_for_once() {
    let mut world = packing(&["a"]);
    let (ours, long) = (cpus("ours", 3), Duration::from_millis(400));
    (0..3).for_each(|index| world.apply(foreign(&format!("theirs-{index}"), 2)));
    assert!(world.waits(&ours, NO_WAIT));
    assert!(!world.waits(&ours, long));
    assert!(!world.waits(&ours, NO_WAIT));

    // It is back. While it is binding, a wait that runs out does not end the next.
    world.apply(node("b"));
    world.apply(foreign("theirs-0", 2).on("b"));
    assert!(!world.waits(&ours, long));
    assert!(world.waits(&ours, NO_WAIT));
}

#[test]
fn stuck_pods_cost_one_wait_however_many_they_are_and_whatever_their_scheduler_does() {
    let mut world = packing(&["a", "b"]);
    let stuck =
        |index: u32| foreign(&format!("stuck-{index}"), 2).request("memory", &format!("{index}Mi"));
    let ours = cpus("ours", 3);
    (1..20).for_each(|index| world.apply(stuck(index)));
    (0..3).for_each(|_| assert!(world.waits(&ours, NO_WAIT)));
    world.apply(foreign("unrelated", 1));
    world.apply(foreign("unrelated", 1).on("b"));
    assert!(!world.waits(&ours, Duration::from_millis(400)));

    let failed = |message: &str| {
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        stuck(1).with(json!({"status": {"conditions": [condition]}}))
    };
    world.apply(failed("2 of 3 members fit"));
    assert!(!world.waits(&ours, NO_WAIT));
    world.now += Duration::from_mins(1);
    world.apply(failed("1 of 3 members fit"));
    assert!(world.waits(&ours, NO_WAIT));
}

#[test]
fn a_batch_ends_before_the_room_that_a_foreign_pod_may_take() {
    let mut world = packing(&["a"]);
    let small = |name: &str| pod(name).request("cpu", "500m");
    world.apply(foreign("theirs", 2));
    (0..8).for_each(|index| world.apply(small(&format!("s{index}"))));
    assert_eq!(world.filter(&small("s0"), &["a"]), ["a"]);
    let first = parse(&small("s0"));
    let mut batch = (world.engine.start_batch(&first, &["a"], world.now)).unwrap();
    while !matches!(
        world.engine.step_batch(&mut batch, world.now),
        BatchStep::Done
    ) {}
    assert_eq!(world.engine.reservations().count(), 4);
}
