//! Rules of releases that no test can run, worked out from upstream's source and changelogs. Each
//! is held against the release before it.

use lab::claims::{
    DISK_DRIVER, capacity, claiming, csi_driver, csi_node, gpu_claim, gpu_class, gpus, mounting,
    storage_class, volume_claim, with,
};

use super::*;

/// Scores are those of one plugin.
fn world(release: &str, scorer: &str) -> World {
    let plugins =
        json!({"score": {"disabled": [{"name": "*"}], "enabled": [{"name": scorer, "weight": 1}]}});
    let config =
        json!({"kubernetesVersion": release, "scores": "raw", "profiles": [{"plugins": plugins}]});
    World::new(config, &["a", "b"])
}

fn fitting(release: &str, objects: &[Value], pod: &lab::Pod) -> Vec<&'static str> {
    let mut world = world(release, "NodeResourcesFit");
    objects
        .iter()
        .for_each(|object| world.apply(object.clone()));
    world.filter(pod, &["a", "b"])
}

fn scores(release: &str, scorer: &str, objects: &[Value], pod: &lab::Pod) -> Vec<i64> {
    let mut world = world(release, scorer);
    objects
        .iter()
        .for_each(|object| world.apply(object.clone()));
    world
        .engine
        .prioritize(&parse(pod), &["a", "b"], &[], world.now)
        .unwrap()
}

#[test]
fn a_resizing_pod_holds_its_largest_total_from_1_37() {
    let cpu = |amount: u8| json!({"requests": {"cpu": amount.to_string()}});
    let resizing = pod("resizing").on("a").with(json!({
        "spec": {"containers": [{"name": "one", "resources": cpu(2)}, {"name": "two", "resources": cpu(1)}]},
        "status": {"containerStatuses": [{"name": "one", "resources": cpu(1)}, {"name": "two", "resources": cpu(2)}]},
    }));
    let objects = [resizing.into()];
    assert_eq!(fitting("1.36", &objects, &cpus("new", 1)), ["b"]);
    assert_eq!(fitting("1.37", &objects, &cpus("new", 1)), ["a", "b"]);
}

#[test]
fn a_missing_driver_rules_out_a_node_from_1_37() {
    let strict = json!({"spec": {"storageCapacity": false, "preventPodSchedulingIfMissing": true}});
    let objects = [
        with(csi_driver(), strict),
        storage_class("made"),
        volume_claim("data", "made"),
        csi_node("a", DISK_DRIVER, 5),
    ];
    let new = pod("new").with(mounting("data"));
    assert_eq!(fitting("1.36", &objects, &new), ["a", "b"]);
    assert_eq!(fitting("1.37", &objects, &new), ["a"]);
}

#[test]
fn an_attachment_counts_against_the_limit_from_1_32() {
    let attachment = json!({"kind": "VolumeAttachment", "metadata": {"name": "old"}, "spec": {
        "attacher": DISK_DRIVER, "nodeName": "a", "source": {"persistentVolumeName": "old"},
    }});
    let old = lab::claims::volume("old", "other", "a");
    let objects = [
        storage_class("made"),
        volume_claim("data", "made"),
        csi_node("a", DISK_DRIVER, 1),
        old,
        attachment,
    ];
    let new = pod("new").with(mounting("data"));
    assert_eq!(fitting("1.31", &objects, &new), ["a", "b"]);
    assert_eq!(fitting("1.32", &objects, &new), ["b"]);
}

#[test]
fn free_storage_is_scored_from_1_37() {
    let objects = [
        csi_driver(),
        storage_class("made"),
        volume_claim("data", "made"),
        capacity("a", "made", "20Gi"),
        capacity("b", "made", "100Gi"),
    ];
    let new = pod("new").with(mounting("data"));
    assert_eq!(scores("1.36", "VolumeBinding", &objects, &new), [0, 0]);
    assert_eq!(scores("1.37", "VolumeBinding", &objects, &new), [50, 90]);
}

