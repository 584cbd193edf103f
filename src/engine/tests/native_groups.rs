//! Kubernetes' own pod groups, and pods that go back to the queue before their bind.

use super::*;

fn member(pod: lab::Pod) -> lab::Pod {
    pod.with(json!({"spec": {"schedulingGroup": {"podGroupName": "gang"}}}))
}

fn world(mode: &str, plugins: Value, nodes: &[&str]) -> World {
    let profile = lab::profile_with(&plugins);
    World::new(
        json!({"mode": mode, "kubernetesVersion": "1.37", "profiles": [profile]}),
        nodes,
    )
}

fn propose(world: &mut World, pod: &lab::Pod, node: &str, victims: &[&str]) -> usize {
    let victim = |name: &&str| Victim {
        uid: format!("default/{name}").into(),
        pod: None,
    };
    let proposal = Proposal {
        node: node.into(),
        victims: victims.iter().map(victim).collect(),
        violations: 0,
    };
    world
        .engine
        .preempt(&parse(pod), vec![proposal], world.now)
        .unwrap()
        .len()
}

#[test]
fn a_failed_trial_gives_its_room_back_and_causes_no_eviction() {
    let mut world = world("decide", json!({}), &["a", "b"]);
    world.apply(with_priority(cpus("low", 4), -1).on("b"));
    assert_eq!(world.filter(&member(cpus("first", 4)), &["a"]), ["a"]);
    let other = cpus("other", 4);
    world.reject(&other, &["a"]);
    assert_eq!(propose(&mut world, &other, "b", &["low"]), 0);
    assert_eq!(world.wait(3), ["wake other"]);
    assert_eq!(world.engine.reservations().count(), 0);
}

#[test]
fn a_new_trial_forgets_the_last_and_a_bind_keeps_the_room_of_all() {
    let mut world = world("decide", json!({}), &["a", "b"]);
    let [first, second] = ["first", "second"].map(|name| member(cpus(name, 4)));
    assert_eq!(world.filter(&first, &["a"]), ["a"]);
    assert_eq!(world.filter(&second, &["b"]), ["b"]);
    world.filter(&first, &["b"]);
    assert_eq!(world.engine.reservations().count(), 1);
    assert_eq!(world.filter(&second, &["a"]), ["a"]);
    assert_eq!(world.bind(&first, "b"), Ok(BindStart::Proceed));
    world.wait(10);
    assert!(world.engine.reservations().get("default/second").is_some());
}

#[test]
fn a_member_may_have_a_node_whose_victims_kube_scheduler_left_out_unless_one_is_guarded() {
    let guard = json!({"PreemptionGuard": {"protected": {"matchLabels": {"app": "kept"}}}});
    let mut world = world("advise", guard, &["a", "b"]);
    world.apply(with_priority(cpus("plain", 4), -1).on("a"));
    world.apply(
        with_priority(cpus("kept", 4), -1)
            .label("app", "kept")
            .on("b"),
    );
    assert_eq!(world.filter(&member(cpus("first", 4)), &["a", "b"]), ["a"]);
    assert_eq!(world.filter(&cpus("single", 4), &["a", "b"]), NOTHING);
}

#[test]
fn nothing_is_evicted_for_a_member_or_out_of_a_group() {
    let mut world = world("decide", json!({}), &["a", "b"]);
    let noisy = |name| with_priority(pod(name), -1).label("app", "noisy");
    world.apply(noisy("alone").on("a"));
    world.reject(
        &member(pod("first").anti_affinity(HOSTNAME, "noisy")),
        &["a"],
    );
    assert_eq!(world.wait(40), NOTHING);

    world.delete("first");
    world.apply(member(noisy("alone")).on("a"));
    world.apply(member(noisy("peer")).on("b"));
    let single = pod("single").anti_affinity(HOSTNAME, "noisy");
    world.reject(&single, &["a", "b"]);
    assert_eq!(world.wait(40), NOTHING);
    assert_eq!(propose(&mut world, &single, "a", &["alone", "peer"]), 0);
    assert_eq!(propose(&mut world, &single, "a", &["alone"]), 1);
}

