//! Moving `web-1` and `web-2` from node `a` to `b`, for a pod that needs all of `a`.

use super::moves::{NODES, ready, replica, to_b};
use super::*;
use crate::planner::{Assignment, Evacuation, MovePlan, PlannedMove, RoomPlan};

fn large(priority: i32) -> lab::Pod {
    with_priority(cpus("large", 4), priority)
}

/// `b` has room for two pods, and `c` for one.
fn world(rebalance: Value, waiting: &lab::Pod) -> World {
    let mut world = World::new(json!({"mode": "decide", "rebalance": rebalance}), &NODES);
    world.apply(with_priority(cpus("other", 2), 100).on("b"));
    world.apply(with_priority(cpus("another", 2), 100).on("c"));
    for (name, node) in [("web-1", "a"), ("web-2", "a"), ("web-3", "c")] {
        world.apply(ready(name, node));
    }
    world.apply(marked(waiting));
    world
}

impl World {
    fn plan_room(&mut self, waiting: &lab::Pod) {
        self.plan_rooms(&[(waiting, "a")]);
    }

    fn plan_rooms(&mut self, waiting: &[(&lab::Pod, &str)]) {
        let pod = parse(waiting[0].0);
        let assign =
            |(pod, node): &(&lab::Pod, &str)| Assignment::new(&parse(pod), &Sym::new(node));
        let planned = |name| PlannedMove {
            room_for: Some(pod.clone()),
            ..to_b(name)
        };
        let rooms = vec![RoomPlan {
            assignments: waiting.iter().map(assign).collect(),
            moves: ["web-1", "web-2"].map(planned).into(),
        }];
        let nodes = Vec::new();
        (self.engine).plan_moves(MovePlan { rooms, nodes }, self.now, self.now);
    }

    fn replace(&mut self, old: &str, new: &str) {
        self.delete(old);
        self.apply(ready(new, "b"));
    }

    /// How many nodes the preempt verb leaves of a proposal to evict both pods on `a`.
    fn propose(&mut self, pod: &lab::Pod) -> usize {
        let victim = |name| Victim {
            uid: parse(&ready(name, "a")).uid.clone(),
            pod: None,
        };
        let proposal = Proposal {
            node: "a".to_owned(),
            victims: ["web-1", "web-2"].map(victim).into(),
            violations: 0,
        };
        (self.engine.preempt(&parse(pod), vec![proposal], self.now))
            .unwrap()
            .len()
    }

    fn holds_room(&self) -> bool {
        (self.engine.cluster().nomination(&parse(&large(0)).uid)).is_some()
    }
}

fn with_the_last_pod_terminating() -> World {
    let mut world = world(json!({}), &large(0));
    world.plan_room(&large(0));
    world.wait(1);
    world.replace("web-1", "web-4");
    world.wait(1);
    world.apply(ready("web-2", "a").with(json!({"metadata": {"deletionTimestamp": world.now}})));
    world.apply(ready("web-5", "b"));
    world
}

fn is_preemption(action: &str) -> bool {
    action.starts_with("evict [") && action.ends_with("] for large")
}

#[test]
fn the_room_is_held_from_the_first_move_until_the_last_old_pod_has_ended() {
    let mut world = world(json!({}), &large(0));
    world.plan_room(&large(0));
    assert_eq!(world.wait(1), ["Evict web-1"]);
    world.replace("web-1", "web-4");
    assert_eq!(world.wait(1), ["Evict web-2"]);
    let ending = json!({"metadata": {"deletionTimestamp": world.now}});
    world.apply(ready("web-2", "a").with(ending));
    world.apply(ready("web-5", "b"));
    assert_eq!(world.wait(60), NOTHING);
    assert_eq!(world.filter(&cpus("small", 1), &["a"]), NOTHING);
    world.delete("small");
    world.delete("web-2");
    assert_eq!(world.filter(&large(0), &NODES), ["a"]);
    world.apply(large(0).on("a"));
    assert_eq!(world.wait(1), NOTHING);
    assert!(world.engine.is_ready_for_moves(world.now));
}

#[test]
fn the_room_is_given_up_if_an_old_pod_never_ends() {
    let mut world = with_the_last_pod_terminating();
    world.wait(350);
    assert!(world.holds_room());
    world.wait(20);
    assert!(!world.holds_room() && world.engine.is_ready_for_moves(world.now));
}

