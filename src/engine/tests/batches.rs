//! Which pods a batch takes, and what it leaves to do.

use std::collections::BTreeSet;

use lab::claims::{bound_to, claiming, mounting, storage_class, volume, volume_claim, with};

use super::*;

const NODES: [&str; 3] = ["a", "b", "c"];

fn batching(plugins: Value) -> World {
    let config =
        json!({"mode": "decide", "batch": true, "profiles": [lab::profile_with(&plugins)]});
    World::new(config, &NODES)
}

fn small(name: &str) -> lab::Pod {
    pod(name).request("cpu", "100m")
}

impl World {
    /// Applies `first`, and then its siblings `s0`, `s1` and so on.
    fn queue(&mut self, siblings: usize, make: impl Fn(&str) -> lab::Pod) -> lab::Pod {
        self.apply(make("first"));
        (0..siblings).for_each(|index| self.apply(make(&format!("s{index}"))));
        make("first")
    }

    fn start(&mut self, pod: &lab::Pod, offer: &[&str]) -> Option<Batch> {
        self.filter(pod, offer);
        self.engine.start_batch(&parse(pod), offer, self.now)
    }

    fn next_bind(&mut self, batch: &mut Batch) -> Option<(String, String)> {
        loop {
            match self.engine.step_batch(batch, self.now) {
                BatchStep::Bind(pod, node) | BatchStep::NominateAndBind(pod, node) => {
                    return Some((pod.name.to_string(), node.to_string()));
                }
                BatchStep::PassedOver => {}
                BatchStep::Done => return None,
            }
        }
    }

    fn rest_of(&mut self, mut batch: Batch) -> Vec<(String, String)> {
        std::iter::from_fn(|| self.next_bind(&mut batch)).collect()
    }

    /// The pods that this filter call binds.
    fn batched(&mut self, pod: &lab::Pod, offer: &[&str]) -> Vec<String> {
        let binds = self.start(pod, offer).map(|batch| self.rest_of(batch));
        binds.into_iter().flatten().map(|(pod, _)| pod).collect()
    }

    fn reported(&mut self) -> Vec<String> {
        let pods = std::iter::from_fn(|| self.engine.take_unreported_pod());
        pods.map(|(pod, _)| pod.name.to_string()).collect()
    }
}

#[test]
fn siblings_go_oldest_first_to_offered_nodes_until_those_are_full() {
    let mut world = batching(json!({}));
    let first = world.queue(10, |name| cpus(name, 1));
    let batch = world.start(&first, &["a", "b"]).unwrap();
    let (pods, nodes): (Vec<_>, BTreeSet<_>) = world.rest_of(batch).into_iter().unzip();
    assert_eq!(pods, ["s0", "s1", "s2", "s3", "s4", "s5", "s6"]);
    assert_eq!(Vec::from_iter(nodes), ["a", "b"]);
    assert_eq!(world.filter(&cpus("s7", 1), &NODES), ["c"]);
}

#[test]
fn each_sibling_is_held_to_its_own_labels_and_rules() {
    let rule =
        json!({"selector": {"matchLabels": {"app": "few"}}, "topologyKey": HOSTNAME, "max": 1});
    let mut world = batching(json!({"PodLimit": {"rules": [rule]}}));
    let first = world.queue(0, small);
    for index in 0..5 {
        world.apply(small(&format!("few-{index}")).label("app", "few"));
        let apart = small(&format!("apart-{index}")).namespace("other");
        world.apply(apart.label("app", "apart").anti_affinity(HOSTNAME, "apart"));
    }
    let batch = world.start(&first, &NODES).unwrap();
    let binds = world.rest_of(batch);
    for app in ["few", "apart"] {
        let own = binds.iter().filter(|(pod, _)| pod.starts_with(app));
        let mut nodes: Vec<_> = own.map(|(_, node)| node).collect();
        nodes.sort();
        assert_eq!(nodes, NODES);
    }
}

