//! Teams on one pool: their order, and the room that is kept for gangs.

use super::gangs::{NODES, created, gang, world};
use super::*;

const KEPT: &str = "node(s) had room that is kept for pod group \"default/large\"";

pub(super) fn owned(pod: lab::Pod, kind: &str, name: &str) -> lab::Pod {
    let owner = json!({"kind": kind, "name": name, "uid": name, "controller": true});
    pod.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn of_team(team: &str, pod: lab::Pod) -> lab::Pod {
    pod.label("team", team)
}

fn fair(args: Value) -> World {
    world(json!({"FairShare": lab::claims::with(json!({"teamLabel": "team"}), args)}))
}

fn large(size: usize) -> impl Iterator<Item = lab::Pod> {
    gang("large", size)
        .into_iter()
        .map(|it| created(it, "11:00:00"))
}

fn ending_within(seconds: u32, pod: lab::Pod) -> lab::Pod {
    pod.with(json!({"spec": {"activeDeadlineSeconds": seconds}}))
}

impl World {
    fn keepers(&self) -> Vec<String> {
        let kept = self.engine.kept_room();
        let mut names = Vec::from_iter(
            kept.iter()
                .map(|it| it.pod.gang().unwrap().name.to_string()),
        );
        names.dedup();
        names
    }

    /// Whether a new pod would get a node.
    fn admits(&mut self, pod: lab::Pod) -> bool {
        let pod = created(pod, "12:00:00");
        let passes = !self.filter(&pod, &NODES).is_empty();
        self.engine.release(&parse(&pod).uid, self.now);
        if let Some(rank) = self.engine.queue.pod(&parse(&pod).uid) {
            self.engine.queue.remove(&mut self.engine.cluster, rank);
        }
        passes
    }
}

#[test]
fn the_smaller_share_goes_first_unless_a_weight_or_a_priority_says_otherwise() {
    for (weight, priority, winner) in [(1, 0, "young"), (3, 0, "old"), (1, 1, "old")] {
        let mut world = fair(json!({"weights": {"x": weight}}));
        world.add(
            [("x", "a"), ("x", "b"), ("y", "c")]
                .map(|(team, at)| of_team(team, cpus(at, 4).on(at))),
        );
        let old = of_team(
            "x",
            created(with_priority(cpus("old", 4), priority), "11:00:00"),
        );
        let young = of_team("y", created(cpus("young", 4), "11:59:00"));
        world.add([marked(&old), marked(&young)]);
        let first = match world.filter(&old, &NODES).is_empty() {
            true => "young",
            false => "old",
        };
        assert_eq!(first, winner);
    }
}

#[test]
fn the_largest_part_of_any_resource_counts_and_a_namespaces_label_names_the_team() {
    let mut world = fair(json!({}));
    world.apply(node("a").allocatable("example.com/gpu", "2"));
    world.apply(lab::claims::with(
        lab::namespace("lab"),
        json!({"metadata": {"labels": {"team": "x"}}}),
    ));
    let pods = [
        of_team("y", pod("gpu").namespace("lab")).request("example.com/gpu", "1"),
        of_team("y", cpus("cpu", 4)),
        pod("none"),
    ];
    world.add(pods.clone().map(|it| it.on("a")));
    let cluster = world.engine.cluster();
    let [gpu, cpu, none] = pods.map(|it| {
        (
            cluster.share_of(&parse(&it)),
            cluster.team_of(&parse(&it)).unwrap().to_string(),
        )
    });
    assert_eq!([&*gpu.1, &*cpu.1, &*none.1], ["x", "y", "default"]);
    assert!(gpu.0 > cpu.0 && cpu.0 > none.0);
}

#[test]
fn room_that_frees_up_at_once_is_dealt_out_in_turn_to_pods_and_gangs() {
    let mut world = fair(json!({}));
    let pods = |team: &str, time| {
        Vec::from_iter(
            (0..4).map(|it| of_team(team, created(cpus(&format!("{team}{it}"), 4), time))),
        )
    };
    world.add(NODES.map(|it| cpus(it, 4).on(it)));
    for pod in pods("x", "11:00:00")
        .into_iter()
        .chain(pods("y", "11:59:00"))
    {
        world.apply(pod.clone());
        world.reject(&pod, &NODES);
    }
    NODES.iter().for_each(|it| world.delete(it));
    let mut woken = world.wait(3);
    woken.sort();
    assert_eq!(woken, ["wake x0", "wake x1", "wake y0", "wake y1"]);
    for pod in pods("x", "11:00:00")[..2]
        .iter()
        .chain(&pods("y", "11:59:00")[..2])
    {
        assert!(!world.filter(pod, &NODES).is_empty());
    }

    let mut world = fair(json!({}));
    for (name, team, time) in [
        ("x1", "x", "11:58:00"),
        ("x2", "x", "11:58:30"),
        ("y1", "y", "11:59:00"),
    ] {
        world.add(
            gang(name, 2)
                .into_iter()
                .map(|it| of_team(team, created(it, time))),
        );
    }
    world.wait(2);
    assert_eq!(["x1", "x2", "y1"].map(|it| world.assigned(it)), [2, 0, 2]);
}

#[test]
fn kept_room_is_open_only_to_a_team_with_less_than_half_the_keepers_share() {
    for (held, is_open) in [(0, true), (3, true), (4, false)] {
        let mut world = fair(json!({}));
        world.add(["a", "b"].map(|it| of_team("x", cpus(it, 4).on(it))));
        world.apply(of_team("y", cpus("own", held).on("c")));
        world.add(large(4).map(|it| of_team("x", it)));
        world.wait(2);
        assert_eq!(world.keepers(), ["large"]);
        assert_eq!(
            world.admits(of_team("y", cpus("new", 4))),
            is_open,
            "{held}"
        );
        assert!(!world.admits(of_team("x", cpus("same", 1))));
    }
}

#[test]
fn a_gang_gets_its_kept_room_although_a_team_with_a_slightly_smaller_share_waits() {
    let mut world = fair(json!({}));
    world.add([
        of_team("x", cpus("x", 4).on("a")),
        of_team("y", cpus("y", 3).on("b")),
    ]);
    world.apply(owned(cpus("ends", 1).on("c"), "Job", "ends"));
    world.add(["a", "b"].map(|it| {
        owned(
            cpus(&format!("service-{it}"), 0).on(it),
            "ReplicaSet",
            "service",
        )
    }));
    let members = Vec::from_iter(large(2).map(|it| of_team("x", it)));
    world.add(members.clone());
    world.wait(2);
    let rival = of_team("y", created(cpus("rival", 4), "10:00:00"));
    world.apply(rival.clone());
    world.reject(&rival, &NODES);
    world.delete("ends");
    world.wait(1);
    assert_eq!(
        members.iter().map(|it| world.accept(it)).last(),
        Some(BindStart::Proceed)
    );
}

#[test]
fn no_room_is_kept_behind_a_replica_unless_it_can_be_moved() {
    let replica = |cpu| owned(cpus("web", cpu).on("a"), "ReplicaSet", "web");
    for (rebalance, size, is_kept) in [
        (Value::Null, 4, false),
        (json!({}), 4, false),
        (Value::Null, 3, false),
        (json!({}), 3, true),
    ] {
        let profile = lab::profile_with(&json!({"Coscheduling": {}}));
        let mut world = World::new(
            json!({"rebalance": rebalance, "profiles": [profile]}),
            &NODES,
        );
        world.apply(replica(1));
        world.apply(
            owned(cpus("db", 2).on("b"), "StatefulSet", "db")
                .with(json!({"spec": {"nodeSelector": {HOSTNAME: "b"}}})),
        );
        world.add(large(size));
        world.wait(2);
        assert_eq!(
            world.keepers().len(),
            usize::from(is_kept),
            "{rebalance} {size}"
        );
        assert_eq!(world.admits(cpus("new", 4)), !is_kept);
    }
}

#[test]
fn kept_room_is_given_back_when_it_stops_freeing_up_and_kept_for_longer_the_next_time() {
    let mut world = world(json!({"Coscheduling": {"keepRoomAfter": "20s"}}));
    world.add(["a", "b", "c"].map(|it| cpus(it, 4).on(it)));
    world.add(large(4));
    let mut is_kept_after = |ended: Option<&str>, seconds| {
        ended.into_iter().for_each(|it| world.delete(it));
        world.wait(seconds);
        !world.admits(cpus("new", 1))
    };
    assert!(is_kept_after(None, 15));
    assert!(is_kept_after(Some("a"), 15));
    assert!(!is_kept_after(None, 8));
    assert!(!is_kept_after(None, 100));
    assert!(is_kept_after(Some("b"), 35));
    assert!(!is_kept_after(None, 8));
}

#[test]
fn work_that_ends_in_time_may_use_kept_room_and_the_rest_is_told_whose_it_is() {
    let mut world = world(json!({}));
    let started = json!({"status": {"startTime": "2026-01-01T11:50:00Z"}});
    world.apply(ending_within(1200, cpus("a", 4).on("a")).with(started));
    world.add(large(4));
    world.wait(2);
    assert!(world.admits(ending_within(590, cpus("short", 4))));
    assert!(!world.admits(ending_within(610, cpus("long", 4))));
    let job =
        json!({"kind": "Job", "metadata": {"name": "job"}, "spec": {"activeDeadlineSeconds": 60}});
    world.apply(job);
    assert!(world.admits(owned(cpus("of-job", 4), "Job", "job")));

    let verdicts = world.verdicts(&cpus("endless", 1), &["a", "b"]).unwrap();
    assert_eq!(
        verdicts,
        ["Insufficient cpu", KEPT].map(|it| Verdict::Rejected(it.into()))
    );
    let members = Vec::from_iter(
        gang("small", 2)
            .into_iter()
            .map(|it| created(it, "12:00:00")),
    );
    world.add(members.clone());
    let reason = format!("pod group \"default/small\" does not fit as a whole: {KEPT}");
    assert_eq!(
        world.verdicts(&members[0], &["b"]).unwrap(),
        [Verdict::Rejected(reason.into())]
    );
}

#[test]
fn one_gang_at_a_time_keeps_room_on_the_same_nodes_and_the_next_in_line_follows() {
    let mut world = world(json!({}));
    world.apply(
        node("apart")
            .taint("pool", "other", "NoSchedule")
            .label("pool", "other"),
    );
    world.add(["a", "b", "c", "d", "apart"].map(|it| cpus(it, 4).on(it)));
    for (name, time) in [
        ("third", "11:30:00"),
        ("first", "11:10:00"),
        ("second", "11:20:00"),
    ] {
        world.add(gang(name, 2).into_iter().map(|it| created(it, time)));
    }
    let elsewhere = json!({"spec": {"nodeSelector": {"pool": "other"}, "tolerations": [{"operator": "Exists"}]}});
    world.add(
        gang("other", 1)
            .into_iter()
            .map(|it| created(it.with(elsewhere.clone()), "11:40:00")),
    );
    world.wait(2);
    assert_eq!(world.keepers(), ["first", "other"]);
    world.delete("first-0");
    world.delete("first-1");
    world.wait(2);
    assert_eq!(world.keepers(), ["second", "other"]);
}

#[test]
fn a_gang_that_a_quota_keeps_incomplete_names_it_and_its_rival() {
    let mut world = world(json!({}));
    let (one, other) = (gang("one", 3), gang("other", 3));
    world.add(one[..2].iter().chain(&other[..2]).cloned());
    for (used, reason) in [
        ("3", ""),
        (
            "4",
            " but the ResourceQuota team admits no more of them; pod group \"default/other\" waits too and uses part of it",
        ),
    ] {
        world.apply(json!({"kind": "ResourceQuota", "metadata": {"name": "team"}, "spec": {"hard": {"pods": "4"}}, "status": {"used": {"pods": used}}}));
        world.wait(2);
        let reason =
            format!("pod group \"default/one\" is waiting until all 3 members exist{reason}");
        assert_eq!(
            world.verdicts(&one[0], &["a"]).unwrap(),
            [Verdict::Rejected(reason.into())]
        );
    }
}

#[test]
fn a_team_that_holds_nothing_cannot_take_kept_room_for_ever() {
    let mut world = world(
        json!({"FairShare": {"teamLabel": "team"}, "Coscheduling": {"keepRoomAfter": "10s"}}),
    );
    world.apply(of_team("x", cpus("own", 1).on("a")));
    world.apply(of_team("y", cpus("y-0", 4).on("b")));
    world.add(large(3).map(|it| of_team("x", it)));
    let started = (0..10).position(|round| {
        let next = created(
            of_team("y", cpus(&format!("y-{}", round + 1), 4)),
            "12:00:00",
        );
        world.apply(next.clone());
        world.wait(3);
        world.delete(&format!("y-{round}"));
        match world.filter(&next, &NODES).first() {
            Some(node) => world.apply(next.on(node)),
            None => drop(world.wait(2)),
        }
        world.assigned("large") == 3
    });
    assert!(matches!(started, Some(1..=4)), "{started:?}");
}

#[test]
fn the_next_gang_keeps_no_room_behind_a_pod_that_the_first_has_waited_for_in_vain() {
    let mut world = world(json!({}));
    world.apply(cpus("for-ever", 1).on("a"));
    for name in ["first", "second"] {
        world.add(gang(name, 4).into_iter().map(|it| created(it, "11:00:00")));
    }
    world.wait(2);
    assert_eq!(world.keepers().len(), 1);
    world.wait(5 * 60 + 5);
    assert_eq!(world.keepers(), NOTHING);
}
