//! Gangs through time: their order, the barrier, and evictions for and of them.

use super::*;

pub(super) const NODES: [&str; 4] = ["a", "b", "c", "d"];

pub(super) fn world(plugins: Value) -> World {
    let mut plugins = plugins;
    lab::merge(&mut plugins, json!({"Coscheduling": {}}));
    World::new(json!({"profiles": [lab::profile_with(&plugins)]}), &NODES)
}

/// Each takes a whole node.
pub(super) fn gang(name: &str, size: usize) -> Vec<lab::Pod> {
    (0..size)
        .map(|index| cpus(&format!("{name}-{index}"), 4).member_of(name, size))
        .collect()
}

pub(super) fn created(pod: lab::Pod, time: &str) -> lab::Pod {
    pod.with(json!({"metadata": {"creationTimestamp": format!("2026-01-01T{time}Z")}}))
}

impl World {
    pub(super) fn add(&mut self, pods: impl IntoIterator<Item = lab::Pod>) {
        pods.into_iter().for_each(|pod| self.apply(pod));
    }

    /// Those of the members that have a node or a reservation.
    pub(super) fn assigned(&self, name: &str) -> usize {
        let placed = self
            .engine
            .cluster
            .pods()
            .filter(|it| self.engine.cluster.placed(&it.uid).is_some());
        placed
            .filter(|pod| pod.gang().is_some_and(|it| it.name.as_str() == name))
            .count()
    }

    /// For 20 s kube-scheduler asks only about another pod. Nominations land if `member` is given.
    pub(super) fn wait_on_silent_member(&mut self, member: Option<&lab::Pod>) -> Vec<String> {
        let mut actions = Vec::new();
        for _ in 0..10 {
            self.filter(&cpus("huge", 9), &["a"]);
            for action in self.wait(2) {
                if let Some((member, (_, node))) = member.zip(action.split_once(" to "))
                    && action.starts_with("nominate")
                {
                    self.apply(
                        (member.clone()).with(json!({"status": {"nominatedNodeName": node}})),
                    );
                }
                actions.push(action);
            }
        }
        actions
    }

    pub(super) fn accept(&mut self, member: &lab::Pod) -> BindStart {
        let node = self.filter(member, &NODES)[0];
        self.bind(member, node).unwrap()
    }
}

#[test]
fn binds_wait_for_the_last_member_also_after_a_hold_has_timed_out() {
    let (mut world, members) = (world(json!({})), gang("g", 3));
    world.add(members.clone());
    assert_eq!(world.accept(&members[0]), BindStart::Held);
    world
        .engine
        .note_failed_bind(&parse(&members[0]), world.now);
    assert_eq!(world.accept(&members[1]), BindStart::Held);
    let changes = world.engine.permit_changes();
    assert_eq!(world.accept(&members[2]), BindStart::Proceed);
    assert!(world.engine.permit_changes() > changes);
    assert_eq!(world.accept(&members[0]), BindStart::Proceed);
}

#[test]
fn a_member_that_is_deleted_behind_the_barrier_frees_all_room() {
    let (mut world, members) = (world(json!({})), gang("g", 3));
    world.add(members.clone());
    let node = world.filter(&members[0], &NODES)[0];
    assert_eq!(world.engine.reservations().count(), 3);
    world.delete("g-2");
    assert_eq!(world.engine.reservations().count(), 0);
    assert!(
        world
            .bind(&members[0], node)
            .unwrap_err()
            .contains("no longer reserved")
    );
}

#[test]
fn a_plan_that_kube_scheduler_does_not_follow_is_given_up_and_tried_later() {
    let mut world = world(json!({}));
    world.add(gang("g", 4));
    for (seconds, reserved) in [(59, 4), (2, 0), (28, 0), (2, 4)] {
        world.wait(seconds);
        assert_eq!(world.engine.reservations().count(), reserved);
    }
}

#[test]
fn a_kube_scheduler_that_waits_in_a_held_bind_is_not_taken_to_be_away() {
    for (was_accepted, reserved) in [(true, 0), (false, 4)] {
        let mut world = world(json!({"Coscheduling": {"permitWaitingTimeSeconds": 10}}));
        let members = gang("g", 4);
        world.add(members.clone());
        world.wait(1);
        if was_accepted {
            assert_eq!(world.accept(&members[0]), BindStart::Held);
        }
        world.wait(11);
        assert_eq!(world.engine.reservations().count(), 0);
        // Only a gang that has missed kube-scheduler is spared its backoff.
        world.filter(&members[0], &NODES);
        assert_eq!(world.engine.reservations().count(), reserved);
    }
}