#[test]
fn pods_that_kube_scheduler_could_tell_apart_or_must_handle_are_left_out() {
    let spec = |fields: Value| json!({"spec": fields});
    let port = json!([{"name": "main", "image": "app", "ports": [{"hostPort": 80}], "resources": {"requests": {"cpu": "100m"}}}]);
    for (name, patch) in [
        ("selector", spec(json!({"nodeSelector": {HOSTNAME: "a"}}))),
        (
            "toleration",
            spec(json!({"tolerations": [{"operator": "Exists"}]})),
        ),
        ("overhead", spec(json!({"overhead": {"cpu": "1m"}}))),
        ("port", spec(json!({"containers": port}))),
        ("lower", spec(json!({"priority": -1}))),
        ("scheduler", spec(json!({"schedulerName": "other"}))),
        (
            "gated",
            spec(json!({"priority": 5, "schedulingGates": [{"name": "wait"}]})),
        ),
        (
            "group",
            spec(json!({"schedulingGroup": {"podGroupName": "g"}})),
        ),
        ("unknown", spec(json!({"affinity": {"rackAffinity": {}}}))),
        ("volume", mounting("data")),
        ("device", claiming("gpu")),
        ("nominated", json!({"status": {"nominatedNodeName": "a"}})),
        (
            "leaving",
            json!({"metadata": {"deletionTimestamp": "2026-01-01T12:00:00Z"}}),
        ),
    ] {
        let mut world = batching(json!({}));
        world.apply(small(name).with(patch));
        let first = world.queue(4, small);
        assert_eq!(
            world.batched(&first, &NODES),
            ["s0", "s1", "s2", "s3"],
            "{name}"
        );
    }
}

#[test]
fn a_shared_claim_must_be_bound() {
    let mut world = batching(json!({}));
    world.apply(storage_class("local"));
    world.apply(volume("disk", "local", "a"));
    world.apply(volume_claim("data", "local"));
    let first = world.queue(4, |name| small(name).with(mounting("data")));
    assert_eq!(world.batched(&first, &NODES), NOTHING);
    world.apply(with(volume_claim("data", "local"), bound_to("disk")));
    assert_eq!(world.batched(&first, &["a"]).len(), 4);
}

#[test]
fn there_is_no_batch_without_grounds_for_one() {
    type Spoiler = fn(&mut World, lab::Pod) -> lab::Pod;
    let cases: [(&str, Spoiler); 5] = [
        ("too few", |world, first| {
            world.delete("s0");
            first
        }),
        ("the cache lags", |world, first| {
            world.delete("first");
            first
        }),
        ("a watch is broken", |world, first| {
            world.engine.set_cache_current(false);
            first
        }),
        ("the offer is of a nominated node", |_, first| {
            first.with(json!({"status": {"nominatedNodeName": "a"}}))
        }),
        ("kube-scheduler has a sibling in hand", |world, first| {
            world.filter(&small("s0"), &["unknown"]);
            first
        }),
    ];
    for (case, spoil) in cases {
        let mut world = batching(json!({}));
        let first = world.queue(4, small);
        let first = spoil(&mut world, first);
        assert_eq!(world.batched(&first, &NODES), NOTHING, "{case}");
    }
    let lacking = json!({"plugins": {"filter": {"disabled": [{"name": "NodePorts"}]}}});
    for config in [
        json!({"mode": "decide"}),
        json!({"mode": "decide", "batch": true, "profiles": [lacking]}),
    ] {
        let mut world = World::new(config, &NODES);
        let first = world.queue(4, small);
        assert_eq!(world.batched(&first, &NODES), NOTHING);
    }
}

#[test]
fn a_resource_of_another_extender_keeps_its_pods_out() {
    let mut world = batching(json!({}));
    world.apply(node("a").allocatable("example.com/share", "10"));
    let first = world.queue(4, |name| pod(name).limit("example.com/share", "1"));
    world
        .engine
        .keep_from_batches(["example.com/share"].into_iter());
    assert_eq!(world.batched(&first, &["a"]), NOTHING);
    world
        .engine
        .keep_from_batches(["example.com/other"].into_iter());
    assert_eq!(world.batched(&first, &["a"]).len(), 4);
}

