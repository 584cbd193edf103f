//! Pods and gangs in one order.

use lab::claims::{claiming, gpu_claim, gpu_class, gpus};

use super::gangs::{NODES, created, gang, world};
use super::*;

#[test]
fn a_gang_leaves_the_room_of_a_pod_that_is_ahead_of_it() {
    for priority in [0, 10] {
        let mut world = world(json!({}));
        let older = created(with_priority(cpus("older", 4), priority), "11:00:00");
        world.apply(older.clone());
        world.add(gang("g", 4).into_iter().map(|it| created(it, "11:59:00")));
        world.wait(2);
        assert_eq!(world.assigned("g"), 0);
        assert_eq!(world.filter(&older, &NODES), NODES);
    }
}

#[test]
fn a_pod_that_finds_its_room_taken_after_a_long_run_of_errors_keeps_its_turn() {
    let failed = |reason: &str| {
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": reason});
        created(cpus("older", 4), "11:00:00").with(json!({"status": {"conditions": [condition]}}))
    };
    let mut world = world(json!({}));
    world.apply(failed("SchedulerError"));
    let newcomer = created(cpus("newcomer", 1), "12:00:00");
    world.filter(&newcomer, &["b"]);
    // The second call ends the moment in which kube-scheduler is taken to be catching up.
    for seconds in [80, 3] {
        world.wait(seconds);
        world.filter(&newcomer, &["b"]);
    }
    world.delete("newcomer");
    (NODES.iter()).for_each(|it| world.apply(cpus(&format!("on-{it}"), 4).on(it)));
    assert_eq!(world.filter(&failed("SchedulerError"), &NODES), NOTHING);
    world.apply(failed("Unschedulable"));
    (NODES.iter()).for_each(|it| world.delete(&format!("on-{it}")));
    let members = Vec::from_iter(gang("g", 4).into_iter().map(|it| created(it, "11:59:00")));
    members.iter().for_each(|it| world.apply(it.clone()));
    assert_eq!(world.filter(&members[0], &NODES), NOTHING);
    assert_eq!(world.assigned("g"), 0);
}

#[test]
fn a_planned_gang_gives_way_to_a_more_important_pod_until_it_is_bound() {
    let (mut world, members) = (world(json!({})), gang("g", 4));
    world.add(members.clone());
    (members[..3].iter()).for_each(|it| assert_eq!(world.accept(it), BindStart::Held));
    let node = world.filter(&members[3], &NODES)[0];
    world.apply(with_priority(cpus("urgent", 4), 10));
    assert!(world.bind(&members[3], node).is_err());
    assert_eq!(world.engine.reservations().count(), 0);
}

#[test]
fn a_pod_leaves_the_room_of_a_gang_that_has_just_come_to_fit() {
    let mut world = world(json!({}));
    world.apply(cpus("running", 4).on("a"));
    world.add(gang("g", 4).into_iter().map(|it| created(it, "11:59:00")));
    world.wait(1);
    world.delete("running");
    let younger = created(cpus("younger", 1), "12:00:00");
    world.apply(younger.clone());
    assert_eq!(world.filter(&younger, &NODES), NOTHING);
    world.wait(1);
    assert_eq!(world.assigned("g"), 4);
}

#[test]
fn two_units_that_are_ahead_are_not_left_the_same_room() {
    let two = |name: &str, is_gang, priority| {
        let pods = match is_gang {
            true => gang(name, 2),
            false => Vec::from([0, 1].map(|it| cpus(&format!("{name}-{it}"), 4))),
        };
        pods.into_iter().map(move |it| with_priority(it, priority))
    };
    for case in [(false, false), (false, true), (true, false), (true, true)] {
        let mut world = world(json!({}));
        world.add(two("first", case.0, 20).chain(two("second", case.1, 10)));
        let last = gang("last", 1).remove(0);
        world.apply(last.clone());
        assert_eq!(world.filter(&last, &NODES), NOTHING, "{case:?}");
        assert_eq!(world.assigned("last"), 0, "{case:?}");
    }
}

