use lab::{ZONE, node, pod};

use super::*;

fn web(name: &str) -> lab::Pod {
    pod(name).label("app", "web")
}

fn two_in_a_zone() -> World {
    let rule = json!({"selector": {"matchLabels": {"app": "web"}}, "topologyKey": ZONE, "max": 2});
    let zoned =
        [("a1", "a"), ("a2", "a"), ("b1", "b")].map(|(name, zone)| node(name).label(ZONE, zone));
    World::new(
        json!({"PodLimit": {"rules": [rule]}}),
        zoned.into_iter().chain([node("zoneless")]),
    )
}

#[test]
fn a_pod_limit_counts_matching_pods_of_the_namespace_in_the_domain() {
    let mut world = two_in_a_zone();
    world.put(web("first").on("a1"));
    world.put(web("foreign").namespace("other").on("a1"));
    world.put(pod("unlike").on("a1"));
    assert!(world.bind(&web("second"), "a2"));
    assert_eq!(world.passing(&web("third")), "b1 zoneless");
    assert_eq!(
        world.why(&web("third"), "a1"),
        "node(s) had reached the pod limit for their topology.kubernetes.io/zone: topology.kubernetes.io/zone=a already has 2 pods with app=web; the limit is 2"
    );
    for free in [pod("db"), web("third").namespace("other")] {
        assert_eq!(world.passing(&free), "a1 a2 b1 zoneless");
    }
}

#[test]
fn a_pod_limit_may_count_each_workload_by_itself_over_all_its_revisions() {
    let rules = json!({"PodLimit": {"rules": [{"perWorkload": true, "max": 1}]}});
    let mut world = World::new(rules, ["a", "b", "c"].map(node));
    world.put(replica("old", "web", 1).on("a"));
    world.put(replica("other", "api", 1).on("c"));
    assert!(world.bind(&replica("first", "web", 2), "b"));
    let second = replica("second", "web", 2);
    assert_eq!(world.passing(&second), "c");
    assert!(
        world
            .why(&second, "a")
            .ends_with("already has 1 pods of Deployment default/web; the limit is 1")
    );
    assert_eq!(world.passing(&replica("second", "api", 1)), "a b");
    assert_eq!(world.passing(&pod("bare")), "a b c");
    assert_eq!(
        world.victims(&ranked(
            second.with(json!({"spec": {"nodeSelector": {lab::HOSTNAME: "a"}}})),
            9
        )),
        "old"
    );
}

#[test]
fn a_nominated_pod_keeps_its_place_in_the_whole_domain() {
    let mut world = two_in_a_zone();
    world.put(web("first").on("a1"));
    let urgent = ranked(web("urgent"), 10).with(json!({"status": {"nominatedNodeName": "a1"}}));
    world.put(urgent.clone());
    assert_eq!(world.passing(&web("replacement")), "b1 zoneless");
    assert_eq!(world.passing(&urgent), "a1 a2 b1 zoneless");
}

#[test]
fn a_pod_is_starting_until_it_has_once_been_ready_or_times_out() {
    let mut world = World::new(
        json!({"StartupThrottle": {"maxStarting": 1}}),
        ["a", "b", "c", "d"].map(node),
    );
    let on = |name| created(pod(name), 0).on(name);
    for name in ["a", "b", "c"] {
        world.put(ready(on(name), false));
    }
    assert_eq!(world.passing(&pod("new")), "d");
    assert!(
        world
            .why(&pod("new"), "a")
            .ends_with("1 pods are starting, such as default/a; the limit is 1")
    );

    world.put(ready(on("b"), true));
    world.put(ready(on("b"), false));
    // Seen only after it stopped being Ready, as after a restart.
    let lapsed = json!({"type": "Ready", "status": "False", "lastTransitionTime": at(30)});
    world.put(on("c").with(json!({"status": {"startTime": at(0), "conditions": [lapsed]}})));
    world.wait(299);
    assert!(world.bind(&pod("reserved"), "d"));
    assert_eq!(world.passing(&pod("new")), "b c");
    world.wait(1);
    assert_eq!(world.passing(&pod("new")), "a b c");
}

fn daemon(app: &str, node: &str) -> lab::Pod {
    pod(&format!("{app}-{node}"))
        .namespace("system")
        .label("app", app)
        .on(node)
}

fn daemons(apps: &[&str]) -> Value {
    let listed = |app| json!({"namespace": "system", "selector": {"matchLabels": {"app": app}}});
    json!({"DaemonReady": {"daemons": apps.iter().map(listed).collect::<Vec<_>>()}})
}

#[test]
fn every_daemon_must_be_ready_and_stay_so() {
    let mut world = World::new(daemons(&["cni", "logs"]), ["a", "b", "c", "d"].map(node));
    for node in ["a", "b", "c", "d"] {
        world.put(ready(daemon("cni", node), true));
    }
    world.put(ready(daemon("logs", "a"), true));
    world.put(ready(daemon("logs", "b"), false));
    world.put(ready(daemon("logs", "c").namespace("other"), true));
    world.put(
        ready(daemon("logs", "d"), true).with(json!({"metadata": {"deletionTimestamp": at(0)}})),
    );
    assert_eq!(world.passing(&pod("web")), "a");
    assert!(
        world
            .why(&pod("web"), "b")
            .ends_with("no Ready pod with app=logs in namespace system")
    );
    world.put(ready(daemon("cni", "a"), false));
    assert_eq!(world.passing(&pod("web")), "");
    assert_eq!(
        world.passing(&pod("own").namespace("system").label("app", "cni")),
        "a b c d"
    );
}

#[test]
fn a_daemon_of_low_priority_is_no_victim_and_no_obstacle_to_preemption() {
    let mut world = World::new(daemons(&["cni"]), [node("a")]);
    world.put(ready(daemon("cni", "a").request("cpu", "2"), true));
    world.put(ranked(pod("batch").request("cpu", "2").on("a"), 5));
    assert_eq!(
        world.victims(&ranked(pod("urgent").request("cpu", "2"), 10)),
        "batch"
    );
}
