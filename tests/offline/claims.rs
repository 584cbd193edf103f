//! Volumes and devices, where kube-scheduler cannot be the judge: what it keeps out of its queue,
//! what is older or newer than it, and what it lacks.

use lab::claims::{
    DISK_DRIVER, GPU_DRIVER, bound_to, capacity, claiming, claiming_from, csi_driver, csi_node,
    gpu_claim, gpu_class, gpus, holding, mounting, storage_class, volume, volume_claim, with,
};
use lab::{Nodesift, ZONE, node, pod};
use serde_json::{Value, json};

use crate::support::{BINARY, passed, serve};

const NO_DEVICES: &str = "cannot allocate all claims";
const TOO_MANY: &str = "node(s) exceed max volume count";

/// Why the node is rejected, or the whole attempt fails; empty if it passes.
fn objection(nodesift: &Nodesift, pod: impl Into<Value>, node: &str) -> String {
    let reply = nodesift.filter(&pod.into(), &[node]);
    let reason = reply["FailedAndUnresolvableNodes"][node].as_str();
    reason.or(reply["Error"].as_str()).unwrap().to_owned()
}

fn unmodelled(nodesift: &Nodesift) -> u64 {
    (nodesift.metrics()).count("nodesift_unmodelled_claims_total", &[])
}

fn selecting(expression: &str) -> Value {
    json!({"selectors": [{"cel": {"expression": expression}}]})
}

/// One node with these objects, and its objection to a pod that has the claim `claim`.
fn try_devices(slices: Vec<Value>, claim: Value) -> (String, u64) {
    let objects = [node("node").into(), gpu_class(), claim];
    let nodesift = serve(&json!({}), objects.into_iter().chain(slices));
    let objection = objection(&nodesift, pod("job").with(claiming("claim")), "node");
    (objection, unmodelled(&nodesift))
}

fn scores(
    plugin: &str,
    args: Value,
    objects: Vec<Value>,
    pod: lab::Pod,
    nodes: &[&str],
) -> Vec<i64> {
    let config = json!({"scores": "raw", "profiles": [{
        "plugins": {"score": {"disabled": [{"name": "*"}], "enabled": [{"name": plugin}]}},
        "pluginConfig": [{"name": plugin, "args": args}],
    }]});
    let all = nodes.iter().map(|name| node(name).into()).chain(objects);
    let reply = serve(&config, all).prioritize(&pod.into(), nodes);
    let hosts = reply.as_array().unwrap().iter();
    hosts.map(|host| host["Score"].as_i64().unwrap()).collect()
}

#[test]
fn without_a_source_claims_reject_no_node() {
    let nodesift = Nodesift::start(BINARY, &json!({}), &[] as &[&str]);
    let pod: Value = pod("job")
        .with(mounting("data"))
        .with(claiming("gpu"))
        .into();
    let request = json!({"Pod": pod, "Nodes": {"items": [Value::from(node("node"))]}});
    assert_eq!(
        passed(&nodesift.client.post("/filter", &request).json()),
        ["node"]
    );
}

#[test]
fn attachable_volumes_limit_a_node_only_under_an_old_plugin_name_and_without_a_csi_limit() {
    let ebs = |id: &str| json!({"spec": {"volumes": [{"name": "data", "awsElasticBlockStore": {"volumeID": id}}]}});
    let limited = |name, limit| node(name).allocatable("attachable-volumes-aws-ebs", limit);
    let objects = [
        limited("full", "1").into(),
        limited("closed", "0").into(),
        limited("roomy", "2").into(),
        limited("overruled", "0").into(),
        csi_node("overruled", "ebs.csi.aws.com", 1),
        pod("a").with(ebs("vol-a")).on("full").into(),
        pod("b").with(ebs("vol-b")).on("roomy").into(),
        node("csi")
            .allocatable("attachable-volumes-csi-disk.example", "0")
            .into(),
        storage_class("made"),
        volume_claim("data", "made"),
    ];
    for plugin in [
        "EBSLimits",
        "GCEPDLimits",
        "AzureDiskLimits",
        "CinderLimits",
        "NodeVolumeLimits",
    ] {
        let plugins = json!({"multiPoint": {"enabled": [{"name": plugin}]}});
        let nodesift = serve(
            &json!({"profiles": [{"plugins": plugins}]}),
            objects.clone(),
        );
        let limit = if plugin == "NodeVolumeLimits" {
            ""
        } else {
            TOO_MANY
        };
        let found = ["full", "closed", "roomy", "overruled", "csi"]
            .map(|node| objection(&nodesift, pod("new").with(ebs("vol-new")), node));
        assert_eq!(found, [limit, limit, "", "", ""], "{plugin}");
        assert_eq!(
            objection(&nodesift, pod("new").with(mounting("data")), "csi"),
            limit
        );
    }
}

