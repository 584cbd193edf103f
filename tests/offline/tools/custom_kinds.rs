//! Every field of a custom kind is modelled, has no effect, or ends the run.

use lab::claims::{storage_class, with};
use lab::{node, pod};

use super::*;

fn template(cpu: &str) -> Value {
    workload("Deployment", 1, pod("x").request("cpu", cpu))["spec"]["template"].clone()
}

/// `kind` is as `Kind.group/version`.
fn custom(kind: &str, spec: Value) -> Value {
    let (kind, api_version) = kind.split_once('.').unwrap();
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "spec": spec})
}

fn annotated(object: Value, key: &str, value: &str) -> Value {
    with(object, json!({"metadata": {"annotations": {key: value}}}))
}

/// Nodes of four CPUs, each in a rack of its own.
fn racks(count: usize, others: &[Value]) -> Desk {
    let nodes = (0..count).map(|it| {
        node(&format!("n{it}"))
            .label("rack", &it.to_string())
            .into()
    });
    Desk::new(&Vec::from_iter(nodes.chain(others.iter().cloned())))
}

fn status(desk: &Desk, input: &[Value]) -> i32 {
    let ran = desk.apply("simulate", input);
    assert!(ran.status < 2, "{}", ran.stderr);
    ran.status
}

fn requested_cpu(result: &Value) -> u64 {
    let is_total = |it: &&Value| it["zone"].is_null() && it["resource"] == "cpu";
    let total = list(&result["usage"]).iter().find(is_total).unwrap();
    total["after"]["requested"].as_u64().unwrap()
}

fn job_set(jobs: usize, cpu: &str) -> Value {
    let job =
        json!({"name": "a", "replicas": jobs, "template": {"spec": {"template": template(cpu)}}});
    custom(
        "JobSet.jobset.x-k8s.io/v1alpha2",
        json!({"replicatedJobs": [job]}),
    )
}

fn runtime(kind: &str) -> Value {
    custom(
        &format!("{kind}.trainer.kubeflow.org/v1alpha1"),
        json!({"template": {"spec": job_set(1, "1")["spec"]}}),
    )
}

/// One of each kind in tables.yaml and descriptions.yaml, which passes.
fn one_of_each() -> Vec<Value> {
    let pods = template("1");
    let ray = json!({"headGroupSpec": {"template": pods}});
    let mut all = vec![
        custom(
            "Rollout.argoproj.io/v1alpha1",
            json!({"template": pods, "strategy": {"canary": {"steps": [{"setWeight": 5}]}}}),
        ),
        job_set(1, "1"),
        custom(
            "LeaderWorkerSet.leaderworkerset.x-k8s.io/v1",
            json!({"leaderWorkerTemplate": {"workerTemplate": pods}}),
        ),
        custom("RayCluster.ray.io/v1", ray.clone()),
        custom("RayJob.ray.io/v1", json!({"rayClusterSpec": ray})),
        custom(
            "RayCronJob.ray.io/v1",
            json!({"jobTemplate": {"rayClusterSpec": ray}}),
        ),
        custom("RayService.ray.io/v1", json!({"rayClusterConfig": ray})),
        custom(
            "Job.batch.volcano.sh/v1alpha1",
            json!({"tasks": [{"replicas": 1, "template": pods}]}),
        ),
        custom(
            "TrainJob.trainer.kubeflow.org/v1alpha1",
            json!({"runtimeRef": {"name": "x"}}),
        ),
        custom("Service.serving.knative.dev/v1", json!({"template": pods})),
        custom(
            "Configuration.serving.knative.dev/v1",
            json!({"template": pods}),
        ),
        custom(
            "ScaledJob.keda.sh/v1alpha1",
            json!({"jobTargetRef": {"template": pods}}),
        ),
        custom(
            "ScaledObject.keda.sh/v1alpha1",
            json!({"scaleTargetRef": {"name": "x"}}),
        ),
        custom("RabbitmqCluster.rabbitmq.com/v1beta1", json!({})),
        custom(
            "Elasticsearch.elasticsearch.k8s.elastic.co/v1",
            json!({"nodeSets": [{"name": "a", "count": 1}]}),
        ),
        custom("Kibana.kibana.k8s.elastic.co/v1", json!({"count": 1})),
        custom(
            "OpenTelemetryCollector.opentelemetry.io/v1beta1",
            json!({"mode": "daemonset"}),
        ),
    ];
    for (kind, prefix) in [
        ("PyTorch", "pytorch"),
        ("TF", "tf"),
        ("MPI", "mpi"),
        ("XGBoost", "xgb"),
        ("Paddle", "paddle"),
        ("JAX", "jax"),
    ] {
        let spec = json!({format!("{prefix}ReplicaSpecs"): {"Worker": {"template": pods}}});
        all.push(custom(&format!("{kind}Job.kubeflow.org/v1"), spec));
    }
    let monitoring = [
        "Prometheus",
        "PrometheusAgent",
        "Alertmanager",
        "ThanosRuler",
    ];
    all.extend(monitoring.map(|it| custom(&format!("{it}.monitoring.coreos.com/v1"), json!({}))));
    all
}