#[test]
fn a_member_that_waits_at_permit_keeps_its_room_for_as_long() {
    let mut world = World::new(
        json!({"mode": "decide", "kubernetesVersion": "1.35"}),
        &["a"],
    );
    let first =
        pod("first").with(json!({"spec": {"workloadRef": {"name": "job", "podGroup": "all"}}}));
    world.filter(&first, &["a"]);
    world.wait(300);
    assert_eq!(world.engine.reservations().count(), 1);
    world.wait(31);
    assert_eq!(world.engine.reservations().count(), 0);
}

#[test]
fn a_pod_that_is_requeued_loses_its_room_unless_the_news_was_stale() {
    let expected = |pod: &lab::Pod| {
        pod.clone()
            .with(json!({"status": {"nominatedNodeName": "a"}}))
    };
    for (is_stale, reservations) in [(false, 0), (true, 1)] {
        let mut world = world("decide", json!({}), &["a"]);
        let victim = cpus("victim", 4);
        world.apply(victim.clone());
        world.filter(&victim, &["a"]);
        world.apply(expected(&victim));
        world.apply(victim.clone());
        if is_stale {
            world.apply(expected(&victim));
        }
        world.wait(2);
        assert_eq!(world.engine.reservations().count(), reservations);
    }
}

#[test]
fn a_trial_with_a_rejected_member_is_in_no_other_pods_way() {
    let mut world = world("decide", json!({}), &["a"]);
    let [first, second] = ["first", "second"].map(|name| member(cpus(name, 4)));
    assert_eq!(world.filter(&first, &["a"]), ["a"]);
    assert_eq!(world.filter(&second, &["unknown"]), NOTHING);
    assert_eq!(world.filter(&cpus("other", 4), &["a"]), ["a"]);
}

#[test]
fn a_pod_that_is_requeued_loses_its_room_although_its_status_still_names_the_node() {
    let mut world = world("decide", json!({}), &["a"]);
    let victim = cpus("victim", 4);
    world.apply(victim.clone());
    world.filter(&victim, &["a"]);
    let expected = victim.with(json!({"status": {"nominatedNodeName": "a"}}));
    world.apply(expected.clone());
    let failure = json!({"type": "PodScheduled", "status": "False", "reason": "SchedulerError", "message": "preempted"});
    world.apply(expected.with(json!({"status": {"conditions": [failure]}})));
    world.wait(2);
    assert_eq!(world.engine.reservations().count(), 0);
}

#[test]
fn a_guard_counts_earlier_members_and_holds_against_spread_too() {
    let guard = json!({"PreemptionGuard": {"protected": {"matchLabels": {"app": "kept"}}}});
    let mut world = world("advise", guard, &["a", "b"]);
    world.apply(
        with_priority(cpus("kept", 1), -1)
            .label("app", "kept")
            .on("a"),
    );
    let spread = member(pod("spread").label("app", "kept").spread(HOSTNAME, "kept"));
    assert_eq!(world.filter(&spread, &["a"]), NOTHING);
    assert_eq!(world.filter(&member(cpus("first", 2)), &["a"]), ["a"]);
    assert_eq!(world.filter(&member(cpus("second", 2)), &["a"]), NOTHING);
}

#[test]
fn a_member_that_is_bound_after_all_has_the_pod_in_its_room_checked_again() {
    let mut world = world("decide", json!({}), &["a"]);
    let solitary = |name| pod(name).label("app", "x").anti_affinity(HOSTNAME, "x");
    assert_eq!(world.filter(&member(solitary("first")), &["a"]), ["a"]);
    assert_eq!(world.filter(&member(solitary("surplus")), &["a"]), NOTHING);
    assert_eq!(world.filter(&solitary("other"), &["a"]), ["a"]);
    assert_eq!(
        world.bind(&member(solitary("first")), "a"),
        Ok(BindStart::Proceed)
    );
    assert!(world.bind(&solitary("other"), "a").is_err());
}
