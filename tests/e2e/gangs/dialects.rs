//! Gangs in the words of Volcano, KAI and Kueue. The test writes their objects, as their controllers would.

use lab::claims::with;
use lab::groups::{KAI, KUEUE, VOLCANO, admitted, install_kind, pod_group};

use super::*;

/// Its template has the pod's labels.
fn job_of(pod: Pod, size: usize) -> Value {
    let own = Value::from(pod.clone());
    let labels = own["metadata"]["labels"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    let template = json!({"metadata": {"labels": labels}});
    with(
        workload("Job", size, pod),
        json!({"spec": {"template": template}}),
    )
}

fn admit(api: &Api, queue: &str, pod: Pod, [asked, size]: [usize; 2]) {
    let name = name_of(&pod.clone().into()).to_owned();
    api.create(admitted(&name, queue, &[("main", asked, size)]));
    api.create(job_of(pod.in_workload(&name, "main"), size));
}

#[test]
fn the_pod_groups_of_volcano_and_kai_give_size_and_topology() {
    let plane = plane_with(&[2, 3]);
    for api_version in [VOLCANO, KAI] {
        install_kind(&plane.api, api_version, "PodGroup");
    }
    let stack = Setup::new(BINARY, config("decide", json!({}))).start_on(plane);
    let (api, _controllers) = (&stack.api, stack.plane.controller_manager(&["job"]));

    let in_one_rack =
        json!({"minMember": 3, "topologyConstraint": {"requiredTopologyLevel": RACK}});
    api.create(pod_group(KAI, "g", in_one_rack));
    api.create(job_of(worker("kai").annotation("pod-group-name", "g"), 3));
    assert_eq!(wait_whole(api, "kai", 3), ["r2"]);

    let group = api.create(pod_group(
        VOLCANO,
        "g",
        json!({"minMember": 3, "minResources": {GPU: "32"}}),
    ));
    api.create(job_of(worker("volcano").in_volcano_group("g"), 3));
    wait_reason(api, "volcano", "has minResources of 32 nvidia.com/gpu");
    api.patch(&group, json!({"spec": {"minResources": {GPU: "24"}}}));
    wait_reason(api, "volcano", "does not fit as a whole");
    assert_eq!(nodes_of(api, "volcano"), [""; 0]);
    let explained = json_of(
        &stack.plane,
        &format!(
            "explain job/volcano --config {}",
            stack.nodesift.config_path().display()
        ),
    );
    assert!(
        explained["summary"]
            .to_string()
            .contains("needs room for 3 pods"),
        "{explained}"
    );
    api.patch(
        &group,
        json!({"spec": {"minMember": 1, "minResources": {GPU: "8"}}}),
    );
    assert_eq!(wait_whole(api, "volcano", 2), ["r1"]);

    let misplaced = json!({"metadata": {"annotations": {"nodesift/min-members": "2"}}});
    api.create(with(job_of(worker("misplaced"), 2), misplaced));
    let event = wait_event(api, "PodGroupIgnored");
    assert!(event.contains("is on the Job itself"), "{event}");
}

#[test]
fn kueues_workloads_start_whole_and_keep_their_room_against_other_queues() {
    let plane = plane_with(&[2, 1]);
    install_kind(&plane.api, KUEUE, "Workload");
    let rule = json!({"selector": {"matchLabels": {"app": "limited"}}, "max": 1});
    let profile = lab::profile_with(&json!({"Coscheduling": {}, "PodLimit": {"rules": [rule]}}));
    let stack = Setup::new(BINARY, json!({"profiles": [profile]})).start_on(plane);
    let (api, _controllers) = (&stack.api, stack.plane.controller_manager(&["job"]));
    let _kubelet = lab::Kubelet::start(api, Duration::ZERO, Duration::ZERO);

    admit(api, "p", pod("limited").pinned_to("r1-0"), [2, 2]);
    wait_reason(
        api,
        "limited",
        "a host that PodLimit refuses: take kubernetes.io/hostname out of the levels",
    );
    api.create(admitted("apart", "p", &[("main", 2, 2)]));
    let apart = |host| {
        pod(host)
            .label("app", "apart")
            .in_workload("apart", "main")
            .annotation(REQUIRED, RACK)
            .pinned_to(host)
    };
    api.create_all(["r1-0", "r2-0"].map(apart));
    wait_reason(
        api,
        "apart",
        "must be in one rack, but Kueue has pinned its members",
    );

    // Neither of these fits, and neither is in the way of what comes next.
    admit(api, "p", worker("large"), [4, 4]);
    let plain = |index| {
        (worker(&format!("plain-{index}")).label("app", "plain"))
            .label("kueue.x-k8s.io/pod-group-name", "plain")
            .annotation("kueue.x-k8s.io/pod-group-total-count", "4")
    };
    api.create_all((0..4).map(plain));
    for app in ["large", "plain"] {
        wait_reason(api, app, "does not fit as a whole");
    }
    admit(
        api,
        "p",
        worker("partial").annotation("nodesift/min-members", "4"),
        [4, 3],
    );
    wait_whole(api, "partial", 3);
    for app in ["limited", "apart", "large", "plain"] {
        assert_eq!(nodes_of(api, app), [""; 0], "{app}");
    }

    // kube-scheduler proposes victims for the single pod, and nodesift looks for the group's.
    let running = BTreeSet::from_iter(
        pods_of(api, "partial")
            .iter()
            .map(|it| name_of(it).to_owned()),
    );
    let is_untouched = || {
        running.iter().eq(&BTreeSet::from_iter(
            pods_of(api, "partial")
                .iter()
                .map(|it| name_of(it).to_owned()),
        ))
    };
    admit(api, "q", worker("rival").priority(100), [2, 2]);
    admit(api, "q", worker("lone").priority(100), [1, 1]);
    for app in ["rival", "lone"] {
        wait_reason(api, app, "Insufficient nvidia.com/gpu");
        let config = stack.nodesift.config_path().display();
        let explained = text_of(
            &stack.plane,
            &format!("explain job/{app} --config {config}"),
        );
        assert!(explained.contains("another Kueue queue"), "{explained}");
    }
    holds_for(A_WHILE, "the other queue's job to run", is_untouched);
    admit(api, "p", worker("peer").priority(10), [3, 3]);
    wait_for("a job of the same queue to preempt it", || !is_untouched());
}
