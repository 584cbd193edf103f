//! Who counts as a member, as pods and their PodGroup come and go.

use lab::groups::{SCHEDULER_PLUGINS, install_kind};

use super::*;

fn labelled(name: &str, group: &str) -> Pod {
    worker(name)
        .label("app", group)
        .label("scheduling.x-k8s.io/pod-group", group)
}

#[test]
fn a_pod_group_gives_the_size_once_its_kind_is_installed() {
    let pasted = json!({
        "plugins": {
            "multiPoint": {"enabled": [{"name": "Coscheduling"}]},
            "queueSort": {"enabled": [{"name": "Coscheduling"}], "disabled": [{"name": "*"}]},
        },
        "pluginConfig": [{"name": "Coscheduling", "args": {"permitWaitingTimeSeconds": 10, "podGroupBackoffSeconds": 1}}],
    });
    let stack = Setup::new(BINARY, json!({"profiles": [pasted]})).start_on(plane_with(&[3]));
    let api = &stack.api;
    api.create_all(["a-0", "a-1"].map(|name| labelled(name, "a")));
    wait_reason(api, "a", "there is no PodGroup of that name");
    install_kind(api, SCHEDULER_PLUGINS, "PodGroup");
    let [group, _] = ["a", "b"].map(|name| {
        api.create(json!({
            "apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {"minMember": 3}, "status": {"phase": "Running", "running": 3},
        }))
    });
    // The size counts a launcher that is not created yet, and the status is of an earlier run.
    wait_reason(api, "a", "is waiting until all 3 members exist");
    // The event of the first group may have come before nodesift saw the kind.
    api.create(labelled("b-0", "b"));
    let event = wait_for("the event of the second group", || {
        let of_pod = "reason%3DPodGroupWaiting,involvedObject.name%3Db-0";
        (api.list(&format!("/api/v1/events?fieldSelector={of_pod}"))).pop()
    });
    assert!(event["message"].to_string().contains("launcher"), "{event}");
    assert_holds_nothing(&stack, "a");
    api.client()
        .send(
            "PATCH",
            &lab::object_path(&group),
            "application/merge-patch+json",
            r#"{"spec": {"minMember": 2}}"#,
        )
        .unwrap();
    wait_whole(api, "a", 2);
}

#[test]
fn a_replacement_goes_alone_into_its_domain_although_the_others_have_finished() {
    for mode in MODES {
        let mut stack = start(mode, &[2, 3, 8]);
        let api = stack.api.clone();
        let _controllers = stack.plane.controller_manager(&["job"]);
        api.create(job("a", 3));
        assert_eq!(wait_whole(&api, "a", 3), ["r2"]);
        // An old failure spares the test the Job controller's backoff.
        let ended = json!({"terminated": {"exitCode": 1, "finishedAt": "2020-01-01T00:00:00Z"}});
        let fail = |pod: &Value| {
            api.patch_status(
                pod,
                json!({"phase": "Failed", "containerStatuses": [{"name": "main", "state": ended}]}),
            )
        };
        fail(&pods_of(&api, "a")[0]);
        assert_eq!(wait_whole(&api, "a", 3), ["r2"]);

        stack.nodesift.process.kill();
        let pods = pods_of(&api, "a");
        fail(&pods[0]);
        pods[1..]
            .iter()
            .for_each(|pod| drop(api.patch_status(pod, json!({"phase": "Succeeded"}))));
        stack.nodesift.restart();
        assert_eq!(wait_whole(&api, "a", 3), ["r2"]);
    }
}

#[test]
fn a_snapshot_keeps_the_members_that_succeeded_however_they_are_marked() {
    let plane = plane_with(&[1]);
    let marks = [
        ("counted", "nodesift/min-members", "2"),
        ("preferring", "nodesift/preferred-topology", RACK),
        ("requiring", REQUIRED, RACK),
    ];
    for (namespace, key, value) in marks {
        plane.api.create(lab::namespace(namespace));
        let unmarked = |name| pod(name).namespace(namespace);
        let marked = |name| unmarked(name).annotation(key, value);
        plane.api.create(marked("waiting"));
        for ended in [marked("member"), unmarked("stranger")] {
            let ended = plane.api.create(ended.on("r1-0"));
            plane
                .api
                .patch_status(&ended, json!({"phase": "Succeeded"}));
        }
    }
    let snapshot: Value = serde_json::from_str(&text_of(&plane, "snapshot")).unwrap();
    let ended = (snapshot["items"].as_array().unwrap().iter())
        .filter(|it| it["status"]["phase"] == "Succeeded")
        .map(|it| (it["metadata"]["namespace"].as_str().unwrap(), name_of(it)));
    assert_eq!(
        Vec::from_iter(ended),
        marks.map(|(namespace, ..)| (namespace, "member"))
    );
}

