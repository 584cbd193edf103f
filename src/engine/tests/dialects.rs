//! Gangs in other systems' words.

use lab::groups::{KAI, SCHEDULER_PLUGINS, VOLCANO, pod_group};

use super::gangs::{NODES, world};
use super::*;

/// Each takes a whole node.
pub(super) fn workers(
    name: &str,
    count: usize,
    mark: impl Fn(lab::Pod) -> lab::Pod,
) -> Vec<lab::Pod> {
    Vec::from_iter((0..count).map(|index| mark(cpus(&format!("{name}-{index}"), 4))))
}

impl World {
    /// The pods that have room reserved after a second.
    pub(super) fn reserved(&mut self) -> usize {
        self.wait(1);
        self.engine.reservations().count()
    }

    #[track_caller]
    pub(super) fn assert_waits(&mut self, pod: &lab::Pod, reason: &str) {
        self.wait(2);
        let verdicts = format!("{:?}", self.verdicts(pod, &NODES).unwrap());
        assert!(verdicts.contains(reason), "{verdicts}");
        assert!(self.engine.reservations().get(&parse(pod).uid).is_none());
    }

    /// It is offered every node, as no member ever is.
    #[track_caller]
    pub(super) fn assert_single(&mut self, pod: &lab::Pod) {
        assert_eq!(self.filter(pod, &NODES), NODES);
        assert!(self.engine.queue.gangs().is_empty());
    }
}

