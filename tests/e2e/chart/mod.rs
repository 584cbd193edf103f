//! The Helm chart, installed on a real API server, with its containers as local processes.

mod claims;
mod release;
mod replica;

use std::time::Duration;

use lab::groups::{SCHEDULER_PLUGINS, install_kind, pod_group};
use lab::{HOSTNAME, Kubelet, Scheduler, ZONE, namespace, node, node_of, pod, wait_for};
use serde_json::{Value, json};

use self::release::{LEASE, NAMESPACE, Release, selected};
use self::replica::{Replica, mount};
use crate::support::{BINARY, VICTIM_SHUTDOWN, curl, pod_limit, workload};

fn routed(name: &str) -> lab::Pod {
    pod(name).with(json!({"spec": {"schedulerName": "nodesift"}}))
}

/// A guide's first block of YAML.
fn values_in(guide: &str) -> Value {
    let yaml = guide
        .split("```yaml\n")
        .nth(1)
        .and_then(|it| it.split("```").next());
    serde_saphyr::from_str(yaml.unwrap()).unwrap()
}

fn bind_request(name: &str) -> Value {
    json!({"PodName": name, "PodNamespace": "default", "PodUID": "unknown", "Node": "node"})
}

#[test]
fn the_second_scheduler_binds_preempts_and_fails_over_with_no_permission_to_spare() {
    // Not LeastFragmentation: it turns off the default spread, whose watches the role still grants.
    let profile = lab::profile_with(&json!({"Coscheduling": {}}));
    let config = json!({"mode": "decide", "batch": true, "profiles": [profile]});
    let release = Release::install(json!({"config": config}));
    let api = &release.api;
    let _kubelet = Kubelet::start(api, Duration::ZERO, VICTIM_SHUTDOWN);
    release.plane.priority_classes(&[100]);
    api.create(node("node"));
    api.create_all((0..8).map(|index| routed(&format!("replica-{index}"))));
    api.create_all((0..8).map(|index| routed(&format!("member-{index}")).member_of("job", 8)));
    let first = Replica::start(&release, "first");
    wait_for("the events of both batches", || {
        api.list("/api/v1/events?fieldSelector=reason%3DScheduled")
            .len()
            >= 16
    });
    assert!(first.metrics().value("nodesift_batched_pods_total") > 0.0);
    assert_eq!(release.priority_level(LEASE).unwrap(), "leader-election");
    assert_eq!(
        release.priority_level("/api/v1/nodes").unwrap(),
        "workload-high"
    );
    api.create(routed("low").request("cpu", "3"));
    assert_eq!(api.wait_bound("low"), "node");
    let second = Replica::start(&release, "second");

    api.create(routed("high").request("cpu", "3").priority(100));
    assert_eq!(api.wait_bound("high"), "node");
    assert_eq!((api.pod("low"), second.binds()), (None, 0));

    // The leader dies without releasing its Lease.
    drop(first);
    api.create(routed("after-the-pod"));
    assert_eq!(api.wait_bound("after-the-pod"), "node");

    claims::create_pods_with_claims(api, "node");
    second.client(8888).post("/bind", &bind_request("absent"));
    // kube-scheduler reads a claim only after its update of it has met a conflict.
    // Nor does this cluster have PodGroups or Workloads to watch.
    release.assert_least_privilege(&[
        "get resource.k8s.io/resourceclaims",
        "watch kueue.x-k8s.io/workloads",
        "watch scheduling.run.ai/podgroups",
        "watch scheduling.volcano.sh/podgroups",
        "watch scheduling.x-k8s.io/podgroups",
    ]);
}

#[test]
fn the_guides_values_for_kuberay_place_pods_under_the_name_that_it_forces() {
    let guide = include_str!("../../../docs/guides/training-jobs.md");
    let release = Release::install(values_in(guide.split_once("## KubeRay").unwrap().1));
    let api = &release.api;
    install_kind(api, SCHEDULER_PLUGINS, "PodGroup");
    api.create(pod_group(
        SCHEDULER_PLUGINS,
        "ray",
        json!({"minMember": 2, "minResources": {"cpu": "6"}}),
    ));
    api.create(node("first"));
    let ray = |name| {
        (pod(name)
            .request("cpu", "3")
            .label("scheduling.x-k8s.io/pod-group", "ray"))
        .with(json!({"spec": {"schedulerName": "scheduler-plugins-scheduler"}}))
    };
    api.create_all([ray("head"), ray("worker"), routed("other")]);
    let _replica = Replica::start(&release, "first");
    api.wait_bound("other");
    wait_for("the group to be refused", || {
        api.wait_unscheduled("head")
            .contains("does not fit as a whole")
    });
    api.create(node("second"));
    assert_ne!(api.wait_bound("head"), api.wait_bound("worker"));
}