#[test]
fn gangs_go_by_priority_and_then_by_age() {
    for (priority, winner) in [(0, "old"), (1, "young")] {
        let mut world = world(json!({}));
        let young = gang("young", 3)
            .into_iter()
            .map(|it| with_priority(created(it, "11:59:59"), priority));
        let young: Vec<_> = young.collect();
        world.add(young.clone());
        world.add(gang("old", 3).into_iter().map(|it| created(it, "11:59:00")));
        world.filter(&young[0], &NODES);
        world.wait(1);
        assert_eq!(
            (world.assigned(winner), world.engine.reservations().count()),
            (3, 3)
        );
    }
}

#[test]
fn another_schedulers_gang_and_gated_members_are_left_alone() {
    let mut world = world(json!({}));
    world.add(
        gang("theirs", 2)
            .into_iter()
            .map(|it| it.with(json!({"spec": {"schedulerName": "other"}}))),
    );
    let members = gang("gated", 2);
    world.add([
        members[0].clone(),
        members[1]
            .clone()
            .with(json!({"spec": {"schedulingGates": [{"name": "queue"}]}})),
    ]);
    assert_eq!(
        (world.wait(2), world.engine.reservations().count()),
        (Vec::new(), 0)
    );
    world.apply(members[1].clone());
    world.wait(1);
    assert_eq!(world.assigned("gated"), 2);
}

#[test]
fn a_leader_that_stays_alone_goes_first_and_its_workers_then_go_together() {
    let mut world = world(json!({}));
    let member = |index: usize| {
        let key = |name: &str| format!("leaderworkerset.sigs.k8s.io/{name}");
        let labels = json!({key("name"): "set", key("group-index"): "0", key("group-key"): "k", key("worker-index"): index.to_string()});
        let pod = cpus(&format!("set-{index}"), 4).with(json!({"metadata": {"labels": labels}}));
        created(pod.annotation(&key("size"), "3"), "12:00:00")
    };
    world.apply(member(0));
    world.wait(9);
    assert_eq!(world.assigned("set-0"), 0);
    world.wait(3);
    assert_eq!(world.accept(&member(0)), BindStart::Proceed);
    world.add([member(0).on("a"), member(1)]);
    world.wait(2);
    assert_eq!(world.assigned("set-0"), 1);
    world.apply(member(2));
    assert_eq!(world.accept(&member(1)), BindStart::Held);
}

#[test]
fn the_running_pods_of_a_deleted_job_do_not_count_for_its_successor() {
    let of_job = |uid: &str, pod: lab::Pod| {
        pod.with(json!({"metadata": {"ownerReferences": [{"kind": "Job", "name": "job", "uid": uid, "controller": true}]}}))
    };
    let mut world = world(json!({}));
    world.add(
        NODES[..3]
            .iter()
            .map(|it| of_job("old", cpus(it, 4).member_of("g", 3).on(it))),
    );
    world.add(gang("g", 3).into_iter().map(|it| of_job("new", it)));
    world.wait(2);
    assert_eq!(world.engine.reservations().count(), 0);
}

#[test]
fn a_member_whose_message_keeps_changing_is_braked_for_seconds_only() {
    let (mut world, member) = (world(json!({})), gang("g", 5).remove(0));
    let mut is_braked = |message: usize| {
        let condition =
            json!({"type": "PodScheduled", "status": "False", "message": message.to_string()});
        world
            .verdicts(
                &member
                    .clone()
                    .with(json!({"status": {"conditions": [condition]}})),
                &NODES,
            )
            .is_err()
    };
    assert!(!(0..20).any(|_| is_braked(0)));
    assert_eq!(
        Vec::from_iter((1..10).filter(|message| is_braked(*message))),
        [5, 6, 7]
    );
}

pub(super) fn urgent(size: usize) -> impl Iterator<Item = lab::Pod> {
    gang("urgent", size)
        .into_iter()
        .map(|it| marked(&with_priority(it, 10)))
}

#[test]
fn a_victim_gang_that_frees_enough_spares_the_cheaper_pod() {
    let mut world = world(json!({}));
    world.add(
        gang("v", 3)
            .into_iter()
            .zip(NODES)
            .map(|(pod, node)| pod.on(node)),
    );
    world.apply(cpus("single", 4).on("d"));
    world.add(urgent(3));
    let [eviction] = &world.wait(5)[..] else {
        panic!("not one eviction")
    };
    assert!(
        ["v-0", "v-1", "v-2"].iter().all(|it| eviction.contains(it))
            && !eviction.contains("single"),
        "{eviction}"
    );
}