fn default_class() -> Value {
    annotated(
        storage_class("disk"),
        "storageclass.kubernetes.io/is-default-class",
        "true",
    )
}

#[test]
fn every_custom_kind_refuses_a_field_that_its_table_lacks_until_the_flag_passes_over_it() {
    let (desk, all) = (
        racks(2, &[runtime("ClusterTrainingRuntime"), default_class()]),
        one_of_each(),
    );
    let tables = include_str!("../../../src/sandbox/input/custom/tables.yaml");
    let descriptions = include_str!("../../../src/sandbox/input/custom/descriptions.yaml");
    let named = regex_lite::Regex::new(r"(?m)^(?:  |. kind: )([A-Z]\w+)\.").unwrap();
    for kind in named.captures_iter(&[tables, descriptions].concat()) {
        assert!(
            all.iter().any(|it| it["kind"] == kind[1])
                || ["Runtime", "Queue", "Flavor"]
                    .iter()
                    .any(|it| kind[1].ends_with(it)),
            "{}",
            &kind[1]
        );
    }
    for object in all {
        let name = format!("{}.spec.extraPods", object["kind"].as_str().unwrap());
        let input = [with(object, json!({"spec": {"extraPods": 3}}))];
        let refused = desk.apply("simulate", &input);
        refused.assert_refused("default/x: spec.extraPods: nodesift does not know what this does");
        refused.assert_refused(&format!("`--ignore-field {name}`"));
        let passed = desk.apply(&format!("simulate --ignore-field {name}"), &input);
        assert_eq!(
            passed.status, 0,
            "{name}: {}{}",
            passed.stdout, passed.stderr
        );
        assert!(
            passed
                .stdout
                .lines()
                .next()
                .unwrap()
                .ends_with(&format!("Left out: {name}."))
        );
    }
}

#[test]
fn so_it_is_at_any_depth_for_a_value_for_an_annotation_and_in_a_runtime() {
    let mut deep = job_set(1, "1");
    deep["spec"]["replicatedJobs"][0]["template"]["spec"]["paralelism"] = 9.into();
    let elsewhere = with(
        job_set(1, "1"),
        json!({"spec": {"managedBy": "kueue.x-k8s.io/multikueue"}}),
    );
    let train = custom(
        "TrainJob.trainer.kubeflow.org/v1alpha1",
        json!({"runtimeRef": {"name": "x"}}),
    );
    let odd = with(
        runtime("ClusterTrainingRuntime"),
        json!({"spec": {"mlPolicy": {"spares": 2}}}),
    );
    let desk = racks(1, &[odd]);
    desk.write(
        "cluster.json",
        desk.run("snapshot --snapshot cluster.json").stdout,
    );
    for (object, message) in [
        (
            deep,
            "spec.replicatedJobs.template.spec.paralelism: unknown field; did you mean `parallelism`?",
        ),
        (
            elsewhere,
            "spec.managedBy: nodesift does not model what \"kueue.x-k8s.io/multikueue\" does",
        ),
        (
            annotated(job_set(1, "1"), "beta.jobset.sigs.k8s.io/spares", "1"),
            "--ignore-field JobSet.metadata.annotations.beta.jobset.sigs.k8s.io/spares",
        ),
        (train, "spec.mlPolicy.spares of its ClusterTrainingRuntime"),
    ] {
        desk.apply("simulate", &[object]).assert_refused(message);
    }
    assert_eq!(
        status(
            &desk,
            &[annotated(job_set(1, "1"), "meta.helm.sh/release-name", "x")]
        ),
        0
    );
}

