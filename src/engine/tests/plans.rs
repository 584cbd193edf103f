//! A gang's plan while the cluster changes under it.

use lab::claims::{claiming, gpu_claim, gpu_class, gpus};

use super::gangs::{NODES, created, gang, of_job, urgent, world};
use super::*;

fn foreign(pod: lab::Pod, node: &str) -> lab::Pod {
    let other = json!({"spec": {"schedulerName": "other"}});
    pod.with(other).on(node)
}

impl World {
    fn planned_node(&self, member: &lab::Pod) -> Option<String> {
        let reserved = self.engine.reservations().get(&parse(member).uid);
        reserved.map(|it| it.node().to_string())
    }

    fn evictions_within(&mut self, seconds: u64) -> usize {
        let actions = self.wait(seconds);
        actions.iter().filter(|it| it.starts_with("evict")).count()
    }
}

#[test]
fn a_member_whose_node_another_scheduler_takes_is_moved_before_any_is_bound() {
    let apart = |pod: lab::Pod| {
        let pod = pod.request("cpu", "1").label("app", "g");
        pod.anti_affinity(lab::HOSTNAME, "g")
    };
    let by_room = (gang("g", 3), cpus("intruder", 3));
    let by_anti_affinity = (
        gang("g", 3).into_iter().map(apart).collect(),
        cpus("intruder", 1).label("app", "g"),
    );
    for (members, intruder) in [by_room, by_anti_affinity] {
        let mut world = world(json!({}));
        world.add(members.clone());
        assert_eq!(world.accept(&members[0]), BindStart::Held);
        assert_eq!(world.accept(&members[1]), BindStart::Held);
        let taken = world.planned_node(&members[0]).unwrap();
        world.apply(foreign(intruder, &taken));
        assert_eq!(world.accept(&members[2]), BindStart::Held);
        assert!(world.bind(&members[0], &taken).is_err());
        assert_eq!(world.accept(&members[0]), BindStart::Proceed);
        assert_ne!(world.planned_node(&members[0]), Some(taken));
    }
}

#[test]
fn failing_open_passes_no_member_of_a_plan_that_has_lost_a_node() {
    let profile = lab::profile_with(&json!({"Coscheduling": {}}));
    let config = json!({"failurePolicy": "Ignore", "profiles": [profile]});
    let (mut world, members) = (World::new(config, &NODES), gang("g", 4));
    world.add(members.clone());
    (members[..3].iter()).for_each(|it| assert_eq!(world.filter(it, &NODES), NOTHING));
    let taken = world.planned_node(&members[0]).unwrap();
    world.apply(foreign(cpus("intruder", 3), &taken));
    (members.iter().rev()).for_each(|it| assert_eq!(world.filter(it, &NODES), NOTHING));
    assert_eq!(world.engine.reservations().count(), 0);
}

#[test]
fn a_gang_evicts_only_once_kube_scheduler_has_tried_it() {
    let mut world = world(json!({}));
    world.add(NODES.map(|node| cpus(node, 4).on(node)));
    world.add(
        gang("urgent", 2)
            .into_iter()
            .map(|it| with_priority(it, 10)),
    );
    assert_eq!(world.evictions_within(200), 0);
    world.add(urgent(2));
    assert_eq!(world.evictions_within(2), 1);
}

#[test]
fn a_gang_that_missed_kube_scheduler_keeps_its_cleared_room_and_may_evict_again() {
    let mut world = world(json!({}));
    world.add(NODES.map(|node| cpus(node, 4).on(node)));
    world.add(urgent(4));
    assert_eq!(world.evictions_within(2), 1);
    NODES.iter().for_each(|name| world.delete(name));
    world.wait(300);
    assert_eq!(world.assigned("urgent"), 4);
    world.add(NODES.map(|node| foreign(cpus(&format!("{node}-again"), 4), node)));
    world.filter(&cpus("other", 9), &NODES);
    assert_eq!(world.evictions_within(40), 1);
}