#[test]
fn an_image_volume_raises_the_upper_bound_from_1_37() {
    let images =
        json!({"status": {"images": [{"names": ["model:v1"], "sizeBytes": 2000_u64 << 20}]}});
    let objects = [node("a").with(images).into()];
    let new = pod("new").with(
        json!({"spec": {"volumes": [{"name": "model", "image": {"reference": "model:v1"}}]}}),
    );
    // One node of two has it, so it counts as 1000 MiB: 100 * (1000 - 23) / (2000 - 23).
    for (release, score) in [("1.35", 0), ("1.36", 100), ("1.37", 49)] {
        assert_eq!(scores(release, "ImageLocality", &objects, &new), [score, 0]);
    }
}

#[test]
fn taint_rules_hold_from_1_37_if_they_have_a_selector() {
    let objects = |selector: Value| {
        let spec =
            json!({"deviceSelector": selector, "taint": {"key": "drain", "effect": "NoSchedule"}});
        let rule = json!({"kind": "DeviceTaintRule", "metadata": {"name": "drain"}, "spec": spec});
        [
            gpu_class(),
            gpus("a", 1),
            gpus("b", 1),
            gpu_claim("one", &[json!({})]),
            rule,
        ]
    };
    let new = pod("new").with(claiming("one"));
    assert_eq!(
        fitting("1.36", &objects(json!({"pool": "a"})), &new),
        ["a", "b"]
    );
    assert_eq!(fitting("1.37", &objects(json!({"pool": "a"})), &new), ["b"]);
    assert_eq!(fitting("1.37", &objects(Value::Null), &new), ["a", "b"]);
}

#[test]
fn all_of_an_incomplete_pool_rules_out_only_its_node_from_1_38() {
    let incomplete = with(
        gpus("a", 1),
        json!({"spec": {"pool": {"resourceSliceCount": 2}}}),
    );
    let objects = [
        gpu_class(),
        incomplete,
        gpus("b", 1),
        gpu_claim("all", &[json!({"allocationMode": "All"})]),
    ];
    let new = pod("new").with(claiming("all"));
    assert_eq!(fitting("1.38", &objects, &new), ["b"]);
    let mut older = world("1.37", "NodeResourcesFit");
    objects.into_iter().for_each(|object| older.apply(object));
    let error = older.verdicts(&new, &["a", "b"]).unwrap_err();
    assert!(
        error.contains("gpu.example/a is currently being updated"),
        "{error}"
    );
}