#[test]
fn the_containers_that_operators_add_count() {
    let ray = |more: Value| with(json!({"headGroupSpec": {"template": template("1")}}), more);
    let revision = annotated(
        template("1"),
        "queue.sidecar.serving.knative.dev/cpu-resource-request",
        "2",
    );
    let scaler = json!({"enableInTreeAutoscaling": true, "autoscalerOptions": {"resources": {"limits": {"cpu": 2}}}});
    let prometheus = json!({
        "replicas": 2, "shards": 2, "resources": {"requests": {"cpu": 1}}, "thanos": {"resources": {"requests": {"cpu": "100m"}}},
        "containers": [{"name": "proxy", "resources": {"requests": {"cpu": "5m"}}}],
    });
    for (object, millicores) in [
        (custom("RayCluster.ray.io/v1", ray(scaler)), 3000),
        (
            custom(
                "RayCluster.ray.io/v1",
                ray(json!({"historyServerOptions": {"collectorOptions": {}}})),
            ),
            1050,
        ),
        (
            custom(
                "RayJob.ray.io/v1",
                json!({"submissionMode": "SidecarMode", "rayClusterSpec": ray(json!({}))}),
            ),
            1500,
        ),
        (
            custom(
                "Service.serving.knative.dev/v1",
                json!({"template": revision}),
            ),
            3000,
        ),
        (
            custom("Prometheus.monitoring.coreos.com/v1", prometheus),
            4 * 1115,
        ),
    ] {
        assert_eq!(
            requested_cpu(&racks(2, &[]).simulate("", &[object])),
            millicores
        );
    }
}

