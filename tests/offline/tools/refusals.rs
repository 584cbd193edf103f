//! What the API server would refuse.

use lab::claims::{storage_class, volume_claim, with};
use lab::{node, pod};

use super::*;

fn web(replicas: usize, spec: Value) -> Value {
    workload(
        "Deployment",
        replicas,
        pod("web").request("cpu", "1").with(json!({"spec": spec})),
    )
}

fn core(kind: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "rule"}, "spec": spec})
}

#[test]
fn mistakes_in_a_manifest_are_named() {
    let desk = Desk::new(&objects![node("a")]);
    let container = |fields: Value| {
        web(
            1,
            json!({"containers": [with(json!({"name": "c"}), fields)]}),
        )
    };
    for (object, message) in [
        (
            with(web(1, json!({})), json!({"apiVersion": "apps/v1beta2"})),
            "apps/v1beta2 is no longer served; use apps/v1",
        ),
        (
            with(web(1, json!({})), json!({"apiVersion": "v1"})),
            "v1 has no Deployment; use apps/v1",
        ),
        (
            with(
                core("PodDisruptionBudget", json!({})),
                json!({"apiVersion": "policy/v1beta1"}),
            ),
            "use policy/v1",
        ),
        (
            container(json!({"resource": {}})),
            "containers[0].resource: unknown field; did you mean `resources`?",
        ),
        (
            container(json!({"requests": {"cpu": 64}})),
            "containers[0].requests: unknown field at this level",
        ),
        (
            container(json!({"resources": {"cpu": 64}})),
            "amounts go under `requests` or `limits`",
        ),
        (
            container(json!({"env": [{"name": "DEBUG", "value": true}]})),
            "env[0].value: must be text",
        ),
        (
            container(
                json!({"resources": {"requests": {"memory": "2Gi"}, "limits": {"memory": "1Gi"}}}),
            ),
            "2Gi is above the limit of 1Gi",
        ),
        (
            with(
                web(1, json!({})),
                json!({"spec": {"template": {"nodeSelector": {}}}}),
            ),
            "spec.template.nodeSelector: unknown field at this level",
        ),
        (
            with(web(1, json!({})), json!({"spec": {"replica": 50}})),
            "did you mean `replicas`?",
        ),
        (
            with(
                workload("DaemonSet", 1, pod("a")),
                json!({"spec": {"updateStrategy": {"rollingUpdate": {"maxSurge": 1}}}}),
            ),
            "must be set to 0",
        ),
        (
            with(
                core("JobSet", json!({"replicatedJob": []})),
                json!({"apiVersion": "jobset.x-k8s.io/v1alpha2"}),
            ),
            "spec.replicatedJobs: is missing",
        ),
        (
            with(
                web(1, json!({})),
                json!({"apiVersion": "apps.kruise.io/v1beta1", "kind": "StatefulSet"}),
            ),
            "`--ignore-kind StatefulSet.apps.kruise.io`",
        ),
        (
            with(
                core("MetalLB", json!({})),
                json!({"apiVersion": "metallb.io/v1beta1"}),
            ),
            "cannot tell which pods",
        ),
        (
            web(1, json!({"nodeselector": {}})),
            "did you mean `nodeSelector`?",
        ),
        (
            web(1, json!({"runtimeClassName": "kata"})),
            "there is no RuntimeClass kata",
        ),
        (
            with(web(1, json!({})), json!({"spec": {"tolerations": []}})),
            "spec.tolerations: belongs under spec.template.spec",
        ),
        (
            with(
                web(1, json!({})),
                json!({"spec": {"selector": {"matchLabels": {"app": "other"}}}}),
            ),
            "does not match the labels",
        ),
        (
            with(
                web(1, json!({})),
                json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "0%"}}}}),
            ),
            "may not be 0",
        ),
    ] {
        desk.apply("simulate", &[object]).assert_refused(message);
    }
}

#[test]
fn a_new_field_passes_unless_the_cluster_is_known_to_lack_it() {
    let (desk, input) = (
        Desk::new(&objects![node("a")]),
        [web(1, json!({"quantumEntanglement": true}))],
    );
    assert_notes(
        &desk.simulate("", &input),
        "newer Kubernetes, and not read: spec.quantumEntanglement",
    );
    let metadata = json!({"annotations": {"nodesift/kubernetes-version": "1.34"}});
    desk.write(
        "cluster.json",
        json!({"kind": "List", "metadata": metadata, "items": objects![node("a")]}).to_string(),
    );
    desk.apply("simulate", &input)
        .assert_refused("spec.template.spec.quantumEntanglement: unknown field");
}

