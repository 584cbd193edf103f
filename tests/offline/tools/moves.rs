//! The rules for whether a pod may be moved, which `consolidate` and `simulate --drain` share.

use lab::claims::{bound_to, mounting, storage_class, volume, volume_claim, with};
use lab::{HOSTNAME, ZONE, node, pod};

use super::*;

const SAFE: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

fn web() -> lab::Pod {
    pod("web").request("cpu", "1")
}

/// Two replicas, on the node `a` that is to go and on `b`.
fn pair(kind: &str, spec: Value) -> Vec<Value> {
    running(kind, web(), &["a", "b"], spec)
}

/// Patches one of the objects, counted from the end.
fn edit(mut objects: Vec<Value>, from_end: usize, patch: Value) -> Vec<Value> {
    let place = objects.len() - from_end;
    lab::merge(&mut objects[place], patch);
    objects
}

fn and(objects: Vec<Value>, more: &[Value]) -> Vec<Value> {
    [&objects[..], more].concat()
}

fn namespaced(kind: &str, spec: Value) -> Value {
    let version = if kind == "PodDisruptionBudget" {
        "policy/v1"
    } else {
        "v1"
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": "team", "namespace": "default"}, "spec": spec})
}

fn budget(spec: Value) -> Value {
    with(
        namespaced("PodDisruptionBudget", spec),
        json!({"spec": {"selector": {"matchLabels": {"app": "web"}}}}),
    )
}

fn template(spec: Value) -> Value {
    json!({"template": {"spec": spec}})
}

fn asking(cpu: &str) -> Value {
    json!({"containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}]})
}

fn not_ready() -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
}

fn desk(objects: &[Value]) -> Desk {
    Desk::new(&[&objects![node("a"), node("b")], objects].concat())
}

fn why_a_stays(desk: &Desk, flags: &str) -> Option<String> {
    let plan = desk.run(&format!(
        "consolidate --snapshot cluster.json -o json --nodes a {flags}"
    ));
    let plan = plan.json();
    let kept = list(&plan["kept"]).iter().find(|it| it["node"] == "a")?;
    kept["reason"].as_str().map(str::to_owned)
}

/// Both commands name the cause. `simulate` exits with `status`.
#[track_caller]
fn assert_stays(objects: &[Value], cause: &str, status: i32) {
    let desk = desk(objects);
    let reason = why_a_stays(&desk, "").unwrap_or_default();
    assert!(reason.contains(cause), "{cause}: {reason}");
    let ran = desk.run("simulate --snapshot cluster.json --drain a");
    assert!(
        ran.status == status && ran.stdout.contains(cause),
        "{cause}: {}",
        ran.stdout
    );
}

#[track_caller]
fn assert_moves(objects: &[Value]) {
    let desk = desk(objects);
    assert_eq!(why_a_stays(&desk, ""), None);
    let ran = desk.run("simulate --snapshot cluster.json --drain a -o json");
    let result = ran.json();
    assert_eq!(
        (
            ran.status,
            &result["objections"],
            &result["blockingBudgets"]
        ),
        (0, &json!([]), &json!([]))
    );
}

#[test]
fn the_replacement_is_made_from_the_template() {
    let set = |spec| pair("ReplicaSet", template(spec));
    assert_moves(&set(json!({})));
    assert_stays(&set(json!({"nodeName": "a"})), "template with nodeName", 1);
    assert_stays(&set(asking("3500m")), "Insufficient cpu", 1);
    assert_stays(
        &set(json!({"nodeSelector": {"disk": "ssd"}})),
        "node affinity/selector",
        1,
    );
    assert_stays(
        &set(json!({"schedulingGates": [{"name": "a.io/b"}]})),
        "scheduling gate",
        0,
    );
    assert_stays(
        &set(json!({"schedulerName": "volcano"})),
        "the scheduler volcano",
        0,
    );
}

#[test]
fn what_a_webhook_added_comes_back_but_a_resize_does_not() {
    let grown = edit(
        pair("Deployment", json!({})),
        2,
        json!({"spec": asking("3500m")}),
    );
    assert_stays(&grown, "Insufficient cpu", 1);
    let resized = edit(grown, 2, json!({"metadata": {"generation": 2}}));
    assert_moves(&resized);
    let autoscaled = json!({"metadata": {"annotations": {"vpaObservedContainers": "main"}}});
    assert_stays(&edit(resized, 2, autoscaled), "Insufficient cpu", 1);

    let mut injected = pair("Deployment", json!({}));
    let proxy =
        json!({"name": "proxy", "image": "proxy", "resources": {"requests": {"cpu": "2500m"}}});
    lab::push(&mut injected[2]["spec"]["containers"], proxy);
    assert_stays(&injected, "Insufficient cpu", 1);
}

#[test]
fn a_stateful_set_makes_old_pods_below_its_partition_and_none_behind_an_unready_one() {
    let updated = |partition: u32| {
        let strategy = json!({"updateStrategy": {"rollingUpdate": {"partition": partition}}});
        pair("StatefulSet", with(template(asking("3500m")), strategy))
    };
    assert_moves(&updated(1));
    assert_stays(&updated(0), "Insufficient cpu", 1);
    let three = |spec| {
        edit(
            running("StatefulSet", web(), &["b", "a", "b"], spec),
            3,
            not_ready(),
        )
    };
    assert_stays(
        &three(json!({})),
        "until pod 0 of StatefulSet default/web is Ready",
        1,
    );
    assert_moves(&three(json!({"podManagementPolicy": "Parallel"})));
}

#[test]
fn the_api_server_must_admit_the_replacement() {
    let under = |rule: Value| and(pair("Deployment", json!({})), &[rule]);
    let quota = |hard| under(namespaced("ResourceQuota", json!({"hard": hard})));
    assert_moves(&quota(json!({"requests.cpu": "2", "pods": "2"})));
    assert_stays(&quota(json!({"pods": "1"})), "too little pods left", 1);
    assert_stays(
        &quota(json!({"limits.cpu": "9"})),
        "every container must then state",
        1,
    );
    let range = json!({"limits": [{"type": "Container", "max": {"cpu": "500m"}}]});
    assert_stays(&under(namespaced("LimitRange", range)), "LimitRange", 1);
    let ranked = running("Deployment", web().priority(7), &["a", "b"], json!({}));
    assert_stays(
        &and(ranked.clone(), &[lab::priority_class(8)]),
        "no PriorityClass priority-7",
        1,
    );
    assert_moves(&and(ranked, &[lab::priority_class(7)]));
    let failing = json!({"status": {"conditions": [{"type": "ReplicaFailure", "status": "True", "message": "denied"}]}});
    assert_stays(
        &edit(pair("Deployment", json!({})), 3, failing),
        "fails to create pods now: denied",
        0,
    );
}

#[test]
fn a_job_must_survive_the_eviction() {
    let job = |spec| running("Job", web(), &["a"], spec);
    let policy = |rules: Value, limit: u32| {
        job(json!({"backoffLimit": limit, "podFailurePolicy": {"rules": rules}}))
    };
    let ignore = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]});
    let fail_on = |operator: &str| json!({"action": "FailJob", "onExitCodes": {"operator": operator, "values": [42]}});
    assert_moves(&job(json!({})));
    assert_moves(&policy(json!([fail_on("In"), ignore]), 0));
    assert_stays(
        &policy(json!([fail_on("NotIn"), ignore]), 6),
        "says FailJob",
        1,
    );
    let failed = |count: u32| {
        edit(
            job(json!({"backoffLimit": 3})),
            2,
            json!({"status": {"failed": count}}),
        )
    };
    assert_moves(&failed(2));
    assert_stays(&failed(3), "backoffLimit of 3", 1);
    assert_stays(
        &running("Job", web(), &["a", "a"], json!({"backoffLimit": 1})),
        "backoffLimit of 1",
        1,
    );
    assert_stays(
        &job(json!({"backoffLimitPerIndex": 0})),
        "backoffLimitPerIndex of 0",
        1,
    );
    assert_stays(
        &job(json!({"activeDeadlineSeconds": 60})),
        "activeDeadlineSeconds",
        0,
    );
    assert_stays(
        &edit(job(json!({})), 2, json!({"status": {"succeeded": 1}})),
        "starts no other",
        1,
    );
    assert_stays(&job(json!({}))[1..], "is not known here", 0);
    let marked = running(
        "Job",
        web().annotation(SAFE, "true"),
        &["a"],
        json!({"backoffLimit": 0}),
    );
    assert_stays(&marked, "would fail", 1);
}

