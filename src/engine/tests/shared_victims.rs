//! A victim that both nodesift and kube-scheduler choose.

use super::*;

/// `a` on `n` is the cheaper victim. nodesift has begun to evict it for a pod that has since gone.
fn evicting(config: Value) -> (World, Eviction) {
    let mut world = World::new(config, &["n", "m"]);
    world.apply(cpus("a", 4).on("n"));
    world.apply(with_priority(cpus("b", 4), 1).on("m"));
    world.reject(&with_priority(cpus("first", 4), 10), &["n", "m"]);
    world.now += Duration::from_secs(1);
    let Some(Action::Evict(eviction)) = world.engine.tick(world.now, || true).pop() else {
        panic!("no eviction");
    };
    world.delete("first");
    (world, eviction)
}

fn urgent() -> lab::Pod {
    with_priority(cpus("p", 4), 100)
}

const BOTH: [&str; 2] = ["n: a", "m: b"];

#[test]
fn a_victim_is_named_to_kube_scheduler_only_once_nodesifts_mark_is_certain() {
    for (fate, at_once, later) in [
        (None, &[][..], &[][..]),
        (Some(Fate::Unknown), &[], &[]),
        (Some(Fate::Spared), &[], &BOTH),
        (Some(Fate::Deleted), &["n: a"], &["n: a"]),
    ] {
        let (mut world, eviction) = evicting(json!({}));
        if let Some(fate) = fate {
            (world.engine).finish_eviction(&eviction, &[fate], true, world.now);
        }
        assert_eq!(world.preempt(&urgent(), &BOTH), at_once, "{fate:?}");
        world.wait(6);
        assert_eq!(world.preempt(&urgent(), &BOTH), later, "{fate:?}");
    }
}

#[test]
fn nodesift_evicts_the_victim_that_it_did_not_name() {
    let (mut world, eviction) = evicting(json!({}));
    (world.engine).finish_eviction(&eviction, &[Fate::Spared], true, world.now);
    assert_eq!(world.preempt(&urgent(), &BOTH), NOTHING);
    world.apply(marked(&urgent()));
    assert_eq!(world.wait(2), ["evict [a] for p"]);
}

#[test]
fn the_victim_is_named_and_marked_afresh_if_nodesift_does_not_evict_for_that_pod() {
    for (plugin, has_failed) in [
        ("DefaultPreemption", true),
        ("VolumeZone", true),
        ("VolumeZone", false),
    ] {
        let disabled = json!({"multiPoint": {"disabled": [{"name": plugin}]}});
        let profiles = json!([
            {"schedulerName": "default-scheduler"},
            {"schedulerName": "other", "plugins": disabled},
        ]);
        let (mut world, eviction) = evicting(json!({"profiles": profiles}));
        if has_failed {
            (world.engine).finish_eviction(&eviction, &[Fate::Spared], true, world.now);
        }
        let other = urgent().with(json!({"spec": {"schedulerName": "other"}}));
        assert_eq!(world.preempt(&other, &BOTH), ["n: a"], "{plugin}");
        assert!(
            world
                .engine
                .victims()
                .has_doubtful_mark(&eviction.victims[0])
        );
    }
}

#[test]
fn a_named_victim_keeps_its_mark_for_as_long_as_kube_scheduler_may_be_deleting_it() {
    let mut world = World::deciding(&["n", "m"]);
    world.add([cpus("a", 4).on("n"), cpus("b", 4).on("m")]);
    let kept = |world: &World| {
        ["default/a", "default/b"].map(|it| world.engine.victims().marks.must_keep(&it.into()))
    };
    assert_eq!(kept(&world), [false, false]);
    assert_eq!(world.preempt(&urgent(), &BOTH), BOTH);
    assert_eq!(kept(&world), [true, true]);
    world.apply(marked(&urgent()).with(json!({"status": {"nominatedNodeName": "m"}})));
    world.wait(29);
    assert_eq!(kept(&world), [false, true]);
    world.wait(2);
    assert_eq!(kept(&world), [false, false]);
}
