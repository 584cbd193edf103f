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
fn another_victim_is_named_if_nodesift_does_not_evict_for_that_pod() {
    let disabled = json!({"multiPoint": {"disabled": [{"name": "DefaultPreemption"}]}});
    let profiles = json!([
        {"schedulerName": "default-scheduler"},
        {"schedulerName": "other", "plugins": disabled},
    ]);
    let (mut world, eviction) = evicting(json!({"profiles": profiles}));
    let other = urgent().with(json!({"spec": {"schedulerName": "other"}}));
    assert_eq!(world.preempt(&other, &BOTH), NOTHING, "room may come free");
    (world.engine).finish_eviction(&eviction, &[Fate::Spared], true, world.now);
    assert_eq!(world.preempt(&other, &BOTH), ["m: b"]);
}

#[test]
fn a_named_victim_keeps_its_mark_for_as_long_as_kube_schedulers_delete_may_take() {
    let mut world = World::deciding(&["n"]);
    world.apply(cpus("a", 4).on("n"));
    let keeps_mark = |world: &World| world.engine.victims().must_keep_mark(&"default/a".into());
    assert!(!keeps_mark(&world));
    assert_eq!(world.preempt(&urgent(), &["n: a"]), ["n: a"]);
    world.wait(29);
    assert!(keeps_mark(&world));
    world.wait(2);
    assert!(!keeps_mark(&world));
}