#[test]
fn no_further_pod_moves_once_that_would_not_start_the_pod_that_waits() {
    let changes: [fn(&mut World); 5] = [
        |it| it.delete("large"),
        |it| it.apply(large(0).on("d")),
        |it| it.apply(with_priority(cpus("urgent", 1), 10).on("a")),
        |it| it.apply(node("a").with(json!({"spec": {"unschedulable": true}}))),
        |it| it.engine.move_outdated(&to_b("web-2").pod),
    ];
    for (case, change) in changes.into_iter().enumerate() {
        let mut world = world(json!({}), &large(0));
        world.plan_room(&large(0));
        assert_eq!(world.wait(1), ["Evict web-1"]);
        change(&mut world);
        world.replace("web-1", "web-4");
        assert_eq!(world.wait(40), NOTHING, "{case}");
        assert_eq!((world.held_places(), world.holds_room()), (0, false));
        assert!(world.engine.is_ready_for_moves(world.now), "{case}");
    }
}

#[test]
fn no_pod_moves_unless_all_have_a_place_and_that_is_enough() {
    let changes: [fn(&mut World); 3] = [
        |it| it.apply(cpus("new", 1).on("b")),
        |it| it.apply(cpus("new", 1).on("a")),
        |it| it.apply(node("d")),
    ];
    for change in changes {
        let mut world = world(json!({}), &large(0));
        change(&mut world);
        world.plan_room(&large(0));
        assert_eq!((world.wait(5), world.held_places()), (vec![], 0));
        assert!(!world.holds_room());
    }
}

#[test]
fn a_place_that_is_held_for_a_waiting_pods_sake_goes_only_to_a_more_important_pod() {
    let mut world = world(json!({}), &large(0));
    world.plan_room(&large(0));
    world.wait(1);
    assert_eq!(world.filter(&cpus("later", 2), &NODES), NOTHING);
    assert_eq!((world.wait(5), world.held_places()), (vec![], 2));
    let urgent = with_priority(cpus("urgent", 2), 1);
    assert_eq!(world.filter(&urgent, &["b"]), ["b"]);
}

#[test]
fn moves_come_before_a_preemption() {
    let mut world = world(json!({}), &large(10));
    assert_eq!(world.propose(&large(10)), 0);
    assert!(world.engine.needs_plan_for_room(world.now));
    assert_eq!(world.wait(10), NOTHING);
    world.plan_room(&large(10));
    assert_eq!(world.wait(1), ["Evict web-1"]);
    world.delete("web-1");
    world.apply(replica("web-4").on("b"));
    assert_eq!((world.wait(120), world.propose(&large(10))), (vec![], 0));
    world.apply(ready("web-4", "b"));
    assert_eq!(world.wait(1), ["Evict web-2"]);
}

#[test]
fn the_preemption_follows_if_no_move_would_help_or_no_plan_comes() {
    for has_plan in [true, false] {
        let mut world = world(json!({}), &large(10));
        assert_eq!(world.propose(&large(10)), 0);
        // A plan of a list from before the pod asked says nothing of it.
        let before = world.now - Duration::from_secs(1);
        (world.engine).plan_moves(MovePlan::default(), before, world.now);
        assert_eq!(world.wait(if has_plan { 2 } else { 29 }), NOTHING);
        if has_plan {
            (world.engine).plan_moves(MovePlan::default(), world.now, world.now);
        }
        assert!(is_preemption(&world.wait(2)[0]));
    }
}

#[test]
fn the_preemption_follows_if_a_move_fails() {
    let mut world = world(json!({}), &large(10));
    world.propose(&large(10));
    world.plan_room(&large(10));
    assert_eq!(world.wait(1), ["Evict web-1"]);
    let refusal = MoveRefusal::ForGood("forbidden".to_owned());
    (world.engine).move_refused(&to_b("web-1").pod, MoveWrite::Evict, refusal, world.now);
    assert!(is_preemption(&world.wait(2)[1]));
}

#[test]
fn no_preemption_waits_for_a_dry_run_nor_for_a_system_critical_pod() {
    for (rebalance, pod) in [
        (json!({"dryRun": true}), large(10)),
        (json!({}), large(2_000_000_000)),
    ] {
        assert_eq!(world(rebalance, &pod).propose(&pod), 1);
    }
}