#[test]
fn one_extender_serves_at_a_time_with_no_permission_to_spare() {
    let mut config = pod_limit("decide", HOSTNAME, 1);
    config["profiles"][0]["schedulerName"] = "nodesift".into();
    let release = Release::install(json!({"scheduler": {"enabled": false}, "config": config}));
    let api = &release.api;
    let _kubelet = Kubelet::start(api, Duration::ZERO, VICTIM_SHUTDOWN);
    release.plane.priority_classes(&[100]);
    api.create(node("node"));
    let spec = release.get("services", "nodesift-extender")["spec"].take();
    let wait_leader = |name: &str| {
        wait_for(&format!("{name} alone to be selected"), || {
            selected(api, &spec) == [name]
        });
        assert_eq!(api.get(LEASE)["spec"]["holderIdentity"], name);
    };
    let first = Replica::start(&release, "first");
    wait_leader("first");
    let mut replicas = [first, Replica::start(&release, "second")];
    let service = release.service("nodesift-extender", 8888, &replicas);

    let secret = release.get("secrets", "nodesift-client");
    release.helm("upgrade");
    assert_eq!(
        release.get("secrets", "nodesift-client")["data"],
        secret["data"]
    );
    mount(&secret, &release.plane.dir().join("client"));
    let [ca, cert, key] = ["ca.crt", "tls.crt", "tls.key"]
        .map(|name| format!("{}/client/{name}", release.plane.dir().display()));
    let host = format!("nodesift-extender.{NAMESPACE}.svc");
    let url = format!("https://{}", service.address());
    let mut scheduler = lab::scheduler_config(BINARY, &config, &url);
    scheduler["extenders"][0]["tlsConfig"] =
        json!({"serverName": host, "caFile": ca, "certFile": cert, "keyFile": key});
    let _scheduler = Scheduler::start(&release.plane, scheduler);
    let ask_to_bind = |replica: &Replica, name: &str| {
        let route = format!("{host}:443:{}", replica.address(8888));
        let (url, body) = (
            format!("https://{host}/bind"),
            bind_request(name).to_string(),
        );
        curl(&[
            &url,
            "--connect-to",
            &route,
            "--cacert",
            &ca,
            "--cert",
            &cert,
            "--key",
            &key,
            "-d",
            &body,
        ])
    };

    // Only nodesift knows the limit, so the eviction is its own.
    api.create(routed("low").label("app", "limited"));
    assert_eq!(api.wait_bound("low"), "node");
    api.create(routed("high").label("app", "limited").priority(100));
    assert_eq!(
        (api.wait_bound("high"), api.pod("low")),
        ("node".into(), None)
    );
    assert!(
        ask_to_bind(&replicas[0], "absent")
            .unwrap()
            .contains("no such pod")
    );
    assert_eq!(ask_to_bind(&replicas[1], "absent"), None);
    assert_eq!(replicas[1].client(8889).status("/readyz"), Some(200));

    // A leader that stalls is replaced. When it comes back it ends, and writes nothing more.
    replicas[0].nodesift.signal("STOP");
    api.create(routed("during-the-stall"));
    wait_leader("second");
    replicas[0].nodesift.signal("CONT");
    assert!(
        !wait_for("the former leader to end", || replicas[0]
            .nodesift
            .exit_status())
        .success()
    );
    assert!(replicas[0].nodesift.log().contains("lost the Lease"));
    assert_eq!(api.wait_bound("during-the-stall"), "node");
    wait_for("the bind to be the new leader's", || {
        replicas[1].binds() == 1
    });

    // A rollout: the leader gives the Lease up as it ends.
    replicas[1].nodesift.signal("TERM");
    assert!(wait_for("the leader to end", || replicas[1].nodesift.exit_status()).success());
    assert_eq!(api.get(LEASE)["spec"]["holderIdentity"], Value::Null);
    replicas[0].nodesift.restart();
    wait_leader("first");
    api.create(routed("after-the-rollout"));
    assert_eq!(api.wait_bound("after-the-rollout"), "node");
    release.assert_least_privilege(&[]);
}

#[test]
fn the_webhook_routes_the_chosen_namespaces_and_fails_open() {
    let release = Release::install(json!({"routing": {"namespaces": ["default", NAMESPACE]}}));
    let api = &release.api;
    api.create_all([namespace("other"), node("node").into()]);
    let mut replicas = [Replica::start(&release, "first")];
    let _service = release.service("nodesift", 9443, &replicas);
    let scheduler_of = |pod: Value| {
        let path = lab::collection_path(&pod) + "?dryRun=All";
        api.client().post(&path, &pod).json()["spec"]["schedulerName"].take()
    };
    wait_for("routing", || scheduler_of(pod("web").into()) == "nodesift");
    wait_for("a routed pod to be bound", || {
        let web = api.pod("web").unwrap_or_else(|| api.create(pod("web")));
        node_of(&web) == Some("node")
    });

    let mut own = release.get("deployments", "nodesift")["spec"]["template"].take();
    let identity = json!({"name": "own", "namespace": NAMESPACE});
    lab::merge(
        &mut own,
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": identity}),
    );
    let elsewhere = ["other", "kube-system"].map(|name| pod("web").namespace(name).into());
    for pod in elsewhere.into_iter().chain([own]) {
        assert_eq!(scheduler_of(pod.clone()), "default-scheduler", "{pod}");
    }
    replicas[0].nodesift.kill();
    assert_eq!(scheduler_of(pod("late").into()), "default-scheduler");
}

