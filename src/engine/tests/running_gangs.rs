//! What may be evicted of a gang that runs: its surplus for others, and the rest for its own restart.

use super::gangs::{NODES, world};
use super::pool::owned;
use super::*;

fn job(name: &str, spec: Value) -> Value {
    json!({"kind": "Job", "metadata": {"name": name}, "spec": spec})
}

fn member(index: usize, size: usize) -> lab::Pod {
    let pod = cpus(&format!("m{index}"), 4).member_of("g", size);
    owned(
        pod.label(
            "batch.kubernetes.io/job-completion-index",
            &index.to_string(),
        ),
        "Job",
        "g",
    )
}

fn elastic(minimum: usize) -> World {
    let mut world = world(json!({}));
    world.add((0..4).map(|it| member(it, minimum).on(NODES[it])));
    world
}

impl World {
    /// kube-scheduler proposes each node's pods, and nodesift evicts by itself if it declines.
    fn victims_for(&mut self, pod: lab::Pod, nodes: &[&str]) -> String {
        let pod = marked(&with_priority(pod, 10));
        self.apply(pod.clone());
        let proposal = |node: &&str| {
            let all = self.engine.cluster.nodes();
            let victims = all.pods(all.id(node).unwrap()).iter().take(1);
            let victims = victims.map(|it| Victim {
                uid: it.uid.clone(),
                pod: None,
            });
            Proposal {
                node: node.to_string(),
                victims: victims.collect(),
                violations: 0,
            }
        };
        let proposals = nodes.iter().map(proposal).collect();
        let answers = self
            .engine
            .preempt(&parse(&pod), proposals, self.now)
            .unwrap();
        let named = answers
            .iter()
            .flat_map(|it| &it.victims)
            .map(|it| it.uid.replace("default/", ""));
        let own = self
            .wait(1)
            .into_iter()
            .filter(|it| it.starts_with("evict ["));
        Vec::from_iter(named.chain(own)).join(" ")
    }
}

#[test]
fn a_gang_does_not_go_whole_for_want_of_a_member_that_kube_scheduler_may_not_have_evicted() {
    let mut world = elastic(3);
    assert_eq!(world.victims_for(cpus("first", 4), &NODES), "m3");
    world.delete("first");
    let pinned = cpus("second", 4).with(json!({"spec": {"nodeSelector": {HOSTNAME: "b"}}}));
    assert_eq!(world.victims_for(pinned, &["b"]), "");
    (world.engine).victim_survived(&"default/m3".into(), world.now, world.now);
    let actions = world.wait(2);
    assert!(
        actions.contains(&"evict [m1] for second".to_owned()),
        "{actions:?}"
    );
}

#[test]
fn a_gang_on_one_node_is_not_left_to_kube_scheduler_which_makes_no_dry_run() {
    let mut world = world(json!({}));
    world.add(["m0", "m1"].map(|it| cpus(it, 2).member_of("g", 2).on("a")));
    let pinned = cpus("p", 4).with(json!({"spec": {"nodeSelector": {HOSTNAME: "a"}}}));
    let victims = world.victims_for(pinned, &["a"]);
    assert_eq!(victims.replace("m1 m0", "m0 m1"), "evict [m0 m1] for p");
}

#[test]
fn a_refused_victim_is_tried_again_also_if_it_or_the_preemptor_is_in_a_gang() {
    for (is_victim_member, is_preemptor_member) in [(true, false), (false, true), (true, true)] {
        let profile = lab::profile_with(&json!({"Coscheduling": {}}));
        let mut world = World::new(json!({"profiles": [profile]}), &["a"]);
        let victims = ["v0", "v1"].map(|it| match is_victim_member {
            true => cpus(it, 2).member_of("g", 2).on("a"),
            false => cpus(it, 2).on("a"),
        });
        world.add(victims.clone().map(|it| it.label("undeletable", "yes")));
        let preemptor = match is_preemptor_member {
            true => with_priority(cpus("p", 4), 10).member_of("urgent", 1),
            false => with_priority(cpus("p", 4), 10),
        };
        world.apply(preemptor.clone());
        world.reject(&preemptor, &["a"]);
        let evicts = |actions: Vec<String>| actions.iter().any(|it| it.starts_with("evict ["));
        assert!(evicts(world.wait(3)));
        world.add(victims);
        assert!(
            evicts(world.wait(30)),
            "{is_victim_member} {is_preemptor_member}"
        );
    }
}