/// The engine counts its work, so this does not depend on the machine.
#[test]
fn a_gang_that_fits_is_planned_within_two_seconds_behind_a_thousand_that_do_not() {
    let mut world = world(json!({}));
    (0..200).for_each(|index| world.apply(node(&format!("n-{index}"))));
    let sized = |name: String, cpu| {
        gang(&name, 2)
            .into_iter()
            .map(move |it| it.request("cpu", cpu))
    };
    (0..1000).for_each(|index| world.add(sized(format!("large-{index}"), "5")));
    for index in 0..4 {
        world.add(sized(format!("small-{index}"), "1"));
        for _ in 0..10 {
            world.now += Duration::from_millis(100);
            world.engine.tick(world.now, || false);
        }
        assert!(index == 0 || world.assigned(&format!("small-{}", index - 1)) == 2);
    }
}

#[test]
fn a_gang_that_is_slow_to_start_gives_way_to_a_more_important_pod() {
    let (mut world, members) = (world(json!({})), gang("g", 4));
    world.add(members.clone());
    assert_eq!(world.accept(&members[0]), BindStart::Held);
    let urgent = with_priority(cpus("urgent", 4), 10);
    world.apply(urgent.clone());
    world.wait(2);
    assert_eq!(world.filter(&urgent, &NODES), NODES);
}

#[test]
fn a_younger_gang_leaves_the_devices_of_an_older_one_that_has_come_to_fit() {
    for (devices, expected) in [(2, [2, 0]), (3, [2, 0]), (4, [2, 2])] {
        let mut world = world(json!({}));
        world.apply(gpu_class());
        let mut add = |name: &str, time| {
            let members = gang(name, 2).into_iter().enumerate().map(|(index, pod)| {
                let claim = format!("{name}-{index}");
                world.apply(gpu_claim(&claim, &[json!({})]));
                let pod = created(pod.request("cpu", "1").with(claiming(&claim)), time);
                world.apply(pod.clone());
                pod
            });
            Vec::from_iter(members)
        };
        add("older", "11:59:00");
        let younger = add("younger", "11:59:30");
        world.wait(1);
        world.apply(gpus("a", devices));
        world.filter(&younger[0], &NODES);
        world.wait(2);
        assert_eq!(["older", "younger"].map(|it| world.assigned(it)), expected);
    }
}

#[test]
fn of_two_pods_that_are_nominated_to_the_last_place_under_a_limit_the_older_passes() {
    let rule = json!({"selector": {"matchLabels": {"app": "web"}}, "topologyKey": lab::HOSTNAME, "max": 1});
    let mut world = world(json!({"PodLimit": {"rules": [rule]}}));
    let [older, younger] = [("older", "11:00:00"), ("younger", "11:30:00")].map(|(name, time)| {
        let pod = marked(&created(cpus(name, 1).label("app", "web"), time));
        pod.with(json!({"status": {"nominatedNodeName": "a"}}))
    });
    world.add([older.clone(), younger.clone()]);
    assert_eq!(world.filter(&younger, &["a"]), NOTHING);
    assert_eq!(world.filter(&older, &["a"]), ["a"]);
}

#[test]
fn a_node_that_only_another_nomination_had_filled_is_tried_before_anybody_is_evicted() {
    let mut world = World::deciding(&["a", "b"]);
    let nominated =
        |pod| marked(&with_priority(pod, 10)).with(json!({"status": {"nominatedNodeName": "a"}}));
    let (rival, urgent) = (nominated(cpus("rival", 4)), nominated(cpus("urgent", 4)));
    world.add([cpus("low", 4).on("b"), rival, urgent.clone()]);
    assert_eq!(world.filter(&urgent, &["b"]), NOTHING);
    world.delete("rival");
    assert_eq!(world.wait(2), ["nominate urgent to a"]);
}
