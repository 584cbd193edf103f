//! With `failurePolicy: Ignore` no rule may rest on an error or on the bind verb.

use super::*;

fn ignorable(mode: &str, plugins: Value) -> World {
    let profiles = [lab::profile_with(&plugins)];
    World::new(
        json!({"mode": mode, "failurePolicy": "Ignore", "profiles": profiles}),
        &["a", "b"],
    )
}

fn one_starting_pod_each(mode: &str) -> World {
    ignorable(
        mode,
        json!({"StartupThrottle": {"maxStarting": 1, "exemptNamespaces": ["free"]}}),
    )
}

#[test]
fn advise_mode_reserves_one_node_only_where_a_policy_applies() {
    let mut world = one_starting_pod_each("advise");
    assert_eq!(
        world.filter(&pod("exempt").namespace("free"), &["a", "b"]),
        ["a", "b"]
    );
    let passed = ["one", "two", "three"].map(|name| world.filter(&pod(name), &["a", "b"]).len());
    assert_eq!(
        (passed, world.engine.reservations().count()),
        ([1, 1, 0], 2)
    );
}

#[test]
fn a_reservation_outlasts_kube_schedulers_queue_of_binds_unless_its_pod_is_gone() {
    let mut world = one_starting_pod_each("decide");
    world.filter(&pod("seen-late"), &["a"]);
    world.apply(pod("seen-late"));
    world.filter(&pod("gone"), &["b"]);
    world.wait(31);
    assert!(world.engine.reservations().get("default/gone").is_none());
    world.wait(290);
    assert!(
        world
            .engine
            .reservations()
            .get("default/seen-late")
            .is_some()
    );
    world.wait(10);
    assert_eq!(world.engine.reservations().count(), 0);
}

#[test]
fn a_pod_that_spins_is_never_answered_with_an_error() {
    let mut world = one_starting_pod_each("decide");
    world.apply(pod("starting").on("a"));
    for _ in 0..100 {
        world.reject(&pod("held"), &["a"]);
        world.apply(pod("also").on("b"));
    }
}

#[test]
fn a_pod_that_cannot_be_judged_is_rejected() {
    let mut world = ignorable("decide", json!({}));
    let term = json!({"weight": 1, "preference": {"matchExpressions": [{"key": "size", "operator": "Gt", "values": ["many"]}]}});
    let affinity =
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}});
    let odd = pod("odd").with(json!({"spec": {"affinity": affinity}}));
    assert!(
        World::deciding(&["a", "b"])
            .verdicts(&odd, &["a", "b"])
            .is_err()
    );
    assert!(matches!(
        world.verdicts(&odd, &["a", "b"]).unwrap()[..],
        [Verdict::Rejected(_), Verdict::Rejected(_)]
    ));
}

#[test]
fn advise_mode_takes_kube_schedulers_word_on_pods_that_it_is_still_binding() {
    let follower = pod("follower").affinity(lab::HOSTNAME, "leader");
    assert_eq!(
        ignorable("advise", json!({})).filter(&follower, &["a"]),
        ["a"]
    );
    assert_eq!(
        World::new(json!({}), &["a"]).filter(&follower, &["a"]),
        NOTHING
    );
}