#[test]
fn an_empty_spread_selector_counts_every_pod_from_1_38() {
    let constraint = json!({"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}});
    let new = pod("new").with(json!({"spec": {"topologySpreadConstraints": [constraint]}}));
    let objects = [pod("old").on("a").into()];
    assert_eq!(fitting("1.37", &objects, &new), ["a", "b"]);
    assert_eq!(fitting("1.38", &objects, &new), ["b"]);
}

#[test]
fn an_empty_budget_selector_steers_evictions_from_1_38() {
    for (release, victim) in [("1.37", "lowest"), ("1.38", "unbudgeted")] {
        let mut world = world(release, "NodeResourcesFit");
        world.apply(json!({
            "kind": "PodDisruptionBudget", "metadata": {"name": "all", "namespace": "kept"},
            "spec": {"selector": {}}, "status": {"disruptionsAllowed": 0},
        }));
        world.apply(
            with_priority(cpus("lowest", 4), -2)
                .namespace("kept")
                .label("app", "any")
                .on("a"),
        );
        world.apply(with_priority(cpus("unbudgeted", 4), -1).on("b"));
        world.reject(&cpus("new", 4), &["a", "b"]);
        assert_eq!(world.wait(1), [format!("evict [{victim}] for new")]);
    }
}

#[test]
fn an_unknown_release_evicts_only_on_offered_nodes() {
    for (release, victim) in [("1.38", "lowest"), ("1.99", "offered")] {
        let mut world = world(release, "NodeResourcesFit");
        world.apply(with_priority(cpus("lowest", 4), -2).on("a"));
        world.apply(with_priority(cpus("offered", 4), -1).on("b"));
        world.reject(&cpus("new", 4), &["b"]);
        assert_eq!(world.wait(1), [format!("evict [{victim}] for new")]);
    }
}

#[test]
fn packing_sees_devices_that_stand_in_for_a_resource_and_shares_of_them() {
    let class = with(
        gpu_class(),
        json!({"spec": {"extendedResourceName": "example.com/gpu"}}),
    );
    let held = with(
        gpu_claim("held", &[]),
        json!({"status": lab::claims::holding("b", 2)}),
    );
    let new = pod("new").request("example.com/gpu", "1");
    let packing = json!({"resources": [{"name": "example.com/gpu", "strategy": "MostAllocated"}]});
    let mut profile = lab::profile_with(&json!({"ResourcePacking": packing}));
    profile["plugins"]["score"] =
        json!({"disabled": [{"name": "*"}], "enabled": [{"name": "ResourcePacking", "weight": 1}]});
    let mut world = World::new(
        json!({"kubernetesVersion": "1.36", "scores": "raw", "profiles": [profile]}),
        &["a", "b"],
    );
    let objects = [class, gpus("a", 4), gpus("b", 4), held.clone()];
    objects
        .iter()
        .for_each(|object| world.apply(object.clone()));
    assert_eq!(
        world
            .engine
            .prioritize(&parse(&new), &["a", "b"], &[], world.now)
            .unwrap(),
        [25, 75]
    );
    assert_eq!(scores("1.36", "DevicePacking", &objects, &new), [1, 100]);

    let device = json!({"name": "gpu-0", "allowMultipleAllocations": true, "capacity": {"memory": {"value": "80Gi"}}});
    let shared = |node| with(gpus(node, 0), json!({"spec": {"devices": [device]}}));
    let mut half = with(held, json!({"status": lab::claims::holding("b", 1)}));
    let share = json!({"shareID": "1", "consumedCapacity": {"memory": "40Gi"}});
    lab::merge(
        &mut half["status"]["allocation"]["devices"]["results"][0],
        share,
    );
    let claim = gpu_claim(
        "some",
        &[json!({"capacity": {"requests": {"memory": "10Gi"}}})],
    );
    let objects = [gpu_class(), shared("a"), shared("b"), half, claim];
    assert_eq!(
        scores(
            "1.36",
            "DevicePacking",
            &objects,
            &pod("new").with(claiming("some"))
        ),
        [1, 100]
    );
}

#[test]
fn from_1_38_victims_that_are_proposed_for_their_devices_stand() {
    use lab::claims::{claiming, gpu_claim, gpu_class, gpus, holding, with};
    for (release, answers) in [("1.37", 0), ("1.38", 1)] {
        let mut world = World::new(json!({"kubernetesVersion": release}), &["a"]);
        let taken = with(
            gpu_claim("old", &[json!({})]),
            json!({"status": holding("a", 1)}),
        );
        for object in [
            gpu_class(),
            gpus("a", 1),
            taken,
            gpu_claim("new", &[json!({})]),
        ] {
            world.apply(object);
        }
        let victim = cpus("victim", 1).with(claiming("old")).on("a");
        let urgent = marked(&with_priority(cpus("urgent", 1).with(claiming("new")), 10));
        world.apply(victim.clone());
        world.apply(urgent.clone());
        let proposal = Proposal {
            node: "a".to_owned(),
            victims: vec![Victim {
                uid: parse(&victim).uid.clone(),
                pod: None,
            }],
            violations: 0,
        };
        let reply = world
            .engine
            .preempt(&parse(&urgent), vec![proposal], world.now);
        assert_eq!(reply.unwrap().len(), answers, "{release}");
    }
}