#[test]
fn explain_names_the_room_that_is_being_made() {
    let mut world = world(json!({}), &large(10));
    let notes = |world: &World, pod| {
        (world.engine).notes_on_moves(&parse(&pod), |node| node.as_str() == "a", world.now)
    };
    world.propose(&large(10));
    assert_eq!(
        notes(&world, large(10)),
        [
            "Before any pod is evicted for it, nodesift looks for pods to move instead. That takes at most 30s."
        ]
    );
    world.plan_room(&large(10));
    world.wait(1);
    assert_eq!(
        notes(&world, large(10)),
        [
            "nodesift is making room for the pod, by moving others. Yet to be moved: default/web-1, default/web-2."
        ]
    );
    assert_eq!(
        notes(&world, cpus("small", 1)),
        [
            "Pods are being moved to make room for pod default/large. Until it starts, that room is held on a."
        ]
    );
    assert_eq!(
        notes(&world, ready("web-1", "a"))[0],
        "The pod is being moved to b, to make room on node a for pod default/large."
    );
}

#[test]
fn the_room_that_was_kept_for_a_group_is_no_obstacle_to_its_moves() {
    let profile = lab::profile_with(&json!({"Coscheduling": {"keepRoomAfter": "1s"}}));
    let config = json!({"mode": "decide", "rebalance": {}, "profiles": [profile]});
    let mut world = World::new(config, &NODES);
    for (name, node) in [("web-1", "a"), ("web-2", "a"), ("web-3", "b")] {
        world.apply(ready(name, node));
    }
    let created = json!({"metadata": {"creationTimestamp": world.now}});
    let members = ["one", "two"].map(|it| cpus(it, 4).member_of("job", 2).with(created.clone()));
    members.iter().for_each(|it| world.apply(marked(it)));
    world.wait(5);
    let kept = world.engine.moves_so_far(world.now).kept;
    assert!(kept.iter().any(|it| it.node.as_str() == "b"));

    world.plan_rooms(&[(&members[0], "a"), (&members[1], "c")]);
    assert_eq!(world.wait(1), ["Evict web-1"]);
    assert_eq!(world.engine.moves_so_far(world.now).kept.len(), 0);
}

/// Node `d` is being emptied, and the replacement of `db-1` does not get Ready.
fn beside_a_slow_move(rebalance: Value, waiting: &lab::Pod) -> World {
    let mut world = world(rebalance, waiting);
    world.delete("large");
    for (name, cpu) in [("d", "1"), ("e", "1")] {
        world.apply(node(name).allocatable("cpu", cpu));
    }
    world.apply(ready("db-1", "d"));
    let (node, to) = (Sym::new("d"), Sym::new("e"));
    let moves = vec![PlannedMove {
        pod: parse(&ready("db-1", "d")),
        from: node.clone(),
        to,
        ready_pods: 1,
        ..to_b("db-1")
    }];
    let (rooms, nodes) = (Vec::new(), vec![Evacuation { node, moves }]);
    (world.engine).plan_moves(MovePlan { rooms, nodes }, world.now, world.now);
    assert_eq!(world.wait(1), ["Evict db-1"]);
    world.delete("db-1");
    world.apply(replica("db-2").on("e"));
    world.apply(marked(waiting));
    assert_eq!(world.propose(waiting), 0);
    world
}

#[test]
fn the_preemption_follows_if_other_moves_keep_its_own_from_beginning() {
    let mut world = beside_a_slow_move(json!({"maxConcurrentMoves": 1}), &large(10));
    world.plan_room(&large(10));
    assert_eq!(world.wait(29), NOTHING);
    assert!(is_preemption(&world.wait(3)[0]));
}

#[test]
fn a_plan_that_was_made_during_moves_is_made_again_before_a_preemption() {
    let mut world = beside_a_slow_move(json!({}), &large(10));
    (world.engine).plan_moves(MovePlan::default(), world.now, world.now);
    assert_eq!(world.wait(10), NOTHING);
    assert!(!world.engine.needs_plan_for_room(world.now));
    world.apply(ready("db-2", "e"));
    assert_eq!(world.wait(3), NOTHING);
    assert!(world.engine.needs_plan_for_room(world.now));
    (world.engine).plan_moves(MovePlan::default(), world.now, world.now);
    assert!(is_preemption(&world.wait(2)[0]));
}

#[test]
fn a_more_important_pod_waits_for_the_room_that_moves_are_freeing() {
    let mut world = with_the_last_pod_terminating();
    world.wait(5);
    let urgent = with_priority(cpus("urgent", 4), 1000);
    world.apply(marked(&urgent));
    assert_eq!(world.propose(&urgent), 0);
    (world.engine).plan_moves(MovePlan::default(), world.now, world.now);
    assert_eq!(world.propose(&urgent), 0);
    assert_eq!(world.wait(50), ["nominate urgent to a", "withdraw large"]);
    world.delete("web-2");
    assert_eq!(world.filter(&urgent, &NODES), ["a"]);
}