#[test]
fn the_claims_that_operators_create_need_a_class() {
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let mut pods = template("1");
    pods["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "data", "mountPath": "/data"}]);
    let mut set = with(
        job_set(2, "1"),
        json!({"spec": {"volumeClaimPolicies": [{"templates": [{"metadata": {"name": "data"}, "spec": claim}]}]}}),
    );
    set["spec"]["replicatedJobs"][0]["template"]["spec"]["template"] = pods.clone();
    for object in [
        set,
        custom(
            "Job.batch.volcano.sh/v1alpha1",
            json!({"volumes": [{"volumeClaim": claim}], "tasks": [{"replicas": 1, "template": pods}]}),
        ),
        custom(
            "RayCluster.ray.io/v1",
            json!({"gcsFaultToleranceOptions": {"storage": {}}, "headGroupSpec": {"template": pods}}),
        ),
        custom(
            "Prometheus.monitoring.coreos.com/v1",
            json!({"storage": {"volumeClaimTemplate": {"spec": claim}}}),
        ),
    ] {
        let input = [object];
        assert_eq!(
            [racks(1, &[default_class()]), racks(1, &[])].map(|it| status(&it, &input)),
            [0, 1],
            "{input:?}"
        );
    }
}

#[test]
fn a_canary_with_traffic_routing_needs_room_for_its_largest_step_and_its_experiments() {
    let old = |index| {
        let pod = pod(&format!("x-old-{index}"))
            .request("cpu", "1")
            .label("rollouts-pod-template-hash", "old");
        owned(pod.on(&format!("n{}", index / 4)), "ReplicaSet", "x-old").into()
    };
    // Ten pods, and room for two more.
    let desk = racks(3, &Vec::from_iter((0..10).map(old)));
    let weights = |all: &[u32]| Vec::from_iter(all.iter().map(|it| json!({"setWeight": it})));
    let experiment =
        json!({"experiment": {"templates": [{"name": "a"}, {"name": "b", "replicas": 2}]}});
    for (is_dynamic, steps, expected) in [
        (true, weights(&[20, 40, 60, 80]), 0),
        (true, weights(&[20, 50, 60, 80]), 1),
        (true, weights(&[20, 40, 60]), 1),
        (false, weights(&[20, 40, 60, 80]), 1),
        (
            true,
            [weights(&[20, 40, 60, 80]), vec![experiment]].concat(),
            1,
        ),
    ] {
        let canary = json!({"trafficRouting": {"nginx": {}}, "dynamicStableScale": is_dynamic, "steps": steps});
        let spec =
            json!({"replicas": 10, "template": template("1"), "strategy": {"canary": canary}});
        assert_eq!(
            status(&desk, &[custom("Rollout.argoproj.io/v1alpha1", spec)]),
            expected,
            "{canary}"
        );
    }
}

#[test]
fn a_job_sets_stages_take_turns_only_if_the_first_must_complete() {
    for (needs, expected) in [("Complete", 0), ("Ready", 1)] {
        let mut set = job_set(1, "3");
        let second = with(
            set["spec"]["replicatedJobs"][0].clone(),
            json!({"name": "b", "dependsOn": [{"name": "a", "status": needs}]}),
        );
        set["spec"]["replicatedJobs"]
            .as_array_mut()
            .unwrap()
            .push(second);
        assert_eq!(status(&racks(1, &[]), &[set]), expected);
    }
}

#[test]
fn exclusive_jobs_shun_only_those_of_their_own_priority() {
    let set = annotated(
        job_set(1, "1"),
        "alpha.jobset.sigs.k8s.io/exclusive-topology",
        "rack",
    );
    for (priority, expected) in [("0", 1), ("5", 0)] {
        let other = pod("other")
            .label("jobset.sigs.k8s.io/job-key", "k")
            .label("jobset.sigs.k8s.io/priority", priority);
        let other = other
            .with(json!({"metadata": {"namespace": "theirs"}}))
            .on("n0");
        assert_eq!(
            status(&racks(1, &[other.into()]), std::slice::from_ref(&set)),
            expected
        );
    }
}

#[test]
fn subgroups_are_counted_as_the_webhook_does() {
    for (size, kind, needed) in [
        (6, "LeaderWorker", 3),
        (5, "LeaderWorker", 2),
        (5, "LeaderExcluded", 2),
    ] {
        let group = json!({"size": size, "subGroupPolicy": {"subGroupSize": 2, "subGroupPolicyType": kind}, "workerTemplate": template("1")});
        let set = custom(
            "LeaderWorkerSet.leaderworkerset.x-k8s.io/v1",
            json!({"leaderWorkerTemplate": group}),
        );
        let input = [annotated(
            set,
            "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology",
            "rack",
        )];
        assert_eq!(
            [needed, needed - 1].map(|it| status(&racks(it, &[]), &input)),
            [0, 1],
            "{size} {kind}"
        );
    }
}

#[test]
fn a_leader_worker_set_replaces_only_so_many_groups_at_once() {
    // Both old groups must go for one new one to fit beside the other pod, and the second then fits elsewhere.
    let old = |index| {
        owned(
            pod(&format!("x-{index}")).request("cpu", "2").on("n0"),
            "StatefulSet",
            "x",
        )
        .into()
    };
    let busy = pod("busy").request("cpu", "4").on("n1").into();
    for (nodes, unavailable, expected) in [
        (2, 1, "x-0:- x-1:-"),
        (2, 2, "x-0:n0 x-1:-"),
        (3, 1, "x-0:n0 x-1:n2"),
    ] {
        let spec = json!({
            "replicas": 2, "leaderWorkerTemplate": {"workerTemplate": template("3")},
            "rolloutStrategy": {"rollingUpdateConfiguration": {"maxUnavailable": unavailable}},
        });
        let desk = racks(nodes, &[old(0), old(1), Value::clone(&busy)]);
        let result = desk.simulate(
            "",
            &[custom("LeaderWorkerSet.leaderworkerset.x-k8s.io/v1", spec)],
        );
        assert_eq!(placements(&result), expected);
    }
}

#[test]
fn kueue_gives_the_first_flavor_that_suits_and_has_quota() {
    let kueue = |kind: &str, name: &str, spec| {
        with(
            custom(&format!("{kind}.kueue.x-k8s.io/v1beta2"), spec),
            json!({"metadata": {"name": name}}),
        )
    };
    let quota = |name: &str, cpu: u32| json!({"name": name, "resources": [{"name": "cpu", "nominalQuota": cpu}]});
    let group =
        json!({"coveredResources": ["cpu"], "flavors": [quota("first", 2), quota("second", 3)]});
    let desk = racks(
        2,
        &[
            kueue(
                "ResourceFlavor",
                "first",
                json!({"nodeLabels": {"rack": "1"}}),
            ),
            kueue(
                "ResourceFlavor",
                "second",
                json!({"nodeLabels": {"rack": "0"}}),
            ),
            kueue(
                "ClusterQueue",
                "all",
                json!({"namespaceSelector": {}, "resourceGroups": [group]}),
            ),
            kueue("LocalQueue", "team", json!({"clusterQueue": "all"})),
        ],
    );
    let job = |pod, queue| {
        with(
            workload("Job", 1, pod),
            json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": queue}}}),
        )
    };
    let cpus = |name, cpu| pod(name).request("cpu", cpu);
    let choosy = cpus("a", "1").with(json!({"spec": {"nodeSelector": {"rack": "0"}}}));
    for (pods, expected) in [
        (vec![cpus("a", "2"), cpus("b", "1")], "a-0:n1 b-0:n0"),
        (vec![cpus("a", "3")], "a-0:n0"),
        (vec![choosy], "a-0:n0"),
        (vec![cpus("a", "4")], "a-0:-"),
        (vec![cpus("a", "1").request("memory", "1Mi")], "a-0:-"),
    ] {
        let result = desk.simulate(
            "",
            &Vec::from_iter(pods.into_iter().map(|it| job(it, "team"))),
        );
        assert_eq!(placements(&result), expected);
        assert_eq!(
            result.to_string().contains("Kueue would not admit it"),
            expected.ends_with('-')
        );
    }
    let unknown = desk.simulate("", &[job(cpus("a", "1"), "other")]);
    assert_eq!(
        unknown["leftOut"],
        json!(["the quota and flavors of Kueue's LocalQueue other"])
    );
}

#[test]
fn a_few_lines_describe_a_kind() {
    let desk = racks(2, &[]);
    let widget = |size: u32| {
        let spec = json!({"size": size, "colour": "red", "list": [], "pods": {"resources": {"limits": {"cpu": 2}}, "nodeSelector": {"rack": "1"}}});
        [custom("Widget.example.com/v1", spec)]
    };
    desk.apply("simulate", &widget(1))
        .assert_refused("`--kinds FILE`");
    let description = "kind: Widget.example.com\nreplicas: spec.size\nresources: spec.pods.resources\nscheduling: spec.pods\n";
    desk.write("kinds.yaml", description);
    let result = desk.simulate("--kinds kinds.yaml", &widget(3));
    assert_eq!(placements(&result), "x-0:n1 x-1:n1 x-2:-");
    assert_notes(&result, "its description does not read spec.colour");
    let passed = desk.apply("simulate --kinds kinds.yaml", &widget(1));
    assert_eq!(
        passed.stdout.lines().next(),
        Some("The pod fits. Left out: Widget.spec.colour, Widget.spec.list.")
    );
    for (more, message) in [
        ("noEffect: []", "spec.colour: nodesift does not know"),
        (
            "replica: spec.size",
            "kinds.yaml: entry 1: replica: unknown field",
        ),
        ("sidecars: {a: spec.list.a}", "spec.list: is a list"),
        ("template: pods", "\"pods\": is no path"),
        (
            "workload: Job",
            "workload: must be Deployment, StatefulSet or DaemonSet",
        ),
    ] {
        desk.write("kinds.yaml", format!("{description}{more}"));
        desk.apply("simulate --kinds kinds.yaml", &widget(1))
            .assert_refused(message);
    }
}

#[test]
fn a_prometheus_that_asks_for_too_much_fails_and_an_ignored_one_is_named_first() {
    let large = custom(
        "Prometheus.monitoring.coreos.com/v1",
        json!({"resources": {"requests": {"memory": "200Gi"}}}),
    );
    let (desk, input) = (racks(1, &[]), [large, pod("p").into()]);
    assert_eq!(status(&desk, &input), 1);
    let ignoring = desk.apply("simulate --ignore-kind Prometheus", &input);
    assert!(
        ignoring
            .stdout
            .starts_with("The pod fits. Left out: 1 Prometheus.\n"),
        "{}",
        ignoring.stdout
    );
}

#[test]
fn a_queue_refuses_what_kueue_would_and_its_own_fields_are_checked() {
    let kueue = |kind: &str, spec| custom(&format!("{kind}.kueue.x-k8s.io/v1beta2"), spec);
    let queue = |borrowed: u32, more: Value| {
        let cpu = json!({"name": "cpu", "nominalQuota": 3, "borrowingLimit": borrowed});
        let group =
            json!({"coveredResources": ["cpu"], "flavors": [{"name": "x", "resources": [cpu]}]});
        kueue(
            "ClusterQueue",
            with(
                json!({"cohortName": "all", "namespaceSelector": {}, "resourceGroups": [group]}),
                more,
            ),
        )
    };
    let mut job = with(
        job_set(2, "1"),
        json!({"metadata": {"labels": {"kueue.x-k8s.io/queue-name": "x"}}}),
    );
    let second = with(
        job["spec"]["replicatedJobs"][0].clone(),
        json!({"name": "b"}),
    );
    job["spec"]["replicatedJobs"]
        .as_array_mut()
        .unwrap()
        .push(second);
    let only = |name: &str| json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}});
    for (queue, expected) in [
        (queue(1, only("default")), 0),
        (queue(0, json!({})), 1),
        (queue(1, only("other")), 1),
        (queue(1, json!({"stopPolicy": "Hold"})), 1),
        (queue(1, json!({"surcharge": 1})), 2),
    ] {
        let desk = racks(
            2,
            &[
                kueue("ResourceFlavor", json!({})),
                kueue("LocalQueue", json!({"clusterQueue": "x"})),
                queue,
            ],
        );
        let input = std::slice::from_ref(&job);
        assert_eq!(desk.apply("simulate", input).status, expected);
        assert_eq!(desk.apply("explain x-a-0", input).status, expected % 2);
    }
}

