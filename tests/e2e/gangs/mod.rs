//! Coscheduling, with the real kube-scheduler and Job controller.

mod dialects;
mod faults;
mod members;
mod pool;
mod room;

use std::collections::BTreeSet;
use std::time::Duration;

use lab::claims::{claiming_from, gpu_class, gpu_template, gpus};
use lab::{
    Api, ControlPlane, Node, Pod, Setup, Stack, condition, holds_for, name_of, node, node_of, pod,
    wait_for, wait_within,
};
use serde_json::{Value, json};

use crate::support::{A_WHILE, BINARY, example, json_of, serves_devices, text_of, workload};

const MODES: [&str; 2] = ["advise", "decide"];
const GPU: &str = "nvidia.com/gpu";
const RACK: &str = "rack";
const REQUIRED: &str = "nodesift/required-topology";

fn config(mode: &str, args: Value) -> Value {
    let mut config = example("training-jobs");
    config["mode"] = mode.into();
    config["profiles"][0]["pluginConfig"] = json!([{"name": "Coscheduling", "args": args}]);
    config
}

/// Nodes `r1-0` and so on, with 8 GPUs each.
fn racks(sizes: &[usize]) -> Vec<Node> {
    let rack = |(rack, size): (usize, &usize)| {
        let rack = format!("r{}", rack + 1);
        (0..*size).map(move |index| {
            node(&format!("{rack}-{index}"))
                .label(RACK, &rack)
                .allocatable(GPU, "8")
        })
    };
    sizes.iter().enumerate().flat_map(rack).collect()
}

fn plane_with(sizes: &[usize]) -> ControlPlane {
    let plane = ControlPlane::start();
    plane.priority_classes(&[10, 100]);
    plane.api.create_all(racks(sizes));
    plane
}

fn start(mode: &str, sizes: &[usize]) -> Stack {
    Setup::new(BINARY, config(mode, json!({})))
        .proxied()
        .start_on(plane_with(sizes))
}

/// Takes a whole node.
fn worker(name: &str) -> Pod {
    pod(name).limit(GPU, "8")
}

fn member(group: &str, index: usize, size: usize) -> Pod {
    worker(&format!("{group}-{index}"))
        .label("app", group)
        .member_of(group, size)
}

fn members(group: &str, size: usize) -> impl Iterator<Item = Pod> {
    (0..size).map(move |index| member(group, index, size))
}

fn job(name: &str, size: usize) -> Value {
    let pod = worker(name).annotation("nodesift/min-members", &size.to_string());
    let mut job = workload("Job", size, pod.annotation(REQUIRED, RACK));
    lab::merge(
        &mut job,
        json!({"spec": {"completions": size, "completionMode": "Indexed"}}),
    );
    job
}

fn pods_of(api: &Api, app: &str) -> Vec<Value> {
    let mut pods = api.list(&format!("/api/v1/pods?labelSelector=app%3D{app}"));
    pods.retain(|pod| {
        pod["status"]["phase"] != "Failed" && pod["metadata"]["deletionTimestamp"].is_null()
    });
    pods
}

fn nodes_of(api: &Api, app: &str) -> Vec<String> {
    pods_of(api, app)
        .iter()
        .filter_map(node_of)
        .map(str::to_owned)
        .collect()
}

/// Waits until so many are bound, and gives their racks.
#[track_caller]
fn wait_whole(api: &Api, app: &str, size: usize) -> Vec<String> {
    let nodes = wait_for(&format!("all of {app} to be bound"), || {
        Some(nodes_of(api, app)).filter(|it| it.len() == size)
    });
    let racks = nodes
        .iter()
        .map(|name| name.split('-').next().unwrap().to_owned());
    Vec::from_iter(BTreeSet::from_iter(racks))
}

#[track_caller]
fn assert_holds_nothing(stack: &Stack, app: &str) {
    let is_nominated = |pod: &Value| pod["status"]["nominatedNodeName"].is_string();
    // A plan that kube-scheduler cannot follow is given up only after a minute.
    wait_within(Duration::from_mins(3), "its room to be free", || {
        stack.nodesift.reservations() == 0 && !pods_of(&stack.api, app).iter().any(is_nominated)
    });
    holds_for(A_WHILE, "none to be bound", || {
        nodes_of(&stack.api, app).is_empty()
    });
}

