use lab::{node, pod};

use super::*;

fn world() -> World {
    World::new(json!({"LoadAware": {}}), ["a", "b", "c"].map(node))
}

/// Its estimate is 850m, or 21.25% of a node.
fn one_cpu(name: &str) -> lab::Pod {
    pod(name).request("cpu", "1")
}

#[test]
fn the_threshold_is_on_the_load_with_the_pod_added() {
    let mut world = world();
    world.sample(Measure::Cpu, &[("a", 0.4375), ("b", 0.44), ("c", 0.0)]);
    world.sample(Measure::Memory, &[("a", 0.1), ("b", 0.1), ("c", 0.94)]);
    assert_eq!(world.passing(&one_cpu("new")), "a");
    assert_eq!(
        world.why(&one_cpu("new"), "b"),
        "node(s) would be past the cpu load threshold: 44% measured, 0% for new pods and 21% for this one; the threshold is 65%"
    );
    assert_eq!(world.passing(&one_cpu("new").limit("cpu", "2")), "");
}

#[test]
fn new_pods_count_until_a_sample_can_show_them() {
    let mut world = world();
    let samples = [("a", 0.0), ("b", 0.9), ("c", 0.9)];
    world.sample(Measure::Cpu, &samples);
    let bound = ["1", "2", "3", "4"].map(|name| world.bind(&one_cpu(name), "a"));
    assert_eq!(bound, [true, true, true, false]);
    world.wait(59);
    world.sample(Measure::Cpu, &samples);
    assert_eq!(world.passing(&one_cpu("4")), "");
    world.wait(2);
    assert_eq!(world.passing(&one_cpu("4")), "");
    world.sample(Measure::Cpu, &samples);
    assert_eq!(world.passing(&one_cpu("4")), "a");
}

#[test]
fn missing_and_stale_figures_neither_reject_nor_attract() {
    let mut world = world();
    assert_eq!(world.passing(&one_cpu("new")), "a b c");
    world.sample(Measure::Cpu, &[("a", 0.7), ("b", 0.0)]);
    assert_eq!(world.scores(&one_cpu("new")), [9, 79, 0]);
    world.sample(Measure::Memory, &[("a", 0.5)]);
    assert_eq!(world.scores(&one_cpu("new")), [29, 0, 0]);
    world.wait(179);
    assert_eq!(world.passing(&one_cpu("new")), "b c");
    world.wait(1);
    assert_eq!(world.passing(&one_cpu("new")), "a b c");
    assert_eq!(world.scores(&one_cpu("new")), [0, 0, 0]);
}

#[test]
fn only_an_estimate_can_be_evicted() {
    let mut world = world();
    world.put(created(one_cpu("recent"), 0).on("a"));
    world.put(created(one_cpu("old"), -600).on("a"));
    world.put(created(one_cpu("hopeless"), 0).on("b"));
    world.sample(Measure::Cpu, &[("a", 0.3), ("b", 0.6), ("c", 0.6)]);
    assert_eq!(world.victims(&ranked(one_cpu("urgent"), 10)), "recent");
}

#[test]
fn a_threshold_of_zero_only_scores() {
    let mut world = World::new(
        json!({"LoadAware": {"thresholds": {"cpu": 0}}}),
        ["a", "b"].map(node),
    );
    world.sample(Measure::Cpu, &[("a", 1.0), ("b", 0.7)]);
    assert_eq!(world.passing(&one_cpu("new")), "a b");
    assert_eq!(world.scores(&one_cpu("new")), [0, 9]);
}