#[test]
fn a_more_important_pod_goes_first_unless_it_is_stuck() {
    let urgent = |count| with_priority(cpus("urgent", count), 10);
    for (rival, batched) in [
        (urgent(1), 0),
        (urgent(9), 0),
        (marked(&urgent(1)), 0),
        (marked(&urgent(9)), 4),
    ] {
        let mut world = batching(json!({}));
        let first = world.queue(4, small);
        world.apply(rival.clone());
        assert_eq!(
            world.batched(&first, &NODES).len(),
            batched,
            "{}",
            Value::from(rival)
        );
    }
}

#[test]
fn a_batch_ends_when_a_more_important_pod_comes_or_gets_room() {
    let urgent = with_priority(cpus("urgent", 4), 10);
    for is_known in [false, true] {
        let mut world = batching(json!({}));
        NODES
            .iter()
            .for_each(|node| world.apply(cpus(node, 1).on(node)));
        let first = world.queue(4, small);
        if is_known {
            world.apply(marked(&urgent));
        }
        let mut batch = world.start(&first, &["a"]).unwrap();
        assert!(world.next_bind(&mut batch).is_some());
        world.apply(small("s0").on("a"));
        assert!(world.next_bind(&mut batch).is_some());
        match is_known {
            true => world.delete("c"),
            false => world.apply(urgent.clone()),
        }
        assert_eq!(world.next_bind(&mut batch), None);
    }
}