#[test]
fn allowances_are_shared_by_all_of_a_plans_drains() {
    let removed = |objects: Vec<Value>| {
        let desk = desk(&and(
            objects,
            &objects![node("c").allocatable("cpu", "16").label("stays", "")],
        ));
        let plan = desk
            .run("consolidate --snapshot cluster.json -o json --nodes !stays")
            .json();
        list(&plan["remove"]).len()
    };
    assert_eq!(
        [1, 2].map(|limit| removed(pair("Job", json!({"backoffLimit": limit})))),
        [1, 2]
    );
    let growing = |cpu: &str| {
        let quota = namespaced("ResourceQuota", json!({"hard": {"cpu": cpu}}));
        and(pair("ReplicaSet", template(asking("2"))), &[quota])
    };
    assert_eq!(["3", "4"].map(|cpu| removed(growing(cpu))), [1, 2]);
    // Its third pod shows that a replacement may never get Ready.
    let ailing = edit(
        running("Deployment", web(), &["a", "b", "c"], json!({})),
        1,
        not_ready(),
    );
    assert_eq!(removed(ailing), 1);
}

#[test]
fn a_member_of_anyones_gang_stays_and_a_kind_goes_with_its_group() {
    let marked = |pod: lab::Pod| running("Deployment", pod, &["a", "b"], json!({}));
    for key in [
        "kueue.x-k8s.io/pod-group-name",
        "pod-group-name",
        "yunikorn.apache.org/task-group-name",
    ] {
        assert_stays(&marked(web().annotation(key, "x")), key, 0);
    }
    assert_stays(
        &marked(web().label("jobset.sigs.k8s.io/jobset-name", "x")),
        "member of a pod group",
        0,
    );
    for (version, kind) in [
        ("batch.volcano.sh/v1alpha1", "Job"),
        ("apps.kruise.io/v1beta1", "StatefulSet"),
        ("apps.kruise.io/v1alpha1", "DaemonSet"),
    ] {
        let owner =
            json!([{"apiVersion": version, "kind": kind, "name": "web", "controller": true}]);
        let foreign = edit(
            pair("StatefulSet", json!({})),
            2,
            json!({"metadata": {"ownerReferences": owner}}),
        );
        assert_stays(
            &foreign,
            &format!(
                "belongs to a {kind} of {}",
                version.split('/').next().unwrap()
            ),
            0,
        );
    }
}

