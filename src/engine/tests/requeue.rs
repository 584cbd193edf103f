//! Wake-ups, nominations and the brake.

use super::*;

fn with_full_node(others: &[&str]) -> World {
    let mut world = World::deciding(others);
    world.apply(node("full"));
    world.apply(cpus("filler", 4).on("full"));
    world
}

#[test]
fn a_pod_is_woken_only_once_it_would_fit() {
    let mut world = with_full_node(&[]);
    world.reject(&cpus("a", 3), &["full"]);
    assert_eq!(world.wait(120), NOTHING);
    world.delete("filler");
    assert_eq!(world.wait(1), ["wake a"]);
}

#[test]
fn one_pod_is_woken_for_each_place_and_the_most_important_first() {
    let mut world = with_full_node(&[]);
    for (name, priority) in [("low", -2), ("high", -1), ("lower", -3)] {
        world.reject(&with_priority(cpus(name, 3), priority), &["full"]);
    }
    world.wait(1);
    world.delete("filler");
    assert_eq!(world.wait(3), ["wake high"]);
}

#[test]
fn a_node_outside_the_sample_is_nominated_until_it_is_declined() {
    let (mut world, pod) = (with_full_node(&["spare"]), cpus("a", 3));
    world.filter(&pod, &["full"]);
    world.apply(pod.clone());
    assert_eq!(
        world.wait(2),
        NOTHING,
        "kube-scheduler has yet to mark the pod"
    );
    world.apply(marked(&pod));
    assert_eq!(world.wait(1), ["nominate a to spare"]);

    world.reject(
        &pod.clone()
            .with(json!({"status": {"nominatedNodeName": "spare"}})),
        &["full"],
    );
    assert_eq!(world.wait(1), ["withdraw a"]);
    world.apply(marked(&pod));
    assert_eq!(world.wait(100), NOTHING);
    world.apply(node("spare").label("changed", "yes"));
    assert_eq!(world.wait(1), ["nominate a to spare"]);
}

#[test]
fn nominations_that_kube_scheduler_never_tried_are_no_reason_to_evict() {
    let mut world = with_full_node(&["b", "c"]);
    let pod = with_priority(cpus("a", 3), 100);
    world.reject(&pod, &["full"]);
    let nominations = world.wait(20);
    let nodes = Vec::from_iter(
        nominations
            .iter()
            .map(|it| it.trim_start_matches("nominate a to ")),
    );
    let [first, last] = nodes[..] else {
        panic!("{nominations:?}")
    };

    world.apply(with_priority(cpus("rival", 4), 200).on(last));
    assert_eq!(world.wait(60), NOTHING);
    world.reject(&pod, &["full"]);
    assert_eq!(world.wait(1), [format!("nominate a to {first}")]);
}

#[test]
fn a_nomination_that_an_attempt_in_flight_wiped_out_is_made_again() {
    let (mut world, pod) = (with_full_node(&["spare"]), cpus("a", 3));
    world.reject(&pod, &["full"]);
    assert_eq!(world.wait(1), ["nominate a to spare"]);
    world.reject(&pod, &["full"]);
    assert_eq!(world.wait(2), ["nominate a to spare"]);
}

#[test]
fn a_pod_with_an_unmodelled_field_is_not_sent_outside_the_offer() {
    let mut world = with_full_node(&["spare"]);
    let pod = cpus("a", 3)
        .with(json!({"spec": {"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]}}));
    world.reject(&pod, &["full"]);
    assert_eq!(world.wait(10), NOTHING);
    world.delete("filler");
    assert_eq!(world.wait(1), ["wake a"]);
}

#[test]
fn wake_ups_back_off() {
    let (mut world, pod) = (with_full_node(&[]), cpus("a", 3));
    world.reject(&pod, &["full"]);
    let mut wake_ups = 0;
    for _ in 0..60 {
        world.delete("filler");
        if !world.wait(1).is_empty() {
            wake_ups += 1;
            world.apply(cpus("filler", 4).on("full"));
            world.reject(&pod, &["full"]);
        }
    }
    assert_eq!(wake_ups, 6);
}

#[test]
fn a_spinning_pod_is_braked_until_something_changes() {
    let (mut world, pod) = (with_full_node(&[]), cpus("a", 3));
    (0..3).for_each(|_| world.reject(&pod, &["full"]));
    assert!(
        world
            .verdicts(&pod, &["full"])
            .unwrap_err()
            .ends_with(": Insufficient cpu")
    );
    world.apply(cpus("another", 0).on("full"));
    world.reject(&pod, &["full"]);
}

#[test]
fn a_pod_that_backs_off_for_long_is_shown_to_autoscalers_from_its_first_error() {
    let (mut world, pod) = (with_full_node(&[]), cpus("a", 3));
    (0..3).for_each(|_| world.reject(&pod, &["full"]));
    world.verdicts(&pod, &["full"]).unwrap_err();
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "SchedulerError"});
    world.apply(pod.with(json!({"status": {"conditions": [condition]}})));
    assert_eq!(
        (world.wait(2), world.wait(9)),
        (vec![], vec!["mark a".to_owned()])
    );
}

#[test]
fn a_pod_that_can_be_helped_is_not_braked() {
    let mut world = with_full_node(&["spare"]);
    (0..10).for_each(|_| world.reject(&cpus("a", 3), &["full"]));
}

#[test]
fn a_pod_that_never_shows_up_is_forgotten() {
    let mut world = with_full_node(&["spare"]);
    world.filter(&cpus("a", 3), &["full"]);
    assert_eq!(world.engine.counts().waiting_pods, 1);
    assert_eq!(world.wait(61), NOTHING);
    assert_eq!(world.engine.counts().waiting_pods, 0);
}

#[test]
fn a_pod_that_shows_up_after_it_was_forgotten_is_taken_up_again() {
    let mut world = with_full_node(&["spare"]);
    world.filter(&cpus("a", 3), &["full"]);
    assert_eq!(world.wait(90), NOTHING);
    world.apply(marked(&cpus("a", 3)));
    assert_eq!(world.wait(1), ["nominate a to spare"]);
}
