//! Which objects make pods, and how many.

use lab::{node, pod};

use super::*;

fn template() -> Value {
    workload("Deployment", 1, pod("x").request("cpu", "1"))["spec"]["template"].clone()
}

fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "spec": spec})
}

fn large() -> Desk {
    Desk::new(&objects![node("a").allocatable("cpu", "64")])
}

fn wanted(result: &Value) -> u64 {
    list(&result["workloads"])
        .iter()
        .map(|it| it["wanted"].as_u64().unwrap())
        .sum()
}

#[test]
fn each_kind_with_templates_makes_its_pods() {
    let pods = template();
    let job = json!({"spec": {"parallelism": 2, "template": pods}});
    let ray = json!({
        "headGroupSpec": {"template": pods},
        "workerGroupSpecs": [{"groupName": "g", "replicas": 1, "minReplicas": 2, "numOfHosts": 2, "template": pods}],
    });
    let revision = json!({
        "metadata": {"annotations": {"autoscaling.knative.dev/min-scale": "3"}},
        "spec": {"timeoutSeconds": 5, "containers": pods["spec"]["containers"]},
    });
    for (api_version, kind, spec, count) in [
        ("batch/v1", "CronJob", json!({"jobTemplate": job}), 2),
        (
            "v1",
            "ReplicationController",
            json!({"replicas": 3, "selector": {"app": "x"}, "template": pods}),
            3,
        ),
        (
            "argoproj.io/v1alpha1",
            "Rollout",
            json!({"replicas": 3, "template": pods}),
            3,
        ),
        (
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            json!({"replicatedJobs": [{"name": "a", "replicas": 3, "template": job}, {"name": "b", "template": job}]}),
            8,
        ),
        (
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            json!({"replicas": 2, "leaderWorkerTemplate": {"size": 3, "workerTemplate": pods}}),
            6,
        ),
        ("ray.io/v1", "RayCluster", ray.clone(), 5),
        (
            "ray.io/v1",
            "RayService",
            json!({"rayClusterConfig": ray}),
            5,
        ),
        ("ray.io/v1", "RayJob", json!({"rayClusterSpec": ray}), 6),
        (
            "batch.volcano.sh/v1alpha1",
            "Job",
            json!({"tasks": [{"name": "a", "replicas": 2, "template": pods}, {"name": "b", "replicas": 1, "template": pods}]}),
            3,
        ),
        (
            "serving.knative.dev/v1",
            "Service",
            json!({"template": revision}),
            3,
        ),
        (
            "kubeflow.org/v1",
            "PyTorchJob",
            json!({"pytorchReplicaSpecs": {"Master": {"template": pods}, "Worker": {"replicas": 3, "template": pods}}}),
            4,
        ),
        (
            "keda.sh/v1alpha1",
            "ScaledJob",
            json!({"jobTargetRef": job["spec"]}),
            2,
        ),
    ] {
        let input = [object(api_version, kind, spec)];
        let result = large().simulate("", &input);
        let [outcome] = list(&result["workloads"]) else {
            panic!("{result}")
        };
        assert_eq!(
            (&outcome["name"], &outcome["placed"]),
            (&json!(format!("{kind} default/x")), &json!(count))
        );
        let small = Desk::new(&objects![node("a").allocatable("cpu", "1")]);
        assert_eq!(small.apply("simulate", &input).status, 1, "{kind}");
    }
}

#[test]
fn an_error_in_a_custom_kind_names_the_field_that_was_written() {
    let mut pods = template();
    pods["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "lots".into();
    let ray = object(
        "ray.io/v1",
        "RayCluster",
        json!({"headGroupSpec": {"template": pods}}),
    );
    large().apply("simulate", &[ray]).assert_refused("RayCluster default/x: spec.headGroupSpec.template.spec.containers[0].resources.requests.cpu");
    let endless = object(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        json!({"replicas": 1_000_000_000}),
    );
    large()
        .apply("simulate", &[endless])
        .assert_refused("spec.replicas: makes more than the limit of 10000");
}

#[test]
fn exclusive_groups_need_a_domain_each() {
    let desk = Desk::new(&["a", "b"].map(|name| node(name).label("rack", name).into()));
    for (groups, status) in [(2, 0), (3, 1)] {
        let spec = json!({"replicas": groups, "leaderWorkerTemplate": {"size": 2, "workerTemplate": template()}});
        let mut set = object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec);
        set["metadata"]["annotations"] =
            json!({"leaderworkerset.sigs.k8s.io/exclusive-topology": "rack"});
        assert_eq!(desk.apply("simulate", &[set]).status, status);
    }
}