#[test]
fn the_shadow_reports_with_a_role_that_only_reads() {
    let config = pod_limit("advise", HOSTNAME, 1);
    let release = Release::install(json!({"shadow": {"enabled": true}, "config": config}));
    let api = &release.api;
    api.create(node("node"));
    let _scheduler = Scheduler::start(&release.plane, json!({}));
    let job = api
        .list(&format!("/apis/batch/v1/namespaces/{NAMESPACE}/jobs"))
        .remove(0);
    let mut shadow = replica::run_job(&release, &job);
    wait_for("it to watch", || {
        shadow.log().contains("Nothing is written")
    });
    api.create_all(["a", "b"].map(|name| pod(name).label("app", "limited")));
    wait_for("a finding", || shadow.log().contains("would have waited"));
    shadow.signal("TERM");
    assert_eq!(wait_for("its end", || shadow.exit_status()).code(), Some(2));
    assert!(shadow.log().contains("before --duration 1day was over"));
    assert!(
        shadow.log().contains("The config rejects 1 of 2"),
        "{}",
        shadow.log()
    );
    let is_read =
        |used: &String| used.starts_with("list ") || used.starts_with("watch ") || used == "get ";
    assert!(release.used_permissions().iter().all(is_read));
}

#[test]
fn the_guide_to_rebalancing_works_with_the_charts_role() {
    let guide = include_str!("../../../docs/guides/keep-a-cluster-tight.md");
    let mut values = values_in(guide);
    values["config"]["rebalance"]["settleTime"] = "1s".into();
    let release = Release::install(values.clone());
    let (api, plane) = (&release.api, &release.plane);
    let _kubelet = Kubelet::start(api, Duration::ZERO, Duration::ZERO);
    let _controllers = plane.controller_manager(&["deployment", "replicaset"]);
    api.create(node("spare"));
    let replica = Replica::start(&release, "first");
    api.create(workload("Deployment", 1, routed("web").request("cpu", "1")));
    let nodes = || {
        Vec::from_iter(
            api.list("/api/v1/pods?labelSelector=app=web")
                .iter()
                .filter_map(node_of)
                .map(str::to_owned),
        )
    };
    wait_for("its pod", || nodes() == ["spare"]);
    api.create(node("kept"));
    api.create(pod("bare").request("cpu", "1").on("kept"));
    wait_for("the dry run", || {
        replica.nodesift.log().contains("would move")
    });
    assert_eq!(nodes(), ["spare"]);

    values["config"]["rebalance"]
        .as_object_mut()
        .unwrap()
        .remove("dryRun");
    values["listenHost"] = "127.0.0.1".into();
    plane.write("values.json", &values.to_string());
    release.helm("upgrade");
    drop(replica);
    // Here both replicas have one host name, by which the second would take the first's Lease for its own.
    api.delete(&api.get(LEASE));
    let _replica = Replica::start(&release, "second");
    wait_for("the move", || nodes() == ["kept"]);
    assert_eq!(
        api.list("/api/v1/events?fieldSelector=reason%3DMoving")
            .len(),
        1
    );
    assert!(release.used_permissions().contains("create /pods/eviction"));
}

#[test]
fn the_guide_to_autoscalers_works_with_the_charts_role_and_uninstalling_leaves_no_placeholder() {
    let guide = include_str!("../../../docs/guides/beside-an-autoscaler.md");
    let mut values = values_in(guide);
    values["routing"]["namespaces"] = json!(["default"]);
    let release = Release::install(values);
    let (api, plane) = (&release.api, &release.plane);
    let _controllers = plane.controller_manager(&["garbagecollector"]);
    api.create(node("first").label(ZONE, "a"));
    let replicas = [Replica::start(&release, "first")];
    let _service = release.service("nodesift", 9443, &replicas);
    let member = |name: &str, group| {
        (pod(name).member_of(group, 2).request("cpu", "3"))
            .annotation("nodesift/required-topology", ZONE)
    };
    wait_for("a gate", || {
        let (pod, path) = (
            Value::from(member("trial", "one")),
            "/api/v1/namespaces/default/pods?dryRun=All",
        );
        api.client().post(path, &pod).json()["spec"]["schedulingGates"].is_array()
    });
    let placeholders = || api.list("/api/v1/pods?labelSelector=nodesift/placeholder");
    api.create_all([member("a", "one"), member("b", "one")]);
    wait_for("placeholders", || placeholders().len() == 2);
    api.create(node("second").label(ZONE, "a"));
    assert_ne!(api.wait_bound("a"), api.wait_bound("b"));
    assert!(placeholders().is_empty());
    assert!(release.used_permissions().contains("patch /pods"));

    api.create_all([member("c", "two"), member("d", "two")]);
    wait_for("placeholders", || placeholders().len() == 2);
    drop(replicas);
    let mut uninstall = release.helm_command();
    lab::run(uninstall.args(["uninstall", "nodesift"]));
    wait_for("them to go", || placeholders().is_empty());
}
