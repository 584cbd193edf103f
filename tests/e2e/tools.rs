//! `explain`, `simulate` and `snapshot` against a real cluster, with kube-scheduler as the judge.

use std::collections::BTreeMap;
use std::time::Duration;

use lab::{
    ControlPlane, HOSTNAME, Kubelet, Proxy, Scheduler, ZONE, condition, name_of, namespace, node,
    node_of, pod, wait_for,
};
use serde_json::{Value, json};

use crate::support::{json_of, run};

fn write_list(plane: &ControlPlane, name: &str, items: &[Value]) {
    plane.write(name, &json!({"kind": "List", "items": items}).to_string());
}

fn simulated(plane: &ControlPlane, input: &[Value]) -> BTreeMap<String, Value> {
    write_list(plane, "input.json", input);
    let result = json_of(plane, "simulate --snapshot before.json -f input.json");
    let entry = |one: &Value| {
        (
            one["pod"].as_str().unwrap().replace("default/", ""),
            one["node"].clone(),
        )
    };
    result["placements"]
        .as_array()
        .unwrap()
        .iter()
        .map(entry)
        .collect()
}

fn save_snapshot(plane: &ControlPlane) {
    plane.write("before.json", &json_of(plane, "snapshot").to_string());
}

fn random_pod(index: usize, dice: &mut fastrand::Rng) -> lab::Pod {
    let app = format!("app-{}", dice.u32(0..4));
    let plain = pod(&format!("p{index}")).label("app", &app);
    // Limits alone, so that the requests are the API server's doing.
    let sized = plain
        .limit("cpu", &format!("{}m", dice.u32(100..2000)))
        .limit("memory", &format!("{}Mi", dice.u32(100..5000)));
    match dice.u32(0..8) {
        0 => sized.spread(ZONE, &app),
        1 => sized.anti_affinity(HOSTNAME, &app),
        2 => sized.with(json!({"spec": {"nodeSelector": {ZONE: "zone-1"}}})),
        3 => sized.with(json!({"spec": {"tolerations": [{"operator": "Exists"}]}})),
        _ => sized,
    }
}

