use lab::{node, pod};

use super::*;

const GPU: &str = "example.com/gpu";

#[test]
fn limits_are_capped_and_a_request_stands_in_for_a_missing_one() {
    let mut world = World::new(json!({"LimitOvercommit": {}}), ["a", "b", "c"].map(node));
    world.put(pod("limited").request("cpu", "0").limit("cpu", "6").on("a"));
    world.put(pod("unlimited").request("memory", "10Gi").on("b"));
    let sized = |cpu, memory| {
        pod("new")
            .request("cpu", "0")
            .request("memory", "0")
            .limit("cpu", cpu)
            .limit("memory", memory)
    };
    assert_eq!(world.passing(&sized("2", "10Gi")), "a b c");
    assert_eq!(world.passing(&sized("2001m", "10Gi")), "b c");
    assert_eq!(world.passing(&sized("2", "10241Mi")), "a c");
    assert_eq!(world.scores(&sized("2", "5Gi")), [38, 50, 75]);
    assert_eq!(
        world.why(&sized("3", "1Gi"), "a"),
        "node(s) would exceed the cap on cpu limits: the pod's limit is 3 cpu, but only 2 is left before the node's limits reach 200% of allocatable"
    );
    world.put(pod("exempt").limit("cpu", "99").on("a"));
    assert_eq!(
        world.passing(&pod("small").request("memory", "1Gi")),
        "a b c"
    );
}

#[test]
fn each_resource_is_packed_or_spread_by_its_own_strategy() {
    let resources = json!([
        {"name": GPU, "strategy": "MostAllocated", "weight": 3},
        {"name": "cpu", "strategy": "LeastAllocated"},
    ]);
    let nodes = [
        node("a").allocatable(GPU, "4"),
        node("b").allocatable(GPU, "4"),
        node("c"),
    ];
    let mut world = World::new(json!({"ResourcePacking": {"resources": resources}}), nodes);
    world.put(pod("running").request(GPU, "2").request("cpu", "2").on("a"));
    // On a: 3/4 of the GPUs taken, three times, and 1/4 of the cpu left.
    assert_eq!(
        world.scores(&pod("new").request(GPU, "1").request("cpu", "1")),
        [63, 38, 19]
    );
    assert_eq!(world.scores(&pod("new").request("cpu", "1")), [25, 75, 75]);
}

#[test]
fn a_scarce_resource_keeps_off_only_the_pods_that_need_none() {
    let nodes = [
        node("gpu").allocatable(GPU, "4"),
        node("plain"),
        node("spent").allocatable(GPU, "0"),
    ];
    let mut world = World::new(json!({"ResourcePacking": {"scarce": [GPU]}}), nodes);
    assert_eq!(world.passing(&pod("web")), "plain spent");
    assert_eq!(world.scores(&pod("web")), [0, 100, 100]);
    assert!(
        world
            .why(&pod("web"), "gpu")
            .ends_with("does not need: has example.com/gpu")
    );
    assert_eq!(world.passing(&pod("trainer").request(GPU, "1")), "gpu");
}
