//! A pool that several teams share, with Jobs as the guide writes them.

use lab::Kubelet;

use super::*;
use crate::support::Evictions;

const KEPT: &str = "had room that is kept for pod group \"default/large\"";

fn start_pool(args: Value, sizes: &[usize]) -> (Stack, lab::Process, Kubelet) {
    let mut config = example("shared-pool");
    lab::merge(&mut config["profiles"][0]["pluginConfig"][0]["args"], args);
    let plane = plane_with(sizes);
    plane.write("config.json", &config.to_string());
    let controllers =
        plane.controller_manager(&["job", "deployment", "replicaset", "resourcequota"]);
    let kubelet = Kubelet::start(&plane.api, Duration::ZERO, Duration::ZERO);
    (
        Setup::new(BINARY, config).start_on(plane),
        controllers,
        kubelet,
    )
}

/// With what the example says of failures.
fn sturdy_job(name: &str, size: usize) -> Value {
    let text = include_str!("../../../examples/training-job.yaml");
    let (example, mut job): (Value, _) = (serde_saphyr::from_str(text).unwrap(), job(name, size));
    for field in ["backoffLimitPerIndex", "podFailurePolicy"] {
        job["spec"][field] = example["spec"][field].clone();
    }
    job
}

fn finish(api: &Api, app: &str) {
    for pod in pods_of(api, app).iter().filter(|it| node_of(it).is_some()) {
        wait_for("it to run", || {
            api.get(&lab::object_path(pod))["status"]["phase"] != "Pending"
        });
        api.patch_status(pod, json!({"phase": "Succeeded"}));
    }
}

fn has_failed(api: &Api, job: &str) -> bool {
    condition(
        &api.get(&format!("/apis/batch/v1/namespaces/default/jobs/{job}")),
        "FailureTarget",
    )
    .is_some()
}

#[test]
fn the_team_with_the_smallest_share_gets_the_next_free_room() {
    let (stack, _controllers, _kubelet) = start_pool(json!({}), &[4]);
    let api = &stack.api;
    api.create_all(["b", "c"].map(lab::namespace));
    for name in ["one", "two"] {
        api.create(job(name, 2));
        wait_whole(api, name, 2);
    }
    api.create_all((0..6).map(|it| workload("Job", 1, worker(&format!("single-{it}")))));
    api.create(job("three", 2));
    wait_for("the backlog to exist", || api.pods().len() == 12);
    api.create(workload(
        "Job",
        1,
        pod("notebook").namespace("b").limit(GPU, "1"),
    ));
    wait_reason(api, "notebook", "Insufficient");
    finish(api, "one");
    wait_whole(api, "notebook", 1);
    let singles = || {
        api.pods()
            .iter()
            .filter(|it| name_of(it).starts_with("single") && node_of(it).is_some())
            .count()
    };
    wait_for("the other node to be taken", || singles() == 1);

    api.create(lab::claims::with(
        job("young", 2),
        json!({"metadata": {"namespace": "c"}}),
    ));
    wait_for("the group to be tried", || {
        pods_of(api, "young")
            .iter()
            .filter(|it| condition(it, "PodScheduled").is_some())
            .count()
            == 2
    });
    // A single pod may take one node if nodesift has yet to see the other free up.
    let cached = || stack.nodesift.metrics().value("nodesift_cached_pods");
    wait_for("nodesift to see the group", || cached() == 13.0);
    stack.scheduler.process.signal("STOP");
    finish(api, "two");
    wait_for("nodesift to see both pods end", || cached() == 11.0);
    stack.scheduler.process.signal("CONT");
    wait_whole(api, "young", 2);
    assert_eq!((singles(), nodes_of(api, "three").len()), (1, 0));
}

