//! Choosing, reserving and binding.

use lab::claims::{
    claiming, gpu_claim, gpu_class, gpus, holding, mounting, storage_class, volume_claim, with,
};

use super::*;

const UID: &str = "default/a";

#[test]
fn a_reservation_holds_room_until_it_expires() {
    let mut world = World::deciding(&["n"]);
    assert_eq!(world.filter(&cpus("a", 3), &["n"]), ["n"]);
    assert_eq!(
        world.filter(&cpus("a", 3), &["n"]),
        ["n"],
        "a pod is not in its own way"
    );
    world.wait(29);
    assert_eq!(world.filter(&cpus("b", 3), &["n"]), NOTHING);
    world.wait(1);
    assert_eq!(world.engine.reservations().count(), 0);
    assert_eq!(world.filter(&cpus("b", 3), &["n"]), ["n"]);
}

#[test]
fn a_reservation_lasts_for_as_long_as_kube_scheduler_waits_for_a_volume() {
    let mut world = World::deciding(&["n"]);
    world.apply(storage_class("made"));
    world.apply(volume_claim("c", "made"));
    let db = cpus("db", 3).with(mounting("c"));
    world.apply(db.clone());
    assert_eq!(world.filter(&db, &["n"]), ["n"]);
    world.wait(600);
    assert_eq!(world.filter(&cpus("b", 3), &["n"]), NOTHING);
    world.wait(60);
    assert_eq!(world.engine.reservations().count(), 0);
}

#[test]
fn a_pod_seen_bound_counts_once_and_where_it_really_is() {
    let mut world = World::deciding(&["n", "m"]);
    world.filter(&cpus("a", 3), &["n"]);
    world.apply(cpus("a", 3).on("m"));
    assert_eq!(world.engine.reservations().count(), 0);
    assert_eq!(world.filter(&cpus("b", 4), &["n", "m"]), ["n"]);
    assert_eq!(world.filter(&cpus("c", 1), &["n", "m"]), ["m"]);
}

#[test]
fn a_relist_ends_the_reservation_of_a_pod_that_went_meanwhile() {
    let mut world = World::deciding(&["n"]);
    world.apply(cpus("a", 3));
    world.filter(&cpus("a", 3), &["n"]);
    world.engine.start_list(Kind::Pod);
    world.engine.finish_list(Kind::Pod, world.now);
    assert_eq!(world.engine.reservations().count(), 0);
    assert_eq!(world.filter(&cpus("b", 4), &["n"]), ["n"]);
}

#[test]
fn ties_are_broken_evenly() {
    let nodes = ["a", "b", "c", "d"];
    let mut world = World::deciding(&nodes);
    world.engine.rng.seed(1);
    let choices: Vec<_> = (0..800)
        .flat_map(|_| world.filter(&cpus("p", 1), &nodes))
        .collect();
    for node in nodes {
        let times = choices.iter().filter(|choice| **choice == node).count();
        assert!(
            (160..240).contains(&times),
            "{node} was chosen {times} times"
        );
    }
}

#[test]
fn a_refused_bind_gives_the_room_back() {
    let mut world = World::new(json!({}), &["n"]);
    assert_eq!(world.bind(&cpus("a", 3), "n"), Ok(BindStart::Proceed));
    assert_eq!(
        world.bind(&cpus("b", 3), "n").unwrap_err(),
        "the pod no longer fits: Insufficient cpu"
    );
    world
        .engine
        .finish_bind(UID, BindOutcome::Refused, world.now);
    assert_eq!(world.bind(&cpus("b", 3), "n"), Ok(BindStart::Proceed));
}

#[test]
fn an_unknown_outcome_holds_the_room_until_the_pod_has_a_later_version() {
    let mut world = World::deciding(&["n", "m"]);
    world.bind(&cpus("a", 3), "n").unwrap();
    (world.engine).finish_bind(UID, BindOutcome::Unknown(7), world.now);
    assert!(world.wait(600).contains(&"verify a".to_owned()));
    world.engine.settle(UID, Found::Pending(7), world.now);

    assert_eq!(world.filter(&cpus("a", 3), &["m", "n"]), ["n"]);
    assert!(
        world
            .verdicts(&cpus("a", 3), &["m"])
            .unwrap_err()
            .contains("not settled")
    );
    assert!(
        world
            .bind(&cpus("a", 3), "m")
            .unwrap_err()
            .contains("not settled")
    );
    // The refusal of a second try says nothing of the first.
    world.bind(&cpus("a", 3), "n").unwrap();
    world
        .engine
        .finish_bind(UID, BindOutcome::Refused, world.now);
    assert_eq!(world.filter(&cpus("b", 3), &["n"]), NOTHING);

    world.engine.settle(UID, Found::Pending(8), world.now);
    assert_eq!(world.filter(&cpus("b", 3), &["n"]), ["n"]);
}

#[test]
fn the_watch_too_can_show_that_a_binding_in_doubt_can_no_longer_land() {
    let mut world = World::deciding(&["n"]);
    world.bind(&cpus("a", 3), "n").unwrap();
    (world.engine).finish_bind(UID, BindOutcome::Unknown(9), world.now);
    for (version, reservations) in [("8", 1), ("9", 1), ("10", 0)] {
        world.apply(cpus("a", 3).with(json!({"metadata": {"resourceVersion": version}})));
        assert_eq!(
            world.engine.reservations().count(),
            reservations,
            "{version}"
        );
    }
}