#[test]
fn simulate_places_pods_where_kube_scheduler_does() {
    let (plane, mut dice) = (ControlPlane::start(), fastrand::Rng::with_seed(8));
    for index in 0..12 {
        let node = node(&format!("n{index}"))
            .label(ZONE, &format!("zone-{}", index % 3))
            .allocatable("cpu", &format!("{}m", dice.u32(4000..16000)))
            .allocatable("memory", &format!("{}Mi", dice.u32(8000..48000)));
        plane.api.create(match index {
            0 => node.taint("team", "ml", "NoSchedule"),
            1 => node.taint("spot", "", "PreferNoSchedule"),
            _ => node,
        });
    }
    // Its pods get the default spread.
    let spec = json!({"selector": {"app": "app-0"}, "clusterIP": "None"});
    plane.api.create(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s", "namespace": "default"}, "spec": spec}));
    save_snapshot(&plane);
    let _scheduler = Scheduler::start(&plane, json!({}));

    let (mut pods, mut real) = (Vec::new(), BTreeMap::new());
    for index in 0..80 {
        let pod = Value::from(random_pod(index, &mut dice));
        plane.write("pod.json", &pod.to_string());
        let nodes = json_of(&plane, "explain -f pod.json")["nodes"].take();
        // kube-scheduler settles a tie by chance. Nodes that do not fit tie at 0.
        if nodes[0]["total"] != nodes[1]["total"] {
            plane.api.create(pod.clone());
            real.insert(
                name_of(&pod).to_owned(),
                plane.api.wait_bound(name_of(&pod)).into(),
            );
            pods.push(pod);
        }
    }
    assert!(pods.len() >= 50, "only {} pods had no tie", pods.len());
    assert_eq!(simulated(&plane, &pods), real);
}

#[test]
fn simulate_makes_the_pods_and_claims_that_the_controllers_do() {
    let plane = ControlPlane::start();
    plane.api.create(json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": "local"},
        "provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer",
    }));
    for (name, cpus, has_disk) in [
        ("a", "2", true),
        ("b", "32", true),
        ("c", "64", false),
        ("d", "4", true),
    ] {
        plane.api.create(node(name).allocatable("cpu", cpus));
        let term =
            json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [name]}]});
        let spec = json!({
            "storageClassName": "local", "capacity": {"storage": "5Gi"}, "accessModes": ["ReadWriteOnce"],
            "local": {"path": "/disk"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        if has_disk {
            plane.api.create(json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec}));
        }
    }
    plane
        .api
        .create(node("tainted").taint("team", "ml", "NoSchedule"));
    plane
        .api
        .create(node("cordoned").with(json!({"spec": {"unschedulable": true}})));
    let _controllers =
        plane.controller_manager(&["daemonset", "statefulset", "persistentvolume-binder"]);
    let _kubelet = Kubelet::start(&plane.api, Duration::ZERO, Duration::ZERO);
    wait_for("the volumes to be available", || {
        let volumes = plane.api.list("/api/v1/persistentvolumes");
        volumes
            .iter()
            .all(|volume| volume["status"]["phase"] == "Available")
    });
    save_snapshot(&plane);
    let _scheduler = Scheduler::start(&plane, json!({}));

    let workload = |kind: &str, name: &str, pod: lab::Pod| {
        let template =
            json!({"metadata": {"labels": {"app": name}}, "spec": Value::from(pod)["spec"]});
        json!({
            "apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name, "namespace": "default"},
            "spec": {"selector": {"matchLabels": {"app": name}}, "template": template},
        })
    };
    let mut set = workload("StatefulSet", "db", pod("db").limit("cpu", "1"));
    let claim = json!({"storageClassName": "local", "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    lab::merge(
        &mut set,
        json!({"spec": {"replicas": 4, "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]}}),
    );
    let input = [set, workload("DaemonSet", "agent", pod("agent"))];
    let expected = simulated(&plane, &input);
    assert_eq!(expected.len(), 4 + 5);

    plane.api.create(input[0].clone());
    plane.api.wait_bound("db-2");
    plane.api.wait_unscheduled("db-3");
    plane.api.create(input[1].clone());
    let name = |pod: &Value| match node_of(pod) {
        Some(node) if name_of(pod).starts_with("agent-") => format!("agent-{node}"),
        _ => name_of(pod).to_owned(),
    };
    wait_for(&format!("the pods to be placed as in {expected:?}"), || {
        let real = plane
            .api
            .pods()
            .into_iter()
            .map(|pod| (name(&pod), json!(node_of(&pod))));
        BTreeMap::from_iter(real) == expected
    });
}

#[test]
fn explain_gives_kube_schedulers_message_and_victims() {
    let plane = ControlPlane::start();
    plane.priority_classes(&[1, 2, 9]);
    plane.api.create_all([
        node("a"),
        node("b"),
        node("c").taint("team", "ml", "NoSchedule"),
    ]);
    plane.api.create_all([
        pod("least").priority(1).request("cpu", "3").on("b"),
        pod("low").priority(2).request("cpu", "3").on("a"),
    ]);
    plane.api.create_all([
        pod("stuck").request("cpu", "2"),
        pod("urgent").priority(9).request("cpu", "2"),
    ]);
    let summary = json_of(&plane, "explain stuck")["summary"].take();
    let preemption = json_of(&plane, "explain urgent")["preemption"].take();
    assert_eq!(preemption["victims"], json!(["default/least"]));

    let _scheduler = Scheduler::start(&plane, json!({}));
    // Releases up to 1.34.1 name the taint.
    let message = plane
        .api
        .wait_unscheduled("stuck")
        .replace("taint {team: ml}", "taint(s)");
    assert!(
        message.starts_with(summary.as_str().unwrap()),
        "{message} against {summary}"
    );
    wait_for("the victim to be leaving", || {
        let victim = plane.api.pod("least").unwrap();
        condition(&victim, "DisruptionTarget").is_some()
            && victim["metadata"]["deletionTimestamp"].is_string()
    });
    wait_for("explain to see that", || {
        json_of(&plane, "explain urgent")["preemption"]["underWay"] == true
    });
}

#[test]
fn a_pod_in_a_file_gets_the_defaults_that_the_api_server_gives() {
    let plane = ControlPlane::start();
    plane.api.create_all([
        node("a").label("sandbox", "yes"),
        node("b"),
        node("c")
            .label("sandbox", "yes")
            .taint("node.kubernetes.io/not-ready", "", "NoExecute"),
    ]);
    plane
        .api
        .create(pod("old").label("app", "web").label("version", "1").on("a"));
    let limits =
        json!([{"type": "Container", "default": {"cpu": "700m"}, "max": {"memory": "3Gi"}}]);
    plane.api.create_all([
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "l", "namespace": "default"}, "spec": {"limits": limits}}),
        json!({
            "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandbox"}, "handler": "h",
            "overhead": {"podFixed": {"cpu": "250m"}}, "scheduling": {"nodeSelector": {"sandbox": "yes"}},
        }),
    ]);
    let written = pod("new")
        .label("app", "web")
        .label("version", "2")
        .anti_affinity(HOSTNAME, "web");
    let mut written = Value::from(written.with(json!({"spec": {"runtimeClassName": "sandbox"}})));
    let term = "/spec/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/0";
    written.pointer_mut(term).unwrap()["matchLabelKeys"] = json!(["version"]);
    let admitted = wait_for("admission to see the defaults", || {
        let reply = plane
            .api
            .client()
            .post("/api/v1/namespaces/default/pods?dryRun=All", &written);
        let pod: Value = serde_json::from_str(&reply.body).unwrap();
        pod["spec"]["containers"][0]["resources"]["requests"]
            .is_object()
            .then_some(pod)
    });
    // 1.30 drops the field, and then the old pod keeps the new one off its node.
    let has_keys = admitted.pointer(term).unwrap()["matchLabelKeys"].is_array();
    if !has_keys {
        written.pointer_mut(term).unwrap()["matchLabelKeys"].take();
    }
    let fitting = if has_keys { "2/3" } else { "1/3" };
    let [written, admitted] = [written, admitted].map(|pod| {
        plane.write("pod.json", &pod.to_string());
        json_of(&plane, "explain -f pod.json")
    });
    assert!(
        admitted["summary"].as_str().unwrap().starts_with(fitting),
        "{admitted}"
    );
    assert_eq!(written, admitted);
}