#[test]
fn room_is_kept_behind_a_job_and_lent_to_short_work_but_not_kept_behind_a_service() {
    let (stack, _controllers, _kubelet) = start_pool(json!({"keepRoomAfter": "1s"}), &[4]);
    let (api, keepers) = (&stack.api, || {
        stack
            .nodesift
            .metrics()
            .value("nodesift_groups_keeping_room")
    });
    let web = api.create(workload("Deployment", 1, pod("web").request("cpu", "100m")));
    wait_whole(api, "web", 1);
    let mut large = job("large", 4);
    large["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "4".into();
    api.create(large);
    wait_reason(api, "large", "does not fit");
    holds_for(A_WHILE, "no room to be kept", || keepers() == 0.0);
    api.patch(
        &web,
        json!({"spec": {"template": {"metadata": {"annotations": {"revision": "2"}}}}}),
    );
    wait_for(
        "the rollout",
        || matches!(&pods_of(api, "web")[..], [only] if only["metadata"]["annotations"]["revision"] == "2"),
    );

    let within = |name, seconds: u32| {
        let job = workload("Job", 1, pod(name).request("cpu", "1"));
        lab::claims::with(job, json!({"spec": {"activeDeadlineSeconds": seconds}}))
    };
    api.create(within("running", 3600));
    wait_whole(api, "running", 1);
    api.patch(&web, json!({"spec": {"replicas": 0}}));
    wait_for("room to be kept", || keepers() == 1.0);
    api.create_all([within("short", 600), within("long", 7200)]);
    wait_reason(api, "long", KEPT);
    let server = format!("--server {}", stack.nodesift.url());
    for flags in [&*server, "--config config.json"] {
        let explanation = json_of(&stack.plane, &format!("explain job/long {flags}"));
        assert!(
            explanation["summary"].as_str().unwrap().contains(KEPT),
            "{explanation}"
        );
    }
    wait_whole(api, "short", 1);
    // Nothing ends, so the room is given back. It is kept again once something does.
    wait_whole(api, "long", 1);
    ["running", "short", "long"]
        .iter()
        .for_each(|it| finish(api, it));
    wait_whole(api, "large", 4);
}

#[test]
fn a_job_that_has_lost_a_node_starts_again_in_a_free_rack() {
    let (stack, _controllers, _kubelet) = start_pool(json!({"restartAfter": "2s"}), &[8, 9]);
    let api = &stack.api;
    api.create(sturdy_job("train", 8));
    assert_eq!(wait_whole(api, "train", 8), ["r1"]);
    api.create_all(["r2-0", "r2-1"].map(|it| worker(it).on(it)));
    let lost = pods_of(api, "train").remove(0);
    api.delete(&api.get(&format!("/api/v1/nodes/{}", node_of(&lost).unwrap())));
    api.patch_status(
        &lost,
        json!({"phase": "Failed", "conditions": [{"type": "DisruptionTarget", "status": "True"}]}),
    );
    wait_reason(api, "train", "does not fit");
    holds_for(A_WHILE + Duration::from_secs(2), "the rest to run", || {
        nodes_of(api, "train").len() == 7
    });

    api.delete(&api.pod("r2-0").unwrap());
    wait_event(api, "PodGroupRestarting");
    let in_r2 = json!({"spec": {"nodeSelector": {RACK: "r2"}}});
    api.create(worker("rival").with(in_r2));
    assert_eq!(wait_whole(api, "train", 8), ["r2"]);
    assert!(!has_failed(api, "train") && node_of(&api.pod("rival").unwrap()).is_none());
}

#[test]
fn surplus_members_go_alone_and_a_job_that_would_fail_goes_last() {
    let (stack, _controllers, _kubelet) = start_pool(json!({}), &[8, 1]);
    let api = &stack.api;
    let minimum =
        json!({"spec": {"template": {"metadata": {"annotations": {"nodesift/min-members": "2"}}}}});
    api.create(lab::claims::with(sturdy_job("elastic", 8), minimum));
    wait_whole(api, "elastic", 8);
    api.create(lab::claims::with(
        workload("Job", 1, worker("frail")),
        json!({"spec": {"backoffLimit": 0}}),
    ));
    wait_whole(api, "frail", 1);
    let evictions = Evictions::record(api);
    api.create(worker("urgent").priority(100));
    api.wait_bound("urgent");
    assert!(
        matches!(&Vec::from_iter(evictions.names())[..], [only] if only.starts_with("elastic-7-"))
    );

    // The whole Job goes, rather than the one pod whose Job would fail, and comes back.
    api.create_all(members("seven", 7).map(|it| it.priority(100)));
    wait_whole(api, "seven", 7);
    assert_eq!(
        (nodes_of(api, "frail").len(), nodes_of(api, "elastic").len()),
        (1, 0)
    );
    pods_of(api, "seven").iter().for_each(|it| api.delete(it));
    wait_whole(api, "elastic", 7);
    assert!(!has_failed(api, "elastic"));
}

#[test]
fn groups_that_split_a_quota_name_it_and_each_other() {
    let (stack, _controllers, _kubelet) = start_pool(json!({}), &[24]);
    let api = &stack.api;
    let quota = |pods: &str| json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "team", "namespace": "default"}, "spec": {"hard": {"pods": pods}}});
    let created = api.create(quota("9"));
    let allows = |pods: &str| {
        wait_for("the quota", || {
            api.get(&lab::object_path(&created))["status"]["hard"]["pods"] == pods
        })
    };
    allows("9");
    let first = api.create(job("first", 12));
    wait_for("nine pods", || pods_of(api, "first").len() == 9);
    // Its controller would race for the further pods.
    api.patch(&first, json!({"spec": {"parallelism": 9}}));
    api.patch(&created, quota("16"));
    allows("16");
    api.create(job("second", 12));
    wait_reason(
        api,
        "first",
        "the ResourceQuota team admits no more of them; pod group \"default/second\"",
    );
    wait_reason(
        api,
        "second",
        "the ResourceQuota team admits no more of them; pod group \"default/first\"",
    );
    let explanation = text_of(&stack.plane, "explain job/second --config config.json");
    assert!(
        explanation.contains("allows 16 of pods, 16 is in use")
            && explanation.contains("default/first"),
        "{explanation}"
    );
}