#[test]
fn an_accepted_bind_outlasts_a_slow_watch_and_can_be_repeated() {
    let mut world = World::new(json!({}), &["n", "m"]);
    world.bind(&cpus("a", 3), "n").unwrap();
    world
        .engine
        .finish_bind(UID, BindOutcome::Accepted, world.now);
    assert_eq!(world.wait(45), ["verify a"]);
    assert_eq!(world.filter(&cpus("b", 3), &["n"]), NOTHING);
    assert_eq!(world.bind(&cpus("a", 3), "n"), Ok(BindStart::AlreadyBound));
    assert_eq!(
        world.bind(&cpus("a", 3), "m").unwrap_err(),
        "the pod is already bound to node n"
    );
    world.engine.settle(UID, Found::Gone, world.now);
    assert_eq!(world.engine.reservations().count(), 0);
}

#[test]
fn only_decide_mode_checks_affinity_at_bind() {
    for (mode, is_refused) in [("advise", false), ("decide", true)] {
        let mut world = World::new(json!({"mode": mode}), &["n"]);
        assert_eq!(
            world
                .bind(&pod("a").affinity(HOSTNAME, "later"), "n")
                .is_err(),
            is_refused,
            "{mode}"
        );
    }
}

#[test]
fn a_nominated_pod_keeps_its_room_from_equals_but_not_from_its_betters() {
    let mut world = World::new(json!({}), &["n"]);
    world.apply(with_priority(cpus("a", 3), 5).with(json!({"status": {"nominatedNodeName": "n"}})));
    assert_eq!(
        world.filter(&with_priority(cpus("b", 3), 5), &["n"]),
        NOTHING
    );
    assert_eq!(world.filter(&with_priority(cpus("b", 3), 6), &["n"]), ["n"]);
    assert_eq!(world.filter(&with_priority(cpus("a", 3), 5), &["n"]), ["n"]);
}

#[test]
fn a_nominated_pod_counts_against_anti_affinity_and_spread_but_is_no_partner() {
    let mut world = World::new(json!({}), &["n", "m"]);
    world.apply(
        pod("a")
            .label("app", "x")
            .with(json!({"status": {"nominatedNodeName": "n"}})),
    );
    assert_eq!(
        world.filter(&pod("b").anti_affinity(HOSTNAME, "x"), &["n", "m"]),
        ["m"]
    );
    assert_eq!(
        world.filter(
            &pod("b").label("app", "x").spread(HOSTNAME, "x"),
            &["n", "m"]
        ),
        ["m"]
    );
    assert_eq!(
        world.filter(&pod("b").affinity(HOSTNAME, "x"), &["n", "m"]),
        NOTHING
    );
}

#[test]
fn a_group_is_placed_whole_or_not_at_all_by_a_loop_in_a_transaction() {
    let world = World::deciding(&["n", "m"]);
    let Fork {
        settings,
        mut cluster,
        ..
    } = world.engine.fork();
    let candidates: Vec<_> = cluster.nodes().ids().collect();

    for (size, placed) in [(3, 0), (2, 2)] {
        let mut transaction = cluster.transaction();
        let mut members = (0..size).map(|index| parse(&cpus(&format!("member-{index}"), 3)));
        let mut place = |pod: Arc<Pod>| {
            let profile = &settings.profiles[0];
            let found = crate::planner::attempt(&mut transaction, profile, &pod, world.now, |it| {
                let node = *it.feasible(candidates.clone()).unwrap().first()?;
                Some(it.assignment_with_claims(&pod, node))
            });
            found.inspect(|it| it.take(&mut transaction, false, world.now))
        };
        if members.all(|pod| place(pod).is_some()) {
            transaction.commit();
        } else {
            drop(transaction);
        }
        let on_nodes = candidates.iter().map(|&id| cluster.nodes().pods(id).len());
        assert_eq!(on_nodes.sum::<usize>(), placed);
    }
    assert!(world.engine.cluster().placed("default/member-0").is_none());
}

/// Two pods with a claim each. The first is reserved on `n`, which has the only device.
fn one_device_for_two() -> (World, [lab::Pod; 2]) {
    let mut world = World::deciding(&["n", "other"]);
    world.apply(gpu_class());
    world.apply(gpus("n", 1));
    let pods = ["a", "b"].map(|name| {
        world.apply(one_gpu(name));
        pod(name).with(claiming(name))
    });
    assert_eq!(world.filter(&pods[0], &["n"]), ["n"]);
    (world, pods)
}

fn one_gpu(name: &str) -> Value {
    gpu_claim(name, &[json!({})])
}

#[test]
fn a_reserved_device_stays_taken_when_its_claim_gets_a_finalizer() {
    let (mut world, [_, b]) = one_device_for_two();
    let finalizers =
        json!({"metadata": {"finalizers": ["resource.kubernetes.io/delete-protection"]}});
    world.apply(with(one_gpu("a"), finalizers));
    assert_eq!(world.filter(&b, &["n"]), NOTHING);
}

#[test]
fn a_reserved_device_stays_taken_if_the_bind_shows_before_the_allocation() {
    let (mut world, [a, b]) = one_device_for_two();
    world.apply(a.on("n"));
    assert_eq!(world.filter(&b, &["n"]), NOTHING);
    world.apply(with(one_gpu("a"), json!({"status": holding("n", 1)})));
    assert_eq!(world.filter(&b, &["n"]), NOTHING);
    world.apply(one_gpu("a"));
    assert_eq!(world.filter(&b, &["n"]), ["n"]);
}

#[test]
fn a_device_that_was_never_allocated_is_free_once_its_pod_is_gone_or_elsewhere() {
    let (mut world, [a, b]) = one_device_for_two();
    world.apply(a.on("n"));
    world.delete("a");
    assert_eq!(world.filter(&b, &["n"]), ["n"]);

    let (mut world, [a, b]) = one_device_for_two();
    world.apply(a.on("other"));
    assert_eq!(world.filter(&b, &["n"]), ["n"]);
}
