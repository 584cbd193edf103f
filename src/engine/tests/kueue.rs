//! Pods that Kueue has admitted.

use lab::claims::with;
use lab::groups::{VOLCANO, admitted, pod_group};

use super::dialects::workers;
use super::gangs::{created, world};
use super::*;

fn job(name: &str, count: usize) -> Vec<lab::Pod> {
    workers(name, count, |it| of_job(it.in_workload(name, "main"), name))
}

fn of_job(pod: lab::Pod, name: &str) -> lab::Pod {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": name, "controller": true});
    pod.with(json!({"metadata": {"ownerReferences": [owner]}}))
}

fn in_phase(pod: &lab::Pod, node: &str, phase: &str) -> lab::Pod {
    pod.clone()
        .on(node)
        .with(json!({"status": {"phase": phase}}))
}

#[test]
fn a_workload_is_a_group_of_its_admitted_size_whatever_other_marks_say() {
    type Marker = fn(lab::Pod) -> lab::Pod;
    let marks: [Marker; 5] = [
        |it| it,
        |it| it.annotation("nodesift/min-members", "6"),
        |it| it.member_of("other", 6),
        |it| it.in_volcano_group("of-one"),
        |it| it.annotation("nodesift/preferred-topology", HOSTNAME),
    ];
    for (row, mark) in marks.into_iter().enumerate() {
        for (size, reserved) in [(4, 4), (5, 0)] {
            let mut world = world(json!({}));
            world.apply(pod_group(VOLCANO, "of-one", json!({"minMember": 1})));
            world.apply(admitted("g", "q", &[("main", 6, size)]));
            world.add(job("g", size).into_iter().map(mark));
            assert_eq!(world.reserved(), reserved, "row {row}");
        }
    }
}

#[test]
fn a_smaller_min_members_still_makes_an_admitted_job_elastic() {
    let mut world = world(json!({}));
    world.apply(admitted("g", "q", &[("main", 6, 6)]));
    world.add(
        job("g", 6)
            .into_iter()
            .map(|it| it.annotation("nodesift/min-members", "2")),
    );
    assert_eq!(world.reserved(), 4);
}

#[test]
fn pods_wait_for_the_workload_that_they_name_unless_none_can_be_read() {
    let (mut world, members) = (world(json!({})), job("g", 2));
    world.add(members.clone());
    world.assert_waits(&members[0], "no admitted Workload");
    world.engine.set_served(Kind::KueueWorkload, false);
    world.engine.finish_list(Kind::KueueWorkload, world.now);
    world.assert_single(&members[0]);
}

#[test]
fn without_the_annotation_the_workload_is_found_by_its_owner() {
    let mut world = world(json!({}));
    let members = workers("g", 5, |it| {
        of_job(it, "g").label("kueue.x-k8s.io/podset", "main")
    });
    world.add(members.clone());
    world.assert_single(&members[4]);
    let owner = json!({"metadata": Value::from(of_job(pod("job-g-1234"), "g"))["metadata"]});
    world.apply(with(admitted("", "q", &[("main", 5, 5)]), owner));
    world.assert_waits(&members[0], "does not fit as a whole");
}

#[test]
fn a_job_of_one_pod_and_a_deployments_pods_are_single() {
    let mut world = world(json!({}));
    world.apply(admitted("one", "q", &[("main", 1, 1)]));
    let replica = cpus("web", 1)
        .in_workload("pod-web", "main")
        .label("kueue.x-k8s.io/managed", "true");
    for pod in [job("one", 1).remove(0), replica] {
        world.apply(pod.clone());
        world.assert_single(&pod);
    }
}

#[test]
fn a_group_that_is_created_pod_by_pod_starts_once_no_more_come() {
    let mut world = world(json!({}));
    let first = (cpus("db-0", 4).annotation("kueue.x-k8s.io/pod-group-name", "db"))
        .annotation("kueue.x-k8s.io/pod-group-total-count", "3")
        .annotation("kueue.x-k8s.io/pod-group-fast-admission", "true");
    world.apply(created(first, "12:00:00"));
    world.wait(8);
    assert_eq!(world.reserved(), 0);
    world.wait(2);
    assert_eq!(world.reserved(), 1);
}