#[test]
fn two_jobs_under_one_label_keep_to_one_domain() {
    let mut world = world(json!({}));
    (NODES.iter().zip(["1", "1", "2", "2"]))
        .for_each(|(name, rack)| world.apply(node(name).label("rack", rack)));
    let job = |name: &str| {
        [0, 1].map(|index| {
            let pod = cpus(&format!("{name}-{index}"), 4).member_of("g", 2);
            of_job(name, pod.annotation("nodesift/required-topology", "rack"))
        })
    };
    world.add(
        job("first")
            .into_iter()
            .zip(NODES)
            .map(|(pod, node)| pod.on(node)),
    );
    world.add(job("second"));
    world.wait(20);
    assert_eq!(world.assigned("g"), 2);
}

#[test]
fn two_jobs_under_one_label_fill_one_rack_unless_one_is_whole_before_the_other_begins() {
    let orders = (0..1 << 6).filter(|bits: &u32| bits.count_ones() == 3);
    // Each digit names the Job whose pod comes next.
    for order in orders.map(|bits| format!("{bits:06b}")) {
        let mut world = world(json!({}));
        for rack in ["1", "2"] {
            (0..4).for_each(|it| world.apply(node(&format!("{rack}-{it}")).label("rack", rack)));
        }
        let members = Vec::from_iter(order.char_indices().map(|(index, job)| {
            let pod = created(cpus(&format!("m{index}"), 4).member_of("g", 3), "12:00:00");
            let pod = pod.annotation("nodesift/required-topology", "rack");
            of_job(&job.to_string(), pod)
        }));
        let mut racks = Vec::new();
        for newest in &members {
            world.apply(newest.clone());
            world.wait(1);
            for member in &members {
                if let Some(node) = world.planned_node(member) {
                    world.apply(member.clone().on(&node));
                    racks.push(node[..1].to_owned());
                }
            }
        }
        world.wait(20);
        let count = match &*order {
            "000111" | "111000" => 3,
            _ => 4,
        };
        assert_eq!(world.assigned("g"), count, "{order}");
        assert_eq!(racks, vec![&*racks[0]; count], "{order}");
    }
}

#[test]
fn a_replacement_waits_while_the_rest_of_its_gang_is_evicted() {
    let (mut world, members) = (world(json!({})), gang("v", 3));
    world.add((members.iter().zip(NODES)).map(|(pod, node)| pod.clone().on(node)));
    world.add(urgent(2));
    assert_eq!(world.evictions_within(1), 1);
    world.delete("v-0");
    world.apply(node("e"));
    world.apply(cpus("v-3", 4).member_of("v", 3));
    world.wait(1);
    assert_eq!(world.assigned("v"), 2);
}

#[test]
fn a_member_beyond_the_size_holds_the_others_back_for_seconds_only() {
    let mut world = world(json!({}));
    let members = Vec::from_iter(gang("g", 3).into_iter().map(|it| it.member_of("g", 2)));
    world.add(members.clone());
    (members[..2].iter()).for_each(|it| assert_eq!(world.accept(it), BindStart::Held));
    world.wait(6);
    assert_eq!(world.accept(&members[0]), BindStart::Proceed);
}

#[test]
fn a_member_that_came_after_the_plan_starts_the_gang_in_place_of_a_slow_one() {
    let mut world = world(json!({}));
    let members = Vec::from_iter(gang("g", 3).into_iter().map(|it| it.member_of("g", 2)));
    world.add(members[..2].to_vec());
    assert_eq!(world.accept(&members[1]), BindStart::Held);
    world.apply(members[2].clone());
    world.wait(7);
    assert_eq!(world.accept(&members[2]), BindStart::Held);
    world.wait(6);
    assert_eq!(world.accept(&members[1]), BindStart::Proceed);
}

/// kube-scheduler's own plugins have rejected the second member, so no call comes for it.
#[test]
fn a_silent_member_is_not_excused_by_a_spread_that_it_meets_anyway() {
    let mut world = world(json!({}));
    (NODES.iter()).for_each(|name| world.apply(node(name).label(lab::ZONE, "only")));
    let spread = |it: lab::Pod| marked(&it.label("app", "g").spread(lab::ZONE, "g"));
    let members = Vec::from_iter(gang("g", 2).into_iter().map(spread));
    world.add(members.clone());
    let node = world.filter(&members[0], &NODES)[0];
    for _ in 0..10 {
        assert_ne!(world.bind(&members[0], node), Ok(BindStart::Proceed));
        world.wait(1);
    }
}