fn disk(affinity: Value, modes: &[&str]) -> [Value; 3] {
    let affinity = json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [affinity]}]}});
    let spec = json!({"nodeAffinity": affinity, "accessModes": modes, "claimRef": {"namespace": "default", "name": "data"}});
    [
        storage_class("disks"),
        with(volume_claim("data", "disks"), bound_to("disk")),
        with(
            volume("disk", "disks", "a"),
            json!({"spec": spec, "status": {"phase": "Bound"}}),
        ),
    ]
}

fn shared_disk(mode: &str) -> [Value; 3] {
    disk(json!({"key": ZONE, "operator": "DoesNotExist"}), &[mode])
}

#[test]
fn a_node_stays_for_the_data_on_it() {
    let on = |key: &str| {
        disk(
            json!({"key": key, "operator": "In", "values": ["a"]}),
            &["ReadWriteOnce"],
        )
        .to_vec()
    };
    let labelled = |key: &str| and(on(key), &objects![node("a").label(key, "a")]);
    assert_stays(&on(HOSTNAME), "the local volume disk", 0);
    assert_stays(
        &labelled("topology.topolvm.io/node"),
        "the local volume disk",
        0,
    );
    assert_moves(&labelled("topology.ebs.csi.aws.com/zone"));
    let released = |policy: &str| {
        edit(
            on(HOSTNAME),
            1,
            json!({"spec": {"persistentVolumeReclaimPolicy": policy}, "status": {"phase": "Released"}}),
        )
    };
    assert_stays(&released("Retain"), "the local volume disk", 0);
    assert_moves(&released("Delete"));
}