#[test]
fn explain_takes_a_leader_worker_set_by_its_name_however_many_leaders_it_has() {
    let spec =
        json!({"replicas": 3, "leaderWorkerTemplate": {"size": 2, "workerTemplate": template()}});
    let input = [object(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        spec,
    )];
    let named = large().apply("explain x", &input);
    assert_eq!((named.status, named.stderr.as_str()), (0, ""));
    (large().apply("explain", &input)).assert_refused("name one, as in `explain x -f FILE`");
}

#[test]
fn an_operators_object_fails_the_run_unless_its_kind_is_ignored() {
    let input = [
        object("kafka.strimzi.io/v1", "Kafka", json!({})),
        object(
            "nvidia.com/v1",
            "ClusterPolicy",
            json!({"driver": {"image": "a"}}),
        ),
        pod("p").into(),
    ];
    large()
        .apply("simulate", &input)
        .assert_refused("`--ignore-kind ClusterPolicy,Kafka`");
    let result = large().simulate(
        "--ignore-kind clusterpolicy --ignore-kind Kafka.kafka.strimzi.io",
        &input,
    );
    assert_notes(&result, "Passed over: 1 ClusterPolicy, 1 Kafka.");
    large()
        .apply("simulate", &[object("apps/v1", "Deploymnet", json!({}))])
        .assert_refused("Kubernetes has no kind Deploymnet");
    assert_eq!(large().apply("explain", &input).status, 0);
}

#[test]
fn kinds_that_make_no_pods_are_harmless() {
    let input = [
        ("v1", "ServiceAccount"),
        ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding"),
        ("networking.k8s.io/v1", "Ingress"),
        ("gateway.networking.k8s.io/v1", "HTTPRoute"),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition"),
        ("monitoring.coreos.com/v1", "ServiceMonitor"),
        ("monitoring.coreos.com/v1", "PrometheusRule"),
        ("cert-manager.io/v1", "Certificate"),
        ("networking.istio.io/v1", "VirtualService"),
        ("autoscaling.k8s.io/v1", "VerticalPodAutoscaler"),
    ];
    assert_eq!(
        large()
            .apply(
                "simulate",
                &input.map(|(version, kind)| object(version, kind, json!({})))
            )
            .status,
        0
    );
}

#[test]
fn replicas_come_from_the_autoscaler_and_the_live_count() {
    let autoscaler = |least: u64, most: u64| {
        let spec = json!({"scaleTargetRef": {"kind": "Deployment", "name": "x"}, "minReplicas": least, "maxReplicas": most});
        object("autoscaling/v2", "HorizontalPodAutoscaler", spec)
    };
    let deployment = |replicas: Option<u64>| {
        object(
            "apps/v1",
            "Deployment",
            json!({"replicas": replicas, "template": template()}),
        )
    };
    let mut cluster = Vec::from(objects![node("a").allocatable("cpu", "64")]);
    cluster.extend((0..5).map(|index| {
        owned(
            pod(&format!("x-h-{index}"))
                .label("pod-template-hash", "h")
                .on("a"),
            "ReplicaSet",
            "x-h",
        )
        .into()
    }));
    let live = Desk::new(&cluster);
    for (desk, input, count) in [
        (&large(), vec![deployment(None)], 1),
        (&large(), vec![deployment(Some(2)), autoscaler(3, 9)], 3),
        (&large(), vec![deployment(Some(0)), autoscaler(3, 9)], 0),
        (&live, vec![deployment(None)], 5),
        (&live, vec![deployment(Some(2))], 2),
        (&live, vec![autoscaler(3, 9), deployment(None)], 5),
        (&live, vec![autoscaler(1, 4), deployment(None)], 4),
        (
            &Desk::new(&[cluster[0].clone(), autoscaler(7, 9)]),
            vec![deployment(Some(2))],
            7,
        ),
    ] {
        assert_eq!(wanted(&desk.simulate("", &input)), count, "{input:?}");
    }
    live.apply("simulate", &[autoscaler(8, 9)])
        .assert_refused("raises Deployment default/x to 8 replicas");
}

#[test]
fn only_hooks_that_a_release_runs_count() {
    for (hooks, count) in [
        ("test", 0),
        ("pre-delete,post-delete", 0),
        ("pre-install", 1),
        ("test, post-upgrade", 1),
    ] {
        assert_eq!(
            wanted(&large().simulate("", &objects![pod("p").annotation("helm.sh/hook", hooks)])),
            count,
            "{hooks}"
        );
    }
}