#[test]
fn a_declined_node_is_tried_again_once_a_cordon_ends_but_not_for_any_change() {
    let mut world = world(json!({}));
    let members = gang("g", 2);
    world.add([members[0].clone().on("a"), marked(&members[1])]);
    world.add(["c", "d"].map(|node| cpus(node, 4).on(node)));
    world.wait_on_silent_member(Some(&marked(&members[1])));
    assert_eq!(world.assigned("g"), 1);
    let noted = node("b").with(json!({"metadata": {"annotations": {"agent": "1"}}}));
    world.apply(noted.clone());
    assert_eq!(world.wait(1), ["withdraw g-1"]);
    world.apply(marked(&members[1]));
    world.apply(noted.clone().with(json!({"spec": {"unschedulable": true}})));
    world.apply(noted);
    assert_eq!(world.wait(1), ["nominate g-1 to b"]);
}

#[test]
fn a_node_is_not_taken_for_declined_while_its_nomination_has_not_been_written() {
    let mut world = world(json!({}));
    let members = gang("g", 2);
    world.add([members[0].clone().on("a"), marked(&members[1])]);
    world.add(["c", "d"].map(|node| cpus(node, 4).on(node)));
    world.wait_on_silent_member(None);
    assert_eq!(world.assigned("g"), 2);
}

#[test]
fn two_gangs_do_not_both_evict_for_the_same_devices() {
    let mut world = world(json!({}));
    world.apply(gpu_class());
    for node in ["a", "b"] {
        world.apply(gpus(node, 1));
        world.add([1, 2].map(|index| cpus(&format!("{node}{index}"), 2).on(node)));
    }
    let add = |world: &mut World, name: &str, priority| {
        for (index, pod) in gang(name, 2).into_iter().enumerate() {
            let claim = format!("{name}-{index}");
            world.apply(gpu_claim(&claim, &[json!({})]));
            let pod = pod.request("cpu", "2").with(claiming(&claim));
            world.apply(marked(&with_priority(pod, priority)));
        }
    };
    add(&mut world, "first", 10);
    add(&mut world, "second", 10);
    assert_eq!(world.evictions_within(5), 1);

    // A more important gang gets the devices all the same, and the room that is being cleared.
    add(&mut world, "urgent", 20);
    assert_eq!(world.evictions_within(5), 0);
    for victim in world.engine.victims().preempted(world.engine.cluster()) {
        world.delete(&victim.name);
    }
    world.wait(2);
    assert_eq!(["first", "urgent"].map(|it| world.assigned(it)), [0, 2]);
}

#[test]
fn a_policy_that_caches_its_figures_sees_the_victims_of_a_plan_gone() {
    let profile = lab::profile_with(&json!({"LimitOvercommit": {"maxPercent": {"cpu": 200}}}));
    let mut world = World::new(json!({"mode": "decide", "profiles": [profile]}), &["a"]);
    let limited = |name, cpu| pod(name).request("cpu", "0").limit("cpu", cpu);
    let (low, urgent) = (
        limited("low", "5"),
        with_priority(limited("urgent", "6"), 10),
    );
    world.apply(low.clone().on("a"));
    world.apply(urgent.clone());
    world.reject(&urgent, &["a"]);
    world.now += Duration::from_secs(1);
    let Some(Action::Evict(eviction)) = world.engine.tick(world.now, || true).pop() else {
        panic!("no eviction")
    };
    let mark =
        json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
    world.apply(low.on("a").with(json!({"status": {"conditions": [mark]}})));
    let confirmation = world.engine.confirm_eviction(&eviction, world.now);
    assert_eq!(confirmation, Confirmation::Confirmed);
}