#[test]
fn the_pods_of_an_earlier_run_do_not_let_part_of_a_new_one_bind() {
    let stack = start("advise", &[3]);
    let api = &stack.api;
    let old = api.create_all(members("a", 3));
    wait_whole(api, "a", 3);
    api.patch_status(&old[0], json!({"phase": "Succeeded"}));
    old[1..].iter().for_each(|pod| api.terminate(pod));
    api.create_all((3..6).map(|index| member("a", index, 3).label("app", "again")));
    wait_reason(api, "again", "does not fit as a whole");
    assert_holds_nothing(&stack, "again");
    old[1..].iter().for_each(|pod| api.delete(pod));
    wait_whole(api, "again", 3);
}

#[test]
fn bad_descriptions_are_named_on_the_pods() {
    let stack = start("decide", &[4]);
    let api = &stack.api;
    api.create_all([
        member("word", 0, 1).annotation("nodesift/min-members", "two\u{1b}[2J"),
        member("split", 0, 2),
        member("split", 1, 3),
        member("lost", 0, 1).annotation(REQUIRED, "rak"),
    ]);
    wait_reason(
        api,
        "word",
        r#"nodesift/min-members "two\u{1b}[2J"; it must be a whole number"#,
    );
    wait_reason(api, "split", r#"disagree on its size: "2" and "3""#);
    wait_reason(
        api,
        "lost",
        r#"names "rak" in nodesift/required-topology but no node has that label"#,
    );
    api.patch(
        &api.pod("split-1").unwrap(),
        json!({"metadata": {"annotations": {"nodesift/min-members": "2"}}}),
    );
    wait_whole(api, "split", 2);
}

#[test]
fn turning_the_plugin_on_and_off_takes_effect_without_a_restart() {
    let stack = Setup::new(BINARY, json!({})).start_on(plane_with(&[2]));
    let reload = |config: Value, count| {
        std::fs::write(stack.nodesift.config_path(), config.to_string()).unwrap();
        let labels = [("file", "config"), ("outcome", "ok")];
        wait_for("the reload", || {
            stack
                .nodesift
                .metrics()
                .count("nodesift_reloads_total", &labels)
                == count
        });
    };
    reload(example("training-jobs"), 1);
    stack.api.create_all(members("a", 3));
    wait_reason(&stack.api, "a", "does not fit as a whole");
    reload(json!({}), 2);
    wait_whole(&stack.api, "a", 2);
}

/// Of three pods, which is also the size of the group.
fn job_under_shared_label(name: &str) -> Value {
    let mut job = job(name, 3);
    let labels = json!({"app": "both", "scheduling.x-k8s.io/pod-group": "both"});
    lab::merge(&mut job["spec"]["template"]["metadata"]["labels"], labels);
    job
}

#[track_caller]
fn assert_one_rack_holds_just(api: &Api, count: usize) {
    assert_eq!(wait_whole(api, "both", count).len(), 1);
    // Longer than members of another Job take to count as the group's.
    holds_for(Duration::from_secs(12), "the rest to wait", || {
        nodes_of(api, "both").len() == count
    });
}

#[test]
fn two_jobs_under_one_label_share_one_rack() {
    let plane = plane_with(&[4, 4]);
    let _controllers = plane.controller_manager(&["job"]);
    plane.api.create_all(["a", "b"].map(job_under_shared_label));
    // Or one Job might be whole before the other has a pod, as in the next test.
    wait_for("all pods", || pods_of(&plane.api, "both").len() == 6);
    let stack = Setup::new(BINARY, config("decide", json!({}))).start_on(plane);
    assert_one_rack_holds_just(&stack.api, 4);
}

#[test]
fn a_later_job_under_the_same_label_waits_whole_for_the_rack_of_the_first() {
    let stack = start("decide", &[4, 4]);
    let (api, _controllers) = (&stack.api, stack.plane.controller_manager(&["job"]));
    api.create(job_under_shared_label("a"));
    wait_whole(api, "both", 3);
    api.create(job_under_shared_label("b"));
    wait_reason(api, "both", "does not fit as a whole in one rack");
    assert_one_rack_holds_just(api, 3);
}
