//! Carrying out a plan to empty node `a`, whose pods each take one of a node's four CPUs.

use super::*;
use crate::model::version_of;
use crate::planner::{Evacuation, MovePlan, PlannedMove};

pub(super) const NODES: [&str; 3] = ["a", "b", "c"];

/// Named after its ReplicaSet, as in `web-1`.
pub(super) fn replica(name: &str) -> lab::Pod {
    let set = name.split('-').next().unwrap();
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": set, "uid": set, "controller": true});
    cpus(name, 1)
        .with(json!({"metadata": {"ownerReferences": [owner]}, "status": {"phase": "Pending"}}))
}

pub(super) fn ready(name: &str, node: &str) -> lab::Pod {
    let conditions = [json!({"type": "Ready", "status": "True"})];
    (replica(name).on(node)).with(json!({"status": {"phase": "Running", "conditions": conditions}}))
}

/// `web-1` and `web-2` are on `a`, `web-3` is on `c`, and `b` has room for two pods.
fn world(mode: &str) -> World {
    let mut world = World::new(json!({"mode": mode, "rebalance": {}}), &NODES);
    world.apply(cpus("other", 2).on("b"));
    for (name, node) in [("web-1", "a"), ("web-2", "a"), ("web-3", "c")] {
        world.apply(ready(name, node));
    }
    world
}

pub(super) fn to_b(name: &str) -> PlannedMove {
    PlannedMove {
        pod: parse(&ready(name, "a")),
        version: version_of("{}"),
        replacement: parse(&replica(name)),
        from: Sym::new("a"),
        to: Sym::new("b"),
        room_for: None,
        starts_first: false,
        ready_pods: 3,
        min_ready: Duration::ZERO,
        premises: Vec::new(),
    }
}

impl World {
    fn plan(&mut self, moves: Vec<PlannedMove>) {
        let node = Sym::new("a");
        let (rooms, nodes) = (Vec::new(), vec![Evacuation { node, moves }]);
        (self.engine).plan_moves(MovePlan { rooms, nodes }, self.now, self.now);
    }

    fn begin(&mut self) {
        self.plan(vec![to_b("web-1"), to_b("web-2")]);
        assert_eq!(self.wait(1), ["Evict web-1"]);
    }

    pub(super) fn held_places(&self) -> usize {
        let is_held = |name: &&str| {
            let uid = to_b(name).placeholder_uid();
            self.engine.cluster().nomination(&uid) == Some(&Sym::new("b"))
        };
        ["web-1", "web-2"].into_iter().filter(is_held).count()
    }

    fn refuse(&mut self, refusal: MoveRefusal) {
        let pod = to_b("web-1").pod;
        (self.engine).move_refused(&pod, MoveWrite::Evict, refusal, self.now);
    }
}

#[test]
fn the_pods_of_a_workload_go_in_turn_to_their_held_places() {
    for mode in ["advise", "decide"] {
        let mut world = world(mode);
        world.begin();
        for (old, new, next) in [
            ("web-1", "web-4", &["Evict web-2"][..]),
            ("web-2", "web-5", &[]),
        ] {
            world.delete(old);
            world.apply(replica(new));
            assert_eq!(world.filter(&replica(new), &NODES), ["b"], "{mode}");
            world.apply(replica(new).on("b"));
            assert_eq!(world.wait(5), NOTHING);
            world.apply(ready(new, "b"));
            assert_eq!(world.wait(1), next);
        }
        assert!(world.engine.is_ready_for_moves(world.now) && world.held_places() == 0);
    }
}

#[test]
fn a_replacement_is_steered_even_if_its_filter_call_comes_before_its_watch_event() {
    let mut world = world("advise");
    world.begin();
    assert_eq!(world.filter(&replica("web-4"), &NODES), ["b"]);
    assert_eq!(world.filter(&replica("web-5"), &NODES), ["c"]);
}

#[test]
fn other_pods_get_neither_a_held_place_nor_the_node_that_is_being_emptied() {
    let mut world = world("advise");
    world.begin();
    assert_eq!(world.filter(&cpus("new", 1), &NODES), ["c"]);
    assert_eq!(world.filter(&cpus("picky", 1), &["a", "b"]), ["a"]);
    world.apply(cpus("picky", 1).on("a"));
    assert_eq!((world.wait(1), world.held_places()), (vec![], 1));
}