#[test]
fn an_eviction_is_called_off_once_another_domain_needs_only_some_of_its_victims() {
    let mut world = world(json!({}));
    for (name, zone) in NODES.into_iter().zip(["east", "east", "west", "west"]) {
        world.apply(node(name).label(lab::ZONE, zone));
    }
    let members = gang("v", 3).into_iter().zip(["a", "c", "d"]);
    let mut victims = Vec::from_iter(members.map(|(it, node)| it.request("cpu", "2").on(node)));
    victims.push(cpus("single", 4).on("b"));
    world.add(victims.clone());
    world.apply(with_priority(cpus("blocker", 2), 20).on("c"));
    world.add(urgent(2).map(|it| it.annotation("nodesift/required-topology", lab::ZONE)));
    world.now += Duration::from_secs(1);
    let Some(Action::Evict(eviction)) = world.engine.tick(world.now, || true).pop() else {
        panic!("no eviction")
    };
    let mark =
        json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
    world.add((victims.into_iter()).map(|it| it.with(json!({"status": {"conditions": [mark]}}))));
    world.delete("blocker");
    let confirmation = world.engine.confirm_eviction(&eviction, world.now);
    assert_eq!(confirmation, Confirmation::Outdated);
}

/// A process that is killed after that delete would leave no sign that the rest has to go.
#[test]
fn kube_scheduler_may_not_evict_one_member_of_a_gang_that_nodesift_has_only_chosen() {
    let mut world = world(json!({}));
    world.add((gang("v", 4).into_iter().zip(NODES)).map(|(pod, node)| pod.on(node)));
    world.add(urgent(2));
    world.now += Duration::from_secs(1);
    let actions = world.engine.tick(world.now, || true);
    assert!(actions.iter().any(|it| matches!(it, Action::Evict(_))));
    let single = with_priority(cpus("single", 4), 20);
    world.apply(single.clone());
    assert_eq!(world.preempt(&single, &["d: v-3"]), NOTHING);
}

#[test]
fn pods_that_preempt_one_after_another_leave_a_gang_the_room_that_it_has_cleared() {
    let mut world = world(json!({}));
    world.add(
        NODES.map(|node| with_priority(cpus(node, 4), if node == "a" { 0 } else { 20 }).on(node)),
    );
    world.add(urgent(2).map(|it| it.request("cpu", "1")));
    assert_eq!(world.evictions_within(2), 1);
    let approved = ["one", "two", "three"].map(|name| {
        let single = with_priority(cpus(name, 1), 10);
        world.apply(single.clone());
        world.preempt(&single, &["a: a"]).len()
    });
    assert_eq!(approved, [1, 1, 0]);
}

#[test]
fn no_room_is_kept_where_a_less_important_pod_has_just_evicted() {
    let mut world = world(json!({}));
    world.add(
        NODES.map(|node| with_priority(cpus(node, 4), if node == "a" { 0 } else { 20 }).on(node)),
    );
    let single = with_priority(cpus("single", 4), 5);
    world.apply(single.clone());
    world.reject(&single, &NODES);
    assert_eq!(world.evictions_within(2), 1);
    world.add(urgent(4).map(|it| created(it, "11:00:00")));
    world.wait(2);
    world.delete("a");
    world.wait(2);
    assert_eq!(world.filter(&single, &NODES), ["a"]);
}

#[test]
fn a_group_stays_on_the_nodes_that_it_has_cleared_while_anothers_victim_is_leaving() {
    let mut world = world(json!({}));
    let running =
        |name: &str, priority| with_priority(cpus(&format!("on-{name}"), 4), priority).on(name);
    world.add([
        running("a", 5),
        running("b", 5),
        running("c", 0),
        running("d", 0),
    ]);
    let members = Vec::from_iter(urgent(2));
    world.add(members.clone());
    world.reject(&members[0], &NODES);
    assert!(world.wait(1).iter().any(|it| it.starts_with("evict [")));
    let mark =
        json!({"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"});
    let leaving =
        json!({"metadata": {"deletionTimestamp": world.now}, "status": {"conditions": [mark]}});
    world.add(
        [running("c", 0), running("d", 0), running("a", 5)].map(|it| it.with(leaving.clone())),
    );
    world.wait(5);
    let mut held = Vec::from_iter(
        world
            .engine
            .cluster()
            .nominations()
            .map(|(_, node)| node.to_string()),
    );
    held.sort();
    assert_eq!(held, ["c", "d"]);
}