#[track_caller]
fn wait_reason(api: &Api, app: &str, words: &str) {
    let says = |pod: &Value| {
        condition(pod, "PodScheduled")
            .and_then(|it| it["message"].as_str())
            .is_some_and(|it| it.contains(words))
    };
    wait_for(&format!("{app} to say: {words}"), || {
        pods_of(api, app).iter().any(says)
    });
}

#[track_caller]
fn wait_event(api: &Api, reason: &str) -> String {
    let path = format!("/api/v1/events?fieldSelector=reason%3D{reason}");
    wait_for(reason, || {
        Some(api.list(&path).pop()?["message"].as_str()?.to_owned())
    })
}

#[test]
fn of_three_jobs_two_run_whole_in_a_rack_each_and_the_third_follows() {
    for mode in MODES {
        let stack = start(mode, &[16, 16]);
        let (api, jobs) = (&stack.api, [("a", 16), ("b", 12), ("c", 12)]);
        api.create_all(jobs.map(|(name, size)| job(name, size)));
        let _controllers = stack.plane.controller_manager(&["job"]);
        let (running, waiting): (Vec<_>, Vec<_>) = wait_for("two jobs to run", || {
            let split: (Vec<_>, _) = jobs
                .into_iter()
                .partition(|(name, size)| nodes_of(api, name).len() == *size);
            Some(split).filter(|(running, _)| running.len() == 2)
        });
        let racks = running
            .iter()
            .map(|(name, size)| wait_whole(api, name, *size));
        assert_eq!(
            BTreeSet::from_iter(racks),
            BTreeSet::from([vec!["r1".to_owned()], vec!["r2".to_owned()]])
        );
        let (third, size) = waiting[0];
        assert_holds_nothing(&stack, third);
        wait_reason(
            api,
            third,
            "does not fit as a whole in one rack: Insufficient nvidia.com/gpu",
        );
        stack
            .plane
            .write("config.json", &config(mode, json!({})).to_string());
        let text = text_of(
            &stack.plane,
            &format!("explain job/{third} --config config.json"),
        );
        assert!(
            text.contains(&format!("needs room for {size} pods in one rack; r"))
                && text.contains("has room for 4 "),
            "{text}"
        );

        for pod in pods_of(api, running[0].0) {
            api.patch_status(&pod, json!({"phase": "Succeeded"}));
        }
        // Less than any timer of kube-scheduler's that could stand in for nodesift.
        wait_within(Duration::from_secs(25), "the third to start", || {
            nodes_of(api, third).len() == size
        });
        assert_eq!(wait_whole(api, third, size).len(), 1);
    }
}

#[test]
fn among_a_thousand_nodes_it_gets_the_one_free_rack() {
    for mode in MODES {
        let plane = plane_with(&[20; 50]);
        let taken = (1..=50).filter(|rack| *rack != 37);
        plane.api.create_all(
            taken.map(|rack| worker(&format!("other-{rack}")).on(&format!("r{rack}-3"))),
        );
        let stack = Setup::new(BINARY, config(mode, json!({}))).start_on(plane);
        let _controllers = stack.plane.controller_manager(&["job"]);
        stack.api.create(job("train", 20));
        assert_eq!(wait_whole(&stack.api, "train", 20), ["r37"]);
    }
}

#[test]
fn members_with_rack_affinity_get_the_rack_that_holds_them_all() {
    for mode in MODES {
        let stack = start(mode, &[6, 8, 6]);
        stack
            .api
            .create_all(members("near", 7).map(|it| it.affinity(RACK, "near")));
        assert_eq!(wait_whole(&stack.api, "near", 7), ["r2"]);
        stack
            .api
            .create_all(members("apart", 3).map(|it| it.spread(RACK, "apart")));
        assert_eq!(wait_whole(&stack.api, "apart", 3), ["r1", "r2", "r3"]);
    }
}