#[test]
fn news_of_a_pod_that_finished_there_does_not_open_the_node_that_is_being_emptied() {
    let mut world = world("advise");
    world.begin();
    let done = cpus("done", 1).on("a");
    world.apply(done.with(json!({"status": {"phase": "Succeeded"}})));
    assert_eq!(world.filter(&cpus("new", 1), &NODES), ["c"]);
}

#[test]
fn a_pod_that_fits_only_in_a_held_place_gets_it_and_stops_the_plan() {
    let mut world = world("decide");
    world.begin();
    assert_eq!(world.filter(&cpus("huge", 3), &["b"]), NOTHING);
    assert_eq!(world.held_places(), 2);
    assert_eq!(world.filter(&cpus("new", 2), &["b"]), ["b"]);
    let stopped = "RebalanceStopped: nodesift moves no further pod for 10m, because of pod default/new: it needs a place that was held for a move";
    assert_eq!(
        (world.wait(1), world.held_places()),
        (vec![stopped.to_owned()], 0)
    );
    world.delete("web-1");
    assert_eq!(world.filter(&cpus("greedy", 3), &["a"]), NOTHING);
    assert_eq!(world.filter(&replica("web-4"), &NODES).len(), 1);
}

#[test]
fn an_evicted_pod_keeps_a_place_against_pods_of_its_priority_even_if_those_are_older() {
    for is_in_cache in [true, false] {
        let mut world = world("decide");
        world.begin();
        world.delete("web-1");
        world.apply(cpus("filler", 3).on("a"));
        world.apply(cpus("another", 1).on("b"));
        world.wait(1);
        let older = cpus("older", 1);
        world.apply(older.clone());
        world.apply(cpus("last", 3).on("c"));
        world.reject(&older, &NODES);
        assert_eq!(world.wait(5), ["review web-1"]);
        if is_in_cache {
            world.apply(replica("web-4"));
        }
        assert_eq!(world.filter(&replica("web-4"), &NODES), ["b"]);
    }
}

#[test]
fn a_node_is_begun_only_if_all_of_its_pods_can_go() {
    let changes: [fn(&mut World); 4] = [
        |it| it.apply(cpus("new", 1).on("b")),
        |it| it.apply(cpus("new", 1).on("a")),
        |it| it.apply(node("a").taint("ToBeDeletedByClusterAutoscaler", "1", "NoSchedule")),
        |it| it.apply(node("a").with(json!({"spec": {"unschedulable": true}}))),
    ];
    for change in changes {
        let mut world = world("decide");
        change(&mut world);
        world.plan(vec![to_b("web-1"), to_b("web-2")]);
        assert_eq!((world.wait(5), world.held_places()), (vec![], 0));
    }
}

#[test]
fn no_pod_goes_while_another_of_its_workload_is_not_ready() {
    let mut world = world("decide");
    world.apply(replica("web-3").on("c"));
    world.plan(vec![to_b("web-1"), to_b("web-2")]);
    assert_eq!(world.wait(20), ["review web-1"; 10]);
    assert_eq!(world.held_places(), 2);
    let mut actions = world.wait(20);
    actions.retain(|it| it != "review web-1");
    assert!(
        matches!(&actions[..], [only] if only.contains("is not Ready")),
        "{actions:?}"
    );
    assert_eq!(world.held_places(), 0);
}

#[test]
fn a_late_replacement_stops_the_plan_for_longer_each_time() {
    let mut world = world("decide");
    for (rest, seconds) in [("10m", 600), ("20m", 1200)] {
        world.begin();
        let actions = world.wait(600);
        let is_stop =
            |it: &str| it.contains(&format!("for {rest},")) && it.contains("readyTimeout");
        assert!(
            matches!(&actions[..], [only] if is_stop(only)),
            "{actions:?}"
        );
        assert_eq!(world.held_places(), 0);
        assert!(
            !world
                .engine
                .is_ready_for_moves(world.now + Duration::from_secs(seconds - 2))
        );
        world.wait(seconds);
    }
}