#[test]
fn a_member_that_is_marked_as_a_victim_ties_its_gang_to_its_domain_until_it_goes() {
    let mut world = world(json!({}));
    for (name, rack) in [("a", "one"), ("b", "two"), ("c", "two")] {
        world.apply(node(name).label("rack", rack));
    }
    let in_one_rack = |index| member(index, 2).annotation("nodesift/required-topology", "rack");
    let mark =
        json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
    world.apply(
        in_one_rack(0)
            .on("a")
            .with(json!({"status": {"conditions": [mark]}})),
    );
    world.add([1, 2].map(in_one_rack));
    world.reject(&in_one_rack(1), &NODES);
    assert_eq!(world.assigned("g"), 1);
    world.delete("m0");
    world.wait(2);
    assert_eq!(world.assigned("g"), 2);
}

#[test]
fn the_silence_of_a_member_whose_error_was_marked_unschedulable_costs_no_victim() {
    for (first_reason, evicts) in [("Unschedulable", true), ("SchedulerError", false)] {
        let mut world = world(json!({}));
        let members = [0, 1].map(|it| with_priority(member(it, 2), 9));
        let failed = |reason: &str| {
            let condition = json!({"type": "PodScheduled", "status": "False", "reason": reason, "message": "not ready yet"});
            (members[1].clone()).with(json!({"status": {"conditions": [condition]}}))
        };
        world.add(["c", "d"].map(|node| cpus(node, 4).on(node)));
        world.add([
            members[0].clone().on("a"),
            failed(first_reason),
            failed("Unschedulable"),
        ]);
        let actions = world.wait_on_silent_member(Some(&failed("Unschedulable")));
        let has_evicted = actions.iter().any(|it| it.starts_with("evict"));
        assert_eq!(has_evicted, evicts, "{actions:?}");
    }
}

#[test]
fn members_above_the_minimum_go_alone_from_the_highest_index_and_then_the_rest_together() {
    let mut world = elastic(2);
    assert_eq!(world.victims_for(cpus("first", 4), &NODES), "m3");
    let pinned = cpus("second", 4).with(json!({"spec": {"nodeSelector": {HOSTNAME: "b"}}}));
    assert_eq!(world.victims_for(pinned, &["b"]), "m1");
    ["m3", "m1"].into_iter().for_each(|it| world.delete(it));
    world.add(
        [("first", "d"), ("second", "b")].map(|(it, on)| with_priority(cpus(it, 4), 10).on(on)),
    );
    // The two nodes tie, and the chosen one's victim is named first.
    let rest = world.victims_for(cpus("third", 4), &["a", "c"]);
    assert_eq!(rest.replace("m2 m0", "m0 m2"), "evict [m0 m2] for third");
}

#[test]
fn a_gang_takes_only_the_surplus_of_another_if_that_is_enough() {
    for (size, victims) in [(2, 2), (3, 4)] {
        let mut world = elastic(2);
        world.add(super::gangs::urgent(size));
        let actions = world.wait(3);
        assert_eq!(actions[0].matches(" m").count() + 1, victims, "{actions:?}");
        assert_eq!(
            actions
                .iter()
                .filter(|it| it.starts_with("evict ["))
                .count(),
            1
        );
    }
}

#[test]
fn two_jobs_under_one_label_that_each_have_the_minimum_have_no_surplus() {
    let mut world = elastic(2);
    world.add([2, 3].map(|it| owned(member(it, 2), "Job", "other").on(NODES[it])));
    // Any node costs all four, so their order is left to chance.
    let victims = world.victims_for(cpus("urgent", 4), &["d"]);
    let all = ["evict [", "m0", "m1", "m2", "m3"];
    assert!(all.iter().all(|it| victims.contains(it)), "{victims}");
}

