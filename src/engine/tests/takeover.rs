//! What a process finds out from the cluster at the start of its term.

use lab::claims::{
    bound_to, claiming, gpu_claim, gpu_class, gpus, holding, mounting, storage_class, volume,
    volume_claim, with,
};

use super::*;

#[test]
fn a_pod_whose_claim_is_tied_to_a_node_keeps_its_room_there() {
    let claim = |patch| with(volume_claim("c", "made"), patch);
    let selected =
        json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "n"}}});
    let kept = json!({"spec": {"claimRef": {"namespace": "default", "name": "c"}}});
    let allocated = with(
        gpu_claim("c", &[json!({})]),
        json!({"status": holding("n", 1)}),
    );
    let cases = [
        (vec![claim(selected)], mounting("c"), 1),
        (
            vec![claim(bound_to("v")), volume("v", "made", "n")],
            mounting("c"),
            1,
        ),
        (
            vec![claim(json!({})), with(volume("v", "made", "n"), kept)],
            mounting("c"),
            1,
        ),
        (vec![allocated], claiming("c"), 1),
        (
            vec![claim(json!({})), volume("v", "made", "n")],
            mounting("c"),
            0,
        ),
        (vec![gpu_claim("c", &[json!({})])], claiming("c"), 0),
    ];
    for (index, (objects, uses, reservations)) in cases.into_iter().enumerate() {
        let mut world = World::deciding(&["n", "m"]);
        for object in [storage_class("made"), gpu_class(), gpus("n", 1)]
            .into_iter()
            .chain(objects)
        {
            world.apply(object);
        }
        world.apply(cpus("db", 3).with(uses));
        world.engine.take_over(world.now);
        assert_eq!(
            world.engine.reservations().count(),
            reservations,
            "case {index}"
        );
        assert_eq!(
            world.filter(&cpus("web", 3), &["n"]).len(),
            1 - reservations
        );
    }
}

#[test]
fn only_the_pods_that_fit_are_fenced_and_those_turned_away_are_woken() {
    let mut world = World::deciding(&["n"]);
    world.apply(cpus("small", 1));
    world.apply(marked(&cpus("huge", 9)));
    world.apply(cpus("foreign", 1).with(json!({"spec": {"schedulerName": "other"}})));
    let fenced = world.engine.pods_to_fence(world.now);
    assert_eq!(
        Vec::from_iter(fenced.iter().map(|pod| &*pod.name)),
        ["small"]
    );
    world.engine.take_over(world.now);
    assert_eq!(world.wait(5), ["wake huge"]);
}

/// The end of kube-scheduler's message, and whether it means that nodesift should evict.
const PREEMPTION_OUTCOMES: [(&str, bool); 4] = [
    (
        r#"Post "http://127.0.0.1:8888/preempt": connection refused"#,
        true,
    ),
    (
        "failed preempt with extender at URL http://127.0.0.1:8888/preempt, code 503",
        true,
    ),
    ("no candidate node for preemption", false),
    (
        "0/1 nodes are available: 1 Preemption is not helpful for scheduling.",
        false,
    ),
];

fn after_preemption(pod: lab::Pod, outcome: &str) -> lab::Pod {
    let message = format!("0/1 nodes are available: 1 Insufficient cpu. preemption: {outcome}");
    let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
    pod.with(json!({"status": {"conditions": [condition]}}))
}

#[test]
fn nodesift_evicts_for_a_pod_that_it_was_never_asked_about_only_if_the_call_failed() {
    for (outcome, evicts) in PREEMPTION_OUTCOMES {
        for shows_before_takeover in [true, false] {
            let mut world = World::deciding(&["n"]);
            let urgent = with_priority(cpus("urgent", 4), 10);
            world.apply(cpus("low", 4).on("n"));
            if !shows_before_takeover {
                world.apply(urgent.clone());
                world.engine.take_over(world.now);
            }
            world.apply(after_preemption(urgent, outcome));
            if shows_before_takeover {
                world.engine.take_over(world.now);
            }
            let actions = world.wait(3);
            let has_evicted = actions.contains(&"evict [low] for urgent".to_owned());
            assert_eq!(has_evicted, evicts, "{outcome}: {actions:?}");
            if evicts && shows_before_takeover {
                assert_eq!(actions, ["wake urgent", "evict [low] for urgent"]);
            }
        }
    }
}

#[test]
fn only_nodesifts_own_mark_has_a_new_process_evict_what_is_left_of_a_gang() {
    for (message, evicts) in [("preempting", false), ("preempting (by nodesift)", true)] {
        let mut world = gangs::world(json!({}));
        let mark = json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler", "message": message});
        let last = gangs::gang("g", 2).remove(0).on("a");
        world.apply(last.with(json!({"status": {"conditions": [mark]}})));
        world.engine.take_over(world.now);
        let actions = world.wait(5);
        let has_evicted = actions.iter().any(|it| it.starts_with("evict"));
        assert_eq!(has_evicted, evicts, "{actions:?}");
    }
}

#[test]
fn the_silence_of_a_member_that_an_earlier_process_braked_costs_no_victim() {
    let braked = "no node fits, and the pod is being retried too often: pod group \"default/g\" does not fit";
    for (message, evicts) in [("0/4 nodes are available", true), (braked, false)] {
        let mut world = gangs::world(json!({}));
        let members = Vec::from_iter(
            gangs::gang("g", 2)
                .into_iter()
                .map(|it| with_priority(it, 9)),
        );
        let condition = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        let waiting = members[1]
            .clone()
            .with(json!({"status": {"conditions": [condition]}}));
        world.add([members[0].clone().on("a"), waiting.clone()]);
        world.add(["c", "d"].map(|node| cpus(node, 4).on(node)));
        world.engine.take_over(world.now);
        let actions = world.wait_on_silent_member(Some(&waiting));
        let has_evicted = actions.iter().any(|it| it.starts_with("evict"));
        assert_eq!(has_evicted, evicts, "{actions:?}");
    }
}

#[test]
fn a_reserved_claim_that_is_seen_bound_before_its_volume_does_not_fail_its_pod() {
    let mut world = World::deciding(&["n"]);
    world.apply(storage_class("made"));
    world.apply(volume_claim("c", "made"));
    let db = cpus("db", 1).with(mounting("c"));
    world.apply(db.clone());
    assert_eq!(world.filter(&db, &["n"]), ["n"]);
    world.apply(with(volume_claim("c", "made"), bound_to("v")));
    assert_eq!(world.filter(&db, &["n"]), ["n"]);
}