/// In advise mode kube-scheduler rejects these by itself, and tries them again only when a pod is bound.
#[test]
fn members_that_need_other_members_in_place_do_not_wait_for_ever() {
    for mode in MODES {
        let stack = start(mode, &[3, 3, 3]);
        stack.api.create(
            member("led", 0, 3)
                .label("app", "follower")
                .affinity(RACK, "led"),
        );
        stack.api.wait_unscheduled("led-0");
        stack
            .api
            .create_all((1..3).map(|index| member("led", index, 3).annotation(REQUIRED, RACK)));
        assert_eq!(
            wait_whole(&stack.api, "led", 2),
            wait_whole(&stack.api, "follower", 1)
        );
        stack.api.create_all(members("even", 6).map(|it| {
            it.spread(RACK, "even")
                .with(json!({"spec": {"affinity": outside("r1")}}))
        }));
        assert_eq!(wait_whole(&stack.api, "even", 6), ["r2", "r3"]);
        assert_eq!(
            stack
                .nodesift
                .metrics()
                .value("nodesift_group_releases_total"),
            0.0
        );
    }
}

fn outside(rack: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": RACK, "operator": "NotIn", "values": [rack]}]});
    json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}})
}

/// On a release without the API the claims count for nothing, and both groups run.
#[test]
fn members_with_resource_claims_get_all_their_devices_or_none() {
    for mode in MODES {
        let plane = plane_with(&[3]);
        let (api, is_served) = (plane.api.clone(), serves_devices(&plane.api));
        if is_served {
            api.create_all([
                gpu_class(),
                gpu_template("pair", 2),
                gpus("r1-0", 4),
                gpus("r1-1", 4),
                gpus("r1-2", 2),
            ]);
        }
        let _controllers = plane.controller_manager(&["resourceclaim-controller", "namespace"]);
        let stack = Setup::new(BINARY, config(mode, json!({}))).start_on(plane);
        let claiming = |group: &str, index| {
            pod(&format!("{group}-{index}"))
                .label("app", group)
                .member_of(group, 3)
                .with(claiming_from("pair"))
        };
        api.create_all((0..3).flat_map(|index| ["a", "b"].map(|group| claiming(group, index))));
        let [first, second] = wait_for("one to run", || {
            [["a", "b"], ["b", "a"]]
                .into_iter()
                .find(|it| nodes_of(&api, it[0]).len() == 3)
        });
        if is_served {
            assert_holds_nothing(&stack, second);
            let claims = api.list("/apis/resource.k8s.io/v1/resourceclaims");
            let allocated = claims
                .iter()
                .filter(|it| it["status"]["allocation"].is_object());
            assert_eq!(
                allocated
                    .filter(|it| !name_of(it).starts_with(first))
                    .count(),
                0
            );
            pods_of(&api, first).iter().for_each(|pod| api.delete(pod));
        }
        wait_whole(&api, second, 3);
    }
}

#[test]
fn failing_open_still_keeps_groups_whole_while_nodesift_is_up() {
    for mode in MODES {
        let mut config = config(mode, json!({}));
        config["failurePolicy"] = "Ignore".into();
        let stack = Setup::new(BINARY, config).start_on(plane_with(&[4, 2]));
        stack
            .api
            .create_all(members("a", 4).map(|it| it.annotation(REQUIRED, RACK)));
        assert_eq!(wait_whole(&stack.api, "a", 4), ["r1"]);
        stack.api.create_all(members("b", 3));
        wait_reason(&stack.api, "b", "does not fit as a whole");
        assert_holds_nothing(&stack, "b");
    }
}

#[test]
fn the_example_job_runs_where_simulate_says() {
    let plane = ControlPlane::start();
    let zoned = |(name, zone, cpu)| node(name).label(lab::ZONE, zone).allocatable("cpu", cpu);
    plane.api.create_all(
        [
            ("small", "a", "2"),
            ("right", "b", "3"),
            ("large", "c", "8"),
        ]
        .map(zoned),
    );
    let text = include_str!("../../../examples/training-job.yaml");
    plane.write("job.yaml", text);
    plane.write("config.json", &example("training-jobs").to_string());
    let simulated = json_of(&plane, "simulate --config config.json -f job.yaml");
    assert_eq!(simulated["workloads"][0]["nodes"], json!({"right": 3}));

    let stack = Setup::new(BINARY, example("training-jobs")).start_on(plane);
    let _controllers = stack.plane.controller_manager(&["job"]);
    let mut job: Value = serde_saphyr::from_str(text).unwrap();
    job["metadata"]["namespace"] = "default".into();
    stack.api.create(job);
    wait_for("all three to run there", || {
        stack
            .api
            .pods()
            .iter()
            .filter(|it| node_of(it) == Some("right"))
            .count()
            == 3
    });
}