#[test]
fn a_spent_budget_is_waited_for_and_other_refusals_end_the_node() {
    let mut world = world("decide");
    world.begin();
    world.refuse(MoveRefusal::ForNow);
    assert_eq!(world.wait(1), NOTHING);
    assert_eq!(world.wait(2), ["Evict web-1"]);
    world.refuse(MoveRefusal::Outdated);
    assert_eq!((world.wait(5), world.held_places()), (vec![], 0));

    world.begin();
    world.refuse(MoveRefusal::ForGood("forbidden".to_owned()));
    let actions = world.wait(5);
    assert!(
        matches!(&actions[..], [only] if only.ends_with(": forbidden")),
        "{actions:?}"
    );
    assert_eq!(world.held_places(), 0);
}

#[test]
fn a_pod_that_starts_first_is_evicted_only_once_its_replacement_is_ready() {
    let mut world = World::new(json!({"rebalance": {}}), &NODES);
    world.apply(ready("web-1", "a"));
    world.plan(vec![PlannedMove {
        starts_first: true,
        ready_pods: 1,
        ..to_b("web-1")
    }]);
    assert_eq!(world.wait(1), ["Release web-1"]);
    world.apply(ready("web-1", "a").label(RELEASED_FROM, "hash"));
    world.apply(replica("web-2").on("b"));
    assert_eq!(world.wait(60), NOTHING);
    world.apply(ready("web-2", "b"));
    assert_eq!(world.wait(1), ["Retire web-1"]);
}

#[test]
fn a_released_pod_of_an_earlier_process_is_given_back_whatever_the_config() {
    let mut world = World::deciding(&NODES);
    world.apply(ready("web-1", "a").label(RELEASED_FROM, "hash"));
    assert_eq!(world.wait(3), ["restore web-1"; 2]);
    world.apply(ready("web-1", "a"));
    assert_eq!(world.wait(5), NOTHING);
}

#[test]
fn a_waiting_pod_gets_room_that_frees_up_beside_a_held_place() {
    let mut world = world("decide");
    world.begin();
    world.reject(&cpus("large", 4), &["b"]);
    assert_eq!((world.wait(5), world.held_places()), (vec![], 2));
    world.delete("other");
    let actions = world.wait(5);
    assert!(actions.contains(&"wake large".to_owned()), "{actions:?}");
    assert_eq!(world.held_places(), 0);
}

#[test]
fn explain_names_the_move_behind_a_held_place() {
    let mut world = world("decide");
    world.begin();
    let notes = |pod| {
        world
            .engine
            .notes_on_moves(&parse(&pod), |node| node.as_str() == "b", world.now)
    };
    let held = |name| {
        format!(
            "A place on b is held for pod default/{name}, which is being moved to empty node a. A pod that fits nowhere else gets that place."
        )
    };
    let spared = "a is being emptied, so it takes only a pod that fits nowhere else.".to_owned();
    assert_eq!(
        notes(cpus("new", 1)),
        [held("web-1"), held("web-2"), spared]
    );
    assert_eq!(
        notes(ready("web-1", "a")),
        [
            "The pod is being moved to b, to empty node a.".to_owned(),
            held("web-2")
        ]
    );
}

#[test]
fn a_replacement_must_stay_ready_for_min_ready_seconds() {
    let mut world = World::new(json!({"rebalance": {}}), &NODES);
    world.apply(ready("web-1", "a"));
    let min_ready = Duration::from_secs(10);
    world.plan(vec![PlannedMove {
        starts_first: true,
        ready_pods: 1,
        min_ready,
        ..to_b("web-1")
    }]);
    assert_eq!(world.wait(1), ["Release web-1"]);
    for version in [
        ready("web-2", "b"),
        replica("web-2").on("b"),
        ready("web-2", "b"),
    ] {
        world.apply(version);
        assert_eq!(world.wait(9), NOTHING);
    }
    assert_eq!(world.wait(2), ["Retire web-1"]);
}

#[test]
fn no_pod_follows_a_replacement_that_missed_its_place_until_the_scheduler_calls() {
    let mut world = world("decide");
    world.begin();
    world.delete("web-1");
    world.apply(replica("web-4"));
    world.apply(ready("web-4", "a"));
    let actions = world.wait(700);
    assert!(
        matches!(&actions[..], [only] if only.ends_with("went to a, and not to b")),
        "{actions:?}"
    );
    assert!(!world.engine.is_ready_for_moves(world.now));
    world.filter(&cpus("new", 1), &NODES);
    assert!(world.engine.is_ready_for_moves(world.now));
}