#[test]
fn a_volume_with_a_newer_affinity_operator_rejects_no_node() {
    let mut disk = volume("disk", "local", "elsewhere");
    let term = &mut disk["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0];
    term["matchExpressions"][0]["operator"] = "Near".into();
    let claim = with(volume_claim("data", "local"), bound_to("disk"));
    let nodesift = serve(&json!({}), [node("node").into(), disk, claim]);
    assert_eq!(
        objection(&nodesift, pod("db").with(mounting("data")), "node"),
        ""
    );
    assert_eq!(unmodelled(&nodesift), 1);
}

#[test]
fn a_device_claim_that_cannot_be_used_rejects_the_pod() {
    let claim = |name| gpu_claim(name, &[json!({})]);
    let leaving = json!({"metadata": {"deletionTimestamp": "2024-01-01T00:00:00Z"}});
    let nodesift = serve(
        &json!({}),
        [
            node("node").into(),
            with(claim("leaving"), leaving),
            claim("foreign"),
        ],
    );
    let made = json!({"status": {"resourceClaimStatuses": [{"name": "gpus", "resourceClaimName": "foreign"}]}});
    let not_needed = json!({"status": {"resourceClaimStatuses": [{"name": "gpus"}]}});
    for (patch, reason) in [
        (
            claiming("absent"),
            r#"could not find ResourceClaim "default/absent""#,
        ),
        (
            claiming("leaving"),
            r#"resourceclaim "leaving" is being deleted"#,
        ),
        (
            claiming_from("template"),
            r#"pod "default/job": ResourceClaim not created yet"#,
        ),
        (
            with(claiming_from("template"), made),
            "ResourceClaim default/foreign was not created for pod default/job (pod is not owner)",
        ),
        (with(claiming_from("template"), not_needed), ""),
    ] {
        assert_eq!(objection(&nodesift, pod("job").with(patch), "node"), reason);
    }
}

#[test]
fn what_is_not_modelled_passes_and_is_counted() {
    let two = || json!({"count": 2});
    let (plain, claim) = (gpus("node", 1), |wish| gpu_claim("claim", &[wish]));
    let mut shareable = plain.clone();
    shareable["spec"]["devices"][0]["allowMultipleAllocations"] = true.into();
    let distinct = json!({"spec": {"devices": {"constraints": [{"distinctAttribute": "a/b"}]}}});
    for (slice, claim) in [
        (
            &plain,
            claim(with(
                two(),
                json!({"capacity": {"requests": {"memory": "1Gi"}}}),
            )),
        ),
        (
            &plain,
            claim(with(two(), selecting("isURL(device.driver)"))),
        ),
        (
            &plain,
            claim(with(two(), selecting("device.health == 'good'"))),
        ),
        (&plain, with(claim(two()), distinct)),
        (
            &plain,
            gpu_claim("claim", &vec![selecting(&format!("{:9000}", true)); 4]),
        ),
        (&shareable, claim(two())),
    ] {
        assert_eq!(
            try_devices(vec![slice.clone()], claim.clone()),
            (String::new(), 1),
            "{claim}"
        );
    }
    // Neither a plain shortage nor a strange device that nobody asks for raises a doubt.
    let others = claim(selecting("device.attributes['gpu.example'].index > 0"));
    assert_eq!(
        try_devices(vec![plain], claim(two())),
        (NO_DEVICES.into(), 0)
    );
    assert_eq!(try_devices(vec![shareable], others), (NO_DEVICES.into(), 0));
}

#[test]
fn a_resource_that_a_device_class_supplies_need_not_be_allocatable() {
    let class = with(
        gpu_class(),
        json!({"spec": {"extendedResourceName": "example.com/gpu"}}),
    );
    let nodesift = serve(&json!({}), [node("node").into(), class]);
    let asking = |resource| objection(&nodesift, pod("job").request(resource, "1"), "node");
    assert_eq!(asking("example.com/gpu"), "");
    assert_eq!(asking("example.com/fpga"), "Insufficient example.com/fpga");
}

#[test]
fn the_search_is_bounded() {
    // One device short, in a way that trying every order would take for ever to show.
    let halves = gpu_claim("claim", &[json!({"count": 16}), json!({"count": 16})]);
    assert_eq!(
        try_devices(vec![gpus("node", 31)], halves.clone()),
        (NO_DEVICES.into(), 0)
    );

    // An attribute that tells all devices apart leaves no shortcut, so the search gives up.
    let constraint =
        json!({"matchAttribute": format!("{GPU_DRIVER}/index"), "requests": ["request-2"]});
    let wishes = [json!({"count": 15}), json!({"count": 16}), json!({})];
    let tangled = with(
        gpu_claim("claim", &wishes),
        json!({"spec": {"devices": {"constraints": [constraint]}}}),
    );
    assert_eq!(
        try_devices(vec![gpus("node", 31)], tangled),
        (String::new(), 1)
    );
}

#[test]
fn all_in_a_later_alternative_means_all() {
    let alternatives = json!([
        {"name": "many", "deviceClassName": "gpu", "count": 8},
        {"name": "every", "deviceClassName": "gpu", "allocationMode": "All"},
    ]);
    let requests = json!([{"name": "main", "firstAvailable": alternatives}]);
    let claim = with(
        gpu_claim("claim", &[]),
        json!({"spec": {"devices": {"requests": requests}}}),
    );
    let holder = with(
        gpu_claim("holder", &[json!({})]),
        json!({"status": holding("node", 1)}),
    );
    assert_eq!(try_devices(vec![gpus("node", 3)], claim.clone()).0, "");
    assert_eq!(
        try_devices(vec![gpus("node", 3), holder], claim).0,
        NO_DEVICES
    );
}

#[test]
fn a_broken_pool_or_request_fails_the_attempt_with_its_cause() {
    let all = || gpu_claim("claim", &[json!({"allocationMode": "All"})]);
    let pair = with(
        gpus("node", 2),
        json!({"spec": {"pool": {"resourceSliceCount": 2}}}),
    );
    let twin = with(pair.clone(), json!({"metadata": {"name": "twin"}}));
    let same_index =
        json!({"spec": {"devices": {"constraints": [{"matchAttribute": "gpu.example/index"}]}}});
    let absent = gpu_claim(
        "claim",
        &[selecting("device.attributes['gpu.example'].absent")],
    );
    for (slices, claim, cause) in [
        (
            vec![pair.clone(), twin],
            gpu_claim("claim", &[json!({})]),
            "lists a device twice",
        ),
        (vec![pair], all(), "pool gpu.example/node is being updated"),
        (
            vec![gpus("node", 2)],
            with(all(), same_index),
            "gpu-1 breaks a constraint",
        ),
        (
            vec![gpus("node", 128)],
            all(),
            "claim claim needs more than 32 devices",
        ),
        (vec![gpus("node", 2)], absent, "No such key: absent"),
    ] {
        let (error, _) = try_devices(slices, claim);
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn device_packing_prefers_the_node_with_the_fewest_devices_left() {
    let nodes = ["whole", "half", "exact", "short"];
    let mut objects = vec![gpu_class(), gpu_claim("claim", &[json!({"count": 2})])];
    for (node, taken) in nodes.into_iter().zip([0, 4, 6, 7]) {
        let holder = with(
            gpu_claim(node, &[json!({})]),
            json!({"status": holding(node, taken)}),
        );
        objects.extend([gpus(node, 8), holder]);
    }
    let scored = |pod| scores("DevicePacking", json!({}), objects.clone(), pod, &nodes);
    assert_eq!(scored(pod("job").with(claiming("claim"))), [1, 67, 100, 0]);
    assert_eq!(scored(pod("plain")), [0; 4]);
}

#[test]
fn storage_capacity_prefers_the_most_or_the_least_room() {
    let nodes = ["small", "middle", "large", "silent"];
    let mut objects = vec![
        storage_class("made"),
        csi_driver(),
        volume_claim("data", "made"),
    ];
    objects.extend(
        (nodes.iter().zip(["10Gi", "40Gi", "100Gi"]))
            .map(|(node, free)| capacity(node, "made", free)),
    );
    let db = || pod("db").with(mounting("data"));
    let scored = |args, pod| scores("StorageCapacity", args, objects.clone(), pod, &nodes);
    assert_eq!(scored(json!({}), db()), [1, 34, 100, 0]);
    assert_eq!(
        scored(json!({"prefer": "LeastFree"}), db()),
        [100, 67, 1, 0]
    );
    assert_eq!(scored(json!({}), pod("plain")), [0; 4]);
}

#[test]
fn an_explanation_has_the_figures_and_the_culprits() {
    let one_pod = json!({"spec": {"accessModes": ["ReadWriteOncePod"]}});
    let zoned = json!({"metadata": {"labels": {ZONE: "b__c"}}});
    let nodesift = serve(
        &json!({}),
        [
            node("node").label(ZONE, "a").into(),
            csi_node("node", DISK_DRIVER, 1),
            pod("holder").with(mounting("own")).on("node").into(),
            with(volume_claim("own", "made"), one_pod),
            storage_class("made"),
            csi_driver(),
            capacity("node", "made", "4Gi"),
            volume_claim("new", "made"),
            with(volume("far", "made", "elsewhere"), zoned),
            with(volume_claim("bound", "made"), bound_to("far")),
            gpu_class(),
            gpus("node", 4),
            with(
                gpu_claim("here", &[]),
                json!({"status": holding("node", 3)}),
            ),
            with(
                gpu_claim("there", &[]),
                json!({"status": holding("elsewhere", 1)}),
            ),
            gpu_claim("pair", &[json!({"count": 2})]),
        ],
    );
    for (patch, detail) in [
        (mounting("own"), "claim own is used by default/holder"),
        (
            mounting("new"),
            "needs 1 more of disk.example's volumes, 1 of 1 attached",
        ),
        (
            mounting("new"),
            "claim new needs 10Gi of class made, 4Gi free",
        ),
        (
            mounting("bound"),
            "claim bound is bound to volume far, which needs kubernetes.io/hostname=elsewhere",
        ),
        (
            mounting("bound"),
            "volume far needs topology.kubernetes.io/zone b or c, the node has a",
        ),
        (
            claiming("there"),
            "claim there has devices that need metadata.name=elsewhere",
        ),
        (
            claiming("pair"),
            "claim pair, request request-0 needs 2 of class gpu, 1 of 4 matching devices free",
        ),
    ] {
        let request = json!({"Pod": Value::from(pod("job").with(patch))});
        let reply = nodesift.client.post("/explain", &request).json();
        let reasons = reply["nodes"][0]["reasons"].as_array().unwrap();
        assert!(
            reasons.iter().any(|it| it["detail"] == detail),
            "{detail}: {reply}"
        );
    }
}

#[test]
fn a_simulated_volume_uses_up_the_reported_room() {
    let scratch = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": volume_claim("", "made")["spec"]}}});
    let job = |name| {
        pod(name)
            .with(json!({"spec": {"volumes": [scratch]}}))
            .into()
    };
    let save = |items: Vec<Value>| {
        let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
        std::fs::write(&file, json!({"kind": "List", "items": items}).to_string()).unwrap();
        file
    };
    let cluster = save(vec![
        node("node").into(),
        storage_class("made"),
        csi_driver(),
        capacity("node", "made", "25Gi"),
    ]);
    let jobs = save(["a", "b", "c"].map(job).into());
    let mut command = std::process::Command::new(BINARY);
    command
        .args(["simulate", "--output=json", "--snapshot"])
        .arg(cluster.path());
    let output = command.arg("-f").arg(jobs.path()).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let nodes: Value = (report["placements"].as_array().unwrap().iter())
        .map(|it| it["node"].clone())
        .collect();
    assert_eq!(nodes, json!(["node", "node", null]));
}