#[test]
fn described_pods_have_their_operators_ports_labels_and_merges() {
    let prometheus = |spec| {
        custom(
            "Prometheus.monitoring.coreos.com/v1",
            with(json!({"replicas": 3}), spec),
        )
    };
    let apart = |labels: Value| {
        let term = json!({"topologyKey": "rack", "labelSelector": {"matchLabels": labels}});
        json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
    };
    let renamed = json!({"podMetadata": {"labels": {"app.kubernetes.io/name": "mine"}}});
    let patched = json!({"resources": {"requests": {"memory": "200Gi"}}, "containers": [{"name": "prometheus", "resources": {"limits": {"cpu": 1}}}]});
    let disk = json!({"spec": {"volumes": [{"name": "elasticsearch-data", "emptyDir": {}}]}});
    let scaler = json!({"scaleTargetRef": {"kind": "Prometheus", "name": "x"}, "minReplicas": 900, "maxReplicas": 900});
    for (input, expected) in [
        (vec![prometheus(json!({}))], 0),
        (vec![prometheus(json!({"hostNetwork": true}))], 1),
        (
            vec![prometheus(apart(
                json!({"operator.prometheus.io/shard": "0"}),
            ))],
            1,
        ),
        (
            vec![prometheus(with(
                apart(json!({"app.kubernetes.io/name": "prometheus"})),
                renamed,
            ))],
            1,
        ),
        (vec![prometheus(patched)], 1),
        (
            vec![
                prometheus(json!({})),
                custom("HorizontalPodAutoscaler.autoscaling/v2", scaler),
            ],
            1,
        ),
        (
            vec![prometheus(
                json!({"storage": {"emptyDir": {}, "volumeClaimTemplate": {}}}),
            )],
            0,
        ),
        (
            vec![custom(
                "RabbitmqCluster.rabbitmq.com/v1beta1",
                json!({"persistence": {"storage": "0"}}),
            )],
            0,
        ),
        (
            vec![custom(
                "Elasticsearch.elasticsearch.k8s.elastic.co/v1",
                json!({"nodeSets": [{"count": 1, "podTemplate": disk}]}),
            )],
            0,
        ),
    ] {
        assert_eq!(status(&racks(2, &[]), &input), expected, "{input:?}");
    }
}