#[test]
fn objects_that_own_each_other_count_once() {
    let owned_by = |mut object: Value, kind: &str, name: &str| {
        object["metadata"]["ownerReferences"] =
            json!([{"kind": kind, "name": name, "controller": true}]);
        object
    };
    let cron_job = object(
        "batch/v1",
        "CronJob",
        json!({"jobTemplate": {"spec": {"template": template()}}}),
    );
    let input = [
        owned_by(pod("p").into(), "Job", "run"),
        owned_by(workload("Job", 1, pod("run")), "CronJob", "x"),
        cron_job,
    ];
    assert_eq!(wanted(&large().simulate("", &input)), 1);
    let ring = [
        owned_by(workload("Job", 1, pod("a")), "Job", "b"),
        owned_by(workload("Job", 1, pod("b")), "Job", "a"),
    ];
    assert_eq!(wanted(&large().simulate("", &ring)), 2);
}

#[test]
fn a_rollout_may_take_its_template_from_a_deployment() {
    let rollout = object(
        "argoproj.io/v1alpha1",
        "Rollout",
        json!({"replicas": 3, "workloadRef": {"kind": "Deployment", "name": "x"}}),
    );
    assert_eq!(
        wanted(&large().simulate("", &[rollout.clone(), workload("Deployment", 0, pod("x"))])),
        3
    );
    large()
        .apply("simulate", &[rollout])
        .assert_refused("takes its pods from Deployment default/x");
}

#[test]
fn explain_judges_a_daemon_set_on_every_node_that_it_selects() {
    let full = pod("full").request("cpu", "3500m").on("b");
    let desk = Desk::new(&objects![
        node("a"),
        node("b"),
        node("tainted").taint("k", "v", "NoSchedule"),
        full
    ]);
    let agent = |cpu| workload("DaemonSet", 1, pod("agent").request("cpu", cpu));
    let missed = desk.explain(agent("1"));
    assert_eq!(
        missed["daemonSet"],
        json!({"selected": 2, "doesNotFit": ["b"]})
    );
    assert_eq!(
        missed["fixes"],
        json!([{"changes": ["lower the cpu request from 1 to 0.5"], "nodes": ["b"]}])
    );
    assert_eq!(desk.apply("explain", &[agent("500m")]).status, 0);
}

#[test]
fn a_workload_that_looks_idle_counts_if_something_will_start_it() {
    let job = |patch| lab::claims::with(workload("Job", 2, pod("run")), patch);
    let paused = object(
        "batch/v1",
        "CronJob",
        json!({"suspend": true, "jobTemplate": {"spec": {"template": template()}}}),
    );
    let scaled = object(
        "keda.sh/v1alpha1",
        "ScaledObject",
        json!({"scaleTargetRef": {"name": "x"}, "minReplicaCount": 3}),
    );
    for (input, count) in [
        (vec![job(json!({"spec": {"suspend": true}}))], 0),
        (
            vec![job(
                json!({"spec": {"suspend": true}, "metadata": {"labels": {"kueue.x-k8s.io/queue-name": "q"}}}),
            )],
            2,
        ),
        (
            vec![job(
                json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}),
            )],
            0,
        ),
        (
            vec![
                paused,
                job(
                    json!({"metadata": {"ownerReferences": [{"kind": "CronJob", "name": "x", "controller": true}]}}),
                ),
            ],
            2,
        ),
        (vec![scaled, workload("Deployment", 0, pod("x"))], 3),
    ] {
        assert_eq!(wanted(&large().simulate("", &input)), count, "{input:?}");
    }
}

#[test]
fn explain_tells_workloads_of_one_name_apart_by_their_kind() {
    let desk = Desk::new(&[node("a").into()]);
    let input = [("Deployment", "1"), ("Job", "9")]
        .map(|(kind, cpu)| workload(kind, 1, pod("web").request("cpu", cpu)));
    let status = |subject: &str| desk.apply(&format!("explain {subject}"), &input).status;
    assert_eq!(["deploy/web", "job/web", "web"].map(status), [0, 1, 2]);
}

#[test]
fn a_folder_at_the_end_of_the_snapshots_is_no_pods_name() {
    let desk = Desk::new(&[node("a").into()]);
    std::fs::create_dir(desk.path().join("more")).unwrap();
    desk.write_list("more/pods.json", &[pod("web").on("a").into()]);
    let ran = desk.run("explain -n default --snapshot cluster.json more");
    assert_eq!(ran.status, 0, "{}", ran.stderr);
}