#[test]
fn a_batch_fills_at_most_half_of_a_sample() {
    let names: Vec<_> = (0..150).map(|index| format!("n{index}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    for (offered, batched) in [(100, 50), (150, 120), (99, 120)] {
        let mut world = World::new(json!({"mode": "decide", "batch": true}), &names);
        let first = world.queue(120, small);
        assert_eq!(world.batched(&first, &names[..offered]).len(), batched);
    }
}

#[test]
fn a_node_that_takes_the_place_of_an_offered_one_gets_nothing() {
    let mut world = batching(json!({}));
    let first = world.queue(4, small);
    let batch = world.start(&first, &["a", "b"]).unwrap();
    world.engine.release(&parse(&first).uid, world.now);
    (world.engine).remove(&ObjectKey::new(Kind::Node, "", "b", ""), world.now);
    world.apply(node("new"));
    let nodes = BTreeSet::from_iter(world.rest_of(batch).into_iter().map(|(_, node)| node));
    assert_eq!(Vec::from_iter(nodes), ["a"]);
}

#[test]
fn only_a_pod_that_the_batch_did_bind_gets_its_event_from_nodesift() {
    let mut world = batching(json!({}));
    let first = world.queue(4, small);
    assert_eq!(world.batched(&first, &["a"]).len(), 4);
    let outcomes = [
        BindOutcome::Accepted,
        BindOutcome::Unknown(1),
        BindOutcome::Refused,
        BindOutcome::Refused,
    ];
    for (index, outcome) in outcomes.into_iter().enumerate() {
        (world.engine).finish_bind(&format!("default/s{index}"), outcome, world.now);
    }
    assert_eq!(
        (world.engine.reservations().count(), world.reported().len()),
        (3, 0)
    );

    assert_eq!(world.filter(&small("s2"), &["a"]), ["a"]);
    assert_eq!(world.bind(&small("s2"), "a"), Ok(BindStart::Proceed));
    for (name, node) in [
        ("s0", "a"),
        ("s1", "a"),
        ("s2", "a"),
        ("s3", "b"),
        ("s0", "a"),
    ] {
        world.apply(small(name).on(node));
    }
    assert_eq!(world.reported(), ["s0", "s1"]);
}

#[test]
fn a_late_attempt_gets_no_other_node_evicts_nobody_and_is_mended() {
    let mut world = batching(json!({}));
    world.apply(with_priority(cpus("victim", 4), -1).on("b"));
    let bound = small("late").on("a");
    world.apply(bound.clone());
    assert_eq!(world.filter(&small("late"), &NODES), ["a"]);
    let refusal = world.verdicts(&small("late"), &["b", "c"]).unwrap_err();
    assert_eq!(refusal, "nodesift has already bound this pod to node a");
    let victims = vec![Victim {
        uid: "default/victim".into(),
        pod: None,
    }];
    let proposal = Proposal {
        node: "b".into(),
        victims,
        violations: 0,
    };
    let answer = world
        .engine
        .preempt(&parse(&small("late")), vec![proposal], world.now);
    assert!(answer.unwrap().is_empty());

    assert_eq!(world.wait(1), NOTHING);
    world.apply(marked(&bound));
    assert_eq!(world.wait(3), ["mend late", "mend late"]);
    world.apply(bound);
    assert_eq!(world.wait(3), NOTHING);
}

#[test]
fn a_gang_is_bound_once_every_planned_node_has_been_offered() {
    let mut world = batching(json!({"Coscheduling": {}}));
    let member = |name: &str| cpus(name, 2).member_of("g", 6);
    let first = world.queue(5, member);
    assert_eq!(world.batched(&first, &["a", "b"]), NOTHING);
    assert_eq!(world.engine.reservations().count(), 6);
    let passed = world.filter(&first, &["a", "b"]).len();

    // Those two are in kube-scheduler's hands, if it was given a node for them.
    let batched = world.batched(&member("s0"), &["c"]);
    assert_eq!(batched.len(), 5 - passed);
    assert!(!batched.contains(&"s0".to_owned()));
}

#[test]
fn a_member_of_another_shape_needs_an_offer_of_its_own() {
    let mut world = batching(json!({"Coscheduling": {}}));
    let leader = cpus("leader", 2).member_of("g", 6);
    world.apply(leader.clone());
    let first = world.queue(4, |name| cpus(name, 1).member_of("g", 6));
    assert_eq!(world.batched(&first, &NODES), NOTHING);
    assert_eq!(world.batched(&leader, &NODES).len(), 4);
}

#[test]
fn a_reload_turns_batches_on_for_pods_that_already_wait() {
    let mut world = World::deciding(&NODES);
    let first = world.queue(4, small);
    let config = Config::from_value(&json!({"mode": "decide", "batch": true})).unwrap();
    world.engine.replace_settings(config.settings, world.now);
    assert_eq!(world.batched(&first, &NODES).len(), 4);
}

#[test]
fn full_nodes_end_a_batch_early_and_put_off_the_next() {
    let mut world = batching(json!({}));
    let first = world.queue(500, |name| cpus(name, 4));
    let mut batch = world.start(&first, &["a"]).unwrap();
    let steps = std::iter::repeat_with(|| world.engine.step_batch(&mut batch, world.now));
    assert_eq!(
        steps
            .take_while(|step| matches!(step, BatchStep::PassedOver))
            .count(),
        32
    );
    assert!(world.start(&cpus("s0", 4), &NODES).is_none());
}

#[test]
fn an_old_offer_no_longer_vouches_for_a_member() {
    let mut world = batching(json!({"Coscheduling": {}}));
    let leader = cpus("leader", 2).member_of("g", 6);
    world.apply(leader.clone());
    let first = world.queue(4, |name| cpus(name, 1).member_of("g", 6));
    assert_eq!(world.batched(&first, &NODES), NOTHING);
    world.wait(11);
    assert_eq!(world.batched(&leader, &NODES), NOTHING);
    assert_eq!(world.engine.reservations().count(), 6);
}

#[test]
fn a_pod_of_a_profile_that_the_config_does_not_name_is_not_overtaken() {
    let mut world = batching(json!({}));
    let other = |name| small(name).with(json!({"spec": {"schedulerName": "other"}}));
    world.apply(other("earlier"));
    world.start(&other("earlier"), &NODES);
    world.apply(with_priority(other("urgent"), 10));
    let first = world.queue(4, small);
    assert_eq!(world.batched(&first, &NODES), NOTHING);
}

#[test]
fn small_pods_leave_the_room_of_an_older_large_one() {
    let mut world = batching(json!({}));
    world.apply(cpus("first", 1));
    world.apply(cpus("large", 4));
    (0..15).for_each(|index| world.apply(cpus(&format!("s{index}"), 1)));
    assert_eq!(world.batched(&cpus("first", 1), &NODES).len(), 7);
    assert_eq!(world.filter(&cpus("large", 4), &NODES).len(), 1);
}