#[test]
fn each_dialect_starts_whole_or_not_at_all() {
    type Marker = fn(lab::Pod, &str) -> lab::Pod;
    let dialects: [(Marker, Option<&str>); 9] = [
        (
            |it, _| it.label("scheduling.x-k8s.io/pod-group", "g"),
            Some(SCHEDULER_PLUGINS),
        ),
        (
            |it, _| it.label("pod-group.scheduling.sigs.k8s.io", "g"),
            Some(SCHEDULER_PLUGINS),
        ),
        (|it, _| it.in_volcano_group("g"), Some(VOLCANO)),
        (|it, _| it.annotation("pod-group-name", "g"), Some(KAI)),
        (
            |it, size| {
                it.label("pod-group.scheduling.sigs.k8s.io/name", "g")
                    .label("pod-group.scheduling.sigs.k8s.io/min-available", size)
            },
            None,
        ),
        (
            |it, size| {
                it.annotation("gang.scheduling.koordinator.sh/name", "g")
                    .annotation("gang.scheduling.koordinator.sh/min-available", size)
            },
            None,
        ),
        (
            |it, size| {
                it.label("kueue.x-k8s.io/pod-group-name", "g")
                    .annotation("kueue.x-k8s.io/pod-group-total-count", size)
            },
            None,
        ),
        (
            |it, size| {
                it.annotation("kueue.x-k8s.io/pod-group-name", "g")
                    .annotation("kueue.x-k8s.io/pod-group-total-count", size)
            },
            None,
        ),
        (
            |it, size| {
                let groups = format!(r#"[{{"name": "w", "minMember": {size}}}]"#);
                it.label("applicationId", "g")
                    .annotation("yunikorn.apache.org/task-group-name", "w")
                    .annotation("yunikorn.apache.org/task-groups", &groups)
            },
            None,
        ),
    ];
    for (row, (mark, kind)) in dialects.into_iter().enumerate() {
        for (size, reserved) in [(4, 4), (5, 0)] {
            let mut world = world(json!({}));
            // A PodGroup of another system has the same name.
            for other in [SCHEDULER_PLUGINS, VOLCANO, KAI] {
                let size = if kind == Some(other) { size } else { 2 };
                world.apply(pod_group(other, "g", json!({"minMember": size})));
            }
            world.add(workers("g", size, |it| mark(it, &size.to_string())));
            assert_eq!(world.reserved(), reserved, "row {row}");
            assert_eq!(world.engine.queue.gangs().len(), 1, "row {row}");
        }
    }
}

#[test]
fn a_volcano_group_of_one_is_a_single_pod_for_as_long_as_its_pod_group_says_so() {
    let (mut world, pod) = (world(json!({})), cpus("web", 1).in_volcano_group("g"));
    world.apply(marked(&pod));
    world.assert_waits(
        &pod,
        "no PodGroup of that name that nodesift may read in scheduling.volcano.sh",
    );
    let counted =
        json!({"cpu": "1", "count/pods": "1", "limits.nvidia.com/gpu": "1", "requests.cpu": "1"});
    world.apply(pod_group(
        VOLCANO,
        "g",
        json!({"minMember": 1, "minResources": counted}),
    ));
    assert!(world.wait(1).contains(&"wake web".to_owned()));
    world.assert_single(&pod);
    world.apply(pod_group(VOLCANO, "g", json!({"minMember": 2})));
    assert!(world.engine.queue.pod(&parse(&pod).uid).is_none());
    world.assert_waits(&pod, "until all 2 members exist");
}

#[test]
fn a_wish_that_cannot_be_met_keeps_the_group_waiting() {
    let topology = json!({"requiredTopologyLevel": "rack"});
    for (kind, wish, reason) in [
        (
            VOLCANO,
            json!({"minResources": {"cpu": "9"}}),
            "minResources of 9 cpu",
        ),
        (
            VOLCANO,
            json!({"networkTopology": {"highestTierAllowed": 1}}),
            "a hard networkTopology",
        ),
        (
            VOLCANO,
            json!({"subGroupPolicy": [{"name": "a"}]}),
            "subGroupPolicy",
        ),
        (
            VOLCANO,
            json!({"minTaskMember": {"ps": 1}}),
            "of its task or subgroup",
        ),
        (
            KAI,
            json!({"subGroups": [{"name": "a", "parent": "b"}]}),
            "nested subGroups",
        ),
        (
            KAI,
            json!({"subGroups": [{"name": "a", "topologyConstraint": topology}]}),
            "one of its subGroups",
        ),
        (
            KAI,
            json!({"topologyConstraint": topology}),
            "topologyConstraint but no node has that label",
        ),
    ] {
        let (mut world, mut spec) = (world(json!({})), json!({"minMember": 2}));
        let members = workers("g", 2, |it| match kind {
            VOLCANO => it.in_volcano_group("g"),
            _ => it.annotation("pod-group-name", "g"),
        });
        lab::merge(&mut spec, wish);
        world.apply(pod_group(kind, "g", spec));
        world.add(members.clone());
        world.assert_waits(&members[0], reason);
        world.apply(pod_group(
            kind,
            "g",
            json!({"minMember": 2, "minResources": {"cpu": "8"}}),
        ));
        world.wait(1);
        assert_eq!(world.reserved(), 2, "{reason}");
    }
}

#[test]
fn koordinators_group_of_gangs_waits_unless_it_names_only_this_one() {
    for (groups, reserved) in [
        (r#"["default/g"]"#, 2),
        (r#"["default/g", "default/h"]"#, 0),
        ("g", 0),
    ] {
        let mut world = world(json!({}));
        world.add(workers("g", 2, |it| {
            it.annotation("gang.scheduling.koordinator.sh/name", "g")
                .annotation("gang.scheduling.koordinator.sh/min-available", "2")
                .annotation("gang.scheduling.koordinator.sh/groups", groups)
        }));
        assert_eq!(world.reserved(), reserved, "{groups}");
    }
}

#[test]
fn the_members_that_start_a_group_meet_its_roles_and_its_min_resources() {
    for wish in [
        json!({"minTaskMember": {"ps": 1, "worker": 1}}),
        json!({"minResources": {"cpu": "6"}}),
    ] {
        // Any two of the workers would fit.
        for (ps_cpus, is_started) in [(4, true), (5, false)] {
            let (mut world, mut spec) = (world(json!({})), json!({"minMember": 2}));
            lab::merge(&mut spec, wish.clone());
            world.apply(pod_group(VOLCANO, "g", spec));
            let task = |name, task, count| {
                cpus(name, count)
                    .in_volcano_group("g")
                    .label("volcano.sh/task-spec", task)
            };
            world.add([
                task("w-0", "worker", 2),
                task("w-1", "worker", 2),
                task("z-ps", "ps", ps_cpus),
            ]);
            assert_eq!(world.reserved() > 0, is_started, "{wish}");
            assert_eq!(
                world.engine.reservations().get("default/z-ps").is_some(),
                is_started
            );
        }
    }
}

#[test]
fn marks_without_effect_get_one_event_for_each_workload() {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "1", "controller": true});
    let new = |pod: lab::Pod| {
        pod.with(json!({"metadata": {"ownerReferences": [owner]}, "status": {"phase": "Pending"}}))
    };
    let assert_told = |world: &mut World, pods: Vec<lab::Pod>, words: &str| {
        world.add(pods.into_iter().map(new));
        let mut events = world.wait(1);
        events.retain(|it| it.starts_with("PodGroupIgnored"));
        assert!(
            matches!(&events[..], [only] if only.contains(words)),
            "{events:?}"
        );
    };
    let members = workers("g", 3, |it| it.annotation("nodesift/min-members", "3"));
    assert_told(
        &mut World::deciding(&NODES),
        members,
        "lacks the plugin Coscheduling",
    );

    let mut with_job = world(json!({}));
    let metadata = json!({"name": "job", "uid": "1", "annotations": {"nodesift/min-members": "3"}});
    with_job.apply(json!({"kind": "Job", "metadata": metadata}));
    assert_told(
        &mut with_job,
        workers("g", 3, |it| it),
        "nodesift/min-members is on the Job itself",
    );

    let mut soft = world(json!({}));
    soft.apply(pod_group(
        VOLCANO,
        "g",
        json!({"minMember": 3, "networkTopology": {"mode": "soft"}}),
    ));
    assert_told(
        &mut soft,
        workers("g", 3, |it| it.in_volcano_group("g")),
        "a soft networkTopology",
    );
    assert_eq!(soft.reserved(), 3);

    let mut blind = world(json!({}));
    blind.engine.set_served(Kind::KueueWorkload, false);
    assert_told(
        &mut blind,
        workers("g", 3, |it| it.in_workload("g", "main")),
        "cannot list workloads",
    );
}