#[test]
fn a_limit_range_bounds_containers_pods_and_claims() {
    let limited = |limit| {
        workload(
            "Deployment",
            1,
            pod("web").request("cpu", "1").limit("cpu", limit),
        )
    };
    for (range, object, message) in [
        (
            json!({"min": {"cpu": 2}}),
            web(1, json!({})),
            "a container no less than 2 cpu",
        ),
        (
            json!({"max": {"cpu": 2}}),
            limited("3"),
            "a container no more than 2 cpu",
        ),
        (
            json!({"default": {"cpu": "500m"}}),
            web(1, json!({})),
            "which a LimitRange gives by default",
        ),
        (
            json!({"maxLimitRequestRatio": {"cpu": 2}}),
            limited("3"),
            "at most 2 times its request",
        ),
        (
            json!({"type": "Pod", "max": {"cpu": 2}}),
            web(1, json!({})),
            "a pod no more than 2 cpu, but the request is 1 and the limit is none",
        ),
        (
            json!({"type": "PersistentVolumeClaim", "max": {"storage": "1Mi"}}),
            volume_claim("data", "fast"),
            "a claim no more than",
        ),
    ] {
        let range = core(
            "LimitRange",
            json!({"limits": [with(json!({"type": "Container"}), range)]}),
        );
        let desk = Desk::new(&objects![node("a"), range]);
        desk.apply("simulate", &[object]).assert_refused(message);
        assert_eq!(desk.apply("simulate", &[web(0, json!({}))]).status, 0);
    }
}

#[test]
fn a_quota_counts_what_exists_and_what_its_scopes_cover() {
    let running = pod("old").request("cpu", "1").on("a");
    for (spec, placed, cause) in [
        (
            json!({"hard": {"cpu": 3}}),
            2,
            "allows 3 of requests.cpu, 3 is in use, and it needs 1",
        ),
        (
            json!({"hard": {"count/pods": 2}}),
            1,
            "allows 2 of count/pods",
        ),
        (
            json!({"hard": {"limits.memory": "1Ti"}}),
            0,
            "counts limits.memory, which every container must then state",
        ),
        (
            json!({"hard": {"pods": 0}, "scopes": ["BestEffort"]}),
            3,
            "",
        ),
        (
            json!({"hard": {"pods": 0}, "scopeSelector": {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}}),
            3,
            "",
        ),
    ] {
        let desk = Desk::new(&objects![
            node("a"),
            running.clone(),
            core("ResourceQuota", spec)
        ]);
        desk.write(
            "cluster.json",
            desk.run("snapshot --snapshot cluster.json").stdout,
        );
        let outcome = &desk.simulate("", &[web(3, json!({}))])["workloads"][0];
        assert_eq!(outcome["placed"], placed, "{outcome}");
        assert!(
            outcome["leftOver"]["summary"].to_string().contains(cause),
            "{outcome}"
        );
    }
}

#[test]
fn a_quota_limits_claims_and_filling() {
    let quota = core(
        "ResourceQuota",
        json!({"hard": {"persistentvolumeclaims": 2, "pods": 3}}),
    );
    let desk = Desk::new(&objects![node("a"), storage_class("fast"), quota]);
    let set = with(
        workload("StatefulSet", 3, pod("db")),
        json!({"spec": {"volumeClaimTemplates": [volume_claim("data", "fast")]}}),
    );
    assert_eq!(
        placements(&desk.simulate("", &[set])),
        "db-0:a db-1:a db-2:-"
    );
    desk.apply(
        "simulate",
        &["a", "b", "c"].map(|name| volume_claim(name, "fast")),
    )
    .assert_refused("for the claim c, the ResourceQuota rule");
    assert_eq!(
        desk.simulate("--fill", &[web(1, json!({}))])["workloads"][0]["more"],
        2
    );
}

#[test]
fn the_beta_annotation_makes_a_class_the_default() {
    let beta = json!({"metadata": {"annotations": {"storageclass.beta.kubernetes.io/is-default-class": "true"}}});
    let claim = with(
        volume_claim("data", ""),
        json!({"spec": {"storageClassName": null}}),
    );
    let input = objects![claim, pod("db").with(lab::claims::mounting("data"))];
    for (class, placed) in [
        (with(storage_class("fast"), beta), "db:a"),
        (storage_class("fast"), "db:-"),
    ] {
        assert_eq!(
            placements(&Desk::new(&objects![node("a"), class]).simulate("", &input)),
            placed
        );
    }
}

#[test]
fn a_quota_is_not_charged_for_what_the_api_server_leaves_out() {
    let hard = json!({"pods": 1, "requests.storage": "15Gi", "limits.example.com/gpu": 0});
    let saved = with(
        core("ResourceQuota", json!({"hard": hard})),
        json!({"status": {"used": {"pods": 1}}}),
    );
    let claim = with(
        volume_claim("old-scratch", "fast"),
        json!({
            "metadata": {"ownerReferences": [{"kind": "Pod", "name": "old", "uid": "u", "controller": true}]},
            "spec": {"resources": {"requests": {"storage": "10Gi"}}},
        }),
    );
    let volumes = json!({"spec": {"volumes": [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim["spec"]}}}]}});
    let old = owned(
        pod("old")
            .with(json!({"metadata": {"uid": "u"}}))
            .with(volumes.clone())
            .on("a"),
        "Job",
        "job",
    );
    let desk = Desk::new(&objects![
        node("a").allocatable("example.com/gpu", "1"),
        storage_class("fast"),
        claim,
        old
    ]);
    let job = workload(
        "Job",
        1,
        pod("job").limit("example.com/gpu", "1").with(volumes),
    );
    assert_eq!(placements(&desk.simulate("", &[saved, job])), "job-0:a");
}