#[test]
fn the_commands_only_read_and_follow_the_kubeconfigs_context() {
    let plane = ControlPlane::start();
    plane
        .api
        .create_all((0..520).map(|index| node(&format!("n{index}"))));
    plane.api.create(namespace("shop"));
    let container = json!({"name": "main", "image": "app", "args": ["hunter2"], "env": [{"name": "KEY", "value": "hunter2"}]});
    plane.api.create(
        pod("web")
            .namespace("shop")
            .with(json!({"spec": {"containers": [container]}})),
    );

    let proxy = Proxy::start(&plane.api);
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(proxy.kubeconfig()).unwrap()).unwrap();
    let mut context = config["contexts"][0].clone();
    lab::merge(
        &mut context,
        json!({"name": "shop", "context": {"namespace": "shop"}}),
    );
    lab::push(&mut config["contexts"], context);
    plane.write("proxied", &config.to_string());

    assert_eq!(
        run(&plane, "explain web --kubeconfig proxied")
            .status
            .code(),
        Some(2)
    );
    let live = json_of(&plane, "explain web --kubeconfig proxied --context shop");
    assert_eq!(live["summary"], "520/520 nodes are available.");
    let saved = json_of(&plane, "snapshot --kubeconfig proxied").to_string();
    assert!(!saved.contains("hunter2") && !saved.contains("managedFields"));
    plane.write("saved.json", &saved);
    assert_eq!(
        json_of(&plane, "explain shop/web --snapshot saved.json"),
        live
    );
    assert!(
        run(&plane, "simulate --drain n1 --kubeconfig proxied")
            .status
            .success()
    );
    let methods: std::collections::BTreeSet<_> = proxy
        .requests()
        .into_iter()
        .map(|request| request.method)
        .collect();
    assert_eq!(Vec::from_iter(methods), ["GET"]);
}