#[test]
fn of_equal_victims_one_whose_job_would_fail_goes_last() {
    let ignores =
        json!({"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]});
    for sturdy in [
        json!({"backoffLimit": 1}),
        json!({"backoffLimit": 0, "podFailurePolicy": ignores}),
    ] {
        for (other_node, proposed) in [("a", &["a"][..]), ("b", &["a", "b"])] {
            let mut world = world(json!({}));
            world.apply(job("frail", json!({"backoffLimit": 0})));
            world.apply(job("sturdy", sturdy.clone()));
            let size = if other_node == "a" { 2 } else { 4 };
            world.add(
                [("frail", "a"), ("sturdy", other_node)]
                    .map(|(name, at)| owned(cpus(name, size), "Job", name).on(at)),
            );
            assert_eq!(world.victims_for(cpus("urgent", size), proposed), "sturdy");
        }
    }
}

/// Two members run in a rack that has lost the third's node, beside a free rack.
fn partly_bound(job_spec: Value, free_nodes: usize) -> World {
    let mut world = world(json!({"Coscheduling": {"restartAfter": "30s"}}));
    NODES[2..]
        .iter()
        .for_each(|it| world.apply(node(it).taint("gone", "", "NoSchedule")));
    NODES[..2]
        .iter()
        .for_each(|it| world.apply(node(it).label("rack", "old")));
    (0..free_nodes).for_each(|it| world.apply(node(&format!("new-{it}")).label("rack", "new")));
    world.apply(job("g", job_spec));
    world.add([racked(0).on("a"), racked(1).on("b"), marked(&racked(2))]);
    world
}

fn racked(index: usize) -> lab::Pod {
    member(index, 3).annotation("nodesift/required-topology", "rack")
}

fn evictions(actions: Vec<String>) -> Vec<String> {
    Vec::from_iter(
        actions
            .into_iter()
            .filter(|it| it.starts_with("evict") || it.contains("Restart")),
    )
}

#[test]
fn the_rest_of_a_gang_is_evicted_once_all_of_it_has_a_place_which_is_held_until_it_is_back() {
    let mut world = partly_bound(json!({"backoffLimit": 6}), 2);
    assert_eq!(evictions(world.wait(60)), NOTHING);
    world.apply(node("new-2").label("rack", "new"));
    assert_eq!(evictions(world.wait(1)), ["evict [m0 m1] for m2"]);
    world.delete("m0");
    world.delete("m1");
    world.wait(200);
    let offer = ["a", "new-0", "new-1", "new-2"];
    assert_eq!(world.filter(&cpus("other", 4), &offer), ["a"]);
    world.add([racked(3), racked(4)]);
    world.wait(1);
    assert_eq!(
        (
            world.assigned("g"),
            world.engine.cluster.nominations().count()
        ),
        (3, 0)
    );
}

#[test]
fn a_gang_is_not_restarted_early_nor_if_its_job_would_fail() {
    assert_eq!(
        evictions(partly_bound(json!({"backoffLimit": 6}), 3).wait(29)),
        NOTHING
    );
    let events = evictions(partly_bound(json!({"backoffLimit": 1}), 3).wait(60));
    assert!(
        matches!(&events[..], [only] if only.starts_with("PodGroupNotRestarted") && only.contains("would fail its Job")),
        "{events:?}"
    );
}

#[test]
fn replacements_that_have_a_node_give_it_back_when_the_last_running_member_goes() {
    let mut world = world(json!({}));
    world.add([member(0, 3).on("a"), member(1, 3), member(2, 3)]);
    world.wait(1);
    assert_eq!(world.engine.reservations.iter().count(), 2);
    world.delete("m0");
    assert_eq!(world.filter(&member(1, 3), &NODES), NOTHING);
    assert_eq!(world.engine.reservations.iter().count(), 0);
}

#[test]
fn a_member_whose_bind_is_late_gives_its_node_back_when_the_bound_one_goes() {
    let (mut world, members) = (world(json!({})), [member(0, 2), member(1, 2)]);
    world.add(members.clone());
    let node = world.filter(&members[0], &NODES)[0];
    assert_eq!(world.bind(&members[0], node), Ok(BindStart::Held));
    assert_eq!(world.accept(&members[1]), BindStart::Proceed);
    let node = world
        .engine
        .reservations
        .get("default/m1")
        .unwrap()
        .node()
        .clone();
    world.apply(members[1].clone().on(&node));
    (world.engine).note_failed_bind(&parse(&members[0]), world.now);
    world.wait(1);
    assert_eq!(world.engine.reservations.iter().count(), 1);
    world.delete("m1");
    assert_eq!(world.filter(&members[0], &NODES), NOTHING);
    assert_eq!(world.engine.reservations.iter().count(), 0);
}

fn failing_open() -> World {
    let profile = lab::profile_with(&json!({"Coscheduling": {}}));
    World::new(
        json!({"failurePolicy": "Ignore", "profiles": [profile]}),
        &NODES,
    )
}

#[test]
fn a_member_is_not_passed_again_alone_when_every_bind_failed_and_its_sibling_is_deleted() {
    let (mut world, members) = (failing_open(), [member(0, 2), member(1, 2)]);
    world.add(members.clone());
    let passed = [0, 1, 0].map(|it| world.filter(&members[it], &NODES).len());
    assert_eq!(passed, [0, 1, 1]);
    world.delete("m0");
    assert_eq!(world.filter(&members[1], &NODES), NOTHING);
    assert_eq!(world.engine.reservations.iter().count(), 0);
}

#[test]
fn replacements_whose_binds_failed_are_passed_again_only_while_some_member_runs() {
    for is_other_bound in [false, true] {
        let (mut world, new) = (failing_open(), [member(1, 3), member(2, 3)]);
        world.add([member(0, 3).on("a"), new[0].clone(), new[1].clone()]);
        let nodes = new.each_ref().map(|it| world.filter(it, &NODES)[0]);
        world.delete("m0");
        assert_eq!(world.filter(&new[0], &NODES), NOTHING);
        if is_other_bound {
            world.apply(new[1].clone().on(nodes[1]));
            assert_eq!(world.filter(&new[0], &NODES), [nodes[0]]);
        } else {
            assert_eq!(world.filter(&new[1], &NODES), NOTHING);
            assert_eq!(world.engine.reservations.iter().count(), 0);
        }
    }
}

#[test]
fn a_member_whose_own_bind_failed_in_kube_scheduler_is_not_passed_again_alone() {
    let (mut world, members) = (failing_open(), [member(0, 2), member(1, 2)]);
    world.add(members.clone());
    assert_eq!(world.filter(&members[0], &NODES), NOTHING);
    let node = world.filter(&members[1], &NODES)[0];
    assert_eq!(world.filter(&members[0], &NODES).len(), 1);
    world.apply(members[1].clone().on(node));
    world.delete("m1");
    assert_eq!(world.filter(&members[0], &NODES), NOTHING);
}

#[test]
fn a_gang_that_would_not_come_back_as_it_is_planned_is_not_restarted() {
    let down = || {
        node("b")
            .label("rack", "old")
            .taint("node.kubernetes.io/unreachable", "", "NoSchedule")
    };
    let done = racked(7)
        .on("a")
        .with(json!({"status": {"phase": "Succeeded"}}));
    let updated = marked(&racked(2)).label("controller-revision-hash", "new");
    let waits = json!({"backoffLimit": 6, "podReplacementPolicy": "Failed"});
    for (change, why) in [
        (Value::from(down()), "on a node that is down"),
        (done.into(), "has succeeded"),
        (updated.into(), "is being updated"),
    ] {
        let mut world = partly_bound(waits.clone(), 4);
        if why == "has succeeded" {
            let larger = |index| racked(index).annotation("nodesift/min-members", "4");
            world.add([larger(0).on("a"), larger(1).on("b"), marked(&larger(2))]);
        }
        world.apply(change);
        let events = evictions(world.wait(60));
        assert!(
            matches!(&events[..], [only] if only.contains(why)),
            "{events:?}"
        );
    }
    let mut world = partly_bound(json!({"backoffLimit": 6}), 3);
    world.apply(down());
    assert_eq!(evictions(world.wait(60)), ["evict [m0 m1] for m2"]);
}

#[test]
fn a_member_that_cannot_end_on_its_dead_node_gets_an_event() {
    let mut world = elastic(4);
    world.apply(job(
        "g",
        json!({"backoffLimit": 6, "podReplacementPolicy": "Failed"}),
    ));
    world.apply(node("d").taint("node.kubernetes.io/unreachable", "", "NoExecute"));
    world.apply(
        member(3, 4)
            .on("d")
            .with(json!({"metadata": {"deletionTimestamp": lab::now()}})),
    );
    let events = world.wait(1);
    assert!(
        events.iter().any(|it| it.contains("out-of-service")),
        "{events:?}"
    );
}

#[test]
fn each_of_yunikorns_task_groups_has_a_minimum_of_its_own() {
    let groups =
        json!([{"name": "driver", "minMember": 1}, {"name": "worker", "minMember": 2}]).to_string();
    let task = |name: &str, role: &str| {
        (cpus(name, 4).label("applicationId", "g"))
            .annotation("yunikorn.apache.org/task-group-name", role)
            .annotation("yunikorn.apache.org/task-groups", &groups)
    };
    let mut world = world(json!({}));
    world.add(["a", "b", "c"].map(|it| task(it, "worker")));
    world.wait(1);
    assert_eq!(world.engine.reservations.iter().count(), 0);
    world.add(["a", "b", "c"].map(|it| task(it, "worker").on(it)));
    world.apply(task("d", "driver").on("d"));
    assert_eq!(
        world
            .victims_for(cpus("urgent", 4), &["d"])
            .matches(' ')
            .count(),
        6
    );
}