#[test]
fn no_pod_follows_a_replacement_that_stays_unready() {
    let mut world = world("decide");
    world.begin();
    world.delete("web-1");
    world.apply(replica("web-4").on("b"));
    let actions = world.wait(1300);
    assert!(
        matches!(&actions[..], [only] if only.ends_with("until default/web-4 is Ready or deleted")),
        "{actions:?}"
    );
    assert!(!world.engine.is_ready_for_moves(world.now));
    world.apply(ready("web-4", "b"));
    assert!(world.engine.is_ready_for_moves(world.now));
}

#[test]
fn a_move_is_called_off_if_its_workload_has_been_scaled_down() {
    let mut world = world("decide");
    world.plan(vec![to_b("web-1"), to_b("web-2")]);
    world.delete("web-2");
    world.apply(ready("web-5", "c"));
    assert_eq!(world.wait(1), ["Evict web-1"]);
    world.delete("web-1");
    assert_eq!(world.wait(5), ["review web-1"]);
    world.engine.move_outdated(&to_b("web-1").pod);
    assert!(world.engine.is_ready_for_moves(world.now) && world.held_places() == 0);
}

#[test]
fn a_replacement_waits_for_the_old_pod_that_keeps_it_out_of_their_zone() {
    let mut world = World::new(json!({"rebalance": {}}), &NODES);
    for (name, zone) in [("a", "one"), ("b", "one"), ("c", "two")] {
        world.apply(node(name).label(lab::ZONE, zone));
    }
    let apart = |pod: lab::Pod| pod.label("app", "web").anti_affinity(lab::ZONE, "web");
    let (old, new) = (apart(ready("web-1", "a")), apart(replica("web-2")));
    world.apply(old.clone());
    world.plan(vec![PlannedMove {
        replacement: parse(&apart(replica("web-1"))),
        ready_pods: 1,
        ..to_b("web-1")
    }]);
    assert_eq!(world.wait(1), ["Evict web-1"]);
    world.apply(old.with(json!({"metadata": {"deletionTimestamp": world.now}})));
    world.apply(new.clone());
    world.reject(&new, &["c"]);
    assert_eq!((world.wait(20), world.held_places()), (vec![], 1));
    world.delete("web-1");
    assert_eq!(world.wait(2), ["wake web-2"]);
    assert_eq!(world.filter(&new, &NODES), ["b"]);
}

#[test]
fn a_pod_follows_the_one_that_it_must_be_beside() {
    let mut world = World::new(json!({"rebalance": {}}), &NODES);
    let kinds = [
        (
            "web-1",
            (|it| it.affinity(HOSTNAME, "cache")) as fn(lab::Pod) -> lab::Pod,
        ),
        ("cache-1", |it| it.label("app", "cache")),
    ];
    let planned = kinds.map(|(name, dress)| {
        world.apply(dress(ready(name, "a")));
        PlannedMove {
            replacement: parse(&dress(replica(name))),
            ready_pods: 1,
            ..to_b(name)
        }
    });
    world.plan(planned.into());
    assert_eq!(world.wait(1), ["Evict cache-1"]);
    world.delete("cache-1");
    world.apply(ready("cache-2", "b").label("app", "cache"));
    assert_eq!(world.wait(1), ["Evict web-1"]);
}

#[test]
fn a_pod_that_is_only_reserved_is_no_cover() {
    let mut world = world("decide");
    world.delete("web-3");
    world.apply(replica("web-4"));
    assert_eq!(world.filter(&replica("web-4"), &["c"]), ["c"]);
    world.plan(vec![to_b("web-1"), to_b("web-2")]);
    assert_eq!(world.wait(1), ["review web-1"]);
}

#[test]
fn a_replacement_is_not_moved_again_until_another_pod_comes_or_goes() {
    let changes: [fn(&mut World); 2] = [
        |it| it.apply(cpus("new", 1).on("c")),
        |it| it.delete("other"),
    ];
    for change in changes {
        let mut world = world("decide");
        world.begin();
        for (old, new) in [("web-1", "web-4"), ("web-2", "web-5")] {
            let ending = json!({"metadata": {"deletionTimestamp": world.now}});
            world.apply(ready(old, "a").with(ending));
            world.apply(ready(new, "b"));
            world.wait(1);
            world.delete(old);
        }
        let arrived = |world: &World| world.engine.moves_so_far(world.now).arrived.len();
        assert_eq!(arrived(&world), 2);
        change(&mut world);
        assert_eq!(arrived(&world), 0);
    }
}