#[test]
fn pods_that_share_a_disk_move_only_if_they_must_stay_together() {
    let user = |pod: lab::Pod| {
        running(
            "Deployment",
            pod.annotation(SAFE, "true").with(mounting("data")),
            &["a"],
            json!({}),
        )
    };
    let both =
        |backup: lab::Pod, mode| [user(web()), user(backup), shared_disk(mode).to_vec()].concat();
    let with_choice = |objects| and(objects, &objects![node("c")]);
    assert_moves(&both(pod("backup"), "ReadWriteOnce"));
    assert_stays(
        &with_choice(both(pod("backup"), "ReadWriteOnce")),
        "shares the ReadWriteOnce claim data",
        0,
    );
    assert_moves(&with_choice(both(pod("backup"), "ReadWriteMany")));
    assert_moves(&with_choice(both(
        pod("backup").affinity(HOSTNAME, "web"),
        "ReadWriteOnce",
    )));
}

#[test]
fn no_workload_is_left_without_a_ready_pod() {
    let single = |spec| running("Deployment", web(), &["a"], spec);
    let pace = |surge: u32| json!({"strategy": {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": 1}}});
    let full = namespaced("ResourceQuota", json!({"hard": {"pods": "1"}}));
    let with_disk = running(
        "Deployment",
        web().with(mounting("data")),
        &["a"],
        json!({}),
    );
    for (objects, cause) in [
        (
            running("StatefulSet", web(), &["a", "a"], json!({})),
            "a StatefulSet ends the old pod before it starts a new one",
        ),
        (
            single(json!({"strategy": {"type": "Recreate"}})),
            "its strategy is Recreate",
        ),
        (single(json!({"paused": true})), "it is paused"),
        (single(pace(0)), "its maxSurge is 0"),
        (single(pace(1)), "its maxUnavailable"),
        (single(json!({}))[1..].to_vec(), "are not known here"),
        (and(single(json!({})), &[full]), "too little pods for both"),
        (
            and(with_disk, &shared_disk("ReadWriteOnce")),
            "only one node can attach",
        ),
        (
            edit(pair("Deployment", json!({})), 1, not_ready()),
            "among the last Ready pods",
        ),
    ] {
        assert_stays(&objects, cause, 0);
        assert_eq!(
            why_a_stays(&desk(&objects), "--allow-downtime"),
            None,
            "{cause}"
        );
    }
    assert_moves(&running(
        "StatefulSet",
        web().annotation(SAFE, "true"),
        &["a"],
        json!({}),
    ));
    assert_moves(&edit(
        running("StatefulSet", web(), &["a"], json!({})),
        1,
        not_ready(),
    ));
    let paced = budget(json!({"maxUnavailable": 1}));
    assert_moves(&and(
        running("StatefulSet", web(), &["a", "a"], json!({})),
        &[paced],
    ));
}

#[test]
fn a_new_pod_that_starts_first_must_fit_beside_the_old_one() {
    let zoned = objects![node("a").label(ZONE, "east"), node("b").label(ZONE, "east")];
    let alone = desk(&and(
        running(
            "Deployment",
            web().anti_affinity(ZONE, "web"),
            &["a"],
            json!({}),
        ),
        &zoned,
    ));
    assert!(
        why_a_stays(&alone, "")
            .unwrap()
            .contains("while it still runs")
    );
    let plan = alone
        .run("consolidate --snapshot cluster.json --nodes a --allow-downtime")
        .stdout;
    assert!(
        plan.contains("has no Ready pod until") && !plan.contains("rollout restart"),
        "{plan}"
    );

    let single = desk(&running("Deployment", web(), &["a"], json!({})));
    assert_eq!(why_a_stays(&single, ""), None);
    let drained = single
        .run("simulate --snapshot cluster.json --drain a")
        .stdout;
    assert!(drained.contains("unless that is restarted"), "{drained}");
}

#[test]
fn budgets_are_read_as_the_eviction_api_reads_them() {
    let status = |allowed: u32| json!({"disruptionsAllowed": allowed, "currentHealthy": 1, "desiredHealthy": 2, "observedGeneration": 1});
    let spent = with(
        budget(json!({"minAvailable": 2})),
        json!({"status": status(0)}),
    );
    let first = |patch| {
        and(
            edit(pair("Deployment", json!({})), 2, patch),
            std::slice::from_ref(&spent),
        )
    };
    assert_stays(&first(not_ready()), "allows no disruption", 0);
    assert_moves(&first(with(
        not_ready(),
        json!({"status": {"phase": "Pending"}}),
    )));
    let tightened = with(
        spent.clone(),
        json!({"metadata": {"generation": 2}, "status": status(1)}),
    );
    assert_stays(
        &and(pair("Deployment", json!({})), &[tightened]),
        "allows no disruption",
        0,
    );
}

#[test]
fn a_node_that_is_coming_or_going_is_neither_room_nor_waste() {
    let tolerant = web().with(json!({"spec": {"tolerations": [{"key": "ebs.csi.aws.com/agent-not-ready", "operator": "Exists"}]}}));
    for (b, cause) in [
        (
            node("b").with(json!({"metadata": {"deletionTimestamp": lab::now()}})),
            "being removed",
        ),
        (
            node("b").taint(
                "DeletionCandidateOfClusterAutoscaler",
                "1",
                "PreferNoSchedule",
            ),
            "being removed",
        ),
        (
            node("b").label("karpenter.sh/registered", "true"),
            "still starting",
        ),
        (
            node("b").taint("ebs.csi.aws.com/agent-not-ready", "", "NoExecute"),
            "still starting",
        ),
        (
            node("b").taint("node.kubernetes.io/unreachable", "", "NoSchedule"),
            "not Ready",
        ),
    ] {
        let desk = desk(&and(
            running("Job", tolerant.clone(), &["a"], json!({})),
            &objects![b],
        ));
        let plan = desk
            .run("consolidate --snapshot cluster.json -o json")
            .json();
        assert!(
            list(&plan["remove"]).is_empty()
                && plan["kept"][1]["reason"].to_string().contains(cause),
            "{plan}"
        );
        for loss in ["--drain a", "--lose-each kubernetes.io/hostname"] {
            let ran = desk.run(&format!("simulate --snapshot cluster.json {loss}"));
            assert_eq!(ran.status, 1, "{cause}: {loss}");
        }
    }
}

#[test]
fn each_pod_is_placed_by_its_own_scheduler() {
    let rules = json!({"rules": [{"max": 1}]});
    let mut profile = lab::profile_with(&json!({"PodLimit": rules}));
    profile["schedulerName"] = "strict".into();
    let reason = |scheduler: &str| {
        let own = web().with(json!({"spec": {"schedulerName": scheduler}}));
        let desk = desk(&running("Deployment", own, &["a", "b"], json!({})));
        desk.write("config.json", json!({"profiles": [profile]}).to_string());
        why_a_stays(&desk, "--config config.json")
    };
    assert!(reason("strict").unwrap().contains("pod limit"));
    assert_eq!(reason("default-scheduler"), None);
}

#[test]
fn a_budget_lets_pods_go_one_after_another_and_only_while_they_come_back() {
    let paced = budget(json!({"minAvailable": 1}));
    let partners = running(
        "Deployment",
        web().affinity(HOSTNAME, "web"),
        &["a", "a"],
        json!({}),
    );
    let reason = why_a_stays(&desk(&and(partners, &[paced])), "").unwrap();
    assert!(reason.contains("pod affinity"), "{reason}");
    let ailing = edit(
        running("Deployment", web(), &["a", "a", "b", "b"], json!({})),
        1,
        not_ready(),
    );
    assert_stays(
        &and(ailing, &[budget(json!({"minAvailable": 2}))]),
        "may not get those pods Ready again",
        0,
    );
}

#[test]
fn admission_may_have_changed_since_the_pod_was_created() {
    let enforcing = |level: &str| {
        with(
            lab::namespace("default"),
            json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": level}}}),
        )
    };
    let under = |pod: lab::Pod, rule: Value| {
        and(running("Deployment", pod, &["a", "b"], json!({})), &[rule])
    };
    assert_moves(&under(web(), enforcing("baseline")));
    assert_stays(
        &under(web(), enforcing("restricted")),
        "Pod Security level restricted",
        0,
    );
    assert_stays(
        &under(
            web().with(json!({"spec": {"hostPID": true}})),
            enforcing("baseline"),
        ),
        "Pod Security level baseline",
        0,
    );
    let confined = json!({"spec": {
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{"name": "main", "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}}}],
    }});
    assert_moves(&under(web().with(confined), enforcing("restricted")));
    let sandboxed = web().with(json!({"spec": {"runtimeClassName": "gvisor"}}));
    assert_stays(
        &under(sandboxed, lab::priority_class(1)),
        "no RuntimeClass gvisor",
        1,
    );
}

#[test]
fn a_template_that_has_not_been_rolled_out_is_not_relied_on() {
    let listening =
        json!({"containers": [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 80}]}]});
    let rival = pod("rival").with(json!({"spec": listening})).on("b");
    assert_stays(
        &and(pair("StatefulSet", template(listening)), &objects![rival]),
        "free ports",
        1,
    );
    let old = running(
        "StatefulSet",
        web().label("controller-revision-hash", "old"),
        &["a", "b"],
        json!({}),
    );
    assert_stays(
        &edit(old, 3, json!({"status": {"updateRevision": "new"}})),
        "from a newer template",
        0,
    );
    for update in [
        json!({"status": {"replicas": 1}}),
        json!({"spec": template(asking("3"))}),
    ] {
        assert_stays(
            &edit(running("Deployment", web(), &["a"], json!({})), 3, update),
            "is being rolled out",
            0,
        );
    }
}

#[test]
fn a_restart_needs_room_for_a_replica_set_and_a_disk_that_two_nodes_may_write() {
    let sets = json!({"count/replicasets.apps": "1"});
    let quota = with(
        namespaced("ResourceQuota", json!({"hard": sets})),
        json!({"status": {"used": sets}}),
    );
    assert_stays(
        &and(running("Deployment", web(), &["a"], json!({})), &[quota]),
        "count/replicasets.apps for both",
        0,
    );
    let writer = running(
        "Deployment",
        web().with(mounting("data")),
        &["a"],
        json!({}),
    );
    let anywhere = json!({"key": ZONE, "operator": "DoesNotExist"});
    assert_stays(
        &and(writer, &disk(anywhere, &["ReadWriteOnce", "ReadOnlyMany"])),
        "only one node can attach",
        0,
    );
}

#[test]
fn a_host_path_behind_a_claim_is_local_data_and_an_exit_code_is_not_certain() {
    let users = running(
        "Deployment",
        web().with(mounting("data")),
        &["a", "b"],
        json!({}),
    );
    let folder = json!({"spec": {"hostPath": {"path": "/data"}}});
    assert_stays(
        &edit(and(users, &shared_disk("ReadWriteMany")), 1, folder),
        "whose volume is a hostPath",
        0,
    );
    let ignore = json!({"action": "Ignore", "onExitCodes": {"containerName": "fetch", "operator": "NotIn", "values": [1]}});
    let spec = json!({"backoffLimit": 0, "podFailurePolicy": {"rules": [ignore]}});
    assert_stays(&running("Job", web(), &["a"], spec), "backoffLimit of 0", 1);
}

/// With the real controllers, one of the Job's pods came before the last drain and one after it.
#[test]
fn room_is_left_for_a_job_whose_pods_come_back_between_those_of_others() {
    let one = |name: &str| pod(name).request("cpu", "1");
    let apart = one("job").anti_affinity(HOSTNAME, "job");
    let objects = [
        Vec::from_iter((0..6).map(|it| Value::from(node(&format!("n{it}"))))),
        running("Deployment", one("two"), &["n1", "n4"], json!({})),
        running("Deployment", one("three"), &["n0", "n4", "n5"], json!({})),
        running("Job", apart, &["n2", "n3"], json!({"backoffLimit": 6})),
        objects![pod("fixed").request("cpu", "500m").on("n0")].to_vec(),
    ];
    let plan = Desk::new(&objects.concat()).run("consolidate --snapshot cluster.json -o json");
    assert_eq!(list(&plan.json()["remove"]).len(), 3, "{}", plan.stdout);
}