#[test]
fn one_guarded_member_protects_its_gang_and_a_hard_budget_counts_every_victim() {
    let guard = json!({"hardBudgets": true, "protected": {"matchLabels": {"keep": "yes"}}});
    let mut world = world(json!({"PreemptionGuard": guard}));
    world.add([
        gang("v", 2).remove(0).on("a"),
        gang("v", 2).remove(1).label("keep", "yes").on("b"),
    ]);
    world.add(["c", "d"].map(|node| cpus(node, 4).label("app", "web").on(node)));
    let budget = |allowed: u32| {
        json!({
            "kind": "PodDisruptionBudget", "metadata": {"name": "web"},
            "spec": {"selector": {"matchLabels": {"app": "web"}}}, "status": {"disruptionsAllowed": allowed},
        })
    };
    world.apply(budget(1));
    world.add(urgent(2));
    assert_eq!(world.wait(5), NOTHING);
    world.apply(budget(2));
    assert_eq!(world.wait(3), ["evict [c d] for urgent-0"]);
}

#[test]
fn a_gang_that_did_not_start_on_cleared_nodes_evicts_no_more() {
    let mut world = world(json!({}));
    world.add(NODES.map(|node| cpus(node, 4).on(node)));
    world.add(urgent(4));
    assert_eq!(world.wait(1).len(), 1);
    NODES.iter().for_each(|name| world.delete(name));
    world.wait(1);
    // kube-scheduler is at work, and yet leaves the members aside.
    for _ in 0..62 {
        world.filter(&cpus("other", 9), &NODES);
        world.wait(1);
    }
    world.add(NODES.map(|node| cpus(&format!("{node}-again"), 4).on(node)));
    assert!(!world.wait(120).iter().any(|it| it.starts_with("evict")));
}

/// Against trying every assignment.
#[test]
fn members_of_several_sizes_are_placed_whenever_they_can_be() {
    fn fits(free: &mut [u32], sizes: &[u32]) -> bool {
        let Some((size, rest)) = sizes.split_first() else {
            return true;
        };
        (0..free.len()).any(|node| {
            let mut free = free.to_vec();
            free[node].checked_sub(*size).is_some_and(|left| {
                free[node] = left;
                fits(&mut free, rest)
            })
        })
    }
    for seed in 0..150 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut free = [0; 4].map(|_| rng.u32(2..9));
        let sizes = Vec::from_iter((0..rng.usize(3..8)).map(|_| rng.u32(1..6)));
        let mut world = world(json!({}));
        (NODES.iter().zip(free))
            .for_each(|(name, cpu)| world.apply(node(name).allocatable("cpu", &cpu.to_string())));
        world.add(
            sizes.iter().enumerate().map(|(index, size)| {
                cpus(&format!("m-{index}"), *size).member_of("g", sizes.len())
            }),
        );
        world.wait(1);
        let expected = if fits(&mut free, &sizes) {
            sizes.len()
        } else {
            0
        };
        assert_eq!(
            world.assigned("g"),
            expected,
            "seed {seed}: {sizes:?} on {free:?}"
        );
    }
}

pub(super) fn of_job(job: &str, pod: lab::Pod) -> lab::Pod {
    pod.with(json!({"metadata": {"ownerReferences": [{"kind": "Job", "name": job, "uid": job, "controller": true}]}}))
}

#[test]
fn a_leftover_of_another_job_does_not_start_a_new_run_in_part() {
    let mut world = world(json!({}));
    world.apply(of_job(
        "first",
        cpus("leftover", 4).member_of("g", 4).on("a"),
    ));
    for member in gang("g", 4) {
        world.apply(of_job("second", created(member, "12:00:00")));
        world.wait(1);
    }
    world.wait(20);
    assert_eq!(world.engine.reservations().count(), 0);
}

#[test]
fn a_member_that_is_refused_after_its_hold_keeps_the_barrier_closed() {
    let (mut world, members) = (world(json!({})), gang("g", 2));
    world.add(members.clone());
    let node = world.filter(&members[0], &NODES)[0];
    assert_eq!(world.bind(&members[0], node), Ok(BindStart::Held));
    world
        .engine
        .note_failed_bind(&parse(&members[0]), world.now);
    let nominated = members[0]
        .clone()
        .with(json!({"status": {"nominatedNodeName": node}}));
    assert_eq!(world.filter(&nominated, &["d"]), NOTHING);
    assert_eq!(world.accept(&members[1]), BindStart::Held);
}