#[test]
fn pod_sets_that_are_created_one_after_another_each_start_whole() {
    let mut world = world(json!({}));
    world.apply(admitted("g", "q", &[("driver", 1, 1), ("workers", 4, 4)]));
    let driver = created(cpus("driver", 4).in_workload("g", "driver"), "12:00:00");
    world.apply(driver.clone());
    world.assert_waits(&driver, "until all 5 members exist");
    world.wait(9);
    assert_eq!(world.reserved(), 1);
    world.apply(in_phase(&driver, "a", "Running"));
    let members = workers("w", 4, |it| it.in_workload("g", "workers"));
    world.add(members.clone());
    world.assert_waits(&members[0], "does not fit as a whole");
    world.apply(in_phase(&driver, "a", "Succeeded"));
    assert_eq!(world.reserved(), 4);
}

#[test]
fn pods_that_have_succeeded_are_counted_once() {
    // The rest of a job that was admitted in part, and what is left of one that is admitted anew.
    for (admitted_now, succeeded, waiting, reserved) in [(3, 3, 1, 1), (2, 2, 2, 0)] {
        let (mut world, members) = (world(json!({})), job("g", succeeded + waiting));
        world.add(["b", "c", "d"].map(|node| cpus(node, 4).on(node)));
        let reclaimable = json!({"status": {"reclaimablePods": [{"name": "main", "count": 2}]}});
        world.apply(with(
            admitted("g", "q", &[("main", 4, admitted_now)]),
            reclaimable,
        ));
        world.add(
            members[..succeeded]
                .iter()
                .map(|it| in_phase(it, "a", "Succeeded")),
        );
        world.add(members[succeeded..].to_vec());
        assert_eq!(world.reserved(), reserved);
        world.delete("b");
        assert_eq!(world.reserved(), waiting);
    }
}

#[test]
fn a_replacement_goes_alone() {
    let (mut world, members) = (world(json!({})), job("g", 3));
    world.apply(admitted("g", "q", &[("main", 3, 3)]));
    world.add([
        in_phase(&members[0], "a", "Running"),
        in_phase(&members[1], "b", "Failed"),
        members[2].clone(),
    ]);
    assert_eq!(world.reserved(), 1);
}

#[test]
fn kube_schedulers_victims_are_refused_only_across_queues() {
    let queued = |pod: lab::Pod, [label, queue]: [&str; 2]| {
        pod.label(&format!("kueue.x-k8s.io/{label}"), queue)
    };
    let [cluster, local] = ["cluster-queue-name", "local-queue-name"];
    for (of_victim, of_preemptor, is_allowed) in [
        ([cluster, "p"], [cluster, "q"], false),
        ([cluster, "q"], [cluster, "q"], true),
        ([local, "p"], [local, "q"], false),
        ([local, "q"], [local, "q"], true),
        ([cluster, "p"], ["none", ""], true),
        (["none", ""], [cluster, "q"], true),
    ] {
        let mut world = World::deciding(&["a"]);
        let preemptor = queued(with_priority(cpus("high", 4), 100), of_preemptor);
        world.add([queued(cpus("low", 4).on("a"), of_victim), preemptor.clone()]);
        let proposal = Proposal {
            node: "a".to_owned(),
            victims: vec![Victim {
                uid: "default/low".into(),
                pod: None,
            }],
            violations: 0,
        };
        let answers = world
            .engine
            .preempt(&parse(&preemptor), vec![proposal], world.now);
        assert_eq!(
            answers.unwrap().len(),
            usize::from(is_allowed),
            "{of_victim:?} {of_preemptor:?}"
        );
    }
}

#[test]
fn a_single_pod_that_is_pinned_against_a_rule_names_the_conflict() {
    let rule = json!({"selector": {"matchLabels": {"app": "web"}}, "max": 1});
    let mut world = world(json!({"PodLimit": {"rules": [rule]}}));
    let web = |name| cpus(name, 1).label("app", "web");
    let pinned = web("new")
        .in_workload("pod-new", "main")
        .label("kueue.x-k8s.io/managed", "true")
        .pinned_to("a");
    world.add([web("old").on("a"), pinned.clone()]);
    world.assert_waits(
        &pinned,
        "Kueue has pinned the pod to a host that PodLimit refuses",
    );
}