#[test]
fn a_missing_permission_is_named() {
    let plane = ControlPlane::start();
    plane.api.create(node("a"));
    let account = plane.api.create(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "viewer", "namespace": "default"}}));
    let request =
        json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": {}});
    let reply = plane
        .api
        .client()
        .post(&format!("{}/token", lab::object_path(&account)), &request)
        .json();
    plane.write(
        "viewer",
        &plane
            .kubeconfig_for(reply["status"]["token"].as_str().unwrap())
            .to_string(),
    );
    let complaints =
        || String::from_utf8(run(&plane, "snapshot --kubeconfig viewer").stderr).unwrap();
    wait_for("the refusal", || {
        complaints().contains("error: cannot list nodes: the API server answered 403")
    });

    let rbac = |kind: &str, mut fields: Value| {
        lab::merge(
            &mut fields,
            json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": {"name": "viewer"}}),
        );
        plane.api.create(fields)
    };
    rbac(
        "ClusterRole",
        json!({"rules": [{"apiGroups": [""], "resources": ["nodes", "pods"], "verbs": ["list"]}]}),
    );
    rbac(
        "ClusterRoleBinding",
        json!({
            "roleRef": {"kind": "ClusterRole", "name": "viewer"},
            "subjects": [{"kind": "ServiceAccount", "name": "viewer", "namespace": "default"}],
        }),
    );
    wait_for("a warning", || {
        complaints().contains("warning: You may not list these")
    });

    // A claim that cannot be seen is not reported as missing.
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    plane
        .api
        .create(pod("db").with(json!({"spec": {"volumes": [volume]}})));
    let explanation = json_of(&plane, "explain db --kubeconfig viewer");
    assert_eq!(explanation["chosen"], "a");
    assert!(
        explanation["unmodelled"]
            .to_string()
            .contains("VolumeBinding")
    );
    assert!(
        explanation["notes"]
            .to_string()
            .contains("persistentvolumeclaims")
    );
    let saved = json_of(&plane, "snapshot --kubeconfig viewer");
    plane.write("saved.json", &saved.to_string());
    let again = json_of(&plane, "explain db --snapshot saved.json");
    for field in ["chosen", "unmodelled"] {
        assert_eq!(again[field], explanation[field]);
    }
}

#[test]
fn a_rule_sees_whole_pods_on_a_cluster_and_on_a_snapshot_taken_for_it() {
    let plane = ControlPlane::start();
    plane.api.create(node("a"));
    let container = json!({"name": "main", "image": "app", "args": ["--gpu"], "env": [{"name": "KEY", "value": "hunter2"}]});
    plane
        .api
        .create(pod("web").with(json!({"spec": {"containers": [container]}})));
    let rule = json!({"name": "no-args", "expression": "pod.spec.containers.all(c, !has(c.args))"});
    let profile = lab::profile_with(&json!({"Rules": {"filters": [rule]}}));
    plane.write("config.json", &json!({"profiles": [profile]}).to_string());
    let live = json_of(&plane, "explain web --config config.json");
    assert_eq!(
        live["summary"],
        "0/1 nodes are available: 1 node(s) didn't satisfy rule no-args."
    );

    let explain = "explain web --config config.json --snapshot saved.json";
    plane.write("saved.json", &json_of(&plane, "snapshot").to_string());
    assert_eq!(run(&plane, explain).status.code(), Some(2));
    let saved = json_of(&plane, "snapshot --config config.json").to_string();
    assert!(!saved.contains("hunter2") && !saved.contains("--gpu"));
    plane.write("saved.json", &saved);
    assert_eq!(json_of(&plane, explain), live);
}