#[test]
fn room_that_is_kept_in_the_hope_that_a_gang_ends_does_not_block_its_replacement() {
    let (mut world, running) = (world(json!({})), gang("running", 4));
    world.add((running.iter().zip(NODES).skip(1)).map(|(pod, node)| pod.clone().on(node)));
    world
        .add(urgent(4).map(|it| {
            created(it, "11:00:00").with(json!({"spec": {"preemptionPolicy": "Never"}}))
        }));
    world.wait(1);
    assert_eq!(world.engine.counts().keeping_room, 1);
    world.apply(running[0].clone());
    world.wait(1);
    assert_eq!(world.assigned("running"), 4);
}

fn victims(world: &mut World) -> Vec<String> {
    let actions = world.wait(3);
    let lists = actions
        .iter()
        .filter_map(|it| it.strip_prefix("evict [")?.split_once(']'));
    let mut names: Vec<_> = lists
        .flat_map(|(list, _)| list.split(' ').map(str::to_owned))
        .collect();
    names.sort();
    names
}

#[test]
fn gangs_with_spread_affinity_or_several_sizes_find_their_victims() {
    let zoned = |zones: [&str; 4], taken: &[&str]| {
        let mut world = world(json!({}));
        (NODES.iter().zip(zones))
            .for_each(|(name, zone)| world.apply(node(name).label(lab::ZONE, zone)));
        world.add(taken.iter().map(|node| cpus(node, 4).on(node)));
        world
    };
    let mut world = zoned(["1", "1", "2", "2"], &["c", "d"]);
    world.add(urgent(4).map(|it| it.label("app", "u").spread(lab::ZONE, "u")));
    assert_eq!(victims(&mut world), ["c", "d"]);

    let mut world = zoned(["1", "2", "2", "2"], &["b", "c", "d"]);
    world.add(urgent(3).map(|it| it.label("app", "u").affinity(lab::ZONE, "u")));
    assert_eq!(victims(&mut world), ["b", "c", "d"]);

    let mut world = zoned(["1"; 4], &["b"]);
    world.add(["c", "d"].map(|node| with_priority(cpus(node, 4), 99).on(node)));
    let sizes = ["1600m", "1600m", "1200m", "1200m", "1200m", "1200m"];
    world.add(
        urgent(6)
            .zip(sizes)
            .map(|(pod, size)| pod.request("cpu", size)),
    );
    assert_eq!(victims(&mut world), ["b"]);
}

#[test]
fn one_gang_goes_in_place_of_more_single_pods_and_none_for_a_leader_whose_gang_cannot_fit() {
    let mut world = world(json!({}));
    world.add(
        gang("v", 3)
            .into_iter()
            .zip(NODES)
            .map(|(pod, node)| pod.on(node)),
    );
    ["e", "f"]
        .into_iter()
        .for_each(|name| world.apply(node(name)));
    world.add(
        ["d", "e", "f"]
            .into_iter()
            .flat_map(|node| [1, 2].map(|index| cpus(&format!("{node}{index}"), 2).on(node))),
    );
    let leader = urgent(7)
        .next()
        .unwrap()
        .member_of("led", 7)
        .label("batch.kubernetes.io/job-completion-index", "0");
    world.apply(leader.annotation("alpha.jobset.sigs.k8s.io/exclusive-topology", "rack"));
    assert_eq!(victims(&mut world), NOTHING);
    world.delete("urgent-0");
    world.add(urgent(3));
    assert_eq!(victims(&mut world), ["v-0", "v-1", "v-2"]);
}

#[test]
fn the_first_node_with_a_label_goes_to_the_gang_that_has_waited_for_it() {
    let profile = lab::profile_with(&json!({"Coscheduling": {}}));
    let mut world = World::new(json!({"profiles": [profile]}), &[]);
    let in_one_rack =
        |it: lab::Pod| created(it, "11:00:00").annotation("nodesift/required-topology", "rack");
    world.add(gang("first", 1).into_iter().map(in_one_rack));
    world.add(
        gang("second", 1)
            .into_iter()
            .map(|it| created(it, "11:30:00")),
    );
    world.wait(1);
    world.apply(node("a").label("rack", "one"));
    world.filter(&gang("second", 1)[0], &["a"]);
    assert_eq!(world.assigned("second"), 0);
}