#[test]
fn a_required_rule_on_an_operators_label_that_is_not_described_ends_the_run() {
    let term = |label: &str| {
        let key = format!("elasticsearch.k8s.elastic.co/{label}");
        json!({"topologyKey": "rack", "labelSelector": {"matchExpressions": [{"key": key, "operator": "Exists"}]}})
    };
    let apart = |when: &str, term| json!({"affinity": {"podAntiAffinity": {format!("{when}DuringSchedulingIgnoredDuringExecution"): [term]}}});
    let spread = |action| {
        let rule = json!({"maxSkew": 1, "whenUnsatisfiable": action});
        json!({"topologySpreadConstraints": [with(term("node-master"), rule)]})
    };
    let preference = json!({"weight": 1, "podAffinityTerm": term("node-master")});
    for (pod, expected) in [
        (apart("required", term("node-master")), 2),
        (spread("DoNotSchedule"), 2),
        (apart("required", term("cluster-name")), 1),
        (apart("preferred", preference), 0),
        (spread("ScheduleAnyway"), 0),
    ] {
        let pod = with(
            pod,
            json!({"volumes": [{"name": "elasticsearch-data", "emptyDir": {}}]}),
        );
        let sets = json!({"nodeSets": [{"name": "a", "count": 3, "podTemplate": {"spec": pod}}]});
        let input = [custom(
            "Elasticsearch.elasticsearch.k8s.elastic.co/v1",
            sets,
        )];
        let ran = racks(2, &[]).apply("simulate", &input);
        assert_eq!(ran.status, expected, "{input:?}: {}", ran.stderr);
        assert_eq!(ran.stderr.contains("co/node-master"), expected == 2);
    }
}
